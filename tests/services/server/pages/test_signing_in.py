"""Who a browser is signed in as, and who it signs for, in Chromium."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import onrecord
from onrecord.server.pages import sessions
from tests.services.server.pages.support import enrol, follow, http, served, ui
from tests.support import ONRECORD, free_port, plan, tie

REASON = "No worse, and cheaper."
DROP_STORAGE = "new Promise((done) => (indexedDB.deleteDatabase('onrecord').onsuccess = () => done()))"
HELD_KEYS = "async (ledger) => (await (await import('/static/keys.js')).keysFor(ledger)).length"
RESUME = "import('/static/session.js').then((session) => session.resume())"


@pytest.fixture
def site(client):
    client.preregister(plan(owner="lead"))
    client.run("trial", **tie())
    with served(client) as (address, _):
        yield address


@pytest.fixture
def page(client, site, new_page):
    """A browser in which the plan's owner has enrolled."""
    page = new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    enrol(page, site, client.invite("lead", ["owner"]))
    return page


def written_form(page, address):
    form = page.context.new_page()
    form.goto(f"{address}/experiments/trial/override")
    form.locator("[name=disposition][value=adopt-challenger]").check()
    form.get_by_label("Ground").select_option("accepted-risk")
    form.get_by_label("Reason").fill(REASON)
    return form


def press(page, name):
    page.get_by_role("button", name=name).click()


def header(page):
    return expect(page.get_by_role("banner"))


def alert(page):
    return expect(page.get_by_role("alert").filter(has_text=re.compile(".")))


def sign_and_see_it_recorded(form, client, name):
    press(form, f"Sign as {name}")
    expect(form.get_by_role("heading", name="by override")).to_be_visible()
    assert [(item.by, item.reason) for item in client.show("trial").overrides] == [(name, REASON)]


def cookies(page):
    return "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in page.context.cookies())


def status_with(address, cookie):
    with http(address) as session:
        return session.get("/", headers={"Cookie": cookie}).status_code


def keys_of(client, name):
    return [key.key for key in client.members() if key.name == name]


def test_after_sign_out_no_tab_signs_and_no_older_cookie_works(client, site, page):
    form, memo, older = written_form(page, site), page.context.new_page(), cookies(page)
    memo.goto(f"{site}/experiments/trial")
    assert page.evaluate(RESUME)
    newer = cookies(page)
    assert older != newer and status_with(site, older) == status_with(site, newer) == 200

    press(page, "Sign out")
    expect(page.get_by_role("button", name="Sign in as lead")).to_be_visible()
    expect(memo.get_by_role("button", name="Sign in as lead")).to_be_visible()
    header(form).to_contain_text("has signed out")
    press(form, "Sign as lead")
    alert(form).to_contain_text("has signed out")
    assert not client.gate("trial").open and not cookies(page)
    assert status_with(site, older) == status_with(site, newer) == 401

    press(page, "Sign in as lead")
    expect(form.get_by_text("Signed in as lead")).to_be_visible()
    sign_and_see_it_recorded(form, client, "lead")


def test_a_sign_out_that_the_server_missed_holds_and_is_finished_later(client, site, page):
    form, cookie = written_form(page, site), cookies(page)
    page.route("**/sign-out", lambda route: route.abort())
    press(page, "Sign out")
    header(page).to_contain_text("did not confirm")
    press(form, "Sign as lead")
    alert(form).to_contain_text("has signed out")
    assert not client.gate("trial").open

    later = page.context.new_page()
    later.goto(site)
    expect(later.get_by_role("button", name="Sign in as lead")).to_be_visible()
    assert status_with(site, cookie) == 401


def test_a_shared_browser_never_takes_one_member_for_another(client, site, page):
    form, cookie, invitation = written_form(page, site), cookies(page), client.invite("visitor", ["owner"])
    page.goto(f"{site}/sign-in")
    expect(page.get_by_role("button", name="Continue as lead")).to_be_visible()
    page.get_by_label("Invitation").fill(invitation)
    expect(page.get_by_text("This invitation is for visitor")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Enrol this browser"])
    press(page, "Enrol this browser")
    header(page).to_contain_text("Signed in as visitor")
    assert status_with(site, cookie) == 401

    header(form).to_contain_text("has since signed in as visitor")
    press(form, "Sign as lead")
    alert(form).to_contain_text("has since signed in as visitor")
    expect(form.get_by_label("Reason")).to_have_value(REASON)
    assert not client.show("trial").overrides

    # The newer key's end is no reason to fall back on the older one.
    client.revoke("visitor", "Left the team.")
    expect(page.get_by_text("This key of visitor was revoked")).to_be_visible()
    assert status_with(site, cookies(page)) == 401
    press(page, "Forget visitor on this browser")
    expect(page.get_by_role("button", name="Forget")).to_have_text(["Forget lead on this browser"])


def test_a_browser_is_forgotten_from_itself_or_from_another(client, site, page, new_page):
    lost, shared = new_page(), new_page()
    shared.on("dialog", lambda dialog: dialog.accept())
    for other in (lost, shared):
        enrol(other, site, client.invite("lead", ["owner"]))
    own_key, lost_key, _ = keys_of(client, "lead")

    press(shared, "Sign out")
    press(shared, "Forget lead on this browser")
    expect(shared.get_by_role("button", name="Sign in as")).to_have_count(0)
    assert keys_of(client, "lead") == [own_key, lost_key]

    page.get_by_role("banner").get_by_role("link", name="lead").click()
    press(page, f"Revoke {lost_key[:8]}")
    expect(lost.get_by_text("This key of lead was revoked")).to_be_visible()

    expect(page.get_by_role("button", name="Revoke")).to_have_count(0)
    press(page, "Forget this browser")
    page.wait_for_url("**/sign-in")
    assert not keys_of(client, "lead") and not cookies(page) and client.verify().ok
    assert [browser.evaluate(HELD_KEYS, client.create()) for browser in (page, shared)] == [0, 0]


def test_a_browser_that_drops_its_key_says_so_and_its_form_outlasts_enrolling_again(client, site, page):
    form = written_form(page, site)
    page.evaluate(DROP_STORAGE)
    page.reload()
    header(page).to_contain_text("no longer holds the key of lead")
    press(form, "Sign as lead")
    alert(form).to_contain_text("new invitation")
    enrol(page, site, client.invite("lead", ["owner"]))
    sign_and_see_it_recorded(form, client, "lead")


def test_blocked_storage_is_explained_and_uses_up_nothing(client, site, new_page):
    blocked, other, invitation = new_page(), new_page(), client.invite("lead", ["owner"])
    blocked.add_init_script("indexedDB.open = () => { throw new DOMException('denied', 'SecurityError'); }")
    blocked.goto(f"{site}/sign-in#{invitation}")
    alert(blocked).to_contain_text("allow cookies and site data")
    press(blocked, "Enrol this browser")
    alert(blocked).to_contain_text("allow cookies and site data")

    other.add_init_script("navigator.storage.persist = async () => (sessionStorage.asked = 'to persist')")
    enrol(other, site, invitation)
    assert other.evaluate("sessionStorage.asked") == "to persist"


def test_an_expired_session_is_dead_and_its_browser_carries_on(client, new_page, monkeypatch):
    clock, cache = SimpleNamespace(seconds=0), sessions.TTLCache
    monkeypatch.setattr(sessions, "TTLCache", lambda size, seconds: cache(size, seconds, lambda: clock.seconds))
    client.preregister(plan(owner="lead"))
    client.run("trial", **tie())
    page = new_page()
    with served(client) as (site, _):
        enrol(page, site, client.invite("lead", ["owner"]))
        cookie = cookies(page)
        clock.seconds += sessions.SESSION_SECONDS - 1
        assert status_with(site, cookie) == 200
        clock.seconds += 2
        assert status_with(site, cookie) == 401
        client.preregister(plan("later"))
        expect(page.get_by_role("link", name="later")).to_be_visible()

        form = written_form(page, site)
        clock.seconds += sessions.SESSION_SECONDS + 1
        sign_and_see_it_recorded(form, client, "lead")


def test_a_local_link_stands_for_whoever_started_ui_and_for_that_ledger(client, tmp_path, new_page, monkeypatch):
    client.preregister(plan())
    client.run("trial", **tie())
    with onrecord.open(home=tmp_path / "colleague") as colleague:
        client.grant("colleague", colleague.key.public, ["admin", "owner"])
    page, port = new_page(), free_port()
    with ui("--port", port) as link:
        form = written_form(page, follow(page, link))
    page.goto("about:blank")

    for variables, shown, since in (
        ({"HOME": "colleague"}, "Signed in as colleague", "as colleague"),
        ({"HOME": "stranger"}, "Read-only", "as a guest"),
        ({"HOME": "stranger", "LEDGER": "another"}, "Signed in as founder", "to another ledger"),
    ):
        for name, folder in variables.items():
            monkeypatch.setenv(f"ONRECORD_{name}", str(tmp_path / folder))
        if "LEDGER" in variables:
            with onrecord.open() as another:
                another.preregister(plan())
        with ui("--port", port) as link:
            follow(page, link)
            header(page).to_contain_text(shown)
            press(form, "Sign as founder")
            alert(form).to_contain_text(f"has since signed in {since}")
            page.goto("about:blank")
    assert not client.show("trial").overrides


def test_two_ports_of_one_ledger_keep_their_own_users(client, site, page):
    with served(client) as (second, _):
        enrol(page, second, client.invite("visitor", ["reader"]))
        assert 'data-name="lead"' in page.request.get(site).text()


@contextmanager
def ui_in_a_terminal():
    """Yields a function that presses Enter, and one that reads the next link."""
    keyboard, terminal = pty.openpty()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | {"BROWSER": "true"}}
    with subprocess.Popen([ONRECORD, "ui", "--port", "0"], stdin=terminal, text=True, **options) as process:
        try:
            links = (line.strip() for line in process.stdout if "#local=" in line)
            yield lambda: os.write(keyboard, b"\n"), lambda: next(links)
        finally:
            process.terminate()
            os.close(keyboard)
            os.close(terminal)


def test_the_only_admin_gets_a_new_link_without_stopping_ui(client, new_page):
    client.preregister(plan())
    client.run("trial", **tie())
    page = new_page()
    with ui_in_a_terminal() as (press_enter, next_link):
        form = written_form(page, follow(page, spent := next_link()))
        page.evaluate(DROP_STORAGE)
        page.reload()
        header(page).to_contain_text("press Enter where onrecord ui runs")
        page.goto(spent)
        alert(page).to_contain_text("that link has been used")
        press_enter()
        follow(page, next_link())
        sign_and_see_it_recorded(form, client, "founder")
