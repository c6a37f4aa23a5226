"""A verifier written from docs/format.md, with none of onrecord's code, agrees with the golden exports."""

import json
import struct
from itertools import groupby

import pytest
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tests.golden.support import EXPORTS, GOLDEN

FIRST, CROSSING = GOLDEN / "format-1", GOLDEN / "rules-1-to-2"
NO_FINGERPRINT = {"@segment", "@cluster", "@repeat", "@order", "@unmeasured"}
every_export = pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)


def hashed(data):
    return blake3(data).hexdigest()


def canonical(value):
    def exact(item):
        if isinstance(item, dict):
            return {key: exact(part) for key, part in item.items()}
        if isinstance(item, list):
            return [exact(part) for part in item]
        return {"f8": struct.pack(">d", item).hex()} if isinstance(item, float) else item

    return hashed(json.dumps(exact(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode())


def check_signature(signed, purpose, body):
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed["actor"]))
    key.verify(bytes.fromhex(signed["signature"]), f"onrecord {purpose}\n{body}".encode())


def lines(export):
    return (export / "ledger.jsonl").read_bytes().split(b"\n")[:-1]


def entries(export, kind=None):
    """Each with its command at the top, and its hash."""
    for line in lines(export):
        entry = json.loads(line)
        if kind in (None, entry["event"]["type"]):
            yield entry | {"command": entry["request"]["command"], "hash": hashed(line)}


def registered(export, id):
    [entry] = [one for one in entries(export, "plan-registered/1") if one["command"]["plan"]["id"] == id]
    return entry["command"]["plan"], entry["event"]


def blobs(export):
    return {path.name: path.read_bytes() for path in (export / "evidence").iterdir()}


@every_export
def test_chain_signatures_and_checkpoint(export):
    first = json.loads(lines(export)[0])
    ledger, prev = canonical(["ledger", first["actor"], first["request"]["key"]]), "0" * 64
    for seq, line in enumerate(lines(export), 1):
        entry, text = json.loads(line), line.decode()
        assert (entry["seq"], entry["prev"], entry["request"]["ledger"]) == (seq, prev, ledger)
        start = text.index('"request":') + len('"request":')
        check_signature(entry, "request", text[start : json.JSONDecoder().raw_decode(text, start)[1]])
        prev = hashed(line)
    checkpoint = json.loads((export / "checkpoint.json").read_text())
    check_signature(checkpoint, "checkpoint", checkpoint["body"])
    assert json.loads(checkpoint["body"]).items() >= {"ledger": ledger, "seq": seq, "hash": prev}.items()


def test_versions_rise_once_and_each_verdict_has_the_method_that_its_rule_pins():
    chain, pinned, judged_by = list(entries(CROSSING)), {}, []
    [raising] = [one for one in chain if "raises" in one["event"]]
    assert (chain[0]["command"]["rules"], raising["event"]["raises"]) == (1, {"rules": 2, "method": 2})
    for entry in chain:
        command, event, is_later = entry["command"], entry["event"], entry["seq"] >= raising["seq"]
        if event["type"] in ("plan-registered/1", "plan-amended/1"):
            pinned[command["plan"]["id"]] = event.get("method", 1)
            assert event.get("method", 1) == (2 if is_later else 1)
        elif event["type"] == "verdict-recorded/1":
            assert command["result"]["method"] == pinned[command["experiment"]]
            assert ("steps" in event) == is_later
            judged_by.append((is_later, command["result"]["method"]))
    assert set(judged_by) == {(False, 1), (True, 1), (True, 2)}


def test_a_refusal_is_signed_by_an_awaited_member_and_names_the_override_by_its_hash():
    [refusal], [grant, _] = entries(CROSSING, "override-declined/1"), entries(CROSSING, "key-granted/1")
    [override] = [one for one in entries(CROSSING) if one["hash"] == refusal["command"]["override"]]
    assert refusal["command"].keys() == {"type", "experiment", "override", "reason"}
    assert override["event"]["awaiting"] == [refusal["event"]["by"]] == [grant["command"]["name"]]
    assert refusal["actor"] == grant["command"]["key"]


def test_a_member_revokes_a_key_of_their_own_that_has_no_further_role():
    [revocation] = entries(CROSSING, "keys-revoked/1")
    grants = {one["command"]["key"]: one["command"] for one in entries(CROSSING, "key-granted/1")}
    signer, revoked = grants[revocation["actor"]], grants[revocation["command"]["key"]]
    assert (revoked["name"], revocation["event"]["keys"]) == (signer["name"], [revoked["key"]])
    assert set(revoked["roles"]) <= set(signer["roles"]) - {"admin"}


def test_plan_and_rule_hashes():
    plan, event = registered(FIRST, "plain")
    assert plan["metrics"]["score"]["value"] == "score > -0.0 + 0.5"
    bar = ["+", None, [["number", 0.0, []], ["number", 0.5, []]]]
    plan["metrics"]["score"]["value"] = [">", None, [["column", "score", []], bar]]
    assert canonical(plan) == event["plan_hash"]
    rule = {"arms": plan["arms"] | {"challenger": {}}, "metrics": plan["metrics"], "primary": plan["primary"]}
    assert canonical(rule) == event["rule_hash"]


def test_a_rule_hash_takes_in_the_method_and_leaves_out_what_is_kept():
    plan, event = registered(CROSSING, "kept")
    plan["metrics"]["score"]["value"] = ["column", "score", []]
    assert plan["keep"] and canonical(plan) == event["plan_hash"]
    arms = plan["arms"] | {"challenger": {"per_run": ["commit"]}}
    rule = {"arms": arms, "metrics": plan["metrics"], "primary": plan["primary"], "method": 2}
    assert canonical(rule) == event["rule_hash"]


def tables(data):
    """For each arm: its key, each row's case id, and each column's type and values."""
    magic, header, body = data.split(b"\n", 2)
    assert magic == b"onrecord-evidence/1"
    header, position = json.loads(header), 0

    def take(size):
        nonlocal position
        position += size
        return body[position - size : position]

    def numbers(code, count):
        return struct.unpack(f"<{count}{code}", take(struct.calcsize(code) * count))

    def column(spec, rows):
        if spec["type"] != "text":
            return numbers("B" if spec["type"] == "u1" else "d", rows)
        labels = take(spec.get("labels", 0)).decode().split("\0")[:-1]
        return [None if place < 0 else labels[place] for place in numbers("i", rows)]

    ids = take(header["ids"]).split(b"\0")[:-1]
    take(len(ids) * header.get("listed", 0) + header.get("groups", 0))
    for arm, table in header["arms"].items():
        cases = [ids[place] for place in numbers("I", table["rows"])]
        yield arm, cases, {name: (spec["type"], column(spec, len(cases))) for name, spec in table["columns"].items()}
    assert position == len(body)


def number_fingerprints(data):
    for arm, cases, columns in tables(data):
        repeats = {case: len(list(group)) for case, group in groupby(cases)}
        own = hashed(b"".join(case + b"\0" for case in repeats))
        counts = hashed(struct.pack(f"<{len(repeats)}I", *repeats.values()))
        for name, (type, values) in columns.items():
            if type != "text" and name not in NO_FINGERPRINT:
                rows = sorted(zip(cases, values, strict=True), key=lambda row: (row[0], row[1] != row[1], row[1]))
                stored = struct.pack(f"<{len(rows)}{'B' if type == 'u1' else 'd'}", *(value for _, value in rows))
                yield arm, name, hashed(f"{own}{counts}{type}{hashed(stored)}".encode())


@every_export
def test_evidence_layout_and_fingerprints(export):
    held, checked = blobs(export), 0
    assert all(hashed(data) == name for name, data in held.items())
    for command in (entry["command"] for entry in entries(export, "run-requested/1")):
        if command["evidence"] in held:
            for arm, column, fingerprint in number_fingerprints(held[command["evidence"]]):
                assert command["profile"]["fingerprints"][arm][column] == fingerprint
                checked += 1
    assert checked >= 10


def test_an_export_holds_just_what_its_chain_names_and_has_not_erased():
    named = set()
    for entry in entries(CROSSING):
        command = entry["command"]
        named |= {command[field] for field in ("evidence", "packet", "text") if isinstance(command.get(field), str)}
        if manifest := command.get("plan", {}).get("evidence", {}).get("manifest"):
            named.add(manifest.removeprefix("blake3:"))
        named -= set(entry["event"].get("blobs", ()))
    assert named == blobs(CROSSING).keys()


def test_kept_text_names_its_evidence_and_an_erasure_lists_it():
    shown, unsaid, gone = (one for one in entries(CROSSING, "run-requested/1") if "text" in one["command"])
    magic, evidence, data = blobs(CROSSING)[shown["command"]["text"]].split(b"\n", 2)
    assert (magic, evidence.decode()) == (b"onrecord-text/1", shown["command"]["evidence"])
    texts = {arm: {name: values[:3] for name, (_, values) in columns.items()} for arm, _, columns in tables(data)}
    assert texts == {
        arm: {"@repeat": [None] * 3, "output": [None, f" {arm} says 7 é\n", f" {arm} says 3 é\n"]}
        for arm in ("baseline", "challenger")
    }
    packets = {one["command"]["run"]: one["command"]["packet"] for one in entries(CROSSING, "verdict-recorded/1")}
    erasures = entries(CROSSING, "evidence-erased/1")
    assert [(one["command"]["run"], one["command"].get("text", False), one["event"]["blobs"]) for one in erasures] == [
        (unsaid["seq"], True, [unsaid["command"]["text"]]),
        (gone["seq"], False, [gone["command"]["evidence"], packets[gone["seq"]], gone["command"]["text"]]),
    ]


def test_a_metric_is_pass_fail_if_its_column_holds_0_and_1_and_nothing_else():
    held, found = blobs(CROSSING), {}
    runs = {one["seq"]: one["command"]["evidence"] for one in entries(CROSSING, "run-requested/1")}
    for verdict in (one["command"] for one in entries(CROSSING, "verdict-recorded/1")):
        if verdict["experiment"] in ("open", "kept", "judge") and "trials" in verdict and runs[verdict["run"]] in held:
            column = registered(CROSSING, verdict["experiment"])[0]["metrics"]["score"]["value"]
            values = {value for _, _, columns in tables(held[runs[verdict["run"]]]) for value in columns[column][1]}
            found[verdict["run"]] = ["score"] if {value for value in values if value == value} == {0, 1} else []
            assert verdict["trials"]["challenger"].get("pass_fail", []) == found[verdict["run"]]
    assert any(found.values()) and not all(found.values())
