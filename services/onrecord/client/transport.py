"""Signed HTTP requests on one kept connection. `http.client` loads in an eighth of the time that httpx takes."""

import base64
import http.client
import secrets
import ssl
import time
import weakref
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key
from onrecord_schemas.errors import Refused, Unreachable
from onrecord_schemas.messages import Call, Problem
from onrecord_schemas.problems import TooFast, error_of

T = TypeVar("T")

SCHEME = "Onrecord"
CONNECT_SECONDS, ANSWER_SECONDS, RETRY_SECONDS = 10, 120, 30
# Every request is a read or carries an idempotency key, so sending it again is safe.
PAUSES = (0.0, 0.1, 0.3, 0.6, 1.0)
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


def _connection(origin: str) -> http.client.HTTPConnection:
    parts = urlsplit(origin)
    if parts.scheme == "http":
        return http.client.HTTPConnection(parts.netloc, timeout=CONNECT_SECONDS)
    if not (address := getproxies().get("https")) or is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return http.client.HTTPSConnection(parts.netloc, timeout=CONNECT_SECONDS)
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    connection = http.client.HTTPSConnection(proxy.hostname or "", proxy.port or 80, timeout=CONNECT_SECONDS)
    login = base64.b64encode(unquote(proxy.netloc.rpartition("@")[0]).encode()).decode()
    connection.set_tunnel(parts.netloc, headers={"Proxy-Authorization": f"Basic {login}"} if login else {})
    return connection


class Transport:
    def __init__(self, url: str, key: Key) -> None:
        self._origin, self._key = origin_of(url), key
        self._connection = _connection(self._origin)
        weakref.finalize(self, self._connection.close)

    def request(self, method: str, target: str, body: bytes = b"", content_type: str | None = None) -> bytes:
        pauses, started = iter(PAUSES), time.monotonic()
        while True:
            try:
                return self._exchange(method, target, body, content_type)
            except TooFast:
                if time.monotonic() - started > RETRY_SECONDS:
                    raise
                time.sleep(0.25)
            except Unreachable:
                if (pause := next(pauses, None)) is None or time.monotonic() - started > RETRY_SECONDS:
                    raise
                time.sleep(pause)

    def _exchange(self, method: str, target: str, body: bytes, content_type: str | None) -> bytes:
        headers = {"Authorization": authorization(self._key, self._origin, method, target, body)}
        headers |= {"Content-Type": content_type} if content_type else {}
        connection = self._connection
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(ANSWER_SECONDS)
            connection.request(method, target, body or None, headers)
            response = connection.getresponse()
            answer = response.read()
        except ssl.SSLCertVerificationError as error:
            connection.close()
            advice = "SSL_CERT_FILE names an authority of your own"
            raise Refused(f"{self._origin} is not trusted: {error.verify_message}; {advice}") from error
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise Unreachable(f"{self._origin} did not answer: {error}") from error
        if response.status not in (200, 202):
            raise error_of(self.decode(answer, Problem, response.status))
        return answer

    def decode(self, answer: bytes, kind: type[T], status: int = 200) -> T:
        try:
            return msgspec.json.decode(answer, type=kind)
        except (ValueError, RecursionError):
            raise Unreachable(f"{self._origin} answered with status {status}, and not as onrecord does") from None

    def close(self) -> None:
        self._connection.close()
