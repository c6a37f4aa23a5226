"""Where a result's evidence ends: what a reader must know beside the disposition."""

from collections.abc import Iterator

import numpy as np

from onrecord_schemas import bars
from onrecord_schemas.packet import Packet
from onrecord_schemas.phrases import LEADER_UNDECIDED, WIDENED
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.plan.expression import parse
from onrecord_schemas.words import FLATTERS, OVERSTATES, count, several
from onrecord_workers.methods.evaluation.batches import BatchDataset, batch_caveats
from onrecord_workers.methods.evaluation.cases import CaseDataset
from onrecord_workers.methods.evaluation.dataset import Dataset
from onrecord_workers.methods.evaluation.disposition import merit
from onrecord_workers.methods.evaluation.exploration import MAX_PERIODS, MAX_SEGMENT_INTERVALS
from onrecord_workers.methods.evaluation.footing import footing_caveats
from onrecord_workers.methods.evaluation.preferences import position_caveats
from onrecord_workers.methods.evaluation.states import MAX_TRANSITIONS


def caveats(dataset: Dataset, packet: Packet) -> Iterator[str]:
    plan, primary = dataset.plan, packet.primary
    if packet.unmatched_literals:
        yield f"no row matched {several([repr(text) for text in packet.unmatched_literals])}"
    if "draw" in packet.checks:
        yield packet.checks["draw"].detail
    if not primary:
        return
    yield from _undecided_leader(plan, packet)
    yield from footing_caveats(plan, packet)
    where = plan.metrics[plan.primary.metric].where
    if where and (plan.kind == "diagnostic" or any(node.op == "baseline" for node in parse(where).walk())):
        population = f"the {count(primary.n, 'case')} of {dataset.size:,} where {where.strip()}"
        yield f"{plan.primary.metric} covers only {population}; as a rescue rate, it is an upper bound for the rest"
    elif plan.kind == "diagnostic":
        population = f"{plan.primary.metric} covers the {count(primary.n, 'case')} submitted"
        yield f"{population}; if they were picked as failures, it is an upper bound for the rest"
    undecided = primary.estimate is not None and bars.status(plan.primary, primary) == "unresolved"
    if undecided and plan.primary.compare != "challenger" and not bars.against_zero(primary, plan.primary.compare):
        yield "no difference was shown, which does not show that there is none"
    if plan.primary.compare == "ratio" and primary.baseline is not None and primary.baseline <= 0:
        yield "a ratio is defined only over a baseline above 0"
    if primary.clusters == 1:
        yield f"the cases all lie in one cluster by {plan.evidence.cluster}, and an interval needs several clusters"
    if absent := _weighted_but_absent(dataset, packet.arm):
        yield f"the weights give a share to {several(absent)}, with no cases, so a weighted mean is not defined"
    if packet.bundle:
        yield f"the arms differ in {several(packet.bundle)}, so this is a bundle: no one change can be credited"
    if close := [plan.arms[rank.arm].name for rank in packet.ranking if rank.gap and not rank.separated]:
        leader = plan.arms[packet.ranking[0].arm].name
        if dataset.edition.screens_by_mde:
            yield f"the gap from {leader} is too small to be a reason to eliminate {several(close)}"
        else:
            yield f"{leader} leads, but these cases leave the gap to {several(close)} too uncertain to eliminate on"
    if plan.looks_any_time and dataset.interim and packet.outcome != "INCONCLUSIVE":
        stopped = f"it stopped at {dataset.size / plan.horizon_cases:.0%} of its horizon"
        yield f"{stopped}; {FLATTERS if packet.outcome in ('CONFIRMED', 'GO') else OVERSTATES}"
    if isinstance(dataset, BatchDataset) and dataset.interim:
        yield from batch_caveats(dataset, packet)
    elif plan.looks_any_time and dataset.alpha != plan.alpha:
        yield f"{WIDENED} at {plan.alpha:g} however often the test is looked at"
    elif dataset.alpha != plan.alpha:
        sizes = {"challenger": len(plan.challengers), "look": len(dataset.stops)}
        family = " and ".join(count(size, noun) for noun, size in sizes.items() if size > 1)
        yield f"{WIDENED} at {plan.alpha:g} over {family}"
    if isinstance(plan.horizon, str):
        yield f"the horizon ({plan.horizon}) is not a number of cases, so an early stop could not be detected"
    elif plan.horizon and dataset.size > plan.horizon:
        yield f"the run has {dataset.size:,} cases, more than its horizon of {plan.horizon:,}"
    if len(packet.transitions) == MAX_TRANSITIONS:
        yield f"only the {MAX_TRANSITIONS} most frequent transitions are listed"
    is_crowded = len(packet.segments) * len(plan.metrics) > MAX_SEGMENT_INTERVALS and len(plan.metrics) > 1
    if is_crowded and not plan.evidence.summaries:
        yield f"with so many segments, means and sums other than {plan.primary.metric} have no interval by segment"
    if len(packet.exposure) == MAX_PERIODS:
        yield f"only the first {MAX_PERIODS} periods of exposure are listed"
    if isinstance(dataset, CaseDataset):
        yield from _rows(dataset, packet.arm)
        if plan.design == "preference":
            yield from position_caveats(
                dataset.layout, packet.arm, dataset.measure(plan.primary.metric, packet.arm).scored.rows
            )
    yield from dataset.edition.own_caveats(dataset, packet)


def _weighted_but_absent(dataset: Dataset, arm: str) -> list[str]:
    absent: set[str] = set()
    for bound in dataset.plan.bounds.values():
        if (weights := dataset.plan.weights_of(bound)) and dataset.read(bound, arm).reading.estimate is None:
            sizes = dataset.segment_sizes(bound, arm)
            absent |= {f"segment {name!r}" for name, share in weights.items() if share and not sizes.get(name)}
    return sorted(absent)


def _undecided_leader(plan: Plan, packet: Packet) -> Iterator[str]:
    """The advice goes to the best challenger that can be adopted, which need not be the best."""
    assert packet.primary
    merits = {
        key: merit(plan.primary, one.primary.estimate if one.primary else None) for key, one in packet.rivals.items()
    }
    for key in sorted(merits, key=merits.__getitem__, reverse=True):
        rival = packet.rivals[key]
        if rival.outcome == "INCONCLUSIVE" and merits[key] > merit(plan.primary, packet.primary.estimate):
            ahead = f"{plan.arms[key].name} measured better than {plan.arms[packet.arm].name}"
            yield f"{ahead}{LEADER_UNDECIDED}{rival.reason[0].lower()}{rival.reason[1:].removesuffix('.')}"


def _rows(dataset: CaseDataset, arm: str) -> Iterator[str]:
    for key in (BASELINE, arm):
        frame = dataset.layout.frames[key]
        if dataset.layout.paired and frame.uneven:
            fewest, most = frame.counts[frame.counts > 0].min(), frame.counts.max()
            yield f"the cases of {key} have from {fewest} to {most} repeats; scores must not decide how many"
    for name, metric in sorted(dataset.plan.metrics.items()):
        if metric.summary == "sum" and metric.repeats == "mean" and dataset.layout.frames[arm].repeated:
            yield f'{name} adds up the average repeat of each case; repeats = "sum" would count every row'
        for key in (arm,) if dataset.plan.design == "preference" else (BASELINE, arm):
            measure = dataset.measure(name, key)
            if lost := np.count_nonzero(measure.lost):
                yield f"{name} lacks a value for {count(int(lost), 'case')} in {key}; what is missing was left out"
            if metric.cap is not None:
                yield f"{name} is capped at {metric.cap:,.15g}, which lowered {count(measure.capped, 'value')} in {key}"
            if filled := int(np.count_nonzero(measure.rows.filled)):
                yield f"{name} took {metric.missing:g} for {count(filled, 'missing value')} in {key}"
