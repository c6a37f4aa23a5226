"""Logs that look alike, though they were scored otherwise or stopped early."""

import gzip
import json

import pytest

from onrecord.inputs import gather
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from tests.services.inputs.lm_eval_runs import STAMP, run, scored
from tests.services.inputs.support import both, plan, rows, upload
from tests.services.inputs.test_harnesses import as_document, result, sample, version_3
from tests.services.inputs.test_inspect import epochs, header, save, sheet
from tests.services.inputs.test_promptfoo import TWO, graded


def pair(old, new, of):
    return gather(of, arms={"baseline": old, "challenger": new})


def scorer(**options):
    return {"scorers": [{"name": "judge", "options": options}]}


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        (scorer(location="exact"), scorer(location="any"), "task_scoring"),
        ({"task_version": 0}, {"task_version": 3}, "task_version"),
    ],
)
def test_inspect_arms_are_scored_alike_unless_the_plan_says_so(old, new, key):
    logs = [as_document(header(**spec), [sample(1, "C")]) for spec in (old, new)]
    with pytest.raises(Refused, match=key):
        pair(*logs, plan("judge"))
    assert rows(pair(*logs, plan("judge", top={"change": [key]}))) == [("1", 1)]
    assert rows(pair(*logs, infer_plan(arms={"baseline": logs[0], "challenger": logs[1]}))) == [("1", 1)]


def reductions(reducer):
    return [{"scorer": "judge", "reducer": reducer, "samples": [{"sample_id": 1, "value": 1}]}]


def test_reduced_scores_need_one_reducer():
    logs = [epochs("CI", [name], reductions=reductions(name)) for name in ("at_least_2", "max")]
    with pytest.raises(Refused, match="epochs_reducer"):
        pair(*logs, plan("reduced.judge"))


def test_score_has_its_facts_under_its_path_too():
    with pytest.raises(Refused, match="at-least-2-of-2"):
        both(epochs("CI", ["at_least_2"]), plan("scores.judge.value == 'C'"))
    ungraded = sample(1, "I") | {"scores": {"judge": {"value": "I", "reason": "grader_failed"}}}
    log = as_document(header([1, 2]), [ungraded, sample(2, "C")])
    assert rows(both(log, plan("scores.judge.value == 'C'"))) == [("1", None), ("2", "C")]


@pytest.mark.parametrize("metric", ["latencyMs", "latencyMs / 1000"])
def test_guessed_plan_wants_less_of_an_expense(metric):
    assert infer_plan(version_3(TWO), hints=Hints(metric)).primary.at_most == 0


def test_one_task_of_a_suite_keeps_its_ids(tmp_path):
    save(tmp_path, "sums", "a", "C")
    assert rows(both(tmp_path, plan("judge", segment="task"))) == [("sums/1", "sums", 1)]
    own = as_document(header(), [sample(1, "C", metadata={"task": "mine"})])
    assert rows(both(own, plan("judge", segment="task"))) == [("1", "mine", 1)]


@pytest.mark.parametrize("other", ["at_least_2", "mean"])
def test_suite_keeps_each_tasks_reducer(tmp_path, other):
    for task, reducer in [("a", "at_least_2"), ("b", other)]:
        log = header([1], 2, reducers=[reducer], task=task) | {"reductions": reductions(reducer)}
        log["samples"] = [sample(1, "C", 1), sample(1, "I", 2)]
        (tmp_path / f"2026-03-01T10-00-00-00-00_{task}_{task * 22}.json").write_text(json.dumps(log))
    guessed = infer_plan(arms={"baseline": tmp_path, "challenger": tmp_path})
    metric = guessed.metrics[guessed.primary.metric]
    assert "reduced.judge" in metric.value if other == "mean" else metric.repeats == "at-least-2-of-2"
    assert len(rows(both(tmp_path, guessed))) == 4


def test_one_task_of_a_suite_needs_no_other_tasks_score(tmp_path):
    folder = run(tmp_path / "m", {"sums": scored("acc", [1])})
    assert rows(both(folder, plan("acc if task == 'sums' else f1"))) == [("sums/0", 1, None, "sums")]
    with pytest.raises(Refused, match="no column 'f1'"):
        both(folder, plan("f1 if task == 'sums' else acc"))


def test_two_judges_are_noted_though_the_plan_names_both():
    logs = [as_document(header(**scorer(model=judge)), [sample(1, "C")]) for judge in ("strict", "kind")]
    assert "another judge" in pair(*logs, plan("judge", top={"evaluator": "strict, kind"})).sources[1].notes[0]


def test_compressed_results_file_is_read(tmp_path):
    folder = run(tmp_path / "m", {"sums": scored("mae", [1.5, 2])}, higher_is_better={"sums": {"mae": False}})
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    for table in (folder, folder / f"results_{STAMP}.json.gz"):
        assert infer_plan(table).primary.at_most == 0


@pytest.mark.parametrize("key", ["doc_to_target", "process_results"])
def test_lm_eval_arms_share_their_targets_and_scoring(tmp_path, key):
    runs = [run(tmp_path / arm, {"t": scored("acc", [1])}, configs={"t": {key: arm}}) for arm in ("old", "new")]
    with pytest.raises(Refused, match="task_scoring"):
        pair(*runs, plan("acc"))


def test_folder_of_two_models_takes_the_older_as_baseline(tmp_path):
    for model, date in [("zeta", 1e9), ("alpha", 2e9)]:
        run(tmp_path / model, {"t": scored("acc", [1, 0])}, date=date)
    assert infer_plan(tmp_path).arms["baseline"].name == "zeta"


@pytest.mark.parametrize(
    ("config", "is_whole"),
    [
        ({"tests": [{"vars": {"q": ["a", "b", "c"]}}]}, False),
        ({"tests": [{"vars": {"q": ["a", "b"]}}]}, True),
        ({"tests": [{}, {}], "defaultTest": {"vars": {"q": ["a", "b"]}}}, False),
        ({"tests": [{"vars": {"q": ["a", "b"]}, "options": {"disableVarExpansion": True}}] * 2}, True),
        ({"scenarios": [{"config": [{}, {}], "tests": [{}, {}]}]}, False),
        ({"scenarios": [{"config": [{}, {}], "tests": [{}]}]}, True),
        ({"tests": "file://tests.csv"}, False),
        ({"tests": ["file://tests.csv"]}, False),
    ],
)
def test_promptfoo_counts_the_tests_that_its_configuration_expands_to(config, is_whole):
    assert (sheet(version_3(TWO, config=config)).unvouched is None) == is_whole


@pytest.mark.parametrize(
    ("kind", "reason", "value"),
    [
        ("select-best", "503", None),
        ("select-best", "Output not selected: the shortest", 0),
        ("context-faithfulness", "503", None),
        ("context-faithfulness", "Faithfulness 0.00 is < 0.5", 0),
        ("javascript", "Custom function threw error: judge 503", None),
        ("javascript", "Custom function threw error: 'x' is not valid JSON", 0),
        ("python", "Python code execution failed: ConnectionError", None),
    ],
)
def test_assertion_that_broke_down_has_judged_nothing(kind, reason, value):
    log = version_3([graded({"assertion": {"type": kind}, "reason": reason, "score": 0})])
    assert rows(both(log, plan("success"))) == [("a", value)]


def test_promptfoo_arms_face_the_same_assertions():
    tests = [{"description": "a", "assert": [{"type": kind, "value": "7"}]} for kind in ("equals", "contains")]
    with pytest.raises(Refused, match="assertions_hash differs"):
        pair(*(version_3([result("m", "a", 0, testCase=test)]) for test in tests), plan("success"))


def test_label_backs_no_model_and_a_cache_no_age():
    hit = {"provider": {"id": "lab:big", "label": "new"}, "response": {"output": "text", "cached": True}}
    old, new = gather(plan("success"), version_3([result("old", "a", 0), result("new", "a", 0) | hit])).sources
    assert (old.support.identity, new.support.identity, new.support.cached) == ({"model": "log"}, {}, True)


def test_model_that_was_never_called_is_noted():
    log = upload(header() | {"samples": [sample(1, "C", model_usage={"lab/giant": {}})]})
    assert "never called" in " ".join(sheet(log).notes)
