"""How the cases that count against a guardrail are shown: their values, their states, and what picked them."""

from collections.abc import Iterator, Sequence

import numpy as np

from onrecord_schemas.plan import BASELINE, Guardrail, quantile_of
from onrecord_schemas.plan.columns import label_columns
from onrecord_workers.evidence import REPEAT, RUNS, Codes, Numbers
from onrecord_workers.evidence.text import cell
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.states import States, metric_states, with_gaps


def guardrail_states(dataset: CaseDataset, guardrail: Guardrail, arm: str) -> tuple[States, States]:
    """Against a limit of its own, a case fails in each arm in which it would count against the guardrail."""
    if guardrail.compare != "challenger":
        return metric_states(dataset, guardrail, arm, as_moves=not guardrail.direction)

    def of(key: str) -> States:
        cases = dataset.layout.frames[key].cases
        passing = States(["pass"], np.zeros(len(cases), np.int8))
        if key == BASELINE and dataset.plan.design == "preference":
            return passing._replace(names=["(no result)"])
        failing = np.isin(cases, dataset.offenders(guardrail, key))
        return with_gaps(dataset, guardrail, key, passing).marked("fail", failing)

    return of(BASELINE), of(arm)


def _is_read_by_row(dataset: CaseDataset, guardrail: Guardrail, arm: str) -> bool:
    """Whether one repeat can offend, though its case's own value does not."""
    metric = dataset.plan.metrics[guardrail.metric]
    if guardrail.compare != "challenger" or not dataset.layout.frames[arm].repeated or metric.per:
        return False
    if dataset.zero_tolerance(guardrail, arm):
        return metric.repeats != "sum"
    return metric.repeats == "mean" and bool(quantile_of(metric.summary)) and bool(guardrail.direction)


def guardrail_values(dataset: CaseDataset, guardrail: Guardrail, arm: str, means: Numbers) -> Numbers:
    """Each case's value, or that of its worst repeat where repeats are read one by one."""
    if not _is_read_by_row(dataset, guardrail, arm):
        return means
    rows, worst = dataset.measure(guardrail.metric, arm).rows, np.full(len(means), np.nan)
    pick = np.fmax if guardrail.direction < 0 else np.fmin
    pick.at(worst, dataset.layout.frames[arm].slots, np.where(rows.counted, rows.values, np.nan))
    return worst


def offending_repeats(
    dataset: CaseDataset, guardrail: Guardrail, arm: str, cases: Codes, runs: Sequence[int]
) -> list[tuple[str, ...]]:
    """For each case, the repeats that count against the guardrail. `runs` are the pool's, oldest first."""
    frame, rows = dataset.layout.frames[arm], dataset.measure(guardrail.metric, arm).rows
    found: dict[int, list[str]] = {case: [] for case in cases.tolist()}
    by_run = RUNS in frame.rows.columns
    # A pool numbers its runs without the sheets of labels, so there a row's run is not known.
    if _is_read_by_row(dataset, guardrail, arm) and not (by_run and label_columns(dataset.plan)):
        beyond = rows.counted & (guardrail.direction * (rows.values - guardrail.bars[0]) < 0)
        wrong = rows.positive if dataset.zero_tolerance(guardrail, arm) else beyond
        for row in np.flatnonzero(wrong & np.isin(frame.rows.case, cases)).tolist():
            label = cell(frame.rows.columns.get(REPEAT), row) or ""
            place, repeat = label.split("/", 1) if by_run else ("", label)
            names = (repeat and f"repeat {repeat}", place and f"run {runs[int(place)]}")
            found[frame.rows.case[row]].append(" of ".join(filter(None, names)))
    return [tuple(filter(None, names)) for names in found.values()]


def offender_notes(dataset: CaseDataset, guardrail: Guardrail, arm: str, found: int) -> Iterator[str]:
    """Which cases count against the guardrail, or why none can."""
    name, metric = guardrail.metric, dataset.plan.metrics[guardrail.metric]
    if guardrail.compare != "challenger" and not dataset.layout.paired:
        yield (
            f"No one case counts against this guardrail: it compares {name} between the arms of a randomized test, "
            "in which each unit met only one arm. The memo has its reading."
        )
        return
    place = f" of the segment {guardrail.segment}" if guardrail.segment else ""
    rule = f"A case{place} counts against the guardrail if {name} {_offence(dataset, guardrail)}."
    yield rule if found else f"{rule} None does."
    if found and metric.per:
        yield f"A case has no value of its own where {metric.per} is 0."
    if found and _is_read_by_row(dataset, guardrail, arm):
        yield "Each value is that of the case's worst repeat."
    if guardrail.across != "pooled":
        whole = "the median of the segments' ratios"
    elif quantile_of(metric.summary):
        whole = f"the {metric.summary} of all cases"
    elif metric.per:
        whole = f"one total over another ({metric.value} per {metric.per})"
    elif guardrail.compare == "ratio":
        whole = "the ratio of the arms' totals"
    elif not found and guardrail.read == "interval" and metric.summary == "mean" and guardrail.at_most != 0:
        whole = "an interval for the mean of all cases"
    else:
        return
    yield f"The guardrail reads {whole}, so no one case decides it."


def _offence(dataset: CaseDataset, guardrail: Guardrail) -> str:
    if guardrail.compare != "challenger":
        return {1: "is lower than", -1: "is higher than", 0: "differs from that"}[
            guardrail.direction
        ] + " in the baseline"
    if dataset.plan.metrics[guardrail.metric].summary == "sum":
        return {1: "adds nothing to the total", -1: "is above 0", 0: "is counted"}[guardrail.direction]
    limits = (("below", guardrail.at_least), ("above", guardrail.at_most))
    return "is " + " or ".join(f"{side} {bar:.12g}" for side, bar in limits if bar is not None)
