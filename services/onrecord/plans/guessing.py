"""A first plan, guessed from the results that a user already has."""

import keyword
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from types import MappingProxyType
from typing import Literal

import pyarrow.compute as pc

from onrecord.inputs.facts import LoggedArm
from onrecord.inputs.guesser import CLUSTER_NAMES, SEGMENT_NAMES, ColumnGuesser
from onrecord.inputs.sheet import ARM, ID, WantedColumns, fold, listing
from onrecord.inputs.tables import Table, read_sheets
from onrecord.plans import load_plan
from onrecord.plans.writing import render_plan, starter_plan
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, Arm, EvidenceSpec, Metric, Plan
from onrecord_schemas.plan.expression import columns
from onrecord_workers.progress import Progress, silent

__all__ = ["Hints", "infer_plan", "render_plan"]

BASELINE_NAMES = ("baseline", "control", "base", "old", "before", "champion", "current", "prod", "a", "0", "false")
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


def infer_plan(
    results: Table | None = None,
    arms: Mapping[str, Table] = MappingProxyType({}),
    hints: Hints = Hints(),
    progress: Progress = silent,
    ambiguities: list[str] | None = None,
) -> Plan:
    """Takes tables as `gather` does, though `results` may hold the baseline alone, and with none the plan is generic.

    An arm whose results are among the tables is marked `preexisting`. Where several metrics or arms are possible it
    refuses, unless it is given a list of `ambiguities`: then it takes the first, and adds a line to the list.
    """
    names = [name for name in (hints.baseline, hints.challenger) if name]
    tables = [results] if results is not None else [arms[key] for key in _KEYS if key in arms]
    if not tables:
        named = {key: Arm(getattr(hints, key) or key) for key in _KEYS}
        spec = EvidenceSpec(hints.id or "id", hints.arm, hints.segment, hints.cluster, hints.repeat, hints.where)
        return load_plan(
            starter_plan(named, spec, Metric(hints.metric or "score", missing=hints.missing), hints.lower_is_better)
        )
    wanted = WantedColumns(
        [*filter(None, [hints.id, hints.arm]), *_columns_of(hints.metric)], arms=names, guessing=True
    )
    guessers = [ColumnGuesser(read_sheets(table, wanted, progress), ambiguities) for table in tables]
    first = guessers[0]
    arm = first.sheet.require(hints.arm, ARM) if hints.arm else first.arm() if results is not None else None
    wide = results is not None and not arm and len(names) == 2 and all(map(first.sheet.find, names))
    spec = _evidence(first, hints, None if arm == ARM else arm)
    if wide:
        planned = {key: Arm(name, True, columns={WIDE_COLUMN: name}) for key, name in zip(_KEYS, names, strict=True)}
        value = hints.metric or WIDE_COLUMN
    else:
        planned = _shared_arms(first, arm, hints) if results is not None else _own_arms(guessers, arm, hints)
        value = _value(first, hints.metric, [spec.id, spec.arm, spec.segment, spec.cluster, spec.repeat])
    randomized = not wide and _share_no_case(guessers, spec)
    metric = Metric(value, missing=hints.missing)
    return load_plan(starter_plan(planned, spec, metric, hints.lower_is_better, randomized=randomized))


def _columns_of(metric: str | None) -> set[str]:
    try:
        return {metric, *columns(metric)} if metric else set()
    except Refused:
        return {str(metric)}


def _evidence(guesser: ColumnGuesser, hints: Hints, arm: str | None) -> EvidenceSpec:
    id = hints.id or guesser.id(arm)
    tasks = "task" if len({sheet.task for sheet in guesser.sheets}) > 1 else None
    cluster = hints.cluster or guesser.grouping(CLUSTER_NAMES, id, [id, arm])
    segment = hints.segment or tasks or guesser.grouping(SEGMENT_NAMES, id, [id, arm, cluster])
    return EvidenceSpec(id, arm, segment, cluster, hints.repeat or guesser.repeat(id, arm), hints.where)


def _value(guesser: ColumnGuesser, metric: str | None, taken: Sequence[str | None]) -> str:
    """The metric as an expression. A hint may be one already, or the bare name of a column such as `pass@1`."""
    column = guesser.sheet.find(metric) if metric else guesser.score(taken)
    if column is None:
        return str(metric)
    words = column.split(".")
    plain = all(word.isascii() and word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return column if plain and words[0] not in ("baseline", "true", "false") else f"col({column!r})"


def _arm(guesser: ColumnGuesser, name: str, label: str | None) -> Arm:
    known = [(own, logged) for sheet in guesser.sheets for own, logged in sheet.logged_arms.items()]
    exact = [logged for own, logged in known if label == own]
    logged = next(iter(exact or [logged for _, logged in known if label in logged.aliases]), LoggedArm())
    name = logged.redacted_name if exact and name == label and logged.redacted_name else name
    return Arm(name[:512], True, {"model": logged.model} if logged.model else {})


def _shared_arms(guesser: ColumnGuesser, column: str | None, hints: Hints) -> dict[str, Arm]:
    labels = guesser.arm_labels(column)
    if len(labels) < 2:
        return _own_arms([guesser], column, hints)
    free = [label for label in labels if label not in (hints.baseline, hints.challenger)]
    free.sort(key=lambda label: fold(label) not in BASELINE_NAMES)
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


def _share_no_case(guessers: Sequence[ColumnGuesser], spec: EvidenceSpec) -> bool:
    """Whether each unit is in one arm only, as in an online test. Harness logs are always paired."""
    if any(guesser.sheet.score_columns for guesser in guessers):
        return False
    ids = [guesser.text(guesser.sheet.require(spec.id, ID)).drop_null() for guesser in guessers]
    if len(ids) == 2:
        return not any(pc.any(pc.is_in(some, ids[1])).as_py() for some in (ids[0][:1000], ids[0]) if len(some))
    several = len(guessers[0].arm_labels(spec.arm)) > 1
    return several and len(pc.unique(ids[0])) == len(ids[0])
