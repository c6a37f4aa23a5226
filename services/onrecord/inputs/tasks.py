"""A run of several tasks has a sheet for each. This says what a plan's expressions mean for one of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.arrays import from_strings
from onrecord.inputs.facts import TaskGroup
from onrecord.inputs.labels import coded
from onrecord.inputs.sheet import listing
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.plan.expression import Node, columns, parse
from onrecord_workers.methods.evaluation.expressions import Scope, numbers

TASK = "task"


def _truth(condition: Node, known: Mapping[str, str]) -> bool | None:
    """None where it depends on more than the `known` labels."""
    row = {name: coded([from_strings([label])])[0] for name, label in known.items()}
    truth = numbers(condition, Scope(row, 1))[0]
    return None if np.isnan(truth) else bool(truth)


def excludes(where: str | None, task: str | None, **labels: str) -> bool:
    """Whether no row of the task that has these labels can meet the condition."""
    return bool(where and task and _truth(parse(where), {TASK: task} | labels) is False)


def for_task(node: Node, task: str | None) -> Node:
    """The expression without the branches that this task never takes."""
    if task and node.op == "if" and (truth := _truth(node.operands[0], {TASK: task})) is not None:
        return for_task(node.operands[1 if truth else 2], task)
    return Node(node.op, node.value, tuple(for_task(operand, task) for operand in node.operands))


def check_none_dropped(plan: Plan, selected: Sequence[ArmPart]) -> None:
    """A task is left out only by its name, and never as the side effect of a condition on something else."""
    where = plan.evidence.where
    dropped = [part.sheet.task for part in selected if not len(part) and not excludes(where, part.sheet.task)]
    if where and (tasks := list(dict.fromkeys(filter(None, dropped)))):
        raise dropping_refusal(where, tasks)


def dropping_refusal(where: str, tasks: Sequence[str]) -> Refused:
    return Refused(
        f"evidence.where ({where[:200]}) leaves no case of the tasks {listing(tasks)}. To keep them, add "
        f'"or task in [{listing(tasks)}]"; to leave them out on purpose, add "and task not in" with that list'
    )


def check_group_weights(plan: Plan, parts: Sequence[ArmPart]) -> None:
    """Pooling the cases of a group whose tasks count equally would give another figure than the harness's."""
    for name in () if plan.weights else sorted(plan.judged_metrics):
        metric = plan.metrics[name]
        if metric.summary != "mean" or not metric.weighted or "summary" in metric.overrules:
            continue
        sizes: dict[tuple[str, TaskGroup], set[int]] = {}
        for part in parts:
            group = part.sheet.group
            if group and group.column in columns(metric.value) and not excludes(metric.where, part.sheet.task):
                sizes.setdefault((part.arm, group), set()).add(len(part))
        if equal := [group.name for (_, group), found in sizes.items() if len(found) > 1]:
            raise Refused(
                f"the harness gives each task of {equal[0]!r} the same weight, and the plan pools their cases; set "
                f'evidence.segment = "task" and weights, as `init` does, or metrics.{name}.overrules = ["summary"]'
            )
