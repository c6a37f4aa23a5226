"""What promptfoo's output says of itself."""

import pytest

from onrecord.inputs.sheet import WantedColumns
from onrecord.inputs.tables import read_sheets
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, lines, plan, rows, upload
from tests.services.inputs.test_harnesses import result, version_3

RUBRIC = {"type": "llm-rubric"}
TWO = [result("m", "a", 0), result("m", "b", 1)]


def sheet(log):
    return read_sheets(log, WantedColumns(guessing=True))[0]


def graded(*components, success=False, weights=None, **more):
    grade = {"componentResults": components, "namedScoreWeights": weights}
    return result("m", "a", 0, success, gradingResult=grade, **more)


@pytest.mark.parametrize(
    "row",
    [
        graded({"assertion": RUBRIC, "metadata": {"graderError": True}}),
        graded({"assertion": {"type": "not-llm-rubric"}, "reason": "API error: 500"}, success=True),
        graded({"assertion": {"type": "similar"}, "reason": "API call error: timeout"}),
        graded({"componentResults": [{"assertion": RUBRIC, "reason": "Could not extract JSON from its reply"}]}),
        result("m", "a", 0, False, error="the grader threw", failureReason=2),
    ],
)
def test_graders_outage_is_a_missing_value(row):
    assert rows(both(version_3([row]), plan("success"))) == [("a", None)]
    assert sheet(version_3([row])).facts["success"].blank_because == "the grader failed"


@pytest.mark.parametrize(
    "component",
    [
        {"assertion": RUBRIC, "reason": "The answer only reports an API error"},
        {"assertion": {"type": "javascript"}, "reason": "No output"},
    ],
)
def test_failed_assertion_is_a_result(component):
    assert rows(both(version_3([graded(component, error="failed")]), plan("success"))) == [("a", 0)]


def test_cache_hit_has_a_result_and_no_latency_or_cost():
    hit = {"response": {"output": "text", "cached": True}, "cost": 0}
    log = version_3([result("m", "a", 0, **hit), result("m", "b", 1, cost=2)])
    assert rows(both(log, plan("cost + latencyMs + success"))) == [("a", None, None, 1), ("b", 2, 5, 1)]
    assert "cache" in sheet(log).facts["cost"].blank_because
    timed = version_3([graded({"assertion": {"type": "latency"}}, success=True, **hit)])
    assert rows(both(timed, plan("success"))) == [("a", None)]


@pytest.mark.parametrize(("weights", "mean", "weight"), [(None, 0.5, 2), ({"a_tone": 4}, 1, 4)])
def test_named_score_is_a_mean_over_its_assertions(weights, mean, weight):
    components = [{"assertion": {"metric": metric}} for metric in ("a_tone", "{{q}}_tone", "other")]
    log = version_3([graded(*components, weights=weights, namedScores={"a_tone": 1})])
    assert rows(both(log, plan("a_tone * namedScoreWeights.a_tone"))) == [("a", mean, weight)]


def test_headlines_are_those_of_each_prompt():
    totals = {"score": 1.5, "testPassCount": 1, "testFailCount": 1, "namedScores": {"tone": 3}}
    prompts = [{"metrics": totals | {"namedScoresCount": {"tone": 4}}}]
    facts = sheet(version_3([row | {"promptIdx": 0, "namedScores": {"tone": 1}} for row in TWO], prompts)).facts
    assert [facts[name].headlines for name in ("success", "score", "tone")] == [{"m": 0.5}, {"m": 0.75}, {"m": 0.75}]


def test_derived_metric_is_refused():
    with pytest.raises(Refused, match="totals of the whole run"):
        both(version_3(TWO, config={"derivedMetrics": [{"name": "f1"}]}), plan("f1"))


@pytest.mark.parametrize(
    "log",
    [
        upload(lines(TWO)),
        upload(TWO),
        version_3(TWO, stats={"successes": 2, "failures": 1}),
        version_3(TWO, config={"tests": [{}] * 3}),
        version_3(TWO, config={"tests": [{}] * 2}, runtimeOptions={"repeat": 2}),
        version_3(TWO, config={"tests": [{}, {"options": {"repeat": 2}}]}),
        version_3([result("m", "a", 0), result("m", "c", 2)]),
    ],
)
def test_run_that_may_be_partial_needs_a_count(log):
    with pytest.raises(Refused, match=r"evidence\.count"):
        both(log, plan("success"))
    assert len(rows(both(log, plan("success", count=2)))) == 2


def test_whole_run_vouches_for_itself():
    assert sheet(version_3(TWO, stats={"successes": 2}, config={"tests": [{}] * 2})).unvouched is None


@pytest.mark.parametrize(("label", "raw"), [("Be secret", "Be secret"), ("p.txt: Be secret", "Be secret")])
def test_prompts_text_is_no_name(label, raw):
    log = version_3([result("m", raw, 0, prompt=label), result("m", raw, 0, prompt="Be")])
    first, second = (arm.redacted_name for arm in sheet(log).logged_arms.values())
    assert first.startswith("prompt ") and "secret" not in first and second == "Be"


def test_judge_is_reported():
    row = graded({"assertion": RUBRIC}, {"assertion": RUBRIC | {"provider": {"id": "lab:strict"}}})
    row["testCase"]["options"] = {"provider": "lab:judge"}
    assert sheet(version_3([row])).logged_arms["m"].evaluator == "lab:judge, lab:strict"
