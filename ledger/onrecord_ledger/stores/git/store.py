"""The git store. It writes by pushing, and answers from an index that takes nothing from the branch unchecked."""

import dataclasses
import fcntl
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby, takewhile
from pathlib import Path

from msgspec.structs import replace

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import Batch, LedgerReader, Mark, SecondClock, chain_end
from onrecord_ledger.stores.base import BaseStore, Places
from onrecord_ledger.stores.clocks import own_time
from onrecord_ledger.stores.git import layout
from onrecord_ledger.stores.git.address import Address
from onrecord_ledger.stores.git.branch import Branch
from onrecord_ledger.stores.git.index import Index
from onrecord_ledger.stores.git.program import GitFailed
from onrecord_ledger.stores.unfinished import PART_OF_A_CHAIN, marked, parse_mark
from onrecord_schemas.errors import NotAuthorized, Refused, Tampered, Unreachable
from onrecord_schemas.record.text import NOT_IN_GIT, TEXT_MAGIC

# Whoever needs the very newest state calls `refresh`. This bounds the age of any other read, such as a page's.
FRESH_SECONDS = 5.0
PUSH_ATTEMPTS = 3
# A host lists the branch and its witness one after the other, so a push can fall between the two.
WITNESS_ATTEMPTS = 4
# An audit or an export reads all the evidence, and a trip for each file would take hours.
READS_BEFORE_DOWNLOADING_ALL = 48
HOST_KEEPS = (
    "It is gone from the branch, its history and this machine's cache. A git host may keep the old commits, and serve "
    "them by their ids, until you ask it to purge them. Forks, mirrors and clones keep them too, and so may CI's "
    "artifacts, logs and comments."
)

# Checks a whole chain, of which the reader holds a checked beginning, and gives what the rest adds to the projections.
Vet = Callable[[LedgerReader | None, Sequence[bytes]], Batch]


class GitStore(BaseStore):
    patience = 10

    def __init__(self, address: Address, caches: Path, vet: Vet) -> None:
        super().__init__()
        self.address, self._vet = address, vet
        self._cache = caches / digest(str(address).encode(errors="surrogateescape"))[:32]
        self._branch, self.index = Branch(address, self._cache / "clone"), Index(self._cache / "index")
        # The hashes of the entries that this very store pushed.
        self.written: set[str] = set()
        self._turn, self._has_lock = threading.RLock(), False
        self._fetched_at, self._races_lost = float("-inf"), 0
        self._listing: tuple[str | None, dict[str, str]] = (None, {})
        self._read_last: dict[str, bytes] = {}
        self._reads = 0

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """One process at a time works on the clone and changes the index."""
        with self._turn:
            if self._has_lock:
                yield
                return
            try:
                for folder in (self._cache.parent.parent, self._cache.parent, self._cache):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with (self._cache / "lock").open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    self._has_lock = True
                    yield
            except OSError as error:
                raise Unreachable(f"the cache {self._cache}: {error.strerror}; ONRECORD_HOME moves it") from error
            finally:
                self._has_lock = False

    # Fetching

    def refresh(self) -> None:
        with self._locked():
            is_close_behind, self._fetched_at = time.monotonic() - self._fetched_at < 60, float("-inf")
            for attempt in range(1, WITNESS_ATTEMPTS + 1):
                tip, witness = self._catch_up(is_close_behind), self._branch.witness()
                if tip == witness or (tip and witness and self._holds_heads_of(witness)):
                    break
                if attempt == WITNESS_ATTEMPTS:
                    raise self._branch.rewritten(tip, witness)
                time.sleep(0.05 * attempt)
            self._fetched_at = time.monotonic()

    def _catch_up(self, is_close_behind: bool) -> str | None:
        if (tip := self._branch.fetch(is_close_behind=is_close_behind)) != (known := self.index.tip()):
            history = self._branch.messages(tip) if tip else {}
            if known and known not in history:
                # An erasure rewrote the history, and this clone may hold what it erased.
                self._branch.drop_clone()
                history = self._branch.messages(tip) if (tip := self._branch.fetch()) else {}
            if not all(layout.heads_in([history[commit]]) for commit in takewhile(lambda one: one != known, history)):
                # Somebody else's commit may have altered evidence that was checked here.
                self.index.forget_checked()
            self._follow(tip, history)
        return tip

    def _holds_heads_of(self, commit: str) -> bool:
        heads = [head for head in layout.heads_in(self._branch.messages(commit).values()) if head[0]]
        lines = self.index.lines_at([seq for seq, _ in heads])
        return all(line and digest(line) == hash for line, (_, hash) in zip(lines, heads, strict=True))

    def _follow(self, tip: str | None, history: Mapping[str, str]) -> None:
        """A chain that is sound but goes back is taken too. The witness and the remembered heads refuse that."""
        heads, files = layout.heads_in(history.values()), self._files(tip)
        if tip and not heads and layout.chain_file(1) not in files:
            raise Refused(f"the branch of {self.address} holds no ledger; name an unused one, with #branch=NAME")
        length = chain_end(self.index)[0]
        try:
            lines = layout.parse_chain(self._contents(files, layout.CHAIN))
            marks = layout.parse_marks(self._contents(files, layout.MARKS))
            goes_on = self.index.lines(0, length) == lines[:length]
            batch = self._vet(self.index if goes_on else None, lines)
            for seq, hash in sorted(heads):
                if seq and (seq > len(lines) or digest(lines[seq - 1]) != hash):
                    raise Tampered(f"entry {seq}, which an earlier commit recorded, is gone or changed")
        except Tampered as error:
            advice = "have the branch put back to the last commit that onrecord made"
            raise Tampered(f"the ledger at {self.address} was edited: {error}; {advice}") from error
        if not goes_on:
            self.index.clear()
            length = 0
        if unfinished := parse_mark(marks.get(PART_OF_A_CHAIN)):
            # Half an import answers nothing. The rows that its writer has copied are in that writer's index.
            batch = marked(Batch(None, reset=True), replace(unfinished, copied=0))
        batch.lines = dict(enumerate(lines[length:], length + 1))
        before = self.index.shared_marks()
        batch.marks = {mark: marks.get(mark) for mark in before | marks if before.get(mark) != marks.get(mark)}
        self.index.take(batch, tip)

    def _files(self, tip: str | None) -> dict[str, str]:
        if self._listing[0] != tip:
            self._listing = tip, self._branch.files(tip) if tip else {}
        return self._listing[1]

    def _contents(self, files: Mapping[str, str], *prefixes: str) -> dict[str, bytes]:
        ids = {path: id for path, id in files.items() if path.startswith(prefixes)}
        data = self._branch.read(set(ids.values()))
        return {path: data[id] for path, id in ids.items()}

    def _current(self) -> Index:
        if time.monotonic() - self._fetched_at > FRESH_SECONDS:
            self.refresh()
        return self.index

    def _current_files(self) -> dict[str, str]:
        with self._locked():
            if not self._branch.has_clone():
                self.refresh()
            return self._files(self._current().tip())

    # Reading

    def last(self) -> tuple[int, bytes] | None:
        return self._current().last()

    def lines(self, after: int, limit: int) -> list[bytes]:
        return self._current().lines(after, limit)

    def lines_at(self, seqs: Sequence[int]) -> list[bytes | None]:
        return self._current().lines_at(seqs)

    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        return self._current().topic(name, limit, before)

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        return self._current().documents(keys)

    def pending(self, limit: int) -> list[int]:
        return self._current().pending(limit)

    def mark(self, group: str, key: str) -> bytes | None:
        return self._current().mark(group, key)

    def marks(self, group: str) -> dict[str, bytes]:
        return self._current().marks(group)

    def all_documents(self) -> Iterator[dict[str, bytes]]:
        return self._current().all_documents()

    def all_topics(self) -> Iterator[tuple[str, int]]:
        return self._current().all_topics()

    def _inline_hashes(self) -> Iterator[str]:
        hashes = {path.rpartition("/")[2]: path for path in self._current_files()}
        return (hash for hash, path in hashes.items() if path == layout.evidence_file(hash))

    def _inline_blob(self, hash: str, span: slice | None) -> bytes | None:
        with self._locked():
            if (id := (files := self._current_files()).get(layout.evidence_file(hash))) is None:
                return None
            if span and span.start == span.stop:
                return b""
            if id not in self._read_last:
                self._reads += 1
                if self._reads % READS_BEFORE_DOWNLOADING_ALL == 0 and self._branch.missing([id]):
                    self._branch.download(self._branch.missing(files.values()))
                self._read_last = self._branch.read([id])
            return self._read_last[id][span or slice(None)]

    def _agreed_places(self) -> Places | None:
        """Whoever can push can change the place, so a process that names one follows no move."""
        places = super()._agreed_places()
        if places and self.wanted_place and self._relative(self.wanted_place) != places.addresses[places.current]:
            raise self._elsewhere(f"at {self.evidence_place()}")
        return places

    def now(self) -> datetime:
        return own_time()

    def second_clock(self) -> SecondClock:
        with self._locked():
            return SecondClock("this machine", "the git host", self._branch.host_time() or own_time())

    def copies_out_of_reach(self) -> list[str]:
        return [HOST_KEEPS, *super().copies_out_of_reach()]

    # Writing

    def _write(self, batch: Batch) -> bool:
        with self._locked():
            self._current_files()
            while self.index.accepts(batch):
                present = self._files(tip := self.index.tip())
                if any(layout.evidence_file(hash) in present for hash in batch.deleted):
                    batch = dataclasses.replace(batch, marks=batch.marks | {layout.IN_HISTORY: b"-"})
                if not (files := self._changes(batch, present)):
                    self.index.take(batch, tip)
                    return True
                seq, line = max(batch.lines.items(), default=None) or chain_end(self.index)
                subject = f"Record entry {seq}" if batch.lines else "Keep track of evidence"
                if self._push(self._branch.commit(tip, layout.format_message(subject, seq, line), files), batch):
                    self.written.update(map(digest, batch.lines.values()))
                    return True
            return False

    def _changes(self, batch: Batch, present: Mapping[str, str]) -> dict[str, bytes | None]:
        if any(data.startswith(TEXT_MAGIC) for data in batch.blobs.values()):
            raise Refused(NOT_IN_GIT)
        files: dict[str, bytes | None] = {layout.evidence_file(hash): data for hash, data in batch.blobs.items()}
        files |= {path: None for path in map(layout.evidence_file, batch.deleted) if path in present or path in files}
        for path, group in groupby(sorted(batch.lines), layout.chain_file):
            seqs = list(group)
            earlier = (seqs[0] - 1) % layout.LINES_PER_FILE
            lines = self.index.lines(seqs[0] - 1 - earlier, earlier) + [batch.lines[seq] for seq in seqs]
            files[path] = layout.format_chain(lines)
        if batch.marks:
            before = self.index.shared_marks()
            changed = (mark for mark, value in batch.marks.items() if before.get(mark) != value)
            shards: dict[str, dict[Mark, bytes]] = {layout.marks_file(mark): {} for mark in changed}
            for mark, value in (before | batch.marks).items():
                if value is not None and (path := layout.marks_file(mark)) in shards:
                    shards[path][mark] = value
            files |= {path: layout.format_marks(marks) for path, marks in shards.items()}
        return files | {"README.md": layout.README} if files and not present else files

    def _push(self, commit: str, batch: Batch) -> bool:
        """False when somebody else pushed first. Either way, the index ends level with the branch."""
        tip, attempts = self.index.tip(), 0
        while True:
            started, attempts = time.monotonic(), attempts + 1
            try:
                self._branch.push(commit, tip)
            except GitFailed as failure:
                refusal = self._branch.refusal(failure)
                if refusal is None:
                    # Rivals spread out, by as much as a push takes here.
                    self._races_lost = min(self._races_lost + 1, 5)
                    time.sleep(random.uniform(0, min(time.monotonic() - started, 2) * 2**self._races_lost))
                self.refresh()
                if (newest := self.index.tip()) != tip:
                    # It may be only the reply that was lost.
                    return newest is not None and commit in self._branch.messages(newest)
                if refusal or attempts == PUSH_ATTEMPTS:
                    raise refusal or failure from None
            else:
                self.index.take(batch, commit)
                self._fetched_at, self._races_lost = time.monotonic(), self._races_lost // 2
                return True

    def _scrub(self, asked_before: bytes) -> None:
        """Only a rewritten history is rid of a file. Evidence that was always kept apart calls for none."""
        with self._locked():
            self.refresh()
            while self.index.mark(*layout.IN_HISTORY) and not self._start_afresh():
                pass
            self._branch.drop_clone()
            self._read_last = {}

    def _start_afresh(self) -> bool:
        """Replaces the history by one commit of the same files. Its head vouches for every earlier one."""
        files, batch = self._current_files(), Batch(None, marks={layout.IN_HISTORY: None})
        tip, changes = self.index.tip(), self._changes(batch, files)
        message = layout.format_message("Start the history afresh, without deleted evidence", *chain_end(self.index))
        # git would otherwise fetch them one by one, to send them back.
        self._branch.download(self._branch.missing(files.values()))
        try:
            return self._push(self._branch.commit(tip, message, changes, alone=True), batch)
        except NotAuthorized as error:
            raise Unreachable(
                f"the history of {self.address} still holds the bytes, since it cannot be rewritten; "
                f"allow a force push to the branch {self.address.branch} for a moment"
            ) from error

    def close(self) -> None:
        self._fetched_at = float("-inf")
        self.index.close()
