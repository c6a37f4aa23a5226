"""A first plan, guessed from the results that a user already has."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from types import MappingProxyType
from typing import Literal

from msgspec.structs import replace

from onrecord.inputs.cells import Cells
from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.guesser import CLUSTER_NAMES, SEGMENT_NAMES, ColumnGuesser
from onrecord.inputs.labels import coded
from onrecord.inputs.sheet import ARM, Sheet, WantedColumns, fold, listing
from onrecord.inputs.tables import Table, read_sheets, rereadable
from onrecord.inputs.tasks import excludes
from onrecord.plans import load_plan, suites
from onrecord.plans.defaults import logged_metric, stated
from onrecord.plans.direction import DirectionGuesser
from onrecord.plans.pairing import Pairing
from onrecord.plans.preferences import as_preference, preference_plan, winners
from onrecord.plans.writing import column_expression, render_plan, starter_plan
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Arm, EvidenceSpec, Metric, Plan
from onrecord_schemas.plan.expression import columns
from onrecord_workers.progress import Progress, silent

__all__ = ["Hints", "infer_plan", "render_plan"]

BASELINE_NAMES = ("baseline", "control", "base", "old", "before", "champion", "current", "prod", "a", "0", "false")
CHALLENGER_NAMES = ("challenger", "candidate", "new", "after", "treatment")
WIDE_COLUMN = "score"
_KEYS = (BASELINE, CHALLENGER)


@dataclass(frozen=True)
class Hints:
    """What the user has said, which is then not guessed. `baseline` and `challenger` are the arms' names."""

    metric: str | None = None
    id: str | None = None
    arm: str | None = None
    cluster: str | None = None
    segment: str | None = None
    repeat: str | None = None
    where: str | None = None
    baseline: str | None = None
    challenger: str | None = None
    lower_is_better: bool = False
    missing: Literal["invalid", "drop"] | float = "invalid"
    design: Literal["paired", "randomized", "preference"] | None = None
    count: int | None = None
    proxy: str | None = None
    higher_is_better: bool = False


def infer_plan(
    results: Table | None = None,
    arms: Mapping[str, Table] = MappingProxyType({}),
    hints: Hints = Hints(),
    progress: Progress = silent,
    ambiguities: list[str] | None = None,
    remarks: list[str] | None = None,
    *,
    may_assume: bool = True,
) -> Plan:
    """Takes tables as `gather` does, though `results` may hold the baseline alone, and with none the plan is generic.

    An arm whose results are among the tables is marked `preexisting`. Where several metrics or arms are possible it
    refuses, unless it is given a list of `ambiguities`: then it takes the first, and adds a line to the list.
    `remarks` gains a sentence for each other choice that the user should hear of. A plan that could release
    something needs `may_assume=False`, and is then refused if nothing shows which way is better.
    """
    remarks = [] if remarks is None else remarks
    if hints.lower_is_better and hints.higher_is_better:
        raise Refused("give only one of --lower-is-better and --higher-is-better")
    direction = DirectionGuesser(hints.higher_is_better - hints.lower_is_better, may_assume, remarks)
    if tables := [results] if results is not None else [arms[key] for key in _KEYS if key in arms]:
        tables = list(map(rereadable, tables))
        plan = _from_tables(tables, results is not None, hints, direction, progress, ambiguities, remarks)
    else:
        named = {key: Arm(getattr(hints, key) or key) for key in _KEYS}
        spec = EvidenceSpec(hints.id or "id", hints.arm, hints.segment, hints.cluster, hints.repeat, hints.where)
        metric = Metric(hints.metric or "score", missing=hints.missing)
        is_lower = hints.design != "preference" and direction.lower_is_better([], metric.value)
        plan = starter_plan(named, spec, metric, is_lower)
        plan = as_preference(plan) if hints.design == "preference" else plan
    if hints.proxy:
        if not hints.metric:
            raise Refused("--proxy is the judge's score; name the labels that it stands in for with --metric")
        judged = replace(plan.metrics[plan.primary.metric], proxy=hints.proxy)
        plan = replace(plan, metrics=plan.metrics | {plan.primary.metric: judged})
    return load_plan(
        replace(plan, design=hints.design or plan.design, evidence=replace(plan.evidence, count=hints.count))
    )


def _from_tables(
    tables: Sequence[Table],
    shared: bool,
    hints: Hints,
    direction: DirectionGuesser,
    progress: Progress,
    ambiguities: list[str] | None,
    remarks: list[str],
) -> Plan:
    """A `shared` table may hold both arms. Otherwise each arm has its own."""
    names = [name for name in (hints.baseline, hints.challenger) if name]
    asked = [*filter(None, [hints.id, hints.arm]), *_columns_of(hints.metric)]
    wanted = WantedColumns(asked, arms=names, guessing=True)
    guessers = [ColumnGuesser(read_sheets(table, wanted, progress), ambiguities) for table in tables]
    first = guessers[0]
    is_unsaid = not (hints.design or hints.metric or hints.arm or first.sheet.score_columns)
    if hints.design == "preference" or (shared and is_unsaid and winners(first) and not first.arm()):
        return _of_preferences(first, hints, shared)
    arm = first.sheet.require(hints.arm, ARM) if hints.arm else first.arm() if shared else None
    column = None if arm == ARM else arm
    if shared and not arm and len(names) == 2 and all(map(first.sheet.find, names)):
        arms = {key: Arm(name, True, columns={WIDE_COLUMN: name}) for key, name in zip(_KEYS, names, strict=True)}
        spec = _evidence(first, hints, hints.id or first.id(None), None)
        metric = Metric(hints.metric or WIDE_COLUMN, missing=hints.missing)
        is_named = hints.metric not in (None, WIDE_COLUMN)
        is_lower = direction.lower_is_better([], metric.value) if is_named else direction.lower_is_better_in(names)
        return starter_plan(arms, spec, metric, is_lower)
    arms = _shared_arms(first, arm, hints) if shared else _own_arms(guessers, arm, hints)
    arms[CHALLENGER] = _awaited(first, arms, hints, remarks)
    spec = _evidence(first, hints, _id(guessers, column, arms, hints), column)
    if suites.is_suite(first.sheets) and not hints.metric:
        draft = starter_plan(arms, spec, Metric(WIDE_COLUMN, missing=hints.missing), lower_is_better=False)
        return suites.fitted(draft, guessers, direction, metric_is_given=False, remarks=remarks)
    value = _value(guessers, hints.metric, spec)
    if not (spec.repeat or spec.where):
        first.report_duplicates(spec.id, column, columns(value))
    sheets = [sheet for guesser in guessers for sheet in guesser.sheets if not excludes(spec.where, sheet.task)]
    metric = logged_metric(sheets, Metric(value, missing=hints.missing))
    plan = starter_plan(arms, spec, metric, direction.lower_is_better(sheets, value))
    plan = _grouped_as_logged(plan, sheets, tables[0], hints)
    return suites.fitted(plan, guessers, direction, metric_is_given=bool(hints.metric), remarks=remarks)


def _of_preferences(guesser: ColumnGuesser, hints: Hints, shared: bool) -> Plan:
    if not shared or hints.lower_is_better:
        raise Refused("preferences are one file, in which 1 is a win for the challenger and 0 a win for the baseline")
    spec = _evidence(guesser, hints, hints.id or guesser.id(hints.arm), hints.arm)
    found = [] if hints.metric else winners(guesser)
    value = column_expression(guesser.metric(found)) if found else _value([guesser], hints.metric, spec)
    names = hints.baseline, hints.challenger
    return preference_plan(guesser, spec, Metric(value, missing=hints.missing), names, BASELINE_NAMES)


def _awaited(guesser: ColumnGuesser, arms: Mapping[str, Arm], hints: Hints, remarks: list[str]) -> Arm:
    """Where the baseline is named by its model, so is a challenger yet to be run. Else any model's log would do."""
    baseline, challenger = arms[BASELINE], arms[CHALLENGER]
    if challenger.preexisting or not (model := baseline.identity.get("model")):
        return challenger
    key = "arms.challenger.identity.model"
    logged = (arm for sheet in guesser.sheets for arm in sheet.logged_arms.values() if arm.model == model)
    if hints.challenger and any(baseline.name in (model, *arm.model_aliases) for arm in logged):
        remarks.append(
            f"The challenger's log must name the model {challenger.name!r}. If that is a label for another prompt or "
            f"setting, set {key} to the real model."
        )
        return replace(challenger, identity={"model": challenger.name})
    if hints.challenger:
        remarks.append(f"The challenger's log must be of the baseline's model or bear that name, unless you set {key}.")
    return challenger


def _id(guessers: Sequence[ColumnGuesser], arm: str | None, arms: Mapping[str, Arm], hints: Hints) -> str:
    """A harness's log is always paired, and only its start has been read."""
    id, column = hints.id or guessers[0].id(arm), guessers[0].sheet.find(arm, ARM)
    if hints.design or not arms[CHALLENGER].preexisting or any(guesser.sheet.score_columns for guesser in guessers):
        return id
    return Pairing(guessers, column, [arms[key].name for key in _KEYS]).shared_id(id, is_given=bool(hints.id))


def _grouped_as_logged(plan: Plan, sheets: Sequence[Sheet], table: Table, hints: Hints) -> Plan:
    value = plan.metrics[plan.primary.metric].value
    spec = replace(plan.evidence, cluster=hints.cluster or stated(sheets, value, "cluster") or plan.evidence.cluster)
    if not (column := stated(sheets, value, "equal_groups")):
        return replace(plan, evidence=spec)
    if hints.segment and sheets[0].find(hints.segment) != column:
        raise Refused(f"{sheets[0].name}: the harness weighs each {column} equally, so leave out --segment")
    whole = read_sheets(table, WantedColumns([column], [column]))
    groups = coded([Cells(sheet, sheet.require(column)).text for sheet in whole])[0].labels.tolist()
    return replace(plan, evidence=replace(spec, segment=column), weights=dict.fromkeys(groups, 1 / len(groups)))


def _columns_of(metric: str | None) -> set[str]:
    try:
        return {metric, *columns(metric)} if metric else set()
    except Refused:
        return {str(metric)}


def _evidence(guesser: ColumnGuesser, hints: Hints, id: str, arm: str | None) -> EvidenceSpec:
    tasks = "task" if len({sheet.task for sheet in guesser.sheets}) > 1 else None
    cluster = hints.cluster or guesser.grouping(CLUSTER_NAMES, id, [id, arm])
    segment = hints.segment or tasks or guesser.grouping(SEGMENT_NAMES, id, [id, arm, cluster])
    return EvidenceSpec(id, arm, segment, cluster, hints.repeat or guesser.repeat(id, arm), hints.where)


def _value(guessers: Sequence[ColumnGuesser], metric: str | None, spec: EvidenceSpec) -> str:
    """The metric as an expression. A hint may be one already, or the bare name of a column such as `pass@1`."""
    first, taken = guessers[0], [spec.id, spec.arm, spec.segment, spec.cluster, spec.repeat]
    if not metric:
        return column_expression(first.score(taken, spec.arm, guessers[1:]))
    return next((column_expression(found) for sheet in first.sheets if (found := sheet.find(metric))), metric)


def _arm(guesser: ColumnGuesser, name: str, label: str | None) -> Arm:
    known = [(own, logged) for sheet in guesser.sheets for own, logged in sheet.logged_arms.items()]
    exact = [logged for own, logged in known if label == own]
    logged = next(iter(exact or [logged for _, logged in known if label in logged.aliases]), LoggedArm())
    name = logged.redacted_name if exact and name == label and logged.redacted_name else name
    return Arm(name[:512], True, {"model": logged.model} if logged.model else {})


def _shared_arms(guesser: ColumnGuesser, column: str | None, hints: Hints) -> dict[str, Arm]:
    labels = guesser.arm_labels(column)
    if not labels and (likely := guesser.likely_arms()):
        option = f"--arm-column {shlex.quote(likely[0])}"
        guesser.report_ambiguity(f"the arms may be told apart by {listing(likely)}", option)
    if len(labels) < 2:
        return _own_arms([guesser], column, hints)
    free = [label for label in labels if label not in (hints.baseline, hints.challenger)]
    dates = {label: sheet.created for sheet in guesser.sheets for label in sheet.logged_arms if sheet.created}
    if dates.keys() >= set(free):
        free.sort(key=dates.__getitem__)
    called = {label: fold(label.rpartition("/")[2]) for label in free}
    free.sort(key=lambda label: (called[label] in CHALLENGER_NAMES) - (called[label] in BASELINE_NAMES))
    if not (hints.baseline and hints.challenger) and len(free) != [hints.baseline, hints.challenger].count(None):
        _report_ambiguous_arms(guesser, labels)
    names = {key: getattr(hints, key) or free.pop(0) for key in _KEYS}
    return {key: _arm(guesser, name, name) for key, name in names.items()}


def _own_arms(guessers: Sequence[ColumnGuesser], column: str | None, hints: Hints) -> dict[str, Arm]:
    labels: dict[str, str | None] = {}
    for key, guesser in zip(_KEYS, guessers, strict=False):
        held = guesser.arm_labels(column)
        if len(held) > 1 and not getattr(hints, key):
            _report_ambiguous_arms(guesser, held)
            held = held[:1]
        labels[key] = held[0] if len(held) == 1 else getattr(hints, key)
    stems = [PurePath(guesser.sheet.name).stem for guesser in guessers]
    choices = (list(labels.values()), stems)
    names = next((some for some in choices if all(some) and len(set(some)) == len(some)), _KEYS)
    arms = {
        key: _arm(guesser, getattr(hints, key) or str(name), labels[key])
        for key, guesser, name in zip(_KEYS, guessers, names, strict=False)
    }
    unseen = CHALLENGER if arms[BASELINE].name != CHALLENGER else "next"
    return arms | {CHALLENGER: arms.get(CHALLENGER) or Arm(hints.challenger or unseen)}


def _report_ambiguous_arms(guesser: ColumnGuesser, labels: Sequence[str]) -> None:
    guesser.report_ambiguity(f"it holds the arms {listing(labels)}", "--baseline-name and --challenger-name")
