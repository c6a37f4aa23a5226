"""Where a reading lies against a bar."""

import math

from onrecord_schemas.base import Status
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound

# Numbers this close, relative to those they were computed from, differ only by rounding.
ROUNDING = 1e-10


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
    arms = (reading.baseline or 0.0, reading.challenger or 0.0)
    scale = max(map(abs, arms)) if bound.compare == "difference" else 0.0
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
