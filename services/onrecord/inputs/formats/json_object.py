"""One JSON object that holds a table: keyed by case, by arm and then case, by column, or wrapping a list of records."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.files import File
from onrecord.inputs.limits import MAX_RECORD_BYTES, within
from onrecord.inputs.memory import from_columns
from onrecord.inputs.records import Record, batched, from_records
from onrecord.inputs.sheet import ARM, ID, REPEAT, Confidence, Sheet, WantedColumns, listing
from onrecord_schemas.errors import Refused

BARE_VALUE = "score"


class _Repeating(dict[str, Any]):
    """An object in which a key appears twice. `json` would keep the last, so that a retried case passes unseen."""

    pairs: list[tuple[str, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) == len(pairs):
        return fields
    repeating = _Repeating(fields)
    repeating.pairs = pairs
    return repeating


def _pairs(fields: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    return fields.pairs if isinstance(fields, _Repeating) else fields.items()


def recognise(file: File) -> Confidence:
    return Confidence.SYNTAX if file.opening.startswith("{") and not jsontext.is_lines(file) else Confidence.NONE


def read(file: File, wanted: WantedColumns) -> Sheet:
    within(MAX_RECORD_BYTES, file.size, "as one JSON object (JSON Lines may be larger), it")
    with jsontext.document(file) as cursor:
        top = cursor.value(json.JSONDecoder(object_pairs_hook=_object))
        cursor.finish()
    if "n-samples" in top and "results" in top:
        raise Refused("it is lm-eval's summary of a run; run with --log_samples, and give the folder")
    if (name := _only_table(top, wanted)) is not None:
        top = {name: top[name]}
    if _is_columns(top, wanted):
        return from_columns("json", [pair for pair in _pairs(top) if isinstance(pair[1], list)], wanted)
    sheet = from_records("json", batched(_records(top, wanted)), wanted)
    if ID in sheet.columns:
        sheet.place = lambda row: f"case {sheet.columns[ID][row]}"
    return sheet


def _only_table(top: dict[str, Any], wanted: WantedColumns) -> str | None:
    """The one member whose records have the plan's columns. A summary beside it may use the same names."""
    if any(name in wanted.arms for name in top):
        return None
    tables = [name for name, value in top.items() if not wanted.asks_for(name) and _holds_records(value, wanted)]
    return tables[0] if len(tables) == 1 else None


def _holds_records(value: Any, wanted: WantedColumns) -> bool:
    if isinstance(value, dict):
        value = [] if any(map(wanted.asks_for, value)) else list(value.values())
    return _is_records(value) and all(isinstance(item, dict) for item in value) and any(map(wanted.asks_for, value[0]))


def _is_columns(top: dict[str, Any], wanted: WantedColumns) -> bool:
    lists = {name: value for name, value in top.items() if isinstance(value, list) and not _is_records(value)}
    if wanted.guessing:
        return len(lists) == len(top) > 1 and any(isinstance(value[0], str) for value in lists.values() if value)
    return any(map(wanted.asks_for, lists))


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _records(top: dict[str, Any], wanted: WantedColumns) -> Iterable[Record]:
    objects = {name: value for name, value in top.items() if isinstance(value, dict)}
    lists = {name: value for name, value in top.items() if _is_records(value)}
    if isinstance(top.get("columns"), list) and isinstance(top.get("data"), list) and not _is_records(top["data"]):
        header, rows = msgspec.convert([top["columns"], top["data"]], tuple[list[str | int], list[list[Any]]])
        return (dict(zip(map(str, header), row, strict=True)) for row in rows)
    if objects and len(objects) == len(top) and all(_has_score(fields, wanted) for fields in objects.values()):
        return _by_case(top)
    if not objects and not lists and _has_score(top, wanted):
        return [top]
    if any(name in wanted.arms for name in objects | lists):
        return _by_arm(top)
    if any(map(wanted.asks_for, objects)):
        return _by_column({name: value for name, value in objects.items() if wanted.asks_for(name)})
    if lists and (len(lists) == 1 or len(lists) < len(top)):
        return _wrapped(lists, wanted)
    # No name settles it, so the level with the most keys is the cases.
    if max(map(len, objects.values()), default=0) <= len(top) or _has_wanted_fields(objects, wanted):
        return _by_case(top)
    largest = max(objects.values(), key=len)
    if not all(isinstance(value, dict) for value in largest.values()):
        return _by_column(objects) if wanted.guessing or _has_lists(largest) else _by_case(top)
    return _by_arm(top) if len(objects) == len(top) > 1 else _by_case(largest)


def _has_score(fields: dict[str, Any], wanted: WantedColumns) -> bool:
    """Whether this is one record, and not a table with a case that is named like a column."""
    return any(wanted.asks_for(name) and name not in wanted.text for name in fields)


def _has_wanted_fields(objects: dict[str, dict[str, Any]], wanted: WantedColumns) -> bool:
    return any(map(wanted.asks_for, next(iter(objects.values()), ())))


def _has_lists(fields: dict[str, Any]) -> bool:
    return isinstance(next(iter(fields.values())), list)


def _wrapped(lists: dict[str, list[Record]], wanted: WantedColumns) -> list[Record]:
    fitting = [name for name, records in lists.items() if any(map(wanted.asks_for, records[0]))] or list(lists)
    if len(fitting) > 1:
        raise Refused(f"the results could be any of the lists {listing(fitting)}; keep one")
    return lists[fitting[0]]


def _by_case(cases: dict[str, Any]) -> Iterator[Record]:
    for case, values in _pairs(cases):
        for turn, value in _turns(values):
            yield (value if isinstance(value, dict) else {BARE_VALUE: value}) | {ID: case, REPEAT: turn}


def _by_arm(arms: dict[str, Any]) -> Iterator[Record]:
    for arm, cases in _pairs(arms):
        records = _by_case(cases) if isinstance(cases, dict) else cases if _is_records(cases) else ()
        yield from ({**record, ARM: arm} if isinstance(record, dict) else record for record in records)


def _by_column(columns: dict[str, dict[str, Any]]) -> Iterable[Record]:
    rows: dict[tuple[str, int], dict[str, Any]] = {}
    for name, cases in columns.items():
        if isinstance(cases, _Repeating):
            raise Refused(f"a case appears twice under {name!r}")
        for case, values in cases.items():
            for turn, value in _turns(values):
                rows.setdefault((case, turn), {ID: case, REPEAT: turn})[name] = value
    return rows.values()


def _turns(values: Any) -> Iterable[tuple[int, Any]]:
    """A list under a case holds its repeats."""
    return enumerate((values or [None]) if isinstance(values, list) else [values], 1)
