"""The team's store: a Redis stream, with its projections and the workers' queue beside it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec
import redis
from redis.backoff import ExponentialWithJitterBackoff
from redis.retry import Retry

from onrecord_ledger.stores import PAGE, POSITION, Batch
from onrecord_ledger.stores.redis_connections import Connections
from onrecord_schemas.errors import NotAuthorized, Refused, Unreachable

CHAIN = "onrecord:chain"
DOCUMENTS = "onrecord:documents"
TOPICS = "onrecord:topics"
PENDING = "onrecord:pending"
QUEUE = "onrecord:runs"
BLOB = "onrecord:blob:"

INLINE_BLOB_BYTES = 2**18
STAGED_SECONDS = 3600
REWRITE_WAIT_SECONDS = 30
SETTINGS_TRUSTED_SECONDS = 2
ARGUMENTS_PER_COMMAND = 1_000  # Lua's `unpack` has a small stack.


class UnsafeRedis(Refused):
    """The server's settings could lose the ledger, so nothing is written to it."""


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError) as error:
        raise NotAuthorized(f"Redis refused this user: {error}") from error
    except redis.RedisError as error:
        raise Unreachable(f"Redis: {error}") from error


def _topic_member(name: str, seq: int) -> str:
    """One sorted set holds every topic; a space sorts before any character of a name."""
    return f"{name} {seq:016}"


def seq_of(stream_id: bytes) -> int:
    return int(stream_id.partition(b"-")[0])


class RedisStore:
    def __init__(self, url: str) -> None:
        self.url = url
        try:
            # Retrying is safe: a batch that was written before its reply got lost no longer matches its base.
            retry = Retry(ExponentialWithJitterBackoff(cap=1, base=0.05), 5)
            self.redis: Any = redis.Redis.from_url(
                url, protocol=2, retry=retry, socket_connect_timeout=3, socket_timeout=60
            )
        except ValueError:
            raise Refused("the Redis URL is not valid; write it as redis://user:password@host:port/0") from None
        self._append = self.redis.register_script(files(__package__).joinpath("append.lua").read_text())
        self._settings_checked = float("-inf")
        self._clock = float("-inf"), 0.0
        self._reads = Connections(self.redis.connection_pool)

    def last(self) -> tuple[int, bytes] | None:
        return self.last_with([POSITION])[0]

    @translated_errors()
    def last_with(self, keys: Sequence[str]) -> tuple[tuple[int, bytes] | None, list[bytes | None]]:
        """The newest line and then some documents, in one trip."""
        found, documents = self._reads.ask(("XREVRANGE", CHAIN, "+", "-", "COUNT", 1), ("HMGET", DOCUMENTS, *keys))
        return next(((seq_of(id), fields[1]) for id, fields in found), None), documents

    @translated_errors()
    def lines(self, after: int, limit: int) -> list[bytes]:
        [found] = self._reads.ask(("XRANGE", CHAIN, after + 1, "+", "COUNT", limit))
        return [fields[1] for _, fields in found]

    @translated_errors()
    def lines_at(self, seqs: Sequence[int]) -> list[bytes | None]:
        replies = self._reads.ask(*(("XRANGE", CHAIN, seq, seq) for seq in seqs))
        return [found[0][1][1] if found else None for found in replies]

    @translated_errors()
    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        upper = f"({name} :" if before is None else f"({_topic_member(name, before)}"
        members = self.redis.zrevrangebylex(TOPICS, upper, f"({name} ", start=0, num=limit)
        return [int(member[-16:]) for member in members]

    @translated_errors()
    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(self._reads.ask(("HMGET", DOCUMENTS, *keys))[0]) if keys else []

    @translated_errors()
    def blob(self, hash: str) -> bytes | None:
        data: bytes | None = self._reads.ask(("GET", BLOB + hash))[0]
        return data

    @translated_errors()
    def has_blob(self, hash: str) -> bool:
        return bool(self.redis.ttl(BLOB + hash) == -1)

    @translated_errors()
    def pending(self, limit: int) -> list[int]:
        return [int(run) for run in self.redis.zrange(PENDING, 0, limit - 1)]

    @translated_errors()
    def fsync_policy(self) -> str | None:
        """None where CONFIG is disabled, or closed to this user."""
        with suppress(redis.ResponseError):
            return str(self.redis.config_get("appendfsync")["appendfsync"])
        return None

    @translated_errors()
    def now(self) -> datetime:
        """The server's time, asked for now and then and counted on from there."""
        asked, seconds = self._clock
        if time.monotonic() - asked > SETTINGS_TRUSTED_SECONDS:
            whole, microseconds = self.redis.time()
            asked, seconds = self._clock = time.monotonic(), whole + microseconds / 1e6
        return datetime.fromtimestamp(seconds + time.monotonic() - asked, UTC)

    @translated_errors()
    def require_safe(self) -> None:
        """Refuses a server that could lose the ledger. INFO answers even where CONFIG is disabled."""
        info = self.redis.info("memory", "persistence")
        problems = []
        if (policy := info["maxmemory_policy"]).startswith("allkeys"):
            problems.append(f"maxmemory-policy is {policy}, which can evict the ledger; set it to noeviction")
        if not info["aof_enabled"]:
            problems.append("appendonly is no, so a restart would lose entries; set it to yes, with appendfsync always")
        elif self.fsync_policy() == "no":
            problems.append("appendfsync is no, so entries may never reach the disk; set it to always")
        if problems:
            raise UnsafeRedis(f"this Redis is not safe for a ledger: {'; '.join(problems)}")

    @translated_errors()
    def append(self, batch: Batch) -> bool:
        if time.monotonic() - self._settings_checked > SETTINGS_TRUSTED_SECONDS:
            self.require_safe()
            self._settings_checked = time.monotonic()
        blobs = {BLOB + hash: data for hash, data in batch.blobs.items() if hash not in batch.deleted}
        small = {key: data for key, data in blobs.items() if len(data) <= INLINE_BLOB_BYTES}
        staged = {key: data for key, data in blobs.items() if key not in small}
        # Large blobs go ahead with an expiry that the script lifts: a retry need not resend them, and no orphan stays.
        for key, data in staged.items():
            if not self.redis.exists(key):
                self.redis.set(key, data, nx=True, ex=STAGED_SECONDS)
        packed = msgspec.msgpack.encode([min(batch.lines, default=0), _writes(batch), list(small), list(staged)])
        if not self._append((CHAIN, DOCUMENTS, TOPICS, PENDING, QUEUE), [batch.base or b"", packed, *small.values()]):
            return False
        if batch.deleted:
            self._rewrite_file()
        return True

    def _rewrite_file(self) -> None:
        """Erased bytes stay in the append-only file until a rewrite that began after the erasure."""
        deadline = time.monotonic() + REWRITE_WAIT_SECONDS
        while self.redis.info("persistence")["aof_rewrite_in_progress"] and time.monotonic() < deadline:
            time.sleep(0.05)
        # Not every user may ask for one.
        with suppress(redis.ResponseError):
            self.redis.bgrewriteaof()

    def all_documents(self) -> Iterator[dict[str, bytes]]:
        with translated_errors():
            cursor = None
            while cursor != 0:
                cursor, page = self.redis.hscan(DOCUMENTS, cursor or 0, count=PAGE)
                yield {key.decode(errors="replace"): body for key, body in page.items()}

    def all_topics(self) -> Iterator[tuple[str, int]]:
        with translated_errors():
            after = b"-"
            while page := self.redis.zrangebylex(TOPICS, after, "+", start=0, num=PAGE):
                yield from ((member[:-17].decode(), int(member[-16:])) for member in page)
                after = b"(" + page[-1]

    def close(self) -> None:
        self.redis.close()
        self._reads.close()


def _writes(batch: Batch) -> list[list[str]]:
    """The batch as Redis commands. The chain comes first: it is the one write that can still be refused."""
    writes = [["XADD", CHAIN, f"{seq}-0", "entry", line.decode()] for seq, line in batch.lines.items()]
    if batch.reset:
        writes.append(["UNLINK", DOCUMENTS, TOPICS, PENDING])
    documents = [(key, body.decode()) for key, body in batch.documents.items()]
    topics = [("0", _topic_member(name, seq)) for name, seq in batch.topics]
    for command, pairs in ((["HSET", DOCUMENTS], documents), (["ZADD", TOPICS], topics)):
        arguments = list(chain.from_iterable(pairs))
        starts = range(0, len(arguments), ARGUMENTS_PER_COMMAND)
        writes += [command + arguments[start : start + ARGUMENTS_PER_COMMAND] for start in starts]
    for run, waiting in batch.queue.items():
        if waiting:
            writes += [["ZADD", PENDING, str(run), str(run)], ["XADD", QUEUE, "*", "run", str(run)]]
        else:
            writes.append(["ZREM", PENDING, str(run)])
    return writes + [["DEL", BLOB + hash] for hash in batch.deleted]
