"""Turns each publication in the inbox into a run, or into a refusal that its publisher can read."""

import asyncio
import logging
from datetime import UTC, datetime

import msgspec
from faststream.redis.parser import BinaryMessageFormatV1
from msgspec.structs import replace

from onrecord.server import streams
from onrecord.server.context import Service
from onrecord.server.jobs import Files, read_run
from onrecord.server.notifications import announcement
from onrecord.server.runs import queued_run
from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key, is_signed
from onrecord_ledger.projections.documents import Done, PlanVersion, Run
from onrecord_ledger.queries.entries import newest_first, records_at
from onrecord_ledger.rules.context import access_of, history, live_experiment, require_role
from onrecord_ledger.rules.runs import publication_id, read_publication
from onrecord_ledger.stores.redis import UnsafeRedis, translated_errors
from onrecord_schemas.errors import NotAuthorized, OnrecordError, Refused, Tampered
from onrecord_schemas.messages import Announcement, Parcel, Receipt
from onrecord_schemas.problems import TooLarge, problem_of
from onrecord_schemas.record.commands import FailRun, Publication, Signed, SubmitRun
from onrecord_workers.consumer.groups import Fields
from onrecord_workers.consumer.worker import require_worker

log = logging.getLogger("onrecord")


class Gateway:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def handle(self, id: str, fields: Fields) -> None:
        publisher, key = streams.ANONYMOUS, self._service.key()
        try:
            parcel = _opened(fields)
            publisher = parcel.publication.actor
            record = await self._record(parcel, key)
        except UnsafeRedis:
            raise
        except (Refused, Tampered) as error:
            # This raises if the fault is ours: the projections are being rebuilt, or the gateway's key has lapsed.
            await asyncio.to_thread(require_worker, self._service.store, key)
            await asyncio.to_thread(self._refuse, id, publisher, error)
        else:
            await asyncio.to_thread(self._accept, id, publisher, record, key)

    async def give_up(self, id: str, fields: Fields, cause: str) -> None:
        try:
            publisher = _opened(fields).publication.actor
        except Refused:
            publisher = streams.ANONYMOUS
        await asyncio.to_thread(self._refuse, id, publisher, Refused(f"its files could not be read: {cause}"))

    async def _record(self, parcel: Parcel, key: Key) -> Record:
        service, signed = self._service, parcel.publication
        if not is_signed("publication", signed):
            raise NotAuthorized("the signature does not match the publication")
        publication = read_publication(signed)
        found = await asyncio.to_thread(self._look_up, signed, publication)
        if isinstance(found, Record):
            return found
        command, blobs = await service.sandbox.call(read_run, service.url, found, _files(publication, parcel.files))
        record = await asyncio.to_thread(service.send, key, replace(command, publication=signed), blobs)
        return _holding(record, signed)

    def _look_up(self, signed: Signed, publication: Publication) -> Record | PlanVersion:
        """The entry that holds the publication already, whatever has changed since; or else the plan to read it by."""
        state = self._service.state()
        if publication.ledger != self._service.ledger_id:
            raise NotAuthorized("the publication was signed for another ledger")
        if done := state.get(Done, publication_id(signed)):
            return _holding(records_at(self._service.store, [done.seq])[0], signed)
        require_role(access_of(state, signed.actor, datetime.now(UTC)), ("runner",))
        return live_experiment(state, publication.experiment)[1]

    def _accept(self, id: str, publisher: str, record: Record, key: Key) -> None:
        run = queued_run(self._service, key, record)
        self._answer(publisher, Receipt(id, accepted=True, run=run, ended=self._end_of(run)))

    def _end_of(self, seq: int) -> Announcement | None:
        store, run = self._service.store, self._service.state().need(Run, seq)
        if run.verdict:
            return announcement(*records_at(store, [seq, run.verdict]))
        for record in newest_first(store, history(run.experiment).topic) if run.failure is not None else ():
            if isinstance(command := record.entry.request.command, FailRun) and command.run == seq:
                return announcement(records_at(store, [seq])[0], record)
        return None

    def _refuse(self, id: str, publisher: str, error: OnrecordError) -> None:
        self._answer(publisher, Receipt(id, accepted=False, problem=problem_of(error)))

    @translated_errors()
    def _answer(self, publisher: str, receipt: Receipt) -> None:
        stream, pipeline = streams.RECEIPTS + publisher, self._service.store.redis.pipeline(transaction=False)
        pipeline.xadd(stream, {streams.DATA: msgspec.json.encode(receipt)}, maxlen=streams.KEPT_RECEIPTS)
        pipeline.expire(stream, streams.RECEIPT_SECONDS).execute()
        answer = receipt.problem.kind if receipt.problem else "accepted"
        self._service.metrics.publications.labels(answer).inc()
        log.info("publication", extra={"id": receipt.message, "answer": answer, "run": receipt.run})


def _opened(fields: Fields) -> Parcel:
    body = fields.get(streams.DATA, b"")
    if len(body) > streams.MAX_PARCEL_BYTES:
        raise TooLarge(f"a message may take at most {streams.MAX_PARCEL_BYTES >> 20} MiB; use the HTTP API for more")
    if body.startswith(BinaryMessageFormatV1.IDENTITY_HEADER):
        body = BinaryMessageFormatV1.parse(body)[0]
    try:
        return msgspec.json.decode(body, type=Parcel)
    except (ValueError, RecursionError) as error:
        raise Refused(f"the field {streams.DATA.decode()} does not hold a parcel: {str(error)[:300]}") from error


def _holding(record: Record, signed: Signed) -> Record:
    command = record.entry.request.command
    assert isinstance(command, SubmitRun) and command.publication
    if (earlier := read_publication(command.publication)) != read_publication(signed):
        raise Refused(f"the idempotency key {earlier.key!r} was used for another publication, at entry {record.seq}")
    return record


def _files(publication: Publication, contents: dict[str, bytes]) -> Files:
    """Beside files that name their arm, one that names none is the side table. Otherwise a second file is."""
    for file in publication.files:
        if file.digest not in contents or digest(contents[file.digest]) != file.digest:
            raise Refused(f"the parcel holds no file with the BLAKE3 digest that was signed for {file.name!r}")
    arms = {file.arm: (file.name, contents[file.digest]) for file in publication.files if file.arm}
    shared = [(file.name, contents[file.digest]) for file in publication.files if not file.arm]
    if len(arms) + len(shared) < len(publication.files) or len(shared) > (1 if arms else 2):
        raise Refused("publish one file for each arm, or one for all arms, and at most one side table")
    table = shared.pop(0) if shared and not arms else None
    return Files(table, arms, shared[0] if shared else None, publication.identity, publication.evaluator)
