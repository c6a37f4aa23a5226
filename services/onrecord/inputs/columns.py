"""Which of a file's columns fills each column of the evidence, and with what type."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from onrecord.inputs.arms import USUAL_ARM_COLUMN, ArmPart
from onrecord.inputs.arrays import Mask, to_mask, to_numpy
from onrecord.inputs.cells import Cells, IdPartCells, filled_rows
from onrecord.inputs.labels import coded
from onrecord.inputs.sheet import ID, Sheet, WantedColumns, listing
from onrecord.inputs.spreadsheets import check_leftovers
from onrecord.inputs.tasks import excludes, for_task
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan, id_part_of
from onrecord_schemas.plan.columns import ColumnType, column_types, filter_types, label_columns
from onrecord_schemas.plan.expression import columns as columns_in
from onrecord_schemas.plan.expression import parse
from onrecord_workers.evidence import CLUSTER, REPEAT, SEGMENT, Column, Text


class Field(Struct, frozen=True):
    """What the plan calls a column, and its type."""

    name: str
    type: ColumnType


def id_column(plan: Plan) -> str:
    return plan.evidence.summaries.metric if plan.evidence.summaries else plan.evidence.id


def stored_fields(plan: Plan) -> dict[str, Field]:
    """By the name under which the evidence stores each."""
    spec = plan.evidence
    if spec.summaries:
        fields = {f"@{key}": Field(getattr(spec.summaries, key), "number") for key in ("n", "mean", "variance")}
    else:
        fields = fields_of(column_types(plan))
    design = {SEGMENT: spec.segment, CLUSTER: spec.cluster, REPEAT: spec.repeat}
    return fields | {stored: Field(name, "text") for stored, name in design.items() if name}


def fields_of(types: Mapping[str, ColumnType]) -> dict[str, Field]:
    return {name: Field(name, type) for name, type in types.items()}


def wanted_by(plan: Plan) -> WantedColumns:
    fields = [*stored_fields(plan).values(), *fields_of(filter_types(plan)).values()]
    fields += [Field(id_column(plan), "text"), Field(plan.evidence.arm or USUAL_ARM_COLUMN, "text")]
    own = {Field(arm.columns.get(field.name, field.name), field.type) for field in fields for arm in plan.arms.values()}
    text = {field.name for field in own if field.type == "text"}
    return WantedColumns({field.name for field in own}, text, [arm.name for arm in plan.arms.values()])


def pad_tasks(plan: Plan, sheets: Sequence[Sheet]) -> None:
    """A run's tasks have different metrics. One that a `where` or an `if` keeps from a task is blank there."""
    tasks = [sheet for sheet in sheets if sheet.task]
    names = dict.fromkeys(
        name
        for sheet in tasks
        for name in (*sheet.score_columns, *sheet.facts, *(facts.per for facts in sheet.facts.values()))
        if name and name in sheet.columns
    )
    for sheet in tasks:
        values = (for_task(parse(metric.value), sheet.task) for metric in plan.metrics.values() if not metric.where)
        needed = WantedColumns({str(node.value) for value in values for node in value.walk() if node.is_column})
        # The other tasks may not be among these files, as when one task's owed cases are sent alone.
        blank = [name for name in (*names, *_of_other_tasks(plan, sheet.task)) if not needed.asks_for(name)]
        sheet.add({name: pa.nulls(sheet.rows) for name in blank if not sheet.find(name)})


def pad_labels(plan: Plan, parts: Sequence[ArmPart], side: "SideTable | None") -> None:
    """A judge's scores come before their labels, so a file may lack those columns."""
    for part, label in product(parts, sorted(label_columns(plan))):
        name = plan.arms[part.arm].columns.get(label, label)
        if not (part.sheet.find(name) or (side and side.sheet.find(name))):
            part.sheet.add({name: pa.nulls(part.sheet.rows)})


def _of_other_tasks(plan: Plan, task: str | None) -> list[str]:
    """The columns that the metrics read only for other tasks."""
    every: set[str] = set()
    own: set[str] = set()
    for metric in plan.metrics.values():
        for source in filter(None, (metric.value, metric.per, metric.covariate, metric.proxy)):
            every |= columns_in(source)
            if not excludes(metric.where, task):
                own |= {str(node.value) for node in for_task(parse(source), task).walk() if node.is_column}
    return sorted(every - own)


class SideTable:
    """A table that adds columns to every arm's rows, by case id."""

    def __init__(self, sheet: Sheet, id: str) -> None:
        self.sheet, self._key = sheet, sheet.require(id, ID)
        rows = filled_rows(sheet, self._key)
        self._rows = np.arange(sheet.rows) if rows is None else rows
        cells = Cells(sheet, self._key, self._rows)
        self._ids = cells.ids()
        first = to_numpy(pc.index_in(self._ids, self._ids), np.intp)
        if (again := first != np.arange(len(first))).any():
            at = int(again.argmax())
            cells.refuse(at, f"the case {self._ids[at].as_py()[:80]!r} appears twice; a side table has one row a case")

    def cells(self, name: str, part: ArmPart) -> Cells | None:
        column = self.sheet.find(name)
        if column in (None, self._key):
            return None
        positions = to_numpy(pc.index_in(part.ids, self._ids), np.intp, -1)
        return Cells(self.sheet, str(column), np.append(self._rows, -1)[positions])


class ColumnFinder(Struct, frozen=True):
    """Finds the plan's columns in an arm's own sheet, or else in the side table."""

    plan: Plan
    side: SideTable | None

    def cells(self, part: ArmPart, field: Field, stand_in: str | None = None) -> Cells:
        name = self.plan.arms[part.arm].columns.get(field.name, field.name)
        beside = self.side.cells(name, part) if self.side else None
        if beside and not part.sheet.find(name):
            return beside
        if (id_part := id_part_of(name)) and not part.sheet.find(name):
            return IdPartCells(part.sheet, part.id_column, part.rows, id_part=id_part)
        if {"before", "after"} & set(name.split()[1:-1]) and not part.sheet.find(name, stand_in):
            form = "a part of the id is written as \"id before last '-'\", whatever the id's column is called"
            raise Refused(f"{part.sheet.name}: there is no column {name!r}; {form}")
        cells = part.cells(part.sheet.require(name, stand_in))
        if beside and (differs := _differs(cells, beside, field)).any():
            cells.refuse(int(differs.argmax()), f"{beside.sheet.name} gives another value; keep the column in one file")
        return cells

    def columns(
        self, parts: Sequence[ArmPart], fields: Mapping[str, Field], sources: Iterable[str]
    ) -> list[dict[str, Column]]:
        """Each part's columns. `sources` are the expressions that read them."""
        sources = list(sources)
        cells = {
            stored: [self.cells(part, field, REPEAT if stored == REPEAT else None) for part in parts]
            for stored, field in fields.items()
        }
        undecided = [name for name, field in fields.items() if field.type == "either"]
        text = {name for name in undecided if not all(one.is_numeric() for one in cells[name])}
        text = _with_partners(text, sources) | {name for name, field in fields.items() if field.type == "text"}
        columns: dict[str, Sequence[Column]] = {
            name: coded([one.text for one in some]) if name in text else [one.numbers() for one in some]
            for name, some in cells.items()
        }
        # An error among the segments is one more label, unless a bound is read on a segment and would miss its cases.
        by_segment = any(one.segment or one.across != "pooled" for one in self.plan.bounds.values())
        for name in () if self.plan.evidence.summaries else (name for name in cells if name != SEGMENT or by_segment):
            for own, column in zip(cells[name], columns[name], strict=True):
                check_leftovers(own, column, sources)
        if SEGMENT in columns:
            _check_spelling(cells[SEGMENT], columns[SEGMENT])
        return [{name: columns[name][position] for name in fields} for position in range(len(parts))]


def _differs(own: Cells, beside: Cells, field: Field) -> Mask:
    if field.type == "number":
        return np.abs(own.numbers() - beside.numbers()) > 0
    return to_mask(pc.not_equal(own.text, beside.text))


def _check_spelling(cells: Sequence[Cells], segments: Sequence[Column]) -> None:
    """Two spellings of one segment would split it, and hide part of it from its guardrail."""
    texts = [column for column in segments if isinstance(column, Text)]
    first: dict[str, str] = {}
    for code, label in enumerate(texts[0].labels.tolist()):
        other = first.setdefault(" ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip("."), label)
        for own, text in zip(cells, texts, strict=True) if other != label else ():
            if (rows := text.codes == code).any():
                problem = f"the segments {listing([label, other])} differ only in case, spacing or a final stop"
                own.refuse(int(rows.argmax()), problem)


def _with_partners(text: set[str], sources: Iterable[str]) -> set[str]:
    """A column that is compared with one of text is text too."""
    nodes = (node for source in sources for node in parse(source).walk()) if text else ()
    pairs = [
        {str(operand.value) for operand in node.operands}
        for node in nodes
        if node.op in ("==", "!=") and all(operand.is_column for operand in node.operands)
    ]
    while joined := [pair for pair in pairs if pair & text and pair - text]:
        text = text.union(*joined)
    return text
