"""A plan as it went on record."""

from collections.abc import Iterator

from onrecord.render.parts.record import changes_table
from onrecord.render.parts.rule import bars_table
from onrecord.render.report import Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord_ledger.queries.next_step import after_plan
from onrecord_schemas.views import PlanView
from onrecord_schemas.words import count, number


def plan_screen(view: PlanView) -> Report:
    plan = view.plan
    about = f"{plan.kind}, owner {view.owner}, plan {view.plan_hash[:16]}"
    return screen(
        [Paragraph(f"{plan.id} is on record at entry {view.seq}: {about}")],
        [compact(changes_table(view) if view.changes else bars_table(plan).without("If missed"))],
        map(Paragraph, _design(view)),
        map(Paragraph, after_plan(view)),
    )


def _design(view: PlanView) -> Iterator[str]:
    if design := view.design:
        size = count(design.cases, "case") + (f", effective n {number(design.n_eff)}" if design.deff != 1 else "")
        yield f"Design: {size}{'' if design.mde is None else f', MDE {number(design.mde)}'}."
        yield from (f"Warning: {warning}" for warning in design.warnings)
    yield from (f"Warning: {warning}" for warning in view.warnings)
    if isinstance(view.plan.horizon, str):
        yield "Warning: Only a horizon that is a number of cases can be checked."
