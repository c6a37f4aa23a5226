"""Excel workbooks. The table is the one worksheet that has the plan's columns."""

import io
import re
from typing import Any

from onrecord.inputs.files import File
from onrecord.inputs.headers import SEARCHED_ROWS, find_header
from onrecord.inputs.limits import MAX_CELLS, MAX_HELD_BYTES, at_most, check_expansion, within
from onrecord.inputs.numerals import has_decimal_points
from onrecord.inputs.records import as_text, to_array
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused


def recognise(file: File) -> Confidence:
    named = file.suffix in (".xlsx", ".xlsm") or re.search(rb"\0(xl/|\[Content_Types\]\.xml)", file.head[:2000])
    return Confidence.SIGNATURE if file.head.startswith(b"PK") and named else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_extent(file)
    try:
        with (
            io.BufferedReader(file.open()) as stream,
            CalamineWorkbook.from_filelike(stream) as book,
        ):
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise Refused(f"the workbook cannot be read: {error}") from error
    found = {
        name: find_header([[as_text(cell) for cell in row] for row in grid[:SEARCHED_ROWS]], wanted)
        for name, grid in grids.items()
        if grid
    }
    best = [name for name, (_, named) in found.items() if named == max(named for _, named in found.values())]
    if len(best) != 1:
        raise Refused(f"any of the worksheets {listing(best)} could be meant; keep one" if best else "it is empty")
    return _sheet(grids[best[0]], found[best[0]][0], wanted)


def _check_extent(file: File) -> None:
    """The library lays each worksheet out in full, so one stray cell in a far corner would exhaust memory."""
    from onrecord.inputs import archives

    cells = 0
    with archives.opened(file) as archive:
        size = sum(info.file_size for info in archive.infolist())
        check_expansion(file.size, size)
        within(MAX_HELD_BYTES, size, "decompressed, it")
        for name in archive.namelist():
            xml = archives.member(archive, name, MAX_HELD_BYTES)
            if letters := set(re.findall(rb"""\sr=["']([A-Za-z]+)[0-9]+["'][^>/]*>""", xml)):
                height = max(map(int, set(re.findall(rb"""\sr=["'][A-Za-z]+([0-9]+)["'][^>/]*>""", xml))))
                cells += height * max(map(_column_number, letters))
    at_most(MAX_CELLS, cells, "cells, counting the empty ones before the last")


def _column_number(letters: bytes) -> int:
    return sum(int(26**place) * (letter - ord("A") + 1) for place, letter in enumerate(reversed(letters[:9].upper())))


def _sheet(grid: list[list[Any]], top: int, wanted: WantedColumns) -> Sheet:
    header, rows = [as_text(cell) for cell in grid[top]], grid[top + 1 :]
    columns = {
        name: to_array([None if row[position] == "" else row[position] for row in rows])
        for position, name in enumerate(header)
        if name in wanted
    }
    points = has_decimal_points(cell for row in rows[:SEARCHED_ROWS] for cell in row if isinstance(cell, str))
    return Sheet("xlsx", header, columns, len(rows), lambda row: f"row {top + row + 2}", points, hand_edited=True)
