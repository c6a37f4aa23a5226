"""Finds or makes the ledger that a service is to serve from a folder."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from onrecord.client import Client
from onrecord.client.local import upgrade_if_due
from onrecord.client.settings import SERVED_MARK, Location
from onrecord.render.progress_bar import progress_bar
from onrecord_ledger.log.keys import Key
from onrecord_ledger.replay import drop_projections, rebuild
from onrecord_ledger.stores import chain_end
from onrecord_ledger.stores.served_folder import SERVE_LOCK, ServedFolderStore, locked
from onrecord_ledger.stores.sqlite import SqliteStore
from onrecord_schemas.errors import Refused
from onrecord_workers.consumer.worker import require_worker

log = logging.getLogger("onrecord")


@contextmanager
def own_redis(location: Location, key: Key) -> Iterator[ServedFolderStore]:
    """A Redis in the folder, with its ledger or a new one. From then on the folder stands for that Redis."""
    folder = Path(location.address)
    embedded = SqliteStore(folder)
    if not (embedded.path.exists() or location.redis_url):
        location.require_creatable()
    with closing(ServedFolderStore(folder)) as store, (folder / SERVE_LOCK).open("a") as lock:
        if not locked(lock):
            raise Refused(f"another `onrecord serve` is using {folder}")
        # Each member remembers the head. With this user's memory, a folder removed on purpose could not be served.
        with (
            tempfile.TemporaryDirectory(dir=folder / "redis") as scratch,
            Client(store.url, home=scratch, key=key, progress=progress_bar) as served,
            closing(embedded),
        ):
            if embedded.last():
                if not location.redis_url:
                    with Client(folder, key=key, progress=progress_bar) as source:
                        require_worker(source.reader(), key)
                        source.export(Path(scratch, "export"))
                    served.restore(Path(scratch, "export"), jobs=os.cpu_count() or 1)
                _retire(embedded, store)
            upgrade_if_due(store, progress_bar)
            served.create()
        with (folder / SERVED_MARK).open("a") as mark:
            os.fsync(mark.fileno())
        # Kept, it would hold on to evidence that is later erased.
        for path in folder.glob(f"{embedded.path.name}*"):
            path.unlink()
        yield store


def _retire(embedded: SqliteStore, store: ServedFolderStore) -> None:
    # Without its projections, the old file answers no process that still has it open, and takes no more entries.
    drop_projections(embedded)
    seq, line = chain_end(embedded)
    if store.lines_at([seq]) != [line]:
        rebuild(embedded)
        advice = "if somebody just wrote to it, start again; otherwise move it away"
        raise Refused(f"{embedded.path} holds entries that the folder's Redis does not; {advice}")
    log.info("adopted", extra={"entries": seq})


async def keep_running(store: ServedFolderStore) -> None:
    while True:
        await asyncio.sleep(0.5)
        if await asyncio.to_thread(store.revive):
            log.error("restarted Redis")
