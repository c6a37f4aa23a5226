"""An audit goes on from the auditor's last one, and never calls verified what has changed since."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

import onrecord
from onrecord_workers.audit import resume
from onrecord_workers.audit.walk import Walk
from tests.support import call, plan, queue, win
from tests.workers.audit.damage import alter, delete, sql

AUDITED = 6


@pytest.fixture(autouse=True)
def short_ledgers_are_kept(monkeypatch):
    monkeypatch.setattr("onrecord_workers.audit.SHORTEST_KEPT", 1)
    monkeypatch.setattr("onrecord_workers.audit.resume.PAGE", 4)


@pytest.fixture
def audited(client, tmp_path):
    """Six entries that have been audited, and two more. `ledger-before` is a copy from before the audit."""
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    client.run("trial", **win(prefix="private"), identity={"commit": "a"})
    client.note("trial", "First.")
    shutil.copytree(tmp_path / "ledger", tmp_path / "ledger-before")
    client.note("trial", "Second.")
    assert client.verify().resumed_after is None
    client.run("trial", **win(prefix="other"), identity={"commit": "b"})
    return client


def kept(client):
    [file] = (path for path in (client.home / "audits").rglob("*") if path.is_file())
    return file


def test_it_replays_only_the_new_entries_says_so_and_agrees_with_a_whole_audit(audited, monkeypatch):
    stepped, step = [], Walk._step
    monkeypatch.setattr(Walk, "_step", lambda walk, seq, line: (stepped.append(seq), step(walk, seq, line)))
    resumed = audited.verify()
    assert stepped == [7, 8] and resumed.resumed_after == AUDITED
    assert "Entries 1 to 6 and their evidence were hashed again" in " ".join(resumed.proved)
    assert audited.verify().resumed_after == 8
    whole = audited.verify(whole=True)
    assert replace(resumed, resumed_after=None, proved=()) == replace(whole, proved=()) and whole.recomputed == 2
    assert b"private" not in kept(audited).read_bytes() and not (audited.home / "audits").stat().st_mode & 0o077


def test_exports_and_redis_go_on_from_the_same_state(audited, tmp_path, redis_url):
    audited.export(tmp_path / "export")
    assert audited.verify(tmp_path / "export", new_only=True).recomputed == 1
    assert audited.verify(tmp_path / "export").resumed_after == AUDITED
    with onrecord.open(redis_url) as moved:
        moved.restore(tmp_path / "export")
        moved.preregister(plan("second"))
        queue(moved, win(prefix="third"), "second")
        assert moved.verify().resumed_after == 8


DAMAGES = {
    "signature": lambda folder: alter(folder, "First.", "Other."),
    "chain": lambda folder: delete(folder, 5),
    "evidence": lambda folder: sql(folder, "UPDATE blobs SET data = x'00' WHERE rowid = 2"),
    "projection": lambda folder: sql(folder, "DELETE FROM documents WHERE key LIKE 'verdict:%'"),
}


@pytest.mark.parametrize("kind", DAMAGES)
def test_an_old_edit_is_found_or_said_to_be_unread(audited, kind):
    DAMAGES[kind](audited.location.address)
    before, shown = audited.last_audit(), call("verify", "--new-only").stdout
    assert shown.startswith("Checked only what came after entry 6") and "Verified" not in shown
    assert "they were not read again" in shown and "have not changed" not in shown and audited.last_audit() == before
    assert audited.verify().faults[0].kind == kind
    assert audited.verify(new_only=True).faults[0].kind == kind


@pytest.mark.parametrize("new_only", [False, True])
def test_a_fault_in_a_new_entry_is_found(audited, new_only):
    alter(audited.location.address, '"commit":"b"', '"commit":"c"')
    assert ("signature", 7) in [(fault.kind, fault.seq) for fault in audited.verify(new_only=new_only).faults]


@pytest.mark.parametrize("new_only", [False, True])
@pytest.mark.parametrize("notes", [0, 3])
def test_a_shorter_chain_or_a_fork_is_audited_whole(audited, tmp_path, new_only, notes):
    shutil.rmtree(audited.home / "heads")
    with onrecord.open(tmp_path / "ledger-before") as fork:
        for _ in range(notes):
            fork.note("trial", "Forked.")
        audit = fork.verify(new_only=new_only)
    assert (audit.resumed_after, audit.new_only, audit.entries) == (None, False, 5 + notes)


def test_evidence_that_was_erased_since_or_came_back_is_noticed(audited, tmp_path):
    audited.export(tmp_path / "before")
    audited.erase("trial", "Personal data.", run=3)
    audited.export(export := tmp_path / "after")
    audit = audited.verify(export)
    assert (audit.ok, audit.resumed_after, audit.not_recomputable) == (True, None, (4,))
    audit = audited.verify(export)
    assert (audit.resumed_after, audit.not_recomputable) == (9, (4,))
    shutil.copytree(tmp_path / "before/evidence", export / "evidence", dirs_exist_ok=True)
    assert audited.verify(export).not_recomputable == ()


def test_state_that_is_damaged_or_from_other_code_is_not_used(audited, monkeypatch):
    kept(audited).write_bytes(kept(audited).read_bytes().replace(b"founder", b"foundex"))
    assert audited.verify(new_only=True).resumed_after is None
    monkeypatch.setattr(resume, "_release", lambda: bytes(32))
    assert [audited.verify().resumed_after for _ in range(2)] == [None, 8] and kept(audited)


def test_an_interrupted_audit_leaves_the_earlier_state(audited, monkeypatch):
    def interrupt(walk):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Walk, "finish", interrupt)
        audited.verify()
    assert audited.verify().resumed_after == AUDITED


def test_a_home_that_cannot_keep_state_fails_no_audit(audited):
    shutil.rmtree(audited.home / "audits")
    (audited.home / "audits").touch()
    assert all(audit.ok and not audit.resumed_after for audit in (audited.verify(), audited.verify()))


def test_several_at_once_all_pass(audited):
    with ThreadPoolExecutor(6) as threads:
        audits = threads.map(
            lambda turn: onrecord.open().verify(new_only=turn % 3 == 1, whole=turn % 3 == 2), range(12)
        )
        assert all(audit.ok and audit.entries == 8 for audit in audits)


def test_state_that_outgrows_memory_is_spilled_but_never_into_what_is_kept(audited, monkeypatch):
    monkeypatch.setattr("onrecord_ledger.queries.replayed.MAX_DOCUMENTS_IN_MEMORY", 0)
    audits = [audited.verify(new_only=True), audited.verify(), audited.verify(whole=True), audited.verify()]
    assert [(audit.ok, audit.resumed_after) for audit in audits] == [(True, 6), (True, 6), (True, None), (True, 8)]
