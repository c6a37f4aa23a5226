"""A ledger with no service before it. If an earlier release wrote it, only a write upgrades it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from onrecord.client.leftovers import clear_leftovers
from onrecord.client.settings import Location
from onrecord_ledger.log.chain import Record
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.replay import has_earlier_projections, upgrade
from onrecord_ledger.stores import Store
from onrecord_ledger.writer import Precondition, Writer
from onrecord_schemas.errors import Refused, Unreachable, UpgradeDue
from onrecord_schemas.record.commands import Erase, Head, Signed
from onrecord_workers.progress import Progress, silent


class LocalLedger(Writer):
    def __init__(self, location: Location, progress: Progress) -> None:
        super().__init__(location.store())
        self._location, self._progress = location, progress

    def head(self) -> Head | None:
        """Also points `reader` at projections that this release can read."""
        self.store.refresh()
        try:
            head = head_of(self.store)
        except UpgradeDue:
            if self.reader is self.store:
                from onrecord_ledger.queries.reindexed import Reindexed

                reindexed = Reindexed(self.store)
                with self._progress("Indexing the ledger to read it; the first write makes this last", None) as advance:
                    reindexed.level(advance)
                self.reader = reindexed
            return head_of(self.reader)
        self.reader = self.store
        return head

    def submit(
        self,
        signed: Signed,
        blobs: Mapping[str, bytes] = {},
        *,
        own: bool = False,
        precondition: Precondition | None = None,
    ) -> Record:
        self._location.require_writable()
        record = self._upgrading(partial(super().submit, signed, blobs, own=own, precondition=precondition))
        if isinstance(record.entry.request.command, Erase):
            # Afterwards, so that a `serve` that begins meanwhile copies the erasure too.
            try:
                clear_leftovers(self._location)
            except (Unreachable, Refused) as error:
                unfinished = f"the erasure is on record at entry {record.seq}, but the folder holds a second copy"
                raise Unreachable(f"{unfinished}: {error}; then run `onrecord erase` again") from error
        return record

    def _upgrading(self, write: Callable[[], Record]) -> Record:
        try:
            return write()
        except UpgradeDue:
            require_no_earlier_service(self._location, self.store)
        upgrade_if_due(self.store, self._progress)
        self.reader = self.store
        return write()


def upgrade_if_due(store: Store, progress: Progress = silent) -> None:
    try:
        head_of(store)
    except UpgradeDue:
        with progress("Indexing the ledger for this release", None) as advance:
            upgrade(store, advance)


def require_no_earlier_service(location: Location, store: Store) -> None:
    """An upgrade would take away the projections that such a service answers from."""
    if not (location.redis_url and has_earlier_projections(store)):
        return
    from onrecord_ledger.stores.redis import RedisStore
    from onrecord_ledger.stores.served_folder import is_being_served
    from onrecord_workers.consumer.upkeep import live_workers

    assert isinstance(store, RedisStore)
    if (location.transport == "folder" and is_being_served(Path(location.address))) or live_workers(store):
        raise Refused(
            "this ledger has an earlier release's projections, and a service or a worker is running on it; "
            "stop them and start them from this release, or write with the release that they run"
        )
