"""Deleting copies, and taking erased bytes off the disk."""

import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from onrecord_ledger.stores import Batch, EvidenceUnreachable
from onrecord_ledger.stores.keeping.marks import (
    HELD,
    OUTBOX,
    UNSCRUBBED,
    UPLOADS,
    part_of,
)
from onrecord_ledger.stores.keeping.reading import Reading
from onrecord_ledger.stores.places import is_bucket
from onrecord_schemas.errors import OnrecordError

ABANDONED_SECONDS = 3600
VERSIONS_REMAIN = (
    "A versioned bucket keeps each deleted object as an old version, until you or a lifecycle rule remove it."
)


class Deleting(Reading):
    def _release(self, hash: str, batch: Batch, *, erasing: bool = False) -> None:
        """Has the batch let go of the blob's present copy, and put it in the outbox unless it is another folder's."""
        batch.expects[HELD, hash] = name = self.mark(HELD, hash)
        if name and (places := self._places()):
            batch.marks[HELD, hash] = None
            lender = self._lender(places, part_of(name.decode()))
            # A folder that went to another disk looks like a copy too, and must still be able to erase.
            if lender is None or (erasing and not Path(lender).exists()):
                batch.marks[OUTBOX, name.decode()] = b"-"

    def discard(self, uploads: Mapping[str, str]) -> None:
        """Deletes the copies that no entry came to name. Whatever cannot be deleted now is left to `sweep`."""
        with suppress(OnrecordError):
            held = self._all_held(uploads)
            for hash, name in uploads.items():
                if held.get(hash) == name:
                    continue
                # A write whose reply was lost may yet land. Once the upload's mark has gone, it cannot.
                self._abandon(name, self.mark(UPLOADS, name))
                if self._held(hash) != name:
                    self._set({(OUTBOX, name): b"-"})
                    self._delete([name])

    def _abandon(self, name: str, began: bytes | None) -> None:
        if began:
            self._set({(UPLOADS, name): None, (OUTBOX, name): began}, {(UPLOADS, name): began})

    def sweep(self, older_than: float = ABANDONED_SECONDS) -> None:
        """Empties the outbox, and deletes what killed requests uploaded. One that is still alive uploads again."""
        if (places := self._places()) is None:
            return
        for name, began in self.marks(UPLOADS).items():
            if self._lender(places, part_of(name)):
                # It was under way when the folder was copied, and the original may hold it by now.
                self._set({(UPLOADS, name): None})
            elif not older_than or time.time() - int(began) > older_than:
                self._abandon(name, began)
        # A place that was given up may take long to fail, so only an erasure or a move tries it.
        away = [part for part in places.abandoned if older_than or not self._is_at(places.addresses[part], part)]
        self._delete([name for name in self.marks(OUTBOX) if part_of(name) not in away])

    def _is_at(self, address: str, part: str) -> bool:
        with suppress(EvidenceUnreachable):
            return self._open(address, part).exists()
        return False

    def _delete(self, names: Iterable[str]) -> None:
        for name in names:
            places, (part, _, file) = self._places(), name.partition("/")
            if places and part in places.addresses:
                # A place that a move has emptied may since have been removed.
                with nullcontext() if part in (*places.in_use, *places.abandoned) else suppress(EvidenceUnreachable):
                    self._reachable(places, part).delete(file)
            # An abandoned upload may still be arriving, so it stays in the outbox for a while.
            if (since := self.mark(OUTBOX, name)) and (since == b"-" or time.time() - int(since) > ABANDONED_SECONDS):
                self._set({(OUTBOX, name): None})

    def erasure_is_unfinished(self) -> bool:
        return self.mark(*UNSCRUBBED) is not None and not self.move_is_unfinished()

    def finish_erasure(self) -> None:
        """Returns once all that was deleted is off the disk. If it raises, or is killed, it can be called again."""
        if (places := self._places()) and places.abandoned:
            # One may have come back since an earlier erasure.
            self.sweep(older_than=0)
        while state := self.mark(*UNSCRUBBED):
            erasure, _, asked_before = state.partition(b" ")
            if not asked_before:
                self._set({UNSCRUBBED: b"%b %b" % (erasure, self._scrub_count())}, {UNSCRUBBED: state})
                continue
            # A killed request may have left another copy of what was erased.
            self.sweep(older_than=0)
            self._scrub(asked_before)
            self._set({UNSCRUBBED: None}, {UNSCRUBBED: state})

    def drop_evidence(self) -> None:
        """Deletes the copies of a store that another has replaced."""
        if self._places():
            for hash in self.marks(HELD):
                self._release(hash, batch := Batch(None, any_position=True, frees=True))
                self._write(batch)
            self.sweep(older_than=0)

    def copies_out_of_reach(self) -> list[str]:
        """A sentence for each kind of copy that an erasure leaves, given where this store has kept its evidence."""
        if (places := self._places()) is None:
            return []
        copies = [VERSIONS_REMAIN] if any(map(is_bucket, (*places.addresses.values(), *places.former))) else []
        undeleted = set(map(part_of, self.marks(OUTBOX)))
        for part in places.addresses:
            path, lender = self._path_of(places, part), self._lender(places, part)
            if part in places.abandoned and part in undeleted:
                copies.append(f"{path} was given up and cannot be reached. If it comes back, run `erase` again.")
            elif lender and (part not in places.in_use or Path(lender).exists()):
                copies.append(
                    f"This folder is a copy of {lender}, which keeps its own files at {path}. "
                    "Erase there too, or delete them if that ledger is gone."
                )
        return copies
