import json
import math

import pytest


def evaluate(shell, folder, tasks, options=""):
    shell(f'lm_eval --model stub --model_args "pretrained=$OLD" --tasks {tasks} --log_samples -o {folder} {options}')
    return json.loads(next(shell.folder.glob(f"{folder}/*/results_*.json")).read_text())["results"]


def compare(shell, arguments):
    return shell(f"onrecord compare {arguments} || true")


def figure(shell, folder, options=""):
    return json.loads(compare(shell, f"{folder} {folder} --json {options}"))["primary"]["baseline"]


def test_each_aggregation_gives_lm_evals_figure_or_is_refused(shell):
    results = evaluate(shell, "all", "long,last_word,prose,phrases")
    for task, metric in [("long", "f1"), ("long", "brier_score"), ("prose", "bits_per_byte")]:
        assert figure(shell, "all", f"--metric {metric}") == pytest.approx(results[task][f"{metric},none"])
    for task, metric in [("last_word", "perplexity"), ("prose", "word_perplexity"), ("prose", "byte_perplexity")]:
        ours = math.exp(figure(shell, "all", f"--metric log_{metric}"))
        assert ours == pytest.approx(results[task][f"{metric},none"])
    for metric in ("mcc", "bleu", "chrf", "ter"):
        assert "over the whole task" in compare(shell, f"all all --metric {metric} 2>&1")


@pytest.mark.parametrize("group", ["by_size", "by_task"])
def test_group_keeps_its_weighting(shell, group):
    results = evaluate(shell, group, group)
    assert figure(shell, group) == pytest.approx(results[group]["acc,none"])


def test_predictions_alone_are_refused(shell):
    evaluate(shell, "unscored", "sums", "--predict_only")
    assert "--predict_only" in compare(shell, "unscored unscored 2>&1")
