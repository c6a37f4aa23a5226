"""The figures that took no part in the decision: segments, transitions, rankings and exploratory results."""

from collections.abc import Iterable, Iterator

from onrecord.render.context import ReportContext, VerdictContext
from onrecord.render.parts.cases import transition_text
from onrecord.render.parts.caveats import caveats
from onrecord.render.parts.findings import failures, faults, other_findings
from onrecord.render.parts.results import of_design
from onrecord.render.report import Block, Items, Paragraph, Table, Text
from onrecord.render.units import Unit, unit_of
from onrecord.render.wording import CASES_LISTED, FIGURES, case_list, estimated, remainder, tag
from onrecord_schemas.packet import Reading, Transition
from onrecord_schemas.plan import Bound
from onrecord_schemas.views import Verdict
from onrecord_schemas.words import count, number

SEGMENTS_LISTED = 40
TRANSITIONS_LISTED = 25
EXAMPLES = 3
IN_FULL = "the verdict's JSON"


def _without_bars(context: VerdictContext, metric: str) -> Bound:
    """How the packet compares a metric outside the rule: as the primary does if it is that, or else by difference."""
    primary = context.plan.primary
    is_like_primary = metric == primary.metric or context.plan.design == "preference"
    return Bound(metric, primary.compare if is_like_primary else "difference")


def segment_table(context: VerdictContext, metric: str, limit: int) -> Table:
    """Harmed segments come first."""
    verdict, bound = context.verdict, _without_bars(context, metric)
    rates = context.rates
    harmed = set() if context.blind else {item.segment for item in verdict.negative_evidence}
    rows: list[tuple[Text, ...]] = [
        (
            (context.link_to_cases(name, segment=name), *((" (", tag("harmed"), ")") if name in harmed else ())),
            *unit_of(bound, rates).figures(verdict.segments[name].get(metric, Reading()), bound),
        )
        for name in sorted(verdict.segments, key=lambda name: name not in harmed)[:limit]
    ]
    return of_design(context.plan, Table(f"{metric} by segment, {bound.compare}", ("Segment", *FIGURES), rows, FIGURES))


def segments(context: VerdictContext) -> Iterator[Block]:
    guarded = [guardrail.metric for guardrail in context.plan.guardrails.values() if guardrail.segment]
    for metric in dict.fromkeys([context.plan.primary.metric, *guarded]):
        yield segment_table(context, metric, SEGMENTS_LISTED)
    yield from remainder(len(context.verdict.segments), SEGMENTS_LISTED, IN_FULL)


def transition_table(context: VerdictContext, moves: Iterable[Transition]) -> Table:
    rows = [
        (
            move.baseline,
            move.challenger,
            context.link_to_cases(f"{move.count:,}", transition=transition_text(move.baseline, move.challenger)),
            case_list(move.cases, move.count, EXAMPLES),
        )
        for move in moves
    ]
    return Table("How each case moved", ("From state", "To state", "Cases", "Which"), rows, ["Cases"])


def always_failing(context: VerdictContext, limit: int = CASES_LISTED) -> Items:
    lead = "Cases lost every time by" if context.plan.design == "preference" else "Cases failing every repeat of"
    return Items(
        [
            (f"{lead} {context.name(arm)}: ", *case_list(never.cases, never.case_count, limit))
            for arm, never in context.verdict.always_failing.items()
            if never.cases
        ]
    )


def transitions(context: VerdictContext) -> Iterator[Block]:
    moves = context.verdict.transitions
    yield transition_table(context, moves[:TRANSITIONS_LISTED])
    yield from remainder(len(moves), TRANSITIONS_LISTED, IN_FULL)
    yield always_failing(context)


def ranking(context: VerdictContext) -> Table:
    rows, metric = [], context.plan.primary.metric
    own, change = Bound(metric, "challenger"), Bound(metric)
    unit = unit_of(change, context.rates)
    for rank in context.verdict.ranking:
        value = unit_of(own, context.rates).figures(rank.reading, own)[2:4]
        if rank.gap is None:
            rows.append((context.name(rank.arm), *value, "", "", "leader"))
        else:
            finding = "behind" if rank.separated else "too uncertain to eliminate"
            gap = unit.marked(estimated(unit.reading(rank.gap), signed=True))
            mde = number(None) if rank.mde is None else unit.amount(rank.mde)
            rows.append((context.name(rank.arm), *value, gap, mde, finding))
    header = ("Arm", "Estimate", "Interval", "Gap to the leader", "MDE", "Finding")
    return Table("Best first", header, rows, header[1:5])


def exploratory(context: VerdictContext) -> Table:
    plan, verdict = context.plan, context.verdict
    primary, difference = _without_bars(context, plan.primary.metric), _without_bars(context, "")
    # Where the primary is a difference, the absolute lift would only repeat it.
    lifts = {kind: lift for kind, lift in verdict.lift.items() if (kind, primary.compare) != ("absolute", "difference")}
    results: list[tuple[str, Reading | None, Bound]] = [
        *((name, reading, Bound(name)) for name, reading in verdict.metrics.items() if reading.role == "exploratory"),
        *((f"{kind} lift", reading, Bound(primary.metric)) for kind, reading in lifts.items()),
        *((f"primary at exposure {period}", reading, primary) for period, reading in verdict.exposure.items()),
        *((f"ablation {context.name(arm)}", reading, primary) for arm, reading in verdict.ablations.items()),
        ("2x2 interaction", verdict.interaction, difference),
        ("primary, reweighted", verdict.reweighted, primary),
    ]
    units = {name: unit_of(bound, context.rates) for name, _, bound in results}
    units["relative lift"] = Unit(unit_of(primary, context.rates).of_arms, "%")
    rows = [(name, *units[name].figures(reading, bound)) for name, reading, bound in results if reading]
    return of_design(
        plan, Table("Exploratory: these took no part in the decision", ("Result", *FIGURES), rows, FIGURES)
    )


def drift(context: VerdictContext) -> Iterator[Block]:
    if (reweighted := context.verdict.reweighted) and reweighted.drift is not None:
        mix = ", ".join(f"{name} {share:g}" for name, share in context.plan.reweight.items())
        moved = f"{reweighted.drift:.1%} of the cases would have to change segment to match the reweighted mix"
        yield Paragraph(f"Drift: {moved} ({mix}; p = {number(reweighted.drift_p)}).", aside=True)


def negative_evidence(context: VerdictContext) -> Iterator[Block]:
    details = [
        *faults(context),
        *(one for arm in context.challengers for one in failures(context, arm)),
        *other_findings(context),
    ]
    yield Items(details[:SEGMENTS_LISTED]) if details else Paragraph("None was found.")
    yield from remainder(len(details), SEGMENTS_LISTED, IN_FULL)


def rows_left_out(verdict: Verdict) -> list[str]:
    return [f"{file.name}: {count(file.left_out, 'row')} left out." for file in verdict.sources if file.left_out]


def limits(context: ReportContext) -> Iterator[Block]:
    plan, shown = context.plan, context.of_verdict
    items = [f"Confound: {text}" for text in plan.confounds]
    items += [f"Do not infer: {text}" for text in plan.prohibited_inferences]
    if shown:
        verdict = shown.verdict
        # The evaluator's caveats are worded in the light of its conclusion.
        unmatched = [f"No row matched {text!r}." for text in verdict.unmatched_literals]
        items += unmatched if context.blind else caveats(shown)
        items += rows_left_out(verdict)
    yield Items(items) if items else Paragraph("The plan declares none.")
