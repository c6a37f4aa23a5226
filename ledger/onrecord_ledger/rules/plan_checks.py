"""What makes a well-typed plan usable. Every problem is reported, each by its key."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

import msgspec

from onrecord_ledger.rules.preference_plans import preference_problems
from onrecord_ledger.rules.proxy_checks import proxies
from onrecord_ledger.rules.stopping_checks import batches
from onrecord_ledger.rules.text import keep_problems
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, CHALLENGER, PICKS, Bound, Plan, id_part_of, passes_of, quantile_of
from onrecord_schemas.plan.columns import column_types, expressions, filter_types
from onrecord_schemas.plan.expression import columns, parse

MAX_ARMS = 32
MAX_METRICS = 500
MAX_LOOKS = 20

_CASES_IN_WORDS = re.compile(r"[\d,_]+k?( (cases|units|users|samples|tasks))?", re.IGNORECASE)


def check_plan(plan: Plan) -> None:
    filter_types(plan)
    column_types(plan)
    checks = (
        _words,
        _arms,
        _metrics,
        _caps,
        proxies,
        _summaries,
        _primary,
        _limits,
        _mixes,
        preference_problems,
        _stopping,
        batches,
        _numbers,
        keep_problems,
    )
    if problems := [problem for check in checks for problem in check(plan)]:
        raise Refused("; ".join(problems))


def _words(plan: Plan) -> Iterator[str]:
    for key in ("decision", "hypothesis"):
        if not getattr(plan, key).strip():
            yield f"{key} is empty"
    if plan.id in plan.requires:
        yield "requires names the plan itself"
    if plan.prediction and plan.prediction[0] > plan.prediction[1]:
        yield "prediction must be [low, high]"


def _arms(plan: Plan) -> Iterator[str]:
    for key in (BASELINE, CHALLENGER):
        if key not in plan.arms:
            yield f"arms.{key} is missing"
        elif plan.arms[key].role == "ablation":
            yield f"arms.{key}.role: only a further arm can be an ablation"
    if len(plan.arms) > MAX_ARMS:
        yield f"arms: there are more than {MAX_ARMS}"
    if plan.evidence.arm and len({arm.name for arm in plan.arms.values()}) < len(plan.arms):
        yield "arms: two arms have one name, so the arm column cannot tell them apart"
    for key, arm in plan.arms.items():
        if both := sorted(set(arm.per_run) & set(arm.identity)):
            yield f"arms.{key}: {both[0]!r} is in both identity and per_run"
    if plan.interaction and (len(set(plan.interaction) & (set(plan.arms) - {BASELINE})) < 3):
        yield "interaction must name three arms other than the baseline: one change, the other, and both"


def _metrics(plan: Plan) -> Iterator[str]:
    if len(plan.metrics) > MAX_METRICS:
        yield f"metrics: there are more than {MAX_METRICS}"
    for name, metric in plan.metrics.items():
        key = f"metrics.{name}"
        if metric.summary not in ("mean", "sum") and not quantile_of(metric.summary):
            yield f'{key}.summary is {metric.summary!r}; use "mean", "sum", "median" or a quantile such as "p95"'
        if not (passes := passes_of(metric.repeats)) and metric.repeats not in ("mean", "sum", *PICKS):
            words = '"mean", "sum", "max", "median", "mode", or such as "pass@3", "all-of-3" or "at-least-2-of-3"'
            yield f"{key}.repeats is {metric.repeats!r}; use {words}"
        elif passes and passes[0] > passes[1]:
            yield f"{key}.repeats asks for {passes[0]} passes among only {passes[1]} repeats"
        if metric.summary != "mean" and (metric.per or metric.covariate or metric.repeats not in ("mean", "sum")):
            yield f'{key}: per, covariate, and repeats other than "mean" or "sum" need summary = "mean"'
        if metric.per and metric.repeats not in ("mean", "sum"):
            yield f"{key}: a ratio of sums has no {metric.repeats}"
        if metric.covariate and plan.design != "randomized":
            yield f'{key}.covariate needs design = "randomized"'
        if metric.range and metric.range[0] >= metric.range[1]:
            yield f"{key}.range must be [lowest, highest]"
        elif (
            metric.range
            and isinstance(metric.missing, float)
            and not metric.range[0] <= metric.missing <= metric.range[1]
        ):
            yield f"{key}.missing lies outside its range"
    yield from (f"{key} names no column" for key, source in expressions(plan) if not columns(source))
    if reserved := sorted(name for name in column_types(plan) if name.startswith("@")):
        yield f"column {reserved[0]!r}: names that begin with @ are reserved; map it with an arm's columns"
    if plan.design == "randomized":
        for key, source in expressions(plan):
            if any(node.op == "baseline" for node in parse(source).walk()):
                yield f"{key}: a randomized unit has no paired baseline row"
    if plan.evidence.where and any(node.op == "baseline" for node in parse(plan.evidence.where).walk()):
        yield "evidence.where cannot use baseline.x; put that in a metric's where"


def _caps(plan: Plan) -> Iterator[str]:
    limits = {key: (bound.metric, bound.at_most) for key, bound in plan.bounds.items() if bound.compare == "challenger"}
    limits |= {f"tolerances.{name}": (one.metric, one.ceiling or one.at_most) for name, one in plan.tolerances.items()}
    for name, metric in plan.metrics.items():
        if (cap := metric.cap) is None:
            continue
        key = f"metrics.{name}.cap"
        if metric.summary != "mean" or metric.per or passes_of(metric.repeats):
            yield f"{key} is for a mean of scores; it would distort a sum, a quantile, a ratio of sums or a pass rate"
        if metric.range and cap <= metric.range[0]:
            yield f"{key} is not above the lowest value of its range"
        if isinstance(metric.missing, float) and metric.missing > cap:
            yield f"{key} is below the number that stands in for a missing value"
        for place, (limited, at_most) in limits.items():
            if limited == name and at_most is not None and at_most >= cap:
                yield f"{place} could never be exceeded, since {key} is no higher"
        widest = cap - (metric.range[0] if metric.range else 0)
        for place, bound in plan.bounds.items():
            margins = (bound.at_most or 0, -(bound.at_least or 0))
            if (bound.metric, bound.compare) == (name, "difference") and max(margins) >= widest > 0:
                cure = "" if metric.range else "; if values can be negative, give the metric a range"
                yield f"{place} could never be exceeded, since {key} keeps the difference within {widest:g}{cure}"


def _summaries(plan: Plan) -> Iterator[str]:
    if not plan.evidence.summaries:
        return
    if plan.design != "randomized":
        yield 'evidence.summaries needs design = "randomized"'
    needs_rows = {f"evidence.{key}": getattr(plan.evidence, key) for key in ("cluster", "repeat", "manifest")}
    needs_rows["a segment that is part of the id"] = id_part_of(plan.evidence.segment or "")
    needs_rows |= {f"metrics.{name}.cap": metric.cap for name, metric in plan.metrics.items()}
    needs_rows |= {"states": plan.states, "exposure": plan.exposure, "interaction": plan.interaction}
    yield from (f"{key} needs a row for each unit, which summaries lack" for key, used in needs_rows.items() if used)
    for name, metric in plan.metrics.items():
        plain = not (metric.where or metric.per or metric.covariate or quantile_of(metric.summary))
        if not plain or parse(metric.value).op != "column" or (metric.repeats, metric.missing) != ("mean", "invalid"):
            yield f"metrics.{name}: with summaries, a metric is the mean or sum of one row, whose name is its value"


def _bound(plan: Plan, key: str, bound: Bound) -> Iterator[str]:
    yield from _known_metric(plan, key, bound.metric)
    if bound.at_least is None and bound.at_most is None:
        yield f"{key} needs at_least or at_most; at_least = 0 asks for a rise, and at_most = 0 for a fall"
    elif bound.at_least is not None and bound.at_most is not None and bound.at_least > bound.at_most:
        yield f"{key}: at_least is above at_most"
    if bound.compare == "ratio" and bound.at_least is not None and bound.at_least <= 0:
        yield f"{key}.at_least is {bound.at_least:g}, but a ratio of 1 means no change; 0.95 allows a 5% fall"
    if (bound.segment or bound.across != "pooled") and not plan.evidence.segment:
        yield f"{key} needs evidence.segment, the column that holds segments"
    if bound.across != "pooled" and (bound.segment or bound.compare != "ratio"):
        yield f'{key}.across = "segment-median" needs compare = "ratio" and no segment'


def _known_metric(plan: Plan, key: str, metric: str) -> Iterator[str]:
    if metric not in plan.metrics:
        yield f"{key}.metric is {metric!r}, which is not among the metrics ({', '.join(plan.metrics)})"


def _primary(plan: Plan) -> Iterator[str]:
    primary = plan.primary
    yield from _bound(plan, "primary", primary)
    if metric := plan.metrics.get(primary.metric):
        if metric.completion_proxy:
            yield f"primary.metric {primary.metric!r} is a completion_proxy: finishing is not being right"
        if metric.summary == "sum" and plan.design == "randomized":
            yield f"primary.metric {primary.metric!r} is a sum, which grows with the size of an arm; use its mean"
        if metric.summary != "mean":
            yield from (
                f"{key} needs a primary that is a mean" for key in ("reweight", "interaction") if getattr(plan, key)
            )
    if plan.kind != "diagnostic":
        if primary.drop_at is not None:
            yield 'primary.drop_at needs kind = "diagnostic"'
    elif primary.drop_at is None or (primary.at_least is None) == (primary.at_most is None):
        yield "primary: a diagnostic needs drop_at, and one of at_least and at_most"
    elif (primary.at_least is not None and primary.drop_at > primary.at_least) or (
        primary.at_most is not None and primary.drop_at < primary.at_most
    ):
        yield "primary.drop_at lies inside the GO band"


def _limits(plan: Plan) -> Iterator[str]:
    for name, guardrail in plan.guardrails.items():
        yield from _bound(plan, f"guardrails.{name}", guardrail)
    for name, tolerance in plan.tolerances.items():
        key = f"tolerances.{name}"
        yield from _known_metric(plan, key, tolerance.metric)
        if (tolerance.consequence == "proceed") != (tolerance.ceiling is not None):
            yield f'{key}: a ceiling goes with consequence = "proceed", which needs one'
        elif tolerance.ceiling is not None and tolerance.ceiling < tolerance.at_most:
            yield f"{key}.ceiling is below at_most"


def _mixes(plan: Plan) -> Iterator[str]:
    for key, mix in (("weights", plan.weights), ("reweight", plan.reweight)):
        if mix and not math.isclose(sum(mix.values()), 1, abs_tol=0.0051):
            yield f"{key} add up to {sum(mix.values()):g}, not 1; give each segment's share, such as 0.25"
    for key in ("weights", "reweight", "segment_owners"):
        if getattr(plan, key) and not plan.evidence.segment:
            yield f"{key} needs evidence.segment, the column that holds segments"


def _stopping(plan: Plan) -> Iterator[str]:
    if isinstance(plan.horizon, str) and _CASES_IN_WORDS.fullmatch(plan.horizon.strip()):
        yield f"horizon is {plan.horizon!r}; write the number of cases in all arms bare, so that it can be checked"
    if plan.evidence.count is not None and plan.evidence.count < plan.horizon_cases:
        yield "horizon is above evidence.count, so no run could reach it"
    if plan.looks_any_time and not plan.horizon_cases:
        yield 'stopping = "early" needs a horizon, which is the most units that the test would run to in all arms'
    if plan.looks_any_time and plan.looks:
        yield 'with stopping = "early" every run is a look; leave out looks'
    if not plan.looks:
        return
    if not plan.horizon_cases:
        yield "looks are shares of the horizon, which is missing or not a number"
    if plan.looks[-1] != 1 or any(a >= b for a, b in pairwise((0, *plan.looks))) or len(plan.looks) > MAX_LOOKS:
        yield f"looks must be at most {MAX_LOOKS} rising shares of the horizon that end with 1, such as [0.5, 1.0]"


def _numbers(plan: Plan) -> Iterator[str]:
    def non_finite(key: str, value: object) -> Iterator[str]:
        if isinstance(value, float) and not math.isfinite(value):
            yield f"{key} is {value}, not a finite number"
        elif isinstance(value, Mapping):
            for name, item in value.items():
                yield from non_finite(f"{key}.{name}".lstrip("."), item)
        elif isinstance(value, list | tuple):
            for item in value:
                yield from non_finite(key, item)

    yield from non_finite("", msgspec.to_builtins(plan))
    if plan.alpha > 0.5:
        yield f"alpha is {plan.alpha:g}; it is the error rate, such as 0.05, and not the confidence level"
