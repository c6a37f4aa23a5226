"""An open page agrees with the command line, or says that it is out of date."""

import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from onrecord.server.pages import site
from onrecord_ledger.stores import clocks
from tests.ledger.rules.test_promotions import standing
from tests.services.render.support import leaking
from tests.services.server.pages.support import enrol, follow, served
from tests.services.server.pages.team import team  # noqa: F401
from tests.support import NO_LEAKS, loss, plan, tie, win

GREEN = ".statement.good"
SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
    return document.body.className;
}"""


def opened(page, url):
    """The mark is lost if the page is loaded again."""
    page.goto(url)
    page.evaluate("window.unreloaded = true")
    return page


def colour(page):
    return page.locator(".statement h2").evaluate("(heading) => getComputedStyle(heading).color")


@pytest.fixture
def reader(team, new_page):  # noqa: F811
    team.start()
    enrol(page := new_page(), team.url, team.admin.invite("reader", ["reader"]))
    return page


def adopted(client, id, **fields):
    client.preregister(plan(id, challenger={"name": id}, **fields))
    return client.run(id, **win(prefix=id, leak=0))


def test_every_tab_hears_of_the_first_verdict_from_a_separate_worker(team, reader):  # noqa: F811
    team.admin.preregister(standing("tabs", bar=0.0))
    shown = {
        "/experiments/tabs": "c0ffee1",
        "/experiments/tabs/cases": "tabs-000",
        "/experiments/tabs/history": "c0ffee1",
        "/experiments/tabs/timeline": "is REFUTED",
        "/experiments/tabs/plan": "Cases cost more now.",
        "/experiments/tabs/override": "c0ffee1",
        "/": "c0ffee1",
        "/registers/negatives": "c0ffee1",
        "/audit": "Cases cost more now.",
    }
    tabs = {path: opened(reader.context.new_page(), team.url + path) for path in shown}
    for path, tab in tabs.items():
        expect(tab.locator("#live")).not_to_contain_text(shown[path])
    team.admin.run("tabs", **loss(prefix="tabs"), identity={"commit": "c0ffee1"})
    team.admin.amend(standing("tabs", bar=0.0, hypothesis="It is cheaper."), "Cases cost more now.")
    for path, tab in tabs.items():
        expect(tab.locator("#live")).to_contain_text(shown[path])
        assert tab.evaluate("window.unreloaded") and not tab.locator("#stale").text_content()


def test_a_breach_or_a_linked_test_elsewhere_turns_the_memo(team, reader):  # noqa: F811
    admin = team.admin
    adopted(admin, "breaches"), adopted(admin, "linked")
    admin.preregister(plan("safety", challenger={"name": "breaches"}, **NO_LEAKS))
    admin.preregister(plan("online", challenger={"name": "linked"}, design="randomized"))
    admin.link("linked", "online", "the same change")
    memos = [opened(reader.context.new_page(), f"{team.url}/experiments/{id}") for id in ("breaches", "linked")]
    for memo in memos:
        expect(memo.locator(GREEN)).to_be_visible()
    admin.run("safety", **leaking())
    admin.run("online", **{arm: [row | {"id": arm + row["id"]} for row in rows] for arm, rows in loss().items()})
    assert not (admin.gate("breaches").open or admin.gate("linked").open)
    for memo in memos:
        expect(memo.locator(".statement.bad")).to_be_visible()


def test_an_erasure_takes_the_cases_off_the_screen(team, reader):  # noqa: F811
    verdict = adopted(team.admin, "private")
    opened(reader, f"{team.url}/experiments/private/cases")
    expect(reader.locator("#live")).to_contain_text("private-000")
    team.admin.erase("private", "Asked to.", run=verdict.run)
    expect(reader.locator("#live")).to_contain_text("erased")
    assert "private-000" not in reader.content()


def test_an_update_keeps_what_was_opened_typed_selected_and_scrolled_to(team, reader):  # noqa: F811
    admin = team.admin
    admin.preregister(standing("kept", bar=0.0))
    admin.run("kept", **tie(prefix="kept"), identity={"commit": "one"})
    for number in range(20):
        admin.note("kept", f"Note {number}.")
    form = opened(reader.context.new_page(), f"{team.url}/experiments/kept/override")
    form.get_by_text("Choose another candidate").click()
    form.get_by_label("commit", exact=True).fill("half-typ")
    reader.set_viewport_size({"width": 1000, "height": 300})
    note = opened(reader, f"{team.url}/experiments/kept/timeline").get_by_text("Note 3.")
    note.scroll_into_view_if_needed()
    note.select_text()
    place = note.bounding_box()["y"]

    admin.run("kept", **tie(prefix="further"), identity={"commit": "two"})
    expect(reader.locator("#live")).to_contain_text("commit=two")
    assert "Note 3." in reader.evaluate("getSelection().toString()")
    assert note.bounding_box()["y"] == pytest.approx(place, abs=2)
    expect(form.get_by_role("link", name="commit=two")).to_be_visible()
    expect(form.get_by_label("commit", exact=True)).to_have_value("half-typ")
    expect(form.get_by_label("commit", exact=True)).to_be_focused()


def test_a_tab_that_was_hidden_or_left_is_grey_until_it_is_checked(team, reader):  # noqa: F811
    adopted(team.admin, "hidden")
    green = colour(opened(reader, f"{team.url}/experiments/hidden"))
    reader.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', { persisted: true }))")
    assert reader.evaluate(SET_HIDDEN, True) == "stale" and colour(reader) != green
    team.admin.expire("hidden", "The model was replaced.")
    assert reader.evaluate(SET_HIDDEN, False) == "stale"
    expect(reader.locator("body")).not_to_have_class("stale")
    assert not reader.locator(GREEN).count()


def test_a_page_says_that_the_server_is_away_and_catches_up_after_a_restart(team, reader):  # noqa: F811
    adopted(team.admin, "restarted")
    green = colour(opened(reader, f"{team.url}/experiments/restarted"))
    team.stop()
    expect(reader.locator("#stale")).to_contain_text("may be out of date: the server does not answer")
    assert colour(reader) != green
    team.start()
    team.admin.expire("restarted", "The model was replaced.")
    expect(reader.locator(".statement h2")).to_contain_text("expired")
    expect(reader.locator("#stale")).to_be_empty()
    assert reader.evaluate("window.unreloaded")


def test_a_page_that_opened_as_an_error_gives_way_when_the_cause_does(team, reader):  # noqa: F811
    assert reader.goto(f"{team.url}/experiments/awaited").status == 404
    expect(reader.locator("main code")).to_have_text("onrecord list")
    adopted(team.admin, "awaited")
    expect(reader.locator(GREEN)).to_be_visible()


def test_a_server_that_hangs_is_not_trusted(team, reader):  # noqa: F811
    reader.clock.install()
    reader.route("**/changes", lambda route: None)
    opened(reader, team.url).clock.run_for(11_000)
    expect(reader.locator("#stale")).to_contain_text("may be out of date")


def test_a_date_passes_with_no_entry(client, new_page, monkeypatch):
    today = datetime.now(UTC)
    tomorrow = str(today.date() + timedelta(days=1))
    adopted(client, "expiring", expires=tomorrow)
    client.preregister(plan("late", due=tomorrow))
    with served(client, local=True) as (address, link):
        follow(page := new_page(), link)
        late = opened(page.context.new_page(), f"{address}/experiments/late")
        expect(opened(page, f"{address}/experiments/expiring").locator(GREEN)).to_be_visible()
        monkeypatch.setattr(clocks, "own_time", lambda: today + timedelta(days=3))
        expect(page.locator(".statement h2")).to_contain_text("expired")
        expect(late.locator(".statement")).to_contain_text("unreported")


def test_lost_evidence_and_a_damaged_ledger_are_shown_and_so_is_the_repair(client, new_page, monkeypatch, tmp_path):
    monkeypatch.setattr(site, "RECHECK_SECONDS", 1)
    adopted(client, "damaged")
    client.move_evidence(tmp_path / "evidence")
    evidence = client.show("damaged").runs[0].evidence_hash

    def rewrite(old, new):
        with sqlite3.connect(tmp_path / "ledger/ledger.sqlite") as database:
            database.execute("UPDATE entries SET line = replace(line, ?, ?)", (old, new))

    with served(client, local=True) as (address, link):
        follow(page := new_page(), link)
        client.note("damaged", "As written.")
        expect(opened(page, f"{address}/experiments/damaged").locator(GREEN)).to_be_visible()
        rewrite("As written.", "As altered.")
        expect(page.get_by_role("heading", name="The ledger does not verify")).to_be_visible()
        assert not page.locator(GREEN).count()
        rewrite("As altered.", "As written.")
        expect(page.locator(GREEN)).to_be_visible()
        [copy] = (path for path in (tmp_path / "evidence").rglob(f"*{evidence[-20:]}*") if path.is_file())
        copy.unlink()
        expect(page.locator(".statement")).to_contain_text("is lost")
