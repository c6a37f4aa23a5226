"""The figures that took no part in the decision: segments, transitions, rankings and exploratory results."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord.render.blocks import Block, Items, Paragraph, Table, Tag, Text
from onrecord.render.case_table import transition_text
from onrecord.render.context import ReportContext
from onrecord.render.phrases import FIGURES, case_list, figures, remainder
from onrecord.render.wording import count, interval, number
from onrecord_schemas.packet import Reading
from onrecord_schemas.plan import Bound
from onrecord_schemas.views import Verdict

SEGMENTS_LISTED = 40
TRANSITIONS_LISTED = 25
EXAMPLES = 3
IN_FULL = "the verdict's JSON"


def segments(context: ReportContext, verdict: Verdict) -> Iterator[Block]:
    primary = context.plan.primary
    harmed = set() if context.blind else {item.segment for item in verdict.negative_evidence}
    names = sorted(verdict.segments, key=lambda name: name not in harmed)
    guarded = dict.fromkeys(own.metric for own in context.plan.guardrails.values() if own.segment)
    for metric in {primary.metric: None} | guarded:
        bound = Bound(metric, primary.compare if metric == primary.metric else "difference")
        rows: list[tuple[Text, ...]] = [
            (
                (context.to_cases(name, segment=name), *((" ", Tag("harmed", "bad")) if name in harmed else ())),
                *figures(verdict.segments[name].get(metric, Reading()), bound),
            )
            for name in names[:SEGMENTS_LISTED]
        ]
        yield Table(f"{metric} by segment, {bound.compare}", ("Segment", *FIGURES), rows, FIGURES)
    yield from remainder(len(names), SEGMENTS_LISTED, IN_FULL)


def transitions(context: ReportContext, verdict: Verdict) -> Iterator[Block]:
    rows = [
        (
            move.baseline,
            move.challenger,
            context.to_cases(f"{move.count:,}", transition=transition_text(move.baseline, move.challenger)),
            case_list(move.cases, move.count, EXAMPLES),
        )
        for move in verdict.transitions[:TRANSITIONS_LISTED]
    ]
    header = ("In the baseline", "In the challenger", "Cases", "Which")
    yield Table("How each case moved", header, rows, ["Cases"])
    yield from remainder(len(verdict.transitions), TRANSITIONS_LISTED, IN_FULL)
    yield Items(
        [
            (f"Failing on every repeat in {context.arms[arm].name}: ", *case_list(found.cases, found.case_count))
            for arm, found in verdict.always_failing.items()
            if found.cases
        ]
    )


def ranking(context: ReportContext, verdict: Verdict) -> Iterator[Block]:
    rows: list[tuple[Text, ...]] = []
    for rank in verdict.ranking:
        own, gap = rank.reading, rank.gap
        behind = f"{number(gap.estimate, signed=True)} {interval(gap.low, gap.high)}" if gap else ""
        finding = "leads" if gap is None else "behind" if rank.separated else "too close to eliminate"
        row = context.arms[rank.arm].name, number(own.estimate), interval(own.low, own.high), behind
        rows.append((*row, number(rank.mde) if gap else "", finding))
    header = ("Arm", "Estimate", "Interval", "Gap to the leader", "MDE", "Finding")
    yield Table("Best first", header, rows, header[1:5])


def exploratory(context: ReportContext, verdict: Verdict) -> Iterator[Block]:
    own = replace(context.plan.primary, at_least=None, at_most=None, drop_at=None)
    found: list[tuple[str, Reading | None, Bound | None]] = [
        *((name, reading, None) for name, reading in verdict.metrics.items() if reading.role == "exploratory"),
        *((f"{kind} lift", reading, None) for kind, reading in verdict.lift.items()),
        *((f"primary at exposure {period}", reading, own) for period, reading in verdict.exposure.items()),
        *((f"ablation {context.arms[arm].name}", reading, own) for arm, reading in verdict.ablations.items()),
        ("2x2 interaction", verdict.interaction, None),
        ("primary, reweighted", verdict.reweighted, own),
    ]
    rows = [(name, *figures(reading, bound)) for name, reading, bound in found if reading]
    yield Table("Exploratory: these took no part in the decision", ("Result", *FIGURES), rows, FIGURES)
    if (other := verdict.reweighted) and other.drift is not None:
        mix = ", ".join(f"{name} {share:g}" for name, share in context.plan.reweight.items())
        drift = f"{other.drift:.0%} of the cases would have to change segment to match it"
        yield Paragraph(f"Reweighted to {mix}; {drift} (p = {number(other.drift_p)}).", aside=True)


def negative_evidence(verdict: Verdict) -> Iterator[Block]:
    found = [item.detail for item in verdict.negative_evidence]
    yield Items(found[:SEGMENTS_LISTED]) if found else Paragraph("None was found.")
    yield from remainder(len(found), SEGMENTS_LISTED, IN_FULL)


def limits(context: ReportContext) -> Iterator[Block]:
    plan, verdict = context.plan, context.verdict
    found = [f"Confound: {text}" for text in plan.confounds]
    found += [f"Do not infer: {text}" for text in plan.prohibited_inferences]
    if verdict:
        # The evaluator's caveats are worded in the light of its conclusion.
        unmatched = [f"No row matched {text!r}." for text in verdict.unmatched_literals]
        found += unmatched if context.blind else verdict.caveats
        found += [f"{own.name}: {count(own.left_out, 'row')} left out." for own in verdict.sources if own.left_out]
    yield Items(found) if found else Paragraph("The plan declares none.")
