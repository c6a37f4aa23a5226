"""The list in a browser: one request finds an old experiment, and a row leads to its request."""

from playwright.sync_api import expect

from tests.services.server.pages.support import enrol, follow, served
from tests.support import loss, plan

LONG_ID = "summaries" * 11


def test_an_old_request_is_found_and_leads_to_its_form(client, new_page):
    invitation = client.invite("safety", ["owner"])
    client.preregister(plan(LONG_ID, challenger={"name": "reranker", "per_run": ["commit"]}, second_signer="safety"))
    client.run(LONG_ID, **loss(), identity={"commit": "a1" * 20})
    override = client.override(LONG_ID, "adopt-challenger", "The risk is accepted.", identity={"commit": "a1" * 20})
    client.run(LONG_ID, **loss(prefix="later"), identity={"commit": "b2" * 20})
    for number in range(105):
        client.preregister(plan(f"newer-{number}"))
    page = new_page()
    page.set_viewport_size({"width": 375, "height": 700})
    with served(client) as (address, _):
        enrol(page, address, invitation)
        for words in ("reranker", "a1a1a1a", "refuted"):
            page.goto(f"{address}/?search={words}")
            expect(page.locator("#experiments > li")).to_have_count(1)
            expect(page.locator("#older")).to_have_count(0)
        page.goto(f"{address}/?show=mine")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.get_by_role("link", name="Cosign or decline").click()
        expect(page.locator(f"#override-{override.seq}")).to_contain_text("The risk is accepted.")
        client.withdraw(LONG_ID, "Not needed.")
        page.goto(f"{address}/?show=mine")
        expect(page.locator("#nothing")).to_have_text("Nothing waits for you.")


def test_a_visitor_without_a_name_is_not_told_that_nothing_waits(client, new_page):
    client.preregister(plan(due="2020-01-01"))
    page = new_page()
    with served(client, local=True, read_only=True) as (address, link):
        follow(page, link)
        page.goto(f"{address}/?show=mine")
        expect(page.locator("#nothing")).to_contain_text("onrecord list --waiting-on NAME")
