"""Random commands from several members. The gate is held to a plain reading of the entries, not to the projections."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import onrecord
from tests.support import NO_LEAKS, plan, results

IDS = ("first", "second")
MEMBERS = {"owner": ["owner", "author"], "ci": ["runner", "worker", "author"]}
ids = st.sampled_from(IDS)
actors = st.sampled_from(["founder", "owner", "owner", "ci", "ci", "stranger"])
bars = st.sampled_from([0.0, -0.3])
commits = st.sampled_from("ab")


def fields(id, bar, **more):
    return plan(id, bar, challenger={"per_run": ["commit"]}, owner="owner", **NO_LEAKS, **more)


class Team(RuleBasedStateMachine):
    opened = 0

    @initialize(bar=bars)
    def found(self, bar):
        self.folder = tempfile.TemporaryDirectory()
        root = Path(self.folder.name)
        self.clients = {name: onrecord.open(root, home=root / name) for name in ("founder", *MEMBERS, "stranger")}
        self.founder = self.clients["founder"]
        for name, roles in MEMBERS.items():
            self.founder.grant(name, self.clients[name].key.public, roles)
        for id in IDS:
            self.clients["ci"].preregister(fields(id, bar))

    def attempt(self, actor, verb, *arguments, **options):
        with suppress(onrecord.Refused):
            getattr(self.clients[actor], verb)(*arguments, **options)

    @rule(
        id=ids,
        commit=commits,
        gains=st.sampled_from([3, 25, 30]),
        prefix=st.sampled_from("xyz"),
        flaw=st.integers(0, 9),
    )
    def run(self, id, commit, gains, prefix, flaw):
        tables = results(gains, 2, prefix=prefix, leak=0)
        tables["challenger"][-1]["leak"] = int(flaw == 9)
        if flaw == 8:
            del tables["challenger"][0]
        self.attempt("ci", "run", id, **tables, identity={"commit": commit})

    @rule(actor=actors, id=ids, bar=bars, kind=st.sampled_from(["confirmatory"] * 3 + ["screening"]), words=commits)
    def amend(self, actor, id, bar, kind, words):
        self.attempt(actor, "amend", fields(id, bar, kind=kind, mechanism=words), "A reason.")

    @rule(actor=actors, id=ids, commit=commits, disposition=st.sampled_from(["adopt-challenger", "revise"]))
    def override(self, actor, id, commit, disposition):
        self.attempt(actor, "override", id, disposition, "A reason.", identity={"commit": commit})

    @rule(actor=actors, id=ids, verb=st.sampled_from(["expire", "expire", "note", "withdraw"]))
    def supersede(self, actor, id, verb):
        self.attempt(actor, verb, id, "A reason.")

    @invariant()
    def the_gate_opens_only_with_cause(self):
        dossiers = [self.founder.show(id) for id in IDS]
        everywhere = [verdict for dossier in dossiers for verdict in dossier.verdicts]
        for dossier in dossiers:
            for commit in "ab":
                if (ruling := self.founder.gate(dossier.id, {"commit": commit})).open:
                    Team.opened += 1
                    assert has_cause(dossier, ruling.candidate, everywhere)

    def teardown(self):
        if hasattr(self, "founder"):
            # This includes that the replayed state equals the live one.
            assert self.founder.verify().faults == ()
            for client in self.clients.values():
                client.close()
            self.folder.cleanup()


def has_cause(dossier, candidate, everywhere):
    plans = dossier.plans
    changed = max(
        new.seq for old, new in zip((None, *plans), plans, strict=False) if not old or old.rule_hash != new.rule_hash
    )
    expired = max((item.seq for item in dossier.timeline if item.type == "evidence-expired"), default=0)
    if plans[-1].plan.kind != "confirmatory" or any(item.type == "plan-withdrawn" for item in dossier.timeline):
        return False
    own = [verdict for verdict in dossier.verdicts if verdict.candidate == candidate]
    current = [verdict for verdict in own if verdict.run > max(changed, expired)]
    overrides = [item for item in dossier.overrides if item.candidate == candidate]
    if current and overrides and overrides[-1].verdict == own[-1].hash:
        return (overrides[-1].by, overrides[-1].disposition) == ("owner", "adopt-challenger")
    breached = any(v.candidate == candidate and v.findings[v.arm].zero_tolerance_breaches for v in everywhere)
    return not breached and any(verdict.binding and verdict.outcome == "CONFIRMED" for verdict in current)


def test_random_histories():
    Team.TestCase.settings = settings(max_examples=40, stateful_step_count=20)
    Team.TestCase().runTest()
    assert Team.opened > 20
