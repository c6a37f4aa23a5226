"""The rule as it was registered, and the steps by which it turns figures into a disposition."""

from collections.abc import Iterator

from onrecord.render.report import Block, Code, Facts, Paragraph, Span, Table, Text, joined
from onrecord.render.units import Unit, unit_of
from onrecord.render.wording import action, exact, interval, moment, subject
from onrecord_schemas.bars import JudgedBy, has_zero_tolerance, judged_by
from onrecord_schemas.base import Disposition
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import BASELINE, CHALLENGER, Bound, DesignStatement, Metric, Plan, Tolerance
from onrecord_schemas.rates import rates_of
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.steps import Step, steps
from onrecord_schemas.views import PlanView
from onrecord_schemas.words import called, number

_JUDGED_BY: dict[JudgedBy, str] = {
    "interval": "whole interval",
    "observed": "observed value",
    "count": "count",
    "zero-tolerance": "zero tolerance",
}


def rule(view: PlanView, arms: dict[str, Candidate], packet: Packet | None = None) -> Iterator[Block]:
    plan, systems = view.plan, {key: str(candidate) for key, candidate in arms.items()}
    if packet and packet.stored_baseline and packet.stored_baseline.candidate:
        systems[BASELINE] = packet.stored_baseline.candidate
    unit = unit_of(plan.primary, rates_of(plan, packet))
    change = unit if plan.primary.compare == "ratio" else unit_of(Bound(plan.primary.metric), rates_of(plan, packet))
    yield Facts(
        {
            "Hypothesis": plan.hypothesis,
            "Mechanism": plan.mechanism,
            "Change": plan.change if isinstance(plan.change, str) else ", ".join(plan.change),
            **{
                f"Arm {key}": f"{systems[key]}{', with results older than the plan' if arm.preexisting else ''}"
                for key, arm in plan.arms.items()
            },
            "Design": ", ".join(_design(plan)),
            "Stated in advance": _stated(view.design, change) if view.design else None,
            "Rows": plan.evidence.where and Code(plan.evidence.where),
            "Weights": ", ".join(f"{name} {share:g}" for name, share in plan.weights.items()),
            "Evaluator": plan.evaluator,
            "Requires": ", ".join(plan.requires),
            "Prediction": plan.prediction and _predicted(*plan.prediction, unit),
            "Registered": f"Entry {view.seq}, by {view.by}, {moment(view.time)}",
        }
    )
    yield bars_table(plan, packet)
    definitions = [(name, _defined(plan, one)) for name, one in plan.metrics.items()]
    yield Table("Metrics", ("Metric", "Definition"), definitions)
    rows = [(str(at), step.when, _then(plan, step)) for at, step in enumerate(steps(plan), 1)]
    yield Table("The first step that applies decides", ("Step", "When", "Then"), rows)
    yield Paragraph(" ".join(_fine_print(plan)), aside=True)


def bars_table(plan: Plan, packet: Packet | None = None) -> Table:
    """The `packet` settles what the plan leaves to the data: which metrics are rates, and zero tolerance."""
    primary, rates = plan.primary, rates_of(plan, packet)
    results = (packet, *packet.rivals.values()) if packet else ()
    units = {name: unit_of(rule, rates) for name, rule in plan.tolerances.items()}
    judged = _JUDGED_BY[judged_by(plan, primary, zero_tolerance=False)]
    rows: list[tuple[Text, ...]] = [
        ("primary", subject(plan, primary), unit_of(primary, rates).bar(primary), judged, "See the steps")
    ]
    for name, guardrail in plan.guardrails.items():
        flags = {result.guardrails[name].zero_tolerance for result in results if name in result.guardrails}
        zero_tolerance = flags.pop() if len(flags) == 1 else has_zero_tolerance(plan, guardrail)
        judged = _JUDGED_BY[judged_by(plan, guardrail, zero_tolerance=bool(zero_tolerance))]
        if zero_tolerance is None:
            judged = f"zero tolerance, or {judged} if a value is negative"
        rows.append(
            (
                name,
                subject(plan, guardrail),
                unit_of(guardrail, rates).bar(guardrail),
                judged,
                _action(plan, guardrail.on_breach),
            )
        )
    rows += [
        (
            name,
            subject(plan, tolerance),
            units[name].bar(tolerance),
            _JUDGED_BY["observed"],
            _if_over(tolerance, units[name]),
        )
        for name, tolerance in plan.tolerances.items()
    ]
    return Table("Bars", ("Rule", "Reads", "Bar", "Judged by", "If missed"), rows)


def _action(plan: Plan, disposition: Disposition) -> str:
    """The rule serves each of several challengers, and each commit and promoted baseline of a standing plan."""
    arm = plan.arms[plan.challengers[0]]
    baseline, challenger = called(plan.arms[BASELINE].name), called(arm.name)
    if arm.per_run:
        challenger = f"that {' and '.join(arm.per_run)} of {challenger}"
    if baseline == challenger:
        baseline, challenger = called(BASELINE), called(CHALLENGER)
    baseline = called(BASELINE) if plan.is_standing else baseline
    return action(disposition, "that challenger" if len(plan.challengers) > 1 else challenger, baseline)


def _then(plan: Plan, step: Step) -> str:
    then = _action(plan, step.disposition)
    return f"{then} at the last look; before it, carry on" if step.waits else then


def _design(plan: Plan) -> Iterator[str]:
    spec = plan.evidence
    yield f"{plan.kind}, {plan.design}, error rate {100 * plan.alpha:.12g}% (two-sided alpha)"
    stated = {
        "{:,} cases": spec.count,
        "a frozen case list": spec.manifest,
        "suite {}": spec.suite,
        "segments by {}": spec.segment,
        "clusters by {}": spec.cluster,
        "repeats by {}": spec.repeat,
        "a horizon of {}": f"{plan.horizon_cases:,}" if plan.horizon_cases else plan.horizon,
        "run in batches in a random order, with early stopping": plan.runs_in_batches,
        "a look at any time before it": plan.looks_any_time,
        "looks at {} of it": " and ".join(f"{look:.0%}" for look in plan.looks),
    }
    yield from (words.format(value) for words, value in stated.items() if value)


def _predicted(low: float, high: float, unit: Unit) -> str:
    return unit.marked(interval(unit.value(low), unit.value(high)))


def _stated(design: DesignStatement, unit: Unit) -> str:
    if design.mde is None:
        return " ".join(design.warnings)
    return " ".join([f"Effective n {number(design.n_eff)} and MDE {unit.amount(design.mde)}.", *design.warnings])


def _if_over(limit: Tolerance, unit: Unit) -> str:
    if limit.consequence == "proceed" and (ceiling := unit.scaled(limit).ceiling) is not None:
        return f"Proceed up to {unit.marked(exact(ceiling))}, then abort"
    return "Recalibrate" if limit.consequence == "recalibrate" else "Abort"


def _defined(plan: Plan, metric: Metric) -> tuple[Span, ...]:
    parts: list[Text] = [(f"{metric.summary} of ", Code(metric.value))]
    clauses = {
        "per": metric.per,
        "where": metric.where,
        "adjusted for": metric.covariate,
        "with the proxy": metric.proxy,
    }
    parts += [(f"{words} ", Code(source)) for words, source in clauses.items() if source]
    if metric.cap is not None:
        parts.append(f"capped at {exact(metric.cap)}")
    if metric.repeats != "mean":
        parts.append(f"repeats taken as {metric.repeats}")
    elif metric.summary == "sum" and plan.evidence.repeat:
        parts.append("each case's repeats averaged")
    if metric.missing == "drop":
        parts.append(f"missing values dropped up to {metric.max_missing:.0%}")
    elif metric.missing != "invalid":
        parts.append(f"a missing value counted as {metric.missing:g}")
    if metric.overrules:
        parts.append(f"overruling what the log says of its {' and '.join(metric.overrules)}")
    return joined(parts)


def _fine_print(plan: Plan) -> Iterator[str]:
    yield "An interval that touches a bar lies on neither side of it. A count or an observed value may sit on its bar."
    guardrails = plan.guardrails.values()
    if any(has_zero_tolerance(plan, guardrail) is not False for guardrail in guardrails):
        yield "Under zero tolerance, one case that counts against a guardrail puts it on the wrong side."
    ratios = [guardrail for guardrail in guardrails if guardrail.compare == "ratio"]
    if any(judged_by(plan, guardrail, zero_tolerance=False) != "interval" for guardrail in ratios):
        yield "An observed rise from a baseline of 0 is above any ratio."
    if plan.runs_in_batches:
        yield "Intervals are wider before the last batch. A batch after which a win is out of reach is the last look."
    if len(plan.challengers) > 1:
        yield "Each challenger is judged alone, and the best of their results is the experiment's."
