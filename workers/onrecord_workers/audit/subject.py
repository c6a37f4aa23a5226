"""What an audit reads: an export, or a live ledger."""

from collections.abc import Iterator, Set
from typing import Protocol

from onrecord_ledger.stores import Store
from onrecord_schemas.record.checkpoints import Checkpoint
from onrecord_schemas.record.commands import Head


class Subject(Protocol):
    @property
    def store(self) -> Store | None:
        """Where projections are kept that can be compared with the replay."""

    @property
    def position(self) -> Head | None:
        """The newest entry that its projections have followed."""

    def ledger_id(self) -> str | None:
        """The id that it claims, before anything is verified."""

    def size(self) -> int | None:
        """How many entries it claims."""

    def pages(self, after: int = 0) -> Iterator[list[bytes]]: ...

    def extend_to_erasure(self, lost: Set[str]) -> bool:
        """Takes in the entries written since the audit began, if one of them erases any of these blobs."""

    def blob(self, hash: str) -> bytes | None: ...

    def checkpoint(self) -> Checkpoint | None:
        """The signed head that comes with it. Raises `Refused` where one is due but cannot be read."""
