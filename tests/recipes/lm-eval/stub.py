"""The real lm_eval command, with local tasks and a model whose skill depends on its name. Nothing is downloaded."""

import json
import random
import sys
from pathlib import Path

from lm_eval.__main__ import cli_evaluate
from lm_eval.api import metrics
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

SKILL = {"lab/old": 0.45, "lab/new": 0.85}


@register_model("stub")
class Stub(LM):
    """It is asked for sums, as in `3 + 4 =`."""

    def __init__(self, pretrained, **_):
        super().__init__()
        self.name = pretrained

    def answer(self, prompt):
        left, _, right, _ = prompt.split()[-4:]
        return int(left) + int(right) + (random.Random(self.name + prompt).random() > SKILL[self.name])

    def surprise(self, text):
        return random.Random(self.name + text).uniform(0.5, 1.5) / SKILL[self.name]

    def generate_until(self, requests):
        answers = [self.answer(request.args[0]) for request in requests]
        return [f"The answer is {answer}" if answer % 4 else f"I think that it is {answer}" for answer in answers]

    def loglikelihood(self, requests):
        pairs = [request.args for request in requests]
        chosen = [int(ending) == self.answer(prompt) for prompt, ending in pairs]
        return [
            (-self.surprise("".join(pair)) - 4 * (not best), best) for pair, best in zip(pairs, chosen, strict=True)
        ]

    def loglikelihood_rolling(self, requests):
        return [-self.surprise(request.args[0]) * len(request.args[0]) / 3 for request in requests]


def question(number):
    total = number + number * 7 % 23
    choices = [str(total), str(total + 1)][:: 1 if number % 3 else -1]
    asked = f"{number} + {total - number} ="
    return {"asked": asked, "total": str(total), "choices": choices, "label": choices.index(str(total))}


def write_tasks(folder):
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "label"}
    patterns = {"strict": r"answer is (\d+)", "flexible": r"(\d+)"}
    filters = [
        {"name": name, "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}]}
        for name, pattern in patterns.items()
    ]
    rolling = {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "{{asked}} {{total}}"}
    tasks = {
        "sums": (30, ["exact_match"], {"filter_list": filters}),
        "short": (20, ["acc", "acc_norm"], choice),
        "long": (60, ["acc", "f1", "mcc", "brier_score"], choice),
        "last_word": (40, ["perplexity", "acc"], {"output_type": "loglikelihood"}),
        "prose": (30, ["word_perplexity", "byte_perplexity", "bits_per_byte"], rolling),
        "phrases": (20, ["bleu", "chrf", "ter"], {"doc_to_target": "The answer is {{total}}"}),
    }
    folder.mkdir(exist_ok=True)
    for task, (size, names, more) in tasks.items():
        data = folder / f"{task}.jsonl"
        data.write_text("".join(json.dumps(question(number)) + "\n" for number in range(size)))
        source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}, "test_split": "test"}
        scoring = {"doc_to_text": "asked", "doc_to_target": "total", "metric_list": [{"metric": m} for m in names]}
        (folder / f"{task}.yaml").write_text(json.dumps({"task": task} | source | scoring | more))
    for group, by_size in {"by_size": True, "by_task": False}.items():
        figure = {"metric": "acc", "aggregation": "mean", "weight_by_size": by_size}
        config = {"group": group, "task": ["short", "long"], "aggregate_metric_list": [figure]}
        (folder / f"{group}.yaml").write_text(json.dumps(config))


if __name__ == "__main__":
    # The command has no option to skip its 100,000 resamples, which would take minutes.
    metrics.bootstrap_stderr = lambda *_, **__: 0.0
    write_tasks(Path("tasks"))
    sys.argv += ["--include_path", "tasks"]
    cli_evaluate()
