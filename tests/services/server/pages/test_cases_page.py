"""The Cases tab in a browser. All results are synthetic."""

import csv

import pytest
from playwright.sync_api import expect

from tests.services.cli.test_cases import KEEP, rows
from tests.services.server.pages.support import follow, served
from tests.support import NO_LEAKS, plan


@pytest.fixture
def page(client, new_page):
    client.preregister(plan(evidence={"segment": "topic"}, **NO_LEAKS, **KEEP))
    with served(client, local=True) as (address, link):
        follow(page := new_page(), link)
        page.goto(f"{address}/experiments/trial/cases")
        yield page


def tables(start=0, leaks=(), **columns):
    shared = {"start": start, "topic": lambda n: "ab"[n % 2], **columns}
    return {
        "baseline": rows("old", [0] + [1] * 29, leak=0, **shared),
        "challenger": rows("<b>new</b>", leak=lambda n: int(n in leaks), **shared),
    }


def test_an_open_tab_gets_each_verdict_and_says_when_evidence_is_erased(client, page):
    expect(page.get_by_text("no cases until a run has its verdict")).to_be_visible()
    client.run("trial", **tables())
    expect(page.locator("caption")).to_contain_text("of 30 cases")
    page.get_by_label("Segment").select_option("a")
    with page.expect_download() as saved:
        page.get_by_role("link", name="as CSV").click()
    with saved.value.path().open(encoding="utf-8-sig") as file:
        assert [row["segment"] for row in csv.DictReader(file)] == ["a"] * 15
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("caption")).to_contain_text("of 15 cases")
    verdict = client.run("trial", **tables(30))
    expect(page.locator("caption")).to_contain_text("of 30 cases")
    client.erase("trial", "Asked for.", run=verdict.run)
    expect(page.get_by_text(f"the evidence of run {verdict.run} was erased")).to_be_visible()
    expect(page.get_by_text("does not answer")).to_have_count(0)


def test_an_unsafe_case_opens_with_its_differences(client, page):
    verdict = client.run("trial", **tables(leaks=[0]))
    page.goto(f"{page.url}?guardrail=no-leaks")
    expect(page.locator("caption")).to_contain_text("leaks, which the guardrail no-leaks reads")
    expect(page.locator("tbody tr")).to_contain_text(["pass → fail"])
    page.get_by_role("link", name="c00").click()
    expect(page.locator("tbody td:first-child")).to_have_text(["leaks", "score"])
    expect(page.locator("del")).to_have_text("old")
    expect(page.locator("ins")).to_have_text("<b>new</b>")
    expect(page.get_by_text("ask 0")).to_have_count(1)
    client.erase("trial", "Asked for.", run=verdict.run, text=True)
    page.reload()
    expect(page.get_by_text("was erased")).to_be_visible()
    expect(page.locator("pre")).to_contain_text("--case=c00 --show prompt,answer --baseline PATH")


def test_a_rival_offers_its_own_transitions_and_shows_its_own_text(client, page):
    fields = plan(**KEEP)
    client.amend(fields | {"arms": fields["arms"] | {"third": {"name": "other"}}}, "One more.")
    client.run("trial", baseline=rows("old"), challenger=rows("new"), arms={"third": rows("other", [0] * 30)})
    page.goto(f"{page.url}?arm=third")
    expect(page.locator("#transition option")).to_have_text(["All", "pass → fail"])
    page.get_by_role("link", name="c00").click()
    expect(page.locator("ins")).to_have_text("other")


def test_long_ids_leave_every_column_on_the_screen(client, page):
    client.amend(plan(evidence={"segment": "topic", "cluster": "repo"}), "No text.")
    client.run("trial", **tables(id=lambda n: f"{'x' * 300}/?&#{n}", topic="t" * 200, repo=lambda n: f"{'r' * 200}{n}"))
    page.reload()
    for width in (1280, 768, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth"), width
    page.locator("tbody a").first.click()
    expect(page.get_by_role("heading", name="No text is kept")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
