"""Reads prompts and outputs by case, to show or to keep.

This is a second pass over the files, so that asking for text cannot change how a score is read.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.arrays import Array, from_numpy, from_strings, masked, string_buffers, to_mask, to_numpy, unchunked
from onrecord.inputs.cells import Cells
from onrecord.inputs.columns import ColumnFinder, SideTable, id_column, pad_tasks, wanted_by
from onrecord.inputs.gathering import only_sheet, read_parts
from onrecord.inputs.labels import as_labels, coded
from onrecord.inputs.preferences import sides
from onrecord.inputs.preferences.outcomes import OutcomeFinder
from onrecord.inputs.selection import select
from onrecord.inputs.sheet import OUTPUT, PROMPT, REPEAT
from onrecord.inputs.tables import Table, read_sheets
from onrecord.inputs.tasks import TASK
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_workers.evidence import Evidence, Rows, Text
from onrecord_workers.evidence.text import CaseText
from onrecord_workers.progress import Progress, silent

MAX_CHARACTERS = 100_000
CUT = f"… (cut at {MAX_CHARACTERS:,} characters)"
STAND_INS = {"prompt": PROMPT, "output": OUTPUT}


class SourceFile(NamedTuple):
    """A side table has no arm, and a table in memory has no digest."""

    arm: str | None
    name: str
    digest: str | None


class FileText(NamedTuple):
    text: CaseText
    files: list[SourceFile]
    # The columns that no arm has.
    lacking: list[str]


def read_text(
    plan: Plan,
    columns: Sequence[str],
    table: Table | None = None,
    arms: Mapping[str, Table] = MappingProxyType({}),
    side: Table | None = None,
    *,
    only: Collection[str] | None = None,
    may_lack: bool = False,
    progress: Progress = silent,
) -> FileText:
    """These columns of the rows that the plan reads, for `only` some cases or for all. Any arm may be absent."""
    stand_ins = [STAND_INS[name] for name in columns if name in STAND_INS]
    finder, parts = read_with_columns(plan, [*columns, *stand_ins], table, arms, side, progress)
    files = [SourceFile(part.arm, part.sheet.name, part.sheet.digest) for part in parts]
    files += [SourceFile(None, finder.side.sheet.name, finder.side.sheet.digest)] if finder.side else []
    # One arm may lack a column, as an old baseline may. So may a log in which every case failed.
    answered = [part for part in parts if not part.failed.all()]
    lacking = [name for name in columns if answered and not any(_cells(finder, part, name) for part in parts)]
    if lacking and not may_lack:
        answered[0].sheet.require(plan.arms[answered[0].arm].columns.get(lacking[0], lacking[0]))
    # A row with nothing but text is no case.
    parts = [part.where(~part.cells(part.id_column).blank()) for part in parts]
    if only is not None:
        parts = [part.where(to_mask(pc.is_in(part.ids, from_strings(list(only))))) for part in parts]
    if not (parts := [part for part in parts if len(part)]):
        return FileText(CaseText(tuple(columns), Evidence(coded([from_strings([])])[0].labels, {})), files, lacking)
    cases = coded([part.ids for part in parts])
    texts = {name: [_verbatim(_cells(finder, part, name), len(part)) for part in parts] for name in columns}
    texts[REPEAT] = _repeats(finder, parts)

    def rows_of(arm: str) -> Rows:
        own = [at for at, part in enumerate(parts) if part.arm == arm]
        held = {name: _unsorted([pieces[at] for at in own]) for name, pieces in texts.items()}
        return Rows(np.concatenate([cases[at].codes for at in own]), held)

    found = Evidence(cases[0].labels, {arm: rows_of(arm) for arm in dict.fromkeys(part.arm for part in parts)})
    return FileText(CaseText(tuple(columns), found), files, lacking)


def _unsorted(pieces: Sequence[Array]) -> Text:
    """Each distinct value once, as it comes. Sorting prose is slow, and nothing looks it up."""
    encoded = unchunked(pa.chunked_array(map(unchunked, pieces))).dictionary_encode()
    return Text(as_labels(encoded.dictionary), to_numpy(encoded.indices, np.int32, -1))


def read_with_columns(
    plan: Plan,
    names: Sequence[str],
    table: Table | None,
    arms: Mapping[str, Table],
    side: Table | None,
    progress: Progress,
) -> tuple[ColumnFinder, list[ArmPart]]:
    """The rows that the plan selects, with these columns besides its own."""
    is_pair, wanted = plan.design == "preference", wanted_by(plan)
    asked = [*names, *(arm.columns[name] for arm in plan.arms.values() for name in names if name in arm.columns)]
    wanted = replace(
        wanted,
        columns=[*wanted.columns, *asked, *(sides.wanted_columns(plan) if is_pair else ())],
        text=[*wanted.text, *(name for name in asked if not wanted.asks_for(name))],
        by_task=side is None and plan.evidence.segment == TASK,
    )
    keys = [key for key in plan.arms if (table is not None or not arms or key in arms)]
    keys = [key for key in keys if key != BASELINE or not is_pair]
    parts = read_parts(plan, wanted, keys, table, arms, progress, every_arm=False)
    pad_tasks(plan, [part.sheet for part in parts])
    beside = None if side is None else SideTable(only_sheet(read_sheets(side, wanted, progress)), id_column(plan))
    finder = (OutcomeFinder if is_pair else ColumnFinder)(plan, beside)
    selected = select(finder, parts, plan.evidence.where) if plan.evidence.where else parts
    return finder, [part for part in selected if len(part)]


def _cells(finder: ColumnFinder, part: ArmPart, name: str) -> Cells | None:
    own = finder.plan.arms[part.arm].columns.get(name, name)
    if column := part.sheet.find(own, STAND_INS.get(own)):
        return part.cells(column)
    return finder.side.cells(own, part) if finder.side else None


def _repeats(finder: ColumnFinder, parts: Sequence[ArmPart]) -> list[Array]:
    """A log numbers its repeats even where there is only one."""
    named = finder.plan.evidence.repeat
    cells = ((named and _cells(finder, part, named)) or _cells(finder, part, REPEAT) for part in parts)
    repeats = [one.text if one else _verbatim(None, len(part)) for one, part in zip(cells, parts, strict=True)]
    return (
        repeats
        if named or any(len(pc.unique(one)) > 1 for one in repeats)
        else [_verbatim(None, len(one)) for one in repeats]
    )


def _verbatim(cells: Cells | None, rows: int) -> Array:
    """Not trimmed, unlike a label: a stray space may be just why a case failed."""
    if cells is None:
        return pa.nulls(rows, pa.string())
    values = cells.values
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        raise Refused(f"{cells.sheet.name}: column {cells.name!r} holds bytes, which are not text")
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return cells.text
    bounds, data = string_buffers(text := unchunked(values.cast(pa.string())))
    # Both are rare, and the bytes rule them out many times as fast.
    if not data.all():
        text = pc.replace_substring(text, "\0", "␀")
    may_be_long = np.diff(bounds).max(initial=0) > MAX_CHARACTERS
    if may_be_long and (is_long := to_numpy(pc.utf8_length(text), np.int64) > MAX_CHARACTERS).any():
        cut = [value.as_py()[:MAX_CHARACTERS] + CUT for value in text.filter(from_numpy(is_long))]
        text = pc.replace_with_mask(text, from_numpy(is_long), from_strings(cut))
    return masked(text, bounds[1:] > bounds[:-1])
