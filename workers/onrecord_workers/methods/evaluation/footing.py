"""What a reading of the rule rests on: a small sample, few clusters, and cases that were not seen."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

from onrecord_schemas import bars
from onrecord_schemas.packet import Packet, Reading, RuleReading, SmallSample
from onrecord_schemas.phrases import COLLAPSE, NEW_CLUSTERS
from onrecord_schemas.plan import BASELINE, Bound, Plan
from onrecord_schemas.small_samples import enough_units, hidden_rate
from onrecord_schemas.words import count, number
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.dataset import Answer, Dataset
from onrecord_workers.methods.stats.critical import critical

# A cost with no range collapses to this many times its mean.
SPIKE_TIMES = 5


class Collapse(NamedTuple):
    """One case in which an arm's score moves from its mean, and so pulls the estimate towards the nearest bar."""

    bar: float
    in_challenger: bool
    mean: float
    to: float


def footing(dataset: Dataset, bound: Bound, arm: str, answer: Answer) -> dict[str, Any]:
    """The fields that a `RuleReading` adds, for a bound that is judged by its interval."""
    if not dataset.edition.shows_footing or answer.estimate.estimate is None:
        return {}
    small = None
    if units := answer.estimate.small_units:
        bare = _without_floor(dataset).read(bound, arm).estimate
        small = SmallSample(units=units, enough=enough_units(dataset.alpha), low=bare.low, high=bare.high)
    is_mean = dataset.plan.metrics[bound.metric].summary in ("mean", "sum") and bound.across == "pooled"
    is_continuous = is_mean and not dataset.is_pass_fail(bound, arm)
    return {
        "small_sample": small,
        "collapses_to_overturn": _collapses(dataset, bound, arm, answer, small) if is_continuous else None,
        "same_clusters": _same_clusters(dataset, bound, arm),
    }


def _without_floor(dataset: Dataset) -> Dataset:
    other = dataset.afresh() if isinstance(dataset, CaseDataset) else copy(dataset)
    other.edition = dataset.edition._replace(allowances=stats.WITHOUT_FLOOR)
    return other


def _same_clusters(dataset: Dataset, bound: Bound, arm: str) -> Reading | None:
    """Where clusters are assigned to arms, the same clusters cannot be compared."""
    if not isinstance(dataset, CaseDataset) or not dataset.layout.clusters or not dataset.layout.paired:
        return None
    if len(dataset.layout.units(dataset.cases(bound, arm).all_cases)) >= enough_units(dataset.alpha):
        return None
    other = dataset.afresh()
    other.layout = copy(dataset.layout)
    other.layout.clusters = None
    return other.read(bound, arm).reading


def _collapse(plan: Plan, bound: Bound, reading: Reading) -> Collapse:
    """A result in the challenger's favour is undone by its own collapse, and one against it by the baseline's."""
    estimate = reading.estimate or 0.0
    bar = min(bound.bars, key=lambda one: abs(one - estimate))
    side = 1 if bar > estimate else -1
    in_challenger = bound.compare == "challenger" or side != bound.direction
    mean, side = ((reading.challenger or 0.0), side) if in_challenger else ((reading.baseline or 0.0), -side)
    metric = plan.metrics[bound.metric]
    if metric.summary == "sum":
        mean /= reading.n
    ends = (0.0, 1.0) if plan.design == "preference" and bound.metric == plan.primary.metric else metric.range
    if ends and not metric.per and metric.repeats != "sum":
        return Collapse(bar, in_challenger, mean, ends[side > 0])
    return Collapse(bar, in_challenger, mean, SPIKE_TIMES * mean if side * mean > 0 else 0.0)


def _collapses(dataset: Dataset, bound: Bound, arm: str, answer: Answer, small: SmallSample | None) -> int | None:
    """Each moves the estimate, and together they widen the interval as a count of that many rare events would."""
    plan, found, reading = dataset.plan, answer.estimate, answer.reading
    if not bound.bars or found.estimate is None:
        return None
    collapse = _collapse(plan, bound, reading)
    end, bare_end = (one.low if collapse.bar < found.estimate else one.high for one in (reading, small or reading))
    gap = abs(collapse.bar - found.estimate)
    if end is None or bare_end is None or abs(end - found.estimate) >= gap:
        return 0
    cases = found.n_eff * found.deff if found.n_eff and found.deff else answer.n
    if plan.design == "randomized" and bound.compare != "challenger":
        shares = plan.arms[BASELINE].share, plan.arms[arm].share
        cases *= shares[collapse.in_challenger] / sum(shares)
    step = abs(collapse.to - collapse.mean) / (1 if plan.metrics[bound.metric].summary == "sum" else cases)
    if bound.compare == "ratio":
        step *= abs((1 if collapse.in_challenger else found.estimate) / (found.baseline or math.inf))
    z, margin, bare_margin = critical(dataset.alpha), abs(end - found.estimate), abs(bare_end - found.estimate)

    def overturns(many: int) -> bool:
        spread = step * (z * math.sqrt(many + z * z / 4) + z * z / 2)
        return many * step + max(margin, math.hypot(bare_margin, spread)) >= gap

    least = bisect_left(range(round(cases) + 1), True, lo=1, key=overturns)
    return least if least <= round(cases) else None


def footing_caveats(plan: Plan, packet: Packet) -> Iterator[str]:
    if not packet.primary:
        return
    readings: list[tuple[str, Bound, RuleReading]] = [
        (plan.primary.metric, plan.primary, packet.primary),
        *((f"guardrail {name}", plan.guardrails[name], one) for name, one in packet.guardrails.items()),
    ]
    for name, bound, reading in readings:
        is_open = bars.status(bound, reading) == "unresolved"
        if is_open and (small := reading.small_sample) and (small.low, small.high) != (reading.low, reading.high):
            yield _small_sample(plan, name, reading, small)
        if (same := reading.same_clusters) and (is_open or bound is plan.primary):
            yield from _two_questions(plan, name, reading, same)
    # A verdict against the challenger stands on its firmest breach, and any other on its weakest reading.
    decided = [one for one in readings if one[2].collapses_to_overturn]
    if packet.outcome in ("REFUTED", "DROP"):
        against = [one for one in decided if bars.status(one[1], one[2]) == "breached"]
        decided = sorted(against, key=lambda one: one[2].collapses_to_overturn or 0)[-1:]
    if decided:
        yield _overturning(plan, *min(decided, key=lambda one: one[2].collapses_to_overturn or 0))


def _small_sample(plan: Plan, name: str, reading: Reading, small: SmallSample) -> str:
    unit = "cluster" if plan.evidence.cluster else "unit" if plan.design == "randomized" else "case"
    each = " in each arm" if plan.design == "randomized" else ""
    return (
        f"the result for {name} rests on {count(round(small.units), f'independent {unit}')}{each}, too few to rule out"
        f" a collapse or spike that comes one time in {max(2, 1 / hidden_rate(small.units)):.0f}; its interval leaves"
        f" room for one until {count(small.enough, unit)}, or more at a further try"
    )


def _two_questions(plan: Plan, name: str, reading: Reading, same: Reading) -> Iterator[str]:
    if same.low is None or same.high is None:
        return
    is_known = reading.low is not None and reading.high is not None
    deciding = f"is {number(reading.low)} to {number(reading.high)}" if is_known else "is unbounded"
    yield (
        f"{NEW_CLUSTERS} {plan.evidence.cluster}, the interval of {name} {deciding}, and that decides;"
        f" for more cases from these same ones, it is {number(same.low)} to {number(same.high)}"
    )


def _overturning(plan: Plan, name: str, bound: Bound, reading: RuleReading) -> str:
    collapse = _collapse(plan, bound, reading)
    whose = "challenger" if collapse.in_challenger else "baseline"
    moves = "falls" if collapse.to < collapse.mean else "rises"
    return (
        f"about {count(reading.collapses_to_overturn or 0, 'unseen collapse')} would overturn the result for {name};"
        f" {COLLAPSE} the {whose}'s {bound.metric} {moves} to {number(collapse.to)}"
    )
