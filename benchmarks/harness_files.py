"""Writes one arm's synthetic results as each of the smaller harnesses would, with 1 kB of text where a case has any."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness_logs import prose

# Whether each case passed.
Marks = Mapping[str, bool]


class Harness(NamedTuple):
    """`files` takes the model's name, and gives each file's text or JSON value. Of several, the folder is sent."""

    score: str
    usual_cases: int
    files: Callable[[str, Marks], dict[str, Any]]

    def write(self, folder: Path, model: str, marks: Marks) -> Path:
        for name, content in (files := self.files(model, marks)).items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path if len(files) == 1 else folder


def _text(case: str) -> str:
    return prose(int(case.removeprefix("case-")), 1_000)


def _deepeval(model: str, marks: Marks) -> dict[str, Any]:
    def metric(passed: bool) -> dict[str, Any]:
        return {"name": "Correctness", "score": float(passed), "threshold": 0.5, "success": passed}

    cases = [
        {"name": case, "input": case, "actualOutput": _text(case), "success": passed, "metricsData": [metric(passed)]}
        for case, passed in marks.items()
    ]
    passes = sum(marks.values())
    return {"test_run.json": {"testCases": cases, "testPassed": passes, "testFailed": len(marks) - passes}}


def _evalplus(model: str, marks: Marks) -> dict[str, Any]:
    samples = {
        case: [{"solution": _text(case), "base_status": "pass", "plus_status": "pass" if passed else "fail"}]
        for case, passed in marks.items()
    }
    return {"eval_results.json": {"eval": samples}}


def _harbor(model: str, marks: Marks) -> dict[str, Any]:
    agent = {"name": "shell", "model_info": {"name": model}}
    trials = {
        f"{case}/result.json": {"task_name": case, "agent_info": agent, "verifier_result": {"rewards": {"reward": +ok}}}
        for case, ok in marks.items()
    }
    return trials | {"result.json": {"n_total_trials": len(marks), "stats": {"evals": {}}}}


def _helm(model: str, marks: Marks) -> dict[str, Any]:
    names = ("exact_match", *(f"statistic_{number}" for number in range(19)))

    def stats(passed: bool) -> list[dict[str, Any]]:
        return [{"name": {"name": name, "split": "test"}, "count": 1, "mean": float(passed)} for name in names]

    entries = [{"instance_id": case, "train_trial_index": 0, "stats": stats(passed)} for case, passed in marks.items()]
    return {"per_instance_stats.json": entries}


def _junit(model: str, marks: Marks) -> dict[str, Any]:
    cases = "".join(
        f'<testcase classname="evals" name="{case}">{"" if passed else f"<failure>{_text(case)}</failure>"}</testcase>'
        for case, passed in marks.items()
    )
    return {"junit.xml": f'<testsuites><testsuite name="pytest" tests="{len(marks)}">{cases}</testsuite></testsuites>'}


def _mlflow(model: str, marks: Marks) -> dict[str, Any]:
    data = [[case, _text(case), float(passed)] for case, passed in marks.items()]
    return {"eval_results_table.json": {"columns": ["inputs", "outputs", "exact_match/v1/score"], "data": data}}


def _mt_bench(model: str, marks: Marks) -> dict[str, Any]:
    judged = {"model": model, "judge": ["referee", "single-v1"], "turn": 1}
    grades = (
        {"question_id": case, **judged, "score": 4 + 5 * ok, "judgment": _text(case)} for case, ok in marks.items()
    )
    return {"single.jsonl": "".join(f"{json.dumps(grade)}\n" for grade in grades)}


def _swe_bench(model: str, marks: Marks) -> dict[str, Any]:
    resolved, others = ([case for case, passed in marks.items() if passed == wanted] for wanted in (True, False))
    return {"report.json": {"total_instances": len(marks), "resolved_ids": resolved, "unresolved_ids": others}}


def _terminal_bench(model: str, marks: Marks) -> dict[str, Any]:
    trials = [
        {"trial_name": f"{case}.1-of-1.run", "task_id": case, "instruction": _text(case), "is_resolved": passed}
        for case, passed in marks.items()
    ]
    return {"results.json": {"results": trials}}


def _trec_eval(model: str, marks: Marks) -> dict[str, Any]:
    measures = ("map", *(f"P_{depth}" for depth in range(1, 30)))
    queries = {**marks, "all": sum(marks.values()) / len(marks)}
    lines = (f"{measure:22}\t{query}\t{value:.4f}\n" for query, value in queries.items() for measure in measures)
    return {"measures.txt": "".join(lines)}


HARNESSES = {
    "DeepEval": Harness("success", 1_000, _deepeval),
    "EvalPlus": Harness("plus", 2_000, _evalplus),
    "Harbor": Harness("reward", 500, _harbor),
    "HELM": Harness("exact_match", 1_000, _helm),
    "JUnit": Harness("passed", 2_000, _junit),
    "MLflow": Harness("col('exact_match/v1/score')", 2_000, _mlflow),
    "MT-Bench": Harness("score", 1_000, _mt_bench),
    "SWE-bench": Harness("resolved", 2_000, _swe_bench),
    "Terminal-Bench": Harness("is_resolved", 500, _terminal_bench),
    "trec_eval": Harness("map", 1_000, _trec_eval),
}
