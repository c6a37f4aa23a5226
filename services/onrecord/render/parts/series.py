"""Each rule of a standing plan through its history, and where its readings fall on a chart."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from onrecord.render.parts.results import bounds_of, judged_by_of
from onrecord.render.report import Chart, Column
from onrecord.render.units import Unit, unit_of, with_interval
from onrecord.render.wording import exact, subject, tag
from onrecord_schemas.bars import JudgedBy
from onrecord_schemas.history import History, Point
from onrecord_schemas.packet import AnchorReading, Reading
from onrecord_schemas.plan import Bound, Metric, Plan
from onrecord_schemas.rates import rates_of
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.words import number, shortened

HASH_DIGITS, NAME_LENGTH, LABEL_LENGTH = 7, 24, 20
_HASH = re.compile("[0-9a-f]{12,}")
# The share of the height that is left free above and below, and that two labels of the axis keep between them.
MARGIN, TICK_GAP = 8, 11


@dataclass(frozen=True)
class Cell:
    bound: Bound
    judged_by: JudgedBy
    reading: Reading
    status: str
    unit: Unit

    @property
    def bar(self) -> str:
        return self.unit.bar(self.bound, self.judged_by).text

    @property
    def text(self) -> str:
        if self.reading.estimate is None:
            return ""
        _, _, estimate, interval, _ = self.unit.figures(self.reading, self.bound)
        return with_interval(estimate, interval) if self.judged_by == "interval" else estimate

    @property
    def ends(self) -> tuple[float | None, float | None]:
        """An interval that the rule does not read is not drawn."""
        reading = self.reading
        return (reading.low, reading.high) if self.judged_by == "interval" else (reading.estimate, reading.estimate)


@dataclass(frozen=True)
class Series:
    """`cells` are by position among the history's points."""

    name: str
    subject: str
    anchored: bool
    cells: dict[int, Cell] = field(default_factory=dict)

    @cached_property
    def bars(self) -> list[str]:
        """Each bar in turn. A reading that has lost its figures may also have lost how it was judged."""
        whole = [cell for cell in self.cells.values() if cell.text] or self.cells.values()
        return [text for text, _ in groupby(cell.bar for cell in whole)]


def _primary_metric(plan: Plan) -> Metric:
    return plan.metrics[plan.primary.metric]


def series_of(history: History) -> list[Series]:
    """A rule that an amendment makes read something else starts a new series, since the two share no axis."""
    found: dict[tuple[object, ...], Series] = {}
    for at, point in enumerate(history.points):
        plan = history.plans[point.plan]
        # A column keeps one unit, though an erased verdict no longer shows that its metric is a rate.
        alike = (one for one in history.points if _primary_metric(history.plans[one.plan]) == _primary_metric(plan))
        rates = rates_of(plan, *alike)
        for name, bound, reading, status in bounds_of(plan, point):
            reads = subject(plan, bound)
            key = name, bound is plan.primary, reads, repr(plan.metrics[bound.metric])
            if key not in found:
                amended = f" from entry {point.plan}" if any(key[:2] == old[:2] for old in found) else ""
                found[key] = Series(name + amended, reads, isinstance(reading, AnchorReading))
            found[key].cells[at] = Cell(
                bound, judged_by_of(plan, bound, reading), reading, status, unit_of(bound, rates)
            )
    return sorted(found.values(), key=lambda series: series.anchored)


class Names:
    """What tells a candidate from the next: the values that its run gave, and its name among several challengers."""

    def __init__(self, history: History) -> None:
        self.plans = history.plans
        texts = {text for one in history.points for of in (one.candidate, one.baseline) for text in self.parts(one, of)}
        short = {text: text[:HASH_DIGITS] if _HASH.fullmatch(text) else shortened(text, NAME_LENGTH) for text in texts}
        uses = Counter(short.values())
        self.shown = {text: cut if uses[cut] == 1 else text for text, cut in short.items()}

    def parts(self, point: Point, candidate: Candidate) -> list[str]:
        plan = self.plans[point.plan]
        keys = {key for arm in plan.arms.values() for key in arm.per_run}
        values = [str(value) for key, value in candidate.identity.items() if key in keys]
        return [*values, candidate.name] if len(plan.challengers) > 1 or not values else values

    def of(self, point: Point, candidate: Candidate | None = None) -> str:
        return " ".join(self.shown[text] for text in self.parts(point, candidate or point.candidate))


def counts(point: Point) -> bool:
    """Whether its verdict binds, on evidence that has not lapsed."""
    return point.not_binding is None and not point.lapsed


class _Axis:
    def __init__(self, values: Sequence[float]) -> None:
        self.least, self.most = min(values), max(values)

    def place(self, value: float) -> float:
        span = self.most / 2 - self.least / 2
        return round(MARGIN + (100 - 2 * MARGIN) * ((value / 2 - self.least / 2) / span if span else 0.5), 2)

    def ticks(self, bars: Sequence[float], unit: Unit) -> list[tuple[float, str]]:
        """The newest bars come first, and a label that would touch an earlier one is left out."""
        wanted = [(value, exact(unit.value(value))) for value in reversed(bars)]
        wanted += [(value, number(unit.value(value), digits=3)) for value in (0.0, self.most, self.least)]
        ticks: list[tuple[float, str]] = []
        for value, label in wanted:
            if self.least <= value <= self.most and all(abs(self.place(value) - at) >= TICK_GAP for at, _ in ticks):
                ticks.append((self.place(value), label))
        return ticks


def _column(names: Names, point: Point, told: str, **drawn: Any) -> Column:
    line = f" on line {point.line}" if point.line else ""
    title = f"{' '.join(names.parts(point, point.candidate))}{line}, entry {point.seq}: {told}"
    label = shortened(f"{point.line or ''} {names.of(point)}".lstrip(), LABEL_LENGTH)
    return Column(label, title, promoted=point.promotion is not None, faint=not counts(point), **drawn)


def chart(history: History, names: Names, series: Series) -> Iterator[Chart]:
    drawn = {at: cell for at, cell in series.cells.items() if cell.text}
    if not drawn:
        return
    bars = [value for cell in series.cells.values() for value in cell.bound.bars]
    ends = [value for cell in drawn.values() for value in (cell.reading.estimate, *cell.ends) if value is not None]
    axis = _Axis([*ends, *bars])

    def column(at: int, point: Point) -> Column:
        if (cell := series.cells.get(at)) is None:
            return _column(names, point, "invalid" if point.outcome == "INVALID" else "not read")
        places = [axis.place(value) for value in cell.bound.bars]
        estimate, low, high = (None if v is None else axis.place(v) for v in (cell.reading.estimate, *cell.ends))
        told = f"{cell.text or 'no estimate'}, {cell.status} against {cell.bar}"
        return _column(
            names, point, told, bars=places, estimate=estimate, low=low, high=high, tone=tag(cell.status).tone
        )

    columns = [column(at, point) for at, point in enumerate(history.points)]
    ticks = axis.ticks(bars, next(iter(drawn.values())).unit)
    yield Chart(series.name, f"{series.subject}; bar: {', then '.join(series.bars)}", ticks, columns)


def tries_chart(history: History, names: Names) -> Iterator[Chart]:
    numbers = [point.try_number for point in history.points if point.try_number]
    if max(numbers, default=1) == 1:
        return
    axis = _Axis([0, *numbers])

    def column(point: Point) -> Column:
        if point.try_number is None:
            return _column(names, point, "no try")
        top = axis.place(point.try_number)
        return _column(names, point, f"try {point.try_number}", estimate=top, low=axis.place(0), high=top)

    columns = list(map(column, history.points))
    yield Chart("Tries", "which try of its line each verdict was", axis.ticks([1], Unit()), columns)
