"""Guesses, where there is no plan yet, which part each column plays. It says so where several guesses fit."""

import shlex
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs.arrays import Array, from_numpy, from_strings
from onrecord.inputs.cells import Cells, filled_rows
from onrecord.inputs.sheet import ARM, ID, OWN_COLUMNS, REPEAT, Sheet, fold, listing
from onrecord_schemas.errors import Refused

ID_NAMES = ("case", "question", "item", "example", "instance", "task", "user", "userid", "unit", "uid", "qid", "uuid")
ARM_NAMES = ("arm", "variant", "variation", "treatment", "group", "model", "system", "version", "candidate", "provider")
SCORE_NAMES = ("score", "correct", "is_correct", "pass", "passed", "success", "resolved", "accuracy", "acc", "reward")
REPEAT_NAMES = ("repeat", "epoch", "trial", "seed", "sample", "attempt", "run", "rep")
SEGMENT_NAMES = ("segment", "slice", "category", "subset")
CLUSTER_NAMES = ("cluster", "cluster_id")
# Rows to a case, from which several rows are the file's layout and no accident.
MOSTLY_REPEATED = 1.5
MOST_LIKELY_ARMS = 4
SAMPLE_ROWS = 2_000


def sample_of(values: Array) -> Array:
    """The distinct values among some that are evenly spaced. Hashing all of a large file would double a run's time."""
    rows = np.linspace(0, len(values) - 1, min(len(values), SAMPLE_ROWS)).astype(np.int64)
    return pc.unique(values.take(from_numpy(rows))).drop_null()


def _varies(sheets: Sequence[Sheet], column: str) -> bool:
    having = [(sheet, found) for sheet in sheets if (found := sheet.find(column))]
    starts = [Cells(sheet, found, np.arange(min(sheet.rows, SAMPLE_ROWS))) for sheet, found in having]
    return any(
        pc.count_distinct(pa.chunked_array([cells.text for cells in some], pa.string())).as_py() > 1
        for some in (starts, [Cells(sheet, found) for sheet, found in having])
    )


class ColumnGuesser:
    """Guesses from the first of a table's sheets, since a folder's logs are alike."""

    def __init__(self, sheets: Sequence[Sheet], ambiguities: list[str] | None = None) -> None:
        self.sheets, self.sheet, self._ambiguities = sheets, sheets[0], ambiguities
        self._texts: dict[str, Array] = {}
        self.columns = [name for name in self.sheet.columns if name.strip() and name not in OWN_COLUMNS]

    def text(self, column: str) -> Array:
        if column not in self._texts:
            self._texts[column] = Cells(self.sheet, column).text
        return self._texts[column]

    def distinct(self, column: str) -> int:
        return int(pc.count_distinct(self.text(column)).as_py())

    def varying(self, columns: Iterable[str]) -> list[str]:
        """A column that holds one value throughout is a setting of the run. One row cannot show that."""
        return [name for name in columns if self.sheet.rows == 1 or _varies([self.sheet], name)]

    def named(self, names: Collection[str], but: Collection[str | None] = ()) -> list[str]:
        return [name for name in self.columns if fold(name.rpartition(".")[2]) in names and name not in but]

    def report_ambiguity(self, problem: str, option: str) -> None:
        """Refuses, unless the guess is for a plan that someone will edit."""
        problem = "; ".join([problem, *(() if self.sheet.score_columns else self.sheet.notes)])
        if self._ambiguities is None:
            raise Refused(f"{self.sheet.name}: {problem}; choose with {option}")
        self._ambiguities.append(f"{problem}; choose with {option}")

    def metric(self, candidates: Sequence[str]) -> str:
        if len(candidates) > 1:
            self.report_ambiguity(f"the metric could be any of {listing(candidates)}", "--metric")
        return self.the_only(candidates[:1], "metric", "--metric")

    def the_only(self, candidates: Sequence[str], what: str, option: str) -> str:
        if len(candidates) == 1:
            return candidates[0]
        problem = f"the {what} could be any of" if candidates else f"no column looks like the {what} among"
        raise Refused(f"{self.sheet.name}: {problem} {listing(candidates or self.columns)}; choose with {option}")

    def identify_rows(self, columns: Iterable[str | None]) -> bool:
        """Whether no two rows agree in all of these columns."""
        keys = self._keys(columns)
        return len(pc.unique(keys)) == len(keys)

    def _keys(self, columns: Iterable[str | None], rows: Array = None) -> Array:
        texts = [self.text(name) if rows is None else self.text(name).filter(rows) for name in columns if name]
        return (pc.binary_join_element_wise(*texts, from_strings(["\0"])[0]) if texts[1:] else texts[0]).drop_null()

    def arm(self) -> str | None:
        """The column that tells a long table's arms apart, if it has one."""
        if ARM in self.sheet.columns:
            return None
        several = [name for name in self.named(ARM_NAMES) if self.distinct(name) > 1]
        return self.the_only(self.named(["arm"]) or several, "arm column", "--arm-column") if several else None

    def likely_arms(self) -> list[str]:
        """Columns such as `test group`, whose names are too far from the usual ones to be taken unasked."""
        worded = (name for name in self.columns if set(fold(name).split("_")) & {*ARM_NAMES, "bucket", "condition"})
        return [name for name in worded if 1 < self.distinct(name) <= MOST_LIKELY_ARMS]

    def arm_labels(self, column: str | None) -> list[str]:
        """In a log's own order, or else sorted."""
        if not column and self.sheet.logged_arms:
            return list(dict.fromkeys(label for sheet in self.sheets for label in sheet.logged_arms))
        texts = (Cells(sheet, found).text for sheet in self.sheets if (found := sheet.find(column, ARM)))
        return sorted({label for text in texts for label in pc.unique(text).drop_null().to_pylist()})

    def likely_ids(self, arm: str | None) -> list[str]:
        suffixed = [name for name in self.columns if fold(name).endswith("_id")]
        named = dict.fromkeys(suffixed + self.named(ID_NAMES))
        return self.varying(name for name in named if name != arm and fold(name) not in CLUSTER_NAMES)

    def id(self, arm: str | None) -> str:
        if exact := self.varying(self.named(["id"], but=[name for name in self.columns if "." in name])):
            return exact[0]
        if ID in self.sheet.columns:
            return "id"
        if len(likely := self.likely_ids(arm)) == 1:
            return likely[0]
        repeats = self.named(REPEAT_NAMES)
        texts = (name for name in self.columns if name != arm and not Cells(self.sheet, name).is_numeric())
        candidates = likely or self.varying(texts)
        unique = [name for name in candidates if self.identify_rows([name, arm, *repeats])]
        return self.the_only(
            [name for name in unique if fold(name).endswith("_id")] or unique or likely, "case id", "--id"
        )

    def repeat(self, id: str, arm: str | None) -> str | None:
        column = self.sheet.find(id)
        named = self.varying(self.named(REPEAT_NAMES, but=[id, arm]))
        if REPEAT in self.sheet.columns or not column or not named or self.identify_rows([column, arm]):
            return None
        return self.the_only(named, "repeat", "--repeat")

    def report_duplicates(self, id: str, arm: str | None, metric: Collection[str]) -> None:
        """Names the columns that would tell a case's rows apart, where most cases have several."""
        if REPEAT in self.sheet.columns or self.sheet.scoring_column or not (column := self.sheet.find(id)):
            return
        keys = [column, self.sheet.find(arm, ARM)]
        ids = self.text(column)
        some = self._keys(keys, pc.is_in(ids, sample_of(ids)))
        if not len(some) or len(pc.unique(some)) * MOSTLY_REPEATED > len(some):
            return
        free = [name for name in self.columns if name not in keys and name not in metric]
        if telling := sorted((name for name in free if self.identify_rows([*keys, name])), key=self.distinct):
            self.report_ambiguity(
                f"a case has several rows, which {listing(telling, 5)} can tell apart",
                f"--repeat {shlex.quote(telling[0])} if they are repeats, or else with --where",
            )

    def grouping(self, names: Collection[str], id: str, but: Collection[str | None]) -> str | None:
        """The one column of such a name in which every case has a label."""
        rows = filled_rows(self.sheet, self.sheet.require(id, ID))
        named = self.varying(self.named(names, but))
        full = [name for name in named if not Cells(self.sheet, name, rows).text.null_count]
        return full[0] if len(full) == 1 else None

    def score(self, taken: Collection[str | None], arm: str | None, others: Sequence["ColumnGuesser"]) -> str:
        """`others` guess from the other arms' files."""
        tables = [guesser.sheets for guesser in (self, *others)]

        def is_constant(name: str) -> bool:
            return self.sheet.rows > 1 and not _varies([sheet for sheets in tables for sheet in sheets], name)

        def is_setting(name: str) -> bool:
            """Such as a temperature: it may differ between the arms, but not within one."""
            if not arm:
                return self.sheet.rows > 1 and not any(_varies(sheets, name) for sheets in tables)
            arms = self.distinct(arm)
            is_few = self.sheet.rows > arms >= len(sample_of(Cells(self.sheet, name).values))
            return is_few and len(pc.unique(self._keys([arm, name]))) <= arms

        if logged := list(dict.fromkeys(name for sheet in self.sheets for name in sheet.score_columns)):
            return self.metric(sorted(logged, key=is_constant))
        if usual := self.named(SCORE_NAMES, but=taken):
            possible, candidates = usual, [name for name in usual if not is_constant(name)]
        else:
            free = [Cells(self.sheet, name) for name in self.columns if name not in taken]
            possible = [one.name for one in free if one.values.null_count < self.sheet.rows and one.is_numeric()]
            candidates = [name for name in possible if not is_setting(name)]
        if possible and not candidates:
            raise Refused(f"{self.sheet.name}: every case has the same {listing(possible)}; choose with --metric")
        return self.metric(candidates)
