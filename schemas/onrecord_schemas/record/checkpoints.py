"""What is kept outside the ledger to hold it to account."""

from datetime import datetime
from typing import NamedTuple

from onrecord_schemas.base import Hash, Message, Seq
from onrecord_schemas.record.commands import Head, Moment, Signed


class CheckpointBody(Message, frozen=True):
    """The body of a checkpoint: this ledger had this entry by this time."""

    ledger: Hash
    seq: Seq
    hash: Hash
    time: Moment


class Checkpoint(Signed, frozen=True):
    """`timestamp` is an RFC 3161 response over the UTF-8 bytes of `body`."""

    timestamp: bytes | None = None


class RememberedHead(Message, frozen=True):
    """The newest entry of a ledger that a client has seen."""

    ledger: str
    head: Head


class Sighting(NamedTuple):
    """Who saw an entry of a ledger. With no `time` it was noted beside the chain, so it can only show damage."""

    ledger: str
    head: Head
    by: str
    time: datetime | None = None
