"""Each damage is named once, at its own entry, and an anchor is credited with no more than it shows."""

import json
import os
import shutil
from datetime import UTC, datetime

import pytest

import onrecord
from tests.support import call, plan, queue, win
from tests.workers.audit.damage import alter, append, delete, sql
from tests.workers.audit.test_tampering import Copy, rehashed

NOTES = 30
LENGTH = 4 + NOTES


def write(client):
    """Entries 2 to 4 are a plan, a run and its verdict. Each later entry N is the note "Note N."."""
    client.preregister(plan())
    if client.location.redis_url:
        queue(client, win())
        client.note("trial", "No worker runs here.")
    else:
        client.run("trial", **win())
    for seq in range(5, LENGTH + 1):
        client.note("trial", f"Note {seq}.")


def found(audit):
    return [(fault.kind, fault.seq) for fault in audit.faults]


def with_note_20_altered(lines):
    return [line.replace(b"Note 20.", b"Other.") for line in lines]


@pytest.fixture
def copy(client, tmp_path):
    write(client)
    return Copy(client, tmp_path / "export")


def audit_of(copy, lines):
    (copy.folder / "ledger.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
    return onrecord.open(home=copy.folder.parent / "auditor").verify(copy.folder)


def damages(lines):
    before, (seventh, eighth, ninth), after = lines[:6], lines[6:9], lines[9:]
    rest = [eighth, ninth, *after]
    yield [*before, *rest], 7, "entry 7 is missing"
    yield [*before, *after], 7, "entries 7 to 9 are missing"
    yield [*before, b"junk", seventh, *rest], 7, "does not belong"
    yield [*before, b"junk", *rest], 7, "cannot be read"
    yield [*before, lines[2].replace(b'"key":"', b'"key":"x', 1), seventh, *rest], 7, "does not belong"
    yield [*before, seventh, seventh, *rest], 7, "stored twice"
    yield [*before, seventh, eighth, ninth, seventh, *rest], 7, "stored twice; likewise at 8, 9"
    yield [*before, eighth, seventh, ninth, *after], 7, "entry 8 is stored before it"
    yield [*before, *rest, seventh], 7, "entry 8 is stored before it"
    yield [*before, lines[-1], seventh, *rest[:-1]], 7, f"entry {LENGTH} is stored before it"


def test_one_line_too_many_or_too_few_is_one_fault_and_shifts_no_later_one(copy):
    for lines, seq, words in damages(copy.lines):
        first, *later = (audit := audit_of(copy, with_note_20_altered(lines))).faults
        assert found(audit) == [("chain", seq), ("signature", 20), ("chain", 21)], (words, later)
        assert words in first.detail and audit.entries == LENGTH


@pytest.mark.parametrize("number", [3, 9, 500, 10**15])
def test_a_damaged_number_is_no_gap(copy, number):
    lines = [line.replace(b'{"seq":7,"prev"', b'{"seq":%d,"prev"' % number) for line in copy.lines]
    assert found(audit_of(copy, lines)) == [("chain", 7), ("chain", 8)]


def test_what_rests_on_a_lost_entry_is_told_as_one_fault(copy):
    audit = audit_of(copy, with_note_20_altered([copy.lines[0], *copy.lines[2:]]))
    assert found(audit)[:2] == [("chain", 2), ("rule", 3)] and ("signature", 20) in found(audit)
    assert "likewise at 4, 5" in audit.faults[1].detail and "damage at entry 2" in audit.faults[1].detail
    for place in range(6):
        without = [*copy.lines[:place], *copy.lines[place + 1 :]]
        assert len(audit_of(copy, without).faults) <= 4 and len(audit_of(copy, rehashed(without)).faults) <= 6


@pytest.mark.parametrize("page", [4, 1000])
def test_a_live_store_with_a_gap_is_read_once(address, monkeypatch, page):
    monkeypatch.setattr("onrecord_workers.audit.live.PAGE", page)
    with onrecord.open(address) as client:
        write(client)
        delete(address, 6, *range(9, 25), 30)
        assert found(client.verify()) == [("chain", 6), ("chain", 9), ("chain", 30)]


def test_a_write_to_a_redis_with_a_gap_ends(redis_url):
    with onrecord.open(redis_url) as client:
        write(client)
        delete(redis_url, 6)
        with pytest.raises(onrecord.Tampered, match="entries missing"):
            client.note("trial", "More.")


def test_a_row_under_a_wild_number_is_found(client):
    write(client)
    sql(client.location.address, f"UPDATE entries SET seq = {10**15} WHERE seq = {LENGTH}")
    [fault] = client.verify().faults
    assert (fault.kind, fault.seq) == ("chain", LENGTH) and "renumbered" in fault.detail


def test_a_cut_tail_is_lost_entries_and_no_rebuild_hides_it(address, tmp_path):
    with onrecord.open(address) as client:
        write(client)
    delete(address, LENGTH - 1, LENGTH)
    with onrecord.open(address, home=tmp_path / "stranger") as stranger:
        for _ in range(2):
            [fault] = stranger.verify().faults
            assert (fault.kind, fault.seq) == ("checkpoint", LENGTH - 1) and "rebuild" not in fault.detail
            assert f"entries {LENGTH - 1} to {LENGTH} are lost" in fault.detail
            for refused in (stranger.rebuild, lambda: stranger.gate("trial")):
                with pytest.raises(onrecord.Tampered, match="are lost"):
                    refused()
            stranger.forget()
        assert stranger.rebuild(allow_lost=True) == LENGTH - 2 and stranger.verify().ok
    assert "this machine saw entry" in onrecord.open(address).verify().faults[0].detail


def test_no_rebuild_hides_a_changed_newest_entry(client, tmp_path):
    write(client)
    alter(client.location.address, f"Note {LENGTH}.", "Other.")
    with pytest.raises(onrecord.Tampered, match="changed"):
        onrecord.open(home=tmp_path / "stranger").rebuild()


def test_an_import_is_remembered_and_an_older_backup_can_be_accepted(client, tmp_path):
    client.preregister(plan())
    client.export(tmp_path / "older")
    client.run("trial", **win())
    client.export(tmp_path / "newer")

    def auditor():
        return onrecord.open(tmp_path / "copy", home=tmp_path / "auditor")

    auditor().restore(tmp_path / "newer")
    shutil.rmtree(tmp_path / "copy")
    auditor().restore(tmp_path / "older")
    auditor().rebuild()
    [fault] = auditor().verify().faults
    assert "entries 3 to 4 are lost" in fault.detail and "the import on this machine saw entry 4" in fault.detail
    with pytest.raises(onrecord.Tampered, match="rewound"):
        auditor().gate("trial")
    auditor().forget()
    assert auditor().verify().ok


def test_an_entry_that_the_projections_lack_is_one_fault(client, tmp_path):
    write(client)
    client.close()
    shutil.copytree(tmp_path / "ledger", tmp_path / "behind")
    with onrecord.open() as ahead:
        ahead.preregister(plan("other"))
        append(tmp_path / "behind", ahead.reader().last()[1])
    assert found(onrecord.open(tmp_path / "behind").verify()) == [("projection", LENGTH + 1)]


def test_an_anchor_proves_only_what_came_after_it(client, member, tmp_path):
    client.preregister(plan())
    held = client.checkpoint()
    client.note("trial", "Later.")
    client.close()
    for path in (client.home / "heads").iterdir():
        os.utime(path, (seen := datetime(2040, 1, 2, 3, 4, 5, tzinfo=UTC).timestamp(), seen))

    audit = onrecord.open().verify()
    assert "Entries 1 to 3 have not changed since this machine saw them at 2040-01-02 03:04:05 UTC." in audit.proved
    assert "not rewritten or cut short before 2040-01-02 03:04:05 UTC" in " ".join(audit.not_proved)

    stranger = member("stranger")
    assert "never rewritten" in " ".join(stranger.verify().not_proved)
    audit = stranger.verify(checkpoints=[held])
    assert any("Entries 1 to 2" in line and "founder, who signed a checkpoint" in line for line in audit.proved)
    assert "That entry 3 is as first written" in " ".join(audit.not_proved)


def test_the_command_line_shows_an_entry_in_full_even_on_a_damaged_ledger(client):
    write(client)
    fifth, sixth = client.log(limit=2, before=7)
    [line] = client.reader().lines_at([6])
    shown = call("log", "--entry", 6).stdout
    for part in (sixth.hash, fifth.hash, client.key.public, "attached a memo: Note 6.", line.decode()):
        assert part in shown
    assert "ends at entry" in call("log", "--entry", 99, status=2).stderr

    alter(client.location.address, "Note 6.", "Other.")
    append(client.location.address, b"\x1b[2J\xff")
    delete(client.location.address, 9)
    assert json.loads(call("log", "--entry", 6, "--json", status=3).stdout)["faults"] == [
        "the signature does not match the request",
        "entry 7 names another hash for it",
    ]
    assert client.entry(9).faults == ("it is missing",)
    assert r"\x1b[2J\xff" in call("log", "--entry", LENGTH + 1, status=3).stdout
