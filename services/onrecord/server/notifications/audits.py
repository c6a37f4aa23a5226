"""The service's own audits. `onrecord verify` runs elsewhere, often with no right to write, and cannot report here."""

import asyncio
import logging
from contextlib import closing
from datetime import datetime, timedelta

from onrecord.client.last_audit import LastAudit
from onrecord.server.notifications.outbox import Outbox, Place
from onrecord_ledger.stores.redis import RedisStore
from onrecord_ledger.writer import Writer
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.notifications import About, AboutAudit, FailedAudit
from onrecord_schemas.record.checkpoints import Sighting
from onrecord_schemas.record.commands import Head
from onrecord_schemas.views import Audit
from onrecord_workers.consumer.sandbox import Crashed, JobLimits, Sandbox

log = logging.getLogger("onrecord")


def failure_of(audit: Audit | None, about: About, time: datetime) -> FailedAudit:
    """A fault's own words can quote evidence, so they are left out."""
    faults = audit.faults if audit else ()
    kinds, first = tuple(sorted({fault.kind for fault in faults})), min((fault.seq for fault in faults), default=None)
    return FailedAudit(time, AboutAudit(about.ledger, f"{about.url}/audit", len(faults), kinds, first))


def audit_ledger(url: str, seen: list[Sighting]) -> Audit:
    """Runs in a subprocess, so that it takes no time from a request."""
    from onrecord_workers.audit import Anchors, audit
    from onrecord_workers.audit.live import Live

    with closing(RedisStore(url)) as store:
        return audit(Live(Writer(store)), Anchors(remembered=seen))


class Audits:
    """Set `is_damaged` while the ledger shows damage, and the next audit comes at once."""

    def __init__(self, outbox: Outbox, about: About, hours: float, memory_mib: int) -> None:
        self._outbox, self._about, self._interval = outbox, about, timedelta(hours=hours)
        self._limits = JobLimits(max(self._interval, timedelta(days=1)).total_seconds(), memory_mib)
        self.is_damaged = False

    def sightings(self) -> list[Sighting]:
        place = self._outbox.get("place", Place)
        if not (place and place.seq):
            return []
        return [Sighting(self._about.ledger, Head(place.seq, place.hash), "the service's watcher")]

    def last(self) -> LastAudit | None:
        return self._outbox.get("last-audit", LastAudit)

    def keep(self, audit: Audit) -> None:
        """In Redis, where every replica's pages find it, after a restart too."""
        self._outbox.set("last-audit", LastAudit.of(audit))

    async def step(self) -> float:
        last = await asyncio.to_thread(self._outbox.get, "audit", tuple[datetime, bool])
        now = await asyncio.to_thread(self._outbox.store.now)
        if last and now - last[0] < self._interval and not (self.is_damaged and last[1]):
            return 1
        seen = await asyncio.to_thread(self.sightings)
        was_damaged, audit = self.is_damaged, None
        try:
            async with Sandbox(self._limits, 1) as sandbox:
                audit = await sandbox.call(audit_ledger, self._outbox.store.url, seen)
        except (Crashed, Refused, Tampered) as error:
            log.error("audit unfinished", extra={"cause": str(error)})
        ok = bool(audit and audit.ok)
        log.info("audit", extra={"ok": ok})
        await asyncio.to_thread(self._record, last, audit, ok, ok and not was_damaged)
        return 1

    def _record(self, last: object, audit: Audit | None, ok: bool, was_clean: bool) -> None:
        if audit:
            self.keep(audit)
        now = self._outbox.store.now()
        is_news = not ok and self._outbox.addresses()
        message = [self._outbox.adding(failure_of(audit, self._about, now))] if is_news else []
        self._outbox.swap("audit", last, (now, was_clean), message)
