"""Random histories go through the real writer and judge, and through a model that shares no code with them."""

import random
import tempfile
from itertools import count
from pathlib import Path
from typing import ClassVar

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import onrecord
from onrecord.inputs.submission import Results, prepare
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.queries.runs import plan_to_run
from onrecord_workers.judge import judge
from tests.ledger.rules.model import Model, Run, Sample
from tests.support import plan

BASELINE = [0] * 110 + [1] * 290
GAINS_AND_LOSSES = {"win": (102, 2), "tie": (8, 8), "loss": (2, 282)}
COMMITS = ("abcdef12" * 5, "b2")
LOOKS = {"horizon": 2 * len(BASELINE), "looks": [0.5, 1.0]}

commits = st.sampled_from(COMMITS)
kinds = st.sampled_from(["tie", "win", "loss", "tie"])
bars = st.sampled_from([0.0, 0.002, -0.9])
lines = st.sampled_from([None, None, "pr-7"])
# How far back in a list to reach: mostly not far.
choices = st.sampled_from([0, 0, 0, 1, 1, 2, 3, 5])


def rows(block, scores):
    return [{"id": f"{block}-{number:03}", "score": score} for number, score in enumerate(scores)]


def table(samples, flaw):
    """The last case of each block passes in every arm, and is the one that a run can leave out."""
    whole = []
    for block, kind, serial in samples:
        (gains, losses), pick = GAINS_AND_LOSSES[kind], random.Random(serial).sample
        flipped = {*pick(range(110), gains), *pick(range(110, 399), losses)}
        part = rows(block, [score ^ (number in flipped) for number, score in enumerate(BASELINE)])
        whole += {"absent": part[:-1], "owed": part[-1:], "duplicate": part + part[:1]}.get(flaw, part)
    return whole


def one_of(items, choice):
    return items[-1 - choice % len(items)]


class Team(RuleBasedStateMachine):
    met: ClassVar = set()

    @initialize(bar=bars, challengers=st.sampled_from([["challenger"], ["challenger", "rival"]]), looks=st.booleans())
    def found(self, bar, challengers, looks):
        self.folder, self.serials, self.model = tempfile.TemporaryDirectory(), count(), Model(bar, challengers, looks)
        root = Path(self.folder.name)
        self.author, self.owner = (onrecord.open(root, home=root / name) for name in ("author", "owner"))
        self.author.grant("owner", self.owner.key.public, ["owner"])
        self.author.preregister(self.fields(bar))

    def fields(self, bar):
        fields = plan(bar=bar, owner="owner", mechanism=f"Draft {next(self.serials)}.")
        fields["arms"] |= {arm: {"name": arm, "per_run": ["commit"]} for arm in self.model.challengers}
        return fields | (LOOKS if self.model.has_looks else {})

    def spelt(self, commit):
        """An abbreviation can stand for a commit once the ledger knows that."""
        spellings = [commit, f"{commit} "]
        if len(commit) == 40:
            spellings += [commit.upper(), *(commit[:8] for run in self.model.runs[:1] if run.commit == commit)]
        return {"commit": one_of(spellings, next(self.serials))}

    def send(self, run, waits):
        tables = {arm: table(samples, run.flaw) for arm, samples in run.samples.items()}
        tables["baseline"] = [row for block in sorted(run.blocks) for row in rows(block, BASELINE)]
        given = Results(arms=tables, identity=dict.fromkeys(run.samples, self.spelt(run.commit)), line=run.line)
        reader = self.author.reader()
        prepared = prepare(reader, plan_to_run(reader, "trial", self.author.key.public), given)
        run.seq = run_in(self.author.send(prepared.command, prepared.blobs))
        if earlier := [other for other in self.model.runs if other.seq == run.seq]:
            assert (earlier[0].commit, earlier[0].rule) == (run.commit, self.model.rule)
            assert table(earlier[0].samples["challenger"], earlier[0].flaw) == tables["challenger"]
            return
        self.model.request(run)
        if not waits:
            self.judge(run)

    def judge(self, run):
        judge(self.author.sender(), run.seq)
        for due in [other for other in self.model.waiting(run.commit) if other.seq <= run.seq]:
            verdict = self.author.verdict("trial", due.seq)
            expected = self.model.judge(due)[verdict.arm]
            assert verdict.binding == bool(expected), (verdict.run, verdict.arm, verdict.not_binding, verdict.reason)
            Team.met.add(verdict.not_binding)
            if expected:
                self.check_binding(verdict, expected, due.attempt)

    def check_binding(self, verdict, expected, attempt):
        assert verdict.runs == tuple(run.seq for run in expected.runs)
        assert (None if verdict.watch else verdict.outcome) == expected.outcome
        if expected.outcome and attempt:
            assert verdict.try_number == attempt.number
            level = 0.05 / len(self.model.challengers) / (1 + attempt.paid_in_full) ** 2
            is_exact = attempt.number == 1 and not self.model.has_looks
            assert verdict.alpha == pytest.approx(level) if is_exact else verdict.alpha < level + 1e-12
        Team.met.update([expected.outcome, f"{len(expected.runs)} runs", f"try {verdict.try_number}"])

    @rule(
        commit=commits,
        blocks=st.sampled_from(["x", "y", "xy"]),
        outcomes=st.tuples(kinds, kinds),
        flaw=st.sampled_from([None] * 6 + ["absent", "duplicate"]),
        line=lines,
        waits=st.sampled_from([False, False, True]),
    )
    def run(self, commit, blocks, outcomes, flaw, line, waits):
        samples = {
            arm: [Sample(block, kind, next(self.serials)) for block in blocks]
            for arm, kind in zip(self.model.challengers, outcomes, strict=False)
        }
        self.send(Run(commit, samples, flaw, line), waits)

    @precondition(lambda self: self.model.runs)
    @rule(choice=choices, waits=st.booleans())
    def send_again_repaired(self, choice, waits):
        earlier = one_of(self.model.runs, choice)
        self.send(Run(earlier.commit, earlier.samples, None, earlier.line), waits)

    def owing(self):
        newest = {run.commit: run for run in self.model.runs}.values()
        return [run for run in newest if run.flaw == "absent" and not run.marks]

    @precondition(owing)
    @rule(choice=choices, waits=st.booleans())
    def send_owed_rows(self, choice, waits):
        earlier = one_of(self.owing(), choice)
        self.send(Run(earlier.commit, earlier.samples, "owed", earlier.line), waits)

    @precondition(lambda self: self.model.pending)
    @rule(choice=choices)
    def judge_later(self, choice):
        self.judge(one_of(self.model.pending, choice))

    @precondition(lambda self: self.model.runs)
    @rule(bar=bars)
    def amend(self, bar):
        self.author.amend(self.fields(bar), "A reason.")
        self.model.amend(bar)

    @precondition(lambda self: self.model.runs)
    @rule(choice=choices, disposition=st.sampled_from(["adopt-challenger", "revise", "rerun"]))
    def override(self, choice, disposition):
        commit, arm = one_of(self.model.runs, choice // 2).commit, one_of(self.model.challengers, choice)
        options = {"identity": self.spelt(commit), "arm": arm}
        if self.model.can_override(commit, arm):
            self.owner.override("trial", disposition, "A reason.", **options)
            self.model.override(commit, arm, disposition)
        else:
            with pytest.raises(onrecord.Refused):
                self.owner.override("trial", disposition, "A reason.", **options)

    @precondition(lambda self: any(not run.marks for run in self.model.runs))
    @rule(choice=choices, by_owner=st.booleans(), everything=st.sampled_from([False, False, True]))
    def set_aside(self, choice, by_owner, everything):
        member = self.owner if by_owner else self.author
        if everything:
            member.expire("trial", "A reason.")
            self.model.mark(self.model.runs, "expired", by_owner)
        else:
            run = one_of([run for run in self.model.runs if not run.marks], choice)
            member.affect("trial", run.seq, "A reason.")
            self.model.mark([run], "affected", by_owner)

    @invariant()
    def every_gate_is_as_predicted(self):
        for commit in COMMITS:
            for arm in self.model.challengers:
                ruling = self.author.gate("trial", self.spelt(commit), arm=arm)
                assert ruling.exit_status == self.model.gate(commit, arm), (commit, arm, ruling.basis, ruling.reason)

    def teardown(self):
        if hasattr(self, "author"):
            # This includes that the replayed state equals the live one, and that each pooled verdict is recomputed.
            assert self.author.verify().faults == ()
            self.author.close()
            self.owner.close()
            self.folder.cleanup()


def test_random_histories():
    # A failing history is short enough to read, and shrinking it would take minutes.
    Team.TestCase.settings = settings(max_examples=80, stateful_step_count=20, phases=[Phase.generate])
    Team.TestCase().runTest()
    assert Team.met >= {"CONFIRMED", "REFUTED", "INCONCLUSIVE", "invalid", "rule-eased", "refuted", "2 runs", "try 3"}
