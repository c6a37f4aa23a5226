"""Cases that were not run or not measured, and the rows that later complete them."""

from datetime import UTC, datetime, timedelta

import pytest

from onrecord.inputs import gather
from onrecord_schemas.errors import Refused
from tests import support
from tests.services.inputs.lm_eval_runs import run, scored
from tests.services.inputs.support import lines, plan, upload
from tests.services.inputs.test_harnesses import as_document, inspect_header, result, sample, version_3

IDS = list(range(1, 31))
TIMEOUT = {"error": {"message": "timeout"}}
UNGRADED = {"scores": {"judge": {"value": "I", "reason": "grader_failed"}}}


def log(model, samples, ids=None, **spec):
    head = inspect_header(ids or [one["id"] for one in samples])
    head["eval"] |= {"model": model, "created": (datetime.now(UTC) + timedelta(minutes=1)).isoformat(), **spec}
    return as_document(head, samples)


def answers(ids, value="C", **more):
    return [sample(id, value) | more for id in ids]


def register(client, value="judge", evidence=None, **metric):
    client.preregister(support.plan(metrics={"score": {"value": value, **metric}}, evidence=evidence or {}))


def send(client, **arms):
    return client.run("trial", **arms)


HALF = answers(IDS[:15]) + answers(IDS[15:], "I")


@pytest.mark.parametrize("metric", [{"missing": 0}, {"value": "not error and judge", "missing": 0}])
@pytest.mark.parametrize(
    "rest",
    [[], answers(IDS[5:], **UNGRADED), answers(IDS[5:], events=[{"event": "span_begin", "type": "scorer"}], **TIMEOUT)],
)
def test_outage_in_the_baseline_is_owed_and_not_scored(client, metric, rest):
    register(client, **metric)
    first = send(client, baseline=log("old", answers(IDS[:5]) + rest, IDS), challenger=log("new", HALF))
    assert first.outcome == "INVALID" and "no number stands in" in first.checks["values"].detail
    whole = send(client, baseline=log("old", answers(IDS[5:])))
    assert (whole.outcome, whole.primary.baseline, whole.primary.n) == ("REFUTED", 1, 30)


def test_absent_case_is_no_error_of_the_system(client):
    register(client, "not error and judge")
    assert send(client, baseline=log("old", answers(IDS[:5]), IDS), challenger=log("new", HALF)).outcome == "INVALID"


def test_system_that_fails_is_scored_even_in_an_owed_row(client):
    register(client, missing=0)
    old = log("old", answers(IDS[:27]) + answers([28], **TIMEOUT), IDS)
    assert send(client, baseline=old, challenger=log("new", HALF)).checks["values"].cases == ("29", "30")
    assert send(
        client, baseline=log("old", answers([29, 30], **TIMEOUT), **judged_by(None))
    ).primary.baseline == pytest.approx(0.9)


def test_plan_may_score_them_on_purpose(client):
    register(client, missing=0, overrules=["unmeasured"])
    assert (
        send(client, baseline=log("old", answers(IDS[:15]), IDS), challenger=log("new", HALF)).primary.baseline == 0.5
    )


def marks(table, value):
    planned = plan(top={"kind": "screening", "metrics": {"score": {"value": value, "missing": 0}}})
    stored = gather(planned, arms={"baseline": table, "challenger": table}).evidence.arms["baseline"].columns
    return stored["@unmeasured"].tolist() if "@unmeasured" in stored else None


def test_promptfoo_tells_its_failures_apart():
    table = version_3(
        [
            result("m", "a", 0, False, error="429", failureReason=2, response=None),
            result("m", "b", 1, False, error="the grader threw", failureReason=2),
            result("m", "c", 2, response={"output": "text", "cached": True}),
        ]
    )
    assert (marks(table, "success"), marks(table, "latencyMs")) == ([0, 1, 0], [0, 1, 1])


def test_other_formats_mark_what_they_did_not_measure(tmp_path):
    assert marks(run(tmp_path / "m", {"sums": scored("acc", [1])}, effective=2), "acc") == [0, 1]
    report = {"total_instances": 3, "resolved_ids": ["a"], "error_ids": ["b"], "incomplete_ids": ["c"]}
    assert marks(upload(report), "resolved") == [0, 0, 1]
    judged = [
        {"question_id": n, "model": "m", "judge": ["j", "p"], "score": score, "turn": 1, "judgment": "", "tstamp": 1}
        for n, score in [(1, 5), (2, -1)]
    ]
    assert marks(upload(lines(judged)), "score") == [0, 1]
    assert marks(upload("id,score\na,1\nb,\n"), "score") is None


def judged_by(model, **options):
    return {"scorers": [{"name": "judge", "options": {"model": model, **options}}]}


@pytest.mark.parametrize(
    ("owed", "difference"),
    [
        (lambda: log("giant", answers(IDS[:3]), **judged_by("strict")), "its model is 'giant'"),
        (lambda: log("new", answers(IDS[:3]), **judged_by("lax")), "judged by 'lax'"),
        (lambda: log("new", answers(IDS[:3]), **judged_by("strict", partial_credit=True)), "task_scoring"),
        (lambda: log("new", answers(IDS[:3], input="easy"), **judged_by("strict")), "other questions"),
    ],
)
def test_owed_rows_are_held_to_the_run_that_they_complete(client, owed, difference):
    register(client)
    strict = judged_by("strict")
    send(client, baseline=log("old", HALF, **strict), challenger=log("new", answers(IDS[3:]), IDS, **strict))
    with pytest.raises(Refused, match=difference):
        send(client, challenger=owed())
    assert send(client, challenger=log("new", answers(IDS[:3]), **strict)).outcome == "CONFIRMED"


def test_one_arms_owed_rows_pass_the_plans_filter(client):
    register(client, evidence={"where": "epoch == 1"})
    send(client, baseline=log("old", HALF), challenger=log("new", answers(IDS[3:]), IDS))
    assert send(client, challenger=log("new", answers(IDS[:3]))).outcome == "CONFIRMED"


def test_debt_vouches_for_a_file_of_known_cases_only(client):
    def tests(numbers, arms=("old", "new"), **more):
        return [result(arm, f"q{n}", n, arm == "new", **more) for n in numbers for arm in arms]

    register(client, "success")
    whole = tests(range(28)) + tests([28, 29], error="429", failureReason=2, response=None)
    first = upload({"evalId": "e", "results": {"version": 3, "results": whole, "stats": {}}})
    assert client.run("trial", first).outcome == "INVALID"
    with pytest.raises(Refused, match="nothing shows that the run finished"):
        client.run("trial", upload(lines(tests([28, 29, 30]))))
    assert client.run("trial", upload(lines(tests([28, 29])))).outcome == "CONFIRMED"
