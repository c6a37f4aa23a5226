"""Builds a signed run request. It uses nothing of onrecord's, so it shows what another language must do."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def parcel(
    secret: str, ledger: str, experiment: str, files: Mapping[str, bytes], identity: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """`files` holds each arm's results, and `identity` the challenger's values for `per_run`."""
    key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret.removeprefix("onrecord-secret-")))
    digests = {arm: blake3(data).hexdigest() for arm, data in files.items()}
    publication = {
        "ledger": ledger,
        "experiment": experiment,
        "files": [{"name": arm, "digest": digest, "arm": arm} for arm, digest in digests.items()],
        "identity": {"challenger": dict(identity or {})},
    }
    # An idempotency key made from the content survives a restart of the publisher.
    body = json.dumps({**publication, "key": blake3(json.dumps(publication).encode()).hexdigest()})
    return {
        "publication": {
            "actor": key.public_key().public_bytes_raw().hex(),
            "signature": key.sign(f"onrecord publication\n{body}".encode()).hex(),
            "body": body,
        },
        "files": {digests[arm]: base64.b64encode(data).decode() for arm, data in files.items()},
    }
