"""Guesses, where there is no plan yet, which part each column plays. It says so where several guesses fit."""

from collections.abc import Collection, Iterable, Sequence

import pyarrow.compute as pc

from onrecord.inputs.arrays import Array, from_strings
from onrecord.inputs.cells import Cells, filled_rows
from onrecord.inputs.sheet import ARM, ID, OWN_COLUMNS, REPEAT, Sheet, fold, listing
from onrecord_schemas.errors import Refused

ID_NAMES = ("case", "question", "item", "example", "instance", "task", "user", "userid", "unit", "uid", "qid", "uuid")
ARM_NAMES = ("arm", "variant", "variation", "treatment", "group", "model", "system", "version", "candidate", "provider")
SCORE_NAMES = ("score", "correct", "is_correct", "pass", "passed", "success", "resolved", "accuracy", "acc", "reward")
REPEAT_NAMES = ("repeat", "epoch", "trial", "seed", "sample", "attempt", "run", "rep")
SEGMENT_NAMES = ("segment", "slice", "category", "subset")
CLUSTER_NAMES = ("cluster", "cluster_id")


class ColumnGuesser:
    """Guesses from the first of a table's sheets, since a folder's logs are alike."""

    def __init__(self, sheets: Sequence[Sheet], ambiguities: list[str] | None = None) -> None:
        self.sheets, self.sheet, self._ambiguities = sheets, sheets[0], ambiguities
        self.columns = [name for name in self.sheet.columns if name.strip() and name not in OWN_COLUMNS]

    def text(self, column: str) -> Array:
        return Cells(self.sheet, column).text

    def named(self, names: Collection[str], but: Collection[str | None] = ()) -> list[str]:
        return [name for name in self.columns if fold(name.rpartition(".")[2]) in names and name not in but]

    def report_ambiguity(self, problem: str, option: str) -> None:
        """Refuses, unless the guess is for a plan that someone will edit."""
        problem = "; ".join([problem, *self.sheet.notes])
        if self._ambiguities is None:
            raise Refused(f"{self.sheet.name}: {problem}; choose with {option}")
        self._ambiguities.append(problem)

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
        texts = [self.text(column) for column in columns if column]
        keys = pc.binary_join_element_wise(*texts, from_strings(["\0"])[0]).drop_null() if len(texts) > 1 else texts[0]
        return bool(len(pc.unique(keys.drop_null())) == len(keys) - keys.null_count)

    def arm(self) -> str | None:
        """The column that tells a long table's arms apart, if it has one."""
        if ARM in self.sheet.columns:
            return None
        several = [name for name in self.named(ARM_NAMES) if len(pc.unique(self.text(name)).drop_null()) > 1]
        return self.the_only(self.named(["arm"]) or several, "arm column", "--arm-column") if several else None

    def arm_labels(self, column: str | None) -> list[str]:
        """In a log's own order, or else sorted."""
        if not column and self.sheet.logged_arms:
            return list(dict.fromkeys(label for sheet in self.sheets for label in sheet.logged_arms))
        texts = (Cells(sheet, found).text for sheet in self.sheets if (found := sheet.find(column, ARM)))
        return sorted({label for text in texts for label in pc.unique(text).drop_null().to_pylist()})

    def id(self, arm: str | None) -> str:
        if exact := self.named(["id"], but=[name for name in self.columns if "." in name]):
            return exact[0]
        if ID in self.sheet.columns:
            return "id"
        suffixed = [name for name in self.columns if fold(name).endswith("_id")]
        likely = [name for name in suffixed + self.named(ID_NAMES) if name != arm and fold(name) not in CLUSTER_NAMES]
        if len(likely) == 1:
            return likely[0]
        repeats = self.named(REPEAT_NAMES)
        candidates = likely or [name for name in self.columns if not Cells(self.sheet, name).is_numeric()]
        unique = [name for name in candidates if self.identify_rows([name, arm, *repeats])]
        return self.the_only([name for name in unique if name in suffixed] or unique or likely, "case id", "--id")

    def repeat(self, id: str, arm: str | None) -> str | None:
        column = self.sheet.find(id)
        if REPEAT in self.sheet.columns or not column or not (named := self.named(REPEAT_NAMES, but=[id, arm])):
            return None
        return None if self.identify_rows([column, arm]) else self.the_only(named, "repeat", "--repeat")

    def grouping(self, names: Collection[str], id: str, but: Collection[str | None]) -> str | None:
        """The one column of such a name in which every case has a label."""
        rows = filled_rows(self.sheet, self.sheet.require(id, ID))
        full = [name for name in self.named(names, but) if not Cells(self.sheet, name, rows).text.null_count]
        return full[0] if len(full) == 1 else None

    def score(self, taken: Collection[str | None]) -> str:
        if logged := list(dict.fromkeys(name for sheet in self.sheets for name in sheet.score_columns)):
            return self.metric(logged)
        if len(usual := self.named(SCORE_NAMES, but=taken)) == 1:
            return usual[0]
        free = [Cells(self.sheet, name) for name in self.columns if name not in taken]
        numeric = (cells.name for cells in free if cells.values.null_count < self.sheet.rows and cells.is_numeric())
        return self.metric(usual or list(numeric))
