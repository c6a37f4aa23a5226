"""Which messages the ledger and the clock lead to."""

import random
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import jsonschema
import msgspec
import pytest

import onrecord
from onrecord.inputs.submission import Results, by_arm, prepare
from onrecord.server.notifications import gates, watcher
from onrecord.server.notifications.addresses import parse_address
from onrecord.server.notifications.outbox import Outbox, Place
from onrecord.server.notifications.slack import slack_message
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.queries.runs import plan_to_run
from onrecord_ledger.stores import clocks
from onrecord_ledger.stores.redis import RedisStore
from onrecord_schemas.notifications import GATE_STATUSES, About, Notification
from onrecord_schemas.record.commands import FailRun
from onrecord_workers.judge import judge
from tests.ledger.rules.test_promotions import Team as Promoting
from tests.ledger.rules.test_promotions import rows, standing
from tests.services.server.notifications.support import STANDING
from tests.support import NO_LEAKS, loss, plan, queue, tie, win

ABOUT = About("0" * 64, "https://ledger.example")
SCHEMA = jsonschema.Draft202012Validator(msgspec.json.schema(Notification))


class Team:
    def __init__(self, client, store):
        self.client, self.outbox, self.number = client, Outbox(store), 0

    def run(self, tables, id="trial", **identity):
        judge(self.client.sender(), queue(self.client, tables, id, **identity))

    def news(self):
        """Each fits the schema, has words, names no case and, if it is about a gate, agrees with `gate`."""
        while watcher.watch(self.outbox, ABOUT):
            pass
        found = []
        while message := self.outbox.after(self.number):
            self.number, body = message.number, msgspec.json.encode(message.notification)
            SCHEMA.validate(msgspec.json.decode(body))
            assert "case-0" not in f"{body} {slack_message(message.notification)}"
            found.append(message.notification)
            if found[-1].type == "gate.changed":
                arm = "second" if (data := found[-1].data).candidate.name == "other" else "challenger"
                ruling = self.client.gate(data.experiment, data.candidate.identity, arm=arm)
                assert (GATE_STATUSES[ruling.exit_status], ruling.basis) == (data.gate, data.basis)
        return found

    def brief(self):
        return [
            " ".join(
                [one.data.experiment, *one.data.candidate.identity.values(), f"{one.data.previous}>{one.data.gate}"]
            )
            if one.type == "gate.changed"
            else one.type
            for one in self.news()
        ]


class Commits(Promoting):
    """With no worker to wait for."""

    def run(self, commit, challenger=None, baseline=None, line=None):
        results = Results(
            arms=by_arm(baseline, challenger, None), identity={"challenger": {"commit": commit}}, line=line
        )
        reader = self.client.reader()
        prepared = prepare(reader, plan_to_run(reader, self.id, self.client.key.public), results)
        judge(self.client.sender(), run := run_in(self.client.send(prepared.command, prepared.blobs)))
        return self.client.wait(self.id, run)


@pytest.fixture
def team(redis_url):
    with onrecord.open(redis_url) as client, closing(RedisStore(redis_url)) as store:
        client.create()
        team = Team(client, store)
        watcher.begin(team.outbox)
        yield team


def online_win():
    shares = {"baseline": 50, "challenger": 60}
    return {arm: [{"id": f"{arm}{i}", "score": int(i % 100 < shares[arm])} for i in range(2000)] for arm in shares}


def day(offset):
    return str(datetime.now(UTC).date() + timedelta(days=offset))


def pass_days(monkeypatch, days):
    monkeypatch.setattr(clocks, "own_time", lambda: datetime.now(UTC) + timedelta(days=days))


@pytest.mark.parametrize(
    ("act", "after"),
    [
        (lambda client: client.override("trial", "retain-baseline", "See case-001."), "shut"),
        (lambda client: client.amend(plan(bar=0.1), "See case-001."), "undecided"),
        (lambda client: client.amend(plan(challenger={"name": "newer"}), "See case-001."), "undecided"),
        (lambda client: client.withdraw("trial", "See case-001."), "undecided"),
        (lambda client: client.expire("trial", "See case-001."), "undecided"),
        (lambda client: client.affect("trial", 3, "See case-001."), "undecided"),
        (lambda client: queue(client, win(prefix="watch")), "undecided"),
        (lambda client: client.note("trial", "See case-001."), None),
        (lambda client: client.rebuild(), None),
    ],
)
def test_whatever_changes_a_gate_is_told_once(team, act, after):
    team.client.preregister(plan())
    team.run(win())
    assert team.brief() == ["verdict.recorded", "trial undecided>open"]
    act(team.client)
    assert team.brief() == ([f"trial open>{after}"] if after else [])
    assert team.brief() == []


def test_each_challenger_has_its_own_finding_and_gate(team):
    fields = plan()
    team.client.preregister(fields | {"arms": fields["arms"] | {"second": {"name": "other"}}})
    team.run(win() | {"second": [row | {"score": 0} for row in win()["baseline"]]})
    verdict, *changes = team.news()
    found = {arm: (one.outcome, one.gate) for arm, one in verdict.data.challengers.items()}
    assert found == {"challenger": ("CONFIRMED", "open"), "second": ("REFUTED", "shut")}
    assert {one.data.candidate.name: one.data.gate for one in changes} == {"new": "open", "other": "shut"}


def test_a_win_that_does_not_count_says_so(team):
    team.client.preregister(plan())
    team.run(loss())
    team.news()
    team.run(win(prefix="more"))
    [verdict] = team.news()
    assert "does not count (refuted). Its gate is SHUT" in slack_message(verdict)["text"]


def test_a_breach_elsewhere_reaches_an_old_candidate_and_its_linked_test(team, monkeypatch):
    monkeypatch.setattr(gates, "FOLLOWED", 1)
    team.client.preregister(plan(**STANDING))
    team.run(win(), commit="abcdef1" + "0" * 33)
    team.client.preregister(plan("online", design="randomized", challenger={"name": "treatment"}))
    team.run(online_win(), "online")
    team.client.link("trial", "online", "a change")
    team.run(tie(prefix="later"), commit="later")
    team.client.preregister(plan("safety", **STANDING, **NO_LEAKS))
    team.news()
    team.run(win(prefix="safety", leak=1), "safety", commit="ABCDEF1")
    assert sorted(line.split()[0] + line.split()[-1] for line in team.brief()[1:]) == [
        "onlineopen>shut",
        "safetyundecided>shut",
        "trialopen>shut",
    ]


def test_the_clock_alone_ends_a_gate_and_the_one_that_it_decides(team, monkeypatch):
    team.client.preregister(plan())
    team.run(loss())
    team.client.preregister(plan("online", design="randomized", challenger={"name": "treatment"}, expires=day(1)))
    team.run(online_win(), "online")
    team.news()
    team.client.link("trial", "online", "a change")
    assert team.brief() == ["trial shut>open"]
    pass_days(monkeypatch, 1)
    assert team.brief() == []
    pass_days(monkeypatch, 2)
    assert team.brief() == ["online open>undecided", "trial open>shut"]
    assert team.brief() == []


def test_a_change_to_a_standing_plan_is_followed_for_its_newest_candidates(team, monkeypatch):
    monkeypatch.setattr(gates, "FOLLOWED", 2)
    team.client.preregister(plan(**STANDING))
    for commit in "abc":
        team.run(win(prefix=commit), commit=commit)
        assert team.brief() == ["verdict.recorded", f"trial {commit} undecided>open"]
    team.client.expire("trial", "A new model.")
    assert team.brief() == ["gate.outdated", "trial b open>undecided", "trial c open>undecided"]
    team.run(win(prefix="fresh"), commit="a")
    assert team.brief() == ["verdict.recorded", "trial a None>open"]


def test_pull_requests_push_out_neither_the_baseline_nor_what_was_deployed(team, monkeypatch):
    monkeypatch.setattr(gates, "FOLLOWED", 1)
    team.client.preregister(standing())
    (runs := Commits(team.client)).run("a", rows(1), rows())
    runs.promote("a")
    runs.run("live", rows(2))
    first, _ = (runs.run(f"pr{n}", rows(3 + n), line=f"pr-{n}") for n in range(2))
    team.news()
    team.client.affect("trial", first.run, "A mistake.")
    assert team.brief() == ["trial pr0 open>undecided"]
    team.client.affect("trial", runs.client.show("trial").promotions[0].runs[0], "Another.")
    assert {"gate.outdated", "trial a open>undecided", "trial live open>undecided"} <= set(team.brief())


def test_the_baseline_hears_of_an_expiry_however_old_it_is(team, monkeypatch):
    monkeypatch.setattr(gates, "FOLLOWED", 1)
    (runs := Commits(team.client)).begin()
    runs.run("b", rows(2))
    team.news()
    team.client.expire("trial", "Old.")
    assert "trial a open>undecided" in team.brief()


def test_a_change_is_told_under_every_spelling(team):
    team.client.preregister(plan(**STANDING))
    team.run(win(), commit="abcdef1")
    team.news()
    team.run(loss(), commit=(whole := "abcdef1" + "0" * 33))
    assert team.brief()[1:] == ["trial abcdef1 open>shut", f"trial {whole} open>shut"]


def test_whoever_lists_changed_gates_hears_of_outdated_ones():
    assert "gate.outdated" in parse_address("ONRECORD_SLACK", "https://chat.example/hook gate.changed").types


def test_a_gate_is_not_told_before_the_verdict_that_decides_it(team, monkeypatch):
    monkeypatch.setattr(watcher, "ROUND", 1)
    team.client.preregister(plan())
    team.run(win())
    assert team.brief() == ["verdict.recorded", "trial undecided>open"]


def test_an_unreported_plan_is_told_once(team, monkeypatch):
    for id in ("trial", "reported", "withdrawn"):
        team.client.preregister(plan(id, due=day(1)))
    team.run(tie(), "reported")
    team.client.withdraw("withdrawn", "Not needed.")
    assert team.brief() == ["verdict.recorded"]
    pass_days(monkeypatch, 2)
    assert [(one.type, one.data.experiment) for one in team.news()] == [("plan.unreported", "trial")]
    team.client.note("trial", "Soon.")
    assert team.brief() == []


def test_a_request_to_cosign_holds_what_the_signer_needs(team, tmp_path):
    team.client.preregister(plan(second_signer="safety"))
    team.run(loss())
    team.news()
    team.client.override("trial", "adopt-challenger", "Only case-001 matters.")
    [request] = team.news()
    assert request.data.awaiting == ("safety",)
    with onrecord.open(team.outbox.store.url, home=tmp_path / "safety") as safety:
        team.client.grant("safety", safety.key.public, ["owner"])
        safety.cosign("trial", request.data.override)
    assert team.brief() == ["trial shut>open"]


def test_a_refusal_to_cosign_is_told_without_its_reason(team, tmp_path):
    team.client.preregister(plan(second_signer="safety"))
    team.run(loss())
    override = team.client.override("trial", "adopt-challenger", "Only case-001 matters.")
    team.news()
    with onrecord.open(team.outbox.store.url, home=tmp_path / "safety") as safety:
        team.client.grant("safety", safety.key.public, ["owner"])
        safety.decline("trial", override.hash, "It fails case-002.")
    [told] = team.news()
    assert (told.type, told.data.by, told.data.owner) == ("cosign.declined", "safety", "founder")
    assert told.data.override == override.hash and "case-002" not in repr(told)


def test_a_failed_run_is_told_without_its_cause(team):
    team.client.preregister(plan())
    team.client.send(FailRun("trial", queue(team.client, win()), "It broke on case-001."))
    assert team.brief() == ["run.failed"]


def test_history_is_no_news_but_its_gates_are_watched(team, monkeypatch):
    team.client.preregister(plan("overdue", due=day(-1)))
    for id in ("trial", "vetoed"):
        team.client.preregister(plan(id, expires=day(1), challenger={"name": id}))
        team.run(win(prefix=id), id)
    watcher.begin(team.outbox)
    team.client.override("vetoed", "retain-baseline", "While the history is still being read.")
    assert team.brief() == ["vetoed None>shut"]
    pass_days(monkeypatch, 2)
    assert team.brief() == ["trial open>undecided"]


def test_imported_entries_only_correct_what_was_said(team, tmp_path, monkeypatch):
    team.client.preregister(plan())
    team.run(win())
    team.news()
    team.client.export(tmp_path / "out")
    with onrecord.open(tmp_path / "copy", home=team.client.home) as copy:
        copy.restore(tmp_path / "out")
        copy.withdraw("trial", "Elsewhere.")
        copy.preregister(plan("other", challenger={"name": "another"}))
        copy.run("other", **win(prefix="other"))
        copy.export(tmp_path / "out")
    monkeypatch.setattr(watcher.clock, "SLACK", timedelta(0))
    monkeypatch.setattr(watcher, "IDLE_WRITES", timedelta(0))
    team.news()
    team.client.restore(tmp_path / "out")
    assert team.brief() == ["trial open>undecided"]


def test_of_two_replicas_one_commits_a_round(team, monkeypatch):
    team.client.preregister(plan())
    team.news()
    team.run(win())
    look = gates.GateRound.look

    def overtaken(*arguments):
        look(*arguments)
        monkeypatch.undo()
        watcher.watch(team.outbox, ABOUT)

    monkeypatch.setattr(gates.GateRound, "look", overtaken)
    watcher.watch(team.outbox, ABOUT)
    assert team.outbox.last_number() == 2 and team.outbox.get("place", Place).seq == 4


def test_a_standing_plan_that_redefines_its_challenger_outdates_its_gates(team):
    team.client.preregister(plan(**STANDING))
    team.run(win(), commit="a")
    team.news()
    team.client.amend(plan(challenger={"name": "newer", "per_run": ["commit"]}), "Another model.")
    assert team.brief() == ["gate.outdated"]


def test_a_receiver_that_keeps_each_last_message_agrees_with_the_gate(team):
    draw, client, kept, seen = random.Random(1), team.client, {}, set()
    ids, commits, runs, tried = ("one", "two"), "abcde", [], set()
    for id in ids:
        client.preregister(plan(id, **STANDING, **NO_LEAKS))

    def run(id, identity):
        tables = draw.choice([win, win, tie, loss])(prefix=f"p{len(runs)}", leak=int(draw.random() < 0.1))
        runs.append((id, queue(client, tables, id, **identity)))
        tried.add((id, identity["commit"]))

    acts = [
        run,
        run,
        *[lambda id, identity: [judge(client.sender(), seq) for _, seq in runs[-6:]]] * 3,
        lambda id, identity: client.override(id, draw.choice(["adopt-challenger", "rerun"]), "So.", identity=identity),
        lambda id, identity: client.amend(plan(id, draw.choice([0, 0.01]), **STANDING, **NO_LEAKS), "So."),
        lambda id, identity: runs and client.affect(*draw.choice(runs), "So."),
    ]
    for _ in range(40):
        for _ in range(draw.randint(1, 3)):
            with suppress(onrecord.Refused):
                draw.choice(acts)(draw.choice(ids), {"commit": draw.choice(commits)})
        for data in (one.data for one in team.news() if one.type == "gate.changed"):
            key = data.experiment, data.candidate.identity["commit"]
            assert kept.get(key, "undecided") == data.previous
            kept[key] = data.gate
            seen.add(data.basis)
        for id, commit in tried:
            assert kept.get((id, commit), "undecided") == GATE_STATUSES[client.gate(id, {"commit": commit}).exit_status]
    assert {"verdict", "override", "breach"} <= seen
