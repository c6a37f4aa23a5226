"""What `run` and `gate` leave for a CI job: JUnit XML and a Markdown summary."""

from dataclasses import replace
from typing import BinaryIO

from onrecord.reports.blocks import Code, Paragraph, Tag
from onrecord.reports.junit import Case, junit
from onrecord.reports.markdown import markdown
from onrecord.reports.matter import matter
from onrecord.reports.memo import brief
from onrecord.reports.phrases import tag
from onrecord.reports.window import Window
from onrecord.screens.experiments import GATE_WORDS, gate_line
from onrecord_ledger.stores import Reader
from onrecord_schemas.views import OPEN, Ruling, Verdict


def write_for_ci(reader: Reader, answer: Verdict | Ruling, xml: BinaryIO | None, summary: BinaryIO | None) -> None:
    if isinstance(answer, Verdict):
        about = matter(Window(reader), answer.experiment, answer.seq)
        memo = brief(about)
        said = f"{answer.disposition} ({answer.outcome}): {answer.reason} {answer.binding_reason} {answer.next_step}"
        decision = Case("verdict", answer.exit_status == OPEN, said)
    else:
        about = matter(Window(reader), answer.experiment, candidate=answer.candidate)
        memo, word = brief(about), GATE_WORDS[answer.exit_status]
        ruled = Paragraph(("For ", Code(str(answer.candidate)), f". {answer.reason}"))
        opening = [ruled, *(memo.opening if about.verdict else ())]
        memo = replace(memo, headline=Tag(f"The gate is {word.lower()}", tag(word).tone), opening=opening)
        decision = Case("gate", answer.open, gate_line(answer))
    if xml:
        xml.write(junit(about, decision))
    if summary:
        summary.write(f"\n{markdown(memo)}".encode())
