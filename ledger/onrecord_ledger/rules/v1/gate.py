"""The gate of rules 1. The first rule that applies decides (docs/rules-1.md)."""

from datetime import datetime

import msgspec

from onrecord_ledger.projections.documents import (
    Breach,
    ChallengerVerdict,
    Run,
    WrittenOverride,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.trials import verdict_lapse
from onrecord_ledger.rules.v1.documents import ExactBreach, candidate_id, status_of
from onrecord_schemas.base import Disposition
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import OPENING, SHUT, Basis, Ruling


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


class _Gate:
    def __init__(self, state: State, id: str, candidate: Candidate, time: datetime) -> None:
        self.state, self.candidate, self.time = state, candidate, time
        self.experiment, self.version = experiment_of(state, id)
        self.status = status_of(state, id, candidate)

    def ruling(self) -> Ruling:
        ruling = self._closed() or self._by_override() or self._by_breach() or self._by_online() or self._by_verdict()
        if ruling.open and self.status.pending:
            return self._say_pending()
        # A runner must not be able to shed an owner's veto by sending results that are already known.
        veto, decisive = self.status.override, self.status.decisive
        if (
            ruling.open
            and veto
            and veto.disposition not in OPENING
            and not (decisive and decisive.rests_on[0] > veto.seq)
        ):
            return self._say_override(veto)
        return ruling

    def _say(self, disposition: Disposition | None, basis: Basis, reason: str, seq: int | None = None) -> Ruling:
        return Ruling(self.experiment.id, self.candidate, disposition, basis, reason, seq)

    def _say_override(self, override: WrittenOverride) -> Ruling:
        reason = f"{override.by} overrode the verdict at entry {override.verdict.seq}."
        return self._say(override.disposition, "override", reason, override.seq)

    def _say_pending(self) -> Ruling:
        run = self.state.need(Run, self.status.pending[0])
        advice = "" if run.failure is None else " A worker gave up on it: `onrecord retry` it, or `onrecord affect` it."
        return self._say(None, "pending", f"Run {run.id} still waits for its verdict.{advice}")

    def _lapsed(self, verdict: ChallengerVerdict | None) -> Ruling | None:
        if verdict is None or (basis := verdict_lapse(self.state, verdict)) is None:
            return None
        what = "has expired" if basis == "expired" else "was marked as affected"
        return self._say(None, basis, f"The evidence of run {verdict.run_seq} {what}; it takes fresh evidence.")

    def _closed(self) -> Ruling | None:
        if self.experiment.withdrawn:
            return self._say(None, "withdrawn", "The plan was withdrawn.")
        if past_expiry(self.version.plan, self.time):
            return self._say(None, "expired", f"The evidence expired after {self.version.plan.expires}.")
        return self._lapsed(self.status.newest)

    def _breach(self) -> Breach | None:
        """The newest breach by this candidate, or by the same change in a linked offline experiment."""
        breaches = [self.state.get(ExactBreach, candidate_id(self.candidate))]
        for link in self.experiment.links:
            linked = (link.online, link.online_candidate) == (self.experiment.id, self.candidate)
            if linked and (breach := self.state.get(ExactBreach, candidate_id(link.offline_candidate))):
                breaches.append(msgspec.structs.replace(breach, seq=max(breach.seq, link.seq)))
        return max(filter(None, breaches), key=lambda breach: breach.seq, default=None)

    def _by_override(self) -> Ruling | None:
        override, newest, breach = self.status.override, self.status.newest, self._breach()
        if not (
            override and newest and override.verdict.seq == newest.seq and newest.rule_seq == self.version.rule_seq
        ):
            return None
        # Its author could not have weighed a breach that came to light afterwards.
        return None if breach and breach.seq > override.seq else self._say_override(override)

    def _by_breach(self) -> Ruling | None:
        if (breach := self._breach()) is None:
            return None
        decisive = self.status.decisive
        refuted = (
            decisive
            and decisive.rule_seq == self.version.rule_seq
            and "breached" in decisive.finding.guardrails.values()
        )
        disposition = decisive.finding.disposition if decisive and refuted else "reject-challenger"
        names, places = ", ".join(breach.guardrails), ", ".join(breach.experiments)
        reason = f"It breached the zero-tolerance guardrail {names} in {places}, and a breach stays with its candidate."
        return self._say(disposition, "breach", reason, breach.seq)

    def _by_online(self) -> Ruling | None:
        """A linked online test decides the average outcome, but not the offline guardrails."""
        decisive = self.status.decisive
        current = decisive and decisive.rule_seq == self.version.rule_seq and not self._lapsed(decisive)
        for link in self.experiment.links:
            if (link.offline, link.offline_candidate) != (self.experiment.id, self.candidate):
                continue
            online = gate(self.state, link.online, self.time, link.online_candidate)
            guarded = current and decisive and set(decisive.finding.guardrails.values()) <= {"held"}
            if online.exit_status == SHUT or (online.open and guarded):
                reason = f"The linked online test {link.online} decides. {online.reason}"
                return self._say(online.disposition, "online", reason, online.seq)
        return None

    def _by_verdict(self) -> Ruling:
        decisive = self.status.decisive
        if decisive and decisive.rule_seq == self.version.rule_seq:
            reason = f"The binding verdict at entry {decisive.seq} is {decisive.finding.outcome}."
            return self._lapsed(decisive) or self._say(decisive.finding.disposition, "verdict", reason, decisive.seq)
        if self.status.pending:
            return self._say_pending()
        if self.status.newest is None:
            return self._say(None, "untested", "This candidate has no verdict.")
        return self._say(None, "unbound", "No verdict on this candidate binds under the current rule.")
