"""A verdict: the disposition and its reason, the rules, the failing cases, and the next step."""

from collections.abc import Iterator

from onrecord.render.terminal import plain, table
from onrecord.render.wording import bar, count, estimate, interval, number, subject
from onrecord_schemas.packet import ChallengerResult, PrimaryReading, Rank, Reading
from onrecord_schemas.plan import Bound, Plan
from onrecord_schemas.views import Verdict

CASES_SHOWN = 10
SEGMENTS_SHOWN = 12
TRANSITIONS_SHOWN = 6
_ALREADY_SHOWN = ("check-failed", "guardrail-breached", "primary-missed", "primary-unresolved")


def verdict_screen(plan: Plan, verdict: Verdict) -> str:
    standing = "" if verdict.binding or verdict.outcome == "INVALID" else ", not binding"
    sections = (
        [plain(f"{verdict.disposition} ({verdict.outcome}{standing}): {verdict.reason}")],
        _rules(plan, verdict, verdict.alpha or plan.alpha),
        _failing(plan, verdict),
        _rivals(plan, verdict),
        _segments(plan, verdict),
        _transitions(plan, verdict),
        _explorations(plan, verdict),
        (f"- {plain(note)}" for note in _notes(verdict)),
        _closing(verdict),
    )
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def _figures(reading: Reading, bound: Bound | None = None) -> tuple[str, ...]:
    shown = estimate(bound, reading) if bound else number(reading.estimate)
    return number(reading.baseline), number(reading.challenger), shown, interval(reading.low, reading.high)


def _rules(plan: Plan, contest: ChallengerResult, alpha: float) -> Iterator[str]:
    rows = []
    if primary := contest.primary:
        rows.append(("primary", _subject(plan, plan.primary), *_figures(primary, plan.primary), bar(plan.primary), ""))
    for name, reading in contest.guardrails.items():
        bound = plan.guardrails[name]
        rows.append((name, _subject(plan, bound), *_figures(reading, bound), bar(bound), reading.status))
    for name, tolerated in contest.tolerances.items():
        limit, figures = plan.tolerances[name], (number(tolerated.baseline), number(tolerated.challenger))
        rows.append((name, f"{limit.metric}, each arm", *figures, "", "", f"<= {limit.at_most:g}", tolerated.status))
    if rows:
        level = f"{100 * (1 - alpha):.4g}% interval"
        yield table(("rule", "reads", "baseline", "challenger", "estimate", level, "bar", "status"), rows)
    if primary and primary.n:
        yield from _resolution(primary)


def _subject(plan: Plan, bound: Bound) -> str:
    return f"weighted {subject(bound)}" if plan.weights_of(bound) else subject(bound)


def _resolution(primary: PrimaryReading) -> Iterator[str]:
    size = count(primary.n, "case") + (f" in {count(primary.clusters, 'cluster')}" if primary.clusters else "")
    moved = f": {primary.gains:,} rose, {primary.losses:,} fell" if primary.gains is not None else ""
    yield f"{size}{moved}. One case is worth {number(primary.case_worth)}."
    if primary.clusters and primary.n_eff is not None:
        yield f"ICC {number(primary.icc)}, design effect {number(primary.deff)}, effective n {number(primary.n_eff)}."
    if primary.mde is not None:
        yield f"Minimum detectable effect (MDE): {number(primary.mde)}."
    if primary.quartiles:
        yield f"The middle half of the segments' ratios lie in {interval(*primary.quartiles)}."


def _listed(cases: tuple[str, ...], total: int) -> str:
    more = f", and {total - CASES_SHOWN:,} more" if total > CASES_SHOWN else ""
    return ", ".join(case[:80] for case in cases[:CASES_SHOWN]) + more


def _failing(plan: Plan, verdict: Verdict) -> Iterator[str]:
    for name, check in verdict.checks.items():
        if not check.passed:
            yield plain(f"Failed check {name}: {check.detail}")
            if check.cases:
                yield plain(f"  {_listed(check.cases, check.case_count)}")
    for arm, contest in {verdict.arm: verdict, **verdict.rivals}.items():
        whose = f" with {plan.arms[arm].name}" if verdict.rivals else ""
        for name, reading in contest.guardrails.items():
            if reading.status == "breached" and reading.cases:
                yield plain(f"Cases failing {name}{whose}: {_listed(reading.cases, reading.case_count)}")
    for arm, failing in verdict.always_failing.items():
        if failing.cases:
            yield plain(
                f"Cases failing every repeat of {plan.arms[arm].name}: {_listed(failing.cases, failing.case_count)}"
            )


def _rivals(plan: Plan, verdict: Verdict) -> Iterator[str]:
    if verdict.rivals and verdict.outcome not in ("RANKED", "INVALID"):
        contests = {verdict.arm: verdict, **verdict.rivals}.items()
        rows = ((plan.arms[arm].name, c.outcome, *_figures(c.primary or Reading())[2:]) for arm, c in contests)
        yield table(("challenger", "outcome", "estimate", "interval"), rows)
    if verdict.ranking:
        ranks = ((plan.arms[rank.arm].name, *_figures(rank.reading)[2:], *_gap(rank)) for rank in verdict.ranking)
        yield table(("ranked", "value", "interval", "gap", "interval", "MDE", ""), ranks)


def _gap(rank: Rank) -> tuple[str, ...]:
    if not (gap := rank.gap):
        return "", "", "", "leader"
    finding = "behind" if rank.separated else "no reason to eliminate"
    return number(gap.estimate, signed=True), interval(gap.low, gap.high), number(rank.mde), finding


def _transitions(plan: Plan, verdict: Verdict) -> Iterator[str]:
    """Without named states, these would only repeat how many cases rose and fell."""
    moves = [move for move in verdict.transitions if move.baseline != move.challenger][:TRANSITIONS_SHOWN]
    if plan.states and moves:
        rows = ((move.baseline, move.challenger, f"{move.count:,}", ", ".join(move.cases[:3])) for move in moves)
        yield table(("from state", "to state", "cases", "such as"), rows)


def _segments(plan: Plan, verdict: Verdict) -> Iterator[str]:
    metric = plan.primary.metric
    harmed = {item.segment for item in verdict.negative_evidence}
    names = sorted(verdict.segments, key=lambda name: name not in harmed)
    readings = ((name, verdict.segments[name].get(metric, Reading())) for name in names[:SEGMENTS_SHOWN])
    if names:
        rows = ((name, *_figures(reading, plan.primary), f"{reading.n:,}") for name, reading in readings)
        yield table((f"{plain(metric)} by segment", "baseline", "challenger", "estimate", "interval", "cases"), rows)
    if len(names) > SEGMENTS_SHOWN:
        yield f"and {len(names) - SEGMENTS_SHOWN:,} more, in --json and in the report"


def _explorations(plan: Plan, verdict: Verdict) -> Iterator[str]:
    shown = "absolute" if plan.primary.compare == "difference" else None
    readings: dict[str, Reading | None] = {
        **{name: reading for name, reading in verdict.metrics.items() if reading.role == "exploratory"},
        **{f"{kind} lift": reading for kind, reading in verdict.lift.items() if kind != shown},
        **{f"exposure {period}": reading for period, reading in verdict.exposure.items()},
        **{f"ablation {plan.arms[arm].name}": reading for arm, reading in verdict.ablations.items()},
        "2x2 interaction": verdict.interaction,
        "primary, reweighted": verdict.reweighted,
    }
    if rows := [(name, *_figures(reading)) for name, reading in readings.items() if reading]:
        yield table(("exploratory", "baseline", "challenger", "estimate", "interval"), rows)
    if verdict.reweighted and (drift := verdict.reweighted.drift) is not None:
        moved = f"{drift:.1%} of the cases would have to change segment to match the reweighted mix"
        yield f"Drift: {moved} (p = {number(verdict.reweighted.drift_p)})."


def _notes(verdict: Verdict) -> Iterator[str]:
    yield from [item.detail for item in verdict.negative_evidence if item.kind not in _ALREADY_SHOWN][:SEGMENTS_SHOWN]
    yield from verdict.caveats
    if (split := verdict.checks.get("srm")) and split.passed:
        yield f"The sample ratio fits the plan ({split.detail}; p = {number(split.p)})."
    yield from dict.fromkeys(f"{source.name}: {note}" for source in verdict.sources for note in source.notes)
    yield from (
        f"{source.name}: {count(source.left_out, 'row')} left out." for source in verdict.sources if source.left_out
    )


def _closing(verdict: Verdict) -> Iterator[str]:
    tried = f"{count(verdict.candidates_tried, 'candidate')} tried on these cases"
    yield plain(
        f"{verdict.experiment}, run {verdict.run}: {verdict.candidate}; {tried}; result {verdict.result_hash[:16]}"
    )
    yield verdict.binding_reason
    yield plain(f"Next: {verdict.next_step}")
