"""Which of the plan's claims about a run were checked, which were only declared, and which nothing reported."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from onrecord.render.context import VerdictContext
from onrecord.render.report import Block, Code, Items, Paragraph, Table, Tag, Text, Tone, joined, spans
from onrecord.render.wording import moment
from onrecord_schemas.plan import Arm
from onrecord_schemas.record.commands import Backing, Source
from onrecord_schemas.views import Verdict

Status = Literal["contradicted", "not recorded", "not checked", "declared", "checked"]
Shown = TypeVar("Shown")

# Weakest first. An arm of several files has the status of the weakest.
_TONES: dict[Status, Tone] = {
    "contradicted": "bad",
    "not recorded": "plain",
    "not checked": "open",
    "declared": "open",
    "checked": "good",
}


class _Finding(NamedTuple):
    status: Status
    why: Text


_NOT_RECORDED = _Finding("not recorded", "The run's entry does not say.")
_BACKED: dict[Backing | None, _Finding] = {
    "log": _Finding("checked", "The plan and the log agree."),
    "runner": _Finding("declared", "The runner stated it, and no log bears it out."),
    "contradicted": _Finding("contradicted", "The run reports a value that is not the plan's."),
    None: _Finding("not checked", "The plan states it, and the run did not report it."),
}


def what_was_checked(context: VerdictContext) -> Iterator[Block]:
    rows = [
        (topic, arms or "all", status if context.blind else Tag(status, _TONES[status]), why)
        for topic, (status, why), arms in _grouped(context, lambda finding: finding)
    ]
    yield Table("What bears out the plan's account of this run", ("What", "Arm", "Status", "Why"), rows, (), ["Arm"])
    if rows:
        yield Paragraph(" ".join(_fine_print(context.verdict)), aside=True)
    yield Items(file_notes(context.verdict))


def summary_lines(context: VerdictContext) -> list[str]:
    subjects: dict[Status, list[str]] = {status: [] for status in reversed(_TONES)}
    for topic, status, arms in _grouped(context, lambda finding: finding.status):
        subjects[status].append(f"{topic} ({arms})" if arms else topic)
    return [f"{status.capitalize()}: {', '.join(some)}." for status, some in subjects.items() if some]


def file_notes(verdict: Verdict) -> list[str]:
    return list(dict.fromkeys(f"{source.name}: {note}" for source in verdict.sources for note in source.notes))


def _fine_print(verdict: Verdict) -> Iterator[str]:
    yield "A log is taken at its word: the ledger holds its hash, and cannot tell whether it was edited."
    if len(verdict.runs) > 1:
        yield f"This covers run {verdict.run} alone. Each earlier run in the pool has a memo of its own."


def _grouped(context: VerdictContext, shown: Callable[[_Finding], Shown]) -> Iterator[tuple[str, Shown, str]]:
    """Each topic, what is shown of it, and the arms of which that holds; they are not named if it holds of all."""
    files = {key: [source for source in context.verdict.sources if source.arm == key] for key in context.plan.arms}
    files = {key: sources for key, sources in files.items() if sources}
    topics: dict[str, dict[Shown, list[str]]] = {}
    for key, sources in files.items():
        for topic, finding in _findings(context, context.plan.arms[key], sources):
            topics.setdefault(topic, {}).setdefault(shown(finding), []).append(key)
    for topic, groups in topics.items():
        yield from ((topic, one, ", ".join(keys) if len(keys) < len(files) else "") for one, keys in groups.items())


def _findings(context: VerdictContext, arm: Arm, sources: Sequence[Source]) -> Iterator[tuple[str, _Finding]]:
    def weakest(find: Callable[[Source], _Finding]) -> _Finding:
        return min(map(find, sources), key=lambda finding: list(_TONES).index(finding.status))

    yield "age", _age(arm, sources)
    yield "completeness", _counted(context) or weakest(_completeness)
    if context.plan.design == "paired":
        yield "questions", weakest(_questions)
    yield "evaluator", weakest(lambda source: _evaluator(context, source))
    logged = ["model" for source in sources if source.model]
    reported = [key for source in sources if source.support for key in source.support.identity]
    if not (keys := dict.fromkeys([*logged, *arm.identity, *arm.per_run, *reported])):
        yield "identity", _Finding("not checked", "Only the arm's name says what was run.")
    for key in keys:
        yield key, weakest(partial(_identity, arm, key))


def _age(arm: Arm, sources: Sequence[Source]) -> _Finding:
    dates = [source.created for source in sources if source.created]
    dated = f"The log dates the results from {moment(min(dates).astimezone(UTC))}" if dates else ""
    if arm.preexisting:
        return _Finding("declared", f"The plan allows results older than itself.{dated and f' {dated}.'}")
    if len(dates) < len(sources):
        return _Finding("not checked", "The file has no date, so the results are taken to be newer than the rule.")
    if any(source.support and source.support.cached for source in sources):
        return _Finding("not checked", "Some answers came from the harness's cache, and may be older than the rule.")
    return _Finding("checked", f"{dated}, after the rule was first registered or last eased.")


def _counted(context: VerdictContext) -> _Finding | None:
    """What the verdict's own checks found, if the plan says how many cases there should be."""
    plan, checks = context.plan, context.verdict.checks
    measures = {
        "cases": plan.evidence.manifest and "case list",
        "count": plan.evidence.count is not None and "count",
        "horizon": plan.horizon_cases and "horizon",
    }
    made = {measure: checks[name].passed for name, measure in measures.items() if measure and name in checks}
    if failed := [measure for measure, passed in made.items() if not passed]:
        return _Finding("contradicted", f"The cases do not fit the plan's {' and '.join(failed)}.")
    if made:
        return _Finding("checked", f"The cases fit the plan's {' and '.join(made)}.")
    return None


def _completeness(source: Source) -> _Finding:
    if source.support is None:
        return _NOT_RECORDED
    return {
        "log": _Finding("checked", "The log accounts for every case of the run."),
        "plain-table": _Finding("not checked", "A plain table is taken as whole."),
        "unknown": _Finding("not checked", "Nothing shows that the run finished."),
    }[source.support.completeness]


def _questions(source: Source) -> _Finding:
    if source.support is None:
        return _NOT_RECORDED
    if columns := source.support.questions:
        return _Finding("checked", ("Each case has the same ", *joined(map(Code, columns)), " in every arm."))
    return _Finding("not checked", "The cases are paired by their ids alone.")


def _evaluator(context: VerdictContext, source: Source) -> _Finding:
    if context.plan.evaluator:
        return _naming(source.evaluator, _BACKED[source.support.evaluator]) if source.support else _NOT_RECORDED
    if not source.evaluator:
        return _Finding("not checked", "The plan names none.")
    sources = context.verdict.sources
    if len({one.arm for one in sources if one.arm}) > 1 and all(one.evaluator for one in sources if one.arm):
        return _naming(source.evaluator, _Finding("checked", "The plan names none, and the arms' logs agree."))
    return _naming(source.evaluator, _Finding("not checked", "Neither the plan nor every other arm names one."))


def _identity(arm: Arm, key: str, source: Source) -> _Finding:
    if source.support is None:
        finding = _BACKED["runner"] if key in arm.per_run and key != "model" else _NOT_RECORDED
    elif key in arm.identity or key in source.support.identity:
        finding = _BACKED[source.support.identity.get(key)]
    else:
        finding = _Finding("not checked", "The plan names no model, and the arm's name is only a label.")
    return _naming(source.model if key == "model" else None, finding)


def _naming(logged: str | None, finding: _Finding) -> _Finding:
    return _Finding(finding.status, ("The log names ", Code(logged), ". ", *spans(finding.why))) if logged else finding
