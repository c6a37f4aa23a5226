"""Numbers and rules in words, the same on a terminal, in a memo and on a page."""

from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Guardrail, Primary
from onrecord_schemas.words import count, number

__all__ = ["bar", "count", "estimate", "interval", "number", "subject"]


def interval(low: float | None, high: float | None) -> str:
    if low is None and high is None:
        return "no interval"
    if low is None or high is None:
        return f"at least {number(low)}" if high is None else f"at most {number(high)}"
    return "as counted" if low == high else f"[{number(low)}, {number(high)}]"


def estimate(bound: Bound, reading: Reading) -> str:
    return number(reading.estimate, signed=bound.compare == "difference")


def subject(bound: Bound) -> str:
    """What a bound reads, such as "recall in long-tail, difference"."""
    comparison = "median ratio" if bound.across == "segment-median" else bound.compare
    return f"{bound.metric}{f' in {bound.segment}' if bound.segment else ''}, {comparison}"


def bar(bound: Bound) -> str:
    sides = [
        f"{words} {value:g}" for words, value in ((">=", bound.at_least), ("<=", bound.at_most)) if value is not None
    ]
    text = " and ".join(sides)
    if isinstance(bound, Primary) and bound.drop_at is not None:
        return f"GO {text}, DROP {'<=' if bound.direction > 0 else '>='} {bound.drop_at:g}"
    return f"{text} as observed" if isinstance(bound, Guardrail) and bound.read == "observed" else text
