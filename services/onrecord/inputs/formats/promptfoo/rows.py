"""Turns promptfoo's results into records, and keeps what they say of the whole run."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from onrecord.inputs.formats.promptfoo import grading
from onrecord.inputs.formats.promptfoo.names import Arm, Case, arm_of, case_of, checks_of, quotes
from onrecord.inputs.formats.promptfoo.schema import Fields, Grade, Row, Test
from onrecord.inputs.jsontext import typed
from onrecord.inputs.sheet import FAILED, OUTPUT, PROMPT, SCORABLE, WantedColumns

# The `failureReason` of a row that could not be answered or graded.
ERROR = 2
RESULTS, SPENDING = ("success", "score"), ("latencyMs", "latency_ms", "cost")
# Why a row has no result.
PROVIDER, GRADER, TIMED_CACHE = "the provider failed", "the grader failed", "an assertion timed or priced a cache hit"
NOTES = {
    PROVIDER: "a provider error left {:,} of its rows without a result",
    GRADER: "a grader's error left {:,} of its rows without a result",
    "cached": "promptfoo's cache answered {:,} of its rows, so those answers are older than the file",
    "rated": "someone rated {:,} of its rows by hand after the run",
}


class Rows:
    def __init__(self, wanted: WantedColumns) -> None:
        self._wanted = wanted
        self.counts: Counter[str | None] = Counter()
        self.arms: list[Arm] = []
        self.cases: list[Case] = []
        self.test_indices: set[int] = set()
        self.unlabelled: set[Arm] = set()
        self.judges: defaultdict[Arm, set[str]] = defaultdict(set)
        # The weights that each named score has in some row.
        self.weights: defaultdict[str, set[float | None]] = defaultdict(set)
        self._checks: defaultdict[Case, set[str]] = defaultdict(set)
        self._turns: list[tuple[int | None, int]] = []
        self._groups: dict[Hashable, Case] = {}

    def record(self, fields: Any) -> Fields:
        row = typed(fields, Row, f"result {len(self.arms) + 1}")
        test, response, grade = row.test_case or Test(), row.response or {}, row.grading_result or Grade()
        self._place(row, test)
        cached = bool(response.get("cached"))
        failure = _failure(row, grade, cached)
        self.counts[failure] += 1
        self.counts["cached"] += cached
        metadata = (test.metadata or {}) | (row.metadata or {})
        record: Fields = {"metadata": metadata, "error": bool(failure), FAILED: bool(failure)}
        record[SCORABLE] = failure == PROVIDER or not (failure or cached)
        if not self._wanted.guessing:
            record |= {"vars": row.vars, "description": test.description}
        if self._wanted.asks_for(PROMPT):
            record[PROMPT] = (row.prompt or {}).get("raw")
        scores, weights = grading.named_scores(row, grade)
        if self._wanted.asks_for(OUTPUT):
            record["output"] = response.get("output")
        if failure:
            return dict.fromkeys(scores) | record | dict.fromkeys((*RESULTS, "latencyMs", "cost"))
        self.counts["rated"] += grading.rated_by_hand(grade)
        self.judges[self.arms[-1]].update(grading.judges(grade, test))
        for name in scores:
            self.weights[name].add(weights.get(name))
        latency, cost = (None, None) if cached else (row.latency_ms, row.cost)
        record = scores | record | {"success": row.success, "score": row.score, "latencyMs": latency, "cost": cost}
        record["tokenUsage"] = response.get("tokenUsage")
        if not self._wanted.guessing:
            record |= {"namedScores": scores, "namedScoreWeights": weights}
            record |= {"latency_ms": latency, "output": response.get("output")}
        return record

    def _place(self, row: Row, test: Test) -> None:
        arm, case = arm_of(row), case_of(test, row)
        group = row.test_idx if row.repeat_group_id is None else row.repeat_group_id
        self.arms.append(arm)
        self.cases.append(case if group is None else self._groups.setdefault(group, case))
        if test.asserts is not None:
            self._checks[self.cases[-1]].add(checks_of(test))
        self._turns.append((row.repeat_index, len(self._turns) if row.test_idx is None else row.test_idx))
        if row.test_idx is not None:
            self.test_indices.add(row.test_idx)
        if quotes(arm.prompt, (row.prompt or {}).get("raw")):
            self.unlabelled.add(arm)

    def checks(self) -> list[str | None]:
        """For each row, what its test asserts."""
        by_case = {case: " ".join(sorted(some)) for case, some in self._checks.items()}
        return [by_case.get(case) for case in self.cases]

    def repeats(self) -> list[int]:
        """Older versions mark a repeat only by a new `testIdx`. A row that was written twice keeps one number."""
        turns = defaultdict(set)
        for arm, case, (_, turn) in zip(self.arms, self.cases, self._turns, strict=True):
            turns[arm, case].add(turn)
        ranks = {(*key, turn): rank for key, some in turns.items() for rank, turn in enumerate(sorted(some))}
        rows = zip(self.arms, self.cases, self._turns, strict=True)
        return [1 + (ranks[arm, case, turn] if stated is None else stated) for arm, case, (stated, turn) in rows]

    def notes(self) -> Iterator[str]:
        yield from (note.format(self.counts[kind]) for kind, note in NOTES.items() if self.counts[kind])
        if any(len(weights) > 1 and name in self._wanted for name, weights in self.weights.items()):
            yield "promptfoo's figure for a named score weighs each test by its assertions; here tests weigh the same"


def _failure(row: Row, grade: Grade, cached: bool) -> str | None:
    # `error` is set for a failed assertion too. Older versions differ only in the lack of an answer.
    answered = (row.response or {}).get("output") is not None and not (row.response or {}).get("error")
    if row.failure_reason == ERROR or (row.error and row.grading_result is None and not answered):
        return GRADER if answered else PROVIDER
    if grading.grader_failed(grade):
        return GRADER
    return TIMED_CACHE if cached and grading.asserts_time_or_cost(grade) else None
