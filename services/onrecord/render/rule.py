"""The rule as it was registered, and the steps by which it turns figures into a disposition."""

from collections.abc import Iterator

from onrecord.render import wording
from onrecord.render.blocks import Block, Code, Facts, Paragraph, Span, Table, Text, joined
from onrecord.render.phrases import ACTIONS, bar, by_count, by_interval, moment
from onrecord_schemas.base import Disposition
from onrecord_schemas.plan import Bound, DesignStatement, Guardrail, Metric, Plan, Tolerance
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import PlanView

_MOST_SEVERE_FIRST: tuple[Disposition, ...] = ("reject-challenger", "revise", "reduce-scope")


def rule(view: PlanView, arms: dict[str, Candidate]) -> Iterator[Block]:
    plan = view.plan
    yield Facts(
        {
            "Hypothesis": plan.hypothesis,
            "Mechanism": plan.mechanism,
            "Change": plan.change if isinstance(plan.change, str) else ", ".join(plan.change),
            **{
                f"Arm {key}": f"{arms[key]}{', with results older than the plan' * arm.preexisting}"
                for key, arm in plan.arms.items()
            },
            "Design": ", ".join(_design(plan)),
            "Stated in advance": _stated(view.design) if view.design else None,
            "Rows": plan.evidence.where and Code(plan.evidence.where),
            "Weights": ", ".join(f"{name} {share:g}" for name, share in plan.weights.items()),
            "Evaluator": plan.evaluator,
            "Requires": ", ".join(plan.requires),
            "Prediction": plan.prediction and wording.interval(*plan.prediction),
            "Registered": f"Entry {view.seq}, by {view.by}, {moment(view.time)}",
        }
    )
    bounds = [("primary", plan.primary), *plan.guardrails.items()]
    rows: list[tuple[Text, ...]] = [
        (name, wording.subject(bound), bar(bound), _read_by(plan, bound), _if_missed(bound)) for name, bound in bounds
    ]
    rows += [
        (name, f"{limit.metric}, each arm", f"≤ {limit.at_most:g}", "observed value", _if_over(limit))
        for name, limit in plan.tolerances.items()
    ]
    yield Table("Bars", ("Rule", "Reads", "Bar", "Judged by", "If missed"), rows)
    yield Table("Metrics", ("Metric", "Definition"), [(name, _defined(own)) for name, own in plan.metrics.items()])
    steps = [(str(at), when, then) for at, (when, then) in enumerate(_steps(plan), 1)]
    yield Table("The first step that applies decides", ("Step", "When", "Then"), steps)
    yield Paragraph(" ".join(_fine_print(plan)), aside=True)


def _design(plan: Plan) -> Iterator[str]:
    spec = plan.evidence
    yield f"{plan.kind}, {plan.design}, two-sided alpha {plan.alpha:g}"
    stated = {
        "{:,} cases": spec.count,
        "a frozen case list": spec.manifest,
        "suite {}": spec.suite,
        "segments by {}": spec.segment,
        "clusters by {}": spec.cluster,
        "repeats by {}": spec.repeat,
        "a horizon of {}": f"{plan.horizon_cases:,}" if plan.horizon_cases else plan.horizon,
        "looks at {} of it": " and ".join(f"{look:.0%}" for look in plan.looks),
    }
    yield from (words.format(value) for words, value in stated.items() if value)


def _stated(design: DesignStatement) -> str:
    size = f"Effective n {wording.number(design.n_eff)} and MDE {wording.number(design.mde)}."
    return " ".join([size] * (design.mde is not None) + list(design.warnings))


def _read_by(plan: Plan, bound: Bound) -> str:
    return "whole interval" if by_interval(plan, bound) else "count" if by_count(plan, bound) else "observed value"


def _if_missed(bound: Bound) -> str:
    return ACTIONS[bound.on_breach] if isinstance(bound, Guardrail) else "See the steps"


def _if_over(limit: Tolerance) -> str:
    if limit.consequence == "proceed":
        return f"Proceed up to {limit.ceiling:g}, then abort"
    return "Abort" if limit.consequence == "abort" else "Recalibrate"


def _defined(metric: Metric) -> tuple[Span, ...]:
    parts: list[Text] = [(f"{metric.summary} of ", Code(metric.value))]
    clauses = {"per": metric.per, "where": metric.where, "adjusted for": metric.covariate}
    parts += [(f"{words} ", Code(source)) for words, source in clauses.items() if source]
    if metric.repeats != "mean":
        parts.append(f"repeats taken as {metric.repeats}")
    if metric.missing == "drop":
        parts.append(f"missing values dropped up to {metric.max_missing:.0%}")
    elif metric.missing != "invalid":
        parts.append(f"a missing value counted as {metric.missing:g}")
    return joined(parts)


def _steps(plan: Plan) -> Iterator[tuple[str, str]]:
    """Follows the evaluator's table, with only the rows that this plan can reach."""
    diagnostic = plan.kind == "diagnostic"
    aborting = [name for name, limit in plan.tolerances.items() if limit.consequence != "recalibrate"]
    recalibrating = " or an arm needs recalibration" * (len(aborting) < len(plan.tolerances))
    yield f"An implementation check finds a fault{recalibrating}", ACTIONS["rerun"]
    for consequence in _MOST_SEVERE_FIRST:
        if names := [name for name, own in plan.guardrails.items() if own.on_breach == consequence]:
            yield f"Guardrail {' or '.join(names)} lies wholly on the wrong side of its bar", ACTIONS[consequence]
    if plan.kind == "screening":
        yield "Otherwise, since screening only ranks", ACTIONS["acquire-evidence"]
        return
    if aborting:
        stop = ACTIONS["re-scope" if diagnostic else "retain-baseline"]
        yield f"An arm is over the point at which {' or '.join(aborting)} aborts", stop
    fallback = plan.primary.on_inconclusive
    undecided = ACTIONS["re-scope" if diagnostic and fallback == "acquire-evidence" else fallback]
    if len(plan.looks) > 1:
        undecided += " at the last look; before it, carry on"
    yield f"The primary is undefined{f', or has fewer than {plan.n_min:,} cases' * bool(plan.n_min)}", undecided
    guarded = ", and so does every guardrail" * bool(plan.guardrails)
    if diagnostic:
        yield f"The primary lies wholly on the GO side{guarded}", ACTIONS["go"]
        yield "The primary lies wholly on the DROP side", ACTIONS["drop"]
        yield "The primary lies wholly between the two", ACTIONS["re-scope"]
    else:
        yield "The primary lies wholly on the wrong side of its bar", ACTIONS["retain-baseline"]
        yield f"The primary lies wholly on the right side{guarded}", ACTIONS["adopt-challenger"]
    yield "Otherwise", undecided


def _fine_print(plan: Plan) -> Iterator[str]:
    yield "An interval that touches a bar lies on neither side of it. A count or an observed value may sit on its bar."
    if any(own.compare == "challenger" and own.at_most == 0 for own in plan.guardrails.values()):
        yield "At most 0 is zero tolerance: one case that counts against it puts it on the wrong side."
    if any(own.compare == "ratio" and not by_interval(plan, own) for own in plan.guardrails.values()):
        yield "An observed rise from a baseline of 0 is above any ratio."
    if len(plan.challengers) > 1:
        yield "Each challenger is judged alone, and the best of their results is the experiment's."
