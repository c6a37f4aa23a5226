"""The pages and the API behind the TLS proxy of deploy/nginx.conf, with two replicas of `serve`."""

import ssl
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

import onrecord
from onrecord_ledger.log.keys import Key
from tests.services.server.pages.proxy import nginx
from tests.services.server.pages.support import enrol, sign_in
from tests.services.server.support import events_in, own_redis, serving, until, url_of
from tests.support import free_port, plan, tie


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    folder, port, ports = tmp_path_factory.mktemp("proxied"), free_port(), (free_port(), free_port())
    url = f"https://127.0.0.1:{port}"
    with ExitStack() as stack:
        ledger = url_of(stack.enter_context(own_redis(folder / "redis")))
        certificate = stack.enter_context(nginx(folder / "nginx", port, *ports))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SSL_CERT_FILE", str(certificate))
        replicas = []
        for own in ports:
            (place := folder / str(own)).mkdir()
            service = serving(place, "--port", own, "--url", url, ledger=ledger, home=folder / "home")
            replicas.append(stack.enter_context(service))
        admin = stack.enter_context(onrecord.open(url, home=folder / "home"))
        trust = ssl.create_default_context(cafile=certificate)
        session = stack.enter_context(httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=10))
        yield SimpleNamespace(url=url, admin=admin, replicas=replicas, session=session, folder=certificate.parent)


def test_the_cookie_is_secure_and_the_origin_is_checked(proxied):
    session, key = proxied.session, Key()
    proxied.admin.grant("reader", key.public, ["reader"])
    session.headers["Origin"] = proxied.url
    assert "; secure" in sign_in(session, key).headers["set-cookie"].lower()
    assert session.post("/sign-out", headers={"Origin": "https://127.0.0.1:1"}).status_code == 403
    assert [session.get("/").status_code for _ in range(4)] == [200] * 4


def test_a_case_id_reaches_no_log(proxied):
    proxied.admin.preregister(plan("private"))
    proxied.admin.run("private", **tie(prefix="patient"))
    assert proxied.admin.cases("private", case="patient-007", limit=1).total == 1
    log = proxied.folder / "onrecord.log"
    until(lambda: "/api/experiments/private/cases" in log.read_text())
    assert not any("patient" in path.read_text() for path in (log, *(replica.log for replica in proxied.replicas)))


def test_the_event_stream_is_not_held_back(proxied):
    headers = {"Authorization": f"Bearer {proxied.admin.token('listener', ['reader'])}"}
    with proxied.session.stream("GET", "/api/events", headers=headers) as response:
        lines = response.iter_lines()
        assert next(lines).startswith("id: ")
        proxied.admin.preregister(plan("streamed"))
        assert next(line for line in lines if line.startswith("event: ")) == "event: plan-registered"


def test_an_upload_above_the_proxys_default_limit_arrives(proxied):
    headers = {"Authorization": f"Bearer {proxied.admin.token('author', ['author'])}"}
    body = b'{"gap": "large", "rung": 0, "finding": "entry", "evidence": "Seen."}' + b" " * 2**21
    assert proxied.session.post("/api/commands/log-rung", content=body, headers=headers).status_code == 200


def test_a_browser_signs_through_the_proxy_though_its_replica_stops(proxied, browser):
    admin = proxied.admin
    admin.preregister(plan(owner="lead"))
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        enrol(page, proxied.url, admin.invite("lead", ["owner"]))
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in context.cookies()] == [(True, True)]
        page.goto(f"{proxied.url}/experiments/trial/override")
        admin.run("trial", **tie())
        page.locator("[name=disposition][value=adopt-challenger]").check()
        page.get_by_label("Ground").select_option("accepted-risk")
        page.get_by_label("Reason").fill("No worse, and cheaper.")

        [used] = (item for item in proxied.replicas if any(e["by"] == "lead" for e in events_in(item.log, "request")))
        used.process.terminate()
        used.process.wait()
        page.get_by_role("button", name="Sign as lead").click()
        expect(page.get_by_role("heading", name="by override")).to_be_visible()
    assert admin.gate("trial").open
