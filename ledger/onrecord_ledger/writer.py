"""Appends signed requests: decide, chain, write atomically, and decide again on conflict."""

import random
import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Protocol

import msgspec

from onrecord_ledger.blobs import blobs_of, checked_blob, keeps_cases
from onrecord_ledger.log.chain import Record, format_entry, parse_entry, parse_request, signatures_hold
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.documents import HandledRequest, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.replay import Projector
from onrecord_ledger.rules import decide, request_id
from onrecord_ledger.rules.context import Unchanged
from onrecord_ledger.rules.plans import case_lists_of
from onrecord_ledger.stores import POSITION, Batch, LedgerReader, Store
from onrecord_ledger.stores.clocks import require_believable
from onrecord_ledger.stores.recalling import Recalling
from onrecord_schemas.errors import NotAuthorized, OnrecordError, Refused, Tampered, Unreachable
from onrecord_schemas.record.commands import (
    Amend,
    Command,
    Head,
    RecordVerdict,
    Request,
    Signed,
    SubmitRun,
)
from onrecord_schemas.record.events import EvidenceErased
from onrecord_schemas.record.text import text_header
from onrecord_schemas.record.versions import latest

if TYPE_CHECKING:
    from onrecord_ledger.log.keys import Key

CONTENTION_SECONDS = 60
MAX_CACHED_DOCUMENTS = 20_000
RECALLED_DOCUMENTS = 200

# Reads the store, and refuses a request by raising. It may instead give the entry that already does what was asked.
Precondition = Callable[[], int | None]


class Ledger(Protocol):
    """A ledger to read and to send requests to: a `Writer` here, or a service that has one."""

    @property
    def reader(self) -> LedgerReader: ...

    def submit(self, signed: Signed, blobs: Mapping[str, bytes] = {}, *, own: bool = False) -> Record: ...


class Sender(msgspec.Struct, frozen=True):
    """Signs commands with one key, and sends them to one ledger.

    `after` is the newest entry that the signer has seen, and `saw` is told of each entry that comes back.
    """

    ledger: Ledger
    ledger_id: str
    key: "Key"
    after: Head | None = None
    saw: Callable[[Head], None] = lambda head: None

    def send(self, command: Command, blobs: Mapping[str, bytes] = {}, idempotency_key: str | None = None) -> Record:
        record = self.ledger.submit(self._signed(command, idempotency_key), blobs, own=True)
        self.saw(record.head)
        return record

    def try_together(self, verdicts: Sequence[tuple[RecordVerdict, Mapping[str, bytes]]]) -> list[Record | None]:
        """Sends verdicts and their packets in one write. None stands for one that must be sent by itself."""
        assert isinstance(self.ledger, Writer)
        return self.ledger.try_together([(self._signed(command), blobs) for command, blobs in verdicts])

    def _signed(self, command: Command, idempotency_key: str | None = None) -> Signed:
        return self.key.sign(
            "request", Request(self.ledger_id, idempotency_key or secrets.token_hex(12), command, self.after)
        )


@dataclass(slots=True, eq=False)
class _Job:
    signed: Signed
    request: Request
    blobs: Mapping[str, bytes]
    precondition: Precondition | None
    uploads: dict[str, str] = field(default_factory=dict)
    # It has no caller of its own, and is recorded only if the job before it is.
    is_companion: bool = False
    lost_a_race: bool = False
    resent: list[str] = field(default_factory=list)
    turn: threading.Lock = field(default_factory=threading.Lock)
    result: Record | BaseException | None = None


class _UploadFirst(Exception):
    """The request would be accepted. Its caller uploads these blobs, while others go on writing, and comes back."""

    def __init__(self, hashes: list[str]) -> None:
        self.hashes = hashes


class _Overtaken(Unreachable):
    """Other writers came first. A precondition is slow, so its job goes to the back of the queue after each loss."""

    def __init__(self) -> None:
        super().__init__("other writers kept the ledger busy for too long; try again")


def _check_text(command: Command, blobs: Mapping[str, bytes]) -> None:
    """Its first line is what keeps it from roles that may not read evidence."""
    if not isinstance(command, SubmitRun) or command.text is None:
        return
    if not blobs.get(command.text, b"").startswith(text_header(command.evidence)):
        raise Refused("send the run's text with the request, in the form of docs/format.md")


class Writer:
    """Callers that arrive during a write share the next one, and so share its wait for the disk."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.reader: LedgerReader = store
        self._projector: Projector | None = None
        self._reads = Recalling(store)
        # Documents that the next write is likely to need. They are fetched with its first.
        self.expected: Sequence[str] = ()
        self._known_at_last_write: list[str] = []
        self._lock = threading.Lock()
        self._waiting: list[_Job] = []
        self._leader: _Job | None = None
        self._was_shared = False

    def submit(
        self,
        signed: Signed,
        blobs: Mapping[str, bytes] = {},
        *,
        own: bool = False,
        precondition: Precondition | None = None,
    ) -> Record:
        """The entry that holds this request, new or found. `own` spares checks on what this process just made.

        No entry can come between the last call of `precondition` and this one.
        """
        request = parse_request(signed)
        if not own and not signatures_hold(signed, request):
            raise NotAuthorized("the signature does not match the request")
        if not own and any(digest(data) != hash for hash, data in blobs.items()):
            raise Refused("the uploaded evidence does not match its hash")
        _check_text(request.command, blobs)
        record = self._record(signed, request, blobs, precondition)
        if isinstance(event := record.entry.event, EvidenceErased):
            try:
                self._delete_missed(event.blobs)
                self.store.finish_erasure()
            except (Unreachable, NotAuthorized) as error:
                unfinished = f"the erasure is on record at entry {record.seq}, but is not finished"
                raise Unreachable(f"{unfinished}: {error}; then run `onrecord erase` again") from error
        return record

    def try_together(self, requests: Sequence[tuple[Signed, Mapping[str, bytes]]]) -> list[Record | None]:
        """For this process's own verdicts. Those are seldom refused, so their packets are uploaded before deciding."""
        if not requests:
            return []
        uploads = self.store.upload({hash: data for _, blobs in requests for hash, data in blobs.items()})
        try:
            jobs = [_Job(signed, parse_request(signed), blobs, None, uploads) for signed, blobs in requests]
            self._take_turn(*jobs)
        finally:
            self.store.discard(uploads)
        return [job.result if isinstance(job.result, Record) else None for job in jobs]

    def _delete_missed(self, hashes: Sequence[str]) -> None:
        """Release 0.1.0 records an erasure, and leaves evidence that is kept apart where it is."""
        while self.store.has_blob(evidence := hashes[0]):
            [base] = self.store.documents([POSITION])
            is_missed = State(self.store.documents).need(StoredBlob, evidence).erased
            if not is_missed or self.store.append(Batch(base, deleted=set(hashes))):
                return

    def _record(
        self, signed: Signed, request: Request, blobs: Mapping[str, bytes], precondition: Precondition | None
    ) -> Record:
        uploads: dict[str, str] = {}
        deadline = self._deadline()
        try:
            while True:
                try:
                    self._take_turn(job := _Job(signed, request, blobs, precondition, uploads))
                    if not isinstance(record := job.result, Record):
                        raise record or AssertionError("the job was left without a result")
                    break
                except _Overtaken:
                    if time.monotonic() >= deadline:
                        raise
                except _UploadFirst as wanted:
                    self.store.discard({hash: uploads.pop(hash) for hash in wanted.hashes if hash in uploads})
                    uploads |= self.store.upload({hash: blobs[hash] for hash in wanted.hashes})
        finally:
            self.store.discard(uploads)
        for hash in job.resent:
            if hash not in uploads:
                self._mend(hash, blobs[hash])
        return record

    def _mend(self, hash: str, data: bytes) -> None:
        """Bytes that are sent again replace a lost or altered copy, even if their request adds no entry."""
        while self.store.blob(hash) != data:
            [base] = self.store.documents([POSITION])
            if State(self.store.documents).need(StoredBlob, hash).erased or self.store.put_back(hash, data, base):
                return

    def _take_turn(self, job: _Job, *companions: _Job) -> None:
        """Gives each job its result. The companions share the job's write."""
        for companion in companions:
            companion.is_companion = True
            companion.turn.acquire()
        with self._lock:
            self._waiting += job, *companions
            if self._leader:
                job.turn.acquire()
            else:
                self._leader = job
        try:
            job.turn.acquire()
            if job.result is None:
                self._gather()
                self._lead(job)
        finally:
            for one in (*companions, job):
                self._leave(one)

    def _gather(self) -> None:
        """After a shared write its callers are about to come back, and the first would otherwise write alone."""
        seen = 0
        while self._was_shared and seen < (seen := len(self._waiting)):
            time.sleep(0)

    def _lead(self, own: _Job) -> None:
        with self._lock:
            # A precondition cannot see what its own batch has staged, so such a job is written alone.
            jobs = list(takewhile(lambda job: job.precondition is None, self._waiting)) or [own]
            del self._waiting[: len(jobs)]
        self._was_shared = len(jobs) > 1
        try:
            results: list[Record | BaseException] = self._commit(jobs)
        except BaseException as error:
            self._projector = None
            results = [error] * len(jobs)
        # Backwards, so that a caller's companions have their results before it wakes.
        for job, result in zip(reversed(jobs), reversed(results), strict=True):
            job.result = result
            if job is not own:
                job.turn.release()

    def _leave(self, job: _Job) -> None:
        """Also after Ctrl-C, since every other caller would wait for ever on a job that has gone."""
        with self._lock:
            if job.result is None and job in self._waiting:
                self._waiting.remove(job)
            if self._leader is job:
                self._leader = next(iter(self._waiting), None)
                if self._leader:
                    self._leader.turn.release()

    def _deadline(self) -> float:
        return time.monotonic() + CONTENTION_SECONDS * self.store.patience

    def _commit(self, jobs: list[_Job]) -> list[Record | BaseException]:
        deadline, conflicts = self._deadline(), 0
        while time.monotonic() < deadline:
            projector = self._projector = self._up_to_date(self._projector, jobs, stale=conflicts > 0)
            history = self._history(projector, jobs)
            results: list[Record | BaseException] = []
            for job in jobs:
                is_held_back = job.is_companion and not isinstance(results[-1], Record)
                results.append(results[-1] if is_held_back else self._attempt(projector, job, history))
            if all(isinstance(result, _UploadFirst) for result in results):
                return results
            batch = projector.take()
            if batch.lines:
                self._known_at_last_write = list(islice(projector.state.known, RECALLED_DOCUMENTS))
            else:
                self.store.refresh()
            # A refusal, too, counts only if the state that it was decided on is still the newest.
            if self.store.append(batch) if batch.lines else self.store.documents([POSITION]) == [batch.base]:
                return results
            if jobs[0].precondition:
                break
            time.sleep(random.uniform(0, min(0.05, 0.0005 * (2**conflicts - 1))))
            conflicts = min(conflicts + 1, 10)
            for job in jobs:
                job.lost_a_race = True
        raise _Overtaken

    def _up_to_date(self, projector: Projector | None, jobs: list[_Job], *, stale: bool) -> Projector:
        """After somebody else's write, the documents that were last needed are fetched again in one trip."""
        if projector is None or len(projector.state.known) > MAX_CACHED_DOCUMENTS:
            self._reads.start_over()
            return Projector.resume(self._reads)
        wanted = [f"{HandledRequest.prefix}:{request_id(job.signed.actor, job.request.key)}" for job in jobs]
        wanted += [f"{StoredBlob.prefix}:{hash}" for job in jobs for hash in job.blobs]
        wanted += self.expected
        self.expected = ()
        known = projector.state.known
        self._reads.start_over(key for key in (*wanted, *self._known_at_last_write) if key not in known)
        if not stale and self._reads.documents([POSITION]) == [projector.batch.base]:
            return projector
        self._reads.start_over([*wanted, *self._known_at_last_write, *islice(known, RECALLED_DOCUMENTS)])
        return Projector.resume(self._reads)

    def _history(self, projector: Projector, jobs: list[_Job]) -> dict[int, str]:
        """The hash of each entry that a signer says they saw, read in one trip."""
        seqs = list({job.request.after.seq for job in jobs if job.request.after} - {projector.seq})
        lines = self.store.lines_at(seqs) if seqs else []
        earlier = {seq: digest(line) for seq, line in zip(seqs, lines, strict=True) if line}
        return earlier | {projector.seq: projector.hash}

    def _attempt(self, projector: Projector, job: _Job, history: dict[int, str]) -> Record | BaseException:
        if (after := job.request.after) and after.hash != history.get(after.seq):
            return Tampered(
                f"the ledger does not hold entry {after.seq} as its signer saw it: it was rewound or forked"
            )
        try:
            return self._stage(projector, job)
        except (OnrecordError, _UploadFirst) as error:
            return error

    def _stage(self, projector: Projector, job: _Job) -> Record:
        request, batch = job.request, projector.batch
        now = max(filter(None, (self.store.now(), projector.time)))
        job.resent = [
            hash
            for hash in ([] if isinstance(request.command, RecordVerdict) else job.blobs)
            if (stored := projector.state.get(StoredBlob, hash)) and not stored.erased
        ]
        found = job.precondition() if job.precondition else None
        event = Unchanged(found) if found else decide(projector.state, job.signed.actor, now, request, latest())
        if isinstance(event, Unchanged):
            record = parse_entry(batch.lines.get(event.seq) or self.store.lines_at([event.seq])[0] or b"")
            earlier = record.entry.request
            reused = (record.entry.actor, earlier.key) == (job.signed.actor, request.key)
            if reused and earlier.command != request.command:
                raise Refused(f"the idempotency key {request.key!r} was used for another request, at entry {event.seq}")
            return record
        require_believable(self.store, now, projector.time)
        line = format_entry(projector.seq + 1, projector.hash, now, job.signed, event)
        # An entry is for ever, so it must be known to decode before it is written.
        record = parse_entry(line)
        needed = blobs_of(record.entry)
        for hash in needed:
            if hash not in job.blobs and (hash in batch.deleted or not self.store.has_blob(hash)):
                raise Refused(f"the ledger does not hold {hash}; send it with the request")
        self._check_growth(projector, job)
        sent = [hash for hash in needed if hash in job.blobs]
        # The append itself fails if a copy was overtaken, so only then is a fresh one doubted.
        doubted = [hash for hash in sent if job.lost_a_race or hash not in job.uploads]
        if waiting := [hash for hash in doubted if self.store.needs_upload(hash, job.uploads.get(hash))]:
            raise _UploadFirst(waiting)
        projector.apply(record)
        batch.lines[record.seq] = line
        batch.blobs.update({hash: job.blobs[hash] for hash in sent})
        batch.uploads.update(job.uploads)
        batch.deleted.difference_update(needed)
        return record

    def _check_growth(self, projector: Projector, job: _Job) -> None:
        """The rules read no blobs, so they take an amendment's word that its case list has only grown."""
        if isinstance(command := job.request.command, Amend) and command.keeps_cases:
            hashes = case_lists_of(projector.state, command)
            lists = [
                hash and (job.blobs.get(hash) or projector.batch.blobs.get(hash) or checked_blob(self.reader, hash))
                for hash in hashes
            ]
            if not keeps_cases(*(data or None for data in lists)):
                raise Refused("the new case list does not hold every case of the old one; send the amendment again")
