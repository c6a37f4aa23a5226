"""Moving blobs to another place, while the ledger stays in use."""

import secrets
from collections.abc import Callable

import msgspec

from onrecord_ledger.stores import Batch, Mark
from onrecord_ledger.stores.keeping.marks import HELD, LAST_ERASURE, OUTBOX, PLACES, UNSCRUBBED, Places, encode, part_of
from onrecord_ledger.stores.keeping.writing import Writing
from onrecord_ledger.stores.places import is_same_place
from onrecord_schemas.errors import Refused


class Moving(Writing):
    def keep_evidence_apart(self, default: str) -> None:
        """Takes the evidence out of the store itself, to the ledger's place, the wanted one or else the default."""
        if (places := self._agreed_places()) is None or places.moving:
            self.move_evidence(self.evidence_place() or self.wanted_place or default)

    def move_evidence(
        self, address: str, advance: Callable[[int], None] = lambda count: None, *, abandon: bool = False
    ) -> int:
        """Sends new blobs to the address, and then moves the others one by one. Returns how many it moved."""
        address, moved = self._relative(address), 0
        self.wanted_place = None
        while True:
            found = (places := self._places()) and self._found(places, address, abandon=abandon)
            if self._switch(places, found, address, moving=bool(places or next(self._inline_hashes(), None))):
                break
        while (places := self._places()) and places.addresses[places.current] == address:
            settled_parts = (places.current, *places.abandoned)
            behind = [hash for hash, name in self.marks(HELD).items() if part_of(name.decode()) not in settled_parts]
            if not (hashes := {*self._inline_hashes(), *behind}):
                self.sweep(older_than=0)
                self.finish_erasure()
                settled = msgspec.structs.replace(places, leaving=(), moving=False)
                self._set({PLACES: encode(settled)}, {PLACES: encode(places)})
                return moved
            for hash in sorted(hashes):
                moved += self._move(places, hash)
                advance(1)
        raise Refused(f"somebody else is moving the evidence, to {self.evidence_place()}")

    def _found(self, places: Places, address: str, *, abandon: bool) -> Places:
        """The places once each part has been looked for: where it was, and at the address, if carried there by hand."""
        addresses, origins, former = dict(places.addresses), dict(places.origins), set(places.former)
        in_use, abandoned = [], []
        for part in (*places.in_use, *places.abandoned):
            is_carried = addresses[part] != address and self._open(address, part).exists()
            is_there = self._is_at(addresses[part], part)
            if is_carried and is_there:
                is_there = not is_same_place(self._path_of(places, part), f"{self._absolute(address)}/{part}")
            if is_carried and is_there and not self._lender(places, part):
                raise Refused(
                    f"{self._absolute(address)}/{part} is a copy of {self._path_of(places, part)}, and an erasure "
                    "would reach only one of them. Remove the copy, and this command moves the files itself"
                )
            if is_carried:
                former.add(addresses[part])
                # Another folder's files stay that folder's when they are moved. A copy of them does not.
                is_lent = self._lender(places, part) and not is_there
                origin = self._origin(address)
                origins[part] = msgspec.structs.replace(origins[part], mount=origin.mount) if is_lent else origin
                addresses[part] = address
            elif not is_there and (abandon or part in places.abandoned):
                abandoned.append(part)
                continue
            elif not is_there:
                self._reachable(places, part)
            in_use.append(part)
        leaving = tuple(part for part in in_use if part != places.current)
        return Places(places.current, addresses, leaving, tuple(sorted(former)), True, tuple(abandoned), origins)

    def succeed(self, replaced: "Moving") -> None:
        """Takes on what a store knew of its places, so that an erasure names them and a move takes one back."""
        if (theirs := replaced._places()) is None:
            return
        held = {hash: name for hash, name in replaced.marks(HELD).items() if part_of(name.decode()) in theirs.abandoned}
        while ours := self._places():
            places = msgspec.structs.replace(
                ours,
                addresses=theirs.addresses | ours.addresses,
                origins=theirs.origins | ours.origins,
                former=tuple(sorted({*ours.former, *theirs.former})),
                abandoned=(*ours.abandoned, *(part for part in theirs.abandoned if part not in ours.addresses)),
            )
            marks: dict[Mark, bytes | None] = {
                (OUTBOX, name): b"-" for name in replaced.marks(OUTBOX) if part_of(name) in theirs.abandoned
            }
            for hash, name in held.items():
                is_spare = self.mark(HELD, hash) not in (None, name)
                marks |= {(OUTBOX, name.decode()): b"-"} if is_spare else {(HELD, hash): name}
            if self._set(marks | {PLACES: encode(places)}, {PLACES: encode(ours)}):
                # These were never copied, so `drop_evidence` must leave them.
                replaced._set({(HELD, hash): None for hash in held})
                return

    def abandoned_blobs(self) -> int:
        """How many count as lost because their place was given up."""
        abandoned = places.abandoned if (places := self._places()) else ()
        return sum(part_of(name.decode()) in abandoned for name in self.marks(HELD).values())

    def _move(self, places: Places, hash: str) -> bool:
        """Bytes are moved as they are, even altered ones, for `verify` to judge. A lost blob stays lost."""
        batch = Batch(None, any_position=True, frees=True, deleted={hash})
        # An inline blob has no mark of its own to show that it was erased meanwhile.
        last_erasure, before = self.mark(*LAST_ERASURE), self.mark(HELD, hash)
        data = self.blob(hash)
        names = {} if data is None else self._upload(places, {hash: data})
        try:
            self._release(hash, batch)
            if names and not self._claim(places, {hash: names[hash]}, batch):
                return False
            batch.expects |= {PLACES: encode(places), (HELD, hash): before, LAST_ERASURE: last_erasure}
            if before is None:
                batch.marks[UNSCRUBBED] = secrets.token_hex(8).encode()
            written = self._write(batch)
        finally:
            self.discard(names)
        self.sweep()
        return written and data is not None
