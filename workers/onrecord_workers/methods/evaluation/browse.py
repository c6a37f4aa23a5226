"""Pages through the cases behind a packet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as with_fields
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from onrecord_schemas.errors import NotFound
from onrecord_schemas.packet import CasePage, CaseRow
from onrecord_schemas.plan import BASELINE, CHALLENGER, Plan
from onrecord_schemas.words import count
from onrecord_workers.evidence import Codes, Evidence, Numbers
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.comparison import in_segment
from onrecord_workers.methods.evaluation.labels import NO_CASES, Mask, position, texts
from onrecord_workers.methods.evaluation.layout import Grouping
from onrecord_workers.methods.evaluation.measures import Measure
from onrecord_workers.methods.evaluation.offenders import (
    guardrail_states,
    guardrail_values,
    offender_notes,
    offending_repeats,
)
from onrecord_workers.methods.evaluation.states import States, states, transitions

_SUMMARIES = (
    "There are no cases to list: this verdict was reached from summaries (counts, means and variances), "
    "which hold no row for any one case."
)


def case_table(
    plan: Plan,
    evidence: Evidence,
    *,
    arm: str = CHALLENGER,
    segment: str | None = None,
    transition: tuple[str, str] | None = None,
    guardrail: str | None = None,
    case: str | None = None,
    offset: int = 0,
    limit: int = 100,
    runs: Sequence[int] = (),
) -> CasePage:
    """Cases by id, labelled ones first, with the primary's values or the guardrail's. Filters narrow one another."""
    for kind, name, known in (("arm", arm, plan.arms), ("guardrail", guardrail, plan.guardrails)):
        if name is not None and name not in known:
            raise NotFound(f"the plan has no {kind} {name!r}")
    rail = None if guardrail is None else plan.guardrails[guardrail]
    metric, arms = (rail or plan.primary).metric, (BASELINE, arm)
    page = CasePage(
        total=0,
        metric=metric,
        guardrail=guardrail,
        limits=tuple(rail.bars) if rail and rail.compare == "challenger" else (),
        design=plan.design,
    )
    if plan.evidence.summaries:
        return replace(page, notes=(_SUMMARIES,))
    # Zero tolerance is read from every row so far, and not only from the batches that the look rests on.
    dataset = CaseDataset(plan, with_fields(evidence, look=None))
    if evidence.look and not (rail and dataset.zero_tolerance(rail, arm)):
        dataset = CaseDataset(plan, evidence)
    wanted = _wanted(dataset, arm, segment, transition, case)
    measures = [dataset.measure(metric, key) for key in arms]
    if rail is None:
        named, values, notes = states(dataset, arm), [_means(one) for one in measures], []
    else:
        offenders = dataset.offenders(rail, arm)
        wanted &= _among(dataset, offenders)
        named = guardrail_states(dataset, rail, arm)
        values = [guardrail_values(dataset, rail, key, _means(one)) for key, one in zip(arms, measures, strict=True)]
        notes = [*offender_notes(dataset, rail, arm, len(offenders))]
        notes += [f"The transition is that of the primary, {plan.primary.metric}."] * bool(transition)
    matching, frames = np.flatnonzero(wanted), [dataset.layout.frames[key].cases for key in arms]
    if has_proxy := measures[1].judged is not None:
        sides = zip(frames, measures, strict=True)
        labelled = _among(dataset, *(cases[one.counted] for cases, one in sides if one.judged))
        matching = matching[np.argsort(~labelled[matching], kind="stable")]
    shown = matching[max(offset, 0) :][: max(limit, 0)]
    rows = _rows(dataset, arm, shown, _paired(dataset, metric, arm, values, shown), named)
    if rail:
        repeats = offending_repeats(dataset, rail, arm, shown, runs)
        rows = [replace(row, offending_repeats=names) for row, names in zip(rows, repeats, strict=True)]
    if has_proxy:
        scores = [_means(one.judged) if one.judged else np.full(len(one.values), np.nan) for one in measures]
        proxies = _paired(dataset, metric, arm, scores, shown)
        rows = [replace(row, proxies=pair) for row, pair in zip(rows, proxies, strict=True)]
    if case is not None and rows:
        means = {name: [_means(dataset.measure(name, key)) for key in arms] for name in sorted(plan.judged_metrics)}
        metrics = {name: _paired(dataset, name, arm, both, shown)[0] for name, both in means.items()}
        rows = [replace(rows[0], metrics=metrics)]
    moves = tuple((one.baseline, one.challenger) for one in transitions(dataset, arm)) if dataset.layout.paired else ()
    notes += _design_notes(dataset, metric)
    return replace(page, total=len(matching), rows=tuple(rows), transitions=moves, notes=tuple(notes))


def _design_notes(dataset: CaseDataset, metric: str) -> Iterator[str]:
    plan, look = dataset.plan, dataset.evidence.look
    if plan.metrics[metric].proxy:
        yield "The values are labels, and labelled cases come first. The judge's scores stand beside them."
    if plan.design == "preference" and metric == plan.primary.metric:
        yield "Each value is that system's share of the wins in the case, in which a tie counts half."
    if look and look.share < 1:
        yield f"With early stopping, the verdict rests on {count(int(look.sample.sum()), 'case')} of the suite."


def _among(dataset: CaseDataset, *groups: Codes) -> Mask:
    mask = np.zeros(len(dataset.evidence.ids), bool)
    for group in groups:
        mask[group] = True
    return mask


def _wanted(
    dataset: CaseDataset, arm: str, segment: str | None, transition: tuple[str, str] | None, case: str | None
) -> Mask:
    frames = [dataset.layout.frames[key].cases for key in (BASELINE, arm)]
    wanted = _among(dataset, *frames) & in_segment(dataset.layout, segment)
    if case is not None:
        code = position(dataset.evidence.ids, case)
        wanted &= _among(dataset, NO_CASES if code is None else np.array([code]))
    if transition:
        for cases, named, state in zip(frames, states(dataset, arm), transition, strict=True):
            wanted &= _among(dataset, cases[named.codes == (named.names.index(state) if state in named.names else -1)])
    return wanted


def _means(measure: Measure) -> Numbers:
    with np.errstate(all="ignore"):
        return measure.values / (measure.counted if measure.per is None else measure.per)


Pair = tuple[float | None, float | None]


def _paired(dataset: CaseDataset, metric: str, arm: str, values: list[Numbers], shown: Codes) -> list[Pair]:
    """Both arms' values in each case. Among preferences, the baseline has only the wins that the challenger left."""
    plan, (old, new) = dataset.plan, values
    if plan.design == "preference":
        old = 1 - new if metric == plan.primary.metric else np.full(len(new), np.nan)
    sides = (_cells(dataset, key, one, shown) for key, one in ((BASELINE, old), (arm, new)))
    return list(zip(*sides, strict=True))


def _rows(
    dataset: CaseDataset, arm: str, shown: Codes, pairs: list[Pair], named: tuple[States, States]
) -> list[CaseRow]:
    layout = dataset.layout
    columns = (texts(layout.ids, shown), _labels(layout.segments, shown), _labels(layout.clusters, shown))
    before, after = (
        _cells(dataset, key, np.array(one.names, object)[one.codes], shown)
        for key, one in zip((BASELINE, arm), named, strict=True)
    )
    return [
        CaseRow(id=id, segment=seg, cluster=cluster, baseline=a, challenger=b, baseline_state=x, challenger_state=y)
        for id, seg, cluster, (a, b), x, y in zip(*columns, pairs, before, after, strict=True)
    ]


def _labels(grouping: Grouping | None, shown: Codes) -> list[str | None]:
    cells = np.full(len(shown), None)
    if grouping:
        codes = grouping.codes[shown]
        cells[codes >= 0] = texts(grouping.labels, codes[codes >= 0])
    return list(cells)


def _cells(dataset: CaseDataset, arm: str, column: NDArray[Any], shown: Codes) -> list[Any]:
    """From a value for each of the arm's cases, one for each that is shown; None where it has none."""
    cases = dataset.layout.frames[arm].cases
    slots = np.searchsorted(cases, shown)
    present = np.append(cases, -1)[slots] == shown
    if column.dtype != object:
        present[present] = np.isfinite(column[slots[present]])
    cells = np.full(len(shown), None)
    cells[present] = column[slots[present]]
    return list(cells.tolist())
