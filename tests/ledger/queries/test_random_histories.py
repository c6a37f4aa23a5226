"""On seeded random histories, each indexed answer equals the one that a scan of the whole chain gives."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import get_args

import pytest
from msgspec.structs import replace

import onrecord
from onrecord_ledger.log.chain import parse_entry
from onrecord_ledger.projections import catalog
from onrecord_ledger.queries import clock, experiments
from onrecord_ledger.queries.overrides import cosigners_needed
from onrecord_schemas.record import commands, events
from onrecord_schemas.views import Stage
from onrecord_workers.judge import judge
from tests.support import NO_LEAKS, plan, queue, results

HISTORIES, STEPS = 6, 45
WHY = "A reason."
COMMITS = ("abcdef12" * 5, "abcdef12", "1234567890", "nightly")
LABELS = ("confirmed", "refuted", "inconclusive", "adopt-challenger", "reject-challenger", "retain-baseline", "decided")
SIGNERS = ("safety", "paris")


class Team:
    def __init__(self, folder, seed):
        self.pick, self.serials, self.plans = random.Random(seed).choice, count(), {}
        self.clients = {name: onrecord.open(folder / "ledger", home=folder / name) for name in ("founder", *SIGNERS)}
        self.owner = self.clients["founder"]
        for name in SIGNERS:
            self.owner.grant(name, self.clients[name].key.public, ["owner"])

    def register(self):
        id, soon = f"plan-{len(self.plans)}x", str(datetime.now(UTC).date() + timedelta(days=2))
        per_run = self.pick([{"per_run": ["commit"]}, {}])
        signing = {"second_signer": "safety", "evidence": {"segment": "part"}, "segment_owners": {"fr": "paris"}}
        fields = plan(id, challenger={"name": self.pick(["quince", "medlar"]), **per_run})
        fields |= self.pick([signing, signing, {}, {"design": "randomized"}])
        fields |= self.pick([{}, {"expires": soon}, {"due": soon}]) | self.pick([{}, NO_LEAKS])
        fields |= self.pick([{}, {"prediction": [0.2, 0.4]}])
        if "design" not in fields:
            fields["arms"] |= self.pick([{}, {"rival": {"name": "sloe"}}])
        self.owner.preregister(fields)
        self.plans[id] = fields

    def some(self):
        return self.pick([*self.plans, *list(self.plans)[-2:] * 2])

    def run(self):
        # Left to `run`, these would be judged in a subprocess, whose catalog pages have the usual size.
        for waiting in self.owner.reader().pending(10):
            judge(self.owner.sender(), waiting)
        fields, prefix = self.plans[id := self.some()], f"c{next(self.serials)}"
        tables = {"baseline": results(12, 12, 40, prefix, leak=0, part="fr")["baseline"]}
        for arm in sorted(fields["arms"].keys() - {"baseline"}):
            scores, leak = self.pick([(1, 1), (0, 0), (0, 0), (0, 1)]), self.pick([0, 0, 0, 1])
            suffix = arm * ("design" in fields)
            tables[arm] = [
                row | {"id": row["id"] + suffix, "score": row["score"] if scores == (0, 1) else scores[0], "leak": leak}
                for row in tables["baseline"]
            ]
        identity = {"commit": self.pick(COMMITS)} if "per_run" in fields["arms"]["challenger"] else {}
        if self.pick([False] * 9 + [True]):
            queue(self.owner, tables, id, **identity)
        else:
            self.owner.run(id, arms=tables, identity=identity)

    def override(self):
        if verdicts := self.owner.show(id := self.some()).verdicts:
            verdict = self.pick(verdicts[-2:])
            disposition = self.pick(["adopt-challenger"] * 4 + ["reject-challenger", "acquire-evidence"])
            self.owner.override(id, disposition, WHY, verdict=verdict.hash, arm=self.pick(sorted(verdict.findings)))

    def gates(self, id):
        shown = self.owner.show(id)
        arms = {"quince": "challenger", "medlar": "challenger", "sloe": "rival"}
        return [self.owner.gate(id, one.candidate.identity, arm=arms[one.candidate.name]) for one in shown.overrides]

    def answer(self):
        asked = [(id, one) for id in self.plans for one in self.owner.show(id).overrides if one.awaiting]
        if not asked:
            return
        id, override = self.pick(asked[-3:])
        signer, before = self.clients[self.pick(override.awaiting)], self.gates(id)
        if self.pick([True, False]):
            signer.decline(id, override.hash, WHY)
            assert self.gates(id) == before
        else:
            signer.cosign(id, override.hash)
            assert not override.declined and (len(override.awaiting) == 1 or self.gates(id) == before)

    def amend(self):
        fields = self.plans[id := self.some()]
        renamed = fields["arms"] | {"baseline": {"name": "bullace"}}
        stricter = {"metric": "score", "at_least": next(self.serials) / 10_000}
        fields = fields | self.pick([{"decision": "Ship?"}, {"primary": stricter}, {"arms": renamed}])
        self.owner.amend(fields, WHY)
        self.plans[id] = fields

    def set_aside(self):
        runs = self.owner.show(id := self.some()).runs
        if runs and self.pick([True, False]):
            self.owner.affect(id, self.pick(runs).seq, WHY)
        else:
            self.pick([self.owner.expire, self.owner.note, self.owner.withdraw])(id, WHY)

    def link(self):
        online = [id for id, fields in self.plans.items() if "design" in fields]
        for offline in self.plans if online else ():
            with suppress(onrecord.Refused):
                self.owner.link(offline, self.pick(online), "A change.")
                break

    def live(self, steps):
        moves = [self.run] * 6 + [self.override] * 5 + [self.answer] * 3 + [self.register] * 2
        moves += [self.amend, self.set_aside, self.link]
        for _ in range(steps):
            with suppress(onrecord.Refused):
                (self.pick(moves) if self.plans else self.register)()


def chain_of(client):
    return [parse_entry(line) for line in client.reader().lines(0, 10_000)]


def paged(ask):
    found, before = [], None
    while page := ask(limit=2, before=before):
        found, before = [*found, *page], page[-1].seq
    return found


def check_list(client, chain):
    ids = [one.entry.request.command.plan.id for one in chain if isinstance(one.entry.event, events.PlanRegistered)]
    everything = [experiments.summary_of(client.reader(), id) for id in reversed(ids)]
    assert paged(client.list) == everything
    for stage in get_args(Stage):
        assert client.list(stage=stage) == [item for item in everything if item.stage == stage]
    for word in LABELS:
        labels = [(item, (item.stage, str(item.outcome).lower(), item.computed, item.effective)) for item in everything]
        assert client.list(word) == [item for item, shown in labels if word in shown]
    for name in ("founder", *SIGNERS):
        assert client.list(waiting_on=name) == [item for item in everything if name in item.waiting_on]
    named = dict.fromkeys(ids, "")
    for record in chain:
        match record.entry.request.command, record.entry.event:
            case commands.Preregister(plan=given) | commands.Amend(plan=given), _:
                named[given.id] += " ".join(arm.name for arm in given.arms.values())
            case commands.SubmitRun(experiment=id), events.RunRequested(arms=arms):
                named[id] += str(arms)
    for word in ("quince", "sloe", "bullace", "abcdef1", "1234567", "nightly"):
        assert client.list(word) == [item for item in everything if word in named[item.id]]


def check_requests(team, chain):
    """A member is shown exactly the overrides that the rules would let them cosign."""
    for name in SIGNERS:
        signable = []
        for record in (one for one in chain if isinstance(one.entry.event, events.VerdictOverridden)):
            with suppress(onrecord.Refused, onrecord.NotAuthorized):
                cosign = commands.Cosign(record.entry.request.command.experiment, record.hash)
                cosigners_needed(team.owner.reader(), team.clients[name].key.public, cosign)
                signable.append(record.seq)
        listed = [one for item in team.owner.list(waiting_on=name) for one in item.requests if name in one.awaiting]
        assert sorted(one.seq for one in listed) == signable


def check_registers(client, chain):
    verdicts = [(one.seq, one.entry.request.command) for one in reversed(chain)]
    verdicts = [(seq, command) for seq, command in verdicts if isinstance(command, commands.RecordVerdict)]
    found = paged(client.negatives)
    failed = {(seq, arm) for seq, one in verdicts for arm, got in one.result.findings.items() if not got.passes}
    assert sorted((one.seq, one.arm) for one in found) == sorted(failed)
    assert client.negatives(system="SLOE") == [one for one in found if one.arm == "rival"]
    assert client.negatives(segment="fr") == [one for one in found if one.segments]
    for one in found:
        if one.stands and one.finding.fails:
            assert not client.gate(one.experiment, one.candidate.identity, arm=one.arm).open
    scored = paged(client.predictions)
    assert len({one.experiment for one in scored}) == len(scored)
    assert all((one.tally.scored, one.tally.hits) == (len(scored), sum(p.hit for p in scored)) for one in scored)
    linked = [one.seq for one in reversed(chain) if isinstance(one.entry.event, events.ExperimentsLinked)]
    assert [one.seq for one in client.links()] == linked


def check_recent(client, id):
    recent, whole = client.show(id, recent=True), client.show(id)
    parts = ("runs", "verdicts", "timeline")
    assert replace(recent, complete_from=None, **{part: getattr(whole, part) for part in parts}) == whole
    for part in parts:
        kept, start = getattr(recent, part), recent.complete_from or 0
        assert kept == tuple(one for one in getattr(whole, part) if one.seq >= start or one in kept)
    assert whole.verdict in (None, *(one.seq for one in recent.verdicts))


def check(team):
    chain = chain_of(team.owner)
    check_list(team.owner, chain)
    check_requests(team, chain)
    check_registers(team.owner, chain)
    for id in team.plans:
        check_recent(team.owner, id)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_each_answer_equals_a_scan_of_the_chain(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(catalog, "CARDS_PER_PAGE", 2)
    monkeypatch.setattr(experiments, "RECENT_ENTRIES", 3)
    team = Team(tmp_path, seed)
    with team.owner, team.clients["safety"], team.clients["paris"]:
        for _ in range(3):
            team.live(STEPS // 3)
            check(team)
        assert team.owner.verify().faults == ()
        later = datetime.now(UTC) + timedelta(days=4)
        monkeypatch.setattr(clock, "now", lambda reader: later)
        check(team)
