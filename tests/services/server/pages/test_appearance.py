"""Every page passes axe, fits a phone, and shows hostile text as text."""

import itertools

from axe_playwright_python.sync_playwright import Axe

from onrecord.render.terminal import plain
from onrecord.server.pages.registers import REGISTERS
from tests.services.render.support import HOSTILE
from tests.services.server.pages.support import fill, follow, served
from tests.support import plan, tie

TABS = ("", "/cases", "/timeline", "/plan", "/override")
PATHS = [
    "/",
    *(f"/experiments/amended{tab}" for tab in TABS),
    *(f"/experiments/{id}" for id in ("diagnostic-gate", "pilot", "broken", "overdue", "weighted-segments?blind=true")),
    *(f"/experiments/hostile{tab}" for tab in TABS),
    *(f"/registers/{name}" for name in REGISTERS),
    "/audit",
    "/absent",
]
RULES = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]}
CUT_OFF = "(areas) => areas.filter((area) => area.scrollWidth > area.clientWidth).map((area) => area.ariaLabel)"
PHONE = 360
LOOKS = itertools.cycle([("light", 1100), ("dark", PHONE), ("dark", 1100), ("light", PHONE)])


def problems_of(page):
    """The pages share their styles, so axe sees each in one of the looks, in turn."""
    scheme, width = next(LOOKS)
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for violation in Axe().run(page, options=RULES | {"resultTypes": ["violations"]}).response["violations"]:
        yield page.url, scheme, violation["id"], violation["nodes"][0]["html"]
    page.set_viewport_size({"width": PHONE, "height": 800})
    if page.evaluate("document.documentElement.scrollWidth") > PHONE:
        yield page.url, "wider than a phone"
    if page.locator("main :is(script, img, [onerror]), h1 ~ * h1").count() or page.title() in ("owned", "1"):
        yield page.url, "text became markup"


def test_long_names_push_no_column_out_of_sight(client, member, new_page):
    id, owner = "a_long_id_" * 12, member("a_long_name_" * 10, "author", "owner", "runner", "worker")
    owner.preregister(plan(id, baseline={"name": "old_" * 30}, challenger={"name": "new_" * 30, "per_run": ["commit"]}))
    owner.run(id, **tie(), identity={"commit": "abcdef1234" * 4})
    owner.override(id, "revise", "See_" * 50, identity={"commit": "abcdef1234" * 4})
    with served(client, local=True) as (address, link):
        follow(page := new_page(), link)
        tabs = (f"/experiments/{id}{tab}" for tab in (*TABS, "/history"))
        for path in (*tabs, "/audit", "/registers/negatives", "/registers/members"):
            assert page.goto(address + path).ok
            assert page.locator("html, .scroll").evaluate_all(CUT_OFF) == [], path


def test_every_page(client, new_page, tmp_path):
    fill(client)
    page, problems, hosts = new_page(), [], set()
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    with served(client, local=True) as (address, link):
        page.goto(address)
        problems += problems_of(page)
        follow(page, link)
        for path in PATHS:
            assert page.goto(address + path).status == (404 if path == "/absent" else 200)
            problems += problems_of(page)

        page.goto(f"{address}/experiments/hostile/cases")
        assert sorted(page.locator("td code").all_text_contents()) == sorted(plain(id, keep="\n") for id in HOSTILE)
        page.get_by_label("Segment").select_option(HOSTILE[1])
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        assert page.locator("td code").all_text_contents() == [HOSTILE[1]]

        page.goto(f"{address}/experiments/hostile")
        with page.expect_download() as saved:
            page.get_by_role("link", name="Save as HTML").click()
        saved.value.save_as(tmp_path / "memo.html")
    assert hosts == {address.split("/")[2]}

    page.goto((tmp_path / "memo.html").as_uri())
    assert page.evaluate("getComputedStyle(document.body).marginTop") == "0px"
    assert HOSTILE[2] in page.locator("svg").nth(1).get_attribute("aria-label")
    assert [*problems, *problems_of(page)] == []
