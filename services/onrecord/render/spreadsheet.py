"""Cases as CSV that a spreadsheet opens as data, and never as formulas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from onrecord.render.terminal import plain
from onrecord_schemas.packet import CasePage

ROWS_PER_CHUNK = 10_000

# Where a cell could start with a formula's sign. Many locales split a line at semicolons, even inside our quotes.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
# What a spreadsheet would show as another number, or as a date or a time.
_NUMERAL = re.compile(r"0\d+|\d{12,}|[\d.,]+[eE][-+]?\d+|\d+([-/:]\d+)+|\d+\.\d*0")


def _text(cell: str | None, keep: str = "") -> str | None:
    return cell and _FORMULA.sub("'", plain(cell, keep))


def _prose(cell: str | None) -> str | None:
    """Text for people to read, so it keeps its lines, and an answer such as 007 or 1/2 keeps its spelling."""
    return f"'{cell}" if cell and _NUMERAL.fullmatch(cell) else _text(cell, "\n")


def sheet_csv(rows: Sequence[Mapping[str, str | None]]) -> bytes:
    """Rows for people to read and fill in."""
    sheet = io.StringIO()
    lines: list[Iterable[str | None]] = [rows[0].keys(), *(row.values() for row in rows)]
    csv.writer(sheet).writerows(map(_prose, row) for row in lines)
    return sheet.getvalue().encode("utf-8-sig")


def csv_chunks(page: CasePage) -> Iterator[bytes]:
    """UTF-8 with the mark by which Excel knows it."""
    label = lru_cache(ROWS_PER_CHUNK)(_text)
    for start in range(0, max(1, len(page.rows)), ROWS_PER_CHUNK):
        table, chunk = replace(page, rows=page.rows[start : start + ROWS_PER_CHUNK]).columns(), io.StringIO()
        columns = []
        for name, cells in table.items():
            escape = _prose if name.partition(".")[2] in page.shown else label
            columns.append([escape(cell) if isinstance(cell, str) else cell for cell in cells])
        csv.writer(chunk).writerows(chain([] if start else [map(_text, table)], zip(*columns, strict=True)))
        yield chunk.getvalue().encode("utf-8" if start else "utf-8-sig")
