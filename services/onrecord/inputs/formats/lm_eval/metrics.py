"""What a document logs for a metric is the input of the task's aggregation, and only sometimes a score."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs.arrays import from_strings, to_mask, to_numpy
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.formats.lm_eval.results import Results
from onrecord.inputs.sheet import Sheet

SHARES = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
LOWER_IS_BETTER = ("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte", "brier_score", "ter")
# For a metric that names no aggregation. Any other of the tool's own has the aggregation of the same name.
USUAL_AGGREGATIONS = dict.fromkeys(SHARES, "mean") | dict.fromkeys(
    ("word_perplexity", "byte_perplexity"), "weighted_perplexity"
)


@dataclass(frozen=True)
class Aggregation:
    """`terms` gives a document's value, and its denominator if the figure is a ratio of sums."""

    terms: Callable[[Any], tuple[float, ...]] | None = None
    is_ratio: bool = False
    # The tool's figure is e to the power of ours.
    is_logarithm: bool = False
    summary: str = "mean"
    # It is taken for a custom function only where it gives the tool's figure.
    is_guess: bool = False


def _brier(item: Any) -> tuple[float]:
    gold, text = item
    chances = text.strip("[]").split() if isinstance(text, str) else text
    return (sum((float(chance) - (choice == gold)) ** 2 for choice, chance in enumerate(chances)),)


def _f1(item: Any) -> tuple[float, float]:
    gold, predicted = map([0, 1].index, map(int, item))
    return 2 * gold * predicted, gold + predicted


def _share_of_checks(checks: Any) -> tuple[float, float]:
    return sum(map([False, True].index, checks)), len(checks)


AGGREGATIONS = {
    "mean": Aggregation(),
    "nanmean": Aggregation(),
    "median": Aggregation(summary="median"),
    "perplexity": Aggregation(lambda likelihood: (-likelihood,), is_logarithm=True),
    "weighted_perplexity": Aggregation(lambda item: (-item[0], item[1]), is_ratio=True, is_logarithm=True),
    "bits_per_byte": Aggregation(lambda item: (-item[0] / math.log(2), item[1]), is_ratio=True),
    "brier_score": Aggregation(_brier),
    "f1": Aggregation(_f1, is_ratio=True),
}


@dataclass(frozen=True)
class LoggedMetric:
    """`aggregation` is None where no figure can be had from the documents' values."""

    name: str
    aggregation: Aggregation | None
    higher_is_better: bool | None
    # The task names its aggregation, so a mean cannot be assumed.
    is_declared: bool = False
    is_share: bool = False

    @property
    def column(self) -> str:
        return f"log_{self.name}" if self.aggregation and self.aggregation.is_logarithm else self.name

    @property
    def per(self) -> str | None:
        return f"{self.name}_denominator" if self.aggregation and self.aggregation.is_ratio else None

    @property
    def columns(self) -> list[str]:
        return [self.column, self.per] if self.per else [self.column]

    @property
    def is_plain(self) -> bool:
        return self.aggregation is not None and self.aggregation.terms is None

    @property
    def is_median(self) -> bool:
        return self.aggregation == AGGREGATIONS["median"]

    @property
    def is_guess(self) -> bool:
        return self.aggregation is not None and self.aggregation.is_guess

    def convert(self, record: dict[str, Any]) -> None:
        """Puts the document's terms in their columns. Text or a list where a number belongs is left to be refused."""
        logged = record.get(self.name)
        if self.aggregation and self.aggregation.terms and logged is not None:
            try:
                terms: tuple[Any, ...] = tuple(map(float, self.aggregation.terms(logged)))
            except (TypeError, ValueError, LookupError, OverflowError):
                terms = (logged, None)
            record.update(zip(self.columns, terms, strict=False))
        if self.name != self.column or not self.aggregation:
            record[self.name] = logged if isinstance(logged, int | float) else None

    def headline(self, figures: Mapping[str, float]) -> float | None:
        figure = figures.get(self.name) if self.aggregation and not self.is_median else None
        if figure is None or self.column == self.name:
            return figure
        return math.log(figure) if figure > 0 else None

    def checked(self, sheet: Sheet, figures: Mapping[str, Mapping[str, float]]) -> "LoggedMetric":
        """Gives up a guess that does not come to each of the tool's `figures` for the sheet's rows, by filter."""
        if not self.is_guess or self.column not in sheet.columns:
            return self
        stated = {filter: some[self.name] for filter, some in figures.items() if self.name in some}
        agrees = all(math.isclose(self._mean(sheet, filter), stated[filter], rel_tol=1e-6) for filter in stated)
        return self if agrees and (stated or not self.is_declared) else replace(self, aggregation=None)

    def _mean(self, sheet: Sheet, filter: str) -> float:
        columns = [sheet.columns[name] for name in self.columns]
        if any(pa.types.is_string(column.type) for column in columns):
            return math.nan
        values, *per = (to_numpy(column, np.float64, math.nan) for column in columns)
        counted = np.isfinite(values)
        if sheet.scoring_column:
            counted &= to_mask(pc.equal(sheet.columns["filter"].cast(pa.string()), from_strings([filter])[0]))
        return float(values[counted].sum() / ((per[0][counted] if per else counted).sum() or math.nan))

    def facts(self) -> dict[str, ColumnFacts]:
        if self.name == "bypass":
            return {self.name: ColumnFacts(refusal="lm-eval scored nothing, as the run used --predict_only")}
        if not self.aggregation:
            refusal = "lm-eval computes it over the whole task, and it is no mean of the documents' values"
            return {self.name: ColumnFacts(self.higher_is_better, refusal=refusal)}
        own = ColumnFacts(
            self.higher_is_better,
            range=(0.0, 1.0) if self.is_share else None,
            summary=self.aggregation.summary,
            per=self.per,
            blank_because="lm-eval did not score them on it",
        )
        if self.column == self.name:
            return {self.name: own}
        refusal = f"its values are log-likelihoods; compare {self.column}, the logarithm of lm-eval's figure"
        return {self.column: own, self.name: ColumnFacts(refusal=refusal)}


def logged_metric(name: str, example: object, task: str, results: Results) -> LoggedMetric:
    """`example` is what the first document logs for it."""
    declared = results.task(task).declared(name)
    stated = (results.higher_is_better.get(task) or {}).get(name, declared.get("higher_is_better"))
    usual = True if name in SHARES else False if name in LOWER_IS_BETTER else None
    aggregation = _aggregation(name, declared.get("aggregation"), example)
    if name == "perplexity" and aggregation == Aggregation() and isinstance(example, float) and example < 0:
        # This is a mean of log-likelihoods, though lm-eval gives it the direction of a perplexity.
        stated = True
    direction = stated if isinstance(stated, bool) else usual
    # A task that scores its own documents may give a percentage under a usual name.
    is_share = name in SHARES and task in results.configs and not results.task(task).process_results
    return LoggedMetric(name, aggregation, direction, "aggregation" in declared, is_share)


def _aggregation(name: str, declared: object, example: object) -> Aggregation | None:
    is_number = example is None or isinstance(example, int | float)
    if name == "bypass":
        return None
    if declared is None and (name in ("perplexity", *SHARES) or not is_number):
        declared = USUAL_AGGREGATIONS.get(name, name)
    if (known := AGGREGATIONS.get(str(declared))) and (is_number or known.terms):
        return known
    if is_number:
        return Aggregation(lambda value: (value,), is_guess=True)
    if isinstance(example, list) and all(isinstance(check, bool) for check in example):
        return Aggregation(_share_of_checks, is_ratio=True, is_guess=True)
    return None
