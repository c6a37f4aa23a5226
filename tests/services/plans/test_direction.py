"""Which way a guessed plan faces. All data is synthetic."""

import pytest
from click.testing import CliRunner

from onrecord.cli.inputs import init
from onrecord.plans import load_plan
from onrecord.plans.guessing import Hints, infer_plan
from onrecord_schemas.errors import Refused
from tests.services.inputs.lm_eval_runs import run, scored


def direction(folder, column, *options):
    (folder / "old.csv").write_text(f"id,{column}\na,0\nb,1\n")
    arguments = [str(folder / "old.csv"), "--output", str(folder / "plan.toml"), *options]
    CliRunner().invoke(init, arguments, catch_exceptions=False)
    return load_plan(folder / "plan.toml").primary.direction


@pytest.mark.parametrize("column", ["latency", "latencyMs", "cost_usd", "Loss", "error_rate", "p95 latency (s)", "WER"])
def test_lower_is_better_for_a_fault(tmp_path, column):
    assert direction(tmp_path, column) == -1


@pytest.mark.parametrize("column", ["score", "is_correct", "pass@1", "f1", "exact_match", "rougeL"])
def test_higher_is_better_for_a_gain(tmp_path, column):
    assert direction(tmp_path, column) == 1


@pytest.mark.parametrize("column", ["error_free", "toxicity_score", "tokens_per_second", "seconds", "slop", "遅延"])
def test_any_other_name_is_asked_about(tmp_path, column):
    with pytest.raises(Refused, match="which way"):
        direction(tmp_path, column)
    assert direction(tmp_path, column, "--higher-is-better") == 1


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
