"""Refuses a plan that would read a column otherwise than its format says, unless the plan does so on purpose."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow.compute as pc

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.direction import direction_of
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.sheet import fold
from onrecord.inputs.tasks import for_task
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Metric, Plan
from onrecord_schemas.plan.expression import columns, parse
from onrecord_workers.evidence import Column
from onrecord_workers.methods.evaluation.expressions import Scope, numbers

# The word for it in `overrules`, what is wrong, and the cure.
Contradiction = tuple[str, str, str]


def facts_of(plan: Plan, part: ArmPart, column: str) -> ColumnFacts:
    return part.sheet.facts_of(plan.arms[part.arm].columns.get(column, column))


def in_population(metric: Metric, part: ArmPart, stored: Mapping[str, Column]) -> bool:
    """Whether the metric may read any of these rows. One task's facts do not bind a metric of another task."""
    return not metric.where or bool((numbers(parse(metric.where), Scope(stored, len(part))) != 0).any())


def check_facts(plan: Plan, part: ArmPart, stored: Mapping[str, Column]) -> None:
    for name in sorted(plan.judged_metrics) if part.sheet.facts else ():
        metric = plan.metrics[name]
        for word, problem, cure in _contradictions(plan, name, part) if in_population(metric, part, stored) else ():
            if word not in metric.overrules:
                words = ", ".join(f'"{one}"' for one in (*metric.overrules, word))
                raise Refused(
                    f"{part.sheet.name}: {problem}; {cure}, or if you mean it, set metrics.{name}.overrules = [{words}]"
                )


def _contradictions(plan: Plan, name: str, part: ArmPart) -> Iterator[Contradiction]:
    metric, key, known = plan.metrics[name], f"metrics.{name}", partial(facts_of, plan, part)
    value = for_task(parse(metric.value), part.sheet.task)
    for column in sorted({str(node.value) for node in value.walk() if node.op == "column"}):
        yield from _aggregation(metric, key, column, known(column), part)
        yield from _grouping(plan, metric, column, known(column))
    yield from _direction(plan, name, direction_of(value, known))
    logged = known(str(value.value)).range if value.is_column else None
    if logged and metric.range and (metric.range[0] > logged[0] or metric.range[1] < logged[1]):
        yield "range", f"{value.value} can lie anywhere from {logged[0]:g} to {logged[1]:g}", f"widen {key}.range"


def _direction(plan: Plan, name: str, better: int) -> Iterator[Contradiction]:
    asked = {key: bound.direction for key, bound in plan.bounds.items() if bound.metric == name}
    asked |= {f"tolerances.{key}": -1 for key, limit in plan.tolerances.items() if limit.metric == name}
    right, wrong, bar = ("higher", "lower", "at_least") if better > 0 else ("lower", "higher", "at_most")
    for key, direction in asked.items():
        if direction * better < 0:
            problem = (
                f"by this file, {right} is better for {plan.metrics[name].value}, but {key} favours {wrong} values"
            )
            yield "direction", problem, "limit the flaw itself" if key.startswith("tolerances.") else f"use {bar}"


def _aggregation(metric: Metric, key: str, column: str, facts: ColumnFacts, part: ArmPart) -> Iterator[Contradiction]:
    """A log's mean binds no plan: it is a plan's default too, so any other choice was made on purpose."""
    if facts.refusal:
        yield "summary", f"no plan gives the harness's figure for {column}: {facts.refusal}", "use another metric"
    if facts.repeats not in (None, "mean", metric.repeats) and len(pc.unique(part.ids)) < len(part):
        problem = f"the harness combines the repeats of {column} by {facts.repeats}, and the plan by {metric.repeats}"
        yield "repeats", problem, f'set {key}.repeats = "{facts.repeats}"'
    if facts.summary not in (None, "mean", metric.summary):
        problem = f"the harness sums up {column} by {facts.summary}, and the plan by {metric.summary}"
        yield "summary", problem, f'set {key}.summary = "{facts.summary}"'
    if facts.per and fold(facts.per) not in map(fold, columns(metric.per) if metric.per else ()):
        problem = f"the harness divides the sum of {column} by that of {facts.per}"
        yield "summary", problem, f'set {key}.per = "{facts.per}"'


def _grouping(plan: Plan, metric: Metric, column: str, facts: ColumnFacts) -> Iterator[Contradiction]:
    if facts.cluster and not plan.evidence.cluster:
        problem = f"the harness treats the cases of one {facts.cluster} as related, which widens the interval"
        yield "cluster", problem, f'set evidence.cluster = "{facts.cluster}"'
    if facts.equal_groups and metric.summary == "mean" and metric.weighted and not plan.weights:
        problem = f"the harness gives each {facts.equal_groups} the same weight in {column}"
        yield "summary", problem, f'set evidence.segment = "{facts.equal_groups}" and give equal weights'


def unvouched(plan: Plan, part: ArmPart) -> str | None:
    """Why these rows may be only part of a run, if neither their file nor the plan would show it."""
    counted = plan.evidence.count is not None or plan.evidence.manifest or plan.horizon_cases
    return None if counted else part.sheet.unvouched


def check_vouched(plan: Plan, parts: Sequence[ArmPart]) -> None:
    """A refusal shows no outcome, so the same files can be sent again. A run that cannot bind needs only a note."""
    if plan.kind in ("screening", "exploratory") or all(plan.arms[key].preexisting for key in plan.challengers):
        return
    for part in parts:
        if reason := unvouched(plan, part):
            raise Refused(
                f"{part.sheet.name}: nothing shows that the run finished ({reason}); set evidence.count to the number "
                "of cases, or evidence.manifest to their list, amend the plan if it is on record, and send this again"
            )
