"""The audit's one pass over the chain. It goes on after a fault, so that every fault is reported."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from onrecord_ledger.blobs import blobs_of, keeps_cases
from onrecord_ledger.log.chain import NO_PREV, Record
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.lost import named_by
from onrecord_ledger.queries.replayed import ReplayedLedger, link_faults
from onrecord_schemas.errors import Tampered
from onrecord_schemas.record.commands import Amend, RecordVerdict
from onrecord_schemas.record.events import EvidenceErased
from onrecord_schemas.views import Fault
from onrecord_workers.audit.numbering import Line, numbered
from onrecord_workers.audit.pool import Checks
from onrecord_workers.audit.recompute import Claim
from onrecord_workers.audit.subject import Subject

HASH_BYTES = 32
# A little more than the number of earlier case sets that a verdict is compared with.
REMEMBERED_CASE_SETS = 12


class Trail(NamedTuple):
    """What a walk without faults leaves beside its replayed state: each entry's hash, and how it found each blob."""

    hashes: bytes
    sound: set[str]
    absent: set[str]
    recomputed: int
    not_recomputable: dict[int, set[str]]

    @property
    def length(self) -> int:
        return len(self.hashes) // HASH_BYTES


class Walk:
    """Keeps the replayed state and every entry's hash in `scratch`, so that memory stays flat."""

    def __init__(self, subject: Subject, scratch: Path, hashes: BinaryIO, jobs: int) -> None:
        self.subject = subject
        self.faults: list[Fault] = []
        self.checks = Checks(jobs, self.faults)
        self.replayed = ReplayedLedger(scratch)
        self.length = self.recomputed = 0
        # Each such verdict, with the evidence that it lacks.
        self.not_recomputable: dict[int, set[str]] = {}
        self._hashes = hashes
        # A run's evidence is usually needed again one entry later, beside its packet.
        self._load = lru_cache(maxsize=2)(self._read)
        self._ids = lru_cache(maxsize=REMEMBERED_CASE_SETS)(self._read_ids)
        self._prev: str | None = NO_PREV
        # The entries on either side of a broken link.
        self.altered: set[int] = set()
        # Each blob that is missing or altered, until a later entry erases it.
        self.lost: dict[str, list[Fault]] = {}
        self._sound: set[str] = set()
        self._absent: set[str] = set()

    def trail(self) -> Trail:
        self._hashes.seek(0)
        return Trail(self._hashes.read(), self._sound, self._absent, self.recomputed, self.not_recomputable)

    def resume(self, trail: Trail, *, read_only: bool) -> None:
        """Goes on from the walk that left this trail, and whose state is in `scratch`."""
        hashes, self._sound, self._absent, self.recomputed, self.not_recomputable = trail
        self._hashes.write(hashes)
        self._prev, self.length = hashes[-HASH_BYTES:].hex(), trail.length
        self.replayed.resume(read_only=read_only)

    def hash_at(self, seq: int) -> str | None:
        """None past the end, and for an entry that is missing or unreadable."""
        if seq == self.length:
            return self._prev
        if seq > self.length:
            return None
        self._hashes.seek((seq - 1) * HASH_BYTES)
        hash = self._hashes.read(HASH_BYTES)
        self._hashes.seek(0, 2)
        return hash.hex() if any(hash) else None

    def follow(self, lines: Iterable[bytes]) -> None:
        for seq, line in numbered(lines, self.length + 1, self.hash_at, self.faults.append):
            self._step(seq, line)

    def _step(self, seq: int, line: Line) -> None:
        if isinstance(record := line.record, Tampered):
            self.faults.append(Fault("chain", seq, str(record)))
            self._prev, self.length = None, seq
            return
        self._check_link(record, seq)
        if detail := self.replayed.rule_fault(record):
            self.faults.append(Fault("rule", seq, detail))
        self.checks.add(seq, line.data, self.check_evidence(record, seq))
        self.replayed.apply(record)
        if self._hashes.tell() != (offset := (seq - 1) * HASH_BYTES):
            self._hashes.seek(offset)
        self._hashes.write(bytes.fromhex(record.hash))
        self._prev, self.length = record.hash, seq

    def _check_link(self, record: Record, seq: int) -> None:
        """An entry that is missing or unreadable has been reported, so what this one says of it is let stand."""
        entry, after = record.entry, record.entry.request.after

        def seen_hash(at: int) -> str | None:
            return self.hash_at(at) or (after.hash if after and at < seq else None)

        prev = self.hash_at(seq - 1) or entry.prev
        if prev != entry.prev:
            self.altered |= {seq - 1, seq}
        for detail in link_faults(entry, seq, prev, self.replayed.time, seen_hash)[:1]:
            self.faults.append(Fault("chain", seq, detail))

    def _read(self, hash: str) -> tuple[bytes | None, bool]:
        data = self.subject.blob(hash)
        sound = data is not None and digest(data) == hash
        (self._sound if sound else self._absent).add(hash)
        return data, sound

    def _blob(self, hash: str) -> bytes | None:
        data, sound = self._load(hash)
        return data if sound else None

    def _read_ids(self, hash: str) -> bytes | None:
        """The evidence without its arms."""
        from onrecord_workers.evidence import decode, encode

        if (data := self._blob(hash)) is None:
            return None
        try:
            return encode(replace(decode(data), arms={}))
        except ValueError:
            # The recomputation reports it.
            return data

    def _own_blob(self, hash: str, record: Record, place: int) -> bytes | None:
        data, sound = self._load(hash)
        if not sound:
            how = "is missing, and no entry erases it" if data is None else "was altered"
            detail = f"{hash} {how}, so {named_by(record, hash)}"
            self.lost.setdefault(hash, []).append(Fault("evidence", place, detail, lost=True))
        return data if sound else None

    def check_evidence(self, record: Record, place: int) -> Claim | None:
        command, event = record.entry.request.command, record.entry.event
        if isinstance(event, EvidenceErased):
            for hash in event.blobs:
                self.lost.pop(hash, None)
        own = [self._own_blob(hash, record, place) for hash in blobs_of(record.entry)]
        if isinstance(command, Amend) and command.keeps_cases:
            old, new = (self._blob(hash) if hash else b"" for hash in self.replayed.case_lists_of(command))
            if old is not None and new is not None and not keeps_cases(old or None, new):
                self.faults.append(Fault("evidence", place, "it says that the case list only grew, which is not so"))
        if not isinstance(command, RecordVerdict) or (run := self.replayed.run(command)) is None:
            return None
        tasks = run.tasks.items()
        pooled = {hash for _, task in tasks for hash in task.evidence}
        compared = [(one.evidence, one.test) for _, task in tasks for one in task.comparisons if one.evidence]
        evidence = self._blob(run.evidence)
        if run.recent:
            # Its cases are new, so the next verdicts will count their overlap with them.
            self._ids(run.evidence)
        whole = pooled | {hash for hash, test in compared if test != "cases"}
        needed = {*command.overlaps, *pooled, *(hash for hash, _ in compared)}
        others = {hash: data for hash in needed if (data := (self._blob if hash in whole else self._ids)(hash))}
        clashed = all(report.clash for report in command.trials.values())
        stored = {hash for _, task in tasks if task.baseline for hash in task.baseline.evidence}
        lacking = ((stored if clashed else pooled) - others.keys()) | ({run.evidence} if evidence is None else set())
        if evidence is None or lacking:
            self.not_recomputable[place] = lacking
            return None
        self.recomputed += 1
        return Claim(place, command, run, evidence, own[0], others)

    def finish(self) -> None:
        self.checks.finish()
        self.faults += [fault for faults in self.lost.values() for fault in faults]

    def close(self) -> None:
        self.checks.close()
        self.replayed.store.close()
