import re
import time

import pytest

from onrecord.server.pages import router
from onrecord.server.pages.sessions import CHALLENGE_SECONDS
from onrecord.server.pages.signin import Proof
from onrecord.server.web import web_app
from onrecord_ledger.log.keys import Key
from onrecord_schemas.record.commands import Grant, Override, Request, Rotate
from tests.services.server.pages.support import http, post_signed, served, sign_in
from tests.support import call, plan, tie


@pytest.fixture
def verdict(client):
    client.preregister(plan())
    return client.run("trial", **tie())


@pytest.fixture
def session(client, verdict):
    with served(client) as (address, _), http(address) as session:
        yield session


def member(client, role):
    key = Key()
    client.grant(role, key.public, [role])
    return key


def send(session, client, key, command, path="/requests"):
    return post_signed(session, path, key, "request", Request(client.create(), "once", command))


def test_a_stranger_gets_only_the_sign_in_page(client, session):
    routes = {route.path for route in web_app(router(client.ledger)).routes if "GET" in route.methods}
    closed = [path for path in routes if not path.startswith(("/sign-in", "/static", "/{rest"))]
    assert len(closed) >= 10
    for path in closed:
        response = session.get(re.sub(r"\{.*?\}", "trial", path.replace("{seq:int}", "1")), params={"seq": 1})
        assert response.status_code == 401 and "trial" not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
    assert session.post("/audit").status_code == 403
    assert sign_in(session, Key()).status_code == 403


def test_roles_decide_what_is_shown(client, session):
    assert sign_in(session, member(client, "worker")).status_code == 403
    assert sign_in(session, Key.parse(client.invite("newcomer", ["owner"]))).status_code == 403
    sign_in(session, member(client, "runner"))
    paths = ("", "/cases", "/cases?csv=true")
    assert [session.get(f"/experiments/trial{path}").status_code for path in paths] == [200, 403, 403]
    sign_in(session, member(client, "owner"))
    assert "only the owner of trial" in session.get("/experiments/trial/override").text


def test_a_session_ends_at_sign_out_and_at_revocation(client, session):
    key = member(client, "reader")
    cookie = sign_in(session, key).headers["set-cookie"]
    assert "httponly" in cookie.lower() and "samesite=lax" in cookie.lower()
    session.post("/sign-out")
    assert session.get("/", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401
    sign_in(session, key)
    assert session.get("/").status_code == 200
    client.revoke("reader", "Left.")
    assert session.get("/").status_code == 401


def test_a_challenge_is_ours_fresh_and_used_once(client, session, monkeypatch):
    def answered(challenge, purpose="access"):
        return post_signed(session, "/sign-in", client.key, purpose, Proof(challenge)).status_code

    first, second = (session.post("/sign-in/challenge").json()["challenge"] for _ in range(2))
    assert [answered(first, "request"), answered(first), answered(first), answered("made/up")] == [403, 200, 403, 403]
    later = time.time() + CHALLENGE_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert answered(second) == 403


@pytest.mark.parametrize(
    "headers", [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://localhost:1"}, {}]
)
def test_another_site_cannot_post(client, session, headers):
    sign_in(session, client.key)
    del session.headers["Sec-Fetch-Site"]
    assert session.post("/sign-out", headers=headers).status_code == 403
    assert session.get("/").status_code == 200


def test_only_the_signed_in_keys_overrides_are_passed_on(client, session, verdict):
    override, other = Override("trial", verdict.hash, "revise", "Not yet."), member(client, "owner")
    sign_in(session, other)
    assert send(session, client, client.key, override).status_code == 403
    assert send(session, client, other, override).status_code == 403
    sign_in(session, client.key)
    assert send(session, client, client.key, Grant("x", Key().public, ("admin",))).is_client_error
    assert send(session, client, client.key, Rotate(Key().public), "/sign-in/enrol").status_code == 403
    assert send(session, client, client.key, override).status_code == 200
    assert client.gate("trial").disposition == "revise"


def test_the_local_link_works_once_and_only_under_the_local_name(client, verdict):
    with served(client, local=True) as (address, link), http(address) as session:
        assert sign_in(session, Key(), link + "x").status_code == 403
        assert sign_in(session, Key(), link).json() == {"name": "founder"}
        assert sign_in(session, Key(), link).status_code == 403
        assert session.get("/").status_code == 200
        assert session.get("/sign-in", headers={"Host": "rebound.invalid"}).status_code == 403


def test_read_only_pages_write_nothing(client, verdict):
    with served(client, local=True, read_only=True) as (address, link), http(address) as session:
        assert sign_in(session, Key(), link).json() == {"name": None}
        sign_in(session, client.key)
        assert send(session, client, client.key, Override("trial", verdict.hash, "revise", "No.")).status_code == 403
    assert client.log()[-1].seq == verdict.seq


def test_ui_refuses_a_folder_with_no_ledger():
    assert "no ledger" in call("ui", "--port", 0, status=2).stderr


@pytest.mark.parametrize(
    "path",
    [
        "/?before=0",
        "/?show=everything",
        "/experiments/absent",
        "/experiments/trial?verdict=1",
        "/experiments/trial?verdict=99999999999999999999",
        "/experiments/trial/plan?version=999",
        "/experiments/trial/cases?transition=[",
        "/experiments/trial/cases?guardrail=absent",
        "/experiments/trial/memo?format=exe",
        "/registers/absent",
        "/static/absent.js",
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(client, session, path):
    sign_in(session, client.key)
    response = session.get(path)
    assert response.is_client_error and "Go to the experiments" in response.text
