"""Which metrics are shown as percentages."""

from onrecord_schemas.packet import ChallengerResult, Packet
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.expression import parse


def rates_of(plan: Plan, *results: ChallengerResult | None) -> set[str]:
    """The metrics that are known to be shares of cases. A mean that merely lies between 0 and 1 may be a cost."""
    means = {name: metric for name, metric in plan.metrics.items() if metric.summary == "mean" and not metric.per}
    rates = {name for name, metric in means.items() if parse(metric.value).is_condition and metric.repeats != "sum"}
    if plan.design == "preference" or any(_is_pass_or_fail(plan, result) for result in results if result):
        rates |= {plan.primary.metric} & means.keys()
    return rates


def _is_pass_or_fail(plan: Plan, result: ChallengerResult) -> bool:
    """Only such results are given McNemar's test, or the states pass and fail by default."""
    rivals, moves = (result.rivals.values(), result.transitions) if isinstance(result, Packet) else ((), ())
    if any(one.primary and one.primary.mcnemar_p is not None for one in (result, *rivals)):
        return True
    return not plan.states and any(move.baseline in ("pass", "fail") for move in moves)
