"""How numbers and lists are written, in a packet's sentences and wherever a packet is shown."""

import math
import re
from collections.abc import Sequence

from onrecord_schemas.plan import BASELINE, CHALLENGER, Bound

_LISTED = 5
_LONGEST_NAME = 60
_LONG_HASH = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{20,}\b")
FLATTERS = "an estimate at an early stop flatters, since a lucky start is the likeliest to stop"
OVERSTATES = "an early stop tends to overstate a shortfall"


def number(value: float | None, *, signed: bool = False, digits: int = 4) -> str:
    """To so many significant digits. An undefined value is never shown as zero."""
    if value is None:
        return "undefined"
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:{'+' if signed and value else ''}.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:{'+' if signed else ''},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def several(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return separator.join([*items[:_LISTED], *more])


def shortened(text: str, length: int) -> str:
    """Names that share a beginning tend to differ at the end, so the middle goes."""
    head = (length - 1) // 2
    return text if len(text) <= length else f"{text[:head]}…{text[head + 1 - length :]}"


def called(system: object) -> str:
    """A system's name as it stands in a sentence. It may be cut, so it is never for a command."""
    name = shortened(_LONG_HASH.sub(r"\1", str(system)), _LONGEST_NAME)
    return f"the {name}" if name.partition(" (")[0] in (BASELINE, CHALLENGER) else name


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def claim(bound: Bound) -> str:
    """Such as "a difference of at least 0.05". Bars are written in full, since the plan chose every digit."""
    if bound.compare == "difference" and bound.direction and not (bound.at_least or bound.at_most):
        return "a rise" if bound.direction > 0 else "a fall"
    noun = {"difference": "a difference", "ratio": "a ratio", "challenger": "a value"}[bound.compare]
    noun = "a median segment ratio" if bound.across == "segment-median" else noun
    if not bound.direction:
        return f"{noun} between {bound.at_least:.12g} and {bound.at_most:.12g}"
    limit = f"at least {bound.at_least:.12g}" if bound.direction > 0 else f"at most {bound.at_most:.12g}"
    return f"{noun} of {limit}"
