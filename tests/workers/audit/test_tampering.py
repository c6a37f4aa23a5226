"""Every way of altering an export, at every entry, is caught."""

import shutil
from datetime import UTC, datetime
from itertools import pairwise

import msgspec
import pytest

import onrecord
from onrecord_ledger.log.chain import NO_PREV, format_entry, parse_entry
from onrecord_ledger.log.checkpoints import sign_checkpoint
from onrecord_ledger.log.hashing import digest
from onrecord_ledger.log.keys import Key
from onrecord_ledger.stores import POSITION, Batch
from onrecord_schemas.record.commands import Head, Override, Request
from onrecord_schemas.record.events import Candidate, VerdictOverridden
from onrecord_workers.audit.exports import format_checkpoint
from tests.support import loss, plan, tie

replace = msgspec.structs.replace


class Copy:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        client.export(folder)
        self.lines = (folder / "ledger.jsonl").read_bytes().splitlines()

    def faults(self, lines, signer=None, **options):
        """With `signer`, the forger also signs a new checkpoint."""
        (self.folder / "ledger.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))
        if signer:
            head = Head(len(lines), digest(lines[-1]))
            checkpoint = sign_checkpoint(signer, self.client.create(), head, datetime.now(UTC))
            (self.folder / "checkpoint.json").write_bytes(format_checkpoint(checkpoint))
        home = self.folder.parent / "auditor"
        return {(fault.kind, fault.seq) for fault in onrecord.open(home=home).verify(self.folder, **options).faults}

    def signed(self, key, command, event, place):
        """The chain with a new entry at `place`, and nothing after it."""
        request = key.sign("request", Request(self.client.create(), "forged", command))
        return rehashed([*self.lines[: place - 1], format_entry(place, NO_PREV, datetime.now(UTC), request, event)])


def rehashed(lines):
    mended = []
    for line in lines:
        prev = digest(mended[-1]) if mended else NO_PREV
        mended.append(b'{"seq":%d,"prev":"%s",' % (len(mended) + 1, prev.encode()) + line[line.index(b'"time"') :])
    return mended


def kinds(faults):
    return {kind for kind, _ in faults}


@pytest.fixture
def copy(client, member, tmp_path):
    runner = member("ci", "runner", "worker")
    client.preregister(plan())
    runner.run("trial", **loss())
    runner.run("trial", **tie(cases=90))
    client.override("trial", "revise", "It needs more work.")
    client.note("trial", "Closed.")
    return Copy(client, tmp_path / "export")


def alterations(lines):
    for place, line in enumerate(lines):
        before, after = lines[:place], lines[place + 1 :]
        yield f"edit request {place}", [*before, line.replace(b'"key":"', b'"key":"x', 1), *after]
        yield f"edit event {place}", [*before, line.replace(b'"by":"', b'"by":"x'), *after]
        yield f"drop {place}", [*before, *after]
        yield f"duplicate {place}", [*before, line, line, *after]
        if after:
            yield f"swap {place}", [*before, after[0], line, *after[1:]]


def test_the_untouched_export_verifies_with_blake3_links(copy):
    assert copy.faults(copy.lines) == copy.faults(rehashed(copy.lines)) == set()
    assert all(parse_entry(b).entry.prev == digest(a) for a, b in pairwise(copy.lines))


def test_every_alteration_of_every_entry_is_caught(copy):
    for name, lines in alterations(copy.lines):
        assert copy.faults(lines), name
        assert copy.faults(rehashed(lines)), name


def test_even_a_member_who_signs_a_new_checkpoint_can_only_cut_the_tail(copy):
    held = copy.client.checkpoint()
    forged = {name: rehashed(lines) for name, lines in alterations(copy.lines)}
    unseen = [name for name, lines in forged.items() if not copy.faults(lines, copy.client.key)]
    assert unseen == [f"drop {len(copy.lines) - 1}"]
    assert kinds(copy.faults(forged[unseen[0]], copy.client.key, checkpoints=[held])) == {"checkpoint"}


def test_every_fault_is_reported_at_its_entry(copy):
    lines = [line.replace(b"passes more", b"passes all").replace(b"more work", b"no work") for line in copy.lines]
    assert copy.faults(lines) >= {("signature", 3), ("rule", 3), ("chain", 4), ("signature", 8), ("chain", 9)}


@pytest.mark.parametrize("junk", [b"", b"{", b"\xff\xfe", b"[" * 100_000, b'{"seq":4}'], ids=range(5))
def test_an_unreadable_entry_is_a_fault_and_not_a_crash(copy, junk):
    for place in range(len(copy.lines)):
        assert ("chain", place + 1) in copy.faults([*copy.lines[:place], junk, *copy.lines[place + 1 :]])


def test_each_piece_of_evidence_is_missed_or_found_altered(copy):
    paths = sorted((copy.folder / "evidence").iterdir())
    assert len(paths) == 4
    for path, other in zip(paths, [*paths[1:], paths[0]], strict=True):
        original = path.read_bytes()
        shutil.copy(other, path)
        assert kinds(copy.faults(copy.lines)) == {"evidence"}
        path.unlink()
        assert kinds(copy.faults(copy.lines)) == {"evidence"}
        path.write_bytes(original)


def test_a_worker_that_signs_a_false_verdict_is_caught_by_recomputation(copy):
    entry = parse_entry(copy.lines[4]).entry
    command = entry.request.command
    for change in ({"outcome": "CONFIRMED", "disposition": "adopt-challenger"}, {"low": -0.01}):
        result = replace(command.result, findings={"challenger": replace(command.result.finding, **change)})
        lines = copy.signed(copy.client.key, replace(command, result=result), replace(entry.event, by="founder"), 5)
        assert ("verdict", 5) in copy.faults(lines, copy.client.key)


@pytest.mark.parametrize(
    "lie", [{"closeness": "near"}, {"aborted": True}, {"adds": False}, {"harmed": ("all",)}, {"pass_fail": ("cost",)}]
)
def test_a_worker_that_misreports_a_trial_is_caught(copy, lie):
    entry, key = parse_entry(copy.lines[4]).entry, copy.client.key
    command = entry.request.command
    forged = replace(command, trials={"challenger": replace(command.trials["challenger"], **lie)})
    assert ("verdict", 5) in copy.faults(copy.signed(key, forged, replace(entry.event, by="founder"), 5), key)


def test_a_worker_that_hides_an_overlap_or_claims_a_look_is_caught(copy):
    entry, key = parse_entry(copy.lines[6]).entry, copy.client.key
    command, bound = entry.request.command, replace(entry.event, by="founder", binding=True, not_binding=None)
    assert copy.faults(copy.signed(key, command, bound, 7), key) == {("rule", 7)}
    hidden = replace(command, overlaps=dict.fromkeys(command.overlaps, 0))
    assert ("verdict", 7) in copy.faults(copy.signed(key, hidden, bound, 7), key)


def test_an_override_by_anyone_but_the_owner_is_caught(copy, member):
    command = Override("trial", digest(copy.lines[6]), "adopt-challenger", "Trust me.")
    for key in (Key(), member("ci").key):
        lines = copy.signed(key, command, VerdictOverridden("founder", Candidate("new")), 8)
        assert copy.faults(lines, copy.client.key) == {("rule", 8)}


def test_the_checkpoint_must_be_there_and_be_a_members(copy, member):
    assert kinds(copy.faults(copy.lines, Key())) == {"checkpoint"}
    assert kinds(copy.faults(copy.lines, member("ci").key, key=copy.client.key.public)) == {"checkpoint"}
    assert copy.faults(copy.lines, copy.client.key, key=copy.client.key.public) == set()
    (copy.folder / "checkpoint.json").unlink()
    assert kinds(copy.faults(copy.lines)) == {"checkpoint"}


@pytest.mark.parametrize(
    "edit", [{"documents": {"mark:forged": b"{}"}}, {"topics": [("experiment:trial", 1)]}], ids=["document", "index"]
)
def test_an_edited_projection_is_caught_and_mended(copy, edit):
    store = copy.client.ledger.reader
    store.append(Batch(store.documents([POSITION])[0], **edit))
    assert [fault.kind for fault in copy.client.verify().faults] == ["projection"]
    copy.client.rebuild()
    assert copy.client.verify().ok


def test_many_processes_find_the_same_faults(copy, monkeypatch):
    monkeypatch.setattr("onrecord_workers.audit.pool.BATCH_LINES", 1)
    lines = [line.replace(b'"REFUTED"', b'"CONFIRMED"') for line in copy.lines]
    assert ("verdict", 5) in copy.faults(lines, jobs=2) == copy.faults(lines)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"metric":"score"', b'"metric":"other"'),
        (b'"value":"score"', b'"value":"score >"'),
        (b',"at_least":0.0', b""),
        (b'"baseline":{"name":"old"},', b""),
    ],
)
def test_a_plan_altered_into_nonsense_is_a_fault_and_not_a_crash(copy, old, new):
    assert ("rule", 3) in copy.faults([line.replace(old, new) for line in copy.lines])
