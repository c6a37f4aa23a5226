"""Keeps the projections level with the chain: entry by entry when writing, or all over again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import msgspec
from msgspec.structs import replace

from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections import documents
from onrecord_ledger.projections.position import (
    Position,
    parse_position,
    position_of,
    require_entry,
    require_known_rules,
    require_known_shape,
)
from onrecord_ledger.projections.state import Index, Queue, State
from onrecord_ledger.rules import evolve, versions_of
from onrecord_ledger.rules.context import experiment_under
from onrecord_ledger.rules.listing import stage_cards
from onrecord_ledger.stores import PAGE, POSITION, Batch, LedgerReader, Store, chain_end
from onrecord_ledger.stores.sqlite import ScratchStore
from onrecord_ledger.stores.unfinished import (
    PART_OF_A_CHAIN,
    Mark,
    Operation,
    marked,
    parse_mark,
    require_whole_chain,
    unfinished_chain,
)
from onrecord_schemas.errors import NotAuthorized, Tampered, Unfinished, Unreachable

# Redis answers nobody else during a write, and this many rows take it a fraction of a second.
ROWS_PER_WRITE = 50_000
RACES_BEFORE_HOLDING_WRITERS = 3
MAX_DOCUMENTS_IN_MEMORY = 30_000
# A million entries fill about a third of these.
KEY_SLOTS = 2**24

Advance = Callable[[int], None]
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
        self._touched: set[str | None] = set()

    @classmethod
    def resume(cls, store: LedgerReader) -> "Projector":
        """One that goes on from the end of the store's chain."""
        return cls(State(store.documents), position_of(store))

    def apply(self, record: Record) -> None:
        entry, batch, put, changed = record.entry, self.batch, self.state.put, self._changed
        for effect in evolve(self.state, record):
            if isinstance(effect, documents.Document):
                changed.add(put(effect))
            elif isinstance(effect, Index):
                batch.topics.append((effect.topic, entry.seq))
                self._touched.add(experiment_under(effect))
            elif isinstance(effect, Queue):
                batch.queue[effect.run] = effect.waiting
            else:
                batch.deleted.add(effect.blob)
        self.seq, self.hash, self.time = entry.seq, record.hash, entry.time
        if entry.event.raises or self.versions is None:
            self.versions = versions_of(self.state, entry)

    def follow(self, line: bytes) -> Record:
        self.apply(record := next_record(line, self.seq, self.hash))
        return record

    def follow_page(self, page: Sequence[bytes], *, relaxed: bool) -> list[Record]:
        """Damage to a line breaks the link from the next. The last has no next, and so is never read `relaxed`."""
        records, hash, last = [], self.hash, self.seq + len(page) - 1
        for seq, line in enumerate(page, self.seq):
            records.append(record := next_record(line, seq, hash, relaxed=relaxed and seq < last))
            hash = record.hash
        for record in records:
            self.apply(record)
        return records

    def file_cards(self) -> None:
        """Once for each experiment, however many entries it has had since the last time."""
        touched, self._touched = self._touched, set()
        self._changed.update(map(self.state.put, stage_cards(self.state, filter(None, touched))))

    def take(self) -> Batch:
        """Everything since the last batch."""
        self.file_cards()
        batch = self.batch
        batch.documents = {key: _encode(self.state.known[key]) for key in self._changed}
        if self.seq:
            position = Position(self.seq, self.hash, self.time, documents.VERSION, self.versions)
            batch.documents[POSITION] = _encode(position)
        self.batch, self._changed = Batch(batch.documents.get(POSITION)), set()
        return batch


def next_record(line: bytes, seq: int, hash: str, *, relaxed: bool = False) -> Record:
    """Decodes a line that must follow this entry. Signatures are the auditor's business."""
    record = parse_entry(line, relaxed=relaxed)
    if record.entry.prev != hash or record.entry.seq != seq + 1:
        raise Tampered(f"the chain breaks at entry {seq + 1}; `onrecord verify` shows the damage")
    return record


class KeyFilter:
    """Reads a store that began empty. Most keys that the rules ask for are new, and so need no query."""

    def __init__(self, store: LedgerReader) -> None:
        self._store, self._slots = store, bytearray(KEY_SLOTS)

    def note_stored(self, batch: Batch) -> None:
        for key in batch.documents:
            self._slots[hash(key) % KEY_SLOTS] = True

    def fetch(self, keys: Sequence[str]) -> Sequence[bytes | None]:
        for key in keys:
            if self._slots[hash(key) % KEY_SLOTS]:
                return self._store.documents(keys)
        return [None] * len(keys)


class Replay:
    """Projections that are made aside, in a scratch store, where a failure harms nothing."""

    def __init__(self) -> None:
        self.store = ScratchStore()
        self.seq, self.hash = 0, NO_PREV
        self._projector: Projector | None = Projector(State())
        self._keys = KeyFilter(self.store)

    def extend(self, page: list[bytes], *, keep_lines: bool = False) -> list[Record]:
        # One that fails halfway through a page is not used again.
        projector, self._projector = self._projector, None
        projector = projector or Projector(State(self._keys.fetch), parse_position(self._keys.fetch([POSITION])[0]))
        # Lines to keep come from elsewhere, and the caller acts on the hashes that they name.
        records = projector.follow_page(page, relaxed=not keep_lines)
        batch = projector.take()
        batch.deleted.clear()
        if keep_lines:
            batch.lines = dict(enumerate(page, self.seq + 1))
        self._keys.note_stored(batch)
        self.store.append(batch)
        self.seq, self.hash = projector.seq, projector.hash
        self._projector = projector if len(projector.state.known) < MAX_DOCUMENTS_IN_MEMORY else None
        return records

    def level(self, store: Store, advance: Advance) -> None:
        """Catches up with a chain. Half an import is no chain, so that is asked before each page."""
        while True:
            require_whole_chain(store)
            if not (page := store.lines(self.seq, PAGE)):
                return
            self.extend(page)
            advance(len(page))

    def mark(self, command: Operation) -> Mark:
        return Mark(command, self.seq, self.hash, documents.VERSION)

    def install(self, store: Store, base: bytes | None, command: Operation) -> bool:
        """Puts these projections in place of the store's. False when somebody else wrote first.

        That is one write, unless they are large. Then the mark counts the rows, so that any process can go on from it.
        """
        mark = self.mark(command)
        if (found := parse_mark(base)) and replace(found, copied=0) == mark:
            mark = found
        rows, [position] = islice(self._rows(), mark.copied, None), self.store.documents([POSITION])
        while True:
            page = list(islice(rows, ROWS_PER_WRITE))
            # A rebuild fills about the room that it frees, and a full Redis may need one before anything can be erased.
            batch = Batch(base, reset=not mark.copied, frees=command == "rebuild")
            batch.documents = {key: value for key, value in page if isinstance(value, bytes)}
            batch.topics = [(key, value) for key, value in page if isinstance(value, int)]
            if len(page) < ROWS_PER_WRITE:
                batch.documents[POSITION] = position or b""
                batch.queue = dict.fromkeys(self.store.pending(self.seq), True)
                batch.marks = {} if command == "rebuild" else {PART_OF_A_CHAIN: None}
                return store.append(batch)
            mark = replace(mark, copied=mark.copied + len(page))
            if not store.append(marked(batch, mark)):
                return False
            base = batch.documents[POSITION]

    def _rows(self) -> Iterator[tuple[str, bytes | int]]:
        for page in self.store.all_documents():
            yield from page.items()
        yield from self.store.all_topics()

    def close(self) -> None:
        self.store.close()


def rebuild(
    store: Store, advance: Advance = lambda count: None, *, if_due: bool = False, allow_lost: bool = False
) -> int:
    """Makes the documents, topics and queue again from the chain alone, and returns its length.

    The old position may be the only trace of entries that the chain has lost, so only `allow_lost` gives that up.
    """
    with closing(Replay()) as replay:
        races_lost = 0
        while True:
            [base] = store.documents([POSITION])
            require_known_release(base)
            if if_due and (position := parse_position(base)) and position.version == documents.VERSION:
                return position.seq
            if races_lost >= RACES_BEFORE_HOLDING_WRITERS and not parse_mark(base):
                store.append(marked(Batch(base, frees=True), replay.mark("rebuild")))
                continue
            replay.level(store, advance)
            if (reached := parse_mark(base) or parse_position(base)) and reached.seq and not allow_lost:
                require_entry(reached, store.lines_at([reached.seq])[0])
            if not replay.seq or replay.install(store, base, "rebuild"):
                return replay.seq
            races_lost += 1


def require_known_release(position: bytes | None) -> None:
    """What a newer release made, this one could drop but not make again."""
    require_known_shape(parse_mark(position) or parse_position(position))
    require_known_rules(parse_position(position))


def retire(store: Store) -> None:
    """Has a store that is about to be moved answer nothing more, and take no more entries, in any release."""
    while not ((found := unfinished_chain(store)) and found.unfinished == "serve"):
        [base] = store.documents([POSITION])
        require_known_release(base)
        require_whole_chain(store)
        seq, line = chain_end(store)
        store.append(marked(Batch(base, reset=True), Mark("serve", seq, digest(line), documents.VERSION)))


def has_earlier_projections(store: LedgerReader) -> bool:
    position = parse_position(store.documents([POSITION])[0])
    return position is not None and position.version < documents.VERSION


def upgrade(store: Store, advance: Advance = lambda count: None) -> None:
    """Answers `UpgradeDue`. Several processes may call it at once, and one goes on where another was killed."""
    try:
        rebuild(store, advance, if_due=True)
    except Unfinished:
        raise
    except (NotAuthorized, Unreachable) as error:
        advice = "start `onrecord serve` on it, or write to it as a user who may, or work on a copy"
        raise Unreachable(f"this release must index the ledger again, and cannot ({error}); {advice}") from error
