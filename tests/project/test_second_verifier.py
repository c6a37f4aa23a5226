"""A verifier written from docs/format.md, with none of onrecord's code, agrees with the golden export."""

import json
import struct
from itertools import groupby

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tests.support import ROOT, loss, plan

EXPORT = ROOT / "tests" / "golden" / "format-1"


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


def lines(export=EXPORT):
    return (export / "ledger.jsonl").read_bytes().split(b"\n")[:-1]


def entries(kind):
    return [entry for entry in map(json.loads, lines()) if entry["event"]["type"] == kind]


def test_chain_signatures_and_checkpoint():
    first = json.loads(lines()[0])
    ledger, prev = canonical(["ledger", first["actor"], first["request"]["key"]]), "0" * 64
    for seq, line in enumerate(lines(), 1):
        entry, text = json.loads(line), line.decode()
        assert (entry["seq"], entry["prev"], entry["request"]["ledger"]) == (seq, prev, ledger)
        start = text.index('"request":') + len('"request":')
        check_signature(entry, "request", text[start : json.JSONDecoder().raw_decode(text, start)[1]])
        prev = hashed(line)
    checkpoint = json.loads((EXPORT / "checkpoint.json").read_text())
    check_signature(checkpoint, "checkpoint", checkpoint["body"])
    assert json.loads(checkpoint["body"]).items() >= {"ledger": ledger, "seq": seq, "hash": prev}.items()


def test_a_refusal_is_signed_by_an_awaited_member_and_names_the_override_by_its_hash(client, member, tmp_path):
    safety = member("safety", "owner")
    client.preregister(plan(second_signer="safety"))
    client.run("trial", **loss())
    safety.decline("trial", client.override("trial", "adopt-challenger", "Accepted.").hash, "Too risky.")
    client.export(tmp_path / "export")
    *_, override, refusal = lines(tmp_path / "export")
    entry, text = json.loads(refusal), refusal.decode()
    start = text.index('"request":') + len('"request":')
    check_signature(entry, "request", text[start : json.JSONDecoder().raw_decode(text, start)[1]])
    command = {"type": "decline/1", "experiment": "trial", "override": hashed(override), "reason": "Too risky."}
    assert (entry["request"]["command"], entry["event"]) == (command, {"type": "override-declined/1", "by": "safety"})
    assert entry["actor"] == safety.key.public and json.loads(override)["event"]["awaiting"] == ["safety"]


def test_plan_and_rule_hashes():
    [entry] = [entry for entry in entries("plan-registered/1") if entry["request"]["command"]["plan"]["id"] == "plain"]
    plan = entry["request"]["command"]["plan"]
    assert plan["metrics"]["score"]["value"] == "score > -0.0 + 0.5"
    bar = ["+", None, [["number", 0.0, []], ["number", 0.5, []]]]
    plan["metrics"]["score"]["value"] = [">", None, [["column", "score", []], bar]]
    assert canonical(plan) == entry["event"]["plan_hash"]
    rule = {"arms": plan["arms"] | {"challenger": {}}, "metrics": plan["metrics"], "primary": plan["primary"]}
    assert canonical(rule) == entry["event"]["rule_hash"]


def number_fingerprints(data):
    magic, header, body = data.split(b"\n", 2)
    assert magic == b"onrecord-evidence/1"
    header, position = json.loads(header), 0

    def take(size):
        nonlocal position
        position += size
        return body[position - size : position]

    ids = take(header["ids"]).split(b"\0")[:-1]
    take(len(ids) * header.get("listed", 0))
    for arm, table in header["arms"].items():
        rows = table["rows"]
        cases = struct.unpack(f"<{rows}I", take(4 * rows))
        repeats = {case: len(list(group)) for case, group in groupby(cases)}
        own = hashed(b"".join(ids[case] + b"\0" for case in repeats))
        counts = hashed(struct.pack(f"<{len(repeats)}I", *repeats.values()))
        for name, column in table["columns"].items():
            if column["type"] == "text":
                take(column.get("labels", 0) + 4 * rows)
                continue
            layout = struct.Struct(f"<{rows}{'B' if column['type'] == 'u1' else 'd'}")
            values = [value for _, value in sorted(zip(cases, layout.unpack(take(layout.size)), strict=True))]
            yield arm, name, hashed(f"{own}{counts}{column['type']}{hashed(layout.pack(*values))}".encode())
    assert position == len(body)


def test_evidence_layout_and_fingerprints():
    checked = 0
    for entry in entries("run-requested/1"):
        command = entry["request"]["command"]
        if (path := EXPORT / "evidence" / command["evidence"]).exists():
            assert hashed(path.read_bytes()) == path.name
            for arm, column, fingerprint in number_fingerprints(path.read_bytes()):
                assert command["profile"]["fingerprints"][arm][column] == fingerprint
                checked += 1
    assert checked > 50
