"""The owner's and the auditor's journeys, in Chromium."""

import sqlite3

from playwright.sync_api import expect

import onrecord
from tests.services.render.support import leaking, run_example
from tests.services.server.pages.support import enrol, follow, served, ui
from tests.services.server.support import serving
from tests.support import NO_LEAKS, call, plan, tie

EXPORT_THE_KEY = """async (ledger) => {
    const [key] = await (await import("/static/keys.js")).keysFor(ledger);
    return crypto.subtle.exportKey("pkcs8", key.private).then(() => "exported", (error) => error.name);
}"""


def heading(page, name):
    return expect(page.get_by_role("heading", name=name, exact=True))


def write_override(page, action, reason):
    page.get_by_label(action).check()
    page.get_by_label("Ground").select_option("accepted-risk")
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name="Sign as").press("Enter")


def test_a_local_owner_overrides_and_the_record_verifies(client, new_page):
    client.preregister(plan(**NO_LEAKS))
    page, reason = new_page(), 'Both "leaks" are mislabelled.\nSee the naïve grader 🙂'
    with ui() as link:
        follow(page, link)
        page.get_by_role("link", name="trial").click()
        heading(page, "No verdict yet").to_be_visible()
        page.evaluate("window.unreloaded = true")
        client.run("trial", **leaking())
        heading(page, "Reject new").to_be_visible()
        assert page.evaluate("window.unreloaded")

        page.get_by_role("link", name="Override").click()
        expect(page.get_by_role("listitem").filter(has_text="breached")).to_contain_text("case-030")
        write_override(page, "Adopt the challenger", reason)
        heading(page, "Adopt new, by override").to_be_visible()
        assert page.evaluate(EXPORT_THE_KEY, client.create()) == "InvalidAccessError"
        # Left open, the page would reload itself after the restart, and race the navigation below.
        page.goto("about:blank")

    [override] = client.show("trial").overrides
    assert (override.by, override.ground, override.reason.replace("\r", "")) == ("founder", "accepted-risk", reason)
    assert [key.roles for key in client.members() if key.key != client.key.public] == [("owner",)]
    call("gate", "trial")
    call("verify")

    entries = len(client.log())
    with ui("--port", link.split(":")[2].partition("/")[0]) as again:
        follow(page, again)
        expect(page.get_by_role("banner")).to_contain_text("founder")
    assert len(client.log()) == entries


def test_two_invited_owners_sign_through_the_service(tmp_path, new_page):
    owner, second = new_page(), new_page()
    with serving(tmp_path) as service:
        admin = service.admin
        admin.preregister(plan(owner="release-owner", second_signer="safety-owner"))
        admin.run("trial", **tie())
        invitation = admin.invite("release-owner", ["owner"])
        enrol(owner, service.url, invitation)
        owner.get_by_role("link", name="Waiting on me").click()
        owner.get_by_role("link", name="trial").click()
        owner.get_by_role("link", name="Override").click()
        write_override(owner, "Adopt the challenger (once cosigned by safety-owner)", "No worse, and cheaper.")
        expect(owner.get_by_text("which waits for safety-owner").first).to_be_visible()
        assert not admin.gate("trial").open

        second.goto(f"{service.url}/experiments/trial/override")
        second.get_by_label("Invitation").fill(invitation)
        second.get_by_role("button", name="Enrol").click()
        expect(second.get_by_role("alert")).to_contain_text("revoked, used or replaced")
        second.get_by_label("Invitation").fill(f" {admin.invite('safety-owner', ['owner'])} ")
        second.get_by_role("button", name="Enrol").click()
        second.get_by_role("button", name="Cosign as safety-owner").click()
        heading(second, "Adopt new, by override").to_be_visible()
        assert admin.gate("trial").open and admin.verify().ok

        second.get_by_role("button", name="Sign out").click()
        second.get_by_role("button", name="Sign in as safety-owner").click()
        heading(second, "Experiments").to_be_visible()

        admin.revoke("release-owner", "Left the team.")
        expect(owner.get_by_text("release-owner was revoked")).to_be_visible()


def test_an_auditor_with_only_a_copy_reads_verifies_and_sees_damage(client, tmp_path, monkeypatch, new_page):
    run_example(client, "weighted-segments")
    entries = client.export(tmp_path / "export")
    monkeypatch.setenv("ONRECORD_HOME", str(tmp_path / "auditor"))
    monkeypatch.setenv("ONRECORD_LEDGER", str(tmp_path / "copy"))
    page = new_page()
    with onrecord.open() as auditor:
        auditor.restore(tmp_path / "export")
        with served(auditor, local=True) as (address, link):
            follow(page, link)
            page.get_by_role("link", name="weighted-segments").click()
            page.get_by_role("link", name="Cases", exact=True).click()
            page.get_by_role("link", name="Next").click()
            expect(page.locator("caption")).to_contain_text("101 to 200 of 600")
            page.get_by_label("Segment").select_option("other")
            page.get_by_label("Transition").select_option(label="pass → fail")
            page.get_by_role("button", name="Filter").click()
            fallen = auditor.cases("weighted-segments", segment="other", transition=("pass", "fail")).total
            expect(page.locator("tbody tr")).to_have_count(fallen)
            with page.expect_download() as saved:
                page.get_by_role("link", name="as CSV").click()
            assert len(saved.value.path().read_bytes().splitlines()) == fallen + 1
            page.get_by_role("link", name="Override").click()
            expect(page.get_by_text("can only read")).to_be_visible()

            page.get_by_role("link", name="Audit").click()
            page.get_by_role("button", name="Verify").click()
            heading(page, "Verified").to_be_visible()
            assert len(auditor.log()) == entries

            with sqlite3.connect(tmp_path / "copy/ledger.sqlite") as database:
                database.execute("UPDATE entries SET line = replace(line, 'REFUTED', 'CONFIRMED')")
            page.goto(address)
            page.get_by_role("link", name="Run an audit").click()
            page.get_by_role("button", name="Verify").click()
            expect(page.get_by_role("heading", name="Not verified")).to_be_visible()
