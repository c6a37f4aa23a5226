"""Prompts and outputs never reach the branch."""

import subprocess

import pytest

import onrecord
from onrecord_workers.texts import kept_text
from tests.crashes.world import files_holding
from tests.support import call, plan, win

KEEPING = plan(keep=["answer"])


def everything_in(remote):
    return subprocess.check_output(["git", "-C", remote, "cat-file", "--batch", "--batch-all-objects"])


def test_text_is_kept_only_once_the_evidence_is_apart(client, remote, tmp_path):
    with pytest.raises(onrecord.Refused, match="move-evidence"):
        client.preregister(KEEPING)
    call("move-evidence", tmp_path / "apart")
    with onrecord.open() as later:
        later.preregister(KEEPING)
        run = later.run("trial", **win(answer="Quince")).run
        assert kept_text(later.reader(), run).text and b"Quince" not in everything_in(remote)


def test_an_import_pushes_no_text_and_can_be_finished(remote, tmp_path, monkeypatch):
    with onrecord.open(tmp_path / "folder") as first:
        first.preregister(KEEPING)
        first.run("trial", **win(answer="Quince"))
        first.export(tmp_path / "export")
    assert "ONRECORD_EVIDENCE" in call("import", tmp_path / "export", status=2).stderr
    monkeypatch.setenv("ONRECORD_EVIDENCE", str(tmp_path / "apart"))
    call("import", tmp_path / "export")
    call("gate", "trial")
    assert b"Quince" not in everything_in(remote)


def test_text_is_shown_from_another_machine_and_erasing_leaves_no_copy(client, fresh, tmp_path):
    client.preregister(plan("founding"))
    client.move_evidence(tmp_path / "apart")
    (owner := fresh(key=client.key)).preregister(KEEPING)
    run = owner.run("trial", **win(answer="Quince")).run
    assert fresh().cases("trial", show="answer").columns()["challenger.answer"] == ["Quince"] * 80
    owner.erase("trial", "Asked.", run=run, text=True)
    assert not files_holding(tmp_path, "Quince") and fresh().gate("trial").open
