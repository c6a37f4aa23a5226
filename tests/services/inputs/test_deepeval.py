"""The reader of DeepEval's test runs. tests/recipes/deepeval holds it to what DeepEval really writes."""

import pytest

from onrecord.inputs import gather
from onrecord.inputs.sheet import REPEAT
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import plan, upload
from tests.services.inputs.test_benchmarks import read, values

ERRORED = {"name": "Tone", "threshold": 0.5, "success": False, "error": "the judge is down"}


def metric(name="Answer Relevancy", score=0.75, threshold=0.5, success=True, **more):
    return {"name": name, "score": score, "threshold": threshold, "success": success, **more}


def case(*metrics, name="a", input="q", **more):
    metrics = metrics or [metric()]
    return {"name": name, "input": input, "success": all(m["success"] for m in metrics), "metricsData": metrics, **more}


def run(*cases, **more):
    passed = sum(one["success"] for one in cases)
    return {"testCases": cases, "testPassed": passed, "testFailed": len(cases) - passed, **more}


def pair(value, old, new):
    return gather(plan(value), arms={"baseline": upload(run(old)), "challenger": upload(run(new))})


@pytest.mark.parametrize("wrap", [lambda run: run, lambda run: {"testRunData": run}])
def test_an_errored_metric_is_missing_and_so_is_the_verdict_that_it_decides(wrap):
    cases = case(metric(), ERRORED), case(metric(), ERRORED | {"flaky": True}, name="b", success=True)
    sheet = read(upload(wrap(run(*cases))))
    assert values(sheet, "success", "Answer Relevancy", "Tone", "passed.Tone") == [
        (None, 0.75, None, None),
        (True, 0.75, None, None),
    ]


def test_components_are_scored_and_their_errors_show():
    def traced(name, *metrics):
        return case(name=name, trace={"llmSpans": [{"name": "step", "metricsData": [one]} for one in metrics]})

    sheet = read(upload(run(traced("a", metric("Tone", 1), metric("Tone", 0.5)), traced("b", ERRORED))))
    assert values(sheet, "success", "step/Tone") == [(True, 0.75), (None, None)]


@pytest.mark.parametrize("score, success, higher", [(0.1, True, False), (0.1, False, True), (0.5, True, None)])
def test_the_direction_comes_from_the_verdicts(score, success, higher):
    assert read(upload(run(case(metric("Bias", score, success=success))))).facts["Bias"].higher_is_better is higher


@pytest.mark.parametrize(
    "value, other, word",
    [
        ("success", case(metric(threshold=0.1)), "thresholds"),
        ("passed.answer_relevancy", case(metric(threshold=0.1)), "thresholds"),
        ("success", case(metric(), metric("Tone")), "thresholds"),
        ("answer_relevancy", case(metric(strictMode=True)), "strict"),
        ("success", case(input="another"), "question"),
    ],
)
def test_arms_must_be_asked_and_scored_alike(value, other, word):
    with pytest.raises(Refused, match=word):
        pair(value, case(), other)


def test_a_threshold_does_not_matter_to_a_score():
    assert len(pair("answer_relevancy", case(), case(metric(threshold=0.1))).evidence.ids) == 1


def test_arms_must_have_one_judge():
    with pytest.raises(Refused, match="judge"):
        pair("success", case(metric(evaluationModel="harsh")), case(metric(evaluationModel="kind")))


def test_the_model_and_its_judge():
    sheet = read(upload(run(case(metric(evaluationModel="judge")), hyperparameters={"Model": "lab/old"})))
    assert (list(sheet.logged_arms), sheet.evaluator) == (["lab/old"], "judge")


@pytest.mark.parametrize("named", [{}, {"model": "old"}])
def test_judges_are_compared_whether_or_not_a_run_names_its_model(named):
    old = run(case(metric(evaluationModel="harsh")), hyperparameters=named)
    arms = {"baseline": upload(old), "challenger": upload(run(case(metric(evaluationModel="kind"))))}
    with pytest.raises(Refused, match="one judge"):
        gather(plan("success"), arms=arms)
    assert len(gather(plan("success", top={"evaluator": "harsh, kind"}), arms=arms).evidence.ids) == 1


def test_a_case_that_is_named_by_its_position_is_known_by_its_question():
    def ids(*questions):
        cases = (case(name=f"test_case_{at}", input=question) for at, question in enumerate(questions))
        return values(read(upload(run(*cases))), "id")

    assert ids("b") == ids("a", "b")[1:] != ids("a")


def test_a_question_that_is_asked_again_is_no_new_evidence():
    sheet = read(upload(run(case(), case(), case(input="other"), case(name="b"))))
    ids, repeats = zip(*values(sheet, "id", REPEAT), strict=True)
    assert (len(set(ids)), repeats, sheet.facts["success"].cluster) == (3, (1, 2, 1, 1), "question_hash")


@pytest.mark.parametrize(
    "content, whole",
    [
        (run(case(order=0)), True),
        (run(case(), testFile="evals"), False),
        (run(case(order=1)), False),
        (run(case(), testFailed=1), False),
        ({"testCases": [case()]}, False),
    ],
)
def test_only_a_finished_evaluate_vouches_for_itself(content, whole):
    assert (read(upload(content)).unvouched is None) == whole


@pytest.mark.parametrize(
    "content, cause",
    [({"testRunLink": "elsewhere"}, "only a link"), (run(case(), case(metric(score="high"))), "test case 2")],
)
def test_unsound_files_are_refused(content, cause):
    with pytest.raises(Refused, match=cause):
        read(upload(content))


def test_a_users_own_test_cases_are_a_plain_table():
    assert read(upload({"testCases": [{"id": "a", "success": True}]})).format == "json"
