"""The sheet on which people label drawn outputs without knowing their arms."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from onrecord.inputs.arms import USUAL_ARM_COLUMN, ArmPart
from onrecord.inputs.arrays import from_strings, to_mask
from onrecord.inputs.cells import Cells
from onrecord.inputs.columns import ColumnFinder, Field, stored_fields
from onrecord.inputs.label_sheets import ArmKeys, item_of, shows_challenger_first
from onrecord.inputs.preferences import sides
from onrecord.inputs.sheet import ITEM, REPEAT, fold, listing
from onrecord.inputs.tables import Table
from onrecord.inputs.text import read_with_columns
from onrecord_ledger.log.hashing import id_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import ToLabel
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import expressions, label_columns, proxy_columns
from onrecord_schemas.plan.expression import columns, parse
from onrecord_schemas.record.commands import Source
from onrecord_workers.draws import score_marks
from onrecord_workers.progress import Progress

CASE, OUTPUT = "case", "output"
PLACES = ("first", "second")

_NAMING = (
    "show baseline=COLUMN and challenger=COLUMN for columns that each hold one arm's answers, "
    "or first=COLUMN and second=COLUMN for those that follow the order in which the judge saw them"
)

SheetRow = dict[str, str | None]


class _Output(NamedTuple):
    repeat: str | None
    marks: dict[str, str]
    texts: SheetRow


class Shown(NamedTuple):
    """The columns to label from: those that every arm has, and one for each arm or place."""

    shared: list[str]
    own: dict[str, str]

    @classmethod
    def of(cls, plan: Plan, show: Sequence[str]) -> "Shown":
        is_pair, keys = plan.design == "preference", [*plan.arms, *PLACES]
        pairs = [(key, name) for key, _, name in (one.partition("=") for one in show) if name and key in keys]
        shown = cls([one for one in show if one.partition("=")[::2] not in pairs], dict(pairs))
        compared = {BASELINE, *plan.challengers}
        if is_pair and shown.own.keys() not in (compared, set(PLACES)):
            raise Refused(f"name the two answers: {_NAMING}")
        if not show or (shown.own and not is_pair and not set(plan.challengers) <= shown.own.keys() <= compared):
            raise Refused("show the columns to label from, such as the prompt and the output; or ARM=COLUMN for each")
        proxies = (columns(metric.proxy) for metric in plan.metrics.values() if metric.proxy)
        telling = {*label_columns(plan).union(*proxies), plan.evidence.arm or USUAL_ARM_COLUMN}
        if is_pair:
            telling |= {
                plan.evidence.first or USUAL_ARM_COLUMN,
                *({*sides.wanted_columns(plan)} & set(map(fold, shown.shared))),
            }
        telling |= {arm.columns[name] for arm in plan.arms.values() for name in telling & arm.columns.keys()}
        if name := next(
            (name for name in (*shown.shared, *shown.own.values()) if fold(name) in map(fold, telling)), None
        ):
            raise Refused(f"the column {name!r} gives away the arm or its score, so the sheet cannot show it")
        values = (metric.value for metric in plan.metrics.values() if metric.proxy)
        if is_pair and not all(parse(value).op == "column" for value in values):
            raise Refused("a sheet gives a preference as 0, 0.5 or 1, so the value beside a proxy must be one column")
        return shown


class Outputs:
    """A user's own files, opened before anything is drawn so that a mistake in them records nothing."""

    def __init__(
        self,
        plan: Plan,
        table: Table | None,
        arms: Mapping[str, Table],
        side: Table | None,
        show: Sequence[str],
        progress: Progress,
    ) -> None:
        self.plan, self.shown = plan, Shown.of(plan, show)
        asked = [*self.shown.shared, *self.shown.own.values()]
        self.finder, self.parts = read_with_columns(plan, asked, table, arms, side, progress)
        for part in self.parts:
            self._texts(part.where(np.arange(len(part)) == 0))
            self._require_named_aright(part)
        self._require_blind()
        fields = {name: field for name, field in stored_fields(plan).items() if name in proxy_columns(plan)}
        self.scores = self.finder.columns(self.parts, fields, (source for _, source in expressions(plan)))

    def _require_blind(self) -> None:
        """Whatever it is called, a column that holds the arms' names, or one text for each arm, tells them."""
        names = {fold(name): 1.0 for key, arm in self.plan.arms.items() for name in (key, arm.name)}
        for name in self.shown.shared:
            held: dict[str, set[str | None]] = {}
            for part in self.parts:
                held.setdefault(part.arm, set()).update(pc.unique(self._cells(part, name).text).to_pylist())
            texts = set().union(*held.values())
            is_fixed = all(len(one) == 1 for one in held.values()) and len(texts) > 1
            if is_fixed or all(fold(text or "") in names for text in texts):
                raise Refused(f"the column {name!r} gives away the arm, so the sheet cannot show it")

    def _require_named_aright(self, part: ArmPart) -> None:
        """An answer that is taken for the other arm's turns its label round."""
        plan, first = self.plan, None
        if plan.design == "preference":
            pair = sides.side_columns(plan, part.sheet)
            words = sides.arm_words(plan, part.arm)
            first = sides.looked_up(part.cells(pair[0]), words) if pair else sides.showing(plan, part).challenger_first
        for key, name in self.shown.own.items():
            said = set(re.split(r"[\W_]+", fold(name)))
            arms = {
                arm for arm in (BASELINE, part.arm) if said & sides.names_of(plan, arm) - {*sides.FIRST, *sides.SECOND}
            }
            places = {place for place, its in zip(PLACES, (sides.FIRST, sides.SECOND), strict=True) if said & set(its)}
            if key in PLACES:
                is_wrong = places == set(PLACES) - {key}
            elif key not in (BASELINE, part.arm):
                continue
            elif arms or first is None or len(places) != 1:
                is_wrong = bool(arms) and key not in arms
            else:
                is_wrong = bool((first != ((key == BASELINE) != (PLACES[0] in places))).any())
            if is_wrong or (key in PLACES and arms and not places):
                raise Refused(f"{part.sheet.name}: by its name, {name!r} is not always the {key} answer; {_NAMING}")

    def require_same_arms(self, sources: Sequence[Source]) -> None:
        """The scores cannot show that files were swapped where the judge rates both arms alike."""
        for part in (part for part in self.parts if part.sheet.digest):
            scored_as = {str(source.arm) for source in sources if source.digest == part.sheet.digest and source.arm}
            if scored_as and part.arm not in scored_as:
                raise Refused(f"{part.sheet.name}: it was given for {part.arm}, but scored as {listing(scored_as)}")

    def sheet(self, outputs: Sequence[ToLabel], arm_keys: ArmKeys) -> list[SheetRow]:
        """A row for each output, or each pair. A case's rows lie together, in an order that does not tell the arms."""
        is_pair = self.plan.design == "preference"
        ids = from_strings(sorted({one.id for one in outputs}))
        given: dict[tuple[str, str], list[_Output]] = {}
        for part, scores in zip(self.parts, self.scores, strict=True):
            inside = to_mask(pc.is_in(part.ids, ids))
            some = part.where(inside)
            for at, id, repeat, text in zip(
                np.flatnonzero(inside).tolist(),
                some.ids.to_pylist(),
                self._repeats(some),
                self._texts(some),
                strict=True,
            ):
                given.setdefault((part.arm, id), []).append(
                    _Output(repeat, score_marks(self.plan, scores, at, id), text)
                )
        wanted: dict[tuple[str, str, str | None], list[ToLabel]] = {}
        for one in outputs:
            wanted.setdefault((one.arm, one.id, None if is_pair else one.repeat), []).append(one)
        numbers = {id: str(at) for at, id in enumerate(sorted(ids.to_pylist(), key=id_of), 1)}
        rows = []
        for (arm, id, repeat), scored in wanted.items():
            held = [output for output in given.get((arm, id), ()) if repeat in (None, output.repeat)]
            one, row = scored[0], self._as_scored(scored, held)
            item = item_of(arm_keys[one.arm][0], one)
            if is_pair and shows_challenger_first(item):
                row = row | dict(zip(PLACES, (row[place] for place in reversed(PLACES)), strict=True))
            rows.append({ITEM: item, CASE: numbers[one.id], **row, **dict.fromkeys(sorted(label_columns(self.plan)))})
        return sorted(rows, key=lambda row: (int(str(row[CASE])), str(row[ITEM])))

    def _as_scored(self, scored: Sequence[ToLabel], held: Sequence[_Output]) -> SheetRow:
        """The texts of a drawn output, or of a pair in any of its orders, from a row with the scores on record."""
        files, case = f"the files given for {scored[0].arm}", repr(scored[0].id[:80])
        if not held:
            raise Refused(f"{files} lack the drawn case {case}; give all that were scored")
        same = [output for output in held if any(one.marks.items() <= output.marks.items() for one in scored)]
        if not same:
            raise Refused(
                f"{files} have another score for the case {case} than the one on record, so they are another arm's or "
                "another run's; give those that were scored. The draw is kept"
            )
        pairs = {tuple(map(output.texts.get, PLACES)) for output in held if self.plan.design == "preference"}
        if any(pair[::-1] in pairs - {pair} for pair in pairs):
            raise Refused(f"the two answers of the case {case} change places between its rows; {_NAMING}")
        return same[-1].texts

    def _cells(self, part: ArmPart, name: str, stand_in: str | None = None) -> Cells:
        return ColumnFinder.cells(self.finder, part, Field(name, "text"), stand_in)

    def _column(self, part: ArmPart, name: str, stand_in: str | None = None) -> list[str | None]:
        return list(self._cells(part, name, stand_in).text.to_pylist())

    def _repeats(self, part: ArmPart) -> Sequence[str | None]:
        if self.plan.evidence.repeat or REPEAT in part.sheet.columns:
            return self._column(part, self.plan.evidence.repeat or REPEAT, REPEAT)
        # Beside a log that numbers its repeats, a file that does not holds the first.
        return ["1"] * len(part)

    def _texts(self, part: ArmPart) -> list[SheetRow]:
        """For a pair, the baseline's answer is first."""
        taken, own = {ITEM, CASE, *([OUTPUT, *PLACES] if self.shown.own else [])}, self.shown.own
        found = {"shown " * (fold(name) in taken) + name: self._column(part, name) for name in self.shown.shared}
        if PLACES[0] in own:
            if (is_turned := sides.showing(self.plan, part).challenger_first) is None:
                raise Refused(f"{part.sheet.name}: nothing says whose answer is first; set evidence.first in the plan")
            first, second = (np.array(self._column(part, own[place]), object) for place in PLACES)
            found["first"], found["second"] = (
                np.where(is_turned, *two).tolist() for two in [(second, first), (first, second)]
            )
        elif self.plan.design == "preference":
            found["first"], found["second"] = (self._column(part, own[key]) for key in (BASELINE, part.arm))
        elif own:
            found[OUTPUT] = self._column(part, own[part.arm]) if part.arm in own else [None] * len(part)
        return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
