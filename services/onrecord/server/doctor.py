"""Checks a deployment, as far as this machine and this key can see it."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import msgspec
import redis

from onrecord.client import Client
from onrecord.client.signed_calls import is_loopback
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.members import valid_key
from onrecord_ledger.stores.redis import RedisStore, translated_errors
from onrecord_ledger.writer import Writer
from onrecord_schemas.errors import NotFound, OnrecordError
from onrecord_workers.consumer.upkeep import live_workers

Status = Literal["ok", "warning", "failed"]
Answer = tuple[Status, str]

STUCK_SECONDS = 900
EXPIRY_NOTICE_DAYS = 14
MEMORY_NOTICE = 0.8


class Diagnosis(msgspec.Struct, frozen=True):
    check: str
    status: Status
    detail: str


def diagnose(client: Client) -> Iterator[Diagnosis]:
    """Raises if the ledger cannot be reached at all."""
    reader = client.ledger.store if isinstance(client.ledger, Writer) else client.ledger.reader
    reader.last()
    checks: dict[str, Callable[[], Answer]] = {check.__name__[1:]: partial(check, client) for check in _ANY_LEDGER}
    if isinstance(reader, RedisStore):
        checks |= {check.__name__[1:]: partial(check, reader) for check in _REDIS}
    for name, check in checks.items():
        try:
            with translated_errors():
                status, detail = check()
        except OnrecordError as error:
            status, detail = "failed", str(error)
        yield Diagnosis(name, status, detail)


def _ledger(client: Client) -> Answer:
    if (last := client.reader().last()) is None:
        raise NotFound("there is no ledger here yet")
    if isinstance(client.ledger, Writer) and client.ledger.reader is not client.ledger.store:
        return "warning", f"{last[0]:,} entries; each read indexes them anew, until a write or `onrecord serve` does"
    return "ok", f"{last[0]:,} entries; it continues what this user saw, and its projections are level with it"


def _key(client: Client) -> Answer:
    now = datetime.now(UTC)
    access = valid_key(client.ledger.reader, client.key.public)
    if access.expires and (access.expires - now).days < EXPIRY_NOTICE_DAYS:
        return "warning", f"this {access.credential} of {access.name} expires on {access.expires:%Y-%m-%d}"
    return "ok", f"{access.name}: {', '.join(access.roles)}"


def _queue(client: Client) -> Answer:
    for oldest in records_at(client.ledger.reader, client.ledger.reader.pending(1)):
        waited = time.time() - oldest.entry.time.timestamp()
        return "failed" if waited > STUCK_SECONDS else "ok", f"run {oldest.seq} has waited {waited:,.0f} s"
    return "ok", "no run is waiting"


def _version(store: RedisStore) -> Answer:
    info = store.redis.info()
    if int(info["redis_version"].partition(".")[0]) < 7:
        return "failed", f"Redis {info['redis_version']} is too old; onrecord needs 7.0 or later"
    if info["role"] != "master" or info["cluster_enabled"]:
        return "failed", "this is a replica or a cluster; onrecord writes to one primary"
    return "ok", f"Redis {info['redis_version']}, one primary"


def _durability(store: RedisStore) -> Answer:
    store.require_safe()
    if store.redis.info("persistence")["aof_last_write_status"] != "ok":
        return "failed", "Redis cannot write its append-only file; its disk may be full"
    if (fsync := store.fsync_policy()) is None:
        return "warning", "this user may not read appendfsync; make sure that it is always"
    if fsync != "always":
        return "failed", f"appendfsync is {fsync}, so a power cut can lose acknowledged entries; set it to always"
    return "ok", "nothing is evicted, and each write is on disk before it is acknowledged"


def _memory(store: RedisStore) -> Answer:
    info = store.redis.info("memory")
    if not info["maxmemory"]:
        return "ok", f"{info['used_memory_human']} used, with no maxmemory"
    share = info["used_memory"] / info["maxmemory"]
    status: Status = "failed" if share >= 1 else "warning" if share > MEMORY_NOTICE else "ok"
    return status, f"{share:.0%} of maxmemory ({info['maxmemory_human']}) is used; at 100%, writes are refused"


def _access(store: RedisStore) -> Answer:
    pool = store.redis.connection_pool
    if "path" in pool.connection_kwargs:
        return "ok", "a Unix socket, guarded by its file's permissions"
    anonymous = pool.connection_kwargs | {"username": None, "password": None, "retry": None}
    try:
        with redis.Redis.from_pool(redis.ConnectionPool(pool.connection_class, **anonymous)) as stranger:
            stranger.exists("onrecord:chain")
        return "failed", "Redis answers without a password; turn its default user off, as deploy/users.acl does"
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
        if pool.connection_class is redis.SSLConnection or is_loopback(pool.connection_kwargs["host"]):
            return "ok", "Redis needs a password"
        return "warning", "the password and the evidence cross the network in the clear; use rediss://"


def _workers(store: RedisStore) -> Answer:
    count = live_workers(store)
    return ("ok", f"{count} running") if count else ("failed", "none is running; start `onrecord worker`")


_ANY_LEDGER = (_ledger, _key, _queue)
_REDIS = (_version, _durability, _memory, _access, _workers)
