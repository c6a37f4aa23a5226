"""What the client and the service must agree on: how a service is named, and how a call to it is signed."""

import base64
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from urllib.parse import urlsplit

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key
from onrecord_schemas.errors import Refused
from onrecord_schemas.messages import Call

SCHEME = "Onrecord"
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def origin_of(url: str) -> str:
    """The one spelling of a service's address, which a signed call names as its audience."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port or _DEFAULT_PORTS[parts.scheme]
        if not host or " " in host or "@" in parts.netloc or parts.path.strip("/") or parts.query:
            raise ValueError
    except (ValueError, KeyError):
        raise Refused("write the service's URL as https://host or https://host:port, with nothing else") from None
    if parts.scheme == "http" and not is_loopback(host):
        raise Refused(f"http:// would send results to {host} in the clear; use https://")
    name = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{name}" + ("" if port == _DEFAULT_PORTS[parts.scheme] else f":{port}")


def authorization(key: Key, audience: str, method: str, target: str, body: bytes) -> str:
    signed = key.sign("access", Call(audience, method, target, digest(body), datetime.now(UTC), secrets.token_hex(12)))
    return f"{SCHEME} {signed.actor}.{signed.signature}.{base64.b64encode(signed.body.encode()).decode()}"
