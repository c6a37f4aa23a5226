"""What a challenger's figures come to, in sentences.

A packet's own sentences are fixed by its method, and round. These are made from its figures, with each system's name,
the size and the limit of what failed, and as many digits as keep a figure on its side of a bar.
"""

import re
from collections.abc import Iterator

from onrecord.render.context import VerdictContext
from onrecord.render.units import Unit, unit_of
from onrecord.render.wording import beside, exact
from onrecord_schemas import bars, phrases
from onrecord_schemas.packet import ChallengerResult, GuardrailReading, PrimaryReading, Reading
from onrecord_schemas.plan import BASELINE, Bound
from onrecord_schemas.steps import Position, position
from onrecord_schemas.words import called, count, number, sentence, several

# What only a packet's reason tells: that it read other rows than the run's own, and why batches withhold a win.
_READ_ON = re.compile(f"({phrases.ON_STORED_CASES} .*?|{phrases.AGAINST_FILE}|{phrases.WITHOUT_SHARED_ROWS}): ")
_IN_ARM = re.compile(r"\b(?:in|from) ([\w-]+)")
_HELD_BACK = {
    phrases.RESTS_ON_SHARED_GAIN: (
        f"{phrases.RESTS_ON_SHARED_GAIN}. Run the baseline on those cases again, and send that with --baseline."
    ),
    phrases.TOO_MANY_BLANKS: "So far, more values are missing than the plan allows.",
    phrases.AHEAD_OF_BATCH: "The results that came ahead of their batch do not bear out a win.",
}
_AGAINST_THE_RULE: dict[Position, str] = {
    "right-side": "That meets the bar, which asks for {asked}.",
    "wrong-side": "That misses the bar, which asks for {asked}.",
    "on-bar": "That leaves it undecided, since the bar asks for {asked}.",
    "go-band": "That is enough to go ahead, for which the rule asks for {asked}.",
    "drop-band": "That is past the point of {drop} at which the rule drops the experiment; going ahead takes {asked}.",
    "middle-band": "That is short of going ahead, which takes {asked}, but not past {drop}, where the rule drops it.",
    "across-bands": "That leaves it undecided: going ahead takes {asked}, and the rule drops it past {drop}.",
}


def reason(context: VerdictContext, arm: str | None = None) -> str:
    """Why the challenger in `arm`, by default the verdict's own, got its outcome."""
    arm = arm or context.verdict.arm
    result = context.challengers[arm]
    if context.verdict.is_partial:
        return result.reason
    if result.primary is None:
        return " ".join([_fault(context, result), *_breaches(context, arm)])
    said = [*_primary(context, arm), *_breaches(context, arm), *_obstacles(context, arm)]
    if result.guardrails and result.outcome in ("CONFIRMED", "GO"):
        said.append("Every guardrail held.")
    return " ".join([*said, *_course(context, result)])


def gist(context: VerdictContext) -> str:
    """The reason, for a memo that gives the size of each failure in the next lines."""
    verdict = context.verdict
    if verdict.is_partial:
        return reason(context)
    if verdict.primary is None:
        return f"The run of {context.called(verdict.arm)} is invalid, so its scores were not read."
    if not (breached := [name for name, one in verdict.guardrails.items() if one.status == "breached"]):
        return reason(context)
    lead = "But" if bars.status(context.plan.primary, verdict.primary) == "held" else "And"
    breach = f"{lead} {context.called(verdict.arm)} breached guardrail {several(breached)}."
    return " ".join([*_primary(context, verdict.arm), breach, *_course(context, verdict)])


def faults(context: VerdictContext) -> list[str]:
    """What made the run invalid. A packet holds only the checks of the challenger that did best."""
    verdict = context.verdict
    failed = [sentence(_with_names(context, one.detail)) for one in verdict.checks.values() if not one.passed]
    return failed or ([_fault(context, verdict)] if verdict.outcome == "INVALID" else [])


def _fault(context: VerdictContext, result: ChallengerResult) -> str:
    return _with_names(context, result.reason.partition(phrases.EVEN_SO)[0].removesuffix(".")) + "."


def _with_names(context: VerdictContext, detail: str) -> str:
    """A check knows an arm only by its key in the plan."""
    names = {key: called(name) for key in context.plan.arms if (name := context.name(key)) != key}
    return _IN_ARM.sub(lambda found: f"{found[0]} ({names[found[1]]})" if found[1] in names else found[0], detail)


def failures(context: VerdictContext, arm: str) -> Iterator[str]:
    """Each part of the rule that the challenger did not meet."""
    plan, result = context.plan, context.challengers[arm]
    if result.outcome == "INVALID" and arm != context.verdict.arm and context.verdict.outcome != "INVALID":
        yield f"For {context.called(arm)}: {_fault(context, result)}"
    yield from _breaches(context, arm)
    primary = result.primary if plan.kind != "screening" else None
    is_unlabelled = primary and not primary.n and plan.metrics[plan.primary.metric].proxy
    if primary and not is_unlabelled and (status := bars.status(plan.primary, primary)) != "held":
        verb = "misses" if status == "breached" else "is not shown to meet"
        asked = _asked(context, plan.primary)
        yield f"With {context.called(arm)}, {_subject(context, plan.primary)} {verb} the bar, which asks for {asked}."
    yield from _obstacles(context, arm)


def _subject(context: VerdictContext, bound: Bound) -> str:
    metric = f"weighted {bound.metric}" if context.plan.weights_of(bound) else bound.metric
    return f"{metric} in segment {bound.segment}" if bound.segment else metric


def prose_unit(context: VerdictContext, bound: Bound) -> Unit:
    """In a sentence, a ratio is a percentage of the baseline's value."""
    unit = unit_of(bound, context.rates)
    return Unit(unit.of_arms, "%") if bound.compare == "ratio" else unit


def _limit(unit: Unit, bound: Bound, value: float) -> str:
    return unit.marked(f"{'+' if bound.compare == 'difference' and value > 0 else ''}{exact(value)}")


def _of_baseline(context: VerdictContext, bound: Bound, against: str = "") -> str:
    return f" of {against or context.called(BASELINE)}'s" if bound.compare == "ratio" else ""


def _asked(context: VerdictContext, bound: Bound, against: str = "") -> str:
    unit = prose_unit(context, bound)
    scaled = unit.scaled(bound)
    if bound.compare == "difference" and bound.direction and not (bound.at_least or bound.at_most):
        # Only an interval has to clear its bar.
        if bars.judged_by(context.plan, bound, zero_tolerance=False) != "interval":
            return "no fall" if bound.direction > 0 else "no rise"
        return "a rise" if bound.direction > 0 else "a fall"
    if bound.compare == "difference" and bound.direction and (bar := scaled.at_least or scaled.at_most or 0) < 0:
        return f"a fall of {'no more than' if bound.direction > 0 else 'at least'} {unit.marked(exact(-bar))}"
    ends = (("at least", scaled.at_least), ("at most", scaled.at_most))
    limits = " and ".join(f"{words} {_limit(unit, bound, value)}" for words, value in ends if value is not None)
    return f"a change of {limits}" if bound.compare == "difference" else limits + _of_baseline(context, bound, against)


def _likely(context: VerdictContext, bound: Bound, reading: Reading, against: str = "") -> str:
    """The interval, such as "the true change is likely between -1 and +3 points"."""
    unit = prose_unit(context, bound)
    bound, reading = unit.scaled(bound), unit.reading(reading)
    scale, is_change = bars.rounding_scale(bound, reading), bound.compare == "difference"
    low, high = (beside(end, bound.bars, scale, signed=is_change) for end in (reading.low, reading.high))
    if reading.low is None and reading.high is None:
        return "these cases give no interval"
    span = f"between {low} and {high}" if low != high else low
    span = f"at most {high}" if reading.low is None else f"at least {low}" if reading.high is None else span
    noun = "change" if is_change else "figure"
    return f"the true {noun} is likely {unit.marked(span)}{_of_baseline(context, bound, against)}"


def _measured(context: VerdictContext, bound: Bound, reading: Reading) -> str:
    """Such as "cost rose from 4 to 5"."""
    old, new, estimate, *_ = prose_unit(context, bound).figures(reading, bound)
    if bound.across == "segment-median":
        return f"{bound.metric} in the median segment was {estimate}{_of_baseline(context, bound)}"
    if bound.compare == "challenger" or reading.baseline is None or reading.challenger is None:
        return f"{_subject(context, bound)} was {new}"
    if not (moved := bars.side(reading.challenger, reading.baseline)):
        return f"{_subject(context, bound)} stayed at {new}"
    if old == new:
        return f"{_subject(context, bound)} {'rose' if moved > 0 else 'fell'} very slightly from {old}"
    return f"{_subject(context, bound)} {'rose' if moved > 0 else 'fell'} from {old} to {new}"


def _primary(context: VerdictContext, arm: str) -> Iterator[str]:
    plan, name, reading = context.plan, context.called(arm), context.challengers[arm].primary
    assert reading
    if found := _READ_ON.match(context.challengers[arm].reason):
        yield found[0].rstrip()
    bound, has_proxy = plan.primary, bool(plan.metrics[plan.primary.metric].proxy)
    noun = "unit" if plan.design == "randomized" else "case"
    cases = count(reading.n, f"labelled {noun}" if has_proxy else noun)
    if has_proxy and not reading.n:
        unlabelled = f"{_subject(context, bound)} has no labels yet"
        yield f"With {name}, {unlabelled}, and the judge's scores cannot decide without them."
        return
    if reading.estimate is None or reading.challenger is None:
        yield f"With {name}, {_subject(context, bound)} gives no defined result on {cases}."
        if bound.compare == "ratio" and reading.baseline is not None and reading.baseline <= 0:
            figure = f"{context.called(BASELINE)}'s figure is {number(reading.baseline)}"
            yield f"That is because {figure}, and a ratio needs one above 0."
        return
    unit, baseline = prose_unit(context, bound), context.called(BASELINE)
    if plan.design == "preference":
        where = f" in segment {bound.segment}" if bound.segment else ""
        helped = ", with the judge's help," if has_proxy else _unlike_the_tally(reading)
        rate = f"a win rate{helped} of {unit.figures(reading, bound)[1]}"
        yield f"Against {baseline}, {name} {reading.tally} of {cases}{where}, for {rate}."
    else:
        instead = "" if bound.compare == "challenger" else f" in place of {baseline}"
        yield f"With {name}{instead}, {_measured(context, bound, reading)} on {cases}."
    yield sentence(_likely(context, bound, reading))
    if plan.kind == "screening":
        yield "Screening only ranks."
    elif reading.n < plan.n_min:
        yield f"That decides nothing, since the plan needs at least {count(plan.n_min, noun)}."
    else:
        drop = "" if (drop_at := unit.scaled(bound).drop_at) is None else _limit(unit, bound, drop_at)
        yield _AGAINST_THE_RULE[position(plan, reading)].format(asked=_asked(context, bound), drop=drop)


def _unlike_the_tally(reading: PrimaryReading) -> str:
    """A case that won two comparisons of three is one win in the tally, and two thirds in the rate."""
    by_case = 0.5 + ((reading.gains or 0) - (reading.losses or 0)) / (2 * reading.n)
    return ", counting partial wins and any weights," if bars.side(reading.challenger or 0, by_case) else ""


def _size(context: VerdictContext, bound: Bound, reading: GuardrailReading) -> str:
    """What was measured, and what of it is held against the limit."""
    measured = _measured(context, bound, reading)
    if bars.judged_by(context.plan, bound, zero_tolerance=reading.zero_tolerance) == "interval":
        return f"{measured}, and {_likely(context, bound, reading)}"
    if bound.compare == "challenger" or bound.across == "segment-median" or reading.estimate is None:
        return measured
    old, _, estimate, *_ = prose_unit(context, bound).figures(reading, bound)
    if bound.compare == "difference":
        return f"{_subject(context, bound)} changed by {estimate} from {old}"
    return f"{measured}, which is {estimate}{_of_baseline(context, bound)}"


def _breaches(context: VerdictContext, arm: str) -> Iterator[str]:
    for name, reading in context.challengers[arm].guardrails.items():
        if reading.status == "breached":
            bound, lead = context.plan.guardrails[name], f"Guardrail {name} was breached by {context.called(arm)}"
            if reading.zero_tolerance and reading.case_count:
                yield f"{lead} in {count(reading.case_count, 'case')}, and it allows none."
            else:
                yield f"{lead}: {_size(context, bound, reading)}, where the bar asks for {_asked(context, bound)}."


def _obstacles(context: VerdictContext, arm: str) -> Iterator[str]:
    """What is in the way of a pass, besides the primary and a breach."""
    plan, result, system = context.plan, context.challengers[arm], context.called(arm)
    for name, reading in result.guardrails.items():
        if reading.status == "unresolved":
            yield f"Guardrail {name} is undecided for {system}: {_doubt(context, plan.guardrails[name], reading)}."
    for name, flaw in result.tolerances.items():
        tolerance = plan.tolerances[name]
        unit = unit_of(tolerance, context.rates)
        scaled, values = unit.scaled(tolerance), unit.reading(flaw)
        limits = [value for value in (scaled.at_most, scaled.ceiling) if value is not None]
        worst = unit.marked(beside(max(values.baseline or 0, values.challenger or 0), limits))
        over = f"Tolerance {name} was exceeded: {tolerance.metric} reached {worst}, against a limit of"
        if flaw.status == "exceeded":
            limit = limits[-1] if tolerance.consequence == "proceed" else limits[0]
            yield f"{over} {unit.marked(exact(limit))}, so the plan aborts the experiment."
        elif flaw.status == "under-ceiling":
            yield f"{over} {unit.marked(exact(limits[0]))}, which the plan accepts."
        elif flaw.status == "unresolved":
            yield f"Tolerance {name} is undecided: {tolerance.metric} has no value in an arm."
    for key, anchored in result.anchor.items():
        if anchored.status != "held":
            bound, verb = plan.bounds[key], "misses" if anchored.status == "breached" else "is not shown to meet"
            asked = f"{_subject(context, bound)} {verb} the bar, which asks for {_asked(context, bound, 'the anchor')}"
            found = _likely(context, bound, anchored, "the anchor") if anchored.n else "its results cannot be read"
            yield f"Against the anchor, {asked}: {found}."


def _doubt(context: VerdictContext, bound: Bound, reading: GuardrailReading) -> str:
    if not reading.n:
        return "it has no cases"
    if reading.estimate is None:
        return f"{_subject(context, bound)} gives no defined result"
    by_interval = bars.judged_by(context.plan, bound, zero_tolerance=reading.zero_tolerance) == "interval"
    if by_interval and bars.status(bound, reading) == "unresolved":
        return f"{_size(context, bound, reading)}, where the bar asks for {_asked(context, bound)}"
    return "not every case has been counted yet"


def _course(context: VerdictContext, result: ChallengerResult) -> Iterator[str]:
    """Whether more looks or batches follow."""
    yield from (text for mark, text in _HELD_BACK.items() if mark in result.reason)
    if batch := result.batch:
        done = f"{batch.cases:,} of {count(batch.suite, 'case')}"
        if batch.goes_on:
            yield f"So far {done} have been run; carry on with the next batch."
        elif batch.stopped_early:
            is_futile = result.outcome == "INCONCLUSIVE" and not result.aborted
            yield f"{'A win is out of reach, so the' if is_futile else 'The'} batches stop early, after {done}."
    elif result.outcome == "INCONCLUSIVE" and not result.aborted and _has_a_later_look(context):
        yield "This is not the last look, so carry on to the next."


def _has_a_later_look(context: VerdictContext) -> bool:
    taken = context.verdict.taken
    return taken.share < 1 if taken else context.verdict.look < len(context.plan.looks)


def other_findings(context: VerdictContext) -> Iterator[str]:
    """What counts against the verdict's own challenger outside the rule."""
    plan, verdict, name = context.plan, context.verdict, context.called(context.verdict.arm)
    bound, metric = plan.primary, plan.primary.metric
    masked = ", although it improved overall" if _gain(bound, verdict.metrics.get(metric, Reading())) > 0 else ""
    readings = {segment: one[metric] for segment, one in verdict.segments.items()}
    fell = {item.segment for item in verdict.negative_evidence if item.kind == "segment-fell"}
    for item in verdict.negative_evidence:
        if item.kind == "segment-fell" and item.segment in readings:
            old, new, *_ = prose_unit(context, bound).figures(readings[item.segment], bound)
            if plan.design == "preference":
                yield f"In segment {item.segment}, {name} has a win rate of only {new}."
            else:
                yield f"With {name}, {metric} worsened from {old} to {new} in segment {item.segment}{masked}."
        elif item.kind == "segment-dipped":
            dipped = several(
                [segment for segment, one in readings.items() if _gain(bound, one) < 0 and segment not in fell]
            )
            yield f"With {name}, {metric} was worse in segment {dipped}{masked}; this may be chance."
        elif item.kind in ("segment-fell", "novelty"):
            yield item.detail


def _gain(bound: Bound, reading: Reading) -> int:
    if reading.baseline is None or reading.challenger is None:
        return 0
    return bars.side(reading.challenger, reading.baseline) * bound.direction
