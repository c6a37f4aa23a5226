"""A verdict: the disposition and its reason, the rules, the failing cases, and the next step."""

from collections.abc import Iterator

from onrecord.terminal import plain, table
from onrecord.wording import bar, count, estimate, interval, number, subject
from onrecord_schemas.packet import Contest, Reading
from onrecord_schemas.plan import Bound, Plan
from onrecord_schemas.views import Verdict

CASES_SHOWN = 10
SEGMENTS_SHOWN = 12
_ALREADY_SHOWN = ("check-failed", "guardrail-breached")


def verdict_screen(plan: Plan, verdict: Verdict) -> str:
    standing = "" if verdict.binding or verdict.outcome == "INVALID" else ", not binding"
    sections = (
        [plain(f"{verdict.disposition} ({verdict.outcome}{standing}): {verdict.reason}")],
        _rules(plan, verdict, verdict.alpha or plan.alpha),
        _failing(verdict),
        _rivals(plan, verdict),
        _segments(plan, verdict),
        _explorations(plan, verdict),
        (f"- {plain(note)}" for note in _notes(verdict)),
        _closing(verdict),
    )
    return "\n\n".join(filter(None, ("\n".join(section) for section in sections)))


def _figures(reading: Reading, bound: Bound | None = None) -> tuple[str, ...]:
    shown = estimate(bound, reading) if bound else number(reading.estimate)
    return number(reading.baseline), number(reading.challenger), shown, interval(reading.low, reading.high)


def _rules(plan: Plan, contest: Contest, alpha: float) -> Iterator[str]:
    rows = []
    if primary := contest.primary:
        rows.append(("primary", subject(plan.primary), *_figures(primary, plan.primary), bar(plan.primary), ""))
    for name, reading in contest.guardrails.items():
        bound = plan.guardrails[name]
        rows.append((name, subject(bound), *_figures(reading, bound), bar(bound), reading.status))
    for name, tolerated in contest.tolerances.items():
        limit, figures = plan.tolerances[name], (number(tolerated.baseline), number(tolerated.challenger))
        rows.append((name, f"{limit.metric}, each arm", *figures, "", "", f"<= {limit.at_most:g}", tolerated.status))
    if rows:
        level = f"{100 * (1 - alpha):.4g}% interval"
        yield table(("rule", "reads", "baseline", "challenger", "estimate", level, "bar", "status"), rows)
    if primary and primary.n:
        facts = {"gains": primary.gains, "losses": primary.losses, "effective n": primary.n_eff, "MDE": primary.mde}
        stated = [f"{name} {number(value)}" for name, value in facts.items() if value is not None]
        yield ", ".join([count(primary.n, "case"), *stated, f"one case is worth {number(primary.case_worth)}"])


def _listed(cases: tuple[str, ...], total: int) -> str:
    more = f", and {total - CASES_SHOWN:,} more" if total > CASES_SHOWN else ""
    return ", ".join(case[:80] for case in cases[:CASES_SHOWN]) + more


def _failing(verdict: Verdict) -> Iterator[str]:
    for name, check in verdict.checks.items():
        if not check.passed:
            yield plain(f"Failed check {name}: {check.detail}")
            if check.cases:
                yield plain(f"  {_listed(check.cases, check.case_count)}")
    for name, reading in verdict.guardrails.items():
        if reading.status == "breached" and reading.cases:
            yield plain(f"Cases failing {name}: {_listed(reading.cases, reading.case_count)}")


def _rivals(plan: Plan, verdict: Verdict) -> Iterator[str]:
    if verdict.rivals:
        contests = {verdict.arm: verdict, **verdict.rivals}.items()
        rows = ((plan.arms[arm].name, c.outcome, *_figures(c.primary or Reading())[2:]) for arm, c in contests)
        yield table(("challenger", "outcome", "estimate", "interval"), rows)
    if verdict.ranking:
        ranks = (
            (plan.arms[rank.arm].name, *_figures(rank.reading)[2:], "behind" if rank.separated else "keep")
            for rank in verdict.ranking
        )
        yield table(("ranked", "estimate", "interval", "against the leader"), ranks)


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
    readings: dict[str, Reading | None] = {
        **{name: reading for name, reading in verdict.metrics.items() if reading.role == "exploratory"},
        **{f"{kind} lift": reading for kind, reading in verdict.lift.items()},
        **{f"exposure {period}": reading for period, reading in verdict.exposure.items()},
        **{f"ablation {plan.arms[arm].name}": reading for arm, reading in verdict.ablations.items()},
        "2x2 interaction": verdict.interaction,
        "primary, reweighted": verdict.reweighted,
    }
    if rows := [(name, *_figures(reading)) for name, reading in readings.items() if reading]:
        yield table(("exploratory", "baseline", "challenger", "estimate", "interval"), rows)


def _notes(verdict: Verdict) -> Iterator[str]:
    yield from (item.detail for item in verdict.negative_evidence[:SEGMENTS_SHOWN] if item.kind not in _ALREADY_SHOWN)
    yield from verdict.caveats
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
