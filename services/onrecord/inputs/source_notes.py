"""What a verdict must say of each file: why values are missing, and why its figure is not the harness's.

`check` shows these notes too, so none of them holds a score.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

import numpy as np
from msgspec.structs import replace

from onrecord.inputs.arms import ArmPart
from onrecord.inputs.contradictions import facts_of, in_population, unvouched
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.failures import blanks
from onrecord_schemas.plan import BASELINE, CHALLENGER, Bound, Metric, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_schemas.words import count
from onrecord_workers.evidence import Evidence, Labels, Rows
from onrecord_workers.methods.evaluation.cases import CaseDataset

# Tools that round each case's score keep at least four decimals of it.
CASE_ROUNDING = 5e-5
FEWEST_DECIMALS = 2


def notes_on(plan: Plan, ids: Labels, parts: Sequence[ArmPart], rows: Sequence[Rows]) -> list[list[str]]:
    """The notes on each part, whose stored `rows` are given."""
    by_task = {(part.arm, part.sheet.task): some for part, some in zip(parts, rows, strict=True)}
    weighted = len({part.sheet.task for part in parts}) == 1
    notes = []
    for part, own in zip(parts, rows, strict=True):
        partner = by_task.get((CHALLENGER if part.arm == BASELINE else BASELINE, part.sheet.task), own)
        pair = {BASELINE: own, CHALLENGER: partner} if part.arm == BASELINE else {BASELINE: partner, CHALLENGER: own}
        figures = _departures(plan if weighted else replace(plan, weights={}), part, ids, pair)
        notes.append([*_completeness(plan, part), *_blanks(plan, part, own), *figures])
    return notes


def _completeness(plan: Plan, part: ArmPart) -> Iterator[str]:
    if reason := unvouched(plan, part):
        yield f"nothing shows that the run finished ({reason}), so it opens no gate unless its plan counts the cases"


def _blanks(plan: Plan, part: ArmPart, rows: Rows) -> Iterator[str]:
    for name, column in rows.columns.items():
        if (reason := facts_of(plan, part, name).blank_because) and (blank := np.count_nonzero(blanks(column))):
            yield f"{name} is missing in {count(int(blank), 'row')}: {reason}"


def _departures(plan: Plan, part: ArmPart, ids: Labels, pair: Mapping[str, Rows]) -> Iterator[str]:
    side = BASELINE if part.arm == BASELINE else CHALLENGER
    for name, metric in plan.metrics.items():
        value = parse(metric.value)
        facts = facts_of(plan, part, str(value.value)) if value.op == "column" else ColumnFacts()
        headline = facts.headlines.get(part.label, facts.headlines.get(None))
        if headline is None or not np.isfinite(headline) or not in_population(metric, part, pair[side].columns):
            continue
        dataset = _dataset(plan, ids, pair)
        lost = {key: bool(dataset.measure(name, key).lost.any()) for key in pair}
        if metric.missing == "invalid" and any(lost.values()):
            continue
        ours = getattr(dataset.read(Bound(name), CHALLENGER).estimate, side)
        if ours is not None and not _rounds_to(ours, headline):
            reasons = list(_reasons(plan, metric, facts, part))
            if dataset.measure(name, side).rows.filled.any():
                reasons.append(f"the plan counts a missing value as {metric.missing:g}")
            elif any(lost.values()):
                reasons.append("cases that lack a value in either arm are left out")
            because = " and ".join(reasons) or "the file's rows do not add up to it; check that none was edited or lost"
            yield f"{name} of the {part.arm} is not the harness's own figure, because {because}"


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


def _reasons(plan: Plan, metric: Metric, facts: ColumnFacts, part: ArmPart) -> Iterator[str]:
    if plan.evidence.where and part.left_out:
        yield "only the selected rows are read"
    if metric.where:
        yield "the metric counts only some of the rows"
    if metric.repeats != (facts.repeats or "mean"):
        yield f"the plan combines repeats by {metric.repeats}"
    if metric.summary != (facts.summary or "mean") or bool(metric.per) != bool(facts.per) or facts.refusal:
        yield "the plan sums up the cases in another way"
    if plan.weights and metric.weighted:
        yield "the plan weights its segments"
