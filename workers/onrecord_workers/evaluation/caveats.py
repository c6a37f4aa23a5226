"""Where a result's evidence ends: what a reader must know beside the disposition."""

from collections.abc import Iterator

import numpy as np

from onrecord_schemas.expression import parse
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import BASELINE
from onrecord_workers.evaluation import bars
from onrecord_workers.evaluation.cases import CaseStudy
from onrecord_workers.evaluation.exploration import MAX_PERIODS, MAX_SEGMENT_INTERVALS
from onrecord_workers.evaluation.states import MAX_TRANSITIONS
from onrecord_workers.evaluation.study import Study
from onrecord_workers.words import count, several


def caveats(study: Study, packet: Packet) -> Iterator[str]:
    plan, primary = study.plan, packet.primary
    if packet.unmatched_literals:
        yield f"no row matched {several([repr(text) for text in packet.unmatched_literals])}"
    if not primary:
        return
    where = plan.metrics[plan.primary.metric].where
    if where and (plan.kind == "diagnostic" or any(node.op == "baseline" for node in parse(where).walk())):
        population = f"the {count(primary.n, 'case')} of {study.size:,} where {where.strip()}"
        yield f"{plan.primary.metric} covers only {population}; as a rescue rate, it is an upper bound for the rest"
    elif plan.kind == "diagnostic":
        population = f"{plan.primary.metric} covers the {count(primary.n, 'case')} submitted"
        yield f"{population}; if they were picked as failures, it is an upper bound for the rest"
    undecided = primary.estimate is not None and bars.status(plan.primary, primary) == "unresolved"
    if undecided and plan.primary.compare != "challenger" and not bars.against_zero(primary, plan.primary.compare):
        yield "no difference was shown, which does not show that there is none"
    if plan.primary.compare == "ratio" and primary.baseline is not None and primary.baseline <= 0:
        yield "a ratio is defined only over a baseline above 0"
    if packet.bundle:
        yield f"the arms differ in {several(packet.bundle)}, so this is a bundle: no one change can be credited"
    if close := [plan.arms[rank.arm].name for rank in packet.ranking if rank.gap and not rank.separated]:
        leader = plan.arms[packet.ranking[0].arm].name
        yield f"the gap from {leader} is too small to be a reason to eliminate {several(close)}"
    if study.alpha != plan.alpha:
        sizes = {"challenger": len(plan.challengers), "look": len(study.stops)}
        family = " and ".join(count(size, noun) for noun, size in sizes.items() if size > 1)
        yield f"each interval is widened, to keep the error rate at {plan.alpha:g} over {family}"
    if isinstance(plan.horizon, str):
        yield f"the horizon ({plan.horizon}) is not a number of cases, so an early stop could not be detected"
    elif plan.horizon and study.size > plan.horizon:
        yield f"the run has {study.size:,} cases, more than its horizon of {plan.horizon:,}"
    if len(packet.transitions) == MAX_TRANSITIONS:
        yield f"only the {MAX_TRANSITIONS} most frequent transitions are listed"
    if len(packet.segments) * len(plan.metrics) > MAX_SEGMENT_INTERVALS and len(plan.metrics) > 1:
        yield f"with so many segments, means and sums other than {plan.primary.metric} have no interval by segment"
    if len(packet.exposure) == MAX_PERIODS:
        yield f"only the first {MAX_PERIODS} periods of exposure are listed"
    if isinstance(study, CaseStudy):
        yield from _rows(study, packet.arm)
        if undecided and _open_only_to_unseen_scores(study, packet.arm):
            room = f"the interval leaves room for rare extremes of {plan.primary.metric}, which were not seen"
            yield f"{room}; more cases would narrow it, and so would a range, if the metric has one"


def _open_only_to_unseen_scores(study: CaseStudy, arm: str) -> bool:
    """Whether the primary would be settled if no score could lie outside those observed."""
    plan, primary = study.plan, study.plan.primary
    metric, found = plan.metrics[primary.metric], study.comparison(primary, arm)
    if metric.summary != "mean" or metric.per or primary.across != "pooled" or found.limits or found.pass_or_fail:
        return False
    seen = np.concatenate([side.values[side.counted] for side in (found.old, found.new)])
    bounded = found._replace(limits=(float(seen.min()), float(seen.max())))
    return bars.status(primary, bounded.read(study.question(primary), plan.weights_of(primary)).reading) != "unresolved"


def _rows(study: CaseStudy, arm: str) -> Iterator[str]:
    for key in (BASELINE, arm):
        frame = study.layout.frames[key]
        if study.layout.paired and frame.uneven:
            fewest, most = frame.counts[frame.counts > 0].min(), frame.counts.max()
            yield f"the cases of {key} have from {fewest} to {most} repeats; scores must not decide how many"
    for name, metric in sorted(study.plan.metrics.items()):
        if metric.summary == "sum" and metric.repeats == "mean" and study.layout.frames[arm].repeated:
            yield f'{name} adds up the average repeat of each case; repeats = "sum" would count every row'
        for key in (BASELINE, arm):
            own = study.measure(name, key)
            if lost := np.count_nonzero(own.lost):
                yield f"{name} lacks a value for {count(int(lost), 'case')} in {key}; what is missing was left out"
            if filled := int(np.count_nonzero(own.rows.filled)):
                yield f"{name} took {metric.missing:g} for {count(filled, 'missing value')} in {key}"
