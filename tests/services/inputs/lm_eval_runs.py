"""Synthetic output folders of lm-evaluation-harness."""

import json

from tests.services.inputs.support import lines

STAMP = "2026-03-01T10-00-00.000001"


def document(doc_id, acc, filter="none", doc_hash=None):
    return scored("acc", [acc], filter)[0] | {"doc_id": doc_id, "doc_hash": doc_hash or f"h{doc_id}"}


def scored(metric, values, filter="none"):
    return [
        {"doc_id": n, "doc": {"level": 2}, "filter": filter, "metrics": [metric], "doc_hash": f"h{n}", metric: value}
        for n, value in enumerate(values)
    ]


def run(folder, tasks, stamp=STAMP, effective=None, **more):
    folder.mkdir(exist_ok=True)
    counts = {task: {"effective": effective or len({d["doc_id"] for d in docs})} for task, docs in tasks.items()}
    results = {"model_name": folder.name, "date": 1e9, "n-samples": counts, "results": {"stderr": float("nan")}}
    (folder / f"results_{stamp}.json").write_text(json.dumps(results | more))
    for task, documents in tasks.items():
        (folder / f"samples_{task}_{stamp}.jsonl").write_text(lines(documents))
    return folder
