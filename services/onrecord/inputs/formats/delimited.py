"""CSV and TSV, as programs write them and as people and spreadsheets save them."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice, repeat
from operator import attrgetter

import pyarrow as pa
import pyarrow.csv as arrow_csv
from msgspec import Struct

from onrecord.inputs.arrays import Array, from_strings, unchunked
from onrecord.inputs.files import File
from onrecord.inputs.headers import SEARCHED_ROWS, find_header
from onrecord.inputs.limits import MAX_COLUMNS, MAX_RECORD_BYTES, MAX_ROWS, MIB, at_most
from onrecord.inputs.numerals import has_decimal_points
from onrecord.inputs.sheet import Confidence, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

DELIMITERS = "\t;|,"
BATCH_ROWS = 10_000


class _Dialect(Struct, frozen=True):
    delimiter: str
    header: list[str]
    lines_above_data: int
    sample: list[list[str]]
    # Greater for the likelier delimiter.
    rank: tuple[int, bool, int, int]


def recognise(file: File) -> Confidence:
    return Confidence.ANY_TEXT


def read(file: File, wanted: WantedColumns) -> Sheet:
    if "\0" in file.opening[:1000].partition("\n")[0]:
        raise Refused("it is in no format that onrecord reads; see docs/inputs.md")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    encoding, quotes = file.scanned
    marks = [mark for mark in DELIMITERS if mark in file.opening or mark == ","]
    dialect = max((_dialect(file.head, encoding, mark, wanted) for mark in marks), key=attrgetter("rank"))
    at_most(MAX_COLUMNS, len(dialect.header), "columns")
    used = [position for position, name in enumerate(dialect.header) if name in wanted]
    # Arrow would take the rest of the file for one value after a quote that is never closed.
    regular = quotes % 2 == 0 and not (quotes and any(cell.startswith(' "') for row in dialect.sample for cell in row))
    arrays = _read_regular(file, encoding, dialect, used, quotes > 0) if regular and used else None
    if not arrays or (quotes and _joins_lines(file, encoding, dialect, len(arrays[0]))):
        arrays = _read_irregular(file, encoding, dialect, used)

    def place(row: int) -> str:
        return f"line {next(islice(_rows(file, encoding, dialect), row, None))[0]}"

    columns = {dialect.header[position]: array for position, array in zip(used, arrays, strict=True)}
    rows = len(arrays[0]) if arrays else 1
    return Sheet("csv", dialect.header, columns, rows, place, _decimal_points(dialect, used, quotes), hand_edited=True)


def _dialect(head: bytes, encoding: str, delimiter: str, wanted: WantedColumns) -> _Dialect:
    parser = csv.reader(io.TextIOWrapper(io.BytesIO(head), encoding, "ignore", newline=""), delimiter=delimiter)
    rows, lines = zip(*((row, parser.line_num) for row in islice(parser, SEARCHED_ROWS)), strict=True)
    position, named = find_header([list(map(_unpadded, row)) for row in rows] if b'"' in head else rows, wanted)
    header, sample = [_unpadded(cell) for cell in rows[position]], list(rows[position:])
    even = sum(len(row) == len(header) for row in sample)
    return _Dialect(delimiter, header, lines[position], sample, (named, len(header) > 1, even, len(header)))


def _unpadded(name: str) -> str:
    return name.strip().removeprefix('"').removesuffix('"') if name.startswith(' "') else name


def _decimal_points(dialect: _Dialect, used: list[int], quotes: int) -> bool:
    # Where commas part the fields, a quoted "1,2" in a column that nobody reads is more likely a list.
    listed = dialect.delimiter == ","
    if listed and not quotes:
        return True
    cells = (cell for row in dialect.sample for position, cell in enumerate(row) if not listed or position in used)
    return has_decimal_points(cells, semicolons=dialect.delimiter == ";")


def _read_regular(file: File, encoding: str, dialect: _Dialect, used: list[int], quoted: bool) -> list[Array] | None:
    """None if some row is longer or shorter than the header."""
    names = [str(position) for position in range(len(dialect.header))]
    types = {names[position]: pa.string() for position in used}
    reading = arrow_csv.ReadOptions(
        use_threads=file.size > MIB,
        skip_rows=dialect.lines_above_data,
        column_names=names,
        encoding=encoding.removesuffix("-sig"),
    )
    parsing = arrow_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=quoted)
    converting = arrow_csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=[""], strings_can_be_null=True
    )
    try:
        return list(map(unchunked, arrow_csv.read_csv(file.open(), reading, parsing, converting).columns))
    except pa.ArrowInvalid:
        return None


def _joins_lines(file: File, encoding: str, dialect: _Dialect, rows: int) -> bool:
    """Whether some value spans lines. Arrow lets two stray quotes swallow the rows between them; `csv` does not."""
    with file.text(encoding) as text:
        lines = filter(str.strip, islice(text, dialect.lines_above_data, None))
        tabs = Counter(map(str.count, lines, repeat("\t")))
    # Tabbed files are often written with no quoting at all.
    if dialect.delimiter == "\t" and tabs.total() > rows and tabs.keys() == {len(dialect.header) - 1}:
        raise Refused("quotes join lines that each look like a whole row; quote the values that hold a quote")
    return tabs.total() > rows


def _read_irregular(file: File, encoding: str, dialect: _Dialect, used: list[int]) -> list[Array]:
    chunks: list[list[Array]] = [[] for _ in used]
    rows, count = _rows(file, encoding, dialect), 0
    while used and (batch := [[cells[position] for position in used] for _, cells in islice(rows, BATCH_ROWS)]):
        count += len(batch)
        at_most(MAX_ROWS, count, "rows")
        for column, values in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(from_strings(values))
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def _rows(file: File, encoding: str, dialect: _Dialect) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts. Blank cells past the header's last are allowed."""
    width = len(dialect.header)
    needed = max((position + 1 for position, name in enumerate(dialect.header) if name.strip()), default=0)
    with file.text(encoding) as text:
        lines = islice(text, dialect.lines_above_data, None)
        parser = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
        line = dialect.lines_above_data + 1
        try:
            for cells in parser:
                if "".join(cells if len(cells) < needed else cells[width:]).strip():
                    raise Refused(
                        f"line {line} has {len(cells)} fields where the header has {width}; "
                        f"complete or remove it, and quote values that hold {dialect.delimiter!r}"
                    )
                if cells:
                    yield line, cells + [""] * (width - len(cells))
                line = dialect.lines_above_data + parser.line_num + 1
        except csv.Error as error:
            raise Refused(f"line {line}: a quoted value is not closed properly ({error})") from error
