"""A failed audit stands until one as strict passes, and meanwhile nothing passes for the user who made it."""

import shutil
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

import onrecord
from onrecord.client.last_audit import LastAudit
from onrecord_workers.audit.walk import Walk
from tests.support import call, plan, win
from tests.workers.audit.damage import alter, delete, sql


@pytest.fixture
def passed(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.note("trial", "First.")
    client.note("trial", "Second.")
    return client


@pytest.fixture
def stranger(tmp_path):
    return lambda: onrecord.open(home=tmp_path / "stranger")


def test_a_plain_audit_does_not_clear_what_a_checkpoint_found(passed, stranger):
    held = passed.checkpoint()
    delete(passed.location.address, 6)
    stranger().rebuild(allow_lost=True)
    assert not stranger().verify(checkpoints=[held]).ok
    for _ in range(2):
        [fault] = stranger().verify().faults
        assert "entry 6 is lost" in fault.detail and "your last, failed audit" in fault.detail
    with pytest.raises(onrecord.Tampered, match="checkpoint fault at entry 6"):
        stranger().gate("trial")
    stranger().forget()
    assert stranger().gate("trial").open
    assert "`rebuild --allow-lost` accepted that entry 6 is lost" in " ".join(stranger().verify().not_proved)


def test_a_mistyped_key_or_a_damaged_checkpoint_is_no_dead_end(passed):
    assert not passed.verify(key="0" * 64).ok and not passed.verify().ok
    assert passed.verify(key=passed.key.public).ok
    assert not passed.verify(checkpoints=[replace(passed.checkpoint(), signature="0" * 128)]).ok
    assert passed.verify().ok and passed.gate("trial").open


def test_an_unreadable_record_of_an_audit_is_no_pass(passed):
    passed.verify(key="0" * 64)
    [record] = (passed.home / "heads").glob("audit-*")
    record.write_text("{")
    assert "`onrecord forget`" in call("gate", "trial", status=2).stderr
    call("forget")
    call("gate", "trial")


def test_nothing_passes_until_the_ledger_is_mended(passed, stranger):
    alter(passed.location.address, "First.", "Other.")
    call("verify", status=3)
    assert "signature fault at entry 5" in call("gate", "trial", status=3).stderr
    with pytest.raises(onrecord.Tampered):
        passed.run("trial", **win())
    assert stranger().gate("trial").open
    alter(passed.location.address, "Other.", "First.")
    call("verify")
    call("gate", "trial")


def test_a_rebuild_mends_a_projection_and_lost_evidence_shuts_nothing(passed):
    sql(passed.location.address, "INSERT INTO documents VALUES ('mark:forged', '{}')")
    assert not passed.verify().ok
    call("gate", "trial", status=3)
    passed.rebuild(allow_lost=True)
    assert passed.gate("trial").open and "given up" not in " ".join(passed.verify().not_proved)
    sql(passed.location.address, "DELETE FROM blobs")
    assert not passed.verify().ok and passed.gate("trial").open


def test_a_pass_does_not_replace_a_failure_that_was_found_meanwhile(passed):
    passing = passed.verify()
    passed.verify(key="0" * 64)
    passed._heads.audited(LastAudit.of(passing), None)
    assert not passed.last_audit().audit.ok


def test_redis_keeps_the_trace_of_entries_given_up(redis_url, tmp_path):
    with onrecord.open(redis_url) as client:
        client.preregister(plan())
        delete(redis_url, client.note("trial", "First.").seq)
        client.rebuild(allow_lost=True)
        client.forget()
        assert "accepted that entry 3 is lost" in " ".join(client.verify().not_proved)


def test_lost_evidence_hides_no_forged_projection(passed):
    sql(passed.location.address, "INSERT INTO documents VALUES ('mark:forged', '{}')", "DELETE FROM blobs")
    assert {fault.kind for fault in passed.verify().faults} == {"evidence", "projection"}
    call("gate", "trial", status=3)
    passed.rebuild()
    call("gate", "trial")


@pytest.mark.parametrize("how", ["lost", "erased"])
def test_a_false_verdict_is_not_cleared_by_taking_its_evidence_away(client, monkeypatch, how):
    client.preregister(plan())
    with monkeypatch.context() as patch:
        patch.setattr("onrecord_workers.methods.evaluation.exploration.transitions", lambda *_: ())
        client.run("trial", **win())
    assert [(fault.kind, fault.seq) for fault in client.verify().faults] == [("verdict", 4)]
    if how == "lost":
        sql(client.location.address, "DELETE FROM blobs")
    else:
        client.erase("trial", "Personal data.", run=3)
    for _ in range(2):
        assert ("verdict", 4) in [(fault.kind, fault.seq) for fault in client.verify().faults]
    assert client.last_audit().grave.kind == "verdict"
    client.forget()
    assert client.verify().ok == (how == "erased")


def test_show_and_the_memo_say_that_the_audit_failed(passed):
    def warned():
        texts = call("show", "trial").stderr, call("report", "trial").stdout, passed.report("trial", format="html")
        return {"This ledger failed its audit" in text for text in texts}

    alter(passed.location.address, "First.", "Other.")
    assert warned() == {False}
    passed.verify()
    assert warned() == {True}


def test_a_forged_copy_shuts_only_its_own_gate(passed, tmp_path):
    passed.export(export := tmp_path / "export")
    (export / "ledger.jsonl").write_text((export / "ledger.jsonl").read_text().replace("First.", "Other."))
    alter(copy := shutil.copytree(passed.location.address, tmp_path / "copy"), "First.", "Other.")
    assert not passed.verify(export).ok and not onrecord.open(copy).verify().ok
    assert passed.gate("trial").open


@pytest.mark.parametrize("genuine", [True, False])
def test_an_erasure_during_the_audit_is_verified_and_is_no_loss(passed, stranger, monkeypatch, genuine):
    follow = Walk.follow

    def erase_first(walk, lines):
        monkeypatch.setattr(Walk, "follow", follow)
        passed.erase("trial", "Personal data.", run=3)
        if not genuine:
            alter(passed.location.address, "Personal data.", "Other data.")
        follow(walk, lines)

    monkeypatch.setattr(Walk, "follow", erase_first)
    audit = stranger().verify()
    assert (audit.ok, audit.entries, audit.not_recomputable) == (genuine, 7, (4,))


@pytest.mark.parametrize("trouble", [ImportError, MemoryError])
def test_trouble_on_the_auditors_machine_is_no_fault_of_the_ledger(passed, monkeypatch, trouble):
    monkeypatch.setattr("onrecord_workers.audit.recompute._recomputed", Mock(side_effect=trouble))
    with pytest.raises(trouble):
        passed.verify()
    assert passed.gate("trial").open
