"""A cosigner can refuse, on the record."""

import pytest

import onrecord
from tests.support import call, loss, plan

WHY = "It fails the safety set."


@pytest.fixture
def proposed(client, member):
    """An override that waits for two members, and their clients."""
    client.preregister(plan(second_signer="safety", evidence={"segment": "language"}, segment_owners={"fr": "paris"}))
    signers = member("safety", "owner"), member("paris", "owner")
    client.run("trial", **loss(language="fr"))
    return client.override("trial", "adopt-challenger", "The risk is accepted."), *signers


def test_a_declined_override_never_opens_the_gate(client, proposed):
    override, safety, paris = proposed
    refusal = safety.decline("trial", override.hash, WHY)
    for signer in (safety, paris):
        with pytest.raises(onrecord.Refused, match="safety declined that override; founder can write another"):
            signer.cosign("trial", override.hash)
    shown = client.show("trial")
    [view] = shown.overrides
    assert (view.declined.seq, view.declined.by, view.declined.reason) == (refusal.seq, "safety", WHY)
    assert not (view.waiting or view.in_force or shown.gate.open or shown.requests or client.list(waiting_on="paris"))
    assert client.show("trial", at=override.seq).overrides[0].waiting
    assert client.verify().ok


def test_the_log_tells_a_request_from_an_override_that_took_effect(client, proposed):
    override, safety, paris = proposed
    paris.cosign("trial", override.hash)
    log = call("log", "trial").stdout
    assert "asked paris, safety to cosign an override of the verdict" in log and "still needed safety" in log
    assert "overrode" not in log and "took effect" not in log
    safety.cosign("trial", override.hash)
    assert "took effect" in call("log", "trial").stdout


def test_the_owner_is_told_and_can_ask_everyone_again(client, proposed):
    override, safety, paris = proposed
    paris.cosign("trial", override.hash)
    safety.decline("trial", override.hash, WHY)
    assert f"safety declined to cosign the override at entry {override.seq}: {WHY}" in call("show", "trial").stdout
    assert "declined by safety" in (report := call("report", "trial").stdout) and WHY in report
    assert "safety declined" in (advice := client.verdict("trial").next_step) and "onrecord override" in advice
    again = client.override("trial", "adopt-challenger", "For the pilot alone.")
    safety.cosign("trial", again.hash)
    assert not client.gate("trial").open
    paris.cosign("trial", again.hash)
    assert client.gate("trial").open and "declined" not in client.verdict("trial").next_step


def test_a_decline_lifts_no_veto_and_an_amendment_sheds_no_signer(client, proposed):
    _, safety, paris = proposed
    veto = client.override("trial", "reject-challenger", "Not this quarter.")
    override = client.override("trial", "adopt-challenger", "This quarter after all.")
    paris.cosign("trial", override.hash)
    safety.decline("trial", override.hash, WHY)
    client.amend(plan(evidence={"segment": "language"}), "No more signers.")
    again = client.override("trial", "adopt-challenger", "Nobody need sign now.")
    assert [(one.seq, one.awaiting) for one in client.show("trial").requests] == [(again.seq, ("paris", "safety"))]
    assert (client.gate("trial").seq, client.gate("trial").open) == (veto.seq, False)


def test_a_signer_who_was_added_after_the_run_cannot_be_amended_away_once_they_decline(client, member):
    safety = member("safety", "owner")
    client.preregister(plan())
    client.run("trial", **loss())
    client.amend(plan(second_signer="safety"), "Overrides need a second pair of eyes.")
    safety.decline("trial", client.override("trial", "adopt-challenger", "The risk is accepted.").hash, WHY)
    client.amend(plan(), "No more signers.")
    client.override("trial", "adopt-challenger", "Nobody need sign now.")
    assert not client.gate("trial").open


@pytest.mark.parametrize("terms", [{"second_signer": "safety"}, {"dispositions": ["retain-baseline", "revise"]}])
def test_a_cosignature_opens_no_gate_on_terms_that_were_amended_since(client, member, terms):
    paris, fields = member("paris", "owner"), plan(evidence={"segment": "language"}, segment_owners={"fr": "paris"})
    client.preregister(fields)
    client.run("trial", **loss(language="fr"))
    override = client.override("trial", "adopt-challenger", "The risk is accepted.")
    client.amend(fields | terms, "Overrides need more care.")
    with pytest.raises(onrecord.Refused, match="amended"):
        paris.cosign("trial", override.hash)
    assert not (client.gate("trial").open or client.list(waiting_on="paris"))


def test_a_decline_is_shown_though_another_commit_was_overridden_since(client, member):
    safety = member("safety", "owner")
    client.preregister(plan(second_signer="safety", challenger={"per_run": ["commit"]}))
    asked = []
    for commit in "ab":
        client.run("trial", **loss(prefix=commit), identity={"commit": commit})
        asked.append(client.override("trial", "adopt-challenger", "The risk is accepted.", identity={"commit": commit}))
    safety.decline("trial", asked[0].hash, WHY)
    assert f"safety declined to cosign the override at entry {asked[0].seq}" in call("show", "trial").stdout


def test_only_an_awaited_member_declines_in_person_with_a_reason(client, proposed, member, monkeypatch):
    override, safety, paris = proposed
    paris.cosign("trial", override.hash)
    for other in (client, paris, member("other", "owner")):
        with pytest.raises(onrecord.NotAuthorized):
            other.decline("trial", override.hash, WHY)
    with pytest.raises(onrecord.Refused, match="written reason"):
        safety.decline("trial", override.hash, "...")
    with monkeypatch.context() as patch, pytest.raises(onrecord.NotAuthorized, match="own signature"):
        patch.setenv("ONRECORD_KEY", client.token("safety", ["owner"]))
        onrecord.open().decline("trial", override.hash, WHY)
    safety.cosign("trial", override.hash)
    with pytest.raises(onrecord.NotAuthorized, match="does not wait"):
        safety.decline("trial", override.hash, WHY)


def test_the_command_takes_a_reason_only_with_decline(client, proposed, tmp_path, monkeypatch):
    override = proposed[0]
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "home-of-safety"))
    for half in (["--decline"], ["--reason", WHY]):
        assert "go together" in call("cosign", "trial", override.hash, *half, status=2).stderr
    assert WHY in call("cosign", "trial", override.hash, "--decline", "--reason", WHY).stdout
    assert client.show("trial").overrides[0].declined


def test_requests_are_listed_and_declined_over_http(served, name, api, tmp_path):
    owner = served.admin
    owner.preregister(plan(name, second_signer="decliner", challenger={"name": name}))
    owner.run(name, **loss(prefix=name))
    override = owner.override(name, "adopt-challenger", "The risk is accepted.")
    with onrecord.open(served.url, home=tmp_path / "decliner") as signer:
        owner.grant("decliner", signer.key.public, ["owner"])
        [item] = api.get("/api/experiments", params={"waiting_on": "decliner"}).json()["items"]
        assert item["requests"][0]["hash"] == signer.list(waiting_on="decliner")[0].requests[0].hash == override.hash
        signer.decline(name, override.hash, WHY)
        assert not signer.list(waiting_on="decliner")
    shown = api.get(f"/api/experiments/{name}", params={"recent": True}).json()
    assert shown["overrides"][0]["declined"]["reason"] == WHY
