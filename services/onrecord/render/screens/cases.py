"""A page of a verdict's cases."""

import textwrap
from collections.abc import Iterator
from itertools import zip_longest

from onrecord.render.parts.cases import (
    TextPair,
    cases_table,
    extent,
    metrics_table,
    notes,
    offence,
    state,
    subject,
    text_pairs,
    values,
)
from onrecord.render.report import Block, Commands, Paragraph, Report
from onrecord.render.terminal import WIDEST_COLUMN, compact, plain, screen
from onrecord_schemas.packet import CasePage, CaseRow
from onrecord_schemas.words import called, shortened

LONGEST_TEXT = 2_000
_GAP = " │ "


def cases_screen(page: CasePage, offset: int, width: int | None = None, *, in_full: bool = False) -> Report:
    """`width` is the terminal's. In a pipe no line is wrapped, so that the text can be searched."""
    shown = offset + len(page.rows)
    more = f" For the next, add --offset {shown}; for all, --csv." if shown < page.total else ""
    ending = [Paragraph(text) for text in (f"{extent(page, offset)}.{more}", *notes(page))]
    opening = [Paragraph(f"Values of {subject(page)}:")] if page.rows else []
    if page.shown or in_full:
        return screen(opening, *(_case(page, row, width, in_full) for row in page.rows), ending)
    # Ids that would look alike once cut are left whole.
    is_distinct = len({shortened(row.id, WIDEST_COLUMN) for row in page.rows}) == len(page.rows)
    table = cases_table(page, name=lambda id: shortened(id, WIDEST_COLUMN) if is_distinct else id)
    return screen([*opening, compact(table), *ending])


def _case(page: CasePage, row: CaseRow, width: int | None, in_full: bool) -> Iterator[Block]:
    name = f"{row.id} ({row.segment})" if row.segment else row.id
    if in_full:
        yield from (Paragraph(name), compact(metrics_table(page, row)))
    else:
        moved = " → ".join(filter(None, values((row.baseline, row.challenger), page.limits)))
        judged = " → ".join(filter(None, values(row.proxies or (None, None))))
        yield Paragraph(f"{name}: {', '.join(filter(None, (moved, state(row), judged and f'judge {judged}')))}")
    yield from offence(row)
    for column in page.shown:
        for pair in text_pairs(row, column):
            yield Commands(list(_side_by_side(page, column, pair, width, None if in_full else LONGEST_TEXT)))


def _side_by_side(page: CasePage, column: str, pair: TextPair, width: int | None, longest: int | None) -> Iterator[str]:
    """A text that both arms share is given once. Long lines in a pipe are given one arm after the other."""
    titles = [
        f"{column}, {called(system)}{f', {label}' if label else ''}:"
        for system, label in zip(page.systems, pair.labels, strict=True)
    ]
    sides = [(title, text) for title, text in zip(titles, (pair.old, pair.new), strict=True) if text is not None]
    if pair.old == pair.new or page.design == "preference":
        whose = "in the comparison" if page.design == "preference" else "in both"
        sides = [(f"{', '.join(filter(None, (column, whose, pair.labels[1])))}:", str(pair.new))]
    blocks = [[plain(title), *_lines(text, longest)] for title, text in sides]
    room = WIDEST_COLUMN if width is None else max(20, (width - 2 - len(_GAP)) // 2)
    if len(blocks) == 1 or (width is None and max(len(line) for block in blocks for line in block) > room):
        yield from (line for block in blocks for line in block)
        return
    left, right = ([part for line in block for part in _wrapped(line, room)] for block in blocks)
    room = max(map(len, left)) if width is None else room
    yield from (f"{old:{room}}{_GAP}{new}".rstrip() for old, new in zip_longest(left, right, fillvalue=""))


def _lines(text: str, longest: int | None) -> list[str]:
    """Indented, so that no text can pass for a line of the report."""
    lines = [f"  {plain(line)}" for line in text[:longest].replace("\r\n", "\n").expandtabs(4).split("\n")]
    left = len(text) - (longest or len(text))
    return lines + [f"… {left:,} more characters; --case ID shows them"] * (left > 0)


def _wrapped(line: str, room: int) -> list[str]:
    return textwrap.wrap(line, room, subsequent_indent="  ") or [""]
