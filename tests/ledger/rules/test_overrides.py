import pytest

import onrecord
from tests.support import NO_LEAKS, loss, plan, results, tie, win

REASON = "The risk is accepted for one week."


@pytest.fixture
def undecided(client):
    client.preregister(plan())
    return client.run("trial", **tie())


def test_an_override_stands_beside_the_verdict_until_a_later_one(client, undecided):
    client.override("trial", "adopt-challenger", REASON, ground="accepted-risk")
    shown = client.show("trial")
    assert (shown.computed, shown.effective, shown.gate.open) == ("acquire-evidence", "adopt-challenger", True)
    assert (shown.overrides[0].verdict, shown.overrides[0].ground) == (undecided.hash, "accepted-risk")
    client.override("trial", "revise", "On second thoughts.")
    assert [override.in_force for override in client.show("trial").overrides] == [False, True]
    assert client.gate("trial").exit_status == 10


def test_it_takes_the_owner_in_person(client, undecided, member):
    for other in (member("stranger"), member("other-owner", "owner", "admin")):
        with pytest.raises(onrecord.NotAuthorized):
            other.override("trial", "adopt-challenger", REASON)
    assert not client.gate("trial").open


def test_a_token_cannot_override_even_in_the_owners_name(client, undecided, monkeypatch):
    monkeypatch.setenv("ONRECORD_KEY", client.token("founder", ["owner", "admin"]))
    with pytest.raises(onrecord.NotAuthorized, match="own signature"):
        onrecord.open().override("trial", "adopt-challenger", REASON)
    with pytest.raises(onrecord.NotAuthorized, match="own signature"):
        onrecord.open().invite("friend", ["admin"])


@pytest.mark.parametrize(
    "since",
    [
        lambda client: client.run("trial", **loss()),
        lambda client: client.amend(plan(bar=0.1), "Stricter."),
        lambda client: client.expire("trial", "The model changed."),
    ],
    ids=["a later run", "a new rule", "expiry"],
)
def test_an_override_goes_stale_with_its_verdict(client, undecided, since):
    client.override("trial", "adopt-challenger", REASON)
    since(client)
    assert not client.gate("trial").open
    with pytest.raises(onrecord.Refused, match="stale"):
        client.override("trial", "adopt-challenger", REASON, verdict=undecided.hash)


def test_a_verdict_of_another_experiment_cannot_be_cited(client, undecided):
    client.preregister(plan("second"))
    with pytest.raises(onrecord.NotFound):
        client.override("second", "adopt-challenger", REASON, verdict=undecided.hash)


def test_a_runner_cannot_shed_the_owners_veto(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.override("trial", "reject-challenger", "The metric was gamed.", ground="metric-gamed")
    client.run("trial", **results(30, 0))
    assert client.gate("trial").exit_status == 10
    client.amend(plan(n_min=1), "Barely changed.")
    assert client.run("trial", **win()).exit_status == 10
    assert client.run("trial", **win(prefix="fresh")).exit_status == 10
    client.override("trial", "rerun", "The metric is mended.")
    assert client.run("trial", **win(prefix="later")).exit_status == 0


def test_an_override_outweighs_a_known_breach_but_not_a_later_one(client):
    client.preregister(plan(**NO_LEAKS))
    client.run("trial", **win(leak=1))
    client.override("trial", "adopt-challenger", "The detector is wrong.", ground="measurement-invalid")
    assert client.gate("trial").open
    client.preregister(plan("second", **NO_LEAKS))
    client.run("second", **win(prefix="fresh", leak=1))
    assert client.gate("trial").basis == "breach"


def test_the_plans_dispositions_cannot_be_widened_after_the_run(client):
    client.preregister(plan(dispositions=["retain-baseline", "acquire-evidence"]))
    client.run("trial", **tie())
    client.amend(plan(), "Anything goes.")
    with pytest.raises(onrecord.Refused, match="retain-baseline, acquire-evidence"):
        client.override("trial", "adopt-challenger", REASON)


def test_a_second_signer_is_waited_for_even_once_amended_away(client, member):
    safety, other = member("safety", "owner"), member("other", "owner")
    client.preregister(plan(second_signer="safety"))
    client.run("trial", **tie())
    client.amend(plan(), "No need for a second signer.")
    override = client.override("trial", "adopt-challenger", REASON)
    assert not client.gate("trial").open
    assert [item.id for item in client.list(waiting_on="safety")] == ["trial"]
    for impostor in (client, other):
        with pytest.raises(onrecord.NotAuthorized):
            impostor.cosign("trial", override.hash)
    safety.cosign("trial", override.hash)
    assert client.gate("trial").open and client.verify().ok


def test_a_superseded_override_cannot_be_cosigned(client, member):
    safety = member("safety", "owner")
    client.preregister(plan(second_signer="safety"))
    client.run("trial", **tie())
    override = client.override("trial", "adopt-challenger", REASON)
    client.override("trial", "retain-baseline", "Withdrawn.")
    with pytest.raises(onrecord.Refused, match="superseded"):
        safety.cosign("trial", override.hash)
    assert client.gate("trial").exit_status == 10


def test_harm_to_a_segment_needs_that_segments_owner(client):
    owners = {"helped": "first-owner", "harmed": "second-owner"}
    client.preregister(plan(evidence={"segment": "part"}, segment_owners=owners))
    helped, harmed = win(part="helped"), loss(prefix="other", part="harmed")
    client.run("trial", **{arm: helped[arm] + harmed[arm] for arm in helped})
    client.override("trial", "adopt-challenger", REASON, ground="harm-to-segment")
    assert client.show("trial").waiting_on == ("second-owner",)
    assert not client.gate("trial").open


def test_a_veto_outlasts_the_same_evidence_under_another_suite(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.override("trial", "reject-challenger", REASON)
    client.amend(plan(evidence={"suite": "renamed"}), "Renamed.")
    assert client.run("trial", **win()).exit_status == 10


def test_renaming_the_challenger_does_not_shake_off_the_second_signer(client):
    client.preregister(plan(second_signer="safety"))
    client.run("trial", **tie())
    client.preregister(plan("second", challenger={"name": "renamed"}))
    client.run("second", **tie())
    client.override("second", "adopt-challenger", REASON)
    assert client.show("second").waiting_on == ("safety",)


def test_explored_results_cannot_be_released_through_a_new_plan(client):
    client.compare(*win().values())
    client.preregister(plan())
    client.run("trial", **win())
    with pytest.raises(onrecord.Refused, match="exploratory"):
        client.override("trial", "adopt-challenger", REASON)


@pytest.mark.parametrize("change", ["revoked", "handed over"])
def test_a_proposal_is_void_once_its_author_could_not_write_it(client, member, change):
    owner, safety = member("lead", "owner"), member("safety", "owner")
    client.preregister(plan(owner="lead", second_signer="safety"))
    client.run("trial", **tie())
    proposal = owner.override("trial", "adopt-challenger", REASON)
    if change == "revoked":
        client.revoke("lead", "The key was stolen.")
    else:
        client.amend(plan(owner="founder", second_signer="safety"), "A new owner.")
    with pytest.raises(onrecord.Refused, match="void"):
        safety.cosign("trial", proposal.hash)
    assert not client.gate("trial").open and client.list(waiting_on="safety") == []


def test_each_rival_answers_for_its_own_harm(client):
    fields = plan(evidence={"segment": "part"}, segment_owners={"young": "safety"})
    fields["arms"]["third"] = {"name": "other"}
    client.preregister(fields)
    young, rest = loss(prefix="young", part="young"), win(part="rest")
    tables = {arm: young[arm] + rest[arm] for arm in young}
    client.run("trial", **tables, arms={"third": young["baseline"] + rest["challenger"]})
    client.override("trial", "adopt-challenger", REASON, arm="challenger")
    assert [client.gate("trial", arm=arm).open for arm in ("challenger", "third")] == [False, True]
    assert client.show("trial").overrides[0].awaiting == ("safety",)
