"""Where a run stands, now or after a wait."""

import asyncio
import time
from contextlib import suppress

from onrecord.server.context import Service
from onrecord.server.notifications import wait_for
from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.keys import Key
from onrecord_ledger.projections.documents import Run
from onrecord_ledger.queries import verdicts
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.rules.context import run_of
from onrecord_schemas.errors import NotAuthorized
from onrecord_schemas.messages import RunState
from onrecord_schemas.record.commands import RetryRun

# The feed can fall behind while Redis is in trouble.
LOOK_AGAIN_SECONDS = 1


def queued_run(service: Service, key: Key, record: Record) -> int:
    """A submission's run. Sending one again is how to retry it after a failure, if this key may."""
    run = service.state().need(Run, seq := run_in(record))
    if run.failure is not None:
        with suppress(NotAuthorized):
            service.send(key, RetryRun(run.experiment, seq))
    return seq


def _state_of(service: Service, experiment: str, seq: int) -> RunState:
    run = run_of(service.state(), experiment, seq)
    if run.verdict:
        return RunState(seq, "judged", verdict=verdicts.verdict(service.store, experiment, seq))
    return RunState(seq, "pending" if run.failure is None else "failed", run.failure)


async def awaited(service: Service, experiment: str, run: int, seconds: float) -> RunState:
    deadline = time.monotonic() + seconds
    with service.feed.watching(run) as ended:
        while (state := await asyncio.to_thread(_state_of, service, experiment, run)).status == "pending":
            if (left := deadline - time.monotonic()) <= 0 or service.feed.closed:
                break
            await wait_for(ended, min(left, LOOK_AGAIN_SECONDS))
    return state
