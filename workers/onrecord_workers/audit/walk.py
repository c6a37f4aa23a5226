"""The audit's one pass over the chain. It goes on after a fault, so that every fault is reported."""

from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from onrecord_ledger.blobs import blobs_of, keeps_cases
from onrecord_ledger.log.chain import NO_PREV, Record, parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.replayed import ReplayedLedger
from onrecord_schemas.errors import Tampered
from onrecord_schemas.record.commands import Amend, RecordVerdict
from onrecord_schemas.record.events import EvidenceErased
from onrecord_schemas.views import Fault
from onrecord_workers.audit.pool import Checks
from onrecord_workers.audit.recompute import Claim
from onrecord_workers.audit.subject import Subject

HASH_BYTES = 32


class Walk:
    """Keeps the replayed state and every entry's hash in `scratch`, so that memory stays flat."""

    def __init__(self, subject: Subject, scratch: Path, hashes: BinaryIO, jobs: int) -> None:
        self.subject = subject
        self.faults: list[Fault] = []
        self.checks = Checks(jobs, self.faults)
        self.replayed = ReplayedLedger(scratch)
        self.length = self.recomputed = 0
        self.not_recomputable: list[int] = []
        self._hashes = hashes
        # A run's evidence is usually needed again one entry later, beside its packet.
        self._load = lru_cache(maxsize=2)(self._read)
        self._prev = NO_PREV
        self._expected = 1
        # A missing blob is a fault unless a later entry erases it.
        self._missing: dict[str, list[int]] = {}

    def hash_at(self, seq: int) -> str | None:
        if seq == self.length:
            return self._prev
        if seq > self.length:
            return None
        self._hashes.seek((seq - 1) * HASH_BYTES)
        hash = self._hashes.read(HASH_BYTES).hex()
        self._hashes.seek(0, 2)
        return hash

    def step(self, line: bytes) -> None:
        place = self.length + 1
        try:
            record = parse_entry(line)
        except Tampered as error:
            self.faults.append(Fault("chain", place, str(error)))
            self._expected += 1
        else:
            self._check_link(record, place)
            if detail := self.replayed.rule_fault(record):
                self.faults.append(Fault("rule", place, detail))
            self.checks.add(place, line, self._check_evidence(record, place))
            self.replayed.apply(record)
        self._prev, self.length = digest(line), place
        self._hashes.write(bytes.fromhex(self._prev))

    def _check_link(self, record: Record, place: int) -> None:
        entry, after = record.entry, record.entry.request.after
        problems = {
            f"it is numbered {entry.seq}, where {self._expected} is due": entry.seq != self._expected,
            f"its prev is not the hash of entry {place - 1}: one of the two was altered": entry.prev != self._prev,
            "it is dated before the entry that it follows": self.replayed.time and entry.time < self.replayed.time,
            "its signer had seen another history before it": after and self.hash_at(after.seq) != after.hash,
        }
        self.faults += [Fault("chain", place, detail) for detail, found in problems.items() if found]
        self._expected = entry.seq + 1

    def _read(self, hash: str) -> tuple[bytes | None, bool]:
        data = self.subject.blob(hash)
        return data, data is not None and digest(data) == hash

    def _blob(self, hash: str, place: int | None) -> bytes | None:
        """The blob if it is sound. A fault is reported at `place`, the entry that brought it."""
        data, sound = self._load(hash)
        if place and data is None:
            self._missing.setdefault(hash, []).append(place)
        elif place and not sound:
            self.faults.append(Fault("evidence", place, f"{hash} was altered: it does not match its hash"))
        return data if sound else None

    def _check_evidence(self, record: Record, place: int) -> Claim | None:
        command, event = record.entry.request.command, record.entry.event
        if isinstance(event, EvidenceErased):
            for hash in event.blobs:
                self._missing.pop(hash, None)
        own = [self._blob(hash, place) for hash in blobs_of(record.entry)]
        if isinstance(command, Amend) and command.keeps_cases:
            old, new = (self._blob(hash, None) if hash else b"" for hash in self.replayed.case_lists_of(command))
            if old is not None and new is not None and not keeps_cases(old or None, new):
                self.faults.append(Fault("evidence", place, "it says that the case list only grew, which is not so"))
        if not isinstance(command, RecordVerdict) or (run := self.replayed.run(command.run)) is None:
            return None
        tasks = run.tasks.items() if command.task else ()
        pooled = {part.evidence for _, task in tasks for part in task.pool}
        compared = {one.evidence for _, task in tasks for one in task.comparisons if one.evidence}
        evidence = self._blob(run.evidence, None)
        others = {hash: data for hash in {*command.overlaps, *pooled, *compared} if (data := self._blob(hash, None))}
        clashed = all(report.clash for report in command.trials.values())
        if evidence is None or not (clashed or pooled <= others.keys()):
            self.not_recomputable.append(place)
            return None
        self.recomputed += 1
        return Claim(place, command, run, evidence, own[0], others)

    def finish(self) -> None:
        self.checks.finish()
        for hash, places in self._missing.items():
            self.faults += [Fault("evidence", place, f"{hash} is missing, and no entry erases it") for place in places]

    def close(self) -> None:
        self.checks.close()
        self.replayed.store.close()
