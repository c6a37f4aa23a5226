"""A full audit on request: one at a time, in the background."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from onrecord.client.last_audit import LastAudit
from onrecord_schemas.errors import OnrecordError
from onrecord_schemas.record.checkpoints import Sighting
from onrecord_schemas.views import Audit
from onrecord_workers.progress import Advance, Progress


class Auditor:
    """`recall` gives the newest audit that was kept outside this process, and `audited` hears of each one here.

    `unfinished` says why the newest attempt had no result. That never displaces the result before it.
    """

    def __init__(
        self,
        audited: Callable[[Audit], None] = lambda audit: None,
        recall: Callable[[], LastAudit | None] = lambda: None,
        sightings: Callable[[], Sequence[Sighting]] = tuple,
    ) -> None:
        self._audited, self._recall, self.sightings = audited, recall, sightings
        self._running = threading.Lock()
        self._own: LastAudit | None = None
        self.checked = 0
        self.unfinished: str | None = None

    @property
    def running(self) -> bool:
        return self._running.locked()

    def last(self) -> LastAudit | None:
        return max(filter(None, (self._own, self._recall())), key=lambda last: last.time, default=None)

    @property
    def mark(self) -> str:
        return f"{self.running} {self.checked} {bool(self.unfinished)} {(last := self.last()) and last.time}"

    def start(self, verify: Callable[[Progress], Audit]) -> None:
        if self._running.acquire(blocking=False):
            self.checked = 0
            threading.Thread(target=self._run, args=[verify], name="audit", daemon=True).start()

    def _run(self, verify: Callable[[Progress], Audit]) -> None:
        cause: str | None = "it failed; the service's log has the cause"
        try:
            audit = verify(self._progress)
            self._own, cause = LastAudit.of(audit), None
            self._audited(audit)
        except OnrecordError as error:
            cause = str(error)
        finally:
            self.unfinished = cause
            self._running.release()

    @contextmanager
    def _progress(self, label: str, total: int | None) -> Iterator[Advance]:
        def advance(amount: int) -> None:
            self.checked += amount

        yield advance
