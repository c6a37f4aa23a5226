import io
import json
import struct
import zipfile
import zlib
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from benchmarks.harness_logs import inspect_pair, lm_eval_pair
from onrecord.inputs import gather
from onrecord.plans.guessing import infer_plan, render_plan
from onrecord_schemas.errors import Refused
from onrecord_workers.evidence import encode
from tests.services.inputs.support import both, lines, plan, rows, upload

STAMP = "2026-03-01T10-00-00.000001"


def sample(id, value, epoch=1, **more):
    return {"id": id, "epoch": epoch, "input": "secret", "scores": {"judge": {"value": value}}, **more}


def inspect_header(ids, epochs=1, status="success"):
    about = {"created": "2026-03-01T10:00:00+01:00", "model": "lab/small", "config": {"epochs": epochs}}
    return {"version": 2, "status": status, "eval": about | {"dataset": {"sample_ids": ids}}}


def as_document(header, samples):
    return upload(header | {"samples": samples})


def members(header, samples):
    return [*((f"samples/{s['id']}_epoch_{s['epoch']}.json", s) for s in samples), ("header.json", header)]


def as_deflate(header, samples):
    return as_archive(header, samples, zipfile.ZIP_DEFLATED)


def as_archive(header, samples, compression):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members(header, samples):
            archive.writestr(name, json.dumps(content))
    return upload(buffer.getvalue())


def as_zstandard(header, samples):
    """Each member in two frames, as Inspect writes large ones. zipfile cannot, so its directory is altered."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members(header, samples):
            data = json.dumps(content).encode()
            archive.writestr(name, b"".join(pa.compress(part, "zstd", asbytes=True) for part in (data[:9], data[9:])))
            info = archive.getinfo(name)
            info.compress_type, info.file_size, info.CRC = 93, len(data), zlib.crc32(data)
    return upload(buffer.getvalue())


@pytest.mark.parametrize("form", [as_document, as_deflate, as_zstandard])
def test_inspect_scores_errors_and_absent_samples(form):
    values = ["C", "I", "P", "N", True, "no", 0.25, float("nan")]
    samples = [sample(id, value) for id, value in enumerate(values)] + [sample(8, "C", error={"message": "429"})]
    gathered = both(form(inspect_header(list(range(10)), status="cancelled"), samples), plan("judge"))
    assert [score for _, score in rows(gathered)] == [1, 0, 0.5, 0, 1, 0, 0.25, None, None, None]
    source = gathered.sources[0]
    assert (source.model, source.created) == ("lab/small", datetime(2026, 3, 1, 9, tzinfo=UTC))
    assert b"secret" not in encode(gathered.evidence)
    assert source.notes == (
        "the run was cancelled",
        "an error or invalidation left 1 of its samples without a result",
        "it lacks 1 of the samples that it lists",
    )


def test_inspect_epochs_are_repeats():
    log = as_document(inspect_header(["a"], epochs=3), [sample("a", "C"), sample("a", "I", epoch=2)])
    assert rows(both(log, plan("judge"))) == [("a", "1", 1), ("a", "2", 0), ("a", "3", None)]


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("judge.right", 1),
        ("judge.right == 'C'", "C"),
        ("metadata.level", 3),
        ("level", 3),
        ("output_tokens", 12),
        ("truncated", 1),
        ("total_time", 1.5),
    ],
)
def test_inspect_columns(value, stored):
    usage = {"a": {"output_tokens": 5}, "b": {"output_tokens": 7}}
    output = {"choices": [{"stop_reason": "max_tokens"}]}
    one = sample("a", {"right": "C"}, metadata={"level": 3}, model_usage=usage, output=output, total_time=1.5)
    assert rows(both(as_deflate(inspect_header(["a"]), [one]), plan(value))) == [("a", stored)]


def test_inspect_metadata_never_stands_in_for_a_failed_score():
    samples = [sample(1, "I", metadata={"judge": 1}), sample(2, "C", metadata={"judge": 1}, error={"message": "x"})]
    assert rows(both(as_document(inspect_header([1, 2]), samples), plan("judge"))) == [("1", 0), ("2", None)]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (as_document(inspect_header([1]), [sample(1, "maybe")]), "sample 1, epoch 1.*'maybe' is not a number"),
        (as_document(inspect_header([1], status="error"), []), "no samples"),
        (as_document(inspect_header(None, status="cancelled"), [sample(1, "C")]), "did not finish"),
        (upload(as_deflate(inspect_header([1]), [sample(1, "C")]).data[:-30]), "damaged"),
        (as_archive(inspect_header([1]), [sample(1, "C")], zipfile.ZIP_BZIP2), "again with Deflate"),
        (as_archive(inspect_header([1]), [sample(1, "C")], zipfile.ZIP_LZMA), "again with Deflate"),
    ],
)
def test_inspect_refusals(log, message):
    with pytest.raises(Refused, match=message):
        both(log, plan("judge"))


def test_inspect_checksum_is_checked():
    data = as_zstandard(inspect_header([1]), [sample(1, "C")]).data
    checksum = struct.pack("<I", zlib.crc32(json.dumps(sample(1, "C")).encode()))
    with pytest.raises(Refused, match="checksum"):
        both(upload(data.replace(checksum, b"0000")), plan("judge"))


@pytest.mark.parametrize("form", [as_deflate, as_zstandard])
def test_inspect_member_that_understates_its_size_is_refused(form):
    long = sample(1, "C", events=" " * 2**20)
    size = struct.pack("<I", len(json.dumps(long)))
    with pytest.raises(Refused, match=r"damaged|cannot be read"):
        both(upload(form(inspect_header([1]), [long]).data.replace(size, struct.pack("<I", 100))), plan("judge"))


def test_other_model_than_the_plans_is_drift():
    pinned = plan("judge", arms=({"identity": {"model": "lab/small"}}, {"identity": {"model": "lab/large"}}))
    gathered = both(as_document(inspect_header([1]), [sample(1, "C")]), pinned)
    assert gathered.evidence.drift == {"challenger": {"model": "lab/small"}}


def document(doc_id, acc, filter="none", doc_hash=None):
    hashed = doc_hash or f"h{doc_id}"
    return {"doc_id": doc_id, "doc": {"level": 2}, "filter": filter, "metrics": ["acc"], "doc_hash": hashed, "acc": acc}


def run(folder, tasks, stamp=STAMP, effective=None):
    folder.mkdir(exist_ok=True)
    counts = {task: {"effective": effective or len({d["doc_id"] for d in docs})} for task, docs in tasks.items()}
    results = {"model_name": folder.name, "date": 1e9, "n-samples": counts, "results": {"stderr": float("nan")}}
    (folder / f"results_{stamp}.json").write_text(json.dumps(results))
    for task, documents in tasks.items():
        (folder / f"samples_{task}_{stamp}.jsonl").write_text(lines(documents))
    return folder


def result(provider, question, test, success=True, prompt="Answer {{q}}", **more):
    return {
        "provider": {"id": f"lab:{provider}", "label": provider},
        "prompt": {"raw": question, "label": prompt},
        "testIdx": test,
        "vars": {"q": question},
        "testCase": {"description": question, "vars": {"q": question}},
        "response": {"output": "text"},
        "success": success,
        "latencyMs": 5,
        **more,
    }


def version_3(results, prompts=(), stats=None, **more):
    summary = {"version": 3, "timestamp": "2026-03-01T10:00:00Z", "prompts": prompts, "results": results}
    return upload({"evalId": "e", "results": summary | {"stats": stats or {}}, **more})


RESULTS = [
    result("old", "sums", 1, False, error="Expected 4", failureReason=1),
    result("old", "sums", 0),
    result("new", "sums", 0, False, error="429", failureReason=2, response={"error": "429"}),
    result("new", "sums", 1, False, error="timeout", response=None),
]


@pytest.mark.parametrize(
    "form", [version_3, upload, lambda r: upload({"version": 2, "results": r}), lambda r: upload(lines(r))]
)
def test_promptfoo_repeats_and_errors(form):
    gathered = gather(plan("success", count=1), form(RESULTS))
    assert rows(gathered) == [("sums", "1", 1), ("sums", "2", 0)]
    assert rows(gathered, "challenger") == [("sums", "1", None), ("sums", "2", None)]
    assert [source.model for source in gathered.sources] == ["lab:old", "lab:new"]


def test_promptfoo_version_1_pairs_by_vars_and_prompt():
    cells = [("a", 1, True), ("a", 2, False), ("b", 2, True), ("b", 1, False)]
    results = [{"prompt": {"raw": "x", "display": p}, "vars": {"q": q}, "success": ok} for p, q, ok in cells]
    gathered = gather(plan("success + q", ("a", "b"), count=2), upload({"version": 1, "results": results}))
    assert [row[:2] for row in rows(gathered)] == [row[:2] for row in rows(gathered, "challenger")]
    assert sorted(row[1:] for row in rows(gathered, "challenger")) == [(1, 0), (2, 1)]


def test_promptfoo_arm_must_be_one_provider_and_prompt():
    log = version_3([result(name, "sums", 0, prompt=prompt) for name in ("old", "new") for prompt in ("p", "q")])
    with pytest.raises(Refused, match="'old / p', 'old / q'"):
        gather(plan("success"), log)
    assert gather(plan("success", ("old / p", "new / q")), log).sources[0].left_out == 2


def test_benchmark_logs_are_readable(tmp_path):
    pairs = [inspect_pair(tmp_path, 20), inspect_pair(tmp_path, 20, suffix=".json"), lm_eval_pair(tmp_path, 5)]
    for value, (old, new) in zip(("match", "match", "exact_match"), pairs, strict=True):
        assert len(rows(gather(plan(value), arms={"baseline": old, "challenger": new}))) == 20


def test_notes_quote_nothing_from_the_file():
    log = as_document(inspect_header([1], status="secret"), [sample(1, "C")])
    assert both(log, plan("judge")).sources[0].notes == ("the run did not finish",)


@pytest.mark.parametrize(("model", "drifts"), [("small", False), ("other/small", True), ("smal", True)])
def test_plan_may_leave_out_the_provider_of_a_model(model, drifts):
    pinned = plan("judge", arms=({"identity": {"model": model}}, {}))
    assert bool(both(as_document(inspect_header([1]), [sample(1, "C")]), pinned).evidence.drift) == drifts


@pytest.fixture(params=["lm-eval", "errored", "absent", "promptfoo"])
def incomplete(request, tmp_path):
    """A log of two cases, with the text `said` in one and no result for the other."""
    errored = [sample(2, "C", error={"message": "429"})] if request.param == "errored" else []
    failed = result("m", "b", 1, False, failureReason=2)
    return {
        "lm-eval": run(tmp_path / "m", {"sums": [document(0, 1) | {"said": "fine", "score": 1}]}, effective=2),
        "promptfoo": version_3([result("m", "a", 0, score=1, namedScores={"said": "fine"}), failed]),
    }.get(request.param) or as_document(
        inspect_header([1, 2]), [sample(1, 1, scores={"said": {"value": "fine"}, "score": {"value": 1}}), *errored]
    )


@pytest.mark.parametrize("metric", [{"value": "said != ''"}, {"value": "score", "where": "said != ''"}])
def test_failed_case_is_never_read_as_blank_text(incomplete, metric):
    with pytest.raises(Refused, match=r"errored or is absent, and metrics\.score"):
        both(incomplete, plan(top={"metrics": {"score": metric}}))


def test_failed_case_stays_to_make_the_run_invalid(incomplete):
    guarded = {
        "metrics": {"score": {"value": "score"}, "silent": {"value": "said == ''"}},
        "guardrails": {"speaks": {"metric": "silent", "at_most": 0.1}},
    }
    for of in (plan(top=guarded), plan(where="said != ''")):
        assert {row[-1] for row in rows(both(incomplete, of))} == {1, None}


def test_plan_may_say_what_a_failed_case_counts_as():
    log = as_document(inspect_header([1, 2]), [sample(1, "C"), sample(2, None, error={"message": "timeout"})])
    assert rows(both(log, plan("not error and judge != ''"))) == [("1", 0, "C"), ("2", 1, None)]


def test_guessed_plan_quotes_no_prompt():
    log = version_3([result("m", "sums", 0, prompt=prompt) for prompt in ("A secret {{q}}", "terse")])
    guessed = infer_plan(log)
    assert "secret" not in render_plan(guessed) and guessed.arms["challenger"].name == "terse"
    assert rows(gather(guessed, log)) == [("sums", 1)]
