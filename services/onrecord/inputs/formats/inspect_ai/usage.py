"""Which models worked on a sample, and what the model under test used apart from its grader."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from onrecord.inputs.formats.inspect_ai.log import CallOutput, Event, Sample, Spec, Usage

GRADER_ROLE = "grader"
# The fields of a usage that add up to each column. Inspect's own `input_tokens` leaves out the cached ones.
SUMS = {
    "input_tokens": ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
    "cache_read_tokens": ("input_tokens_cache_read",),
    "output_tokens": ("output_tokens",),
    "total_tokens": ("total_tokens",),
    "reasoning_tokens": ("reasoning_tokens",),
    "total_cost": ("total_cost",),
}


class Work(Struct, frozen=True):
    own: Sequence[Usage]
    grading: Sequence[Usage]
    judges: set[str]
    cached: bool
    # Grading that `own` includes, since the model graded itself.
    shared: Sequence[Usage] = ()

    def used(self, column: str) -> float | None:
        if not self.own or (column == "total_cost" and any(usage.total_cost is None for usage in self.own)):
            return None
        return total(self.own, column) - total(self.shared, column)


def total(usages: Iterable[Usage], column: str) -> float:
    return sum(getattr(usage, field) or 0 for usage in usages for field in SUMS[column])


def work_on(sample: Sample, model: str, declared_judges: set[str]) -> Work:
    calls = list(_calls(sample.events or ()))
    cached = any(call.cache == "read" for call, grades in calls if not grades)
    if judges := {str(call.model) for call, grades in calls if grades}:
        own = _usages(call for call, grades in calls if not grades)
        return Work(own, _usages(call for call, grades in calls if grades), judges, cached)
    by_model, in_role = sample.model_usage or {}, (sample.role_usage or {}).get(GRADER_ROLE)
    if in_role:
        return Work(list(by_model.values()), [in_role], set(), cached, [in_role])
    others = set() if calls else declared_judges - {model}
    own = [usage for name, usage in by_model.items() if name not in others]
    return Work(own, [usage for name, usage in by_model.items() if name in others], set(), cached)


def _calls(events: Iterable[Event]) -> Iterator[tuple[Event, bool]]:
    """Each call of a model, and whether a scorer made it. Older logs mark steps, where newer ones have spans."""
    scoring_spans, in_scoring_step = set(), False
    for event in events:
        if event.event == "model":
            yield event, in_scoring_step or event.role == GRADER_ROLE or str(event.span_id) in scoring_spans
        elif event.event == "span_begin" and (event.type == "scorer" or str(event.parent_id) in scoring_spans):
            scoring_spans.add(str(event.id))
        elif event.event == "step" and event.type == "scorer":
            in_scoring_step = event.action == "begin"


def _usages(calls: Iterable[Event]) -> list[Usage]:
    return [call.output.usage for call in calls if isinstance(call.output, CallOutput) and call.output.usage]


def declared_judges(spec: Spec) -> set[str]:
    """The models that the task gives its scorers, or the role of grader."""
    named = [(scorer.options or {}).get("model") for scorer in spec.scorers or ()]
    panels = [one for one in named if one] or [(spec.model_roles or {}).get(GRADER_ROLE)]
    members = [member for panel in panels for member in (panel if isinstance(panel, list) else [panel])]
    names = [member.get("model") if isinstance(member, dict) else member for member in members]
    return {name for name in names if isinstance(name, str)}
