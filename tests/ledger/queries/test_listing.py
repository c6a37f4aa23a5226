"""The list, its search and its filters give whole answers, and a long record is read at a bounded cost."""

from datetime import UTC, datetime, timedelta
from hashlib import sha1
from typing import get_args

import pytest

import onrecord
from onrecord.render.context import report_context
from onrecord.render.markdown import markdown
from onrecord.render.memo import memo
from onrecord_ledger.projections import catalog
from onrecord_ledger.queries import clock, experiments, listing
from onrecord_ledger.queries.experiments import summary_of
from onrecord_ledger.queries.negatives import negative_results
from onrecord_schemas.base import Disposition, Outcome
from onrecord_schemas.views import Stage
from tests.services.render.support import leaking
from tests.services.server.pages.support import fill
from tests.support import NO_LEAKS, ROOT, call, loss, plan, queue, results, tie, win

REASON = "The risk is accepted."
STANDING = {"challenger": {"per_run": ["commit"]}, "second_signer": "safety"}


def commit(number):
    return sha1(str(number).encode()).hexdigest()


def run(client, number, tables=None):
    return client.run("trial", **(tables or loss(prefix=f"c{number}")), identity={"commit": commit(number)})


def ids(client, search="", **filters):
    return [item.id for item in client.list(search, **filters)]


def asked_of(client, name):
    return [one.seq for item in client.list(waiting_on=name) for one in item.requests if name in one.awaiting]


def pass_days(monkeypatch, days):
    later = datetime.now(UTC) + timedelta(days=days)
    monkeypatch.setattr(clock, "now", lambda reader: later)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(catalog, "CARDS_PER_PAGE", 3)


@pytest.fixture
def proposed(client, member):
    """The cosigner's client, the refuting verdict, and an override of it."""
    safety = member("safety", "owner")
    client.preregister(plan(**STANDING))
    verdict = run(client, 0)
    return safety, verdict, client.override("trial", "adopt-challenger", REASON, verdict=verdict.hash)


def test_a_request_outlasts_other_commits_and_other_experiments(client, proposed):
    safety, _, first = proposed
    second = client.override("trial", "adopt-challenger", REASON, verdict=run(client, 1).hash)
    run(client, 2, win(prefix="c2"))
    for number in range(105):
        client.preregister(plan(f"newer-{number}"))
    assert asked_of(client, "safety") == [first.seq, second.seq]
    for command in (("list", "--waiting-on", "safety"), ("show", "trial")):
        printed = call(*command).stdout
        assert all(f"onrecord cosign trial {one.hash} --decline" in printed for one in (first, second))
    safety.cosign("trial", first.hash)
    assert asked_of(client, "safety") == [second.seq]
    assert client.verify().ok


def test_a_request_about_a_rival_arm_is_listed(client, member):
    member("safety", "owner")
    fields = plan(second_signer="safety")
    client.preregister(fields | {"arms": fields["arms"] | {"rival": {"name": "other"}}})
    client.run("trial", arms=win() | {"rival": loss()["challenger"]})
    override = client.override("trial", "adopt-challenger", REASON, arm="rival")
    assert asked_of(client, "safety") == [override.seq]
    [report] = [line for line in call("list").stdout.splitlines() if "onrecord report" in line]
    assert report.endswith("--arm rival") and "waits for safety" in call(*report.split()[1:]).stdout


ENDINGS = {
    "withdrawn": lambda client, verdict: client.withdraw("trial", "Not needed."),
    "expired": lambda client, verdict: client.expire("trial", "The model changed."),
    "amended": lambda client, verdict: client.amend(plan(bar=0.1, **STANDING), "Stricter."),
    "affected": lambda client, verdict: client.affect("trial", verdict.run, "The grader was broken."),
    "vetoed": lambda client, verdict: client.override("trial", "reject-challenger", "No.", verdict=verdict.hash),
    "run again": lambda client, verdict: run(client, 0, loss(prefix="again")),
    "queued again": lambda client, verdict: queue(client, loss(prefix="again"), commit=commit(0)),
    "handed over": lambda client, verdict: client.amend(plan(owner="other", **STANDING), "A new owner."),
    "revoked": lambda client, verdict: client.revoke("safety", "Left the team."),
}
HARMLESS = {
    "reworded": lambda client, verdict: client.amend(plan(**STANDING) | {"decision": "Ship?"}, "Shorter."),
    "erased": lambda client, verdict: client.erase("trial", "Asked to.", run=verdict.run),
}


@pytest.mark.parametrize("since", [*ENDINGS, *HARMLESS])
def test_a_request_is_listed_exactly_while_it_can_be_cosigned(client, proposed, since):
    safety, verdict, override = proposed
    (ENDINGS | HARMLESS)[since](client, verdict)
    assert asked_of(client, "safety") == [override.seq] * (since in HARMLESS)
    if since in HARMLESS:
        safety.cosign("trial", override.hash)
    else:
        with pytest.raises(onrecord.Refused):
            safety.cosign("trial", override.hash)
    assert ids(client, waiting_on="safety") == []


def test_pages_join_up_on_each_store(address, small_pages):
    with onrecord.open(address) as client:
        for number in range(11):
            client.preregister(plan(f"plan-{number}", decision=("Adopt the reranker?", "Drop it?")[number % 2]))
        client.withdraw("plan-0", "Not needed.")
        found, before = [], None
        while page := client.list("RERANKER adopt", limit=2, before=before):
            found, before = found + [item.id for item in page], page[-1].seq
        assert found == [f"plan-{number}" for number in (10, 8, 6, 4, 2, 0)]
        assert ids(client, "withdrawn") == ids(client, stage="withdrawn") == ["plan-0"]
        assert client.verify().ok


def test_a_search_finds_every_arm_and_earlier_commits(client):
    fields = plan("rivals", baseline={"name": "Incumbent", "identity": {"model": "tortoise-1"}})
    client.preregister(fields | {"arms": fields["arms"] | {"rival": {"name": "underdog"}}})
    client.amend(fields | {"arms": fields["arms"] | {"rival": {"name": "outsider"}}}, "Another rival.")
    client.preregister(plan(**STANDING))
    for number in range(2):
        run(client, number)
    client.run("trial", **tie(), identity={"commit": "Build 17"})
    run(client, 3)
    for words in ("incumbent", "tortoise", "underdog", "outsider"):
        assert ids(client, words) == ["rivals"]
    client.preregister(fields | {"id": "keyed", "arms": fields["arms"] | {"distilled": {"name": "model-b"}}})
    assert ids(client, "distilled") == ["keyed"] and ids(client, "baseline keyed") == []
    for words in (commit(0), commit(0)[:7].upper(), f"commit={commit(1)[:10]}", "build 17", commit(3)[5:9]):
        assert ids(client, words) == ["trial"]
    assert ids(client, commit(0)[:7] + "0" * 33) == ids(client, f"{commit(0)} underdog") == []
    with pytest.raises(onrecord.Refused, match="at most 20 words"):
        client.list(" ".join(map(str, range(21))))


def assert_agrees_with_asking_each(client):
    everything = [summary_of(client.reader(), item.id) for item in client.list(limit=200)]
    for stage in get_args(Stage):
        assert client.list(stage=stage) == [item for item in everything if item.stage == stage]
    for word in (*get_args(Outcome), *get_args(Disposition), "decided", "undecided"):
        shown = [item for item in everything if word in (item.stage, item.outcome, item.computed, item.effective)]
        in_text = [item for item in everything if word.lower() in f"{item.id} {item.decision}".lower()]
        found = client.list(word)
        assert all(item in found for item in shown)
        assert len(word) < 7 or all(item in shown + in_text for item in found)
    assert client.list(waiting_on="founder") == [item for item in everything if "founder" in item.waiting_on]
    for item in everything:
        assert item.kind != "confirmatory" or item.effective == client.show(item.id).gate.disposition


def test_filters_agree_with_the_gate_across_experiments_and_dates(client, monkeypatch, small_pages):
    fill(client)
    soon = str(datetime.now(UTC).date() + timedelta(days=2))
    client.preregister(plan("due-soon", due=soon, challenger={"name": "late"}))
    client.preregister(plan("short-lived", expires=soon, challenger={"name": "brief"}))
    client.run("short-lived", **results(26, 1, prefix="brief"))
    shared = {"name": "shared", "identity": {"commit": commit(9)}}
    client.preregister(plan("passed-first", challenger=shared))
    client.run("passed-first", **results(27, 1, prefix="first"))
    client.preregister(plan("never-run", challenger=shared))
    assert "passed-first" in ids(client, "adopt-challenger")
    client.preregister(plan("leaks-later", challenger=shared, **NO_LEAKS))
    client.run("leaks-later", **leaking())
    assert {"passed-first", "never-run"} <= {*ids(client, "reject-challenger")} - {*ids(client, stage="planned")}
    assert_agrees_with_asking_each(client)
    assert client.verify().ok
    pass_days(monkeypatch, 4)
    assert "short-lived" in ids(client, stage="expired") and "due-soon" in ids(client, stage="unreported")
    assert_agrees_with_asking_each(client)


def test_a_search_opens_only_the_experiments_that_match(client, monkeypatch):
    for number in range(40):
        client.preregister(plan(f"plan-{number}", due="2020-01-01" if number == 0 else "2999-01-01"))
    reader, read = client.reader(), []
    monkeypatch.setattr(reader, "documents", lambda keys, get=reader.documents: read.extend(keys) or get(keys))
    assert ids(client, "plan-0") == ids(client, stage="unreported") == ids(client, waiting_on="founder") == ["plan-0"]
    assert {key for key in read if key.startswith("experiment:")} == {"experiment:plan-0"}


def test_a_long_id_keeps_the_columns_in_line(client):
    long = "a-very-long-name-" * 5 + "end"
    for id in (long, "short"):
        client.preregister(plan(id))
    header, *rows = call("list").stdout.splitlines()
    assert {row.index("planned") for row in rows[:2]} == {header.index("stage")} and len(header) < 100
    assert rows[-1].strip() == long


def test_an_old_override_and_amendment_are_shown_without_reading_every_run(client, proposed, monkeypatch):
    monkeypatch.setattr(experiments, "RECENT_ENTRIES", 3)
    _, verdict, override = proposed
    client.amend(plan(**STANDING) | {"decision": "Ship?"}, "A shorter question.")
    skipped, *_ = [run(client, number) for number in range(1, 6)]
    recent, whole = client.show("trial", recent=True), client.show("trial")
    assert (recent.plans, recent.overrides, recent.requests) == (whole.plans, whole.overrides, whole.requests)
    assert [one.seq for one in recent.runs] == [verdict.run, *(one.seq for one in whole.runs[-2:])]
    assert (whole.complete_from, recent.complete_from) == (None, whole.timeline[-3].seq)
    context = report_context(client.reader(), "trial", skipped.seq)
    text = markdown(memo(client.reader(), context))
    assert "A shorter question." in text and "waits for safety" in text and "are left out" in text
    assert skipped.seq in [one.seq for one in context.dossier.verdicts] and override.seq < skipped.seq


def test_old_notes_and_erasures_are_left_out_but_a_decision_on_method_stays(client, monkeypatch):
    monkeypatch.setattr(experiments, "RECENT_ENTRIES", 2)
    client.preregister(plan(**STANDING))
    decision = client.note("trial", "Ties count as losses.", kind="method-decision")

    def shown_after(number):
        client.erase("trial", "Kept for a week only.", run=run(client, number).run)
        client.note("trial", f"Build {number}.")
        return [entry.seq for entry in client.show("trial", recent=True).timeline]

    first, _, last = map(shown_after, range(3))
    assert len(first) == len(last) and decision.seq in last


def test_an_unknown_stage_is_refused(client):
    client.preregister(plan())
    with pytest.raises(onrecord.Refused, match="no stage 'refuted'; the stages are"):
        client.list(stage="refuted")


def test_over_http_the_service_searches_and_sends_no_catalog(served, name, monkeypatch):
    client, names = served.admin, [f"{name}-{number}" for number in range(3)]
    for id in names:
        client.preregister(plan(id, challenger={"name": f"{id} é&x"}))
        client.run(id, **loss(prefix=id))
    reader, read, words = client.reader(), [], f"{name} É&x"
    direct = listing.experiments(reader, search=words), negative_results(reader, system=name).items
    monkeypatch.setattr("onrecord.client.remote.MAX_PAGE", 2)
    monkeypatch.setattr(reader, "documents", lambda keys, get=reader.documents: read.extend(keys) or get(keys))
    assert (client.list(words), client.negatives(system=name)) == direct and len(direct[1]) == 3
    assert client.list(words, stage="decided", limit=1, before=direct[0][0].seq) == direct[0][1:2]
    assert client.list("\udcff" + name) == client.negatives(system="\udcff") == client.list(limit=0) == []
    assert not [key for key in read if key.startswith("catalog:")]


@pytest.mark.parametrize("export", ["format-1", "format-1-trials", "rules-2", "promotions"])
def test_entries_of_every_release_get_their_cards(client, export):
    client.restore(ROOT / "tests" / "golden" / export)
    registered = [entry.experiment for entry in client.log(limit=1000) if entry.type == "plan-registered"]
    assert ids(client, limit=200) == registered[::-1]
    assert_agrees_with_asking_each(client)


def test_a_long_candidate_keeps_the_attempts_in_line(client):
    client.preregister(plan(**STANDING))
    client.run("trial", **loss(), identity={"commit": "nightly-build-" * 8})
    header, row = call("show", "trial").stdout.partition("\nrun ")[2].splitlines()[:2]
    assert row.index("REFUTED") == len("run ") + header.index("outcome")
