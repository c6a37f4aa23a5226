"""The worker's side of the run queue."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.stores.redis import QUEUE, RedisStore, UnsafeRedis
from onrecord_schemas.errors import NotAuthorized, NotFound, OnrecordError, Refused, Tampered, Unreachable
from onrecord_workers.consumer.groups import Consumer, Fields, Timing, patiently
from onrecord_workers.consumer.jobs import fail_run, judge_run, judge_runs
from onrecord_workers.consumer.sandbox import JobLimits, Sandbox
from onrecord_workers.consumer.upkeep import WORKERS_GROUP, Upkeep

UPKEEP_SECONDS = 2
SWEEP_SECONDS = 30

# Asked anew for each job, since the key in a home folder can be rotated at any time.
KeySource = Callable[[], Key]

log = logging.getLogger("onrecord")


class RunHandler:
    def __init__(self, store: RedisStore, key: KeySource, sandbox: Sandbox) -> None:
        self._store, self._url, self._key, self._sandbox = store, store.url, key, sandbox

    async def handle(self, id: str, fields: Fields) -> None:
        started = time.monotonic()
        try:
            judged = await self._sandbox.call(judge_run, self._url, self._key().secret, run := _run_in(fields))
        except (NotAuthorized, UnsafeRedis):
            raise
        except NotFound:
            # While the projections are being rebuilt a real run is unknown too, and the rebuild queues it again.
            log.warning("dropped", extra={"stream": QUEUE, "id": id})
        except (Refused, Tampered) as error:
            # A job may have run out of time only because it waited for the blob store.
            await asyncio.to_thread(self._store.check_evidence)
            await self.give_up(id, fields, str(error))
        else:
            level, event = (logging.INFO, "judged") if judged else (logging.ERROR, "failed")
            log.log(level, event, extra={"run": run, "seconds": round(time.monotonic() - started, 4)})

    async def handle_together(self, messages: dict[str, Fields]) -> list[str]:
        started = time.monotonic()
        try:
            runs = {id: _run_in(fields) for id, fields in messages.items()}
            seqs = list(dict.fromkeys(runs.values()))
            judged = await self._sandbox.call(judge_runs, self._url, self._key().secret, seqs)
        except Exception as error:
            # `handle` meets it again, and knows whose fault it is.
            log.warning("one at a time", extra={"cause": type(error).__name__})
            return []
        for run in judged:
            log.info("judged", extra={"run": run, "seconds": round(time.monotonic() - started, 4)})
        return [id for id, run in runs.items() if run in judged]

    async def give_up(self, id: str, fields: Fields, cause: str) -> None:
        with suppress(NotFound):
            # Not in the sandbox, whose limits may be the very cause.
            await asyncio.to_thread(fail_run, self._url, self._key().secret, run := _run_in(fields), cause)
            log.error("failed", extra={"run": run})


def _run_in(fields: Fields) -> int:
    if not (number := fields.get(b"run", b"")).isdigit() or len(number) > 16:
        raise NotFound("the message names no run")
    return int(number)


def require_worker(store: LedgerReader, key: Key) -> None:
    if head_of(store) is None:
        raise Unreachable("there is no ledger here yet")
    valid_key(store, key.public, ("worker",))


async def work(url: str, key: KeySource, limits: JobLimits, timing: Timing) -> None:
    """Judges runs until it is cancelled. It waits for a ledger that is not there yet, or not there just now."""
    # The second subprocess is for a message that was taken over, which should not wait behind a long job.
    async with Sandbox(limits, 2, "onrecord_workers.judge", judge_run.__module__) as sandbox:
        with closing(RedisStore(url)) as store:
            await patiently(lambda: asyncio.to_thread(store.last))
            await asyncio.to_thread(store.require_safe)
            await patiently(lambda: asyncio.to_thread(require_worker, store, key()))
            handler = RunHandler(store, key, sandbox)
            consumer = Consumer(
                url, QUEUE, WORKERS_GROUP, handler, timing, store.check_evidence, handler.handle_together
            )
            upkeep = Upkeep(store, consumer.name)
            tending = asyncio.create_task(_tend(upkeep, consumer, store, key))
            sweeping = asyncio.create_task(_sweep(store))
            log.info("working", extra={"worker": consumer.name})
            try:
                await consumer.run()
            finally:
                tending.cancel()
                sweeping.cancel()
                with suppress(Unreachable, Refused):
                    await asyncio.to_thread(upkeep.leave)


async def _tend(upkeep: Upkeep, consumer: Consumer, store: LedgerReader, key: KeySource) -> None:
    while True:
        with suppress(OnrecordError):
            # A worker that can read no evidence, or may record nothing, must not be counted as one.
            await consumer.able.wait()
            await asyncio.to_thread(require_worker, store, key())
            if requeued := await asyncio.to_thread(upkeep.tend):
                log.warning("requeued", extra={"runs": requeued})
        await asyncio.sleep(UPKEEP_SECONDS)


async def _sweep(store: RedisStore) -> None:
    """Apart from the upkeep, which a blob store that hangs must not hold up."""
    while True:
        with suppress(OnrecordError):
            await asyncio.to_thread(store.sweep)
        await asyncio.sleep(SWEEP_SECONDS)
