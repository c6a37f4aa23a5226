"""Rewound and forked ledgers, exports and imports."""

import shutil
from pathlib import Path

import pytest

import onrecord
from tests.support import plan, tie, win


@pytest.fixture
def rewound(tmp_path):
    """A ledger that has been put back to before its first run."""
    with onrecord.open() as client:
        client.preregister(plan())
    shutil.copytree(tmp_path / "ledger", tmp_path / "backup")
    with onrecord.open() as client:
        client.run("trial", **tie())
    shutil.rmtree(tmp_path / "ledger")
    shutil.copytree(tmp_path / "backup", tmp_path / "ledger")


def test_a_rewound_ledger_is_refused_wherever_it_is(rewound, tmp_path):
    for address in (None, tmp_path / "backup"):
        with pytest.raises(onrecord.Tampered, match="rewound"):
            onrecord.open(address).run("trial", **win())
    assert [fault.kind for fault in onrecord.open().verify().faults] == ["checkpoint"]


def test_a_fork_is_refused_until_it_is_accepted(rewound, client, tmp_path):
    assert onrecord.client.Client(home=tmp_path / "amnesiac", key=client.key).run("trial", **win()).binding
    with pytest.raises(onrecord.Tampered, match="forked"):
        client.gate("trial")
    client.forget()
    assert client.gate("trial").open


def test_deleting_the_ledger_does_not_reset_the_looks_unnoticed(rewound, tmp_path):
    shutil.rmtree(tmp_path / "ledger")
    with pytest.raises(onrecord.Tampered, match="gone"):
        onrecord.open().preregister(plan())
    assert not (tmp_path / "ledger").exists()


def test_an_export_moves_to_either_store_with_its_hashes_and_its_looks(client, address, tmp_path):
    client.preregister(plan())
    client.erase("trial", "Personal data.", run=client.run("trial", **tie(prefix="private")).run)
    client.run("trial", **tie())
    client.export(tmp_path / "export")
    with onrecord.open(address) as moved:
        assert moved.restore(tmp_path / "export") == 7
        assert moved.reader().lines(0, 9) == client.reader().lines(0, 9)
        assert moved.show("trial") == client.show("trial")
        assert moved.note("trial", "Moved.").seq == 8
        assert moved.verify().ok


def test_import_continues_its_own_chain_and_no_other(client, tmp_path):
    client.preregister(plan())
    mirror, other = (onrecord.open(tmp_path / name, home=tmp_path / f"{name}-home") for name in ("mirror", "other"))
    for length in (2, 3):
        client.export(tmp_path / "export")
        assert mirror.restore(tmp_path / "export") == length
        client.note("trial", "More.")
    other.preregister(plan())
    with pytest.raises(onrecord.Refused, match="empty store"):
        other.restore(tmp_path / "export")


def test_a_tampered_export_is_not_imported(client, tmp_path):
    client.preregister(plan())
    client.export(tmp_path / "export")
    chain = tmp_path / "export" / "ledger.jsonl"
    chain.write_bytes(chain.read_bytes().replace(b"passes more", b"passes all"))
    with pytest.raises(onrecord.Tampered):
        onrecord.open(tmp_path / "copy").restore(chain.parent)
    assert not (tmp_path / "copy").exists()


def test_export_overwrites_nobodys_files(client, tmp_path):
    client.preregister(plan())
    client.export(tmp_path / "export")
    (tmp_path / "export" / "notes.txt").write_text("Mine.")
    with pytest.raises(onrecord.Refused, match="new folder"):
        client.export(tmp_path / "export")
    assert (tmp_path / "export" / "notes.txt").exists()


def test_an_older_export_verifies_and_is_said_to_be_older(client, tmp_path):
    client.preregister(plan())
    client.export(tmp_path / "export")
    client.note("trial", "Later.")
    client.close()
    chain = tmp_path / "export" / "ledger.jsonl"
    chain.write_bytes(chain.read_bytes().replace(b"\n", b"\r\n"))
    audit = onrecord.open().verify(chain.parent)
    assert audit.ok and any("seen entry 3" in line for line in audit.not_proved)


def test_an_outsider_can_pass_on_an_imported_ledger_but_not_vouch_for_one(client, member, tmp_path):
    client.preregister(plan())
    client.export(tmp_path / "export")
    outsider = onrecord.open(tmp_path / "copy", home=tmp_path / "outsider")
    outsider.restore(tmp_path / "export")
    outsider.export(tmp_path / "again")
    assert outsider.verify(tmp_path / "again", key=client.key.public).ok
    with pytest.raises(onrecord.NotAuthorized):
        member("stranger").export(tmp_path / "unsigned")


def test_a_read_only_copy_can_be_audited(client, monkeypatch):
    client.preregister(plan())
    client.close()
    monkeypatch.setattr("os.access", lambda path, mode: str(path) != client.location.address)
    with onrecord.open() as reader:
        assert reader.verify().ok
        assert [path.name for path in Path(client.location.address).iterdir()] == ["ledger.sqlite"]
