"""Applies `evidence.where`, which leaves rows out before they are stored."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.columns import ColumnFinder, fields_of, stored_fields
from onrecord.inputs.failures import reads_blanks, why_blank
from onrecord.inputs.sheet import listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.columns import column_types, filter_types
from onrecord_workers.evidence import Column, Text
from onrecord_workers.methods.evaluation import compute


def select(finder: ColumnFinder, parts: Sequence[ArmPart], where: str) -> list[ArmPart]:
    selected = []
    columns = finder.columns(parts, fields_of(filter_types(finder.plan)), [where])
    for part, some in zip(parts, columns, strict=True):
        truth = compute(where, some, len(part))
        if (undecided := np.isnan(truth) & ~part.failed).any():
            _check_undecided(finder, part.where(undecided), where)
        kept = part.where((truth != 0) | reads_blanks(where, part, some))
        selected.append(replace(kept, left_out=part.left_out + len(part) - len(kept)))
    for key in dict.fromkeys(part.arm for part in parts):
        if not any(len(part) for part in selected if part.arm == key):
            raise Refused(f"evidence.where ({where}) leaves no row of the {key}{_labels(columns[0])}")
    return selected


def _check_undecided(finder: ColumnFinder, part: ArmPart, where: str) -> None:
    """A failed case stays, so that it cannot slip out unseen. A row with results must be decided by the plan."""
    plan = finder.plan
    fields = stored_fields(plan) if plan.evidence.summaries else fields_of(column_types(plan, rule_only=True))
    failed = np.any([finder.cells(part, field).blank() for field in fields.values()], axis=0)
    if not failed.all():
        raise Refused(
            f"{part.place(int(failed.argmin()))}: evidence.where ({where}) needs a value that is blank here; "
            "fill it in, or name '' in the comparison, as in split not in ['train', '']"
            + why_blank(part, filter_types(plan))
        )


def _labels(columns: Mapping[str, Column]) -> str:
    text = {name: column for name, column in columns.items() if isinstance(column, Text)}
    return "".join(f"; {name} is {listing(column.labels.tolist())}" for name, column in text.items())
