"""Preferences: the baseline as a tie with itself, and equal weight for the two orders in which answers are shown."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onrecord_schemas.packet import Check
from onrecord_schemas.phrases import BY_ORDER
from onrecord_schemas.plan import BASELINE, TIE, Bound, Metric, Plan
from onrecord_schemas.words import count, number
from onrecord_workers.evidence import ORDER, Codes, Numbers, Text
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.checks import check
from onrecord_workers.methods.evaluation.comparison import in_segment
from onrecord_workers.methods.evaluation.dataset import Answer
from onrecord_workers.methods.evaluation.labels import NO_CASES, Mask
from onrecord_workers.methods.evaluation.layout import Layout
from onrecord_workers.methods.evaluation.measures import Measure, RowValues


class Orders(NamedTuple):
    """For each order, a row of what each case gives it. A case counts once, so one in both orders gives each half."""

    names: list[str]
    weights: Numbers
    totals: Numbers
    # The cases that the metric counts, whether or not their order is known.
    counted: Mask

    def within(self, cases: Mask) -> "Orders":
        return Orders(self.names, self.weights * cases, self.totals * cases, self.counted & cases)

    @property
    def sizes(self) -> list[float]:
        return [float(size) for size in self.weights.sum(axis=1)]

    @property
    def gap(self) -> float | None:
        """How much higher the metric is in the first of the two orders."""
        if not all(sizes := self.sizes):
            return None
        return float(self.totals[0].sum() / sizes[0] - self.totals[1].sum() / sizes[1])

    @property
    def excess(self) -> float:
        """By how much the first order's share of the cases is above a half."""
        first, second = self.sizes
        return (first - second) / (2 * max(1, int(self.counted.sum())))


def tie(layout: Layout, metric: str) -> Measure:
    """The baseline has no results of its own. Against itself it ties every case, and has none of any other metric."""
    frame, value = layout.frames[BASELINE], TIE if metric == layout.plan.primary.metric else 0.0
    rows, cases = len(frame.slots), len(frame.cases)
    every, none = np.ones(rows, bool), np.zeros(rows, bool)
    by_row = RowValues(np.full(rows, value), None, None, every, none, none, none, none, none)
    return Measure(by_row, np.full(cases, value), None, None, np.ones(cases, bool), np.zeros(cases), (0.0, 1.0), 0)


def bounded(plan: Plan, name: str) -> Metric:
    """The plan's metric. A win rate lies between 0 and 1, whether or not the plan says so."""
    is_win_rate = plan.design == "preference" and name == plan.primary.metric
    return replace(plan.metrics[name], range=(0.0, 1.0)) if is_win_rate else plan.metrics[name]


def is_balanced_by_order(metric: Metric) -> bool:
    return metric.summary == metric.repeats == "mean" and not metric.per


def orders_of(layout: Layout, arm: str, rows: RowValues) -> Orders | None:
    """None if no row says in which order it was shown. A stand-in for a missing judgement belongs to neither order."""
    frame = layout.frames[arm]
    column = frame.rows.columns.get(ORDER)
    judged = rows.counted & ~rows.filled
    if not isinstance(column, Text) or not len(used := np.unique(column.codes[judged & (column.codes >= 0)])):
        return None
    counts = frame.total(rows.counted)
    repeats = np.maximum(counts, 1)
    masks = [judged & (column.codes == code) for code in used] + [np.zeros(len(judged), bool)] * (len(used) < 2)
    return Orders(
        [column.labels[int(code)] for code in used],
        np.array([frame.total(mask) / repeats for mask in masks]),
        np.array([frame.total(rows.values * mask) / repeats for mask in masks]),
        counts > 0,
    )


def _parts(layout: Layout, arm: str, bound: Bound, mix: Mapping[str, float]) -> Iterator[tuple[float, Mask]]:
    """The cases of each part that a bound's mean gives a fixed share."""
    shares: list[tuple[str | None, float]] = [*sorted(mix.items())] or [(bound.segment, 1.0)]
    total = sum(share for _, share in shares)
    for segment, share in shares:
        if share:
            yield share / total, in_segment(layout, segment)[layout.frames[arm].cases]


def balanced(
    answer: Answer, layout: Layout, arm: str, rows: RowValues, bound: Bound, mix: Mapping[str, float]
) -> Answer:
    """The reading as if both orders had been shown equally often, with the precision that the rarer one allows."""
    plan, found = layout.plan, answer.estimate._replace(baseline=None)
    orders = orders_of(layout, arm, rows)
    metric = bounded(plan, bound.metric)
    if orders is None or len(orders.names) != 2 or found.estimate is None or not is_balanced_by_order(metric):
        return answer._replace(estimate=found)
    # With a proxy, the estimate is about the rows that have no label too.
    shown = orders_of(layout, arm, rows._replace(counted=rows.counted | rows.missing)) if metric.proxy else orders
    lean = excess = 0.0
    for share, cases in _parts(layout, arm, bound, mix):
        gap, its_excess = orders.within(cases).gap, (shown or orders).within(cases).excess
        lean += share * its_excess * (gap if gap is not None else orders.gap or 0.0)
        excess += share * its_excess
    if not (lean or excess):
        return answer._replace(estimate=found)
    widening = 1 / math.sqrt(1 - 4 * excess * excess) if abs(excess) < 0.5 else math.inf
    floor, ceiling = metric.range or (-math.inf, math.inf)
    centre = found.estimate - lean
    estimate, low, high = (
        None
        if end is None
        else min(ceiling, max(floor, centre + ((end - found.estimate) * widening if end != found.estimate else 0)))
        for end in (found.estimate, found.low, found.high)
    )
    return answer._replace(estimate=found._replace(challenger=estimate, estimate=estimate, low=low, high=high).finite())


def check_position(layout: Layout, measure: Callable[[str, str], Measure]) -> dict[str, Check]:
    """Where one order is absent, or rarer than chance allows, a liking for a position would pass for a result."""
    if layout.plan.design != "preference":
        return {}
    plan, problems, owed, is_known = layout.plan, list[str](), [NO_CASES], False
    for arm in sorted(plan.arms.keys() - {BASELINE}):
        for bound in (one for one in plan.bounds.values() if is_balanced_by_order(plan.metrics[one.metric])):
            rows = measure(bound.metric, arm).rows
            if (orders := orders_of(layout, arm, rows)) is None:
                continue
            is_known = True
            for _, cases in _parts(layout, arm, bound, plan.weights_of(bound)):
                if problem := _imbalance(orders, cases, plan.evidence.srm_alpha):
                    problems.append(f"{bound.metric} in {arm} {problem}")
                    owed.append(_in_one_order(layout, arm, orders.within(cases)))
    return (
        {"position": check(list(dict.fromkeys(problems)), layout.ids, np.unique(np.concatenate(owed)))}
        if is_known
        else {}
    )


def _imbalance(orders: Orders, cases: Mask, level: float) -> str | None:
    if len(orders.names) > 2:
        return f"has {len(orders.names)} names for the two orders; spell them alike in every run"
    cure = "so a judge that favours a position would decide it; judge the pairs in the other order too"
    if len(orders.names) < 2:
        return f"was judged in one order only ({orders.names[0]}), {cure}"
    sizes = [round(size) for size in orders.within(cases).sizes]
    if sum(sizes) and stats.sample_ratio_p(sizes, [1, 1]) < level:
        split = ", ".join(f"{name}: {count(size, 'case')}" for name, size in zip(orders.names, sizes, strict=True))
        return f"was judged more in one order than the other ({split}), {cure}"
    return None


def _in_one_order(layout: Layout, arm: str, orders: Orders) -> Codes:
    cases: Codes = layout.frames[arm].cases[(orders.weights > 0).sum(axis=0) == 1]
    return cases


def without_position(layout: Layout, arm: str, rows: RowValues) -> RowValues:
    """Each row less the mean of its order, so that a second order does not look like the rebound of a retry."""
    column = layout.frames[arm].rows.columns.get(ORDER)
    if not isinstance(column, Text):
        return rows
    means = np.bincount(column.codes + 1, rows.values) / np.maximum(np.bincount(column.codes + 1, rows.counted), 1)
    return rows._replace(values=rows.values - means[column.codes + 1])


def position_caveats(layout: Layout, arm: str, rows: RowValues) -> Iterator[str]:
    orders = orders_of(layout, arm, rows)
    if orders is None or len(orders.names) != 2:
        yield "nothing says which answer was shown first, so a judge's liking for a position was not checked"
        return
    rates = (
        f"{number(float(total / size))} ({name})"
        for name, total, size in zip(orders.names, orders.totals.sum(axis=1), orders.sizes, strict=True)
    )
    whose = "the judge's" if layout.plan.metrics[layout.plan.primary.metric].proxy else "the"
    stated = f"{whose} win rate was {' and '.join(rates)}"
    yield f"{stated}; {BY_ORDER}"
