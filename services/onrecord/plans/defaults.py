"""What a guessed plan takes from the facts that the files state of its metric. Every file must state the same."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from onrecord.inputs.sheet import Sheet
from onrecord.plans.writing import column_expression
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import Metric
from onrecord_schemas.plan.expression import columns, parse


def logged_metric(sheets: Sequence[Sheet], metric: Metric) -> Metric:
    """The metric, combined and bounded as the harness has it."""
    for sheet in sheets:
        for name in sorted(columns(metric.value)):
            if refusal := sheet.facts_of(name).refusal:
                raise Refused(
                    f"{sheet.name}: {name} cannot be compared: {refusal}; choose another with --metric, or to compare "
                    'its plain mean, run `init` with no file and give the metric overrules = ["summary"]'
                )
    repeats, summary, per = (stated(sheets, metric.value, fact) for fact in ("repeats", "summary", "per"))
    value = parse(metric.value)
    is_pass_mark = value.op in (">", ">=") and [operand.op for operand in value.operands] == ["column", "number"]
    if is_pass_mark and not per and summary in (None, "mean"):
        return replace(metric, repeats=repeats or "mean")
    if value.op != "column":
        if per or {repeats, summary} - {None, "mean"}:
            raise Refused(
                f"{sheets[0].name}: the harness takes no plain mean here, so a plan must say how {metric.value} is "
                "combined; give --metric the column itself, and then edit the plan that `init` writes"
            )
        return metric
    metric = replace(metric, repeats=repeats or "mean", summary=summary or "mean", per=per and column_expression(per))
    ranges = {sheet.facts_of(str(value.value)).range for sheet in sheets}
    limits = ranges.pop() if len(ranges) == 1 else None
    return replace(metric, range=limits) if limits and _suits(limits, metric) else metric


def _suits(limits: tuple[float, float], metric: Metric) -> bool:
    """A range with an open end, or one that the stand-in for a missing value lies outside, cannot be written."""
    low, high = limits
    holds_stand_in = isinstance(metric.missing, str) or low <= metric.missing <= high
    return 0 < high - low < float("inf") and holds_stand_in


def stated(sheets: Sequence[Sheet], value: str, fact: str) -> str | None:
    """The field of `ColumnFacts` with this name, for the columns that an expression reads."""
    names = sorted(columns(value))
    return agreed(value, ((one, getattr(one.facts_of(name), fact)) for one in sheets for name in names), f"{fact} = ")


def agreed(value: str, statements: Iterable[tuple[Sheet, str | None]], prefix: str = "") -> str | None:
    said = {statement: sheet for sheet, statement in statements if statement}
    if len(said) > 1:
        sides = ", and ".join(f"{sheet.name} says {prefix}{statement}" for statement, sheet in said.items())
        raise Refused(
            f"the files disagree about {value}: {sides}; run both arms alike, or write a plan that settles it: "
            "`init` starts one from the baseline's file"
        )
    return next(iter(said), None)
