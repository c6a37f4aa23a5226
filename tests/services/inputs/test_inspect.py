"""What an Inspect log says of itself."""

import json
from datetime import UTC, datetime

import pytest

from onrecord.inputs import gather
from onrecord.inputs.sheet import WantedColumns
from onrecord.inputs.tables import read_sheets
from onrecord.plans.guessing import infer_plan
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, plan, rows, upload
from tests.services.inputs.test_harnesses import as_deflate, as_document, inspect_header, sample

ACCURACY = {"accuracy": {"name": "accuracy", "value": 0.5}}


def header(ids=(1,), epochs=1, metrics=None, reducers=None, **spec):
    head = inspect_header(ids, epochs)
    head["eval"] |= spec | {"config": {"epochs": epochs, "epochs_reducer": reducers}}
    scores = [
        {"name": "judge", "scorer": "judge", "reducer": reducer, "metrics": metrics or ACCURACY}
        for reducer in reducers or [None]
    ]
    return head | {"results": {"scores": scores}}


def sheet(log):
    return read_sheets(log, WantedColumns(guessing=True))[0]


def pair(old, new):
    logs = [as_document(header(), [sample(1, "C", **fields)]) for fields in (old, new)]
    return gather(plan("judge"), arms=dict(zip(("baseline", "challenger"), logs, strict=True)))


def chat(system, question, id):
    return [{"role": "system", "content": system}, {"id": id, "role": "user", "content": [{"text": question}]}]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"input": "hard"}, {"input": "easy"}),
        ({"target": "4"}, {"target": "5"}),
        ({"choices": ["x", "y"]}, {"choices": ["x", "z"]}),
        ({"input": chat("s", "hard", "a")}, {"input": chat("s", "easy", "a")}),
    ],
)
def test_other_questions_do_not_pair_by_number(old, new):
    with pytest.raises(Refused, match=r"same questions.*task"):
        pair(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"messages": chat("s", "Q: q", "a")}, {"messages": chat("s", "Think. q", "b")}),
        ({"input": chat("terse", "q", "a")}, {"input": chat("wordy", "q", "b")}),
        ({"choices": ["x", "y"], "target": "A"}, {"choices": ["y", "x"], "target": "B"}),
    ],
)
def test_same_question_pairs_however_it_is_put(old, new):
    assert rows(pair(old, new), "challenger") == [("1", 1)]


def save(folder, task, task_id, value, time="10-00-00"):
    log = header(task=task) | {"samples": [sample(1, value, input=task)]}
    (folder / f"2026-03-01T{time}-00-00_{task}_{task_id * 22}.json").write_text(json.dumps(log))


def test_folder_of_tasks_names_each_case_by_its_task(tmp_path):
    save(tmp_path, "sums", "a", "C")
    assert rows(both(tmp_path, plan("judge"))) == [("1", 1)]
    save(tmp_path, "maps", "b", "I")
    assert rows(both(tmp_path, plan("judge", segment="task"))) == [("maps/1", "maps", 0), ("sums/1", "sums", 1)]


def test_retry_replaces_its_log_and_a_second_run_does_not(tmp_path):
    save(tmp_path, "sums", "a", "I")
    save(tmp_path, "sums", "a", "C", time="11-00-00")
    assert rows(both(tmp_path, plan("judge"))) == [("1", 1)]
    save(tmp_path, "sums", "b", "C", time="12-00-00")
    with pytest.raises(Refused, match="two runs"):
        both(tmp_path, plan("judge"))


def epochs(values, reducers, **more):
    samples = [sample(1, value, epoch) for epoch, value in enumerate(values, 1)]
    return upload(header([1], len(values), reducers=reducers) | {"samples": samples, **more})


@pytest.mark.parametrize(
    ("reducers", "repeats"),
    [
        (None, None),
        (["mean"], None),
        (["at_least_2"], "at-least-2-of-3"),
        (["pass_at_2", "mean"], "pass@2"),
        (["pass_k_3"], "all-of-3"),
        (["max"], "max"),
        (["min"], "all-of-3"),
        (["majority"], "at-least-2-of-3"),
    ],
)
def test_reducer_is_the_plans_repeats(reducers, repeats):
    facts = sheet(epochs("CIC", reducers)).facts["judge"]
    assert (facts.repeats, facts.refusal, facts.headlines) == (repeats, None, {"lab/small": 0.5})


@pytest.mark.parametrize(("values", "reducer"), [("CI", "my_own"), ("CP", "at_least_2")])
def test_reducer_without_a_word_is_read_from_the_reductions(values, reducer):
    reductions = [{"scorer": "judge", "reducer": reducer, "samples": [{"sample_id": 1, "value": "I"}]}]
    log = epochs(values, [reducer], reductions=reductions)
    assert sheet(log).score_columns == ["reduced.judge"]
    assert rows(both(log, plan("reduced.judge"))) == [("1", "1", 0), ("1", "2", 0)]
    with pytest.raises(Refused, match=r"reduced\.judge"):
        both(log, plan("judge"))


def scored(metrics):
    samples = [sample(id, value, metadata={"topic": "ab"[id > 1]}) for id, value in enumerate("CIIC", 1)]
    return as_document(header([1, 2, 3, 4], metrics=metrics), samples)


@pytest.mark.parametrize("metric", [{"name": "f1"}, {"name": "accuracy", "params": {"to_float": "to_float"}}])
def test_other_metric_is_refused_unless_it_is_the_mean(metric):
    assert len(rows(both(scored({"m": metric | {"value": 0.5}}), plan("judge")))) == 4
    with pytest.raises(Refused, match="not the mean"):
        both(scored({"m": metric | {"value": 0.7}}), plan("judge"))


def test_groups_and_clusters_come_from_the_metrics():
    params = {"metric": {"name": "accuracy"}, "group_key": "topic", "all": "groups"}
    metrics = {name: {"name": name, "value": value, "params": params} for name, value in (("a", 1), ("all", 0.67))}
    facts = sheet(scored(metrics | {"stderr": {"name": "stderr", "params": {"cluster": "topic"}}})).facts["judge"]
    assert (facts.equal_groups, facts.cluster) == ("metadata.topic", "metadata.topic")
    assert facts.headlines == {"lab/small": 0.67}


def test_declared_headline_is_the_guessed_metric():
    head = header([1, 2], headline_metric={"scorer": "judge"})
    samples = [sample(id, 0, scores={"style": {"value": id}, "judge": {"value": id - 1}}) for id in (1, 2)]
    guessed = infer_plan(arms=dict.fromkeys(("baseline", "challenger"), as_document(head, samples)))
    assert [metric.value for metric in guessed.metrics.values()] == ["judge"]


def call(model, tokens, **more):
    return {"event": "model", "model": model, "output": {"usage": {"input_tokens": tokens}}, **more}


IN_SPAN = [
    {"event": "span_begin", "id": "s", "type": "scorer"},
    {"event": "span_begin", "id": "t", "parent_id": "s"},
    call("lab/small", 500, span_id="t"),
]
IN_STEP = [{"event": "step", "type": "scorer", "action": "begin"}, call("lab/small", 500)]


@pytest.mark.parametrize(
    "fields",
    [
        {"model_usage": {"m": {"input_tokens": 1, "input_tokens_cache_read": 4, "input_tokens_cache_write": 5}}},
        {"model_usage": {"m": {"input_tokens": 510}}, "events": [call("lab/small", 10), *IN_SPAN]},
        {"model_usage": {"m": {"input_tokens": 510}}, "events": [call("lab/small", 10), *IN_STEP]},
        {"model_usage": {"m": {"input_tokens": 510}}, "role_usage": {"grader": {"input_tokens": 500}}},
        {"model_usage": {"m": {"input_tokens": 10}, "lab/judge": {"input_tokens": 500}}},
    ],
)
def test_input_tokens_are_all_the_models_and_none_of_the_graders(fields):
    log = as_deflate(header(scorers=[{"options": {"model": "lab/judge"}}]), [sample(1, "C", **fields)])
    assert rows(both(log, plan("input_tokens"))) == [("1", 10)]


def test_cached_answer_has_a_score_and_no_time():
    log = as_deflate(header(), [sample(1, "C", total_time=0.01, events=[call("lab/small", 10, cache="read")])])
    assert rows(both(log, plan("judge + total_time"))) == [("1", 1, None)]
    assert "cache" in sheet(log).facts["total_time"].blank_because


def test_judge_and_fallbacks_are_reported():
    fallbacks = [{"model": "small", "fallback_model": "tiny"}, {"model": "judge", "fallback_model": "deputy"}]
    head = header(model_roles={"grader": {"model": "lab/judge"}})
    arm = sheet(as_document(head, [sample(1, "C", model_fallbacks=fallbacks)])).logged_arms["lab/small"]
    assert (arm.fallback_models, arm.evaluator) == (["tiny"], "deputy, lab/judge")


@pytest.mark.parametrize("why", [{"reason": "grader_failed"}, {"explanation": "Grade not found in model output: eh"}])
def test_failed_grader_leaves_no_score(why):
    log = as_document(header([1, 2]), [sample(1, "C"), sample(2, "I", scores={"judge": {"value": "I", **why}})])
    assert rows(both(log, plan("judge"))) == [("1", 1), ("2", None)]
    assert sheet(log).facts["judge"].blank_because == "the grader failed"


@pytest.mark.parametrize(
    "fields", [{"started_at": "2026-01-01T00:00:00Z"}, {"events": [{"timestamp": "2026-01-01T00:00:00Z"}]}]
)
def test_log_is_as_old_as_its_oldest_sample(fields):
    log = as_deflate(header([1, 2]), [sample(1, "C", started_at="2026-04-01T00:00:00Z"), sample(2, "C", **fields)])
    assert sheet(log).created == datetime(2026, 1, 1, tzinfo=UTC)


def test_limits_edits_and_skipped_samples_are_noted():
    head = header(dataset={"samples": 9, "sample_ids": [1, 2]})
    head["results"]["early_stopping"] = {"early_stops": [{"id": 2, "epoch": 1}]}
    edited = sample(1, "C", limit={"type": "time"}, scores={"judge": {"value": "C", "history": [{"value": "I"}]}})
    assert sheet(as_document(head, [edited])).notes == [
        "it lacks 1 of the samples that it lists",
        "a limit stopped 1 of its samples, which were scored as they stood",
        "scores were edited after the run in 1 of its samples",
        "early stopping skipped some of its samples",
        "it ran 2 of the 9 samples in its dataset",
    ]


@pytest.mark.parametrize(("total", "vouched"), [(1, True), (2, False)])
def test_log_without_a_list_is_held_to_its_count(total, vouched):
    log = as_document(inspect_header(None) | {"results": {"total_samples": total}}, [sample(1, "C")])
    assert (sheet(log).unvouched is None) == vouched
