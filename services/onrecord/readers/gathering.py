"""Puts every arm's results together as the evidence for one plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
import pyarrow.compute as pc

from onrecord.progress import Progress, silent
from onrecord.readers.arms import Part, divide
from onrecord.readers.arrays import repeated
from onrecord.readers.labels import as_array, coded
from onrecord.readers.layout import Layout, Side, fields_of, id_column, stored_fields, wanted_by
from onrecord.readers.provenance import check_one_scoring, check_same_questions, drift_of, sources_of
from onrecord.readers.sheet import Sheet, listing
from onrecord.readers.tables import Table, read_sheets
from onrecord_schemas.columns import expressions, filter_types
from onrecord_schemas.commands import Source
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_workers.evidence import REPEAT, Column, Evidence, Labels, Rows, Text


@dataclass(frozen=True)
class Gathered:
    """`notes` are remarks on the files that a user may want to see, such as that a log was cancelled."""

    evidence: Evidence
    sources: tuple[Source, ...]
    notes: tuple[str, ...] = ()


def gather(
    plan: Plan,
    results: Table | None = None,
    arms: Mapping[str, Table] = MappingProxyType({}),
    *,
    side: Table | None = None,
    manifest: Labels | None = None,
    progress: Progress = silent,
) -> Gathered:
    """`arms` gives an arm its own table; `results` holds all the others. `side` adds columns by case id."""
    parts = _read_parts(plan, results, arms, progress)
    beside = None if side is None else Side(_only(read_sheets(side, wanted_by(plan), progress)), id_column(plan))
    layout = Layout(plan, beside)
    selected = _selected(layout, parts, plan.evidence.where) if plan.evidence.where else parts
    parts = [part for part in selected if len(part)]
    check_one_scoring(parts)
    cases = coded([part.ids for part in parts] + ([] if manifest is None else [as_array(manifest)]))
    check_same_questions(parts, cases)
    columns = _stored_columns(layout, parts)
    rows = [Rows(case.codes, some) for case, some in zip(cases, columns, strict=False)]
    by_arm = {
        key: _stacked([some for some, part in zip(rows, parts, strict=True) if part.arm == key]) for key in plan.arms
    }
    listed = None if manifest is None else np.bincount(cases[-1].codes, minlength=len(cases[-1].labels)) > 0
    notes = dict.fromkeys(f"{part.sheet.name}: {note}" for part in parts for note in part.sheet.notes)
    evidence = Evidence(cases[0].labels, by_arm, listed, drift_of(plan, parts))
    return Gathered(evidence, sources_of(selected, beside.sheet if beside else None), tuple(notes))


def _only(sheets: Sequence[Sheet]) -> Sheet:
    if len(sheets) > 1:
        raise Refused("a side table is one file")
    return sheets[0]


def _read_parts(plan: Plan, results: Table | None, arms: Mapping[str, Table], progress: Progress) -> list[Part]:
    rest = [key for key in plan.arms if key not in arms]
    if unknown := [key for key in arms if key not in plan.arms]:
        raise Refused(f"the plan has no arm {unknown[0]!r}; its arms are {listing(plan.arms)}")
    if results is None and rest:
        raise Refused(f"no results were given for {listing(rest)}; give one file with every arm, or one for each")
    if results is not None and not rest:
        raise Refused("give either one file with every arm or one file for each arm, not both")
    wanted = wanted_by(plan)
    tables = [([key], table, True) for key, table in arms.items()] + (
        [] if results is None else [(rest, results, False)]
    )
    return [
        part
        for keys, table, own in tables
        for part in divide(plan, read_sheets(table, wanted, progress), keys, id_column(plan), own=own)
    ]


def _selected(layout: Layout, parts: Sequence[Part], where: str) -> list[Part]:
    """A row that `where` cannot decide stays, with its values missing: a failed case must not slip out unseen."""
    from onrecord_workers.evaluation import compute

    selected = []
    columns = layout.columns(parts, fields_of(filter_types(layout.plan)), [where])
    for part, some in zip(parts, columns, strict=True):
        truth = compute(where, some, len(part))
        kept = part.where(truth != 0)
        left_out = part.left_out + len(part) - len(kept)
        selected.append(replace(kept, left_out=left_out, unknown=np.isnan(truth)[truth != 0]))
    for key in layout.plan.arms:
        if not any(len(part) for part in selected if part.arm == key):
            held = "".join(
                f"; {name} is {listing(c.labels.tolist())}" for name, c in columns[0].items() if isinstance(c, Text)
            )
            raise Refused(f"evidence.where ({where}) leaves no row of the {key}{held}")
    return selected


def _stored_columns(layout: Layout, parts: Sequence[Part]) -> list[dict[str, Column]]:
    plan = layout.plan
    columns = layout.columns(parts, stored_fields(plan), (source for _, source in expressions(plan)))
    if not plan.evidence.repeat and not plan.evidence.summaries:
        logged = [part.cells(REPEAT).text if REPEAT in part.sheet.columns else None for part in parts]
        if any(repeats is not None and len(pc.unique(repeats)) > 1 for repeats in logged):
            once = [repeated("1", len(part)) if own is None else own for part, own in zip(parts, logged, strict=True)]
            columns = [some | {REPEAT: repeats} for some, repeats in zip(columns, coded(once), strict=True)]
    return [_without_unknown(part, some) for part, some in zip(parts, columns, strict=True)]


def _without_unknown(part: Part, columns: dict[str, Column]) -> dict[str, Column]:
    if part.unknown is None or not part.unknown.any():
        return columns
    return columns | {
        name: Text(column.labels, np.where(part.unknown, -1, column.codes))
        if isinstance(column, Text)
        else np.where(part.unknown, np.nan, column)
        for name, column in columns.items()
        if name != REPEAT
    }


def _stacked(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    columns: dict[str, Column] = {}
    for name, first in pieces[0].columns.items():
        some = [piece.columns[name] for piece in pieces]
        values = np.concatenate([column.codes if isinstance(column, Text) else column for column in some])
        columns[name] = Text(first.labels, values) if isinstance(first, Text) else values
    return Rows(np.concatenate([piece.case for piece in pieces]), columns)
