"""Finds or makes the ledger that a service is to serve."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from onrecord.client import Client
from onrecord.service.managed import ManagedRedis, managed_redis
from onrecord.settings import URL_FILE, Location
from onrecord.terminal import progress
from onrecord_ledger.keys import Key
from onrecord_ledger.stores.sqlite import SqliteStore
from onrecord_schemas.errors import Refused


@contextmanager
def own_redis(location: Location, key: Key, adopt: bool) -> Iterator[ManagedRedis]:
    """A Redis in the folder, with a ledger. From then on the folder stands for that Redis on this machine."""
    folder = Path(location.address)
    embedded = SqliteStore(folder)
    with closing(embedded):
        occupied = embedded.last() is not None
    if occupied and not adopt:
        raise Refused(
            f"{folder} holds an embedded ledger; `onrecord serve --adopt` moves it into the service with its "
            "hashes, or set ONRECORD_LEDGER to another folder"
        )
    if not (occupied or (folder / URL_FILE).exists()):
        location.require_creatable()
    with managed_redis(folder) as server, tempfile.TemporaryDirectory(dir=folder / "redis") as scratch:
        # Members' own memories are the witness. With this user's, a folder removed on purpose could not be served.
        with Client(server.url, home=scratch, key=key, progress=progress) as served:
            if occupied:
                _move(embedded, served, Path(scratch, "export"))
            served.create()
        draft = Path(scratch, URL_FILE)
        draft.write_text(server.url)
        draft.replace(folder / URL_FILE)
        yield server


def _move(embedded: SqliteStore, served: Client, export: Path) -> None:
    """The old file is set aside only once Redis holds the same head."""
    with Client(embedded.path.parent, key=served.key, progress=progress) as source:
        source.export(export)
    served.restore(export, jobs=os.cpu_count() or 1)
    with closing(embedded):
        if embedded.last() != served.ledger.reader.last():
            raise Refused("somebody wrote to the embedded ledger while it was being moved; run this again")
    embedded.path.rename(embedded.path.with_suffix(".adopted"))
