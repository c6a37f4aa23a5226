"""A worker's jobs. Each imports the statistics itself, since the parent process seldom needs them."""

from functools import cache

from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.ledger import ledger_id
from onrecord_ledger.stores.redis import RedisStore
from onrecord_ledger.writer import Sender, Writer


@cache
def _connected(url: str, secret: str) -> tuple[Writer, Key]:
    return Writer(RedisStore(url)), Key.parse(secret)


def _sender(url: str, secret: str) -> Sender:
    writer, key = _connected(url, secret)
    return Sender(writer, ledger_id(writer.reader), key)


def judge_run(url: str, secret: str, run: int) -> bool:
    """Whether the run has a verdict, and not a failure."""
    from onrecord_workers.judge import judge

    return judge(_sender(url, secret), run)


def judge_runs(url: str, secret: str, runs: list[int]) -> list[int]:
    from onrecord_workers.judge import judge_together

    return judge_together(_sender(url, secret), runs)


def fail_run(url: str, secret: str, run: int, cause: str) -> None:
    from onrecord_workers.judge import fail

    fail(_sender(url, secret), run, cause)
