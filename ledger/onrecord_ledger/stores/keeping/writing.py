"""Writing blobs: each is durable in its place before the entry that names it."""

import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import msgspec

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores import Batch, EvidenceUnreachable
from onrecord_ledger.stores.keeping.deleting import Deleting
from onrecord_ledger.stores.keeping.marks import (
    HELD,
    LAST_ERASURE,
    PLACES,
    UNSCRUBBED,
    UPLOADS,
    Origin,
    Places,
    encode,
    part_of,
)
from onrecord_schemas.errors import Tampered, Unreachable

SWEEP_EVERY_SECONDS = 30


class Writing(Deleting):
    def _places_to_write(self) -> Places | None:
        """A store with no evidence yet takes the wanted place as its own, and a copied folder makes its own part."""
        while True:
            if (places := self._agreed_places()) and self._lender(places, places.current):
                self._reachable(places, places.current)
                self._switch(places, places, places.addresses[places.current], moving=places.moving)
            elif places or not self.wanted_place:
                return places
            elif next(self._inline_hashes(), None) is None:
                self._switch(None, None, self._relative(self.wanted_place), moving=False)
            elif self._places() is None:
                raise self._elsewhere("in its own store")

    def _switch(self, before: Places | None, found: Places | None, address: str, *, moving: bool) -> bool:
        """Makes a part of its own at the address the current one. False if the places are no longer as `before`."""
        places = found or Places("", {})
        parts = [part for part in places.in_use if part in places.addresses and part not in places.abandoned]
        own = (part for part in parts if places.addresses[part] == address and not self._lender(places, part))
        origins = dict(places.origins)
        if (current := next(own, None)) is None:
            self._open(address, current := secrets.token_hex(8)).create()
            origins[current] = self._origin(address)
        switched = msgspec.structs.replace(
            places,
            current=current,
            addresses=places.addresses | {current: address},
            leaving=tuple(part for part in parts if part != current),
            moving=moving,
            origins=origins,
        )
        return self._set({PLACES: encode(switched)}, {PLACES: encode(before)})

    def needs_upload(self, hash: str, name: str | None) -> bool:
        """Whether `append` would first have to upload this blob, given the copy that `upload` made of it, if any."""
        places = self._places_to_write()
        return places is not None and not (name and self._claim(places, {hash: name}, Batch(None)))

    def upload(self, blobs: Mapping[str, bytes]) -> dict[str, str]:
        """Makes durable copies for `Batch.uploads`, unless the place has them. `discard` removes any left unused."""
        if not blobs or (places := self._places_to_write()) is None:
            return {}
        if time.monotonic() - self._swept_at > SWEEP_EVERY_SECONDS:
            self._swept_at = time.monotonic()
            with suppress(Unreachable):
                self.sweep()
        held = {
            hash: name
            for hash, name in self._all_held(blobs).items()
            if part_of(name) == places.current and self.blob(hash) == blobs[hash]
        }
        return held | self._upload(places, {hash: data for hash, data in blobs.items() if hash not in held})

    def _upload(self, places: Places, blobs: Mapping[str, bytes]) -> dict[str, str]:
        if not blobs:
            return {}
        place = self._reachable(places, places.current)
        names = {hash: f"{places.current}/{hash}.{secrets.token_hex(6)}" for hash in blobs}
        self._set({(UPLOADS, name): b"%d" % time.time() for name in names.values()})
        try:
            for hash, name in names.items():
                place.put(name.partition("/")[2], blobs[hash])
        except BaseException:
            self.discard(names)
            raise
        return names

    def _claim(self, places: Places, names: Mapping[str, str], batch: Batch) -> bool:
        """Has the batch make these copies their blobs'. False if an erasure, a sweep or a move has overtaken one."""
        if any(part_of(name) != places.current for name in names.values()):
            return False
        marks = self._marks_at([mark for hash, name in names.items() for mark in ((HELD, hash), (UPLOADS, name))])
        for (hash, name), held, began in zip(names.items(), marks[::2], marks[1::2], strict=True):
            batch.expects[HELD, hash] = held
            if held == name.encode():
                continue
            if not began:
                return False
            if held:
                self._release(hash, batch)
            batch.expects[UPLOADS, name] = began
            batch.marks |= {(UPLOADS, name): None, (HELD, hash): name.encode()}
        return True

    def append(self, batch: Batch) -> bool:
        if self.wanted_place and 1 in batch.lines:
            self._places_to_write()
        if not (batch.blobs or batch.deleted):
            return self._write(batch)
        blobs = {hash: data for hash, data in batch.blobs.items() if hash not in batch.deleted}
        places = self._places_to_write() if blobs else self._agreed_places()
        made = self.upload({hash: data for hash, data in blobs.items() if hash not in batch.uploads}) if places else {}
        try:
            return self._append_with(batch, places, blobs, batch.uploads | made)
        finally:
            self.discard(made)

    def _append_with(self, batch: Batch, places: Places | None, blobs: dict[str, bytes], names: dict[str, str]) -> bool:
        batch = replace(batch, blobs={} if places else blobs, marks=dict(batch.marks), expects=dict(batch.expects))
        # Otherwise a blob could land behind a move.
        batch.expects[PLACES] = encode(places)
        if places and not self._claim(places, {hash: names[hash] for hash in blobs}, batch):
            return False
        for hash in batch.deleted:
            self._release(hash, batch, erasing=True)
            batch.marks[UNSCRUBBED] = batch.marks[LAST_ERASURE] = secrets.token_hex(8).encode()
            batch.frees = True
        return self._write(batch)

    def put_back(self, hash: str, data: bytes, base: bytes | None = None) -> bool:
        """Replaces a lost or altered blob. With `base`, it does so only at that position, and so before any erasure."""
        if digest(data) != hash:
            raise Tampered(f"these are not the bytes of {hash}")
        if places := self._agreed_places():
            self._make_again(places)
        places, names = places and self._places_to_write(), {}
        if places:
            names = self._upload(places, {hash: data})
        try:
            return self._append_with(Batch(base, any_position=base is None), places, {hash: data}, names)
        finally:
            self.discard(names)

    def _make_again(self, places: Places) -> None:
        """Files written under a mount point would vanish when its disk came back, and no erasure would reach them."""
        if (place := self._open(places.addresses[places.current], places.current)).exists():
            return
        if (mount := places.origins.get(places.current, Origin()).mount) and not os.path.ismount(mount):
            raise EvidenceUnreachable(
                f"this ledger's evidence is on the disk at {mount}, which is not mounted; mount it, or if it is gone "
                "for good, run `onrecord move-evidence PLACE --abandon` and then import again"
            )
        place.create()
