import stat
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest

import onrecord
from onrecord_schemas.record import versions
from onrecord_schemas.record.commands import ROLES
from tests.support import plan, tie, win

ACTIONS = {
    "author": lambda client: client.preregister(plan("another")),
    "runner": lambda client: client.run("trial", **win()),
    "admin": lambda client: client.invite("friend", ["reader"]),
}


@pytest.mark.parametrize("role", ACTIONS)
def test_each_action_takes_its_role(client, member, role):
    client.preregister(plan())
    with pytest.raises(onrecord.NotAuthorized, match=role):
        ACTIONS[role](member("without", *(set(ROLES) - {role})))
    ACTIONS[role](member("with", role, "worker"))
    assert client.log()[-1].by == "with"


def test_a_stranger_can_read_a_folder_but_not_write(client, member):
    client.preregister(plan())
    stranger = member("stranger")
    assert stranger.verify().ok and not (stranger.home / "key").exists()
    with pytest.raises(onrecord.NotAuthorized, match=stranger.key.public):
        stranger.run("trial", **win())


def test_the_key_is_private(client):
    client.preregister(plan())
    assert stat.S_IMODE((client.home / "key").stat().st_mode) == 0o600
    assert client.key.secret[-64:].encode() not in b"".join(client.reader().lines(0, 9))


def test_revocation_stops_the_future_and_leaves_the_past(client, member):
    author = member("ci", "author")
    author.preregister(plan())
    client.revoke("ci", "The job was retired.")
    with pytest.raises(onrecord.NotAuthorized, match="revoked"):
        author.preregister(plan("second"))
    with pytest.raises(onrecord.Refused, match="new one"):
        client.grant("ci", author.key.public, ["author"])
    assert [item.name for item in client.members()] == ["founder"]
    assert client.verify().ok


def test_the_last_admin_cannot_lock_everyone_out(client):
    client.token("backup", ["admin"])
    with pytest.raises(onrecord.Refused, match="no lasting admin"):
        client.revoke("founder", "Leaving.")
    with pytest.raises(onrecord.Refused, match="no lasting admin"):
        client.grant("founder", client.key.public, ["reader"])


@pytest.mark.parametrize("rules", [1, 2])
def test_only_since_rules_2_does_a_member_revoke_a_key_of_their_own(client, member, monkeypatch, rules):
    monkeypatch.setattr(versions, "RULES", rules)
    lead = member("lead", "owner")
    with nullcontext() if rules == 2 else pytest.raises(onrecord.NotAuthorized, match="the role admin, which"):
        lead.revoke("lead", "Lost.", key=lead.key.public)
    assert client.verify().ok


def test_revoking_ones_own_key_sheds_no_cosigner_and_no_veto(client, member):
    lead, second = member("lead", "owner"), member("second", "owner")
    for id in ("asked", "vetoed"):
        client.preregister(plan(id, owner="lead", second_signer="second", challenger={"name": id}))
        client.run(id, **(tie if id == "asked" else win)(prefix=id))
    lead.override("vetoed", "reject-challenger", "Too slow.")
    second.revoke("second", "Lost.", key=second.key.public)
    lead.override("asked", "adopt-challenger", "Cheaper.")
    assert client.show("asked").overrides[0].awaiting == ("second",)
    lead.revoke("lead", "Lost.", key=lead.key.public)
    assert not (client.gate("asked").open or client.gate("vetoed").open)


def test_rotation_keeps_ownership_and_retires_the_old_key(client, tmp_path, monkeypatch):
    elsewhere = onrecord.open(tmp_path / "elsewhere")
    for ledger in (client, elsewhere):
        ledger.preregister(plan())
    client.run("trial", **win())
    old = client.key
    client.rotate()
    assert onrecord.open().override("trial", "revise", "With the new key.").by == "founder"
    elsewhere = onrecord.open(tmp_path / "elsewhere")
    elsewhere.join((client.home / f"key.{old.public[:12]}").read_text())
    assert elsewhere.note("trial", "With the new key.").by == "founder"
    monkeypatch.setenv("ONRECORD_KEY", old.secret)
    with pytest.raises(onrecord.NotAuthorized):
        onrecord.open().note("trial", "With the old key.")


def test_an_invitation_joins_once_and_does_nothing_else(client, member, monkeypatch):
    invitation = client.invite("newcomer", ["author"])
    with monkeypatch.context() as patch, pytest.raises(onrecord.NotAuthorized, match="join"):
        patch.setenv("ONRECORD_KEY", invitation)
        onrecord.open().preregister(plan())
    newcomer = member("newcomer")
    newcomer.join(invitation)
    assert newcomer.preregister(plan()).owner == "newcomer"
    with pytest.raises(onrecord.NotAuthorized):
        member("latecomer").join(invitation)


def test_a_token_expires(client, monkeypatch):
    monkeypatch.setenv("ONRECORD_KEY", client.token("ci", ["author"], days=1))
    job = onrecord.open()
    assert job.preregister(plan()).owner == "founder"
    monkeypatch.setattr(job.ledger.reader, "now", lambda: datetime.now(UTC) + timedelta(days=2))
    with pytest.raises(onrecord.NotAuthorized, match="expired"):
        job.preregister(plan("second"))


def test_a_mistyped_key_or_name_is_explained(client):
    with pytest.raises(onrecord.Refused, match="64 hexadecimal digits for `key`"):
        client.grant("ci", "xyz", ["reader"])
    with pytest.raises(onrecord.Refused, match=r"a name made of letters.* for `name`"):
        client.invite("two words", ["reader"])
