"""Whose result a column holds. A number or a `win` is the challenger's, unless something in the file says otherwise."""

import re

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.labels import coded
from onrecord.inputs.preferences.one_hot import OUTCOMES, WINNER
from onrecord.inputs.preferences.sides import COLUMNS, SUBJECTS, arm_words, looked_up, showing, side_columns
from onrecord.inputs.sheet import fold, listing
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.columns import column_types
from onrecord_schemas.plan.expression import columns, parse
from onrecord_workers.evidence import Column
from onrecord_workers.methods.evaluation import compute

_FIRST = "a|first|1st|left|(model|system|response|answer|output)_?[a1]"
_SECOND = "b|second|2nd|right|(model|system|response|answer|output)_?[b2]"
_PLACES = f"{_FIRST}|{_SECOND}"
_LOSING = "losers?|lost|loss|loses|rejected|worse"
_WINNING = "wins?|won|winner|better"
_FAVOURED = f"{_WINNING}|prefer(s|red)?|chosen|p|prob(ability)?"
# In `wins_vs_old`, the result is not old's.
_OPPOSED = re.compile(r"(^|_)(vs|versus|over|than|against|beats?|to)_.*")


class Subject(Struct, frozen=True):
    """Each method gives the reason, with its cure, why `source` may read the column the wrong way round."""

    plan: Plan
    part: ArmPart
    column: str
    source: str

    def of_a_winner(self) -> str | None:
        """For cells that name an arm or a position."""
        if parse(self.source).is_column and self._is_named_for_losing():
            return f"by its name, it says who lost; write 1 - {self.source}"
        return None

    def of_a_share(self) -> str | None:
        """For cells that hold a number, or `win` and `loss`."""
        is_challengers, is_baselines = self._is_named_for(1), self._is_named_for(0)
        if parse(self.source).is_column and (is_baselines and not is_challengers) != self._is_named_for_losing():
            return f"by its name, a win in it is the baseline's; if so, write 1 - {self.source}, or else rename it"
        if is_challengers or is_baselines:
            return None
        if self._reads_the_sides():
            return self._turned_wrongly()
        if fold(self.column) in OUTCOMES and self.part.sheet.find(WINNER):
            return f'it is the result of a position; write value = "{WINNER}", which reads who was there'
        name = self.plan.arms[self.part.arm].name
        if pair := side_columns(self.plan, self.part.sheet):
            doubt, column = f"it could be the result of either of {listing(pair)}", pair[0]
        elif found := next(filter(self._holds_the_baseline, SUBJECTS), None):
            doubt, column = f"it could be the result of the arm in {found!r}, which is the baseline in places", found
        elif self._holds(_PLACES) and self._has_both_orders():
            doubt, column = "by its name, it is the result of a position", self.plan.evidence.first or "first"
        else:
            return None
        if self._place() == 0:
            turned = f"1 - x if {column} == {name!r} else x"
        else:
            turned = f"x if {column} == {name!r} else 1 - x where x is the result of the arm in {column!r}"
        return f"{doubt}; turn it round, as in {turned}, or if it is the challenger's, put 'challenger' in its name"

    def of_a_position(self) -> str | None:
        """For an expression that compares the column with a position, such as `A`."""
        if not self._reads_the_sides() and (side_columns(self.plan, self.part.sheet) or self._has_both_orders()):
            cure = 'use just the winner\'s column, as in value = "winner"'
            return f"{self.source} counts the wins of a position, which either arm may have had; {cure}"
        return None

    def _place(self) -> int | None:
        """1 if the name says that it holds the first answer's wins, and 0 if the second's."""
        name = _OPPOSED.sub("", fold(self.column))
        is_first, is_second = self._holds(_FIRST, name), self._holds(_SECOND, name)
        is_plain = is_first != is_second and self._holds(_FAVOURED) and not self._holds(_LOSING)
        return int(is_first) if is_plain else None

    def _turned_wrongly(self) -> str | None:
        """Tries the expression on a win and a loss for the position, which must help the arm that was there."""
        part, pair = self.part, side_columns(self.plan, self.part.sheet)
        place, first = self._place(), showing(self.plan, part).challenger_first
        found = {name: part.sheet.find(name) for name in columns(self.source)}
        if place is None or first is None or not all(found.values()):
            return None
        if pair and (looked_up(part.cells(pair[0]), arm_words(self.plan, part.arm)) != first).any():
            return None
        types = column_types(self.plan)
        given: dict[str, Column] = dict.fromkeys(found, np.zeros(len(part)))
        for name, column in found.items():
            if types[name] != "number":
                given[name] = coded([part.cells(str(column)).text])[0]
            elif column != self.column and fold(name) in COLUMNS:
                given[name] = part.cells(str(column)).numbers()
        own = [name for name, column in found.items() if column == self.column]
        tried = (given | dict.fromkeys(own, np.full(len(part), share)) for share in (1.0, 0.0))
        won, lost = (compute(self.source, one, len(part), "the win rate") for one in tried)
        if not (np.where(first == place, won - lost, lost - won) < 0).any():
            return None
        whose = "first" if place else "second"
        return f"by its name, it holds the {whose} answer's wins, which {self.source} gives to the other arm"

    def _holds(self, words: str, name: str | None = None) -> bool:
        return bool(re.search(rf"(?<![^\W_])({words})(?![^\W_])", fold(self.column) if name is None else name))

    def _is_named_for(self, share: float) -> bool:
        names = [re.escape(name) for name, its in arm_words(self.plan, self.part.arm).items() if its == share]
        # An arm that is called `a` cannot be told from the position.
        names = [name for name in names if not re.fullmatch(_PLACES, name)]
        return bool(names) and self._holds("|".join(names), _OPPOSED.sub("", fold(self.column)))

    def _is_named_for_losing(self) -> bool:
        return self._holds(_LOSING) and not self._holds(_WINNING)

    def _reads_the_sides(self) -> bool:
        """Whether the expression reads another column that gives the order or the systems, and so knows them."""
        sheet, spec = self.part.sheet, self.plan.evidence
        known = {sheet.find(name) for name in (*COLUMNS, spec.first, spec.repeat) if name} - {None, self.column}
        return any(sheet.find(name) in known for name in columns(self.source))

    def _has_both_orders(self) -> bool:
        order = showing(self.plan, self.part).order
        return order is not None and len(pc.unique(order)) > 1

    def _holds_the_baseline(self, name: str) -> bool:
        column = self.part.sheet.find(name)
        return bool(column and (looked_up(self.part.cells(column), arm_words(self.plan, self.part.arm)) == 0).any())
