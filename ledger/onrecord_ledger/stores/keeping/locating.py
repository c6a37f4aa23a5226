"""What a store must supply, and where its blobs are: inline, or in the parts of folders and buckets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from onrecord_ledger.stores import Batch, EvidenceUnreachable, Mark
from onrecord_ledger.stores.keeping.marks import PLACES, Origin, Places, decode
from onrecord_ledger.stores.places import Place, is_bucket, mount_of, open_place, parse_address
from onrecord_schemas.errors import Refused


class Locating(ABC):
    """A store supplies the abstract methods. `wanted_place` is where its user expects the evidence, if they said."""

    def __init__(self) -> None:
        self.wanted_place: str | None = None
        self._opened: dict[tuple[str, str], Place] = {}
        self._swept_at = float("-inf")

    @abstractmethod
    def _write(self, batch: Batch) -> bool:
        """The compare-and-set. It keeps `blobs` inline, and removes the inline blobs in `deleted`."""

    @abstractmethod
    def mark(self, group: str, key: str) -> bytes | None: ...

    @abstractmethod
    def marks(self, group: str) -> dict[str, bytes]: ...

    @abstractmethod
    def _inline_blob(self, hash: str, span: slice | None) -> bytes | None: ...

    @abstractmethod
    def _inline_hashes(self) -> Iterator[str]: ...

    @abstractmethod
    def _scrub(self, asked_before: bytes) -> None:
        """Takes deleted bytes off the store's own disk, or raises. `asked_before` is the first try's `_scrub_count`."""

    def _marks_at(self, marks: Sequence[Mark]) -> list[bytes | None]:
        """A store that is far away fetches them in one trip."""
        return [self.mark(*mark) for mark in marks]

    def _scrub_count(self) -> bytes:
        """For a store whose operator may have to scrub it: a value that shows later whether they have."""
        return b"-"

    def folder(self) -> Path | None:
        """The ledger's folder. A place inside it is remembered by its relative path, and so moves with it."""
        return None

    def _set(self, marks: dict[Mark, bytes | None], expects: dict[Mark, bytes | None] | None = None) -> bool:
        return self._write(Batch(None, marks=marks, expects=expects or {}, any_position=True, frees=True))

    def _places(self) -> Places | None:
        return decode(self.mark(*PLACES))

    def _absolute(self, address: str) -> str:
        if is_bucket(address) or Path(address).is_absolute():
            return address
        if (folder := self.folder()) is None:
            raise EvidenceUnreachable("this ledger keeps its evidence in its folder; name that folder as the ledger")
        return str(folder / address)

    def _relative(self, given: str) -> str:
        address, folder = parse_address(given), self.folder()
        inside = folder and not is_bucket(address) and Path(address).is_relative_to(folder.resolve())
        return str(Path(address).relative_to(folder.resolve())) if folder and inside else address

    def _open(self, address: str, part: str) -> Place:
        if (address, part) not in self._opened:
            self._opened[address, part] = open_place(self._absolute(address), part)
        return self._opened[address, part]

    def _reachable(self, places: Places, part: str) -> Place:
        if not (place := self._open(places.addresses[part], part)).exists():
            raise EvidenceUnreachable(
                f"this ledger's evidence is at {self._path_of(places, part)}, which is missing or not mounted here; "
                "if it is gone for good, restore it with `onrecord import BACKUP`, "
                "or go on without it with `onrecord move-evidence PLACE --abandon`"
            )
        return place

    def _agreed_places(self) -> Places | None:
        return self._agreed(self.mark(*PLACES))

    def _agreed(self, mark: bytes | None) -> Places | None:
        """A process that still names a place from before a move follows the ledger to the new one."""
        places = decode(mark)
        if places and self.wanted_place:
            wanted = self._relative(self.wanted_place)
            if wanted not in (*places.addresses.values(), *places.former):
                raise self._elsewhere(f"at {self._absolute(places.addresses[places.current])}")
        return places

    def _elsewhere(self, where: str) -> Refused:
        wanted = parse_address(self.wanted_place or "")
        return Refused(
            f"this ledger keeps its evidence {where}, but ONRECORD_EVIDENCE names {wanted}; "
            f"unset it, or move the evidence with `onrecord move-evidence {wanted}`"
        )

    def evidence_place(self) -> str | None:
        """None while blobs are kept inline."""
        places = self._places()
        return self._absolute(places.addresses[places.current]) if places else None

    def check_evidence(self) -> None:
        """Raises unless this process can reach the evidence, where it expects to."""
        if places := self._agreed_places():
            for part in places.in_use:
                self._reachable(places, part)
        elif self.wanted_place and next(self._inline_hashes(), None):
            raise self._elsewhere("in its own store")

    def _path_of(self, places: Places, part: str) -> str:
        return f"{self._absolute(places.addresses[part])}/{part}"

    def _origin(self, address: str) -> Origin:
        """For a part that is made there now. One inside the ledger's folder is copied and moved along with it."""
        if not (is_bucket(address) or Path(address).is_absolute()):
            return Origin()
        mount = None if is_bucket(address) else mount_of(Path(address))
        if (folder := self.folder()) is None:
            return Origin(mount=mount)
        # An SQLite store has no folder before its first write.
        self._set({})
        return Origin(str(folder.resolve()), folder.stat().st_ino, mount)

    def _lender(self, places: Places, part: str) -> str | None:
        """The folder whose part this is, if this ledger is only a copy of that folder, and so may only read it."""
        origin = places.origins.get(part, Origin())
        if origin.folder is None or (folder := self.folder()) is None:
            return None
        return None if str(folder.resolve()) == origin.folder or folder.stat().st_ino == origin.inode else origin.folder

    def move_is_unfinished(self) -> bool:
        return (places := self._places()) is not None and places.moving
