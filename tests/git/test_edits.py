"""Whoever can push can edit. None of it opens a gate, on a machine that has seen nothing either."""

import json
import re
import subprocess
from functools import partial

import msgspec
import pytest

from onrecord import Refused, Tampered
from onrecord_ledger.log.hashing import digest, id_of
from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.runs import run_to_judge
from onrecord_ledger.stores.git import layout
from onrecord_schemas.record.commands import AttachNote, RecordVerdict
from onrecord_workers.evidence import decode
from onrecord_workers.methods.results import result_of
from onrecord_workers.trials.judging import judge_trials
from tests.git.support import BRANCH, WITNESS, bare_repository, editing, git
from tests.support import loss, plan, queue, results, win

A1, B2 = {"commit": "a1"}, {"commit": "b2"}
CHAIN = layout.chain_file(1)


def evidence_of(client, run):
    return run_to_judge(client.reader(), run).evidence


def record_false_pass(client, run, like):
    """As a job's own key can: a verdict that follows the rules, but is computed from another run's evidence."""
    task, evidence = run_to_judge(client.reader(), run), decode(client.reader().blob(evidence_of(client, like)))
    packet, reports = judge_trials(task, evidence, decode, dict.fromkeys(task.tasks))
    data = msgspec.json.encode(packet)
    verdict = RecordVerdict(task.experiment, run, digest(data), result_of(packet), {}, id_of(task.tasks), reports)
    client.send(verdict, {verdict.packet: data})


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda lines: [*lines[:-1], lines[-1].replace(b"REFUTED", b"CONFIRMED")], "signature"),
        (lambda lines: [*lines[:-1], lines[-1].replace(b'"binding":true', b'"binding":false')], '{"binding":true}'),
        (lambda lines: [*lines[:2], *lines[4:]], "numbered"),
        (lambda lines: [*lines, lines[-1]], "numbered"),
        (lambda lines: [*lines, b"{}"], "cannot be read"),
        (lambda lines: lines[:4], "an earlier commit recorded"),
        (lambda lines: [], "cut short"),
    ],
)
def test_an_edited_chain_is_refused_until_it_is_put_back(owner, remote, fresh, edit, cause):
    owner.run("trial", **win(), identity=A1)
    owner.run("trial", **loss(), identity=A1)
    with editing(remote) as clone:
        sound = (clone / CHAIN).read_bytes()
        (clone / CHAIN).write_bytes(layout.format_chain(edit(sound.splitlines())))
    for client in (fresh(), owner):
        with pytest.raises(Tampered, match=cause):
            client.gate("trial", A1)
    with editing(remote) as clone:
        (clone / CHAIN).write_bytes(sound)
    assert owner.gate("trial", A1).exit_status == 10


def advised(error, remote):
    """Runs the commands that a refusal gives, by their position, in a repository of the user's."""
    git(remote.parent, "init", "--quiet", "mending")
    commands = re.findall("`(git [^`]*)`", str(error.value))
    return lambda at: subprocess.run(commands[at], shell=True, check=True, cwd=remote.parent / "mending")


@pytest.mark.parametrize("change", [(f"refs/heads/{BRANCH}", f"{BRANCH}~2"), ("-d", f"refs/heads/{BRANCH}")])
def test_a_rewound_or_deleted_branch_is_refused_by_a_fresh_job_and_can_be_put_back(owner, remote, fresh, change):
    owner.run("trial", **win(), identity=A1)
    stale = fresh(key=owner.key)
    assert stale.gate("trial", A1).open
    owner.run("trial", **loss(), identity=A1)
    git(remote, "update-ref", *change)
    for client in (fresh(key=owner.key), stale):
        for action in (partial(client.gate, "trial", A1), partial(client.preregister, plan()), client.verify):
            with pytest.raises(Tampered, match=r"rewound|deleted") as error:
                action()
    advised(error, remote)(0)
    assert [client.gate("trial", A1).exit_status for client in (fresh(), stale, owner)] == [10] * 3


def test_a_rewind_between_a_fetch_and_its_push_is_not_written_over(owner, remote, fresh):
    (job := fresh(key=owner.key)).note("trial", "Hello.")
    owner.run("trial", **loss(), identity=A1)
    git(remote, "update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}~2")
    with pytest.raises(Tampered, match="rewound"):
        job.send(AttachNote("trial", "Again.", "memo"))


def test_a_branch_without_its_witness_is_refused_until_it_is_accepted(owner, remote, fresh):
    git(remote, "update-ref", "-d", WITNESS)
    for client in (owner, fresh()):
        with pytest.raises(Tampered, match="is gone") as error:
            client.list()
    advised(error, remote)(0)
    assert fresh(key=owner.key).run("trial", **win(), identity=A1).gate.open


def test_a_rewind_on_purpose_is_still_refused_by_whoever_saw_more(owner, remote, fresh):
    owner.run("trial", **win(), identity=A1)
    owner.run("trial", **loss(), identity=A1)
    checkpoint = owner.checkpoint()
    git(remote, "update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}~2")
    with pytest.raises(Tampered) as error:
        fresh().list()
    advised(error, remote)(1)
    for action in (lambda: owner.gate("trial", A1), lambda: owner.note("trial", "Hello.")):
        with pytest.raises(Tampered, match="rewound"):
            action()
    assert not fresh().verify(checkpoints=[checkpoint]).ok
    owner.forget()
    assert owner.gate("trial", A1).open


def test_a_false_verdict_opens_no_gate(owner, fresh):
    passed = owner.run("trial", **win(), identity=A1).run
    record_false_pass(owner, queue(owner, loss(), **B2), like=passed)
    for client in (fresh(), owner):
        with pytest.raises(Tampered, match="does not follow from its evidence"):
            client.gate("trial", B2)
        assert client.gate("trial", A1).open
    with pytest.raises(Tampered, match="does not follow"):
        fresh(key=owner.key).run("trial", **loss(), identity=B2)


def test_a_false_adoption_pays_for_no_try(owner, fresh):
    passed = owner.run("trial", **win(), identity=A1).run
    record_false_pass(owner, queue(owner, loss(), **B2), like=passed)
    with pytest.raises(Tampered, match="does not follow"):
        fresh(key=owner.key).run("trial", **results(30, 0), identity={"commit": "c3"})
    assert fresh(key=owner.key).run("trial", **results(31, 0), identity={"commit": "d4"}, line="pr-7").gate.open


def test_a_false_watch_hides_no_refutation(owner, fresh):
    passed = owner.run("trial", **win(), identity=A1).run
    assert owner.gate("trial", A1).open
    record_false_pass(owner, queue(owner, loss(), **A1), like=passed)
    with pytest.raises(Tampered, match="does not follow"):
        owner.gate("trial", A1)


def test_a_pass_whose_evidence_was_taken_away_opens_no_gate(owner, remote, fresh):
    path = layout.evidence_file(evidence_of(owner, owner.run("trial", **win(), identity=A1).run))
    earlier = fresh()
    assert earlier.gate("trial", A1).open
    with editing(remote) as clone:
        (clone / path).unlink()
    for client in (fresh(), earlier):
        with pytest.raises(Tampered, match="missing or altered"):
            client.gate("trial", A1)
    owner.run("trial", **win(), identity=A1)
    assert fresh().gate("trial", A1).open


def test_a_pass_needs_the_evidence_of_its_promoted_baseline(client, remote, fresh):
    client.preregister(plan(bar=-0.2, challenger={"per_run": ["commit"]}))
    path = layout.evidence_file(evidence_of(client, client.run("trial", **win(), identity=A1).run))
    client.promote("trial", A1)
    client.run("trial", challenger=results(30, 0)["challenger"], identity=B2, line="pr-7")
    assert fresh().gate("trial", B2).open
    with editing(remote) as clone:
        (clone / path).unlink()
    with pytest.raises(Tampered, match="missing or altered"):
        fresh().gate("trial", B2)


def test_a_strangers_ledger_is_told_from_the_teams(owner, remote, fresh, tmp_path, monkeypatch):
    token, pinned = Key.parse(owner.token("ci", ["runner", "worker"])), f"git+file://{remote}#ledger={owner.create()}"
    assert fresh(key=token).run("trial", **win(), identity=A1).exit_status == 0
    monkeypatch.setenv("CI", "true")
    assert fresh(pinned).gate("trial", A1).open and fresh(key=token).gate("trial", A1).open
    stranger = fresh(f"git+file://{bare_repository(tmp_path, 'other.git')}")
    stranger.preregister(plan(challenger={"per_run": ["commit"]}))
    stranger.grant("ci", token.public, ["runner", "worker"])
    stranger.run("trial", **win(), identity=B2)
    git(tmp_path / "other.git", "push", "--quiet", "--mirror", remote)
    for client in (owner, fresh(pinned), fresh(key=token)):
        with pytest.raises(Tampered):
            client.gate("trial", B2)
    with pytest.raises(Refused, match="#ledger="):
        fresh().gate("trial", B2)
    for ref in (f"refs/heads/{BRANCH}", WITNESS):
        git(remote, "update-ref", "-d", ref)
    with pytest.raises(Tampered, match="holds none; the address is wrong"):
        fresh(pinned).preregister(plan())


@pytest.mark.parametrize("mark", [("outbox", "0123456789abcdef/../../key", "-"), ("cache", "tip", "-")])
def test_a_mark_reaches_nothing_but_evidence(owner, remote, fresh, mark):
    with editing(remote) as clone:
        (clone / layout.MARKS).mkdir()
        (clone / layout.marks_file(mark[:2])).write_text(json.dumps([mark]))
    with pytest.raises(Tampered, match="marks"):
        fresh().list()


def test_a_branch_of_code_is_not_taken_for_a_ledger(remote, fresh, tmp_path):
    git(tmp_path, "init", "--quiet", "code")
    git(tmp_path / "code", "commit", "--quiet", "--allow-empty", "--message", "Start")
    git(tmp_path / "code", "push", "--quiet", remote, "HEAD:refs/heads/main")
    with pytest.raises(Refused, match="holds no ledger"):
        fresh(f"git+file://{remote}#branch=main").preregister(plan())
    fresh(f"git+file://{remote}#branch=ledgers/nightly").preregister(plan())
    assert git(remote, "rev-list", "--count", "main") == "1"
