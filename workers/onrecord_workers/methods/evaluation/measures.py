"""One metric in one arm: from its rows to a value for each case."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onrecord_schemas.plan import PICKS, Metric, passes_of
from onrecord_schemas.plan.columns import label_columns
from onrecord_schemas.plan.expression import columns, parse
from onrecord_workers.evidence import RUNS, UNMEASURED, Numbers, Text
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.expressions import Scope, numbers
from onrecord_workers.methods.evaluation.labels import Mask
from onrecord_workers.methods.evaluation.layout import Frame, Layout
from onrecord_workers.methods.evaluation.repeats import incomplete, picked, rounds_of, runs_and_repeats

# Beyond this a value's cube overflows, so it is as unusable as an infinity.
LARGEST = 1e90


class RowValues(NamedTuple):
    """Each row is `counted`, `missing` or outside the population. Numbers are 0 in a row that is not counted."""

    values: Numbers
    per: Numbers | None
    covariate: Numbers | None
    counted: Mask
    missing: Mask
    # In the population and above zero, even if something else in the row is missing.
    positive: Mask
    # Counted, but with a value that the metric cannot take.
    impossible: Mask
    # Missing, but counted with the plan's stand-in.
    filled: Mask
    # Lowered by the metric's cap.
    lowered: Mask


class Measure(NamedTuple):
    """A value for each case of a frame; 0 where the case is not `counted`."""

    rows: RowValues
    values: Numbers
    per: Numbers | None
    covariate: Numbers | None
    counted: Mask
    # The share of each case's rows that are missing: 1 for a case that is absent.
    lost: Numbers
    # The least and the most that a case's value can be, where that is known.
    limits: tuple[float, float] | None
    # How many values the metric's cap lowered.
    capped: int
    # The proxy, for a metric that has one. The fields above then count only the labelled cases.
    judged: "Measure | None" = None

    @property
    def scored(self) -> "Measure":
        """What every case should have: the proxy, or else the metric itself."""
        return self.judged or self


def measure(metric: Metric, layout: Layout, arm: str, only: Mask | None = None) -> Measure:
    """`only` narrows the population to some rows."""
    if metric.proxy:
        return _labelled(metric, metric.proxy, layout, arm, only)
    frame, scope = layout.frames[arm], layout.scope(arm)
    rows = _row_values(metric, scope, only)
    limits = None if rows.impossible.any() else metric.range
    capped = 0
    if metric.cap is not None:
        values, capped = _capped(metric, metric.cap, frame, rows.values)
        rows = rows._replace(values=values, lowered=values != rows.values)
        limits = limits and (limits[0], min(limits[1], metric.cap))
    if frame.plain and metric.repeats in ("mean", "sum"):
        lost = frame.total(rows.missing) if rows.missing.any() else np.broadcast_to(0.0, scope.rows)
        return Measure(rows, rows.values, rows.per, rows.covariate, rows.counted, lost, limits, capped)
    rounds = rounds_of(layout, arm) if metric.repeats in PICKS else None
    gaps = rows.missing if rounds is None else incomplete(rounds, rows.missing)
    counted, missing = frame.total(rows.counted & ~gaps), frame.total(gaps)
    lost = np.where(frame.counts > 0, missing / np.maximum(frame.counts, 1), 1.0)
    # A sum, or a ratio of sums, takes 0 from a repeat outside the population; a mean passes over it.
    repeats = np.maximum(frame.counts - missing if metric.summary == "sum" or metric.per else counted, 1)
    if metric.repeats == "sum":
        repeats, limits = _runs_per_case(frame), None
    elif rows.per is None and is_binary(rows.values):
        limits = limits or (0.0, 1.0)
    values = frame.total(rows.values) / repeats
    if rounds is not None:
        values = picked(metric.repeats, frame, rounds, rows.values, rows.counted & ~gaps)
    elif rule := passes_of(metric.repeats):
        passes = frame.total(rows.values == 1)
        if metric.repeats.startswith("at-least"):
            values = stats.at_least_k_of_n(passes, counted, *rule)
        else:
            values = (stats.pass_at_k if metric.repeats.startswith("pass@") else stats.all_of_k)(
                passes, counted, rule[1]
            )
        too_few = np.isnan(values)
        lost[too_few & (counted > 0)] = 1.0
        values, counted = np.where(too_few, 0.0, values), np.where(too_few, 0.0, counted)
    per = None if rows.per is None else frame.total(rows.per) / repeats
    covariate = None if rows.covariate is None else frame.total(rows.covariate) / repeats
    return Measure(rows, values, per, covariate, counted > 0, lost, limits, capped)


def _labelled(metric: Metric, proxy: str, layout: Layout, arm: str, only: Mask | None) -> Measure:
    """A case counts once all of its repeats are labelled. A preference's repeats show one pair, so one will do."""
    frame, repeats = layout.frames[arm], "sum" if metric.repeats == "sum" else "mean"
    judged = measure(replace(metric, value=proxy, proxy=None, range=None, cap=None, repeats=repeats), layout, arm, only)
    given = judged.rows.counted.copy()
    for column in map(frame.rows.columns.get, columns(metric.value) & label_columns(layout.plan)):
        given &= column is not None and (column.codes >= 0 if isinstance(column, Text) else ~np.isnan(column))
    labels = measure(replace(metric, proxy=None, missing="drop"), layout, arm, given)
    is_whole = frame.total(labels.rows.counted) == frame.total(judged.rows.counted)
    counted = labels.counted & (is_whole | (layout.plan.design == "preference"))
    missing = judged.rows.missing | (judged.rows.counted & ~labels.rows.counted)
    return labels._replace(
        rows=labels.rows._replace(missing=missing, filled=judged.rows.filled),
        values=labels.values * counted,
        per=None if judged.per is None else judged.per * counted,
        counted=counted,
        lost=judged.lost,
        judged=judged,
    )


def _capped(metric: Metric, cap: float, frame: Frame, values: Numbers) -> tuple[Numbers, int]:
    """Where a case's rows are added up, it is each run's total that is capped, and its rows shrink in proportion."""
    if metric.repeats != "sum" or frame.plain:
        return np.minimum(values, cap), int(np.count_nonzero(values > cap))
    runs, _ = runs_and_repeats(frame)
    groups = frame.slots.astype(np.int64) * (runs.max(initial=0) + 1) + runs
    totals = np.bincount(groups, values)
    return values * (cap / np.maximum(totals, cap))[groups], int(np.count_nonzero(totals > cap))


def _runs_per_case(frame: Frame) -> Numbers:
    """A case's total is taken within each run, so that running it again does not double it."""
    runs = frame.rows.columns.get(RUNS)
    if not isinstance(runs, np.ndarray):
        return np.ones(len(frame.cases))
    return np.maximum(frame.total(runs) / np.maximum(frame.counts, 1), 1)


def is_binary(values: Numbers) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _row_values(metric: Metric, scope: Scope, only: Mask | None) -> RowValues:
    values = numbers(parse(metric.value), scope)
    where, per, covariate = (
        numbers(parse(source), scope) if source else None for source in (metric.where, metric.per, metric.covariate)
    )
    inside = np.ones(scope.rows, bool) if where is None else where != 0
    if only is not None:
        inside &= only
    filled = np.zeros(scope.rows, bool)
    if not isinstance(metric.missing, str):
        filled = np.isnan(values) & inside
        if isinstance(unmeasured := scope.columns.get(UNMEASURED), np.ndarray):
            filled &= unmeasured != 1
        values = np.where(filled, metric.missing, values)
        # A failed sample says nothing of its population either, and must not leave the denominator for that.
        where = None if where is None else np.where(filled, 1.0, where)
        covariate = None if covariate is None else np.where(np.isnan(covariate), metric.missing, covariate)
    counted = inside.copy()
    for part in (values, where, per, covariate):
        if part is not None:
            counted &= np.abs(part) < LARGEST
    positive = (values > 0) if where is None else (values > 0) & (np.abs(where) > 0)
    impossible = np.zeros(scope.rows, bool) if per is None else per < 0
    if metric.range:
        impossible |= (values < metric.range[0]) | (values > metric.range[1])
    if passes_of(metric.repeats):
        impossible |= (values != 0) & (values != 1)
    if not counted.all():
        values = np.where(counted, values, 0.0)
        per, covariate = (None if part is None else np.where(counted, part, 0.0) for part in (per, covariate))
    missing, lowered = inside & ~counted, np.broadcast_to(False, scope.rows)
    return RowValues(values, per, covariate, counted, missing, positive, impossible & counted, filled, lowered)
