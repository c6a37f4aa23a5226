"""A stored ledger opens, whole, and verifies in every later release."""

import ast
import json
import sys
from pathlib import Path
from typing import get_args

import pytest

import onrecord
from onrecord_ledger.log.chain import parse_entry
from onrecord_schemas.record.events import Event
from onrecord_workers.methods import stats
from tests.golden.support import EXPORTS

# Rules 1 let these through: a refuted commit in capitals, and a pass whose rerun was refuted. See the changelog.
SHUT_BY_RULES_2 = [("nightly", {"commit": "ABCDEF1234"}), ("nightly", {"commit": "c3"})]


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_it_verifies_and_opens_in_either_store(export, address):
    with onrecord.open(address) as client:
        audit = client.verify(export)
        assert audit.faults == ()
        assert client.restore(export) == audit.entries
        verdicts = [(item.id, verdict.seq) for item in client.list() for verdict in client.show(item.id).verdicts]
        assert len([client.verdict(*verdict) for verdict in verdicts]) == audit.recomputed + len(audit.not_recomputable)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_its_gates_answer_as_they_did_in_the_release_that_wrote_it(client, export):
    client.restore(export)
    for id, arm, identity, status, _ in json.loads(export.with_suffix(".gates.json").read_text()):
        expected = 10 if export.name == "format-1-trials" and (id, identity) in SHUT_BY_RULES_2 else status
        assert client.gate(id, identity, arm=arm).exit_status == expected, (id, arm, identity)


def test_together_they_hold_every_event_type():
    lines = (line for export in EXPORTS for line in (export / "ledger.jsonl").read_bytes().splitlines())
    assert {type(parse_entry(line).entry.event) for line in lines} == set(get_args(Event))


def test_verifying_them_calls_every_statistical_function(client):
    files = list(Path(stats.__file__).parent.glob("*.py"))
    nodes = ((path, node) for path in files for node in ast.walk(ast.parse(path.read_text())))
    unused = {(str(path), node.name) for path, node in nodes if isinstance(node, ast.FunctionDef)}
    for module in (sys.modules.get(f"{stats.__name__}.{path.stem}", stats) for path in files):
        for cached in (item for item in vars(module).values() if hasattr(item, "cache_clear")):
            cached.cache_clear()
    sys.setprofile(lambda frame, event, _: unused.discard((frame.f_code.co_filename, frame.f_code.co_name)))
    try:
        for export in EXPORTS:
            client.verify(export)
    finally:
        sys.setprofile(None)
    assert unused == set()
