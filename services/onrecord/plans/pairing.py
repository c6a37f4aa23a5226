"""Whether the arms' files name the same cases. A guess never concludes from their ids that units were randomized."""

import shlex
from collections.abc import Sequence

import pyarrow.compute as pc

from onrecord.inputs.arrays import Array, from_strings
from onrecord.inputs.guesser import ColumnGuesser, sample_of
from onrecord.inputs.sheet import ID, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.words import count

# Arms that have less than this share of the smaller one's ids in common were not run on the same cases.
PAIRED_SHARE = 0.5


class Pairing:
    """Two files, or one whose `arm` column holds both of the arms' `names`."""

    def __init__(self, guessers: Sequence[ColumnGuesser], arm: str | None, names: Sequence[str]) -> None:
        self._guessers, self._arm, self._names = guessers, arm, names

    def shared_id(self, first_choice: str, *, is_given: bool) -> str:
        """A trial's own id gives way to the one other id that the arms share and that names each row."""
        first = self._guessers[0]
        if self._is_shared(first_choice):
            return first_choice
        shared = [] if is_given else [name for name in first.likely_ids(self._arm) if self._is_shared(name)]
        whole = [name for name in shared if first.identify_rows([name, self._arm, first.repeat(name, self._arm)])]
        if len(whole) == 1:
            return whole[0]
        both = _shared(*self._ids(first_choice))
        found = f"only {count(both, 'value')} of" if both else "no"
        cure = "name the column that they share with --id"
        if shared:
            cure = f"use --id {shlex.quote(shared[0])} --repeat {shlex.quote(first_choice)}"
            cure += f" (they share {listing(shared)})" if shared[1:] else ""
        raise Refused(
            f"{first.sheet.name}: the arms hold different cases, with {found} {first_choice!r} in both arms. "
            f"If they ran the same cases, {cure}. If each unit was assigned to one arm at random, "
            "add --design randomized"
        )

    def _is_shared(self, column: str) -> bool:
        if not all(guesser.sheet.find(column, ID) for guesser in self._guessers):
            return False
        fewer, more = sorted(self._ids(column), key=len)
        some = sample_of(fewer)
        return _shared(more, some) >= PAIRED_SHARE * len(some)

    def _ids(self, column: str) -> list[Array]:
        texts = [guesser.text(guesser.sheet.require(column, ID)) for guesser in self._guessers]
        if len(texts) > 1:
            return texts
        arms = self._guessers[0].text(str(self._arm))
        return [texts[0].filter(pc.equal(arms, name)) for name in from_strings(self._names)]


def _shared(ids: Array, others: Array) -> int:
    return len(pc.unique(ids.filter(pc.is_in(ids, others))).drop_null())
