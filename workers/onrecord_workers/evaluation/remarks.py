"""What a reader must know beside the disposition: what counts against it, and where its evidence ends."""

from collections.abc import Iterator

import numpy as np

from onrecord_schemas.expression import parse
from onrecord_schemas.packet import Negative, Packet, Reading
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_workers.evaluation import bars
from onrecord_workers.evaluation.cases import CaseStudy
from onrecord_workers.evaluation.disposition import breach
from onrecord_workers.evaluation.exploration import MAX_PERIODS
from onrecord_workers.evaluation.states import MAX_TRANSITIONS
from onrecord_workers.evaluation.study import Study
from onrecord_workers.evaluation.words import bar, number, plural, sentence, several


def negative_evidence(plan: Plan, packet: Packet) -> Iterator[Negative]:
    def negative(kind: str, text: str, segment: str | None = None) -> Negative:
        return Negative(kind=kind, detail=sentence(text), segment=segment)

    yield from (negative("check-failed", check.detail) for check in packet.checks.values() if not check.passed)
    for name, reading in packet.guardrails.items():
        guardrail = plan.guardrails[name]
        if reading.status == "breached":
            examples = f" ({several(reading.cases[:3])}{', …' * (reading.case_count > 3)})" if reading.cases else ""
            yield negative("guardrail-breached", breach(name, reading) + examples, guardrail.segment)
        elif reading.status == "unresolved":
            yield negative("guardrail-unresolved", f"guardrail {name} needs {bar(guardrail)}, which was not shown")
    for name, tolerance in packet.tolerances.items():
        if tolerance.status != "within":
            yield negative(
                "tolerance", f"tolerance {name} is {tolerance.status.replace('under-', 'passed, under its ')}"
            )
    if not packet.primary:
        return
    if (status := bars.status(plan.primary, packet.primary)) != "held":
        kind, verb = (
            ("primary-missed", "rules out") if status == "breached" else ("primary-unresolved", "does not show")
        )
        yield negative(kind, f"the evidence {verb} {bar(plan.primary)} in {plan.primary.metric}")
    yield from (negative(*found) for found in _segments(plan, packet))
    if len(periods := list(packet.exposure.items())) > 1 and _fades(plan, periods[0][1], periods[-1][1]):
        fading = f"the effect is weaker at exposure {periods[-1][0]} than at {periods[0][0]}, so it may be novelty"
        yield negative("novelty", fading)


def _change(reading: Reading) -> int:
    if reading.baseline is None or reading.challenger is None:
        return 0
    return bars.side(reading.challenger, reading.baseline)


def _segments(plan: Plan, packet: Packet) -> Iterator[tuple[str, str, str | None]]:
    """Only a fall that its interval supports is put down to the segment; among many, some dip by chance."""
    metric, direction = plan.primary.metric, plan.primary.direction
    masked = ", although it improved overall" if _change(packet.metrics[metric]) * direction > 0 else ""
    dipped = []
    for segment, readings in packet.segments.items():
        reading = readings[metric]
        if _change(reading) * direction < 0:
            counted = plan.metrics[metric].summary == "sum"
            if not counted and bars.against_zero(reading, plan.primary.compare) * direction < 0:
                change = f"from {number(reading.baseline or 0)} to {number(reading.challenger or 0)}"
                yield "segment-fell", f"{metric} worsened {change} in segment {segment}{masked}", segment
            else:
                dipped.append(segment)
    if dipped and masked:
        yield "segment-dipped", f"{metric} was worse in {several(dipped)}{masked}; this may be chance", None


def _fades(plan: Plan, first: Reading, last: Reading) -> bool:
    worse, better = (last.high, first.low) if plan.primary.direction >= 0 else (first.high, last.low)
    return worse is not None and better is not None and worse < better


def caveats(study: Study, packet: Packet) -> Iterator[str]:
    plan, primary = study.plan, packet.primary
    if packet.unmatched_literals:
        yield f"no row matched {several([repr(text) for text in packet.unmatched_literals])}"
    if not primary:
        return
    where = plan.metrics[plan.primary.metric].where
    if where and (plan.kind == "diagnostic" or any(node.op == "baseline" for node in parse(where).walk())):
        population = f"the {plural(primary.n, 'case')} of {study.size:,} where {where.strip()}"
        yield f"{plan.primary.metric} covers only {population}; as a rescue rate, it is an upper bound for the rest"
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
        family = f"{plural(len(plan.challengers), 'challenger')} and {plural(len(study.stops), 'look')}"
        level = f"{100 * (1 - study.alpha):.6g}%"
        yield f"each interval has level {level}, to keep the error rate at {plan.alpha:g} over {family}"
    if plan.horizon and study.size > plan.horizon:
        yield f"the run has {study.size:,} cases, more than its horizon of {plan.horizon:,}"
    if len(packet.transitions) == MAX_TRANSITIONS:
        yield f"only the {MAX_TRANSITIONS} most frequent transitions are listed"
    if len(packet.exposure) == MAX_PERIODS:
        yield f"only the first {MAX_PERIODS} periods of exposure are listed"
    if isinstance(study, CaseStudy):
        yield from _rows(study, packet.arm)


def _rows(study: CaseStudy, arm: str) -> Iterator[str]:
    for key in (BASELINE, arm):
        frame = study.layout.frames[key]
        repeated = frame.repeated and study.layout.paired
        if repeated and (fewest := frame.counts[frame.counts > 0].min()) < (most := frame.counts.max()):
            yield f"the cases of {key} have from {fewest} to {most} repeats; retrying only failures would bias it"
    for name, metric in sorted(study.plan.metrics.items()):
        if metric.summary == "sum" and metric.repeats == "mean" and study.layout.frames[arm].repeated:
            yield f'{name} adds up the average repeat of each case; repeats = "sum" would count every row'
        for key in (BASELINE, arm):
            own = study.measure(name, key)
            if lost := np.count_nonzero(own.lost):
                yield f"{name} lacks a value for {plural(int(lost), 'case')} in {key}; what is missing was left out"
            if own.rows.filled:
                yield f"{name} took {metric.missing:g} for {plural(own.rows.filled, 'missing value')} in {key}"
