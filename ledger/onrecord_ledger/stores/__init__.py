"""What a store must do. SQLite and Redis pass one contract suite; the HTTP client implements `LedgerReader`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

POSITION = "position"
PAGE = 1_000


@dataclass
class Batch:
    """One atomic write. It happens only if the POSITION document still equals `base` and `lines` extend the chain.

    With `reset`, it first drops the documents, the topics and the list of pending runs.
    """

    base: bytes | None
    lines: dict[int, bytes] = field(default_factory=dict)
    documents: dict[str, bytes] = field(default_factory=dict)
    topics: list[tuple[str, int]] = field(default_factory=list)
    queue: dict[int, bool] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    reset: bool = False


class LedgerReader(Protocol):
    def last(self) -> tuple[int, bytes] | None:
        """The newest line, and its place in the chain."""

    def lines(self, after: int, limit: int) -> list[bytes]: ...

    def lines_at(self, seqs: Sequence[int]) -> list[bytes | None]: ...

    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        """The entries listed under a topic, newest first."""

    def documents(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def blob(self, hash: str) -> bytes | None: ...

    def pending(self, limit: int) -> list[int]:
        """The runs that wait for a verdict, oldest first."""

    def close(self) -> None: ...


class Store(LedgerReader, Protocol):
    def append(self, batch: Batch) -> bool:
        """False when somebody else wrote first."""

    def now(self) -> datetime:
        """One clock for all writers: entries never run backwards, so one fast clock would skew them all."""

    def has_blob(self, hash: str) -> bool: ...

    def all_documents(self) -> Iterator[dict[str, bytes]]:
        """A page at a time, in no particular order."""

    def all_topics(self) -> Iterator[tuple[str, int]]: ...


def chain_end(reader: LedgerReader) -> tuple[int, bytes]:
    """The chain's length and its newest line, which is empty for an empty chain."""
    return reader.last() or (0, b"")


def pages(reader: LedgerReader, after: int = 0, until: int | None = None) -> Iterator[list[bytes]]:
    """The chain's lines in order, a bounded number at a time."""
    while (limit := PAGE if until is None else min(PAGE, until - after)) > 0 and (page := reader.lines(after, limit)):
        yield page
        after += len(page)
