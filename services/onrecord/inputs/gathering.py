"""Puts every arm's results together as the evidence for one plan."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from onrecord.inputs.arms import ArmPart, split_by_arm
from onrecord.inputs.arrays import repeated
from onrecord.inputs.columns import (
    ColumnFinder,
    Field,
    SideTable,
    id_column,
    pad_labels,
    pad_tasks,
    stored_fields,
    wanted_by,
)
from onrecord.inputs.contradictions import check_facts, check_vouched
from onrecord.inputs.earlier import EarlierRuns, check_like_earlier, terms_of
from onrecord.inputs.failures import check_failures_show, with_unmeasured
from onrecord.inputs.labels import as_array, coded
from onrecord.inputs.preferences import sides
from onrecord.inputs.preferences.outcomes import OutcomeFinder
from onrecord.inputs.preferences.stored import baseline_rows, with_orders
from onrecord.inputs.preferences.strangers import check_no_strangers
from onrecord.inputs.provenance import check_one_scoring, check_same_questions, check_who_answered, drift_of, sources_of
from onrecord.inputs.selection import select
from onrecord.inputs.settings import check_same_settings
from onrecord.inputs.sheet import ID, ITEM, Sheet, WantedColumns, fold, listing
from onrecord.inputs.source_notes import notes_on
from onrecord.inputs.tables import Table, read_sheets
from onrecord.inputs.tasks import TASK, check_group_weights, check_none_dropped
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.columns import expressions, label_columns, proxy_columns
from onrecord_schemas.record.commands import Source
from onrecord_workers.evidence import ORDER, REPEAT, Column, Evidence, Labels, Rows, Text
from onrecord_workers.progress import Progress, silent
from onrecord_workers.threads import MANY_ROWS, started


class Gathered(Struct, frozen=True):
    evidence: Evidence
    sources: tuple[Source, ...]
    # Why the files may hold only part of a run.
    unvouched: str | None = None


def gather(
    plan: Plan,
    results: Table | None = None,
    arms: Mapping[str, Table] = MappingProxyType({}),
    *,
    side: Table | None = None,
    manifest: Labels | None = None,
    progress: Progress = silent,
    every_arm: bool = True,
    read_earlier: Callable[[], EarlierRuns] = EarlierRuns,
) -> Gathered:
    """`arms` gives an arm its own table; `results` holds all the others. `side` adds columns by case id.

    Without `every_arm`, an arm that has no table, or no row in a table of the plan's arms alone, is left out.
    """
    keys = [key for key in plan.arms if every_arm or results is not None or not arms or key in arms]
    wanted = dataclasses.replace(wanted_by(plan), by_task=side is None and plan.evidence.segment == TASK)
    is_preference = plan.design == "preference"
    if is_preference:
        keys = [key for key in keys if key != BASELINE]
        wanted = dataclasses.replace(wanted, columns=[*wanted.columns, *sides.wanted_columns(plan)])
    whole = read_parts(plan, wanted, keys, results, arms, progress, every_arm)
    keys = [key for key in keys if any(part.arm == key for part in whole)]
    pad_tasks(plan, [part.sheet for part in whole])
    beside = (
        None if side is None else SideTable(only_sheet(read_sheets(side, wanted_by(plan), progress)), id_column(plan))
    )
    finder = (OutcomeFinder if is_preference else ColumnFinder)(plan, beside)
    if is_preference:
        check_no_strangers(finder, whole)
    if side is None and _holds_only_labels(plan, whole) and read_earlier().sources:
        return _labels(finder, whole, manifest)
    pad_labels(plan, whole, beside)
    selected = select(finder, whole, plan.evidence.where) if plan.evidence.where else whole
    check_none_dropped(plan, selected)
    parts = [part for part in selected if len(part)]
    check_one_scoring(parts)
    check_same_settings(plan, parts)
    check_group_weights(plan, parts)
    # A plain table says nothing that earlier runs could contradict, so it is spared reading them.
    has_log = any(one.sheet.unvouched or one.sheet.question_columns or one.sheet.logged_arms for one in parts)
    earlier = read_earlier() if has_log else EarlierRuns()
    check_vouched(plan, [part for part in parts if part.sheet.unvouched and not earlier.hold(part)])
    ids = [part.ids for part in parts] + ([] if manifest is None else [as_array(manifest)])
    coded_ids = started(partial(coded, ids), sum(map(len, ids)) >= MANY_ROWS)
    check_who_answered(plan, parts)
    if any(part.sheet.question_columns for part in parts):
        check_same_questions(parts, coded_ids())
    check_like_earlier(plan, parts, earlier)
    columns = with_unmeasured(plan, parts, _stored_columns(finder, parts, stored_fields(plan)))
    for part, some in zip(parts, columns, strict=True):
        check_facts(plan, part, some)
        check_failures_show(plan, part, some)
    cases = coded_ids()
    rows = [Rows(case.codes, some) for case, some in zip(cases, columns, strict=False)]
    by_arm = {key: stacked([some for some, part in zip(rows, parts, strict=True) if part.arm == key]) for key in keys}
    if is_preference:
        by_arm[BASELINE] = baseline_rows(plan, by_arm, len(cases[0].labels))
    listed = None if manifest is None else np.bincount(cases[-1].codes, minlength=len(cases[-1].labels)) > 0
    evidence = Evidence(cases[0].labels, by_arm, listed, drift_of(plan, parts))
    notes = iter(notes_on(plan, evidence.ids, parts, rows, whole))
    terms = iter(terms_of(parts, rows))
    sources = list(sources_of(selected, beside.sheet if beside else None, plan))
    for at in (at for at, part in enumerate(selected) if len(part)):
        sources[at] = replace(sources[at], notes=(*sources[at].notes, *next(notes)), terms=next(terms))
    return Gathered(evidence, tuple(sources), next(filter(None, (part.sheet.unvouched for part in parts)), None))


def _results(plan: Plan, sheets: Sequence[Sheet]) -> Sequence[Sheet]:
    for sheet in sheets if label_columns(plan) else ():
        if sheet.header[:1] and fold(sheet.header[0]) == ITEM and not sheet.find(plan.evidence.id, ID):
            raise Refused(f"{sheet.name}: it has no column {plan.evidence.id!r}; send a filled sheet with --labels")
    return sheets


def _holds_only_labels(plan: Plan, parts: Sequence[ArmPart]) -> bool:
    def has(part: ArmPart, name: str) -> bool:
        return bool(part.sheet.find(plan.arms[part.arm].columns.get(name, name)))

    labels, proxies = label_columns(plan), proxy_columns(plan)
    return bool(labels) and all(has(part, name) == (name in labels) for part in parts for name in labels | proxies)


def _labels(finder: ColumnFinder, parts: Sequence[ArmPart], manifest: Labels | None) -> Gathered:
    """A labelling tool's export has none of the judge's columns, and counts as a sheet."""
    plan = finder.plan
    fields = {name: one for name, one in stored_fields(plan).items() if name in (*label_columns(plan), REPEAT)}
    columns = _stored_columns(finder, parts, fields)
    cases = coded([part.ids for part in parts] + ([] if manifest is None else [as_array(manifest)]))
    rows: dict[str, list[Rows]] = {}
    for part, case, some in zip(parts, cases, columns, strict=False):
        rows.setdefault(part.arm, []).append(Rows(case.codes, {k: v for k, v in some.items() if k != ORDER}))
    listed = None if manifest is None else np.bincount(cases[-1].codes, minlength=len(cases[-1].labels)) > 0
    evidence = Evidence(cases[0].labels, {key: stacked(some) for key, some in rows.items()}, listed)
    return Gathered(evidence, tuple(sources_of(parts, None, plan)))


def only_sheet(sheets: Sequence[Sheet]) -> Sheet:
    if len(sheets) > 1:
        raise Refused("a side table is one file")
    return sheets[0]


def read_parts(
    plan: Plan,
    wanted: WantedColumns,
    keys: Sequence[str],
    results: Table | None,
    arms: Mapping[str, Table],
    progress: Progress,
    every_arm: bool,
) -> list[ArmPart]:
    rest = [key for key in keys if key not in arms]
    if unknown := [key for key in arms if key not in plan.arms]:
        raise Refused(f"the plan has no arm {unknown[0]!r}; its arms are {listing(plan.arms)}")
    if plan.design == "preference" and BASELINE in arms:
        raise Refused("preferences have no file for the baseline; give only the file of comparisons")
    if results is None and rest:
        raise Refused(f"no results were given for {listing(rest)}; give one file with every arm, or one for each")
    if results is not None and not rest:
        raise Refused("give either one file with every arm or one file for each arm, not both")
    tables = [([key], table, True) for key, table in arms.items()] + (
        [] if results is None else [(rest, results, False)]
    )
    split = sides.split_by_challenger if plan.design == "preference" else split_by_arm
    return [
        part
        for held, table, own in tables
        for part in split(
            plan,
            _results(plan, read_sheets(table, wanted, progress)),
            held,
            id_column(plan),
            own=own,
            every_arm=every_arm,
        )
    ]


def _stored_columns(
    finder: ColumnFinder, parts: Sequence[ArmPart], fields: Mapping[str, Field]
) -> list[dict[str, Column]]:
    plan = finder.plan
    columns = finder.columns(parts, fields, (source for _, source in expressions(plan)))
    if not plan.evidence.repeat and not plan.evidence.summaries:
        logged = [part.cells(REPEAT).text if REPEAT in part.sheet.columns else None for part in parts]
        if any(repeats is not None and len(pc.unique(repeats)) > 1 for repeats in logged):
            once = [repeated("1", len(part)) if own is None else own for part, own in zip(parts, logged, strict=True)]
            columns = [some | {REPEAT: repeats} for some, repeats in zip(columns, coded(once), strict=True)]
    return with_orders(plan, parts, columns) if plan.design == "preference" else columns


def stacked(pieces: Sequence[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    columns = {name: _joined([piece.columns[name] for piece in pieces]) for name in pieces[0].columns}
    return Rows(np.concatenate([piece.case for piece in pieces]), columns)


def _joined(pieces: Sequence[Column]) -> Column:
    if text := [piece for piece in pieces if isinstance(piece, Text)]:
        return Text(text[0].labels, np.concatenate([piece.codes for piece in text]))
    return np.concatenate([piece for piece in pieces if not isinstance(piece, Text)])
