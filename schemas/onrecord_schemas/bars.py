"""How a bound is judged, and where a reading lies against its bars."""

import math
from typing import Literal

from onrecord_schemas.base import Status
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Guardrail, Plan
from onrecord_schemas.plan.expression import parse

# Numbers this close, relative to those they were computed from, differ only by rounding.
ROUNDING = 1e-10

JudgedBy = Literal["interval", "observed", "count", "zero-tolerance"]


def has_zero_tolerance(plan: Plan, bound: Bound) -> bool | None:
    """Whether one row above 0 breaches the bound. None means that it does if the challenger has no negative value.

    A mean of values that are never negative is at most 0 only if each is. The plan alone cannot always tell that.
    """
    if not (isinstance(bound, Guardrail) and bound.compare == "challenger" and bound.at_most == 0):
        return False
    metric = plan.metrics[bound.metric]
    if metric.summary != "mean":
        return metric.summary == "sum"
    is_rate = parse(metric.value).is_condition
    if plan.evidence.summaries:
        return is_rate
    negative_stand_in = not isinstance(metric.missing, str) and metric.missing < 0
    return True if is_rate and not negative_stand_in else None


def judged_by(plan: Plan, bound: Bound, *, zero_tolerance: bool) -> JudgedBy:
    """What is held against the bars. `zero_tolerance` is the reading's flag, or else `has_zero_tolerance`."""
    if not isinstance(bound, Guardrail):
        return "interval"
    if zero_tolerance:
        return "zero-tolerance"
    return "count" if plan.metrics[bound.metric].summary == "sum" and bound.across == "pooled" else bound.read


def rounding_scale(bound: Bound, reading: Reading) -> float:
    """A difference carries the rounding of the two values that it was taken from."""
    return max(abs(reading.baseline or 0.0), abs(reading.challenger or 0.0)) if bound.compare == "difference" else 0.0


def side(value: float, bar: float, scale: float = 0.0) -> int:
    """1 above the bar, -1 below it, and 0 on it."""
    return 0 if abs(value - bar) <= ROUNDING * max(abs(bar), scale) else 1 if value > bar else -1


def status(bound: Bound, reading: Reading, *, observed: bool = False) -> Status:
    """An observed value may sit on a bar. An interval that touches one leaves both sides of it open."""
    if reading.estimate is None:
        from_nothing = bound.compare == "ratio" and reading.baseline == 0 and (reading.challenger or 0) > 0
        return "breached" if observed and from_nothing and bound.at_most is not None else "unresolved"
    low, high = (reading.estimate, reading.estimate) if observed else (reading.low, reading.high)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    scale = rounding_scale(bound, reading)
    # For each bar: how the interval's worse end lies, and its better end, with 1 for the right side.
    ends = []
    if bound.at_least is not None:
        ends.append((side(low, bound.at_least, scale), side(high, bound.at_least, scale)))
    if bound.at_most is not None:
        ends.append((-side(high, bound.at_most, scale), -side(low, bound.at_most, scale)))
    if any(better < 0 for _, better in ends):
        return "breached"
    return "held" if all(worse > 0 or (observed and worse == 0) for worse, _ in ends) else "unresolved"


def against_zero(reading: Reading, compare: str = "difference") -> int:
    """1 where the interval shows a rise, -1 where it shows a fall, and 0 where it shows neither."""
    if compare == "challenger":
        return 0
    unchanged = Bound("", "ratio", at_least=1.0) if compare == "ratio" else Bound("", at_least=0.0)
    return {"held": 1, "breached": -1, "unresolved": 0}[status(unchanged, reading)]
