from pathlib import Path

import pytest

import onrecord
from tests.support import NO_LEAKS, plan, tie, win


@pytest.fixture
def confirmed(client):
    client.preregister(plan(expires_on=["model-changed"]))
    return client.run("trial", **win())


@pytest.mark.parametrize("stage", ["expired", "affected"])
def test_superseded_evidence_stays_shut_until_fresh_evidence_comes(client, confirmed, stage):
    if stage == "expired":
        client.expire("trial", "The provider changed the model.")
    else:
        client.affect("trial", confirmed.run, "A label was wrong.")
    assert (client.show("trial").stage, client.gate("trial").exit_status) == (stage, 11)
    client.amend(plan(mechanism="Reworded."), "Reworded.")
    assert client.run("trial", **win()).exit_status == 11
    assert client.run("trial", **win(prefix="fresh")).exit_status == 0


def test_a_runner_may_pull_a_declared_trigger_and_no_other(client, confirmed, member):
    runner = member("ci", "runner")
    for trigger in (None, "whim"):
        with pytest.raises(onrecord.Refused):
            runner.expire("trial", "Because.", trigger=trigger)
    runner.expire("trial", "A new snapshot.", trigger="model-changed")
    assert not client.gate("trial").open


def test_a_date_that_has_passed_cannot_be_moved(client):
    client.preregister(plan(expires="2020-01-01"))
    assert client.run("trial", **win()).exit_status == 11
    client.amend(plan(expires="2100-01-01"), "More time.")
    assert client.gate("trial").basis == "expired"


def test_a_withdrawn_plan_takes_nothing_more(client, confirmed):
    client.withdraw("trial", "The feature was cut.")
    assert client.gate("trial").basis == "withdrawn"
    for attempt in (lambda: client.run("trial", **tie()), lambda: client.amend(plan(), "Back.")):
        with pytest.raises(onrecord.Refused, match="withdrawn"):
            attempt()


def test_a_plan_past_its_due_date_with_no_run_is_unreported(client):
    client.preregister(plan("late", due="2020-01-01"))
    client.preregister(plan("early", due="2100-01-01"))
    assert [item.id for item in client.list(stage="unreported")] == ["late"]
    assert [item.id for item in client.list(limit=1, before=client.list(limit=1)[0].seq)] == ["late"]


def test_show_at_gives_each_past_state(client):
    history = {}

    def keep(done):
        history[client.log()[-1].seq] = client.show("trial")

    keep(client.preregister(plan()))
    keep(client.run("trial", **tie()))
    keep(client.override("trial", "adopt-challenger", "Worth the risk."))
    keep(client.note("trial", "Shipped to a tenth of traffic."))
    client.preregister(plan("second", **NO_LEAKS))
    keep(client.run("second", **win(prefix="fresh", leak=1)))
    keep(client.expire("trial", "Old."))
    assert {seq: client.show("trial", at=seq) for seq in history} == history
    assert [shown.gate.exit_status for shown in history.values()] == [11, 11, 0, 0, 10, 10]
    with pytest.raises(onrecord.NotFound):
        client.show("trial", at=1)


def test_erasure_removes_the_ids_and_leaves_a_chain_that_verifies(client, member, tmp_path):
    client.preregister(plan())
    verdict = client.run("trial", **win(prefix="private"))
    with pytest.raises(onrecord.NotAuthorized):
        member("ci", "runner", "owner").erase("trial", "Personal data.", run=verdict.run)
    client.erase("trial", "Personal data.", run=verdict.run)
    client.export(tmp_path / "export")
    files = [*Path(client.location.address).iterdir(), *(tmp_path / "export").rglob("*")]
    assert not any(b"private-" in path.read_bytes() for path in files if path.is_file())
    for audit in (client.verify(), client.verify(tmp_path / "export")):
        assert (audit.ok, audit.not_recomputable) == (True, (verdict.seq,))
    assert client.verdict("trial").outcome == "CONFIRMED"


def test_erasure_ends_the_pool_and_gives_back_no_try(client):
    client.preregister(plan())
    client.erase("trial", "Personal data.", run=client.run("trial", **tie()).run)
    verdict = client.run("trial", **win(cases=81))
    assert (verdict.runs, verdict.try_number, verdict.alpha) == ((verdict.run,), 2, 0.05 / 4)
    assert client.verify().ok


def test_an_invalid_run_does_not_show_its_scores(client):
    client.preregister(plan())
    client.run("trial", **win() | {"baseline": win()["baseline"][1:]})
    with pytest.raises(onrecord.Refused, match="withheld"):
        client.cases("trial")
    client.run("trial", **win())
    assert client.cases("trial", transition=("fail", "pass")).total == 25


def test_a_repeated_run_does_not_bring_erased_evidence_back(client):
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    first = client.run("trial", **win(), identity={"commit": "a"})
    client.run("trial", **tie(), identity={"commit": "b"})
    client.erase("trial", "Personal data.", run=first.run)
    assert client.run("trial", **win(), identity={"commit": "a"}).seq == first.seq
    assert client.reader().blob(first.evidence_hash) is None
    assert client.verify().ok
