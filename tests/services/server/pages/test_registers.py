"""The registers' pages give the command line's answers, however long the ledger and its ids."""

import re

from playwright.sync_api import expect

from onrecord.server.pages.registers import REGISTERS
from tests.services.server.pages.support import follow, http, served, sign_in
from tests.support import loss, plan, results

LONG = "x" * 100


def test_an_old_result_is_found_and_long_ids_push_no_column_off_the_screen(client, member, new_page):
    metric = {"metrics": {LONG: {"value": "score"}}, "primary": {"metric": LONG, "at_least": 0}}
    client.preregister(plan(LONG, challenger={"name": LONG}, evidence={"segment": "part"}, prediction=[0, 1], **metric))
    client.run(LONG, **loss(part=LONG))
    client.rung(LONG, 0, "exit", LONG, cites=[LONG])
    member(LONG, "owner")
    client.revoke(LONG, "Left the team.")
    client.preregister(plan(challenger={"per_run": ["commit"]}))
    for number in range(101):
        client.run("trial", **results(0, 9, 10, f"c{number}"), identity={"commit": f"c{number}"})

    page = new_page()
    with served(client, local=True) as (address, link):
        follow(page, link)
        for name in REGISTERS:
            page.goto(f"{address}/registers/{name}?segment=xxx")
            assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)")
            expect(page.locator("tbody tr")).to_have_count({"links": 0, "members": 3}.get(name, 1))
        expect(page.locator("main")).to_contain_text("Left the team.")

        page.goto(f"{address}/registers/negatives")
        for rows in (50, 50):
            expect(page.locator("tbody tr")).to_have_count(rows)
            with page.expect_navigation():
                page.locator("#older").click()
        expect(page.locator("tbody tr")).to_have_count(2)
        expect(page.locator("#older")).to_have_count(0)
        page.get_by_role("link", name=LONG).click()
        expect(page.locator(".statement")).to_contain_text("Keep old")


def test_the_members_are_paged_and_every_usable_key_comes_first(client, member, monkeypatch):
    monkeypatch.setattr("onrecord.server.pages.registers.PER_PAGE", 2)
    member("leaver", "owner")
    client.revoke("leaver", "Left the team.")
    for number in range(3):
        client.token(f"job-{number}", ["runner"])
    with served(client) as (address, _), http(address) as session:
        sign_in(session, client.key)
        keys = {one.name: one.key for one in client.members(ended=True)}
        first = session.get("/registers/members").text
        second = session.get("/registers/members", params={"before": re.search(r"before=(\d+)", first)[1]}).text
    rows = [{name for name, key in keys.items() if f"<code>{key}" in text} for text in (first, second)]
    assert rows == [{"founder", "job-2", "job-1"}, {"job-0", "leaver"}] and 'id="older"' not in second
