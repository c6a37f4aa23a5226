"""Turns records, which are dicts that may nest, into columns with dotted names."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from types import NoneType
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from blake3 import blake3

from onrecord.inputs.arrays import Array, from_numpy, from_strings, repeated
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.limits import MAX_COLUMNS, MAX_NESTING, MAX_ROWS, MAX_VALUES, at_most
from onrecord.inputs.sheet import ARM, ID, Sheet, WantedColumns
from onrecord_schemas.errors import Refused

T = TypeVar("T")
Record = Mapping[str, Any]

# Text that is longer than this on average is a prompt or an answer, which no guess needs.
PROSE_BYTES = 1000
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_DTYPES: dict[frozenset[type], type] = {frozenset({bool}): bool, frozenset({int}): np.int64, frozenset({float}): float}


def batched(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def wanted_batches(records: Iterable[Record], wanted: WantedColumns) -> Iterator[list[Record]]:
    """Batches of a log's records that keep only the names of unwanted fields, any of which may be megabytes long."""
    keep = cache(wanted.__contains__)
    return batched(({key: value if keep(key) else None for key, value in record.items()} for record in records), 100)


def from_log(format: str, records: Iterable[Record], wanted: WantedColumns, always: Sequence[str] = ()) -> Sheet:
    """A harness's records, each of which has an `ID`. The columns in `always` are read whatever the plan uses."""
    wanted = replace(wanted, columns=[*wanted.columns, *always])
    sheet = from_records(format, wanted_batches(records, wanted), wanted)
    if sheet.rows:
        sheet.add({"id": sheet.columns[ID]})
    sheet.place = lambda row: f"case {sheet.columns[ID][row]}"
    return sheet


def name_model(sheet: Sheet, model: str | None) -> None:
    """Says that one model gave every row. A plan may leave out the provider's prefix."""
    if model:
        short = [model.rpartition("/")[2]]
        sheet.add({ARM: repeated(model, sheet.rows)})
        sheet.logged_arms = {model: LoggedArm(model, short, short)}


def fingerprint(value: object) -> str:
    """Stands for a question, so that arms can be compared without holding its text."""
    return blake3(_sorted_json(value).encode()).hexdigest(8)


def transcript(messages: Iterable[Record]) -> str:
    """Chat messages without their ids, which differ from run to run, and without their images."""

    def said(content: object) -> str:
        parts = content if isinstance(content, list) else [content]
        return "\n".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)

    return "\n\n".join(f"{message.get('role')}: {said(message.get('content'))}" for message in messages)


def from_records(format: str, batches: Iterable[Sequence[Record]], wanted: WantedColumns) -> Sheet:
    header: dict[str, None] = {}
    chunks: dict[str, list[Array]] = {}
    ends: dict[str, int] = {}
    rows = 0

    def add(records: Sequence[Record], prefix: str, depth: int) -> None:
        at_most(MAX_NESTING, depth, "levels of nesting")
        for key in dict.fromkeys(chain.from_iterable(records)):
            name = f"{prefix}{key}"
            header[name] = None
            at_most(MAX_COLUMNS, len(header), "columns")
            if name not in wanted:
                if not rows and isinstance(inner := records[0].get(key), dict):
                    header.update(dict.fromkeys(f"{name}.{field}" for field in islice(inner, 10)))
                continue
            values = [record.get(key) for record in records]
            if dict in set(map(type, values)):
                add([value if isinstance(value, dict) else {} for value in values], f"{name}.", depth + 1)
                if wanted.guessing:
                    continue
            if ends.get(name, 0) > rows:
                raise Refused(f"{name!r} is both a field and the path of a nested one; rename one")
            array = to_array(values)
            if wanted.guessing and not wanted.asks_for(name) and name != ID and array.nbytes > PROSE_BYTES * len(array):
                continue
            chunks.setdefault(name, []).extend([pa.nulls(rows - ends.get(name, 0)), array])
            ends[name] = rows + len(records)

    for batch in batches:
        if set(map(type, batch)) != {dict}:
            for row, record in enumerate(batch, rows + 1):
                if not isinstance(record, Mapping):
                    raise Refused(f"record {row} is {str(record)[:40]!r}, where an object with named fields is needed")
        if batch:
            add(batch, "", 1)
        rows += len(batch)
        at_most(MAX_ROWS, rows, "rows")
        at_most(MAX_VALUES, rows * len(chunks), "values in the columns to be read")
    columns = {name: _joined([*parts, pa.nulls(rows - ends[name])]) for name, parts in chunks.items()}
    return Sheet(format, list(header), columns, rows, lambda row: f"record {row + 1}")


def _joined(parts: list[Array]) -> Array:
    types = {part.type for part in parts} - {pa.null()}
    common = types.pop() if len(types) == 1 else pa.string()
    return pa.chunked_array([part.cast(common) for part in parts if len(part)], common)


def to_array(values: Sequence[Any]) -> Array:
    """Values of one plain type keep it. A mixture becomes text, from which every number reads back exactly."""
    types = frozenset(map(type, values))
    kinds = types - {NoneType}
    if not kinds:
        return pa.nulls(len(values))
    if types == {str}:
        return from_strings(values)
    if dtype := _DTYPES.get(kinds):
        present = np.array([value is not None for value in values]) if NoneType in types else None
        try:
            return from_numpy(np.array(values if present is None else [v or 0 for v in values], dtype), present)
        except OverflowError:
            pass
    return from_strings([as_text(value) for value in values])


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case bool() | np.bool_():
            return "true" if value else "false"
        case float() | np.floating():
            text = str(value).removesuffix(".0")
            return "" if text == "nan" else text
        case dict() | list() | tuple():
            return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)
