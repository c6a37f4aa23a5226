"""The figures that the rule reads: intervals against bars, failing cases, checks, and how much the sample can say."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from onrecord.render.context import VerdictContext
from onrecord.render.parts.plot import plot
from onrecord.render.report import Block, Formula, Items, Paragraph, Table, Text
from onrecord.render.units import unit_of
from onrecord.render.wording import CASES_LISTED, FIGURES, beside, case_list, subject, tag
from onrecord_schemas import bars
from onrecord_schemas.packet import (
    AnchorReading,
    ChallengerResult,
    Check,
    GuardrailReading,
    Packet,
    Reading,
)
from onrecord_schemas.plan import BASELINE, Bound, Plan
from onrecord_schemas.steps import primary_status
from onrecord_schemas.words import count, number


class RuleRow(Struct, frozen=True):
    """One rule as it was read for one challenger. `figures` are the cells under FIGURES."""

    arm: str
    kind: Literal["primary", "guardrail", "tolerance", "bar"]
    name: str
    reads: str
    figures: Sequence[str]
    bar: Formula
    status: str
    cases: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return self.status in ("met", "GO-band", "held", "within", "under-ceiling")


def judged_by_of(plan: Plan, bound: Bound, reading: Reading) -> bars.JudgedBy:
    return bars.judged_by(plan, bound, zero_tolerance=isinstance(reading, GuardrailReading) and reading.zero_tolerance)


def bounds_of(plan: Plan, result: ChallengerResult) -> Iterator[tuple[str, Bound, Reading, str]]:
    """The primary and each guardrail: its name, its bound, its reading and its status."""
    if primary := result.primary:
        yield "primary", plan.primary, primary, primary_status(plan, primary)
    for name, reading in result.guardrails.items():
        yield name, plan.guardrails[name], reading, reading.status
    for key, anchored in result.anchor.items():
        words = {"held": "met", "breached": "missed"} if key == "primary" else {}
        name = f"{key.removeprefix('guardrails.')} against the anchor"
        yield name, plan.bounds[key], anchored, words.get(anchored.status, anchored.status)


def rule_rows(context: VerdictContext) -> Iterator[RuleRow]:
    plan, rates = context.plan, context.rates
    for arm, result in context.challengers.items():
        for name, bound, reading, status in bounds_of(plan, result):
            judged_by, unit = judged_by_of(plan, bound, reading), unit_of(bound, rates)
            read = subject(plan, bound), unit.figures(reading, bound, judged_by), unit.bar(bound, judged_by)
            if isinstance(reading, GuardrailReading):
                yield RuleRow(arm, "guardrail", name, *read, status, reading.cases)
            else:
                yield RuleRow(arm, "bar" if isinstance(reading, AnchorReading) else "primary", name, *read, status)
        for name, flaw in result.tolerances.items():
            tolerance = plan.tolerances[name]
            unit = unit_of(tolerance, rates)
            scaled, values = unit.scaled(tolerance), unit.reading(flaw)
            limits = [value for value in (scaled.at_most, scaled.ceiling) if value is not None]
            cells = *(unit.marked(beside(value, limits)) for value in (values.baseline, values.challenger)), "", "", ""
            yield RuleRow(arm, "tolerance", name, subject(plan, tolerance), cells, unit.bar(tolerance), flaw.status)


def confidence(context: VerdictContext) -> str:
    level = 100 * (1 - (context.verdict.alpha or context.plan.alpha))
    return "over 99.99%" if level > 99.99 else f"{level:.4g}%"


def of_design(plan: Plan, table: Table) -> Table:
    """A preference has one figure, which is its estimate."""
    return table.without("Baseline", "Challenger") if plan.design == "preference" else table


def readings(context: VerdictContext, rows: Iterable[RuleRow]) -> Table:
    looks = len(context.plan.looks)
    look = f", at look {context.verdict.look} of {looks}" if looks > 1 else ""
    if batch := context.verdict.batch:
        look = f", after batch {context.verdict.look} of {batch.of}, on {batch.cases:,} of {batch.suite:,} cases"
    if taken := context.verdict.taken:
        look = f", at look {context.verdict.look}, on {100 * taken.share:.3g}% of the horizon"
    cells: list[tuple[Text, ...]] = [
        (context.label(row.arm, row.name), row.reads, *row.figures, row.bar, tag(row.status)) for row in rows
    ]
    table = Table(
        f"Readings, with {confidence(context)} intervals{look}",
        ("Rule", "Reads", *FIGURES, "Bar", "Status"),
        cells,
        FIGURES,
    )
    table = of_design(context.plan, table)
    return table.without("Status") if context.blind else table


def plots(context: VerdictContext) -> Iterator[Block]:
    plan = context.plan
    for arm, result in context.challengers.items():
        for name, bound, reading, status in bounds_of(plan, result):
            label, judged_by = context.label(arm, name), judged_by_of(plan, bound, reading)
            shown = None if context.blind else tag(status)
            if drawn := plot(plan, label, bound, judged_by, reading, shown, unit_of(bound, context.rates)):
                yield drawn


def challengers(context: VerdictContext) -> Iterator[Table]:
    """Only where several challengers were each given an outcome."""
    if context.blind or not context.verdict.rivals or context.verdict.outcome in ("RANKED", "INVALID"):
        return
    bound = context.plan.primary
    unit = unit_of(bound, context.rates)
    rows: list[tuple[Text, ...]] = [
        (context.name(arm), tag(one.outcome), one.disposition, *unit.figures(one.primary or Reading(), bound))
        for arm, one in context.challengers.items()
    ]
    table = Table("Each challenger", ("Arm", "Outcome", "Disposition", *FIGURES), rows, FIGURES)
    yield table.without("Baseline", "Challenger", "Cases")


def failing_cases(context: VerdictContext, limit: int = CASES_LISTED) -> Items:
    """A list is kept only for a guardrail that did not hold, so a blind memo shows just those of zero tolerance."""
    items: list[Text] = []
    for arm, result in context.challengers.items():
        for name, reading in result.guardrails.items():
            label, bound = context.label(arm, name), context.plan.guardrails[name]
            if reading.cases and (reading.zero_tolerance or not context.blind):
                cases = context.link_to_cases(count(reading.case_count, "case"), guardrail=name, arm=arm)
                status = () if context.blind else (" (", tag(reading.status), ")")
                listed = case_list(reading.cases, reading.case_count, limit)
                items.append((cases, f" failing {label}", *status, ": ", *listed))
            by_figures = bars.status(bound, reading, observed=judged_by_of(context.plan, bound, reading) != "interval")
            if reading.status == "unresolved" and by_figures != "unresolved":
                items.append(f"{label}: not every case has been counted, so it lies on neither side of its bar.")
    return Items(items)


def failed_checks(checks: Mapping[str, Check], limit: int = CASES_LISTED) -> Items:
    return Items(
        [
            (f"Failed check {name}: {check.detail}. ", *case_list(check.cases, check.case_count, limit))
            for name, check in checks.items()
            if not check.passed
        ]
    )


def sample_ratio(packet: Packet) -> Iterator[str]:
    if (split := packet.checks.get("srm")) and split.passed:
        yield f"The sample ratio fits the plan ({split.detail}; p = {number(split.p)})."


def checks(packet: Packet) -> Iterator[Block]:
    yield failed_checks(packet.checks)
    # `identity` also passes where nothing was reported, so `provenance` tells what it saw.
    if clean := [name for name, check in packet.checks.items() if check.passed and name != "identity"]:
        yield Paragraph(f"No fault found by: {', '.join(clean)}.")
    yield from (Paragraph(text, aside=True) for text in sample_ratio(packet))


def strength(context: VerdictContext) -> Iterator[Paragraph]:
    """The asides explain the terms, or hold what a compact screen can do without."""
    if (primary := context.verdict.primary) is None or not primary.n:
        return
    plan = context.plan
    unit = unit_of(Bound(plan.primary.metric), context.rates)
    clusters = f" in {count(primary.clusters, 'cluster')}" if primary.clusters else ""
    moved = "" if primary.gains is None else f": {primary.gains:,} rose, {primary.losses:,} fell"
    if plan.design == "preference":
        moved = f": {context.called(context.verdict.arm)} {primary.tally}. A tie counts as half a win"
    noun = "unit" if plan.design == "randomized" else "case"
    worth = "" if primary.case_worth is None else f" One {noun} is worth {unit.amount(primary.case_worth)}."
    yield Paragraph(f"{count(primary.n, noun)}{clusters}{moved}.{worth}")
    if primary.n_eff is not None:
        effective = f"effect {number(primary.deff)}, effective n {number(primary.n_eff)}."
        if primary.clusters:
            yield Paragraph(f"Likeness within a cluster (ICC) {number(primary.icc)}, design {effective}")
        else:
            yield Paragraph(f"Design {effective}", aside=True)
    if primary.mde is not None:
        share = f"{number(100 * primary.mde)}% of {context.called(BASELINE)}'s figure"
        mde = share if plan.primary.compare == "ratio" else unit.amount(primary.mde)
        yield Paragraph(f"Minimum detectable effect (MDE): {mde}.")
        yield Paragraph("That is the smallest effect that this sample would likely detect.", aside=True)
    if primary.quartiles:
        low, high = map(number, primary.quartiles)
        yield Paragraph(f"The middle half of the segments' ratios lie in [{low}, {high}].")
    if primary.mcnemar_p is not None:
        yield Paragraph(f"McNemar's exact p: {number(primary.mcnemar_p)}.", aside=True)
