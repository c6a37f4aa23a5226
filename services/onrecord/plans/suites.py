"""Fits a guessed plan to a harness's run: each task's own scoring and metric, and its weight in one mean."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from onrecord.inputs.cells import Cells
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.guesser import ColumnGuesser
from onrecord.inputs.settings import differences
from onrecord.inputs.sheet import Sheet, listing
from onrecord.inputs.tasks import TASK, dropping_refusal, excludes
from onrecord.plans.direction import DirectionGuesser, logged_direction
from onrecord.plans.writing import column_expression
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Metric, Plan, Primary
from onrecord_schemas.plan.expression import parse

# The scale of every score that lies between 0 and 1. Any other can be averaged only with scores of its own name.
SHARE = ""


@dataclass(frozen=True)
class Task:
    """One task, with its sheet in each arm that has been run."""

    name: str
    sheets: Sequence[Sheet]

    def facts(self, column: str) -> ColumnFacts:
        each = [sheet.facts.get(column, ColumnFacts()) for sheet in self.sheets]
        return next((facts for facts in each if facts.refusal), each[0])

    def scorings(self, where: str | None) -> list[str]:
        """Those that `where` may keep, best first. One that scores every arm 0 has not understood the answers."""
        first = self.sheets[0]
        kept = [one for one in first.scorings if not excludes(where, self.name, **{str(first.scoring_column): one})]

        def rank(scoring: str) -> tuple[bool, bool]:
            figures = [figure for sheet in self.sheets for figure in sheet.scorings.get(scoring, {}).values()]
            return not (first.group and first.group.scoring == scoring), bool(figures) and not any(figures)

        return sorted(kept, key=rank)

    def headline(self, given: str | None) -> str | None:
        """The score that its group uses, or else its first that is a share, or else its first."""
        first = self.sheets[0]
        usable = [name for name in first.score_columns if given in (None, name) and not self.facts(name).refusal]
        grouped = first.group.column if first.group else None
        return min(usable, key=lambda name: (name != grouped, self.scale(name) != SHARE), default=None)

    def scale(self, column: str) -> str:
        facts = self.facts(column)
        if facts.per or facts.summary not in (None, "mean"):
            return f"{column} {facts.summary}"
        if facts.range:
            return SHARE if facts.range == (0, 1) else column
        # An error or a loss that happens to be small is no share.
        cells = [Cells(sheet, column) for sheet in self.sheets if column in sheet.columns]
        values = np.concatenate([[], *(one.numbers() for one in cells if one.is_numeric())])
        values = values[np.isfinite(values)]
        fits = np.isin(values, (0, 1)) if facts.higher_is_better is False else (values >= 0) & (values <= 1)
        return SHARE if len(values) and fits.all() else column


def is_suite(sheets: Sequence[Sheet]) -> bool:
    return len({sheet.task for sheet in sheets if sheet.task}) > 1


def fitted(
    plan: Plan,
    guessers: Sequence[ColumnGuesser],
    direction: DirectionGuesser,
    *,
    metric_is_given: bool,
    remarks: list[str],
) -> Plan:
    """Adds to `remarks` each choice that the user should hear of."""
    sheets = [sheet for guesser in guessers for sheet in guesser.sheets if sheet.task]
    names = dict.fromkeys(str(sheet.task) for sheet in sheets if not excludes(plan.evidence.where, sheet.task))
    tasks = [Task(name, [sheet for sheet in sheets if sheet.task == name]) for name in names]
    plan = _with_settings(plan, guessers, remarks)
    if not tasks:
        return plan
    plan = _with_scorings(plan, tasks, guessers[0], remarks)
    if not is_suite(sheets):
        return plan
    given = parse(plan.metrics[plan.primary.metric].value) if metric_is_given else None
    if given is None or any(given.value in task.sheets[0].score_columns for task in tasks):
        plan, tasks = _with_metrics(plan, tasks, str(given.value) if given else None, direction, remarks)
    return _with_weights(plan, tasks, remarks)


def _with_settings(plan: Plan, guessers: Sequence[ColumnGuesser], remarks: list[str]) -> Plan:
    """Settings that differ between the arms become part of what each arm is."""
    old, new = (
        {
            sheet.task: logged
            for sheet in guesser.sheets
            for label, logged in sheet.logged_arms.items()
            if len(guessers) > 1 or plan.arms[key].name in (label, *logged.aliases)
        }
        for key, guesser in ((BASELINE, guessers[0]), (CHALLENGER, guessers[-1]))
    )
    differing = differences(old, new)
    remarks += [
        f"The arms differ in {key}{'' if was.startswith('hash ') else f': {was} against {now}'}."
        for key, (was, now) in differing.items()
    ]
    arms = {
        key: replace(arm, identity=arm.identity | {setting: pair[side] for setting, pair in differing.items()})
        for side, key in enumerate((BASELINE, CHALLENGER))
        for arm in [plan.arms[key]]
    }
    return replace(plan, arms=arms)


def _with_scorings(plan: Plan, tasks: Sequence[Task], guesser: ColumnGuesser, remarks: list[str]) -> Plan:
    where = plan.evidence.where
    kept = {task.name: task.scorings(where) for task in tasks if task.sheets[0].scorings}
    if where and (dropped := [name for name, scorings in kept.items() if not scorings]):
        raise dropping_refusal(where, dropped)
    column = next((task.sheets[0].scoring_column for task in tasks if task.sheets[0].scoring_column), None)
    if not column or not (several := {name: scorings for name, scorings in kept.items() if len(scorings) > 1}):
        return plan
    if len(tasks) == 1:
        [scorings] = several.values()
        guesser.report_ambiguity(f"the {column} could be any of {listing(scorings)}", f"--where \"{column} == 'NAME'\"")
        chosen = [f"{column} == {scorings[0]!r}"]
    else:
        by_scoring = _grouped({name: scorings[0] for name, scorings in several.items()})
        chosen = [f"{column} == {scoring!r} and {_among(names)}" for scoring, names in by_scoring.items()]
        chosen.append(_among(list(several), negated=True))
        remarks += [f"The {column} is {scoring!r} in {listing(names)}." for scoring, names in by_scoring.items()]
    condition = " or ".join(chosen)
    return replace(plan, evidence=replace(plan.evidence, where=f"({where}) and ({condition})" if where else condition))


def _with_metrics(
    plan: Plan, tasks: Sequence[Task], given: str | None, direction: DirectionGuesser, remarks: list[str]
) -> tuple[Plan, list[Task]]:
    """Also gives the tasks that the primary averages: the most that share a scale. The others are only reported."""
    scored = [(task, column) for task in tasks if (column := task.headline(given))]
    if not scored:
        reasons = [facts.refusal for task in tasks for facts in task.sheets[0].facts.values() if facts.refusal]
        raise Refused("; ".join(["no task has a score that can be compared", *map(str, reasons[:1])]))
    scales = {task.name: (task.facts(column).per or SHARE) if given else task.scale(column) for task, column in scored}
    sizes = Counter(scales.values())
    scale = max(sizes, key=lambda one: (sizes[one], one == SHARE))
    averaged = [(task, column) for task, column in scored if scales[task.name] == scale]
    left_out = [task.name for task in tasks if scales.get(task.name) != scale]
    draft = plan.metrics[plan.primary.metric]
    plan = _with_clusters(plan, averaged)
    lower = _lower_is_better(averaged, direction)
    draft = replace(draft, where=_among(left_out, negated=True) or None)
    name, metric, is_lower = _mean_of(averaged, lower, draft, given)
    metrics = {name: metric}
    for column, names in _grouped({task.name: column for task, column in averaged}).items():
        remarks.append(f"The score is {column} in {listing(names)}.")
    apart = {task.name: column for task, column in scored if task.name in left_out}
    for column, names in _grouped(apart).items():
        facts = next(task for task in tasks if task.name == names[0]).facts(column)
        metrics[f"{column} apart" if column in metrics else column] = _metric(column, facts, _among(names))
        remarks.append(f"{listing(names)} cannot be averaged with the rest: {column} is reported, and decides nothing.")
    if unscored := [name for name in left_out if name not in apart]:
        remarks.append(f"The decision leaves out {listing(unscored)}, with no {given or 'score that can be compared'}.")
    old, new = plan.arms[BASELINE].name, plan.arms[CHALLENGER].name
    way, besides = "lower" if is_lower else "higher", f", leaving out {listing(left_out)}" if left_out else ""
    plan = replace(plan, metrics=metrics)
    if not given:
        primary = Primary(name, at_most=0.0) if is_lower else Primary(name, at_least=0.0)
        plan = replace(plan, primary=primary, hypothesis=f"{name} is {way} with {new} than with {old}.")
    plan = replace(plan, hypothesis=f"{plan.hypothesis.removesuffix('.')}{besides}.")
    return (replace(plan, primary=replace(plan.primary, metric=name)), [task for task, _ in averaged])


def _with_clusters(plan: Plan, scores: Sequence[tuple[Task, str]]) -> Plan:
    """A plan has one cluster column, which every case must fill. Passing over a task's would narrow the interval."""
    clusters = {task.name: task.facts(column).cluster for task, column in scores}
    if plan.evidence.cluster or not any(clusters.values()):
        return plan
    if len(shared := set(clusters.values())) > 1:
        raise Refused(
            f"the harness clusters the cases of {listing(name for name in clusters if clusters[name])} in a way that "
            "the other tasks do not share; give those logs an experiment of their own"
        )
    return replace(plan, evidence=replace(plan.evidence, cluster=shared.pop()))


def _lower_is_better(scores: Sequence[tuple[Task, str]], direction: DirectionGuesser) -> dict[str, bool]:
    """By task. The user's option is for the tasks whose logs do not say, if there are any."""
    values = {task.name: (task.sheets, column_expression(column)) for task, column in scores}
    logged = {name: logged_direction(*value) for name, value in values.items()}
    asked = [name for name in values if not logged[name]] or list(values)
    return {name: direction.lower_is_better(*values[name]) if name in asked else logged[name] < 0 for name in values}


def _mean_of(
    scores: Sequence[tuple[Task, str]], lower: Mapping[str, bool], draft: Metric, given: str | None
) -> tuple[str, Metric, bool]:
    """Its name, the metric, and whether lower is better."""
    words = {task.facts(column).repeats or "mean" for task, column in scores}
    if len(words) > 1:
        # One metric has one way to combine repeats, so these tasks give the score that the harness reduced them to.
        scores = [(task, f"reduced.{column}" if task.facts(column).repeats else column) for task, column in scores]
    repeats = words.pop() if len(words) == 1 else "mean"
    kinds = {task.name: (column, lower[task.name]) for task, column in scores}
    first, column = scores[0]
    if len({column for _, column in scores} if given else set(kinds.values())) == 1:
        metric = _metric(column, first.facts(column), draft.where)
        return column, replace(metric, missing=draft.missing, weighted=True), kinds[first.name][1]
    terms = _grouped({name: f"{'1 - ' if low else ''}{column_expression(own)}" for name, (own, low) in kinds.items()})
    *branches, commonest = sorted(terms, key=lambda term: len(terms[term]))
    value = "".join(f"{term} if {_among(terms[term])} else " for term in branches) + commonest
    return "score", replace(draft, value=value, per=None, summary="mean", repeats=repeats, range=(0.0, 1.0)), False


def _metric(column: str, facts: ColumnFacts, where: str | None) -> Metric:
    per = column_expression(facts.per) if facts.per else None
    return Metric(
        column_expression(column), where, per, facts.summary or "mean", repeats=facts.repeats or "mean", weighted=False
    )


def _with_weights(plan: Plan, tasks: Sequence[Task], remarks: list[str]) -> Plan:
    """Each benchmark counts the same. A group is one benchmark, and shares its weight as the harness does."""
    if len(tasks) == 1:
        return plan
    if plan.evidence.segment != TASK or plan.metrics[plan.primary.metric].summary != "mean":
        remarks.append("The tasks' cases are pooled, so a larger task counts for more.")
        return plan
    groups = {task.name: task.sheets[0].group for task in tasks}
    benchmarks = {name: (group.name, group.weight) if group else (name, 1.0) for name, group in groups.items()}
    totals: dict[str, float] = {}
    for benchmark, weight in benchmarks.values():
        totals[benchmark] = totals.get(benchmark, 0) + weight
    weights = {name: weight / totals[own] / len(totals) for name, (own, weight) in benchmarks.items()}
    if len(totals) > 1:
        remarks.append(f"These count equally: {listing(totals)}.")
    if any(groups.values()):
        remarks.append("The tasks of a group are weighted as in the harness's own figure for it.")
    return replace(plan, weights=weights)


def _grouped(by_task: Mapping[str, str]) -> dict[str, list[str]]:
    return {value: [name for name in by_task if by_task[name] == value] for value in dict.fromkeys(by_task.values())}


def _among(names: Sequence[str], *, negated: bool = False) -> str:
    if len(names) > 1:
        return f"{TASK} {'not in' if negated else 'in'} {list(names)}"
    return f"{TASK} {'!=' if negated else '=='} {names[0]!r}" if names else ""
