"""A case that errored, or that a log lacks, is a row of blanks. No comparison with '' may take those for answers."""

from collections.abc import Iterable, Mapping

import numpy as np

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.arrays import Mask
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.columns import expressions
from onrecord_schemas.plan.expression import columns as columns_in
from onrecord_schemas.plan.expression import parse
from onrecord_workers.evidence import Column, Rows, Text, take
from onrecord_workers.methods.evaluation.expressions import Scope, numbers


def blanks(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Text) else ~np.isfinite(column)


def why_blank(part: ArmPart, names: Iterable[str]) -> str:
    """The reader's reasons for leaving cells of these columns blank, to end a message with."""
    reasons = dict.fromkeys(filter(None, (part.sheet.facts_of(name).blank_because for name in names)))
    return f" (values are missing because {' or '.join(reasons)})" if reasons else ""


def reads_blanks(source: str, part: ArmPart, columns: Mapping[str, Column]) -> Mask:
    """The failed rows on which the expression has a value only because it reads blank text as data."""
    misread = np.zeros(len(part), bool)
    if not any(node.op == "text" and not node.value for node in parse(source).walk()):
        return misread
    blanked = [blanks(columns[name]) for name in columns_in(source) if part.sheet.facts_of(name).blank_because]
    if (unmeasured := np.any([part.failed, *blanked], axis=0)).any():
        failed = take(Rows(np.arange(len(part)), columns), unmeasured)
        known = {name: one for name, one in failed.columns.items() if not isinstance(one, Text) or one.codes.min() >= 0}
        misread[failed.case] = _missing(source, known, len(failed.case))
        misread &= ~_missing(source, columns, len(part))
    return misread


def check_failures_show(plan: Plan, part: ArmPart, columns: Mapping[str, Column]) -> None:
    """A row that makes the run invalid anyway is let through, so that the run and any breach in it are recorded."""
    for key, source in expressions(plan, rule_only=True):
        if not (hidden := reads_blanks(source, part, columns)).any():
            continue
        for metric in (plan.metrics[name] for name in plan.judged_metrics):
            if metric.missing == "invalid" and not metric.where:
                hidden &= ~_missing(metric.value, columns, len(part))
        if hidden.any():
            raise Refused(
                f"{part.place(int(hidden.argmax()))}: this case errored or is absent, and {key} would read it as "
                "blank text; run it again, or say what it counts as, as in: not error and ..."
                + why_blank(part, columns)
            )


def _missing(source: str, columns: Mapping[str, Column], rows: int) -> Mask:
    return np.isnan(numbers(parse(source), Scope(columns, rows)))
