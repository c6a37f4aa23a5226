"""Writes large synthetic harness logs, in layouts that the harnesses' own readers accept."""

import hashlib
import json
import random
import zipfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

# The arms share their random draws and so differ on few cases, which keeps the comparison about reading.
PASS_RATES = {"old": 0.60, "new": 0.61}
INSPECT_METRIC = "match"
LM_EVAL_METRIC = "exact_match"

_WORDS = [hashlib.sha256(bytes([number])).hexdigest()[: 3 + number % 6] for number in range(256)]
_PROSE = " ".join(random.Random(0).choices(_WORDS, k=200_000))


def inspect_pair(folder: Path, samples: int = 5_000, text_bytes: int = 1_000, suffix: str = ".eval") -> list[Path]:
    """The baseline's log and the challenger's. With `suffix=".json"`, a sample takes about 8 x `text_bytes`."""
    folder.mkdir(parents=True, exist_ok=True)
    for model in PASS_RATES:
        write = _write_archive if suffix == ".eval" else _write_document
        write(folder / f"{model}{suffix}", _header(model, samples), _samples(model, samples, text_bytes))
    return [folder / f"{model}{suffix}" for model in PASS_RATES]


def lm_eval_pair(folder: Path, documents: int = 25_000, tasks: int = 4, text_bytes: int = 500) -> list[Path]:
    """The baseline's output folder and the challenger's, each with `documents` for each task."""
    now = datetime.now()
    stamp = now.isoformat(timespec="microseconds").replace(":", "-")
    counts = {f"synthetic_{task}": {"original": documents, "effective": documents} for task in range(tasks)}
    for model, rate in PASS_RATES.items():
        (folder / model).mkdir(parents=True, exist_ok=True)
        results = {"results": {}, "n-samples": counts, "model_name": model, "date": now.timestamp()}
        (folder / model / f"results_{stamp}.json").write_text(json.dumps(results))
        chance = random.Random(1)
        for task in counts:
            with (folder / model / f"samples_{task}_{stamp}.jsonl").open("w") as file:
                for doc_id in range(documents):
                    print(json.dumps(_document(doc_id, text_bytes, chance.random() < rate)), file=file)
    return [folder / model for model in PASS_RATES]


def prose(number: int, size: int) -> str:
    start = number * 7919 % (len(_PROSE) - size)
    return _PROSE[start : start + size]


def _document(doc_id: int, size: int, passed: bool) -> dict[str, Any]:
    question, answer = prose(doc_id, size), prose(doc_id + 1, size)
    digest = hashlib.sha256(question.encode()).hexdigest()
    return {
        "doc_id": doc_id,
        "doc": {"question": question, "answer": "42"},
        "target": "42",
        "arguments": {"gen_args_0": {"arg_0": question, "arg_1": {"until": ["\n"], "temperature": 0.0}}},
        "resps": [[answer]],
        "filtered_resps": ["42" if passed else "41"],
        "filter": "none",
        "metrics": [LM_EVAL_METRIC],
        **dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), digest),
        LM_EVAL_METRIC: float(passed),
    }


def _header(model: str, samples: int) -> dict[str, Any]:
    about = {
        "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        "task": "synthetic",
        "dataset": {"samples": samples, "sample_ids": list(range(1, samples + 1))},
        "model": f"mockllm/{model}",
        "config": {"epochs": 1},
    }
    return {"version": 2, "status": "success", "eval": about}


def _samples(model: str, samples: int, size: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(1)
    for number in range(1, samples + 1):
        asked = {"role": "user", "content": prose(number, size)}
        answered = {"role": "assistant", "content": prose(-number, size)}
        usage = {"input_tokens": size // 4, "output_tokens": size // 4, "total_tokens": size // 2}
        output = {"model": model, "choices": [{"message": answered, "stop_reason": "stop"}], "usage": usage}
        score = {"value": "C" if chance.random() < PASS_RATES[model] else "I", "answer": "42"}
        call = {"model": model, "input": [asked], "tools": [], "tool_choice": "none", "config": {}, "output": output}
        yield {
            "id": number,
            "epoch": 1,
            "input": asked["content"],
            "target": "42",
            "messages": [asked, answered],
            "output": output,
            "scores": {INSPECT_METRIC: score},
            "metadata": {"topic": f"topic-{number % 10}"},
            "events": [{"event": "model", **call}, {"event": "info", "data": [asked["content"], answered["content"]]}],
            "model_usage": {f"mockllm/{model}": usage},
            "total_time": 1.5,
        }


def _write_archive(path: Path, header: dict[str, Any], samples: Iterator[dict[str, Any]]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
        archive.writestr("header.json", json.dumps(header))


def _write_document(path: Path, header: dict[str, Any], samples: Iterator[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.write(json.dumps(header).removesuffix("}") + ', "samples": [')
        file.writelines(("," if number else "") + json.dumps(sample) for number, sample in enumerate(samples))
        file.write("]}")
