"""The team's store: a Redis stream, with its projections and the workers' queue beside it."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import redis
from redis.backoff import ExponentialWithJitterBackoff
from redis.retry import Retry

from onrecord_ledger.stores import PAGE, POSITION, Batch, Mark, SecondClock
from onrecord_ledger.stores.addresses import for_redis_library
from onrecord_ledger.stores.base import BaseStore
from onrecord_ledger.stores.clocks import machine_clock
from onrecord_ledger.stores.redis_connections import Connections
from onrecord_ledger.stores.unfinished import finished_documents
from onrecord_schemas.errors import NotAuthorized, Refused, Tampered, Unreachable

CHAIN = "onrecord:chain"
DOCUMENTS = "onrecord:documents"
TOPICS = "onrecord:topics"
PENDING = "onrecord:pending"
QUEUE = "onrecord:runs"
BLOB = "onrecord:blob:"
MARKS = "onrecord:marks:"

REDIS_FILES_REMAIN = (
    "The files of a replica or a managed Redis may too, as may a snapshot from before Redis last started."
)

INLINE_BLOB_BYTES = 2**18
STAGED_SECONDS = 3600
OLDEST_REDIS = 7
REWRITE_WAIT_SECONDS = 600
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
    except redis.exceptions.OutOfMemoryError as error:
        advice = "raise its maxmemory, or make room with `onrecord move-evidence` or `onrecord erase`"
        raise Unreachable(f"Redis is full, and has reached its maxmemory; {advice}") from error
    except redis.RedisError as error:
        if "MISCOUNTED" in str(error):
            raise Tampered("the chain has entries missing or added; `onrecord verify` shows the damage") from error
        if "MISCONF" in str(error):
            raise Unreachable(f"Redis cannot write to its disk, which may be full: {error}") from error
        raise Unreachable(f"Redis: {error}") from error


def _topic_member(name: str, seq: int) -> str:
    """One sorted set holds every topic; a space sorts before any character of a name."""
    return f"{name} {seq:016}"


def seq_of(stream_id: bytes) -> int:
    return int(stream_id.partition(b"-")[0])


class RedisStore(BaseStore):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        url = for_redis_library(url)
        self.provider_is_durable = url != self.url
        try:
            # Retrying is safe: a batch that was written before its reply got lost no longer matches its base.
            retry = Retry(ExponentialWithJitterBackoff(cap=1, base=0.05), 5)
            self.redis: Any = redis.Redis.from_url(
                url, protocol=2, retry=retry, socket_connect_timeout=3, socket_timeout=60
            )
        except ValueError:
            raise Refused("the Redis URL is not valid; write it as redis://user:password@host:port/0") from None
        _require_known_options(url, self.redis.connection_pool)
        script = files(__package__).joinpath("append.lua").read_text()
        # With a first line like these, Redis refuses the whole script when it is full, or else none of it.
        self._append = self.redis.register_script(f"#!lua\n{script}")
        self._append_when_full = self.redis.register_script(f"#!lua flags=allow-oom\n{script}")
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
        return finished_documents(keys, self._reads.ask(("HMGET", DOCUMENTS, *keys, POSITION))[0]) if keys else []

    def mark(self, group: str, key: str) -> bytes | None:
        return self._marks_at([(group, key)])[0]

    @translated_errors()
    def _marks_at(self, marks: Sequence[Mark]) -> list[bytes | None]:
        return self._reads.ask(*(("HGET", MARKS + group, key) for group, key in marks))

    @translated_errors()
    def marks(self, group: str) -> dict[str, bytes]:
        return {key.decode(): value for key, value in self.redis.hscan_iter(MARKS + group, count=PAGE)}

    @translated_errors()
    def _inline_blob(self, hash: str, span: slice | None) -> bytes | None:
        key = BLOB + hash
        read = ("GETRANGE", key, span.start, max(span.stop - 1, 0)) if span else ("GET", key)
        # A blob with an expiry is only staged: no entry names it yet.
        before, data, after = self._reads.ask(("TTL", key), read, ("TTL", key))
        if not before == after == -1:
            return None
        return bytes(data[: span.stop - span.start] if span else data)

    def _inline_hashes(self) -> Iterator[str]:
        with translated_errors():
            cursor = None
            while cursor != 0:
                cursor, keys = self.redis.scan(cursor or 0, match=f"{BLOB}*", count=PAGE)
                expiries = self._reads.ask(*(("TTL", key) for key in keys)) if keys else []
                yield from (key.decode()[len(BLOB) :] for key, ttl in zip(keys, expiries, strict=True) if ttl == -1)

    def folder(self) -> Path | None:
        """A served folder's Redis says where it runs, so a worker that has only its socket finds the folder too."""
        if self.url.startswith("unix://"):
            with translated_errors(), suppress(redis.ResponseError):
                data = Path(self.redis.config_get("dir")["dir"])
                return data.parent if (data / "server.lock").exists() else None
        return None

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

    def second_clock(self) -> SecondClock:
        return machine_clock("Redis")

    def _info(self) -> dict[str, Any]:
        # Redis 6 takes no list of sections.
        info: dict[str, Any] = self.redis.info()
        # Until it has read its append-only file, it says that it has none.
        if info.get("loading"):
            raise Unreachable("Redis is still loading its data; try again in a moment")
        return info

    @translated_errors()
    def require_safe(self) -> None:
        """Refuses a server that could lose the ledger. INFO answers even where CONFIG is disabled."""
        info = self._info()
        if int((version := str(info["redis_version"])).partition(".")[0]) < OLDEST_REDIS:
            raise UnsafeRedis(f"Redis {version} is too old; a ledger needs Redis {OLDEST_REDIS}.0 or later, or Valkey")
        problems = []
        if (policy := info["maxmemory_policy"]).startswith("allkeys"):
            problems.append(f"maxmemory-policy is {policy}, which can evict the ledger; set it to noeviction")
        if not (info["aof_enabled"] or self.provider_is_durable):
            problems.append(
                "appendonly is no, so a restart would lose entries; set it to yes, with appendfsync always; "
                "for a managed Redis that has no such setting, see 'A managed Redis' in docs/operations.md"
            )
        elif not self.provider_is_durable and self.fsync_policy() == "no":
            problems.append("appendfsync is no, so entries may never reach the disk; set it to always")
        if problems:
            raise UnsafeRedis(f"this Redis is not safe for a ledger: {'; '.join(problems)}")

    @translated_errors()
    def _write(self, batch: Batch) -> bool:
        if time.monotonic() - self._settings_checked > SETTINGS_TRUSTED_SECONDS:
            self.require_safe()
            self._settings_checked = time.monotonic()
        blobs = {BLOB + hash: data for hash, data in batch.blobs.items() if hash not in batch.deleted}
        small = {key: data for key, data in blobs.items() if len(data) <= INLINE_BLOB_BYTES or not batch.lines}
        staged = {key: data for key, data in blobs.items() if key not in small}
        # Large blobs go ahead with an expiry that the script lifts: a retry need not resend them, and no orphan stays.
        for key, data in staged.items():
            if not self.redis.exists(key):
                self.redis.set(key, data, nx=True, ex=STAGED_SECONDS)
        expected = [(MARKS + group, key, value or b"") for (group, key), value in batch.expects.items()]
        checks = [
            batch.any_position,
            min(batch.lines, default=0),
            [(*mark, value.decode()) for *mark, value in expected],
        ]
        packed = msgspec.msgpack.encode([*checks, _writes(batch), list(small), list(staged)])
        script = self._append_when_full if batch.frees else self._append
        keys, arguments = (CHAIN, DOCUMENTS, TOPICS, PENDING, QUEUE), [batch.base or b"", packed, *small.values()]
        try:
            return bool(script(keys, arguments))
        except (redis.ConnectionError, redis.exceptions.NoScriptError) as error:
            if isinstance(error, redis.AuthenticationError):
                raise
            # A server that is started again, only to stop at the same write, has forgotten the script each time.
            raise Unreachable(
                "Redis stopped or was cut off during a write; it stops when its disk is full, so check that and its log"
            ) from error

    @translated_errors()
    def _scrub(self, asked_before: bytes) -> None:
        """Deleted bytes stay in the append-only file, and in a snapshot, until it is written again."""
        info = self._at_rest()
        # A server that was killed during a rewrite leaves its draft behind.
        for draft in folder.glob("redis/temp-*") if (folder := self.folder()) else ():
            draft.unlink(missing_ok=True)
        if info.get("aof_enabled"):
            try:
                self._in_background("BGREWRITEAOF", "aof_last_bgrewrite_status")
            except redis.ResponseError as error:
                server, _, rewrites = asked_before.decode().partition(" ")
                rewritten = info["aof_rewrites"] > (int(rewrites) if server == info["run_id"] else 0)
                if not (self.provider_is_durable or (rewritten and info["aof_last_bgrewrite_status"] == "ok")):
                    raise Unreachable(
                        f"Redis would not rewrite its append-only file, which still holds the bytes ({error}); "
                        "have its operator run BGREWRITEAOF"
                    ) from error
        # Where these commands are closed, snapshots are the provider's backups.
        with suppress(redis.ResponseError):
            # One that was taken by hand is as much a copy as those that `save` asks for.
            if info.get("rdb_saves") or (
                info.get("rdb_last_load_keys_loaded") and self.redis.config_get("save")["save"]
            ):
                self._in_background("BGSAVE", "rdb_last_bgsave_status")

    def copies_out_of_reach(self) -> list[str]:
        return ([] if self.folder() else [REDIS_FILES_REMAIN]) + super().copies_out_of_reach()

    @translated_errors()
    def _scrub_count(self) -> bytes:
        info = self.redis.info()
        return f"{info.get('run_id')} {info.get('aof_rewrites', 0)}".encode()

    def _in_background(self, command: str, status: str) -> None:
        try:
            self.redis.execute_command(command)
        except redis.ResponseError as error:
            # Somebody else's began a moment ago, and so after the deletion too.
            if "already in progress" not in str(error):
                raise
        if self._at_rest()[status] != "ok":
            raise Unreachable(f"Redis failed at {command}, so its files still hold the bytes; its disk may be full")

    def _at_rest(self) -> dict[str, Any]:
        """The server's INFO, once it is writing no file in the background."""
        deadline = time.monotonic() + REWRITE_WAIT_SECONDS
        while time.monotonic() < deadline:
            info = self._info()
            if not any(map(info.get, ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"))):
                return info
            time.sleep(0.02)
        raise Unreachable("Redis is still rewriting its files, which hold the bytes until it has finished")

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


def _require_known_options(url: str, pool: redis.ConnectionPool) -> None:
    """The library hands a URL's options to each connection as they are, and fails only there."""
    try:
        pool.connection_class(**pool.connection_kwargs)
    except (TypeError, ValueError, AttributeError, redis.RedisError):
        # Only names that look like options are repeated, since a stray `?` may have cut a password in two.
        names = ", ".join(re.findall(r"[?&]([a-z_]+)=", url.rpartition("@")[2]))
        raise Refused(f"the Redis URL has an option that is unknown or not valid, among: {names}") from None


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
    for (group, key), value in batch.marks.items():
        writes.append(["HDEL", MARKS + group, key] if value is None else ["HSET", MARKS + group, key, value.decode()])
    return writes + [["DEL", BLOB + hash] for hash in batch.deleted]
