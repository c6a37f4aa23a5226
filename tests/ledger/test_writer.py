import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec
import pytest

import onrecord
from onrecord_ledger.log.chain import parse_entry, signed_request
from onrecord_ledger.stores import POSITION, Batch, chain_end
from onrecord_schemas.record.commands import AttachNote, Head, Request, Signed
from onrecord_workers.judge import fail, judge
from tests.support import plan, queue, tie, win


@pytest.fixture
def client(address):
    with onrecord.open(address) as client:
        client.preregister(plan())
        yield client


def note(client, key="one", text="A note."):
    return client.key.sign("request", Request(client.create(), key, AttachNote("trial", text)))


def test_a_repeated_request_is_one_entry(client):
    assert client.ledger.submit(note(client)) == client.ledger.submit(note(client))
    with pytest.raises(onrecord.Refused, match="idempotency key"):
        client.ledger.submit(note(client, text="Another."))
    assert len(client.log()) == 3


def test_an_append_whose_reply_was_lost_is_not_made_twice(client, monkeypatch):
    store = client.ledger.reader
    append = store.append
    monkeypatch.setattr(store, "append", lambda batch: append(batch) and append(batch))
    assert client.note("trial", "Once.").seq == 3
    assert len(client.log()) == 3


def test_concurrent_callers_and_clients_make_one_sound_chain(client, address):
    clients = [client, onrecord.open(address), onrecord.open(address)]
    with ThreadPoolExecutor(24) as pool:
        seqs = list(pool.map(lambda number: clients[number % 3].note("trial", f"Note {number}").seq, range(240)))
    assert sorted(seqs) == list(range(3, 243))
    assert client.verify().ok


def test_no_entry_comes_between_a_precondition_and_its_append(client, address):
    other, store = onrecord.open(address), client.ledger.store

    def write(number):
        if number % 3:
            (client, other)[number % 2].note("trial", "Beside it.")
            return
        newest = []
        signed = note(client, f"checked-{number}")
        record = client.ledger.submit(signed, precondition=lambda: newest.append(chain_end(store)[0]))
        assert record.seq == newest[-1] + 1

    with other, ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(60)))
    assert client.log()[-1].seq == 62


def test_a_precondition_that_keeps_losing_holds_up_no_other_write(client, address, monkeypatch):
    monkeypatch.setattr("onrecord_ledger.writer.CONTENTION_SECONDS", 10)
    beside = []

    def overtaken():
        if not beside:
            beside.append(pool.submit(client.note, "trial", "Behind it."))
        if not beside[0].done():
            other.note("trial", "From another replica.")

    with onrecord.open(address) as other, ThreadPoolExecutor(1) as pool:
        record = client.ledger.submit(note(client), precondition=overtaken)
    assert beside[0].result().seq < record.seq


def test_a_caller_interrupted_while_it_waits_holds_up_no_other_write(client):
    writer, writing, interrupted = client.ledger, threading.Event(), threading.Event()

    def interrupt_the_next():
        writing.set()
        while not writer._waiting:
            interrupted.wait(0.001)
        while not interrupted.wait(0.05):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def interrupt(*_):
        if not interrupted.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    def aside(call):
        (thread := threading.Thread(target=call, daemon=True)).start()
        return thread

    before = signal.signal(signal.SIGUSR1, interrupt)
    first = aside(lambda: writer.submit(note(client), precondition=interrupt_the_next))
    assert writing.wait(10)
    with pytest.raises(KeyboardInterrupt):
        client.note("trial", "Interrupted.")
    first.join(10)
    signal.signal(signal.SIGUSR1, before)
    aside(lambda: client.note("trial", "Afterwards.")).join(10)
    assert client.log()[-1].seq == 4


def test_one_refusal_does_not_spoil_the_writes_beside_it(client):
    def attempt(number):
        try:
            return client.note("trial" if number % 2 else "absent", "Text.").seq
        except onrecord.NotFound:
            return None

    with ThreadPoolExecutor(16) as pool:
        assert [seq is not None for seq in pool.map(attempt, range(64))] == [False, True] * 32


def test_a_refusal_is_not_decided_on_stale_state(client, address):
    with pytest.raises(onrecord.NotFound):
        client.note("later", "Too early.")
    onrecord.open(address).preregister(plan("later"))
    assert client.note("later", "In time.").seq == 4


def test_racing_workers_judge_a_trials_runs_once_each_and_in_order(client, address):
    runs = [queue(client, tie(prefix=f"batch-{number}")) for number in range(6)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda run: judge(onrecord.open(address).sender(), run), runs * 2))
    verdicts = client.show("trial").verdicts
    assert [verdict.run for verdict in verdicts] == runs
    last = client.verdict("trial")
    assert (last.runs, last.try_number, last.primary.n) == (tuple(runs), 6, 480)
    assert client.verify().ok


def test_results_count_as_seen_from_their_request_not_their_verdict(client):
    queue(client, tie())
    client.amend(plan(bar=-0.5), "Looser.")
    second = queue(client, tie())
    judge(client.sender(), second)
    assert client.verdict("trial", second).not_binding == "seen"


def test_the_gate_waits_for_a_run_that_could_hold_a_breach(client):
    judge(client.sender(), queue(client, win()))
    assert client.gate("trial").open
    run = queue(client, tie())
    assert (client.gate("trial").exit_status, client.gate("trial").basis) == (11, "pending")
    fail(client.sender(), run, "Out of time.")
    assert "gave up" in client.gate("trial").reason and client.reader().pending(5) == []
    client.affect("trial", run, "Sent by mistake.")
    assert client.gate("trial").open


def test_a_runner_who_is_no_worker_retries_and_leaves_the_judging_to_one(client, address, tmp_path):
    runner = onrecord.open(address, home=tmp_path / "runner")
    client.grant("ci", runner.key.public, ["runner"])
    fail(client.sender(), run := queue(client, win()), "Out of time.")
    with pytest.raises(onrecord.Unreachable, match="no worker judged it"):
        runner.retry("trial", run, timeout=0)
    assert client.reader().pending(5) == [run]


def test_a_run_with_false_fingerprints_gets_no_verdict(client, monkeypatch):
    from onrecord.inputs import submission

    honest = submission.profile_of
    monkeypatch.setattr(submission, "profile_of", lambda e: msgspec.structs.replace(honest(e), cases="0" * 64))
    judge(client.sender(), queue(client, win()))
    [run] = client.show("trial").runs
    assert (run.status, client.gate("trial").open) == ("failed", False)
    assert "fingerprints" in run.failure


def test_a_request_holds_for_one_ledger_and_one_text(client, tmp_path):
    other = onrecord.open(tmp_path / "other")
    other.preregister(plan())
    signed = note(client)
    with pytest.raises(onrecord.NotAuthorized, match="another ledger"):
        other.ledger.submit(signed)
    with pytest.raises(onrecord.NotAuthorized, match="signature"):
        client.ledger.submit(Signed(signed.actor, signed.signature, signed.body.replace("trial", "other")))
    with pytest.raises(onrecord.Refused, match="already exists"):
        other.ledger.submit(signed_request(client.reader().lines(0, 1)[0]))


@pytest.mark.parametrize("spoil", [lambda body: body.replace(",", ",\n", 1), lambda body: f" {body}"])
def test_a_body_that_could_not_be_stored_as_signed_is_refused(client, spoil):
    signed = note(client)
    with pytest.raises(onrecord.Refused, match="one line"):
        client.ledger.submit(Signed(signed.actor, signed.signature, spoil(signed.body)))


def test_time_never_runs_backwards(client, monkeypatch):
    assert abs(client.ledger.reader.now() - datetime.now(UTC)).total_seconds() < 60
    monkeypatch.setattr(client.ledger.reader, "now", lambda: datetime(2001, 1, 1, tzinfo=UTC))
    assert client.ledger.submit(note(client)).entry.time == parse_entry(client.reader().lines_at([2])[0]).entry.time


def test_projections_and_queue_are_rebuilt_from_the_chain_alone(client):
    judge(client.sender(), queue(client, win()))
    waiting = queue(client, tie())
    before, store = client.show("trial"), client.ledger.reader
    store.append(Batch(store.documents([POSITION])[0], reset=True))
    with pytest.raises(onrecord.Unreachable, match="rebuild"):
        client.gate("trial")
    assert client.rebuild() == 5
    assert (client.show("trial"), store.pending(5)) == (before, [waiting])


@pytest.mark.parametrize("seq", [1, 2, 3])
def test_a_request_from_another_history_is_refused(client, seq):
    request = Request(client.create(), "one", AttachNote("trial", "A note."), Head(seq, "0" * 64))
    with pytest.raises(onrecord.Tampered, match="rewound or forked"):
        client.ledger.submit(client.key.sign("request", request))
