"""Lists of case ids, and single columns."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onrecord.inputs.arrays import Array
from onrecord.inputs.cells import Cells, filled_rows
from onrecord.inputs.files import File, Upload
from onrecord.inputs.guesser import ColumnGuesser
from onrecord.inputs.labels import coded
from onrecord.inputs.limits import MAX_HELD_BYTES, MAX_ROWS, at_most, within
from onrecord.inputs.records import to_array
from onrecord.inputs.sheet import ID, Sheet, WantedColumns
from onrecord.inputs.tables import Table, read_sheets, refusals_naming, rereadable
from onrecord_schemas.errors import Refused
from onrecord_workers.evidence import Labels, Numbers
from onrecord_workers.progress import Progress, silent


def read_cases(
    table: Table, id_column: str | None = None, progress: Progress = silent, doubts: list[str] | None = None
) -> Labels:
    """The distinct case ids in a table, with those that a log promises but lacks. An unnamed column is guessed.

    `doubts` gains the reason why the table may hold only part of a run.
    """
    table = rereadable(table)
    if id_column is None:
        guesser = ColumnGuesser(read_sheets(table, WantedColumns(guessing=True), progress))
        id_column = guesser.id(guesser.arm())
    ids = []
    for sheet in read_sheets(table, WantedColumns([id_column]), progress):
        column = sheet.require(id_column, ID)
        if sheet.unvouched and doubts is not None:
            doubts.append(sheet.unvouched)
        ids.append(Cells(sheet, column, filled_rows(sheet, column)).ids())
    return _distinct(ids)


def read_numbers(table: Table, column: str) -> Numbers:
    """A column's values in the table's order, NaN where one is missing."""
    sheets = read_sheets(table, WantedColumns([column]))
    return np.concatenate([Cells(sheet, sheet.require(column)).numbers() for sheet in sheets])


def _distinct(ids: Sequence[Array]) -> Labels:
    return coded(ids)[0].labels


def read_manifest(path: str | os.PathLike[str] | Upload) -> Labels:
    """One id a line. A line in double quotes is a JSON string, which is how an id holds a line break."""
    name = path.name if isinstance(path, Upload) else os.fspath(path)
    with refusals_naming(name):
        file = File(path if isinstance(path, Upload) else Path(path))
        within(MAX_HELD_BYTES, file.size)
        with file.text(file.scanned.encoding) as stream:
            text = stream.read().replace("\r\n", "\n").replace("\r", "\n")
        at_most(MAX_ROWS, text.count("\n"), "lines")
        lines = text.split("\n")
        if '"' in text:
            lines = [_unquoted(line, number) for number, line in enumerate(lines, 1)]
    sheet = Sheet("manifest", [ID], {ID: to_array(lines)}, len(lines), lambda row: f"line {row + 1}", name=name)
    if not len(ids := Cells(sheet, ID).text.drop_null()):
        raise Refused(f"{name}: it lists no case")
    return _distinct([ids])


def _unquoted(line: str, number: int) -> str:
    try:
        return str(json.loads(line)) if line.lstrip().startswith('"') else line
    except ValueError as error:
        raise Refused(f"line {number} begins with a quote but is not one JSON string") from error


def write_manifest(cases: Labels) -> bytes:
    """The bytes from which `read_manifest` gives these cases back."""
    if not any(mark in cases.data for mark in (b"\n", b"\r", b'"', "\ufeff".encode())):
        return cases.data.replace(b"\0", b"\n")
    return "".join(f"{_quoted(case)}\n" for case in cases.tolist()).encode()


def _quoted(case: str) -> str:
    plain = "\n" not in case and "\r" not in case and not case.startswith(('"', "\ufeff"))
    return case if plain else json.dumps(case, ensure_ascii=False)
