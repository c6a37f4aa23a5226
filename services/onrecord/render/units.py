"""The figures of one rule in its own unit: a rate as a percentage, and a difference of rates in points."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from onrecord.render import wording
from onrecord.render.report import Formula
from onrecord_schemas.bars import JudgedBy
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Tolerance
from onrecord_schemas.words import number

_Part = TypeVar("_Part", bound=Struct)
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")


def _percent(value: float) -> float:
    """By moving the decimal point, since 0.07 * 100 is not 7."""
    return float(Decimal(str(value)).scaleb(2))


def _hundredfold(part: _Part, *names: str) -> _Part:
    values = {name: value for name in names if (value := getattr(part, name, None)) is not None}
    return replace(part, **{name: _percent(value) for name, value in values.items()})


class Unit(Struct, frozen=True):
    """`of_arms` follows each arm's value, and `of_result` the estimate, its interval and the bar."""

    of_arms: str = ""
    of_result: str = ""

    def scaled(self, rule: _Part) -> _Part:
        return _hundredfold(rule, "at_least", "at_most", "drop_at", "ceiling") if self.of_result else rule

    def reading(self, reading: _Part) -> _Part:
        reading = _hundredfold(reading, "baseline", "challenger") if self.of_arms else reading
        return _hundredfold(reading, "estimate", "low", "high") if self.of_result else reading

    def marked(self, text: str) -> str:
        """Figures of the result, with their unit."""
        if self.of_result == "%":
            return _NUMBER.sub(r"\g<0>%", text)
        if not _NUMBER.search(text):
            return text
        return text + (self.of_result.removesuffix("s") if text.lstrip("+-") == "1" else self.of_result)

    def value(self, value: float) -> float:
        return _percent(value) if self.of_result else value

    def amount(self, value: float, digits: int = 4) -> str:
        """One figure that no bar is held against."""
        return self.marked(number(self.value(value), digits=digits))

    def bar(self, rule: Bound | Tolerance, judged_by: JudgedBy = "interval") -> Formula:
        text = wording.bar(self.scaled(rule), judged_by).text
        return Formula(_NUMBER.sub(lambda match: self.marked(match[0]), text))

    def figures(self, reading: Reading, bound: Bound, judged_by: JudgedBy = "interval") -> tuple[str, ...]:
        old, new, estimate, spread, cases = wording.figures(self.reading(reading), self.scaled(bound), judged_by)
        arms = (_NUMBER.sub(rf"\g<0>{self.of_arms}", text) for text in (old, new))
        return *arms, self.marked(estimate), self.marked(spread), cases


def with_interval(estimate: str, interval: str) -> str:
    """Two of `Unit.figures` as one phrase, in which the estimate has already named the unit."""
    return f"{estimate} {interval.removesuffix(' points')}"


def unit_of(rule: Bound | Tolerance, rates: Collection[str]) -> Unit:
    if rule.metric not in rates:
        return Unit()
    compare = "challenger" if isinstance(rule, Tolerance) else rule.compare
    return Unit("%", {"difference": " points", "challenger": "%", "ratio": ""}[compare])
