"""Each role on every page and action. A route that is not listed here fails the first test."""

import re

import pytest

import onrecord
from onrecord.server.pages import router
from onrecord.server.pages.registers import REGISTERS
from onrecord.server.web import web_app
from onrecord_ledger.log.keys import Key
from onrecord_schemas.record.commands import ROLES, Cosign, Decline, Override, Request, Revoke
from tests.services.server.pages.support import http, post_signed, served, sign_in
from tests.support import plan, tie

EVERYONE = {*ROLES, "guest", "stranger"}
SIGNED_IN = EVERYONE - {"worker", "stranger"}
READ_CASES = SIGNED_IN - {"runner"}

ALLOWED = {
    "GET /": SIGNED_IN,
    "GET /changes": SIGNED_IN,
    "GET /keys": SIGNED_IN,
    "GET /experiments/{id}": SIGNED_IN,
    "GET /experiments/{id}/memo": SIGNED_IN,
    "GET /experiments/{id}/cases": READ_CASES,
    "GET /experiments/{id}/history": SIGNED_IN,
    "GET /experiments/{id}/timeline": SIGNED_IN,
    "GET /experiments/{id}/plan": SIGNED_IN,
    "GET /experiments/{id}/override": SIGNED_IN,
    "GET /registers/{name}": SIGNED_IN,
    "GET /audit": SIGNED_IN,
    "POST /audit": READ_CASES,
    "GET /entries": SIGNED_IN,
    "GET /entries/{seq}": SIGNED_IN,
    "GET /sign-in": EVERYONE,
    "POST /sign-in/challenge": EVERYONE,
    "GET /static/{name}": EVERYONE,
    "POST /sign-out": EVERYONE,
}
# These take a signature, and have tests of their own below and in test_access.py. The last is the page for no page.
OTHERS = {
    "POST /sign-in",
    "POST /sign-in/enrol",
    "POST /sign-in/member",
    "POST /requests",
    "POST /keys/forget",
    "GET /{rest}",
}
ADDRESSES = {
    "/experiments/{id}/cases": ["/experiments/trial/cases", "/experiments/trial/cases?csv=true"],
    "/experiments/{id}/history": ["/experiments/standing/history"],
    "/registers/{name}": [f"/registers/{name}" for name in REGISTERS],
    "/entries": ["/entries?seq=1"],
    "/entries/{seq}": ["/entries/1"],
    "/static/{name}": ["/static/icon.svg"],
}


@pytest.fixture
def verdict(client):
    client.preregister(plan(owner="lead", second_signer="second"))
    return client.run("trial", **tie())


def key_for(client, name, *roles):
    key = Key()
    client.grant(name, key.public, roles)
    return key


def send(session, client, key, command, path="/requests"):
    sign_in(session, key)
    return post_signed(session, path, key, "request", Request(client.create(), Key().public, command)).status_code


def test_every_route_is_listed(client):
    routes = web_app(router(client.ledger)).routes
    names = {f"{method} {re.sub(r':[a-z]+', '', route.path)}" for route in routes for method in route.methods}
    assert {name for name in names if not name.startswith("OPTIONS")} == {*ALLOWED, *OTHERS}


def test_each_role_gets_its_pages_and_no_others(client, verdict):
    client.preregister(plan("standing", challenger={"name": "next", "per_run": ["commit"]}))
    keys = {role: key_for(client, role, role) for role in ROLES}
    got, expected = {}, {}
    with served(client, local=True, read_only=True) as (address, link):
        for who in sorted(EVERYONE):
            with http(address) as session:
                sign_in(session, keys.get(who) or Key(), link if who == "guest" else None)
                for route, allowed in ALLOWED.items():
                    method, path = route.split()
                    for url in ADDRESSES.get(path, [path.replace("{id}", "trial")]):
                        got[who, method, url] = session.request(method, url, follow_redirects=True).status_code
                        refusal = 401 if method == "GET" and who not in SIGNED_IN else 403
                        expected[who, method, url] = 200 if who in allowed else refusal
    assert got == expected


def test_only_a_key_with_the_role_owner_overrides_declines_and_cosigns(client, verdict):
    def accepted(name, command):
        statuses = {role: send(session, client, key_for(client, name, role), command) for role in ROLES}
        assert statuses == {role: 200 if role == "owner" else 403 for role in ROLES}
        return client.show("trial").overrides[-1].hash

    with served(client) as (address, _), http(address) as session:
        first = accepted("lead", Override("trial", verdict.hash, "adopt-challenger", "Cheaper."))
        accepted("second", Decline("trial", first, "Not yet."))
        again = accepted("lead", Override("trial", verdict.hash, "adopt-challenger", "Much cheaper."))
        accepted("second", Cosign("trial", again))
    assert client.gate("trial").open


def test_the_pages_revoke_only_a_members_own_keys(client, verdict):
    def forget(key, name, target):
        return send(session, client, key, Revoke(name, "Lost.", target and target.public), "/keys/forget")

    with served(client) as (address, _), http(address) as session:
        for role in sorted(SIGNED_IN - {"guest"}):
            here, lost, theirs = (key_for(client, name, role) for name in (role, role, "other"))
            assert [forget(here, "other", theirs), forget(here, role, None)] == [400, 400]
            assert [forget(here, role, lost), forget(here, role, here)] == [200, 200]
        here, lost = key_for(client, "lead", "owner"), key_for(client, "lead", "owner")
        request = Request(client.create(), "signed-out", Revoke("lead", "Lost.", lost.public))
        assert post_signed(session, "/keys/forget", here, "request", request).status_code == 403
    assert {key.name for key in client.members()} == {"founder", "other", "lead"} and client.verify().ok


def test_without_the_role_admin_a_key_revokes_no_stronger_key_and_nobody_elses(client, member):
    lead = member("lead", "owner")
    stronger, equal, theirs = (
        key_for(client, "lead", "owner", "author"),
        key_for(client, "lead", "owner"),
        key_for(client, "other", "owner"),
    )
    for name, key in (("lead", stronger.public), ("lead", None), ("other", theirs.public)):
        with pytest.raises(onrecord.NotAuthorized, match="admin"):
            lead.revoke(name, "Lost.", key=key)
    lead.revoke("lead", "Lost.", key=equal.public)
    assert equal.public not in {key.key for key in client.members()} and client.verify().ok
