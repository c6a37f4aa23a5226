"""What a verdict must say of each file: why values are missing, and why its figure is not the harness's.

`check` shows these notes too, so none of them holds a score.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc
from msgspec.structs import replace

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.contradictions import facts_of, in_population, unvouched
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.failures import blanks
from onrecord.inputs.tasks import for_task
from onrecord_schemas.plan import BASELINE, CHALLENGER, Bound, Metric, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_schemas.words import count
from onrecord_workers.evidence import Evidence, Labels, Rows
from onrecord_workers.methods.evaluation.cases import CaseDataset

# Tools that round each case's score keep at least four decimals of it.
CASE_ROUNDING = 5e-5
FEWEST_DECIMALS = 2
UNEXPLAINED = "the file's rows do not add up to it; check that none was edited or lost"


def notes_on(
    plan: Plan, ids: Labels, parts: Sequence[ArmPart], rows: Sequence[Rows], whole: Sequence[ArmPart]
) -> list[list[str]]:
    """The notes on each part, whose stored `rows` are given. `whole` has the parts before `evidence.where`."""
    stored = {(part.arm, part.sheet.task): some for part, some in zip(parts, rows, strict=True)}
    unselected = {(part.arm, part.sheet.task): part for part in whole}
    # A harness's figure is for one task, within which the tasks' weights play no part.
    per_task = replace(plan, weights={}) if len({part.sheet.task for part in parts}) > 1 else plan
    notes = []
    for part, own in zip(parts, rows, strict=True):
        partner = stored.get((CHALLENGER if part.arm == BASELINE else BASELINE, part.sheet.task), own)
        pair = {BASELINE: own, CHALLENGER: partner} if part.arm == BASELINE else {BASELINE: partner, CHALLENGER: own}
        figures = _departures(per_task, part, unselected[part.arm, part.sheet.task], ids, pair)
        notes.append([*_completeness(plan, part), *_judges(part, parts), *_blanks(plan, part, own), *figures])
    return notes


def _completeness(plan: Plan, part: ArmPart) -> Iterator[str]:
    if reason := unvouched(plan, part):
        yield f"nothing shows that the run finished ({reason}), so it opens no gate unless its plan counts the cases"


def _judges(part: ArmPart, parts: Sequence[ArmPart]) -> Iterator[str]:
    old = {one.logged.evaluator for one in parts if one.arm == BASELINE and one.sheet.task == part.sheet.task}
    if part.logged.evaluator and old - {None, part.logged.evaluator}:
        yield "it had another judge than the baseline, which may account for the difference"


def _blanks(plan: Plan, part: ArmPart, rows: Rows) -> Iterator[str]:
    for name, column in rows.columns.items():
        if (reason := facts_of(plan, part, name).blank_because) and (blank := np.count_nonzero(blanks(column))):
            yield f"{name} is missing in {count(int(blank), 'row')}: {reason}"


def _departures(plan: Plan, part: ArmPart, whole: ArmPart, ids: Labels, pair: Mapping[str, Rows]) -> Iterator[str]:
    side = BASELINE if part.arm == BASELINE else CHALLENGER
    for name, metric in plan.metrics.items():
        value = for_task(parse(metric.value), part.sheet.task)
        headline = _headline(plan, part, str(value.value)) if value.op == "column" else None
        if headline is None or not np.isfinite(headline) or not in_population(metric, part, pair[side].columns):
            continue
        dataset = _dataset(plan, ids, pair)
        is_incomplete = any(dataset.measure(name, key).lost.any() for key in pair)
        is_ungrouped = any(one and one.faulty.any() for one in (dataset.layout.segments, dataset.layout.clusters))
        # An invalid run has no figure.
        if is_ungrouped or (is_incomplete and metric.missing == "invalid"):
            continue
        ours = getattr(dataset.read(Bound(name), CHALLENGER).estimate, side)
        if ours is None or _rounds_to(ours, headline):
            continue
        rows = dataset.measure(name, side).rows
        reasons = {
            "only the selected rows are read": _lost_rows(part, whole),
            "the metric counts only some of the rows": not (rows.counted | rows.missing).all(),
            "cases that lack a value in either arm are left out": is_incomplete,
            f"the plan counts a missing value as {metric.missing}": rows.filled.any(),
        } | _other_methods(plan, metric, facts_of(plan, part, str(value.value)))
        because = " and ".join(reason for reason, holds in reasons.items() if holds) or UNEXPLAINED
        yield f"{name} of the {part.arm} is not the harness's own figure, because {because}"


def _headline(plan: Plan, part: ArmPart, column: str) -> float | None:
    sheet, headlines = part.sheet, facts_of(plan, part, column).headlines
    if headlines or not sheet.scoring_column:
        return headlines.get(part.label, headlines.get(None))
    own = sheet.find(plan.arms[part.arm].columns.get(column, column))
    return sheet.scorings.get(part.cells(sheet.scoring_column).text[0].as_py(), {}).get(own or column)


def _lost_rows(part: ArmPart, whole: ArmPart) -> bool:
    """Choosing one of several scorings loses nothing."""
    if part.sheet.scoring_column:
        return len(pc.unique(part.ids)) < len(pc.unique(whole.ids))
    return len(part) < len(whole)


def _dataset(plan: Plan, ids: Labels, pair: Mapping[str, Rows]) -> CaseDataset:
    """Just these rows, to be read as the verdict reads them."""
    used = np.bincount(np.concatenate([rows.case for rows in pair.values()]), minlength=len(ids)) > 0
    position = np.cumsum(used) - 1
    arms = {key: Rows(position[rows.case], rows.columns) for key, rows in pair.items()}
    two_arms = replace(plan, arms=dict.fromkeys(pair, plan.arms[BASELINE]))
    return CaseDataset(two_arms, Evidence(ids.select(used), arms))


def _rounds_to(ours: float, headline: float) -> bool:
    """A tool may have rounded its figure to the last digit that it shows."""
    decimals = max(FEWEST_DECIMALS, -int(Decimal(f"{headline:.12g}").as_tuple().exponent))
    return bool(abs(ours - headline) <= 0.5 * 10.0**-decimals + CASE_ROUNDING * max(1, abs(headline)))


def _other_methods(plan: Plan, metric: Metric, facts: ColumnFacts) -> dict[str, bool]:
    same_summary = metric.summary == (facts.summary or "mean") and bool(metric.per) == bool(facts.per)
    return {
        f"the plan combines repeats by {metric.repeats}": metric.repeats != (facts.repeats or "mean"),
        "the plan caps it": metric.cap is not None,
        "the plan sums up the cases in another way": not same_summary or bool(facts.refusal),
        "the plan weights its segments otherwise": bool(plan.weights and metric.weighted) or bool(facts.equal_groups),
    }
