"""How a judge compares with the labels, and what those were worth."""

from collections.abc import Iterator

from onrecord.render.context import VerdictContext
from onrecord.render.report import Paragraph
from onrecord.render.units import Unit, unit_of
from onrecord_schemas.bars import against_zero
from onrecord_schemas.packet import JudgeReading, Reading
from onrecord_schemas.plan import BASELINE, Bound
from onrecord_schemas.words import count, number


def judges(context: VerdictContext) -> Iterator[Paragraph]:
    for name, judge in context.verdict.judges.items():
        if not judge.labelled:
            yield Paragraph(f"The judge scored {count(judge.cases, 'case')} for {name!r}, and none is labelled yet.")
            continue
        chosen = "drawn by the ledger" if judge.drawn else "not all drawn by the ledger, so random on the sender's word"
        yield Paragraph(f"Labels for {name!r}: {judge.labelled:,} of {count(judge.cases, 'case')}, {chosen}.")
        bound = next(one for one in context.plan.bounds.values() if one.metric == name)
        has_range = context.plan.metrics[name].range is not None
        worth = _worth(judge, unit_of(bound, context.rates), has_range=has_range)
        sentences = (_agreement(judge), _bias(context, judge, bound), worth)
        yield from map(Paragraph, filter(None, sentences))


def _agreement(judge: JudgeReading) -> str:
    same = "" if judge.agreement is None else f"The judge agrees with {judge.agreement:.0%} of those labels. "
    if judge.correlation is None:
        return f"{same}The labels or the judge's scores do not vary, so they have no correlation."
    against = (
        "; it runs against them, so check that the sheet showed the right outputs" if judge.correlation < 0 else ""
    )
    return f"{same}The judge's correlation with the labels is {number(judge.correlation, digits=2)}{against}."


def _bias(context: VerdictContext, judge: JudgeReading, bound: Bound) -> str | None:
    if (bias := judge.bias) is None or bias.estimate is None:
        return None
    unit = unit_of(Bound(bound.metric), context.rates)
    size, is_higher = unit.amount(abs(bias.estimate), digits=2), bias.estimate >= 0
    name, baseline = context.called(context.verdict.arm), context.called(BASELINE)
    if bound.compare == "challenger":
        claim = f"scores {name} {size} {'higher' if is_higher else 'lower'} than the labels do"
    else:
        claim = f"{'raises' if is_higher else 'lowers'} {name} by {size} against {baseline}, beyond the labels"
    subject = "Put on the labels' scale, the judge" if judge.rescaled else "The judge"
    chance = "" if against_zero(bias) else ", which may be chance"
    return f"{subject} {claim}{_interval(bias, unit)}{chance}. The estimate is corrected for that."


def _worth(judge: JudgeReading, unit: Unit, *, has_range: bool) -> str | None:
    if judge.worth is None or (alone := judge.labels_alone) is None:
        return None
    if judge.worth <= judge.labelled:
        is_good = has_range and (judge.correlation or 0) > 0.5
        why = " The interval allows for an unseen case anywhere in the metric's range, which no judge narrows."
        return f"The judge added nothing to the labels' precision.{why * is_good}"
    worth = f"With the judge, {count(judge.labelled, 'labelled case')} did the work of {judge.worth:,}"
    estimate = number(None) if alone.estimate is None else unit.amount(alone.estimate)
    return f"{worth}; alone they give {estimate}{_interval(alone, unit)}."


def _interval(reading: Reading, unit: Unit) -> str:
    if reading.low is None or reading.high is None:
        return ""
    low, high = (number(unit.value(end), digits=2) for end in (reading.low, reading.high))
    return f" (from {unit.marked(f'{low} to {high}')})"
