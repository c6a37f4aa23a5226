"""Finds or makes the ledger that a service is to serve from a folder."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from onrecord.client import Client
from onrecord.client.leftovers import clear_leftovers, give_up_file
from onrecord.client.local import upgrade_if_due
from onrecord.client.settings import SERVED_MARK, Location, evidence_place_from_environment
from onrecord.render.progress_bar import progress_bar
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key
from onrecord_ledger.replay import retire
from onrecord_ledger.stores import chain_end, pages
from onrecord_ledger.stores.places import sync
from onrecord_ledger.stores.served_folder import SERVE_LOCK, ServedFolderStore, locked
from onrecord_ledger.stores.sqlite import SqliteStore
from onrecord_ledger.stores.unfinished import unfinished_chain
from onrecord_schemas.errors import OnrecordError, Refused, Tampered
from onrecord_schemas.record.commands import Head
from onrecord_workers.audit.holdings import holds
from onrecord_workers.audit.imports import Source, copy_ledger
from onrecord_workers.consumer.worker import require_worker

EVIDENCE = "evidence"

log = logging.getLogger("onrecord")


@contextmanager
def own_redis(location: Location, key: Key) -> Iterator[ServedFolderStore]:
    """A Redis in the folder, with its ledger or a new one. From then on the folder stands for that Redis."""
    folder = Path(location.address)
    embedded = SqliteStore(folder)
    if not (embedded.path.exists() or location.redis_url):
        location.require_writable()
    with (
        _without_a_failed_copy(location),
        closing(ServedFolderStore(folder)) as store,
        (folder / SERVE_LOCK).open("a") as lock,
    ):
        if not locked(lock):
            raise Refused(f"another `onrecord serve` is using {folder}")
        store.wanted_place = evidence_place_from_environment()
        with closing(embedded):
            if not location.redis_url:
                _move(embedded, store, key)
            give_up_file(embedded, store)
        upgrade_if_due(store, progress_bar)
        store.keep_evidence_apart(str(folder / EVIDENCE))
        if store.last() is None:
            # No home, since with this user's remembered head a folder that was removed on purpose could not be served.
            with Client(store.url, home=os.devnull, key=key) as founder:
                founder.create()
        yield store


@contextmanager
def _without_a_failed_copy(location: Location) -> Iterator[None]:
    """Gives back the room that it took. What cannot be removed now, `doctor` reports and an erasure removes."""
    try:
        yield
    except (OnrecordError, OSError):
        with suppress(OnrecordError, OSError):
            clear_leftovers(location)
        raise


def _move(embedded: SqliteStore, store: ServedFolderStore, key: Key) -> None:
    """The folder works during the first copy, and if that fails. The second brings what was written meanwhile."""
    folder = embedded.path.parent
    if not (unfinished := unfinished_chain(embedded)):
        _require_movable(embedded, store, key)
    elif unfinished.unfinished != "serve":
        raise unfinished.refusal()
    # An earlier try may have chosen another place. The file still has all that was copied there.
    store.move_evidence(store.wanted_place or embedded.evidence_place() or str(folder / EVIDENCE), abandon=True)
    _copy(embedded, store)
    retire(embedded)
    if entries := _copy(embedded, store):
        log.info("adopted", extra={"entries": entries})
    store.succeed(embedded)
    (mark := folder / SERVED_MARK).touch()
    for path in (mark, mark.parent, folder):
        sync(path)


def _require_movable(embedded: SqliteStore, store: ServedFolderStore, key: Key) -> None:
    """Whatever would stop the move for good is found while the folder still works as it did."""
    (length, line), (copied, newest) = chain_end(embedded), chain_end(store)
    # An earlier release that was killed at the very end has copied everything, and dropped the file's projections.
    if not length or holds(store, length, digest(line)):
        return
    if copied and not holds(embedded, copied, digest(newest)):
        raise Refused(f"{embedded.path} and the folder's Redis hold different ledgers; move the file or redis/ away")
    embedded.check_evidence()
    with Client(embedded.path.parent, key=key, progress=progress_bar) as client:
        require_worker(client.reader(), key)
        faults = client.verify(jobs=os.cpu_count() or 1).faults
        if any(fault.kind == "projection" for fault in faults):
            # The move would mend them too, but would leave this user's gate shut.
            client.rebuild()
    if fault := next((fault for fault in faults if not fault.lost and fault.kind != "projection"), None):
        raise Tampered(f"the ledger does not verify, so it was not moved: entry {fault.seq}: {fault.detail}")


def _copy(embedded: SqliteStore, store: ServedFolderStore) -> int:
    length, line = chain_end(embedded)
    if length:
        source = Source(Head(length, digest(line)), pages(embedded, 0, length), embedded, allow_lost=True)
        copy_ledger(source, store, "serve", progress_bar)
    return length


async def keep_running(store: ServedFolderStore) -> None:
    while True:
        await asyncio.sleep(0.5)
        if await asyncio.to_thread(store.revive):
            log.error("restarted Redis")
