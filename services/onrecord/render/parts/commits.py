"""The history of a standing plan: its charts, its table by commit, and its flaky cases."""

from collections.abc import Iterator, Sequence

from onrecord.render.parts.series import Cell, Names, Series, chart, counts, series_of, tries_chart
from onrecord.render.report import Block, Code, Facts, Hyperlink, Items, Paragraph, Section, Table, Tag, Text
from onrecord.render.wording import GATE_WORDS, LONGEST_ID, tag
from onrecord_schemas.history import ChangedCase, History, Point
from onrecord_schemas.plan import Primary
from onrecord_schemas.words import count, number, shortened

EVENTS_LISTED = 20
_KEY = (
    "● meets its bar, ✗ misses it and ○ is unresolved. ▲ was promoted. An upright line is the interval, dashed where "
    "it has no end, and a level line is the bar. A gap has no reading, as when a run was invalid. "
    "In colour, grey marks a verdict that never bound, or one on expired or affected evidence."
)
_UNBOUND = "binds no longer"
# Why the gate does not follow from a row's outcome.
_GATE_CAUSES = {
    "pending": "a later run awaits its verdict",
    "breach": "a zero-tolerance breach stands",
    "online": "a linked online test decides",
}


def history_sections(history: History, address: str | None = None, *, charts: bool = True) -> list[Section]:
    if not history.points:
        return [Section("", by_commit(history))]
    return [Section("By commit", by_commit(history, address, charts=charts)), Section("Flaky cases", _flaky(history))]


def by_commit(history: History, address: str | None = None, *, charts: bool = True) -> Iterator[Block]:
    if not history.points:
        yield Paragraph("No verdict in this stretch." if history.before or history.older else "No verdict yet.")
    else:
        series, names = series_of(history), Names(history)
        if charts:
            yield Paragraph(_KEY, aside=True)
            yield from (drawn for one in series for drawn in chart(history, names, one))
            yield from tries_chart(history, names)
        else:
            yield Facts({one.name: one.subject for one in series if not one.anchored})
        yield _table(history, names, series, address, space="\N{NO-BREAK SPACE}" if charts else " ")
        yield Paragraph(
            "Each reading uses the baseline and the bar of its day. A later try can have a wider interval.", aside=True
        )
        if any(_UNBOUND in _notes(point) for point in history.points):
            yield Paragraph(f"A pass {_UNBOUND} once its rule is amended or its evidence lapses.", aside=True)
        yield Paragraph(_tries(history))
    yield Items([f"Entry {one.seq}: {one.by} {one.summary}" for one in history.events[-EVENTS_LISTED:]])
    if (unlisted := len(history.events) - EVENTS_LISTED) > 0:
        yield Paragraph(f"{unlisted:,} earlier changes are in `onrecord log {history.experiment}`.", aside=True)
    if history.older:
        which = f"those before entry {history.before}" if history.before else "the newest"
        command = Code(f"onrecord show {history.experiment} --history --before {history.older}")
        yield Paragraph((f"These are only {which}. For older ones: ", command), aside=True)


def _table(history: History, names: Names, series: list[Series], address: str | None, space: str) -> Table:
    """`space` stands within an interval or a bar, which a page should not break."""
    columns = [one for one in series if not one.anchored]
    # Differences start again at each promotion, so the challenger's own value is what shows a drift.
    levels = [one for one in columns if any(map(_level, one.cells.values()))]

    def reading(one: Series, at: int) -> Text:
        if (cell := one.cells.get(at)) is None:
            return ""
        status = tag(cell.status) if counts(history.points[at]) else Tag(cell.status)
        older = " " + f"(bar {cell.bar})".replace(" ", space) if cell.text and cell.bar != one.bars[-1] else ""
        return f"{cell.text} ".lstrip().replace(", ", f",{space}"), status, older

    def row(at: int, point: Point) -> tuple[Text, ...]:
        return (
            Hyperlink(str(point.seq), f"{address}?verdict={point.seq}") if address else str(point.seq),
            names.of(point),
            point.line or "",
            names.of(point, point.baseline),
            *(_level(one.cells.get(at)) for one in levels),
            *(reading(one, at) for one in columns),
            str(point.try_number or ""),
            tag(point.outcome) if counts(point) else Tag(point.outcome),
            tag(GATE_WORDS[point.gate.exit_status]),
            "; ".join([*_notes(point), *_held_back(series, at)]),
        )

    metrics = [one.subject.rpartition(", ")[0] for one in levels]
    rules = [f"{one.name} {one.bars[-1]}" for one in columns]
    header = ("Entry", "Commit", "Line", "Against", *metrics, *rules, "Try", "Outcome", "Gate now", "Notes")
    rows = [row(at, point) for at, point in enumerate(history.points)]
    return Table("Verdicts, oldest first", header, rows, ["Try"], ["Line"]).without_empty_columns()


def _level(cell: Cell | None) -> str:
    if cell is None or not isinstance(cell.bound, Primary) or cell.bound.compare == "challenger":
        return ""
    return "" if cell.reading.challenger is None else cell.unit.figures(cell.reading, cell.bound)[1]


def _held_back(series: list[Series], at: int) -> Iterator[str]:
    """Each bar that the anchor holds a candidate to, unless it has missed that very bar against the baseline."""
    cells = [(one, cell) for one in series if (cell := one.cells.get(at))]
    missed = [cell.bound for one, cell in cells if not one.anchored and tag(cell.status).tone == "bad"]
    for one, cell in cells:
        if one.anchored and tag(cell.status).tone != "good" and cell.bound not in missed:
            yield f"{one.name}: {f'{cell.text} {cell.status}'.lstrip()}"


def _notes(point: Point) -> Iterator[str]:
    if point.promotion:
        yield "promoted"
    if point.gate.basis == "override":
        yield f"overridden: {point.gate.disposition}"
    if point.gate.basis in ("unbound", "expired", "affected") and point.outcome == "CONFIRMED" and counts(point):
        yield _UNBOUND
    if point.gate.basis == "verdict" and point.gate.seq != point.seq:
        yield f"the gate follows entry {point.gate.seq}"
    if cause := _GATE_CAUSES.get(point.gate.basis):
        yield cause
    if point.watch:
        yield "a watch"
    elif point.not_binding not in (None, "invalid"):
        yield f"not binding: {point.not_binding}"
    if batch := point.batch:
        yield f"{'stopped early, on ' * batch.stopped_early}{batch.cases:,} of {batch.suite:,} cases"
    elif len(point.runs) > 1:
        yield f"{len(point.runs)} runs pooled"
    if point.aborted:
        yield "aborted"
    yield from filter(None, (point.lapsed, point.missing))


def _tries(history: History) -> str:
    used = [
        f"{one.tries:,}{f' on line {one.line}' if one.line else ' outside any line' * (len(history.tries) > 1)}"
        f" (the next gets an error rate of {number(100 * one.next_alpha)}%)"
        for one in history.tries
        if one.tries
    ]
    return f"Tries used since the last adoption or reset: {'; '.join(used) or 'none'}."


def _flaky(history: History) -> Iterator[Block]:
    if (flips := history.flips) is None:
        yield Paragraph("Your role may not read each case's results, so no flaky cases are listed.")
        return
    yield Paragraph(
        f"{count(flips.flaky_count, 'flaky case')} in {count(flips.read, 'verdict')}. A case is flaky if its result "
        "changed direction twice from commit to commit (pass, fail, pass, fail), "
        "or differed between runs of one commit."
    )
    yield _cases("Flaky, most flips first", flips.flaky, flips.flaky_count, history)
    yield _cases("Other cases that changed", flips.changed, flips.changed_count, history)
    for cause, seqs in flips.skipped.items():
        yield Paragraph(f"Skipped ({cause}): {'entries' if len(seqs) > 1 else 'entry'} {', '.join(map(str, seqs))}.")


def _cases(title: str, cases: Sequence[ChangedCase], total: int, history: History) -> Table:
    names = Names(history)
    commits = {(one.seq, one.arm): names.of(one) for one in history.points}
    rows: list[tuple[Text, ...]] = [
        (
            str(case.flips),
            str(case.comparisons),
            str(case.rerun_flips or ""),
            (f"{number(case.before)} to {number(case.after)} at ", Code(commits[case.seq, case.arm])),
            Code(shortened(case.id, LONGEST_ID)),
        )
        for case in cases
    ]
    caption = f"{title} ({len(cases)} of {total:,})" if total > len(cases) else title
    header = ("Flips", "Comparisons", "Flips on a rerun", "Newest flip", "Case")
    return Table(caption, header, rows, header[:3]).without_empty_columns()
