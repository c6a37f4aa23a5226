"""Where an interval, its bars and the zones between them fall on an axis from 0 to 100."""

from itertools import pairwise

from onrecord.render.report import Plot, Tag, Zone
from onrecord.render.units import Unit, with_interval
from onrecord.render.wording import exact, subject
from onrecord_schemas.bars import JudgedBy
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound, Plan

# Left free at each end, so that the outer zones always have room for their names.
MARGIN = 18


def plot(
    plan: Plan, name: str, bound: Bound, judged_by: JudgedBy, reading: Reading, status: Tag | None, unit: Unit
) -> Plot | None:
    if (estimate := reading.estimate) is None:
        return None
    _, _, shown, interval, _ = unit.figures(reading, bound)
    # Drawing an interval that the rule does not read would suggest a doubt that the rule does not have.
    low, high = (reading.low, reading.high) if judged_by == "interval" else (estimate, estimate)
    bars = sorted(set(bound.bars))
    values = [value for value in (estimate, low, high, *bars) if value is not None]
    least, span = min(values), max(values) / 2 - min(values) / 2

    def place(value: float) -> float:
        return round(MARGIN + (100 - 2 * MARGIN) * ((value / 2 - least / 2) / span if span else 0.5), 2)

    edges = pairwise([0, *map(place, bars), 100])
    return Plot(
        name=name,
        subject=f"{subject(plan, bound)}; bar: {unit.bar(bound, judged_by).typeset}",
        reading=with_interval(shown, interval) if judged_by == "interval" else shown,
        status=status,
        zones=[
            Zone(zone, start, end, wanted=zone in ("GO", "meets the bar"))
            for zone, (start, end) in zip(_zones(plan, bound, len(bars)), edges, strict=True)
        ],
        bars=[(place(value), exact(unit.value(value))) for value in bars],
        estimate=place(estimate),
        low=None if low is None else place(low),
        high=None if high is None else place(high),
    )


def _zones(plan: Plan, bound: Bound, bars: int) -> list[str]:
    """From left to right."""
    if not bound.direction:
        return ["too low", "meets the bar", "too high"] if bars > 1 else ["too low", "too high"]
    if plan.kind == "diagnostic" and bound is plan.primary:
        return (["DROP", "RE-SCOPE", "GO"] if bars > 1 else ["DROP", "GO"])[:: bound.direction]
    return ["too low", "meets the bar"] if bound.direction > 0 else ["meets the bar", "too high"]
