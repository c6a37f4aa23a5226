"""What `run` and `gate` leave for a CI job: JUnit XML and a Markdown summary."""

from dataclasses import replace
from typing import BinaryIO

from onrecord.render.blocks import Code, Paragraph, Tag
from onrecord.render.context import report_context
from onrecord.render.junit import Case, junit
from onrecord.render.markdown import markdown
from onrecord.render.memo import brief
from onrecord.render.phrases import tag
from onrecord.render.screens.experiments import GATE_WORDS, gate_line
from onrecord_ledger.queries.window import Window
from onrecord_ledger.stores import LedgerReader
from onrecord_schemas.views import OPEN, Ruling, Verdict


def write_for_ci(
    reader: LedgerReader, answer: Verdict | Ruling, xml: BinaryIO | None, summary: BinaryIO | None
) -> None:
    if isinstance(answer, Verdict):
        about = report_context(Window(reader), answer.experiment, answer.seq)
        memo = brief(about)
        said = f"{answer.disposition} ({answer.outcome}): {answer.reason} {answer.binding_reason} {answer.next_step}"
        decision = Case("verdict", answer.exit_status == OPEN, said)
    else:
        about = report_context(Window(reader), answer.experiment, candidate=answer.candidate)
        memo, word = brief(about), GATE_WORDS[answer.exit_status]
        ruled = Paragraph(("For ", Code(str(answer.candidate)), f". {answer.reason}"))
        opening = [ruled, *(memo.opening if about.verdict else ())]
        memo = replace(memo, headline=Tag(f"The gate is {word.lower()}", tag(word).tone), opening=opening)
        decision = Case("gate", answer.open, gate_line(answer))
    if xml:
        xml.write(junit(about, decision))
    if summary:
        summary.write(f"\n{markdown(memo)}".encode())
