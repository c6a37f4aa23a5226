"""Tables that are already in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from onrecord.inputs.arrays import Array, from_numpy
from onrecord.inputs.limits import MAX_NESTING, at_most
from onrecord.inputs.records import batched, from_records
from onrecord.inputs.sheet import Sheet, WantedColumns
from onrecord_schemas.errors import Refused


def read_object(table: Any, wanted: WantedColumns) -> Sheet:
    if isinstance(table, Mapping):
        return from_columns("python", table.items(), wanted)
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        # Arrow would refuse a whole pandas frame for one column of mixed objects, even an unused one.
        levels = [(name, table.index.get_level_values(name)) for name in table.index.names if name is not None]
        return from_columns("python", [*(level for level in levels if level[0] not in table), *table.items()], wanted)
    if hasattr(table, "__arrow_c_stream__"):
        arrow = pa.RecordBatchReader.from_stream(table).read_all()
        return from_arrow("python", arrow.column_names, arrow, wanted)
    if isinstance(table, Iterable) and not isinstance(table, bytes):
        return from_records("python", batched(table, 50_000), wanted)
    raise Refused(f"{type(table).__name__} is not a path, a list of dicts, a dict of columns or a data frame")


def from_columns(format: str, columns: Iterable[tuple[Any, Any]], wanted: WantedColumns) -> Sheet:
    header, lengths = [], {}
    arrays: dict[str, Array] = {}
    for key, values in columns:
        header.append(name := str(key))
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
            raise Refused(f"column {name!r} is not a list of values")
        lengths[len(values)] = name
        if name in wanted:
            arrays |= _arrays(name, values, wanted)
    if len(lengths) > 1:
        sizes = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise Refused(f"its columns differ in length: {sizes}")
    return Sheet(format, _with_nested(header, arrays), arrays, max(lengths, default=0))


def _arrays(name: str, values: Any, wanted: WantedColumns) -> dict[str, Array]:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return {name: from_numpy(values)}
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _flattened(name, values, wanted)
    if hasattr(values, "isna"):
        if values.dtype != object:
            return _flattened(name, pa.array(values), wanted)
        values = values.where(~values.isna(), None)
    elif hasattr(values, "__arrow_c_stream__"):
        return _flattened(name, pa.chunked_array(values), wanted)
    return from_records("python", batched(({name: value} for value in values), 50_000), wanted).columns


def from_arrow(format: str, header: Sequence[str], table: Any, wanted: WantedColumns) -> Sheet:
    arrays: dict[str, Array] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        arrays |= _flattened(name, column, wanted)
    return Sheet(format, _with_nested(header, arrays), arrays, table.num_rows)


def _with_nested(header: Sequence[str], arrays: Mapping[str, Array]) -> list[str]:
    top = set(header)
    return [*header, *(name for name in arrays if name not in top)]


def _flattened(name: str, column: Array, wanted: WantedColumns, depth: int = 1) -> dict[str, Array]:
    at_most(MAX_NESTING, depth, "levels of nesting")
    arrays = {name: column} if name in wanted else {}
    if arrays and pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            arrays |= _flattened(f"{name}.{field.name}", values, wanted, depth + 1)
    return arrays
