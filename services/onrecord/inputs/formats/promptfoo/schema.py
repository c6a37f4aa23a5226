"""The fields of promptfoo's output that bear on a verdict."""

from typing import Any

import msgspec

Fields = dict[str, Any]


class Test(msgspec.Struct):
    description: str | None = None
    vars: Fields | None = None
    metadata: Fields | None = None
    options: Fields | None = None
    threshold: Any = None
    asserts: list[Fields] | None = msgspec.field(name="assert", default=None)


class Grade(msgspec.Struct, rename="camel"):
    """The result of a test, or of one of its assertions."""

    reason: Any = None
    score: Any = None
    assertion: Fields | None = None
    metadata: Fields | None = None
    named_score_weights: dict[str, float | None] | None = None
    component_results: "list[Grade | None] | None" = None

    @property
    def components(self) -> "list[Grade]":
        return [component for component in self.component_results or () if component]


class Row(msgspec.Struct, rename="camel"):
    success: bool
    score: float | None = None
    named_scores: Fields | None = None
    latency_ms: float | None = None
    cost: float | None = None
    provider: Fields | str | None = None
    prompt: Fields | None = None
    prompt_idx: int | None = None
    test_idx: int | None = None
    repeat_group_id: str | None = None
    repeat_index: int | None = None
    vars: Fields | None = None
    metadata: Fields | None = None
    test_case: Test | None = None
    response: Fields | None = None
    grading_result: Grade | None = None
    error: Any = None
    failure_reason: int | None = None


class Totals(msgspec.Struct, rename="camel"):
    """The sums that promptfoo keeps for an arm."""

    score: float | None = None
    test_pass_count: int = 0
    test_fail_count: int = 0
    test_error_count: int = 0
    named_scores: dict[str, float | None] = {}
    named_scores_count: dict[str, float | None] = {}
    named_score_weights: dict[str, float | None] = {}


class Prompt(msgspec.Struct):
    raw: Any = None
    metrics: Totals | None = None


class Stats(msgspec.Struct):
    successes: int | None = None
    failures: int = 0
    errors: int = 0
