"""Remembers the newest head seen of each ledger, outside it, so that a rewound or forked one is noticed."""

import os
import threading
import time
import weakref
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from onrecord.client.last_audit import LastAudit
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.record.checkpoints import RememberedHead, Sighting
from onrecord_schemas.record.commands import Head

Kept = TypeVar("Kept", RememberedHead, LastAudit)

SAVE_EVERY_SECONDS = 0.1
ADVICE = "If you restored or replaced it on purpose, `onrecord forget` accepts it as it is now."


class HeadCache:
    """Keeps one file for the address, which catches a swapped ledger, and one for the id, which follows a moved one."""

    def __init__(self, home: Path, address: str) -> None:
        self._folder = home / "heads"
        self._address = address
        self._place = self._folder / f"at-{digest(address.encode(errors='surrogateescape'))}.json"
        self._imported = self._place.with_name(f"imported-{self._place.name}")
        self._audited = self._place.with_name(f"audit-{self._place.name}")
        self._unsaved: dict[Path, RememberedHead] = {}
        self._saved_at = float("-inf")
        self._lock = threading.Lock()
        self.newest: RememberedHead | None = None
        weakref.finalize(self, _save, self._unsaved)

    def _paths(self, ledger: str | None) -> list[Path]:
        return [self._place, *([self._folder / f"{ledger}.json"] if ledger else [])]

    def remembered(self, ledger: str | None, *, here: bool = True) -> list[Sighting]:
        """What was seen of this ledger and, with `here`, of whichever one stood at this address."""
        sources = dict.fromkeys(self._paths(ledger)[0 if here else 1 :], "this machine")
        sources |= {self._imported: "the import on this machine"} if here else {}
        unsaved = [Sighting(self.newest.ledger, self.newest.head, "this machine")] if here and self.newest else []
        return [*filter(None, (_sighting(path, by) for path, by in sources.items())), *unsaved]

    def check(self, reader: LedgerReader, current: RememberedHead | None, sightings: list[Sighting]) -> None:
        """Raises unless the ledger continues every head that is remembered of it."""
        heads = (RememberedHead(seen.ledger, seen.head) for seen in sightings)
        others = [seen for seen in dict.fromkeys(heads) if seen != current]
        for seen in others:
            if current is None or seen.ledger != current.ledger:
                raise Tampered(
                    f"the ledger that was at {self._address}, with {seen.head.seq} entries, is gone. {ADVICE}"
                )
        lines = reader.lines_at([seen.head.seq for seen in others]) if others else []
        for seen, line in zip(others, lines, strict=True):
            if line is None or digest(line) != seen.head.hash:
                what = "rewound: entry {} is gone" if line is None else "forked: entry {} is not what it was"
                raise Tampered(f"the ledger at {self._address} was {what.format(seen.head.seq)}. {ADVICE}")
        if current:
            self.saw(current.ledger, current.head)

    def saw(self, ledger: str, head: Head) -> None:
        with self._lock:
            if self.newest and self.newest.head.seq >= head.seq:
                return
            self.newest = RememberedHead(ledger, head)
            self._unsaved.update(dict.fromkeys(self._paths(ledger), self.newest))
            due = time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS
        if due:
            self.save()

    def imported(self, ledger: str, head: Head) -> None:
        """Kept apart from the newest head, so that it goes on saying what came, and when."""
        _save({self._imported: RememberedHead(ledger, head)})

    def audited(self, last: LastAudit, before: LastAudit | None) -> None:
        """`before` stood when this audit began. A failure that another has found since then outranks a pass."""
        if last.audit.ok and (now := self.last_audit()) and now != before and not now.audit.ok:
            return
        with suppress(OSError):
            # On a full disk, an old pass must not stand in for a failure.
            if before and before.audit.ok and not last.audit.ok:
                self.forget_audit()
            _write(self._audited, last)

    def forget_audit(self) -> None:
        self._audited.unlink(missing_ok=True)

    def last_audit(self) -> LastAudit | None:
        return _load(self._audited, LastAudit)

    def save(self) -> None:
        with self._lock:
            self._saved_at = time.monotonic()
            _save(self._unsaved)

    def forget(self, ledger: str | None) -> None:
        with self._lock:
            self.newest = None
            self._unsaved.clear()
            for path in (*self._paths(ledger), self._imported, self._audited):
                path.unlink(missing_ok=True)


def _sighting(path: Path, by: str) -> Sighting | None:
    """A file is written only for a newer head, so its date is when that head was first seen."""
    with suppress(FileNotFoundError):
        if seen := _load(path, RememberedHead):
            return Sighting(seen.ledger, seen.head, by, datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return None


def _load(path: Path, kind: type[Kept]) -> Kept | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise Refused(f"{path} cannot be read ({error}); `onrecord forget` starts afresh") from error


def _save(unsaved: dict[Path, RememberedHead]) -> None:
    while unsaved:
        path, seen = unsaved.popitem()
        # Somebody who can only read, in a sandbox with no writable home, can still read.
        with suppress(OSError, Refused):
            if (known := _load(path, RememberedHead)) is None or known.head.seq < seen.head.seq:
                _write(path, seen)


def _write(path: Path, content: RememberedHead | LastAudit) -> None:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    draft.touch(0o600)
    draft.write_bytes(msgspec.json.encode(content))
    draft.replace(path)
