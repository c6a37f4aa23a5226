"""A log's model, judge and questions, against the plan and the other arm."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

import onrecord
from onrecord.inputs import gather
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import plan
from tests.services.inputs.test_harnesses import as_document, inspect_header, sample


def log(model, judge=None, questions=("a", "b"), value="C", **fields):
    """An Inspect log that is newer than any plan on record."""
    ids = list(range(1, len(questions) + 1))
    head = inspect_header(ids)
    head["eval"] |= {"model": model, "created": (datetime.now(UTC) + timedelta(minutes=1)).isoformat()}
    head["eval"] |= {"model_roles": {"grader": {"model": judge}}} if judge else {}
    return as_document(head, [sample(id, value, input=text, **fields) for id, text in zip(ids, questions, strict=True)])


def read(old, new, names=("lab/old", "lab/new"), **options):
    return gather(plan("judge", names, **options), arms={"baseline": old, "challenger": new})


def pinned(model, **more):
    return {"identity": {"model": model, **more}}


FELL_BACK = {"model_fallbacks": [{"model": "new", "fallback_model": "tiny"}]}


def test_a_fallback_model_is_drift_unless_the_plan_names_it():
    logs = log("lab/old"), log("lab/new", **FELL_BACK)
    assert read(*logs).evidence.drift == {"challenger": {"fallback_model": "tiny"}}
    assert read(*logs, arms=({}, pinned("lab/new", fallback_model="tiny"))).evidence.drift == {}


@pytest.mark.parametrize(
    ("names", "arms", "model"),
    [
        (("production", "lab/planned"), ({}, {}), "lab/new"),
        (("production", "lab/planned"), ({}, {}), "lab/old"),
        (("lab/old", "planned"), ({}, {}), "lab/new"),
        (("old-prompt", "new-prompt"), (pinned("lab/old"), {}), "lab/new"),
        (("lab/old", "new-prompt"), ({}, pinned("new-prompt")), "lab/new"),
        (("lab/older", "lab/new"), ({}, {}), "lab/new"),
    ],
)
def test_a_name_that_may_mean_another_model_is_refused(names, arms, model):
    with pytest.raises(Refused, match=r"a log of the model 'lab/.*identity\.model"):
        read(log("lab/old"), log(model), names, arms=arms)


@pytest.mark.parametrize(
    ("names", "arms", "model"),
    [
        (("old-prompt", "new-prompt"), (pinned("lab/old"), {}), "lab/old"),
        (("production", "candidate"), ({}, {}), "lab/new"),
        (("production", "new"), ({}, {}), "lab/new"),
        (("lab/old", "challenger"), ({}, {}), "lab/new"),
        (("lab/old", "branch/tuned"), ({}, pinned("lab/new")), "lab/new"),
        (("lab/old", "tuned"), ({}, {"per_run": ["model"]}), "lab/new"),
        (("lab/old", "tuned"), ({}, {"preexisting": True}), "lab/new"),
    ],
)
def test_a_free_label_is_accepted(names, arms, model):
    assert read(log("lab/old"), log(model), names, arms=arms).evidence.drift == {}


@pytest.mark.parametrize("evaluator", ["lab/judge-4", "judge-4", "Rubric 2 (judge-4)", "cloud/lab/judge-4"])
def test_a_plan_names_the_judge_in_its_own_words(evaluator):
    sources = read(log("lab/old", "lab/judge-4"), log("lab/new", "lab/judge-4"), top={"evaluator": evaluator}).sources
    assert [(source.evaluator, source.support.evaluator) for source in sources] == [("lab/judge-4", "log")] * 2


@pytest.mark.parametrize("evaluator", ["judge", "judge-4-mini", "judge-4.1", "other/judge-4", "rubric 2"])
def test_another_judge_than_the_plans_is_refused(evaluator):
    with pytest.raises(Refused, match="judged by 'lab/judge-4'"):
        read(log("lab/old"), log("lab/new", "lab/judge-4"), top={"evaluator": evaluator})


def test_the_arms_have_one_judge_unless_the_plan_names_both():
    logs = log("lab/old", "lab/strict"), log("lab/new", "lab/kind")
    with pytest.raises(Refused, match="judged by 'lab/strict' and the challenger by 'lab/kind'"):
        read(*logs)
    assert len(read(*logs, top={"evaluator": "strict, kind"}).sources) == 2


@pytest.mark.parametrize(("questions", "cause"), [("xy", "of different tasks"), ("ba", "shuffled"), ("ax", "versions")])
def test_other_questions_are_refused_with_the_likely_cause(questions, cause):
    with pytest.raises(Refused, match=cause):
        read(log("lab/old"), log("lab/new", questions=questions))


def test_a_retried_log_is_as_old_as_its_oldest_result():
    sources = read(log("lab/old"), log("lab/new", started_at="2026-01-01T00:00:00+00:00")).sources
    assert sources[1].created == datetime(2026, 1, 1, tzinfo=UTC)


def test_the_arm_that_is_named_by_a_model_shares_it_only_if_the_plan_says_so():
    logs, names = (log("lab/old"), log("lab/old")), ("lab/old", "new-prompt")
    with pytest.raises(Refused, match=r"the plan's baseline; .*identity\.model"):
        read(*logs, names)
    assert read(*logs, names, arms=({}, pinned("lab/old"))).evidence.drift == {}


@pytest.mark.parametrize("changed", [range(40), [1]], ids=["all", "one outside the sample"])
def test_a_rerun_of_one_arm_on_other_questions_is_refused(client, changed):
    asked = [f"question {number}" for number in range(40)]
    client.preregister(plan("judge", ("lab/old", "lab/new")))
    [id] = [item.id for item in client.list()]
    client.run(id, baseline=log("lab/old", questions=asked), challenger=log("lab/new", questions=asked))
    other = [f"{text}, but easier" if number in changed else text for number, text in enumerate(asked)]
    with pytest.raises(Refused, match="other questions"):
        client.run(id, challenger=log("lab/new", questions=other))


def test_a_runner_who_may_not_read_evidence_can_send_a_second_log(served, name, monkeypatch):
    fields = replace(plan("judge", ("lab/old", "lab/new")), id=name)
    served.admin.preregister(replace(fields, evidence=replace(fields.evidence, suite=name)))
    monkeypatch.setenv("ONRECORD_KEY", served.admin.token("ci", ["runner"]))
    with onrecord.open(served.url) as runner:
        first = runner.run(name, baseline=log("lab/old"), challenger=log("lab/new"))
        assert runner.run(name, challenger=log("lab/new", value="I")).runs[0] == first.run


def test_a_rerun_is_held_to_the_pool_of_its_baseline_however_that_is_spelt(client):
    def run(commit, questions):
        logs = {"baseline": log("lab/old", questions=questions), "challenger": log("lab/new", questions=questions)}
        return client.run(fields.id, **logs, arm_identity={"baseline": {"commit": commit}})

    fields = plan("judge", ("lab/old", "lab/new"))
    baseline = replace(fields.arms["baseline"], per_run=("commit",))
    client.preregister(replace(fields, arms=fields.arms | {"baseline": baseline}))
    run("abcdef1", "ab")
    with pytest.raises(Refused, match="other questions"):
        run("ABCDEF1", "xy")
    assert len(run("1234567", "xy").runs) == 1
