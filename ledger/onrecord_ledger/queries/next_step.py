"""What to do next. Every screen, memo and page that gives this advice takes it from here.

Advice is about the trial as it stands now, and offers an override only where the rules would accept one.
"""

import shlex
from datetime import datetime

from onrecord_ledger.projections.documents import ChallengerVerdict, Run
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.members import can_sign_as_owner
from onrecord_ledger.rules import overrides
from onrecord_ledger.rules.budget import budget_of, next_try
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.tasks import never_binding
from onrecord_ledger.rules.trials import MAX_POOL, trial_of, verdict_lapse
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import Packet
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import TrialStep, Try
from onrecord_schemas.views import PlanView, Ruling
from onrecord_schemas.words import count, several

CASES_NAMED = 5

_AGAINST: dict[Disposition, str] = {
    "retain-baseline": "Keep the baseline.",
    "reject-challenger": "Keep the baseline. Fix what breached, and test that as a new candidate.",
    "reduce-scope": "Keep the baseline where the guardrail failed, and preregister a narrower claim.",
    "revise": "Keep the baseline. Revise the challenger, and test that as a new candidate.",
    "re-scope": "Hold the expensive experiment, or narrow it.",
    "drop": "Drop the expensive experiment.",
}


def after_plan(view: PlanView) -> list[str]:
    """What a registration or an amendment means for results that are on record, and then what to do."""
    run = _run_command(view.plan)
    if not (view.changes and view.runs_seen):
        return [f"Next: Produce the results, then submit them with {run}."]
    seen = f"This follows {count(view.runs_seen, 'run')} (last verdict: {view.outcome_seen or 'none yet'})."
    match view.effect:
        case "kept":
            return [f"{seen} The rule is the same, so its verdicts stand.", f"Next: Submit any new results with {run}."]
        case "stricter":
            closes = "The rule is new but no easier, so each trial keeps its results. An open gate closes meanwhile."
            return [f"{seen} {closes}", f"Next: Send the same results again with {run}, which costs no try."]
    eased = "The rule may be easier. Unless a candidate had passed, it does not bind on that candidate's earlier cases."
    return [f"{seen} {eased}", f"Next: Submit fresh cases, or a new candidate's results, with {run}."]


def _run_command(plan: Plan) -> str:
    one_file = plan.evidence.arm or any(arm.columns for arm in plan.arms.values())
    return f"`onrecord run {plan.id} {'FILE' if one_file else '--baseline PATH --challenger PATH'}`"


class Advisor:
    """Advises on the candidate that a ruling is about."""

    def __init__(self, state: State, time: datetime, stands: Ruling) -> None:
        self.state, self.time, self.stands = state, time, stands
        self.experiment, self.version = experiment_of(state, stands.experiment)
        self.plan = self.version.plan
        self.trial = trial_of(state, self.experiment, self.version, stands.candidate)

    def before_verdict(self) -> str:
        return self._closed() or f"Produce the results, then submit them with {_run_command(self.plan)}."

    def after_verdict(self, shown: ChallengerVerdict, step: TrialStep | None, packet: Packet) -> str:
        arm = self.state.need(Run, shown.run_seq).selected_arm
        if advice := self._closed() or self._proposed() or self._open(shown, arm):
            return advice
        action = self._settled() or self._undecided(shown, step, packet, arm)
        return " ".join(filter(None, [action, self._override(arm)]))

    def _closed(self) -> str | None:
        if self.stands.basis == "withdrawn":
            return "Preregister a new plan."
        if self.stands.basis == "pending":
            failed = self.state.need(Run, self.trial.pending[0]).failure
            retry = (
                f"Queue run {self.trial.pending[0]} again with `onrecord retry {self.plan.id} {self.trial.pending[0]}`."
            )
            return retry if failed else "Wait for a worker to judge the run."
        if past_expiry(self.plan, self.time) and self.stands.basis == "expired":
            return "Amend the plan with a later `expires`, then run the evaluation again."
        return None

    def _proposed(self) -> str | None:
        proposal = self.trial.proposed
        if proposal is None or not overrides.can_be_cosigned(self.state, self.time, self.version, self.trial):
            return None
        cosign = f"`onrecord cosign {self.plan.id} {proposal.id}`"
        return (
            f"{proposal.by} proposes {proposal.disposition}, which waits for {', '.join(proposal.awaiting)}: {cosign}."
        )

    def _open(self, shown: ChallengerVerdict, arm: str) -> str | None:
        if not self.stands.open:
            return None
        why = f"{self.stands.reason} " if self.stands.basis != "verdict" else ""
        if shown.finding.outcome == "INVALID" and self.stands.basis != "override":
            why = "This run changes nothing; repair it and send it again if it should be checked. "
        if self.stands.disposition == "go":
            return f"{why}Go ahead with the experiment that this diagnostic was holding."
        return f"{why}Deploy the challenger; `onrecord gate {self._naming(arm)}` is open for it."

    def _settled(self) -> str | None:
        stands, verdict = self.stands, self.trial.verdict
        if stands.basis in ("breach", "online", "override") and stands.disposition in _AGAINST:
            return f"{stands.reason} {_AGAINST[stands.disposition]}"
        if self.trial.state != "refuted" or verdict is None:
            return None
        affect = f"`onrecord affect {self.plan.id} {verdict.run_seq} --reason TEXT`"
        mistake = (
            f"If run {verdict.run_seq} rests on a mistake, the owner can set it aside with {affect}; then run it anew."
        )
        return f"{_AGAINST[verdict.finding.disposition]} {mistake}"

    def _undecided(self, shown: ChallengerVerdict, step: TrialStep | None, packet: Packet, arm: str) -> str:
        trial, reason = self.trial, step.reason if step else shown.not_binding
        if arm in self.plan.arms and never_binding(self.plan, arm):
            repair = "Repair the results to get an answer. " if packet.outcome == "INVALID" else ""
            return f"{repair}To decide, preregister a plan, and run it on fresh cases or on a new candidate."
        if trial.newest and trial.newest.seq != shown.seq:
            return f"This candidate has been run since; see the verdict at entry {trial.newest.seq}."
        if shown.rule_seq != self.version.rule_seq:
            kept = trial.pool or trial.excused_easing_seq == self.version.eased_seq
            return "The rule has changed. " + (
                "Send the results again to have them judged." if kept else self._fresh_cases()
            )
        if reason == "sent-again" or verdict_lapse(self.state, shown):
            return "Run the evaluation again. Only new results bind, and they cost a try."
        if reason in ("seen", "rule-eased", "look-spent", "cases-shed"):
            return self._fresh_cases()
        if reason in ("late", "refuted"):
            return "Send the results again." if reason == "late" else "Run the evaluation again."
        if len(trial.pool) >= MAX_POOL:
            affect = f"`onrecord affect {self.plan.id} {trial.pool[0].seq} --reason TEXT`"
            return f"The trial can take no more runs. End its pool with {affect}, then run the evaluation again."
        if packet.outcome == "INVALID":
            return self._repair(packet, is_kept=step is not None and step.effect == "kept")
        if trial.open_look:
            stop = self.plan.stops[trial.open_look]
            return f"Carry on to look {trial.open_look + 1} of {len(self.plan.looks)}, at {count(stop, 'case')}."
        return self._top_up(shown, packet)

    def _fresh_cases(self) -> str:
        if self.plan.evidence.summaries:
            return "Summaries cover the whole test, so only a new candidate can bind now."
        listing = ", after amending the plan to a list of just those" if self.plan.evidence.manifest else ""
        return f"Run cases that this candidate has not been run on{listing}, or test a new candidate."

    def _repair(self, packet: Packet, *, is_kept: bool) -> str:
        failed = {name: check for name, check in packet.checks.items() if not check.passed}
        owed = sorted({case[:80] for check in failed.values() for case in check.cases})
        if not is_kept:
            advice = ["Repair the results, and send them again with all of their cases."]
            if self._is_over_size(packet):
                advice.append("To add cases, amend the plan's count or case list first.")
        elif owed:
            total = max(len(owed), *(check.case_count for check in failed.values()))
            cases = ", ".join(owed[:CASES_NAMED]) + (
                f" and {total - CASES_NAMED:,} more" if total > CASES_NAMED else ""
            )
            key = f"metrics.{self.plan.primary.metric}.missing"
            advice = [
                f"The other rows are kept. Run the cases still owed ({cases}), and send them alone or with the rest.",
                f"For later candidates, {key} can score or drop a blank; set now, it would not bind on these cases.",
            ]
        else:
            advice = ["The rows so far are kept. Run the rest of the cases, and send them alone or with the others."]
        if runs := [part.seq for part in self.trial.pool if part.validity != "valid"]:
            affect = f"`onrecord affect {self.plan.id} {runs[0]} --reason TEXT`"
            advice.append(f"If run {runs[0]} held the wrong cases, set it aside with {affect}.")
        return " ".join(advice)

    def _is_over_size(self, packet: Packet) -> bool:
        spec = self.plan.evidence
        failed = {name for name, check in packet.checks.items() if not check.passed}
        return bool((spec.count and "count" in failed) or (spec.manifest and "cases" in failed))

    def _top_up(self, shown: ChallengerVerdict, packet: Packet) -> str:
        from onrecord_schemas.power import cases_to_settle  # `gate` and `show` need not load the statistics module.

        plan, run, spec = self.plan, self.state.need(Run, shown.run_seq), self.plan.evidence
        holding = _AGAINST.get(self.stands.disposition or "rerun", "Keep the baseline for now.")
        if self.stands.basis == "override":
            holding = f"{self.stands.reason} {holding}"
        following = next_try(budget_of(self.state, plan.id, run.line), [self.trial])
        level = (packet.alpha or plan.alpha) * following.level(1) / (run.attempt or Try()).level(1)
        what = "more units" if plan.design == "randomized" else "more cases, or another repeat of both arms"
        send = f"Send {what}: they are judged together with the results so far, as try {following.number}."
        if spec.count or spec.manifest:
            growth = "the longer case list" if spec.manifest else "the higher count"
            send += f" Before adding cases, amend the plan with {growth}, which keeps the rule."
        if packet.erased or packet.outcome != "INCONCLUSIVE":
            return f"{holding} {send}"
        if packet.primary is None or (more := cases_to_settle(plan, packet, level)) is None:
            return f"{holding} {send} These figures cannot say how many would settle it."
        clusters = f" ({count(more.clusters, 'more cluster')})" if more.clusters else ""
        size = f"If the estimates hold, about {count(more.cases, 'more case')}{clusters} would likely settle it"
        times = -(-(packet.primary.n + more.cases) // packet.primary.n)
        repeats = f"; so would {times:,} times the repeats so far, but only if results differ mostly from run to run"
        return f"{holding} {send} {size}{repeats if plan.design == 'paired' else ''}."

    def _override(self, arm: str) -> str | None:
        """The owner's way forward, if the rules would accept it."""
        trial, owner = self.trial, self.experiment.owner
        disposition: Disposition = "go" if self.plan.kind == "diagnostic" else "adopt-challenger"
        if trial.newest is None or self.stands.basis == "override":
            return None
        try:
            newest = overrides.require_current(
                self.state, self.time, self.version, trial.newest, trial.pending, trial.newest.seq
            )
            plans = overrides.safeguarding_plans(self.state, self.version, trial.plan_seqs)
            cosigners = overrides.cosigners(self.state, owner, disposition, plans, newest, arm)
        except Refused:
            return None
        command = f"`onrecord override {self._naming(arm)} --disposition {disposition} --reason TEXT`"
        signing = f", which {' and '.join(cosigners)} must cosign" if cosigners else ""
        absent = [name for name in (owner, *cosigners) if not can_sign_as_owner(self.state, self.time, name)]
        granting = f" An admin must first give {several(absent)} a key with the role owner." if absent else ""
        return f"To go ahead regardless, the owner can use {command}{signing}.{granting}"

    def _naming(self, arm: str) -> str:
        """The experiment's id, and the options that name this candidate."""
        words, identity = [self.plan.id], self.stands.candidate.identity
        if arm in self.plan.challengers and len(self.plan.challengers) > 1:
            words += ["--arm", arm]
        for key in self.plan.arms[arm].per_run if arm in self.plan.arms else ():
            words += ["--identity", f"{key}={identity[key]}"] if key in identity else []
        return shlex.join(words)
