"""The gate: may this candidate be deployed? The first rule that applies decides (docs/record.md)."""

from datetime import UTC, datetime

import msgspec

from onrecord_ledger.projections.documents import Breach, ChallengerVerdict, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.breaches import breaches_of
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.trials import is_vetoed, lapse, trial_of, verdict_lapse
from onrecord_schemas.base import Disposition
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import SHUT, Basis, Ruling

BEFORE_ANY_EXPIRY = datetime.min.replace(tzinfo=UTC)


def gate(state: State, id: str, time: datetime, candidate: Candidate | None = None) -> Ruling:
    """For the given candidate, or else the one most recently declared or run."""
    ruling = clearance(state, id, time, candidate)
    if (kind := experiment_of(state, id)[1].plan.kind) != "confirmatory":
        return Ruling(id, ruling.candidate, None, "kind", f"This plan is {kind}, and can never be a release verdict.")
    return ruling


def clearance(state: State, id: str, time: datetime, candidate: Candidate | None = None) -> Ruling:
    """What stands for an experiment of any kind; a diagnostic's `go` lets those that require it run."""
    experiment, _ = experiment_of(state, id)
    return _Gate(state, id, candidate or experiment.candidates[experiment.arm], time).ruling()


def objections(state: State, id: str, time: datetime, candidate: Candidate) -> list[Ruling]:
    """Any breach and any linked test that would shut the gate, even where an earlier rule decides it."""
    return _Gate(state, id, candidate, time).objections()


class _Gate:
    def __init__(self, state: State, id: str, candidate: Candidate, time: datetime) -> None:
        self.state, self.candidate, self.time = state, candidate, time
        self.experiment, self.version = experiment_of(state, id)
        self.trial = trial_of(state, self.experiment, self.version, candidate)
        self.is_past_expiry = past_expiry(self.version.plan, time)

    def ruling(self) -> Ruling:
        rules = self._withdrawn, self._by_override, self._by_breach, self._by_online, self._by_refutation, self._lapsed
        ruling = next(filter(None, (rule() for rule in rules)), None) or self._by_verdict()
        return self._say_pending() if ruling.open and self.trial.pending else ruling

    def objections(self) -> list[Ruling]:
        return [ruling for ruling in (self._by_breach(), self._by_online()) if ruling and not ruling.open]

    def _say(self, disposition: Disposition | None, basis: Basis, reason: str, seq: int | None = None) -> Ruling:
        return Ruling(self.experiment.id, self.candidate, disposition, basis, reason, seq)

    def _say_pending(self) -> Ruling:
        run = self.state.need(Run, self.trial.pending[0])
        advice = " A worker gave up on it: `onrecord retry` it, or `onrecord affect` it." if run.failure else ""
        if self.state.need(StoredBlob, run.evidence).erased:
            advice = " Its evidence was erased, so it can get none: `onrecord affect` it."
        return self._say(None, "pending", f"Run {run.id} still waits for its verdict.{advice}")

    def _is_this(self, experiment: str, candidate: Candidate) -> bool:
        key = candidate_key(self.state, self.candidate)
        return experiment == self.experiment.id and candidate_key(self.state, candidate) == key

    def _current_verdict(self) -> ChallengerVerdict | None:
        verdict = self.trial.verdict
        if verdict is None or verdict.rule_seq != self.version.rule_seq or not verdict.binding or self.is_past_expiry:
            return None
        return None if verdict_lapse(self.state, verdict) else verdict

    def _breach(self) -> Breach | None:
        """The newest breach by this candidate, or by the same change in a linked offline experiment."""
        breaches = breaches_of(self.state, self.version.plan, self.candidate)
        for link in self.experiment.links:
            if self._is_this(link.online, link.online_candidate):
                offline = breaches_of(
                    self.state, experiment_of(self.state, link.offline)[1].plan, link.offline_candidate
                )
                breaches += [msgspec.structs.replace(breach, seq=max(breach.seq, link.seq)) for breach in offline]
        return max(breaches, key=lambda breach: breach.seq, default=None)

    def _withdrawn(self) -> Ruling | None:
        return self._say(None, "withdrawn", "The plan was withdrawn.") if self.experiment.withdrawn else None

    def _by_override(self) -> Ruling | None:
        if (override := self.trial.override) is None:
            return None
        # Its author could not have weighed a breach that came to light afterwards.
        outdated = self.is_past_expiry or ((breach := self._breach()) and breach.seq > override.seq)
        if outdated and not is_vetoed(self.trial):
            return None
        reason = f"{override.by} overrode the verdict of entry {override.verdict.seq}."
        return self._say(override.disposition, "override", reason, override.seq)

    def _by_breach(self) -> Ruling | None:
        if (breach := self._breach()) is None:
            return None
        verdict = self._current_verdict()
        chosen = verdict.finding.disposition if verdict and verdict.finding.zero_tolerance_breaches else None
        names, places = ", ".join(breach.guardrails), ", ".join(breach.experiments)
        reason = f"The candidate breached the zero-tolerance guardrail {names} in {places}, and a breach stays with it."
        return self._say(chosen or "reject-challenger", "breach", reason, breach.seq)

    def _by_online(self) -> Ruling | None:
        """A linked online test decides the average outcome, but not the offline guardrails."""
        verdict = self._current_verdict()
        later = (one for one in self.trial.refutations if one.rule_seq == self.version.rule_seq)
        guarded = verdict and all(
            set(one.finding.guardrails.values()) <= {"held"} and not one.aborted for one in (verdict, *later)
        )
        for link in self.experiment.links:
            if self._is_this(link.offline, link.offline_candidate):
                # Bad news outlasts its plan's expiry, so that the passing of time never opens a gate.
                online = gate(self.state, link.online, BEFORE_ANY_EXPIRY, link.online_candidate)
                if online.exit_status != SHUT:
                    online = gate(self.state, link.online, self.time, link.online_candidate)
                if online.exit_status == SHUT or (online.open and guarded):
                    reason = f"The linked online test {link.online} decides. {online.reason}"
                    return self._say(online.disposition, "online", reason, online.seq)
        return None

    def _by_refutation(self) -> Ruling | None:
        if self.trial.state != "refuted" or (verdict := self.trial.verdict) is None:
            return None
        what = "aborted the experiment" if verdict.aborted else f"is {verdict.finding.outcome}"
        reason = f"The verdict at entry {verdict.seq} {what}, and only the owner can lift that."
        return self._say(verdict.finding.disposition, "verdict", reason, verdict.seq)

    def _lapsed(self) -> Ruling | None:
        if self.is_past_expiry:
            return self._say(None, "expired", f"The evidence expired after {self.version.plan.expires}.")
        verdict = self.trial.verdict or self.trial.newest
        if verdict is None or (basis := verdict_lapse(self.state, verdict)) is None:
            return None
        what = "has expired" if basis == "expired" else "was marked as affected"
        run = next((seq for seq in verdict.runs_read if lapse(self.experiment, (seq,))), verdict.run_seq)
        return self._say(None, basis, f"The evidence of run {run} {what}; it takes fresh evidence.")

    def _by_verdict(self) -> Ruling:
        verdict = self._current_verdict()
        # A win or a loss that the owner reopened decides nothing any longer.
        is_decisive = verdict and (verdict.finding.passes or verdict.finding.fails or verdict.aborted)
        if verdict and (self.trial.state == "confirmed" or not is_decisive):
            reason = f"The binding verdict at entry {verdict.seq} is {verdict.finding.outcome}."
            return self._say(verdict.finding.disposition, "verdict", reason, verdict.seq)
        if self.trial.pending:
            return self._say_pending()
        if self.trial.newest is None:
            return self._say(None, "untested", "This candidate has no verdict.")
        return self._say(None, "unbound", "No verdict on this candidate binds under the current rule.")
