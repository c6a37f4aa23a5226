"""The readers of Terminal-Bench, Harbor, SWE-bench, MT-Bench, EvalPlus, HELM and trec_eval. All data is synthetic."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from onrecord.inputs import gather
from onrecord.inputs.sheet import ARM, ID, REPEAT, WantedColumns
from onrecord.inputs.tables import read_sheets
from onrecord_schemas.errors import Refused
from tests.services.inputs.support import both, lines, plan, rows, upload

EARLY, LATE = datetime(2025, 1, 2, tzinfo=UTC), datetime(2025, 3, 4, tzinfo=UTC)


def read(table):
    [sheet] = read_sheets(table, WantedColumns(guessing=True))
    return sheet


def values(sheet, *names):
    return list(zip(*(sheet.columns[name].to_pylist() for name in names), strict=True))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(content, default=datetime.isoformat))
    return folder


def pair(metric, old, new):
    return gather(plan(metric, count=2), arms={"baseline": upload(old), "challenger": upload(new)})


def attempt(task="a", number=1, of=1, resolved=True, **more):
    name = f"{task}.{number}-of-{of}.run"
    return {"id": name, "trial_name": name, "task_id": task, "is_resolved": resolved, "failure_mode": "unset", **more}


@pytest.mark.parametrize(
    "resolved, mode, value",
    [
        (False, "unset", False),
        (True, "agent_timeout", True),
        (None, "context_length_exceeded", False),
        (False, "unknown_agent_error", None),
        (None, "parse_error", None),
        (None, "unset", None),
    ],
)
def test_terminal_bench_tells_a_failure_from_a_breakdown(resolved, mode, value):
    sheet = read(upload({"results": [attempt(resolved=resolved, failure_mode=mode)]}))
    assert values(sheet, "id", "is_resolved", "error") == [("a", value, value is None)]


def test_terminal_bench_is_whole_only_by_its_metadata(tmp_path):
    results = {"results": [attempt(of=2, trial_started_at=EARLY)], "accuracy": 1.0}
    alone = read(write(tmp_path, {"results.json": results}) / "results.json")
    assert alone.unvouched
    assert values(alone, ID, REPEAT, "is_resolved") == [("a", 1, True), ("a", 2, None)]
    metadata = {"task_ids": ["a", "b"], "n_attempts": 2, "model_name": "lab/old", "start_time": LATE}
    run = read(write(tmp_path, {"run_metadata.json": metadata}))
    assert (run.rows, run.unvouched, run.created) == (4, None, EARLY)
    assert run.facts["is_resolved"].headlines == {"lab/old": 1.0}


def test_terminal_bench_agent_changes_only_if_the_plan_says_so(tmp_path):
    arms = {
        key: write(
            tmp_path / key,
            {"results.json": {"results": [attempt()]}, "run_metadata.json": {"task_ids": ["a"], "agent_name": agent}},
        )
        for key, agent in (("baseline", "shell"), ("challenger", "oracle"))
    }
    with pytest.raises(Refused, match="agent is 'shell' in the baseline"):
        gather(plan("is_resolved", ("shell", "editor")), arms=arms)
    assert len(gather(plan("is_resolved", ("shell", "oracle")), arms=arms).evidence.ids) == 1


def trial(task="a", reward=1.0, agent="shell", exception=None, **more):
    return {
        "task_name": task,
        "source": "set",
        "agent_info": {"name": agent, "model_info": {"name": "old", "provider": "lab"}},
        "verifier_result": {"rewards": {"reward": reward}},
        "exception_info": exception and {"exception_type": exception},
        **more,
    }


def job(folder, trials, total=None):
    stats = {"evals": {"shell__old__set": {"metrics": [{"mean": 0.5}]}}}
    files = {f"trial{number}/result.json": one for number, one in enumerate(trials)}
    return write(folder, files | {"result.json": {"n_total_trials": total or len(trials), "stats": stats}})


def test_harbor_job(tmp_path):
    steps = [{"agent_result": {"cost_usd": 1}}, {"agent_result": {"cost_usd": 2}}]
    regraded = trial(reward=0, started_at=LATE, agent_execution={"started_at": EARLY})
    sheet = read(job(tmp_path, [trial(step_results=steps), regraded]))
    assert values(sheet, ID, REPEAT, "reward", "cost_usd") == [("a", 1, 1, 3), ("a", 2, 0, None)]
    assert (sheet.unvouched, sheet.created, sheet.facts["reward"].headlines) == (None, EARLY, {"lab/old": 0.5})


@pytest.mark.parametrize(
    "fields, reward",
    [
        ({"exception": "AgentTimeoutError"}, 0),
        ({"exception": "RateLimitError"}, None),
        ({"exception": "AgentSafetyRefusalError", "reward_valid": True}, 0),
        ({"reward_valid": False}, None),
        ({"verifier_result": None}, None),
    ],
)
def test_harbor_reward_after_an_exception(tmp_path, fields, reward):
    assert values(read(job(tmp_path, [trial(reward=0, **fields)])), "reward") == [(reward,)]


def test_unfinished_harbor_job_owes_attempts(tmp_path):
    sheet = read(write(job(tmp_path, [trial()], total=4), {"config.json": {"n_attempts": 2}}))
    assert (values(sheet, "reward"), sheet.unvouched) == ([(1,), (None,)], "it holds 1 of the job's 4 trials")


def test_unfinished_harbor_job_owes_attempts_without_its_config(tmp_path):
    assert values(read(job(tmp_path, [trial()], total=2)), "reward") == [(1,), (None,)]


def test_harbor_agent_is_checked(tmp_path):
    arms = {key: job(tmp_path / key, [trial(agent=f"{key}'s")]) for key in ("baseline", "challenger")}
    with pytest.raises(Refused, match="agent is"):
        gather(plan("reward", ("a", "b")), arms=arms)


def test_harbor_agents_with_one_model_are_two_arms(tmp_path):
    assert values(read(job(tmp_path, [trial(), trial(agent="editor")])), ARM) == [("shell",), ("editor",)]


@pytest.mark.parametrize(
    "trials, total, message",
    [
        ([], 2, "give the job's folder"),
        ([trial(), trial()], 1, "counts 1 trials and has 2"),
        ([trial(), trial(source="other")], 2, "two datasets"),
        ([trial(reward="high")], 1, "trial0/result.json"),
    ],
)
def test_harbor_refusals(tmp_path, trials, total, message):
    with pytest.raises(Refused, match=message):
        read(job(tmp_path, trials, total))


def test_swe_bench_statuses():
    lists = {"resolved": [1], "unresolved": [2, 6], "empty_patch": [3], "error": [4], "incomplete": [5]}
    report = {f"{name}_ids": [f"an__a-b-{n}" for n in some] for name, some in (lists | {"infra_failure": [6]}).items()}
    sheet = read(upload({"total_instances": 6, **report}))
    assert values(sheet, "resolved", "repo") == [(one, "an__a-b") for one in (True, False, False, None, None, None)]
    assert (sheet.facts["resolved"].headlines, sheet.unvouched) == ({None: 1 / 6}, None)
    assert values(sheet, "cause")[3:] == [("error",), ("incomplete",), ("infra_failure",)]
    assert not any(status for [status] in values(sheet, "status")[3:])
    assert read(upload({"total_instances": 7, **report})).unvouched


@pytest.mark.parametrize("more", [{"error_ids": ["a-1"]}, {"resolved_instances": 2}, {"total_instances": 0}])
def test_swe_bench_report_that_contradicts_itself(more):
    with pytest.raises(Refused, match=r"twice|disagree"):
        read(upload({"total_instances": 2, "resolved_ids": ["a-1"], **more}))


def grade(score, model="old", question=1, turn=1, judge="referee", time=EARLY):
    fields = {"question_id": question, "model": model, "judge": [judge, f"prompt {turn}"], "turn": turn}
    return fields | {"score": score, "tstamp": time.timestamp()}


def test_mt_bench_failures_and_absent_turns_are_missing():
    sheet = read(upload(lines([grade(8), grade(-1, turn=2), grade(6, "new", time=LATE)])))
    assert set(values(sheet, ARM, REPEAT, "score")) == {
        ("old", 1, 8),
        ("old", 2, None),
        ("new", 1, 6),
        ("new", 2, None),
    }
    assert "-1" in sheet.facts["score"].blank_because
    assert [(arm.evaluator, arm.created) for arm in sheet.logged_arms.values()] == [
        ("referee", EARLY),
        ("referee", LATE),
    ]
    assert sheet.unvouched


def test_mt_bench_judgments_may_be_an_array():
    assert values(read(upload([grade(8), grade(-1, turn=2)])), "score") == [(8,), (None,)]


def test_mt_bench_own_questions_have_two_turns():
    assert values(read(upload(lines([grade(8, question=81), grade(7, question=82)]))), "score")[2:] == [(None,)] * 2


def test_mt_bench_rerun_replaces_only_a_failure():
    assert values(read(upload(lines([grade(-1), grade(-1), grade(7)]))), "score") == [(7,)]
    twice = read(upload(lines([grade(3), grade(7)])))
    assert values(twice, REPEAT, "score") == [(1, 3), (1, 7)]
    assert "more than once" in twice.notes[0]


def test_mt_bench_judges_are_not_mixed():
    with pytest.raises(Refused, match="once for each judge"):
        gather(plan(count=1), upload(lines(grade(5, model, judge=judge) for model in ("old", "new") for judge in "ab")))


def match(first, second, winners=("tie", "tie"), question=1):
    sides = {"model_1": first, "model_2": second, "g1_winner": winners[0], "g2_winner": winners[1]}
    return {"question_id": question, **sides}


def test_mt_bench_pairs():
    outcomes = [("model_1", "model_1"), ("model_1", "model_2"), ("error", "model_1")]
    sheet = read(upload(lines(match("new", "old", winners, number) for number, winners in enumerate(outcomes))))
    assert values(sheet, "score") == [(1,), (0,), (0.5,), (0.5,), (None,), (None,)]
    assert sheet.facts["score"].headlines == {"new": 0.75, "old": 0.25}


def test_plain_table_with_mt_bench_s_names_keeps_its_minus_one():
    records = [{"question_id": 1, "model": "old", "turn": 1, "score": score} for score in (-1, 0, 1)]
    assert values(read(upload(lines(records))), "score") == [(-1,), (0,), (1,)]


@pytest.mark.parametrize(
    "scores, read_as",
    [((-1, 7), [None, 7]), ((-1, -1), [None, None]), ((-1, 0, 2), [-1, 0, 2]), ((-1, 50), [-1, 50])],
)
def test_minus_one_among_grades_is_missing_in_any_table(scores, read_as):
    records = [{"question_id": at, "model": "old", "score": score} for at, score in enumerate(scores)]
    csv = "question_id,model,score\n" + "".join(f"{at},old,{score}\n" for at, score in enumerate(scores))
    for content in (lines(records), csv):
        assert [score for _, score in rows(both(upload(content), plan(id="question_id")))] == read_as


def test_mt_bench_arms_may_meet_one_opponent_in_a_file_each():
    old, new = (lines(match(model, "x", question=question) for question in (1, 2)) for model in ("old", "new"))
    assert len(pair("score", old, new).evidence.ids) == 2
    [sheet] = read_sheets(upload(old), WantedColumns(arms=["old", "new"], guessing=True))
    assert list(sheet.logged_arms) == ["old"]


@pytest.mark.parametrize("scores, scale", [((0, 7), (0, 10)), ((7, 8, 85), (1, 10)), ((50, 80), None)])
def test_mt_bench_scale(scores, scale):
    judgments = lines(grade(score, question=at) for at, score in enumerate(scores))
    assert read(upload(judgments)).facts["score"].range == scale


@pytest.mark.parametrize(
    "content",
    [
        "success rate 2026\nid,score\na,1\n",
        "recall study 2026\nid\tscore\na\t1\n",
        f"id\tlang\tscore\n{'a':22}\ten\t1\n",
        lines([{"question_id": 1, "model": "old", "turn": 1, "score": 1, "judge": ["one", "two"]}] * 2),
        {"eval": "mine", "results": [{"id": "a", "score": 1, "base_status": "pass"}]},
        {"n_total_trials": 1, "stats": {}, "results": [{"id": "a", "score": 1}]},
        {"testCases": [{"id": "a", "success": True, "metricsData": None}]},
        [{"instance_id": "a", "train_trial_index": 0, "score": 1, "stats": {"tokens": 3}}],
    ],
)
def test_plain_table_that_resembles_a_log(content):
    assert not read(upload(content)).score_columns


def samples(*statuses, **more):
    return {"eval": {"T/0": [{"base_status": base, "plus_status": plus} for base, plus in statuses]}, **more}


def test_evalplus_layouts_agree():
    base, plus = ["success", "success", "failed"], ["success", "timed out", "success"]
    older = {"eval": {"T/0": {"nfiles": 3, "base": [[one, []] for one in base], "plus": [[one, []] for one in plus]}}}
    for results in (older, samples(("pass", "pass"), ("pass", "timeout"), ("fail", "pass"))):
        sheet = read(upload(results))
        assert values(sheet, REPEAT, "base", "plus") == [(1, True, True), (2, True, False), (3, False, False)]
        assert sheet.score_columns == ["plus"]


def test_evalplus_without_the_extra_tests():
    sheet = read(upload(samples(("pass", None), date="2025-01-02 03:04")))
    assert (values(sheet, "plus"), sheet.score_columns) == ([(None,)], ["base"])
    assert sheet.created == datetime(2025, 1, 2, 3, 4).astimezone() + timedelta(minutes=1)


def test_evalplus_date_in_another_style_is_passed_over():
    assert read(upload(samples(("pass", "pass"), date="2 Jan 2025"))).created is None


def entry(stats, instance="id0", trial=0, split="test", **more):
    listed = [{"name": {"name": name, "split": split}, "count": 1, "mean": mean} for name, mean in stats.items()]
    return {"instance_id": instance, "train_trial_index": trial, "stats": listed, **more}


def test_helm_merges_metrics_and_keeps_perturbations_apart():
    typos = [entry({"exact_match": mean}, perturbation={"name": "typos", "seed": mean}) for mean in (0, 1)]
    sheet = read(
        upload([entry({"exact_match": 1}), *typos, entry({"num_bytes": 9}), entry({"exact_match": 0}, trial=1)])
    )
    assert values(sheet, REPEAT, "exact_match", "typos.exact_match", "num_bytes") == [
        (1, 1, 0.5, 9),
        (2, 0, None, None),
    ]
    assert sheet.score_columns == ["exact_match"]


def test_helm_run_folder(tmp_path):
    results = {"id0": {"success": True, "request_datetime": EARLY.timestamp()}, "id1": {"success": False}}
    run = {
        "per_instance_stats.json": [entry({"wer_score": 0.5}, instance) for instance in results],
        "run_spec.json": {"name": "talk:model=x", "scenario_spec": {"args": {"k": 1}}, "adapter_spec": {"model": "x"}},
        "stats.json": entry({"wer_score": 0.5})["stats"],
        "scenario_state.json": {"request_states": [{"instance": {"id": k}, "result": v} for k, v in results.items()]},
    }
    write(tmp_path / "talk:model=x", run)
    sheet = read(tmp_path)
    assert values(sheet, ID, "wer_score") == [("talk:k=1/id0", 0.5), ("talk:k=1/id1", None)]
    facts = sheet.facts["wer_score"]
    assert (facts.higher_is_better, facts.headlines, sheet.created) == (False, {"x": 0.5}, EARLY)
    (tmp_path / "sing:model=x").mkdir()
    with pytest.raises(Refused, match="did not finish: 'sing:model=x'"):
        read(tmp_path)


def test_helm_splits_are_not_pooled():
    splits = [entry({"exact_match": 1}), entry({"exact_match": 1}, "id1", split="valid")]
    with pytest.raises(Refused, match="split"):
        pair("exact_match", splits, splits)


QUERIES = "num_rel \t007\t3\nmap     \t007\t0.2500\nnum_rel \t8\t1\nmap     \t8\t0.7500\n"
OVERALL = "runid   \tall\tmine\nnum_q   \tall\t2\nnum_rel \tall\t4\nmap     \tall\t0.5000\ngm_map  \tall\t0.4330\n"


def test_trec_eval():
    sheet = read(upload(QUERIES + OVERALL))
    assert values(sheet, ID, "map") == [("007", 0.25), ("8", 0.75)]
    assert (sheet.facts["map"].headlines, sheet.facts["num_rel"].summary, sheet.unvouched) == ({None: 0.5}, "sum", None)
    assert read(upload(QUERIES)).unvouched
    assert "averaged over 3" in read(upload(QUERIES + OVERALL.replace("all\t2", "all\t3"))).unvouched


@pytest.mark.parametrize(
    "content, message",
    [
        (OVERALL, "with -q"),
        (QUERIES + OVERALL + QUERIES, "line 10 gives num_rel again"),
        (f"Results:\n{'map':22}\t1\t0.5000\n", "line 1 is not"),
        (QUERIES + "map\t9", "line 5 is not"),
        ([entry({"exact_match": 1}), entry({"exact_match": 0})], "record 2 scores an instance again"),
        (samples(("skipped", None)), "task 'T/0'"),
        ({"eval": {"T/0": {"nfiles": 2, "base": [["success", []]]}}}, "one result for each"),
        ({"results": [attempt(), attempt(resolved="yes")]}, "result 2"),
        ({"results": [attempt(of=999_999_999)]}, "limit"),
        (lines([grade(5), grade("good")]), "judgment 2"),
    ],
)
def test_refusal_names_the_place(content, message):
    with pytest.raises(Refused, match=message):
        read(upload(content))


@pytest.mark.parametrize(
    "metric, old, new",
    [
        ("map", QUERIES, QUERIES.replace("007\t3", "007\t4")),
        ("plus", samples(("pass", "pass"), hash="full"), samples(("pass", "pass"), hash="mini")),
        ("is_resolved", {"results": [attempt(instruction="Sort.")]}, {"results": [attempt(instruction="Sum.")]}),
        ("score", lines([grade(5), grade(5, turn=2)]), lines([grade(5, "new"), grade(5, "new", question=2)])),
        ("score", lines([grade(5), grade(5, question=2)]), lines(grade(5, "new", q, judge="kind") for q in (1, 2))),
        ("score", lines([match("old", "x"), match("y", "x")]), lines([match("new", "y"), match("x", "y")])),
    ],
)
def test_arms_must_have_faced_the_same_test(metric, old, new):
    with pytest.raises(Refused, match=r"differs|one judge"):
        pair(metric, old, new)


def test_helm_stats_alone_show_a_failed_request():
    ends = [(0, 1), (0, 0), (3, 1)]
    stats = [{"exact_match": 0, "num_completion_tokens": size, "finish_reason_unknown": end} for size, end in ends]
    entries = [entry(one, f"id{number}") for number, one in enumerate(stats)]
    sheet = read(upload([*entries, entry(stats[0], "id2", perturbation={"name": "typos"})]))
    assert values(sheet, "exact_match", "typos.exact_match", "error") == [
        (None, None, True),
        (0, None, False),
        (0, None, False),
    ]
