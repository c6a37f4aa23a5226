"""RFC 3161 timestamps: an outside authority's word that a checkpoint existed by some time."""

from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

import msgspec
from cryptography import x509
from rfc3161_client import (
    PKIStatus,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from onrecord_schemas.errors import Refused, Unreachable
from onrecord_schemas.record.checkpoints import Checkpoint

TIMEOUT_SECONDS = 30
MAX_REPLY_BYTES = 2**18


def timestamped(checkpoint: Checkpoint, authority: str) -> Checkpoint:
    """Sends the authority a hash of the checkpoint, and nothing else."""
    request = TimestampRequestBuilder().data(checkpoint.body.encode()).cert_request(cert_request=True).build()
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        with urlopen(Request(authority, request.as_bytes(), headers), timeout=TIMEOUT_SECONDS) as reply:
            data = reply.read(MAX_REPLY_BYTES)
        response = decode_timestamp_response(data)
        if response.status != PKIStatus.GRANTED:
            raise ValueError("it refused the request")
        stamped = response.tst_info
        if (stamped.nonce, stamped.message_imprint.message) != (request.nonce, request.message_imprint.message):
            raise ValueError("it answered another request")
    except (OSError, HTTPException, ValueError) as error:
        raise Unreachable(f"the timestamping authority gave no timestamp: {error}") from error
    return msgspec.structs.replace(checkpoint, timestamp=data)


def stamped_time(checkpoint: Checkpoint, certificates: Path) -> datetime:
    """Raises ValueError unless an authority under one of these root certificates stamped this checkpoint."""
    verifier = VerifierBuilder()
    try:
        for root in x509.load_pem_x509_certificates(certificates.read_bytes()):
            verifier = verifier.add_root_certificate(root)
    except (OSError, ValueError) as error:
        raise Refused(f"{certificates} is not a readable PEM certificate") from error
    response = decode_timestamp_response(checkpoint.timestamp or b"")
    try:
        verifier.build().verify_message(response, checkpoint.body.encode())
    except VerificationError as error:
        raise ValueError(str(error)) from error
    return response.tst_info.gen_time
