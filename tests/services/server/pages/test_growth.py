"""Once a page is full, it reads no more as the ledger grows."""

from onrecord_ledger.log.keys import Key
from tests.services.server.pages.support import http, served, sign_in
from tests.support import loss, plan, tie

SMALL = {
    "onrecord_ledger.projections.catalog.CARDS_PER_PAGE": 2,
    "onrecord_ledger.queries.experiments.RECENT_ENTRIES": 4,
    "onrecord_ledger.queries.entries.TOPIC_PAGE": 5,
    "onrecord.server.pages.experiment.LOG_PAGE": 4,
    "onrecord.server.pages.registers.PER_PAGE": 2,
    "onrecord.server.pages.listing.PAGE": 2,
}
PATHS = [
    "/",
    *(f"/experiments/nightly{tab}" for tab in ("", "/cases", "/timeline", "/plan", "/override")),
    *(f"/registers/{name}" for name in ("negatives", "predictions", "ladder", "links")),
    "/audit",
]


def grow(client, numbers):
    for number in numbers:
        id, online = f"other-{number}", f"online-{number}"
        client.preregister(plan(id, prediction=[0, 1], challenger={"name": id}))
        client.run(id, **loss(prefix=id))
        client.preregister(plan(online, design="randomized"))
        client.link(id, online, "A change.")
        client.rung(f"gap-{number}", 0, "entry", "Seen.")
        client.grant(f"reader-{number}", Key().public, ["reader"])
        client.note("nightly", f"Note {number}.")
        client.run("nightly", **tie(prefix=f"night-{number}"), identity={"commit": str(number)})


def test_no_page_reads_more_as_the_ledger_grows(client, monkeypatch):
    for name, size in SMALL.items():
        monkeypatch.setattr(name, size)
    client.preregister(plan("nightly", challenger={"per_run": ["commit"]}))
    store, read = client.ledger.reader, []
    for name in ("lines", "lines_at", "topic", "documents"):
        method = getattr(store, name)
        monkeypatch.setattr(store, name, lambda *args, method=method: read.append(found := method(*args)) or found)

    def cost(path):
        read.clear()
        assert session.get(path).status_code == 200
        return sum(map(len, read))

    with served(client) as (address, _), http(address) as session:
        sign_in(session, client.key)
        grow(client, range(32))
        before = {path: cost(path) for path in PATHS}
        grow(client, range(32, 36))
        assert {path: cost(path) for path in PATHS} == before
