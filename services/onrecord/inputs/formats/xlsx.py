"""Excel workbooks. The table is the one worksheet that has the plan's columns."""

import io
import re
import zipfile
from typing import IO, Any

from onrecord.inputs.files import File
from onrecord.inputs.headers import SEARCHED_ROWS, find_header
from onrecord.inputs.limits import MAX_CELLS, MAX_HELD_BYTES, at_most, check_expansion, within
from onrecord.inputs.numerals import has_decimal_points
from onrecord.inputs.records import as_text, to_array
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns, fold, listing
from onrecord_schemas.errors import Refused

NO_NUMBER = ("#N/A", "#DIV/0!")
UNCOMPUTED = "onrecord: formula without a value"
# A cell's attributes, its formula, and the value that was saved with it, if any.
_FORMULA_CELL = re.compile(
    rb"<(?P<ns>(?:\w+:)?)c\b(?P<attributes>[^<>]*)>\s*<(?P=ns)f\b[^<>]*(?:/>|>[^<]*</(?P=ns)f>)\s*"
    rb"(?P<saved><(?P=ns)v\b[^<>]*(?:/>|>(?P<value>[^<]*)</(?P=ns)v>))?\s*</(?P=ns)c>"
)
_CELL_TYPE = re.compile(rb"""\st=["'](\w+)["']""")


def recognise(file: File) -> Confidence:
    named = file.suffix in (".xlsx", ".xlsm") or re.search(rb"\0(xl/|\[Content_Types\]\.xml)", file.head[:2000])
    return Confidence.SIGNATURE if file.head.startswith(b"PK") and named else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    _check_extent(file)
    try:
        with _with_uncomputed_marked(file) as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
            grids = {name: own.to_python(skip_empty_area=False, preserve_errors=True) for name, own in sheets.items()}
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


def _with_uncomputed_marked(file: File) -> IO[bytes]:
    """A script saves a formula with no value, or with 0, for Excel to compute. The library would take that for data."""
    from onrecord.inputs import archives

    with archives.opened(file) as archive:
        parts = {name: archives.member(archive, name, MAX_HELD_BYTES) for name in archive.namelist()}
    stale = re.search(rb"""fullCalcOnLoad=["'](1|true)""", parts.get("xl/workbook.xml", b""))

    def mark(cell: re.Match[bytes]) -> bytes:
        empty_text = cell["saved"] and _CELL_TYPE.findall(cell["attributes"]) == [b"str"]
        if empty_text or (cell["value"] and not (stale and cell["value"] == b"0")):
            return cell[0]
        return b'<c%b t="str"><v>%b</v></c>' % (_CELL_TYPE.sub(b"", cell["attributes"]), UNCOMPUTED.encode())

    marked = {name: _FORMULA_CELL.sub(mark, xml) for name, xml in parts.items() if re.search(rb"f[ >/]", xml)}
    if not any(UNCOMPUTED.encode() in xml for xml in marked.values()):
        return io.BufferedReader(file.open())
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, xml in (parts | marked).items():
            archive.writestr(name, xml)
    copy.seek(0)
    return copy


def _column_number(letters: bytes) -> int:
    return sum(int(26**place) * (letter - ord("A") + 1) for place, letter in enumerate(reversed(letters[:9].upper())))


def _sheet(grid: list[list[Any]], top: int, wanted: WantedColumns) -> Sheet:
    from python_calamine import CellError

    header, rows = [as_text(cell) for cell in grid[top]], grid[top + 1 :]
    columns = {}
    for position, name in enumerate(header):
        if name not in wanted:
            continue
        cells = [row[position] for row in rows]
        if UNCOMPUTED in cells:
            raise Refused(
                f"row {top + cells.index(UNCOMPUTED) + 2}, column {name!r}: its formula has not been computed; "
                "recalculate the workbook in a spreadsheet, and save it"
            )
        errors = {row: cell.value for row, cell in enumerate(cells) if type(cell) is CellError}
        for row, error in errors.items():
            # As text it would differ from every label, and as a blank it would equal ''. Either passes a guardrail.
            if fold(name) in map(fold, wanted.text):
                raise Refused(f"row {top + row + 2}, column {name!r}: it holds the error {error}; correct the cell")
            cells[row] = None if error in NO_NUMBER else error
        columns[name] = to_array([None if cell == "" else cell for cell in cells])
    points = has_decimal_points(cell for row in rows[:SEARCHED_ROWS] for cell in row if isinstance(cell, str))
    return Sheet("xlsx", header, columns, len(rows), lambda row: f"row {top + row + 2}", points, hand_edited=True)
