"""Which way a guessed plan faces, and how many cases a cost needs. All data is synthetic."""

import pytest
from click.testing import CliRunner

from onrecord.cli.inputs import init
from onrecord.inputs.fit import fit_of
from onrecord.plans import load_plan
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from onrecord_workers.progress import silent
from tests.services.inputs.lm_eval_runs import run, scored
from tests.services.inputs.support import plan, upload


def direction(folder, column, *options):
    (folder / "old.csv").write_text(f"id,{column}\na,0\nb,1\n")
    arguments = [str(folder / "old.csv"), "--output", str(folder / "plan.toml"), *options]
    CliRunner().invoke(init, arguments, catch_exceptions=False)
    return load_plan(folder / "plan.toml").primary.direction


@pytest.mark.parametrize(
    "column", [" latency", "latencyMs", "cost_usd", "Loss", "error_rate", "p95 latency (s)", "WER"]
)
def test_lower_is_better_for_a_fault(tmp_path, column):
    assert direction(tmp_path, column) == -1


@pytest.mark.parametrize("column", ["score", "is_correct", "pass@1", "f1", "rougeL", "retention_7", "grade/v1/score"])
def test_higher_is_better_for_a_gain(tmp_path, column):
    assert direction(tmp_path, column) == 1


@pytest.mark.parametrize("column", ["error_free", "toxicity_score", "tokens_per_second", "seconds", "slop", "遅延"])
def test_any_other_name_is_asked_about(tmp_path, column):
    with pytest.raises(Refused, match="which way"):
        direction(tmp_path, column)
    assert direction(tmp_path, column, "--higher-is-better") == 1


@pytest.mark.parametrize("column", ["1-accuracy", "1-error", "-loss", "!error", "errors<1", "无error", "错误_score"])
def test_a_sign_or_a_foreign_word_may_turn_a_name_round(column):
    with pytest.raises(Refused, match="which way"):
        infer_plan({"id": ["a", "b"], column: [0, 1]}, hints=Hints(metric=column), may_assume=False)


def test_an_inspect_scorer_is_taken_for_a_grade_only_if_it_marks_answers():
    def log(value):
        samples = [{"id": 1, "epoch": 1, "scores": {"combined_scorer": {"value": value}}}]
        return upload({"status": "success", "eval": {"dataset": {}}, "samples": samples})

    assert infer_plan(log("C"), may_assume=False).primary.direction == 1
    with pytest.raises(Refused, match="which way"):
        infer_plan(log(0.4), may_assume=False)


def test_columns_of_a_wide_table_may_name_a_fault():
    table = {"id": ["a", "b"], "old_latency": [1, 2], "new_latency": [3, 4]}
    names = {"baseline": "old_latency", "challenger": "new_latency"}
    with pytest.raises(Refused, match="which way is better for old_latency, new_latency"):
        infer_plan(table, hints=Hints(**names))
    assert infer_plan(table, hints=Hints(**names, lower_is_better=True)).primary.direction == -1


@pytest.mark.parametrize(("metric", "n_min"), [("latency_ms", 72), ("cost > 2", 0), ("error", 0), ("score", 0)])
def test_plan_for_unseen_costs_asks_for_enough_cases(tmp_path, metric, n_min):
    CliRunner().invoke(init, ["--metric", metric, "--output", str(tmp_path / "plan.toml")], catch_exceptions=False)
    assert load_plan(tmp_path / "plan.toml").n_min == n_min


@pytest.mark.parametrize(("values", "n_min"), [([3.5, 4.5], 72), ([0, 1], 0)])
def test_plan_that_compare_writes_asks_for_enough_cases(client, tmp_path, values, n_min):
    table = {"id": ["a", "b"], "loss": values}
    client.compare(table, table | {"loss": values[::-1]}, write_plan=tmp_path / "plan.toml")
    assert load_plan(tmp_path / "plan.toml").n_min == n_min


@pytest.mark.parametrize(
    ("options", "way"),
    [(["--metric", "1 - error"], 1), (["--metric", "error > 0.5"], -1), (["--higher-is-better"], 1)],
)
def test_expression_or_option_turns_it_round(tmp_path, options, way):
    assert direction(tmp_path, "error", *options) == way


def test_plan_with_no_file_and_contrary_options():
    assert infer_plan(hints=Hints(metric="latency")).primary.direction == -1
    with pytest.raises(Refused, match="only one"):
        infer_plan(hints=Hints(lower_is_better=True, higher_is_better=True))


def test_compare_assumes_aloud_unless_it_writes_a_plan_or_the_name_is_doubtful(client, tmp_path):
    def tables(column):
        return [{"id": ["a", "b"], column: values} for values in ([0, 1], [1, 2])]

    with pytest.raises(Refused, match="which way"):
        client.compare(*tables("slop"), write_plan=tmp_path / "plan.toml")
    with pytest.raises(Refused, match="which way"):
        client.compare(*tables("refusal"))
    client.compare(*tables("slop"), remarks=(remarks := []))
    assert remarks == ["Higher is taken to be better for slop; if it is not, add --lower-is-better."]


def test_option_is_for_the_tasks_whose_logs_do_not_say(tmp_path):
    logs = run(tmp_path, {"maps": scored("acc", [1, 0]), "slips": scored("slipped", [0, 1])})
    with pytest.raises(Refused, match="which way is better for slipped"):
        infer_plan(logs, may_assume=False)
    guessed = infer_plan(logs, hints=Hints(lower_is_better=True), may_assume=False)
    assert guessed.metrics["score"].value == "acc if task == 'maps' else 1 - slipped"


@pytest.mark.parametrize(
    ("cases", "cost", "warned"),
    [(30, {}, True), (72, {}, False), (30, {"range": [0, 9]}, False), (30, {"value": "cost > 2"}, False)],
)
def test_check_warns_of_a_cost_guardrail_on_few_cases(cases, cost, warned):
    metrics = {"score": {"value": "score"}, "cost": {"value": "cost"} | cost}
    guarded = plan(top={"metrics": metrics, "guardrails": {"cheap": {"metric": "cost", "at_most": 0.5}}})
    table = [{"id": f"q{n}", "score": n % 2, "cost": 1 + n % 3} for n in range(cases)]
    fit = fit_of(guarded, None, {"baseline": table, "challenger": table}, None, silent)
    assert any("rare high cost" in warning for warning in fit.warnings) == warned


@pytest.mark.parametrize("challenger", ["new", "Candidate", "challenger"])
def test_an_arm_that_is_called_the_challenger_is_not_taken_for_the_baseline(challenger):
    table = [{"id": f"q{n}", "arm": arm, "score": n} for arm in (challenger, "v1") for n in (0, 1)]
    assert infer_plan(table).arms["challenger"].name == challenger
