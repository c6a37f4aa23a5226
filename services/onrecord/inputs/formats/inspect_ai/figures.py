"""How Inspect got from each score to the figure that it prints: the epoch reducer, and then the metric."""

import math
import re
from dataclasses import dataclass
from typing import Any

from onrecord.inputs.formats.inspect_ai.log import Header, Headline, Metric, Results, ScoreSummary

MEANS = ("accuracy", "mean")
SPREADS = ("stderr", "bootstrap_stderr", "bootstrap_std", "std", "var", "ci", "ci_wilson")


@dataclass(frozen=True)
class Figure:
    """What the results say of one column. `value` is None where Inspect prints no figure for all the samples."""

    value: float | None = None
    is_mean: bool = True
    equal_groups: str | None = None
    cluster: str | None = None


def chosen_reducer(header: Header) -> str | None:
    """That of the headline figure, which is the first unless the task says otherwise."""
    results = header.results or Results()
    named = [(results.headline or Headline()).reducer, *(header.eval.config.epochs_reducer or ())]
    return next(filter(None, [*named, *(score.reducer for score in results.scores)]), None)


def repeats_word(reducer: str | None, epochs: int, pass_or_fail: bool) -> str | None:
    """The reducer as a plan's `repeats`, or None if a plan has no word for it."""
    name = _plain(reducer) if reducer and epochs > 1 else "mean"
    if name in ("mean", "max", "median", "mode"):
        return name
    # With an even number of epochs, a tie has no majority and no score.
    name = {"min": f"pass_k_{epochs}", "majority": f"at_least_{epochs // 2 + 1}" if epochs % 2 else ""}.get(name, name)
    if pass_or_fail and (counted := re.fullmatch(r"(pass_at|pass_k|at_least)_(\d{1,6})", name)):
        k = counted[2]
        return {"pass_at": f"pass@{k}", "pass_k": f"all-of-{k}", "at_least": f"at-least-{k}-of-{epochs}"}[counted[1]]
    return None


def figures(header: Header) -> dict[str, Figure]:
    """By column, with the headline first."""
    found: dict[str, Figure] = {}
    results, reducer = header.results or Results(), chosen_reducer(header)
    headline = results.headline or Headline()
    leading = (headline.scorer, headline.score)
    for score in sorted(results.scores, key=lambda score: (score.scorer, score.name) != leading):
        if score.metrics and score.reducer in (reducer, None):
            declared = header.eval.headline_metric and (score.scorer, score.name) == leading
            found.setdefault(*_figure(score, score.metrics.get(headline.metric or "") if declared else None))
    return found


def _figure(score: ScoreSummary, declared: Metric | None) -> tuple[str, Figure]:
    metrics = list(score.metrics.values())
    centres = [metric for metric in metrics if _kind(metric) not in SPREADS and not _is_one_group(metric)]
    metric = max(centres, key=lambda one: (one is declared, _is_mean(one)), default=Metric())
    column = score.name if score.scorer in (None, score.name) else f"{score.scorer}.{score.name}"
    if _plain(metric.name) == "aggregate":
        column = f"{column}.{metric.params.get('key')}"
    value = metric.value if metric.value is not None and math.isfinite(metric.value) else None
    groups = _metadata_column(metric.params.get("group_key")) if metric.params.get("all") == "groups" else None
    cluster = next(filter(None, (_metadata_column(one.params.get("cluster")) for one in metrics)), None)
    return column, Figure(value, _is_mean(metric), groups, cluster)


def _metadata_column(key: Any) -> str | None:
    return f"metadata.{key}" if isinstance(key, str) else None


def _plain(name: object) -> str:
    return str(name).removeprefix("inspect_ai/")


def _kind(metric: Metric) -> str:
    """`grouped` and `aggregate` apply another metric."""
    inner = metric.params.get("metric") or metric.params.get("agg")
    return _plain(inner.get("name") if isinstance(inner, dict) else metric.group or metric.name)


def _is_one_group(metric: Metric) -> bool:
    return "group_key" in metric.params and metric.name != metric.params.get("all_label", "all")


def _is_mean(metric: Metric) -> bool:
    """`to_float` gives the letters other numbers, which the log does not record."""
    return _kind(metric) in MEANS and "to_float" not in str(metric.params)
