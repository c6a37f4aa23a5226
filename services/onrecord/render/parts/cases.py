"""A page of cases, for the terminal and the case browser."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from onrecord.render.report import Code, Paragraph, Table, Text
from onrecord_schemas.packet import CasePage, CaseRow, labelled_texts
from onrecord_schemas.words import called, count, number, several, shortened

LONGEST_LABEL = 40
_FIGURES = ("Baseline", "Challenger")
_GAPS = {
    "(missing)": "the arm has no result for the case",
    "(excluded)": "the rule does not read this metric on the case",
    "(mixed)": "the case's repeats disagree",
    "(unlabelled)": "only the judge has scored the case",
}


def values(pair: tuple[float | None, float | None], limits: tuple[float, ...] = ()) -> list[str]:
    """With as many digits as tell the two from each other and from a limit. A case's state says why one is blank."""
    known = {value for value in (*pair, *limits) if value is not None}
    digits = next((n for n in range(4, 11) if len({number(value, digits=n) for value in known}) == len(known)), 4)
    return ["" if value is None else number(value, digits=digits) for value in pair]


def subject(page: CasePage) -> str:
    """Such as "cost, which the guardrail budget reads, for new against old"."""
    old, new = map(called, page.systems)
    guardrail = f", which the guardrail {page.guardrail} reads," if page.guardrail else ""
    return f"{page.metric}{guardrail} for {new} against {old}"


def state(row: CaseRow) -> str:
    return " → ".join(shortened(name, LONGEST_LABEL) for name in (row.baseline_state, row.challenger_state) if name)


def offence(row: CaseRow) -> list[Paragraph]:
    repeats = row.offending_repeats
    return [Paragraph(f"What counts against the guardrail: {several(repeats)}.")] if repeats else []


def cases_table(page: CasePage, caption: str = "", name: Callable[[str], Text] = Code) -> Table:
    rows = [
        (
            name(row.id),
            shortened(row.segment or "", LONGEST_LABEL),
            shortened(row.cluster or "", LONGEST_LABEL),
            *values((row.baseline, row.challenger), page.limits),
            " → ".join(filter(None, values(row.proxies or (None, None)))),
            state(row),
        )
        for row in page.rows
    ]
    header = ("Case", "Segment", "Cluster", *_FIGURES, "Judge", "State")
    is_brief = all(len(state(row)) <= LONGEST_LABEL for row in page.rows)
    return Table(caption, header, rows, _FIGURES, ["State"] * is_brief).without_empty_columns()


def notes(page: CasePage) -> list[str]:
    """The page's own, and what the states in brackets mean."""
    seen = {name for row in page.rows for name in (row.baseline_state, row.challenger_state)}
    return [*page.notes, *(f"{name} means that {meaning}." for name, meaning in _GAPS.items() if name in seen)]


def metrics_table(page: CasePage, row: CaseRow) -> Table:
    """One case's value of every metric, the page's own first."""
    own = str(page.metric)
    rows = [(own, *values((row.baseline, row.challenger), page.limits), state(row))]
    rows += [(f"{own}, by the judge", *values(row.proxies), "")] if row.proxies else []
    rows += [(name, *values(pair), "") for name, pair in row.metrics.items() if name != own]
    return Table("Values", ("Metric", *_FIGURES, "State"), rows, _FIGURES)


class TextPair(NamedTuple):
    """One text from each arm, under the label of its run and repeat. It is None in an arm that has no such row."""

    labels: tuple[str, str]
    old: str | None
    new: str | None


def text_pairs(row: CaseRow, column: str) -> Iterator[TextPair]:
    """An arm's only text stands against each of the other's."""
    old, new = (labelled_texts(rows, column) for rows in (row.baseline_text, row.challenger_text))
    old, new = (own * len(other) if len(own) == 1 and other else own for own, other in ((old, new), (new, old)))
    for (first, before), (second, after) in zip_longest(old, new, fillvalue=("", None)):
        yield TextPair((first, second), before, after)


def transition_text(baseline: str, challenger: str) -> str:
    """A transition as one value in an address. A state can hold any character, so no separator would do."""
    return msgspec.json.encode([baseline, challenger]).decode()


def extent(page: CasePage, offset: int) -> str:
    if not page.rows:
        return f"There are only {count(page.total, 'case')}" if page.total else "No case matches"
    return f"{offset + 1:,} to {offset + len(page.rows):,} of {count(page.total, 'case')}"
