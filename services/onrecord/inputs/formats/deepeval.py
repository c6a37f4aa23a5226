"""A DeepEval test run: test_run_*.json, or the copy of the latest one that it keeps in .deepeval."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from onrecord.inputs import jsontext
from onrecord.inputs.facts import ColumnFacts
from onrecord.inputs.files import File
from onrecord.inputs.records import Record, fingerprint, from_log, name_model, to_array, transcript
from onrecord.inputs.sheet import FAILED, ID, OUTPUT, PROMPT, REPEAT, SCORABLE, Confidence, Sheet, WantedColumns, fold
from onrecord_schemas.errors import Refused

UNMEASURED = "a metric errored or was skipped"
QUESTION, THRESHOLDS, STRICT = "question_hash", "thresholds", "strict_metrics"
# The name of a case that was given none. It changes when the cases are shuffled, or only some are run again.
_POSITION = re.compile(r"(conversational_)?test_case_\d+")
_COSTS = ("completion_time", "token_cost", "input_token_count", "output_token_count")


class _Metric(msgspec.Struct, rename="camel"):
    name: str = "expectations"
    score: float | None = None
    threshold: float | None = None
    success: bool | None = None
    strict_mode: bool | None = None
    flaky: bool = False
    evaluation_model: str | None = None
    error: str | None = None

    @property
    def measured(self) -> bool:
        return self.error is None and self.score is not None


class _Span(msgspec.Struct, rename="camel"):
    name: str | None = None
    metrics_data: list[_Metric] | None = None


class _Case(msgspec.Struct, rename="camel"):
    name: str
    success: bool | None = None
    metrics_data: list[_Metric] | None = None
    expectations_data: _Metric | None = None
    trace: dict[str, Any] | None = None
    order: float | None = None
    input: Any = None
    expected_output: Any = None
    scenario: Any = None
    expected_outcome: Any = None
    turns: list[dict[str, Any]] = []
    actual_output: Any = None
    tags: list[str] | None = None
    flaky: bool = False
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None
    completion_time: float | None = None
    token_cost: float | None = None
    input_token_count: float | None = None
    output_token_count: float | None = None


_TEXTS: dict[str, Callable[[_Case], object]] = {
    PROMPT: lambda case: case.input or case.scenario,
    OUTPUT: lambda case: case.actual_output or transcript(case.turns),
    "input": lambda case: case.input,
    "expected_output": lambda case: case.expected_output,
}


class _Scores(msgspec.Struct):
    metric: str
    scores: list[float] = []


class _Summary(msgspec.Struct, rename="camel"):
    test_file: str | None = None
    test_passed: int | None = None
    test_failed: int = 0
    metrics_scores: list[_Scores] = []
    hyperparameters: dict[str, Any] | None = None


@dataclass
class _Seen:
    """What one metric's results have shown of it."""

    scored: int = 0
    higher_is_better: set[bool] = field(default_factory=set)

    def add(self, metric: _Metric) -> None:
        """Bias, toxicity and others have changed direction between versions, so only their verdicts can tell it."""
        self.scored += metric.measured
        if metric.score is None or metric.threshold is None or metric.success is None:
            return
        if metric.measured and metric.score != metric.threshold:
            self.higher_is_better.add(metric.success == (metric.score > metric.threshold))


def recognise(file: File) -> Confidence:
    if not file.opening.startswith("{"):
        return Confidence.NONE
    is_latest = re.match(r'\{\s*"testRun(Data|Link)"', file.opening)
    marks = ("metricsData", "conversationalTestCases")
    is_run = jsontext.has_keys(file, "testCases", "name", "success") and any(jsontext.has_keys(file, m) for m in marks)
    return Confidence.HARNESS if (is_latest or is_run) and not jsontext.is_lines(file) else Confidence.NONE


def logs(path: Path) -> list[Path]:
    return list(path.glob("test_run_????????_??????*.json"))


def read(file: File, wanted: WantedColumns) -> Sheet:
    run = _Run(wanted)
    # A case can pass for a lower threshold, or for a metric that was skipped, which leaves no other trace.
    compared = [QUESTION, STRICT, *([THRESHOLDS] if "success" in wanted or "passed" in wanted else [])]
    with jsontext.document(file) as cursor:
        sheet = from_log("deepeval", run.records(cursor), wanted.also_under("metrics"), always=compared)
        cursor.finish()
    if "testRunLink" in run.others:
        raise Refused("it holds only a link to the run; set DEEPEVAL_RESULTS_FOLDER, and give that folder")
    if not sheet.rows:
        return sheet
    summary = jsontext.typed(run.others, _Summary, "its summary")
    shares_questions = _number_cases(sheet)
    sheet.facts = {
        name: replace(facts, cluster=QUESTION) if shares_questions else facts for name, facts in _facts(run, summary)
    }
    sheet.lift("metrics")
    sheet.score_columns, sheet.question_columns = ["success"], compared
    sheet.unvouched = _unvouched(run, summary)
    _describe_arm(sheet, run, summary)
    with suppress(ValueError, OverflowError):
        sheet.created = datetime.strptime(file.name[:24], "test_run_%Y%m%d_%H%M%S").astimezone(UTC)
    return sheet


class _Run:
    def __init__(self, wanted: WantedColumns) -> None:
        self._texts = [name for name in _TEXTS if wanted.asks_for(name)]
        self.others: dict[str, Any] = {}
        self.metrics: dict[str, _Seen] = defaultdict(_Seen)
        self.judges: set[str] = set()
        self.cases = self.decided = 0
        self.last_order = 0.0

    def records(self, cursor: jsontext.Cursor, is_wrapped: bool = False) -> Iterator[Record]:
        for key in cursor.members():
            if key == "testRunData" and not is_wrapped:
                yield from self.records(cursor, is_wrapped=True)
            elif key in ("testCases", "conversationalTestCases"):
                for item in cursor.items():
                    self.cases += 1
                    yield self._record(jsontext.typed(item, _Case, f"test case {self.cases}"))
            else:
                self.others[key] = cursor.value()

    def _record(self, case: _Case) -> Record:
        self.decided += case.success is not None
        self.last_order = max(self.last_order, case.order or 0)
        results = defaultdict(list)
        for name, metric in _metrics(case):
            results[name].append(metric)
            self.metrics[name].add(metric)
            if metric.evaluation_model:
                self.judges.add(metric.evaluation_model)
        crashed = bool(case.trace and case.trace.get("status") == "ERRORED")
        sound = {name: some for name, some in results.items() if not crashed and all(one.measured for one in some)}
        deciding = {name for name, some in results.items() if not all(one.flaky for one in some)}
        success = case.success if sound and deciding <= sound.keys() else None
        own = case.metrics_data or ()
        # The later turns of a conversation depend on the answers, and a simulated user words the first afresh.
        opening = case.scenario or next(
            (turn.get("content") for turn in case.turns if turn.get("role") == "user"), None
        )
        asked = [case.input, case.expected_output, opening, case.expected_outcome]
        question = fingerprint(asked)
        return {
            ID: question if any(asked) and _POSITION.fullmatch(case.name) else case.name,
            "name": case.name,
            FAILED: not sound,
            SCORABLE: crashed or 0 < len(sound) == len(results),
            QUESTION: question,
            THRESHOLDS: ", ".join(sorted(f"{one.name} {one.threshold}" for one in own if not one.flaky)) or None,
            STRICT: repr(sorted(one.name for one in own if one.strict_mode)) if own else None,
            "success": success,
            "error": success is None,
            "metrics": dict.fromkeys(results)
            | {name: sum(one.score or 0 for one in some) / len(some) for name, some in sound.items()},
            "passed": dict.fromkeys(results) | {name: _passed(some) for name, some in sound.items()},
            "actual_output": case.actual_output,
            "tags": ", ".join(case.tags or ()),
            "flaky": case.flaky,
            "metadata": case.metadata or case.additional_metadata or {},
            **{name: None if crashed else getattr(case, name) for name in _COSTS},
            **{name: _TEXTS[name](case) for name in self._texts},
        }


def _metrics(case: _Case) -> Iterator[tuple[str, _Metric]]:
    yield from ((metric.name, metric) for metric in (*(case.metrics_data or ()), case.expectations_data) if metric)
    for key, spans in (case.trace or {}).items():
        for span in jsontext.typed(spans or [], list[_Span], f"a trace's {key}") if key.endswith("Spans") else ():
            yield from ((f"{span.name}/{metric.name}", metric) for metric in span.metrics_data or ())


def _passed(results: list[_Metric]) -> bool | None:
    verdicts = {metric.success for metric in results}
    return None if None in verdicts else all(verdicts)


def _number_cases(sheet: Sheet) -> bool:
    """Cases take their pytest test's name, so several may share one. Says whether two cases ask the same question."""
    keys = list(zip(sheet.columns[ID].to_pylist(), sheet.columns[QUESTION].to_pylist(), strict=True))
    cases = set(keys)
    questions_of = Counter(name for name, _ in cases)
    if len(questions_of) < len(cases):
        ids = to_array([f"{name}/{question}" if questions_of[name] > 1 else name for name, question in keys])
        sheet.add({ID: ids, "id": ids})
    if len(cases) < len(keys):
        seen: Counter[tuple[str, str]] = Counter()
        turns = []
        for key in keys:
            seen[key] += 1
            turns.append(seen[key])
        sheet.add({REPEAT: to_array(turns)})
    return 1 < len({question for _, question in cases}) < len(cases)


def _facts(run: _Run, summary: _Summary) -> Iterator[tuple[str, ColumnFacts]]:
    passed = summary.test_passed or 0
    counted = passed + summary.test_failed
    rate: dict[str | None, float] = {None: passed / counted} if counted else {}
    yield "success", ColumnFacts(True, (0, 1), headlines=rate, blank_because=UNMEASURED)
    listed = {one.metric: one.scores for one in summary.metrics_scores}
    for name, seen in run.metrics.items():
        # DeepEval's list also takes in the scores of components, and leaves out those that have no threshold.
        scores = listed.get(name, [])
        mean: dict[str | None, float] = {None: sum(scores) / len(scores)} if 0 < len(scores) == seen.scored else {}
        better = next(iter(seen.higher_is_better)) if len(seen.higher_is_better) == 1 else None
        yield f"metrics.{name}", ColumnFacts(better, headlines=mean, blank_because=UNMEASURED)
        yield f"passed.{name}", ColumnFacts(True, (0, 1), blank_because=UNMEASURED)
    yield from ((name, ColumnFacts(False)) for name in _COSTS)


def _unvouched(run: _Run, summary: _Summary) -> str | None:
    if summary.test_file is not None:
        return "`deepeval test run` lists only the tests that reached their metrics, even if it stopped early"
    if summary.test_passed is None:
        return "it has no closing summary"
    if summary.test_passed + summary.test_failed != run.decided or run.last_order >= run.cases:
        return "some of its test cases were skipped or removed"
    return None


def _describe_arm(sheet: Sheet, run: _Run, summary: _Summary) -> None:
    named = (value for key, value in (summary.hyperparameters or {}).items() if fold(key) == "model")
    name_model(sheet, next(map(str, named), None))
    sheet.evaluator = ", ".join(sorted(run.judges)) or None
