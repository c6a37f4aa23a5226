"""The figures that the rule reads: intervals against bars, failing cases, checks, and how much the sample can say."""

from collections.abc import Iterator

from onrecord.render import wording
from onrecord.render.blocks import Block, Facts, Items, Paragraph, Table, Tag, Text
from onrecord.render.context import ReportContext
from onrecord.render.phrases import FIGURES, beside, by_interval, case_list, figures, tag
from onrecord.render.plot import plot
from onrecord_schemas import bars
from onrecord_schemas.packet import ChallengerResult, Reading
from onrecord_schemas.plan import Bound, Plan
from onrecord_schemas.views import Verdict

Line = tuple[str, Bound, Reading, Tag | None]

_PRIMARY = {"held": Tag("met", "good"), "breached": Tag("missed", "bad"), "unresolved": tag("unresolved")}


def primary_status(plan: Plan, reading: Reading) -> Tag:
    return tag("unresolved") if reading.n < plan.n_min else _PRIMARY[bars.status(plan.primary, reading)]


def _lines(context: ReportContext, arm: str, contest: ChallengerResult) -> Iterator[Line]:
    plan, blind = context.plan, context.blind
    if primary := contest.primary:
        yield context.label(arm, "primary"), plan.primary, primary, None if blind else primary_status(plan, primary)
    for name, reading in contest.guardrails.items():
        yield context.label(arm, name), plan.guardrails[name], reading, None if blind else tag(reading.status)


def readings(context: ReportContext, verdict: Verdict) -> Iterator[Block]:
    if verdict.primary is None:
        return
    lines = [line for arm, contest in context.contests.items() for line in _lines(context, arm, contest)]
    yield from filter(None, (plot(context.plan, *line) for line in lines))
    rows: list[list[Text]] = [[name, *figures(reading, bound), status or ""] for name, bound, reading, status in lines]
    for arm, contest in context.contests.items():
        for name, found in contest.tolerances.items():
            limit = context.plan.tolerances[name]
            limits = [limit.at_most, limit.ceiling or limit.at_most]
            values = [beside(value, limits) for value in (found.baseline, found.challenger)]
            rows.append([context.label(arm, name), *values, "", "", "", tag(found.status)])
    shown = slice(-1 if context.blind else None)
    level = f"{100 * (1 - (verdict.alpha or context.plan.alpha)):.4g}%"
    look = f", at look {verdict.look} of {len(context.plan.looks)}" * (len(context.plan.looks) > 1)
    header = ("Rule", *FIGURES, "Status")[shown]
    yield Table(f"Readings, with {level} intervals{look}", header, [row[shown] for row in rows], FIGURES)
    if verdict.rivals and not (context.blind or verdict.ranking):
        outcomes = [(context.arms[arm].name, tag(c.outcome), c.disposition) for arm, c in context.contests.items()]
        yield Table("Each challenger", ("Challenger", "Outcome", "Disposition"), outcomes)


def failing_cases(context: ReportContext) -> Iterator[Block]:
    """A list is kept only for a guardrail that did not hold, so a blind memo shows just those that are plain counts."""
    items: list[Text] = []
    for arm, contest in context.contests.items():
        for name, reading in contest.guardrails.items():
            label = context.label(arm, name)
            if reading.cases and (reading.zero_tolerance or not context.blind):
                cases = context.to_cases(wording.count(reading.case_count, "case"), guardrail=name, arm=arm)
                status = () if context.blind else (tag(reading.status), " ")
                items.append((*status, f"{label}, ", cases, ": ", *case_list(reading.cases, reading.case_count)))
            bound = context.plan.guardrails[name]
            figure = bars.status(bound, reading, observed=not by_interval(context.plan, bound))
            if reading.status == "unresolved" != figure:
                items.append(f"{label}: not every case has been counted, so it lies on neither side of its bar.")
    yield Items(items)


def checks(verdict: Verdict) -> Iterator[Block]:
    faults: list[Text] = [
        (f"{name}: {check.detail}. ", *case_list(check.cases, check.case_count))
        for name, check in verdict.checks.items()
        if not check.passed
    ]
    yield Items(faults)
    if clean := [name for name, check in verdict.checks.items() if check.passed]:
        yield Paragraph(f"No fault found by: {', '.join(clean)}.")
    if (split := verdict.checks.get("srm")) and split.passed:
        yield Paragraph(f"Sample ratio: {split.detail}; p = {wording.number(split.p)}.", aside=True)


def strength(verdict: Verdict) -> Iterator[Block]:
    if (primary := verdict.primary) is None:
        return

    def known(words: str, *values: float | None) -> str | None:
        return None if None in values else words.format(*map(wording.number, values))

    yield Facts(
        {
            "Cases": f"{primary.n:,}"
            + (f" in {wording.count(primary.clusters, 'cluster')}" if primary.clusters else ""),
            "Effective n": known("{}, at a design effect of {}", primary.n_eff, primary.deff),
            "ICC": known("{}, the likeness of cases within a cluster", primary.icc if primary.clusters else None),
            "MDE": known("{}, the smallest effect that this sample would likely detect", primary.mde),
            "One case is worth": known("{}", primary.case_worth),
            "Cases that moved": known("{} rose and {} fell", primary.gains, primary.losses),
            "McNemar's exact p": known("{}", primary.mcnemar_p),
            "Segment ratios": known("quartiles {} and {}", *(primary.quartiles or (None,))),
        }
    )
