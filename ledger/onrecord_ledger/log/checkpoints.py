"""Checkpoints: a member's signed statement of how long the ledger was, to be kept outside it."""

from datetime import datetime

import msgspec

from onrecord_ledger.log.keys import Key, is_signed
from onrecord_schemas.record.checkpoints import Checkpoint, CheckpointBody
from onrecord_schemas.record.commands import Head, Signed


def sign_checkpoint(key: Key, ledger: str, head: Head, time: datetime) -> Checkpoint:
    signed = key.sign("checkpoint", CheckpointBody(ledger, head.seq, head.hash, time))
    return Checkpoint(signed.actor, signed.signature, signed.body)


def open_checkpoint(checkpoint: Checkpoint) -> CheckpointBody:
    """What the checkpoint vouches for. Raises ValueError unless its signature holds."""
    if not is_signed("checkpoint", Signed(checkpoint.actor, checkpoint.signature, checkpoint.body)):
        raise ValueError("its signature does not match")
    return msgspec.json.decode(checkpoint.body, type=CheckpointBody)
