"""A worker's two jobs. Each imports the statistics itself, since the parent process seldom needs them."""

from functools import cache

from onrecord_ledger.log.keys import Key
from onrecord_ledger.projections.documents import Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.stores.redis import RedisStore
from onrecord_ledger.writer import Writer


@cache
def _connected(url: str, secret: str) -> tuple[Writer, Key]:
    return Writer(RedisStore(url)), Key.parse(secret)


def judge_run(url: str, secret: str, run: int) -> bool:
    """Whether the run has a verdict, and not a failure."""
    from onrecord_workers.judge import judge

    writer, key = _connected(url, secret)
    judge(writer, key, run)
    return bool(State(writer.reader.documents).need(Run, run).verdict)


def fail_run(url: str, secret: str, run: int, cause: str) -> None:
    from onrecord_workers.judge import fail

    fail(*_connected(url, secret), run, cause)
