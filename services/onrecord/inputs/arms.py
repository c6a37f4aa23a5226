"""Says which rows of which sheets belong to each of the plan's arms."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from onrecord.inputs.arrays import Array, Mask, from_strings, to_mask, to_numpy
from onrecord.inputs.cells import Cells, filled_rows
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.limits import MAX_ARMS_IN_FILE
from onrecord.inputs.sheet import ARM, FAILED, ID, SCORABLE, Sheet, fold, listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_workers.evidence import Codes

USUAL_ARM_COLUMN = "arm"
NOT_LOGGED = LoggedArm()


class SheetPart(Struct, frozen=True, dict=True):
    """Some `rows` of a sheet, or all of them. `label` is what the sheet calls their arm, if it says."""

    sheet: Sheet
    id_column: str
    rows: Codes | None
    label: str | None = None
    logged: LoggedArm = NOT_LOGGED

    def __len__(self) -> int:
        return self.sheet.rows if self.rows is None else len(self.rows)

    @cached_property
    def ids(self) -> Array:
        return self.cells(self.id_column).ids()

    @cached_property
    def failed(self) -> Mask:
        return self._marked(FAILED)

    @cached_property
    def scorable(self) -> Mask:
        return self._marked(SCORABLE)

    def _marked(self, column: str) -> Mask:
        is_given = column in self.sheet.columns and self.sheet.columns[column].null_count < self.sheet.rows
        return to_mask(self.cells(column).values) if is_given else np.zeros(len(self), bool)

    def place(self, at: int) -> str:
        return f"{self.sheet.name}, {self.sheet.place(at if self.rows is None else int(self.rows[at]))}"

    def cells(self, column: str) -> Cells:
        return Cells(self.sheet, column, self.rows)

    def where(self, keep: Mask) -> Self:
        return (
            self if keep.all() else replace(self, rows=np.flatnonzero(keep) if self.rows is None else self.rows[keep])
        )


class ArmPart(SheetPart, frozen=True, kw_only=True):
    """The rows of one sheet that belong to one of the plan's arms."""

    arm: str
    left_out: int = 0


def split_by_arm(
    plan: Plan, sheets: Sequence[Sheet], keys: Sequence[str], id: str, *, own: bool, every_arm: bool = True
) -> list[ArmPart]:
    """The parts of these arms. The sheets are one arm's `own`, or else a table that is said to hold all of them."""
    wide = not own and not plan.evidence.arm and _columns_differ(plan, keys)
    held = [arm for sheet in sheets for arm in _arms_in(plan, sheet, id, own, wide)]
    if not held:
        raise Refused(f"{sheets[0].name}: it has no rows")
    if not (own or every_arm) and {arm.label for arm in held} <= {plan.arms[key].name.strip() for key in keys}:
        keys = [key for key in keys if _called(plan.arms[key].name.strip(), held)]
    chosen = {key: _choose(plan, key, held, own) for key in keys}
    parts: list[ArmPart] = []
    for key, arms in chosen.items():
        _check_one_run(key, [arm.sheet for arm in arms])
        parts += [ArmPart(arm.sheet, arm.id_column, arm.rows, arm.label, arm.logged, arm=key) for arm in arms]
    taken = [arm for arms in chosen.values() for arm in arms if arm.label is not None]
    if len({(arm.label, arm.sheet.name) for arm in taken}) < len(taken):
        raise Refused(f"{sheets[0].name}: two arms of the plan name the same rows; it holds {_labels(held)}")
    others = sum(len(arm) for arm in held if arm.label is not None and not any(arm is one for one in taken))
    return [replace(parts[0], left_out=others), *parts[1:]]


def _columns_differ(plan: Plan, keys: Sequence[str]) -> bool:
    return len({frozenset(plan.arms[key].columns.items()) for key in keys}) == len(keys) > 1


def _arms_in(plan: Plan, sheet: Sheet, id: str, own: bool, wide: bool) -> list[SheetPart]:
    id_column = sheet.require(id, ID)
    everything = SheetPart(sheet, id_column, filled_rows(sheet, id_column), logged=_logged_arm(sheet))
    column = None if wide else sheet.find(plan.evidence.arm, ARM) or _usual_arm_column(plan, everything, own)
    if column is None:
        if own or wide:
            return [everything] if len(everything) else []
        if plan.evidence.arm:
            sheet.require(plan.evidence.arm)
        raise Refused(
            f"{sheet.name}: nothing says which arm each row belongs to; give one file for each arm, "
            "or name the column in evidence.arm, or give each arm its own `columns`"
        )
    cells = everything.cells(column)
    if cells.text.null_count:
        cells.refuse(int(cells.blank().argmax()), "the arm is blank")
    encoded = cells.text.dictionary_encode()
    if len(encoded.dictionary) > MAX_ARMS_IN_FILE:
        raise Refused(f"{sheet.name}: {column!r} has more than {MAX_ARMS_IN_FILE:,} values, so it is no arm column")
    labels, codes = encoded.dictionary.to_pylist(), to_numpy(encoded.indices, np.int32)
    order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
    rows = np.split(order if everything.rows is None else everything.rows[order], np.bincount(codes).cumsum()[:-1])
    return [
        replace(everything, rows=some, label=label, logged=_logged_arm(sheet, some))
        for label, some in zip(labels, rows, strict=False)
    ]


def _usual_arm_column(plan: Plan, part: SheetPart, own: bool) -> str | None:
    """In one arm's own file it may mean something else, unless it names an arm: then it shows up swapped files."""
    column = part.sheet.find(USUAL_ARM_COLUMN)
    if column and own:
        names = from_strings([arm.name for arm in plan.arms.values()])
        return column if to_mask(pc.is_in(names, part.cells(column).text)).any() else None
    return column


def _logged_arm(sheet: Sheet, rows: Codes | None = None) -> LoggedArm:
    logged = NOT_LOGGED
    if sheet.logged_arms and rows is not None:
        logged = sheet.logged_arms.get(sheet.columns[ARM][int(rows[0])].as_py(), NOT_LOGGED)
    return dataclasses.replace(logged, evaluator=logged.evaluator or sheet.evaluator)


def _choose(plan: Plan, key: str, held: Sequence[SheetPart], own: bool) -> list[SheetPart]:
    name, file = plan.arms[key].name.strip(), held[0].sheet.name
    labels = {arm.label for arm in held}
    if labels == {None}:
        return list(held)
    names = {arm.name.strip() for arm in plan.arms.values()}
    if near := [label for label in labels if label and label not in names and fold(label) == fold(name)]:
        raise Refused(f"{file}: the arm {near[0]!r} differs from the plan's {name!r} only in case or spacing")
    if found := _called(name, held):
        if len({arm.label for arm in found}) > 1:
            raise Refused(f"{file}: {name!r} could be any of {_labels(found)}; use one as arms.{key}.name")
        return found
    if not own and len(labels) == 1:
        raise Refused(f"{file}: it holds only {_labels(held)}, and no arm {name!r}; give a file for each arm")
    if len(labels) > 1:
        raise Refused(f"{file}: it has no arm {name!r}, which is arms.{key}.name; it holds {_labels(held)}")
    models = {held[0].logged.model, *held[0].logged.model_aliases} - {None}
    for other, arm in plan.arms.items():
        # A model's name does not tell apart arms that share the model. Any other label does, so the files are swapped.
        is_model = arm.name in models
        if _called(arm.name, held) and not (is_model and plan.arms[key].identity.get("model") in models):
            cure = f"; if both arms use that model, say so in arms.{key}.identity.model" if is_model else ""
            raise Refused(f"{file}: it was given for the {key} but holds {_labels(held)}, the plan's {other}{cure}")
    return list(held)


def _called(name: str, held: Sequence[SheetPart]) -> list[SheetPart]:
    return [arm for arm in held if arm.label == name] or [arm for arm in held if name in arm.logged.aliases]


def _labels(held: Sequence[SheetPart]) -> str:
    return listing(dict.fromkeys(arm.label for arm in held))


def _check_one_run(key: str, sheets: Sequence[Sheet]) -> None:
    seen: dict[str | None, Sheet] = {}
    for sheet in sheets:
        if sheet.task in seen:
            raise Refused(f"two runs could be the {key}: {seen[sheet.task].name} and {sheet.name}; name one of them")
        seen[sheet.task] = sheet
