"""A replay skips most patterns and most queries. Neither changes the projections, or lets damage through."""

from contextlib import closing

import msgspec
import pytest

import onrecord
from onrecord_ledger import replay
from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.fetched import vet
from onrecord_ledger.replay import Projector, Replay
from onrecord_ledger.stores import POSITION
from onrecord_schemas.errors import Tampered
from onrecord_workers.judge import judge
from tests.golden.support import EXPORTS
from tests.support import plan, queue, win
from tests.workers.audit.damage import sql


def projections(replayed):
    documents = {key: body for page in replayed.store.all_documents() for key, body in page.items()}
    return documents, set(replayed.store.all_topics())


def plainly_projected(lines):
    projector = Projector(State())
    for line in lines:
        projector.follow(line)
    batch = projector.take()
    return batch.documents, set(batch.topics)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
@pytest.mark.parametrize(("in_memory", "slots"), [(0, replay.KEY_SLOTS), (40, 97), (10_000, 1)])
def test_a_replay_gives_the_projections_of_a_plain_fold(export, in_memory, slots, monkeypatch):
    monkeypatch.setattr(replay, "MAX_DOCUMENTS_IN_MEMORY", in_memory)
    monkeypatch.setattr(replay, "KEY_SLOTS", slots)
    lines = (export / "ledger.jsonl").read_bytes().splitlines()
    with closing(Replay()) as replayed:
        for start in range(0, len(lines), 7):
            replayed.extend(lines[start : start + 7])
        assert projections(replayed) == plainly_projected(lines)


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_a_relaxed_entry_holds_the_same_values(export):
    for line in (export / "ledger.jsonl").read_bytes().splitlines():
        assert msgspec.json.encode(parse_entry(line, relaxed=True)) == msgspec.json.encode(parse_entry(line))


@pytest.fixture
def client(tmp_path):
    """Its entries are the founding, a plan, a run, its verdict and a note."""
    with onrecord.open(tmp_path / "ledger") as client:
        client.preregister(plan())
        judge(client.sender(), queue(client, win()))
        client.note("trial", "The end.")
        yield client


@pytest.fixture
def lines(client):
    return client.ledger.store.lines(0, 5)


def rewritten(lines, seq, old, new):
    """The chain with one entry edited, and every later link made to fit."""
    assert old in lines[seq - 1]
    result = [*lines[: seq - 1], lines[seq - 1].replace(old, new)]
    for before, line in zip(lines[seq - 1 :], lines[seq:], strict=False):
        result.append(line.replace(digest(before).encode(), digest(result[-1]).encode()))
    return result


def with_path_as_evidence(lines):
    return rewritten(lines, 3, parse_entry(lines[2]).entry.request.command.evidence.encode(), b"../../secret")


@pytest.mark.parametrize("end", [3, 5])
def test_a_damaged_run_is_refused_anywhere_in_a_page_and_the_replay_can_go_on(lines, end):
    damaged = lines[2].replace(b'"experiment":"trial"', b'"experiment":"tr/al"')
    with closing(Replay()) as replayed:
        replayed.extend(lines[:1])
        with pytest.raises(Tampered):
            replayed.extend([lines[1], damaged, *lines[3:end]])
        replayed.extend(lines[1:])
        assert projections(replayed) == plainly_projected(lines)


def test_a_page_that_could_not_be_stored_leaves_no_trace(lines):
    with closing(Replay()) as replayed:
        replayed.extend(lines[:2])
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(replayed.store, "append", lambda batch: 1 / 0)
            replayed.extend(lines[2:])
        replayed.extend(lines[2:])
        assert projections(replayed) == plainly_projected(lines)


def test_no_rewritten_plan_brings_a_name_that_a_shell_would_run(lines):
    with closing(Replay()) as replayed, pytest.raises(Tampered, match="matching regex"):
        replayed.extend(rewritten(lines, 2, b'"id":"trial"', b'"id":"$(trial)"'))


def test_an_import_and_a_fetch_check_every_pattern(lines):
    with closing(Replay()) as replayed, pytest.raises(Tampered, match="matching regex"):
        replayed.extend(with_path_as_evidence(lines), keep_lines=True)
    with pytest.raises(Tampered, match="matching regex"):
        vet(None, with_path_as_evidence(lines))


def test_a_rewritten_chain_that_a_rebuild_takes_is_still_refused_by_the_audit(client, lines, tmp_path):
    numbered = enumerate(with_path_as_evidence(lines), 1)
    updates = (f"UPDATE entries SET line = x'{line.hex()}' WHERE seq = {seq}" for seq, line in numbered)
    sql(tmp_path / "ledger", *updates, f"DELETE FROM documents WHERE key = '{POSITION}'")
    assert replay.rebuild(client.ledger.store) == 5
    assert "matching regex" in str(client.verify().faults)
    with pytest.raises(Tampered):
        client.show("trial")
