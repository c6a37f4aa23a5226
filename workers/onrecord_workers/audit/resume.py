"""The replayed state of an audit that passed, kept in the auditor's home so that the next can go on from it.

Each is a folder named by its file's hash, and is never changed. So one that is damaged or half written is not used.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from blake3 import blake3

from onrecord_ledger.queries.lost import sound_blob
from onrecord_ledger.stores import PAGE, Batch
from onrecord_ledger.stores.sqlite import FILE_NAME, SqliteStore
from onrecord_schemas.errors import OnrecordError
from onrecord_workers.audit.subject import Subject
from onrecord_workers.audit.walk import HASH_BYTES, Trail, Walk

# A shorter ledger is audited in about a second, which is not worth a file.
SHORTEST_KEPT = 1000
LEDGERS_KEPT = 4
_MARK = ("audit", "trail")


class Earlier(NamedTuple):
    folder: Path
    time: datetime
    trail: Trail

    def has_lines(self, lines: Iterator[bytes], after: int) -> bool:
        """Whether `lines` begin with the audited entries that follow this one. It takes no more than those."""
        for start in range(after, self.trail.length, PAGE):
            hashes = self.trail.hashes[start * HASH_BYTES : (start + PAGE) * HASH_BYTES]
            if hashes != b"".join([blake3(line).digest() for line in islice(lines, len(hashes) // HASH_BYTES)]):
                return False
        return True

    def has_blobs(self, subject: Subject) -> bool:
        """Erased evidence that is back counts as a change too, since more verdicts can then be recomputed."""
        return all(sound_blob(subject, hash) is not None for hash in self.trail.sound) and all(
            sound_blob(subject, hash) is None for hash in self.trail.absent
        )

    def copy_to(self, scratch: Path) -> bool:
        with suppress(OSError):
            shutil.copyfile(self.folder / FILE_NAME, scratch / FILE_NAME)
            return True
        return False


class KeptAudits:
    """The newest state of one ledger, until it is no longer among those audited last.

    Whatever goes wrong here only costs the next audit its head start.
    """

    def __init__(self, home: Path, ledger: str) -> None:
        self._home, self._folder = home, home / "audits" / ledger

    def earlier(self) -> Earlier | None:
        with suppress(OSError):
            os.utime(self._folder)
        with suppress(OSError, OnrecordError):
            for folder in self._folder.iterdir():
                if folder.name == _name_of(folder / FILE_NAME):
                    with closing(SqliteStore(folder)) as store:
                        data = store.mark(*_MARK)
                    return Earlier(folder, *msgspec.msgpack.decode(data, type=tuple[datetime, Trail])) if data else None
        return None

    def drop(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def keep(self, walk: Walk) -> None:
        """Takes the walk's store away, once everything has been spilled into it."""
        store, trail = walk.replayed.store, msgspec.msgpack.encode((datetime.now(UTC), walk.trail()))
        store.append(Batch(None, marks={_MARK: trail}, any_position=True))
        store.close()
        self.drop()
        with suppress(OSError):
            for folder in (self._home, self._folder.parent, self._folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for unused in sorted(self._folder.parent.iterdir(), key=os.path.getmtime)[:-LEDGERS_KEPT]:
                shutil.rmtree(unused, ignore_errors=True)
            # The home also holds the remembered heads, which matter more.
            if shutil.disk_usage(self._folder).free > 2 * store.path.stat().st_size:
                (folder := self._folder / _name_of(store.path)).mkdir()
                shutil.move(store.path, folder / FILE_NAME)


def _name_of(file: Path) -> str:
    hasher = blake3(key=_release(), max_threads=blake3.AUTO)
    with suppress(OSError):
        hasher.update_mmap(file)
    return hasher.hexdigest()


@cache
def _release() -> bytes:
    """A hash of the code that audits, since two installs from git can differ and have the same version."""
    hasher = blake3()
    for package in ("onrecord_schemas", "onrecord_ledger", "onrecord_workers"):
        for path in sorted(Path(import_module(package).__path__[0]).rglob("*.py")):
            hasher.update(path.read_bytes())
    return hasher.digest()
