"""What `run` and `gate` leave for a CI job: JUnit XML and a Markdown summary."""

from collections.abc import Iterator
from typing import BinaryIO

from msgspec.structs import replace

from onrecord.render.context import ReportContext, VerdictContext, report_context
from onrecord.render.junit import case_row, junit
from onrecord.render.markdown import markdown
from onrecord.render.memo import brief
from onrecord.render.parts.findings import reason
from onrecord.render.parts.provenance import file_notes, summary_lines
from onrecord.render.parts.results import rule_rows
from onrecord.render.report import Code, Facts, Paragraph, Report, Section, Table, Tag, Text
from onrecord.render.units import with_interval
from onrecord.render.wording import CASES_LISTED, GATE_WORDS, gate_line, tag
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.views import OPEN, Ruling, Verdict

_PROPERTIES = ("outcome", "disposition", "binding", "plan_hash", "evidence_hash", "result_hash")


def write_for_ci(
    reader: LedgerReader, answer: Verdict | Ruling, xml: BinaryIO | None, summary: BinaryIO | None
) -> None:
    """The XML holds a failure exactly when the command's exit status is not 0."""
    if isinstance(answer, Verdict):
        context = report_context(reader, answer.experiment, answer.seq)
        memo = brief(context)
        why = reason(VerdictContext(context.plan, answer))
        said = f"{answer.disposition} ({answer.outcome}): {why} {answer.binding_reason} {answer.next_step}"
        decision = case_row("verdict", answer.exit_status == OPEN, said, file_notes(answer))
    else:
        context, memo = gate_memo(reader, answer)
        decision = case_row(
            "gate", answer.open, gate_line(answer), file_notes(context.verdict) if context.verdict else ()
        )
    if xml:
        xml.write(junit(_suite(context, decision)))
    if summary:
        summary.write(f"\n{markdown(memo)}".encode())


def gate_memo(reader: LedgerReader, ruling: Ruling, seq: int | None = None) -> tuple[ReportContext, Report]:
    """The gate's answer above the verdict at `seq`, by default the one that it rests on."""
    context = report_context(reader, ruling.experiment, seq, candidate=ruling.candidate)
    memo, word = brief(context), GATE_WORDS[ruling.exit_status]
    ruled = Paragraph(("For ", Code(str(ruling.candidate)), f". {ruling.reason}"))
    opening = [ruled, *(memo.opening if context.verdict else ())]
    return context, replace(memo, headline=Tag(f"The gate is {word.lower()}", tag(word).tone), opening=opening)


def _suite(context: ReportContext, decision: tuple[Text, ...]) -> Report:
    rows, properties = [decision], Facts({})
    if shown := context.of_verdict:
        rows += _cases(shown)
        properties = Facts({name: str(getattr(shown.verdict, name)) for name in _PROPERTIES})
    tests = Table("", ("Test", "Result", "Message", "Cases"), rows)
    return Report(context.plan.id, sections=[Section("", [properties, tests])])


def _cases(context: VerdictContext) -> Iterator[tuple[Text, ...]]:
    for name, check in context.verdict.checks.items():
        # `identity` also passes where nothing was reported.
        details = summary_lines(context) if name == "identity" else check.cases[:CASES_LISTED]
        yield case_row(f"check {name}", check.passed, check.detail, details)
    for row in rule_rows(context):
        baseline, challenger, estimate, interval, _ = row.figures
        value = f"{baseline} and {challenger}" if row.kind == "tolerance" else with_interval(estimate, interval)
        value = value.removesuffix(" no interval")
        name = context.label(row.arm, "primary" if row.kind == "primary" else f"{row.kind} {row.name}")
        message = f"{row.status}: {row.reads} is {value}; the bar is ", row.bar
        yield case_row(name, row.passed, message, row.cases[:CASES_LISTED])
