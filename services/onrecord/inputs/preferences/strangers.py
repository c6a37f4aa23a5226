"""Rows about a system that is not in the plan. It may be an arm under another name, whose losses would then vanish."""

from collections.abc import Sequence

import numpy as np

from onrecord.inputs.arms import USUAL_ARM_COLUMN, ArmPart
from onrecord.inputs.cells import filled_rows
from onrecord.inputs.columns import ColumnFinder, fields_of
from onrecord.inputs.preferences.sides import MT_BENCH, looked_up, names_of, side_columns, spellings
from onrecord.inputs.sheet import ARM, fold, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan.columns import filter_types
from onrecord_workers.methods.evaluation import compute


def check_no_strangers(finder: ColumnFinder, parts: Sequence[ArmPart]) -> None:
    """Only `evidence.where` may leave them out."""
    plan = finder.plan
    known = dict.fromkeys((name for key in plan.arms for name in names_of(plan, key)), 1.0)
    for part in (part for part in parts if part.left_out and part.sheet.format != MT_BENCH):
        sheet = part.sheet
        naming = [*filter(None, side_columns(plan, sheet) or [sheet.find(plan.evidence.arm, ARM, USUAL_ARM_COLUMN)])]
        if sheet.logged_arms or not naming:
            continue
        rows = ArmPart(sheet, part.id_column, filled_rows(sheet, part.id_column), arm=part.arm)
        rows = rows.where(np.isnan(sum(looked_up(rows.cells(column), known) for column in naming)))
        if len(rows) and (where := plan.evidence.where):
            [columns] = finder.columns([rows], fields_of(filter_types(plan)), [where])
            rows = rows.where(compute(where, columns, len(rows)) != 0)
        if len(rows):
            held = (name for column in naming for name in spellings(rows.cells(column))[0] if fold(name) not in known)
            names = [arm.name for arm in plan.arms.values()]
            cure = " and ".join(f"{column} in {names}" for column in naming)
            raise Refused(
                f"{rows.place(0)}: the plan has no arm {listing(dict.fromkeys(held))}, in {len(rows):,} of the rows. "
                "If that is one of its arms, spell it one way. If it is another system, remove those rows, or leave "
                f'them out with evidence.where, as in "{cure}"'
            )
