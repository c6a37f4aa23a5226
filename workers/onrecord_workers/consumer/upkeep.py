"""Keeps the run queue level with the ledger's list of pending runs, and the roll of live workers."""

from importlib.resources import files

from onrecord_ledger.stores.redis import PENDING, QUEUE, RedisStore, translated_errors

WORKERS_GROUP = "workers"
ROLL = "onrecord:workers"
ALIVE_SECONDS = 10


class Upkeep:
    def __init__(self, store: RedisStore, worker: str) -> None:
        self._redis, self._worker = store.redis, worker
        self._script = store.redis.register_script(files(__package__).joinpath("upkeep.lua").read_text())

    @translated_errors()
    def tend(self) -> int:
        """Returns how many pending runs had no message in the queue, and have one now."""
        return int(self._script(keys=(QUEUE, PENDING, ROLL), args=(WORKERS_GROUP, self._worker, ALIVE_SECONDS)))

    @translated_errors()
    def leave(self) -> None:
        self._redis.zrem(ROLL, self._worker)


@translated_errors()
def live_workers(store: RedisStore) -> int:
    return int(store.redis.zcount(ROLL, store.redis.time()[0] - ALIVE_SECONDS, "+inf"))
