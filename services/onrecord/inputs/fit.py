"""How result files are read and whether they fit a plan, with nothing that shows which arm is ahead."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import msgspec
import numpy as np

from onrecord.inputs.columns import id_column, stored_fields
from onrecord.inputs.failures import blanks
from onrecord.inputs.gathering import gather
from onrecord.inputs.manifests import read_case_list
from onrecord.inputs.tables import Table, rereadable
from onrecord.inputs.text import read_text
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import Check
from onrecord_schemas.plan import BASELINE, CHALLENGER, Assumptions, Bound, Plan
from onrecord_schemas.plan.columns import label_columns
from onrecord_schemas.record.commands import Source
from onrecord_schemas.small_samples import enough_units
from onrecord_schemas.words import count
from onrecord_workers.design import RETRIES_COST, Design, Noise, no_worse_bounds, noise_warning, split_variance
from onrecord_workers.evidence import ORDER, REPEAT, Evidence, Numbers, Text
from onrecord_workers.methods.evaluation import admit
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.checks import check_run
from onrecord_workers.methods.evaluation.comparison import in_segment
from onrecord_workers.methods.evaluation.measures import is_binary
from onrecord_workers.methods.evaluation.summaries import SummaryDataset
from onrecord_workers.progress import Progress


class ColumnFit(msgspec.Struct, frozen=True):
    name: str
    read_as: str
    blank: dict[str, int]


class Fit(msgspec.Struct, frozen=True):
    fits: bool
    sources: tuple[Source, ...]
    id: str
    cases: dict[str, int]
    columns: list[ColumnFit]
    checks: dict[str, Check]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def fit_of(plan: Plan, results: Table | None, arms: Mapping[str, Table], side: Table | None, progress: Progress) -> Fit:
    notes: tuple[str, ...] = ()
    if plan.keep:
        results, side = (None if one is None else rereadable(one) for one in (results, side))
        arms = {key: rereadable(one) for key, one in arms.items()}
    if plan.evidence.manifest_hash:
        notes = ("the case list was not checked, since the plan gives only its hash",)
    path = None if plan.evidence.manifest_hash else plan.evidence.manifest
    is_alone = (
        plan.is_standing
        and plan.design == "paired"
        and results is None
        and arms.keys() == plan.arms.keys() - {BASELINE}
    )
    listed = read_case_list(plan, path).ids if path else None
    gathered = gather(plan, results, arms, side=side, manifest=listed, progress=progress, every_arm=not is_alone)
    plan = msgspec.structs.replace(plan, evidence=msgspec.structs.replace(plan.evidence, manifest=path))
    evidence, fields = gathered.evidence, stored_fields(plan)
    if is_alone:
        notes += ("the promoted results were not read, so the challenger's cases were not compared with theirs",)
        evidence = replace(evidence, arms={**evidence.arms, BASELINE: evidence.arms[plan.challengers[0]]})
    admit(plan, evidence)
    with np.errstate(all="ignore"):
        dataset = (SummaryDataset if plan.evidence.summaries else CaseDataset)(plan, evidence)
        checks = check_run(dataset)
        fits = all(check.passed for check in checks.values())
        warnings: tuple[str, ...] = ()
        if fits and isinstance(dataset, CaseDataset):
            warnings = (*(() if is_alone else _noise_warnings(dataset)), *_spike_warnings(dataset))
    given = {key: rows for key, rows in evidence.arms.items() if any(one.arm == key for one in gathered.sources)}
    stored = next(iter(evidence.arms.values())).columns
    names = {name: field.name for name, field in fields.items()}
    names[ORDER] = plan.evidence.first or "(who was shown first)"
    columns = [
        ColumnFit(
            names.get(name, "(the log's own)"),
            name[1:] if name.startswith("@") else "text" if isinstance(column, Text) else "number",
            {key: int(blanks(rows.columns[name]).sum()) for key, rows in given.items()},
        )
        for name, column in stored.items()
        # The order of a pair also serves as its repeat.
        if name in names or name != REPEAT or ORDER not in stored
    ]
    cases = {key: int(np.count_nonzero(np.bincount(rows.case))) for key, rows in given.items()}
    notes += _too_early(plan, gathered.sources)
    unlabelled = [one.name for one in columns if one.name in label_columns(plan) and _is_blank(evidence, one.name)]
    notes += tuple(
        f"no row has a label in {name} yet; after `run`, `draw` picks the cases to label" for name in unlabelled
    )
    if any(name in checks and not checks[name].passed for name in ("cases", "count")):
        notes += ("this is checked as a first run; `run` also takes just the cases that a trial owes",)
    warnings += _unkept(plan, results, arms, side) if plan.keep else ()
    return Fit(fits, gathered.sources, id_column(plan), cases, columns, checks, notes, warnings)


def _unkept(plan: Plan, results: Table | None, arms: Mapping[str, Table], side: Table | None) -> tuple[str, ...]:
    """A run goes on without its text, so this is the time to hear of it."""
    try:
        lacking = read_text(plan, plan.keep, results, arms, side, only=(), may_lack=True).lacking
    except Refused as error:
        return (f"a run would keep no text: {error}",)
    return tuple(f"the files have no column {name!r}, which the plan's `keep` names" for name in lacking)


def _is_blank(evidence: Evidence, column: str) -> bool:
    return all(blanks(rows.columns[column]).all() for key, rows in evidence.arms.items() if key != BASELINE)


def _spike_warnings(dataset: CaseDataset) -> Iterator[str]:
    plan, enough = dataset.plan, enough_units(dataset.plan.alpha)
    ceilings = [bound.metric for bound in plan.bounds.values() if bound.direction < 0]
    for name in dict.fromkeys(ceilings if plan.n_min < enough else ()):
        metric, measured = plan.metrics[name], dataset.measure(name, BASELINE).scored
        values = measured.values[measured.counted]
        is_unbounded = metric.summary == "mean" and not metric.range and metric.cap is None
        if is_unbounded and len(values) < enough and not is_binary(values):
            yield (
                f"{count(len(values), 'case')} can hide a rare high {name}, and so pass a challenger that is worse on "
                f"average; use {enough} or more, or give the metric a `range` with the most that a case can reach."
            )


def _noise_warnings(dataset: CaseDataset) -> tuple[str, ...]:
    plan, assumed = dataset.plan, dataset.plan.assumptions or Assumptions()
    deff = Design(0.0, assumed.cluster_size, assumed.icc).deff
    warnings = [
        warning
        for key, bound in no_worse_bounds(plan).items()
        if (found := _noise(dataset, bound))
        and (warning := noise_warning(plan, key, *found, "If runs vary as much as these files do", deff))
    ]
    return (*warnings, RETRIES_COST) if warnings else ()


def _noise(dataset: CaseDataset, bound: Bound) -> tuple[int, Noise] | None:
    """The cases that a bound will be read on, and their noise; from the baseline alone wherever it can tell."""
    plan, metric = dataset.plan, dataset.plan.metrics[bound.metric]
    frame, old = dataset.layout.frames[BASELINE], dataset.measure(bound.metric, BASELINE)
    inside = old.counted & in_segment(dataset.layout, bound.segment)[frame.cases]
    values, repeats = old.values[inside], frame.total(old.rows.counted)[inside]
    if metric.per or metric.proxy or len(values) < 2 or (bound.compare == "ratio" and values.mean() <= 0):
        return None
    # The rest of a plan's cases are still to come at an interim look.
    cases = round(len(values) * max(1, plan.horizon_cases / dataset.size))
    heights = np.abs(values - (metric.range[0] if metric.range else 0))
    reach = float(heights @ heights / heights.sum()) if heights.any() else 1.0
    is_pass_fail = is_binary(old.rows.values) and is_binary(values)
    arm_share = None if old.limits or is_pass_fail else 1.0
    if arm_share:
        reach = float(np.abs(values - values.mean()).max()) or abs(float(values.mean()))
    if plan.design == "randomized":
        total = sum(arm.share for arm in plan.arms.values())
        shares = [plan.arms[key].share / total for key in (BASELINE, CHALLENGER)]
        arm_share = arm_share and min(shares)
        share_inside = len(values) / len(frame.cases)
        cases = round(max(plan.horizon_cases, sum(len(f.cases) for f in dataset.layout.frames.values())) * share_inside)
        variance, is_pass_fail = split_variance(float(values.var(ddof=1)), *shares), False
    elif metric.repeats == "mean" and (repeats > 1).any():
        squares = frame.total(old.rows.values**2)[inside] / repeats - values * values
        variance, is_pass_fail = max(0.0, 2 * float((squares / (repeats - 1))[repeats > 1].mean())), False
    else:
        new = dataset.measure(bound.metric, CHALLENGER)
        variance = _two_way_variance(((new.values - old.values) * new.counted)[inside])
    return cases, Noise(variance, is_pass_fail, float(values.mean()), reach, arm_share)


def _two_way_variance(differences: Numbers) -> float:
    """Noise moves cases both ways alike, so the lesser way measures it, and tells nothing of who leads or by how much.

    The lesser of two equal ways is too small, on average by 0.8 standard deviations of their difference.
    """
    lesser = min(differences[differences > 0] ** 2, differences[differences < 0] ** 2, key=np.sum)
    return float(2 * lesser.sum() + 0.8 * np.sqrt(2 * lesser @ lesser)) / len(differences)


def _too_early(plan: Plan, sources: Iterable[Source]) -> tuple[str, ...]:
    """Only the ledger knows when the rule was registered, so this cannot be a failed check."""
    dated = dict.fromkeys(s.arm for s in sources if s.arm and s.created and not plan.arms[s.arm].preexisting)
    return tuple(
        f"unless the plan was registered before the {arm}'s log was created, run needs arms.{arm}.preexisting = true"
        for arm in dated
    )
