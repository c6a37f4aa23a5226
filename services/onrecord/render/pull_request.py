"""What a pull request is told, as Markdown on which neither GitHub nor GitLab acts."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import cast

from msgspec.structs import replace

from onrecord.render.context import VerdictContext
from onrecord.render.markdown import markdown
from onrecord.render.parts import findings, results
from onrecord.render.report import Block, Code, Facts, Items, Paragraph, Report, Section, Span, Table, Tag, Text, spans
from onrecord.render.wording import CASES_LISTED, case_list
from onrecord_ledger.queries.next_step import CASES_NAMED, deploy, owed_cases
from onrecord_schemas.packet import Packet, Transition
from onrecord_schemas.plan import Plan
from onrecord_schemas.views import Verdict
from onrecord_schemas.words import count

# GitHub takes 65,536 characters, and GitLab more. The rest is room for the comment's mark.
MOST_BYTES = 65_000
# The rows of a table or list and the characters of a span that are kept, until the whole fits.
_CUTS = ((200, 2000), (50, 500), (10, 200), (3, 100), (1, 40))

# A host finds mentions, references, emoji and links in the rendered text, where a backslash is already gone. A word
# joiner breaks them and cannot be seen. GitLab also runs a line that begins with a slash as a quick action.
_JOINER = "\u2060"
_ACTED_ON = re.compile(
    r"(?<=[@#!~%$&^:])(?<!\d:(?=\d))(?=\S)|(?<=[A-Za-z]-)(?<!\b(?-i:[pm]r)-)(?=\d)"
    r"|(?<=www)(?=\.)|(?<=\[)(?=\[)|^(?=\s*/)",
    re.I,
)


def recorded(memo: Report, shown: VerdictContext | None, *, is_merged: bool, hides_cases: bool) -> Report:
    """With `hides_cases`, no case is named: whoever reads the repository reads this too."""
    if shown is None:
        return replace(memo, sections=[])
    deploying = deploy(shown.verdict.gate.candidate)
    action = deploying if is_merged else "Merge the change"
    if shown.verdict.outcome == "INVALID":
        action = "This job fails until then"
    owed = owed_cases(shown.verdict.checks.values())[:CASES_NAMED]
    listed = (count(len(owed), "case"),) if hides_cases else case_list(owed, len(owed))

    def reworded(span: Span) -> Iterator[Span]:
        if not isinstance(span, str):
            yield span
            return
        span = span.replace(deploying, action)
        first, *rest = span.split(f"({', '.join(owed)}") if owed else [span]
        yield first
        for part in rest:
            yield from ("(", *listed, part)

    def of_facts(facts: Facts) -> Facts:
        return Facts({name: tuple(chain(*map(reworded, spans(text)))) for name, text in facts.stated.items()})

    opening = [of_facts(block) if isinstance(block, Facts) else block for block in memo.opening]
    return replace(memo, opening=opening, sections=list(_sections(shown, hides_cases)))


def previewed(plan: Plan, packet: Packet, *, hides_cases: bool) -> Report:
    # The sentences and sections read only what a verdict has from its packet.
    shown = VerdictContext(plan, cast(Verdict, packet))
    opening = [
        Paragraph(
            "A job from outside the repository cannot write to the ledger, so nothing was recorded and the gate stays "
            "undecided. To get a verdict, a maintainer reviews the change and opens it from a branch of the repository."
        ),
        Paragraph(f"As a first try it would be {packet.outcome}. {findings.reason(shown)}"),
    ]
    sections = list(_sections(shown, hides_cases))
    return Report(
        plan.id, plan.decision, "preview", Tag("Not recorded: this does not count", "open"), opening, sections
    )


def no_verdict(experiment: str, cause: str) -> Report:
    return Report(experiment, experiment, "the job failed", Tag("No verdict", "bad"), [Paragraph(cause)])


def _sections(shown: VerdictContext, hides_cases: bool) -> Iterator[Section]:
    verdict, limit = shown.verdict, 0 if hides_cases else CASES_LISTED
    sections: dict[str, Sequence[Block]] = {
        "Results against the bars": [results.readings(shown, _distinct_rows(shown))] if verdict.primary else [],
        "Cases that count against a guardrail": [results.failing_cases(shown, limit)],
        "Failed checks": [results.failed_checks(verdict.checks, limit)],
        "Cases that changed": list(_changed(verdict.transitions, limit)),
    }
    return (section for title, blocks in sections.items() if (section := Section(title, blocks)).blocks)


def _distinct_rows(shown: VerdictContext) -> list[results.RuleRow]:
    """While the anchor is the baseline, its rows only repeat the others."""
    rows = list(results.rule_rows(shown))
    said = [(row.reads, row.figures, row.bar) for row in rows if row.kind != "bar"]
    return [row for row in rows if row.kind != "bar" or (row.reads, row.figures, row.bar) not in said]


def _changed(transitions: Sequence[Transition], limit: int) -> Iterator[Block]:
    moves = [move for move in transitions if move.challenger not in (move.baseline, "same")]
    yield Items([_move(move, limit) for move in moves]) if moves or not transitions else Paragraph("None.")


def _move(move: Transition, limit: int) -> Text:
    states = move.challenger if move.baseline == "scored" else f"{move.baseline} → {move.challenger}"
    return f"{states}, {count(move.count, 'case')}: ", *case_list(move.cases, move.count, limit)


def for_host(report: Report, commit: str, head: str) -> str:
    """`commit` was evaluated, and is `head` or a merge of it."""
    merged = () if commit == head else (", merged with its target as ", Code(commit))
    report = replace(report, opening=[Paragraph(("Commit ", Code(head), *merged, ".")), *report.opening])
    texts = (markdown(_Inert(*cut).report(report)) for cut in _CUTS)
    return next(text for text in texts if len(text.encode()) <= MOST_BYTES)


class _Inert:
    """Copies a report with its text defused, and cut to size between whole spans so that no markup is left open."""

    def __init__(self, rows: int, characters: int) -> None:
        self._rows, self._characters = rows, characters

    def report(self, report: Report) -> Report:
        return replace(
            report,
            name=self._cut(report.name),
            title=self._words(report.title),
            subtitle=self._words(report.subtitle),
            opening=self._blocks(report.opening),
            sections=[Section(section.title, self._blocks(section.blocks)) for section in report.sections],
        )

    def _blocks(self, blocks: Sequence[Block]) -> list[Block]:
        return [copy for block in blocks for copy in self._block(block)]

    def _block(self, block: Block) -> Iterator[Block]:
        left_out = 0
        match block:
            case Paragraph(text):
                yield Paragraph(self._text(text))
            case Facts():
                yield Facts({name: self._text(text) for name, text in block.stated.items()})
            case Items(items):
                yield Items([self._text(item) for item in items[: self._rows]])
                left_out = len(items) - self._rows
            case Table(rows=rows):
                yield replace(block, rows=[[self._text(cell) for cell in row] for row in rows[: self._rows]])
                left_out = len(rows) - self._rows
        if left_out > 0:
            yield Paragraph((f"And {left_out:,} more, which ", Code("onrecord report"), " shows."))

    def _text(self, text: Text) -> Text:
        return tuple(map(self._span, spans(text)))

    def _span(self, span: Span) -> Span:
        if isinstance(span, str):
            return self._words(span)
        if not isinstance(span, Code):
            return span
        # A host leaves code alone, but `markdown` writes such a span as plain text.
        return self._words(span.text) if "|" in span.text or "<" in span.text else Code(self._cut(span.text))

    def _words(self, text: str) -> str:
        return _ACTED_ON.sub(_JOINER, self._cut(text))

    def _cut(self, text: str) -> str:
        return text if len(text) <= self._characters else f"{text[: self._characters]}…"
