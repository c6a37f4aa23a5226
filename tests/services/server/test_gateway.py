"""Publishers, with a plain XADD."""

import json

import pytest
from msgspec import Raw
from msgspec.structs import replace

from examples.publisher.parcel import parcel
from onrecord import Unreachable
from onrecord.inputs.submission import Results, prepare
from onrecord.server.streams import INBOX, RECEIPTS, VERDICTS
from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.runs import plan_to_run
from tests.services.server.support import as_files, until
from tests.support import loss, plan, tie, win


@pytest.fixture
def token(served):
    return served.admin.token("nightly", ["runner"])


def bodies(server, stream):
    return [json.loads(fields[b"__data__"]) for _, fields in server.xrange(stream)]


def publish(served, message, fields=None):
    publisher = message["publication"]["actor"] if message else "anonymous"
    with served.redis() as server:
        id = server.xadd(INBOX, fields or {"__data__": json.dumps(message)}).decode()
        return until(lambda: [item for item in bodies(server, RECEIPTS + publisher) if item["message"] == id])[0]


def signed_again(message, token, **changes):
    body = json.dumps(json.loads(message["publication"]["body"]) | changes)
    signed = Key.parse(token).sign("publication", Raw(body))
    return {**message, "publication": {"actor": signed.actor, "signature": signed.signature, "body": signed.body}}


def test_a_publication_is_run_announced_and_answered_again_after_an_amendment(served, trial, token):
    message = parcel(token, served.ledger, trial, as_files(win(prefix=trial)))
    run = publish(served, message)["run"]
    with served.redis() as server:
        [announced] = until(lambda: [item for item in bodies(server, VERDICTS) if item["run"] == run])
        until(lambda: server.xlen(INBOX) == 0)
    verdict = served.admin.verdict(trial)
    assert (announced["hash"], announced["outcome"], announced["binding"]) == (verdict.hash, "CONFIRMED", True)
    assert served.admin.show(trial).runs[0].by == "nightly"

    served.admin.amend(plan(trial, metrics={"score": {"value": "points"}}), "The column was renamed.")
    again = publish(served, message)
    assert (again["run"], again["ended"]) == (run, announced)
    assert len(served.admin.show(trial).runs) == 1


def test_publishing_a_failed_run_again_retries_it(served, trial, token):
    message = parcel(token, served.ledger, trial, as_files(win(prefix=trial)))
    command = prepare(
        served.admin.reader(),
        plan_to_run(served.admin.reader(), trial, served.admin.key.public),
        Results(arms=win(prefix=trial)),
    )
    run = served.admin.send(
        replace(command.command, profile=replace(command.command.profile, count=1)), command.blobs
    ).seq
    with pytest.raises(Unreachable, match="fingerprints"):
        served.admin.wait(trial, run)
    assert publish(served, message)["run"] == run
    assert "run-retried" in [entry.type for entry in served.admin.log(trial)]


def test_an_idempotency_key_serves_one_publication(served, trial, token):
    first, second = (parcel(token, served.ledger, trial, as_files(make(prefix=trial))) for make in (win, loss))
    assert publish(served, signed_again(first, token, key="k"))["accepted"]
    assert "another publication" in publish(served, signed_again(second, token, key="k"))["problem"]["message"]


def test_one_table_for_both_arms_and_a_side_table(served, name, token):
    served.admin.preregister(plan(name, evidence={"arm": "system", "segment": "group"}))
    results = win(prefix=name)
    rows = [{**row, "system": arm} for key, arm in (("baseline", "old"), ("challenger", "new")) for row in results[key]]
    side = [{"id": row["id"], "group": "all"} for row in results["baseline"]]
    message = parcel(token, served.ledger, name, as_files({"long": rows, "side": side}))
    files = [{"name": "file", "digest": digest} for digest in message["files"]]
    receipt = publish(served, signed_again(message, token, files=files))
    assert list(served.admin.wait(name, receipt["run"]).segments) == ["all"]


def test_each_bad_publication_gets_a_refusal_and_blocks_nothing(served, trial, token):
    files = as_files(win(prefix=trial))
    good = parcel(token, served.ledger, trial, files)
    refusals = {
        "not a member": parcel(Key().secret, served.ledger, trial, files),
        "role runner": parcel(served.admin.token("viewer", ["reader"]), served.ledger, trial, files),
        "another ledger": parcel(token, "0" * 64, trial, files),
        "no plan 'absent'": parcel(token, served.ledger, "absent", files),
        "'score'": parcel(token, served.ledger, trial, {**files, "challenger": b"id,points\na,1\n"}),
        "signature": {**good, "publication": {**good["publication"], "body": good["publication"]["body"] + " "}},
        "digest": {**good, "files": dict.fromkeys(good["files"], "AAAA")},
        "not valid": signed_again(good, token, path="results.csv"),
    }
    for cause, message in refusals.items():
        receipt = publish(served, message)
        assert not receipt["accepted"] and cause in receipt["problem"]["message"]
    for fields in ({"__data__": b"\xff\xfe"}, {b"\xff": b"\xfe"}, {"__data__": "[" * 100_000}):
        assert "does not hold a parcel" in publish(served, None, fields)["problem"]["message"]
    assert not served.admin.show(trial).runs
    assert publish(served, good)["accepted"]


def test_publications_add_up_and_name_their_line(served, name, token):
    served.admin.preregister(plan(name, challenger={"per_run": ["commit"]}))
    runs = []
    for tables in (tie(prefix=name), win(prefix=f"{name}-more")):
        message = parcel(token, served.ledger, name, as_files(tables), {"commit": "a1"})
        runs.append(publish(served, signed_again(message, token, line="pr-7"))["run"])
    verdict = served.admin.wait(name, runs[-1])
    assert (verdict.runs, verdict.line, verdict.primary.n, verdict.exit_status) == (tuple(runs), "pr-7", 160, 0)
