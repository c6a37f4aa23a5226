"""The override form off the plain path: the record changes under it, and the network fails it."""

import re

import pytest
from playwright.sync_api import expect

import onrecord
from tests.ledger.rules.test_promotions import standing
from tests.services.render.support import leaking
from tests.services.server.pages.support import enrol, follow, served
from tests.services.server.pages.team import team  # noqa: F401
from tests.support import NO_LEAKS, plan, queue, results, tie, win

REASON = "No worse,\nand half the price."
READ = "I have read what changed"


@pytest.fixture
def owner(team, new_page):  # noqa: F811
    team.start()
    enrol(page := new_page(), team.url, team.admin.invite("olga", ["owner"]))
    return page


def undecided(team, id, **fields):  # noqa: F811
    team.admin.preregister(plan(id, owner="olga", challenger={"name": id}, **fields))
    team.admin.run(id, **tie(prefix=id))
    return f"{team.url}/experiments/{id}/override"


def write(page, url=None, action="Adopt the challenger"):
    if url:
        page.goto(url)
    page.get_by_label(action).check()
    page.get_by_label("Ground").select_option("accepted-risk")
    page.get_by_label("Reason").fill(REASON)


def sign(page):
    page.get_by_role("button", name="Sign as").click()


def overridden(page):
    expect(page.get_by_role("link", name="Memo")).to_have_attribute("aria-current", "page")
    expect(page.locator(".statement h2")).to_contain_text("by override")


def test_a_run_that_arrives_meanwhile_is_shown_and_can_then_be_overridden(team, owner):  # noqa: F811
    write(owner, undecided(team, "rerun"))
    newer = team.admin.run("rerun", **tie(prefix="further"))
    expect(owner.locator(".changed")).to_contain_text(f"Now: Entry {newer.seq}")
    expect(owner.get_by_label("Reason")).to_be_focused()
    sign(owner)
    expect(owner.get_by_label(READ)).to_be_focused()

    owner.reload()
    expect(owner.get_by_label("Reason")).to_have_value(REASON)
    owner.get_by_label(READ).check()
    newest = team.admin.run("rerun", **tie(prefix="still-further"))
    expect(owner.locator(".changed")).to_contain_text(f"Now: Entry {newest.seq}")
    expect(owner.get_by_label(READ)).not_to_be_checked()
    owner.get_by_label(READ).check()
    sign(owner)
    overridden(owner)
    [override] = team.admin.show("rerun").overrides
    assert (override.verdict, override.ground, override.reason) == (newest.hash, "accepted-risk", REASON)


def test_a_breach_elsewhere_that_the_page_has_not_shown_is_never_signed_over(team, owner):  # noqa: F811
    write(owner, url := undecided(team, "unseen"), "Keep the baseline")
    # The gate then answers with this override, whatever lies beneath it.
    sign(owner)
    overridden(owner)
    team.admin.preregister(plan("unseen-safety", challenger={"name": "unseen"}, **NO_LEAKS))
    write(owner, url)
    mark = owner.locator("main").get_attribute("data-mark")
    owner.route("**/changes", lambda route: route.fulfill(body=mark))
    team.admin.run("unseen-safety", **leaking())
    sign(owner)
    expect(owner.get_by_role("alert")).to_contain_text("nothing was recorded")
    expect(owner.locator(".changed")).to_contain_text("no-leaks")
    assert len(team.admin.show("unseen").overrides) == 1 and not team.admin.gate("unseen").open


def test_a_breach_that_lands_between_the_check_and_the_append_is_not_signed_over(client, new_page):
    with onrecord.open() as elsewhere:
        client.preregister(plan(challenger={"name": "racing"}))
        client.preregister(plan("safety", challenger={"name": "racing"}, **NO_LEAKS))
        client.run("trial", **tie())
        with served(client, local=True) as (site, link):
            follow(page := new_page(), link)
            write(page, f"{site}/experiments/trial/override")
            store = client.ledger.store

            def append_after_a_breach(batch):
                del store.append
                elsewhere.run("safety", **leaking())
                return store.append(batch)

            store.append = append_after_a_breach
            sign(page)
            expect(page.get_by_role("alert")).to_contain_text("nothing was recorded")
            assert not client.show("trial").overrides and not client.gate("trial").open
            page.get_by_label(READ).check()
            sign(page)
            overridden(page)


def test_a_request_that_a_later_breach_outdates_says_so_and_can_be_signed_anew(team, owner, new_page):  # noqa: F811
    url = undecided(team, "later", second_signer="sam")
    team.admin.preregister(plan("later-safety", challenger={"name": "later"}, **NO_LEAKS))
    write(owner, url)
    sign(owner)
    owner.wait_for_url(re.compile(r"later\?verdict="))
    team.admin.run("later-safety", **leaking())
    enrol(second := new_page(), team.url, team.admin.invite("sam", ["owner"]))
    second.goto(url)
    expect(second.locator(".callout.bad")).to_contain_text("does not set it aside, even once cosigned")
    write(owner, url)
    sign(owner)
    owner.wait_for_url(re.compile(r"later\?verdict="))
    assert len(team.admin.show("later").overrides) == 2
    second.get_by_label(READ).check()
    expect(second.locator(".changed")).to_contain_text("The newest override")
    second.get_by_role("button", name="Cosign as sam").click()
    overridden(second)


def test_the_words_wait_while_a_run_has_no_verdict(client, new_page):
    client.preregister(plan())
    client.run("trial", **tie())
    with served(client, local=True) as (address, link):
        follow(page := new_page(), link)
        write(page, f"{address}/experiments/trial/override")
        run = queue(client, tie(prefix="further"))
        expect(page.locator("#dispositions")).to_contain_text(f"run {run} awaits")
        expect(page.get_by_role("button", name="Sign as")).to_be_disabled()
        page.get_by_label("Reason").press_sequentially(" Still.")
        client.run("trial", **tie(prefix="further"))
        page.get_by_label(READ).check()
        expect(page.get_by_label("Adopt the challenger")).to_be_checked()
        sign(page)
        overridden(page)
    assert client.show("trial").overrides[0].reason == f"{REASON} Still."


def test_a_form_outlasts_a_restart_and_its_words_leave_at_sign_out(team, owner):  # noqa: F811
    write(owner, url := undecided(team, "restart"))
    team.stop()
    sign(owner)
    expect(owner.get_by_role("alert")).to_contain_text("the server does not answer")
    team.start()
    newer = team.admin.run("restart", **tie(prefix="further"))
    expect(owner.locator(".changed")).to_contain_text(f"Now: Entry {newer.seq}")
    (other := owner.context.new_page()).goto(url)
    expect(other.get_by_label("Reason")).to_have_value(REASON)

    other.get_by_role("button", name="Sign out").click()
    expect(owner.locator("#stale")).to_contain_text("no longer signed in")
    owner.get_by_label("Reason").press_sequentially(" More.")
    assert "price" not in owner.evaluate("JSON.stringify(localStorage)")


def test_a_lost_reply_a_double_click_and_back_record_one_override(team, owner):  # noqa: F811
    write(owner, undecided(team, "once"))
    owner.route("**/requests?*", lambda route: (route.fetch(), route.abort()), times=1)
    sign(owner)
    expect(owner.get_by_role("alert")).to_contain_text("may or may not be on record")
    owner.get_by_label(READ).check()
    owner.get_by_role("button", name="Sign as").dblclick()
    overridden(owner)

    owner.go_back()
    expect(owner.get_by_role("heading", name="The newest override")).to_be_visible()
    expect(owner.get_by_label("Reason")).to_have_value("")
    write(owner)
    sign(owner)
    overridden(owner)
    assert len(team.admin.show("once").overrides) == 1


def test_an_override_of_a_rival_is_about_that_rival(team, owner):  # noqa: F811
    arms = {"baseline": {"name": "old"}, "challenger": {"name": "winner"}, "second": {"name": "runner-up"}}
    team.admin.preregister(plan("rivals", owner="olga", arms=arms))
    won, tied = win(prefix="rivals"), win(prefix="rivals")["baseline"]
    tied[0]["score"] = 1
    team.admin.run("rivals", arms={"baseline": won["baseline"], "challenger": won["challenger"], "second": tied})
    owner.goto(f"{team.url}/experiments/rivals/override")
    owner.get_by_text("Choose another candidate").click()
    owner.locator("#candidates").get_by_role("link", name="runner-up").click()
    expect(owner.locator("#overriding")).to_contain_text("applies to runner-up")
    write(owner)
    sign(owner)
    overridden(owner)
    expect(owner.locator(".statement h2")).to_contain_text("runner-up")
    assert (
        team.admin.gate("rivals", arm="second").basis == "override" != team.admin.gate("rivals", arm="challenger").basis
    )


def test_a_standing_plans_form_keeps_its_commit_and_an_older_one_is_found_and_cosigned(team, owner, new_page):  # noqa: F811
    admin, page = team.admin, f"{team.url}/experiments/nightly"
    admin.preregister(standing("nightly", bar=0.0, owner="olga", second_signer="sam"))
    admin.run("nightly", **tie(prefix="nightly"), identity={"commit": "abcdef1234" * 4})
    write(owner, f"{page}/override")
    admin.run("nightly", **results(3, 3, prefix="nightly"), identity={"commit": "newer"})
    expect(owner.locator("#candidates")).to_contain_text("commit=newer")
    expect(owner.locator("#overriding")).to_contain_text("abcdef1234")
    expect(owner.locator(".changed")).to_be_hidden()

    owner.goto(f"{page}/override?identity.commit=absent")
    expect(owner.get_by_text("has no verdict on")).to_be_visible()
    owner.get_by_label("commit", exact=True).fill("ABCDEF1")
    owner.get_by_role("button", name="Find").click()
    expect(owner.get_by_label("Reason")).to_have_value(REASON)
    enrol(second := new_page(), team.url, admin.invite("sam", ["owner"]))
    second.goto(f"{page}/timeline")
    sign(owner)

    second.get_by_role("link", name="Cosign or decline").click()
    second.get_by_text("Decline instead").click()
    second.get_by_label("Why you decline").fill("Not before the freeze ends.")
    second.get_by_role("button", name="Decline as sam").click()
    second.wait_for_url(re.compile(r"nightly\?verdict="))
    expect(second.get_by_role("link", name="Cosign or decline")).to_have_count(0)
    assert not admin.gate("nightly", {"commit": "abcdef1"}).open

    owner.get_by_role("link", name="Override", exact=True).click()
    expect(owner.locator("#signing")).to_contain_text("declined by sam: Not before the freeze ends.")
    write(owner)
    sign(owner)
    second.get_by_role("link", name="Cosign or decline").click()
    second.get_by_role("button", name="Cosign as sam").click()
    overridden(second)
    assert admin.gate("nightly", {"commit": "abcdef1"}).open and not admin.gate("nightly", {"commit": "newer"}).open
