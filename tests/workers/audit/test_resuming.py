"""An audit goes on from the auditor's last one, and never calls verified what has changed since."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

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


def test_new_only_does_not_pass_a_ledger_whose_failure_stands(audited, tmp_path):
    audited.export(tmp_path / "export")
    DAMAGES["signature"](audited.location.address)
    assert not audited.verify().ok and audited.verify(tmp_path / "export").ok
    assert not audited.verify(new_only=True).ok


def test_only_the_ledgers_audited_last_keep_their_state(audited, tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "LEDGERS_KEPT", 2)
    for name in "abc":
        with onrecord.open(tmp_path / name) as other:
            other.preregister(plan())
            other.verify()
        assert audited.verify().resumed_after
    assert len(list((audited.home / "audits").iterdir())) == 2


def test_what_a_killed_audit_left_is_cleared_by_the_next(audited, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    kill = "import os, onrecord, onrecord_workers.audit as a\n"
    kill += "a.Walk.finish = lambda _: os._exit(9)\nonrecord.open().verify()"
    assert subprocess.run([sys.executable, "-c", kill], env=os.environ | {"TMPDIR": str(temporary)}).returncode == 9
    assert any(temporary.iterdir())
    assert audited.verify().ok and not any(temporary.iterdir())


def damage_at_random(folder, random):
    table, column = random.choice([("entries", "line"), ("entries", "line"), ("blobs", "data"), ("documents", "body")])
    key = {"entries": "seq", "blobs": "rowid", "documents": "key"}[table]
    with closing(sqlite3.connect(folder / "ledger.sqlite", isolation_level=None)) as database:
        row, data = random.choice(database.execute(f"SELECT {key}, {column} FROM {table} ORDER BY 1").fetchall())
        if random.random() < 0.25:
            database.execute(f"DELETE FROM {table} WHERE {key} = ?", [row])
        else:
            (data := bytearray(data))[random.randrange(len(data))] ^= 1
            database.execute(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", [bytes(data), row])


def test_a_resumed_audit_finds_what_a_whole_one_does_in_random_damage(audited, tmp_path):
    for seed in range(30):
        folder = shutil.copytree(audited.location.address, tmp_path / f"ledger-{seed}")
        shutil.copytree(audited.home / "audits", tmp_path / f"home-{seed}/audits")
        damage_at_random(folder, Random(seed))
        with onrecord.open(folder, home=tmp_path / f"home-{seed}") as auditor:
            resumed, whole = auditor.verify(), auditor.verify(whole=True)
        assert resumed.faults and resumed.faults == whole.faults, seed
