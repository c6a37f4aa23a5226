import math

import pytest
from pytest import approx

from onrecord.inputs import Upload, gather
from onrecord.inputs.sheet import WantedColumns
from onrecord.inputs.tables import read_sheets
from onrecord_schemas.errors import Refused
from tests.services.inputs.lm_eval_runs import STAMP, document, run, scored
from tests.services.inputs.support import both, plan, rows


def test_cases_are_keyed_by_task(tmp_path):
    for model in ("old", "new"):
        run(tmp_path / model, {"maps": [document(0, 1.0)], "sums": [document(0, 0.0), document(1, float("inf"))]})
    gathered = gather(plan("acc * doc.level", segment="task"), tmp_path)
    assert rows(gathered) == [("maps/0", "maps", 1, 2), ("sums/0", "sums", 0, 2), ("sums/1", "sums", None, 2)]
    assert [(s.model, s.created.timestamp()) for s in gathered.sources] == [("old", 1e9)] * 2 + [("new", 1e9)] * 2


def test_filter_must_be_chosen(tmp_path):
    folder = run(tmp_path / "m", {"sums": [document(0, 0, "strict"), document(0, 1, "loose")]})
    with pytest.raises(Refused, match="'strict', 'loose'"):
        both(folder, plan("acc"))
    assert rows(both(folder, plan("acc", where="filter == 'loose'"))) == [("sums/0", 1)]


def test_run_must_be_chosen(tmp_path):
    run(tmp_path / "m", {"sums": [document(0, 1)]}, stamp="2026-03-02T10-00-00.000001")
    folder = run(tmp_path / "m", {"sums": [document(0, 0)]})
    with pytest.raises(Refused, match="two runs"):
        both(folder, plan("acc"))
    assert rows(both(folder / f"results_{STAMP}.json", plan("acc"))) == [("sums/0", 0)]


@pytest.mark.parametrize("change", [{"doc_hash": "other"}, {"filter": "other"}])
def test_arms_must_answer_the_same_questions(tmp_path, change):
    run(tmp_path / "old", {"sums": [document(0, 1)]})
    run(tmp_path / "new", {"sums": [document(0, 1, **change)]})
    with pytest.raises(Refused, match=f"same questions: {next(iter(change))}.*'sums/0'"):
        gather(plan("acc"), tmp_path)


def test_run_is_checked_against_its_results(tmp_path):
    folder = run(tmp_path / "m", {"sums": [document(1, 1)], "maps": [document(0, 1), document(1, 0)]}, effective=2)
    assert rows(both(folder, plan("acc", where="filter == 'none'")))[2:] == [("sums/0", None), ("sums/1", 1)]
    (folder / f"samples_maps_{STAMP}.jsonl").unlink()
    with pytest.raises(Refused, match="no samples file for 'maps'"):
        both(folder, plan("acc"))


def test_upload_reads_no_sibling(tmp_path):
    samples = run(tmp_path / "m", {"sums": [document(0, 1)]}) / f"samples_sums_{STAMP}.jsonl"
    assert both(samples, plan("acc")).sources[0].model == "m"
    assert both(Upload(str(samples), samples.read_bytes()), plan("acc", count=1)).sources[0].model is None


def test_file_that_ends_within_its_last_filter(tmp_path):
    folder = run(tmp_path / "m", {"sums": [document(0, 0, "strict"), document(1, 0, "strict"), document(0, 1, "lax")]})
    assert rows(both(folder, plan("acc", where="filter == 'lax'"))) == [("sums/0", 1), ("sums/1", None)]
    assert rows(both(folder, plan("acc", where="filter == 'strict'"))) == [("sums/0", 0), ("sums/1", 0)]


def test_tasks_with_different_metrics(tmp_path):
    folder = run(tmp_path / "m", {"maps": [document(0, 1)], "sums": [{"doc_id": 0, "metrics": ["f1"], "f1": 0.5}]})
    metrics = {"score": {"value": "acc", "where": "task == 'maps'"}, "f1": {"value": "f1", "where": "task == 'sums'"}}
    gathered = both(folder, plan(top={"metrics": metrics}))
    assert rows(gathered) == [("maps/0", 1, None, "maps"), ("sums/0", None, 0.5, "sums")]
    with pytest.raises(Refused, match="no column 'acc'"):
        both(folder, plan("acc"))


def sheet_of(table):
    [sheet] = read_sheets(table, WantedColumns(guessing=True))
    return sheet


def one_metric(folder, metric, values, aggregation=None, figure=None, **declared):
    entry = {"metric": metric, **declared} | ({"aggregation": aggregation} if aggregation else {})
    results = {"sums": {f"{metric},none": figure}}
    return run(folder, {"sums": scored(metric, values)}, configs={"sums": {"metric_list": [entry]}}, results=results)


@pytest.mark.parametrize(
    ("metric", "values", "aggregation", "figure", "column", "ours"),
    [
        ("perplexity", [-1.0, -3.0], None, math.exp(2), "log_perplexity", 2),
        ("word_perplexity", [[-2.0, 1], [-10.0, 3]], None, math.exp(3), "log_word_perplexity", 3),
        ("surprise", [[-2.0, 1], [-10.0, 3]], "weighted_perplexity", math.exp(3), "log_surprise", 3),
        ("bits_per_byte", [[-2.0, 1], [-10.0, 3]], None, 3 / math.log(2), "bits_per_byte", 3 / math.log(2)),
        ("f1", [[1, 1], [1, 0], [0, 0], [0, 1]], None, 0.5, "f1", 0.5),
        ("f1", [0.25, 0.75], "mean", 0.5, "f1", 0.5),
        ("brier_score", [[0, "[0.5 0.5]"], [1, "[0. 1.]"]], None, 0.25, "brier_score", 0.25),
        ("followed", [[True, False, True], [True]], "def flatten(items): ...", 0.75, "followed", 0.75),
        ("overlap", [1, 4.5], "def average(items): ...", 2.75, "overlap", 2.75),
    ],
)
def test_aggregation_gives_the_tools_figure(tmp_path, metric, values, aggregation, figure, column, ours):
    sheet = sheet_of(one_metric(tmp_path / "m", metric, values, aggregation, figure))
    facts = sheet.facts[column]
    divisor = sum(sheet.columns[facts.per].to_pylist()) if facts.per else sheet.rows
    assert sheet.score_columns == [column]
    assert (sum(sheet.columns[column].to_pylist()) / divisor, facts.headlines["m"]) == approx((ours, ours))


@pytest.mark.parametrize(
    ("metric", "values", "aggregation", "message"),
    [
        ("perplexity", [-1.0, -3.0], "perplexity", "log_perplexity"),
        ("bleu", [["a b", "a c"]], None, "whole task"),
        ("mcc", [[1, 1], [0, 1]], "matthews_corrcoef", "whole task"),
        ("overlap", [1, 4], "def harmonic(items): ...", "whole task"),
        ("bypass", [None], "bypass", "predict_only"),
        ("length", [1, 2, 9], "median", 'summary = "median"'),
    ],
)
def test_mean_of_what_the_tool_does_not_average_is_refused(tmp_path, metric, values, aggregation, message):
    with pytest.raises(Refused, match=message):
        both(one_metric(tmp_path / "m", metric, values, aggregation, 1.6), plan(metric))


def test_direction_is_the_logs(tmp_path):
    folder = run(tmp_path / "m", {"sums": scored("slips", [1, 2])}, higher_is_better={"sums": {"slips": False}})
    with pytest.raises(Refused, match="lower is better"):
        both(folder, plan("slips"))


def test_mean_log_likelihood_is_better_when_higher(tmp_path):
    folder = one_metric(tmp_path / "m", "perplexity", [-1.0, -3.0], "mean", -2.0, higher_is_better=False)
    assert sheet_of(folder).facts["perplexity"].higher_is_better


def test_samples_alone_need_a_count(tmp_path):
    samples = run(tmp_path / "m", {"sums": scored("acc", [1, 0])}) / f"samples_sums_{STAMP}.jsonl"
    alone = Upload(samples.name, samples.read_bytes())
    assert "results file" in sheet_of(alone).unvouched
    assert sheet_of(samples).unvouched is None
    assert len(rows(both(alone, plan("acc", count=2)))) == 2


def test_samples_file_that_was_cut_vouches_for_nothing(tmp_path):
    samples = run(tmp_path / "m", {"sums": scored("acc", [1, 0])}, effective=5) / f"samples_sums_{STAMP}.jsonl"
    assert "2 of the 5" in read_sheets(samples, WantedColumns(["acc"]))[0].unvouched


def test_limit_is_noted(tmp_path):
    counts = {"n-samples": {"sums": {"original": 90, "effective": 1}}}
    assert "1 of the task's 90" in sheet_of(run(tmp_path / "m", {"sums": scored("acc", [1])}, **counts)).notes[0]


@pytest.mark.parametrize("image", ["<PIL.Image.Image image mode=RGB size=8x8 at 0x7F{}>", "ab" * 32])
def test_image_tasks_are_compared_by_their_documents(tmp_path, image):
    def arm(name, address, question):
        doc = {"image": image.format(address), "question": question}
        return run(tmp_path / name, {"look": [document(0, 1, doc_hash=address) | {"doc": doc}]})

    old, same, other = arm("old", "A0", "What?"), arm("new", "B8", "What?"), arm("other", "A0", "Who?")
    assert len(rows(gather(plan("acc"), arms={"baseline": old, "challenger": same}))) == 1
    with pytest.raises(Refused, match="same questions"):
        gather(plan("acc", ("old", "other")), arms={"baseline": old, "challenger": other})


@pytest.mark.parametrize(
    ("arguments", "model"),
    [("pretrained=m,revision=step9", "m@step9"), ({"pretrained": "m", "revision": "main"}, "m"), ({"seed": 1}, None)],
)
def test_model_has_its_revision_and_no_made_up_name(tmp_path, arguments, model):
    folder = run(tmp_path / "m", {"sums": scored("acc", [1])}, config={"model_args": arguments})
    assert both(folder, plan("acc")).sources[0].model == model


def two_runs(folder, old, new):
    run(folder / "old", {"sums": scored("acc", [1])}, **old)
    run(folder / "new", {"sums": scored("acc", [1])}, **new)
    return folder


@pytest.mark.parametrize(
    ("setting", "old", "new"),
    [
        ("num_fewshot", {"n-shot": {"sums": 0}}, {"n-shot": {"sums": 5}}),
        ("task_version", {"versions": {"sums": 1.0}}, {"versions": {"sums": 2.0}}),
        ("system_instruction", {}, {"system_instruction_sha": "abc"}),
        ("gen_kwargs", {}, {"configs": {"sums": {"generation_kwargs": {"temperature": 1}}}}),
        ("task_scoring", *({"configs": {"sums": {"metric_list": [{"ignore_case": flag}]}}} for flag in (False, True))),
    ],
)
def test_arms_are_run_alike_unless_the_plan_says_not(tmp_path, setting, old, new):
    folder = two_runs(tmp_path, old, new)
    with pytest.raises(Refused, match=f'change = ."{setting}"'):
        gather(plan("acc"), folder)
    for meant in (plan("acc", top={"change": [setting]}), plan("acc", arms=({}, {"identity": {setting: "other"}}))):
        assert len(rows(gather(meant, folder))) == 1


def test_stated_number_of_shots_is_checked(tmp_path):
    folder = two_runs(tmp_path, *[{"n-shot": {"sums": 0}}] * 2)
    with pytest.raises(Refused, match="num_fewshot is 5, but its log says 0"):
        gather(plan("acc", arms=({}, {"identity": {"num_fewshot": "5"}})), folder)


def test_arms_may_not_share_a_response_cache(tmp_path):
    with pytest.raises(Refused, match="same cache"):
        gather(plan("acc"), two_runs(tmp_path, *[{"config": {"use_cache": "answers"}}] * 2))
