"""What the pages say about damage and audits, and the page of one entry, in Chromium."""

import shutil
from datetime import timedelta

import pytest
from playwright.sync_api import expect

import onrecord
from onrecord.client import trust
from onrecord_ledger.log.keys import Key
from tests.services.server.pages.support import enrol, follow, http, served, sign_in, ui
from tests.services.server.pages.team import team  # noqa: F401
from tests.support import plan, win
from tests.workers.audit.damage import alter, append, delete, sql

MEMO = "/experiments/trial"
PAGES = ("/", MEMO, *(f"{MEMO}/{tab}" for tab in ("cases", "timeline", "plan", "override")), "/registers/negatives")
FAILED = "This ledger failed its audit"


def write(client):
    client.preregister(plan())
    client.run("trial", **win())
    client.note("trial", "First <b>note</b>.")
    return client.note("trial", "Second note.").seq


def audit(page, address, headline):
    page.goto(f"{address}/audit")
    page.get_by_role("button", name="Verify").click()
    expect(page.get_by_role("heading", name=headline)).to_be_visible()


def colour(page):
    return page.locator(".statement").first.evaluate("box => getComputedStyle(box).borderLeftColor")


def append_next_entry(folder):
    shutil.copytree(folder, ahead := folder.with_name("ahead"))
    with onrecord.client.Client(ahead, home=folder.with_name("elsewhere"), key=onrecord.open().key) as client:
        client.note("trial", "Ahead.")
        append(folder, client.reader().last()[1])


DAMAGES = {
    "a valid entry appended": append_next_entry,
    "garbage appended": lambda folder: append(folder, b"\xff{"),
    "the tail cut": lambda folder: delete(folder, 6),
    "every entry deleted": lambda folder: sql(folder, "DELETE FROM entries"),
    "every entry unreadable": lambda folder: sql(folder, "UPDATE entries SET line = x'00'"),
    "the projections deleted": lambda folder: sql(folder, "DELETE FROM documents"),
    "the projections garbled": lambda folder: sql(folder, "UPDATE documents SET body = x'00' WHERE key != 'position'"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_no_damage_keeps_an_auditor_out(client, tmp_path, new_page, damage):
    write(client)
    client.close()
    DAMAGES[damage](tmp_path / "ledger")
    page = new_page()
    with ui() as link:
        page.goto(link)
        page.get_by_role("link", name="Run an audit").click()
        expect(page.get_by_role("heading", name="This ledger cannot be trusted")).to_be_visible()
        audit(page, address := link.partition("/sign-in")[0], "Not verified")
        if damage != "every entry deleted":
            page.get_by_role("group", name="Entries, newest first").get_by_role("link", name="2", exact=True).click()
            expect(page.get_by_role("heading", name="Entry 2")).to_be_visible()
            expect(page.get_by_text(FAILED)).to_be_visible()
        assert not page.goto(address + MEMO).ok


def test_ui_starts_on_a_file_that_is_no_database_and_says_so(client, tmp_path, new_page):
    write(client)
    client.close()
    (tmp_path / "ledger/ledger.sqlite").write_bytes(b"not a database" * 100)
    with ui() as link:
        (page := new_page()).goto(link)
        expect(page.get_by_text("ledger.sqlite is damaged")).to_be_visible()


def test_a_stale_or_failed_audit_shows_on_every_page_and_outlasts_ui(client, tmp_path, new_page, monkeypatch):
    write(client)
    page = new_page()
    notice = page.locator("#audit-notice")
    with served(client, local=True) as (address, link):
        follow(page, link)
        expect(notice).to_contain_text("has not been audited")
        audit(page, address, "Verified")
        expect(page.locator("section", has_text="Not proved")).to_contain_text("not rewritten or cut short before")
        page.goto(address + MEMO)
        assert not notice.inner_text()
        green = colour(page)
        with monkeypatch.context() as patch:
            patch.setattr(trust, "FRESH_FOR", timedelta(0))
            page.reload()
            expect(notice).to_contain_text("more than a day ago")
        client.note("trial", "Third note.")
        expect(notice).to_contain_text("before the entry written since")

        alter(tmp_path / "ledger", "Second note", "Other note")
        assert not onrecord.open().verify().ok
        expect(notice).to_contain_text(FAILED)
        assert colour(page) != green
    with served(onrecord.open(), local=True) as (address, link):
        follow(page, link)
        for path in PAGES:
            page.goto(address + path)
            expect(notice).to_contain_text(FAILED)
        assert FAILED in page.request.get(f"{address}{MEMO}/memo").text()
        alter(tmp_path / "ledger", "Other note", "Second note")
        audit(page, address, "Verified")


def test_a_failed_audit_outlasts_the_service_and_a_runner_reads_no_fault(team, new_page):  # noqa: F811
    seq = write(team.admin) - 1
    page, runner = new_page(), Key()
    team.admin.grant("ci", runner.public, ["runner"])
    enrol(page, team.url, team.admin.invite("auditor", ["reader"]))
    with onrecord.open(team.redis_url) as direct:
        direct.ledger.store.redis.hset("onrecord:documents", "mark:forged", "{}")
    audit(page, team.url, "Not verified")
    team.restart()
    page.goto(team.url + MEMO)
    expect(page.locator("#audit-notice")).to_contain_text(FAILED)
    with http(team.url) as session:
        assert session.get(f"/entries/{seq}").status_code == 401
        sign_in(session, runner)
        assert all(FAILED in session.get(path).text for path in (MEMO, f"/entries/{seq}"))
        assert "Not verified" in (shown := session.get("/audit").text) and "mark:forged" not in shown
    page.get_by_role("link", name="See why").click()
    expect(page.get_by_text("mark:forged")).to_be_visible()


def test_every_entry_opens_from_the_timeline_and_by_number(client, new_page):
    write(client)
    page = new_page()
    with served(client, local=True, read_only=True) as (address, link):
        follow(page, link)
        page.goto(f"{address}{MEMO}/timeline")
        page.get_by_role("link", name="5", exact=True).click()
        entry, main = client.entry(5), page.locator("main")
        for part in (entry.hash, client.entry(4).hash, client.key.public, "founder", "memo: First <b>note</b>."):
            expect(main).to_contain_text(part)
        assert page.locator("pre").text_content().encode() == client.reader().lines_at([5])[0]
        page.get_by_role("link", name="Previous entry").click()
        expect(main).to_contain_text("CONFIRMED")
        page.goto(f"{address}/entries/4?blind=true")
        assert "CONFIRMED" not in page.content() and client.entry(4).hash in page.content()
        page.goto(f"{address}/audit")
        page.get_by_label("Entry number").fill("1")
        page.get_by_role("button", name="Open").click()
        expect(main).to_contain_text("created the ledger")
        for number in (0, 99, 10**30):
            assert page.goto(f"{address}/entries/{number}").status == 404
