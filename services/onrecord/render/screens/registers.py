"""The registers."""

from collections.abc import Sequence

from onrecord.render.parts import registers
from onrecord.render.report import Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord_schemas.views import KeyView, LinkView, NegativeResult, Prediction, RungView


def links_screen(links: Sequence[LinkView]) -> Report:
    return screen(*registers.link_sections(links)) if links else screen([Paragraph("No experiments are linked.")])


def ladder_screen(rungs: Sequence[RungView]) -> Report:
    return screen([compact(registers.ladder_table(rungs)) if rungs else Paragraph("No findings.")])


def predictions_screen(scored: Sequence[Prediction]) -> Report:
    if not scored:
        return screen([Paragraph("No prediction has met its result.")])
    table = registers.predictions_table(scored)
    return screen([compact(table), Paragraph(f"{table.caption}.")])


def negatives_screen(results: Sequence[NegativeResult]) -> Report:
    table = registers.negatives_table(results).without("Date", "Baseline", "Binding")
    return screen([compact(table) if results else Paragraph("No negative results.")])


def members_screen(keys: Sequence[KeyView]) -> Report:
    return screen([compact(registers.members_table(keys))])
