"""Random histories go through the real writer and judge, and through a model that shares no code with them."""

import random
from contextlib import suppress
from itertools import count

import pytest

import onrecord
from onrecord.inputs.submission import Results, prepare
from onrecord_ledger.queries.entries import run_in
from onrecord_ledger.queries.runs import plan_to_run
from onrecord_workers.judge import judge
from tests.ledger.rules.model import ADOPT, REOPEN, VETO, Model, NotPlain, Run, Sample
from tests.support import plan

BASELINE = [0] * 110 + [1] * 290
GAINS_AND_LOSSES = {"win": (102, 2), "tie": (8, 8), "loss": (2, 282)}
COMMITS = ("abcdef12" * 5, "b2")
LOOKS = {"horizon": 2 * len(BASELINE), "looks": [0.5, 1.0]}
HISTORIES, STEPS = 80, 16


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


class Team:
    def __init__(self, folder, seed):
        self.pick, self.serials = random.Random(seed).choice, count()
        bar, challengers = self.pick([0, 0, 0, -0.9]), self.pick([["challenger"], ["challenger", "rival"]])
        self.model = Model(bar, challengers, has_looks=self.pick([False, False, True]))
        self.author, self.owner = (onrecord.open(folder, home=folder / name) for name in ("author", "owner"))
        self.author.grant("owner", self.owner.key.public, ["owner"])
        self.author.preregister(self.fields(bar))

    def recent(self, items):
        return items[-1 - self.pick([0, 0, 0, 1, 1, 2, 3, 5]) % len(items)]

    def fields(self, bar):
        fields = plan(bar=bar, owner="owner", mechanism=f"Draft {next(self.serials)}.")
        fields["arms"] |= {arm: {"name": arm, "per_run": ["commit"]} for arm in self.model.challengers}
        return fields | (LOOKS if self.model.has_looks else {})

    def spelt(self, commit):
        """An abbreviation can stand for a commit once the ledger knows that."""
        spellings = [commit, f"{commit} "]
        if len(commit) == 40:
            spellings += [commit.upper(), *(commit[:8] for run in self.model.runs[:1] if run.commit == commit)]
        return {"commit": self.pick(spellings)}

    def send(self, run):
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
        if self.pick([True, True, True, False]):
            self.judge(run)

    def judge(self, run):
        judge(self.author.sender(), run.seq)
        for due in [other for other in self.model.waiting(run.commit) if other.seq <= run.seq]:
            verdict = self.author.verdict("trial", due.seq)
            expected = self.model.judge(due)[verdict.arm]
            assert verdict.binding == bool(expected), (verdict.run, verdict.arm, verdict.not_binding, verdict.reason)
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

    def run(self):
        blocks, samples = self.pick(["x", "y", "xy"]), {}
        for arm in self.model.challengers:
            kind = self.pick(["tie", "tie", "tie", "win", "win", "loss"])
            samples[arm] = [Sample(block, kind, next(self.serials)) for block in blocks]
        flaw, line = self.pick([None] * 6 + ["absent", "duplicate"]), self.pick([None, None, None, "pr-7"])
        self.send(Run(self.pick(COMMITS + COMMITS[:1]), samples, flaw, line))

    def send_again_repaired(self):
        earlier = self.recent(self.model.runs)
        self.send(Run(earlier.commit, earlier.samples, None, earlier.line))

    def send_owed_rows(self):
        for newest in {run.commit: run for run in self.model.runs}.values():
            if newest.flaw == "absent" and not newest.marks:
                self.send(Run(newest.commit, newest.samples, "owed", newest.line))

    def judge_later(self):
        if self.model.pending:
            self.judge(self.pick(self.model.pending))

    def amend(self):
        """The rule is kept, made a little stricter, or eased until even a loss passes. It never comes back."""
        bar = self.model.rule.bar
        bar = self.pick([bar, bar + 0.0004, bar + 0.0004, min(bar - 0.01, -0.9)])
        self.owner.amend(self.fields(bar), "A reason.")
        self.model.amend(bar)

    def override(self):
        commit, arm = self.recent(self.model.runs).commit, self.pick(self.model.challengers)
        disposition, naming = self.pick([ADOPT, VETO, REOPEN]), {"identity": self.spelt(commit), "arm": arm}
        if self.model.can_override(commit, arm):
            self.owner.override("trial", disposition, "A reason.", **naming)
            self.model.override(commit, arm, disposition)
        else:
            with pytest.raises(onrecord.Refused):
                self.owner.override("trial", disposition, "A reason.", **naming)

    def set_aside(self):
        member, run = self.pick([self.owner, self.author]), self.recent(self.model.runs)
        if self.pick([False, False, True]):
            member.expire("trial", "A reason.")
            self.model.mark(self.model.runs, "expired", member is self.owner)
        else:
            member.affect("trial", run.seq, "A reason.")
            self.model.mark([run], "affected", member is self.owner)

    def check_gates(self):
        for commit in COMMITS:
            for arm in self.model.challengers:
                ruling = self.author.gate("trial", self.spelt(commit), arm=arm)
                assert ruling.exit_status == self.model.gate(commit, arm), (commit, arm, ruling.reason)

    def live_a_history(self):
        moves = [self.run] * 6 + [self.send_again_repaired, self.judge_later, self.override, self.amend] * 2
        moves += [self.send_owed_rows] + [self.set_aside] * 3
        with self.author, self.owner:
            with suppress(NotPlain):
                for _ in range(STEPS):
                    (self.pick(moves) if self.model.runs else self.run)()
                    self.check_gates()
            # This includes that the replayed state equals the live one, and that each pooled verdict is recomputed.
            assert self.author.verify().faults == ()


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_the_model_predicts_every_verdict_and_gate(tmp_path, seed):
    """To read a history that fails, run `onrecord log` on its folder."""
    Team(tmp_path, seed).live_a_history()
