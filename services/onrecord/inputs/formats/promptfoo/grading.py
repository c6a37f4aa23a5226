"""What a row's assertions say: whether they could be judged, by whom, and each named score."""

import re
from collections import Counter
from collections.abc import Iterator

from onrecord.inputs.formats.promptfoo.schema import Fields, Grade, Row, Test

MODEL_GRADED = re.compile(
    r"(not-)?(.*-rubric|model-graded-.*|factuality|g-eval|(answer|conversation)-relevance|context-.*|select-best"
    r"|trajectory:goal-success|similar.*|classifier|moderation|pi|promptfoo:redteam.*)"
)
# Not every assertion marks its grader's failure, and none did in older releases. Their reasons begin in these ways.
OUTAGE = re.compile(
    r"API (call |response )?error|No output$|Could not (extract JSON|perform remote grading)"
    r"|.{0,40} produced (a )?malformed response|(Moderation|Classification) API error|No embedding|Embedding not found"
    r"|Unknown error fetching|Rate limit|Request (failed|timed out)|Error calling|Error parsing (output|JSON)"
)
# These report a score in fixed words, so any other reason for a 0 is the grader's own error.
COMPUTED = re.compile(r"(not-)?(select-best|answer-relevance|context-(faithfulness|recall|relevance))")
COMPUTED_REASON = re.compile(r"Output (not )?selected|.{0,40}(Faithfulness|Recall|Relevance) -?\d", re.IGNORECASE)
# Code that throws has judged nothing, unless it tripped over the form of the answer.
CRASH = re.compile(r"Custom function threw error|(Python|Ruby) code execution failed|Webhook error")
MALFORMED_ANSWER = re.compile(r"JSON|Cannot read propert|KeyError|IndexError|ValueError|AssertionError")
TIMED = ("latency", "cost", "not-latency", "not-cost")


def _kind(grade: Grade) -> str:
    return str((grade.assertion or {}).get("type"))


def grader_failed(grade: Grade) -> bool:
    kind, reason = _kind(grade), str(grade.reason)
    outage = (
        (MODEL_GRADED.fullmatch(kind) and OUTAGE.match(reason))
        or (COMPUTED.fullmatch(kind) and grade.score == 0 and not COMPUTED_REASON.match(reason))
        or (CRASH.match(reason) and not MALFORMED_ANSWER.search(reason))
    )
    return bool(outage or (grade.metadata or {}).get("graderError")) or any(map(grader_failed, grade.components))


def asserts_time_or_cost(grade: Grade) -> bool:
    return any(_kind(component) in TIMED for component in grade.components)


def rated_by_hand(grade: Grade) -> bool:
    return any(_kind(component) == "human" for component in grade.components)


def judges(grade: Grade, test: Test) -> Iterator[str]:
    """Those that the configuration names. The file does not say which model promptfoo chose by default."""
    for component in grade.components:
        if MODEL_GRADED.fullmatch(_kind(component)):
            provider = (component.assertion or {}).get("provider") or (test.options or {}).get("provider")
            for key in ("text", "id"):
                provider = provider.get(key, provider) if isinstance(provider, dict) else provider
            if isinstance(provider, str):
                yield provider


def named_scores(row: Row, grade: Grade) -> tuple[Fields, Fields]:
    """Each name's mean over its assertions, and their weight. Releases that record no weight record the sum."""
    scores, weights = dict(row.named_scores or {}), dict(grade.named_score_weights or {})
    if summed := [name for name, score in scores.items() if name not in weights and isinstance(score, int | float)]:
        counts = Counter(_metric_name(component, row.vars or {}) for component in grade.components)
        for name in summed:
            weights[name] = count = counts[name] or 1
            scores[name] /= count
    return scores, weights


def _metric_name(component: Grade, variables: Fields) -> str:
    template = str((component.assertion or {}).get("metric"))
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: str(variables.get(found[1], "")), template)
