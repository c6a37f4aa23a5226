"""Keeps the projections level with the chain: entry by entry when writing, or all over again."""

from collections.abc import Callable

import msgspec

from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry
from onrecord_ledger.projections import documents
from onrecord_ledger.projections.position import (
    Position,
    parse_position,
    position_of,
    require_known_rules,
    require_known_shape,
)
from onrecord_ledger.projections.state import Delete, Index, Queue, State
from onrecord_ledger.rules import evolve, versions_of
from onrecord_ledger.stores import PAGE, POSITION, Batch, LedgerReader, Store
from onrecord_schemas.errors import NotAuthorized, Tampered, Unreachable

_encode = msgspec.json.Encoder().encode


class Projector:
    """Folds entries into a state, and collects what they change for the next atomic write."""

    def __init__(self, state: State, position: Position | None = None) -> None:
        self.state = state
        self.seq, self.hash = (position.seq, position.hash) if position else (0, NO_PREV)
        self.time = position.time if position else None
        self.versions = position.versions if position else None
        self.batch = Batch(_encode(position) if position else None)
        self._changed: set[str] = set()

    @classmethod
    def resume(cls, store: LedgerReader) -> "Projector":
        """One that goes on from the end of the store's chain."""
        return cls(State(store.documents), position_of(store))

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
        if entry.event.raises or self.versions is None:
            self.versions = versions_of(self.state, entry)

    def follow(self, line: bytes) -> Record:
        """Hashes, decodes and applies a line that must continue the chain. Signatures are the auditor's business."""
        record = parse_entry(line)
        if record.entry.prev != self.hash or record.entry.seq != self.seq + 1:
            raise Tampered(f"the chain breaks at entry {self.seq + 1}; `onrecord verify` shows the damage")
        self.apply(record)
        return record

    def take(self, *, partial: bool = False) -> Batch:
        """Everything since the last batch."""
        batch = self.batch
        batch.documents = {key: _encode(self.state.known[key]) for key in self._changed}
        if self.seq:
            position = Position(self.seq, self.hash, self.time, documents.VERSION, partial, self.versions)
            batch.documents[POSITION] = _encode(position)
        self.batch, self._changed = Batch(batch.documents.get(POSITION)), set()
        return batch


def rebuild(store: Store, advance: Callable[[int], None] = lambda count: None) -> int:
    """Makes the documents, topics and queue again from the chain alone, and returns its length."""
    if store.last() is None:
        return 0
    while True:
        [data] = store.documents([POSITION])
        # What a newer release made, this one could drop but not make again.
        require_known_shape(position := parse_position(data))
        require_known_rules(position)
        if _start_again(store, data):
            return _catch_up(store, advance)


def has_earlier_projections(store: LedgerReader) -> bool:
    position = parse_position(store.documents([POSITION])[0])
    return position is not None and position.version < documents.VERSION


def upgrade(store: Store, advance: Callable[[int], None] = lambda count: None) -> None:
    """Answers `UpgradeDue`. Several processes may call it at once, and one goes on where another was killed."""
    [data] = store.documents([POSITION])
    try:
        if (position := parse_position(data)) and position.version < documents.VERSION:
            _start_again(store, data)
        _catch_up(store, advance)
    except (NotAuthorized, Unreachable) as error:
        advice = "start `onrecord serve` on it, or write to it as a user who may, or work on a copy"
        raise Unreachable(f"this release must index the ledger again, and cannot ({error}); {advice}") from error


def drop_projections(store: Store) -> None:
    """Nobody can then read or write the ledger until `rebuild` is called."""
    while not store.append(Batch(store.documents([POSITION])[0], reset=True)):
        pass


def _start_again(store: Store, base: bytes | None) -> bool:
    start = Position(0, NO_PREV, None, documents.VERSION, partial=True)
    return store.append(Batch(base, documents={POSITION: _encode(start)}, reset=True))


def _catch_up(store: Store, advance: Callable[[int], None]) -> int:
    while (position := parse_position(store.documents([POSITION])[0])) and position.partial:
        projector, page = Projector(State(store.documents), position), store.lines(position.seq, PAGE)
        try:
            for line in page:
                projector.follow(line)
        except Exception:
            # Documents that another process has moved on meanwhile do not fit this page.
            if store.documents([POSITION]) == [projector.batch.base]:
                raise
            continue
        batch = projector.take(partial=len(page) == PAGE)
        # Evidence that was erased may have been sent again since.
        batch.deleted.clear()
        if store.append(batch):
            advance(len(page))
    return position.seq if position else 0
