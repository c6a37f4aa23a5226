"""Opens whatever a user calls a table, and reads it as sheets."""

import csv
import os
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias, cast

import pyarrow as pa

from onrecord.inputs import formats
from onrecord.inputs.files import File, Upload
from onrecord.inputs.limits import MAX_COLUMNS, MAX_FILES, MAX_HELD_BYTES, MAX_ROWS, at_most, within
from onrecord.inputs.memory import read_object
from onrecord.inputs.sheet import Sheet, WantedColumns
from onrecord_schemas.errors import Refused
from onrecord_workers.progress import Progress, silent
from onrecord_workers.threads import MANY_BYTES, started


class ArrowStream(Protocol):
    """A pandas, polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Table: TypeAlias = str | os.PathLike[str] | Upload | Sequence[Mapping[str, Any]] | Mapping[str, Any] | ArrowStream


@contextmanager
def refusals_naming(name: object) -> Iterator[None]:
    """Turns each way in which a library rejects content into a refusal that names the file."""
    try:
        yield
    except Refused as error:
        raise Refused(f"{name}: {error}") from error
    except RecursionError as error:
        raise Refused(f"{name}: it is nested too deeply") from error
    except MemoryError as error:
        raise Refused(f"{name}: there is not enough memory to read it") from error
    except (OSError, ValueError, EOFError, csv.Error, zlib.error, pa.ArrowException) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)[:300]
        raise Refused(f"{name}: it cannot be read: {cause}") from error


def rereadable(table: Table) -> Table:
    """The table in a form that can be read twice: standard input, pipes and streams are taken into memory."""
    if not isinstance(table, str | os.PathLike):
        with refusals_naming("the table"):
            if hasattr(table, "__arrow_c_stream__") and not isinstance(table, Sized):
                return cast(ArrowStream, pa.RecordBatchReader.from_stream(table).read_all())
            if isinstance(table, Iterator):
                return list(islice(cast(Iterator[Mapping[str, Any]], table), MAX_ROWS + 1))
        return table
    with refusals_naming(table):
        if table == "-":
            return _drain("standard input", sys.stdin.buffer)
        path = Path(table)
        if path.is_file() or path.is_dir():
            return path
        with path.open("rb") as pipe:
            return _drain(path.name, pipe)


def _drain(name: str, stream: IO[bytes]) -> Upload:
    data = stream.read(MAX_HELD_BYTES + 1)
    within(MAX_HELD_BYTES, len(data), "what came through the pipe")
    return Upload(name, data)


def read_sheets(table: Table, wanted: WantedColumns, progress: Progress = silent) -> list[Sheet]:
    """One sheet, or one for each log in a folder."""
    if isinstance(table, str | os.PathLike):
        table = rereadable(table)
    if isinstance(table, Upload):
        return [_read_file(table, table.name, wanted, progress)]
    if not isinstance(table, Path):
        with refusals_naming("the table"):
            return [_checked(read_object(table, wanted))]
    with refusals_naming(table):
        logs = formats.logs_of(table)
        at_most(MAX_FILES, len(logs), "logs")
        if table.is_dir() and not logs:
            raise Refused("the folder holds no harness's log (lm-eval writes them with --log_samples); name a file")
    return [_read_file(path, str(path), wanted, progress, bool(logs)) for path in logs or [table]]


def _read_file(
    origin: Path | Upload, name: str, wanted: WantedColumns, progress: Progress, in_folder: bool = False
) -> Sheet:
    with refusals_naming(name):
        file = File(origin, in_folder=in_folder)
        if not file.opening:
            raise Refused("it is empty")
        digest = started(file.digest, file.size >= MANY_BYTES and not wanted.guessing)
        with progress(f"Reading {file.name}", file.size) as file.advance:
            sheet = _checked(formats.read(file, wanted))
            sheet.name, sheet.digest = name, None if wanted.guessing else digest()
        return sheet


def _checked(sheet: Sheet) -> Sheet:
    at_most(MAX_ROWS, sheet.rows, "rows")
    at_most(MAX_COLUMNS, len(sheet.header), "columns")
    if not sheet.rows:
        raise Refused("it has no rows")
    return sheet
