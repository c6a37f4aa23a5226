"""Runs the watcher, the audits and the couriers beside the service. No trouble of theirs stops it."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from onrecord.server.notifications.addresses import Address
from onrecord.server.notifications.audits import Audits, failure_of
from onrecord.server.notifications.courier import IDLE_SECONDS, Courier
from onrecord.server.notifications.outbox import Outbox
from onrecord.server.notifications.watcher import begin, watch
from onrecord.server.process import together
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.errors import OnrecordError, Tampered
from onrecord_schemas.notifications import About
from onrecord_schemas.views import Audit

Step = Callable[[], Awaitable[float]]

SHORTEST_LEASE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 30

log = logging.getLogger("onrecord")


class Notifier:
    """Made before the service takes requests, so that the first entry after that is news."""

    def __init__(
        self,
        store: RedisStore,
        about: About,
        addresses: Sequence[Address],
        *,
        audit_hours: float,
        audit_memory_mib: int,
        lease_seconds: float,
    ) -> None:
        self._outbox, self._about, self._addresses = Outbox(store), about, addresses
        self.audits, self._is_auditing = Audits(self._outbox, about, audit_hours, audit_memory_mib), audit_hours > 0
        self._holder, self._lease_seconds = secrets.token_hex(8), max(lease_seconds, SHORTEST_LEASE_SECONDS)
        if self._outbox.enrol([address.name for address in addresses]):
            begin(self._outbox)

    def audited(self, audit: Audit) -> None:
        """Takes the result of an audit that somebody started on the pages."""
        self.audits.keep(audit)
        if self._addresses and not audit.ok:
            self._outbox.add(failure_of(audit, self._about, self._outbox.store.now()))

    async def run(self) -> None:
        jobs = {address.name: Courier(self._outbox, address).step for address in self._addresses}
        jobs |= {"audit": self.audits.step} if self._is_auditing else {}
        await together(self._keep_watch(), *(self._on_one_replica(*job) for job in jobs.items()))

    async def _keep_watch(self) -> None:
        if not self._addresses:
            await asyncio.Event().wait()
        await _repeat("watcher", self._watch)

    async def _watch(self) -> float:
        try:
            has_more = await asyncio.to_thread(watch, self._outbox, self._about)
        except Tampered:
            self.audits.is_damaged = True
            raise
        self.audits.is_damaged = False
        return 0 if has_more else IDLE_SECONDS

    async def _on_one_replica(self, job: str, step: Step) -> None:
        async def holds() -> bool:
            # The steps report a Redis that does not answer. Until it does, nobody else can take the lease either.
            while True:
                with suppress(OnrecordError):
                    return await asyncio.to_thread(self._outbox.hold, job, self._holder, self._lease_seconds)
                await asyncio.sleep(self._lease_seconds / 4)

        async def keep() -> None:
            while await holds():
                await asyncio.sleep(self._lease_seconds / 4)

        while True:
            if await holds():
                await together(keep(), _repeat(job, step))
            await asyncio.sleep(self._lease_seconds / 4)


async def _repeat(job: str, step: Step) -> None:
    reported, pause = None, IDLE_SECONDS
    while True:
        try:
            seconds, reported, pause = await step(), None, IDLE_SECONDS
        except Exception as error:
            if repr(error) != reported and isinstance(error, OnrecordError):
                log.warning("waiting", extra={"job": job, "cause": str(error)})
            elif repr(error) != reported:
                log.exception("bug", extra={"job": job})
            reported, seconds, pause = repr(error), pause, min(2 * pause, LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(seconds)
