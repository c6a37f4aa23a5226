"""The checks of a deployment. `doctor`, `/readyz` and the metrics all take them from `CHECKS`."""

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import redis

from onrecord.client.leftovers import leftovers
from onrecord.client.remains import COPIES, NO_COPIES
from onrecord.client.signed_calls import is_loopback
from onrecord.server.notifications.checks import delivery
from onrecord.server.notifications.outbox import Outbox
from onrecord_ledger.queries.clock import clock_fault
from onrecord_ledger.queries.entries import records_at
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.lost import Loss, all_losses
from onrecord_ledger.stores import POSITION, EvidenceUnreachable, LedgerReader, Store
from onrecord_ledger.stores.redis import RedisStore, translated_errors
from onrecord_ledger.stores.unfinished import parse_mark, require_finished
from onrecord_schemas.errors import NotAuthorized, NotFound, OnrecordError
from onrecord_schemas.messages import CheckStatus, Diagnosis
from onrecord_workers.consumer.upkeep import live_workers

STUCK_SECONDS = 900
MEMORY_NOTICE = 0.8
# One run's evidence can take 480 MiB.
DISK_NOTICE_BYTES, DISK_FULL_BYTES = 2**30, 2**24


class Answer(NamedTuple):
    """`blocks` says that nothing at all can be recorded."""

    status: CheckStatus
    detail: str
    blocks: bool = False


@dataclass(frozen=True)
class Deployment:
    """`reader` differs from `store` while that has an earlier release's projections."""

    store: Store
    reader: LedgerReader
    find_losses: Callable[[Store, LedgerReader], Iterable[Loss]] = all_losses

    @property
    def server(self) -> RedisStore:
        assert isinstance(self.store, RedisStore)
        return self.store


class Check(NamedTuple):
    """`/readyz` runs a check at every `poll`, in the `background`, or never. `is_vital` makes an error in it block."""

    name: str
    run: Callable[[Deployment], Answer]
    readyz: Literal["poll", "background"] | None
    needs_redis: bool = False
    is_vital: bool = False

    def answer(self, deployment: Deployment) -> Answer:
        return answer_of(lambda: self._run_if_allowed(deployment), is_vital=self.is_vital)

    def _run_if_allowed(self, deployment: Deployment) -> Answer:
        try:
            with translated_errors():
                return self.run(deployment)
        except NotAuthorized as error:
            if self.is_vital and not self.needs_redis:
                raise
            return Answer("warning", f"it was not checked; run `onrecord doctor` as the Redis user `service` ({error})")


def answer_of(check: Callable[[], Answer], *, is_vital: bool = False) -> Answer:
    try:
        with translated_errors():
            return check()
    except OnrecordError as error:
        return Answer("failed", str(error), is_vital)


def diagnoses(deployment: Deployment) -> list[Diagnosis]:
    checks = (check for check in CHECKS if isinstance(deployment.store, RedisStore) or not check.needs_redis)
    return [Diagnosis(check.name, *check.answer(deployment)[:2]) for check in checks]


def _ledger(deployment: Deployment) -> Answer:
    if (head := head_of(deployment.reader)) is None:
        raise NotFound("there is no ledger here yet; check ONRECORD_LEDGER, or start one with `preregister` or `serve`")
    if deployment.reader is not deployment.store:
        require_finished(deployment.store.documents([POSITION])[0])
        until = "until a write or `onrecord serve` does"
        return Answer("warning", f"{head.seq:,} entries; each read indexes them anew, {until}")
    return Answer("ok", f"{head.seq:,} entries, and its projections are level with them")


def _operations(deployment: Deployment) -> Answer:
    """Those that leave the ledger answering. After any other, the check of the ledger fails."""
    store = deployment.store
    if store.erasure_is_unfinished():
        return Answer("failed", "erased evidence is still on disk; run the same `onrecord erase` again")
    if store.move_is_unfinished():
        cure = f"unless it is still running, run `onrecord move-evidence {store.evidence_place()}` again"
        return Answer("failed", f"a move of the evidence is unfinished; {cure}")
    if (folder := store.folder()) and (found := leftovers(folder)):
        cure = "unless it is still starting, run `onrecord serve` again; `onrecord erase` removes it too"
        return Answer("failed", f"a move to Redis has left a second copy of the ledger at {found[0]}; {cure}")
    return Answer("ok", "no erasure or move of the evidence is unfinished")


def _clock(deployment: Deployment) -> Answer:
    fault = clock_fault(deployment.store)
    return Answer("failed", fault.detail, fault.blocks_writes) if fault else Answer("ok", "it agrees with the chain")


def _queue(deployment: Deployment) -> Answer:
    for oldest in records_at(deployment.reader, deployment.reader.pending(1)):
        waited = max(0, time.time() - oldest.entry.time.timestamp())
        return Answer("failed" if waited > STUCK_SECONDS else "ok", f"run {oldest.seq} has waited {waited:,.0f} s")
    return Answer("ok", "no run is waiting")


def _blob_store(deployment: Deployment) -> Answer:
    deployment.store.check_evidence()
    place = deployment.store.evidence_place()
    return Answer("ok", f"evidence is kept {f'at {place}' if place else 'with the chain'}")


def _evidence(deployment: Deployment) -> Answer:
    try:
        losses = list(deployment.find_losses(deployment.store, deployment.reader))
    except EvidenceUnreachable as error:
        return Answer("warning", f"it cannot be checked until the blob store answers: {error}")
    if not losses:
        return Answer("ok", "none is missing; `onrecord verify` also finds any that was altered")
    others = f". `onrecord verify` lists {len(losses) - 1:,} more"
    return Answer("failed", f"{losses[0]}{others if losses[1:] else ''}")


def _copies(deployment: Deployment) -> Answer:
    return Answer("ok", " ".join(deployment.store.copies_out_of_reach()) or NO_COPIES)


def _disk(deployment: Deployment) -> Answer:
    own, place = deployment.store.folder(), deployment.store.evidence_place()
    free = {}
    for folder in filter(None, (own, place and Path(place).is_absolute() and Path(place))):
        # A folder that is missing is another check's finding.
        with suppress(OSError):
            free[folder] = shutil.disk_usage(folder).free
    if not free:
        return Answer("ok", "the ledger keeps nothing on this machine's disks")
    folder = min(free, key=free.__getitem__)
    detail = f"{free[folder] >> 20:,} MiB free at {folder}"
    if free[folder] >= DISK_NOTICE_BYTES:
        return Answer("ok", detail)
    detail += "; make room there, or take the evidence elsewhere with `onrecord move-evidence PLACE`"
    if free[folder] >= DISK_FULL_BYTES:
        return Answer("warning", detail)
    return Answer("failed", detail, any(name == own and room < DISK_FULL_BYTES for name, room in free.items()))


def _version(deployment: Deployment) -> Answer:
    info = deployment.server.redis.info()
    if int(info["redis_version"].partition(".")[0]) < 7:
        return Answer("failed", f"Redis {info['redis_version']} is too old; onrecord needs 7.0 or later", blocks=True)
    if info["role"] != "master" or info["cluster_enabled"]:
        return Answer("failed", "this is a replica or a cluster; onrecord writes to one primary", blocks=True)
    return Answer("ok", f"Redis {info['redis_version']}, one primary")


def _durability(deployment: Deployment) -> Answer:
    store = deployment.server
    store.require_safe()
    if store.provider_is_durable:
        claim = "the URL says that the provider keeps every acknowledged write"
        return Answer("warning", f"{claim}; onrecord cannot check that")
    if store.redis.info("persistence")["aof_last_write_status"] != "ok":
        return Answer("failed", "Redis cannot write its append-only file; make room on its disk", blocks=True)
    if (fsync := store.fsync_policy()) is None:
        return Answer("warning", "this user may not read appendfsync; make sure that it is always")
    if fsync != "always":
        danger = "a power cut can lose acknowledged entries"
        return Answer("failed", f"appendfsync is {fsync}, so {danger}; set it to always")
    return Answer("ok", "nothing is evicted, and each write is on disk before it is acknowledged")


def _memory(deployment: Deployment) -> Answer:
    info = deployment.server.redis.info("memory")
    if not info["maxmemory"]:
        return Answer("ok", f"{info['used_memory_human']} used, with no maxmemory")
    share = (info["used_memory"] - info.get("mem_not_counted_for_evict", 0)) / info["maxmemory"]
    detail = f"{share:.0%} of maxmemory ({info['maxmemory_human']}) is used"
    if share <= MEMORY_NOTICE:
        return Answer("ok", detail)
    detail += ", and at 100% writes are refused; raise maxmemory"
    if deployment.store.evidence_place() is None:
        detail += ", or take the evidence out of Redis with `onrecord move-evidence PLACE`"
    return Answer("failed", detail, blocks=True) if share >= 1 else Answer("warning", detail)


def _access(deployment: Deployment) -> Answer:
    pool = deployment.server.redis.connection_pool
    if "path" in pool.connection_kwargs:
        return Answer("ok", "a Unix socket, guarded by its file's permissions")
    anonymous = pool.connection_kwargs | {"username": None, "password": None, "retry": None}
    try:
        with redis.Redis.from_pool(redis.ConnectionPool(pool.connection_class, **anonymous)) as stranger:
            stranger.exists("onrecord:chain")
        return Answer("failed", "Redis answers without a password; turn its default user off, as deploy/users.acl does")
    except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
        if pool.connection_class is redis.SSLConnection or is_loopback(pool.connection_kwargs["host"]):
            return Answer("ok", "Redis needs a password")
        return Answer("warning", "the password and the evidence cross the network in the clear; use rediss://")


def _workers(deployment: Deployment) -> Answer:
    if running := live_workers(deployment.server):
        return Answer("ok", f"{running} running")
    if parse_mark(deployment.store.documents([POSITION])[0]):
        return Answer("warning", "none reports while the ledger is unfinished")
    return Answer("failed", "none is running; start `onrecord worker`")


def _notifications(deployment: Deployment) -> Answer:
    return Answer(*delivery(Outbox(deployment.server)))


CHECKS = (
    Check("ledger", _ledger, "poll", is_vital=True),
    Check("operations", _operations, "background"),
    Check("clock", _clock, "poll"),
    Check("queue", _queue, None),
    Check("blob-store", _blob_store, "background"),
    Check("evidence", _evidence, "background"),
    Check(COPIES, _copies, None),
    Check("disk", _disk, "background"),
    Check("version", _version, "poll", needs_redis=True),
    Check("durability", _durability, "poll", needs_redis=True, is_vital=True),
    Check("memory", _memory, "poll", needs_redis=True),
    Check("access", _access, None, needs_redis=True),
    Check("workers", _workers, None, needs_redis=True),
    Check("notifications", _notifications, None, needs_redis=True),
)
