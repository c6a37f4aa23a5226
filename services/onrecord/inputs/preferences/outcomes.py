"""Turns the winner of each comparison into the challenger's share of the win. What could mean either arm is refused."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.arrays import Mask
from onrecord.inputs.cells import Cells
from onrecord.inputs.columns import ColumnFinder, Field
from onrecord.inputs.numerals import WORDS
from onrecord.inputs.preferences.sides import (
    FIRST,
    GENERATORS,
    SECOND,
    arm_words,
    looked_up,
    names_of,
    showing,
    side_columns,
    spellings,
)
from onrecord.inputs.preferences.subjects import Subject
from onrecord.inputs.sheet import fold, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, TIE, Plan
from onrecord_schemas.plan.expression import columns, parse
from onrecord_workers.evidence import Numbers
from onrecord_workers.methods.evaluation import compute
from onrecord_workers.methods.stats import sample_ratio_p

_RESULTS = dict.fromkeys(("win", "wins", "won", "w", "better"), 1.0)
_RESULTS |= dict.fromkeys(("loss", "lose", "loses", "lost", "l", "worse"), 0.0)
_TIES = re.compile(r"(tie|tied|draw|equal|same|neither|both|no_preference|a=b|b=a)(_?\(?(both)?_?(bad|good)\)?)?")
_BLANKS = {"error", *(word for word, value in WORDS.items() if value != value)}
_PLACE = re.compile(
    r"(?:(?:model|system|arm|candidate|variant|response|answer|output|assistant|option)_?)?\(?(\w+?)\)?"
)
_COMPARED = re.compile(r"([ab])_?>>?_?[ab]|[ab]_?<<?_?([ab])")
_AFTER_WINNER = re.compile(r"_(wins?|won|(is_)?better|preferred)$")
_NUMBER = re.compile(r"[-+]?[\d.,]+")


def _bare(word: str) -> str:
    return _AFTER_WINNER.sub("", fold(word).strip("[]*."))


def _place(word: str) -> float | None:
    """1 for a word that gives the win to the first answer, and 0 to the second."""
    found = _COMPARED.fullmatch(word) or _PLACE.fullmatch(word)
    place = found[found.lastindex or 0] if found and not word.isdigit() else None
    return 1.0 if place in FIRST else 0.0 if place in SECOND else None


def first_answers_share(word: str) -> float:
    """For a word that names a position or a tie; otherwise NaN."""
    bare = _bare(word)
    place = {"1": 1.0, "2": 0.0}.get(bare, _place(bare))
    return TIE if _TIES.fullmatch(bare) else np.nan if place is None else place


def is_outcome(word: str) -> bool:
    """Whether it says who won, whatever the arms are called."""
    bare = _bare(word)
    return bare in (*_RESULTS, BASELINE, CHALLENGER) or bool(_TIES.fullmatch(bare)) or _place(bare) is not None


class OutcomeCells(Cells, frozen=True, kw_only=True):
    """A column that the plan reads as numbers, and that may hold words for who won."""

    plan: Plan
    part: ArmPart
    # The expression of the win rate that reads it, if one does.
    source: str | None

    def numbers(self) -> Numbers:
        plain = Cells(self.sheet, self.name, self.rows)
        if plain.is_numeric() and not (self.source and self._has_numbered_baseline(plain)):
            return self._numerals(plain)
        words, codes = spellings(plain)
        arms = arm_words(self.plan, self.part.arm)
        if not any(is_outcome(word) or _bare(word) in arms for word in words):
            return self._numerals(plain)
        shares = np.full(len(codes), np.nan)
        for code, word in enumerate(words):
            rows = codes == code
            if not (meanings := list(self._meanings(word, int(rows.argmax())))):
                named = listing(self.plan.arms[key].name for key in (BASELINE, self.part.arm))
                cure = f"write win, loss or tie, or one of {named}, or a number from 0 to 1 in every row"
                self.refuse(int(rows.argmax()), f"{word[:80]!r} does not say who won; {cure}")
            shares = np.where(rows, meanings[0], shares)
            if (differs := rows & np.any([np.abs(shares - other) > 0 for other in meanings], axis=0)).any():
                self.refuse(
                    int(differs.argmax()), f"{word!r} is an arm's name, and has another meaning too; rename the arm"
                )
        self._check_labelled_orders(np.array([_place(_bare(word)) is not None for word in words] + [False])[codes])
        return shares

    def _check_labelled_orders(self, by_place: Mask) -> None:
        """The verdict checks the orders that a proxy saw. People who label by position need both orders too."""
        metric = self.plan.metrics[self.plan.primary.metric]
        if not metric.proxy or self.source != metric.value or self.sheet is not self.part.sheet:
            return
        if (first := showing(self.plan, self.part).challenger_first) is not None:
            sizes = [int(np.count_nonzero(first[by_place] == place)) for place in (0, 1)]
            if sample_ratio_p(sizes, [1, 1]) < self.plan.evidence.srm_alpha:
                split = f"the baseline came first in {sizes[0]:,} labels and the challenger in {sizes[1]:,}"
                self.refuse(int(by_place.argmax()), f"{split}; label both orders, as `onrecord draw` does at random")

    def _has_numbered_baseline(self, plain: Cells) -> bool:
        names = [name for name in names_of(self.plan, BASELINE) if _NUMBER.fullmatch(name)]
        return bool(names) and bool((looked_up(plain, dict.fromkeys(names, 1.0)) == 1).any())

    def _meanings(self, word: str, at: int) -> Iterator[float | Numbers]:
        bare, arms, part = _bare(word), arm_words(self.plan, self.part.arm), self.part
        named = [arms[name] for name in (fold(word), bare) if name in arms]
        if named or _place(bare) is not None:
            self._require_challengers(at, Subject.of_a_winner)
        yield from named
        if bare in _BLANKS:
            yield np.nan
        if _TIES.fullmatch(bare) or word == "[[C]]":
            yield TIE
        if bare in _RESULTS:
            self._require_challengers(at, Subject.of_a_share)
            yield _RESULTS[bare]
        if named and bare in ("0", "1"):
            yield float(bare)
        if (place := _place(bare)) is None:
            return
        is_own = self.sheet is part.sheet
        if is_own and (column := part.sheet.find(bare)) in (side_columns(self.plan, part.sheet) or ()):
            yield looked_up(part.cells(str(column)), arms)
        elif is_own and (first := showing(self.plan, part).challenger_first) is not None:
            yield first if place else 1 - first
        elif not named:
            cure = "name the column that holds the first answer's arm as evidence.first" if is_own else "name the arm"
            self.refuse(at, f"{word!r} is a position, and nothing says which arm was there; {cure}")

    def _numerals(self, plain: Cells) -> Numbers:
        numbers = plain.numbers()
        if self.source and np.isfinite(numbers).any() and not self._is_alpaca_eval():
            self._require_challengers(int(np.isfinite(numbers).argmax()), Subject.of_a_share)
        return numbers

    def _is_alpaca_eval(self) -> bool:
        """Refuses an expression that gives the challenger 0 where AlpacaEval names it as the winner."""
        part, source = self.part, str(self.source)
        if fold(self.name) != "preference" or not all(map(part.sheet.find, GENERATORS)) or len(columns(source)) > 1:
            return False
        is_second = np.ones(len(part))
        if side_columns(self.plan, part.sheet):
            is_second = looked_up(part.cells(part.sheet.require(GENERATORS[1])), arm_words(self.plan, part.arm))
        first_wins, second_wins = compute(source, dict.fromkeys(columns(source), np.array([1.0, 2.0])), 2)
        if (wrong := (is_second != second_wins) | (is_second != 1 - first_wins)).any():
            right = "preference - 1" if is_second[wrong.argmax()] else "2 - preference"
            self.refuse(int(wrong.argmax()), f"it is 2 where generator_2 wins, so the challenger's share is {right}")
        return True

    def _require_challengers(self, at: int, doubt: Callable[[Subject], str | None]) -> None:
        if self.source and (problem := doubt(Subject(self.plan, self.part, self.name, self.source))):
            self.refuse(at, problem)


class OutcomeFinder(ColumnFinder, frozen=True):
    def cells(self, part: ArmPart, field: Field, stand_in: str | None = None) -> Cells:
        cells, metric = super().cells(part, field, stand_in), self.plan.metrics[self.plan.primary.metric]
        sources = (one for one in (metric.value, metric.proxy) if one and field.name in columns(one))
        source = next(sources, None)
        if field.type == "number":
            return OutcomeCells(cells.sheet, cells.name, cells.rows, plan=self.plan, part=part, source=source)
        is_by_place = source and _names_a_place(self.plan, part, source)
        if source and is_by_place and (problem := Subject(self.plan, part, cells.name, source).of_a_position()):
            raise Refused(f"{part.sheet.name}: {problem}")
        return cells


def _names_a_place(plan: Plan, part: ArmPart, source: str) -> bool:
    texts = (_bare(str(node.value)) for node in parse(source).walk() if node.op == "text")
    return any(_place(text) is not None and text not in arm_words(plan, part.arm) for text in texts)
