"""The text that a plan keeps: who can read it, where it goes, and that it decides nothing."""

import json

import pyarrow as pa
import pytest
from msgspec.structs import replace

import onrecord
from examples.publisher.parcel import parcel
from onrecord.inputs.submission import Results, prepare
from onrecord.inputs.text import CUT, MAX_CHARACTERS, read_text
from onrecord.plans import load_plan
from onrecord.server.doctor import diagnose
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.queries.runs import plan_to_run
from onrecord_ledger.queries.text import text_of
from onrecord_ledger.stores import POSITION, Batch
from onrecord_workers.judge import judge
from onrecord_workers.texts import kept_text
from tests.services.server.support import as_files
from tests.services.server.test_gateway import publish
from tests.support import NO_LEAKS, arm_options, call, plan, queue, tie, win, write_csv

SECRET = "  her address is 1 Quince Lane\n"
KEEP = {"keep": ["answer"]}


def said(client, run, arm="challenger", case="case-000"):
    return [row.values for row in kept_text(client.reader(), run).text.rows(arm, [case])[case]]


def holds_secret(folder):
    return any(b"Quince" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def kept(client):
    client.preregister(plan(**KEEP))
    return client.run("trial", **win(answer=SECRET))


def test_nothing_is_kept_by_default(client, tmp_path):
    client.preregister(plan())
    run = client.run("trial", **win(answer=SECRET)).run
    assert kept_text(client.reader(), run) == (None, None) and not holds_secret(tmp_path / "ledger")
    with pytest.raises(onrecord.Refused, match="kept no text"):
        client.erase("trial", "Asked.", run=run, text=True)


def test_text_is_verbatim_and_no_part_of_the_result(client, kept):
    assert said(client, kept.run) == [(SECRET,)]
    without = onrecord.preview(plan(), **win())
    assert (kept.evidence_hash, kept.primary) == (without.evidence_hash, without.primary)


def test_other_text_does_not_make_results_new(client, kept):
    assert client.run("trial", **win(answer="reworded")).run == kept.run
    assert said(client, kept.run) == [(SECRET,)]


def test_keeping_later_eases_nothing_and_gives_the_old_run_its_text(client, tmp_path):
    first = client.preregister(plan())
    files = arm_options(tmp_path, win(answer="Quince"))
    run = json.loads(call("run", "trial", *files, "--json").stdout)["run"]
    amended = client.amend(plan(**KEEP), "To see why.")
    assert amended.rule_hash == first.rule_hash and client.gate("trial").open
    call("run", "trial", *files)
    assert said(client, run) == [("Quince",)]
    assert "kept text of run" in call("erase", "trial", "--run", run, "--text", "--reason", "Asked.").stdout
    assert not holds_secret(tmp_path / "ledger")


def test_candidates_with_equal_scores_keep_their_own_text_and_are_erased_together(client, tmp_path):
    client.preregister(plan(challenger={"per_run": ["commit"]}, **KEEP))
    one, two = (client.run("trial", identity={"commit": name}, **tie(answer=f"Quince {name}")) for name in "ab")
    assert two.same_results_as == one.run
    assert [said(client, verdict.run) for verdict in (one, two)] == [[("Quince a",)], [("Quince b",)]]
    client.erase("trial", "Asked.", run=one.run)
    assert "erased" in kept_text(client.reader(), two.run).absent and not holds_secret(tmp_path / "ledger")
    assert client.verify().ok


def test_erasing_text_alone_leaves_the_gate_and_the_audit(address, tmp_path):
    with onrecord.open(address) as client:
        client.preregister(plan(**KEEP))
        judge(client.sender(), run := queue(client, win(answer=SECRET)))
        hash = text_of(client.reader(), run).hash
        first = client.erase("trial", "Asked.", run=run, text=True)
        assert client.erase("trial", "Again.", run=run, text=True).seq == first.seq
        queue(client, win(answer=SECRET))
        assert client.reader().blob(hash) is None
        audit = client.verify()
        assert client.gate("trial").open and audit.ok and audit.recomputed == 1
        client.export(tmp_path / "export")
        assert not holds_secret(tmp_path / "export")


def test_text_follows_a_move_an_export_and_an_import(client, kept, tmp_path):
    call("move-evidence", tmp_path / "apart")
    assert holds_secret(tmp_path / "apart") and not holds_secret(tmp_path / "ledger")
    client.export(tmp_path / "export")
    with onrecord.open(tmp_path / "copy") as copy:
        copy.restore(tmp_path / "export")
        assert said(copy, kept.run) == [(SECRET,)] and copy.verify().ok
    client.erase("trial", "Asked.", run=kept.run)
    assert not holds_secret(tmp_path / "apart")


def test_lost_text_is_reported_changes_no_gate_and_comes_back(client, kept, tmp_path):
    store = client.ledger.store
    assert store.append(Batch(store.documents([POSITION])[0], deleted={text_of(store, kept.run).hash}))
    assert client.gate("trial").open and not client.verdict("trial").lost
    [fault] = client.verify().faults
    [found] = [one.detail for one in diagnose(client) if one.status == "failed" and "lost" in one.detail]
    for words in (fault.detail, kept_text(store, kept.run).absent, *client.show("trial").lost, found):
        assert "kept text of run 3" in words and "--run 3 --text" in words
    with pytest.raises(onrecord.Tampered, match="the kept text of run 3 of trial is lost"):
        client.export(tmp_path / "export")
    client.run("trial", **win(answer=SECRET))
    assert said(client, kept.run) == [(SECRET,)] and client.verify().ok


def test_a_runner_sends_text_over_http_and_cannot_read_it(served, name, api):
    served.admin.preregister(plan(name, challenger={"per_run": ["commit"]}, **KEEP))
    sent = served.admin.run(name, identity={"commit": "a"}, **win(prefix=name, answer=SECRET))
    files = as_files(tie(prefix=name, answer="uploaded"))
    uploaded = api.post(f"/api/experiments/{name}/runs", files=files, data={"identity.commit": "b"})
    assert said(served.admin, sent.run, case=f"{name}-000") == [(SECRET,)]
    assert said(served.admin, uploaded.json()["run"], case=f"{name}-000") == [("uploaded",)]
    path = f"/api/store/{text_of(served.admin.reader(), sent.run).hash}"
    for role, status in (("runner", 403), ("reader", 200)):
        with served.http(served.admin.token(f"text-{role}", [role])) as other:
            assert other.get(path).status_code == status


def test_a_publishers_text_is_kept(served, name):
    served.admin.preregister(plan(name, **KEEP))
    token, files = served.admin.token("nightly", ["runner"]), as_files(win(prefix=name, answer="published"))
    run = publish(served, parcel(token, served.ledger, name, files))["run"]
    assert said(served.admin, run, case=f"{name}-000") == [("published",)]


def test_each_arm_of_a_wide_table_keeps_its_own_column_and_the_side_tables(client):
    arms = {key: {"columns": {"score": key, "answer": f"{key} said"}} for key in ("baseline", "challenger")}
    client.preregister(plan(keep=["question", "answer"], **arms))
    rows = [{"id": n, "baseline": 0, "challenger": 1, "baseline said": "no", "challenger said": n} for n in range(9)]
    run = client.run("trial", rows, side=[{"id": n, "question": f"{n}?"} for n in range(9)]).run
    assert [said(client, run, arm, "7") for arm in arms] == [[("7?", "no")], [("7?", "7")]]


def test_text_must_belong_to_its_run(client, kept):
    reader = client.reader()
    prepared = prepare(reader, plan_to_run(reader, "trial", client.key.public), Results(arms=tie(answer="x")))
    for hash in (kept.evidence_hash, text_of(reader, kept.run).hash):
        with pytest.raises(onrecord.Refused, match="text"):
            client.send(replace(prepared.command, text=hash), prepared.blobs | {hash: reader.blob(hash)})


@pytest.mark.parametrize(
    ("columns", "note"),
    [({}, "has no column 'answer'"), ({"answer": "x" * 9_000}, "a run can keep"), ({"answer": b"x"}, "cannot be read")],
)
def test_text_that_cannot_be_kept_turns_no_breach_away(client, monkeypatch, columns, note):
    monkeypatch.setattr("onrecord.inputs.submission.MAX_TEXT_BYTES", 9_000)
    client.preregister(plan(**KEEP, **NO_LEAKS))
    assert client.run("trial", **win(answer="fine", leak=0)).gate.open
    tables = {arm: pa.Table.from_pylist(rows) for arm, rows in win(leak=1, **columns).items()}
    verdict = client.run("trial", **tables)
    assert not client.gate("trial").open and note in verdict.sources[0].notes[-1]


def test_streams_repeats_selected_rows_and_odd_values(client):
    client.preregister(plan(evidence={"repeat": "n", "where": "split == 'test'"}, **KEEP))
    odd = {9: "a\0b", 10: "é" * (MAX_CHARACTERS + 1), 11: None}
    rows = [{"id": id, "n": n, "score": 1, "split": "test", "answer": text} for id in "xy" for n, text in odd.items()]
    rows.append({**rows[0], "id": "z", "split": "train"})
    run = client.run("trial", baseline=iter(rows), challenger=pa.Table.from_pylist(rows).to_reader()).run
    for arm in ("baseline", "challenger"):
        assert said(client, run, arm, "x") == [("a␀b",), ("é" * MAX_CHARACTERS + CUT,), (None,)]
    assert kept_text(client.reader(), run).text.table.ids.tolist() == ["x", "y"]


LOGS = {
    "samples_sums_2026-01-01T00-00-00.jsonl": {
        "doc_id": 0,
        "doc": {},
        "arguments": {"gen_args_0": {"arg_0": "2 + 2?", "arg_1": {}}},
        "resps": [["It is 4."]],
        "filtered_resps": ["4"],
        "doc_hash": "a",
        "score": 1,
    },
    "inspect.json": {
        "status": "success",
        "eval": {"task": "sums", "model": "old", "dataset": {}},
        "samples": [
            {"id": 1, "input": "2 + 2?", "output": {"completion": "It is 4."}, "scores": {"score": {"value": 1}}}
        ],
    },
    "promptfoo.jsonl": {"success": True, "testIdx": 0, "prompt": {"raw": "2 + 2?"}, "response": {"output": "It is 4."}},
    "deepeval.json": {
        "testCases": [{"name": "a", "success": True, "metricsData": [], "input": "2 + 2?", "actualOutput": "It is 4."}]
    },
}


@pytest.mark.parametrize("file", LOGS)
def test_every_harness_gives_a_prompt_and_an_output(file, tmp_path):
    (path := tmp_path / file).write_text(json.dumps(LOGS[file], indent=None if file.endswith("l") else 1) + "\n")
    text = read_text(load_plan(plan()), ["prompt", "output"], arms={"baseline": path}).text
    [[row]] = text.rows("baseline", text.table.ids.tolist()).values()
    assert row.values == ("2 + 2?", "It is 4.")


def test_text_that_came_later_is_shown_and_every_copy_of_it_is_erased(client, tmp_path):
    standing = {"challenger": {"per_run": ["commit"]}}
    client.preregister(plan(**standing))
    files = {arm: write_csv(tmp_path / f"{arm}.csv", rows) for arm, rows in tie(answer="Quince", why="so").items()}
    first = client.run("trial", identity={"commit": "a"}, **files)
    for keep in (["answer"], ["answer", "why"]):
        client.amend(plan(keep=keep, **standing), "To see why.")
        client.run("trial", identity={"commit": "a"}, **files)
    other = client.run("trial", identity={"commit": "b"}, **tie(answer="Medlar", why="not"))
    [text] = client.cases("trial", first.seq, show="answer,why").rows[0].challenger_text
    assert text.columns == {"answer": "Quince", "why": "so"}
    client.erase("trial", "Asked.", run=first.run, text=True)
    assert not holds_secret(tmp_path / "ledger") and said(client, other.run) == [("Medlar", "not")]
    assert client.verify().ok


def test_a_column_that_is_kept_later_does_not_hide_the_others(client):
    client.preregister(plan(**KEEP))
    client.run("trial", **tie(answer="old"))
    client.amend(plan(keep=["answer", "why"]), "To see why.")
    client.run("trial", **tie(prefix="more", answer="new", why="so"))
    page = client.cases("trial", show="answer,why")
    columns = page.columns()
    assert (columns["challenger.answer"][::80], columns["challenger.why"][::80]) == (["old", "new"], [None, "so"])
    assert "Run 3 did not keep why." in page.notes


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data.replace(b"Quince", b"Quin\xffe")])
def test_text_that_a_runner_malformed_is_said_to_be_unreadable(client, damage):
    client.preregister(plan(**KEEP))
    reader = client.reader()
    prepared = prepare(reader, plan_to_run(reader, "trial", client.key.public), Results(arms=win(answer=SECRET)))
    data = damage(prepared.blobs[prepared.command.text])
    sent = client.send(replace(prepared.command, text=digest(data)), prepared.blobs | {digest(data): data})
    judge(client.sender(), sent.seq)
    assert "cannot be read" in " ".join(client.cases("trial", show="answer").notes) and client.gate("trial").open
