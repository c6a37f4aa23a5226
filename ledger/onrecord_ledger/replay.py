"""Keeps the projections level with the chain: entry by entry when writing, or all over again."""

from collections.abc import Callable, Iterable
from datetime import datetime

import msgspec

from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections import documents
from onrecord_ledger.projections.state import Delete, Index, Queue, State
from onrecord_ledger.rules import evolve
from onrecord_ledger.stores import POSITION, Batch, LedgerReader, Store, pages
from onrecord_schemas.errors import Tampered, Unreachable

_encode = msgspec.json.Encoder().encode


class Position(msgspec.Struct, frozen=True):
    """The newest entry that the projections reflect."""

    seq: int
    hash: str
    time: datetime
    version: int


class Outdated(Unreachable):
    """The projections are absent, behind, or from another release. The chain itself may be sound."""

    def __init__(self, earlier_release: bool) -> None:
        super().__init__("the ledger's projections are out of date; `onrecord rebuild` makes them again")
        self.earlier_release = earlier_release


def position_of(reader: LedgerReader) -> Position | None:
    """Where the ledger stands, or None when it is empty. Raises when its projections and its chain disagree."""
    # Read in this order, a concurrent append can only put the projections ahead of `last`.
    last = reader.last()
    [data] = reader.documents([POSITION])
    if last is None and data is None:
        return None
    try:
        position = msgspec.json.decode(data or b"null", type=Position)
    except ValueError:
        position = None
    if position is None or position.version != documents.VERSION or (last and position.seq < last[0]):
        raise Outdated(earlier_release=position is not None and position.version < documents.VERSION)
    line = last[1] if last and last[0] == position.seq else reader.lines_at([position.seq])[0]
    if line is None or digest(line) != position.hash:
        raise Tampered(f"entry {position.seq} was changed or removed; `onrecord verify` shows the damage")
    return position


class Projector:
    """Folds entries into a state, and collects what they change for the next atomic write."""

    def __init__(self, state: State, position: Position | None = None) -> None:
        self.state = state
        self.seq, self.hash = (position.seq, position.hash) if position else (0, NO_PREV)
        self.time = position.time if position else None
        self.batch = Batch(_encode(position) if position else None)
        self._changed: set[str] = set()

    def apply(self, record: Record) -> None:
        entry, batch = record.entry, self.batch
        for effect in evolve(self.state, record):
            if type(effect) is Index:
                batch.topics.append((effect.topic, entry.seq))
            elif type(effect) is Queue:
                batch.queue[effect.run] = effect.waiting
            elif type(effect) is Delete:
                batch.deleted.add(effect.blob)
            else:
                self._changed.add(self.state.put(effect))  # type: ignore[arg-type]
        self.seq, self.hash, self.time = entry.seq, record.hash, entry.time

    def follow(self, line: bytes) -> Record:
        """Hashes, decodes and applies a line that must continue the chain. Signatures are the auditor's business."""
        record = parse_entry(line)
        if record.entry.prev != self.hash or record.entry.seq != self.seq + 1:
            raise Tampered(f"the chain breaks at entry {self.seq + 1}; `onrecord verify` shows the damage")
        self.apply(record)
        return record

    def take(self) -> Batch:
        """Everything since the last batch."""
        batch = self.batch
        batch.documents = {key: _encode(self.state.known[key]) for key in self._changed}
        if self.time:
            batch.documents[POSITION] = _encode(Position(self.seq, self.hash, self.time, documents.VERSION))
        self.batch, self._changed = Batch(batch.documents.get(POSITION)), set()
        return batch


def replay(projector: Projector, lines: Iterable[bytes]) -> None:
    for line in lines:
        projector.follow(line)


def rebuild(store: Store, advance: Callable[[int], None] = lambda count: None) -> int:
    """Makes the documents, topics and queue again from the chain alone, and returns its length."""
    store.clear_projections()
    projector = Projector(State())
    for page in pages(store):
        projector.state = State(store.documents)
        replay(projector, page)
        batch = projector.take()
        # Evidence that was erased may have been sent again since.
        batch.deleted.clear()
        if not store.append(batch):
            raise Unreachable("another process is rebuilding this ledger; try again when it is done")
        advance(len(page))
    return projector.seq
