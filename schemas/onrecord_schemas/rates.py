"""Which metrics are shown as percentages."""

from collections.abc import Iterable, Iterator

from onrecord_schemas.bars import ROUNDING
from onrecord_schemas.packet import ChallengerResult, Packet
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.expression import parse


def rates_of(plan: Plan, *results: ChallengerResult | None, pass_fail: Iterable[str] = ()) -> set[str]:
    """The metrics that are known to be shares of cases. A mean that merely lies between 0 and 1 may be a cost.

    `pass_fail` names those whose columns held just 0 and 1, as a verdict's entry records. A result that was
    read with its entry has its own.
    """
    means = {name: metric for name, metric in plan.metrics.items() if metric.summary == "mean" and not metric.per}
    rates = {name for name, metric in means.items() if parse(metric.value).is_condition and metric.repeats != "sum"}
    known = list(filter(None, results))
    seen = set(pass_fail).union(*(getattr(result, "pass_fail", ()) for result in known))
    if any(_is_pass_or_fail(plan, result) for result in known):
        seen.add(plan.primary.metric)
    seen -= {name for result in known for name in _above_one(plan, result)}
    if plan.design == "preference":
        rates |= {plan.primary.metric} & means.keys()
    return rates | {name for name in seen & means.keys() if not _expects_other_values(plan, name)}


def _above_one(plan: Plan, result: ChallengerResult) -> Iterator[str]:
    readings = {"primary": result.primary, **{f"guardrails.{name}": one for name, one in result.guardrails.items()}}
    for key, bound in plan.bounds.items():
        if (one := readings.get(key)) and max(one.baseline or 0, one.challenger or 0) > 1 + ROUNDING:
            yield bound.metric


def _expects_other_values(plan: Plan, name: str) -> bool:
    """A grade or a count can happen to be 0 or 1 throughout one run."""
    metric = plan.metrics[name]
    limits = [bar for one in plan.bounds.values() if one.metric == name and one.compare != "ratio" for bar in one.bars]
    limits += [one.at_most for one in plan.tolerances.values() if one.metric == name]
    return (
        metric.repeats == "sum"
        or metric.range not in (None, (0, 1))
        or metric.cap not in (None, 1)
        or not (isinstance(metric.missing, str) or 0 <= metric.missing <= 1)
        or any(abs(limit) > 1 for limit in limits)
    )


def _is_pass_or_fail(plan: Plan, result: ChallengerResult) -> bool:
    """Only such results are given McNemar's test, or the states pass and fail by default."""
    rivals, moves = (result.rivals.values(), result.transitions) if isinstance(result, Packet) else ((), ())
    if any(one.primary and one.primary.mcnemar_p is not None for one in (result, *rivals)):
        return True
    return not plan.states and any(move.baseline in ("pass", "fail") for move in moves)
