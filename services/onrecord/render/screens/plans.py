"""A plan as it went on record."""

from collections.abc import Iterator

import msgspec

from onrecord.render.terminal import plain, table
from onrecord.render.wording import bar, count, number, subject
from onrecord_ledger.queries.next_step import after_registration
from onrecord_schemas.views import PlanView

EASIER = {True: "easier", False: "no easier", None: "cannot tell"}


def plan_screen(view: PlanView) -> str:
    return "\n".join(_lines(view))


def _lines(view: PlanView) -> Iterator[str]:
    plan = view.plan
    yield f"{plan.id} is on record at entry {view.seq}: {plan.kind}, owner {view.owner}, plan {view.plan_hash[:16]}"
    yield ""
    if view.changes:
        rows = ((c.path, _value(c.before), _value(c.after), EASIER[c.easier]) for c in view.changes)
        yield table(("changed", "from", "to", "to pass"), rows)
        if view.runs_seen:
            seen = f"{count(view.runs_seen, 'run')} (last verdict: {view.outcome_seen or 'none yet'})"
            yield f"\nThis follows {seen}. If the rule changed, it takes fresh cases for a verdict to bind."
    else:
        yield table(("rule", "reads", "bar"), ((key, subject(item), bar(item)) for key, item in plan.bounds.items()))
    if design := view.design:
        size = count(design.cases, "case") + (f", effective n {number(design.n_eff)}" if design.deff != 1 else "")
        yield f"\nDesign: {size}{'' if design.mde is None else f', MDE {number(design.mde)}'}."
        yield from (plain(f"Warning: {warning}") for warning in design.warnings)
    if isinstance(plan.horizon, str):
        yield "Warning: Only a horizon that is a number of cases can be checked."
    yield f"\nNext: {after_registration(plan)}"


def _value(value: object) -> str:
    return "(none)" if value is None else msgspec.json.encode(value).decode()
