"""A verdict: the disposition and its reason, the rules, the failing cases, and the next step."""

from collections.abc import Iterator

from onrecord.render.context import VerdictContext
from onrecord.render.parts import details, findings, provenance, results
from onrecord.render.parts.caveats import caveats
from onrecord.render.parts.judges import judges
from onrecord.render.report import Block, Items, Paragraph, Report
from onrecord.render.terminal import compact, screen
from onrecord.render.wording import remainder
from onrecord_schemas.plan import Plan
from onrecord_schemas.views import Verdict
from onrecord_schemas.words import count

CASES_SHOWN = 10
SEGMENTS_SHOWN = 12
TRANSITIONS_SHOWN = 6


def verdict_screen(plan: Plan, verdict: Verdict, advice: str = "") -> Report:
    """`advice` is a further line of the next step."""
    context = VerdictContext(plan, verdict)
    standing = "" if verdict.binding or verdict.outcome == "INVALID" else ", not binding"
    standing = ", a watch" if verdict.watch else standing
    return screen(
        [Paragraph(f"{verdict.disposition} ({verdict.outcome}{standing}): {findings.reason(context)}")],
        [Items([findings.reason(context, arm) for arm in verdict.rivals if verdict.primary and not verdict.ranking])],
        # Without labels, every figure would be undefined.
        _readings(context) if verdict.primary is None or verdict.primary.n or not verdict.judges else [],
        judges(context),
        [
            results.failed_checks(verdict.checks, CASES_SHOWN),
            results.failing_cases(context, CASES_SHOWN),
            details.always_failing(context, CASES_SHOWN),
        ],
        [compact(table, Arm="challenger") for table in results.challengers(context)],
        [compact(details.ranking(context), Arm="ranked", Estimate="value")],
        _segments(context),
        _transitions(context),
        [compact(details.exploratory(context).without("Cases"), Result="exploratory"), *details.drift(context)],
        [Items(list(_notes(context)))],
        map(Paragraph, _closing(verdict, advice)),
    )


def _readings(context: VerdictContext) -> Iterator[Block]:
    rows = [row for row in results.rule_rows(context) if row.arm == context.verdict.arm]
    yield compact(results.readings(context, rows).without("Cases"), Interval=f"{results.confidence(context)} interval")
    yield from (line for line in results.strength(context) if not line.aside)


def _segments(context: VerdictContext) -> Iterator[Block]:
    metric = context.plan.primary.metric
    yield compact(details.segment_table(context, metric, SEGMENTS_SHOWN), Segment=f"{metric} by segment")
    yield from remainder(len(context.verdict.segments), SEGMENTS_SHOWN, "--json and in the report")


def _transitions(context: VerdictContext) -> Iterator[Block]:
    """Without named states, these would only repeat how many cases rose and fell."""
    if context.plan.states:
        moves = [move for move in context.verdict.transitions if move.baseline != move.challenger]
        yield compact(details.transition_table(context, moves[:TRANSITIONS_SHOWN]))


def _notes(context: VerdictContext) -> Iterator[str]:
    verdict = context.verdict
    yield from list(findings.other_findings(context))[:SEGMENTS_SHOWN]
    yield from caveats(context)
    yield from results.sample_ratio(verdict)
    yield from provenance.file_notes(verdict)
    yield from details.rows_left_out(verdict)
    yield from provenance.summary_lines(context)


def _closing(verdict: Verdict, advice: str) -> Iterator[str]:
    tried = f"{count(verdict.candidates_tried, 'candidate')} tried on these cases"
    yield f"{verdict.experiment}, run {verdict.run}: {verdict.candidate}; {tried}; result {verdict.result_hash[:16]}"
    yield verdict.binding_reason
    yield f"Next: {verdict.next_step}"
    if advice:
        yield f"      {advice}"
