"""The registers."""

from collections.abc import Iterator, Sequence
from itertools import chain

from onrecord.render.parts import registers
from onrecord.render.report import Block, Facts, Paragraph, Report, Section, Table
from onrecord.render.terminal import compact, screen
from onrecord_schemas.views import LinkView, MemberView, NegativeResult, Prediction, RungView


def _stacked(table: Table) -> Iterator[list[Block]]:
    """Rows that hold sentences are too wide for a terminal, so each cell gets a line."""
    for first, *others in table.rows:
        yield [Paragraph(first), Facts(dict(zip(table.header[1:], others, strict=True)))]


def links_screen(links: Sequence[LinkView]) -> Report:
    return screen(*registers.link_sections(links)) if links else screen([Paragraph("No experiments are linked.")])


def ladder_screen(rungs: Sequence[RungView]) -> Report:
    def blocks(gap: Section) -> Iterator[Block]:
        for block in gap.blocks:
            yield from chain.from_iterable(_stacked(block)) if isinstance(block, Table) else [block]

    gaps = [Section(gap.title, blocks(gap)) for gap in registers.ladder_sections(rungs)]
    return screen(*gaps) if gaps else screen([Paragraph("No findings. Each gap starts at rung 0 (instrument).")])


def predictions_screen(scored: Sequence[Prediction]) -> Report:
    if not scored:
        return screen(
            [Paragraph("No prediction has met its result. Only one that was made before the results counts.")]
        )
    table = registers.predictions_table(scored)
    return screen([compact(table), Paragraph(f"{table.caption}.")])


def negatives_screen(results: Sequence[NegativeResult]) -> Report:
    if not results:
        return screen([Paragraph("No negative results.")])
    return screen(*_stacked(registers.negatives_table(results)))


def members_screen(keys: Sequence[MemberView]) -> Report:
    usable, ended = registers.members_tables(keys)
    return screen([compact(usable)], Section(ended.caption, [compact(ended)]))
