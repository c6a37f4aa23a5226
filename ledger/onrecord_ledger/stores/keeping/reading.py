"""Reading blobs, wherever a move has got to."""

from collections.abc import Collection, Sequence

from onrecord_ledger.stores.keeping.locating import Locating
from onrecord_ledger.stores.keeping.marks import HELD, PLACES, Places
from onrecord_ledger.stores.places import is_bucket

REQUESTS_AT_ONCE = 16


class Reading(Locating):
    def blob(self, hash: str) -> bytes | None:
        return self._read(hash, None)

    def blob_part(self, hash: str, start: int, length: int) -> bytes | None:
        """A stretch of a blob, which no hash vouches for."""
        return self._read(hash, slice(start, start + length))

    def has_blob(self, hash: str) -> bool:
        return self.blob_part(hash, 0, 0) is not None

    def has_blobs(self, hashes: Sequence[str]) -> list[bool]:
        if len(hashes) < 2 or not is_bucket(self.evidence_place() or ""):
            return list(map(self.has_blob, hashes))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return list(pool.map(self.has_blob, hashes))

    def blob_hashes(self) -> set[str]:
        """The blobs that are really there, from one listing of each place."""
        hashes = set(self._inline_hashes())
        if places := self._agreed_places():
            names = {f"{part}/{file}" for part in places.in_use for file in self._reachable(places, part).names()}
            hashes |= {hash for hash, name in self.marks(HELD).items() if name.decode() in names or self.has_blob(hash)}
        return hashes

    def _held(self, hash: str) -> str | None:
        name = self.mark(HELD, hash)
        return name.decode() if name else None

    def _all_held(self, hashes: Collection[str]) -> dict[str, str]:
        names = self._marks_at([(HELD, hash) for hash in hashes]) if hashes else []
        return {hash: name.decode() for hash, name in zip(hashes, names, strict=True) if name}

    def _read(self, hash: str, span: slice | None) -> bytes | None:
        """A move can take a copy away at any moment, so a miss counts only if the blob's mark has stayed the same."""
        name, places = self._marks_at(marks := [(HELD, hash), PLACES])
        while True:
            data = self._read_copy(name.decode(), self._agreed(places), span) if name else self._inline_blob(hash, span)
            if data is not None:
                return data
            tried, (name, places) = name, self._marks_at(marks)
            if name == tried:
                return None

    def _read_copy(self, name: str, places: Places | None, span: slice | None) -> bytes | None:
        part, _, file = name.partition("/")
        if places is None or part not in places.addresses or part in places.abandoned:
            return None
        data = self._open(places.addresses[part], part).get(file, span)
        return self._reachable(places, part).get(file, span) if data is None else data
