"""What to do next. Every screen, memo and page that gives this advice takes it from here.

Advice is about the trial as it stands now, and offers an override only where the rules would accept one.
"""

import shlex
from collections.abc import Iterable
from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING

from onrecord_ledger.projections.documents import ChallengerVerdict, Run, StoredBlob
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries.baseline_advice import about_baseline, after_lost_anchor
from onrecord_ledger.queries.members import can_sign_as_owner
from onrecord_ledger.rules import overrides
from onrecord_ledger.rules.budget import budget_of, next_try
from onrecord_ledger.rules.context import experiment_of, past_expiry
from onrecord_ledger.rules.orders import bar_to_batches, has_stopped
from onrecord_ledger.rules.tasks import against, never_binding
from onrecord_ledger.rules.trials import MAX_POOL, trial_of, verdict_lapse
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import Refused
from onrecord_schemas.packet import Check, JudgeReading, Packet
from onrecord_schemas.phrases import ABSENT_FROM_BASELINE
from onrecord_schemas.plan import BASELINE, CHALLENGER, Plan
from onrecord_schemas.record.events import Candidate, TrialStep, Try
from onrecord_schemas.views import PlanView, Ruling
from onrecord_schemas.words import called, count, several

if TYPE_CHECKING:
    from onrecord_schemas.power import Shortfall

CASES_NAMED = 5

_NEW_PLAN = "preregister a new plan, and run it on fresh cases or on a new candidate."
_RUN_AGAIN = "Run the evaluation again. Only new results count, and they cost a try."

_AGAINST: dict[Disposition, str] = {
    "retain-baseline": "Keep {baseline}.",
    "reject-challenger": "Keep {baseline}. Test any successor to {challenger} as a new candidate.",
    "reduce-scope": "Keep {baseline}, and preregister a narrower claim for {challenger}.",
    "revise": "Keep {baseline}. Revise {challenger}, and test that as a new candidate.",
    "re-scope": "Hold the expensive experiment, or narrow it.",
    "drop": "Drop the expensive experiment.",
}
_AFTER_BREACH: dict[Disposition, str] = {
    "reject-challenger": "Keep {baseline}. Fix what breached in {challenger}, and test that as a new candidate.",
    "reduce-scope": "Keep {baseline} where the guardrail failed, and preregister a narrower claim for {challenger}.",
}


def deploy(candidate: Candidate) -> str:
    return f"Deploy {called(candidate)}"


def owed_cases(checks: Iterable[Check]) -> list[str]:
    """The advice names the first few of these. Its backquotes mark commands, so an id keeps none."""
    return sorted({case[:80].replace("`", "'") for check in checks if not check.passed for case in check.cases})


def after_plan(view: PlanView) -> list[str]:
    """What a registration or an amendment means for results that are on record, and then what to do."""
    run = _run_command(view.plan)
    if view.plan.runs_in_batches and not (view.changes and view.runs_seen):
        return [f"Next: {_first_batch(view.plan)}"]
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
    others = "For any other, submit fresh cases; a refutation stands unless its very cause was eased."
    return [f"{seen} {eased}", f"Next: If a candidate had passed, send its results again with {run}. {others}"]


def _first_batch(plan: Plan) -> str:
    naming = "".join(f" --identity {name}=VALUE" for name in plan.arms[CHALLENGER].per_run)
    return f"Run the cases that `onrecord next {plan.id}{naming}` prints, then submit them with {_run_command(plan)}."


def _run_command(plan: Plan) -> str:
    words = ["onrecord", "run", plan.id]
    if plan.design == "preference" or plan.evidence.arm or any(arm.columns for arm in plan.arms.values()):
        words.append("FILE")
    else:
        words += ["--baseline PATH", "--challenger PATH"]
        words += [f"--arm {key}=PATH" for key in plan.arms if key not in (BASELINE, CHALLENGER)]
    for key, arm in plan.arms.items():
        option = "--identity " if key == CHALLENGER else f"--arm-identity {key}."
        words += [f"{option}{name}=VALUE" for name in arm.per_run]
    return f"`{' '.join(words)}`"


class Advisor:
    """Advises on the candidate that a ruling is about."""

    def __init__(self, state: State, time: datetime, stands: Ruling) -> None:
        self.state, self.time, self.stands = state, time, stands
        self.experiment, self.version = experiment_of(state, stands.experiment)
        self.plan = self.version.plan
        self.trial = trial_of(state, self.experiment, self.version, stands.candidate)
        if newest := self.trial.newest:
            self.trial = against(state, self.trial, state.need(Run, newest.run_seq).arms[BASELINE])

    def before_verdict(self) -> str:
        if self.plan.runs_in_batches:
            return self._closed() or _first_batch(self.plan)
        return self._closed() or f"Produce the results, then submit them with {_run_command(self.plan)}."

    def after_verdict(self, shown: ChallengerVerdict, step: TrialStep | None, packet: Packet) -> str:
        arm = packet.arm
        if advice := self._closed() or self._proposed() or self._open(shown, arm):
            return advice
        if shown.anchor_lost and shown.finding.outcome == "INCONCLUSIVE" and self.trial.state == "undecided":
            return " ".join(filter(None, [after_lost_anchor(self.state, self.plan.id), self._override(arm)]))
        action = self._settled() or self._undecided(shown, step, packet, arm)
        return " ".join(filter(None, [action, about_baseline(self.state, self.plan.id, packet), self._override(arm)]))

    def _closed(self) -> str | None:
        if self.stands.basis == "withdrawn":
            return f"To decide, {_NEW_PLAN}"
        if self.trial.pending and self.trial.state != "refuted":
            return self._pending(self.state.need(Run, self.trial.pending[0]))
        if past_expiry(self.plan, self.time) and self.stands.basis == "expired":
            return "Amend the plan with a later `expires`, then run the evaluation again."
        return None

    def _pending(self, run: Run) -> str:
        if not run.failure:
            return "Wait for a worker to judge the run."
        if self.state.need(StoredBlob, run.evidence).erased:
            return f"The evidence of run {run.seq} was erased, so set it aside with {self._affect(run.seq)}."
        retry = f"Queue run {run.seq} again with `onrecord retry {self.plan.id} {run.seq}`."
        return f"{retry} If it can never be judged, set it aside with {self._affect(run.seq)}; then run it anew."

    def _proposed(self) -> str | None:
        proposal = self.trial.proposed
        if proposal is None or not overrides.is_open(self.state, self.time, proposal):
            return None
        cosign = f"`onrecord cosign {self.plan.id} {proposal.id}`"
        waits = f"{proposal.by} proposes {proposal.disposition}, which waits for {', '.join(proposal.awaiting)}"
        return f"{waits}: {cosign}.{self._granting(*proposal.awaiting)}"

    def _open(self, shown: ChallengerVerdict, arm: str) -> str | None:
        if not self.stands.open:
            return None
        why = f"{self.stands.reason} " if self.stands.basis != "verdict" else ""
        if shown.finding.outcome == "INVALID" and self.stands.basis != "override":
            why = "This run changes nothing; repair it and send it again if it should be checked. "
        if self.stands.disposition == "go":
            return f"{why}Go ahead with the experiment that this diagnostic was holding."
        gate = f"`onrecord gate {self._naming(arm)}` is open for it"
        return f"{why}{deploy(self.stands.candidate)}; {gate}.{self._better_rivals(arm)}"

    def _holding(self, disposition: Disposition | None) -> str:
        """What to do while the gate is not open. It speaks of a breach only if there was one."""
        verdict, baseline = self.trial.verdict, self.plan.arms[BASELINE].name
        has_breached = self.stands.basis == "breach" or (verdict and "breached" in verdict.finding.guardrails.values())
        advice = (_AGAINST | _AFTER_BREACH if has_breached else _AGAINST).get(disposition or "rerun")
        # The plan's name for the baseline is not that of a promoted candidate, and may be the challenger's too.
        is_unnamed = self.experiment.promotion_seq or baseline == self.stands.candidate.name
        names = {"baseline": called(BASELINE if is_unnamed else baseline), "challenger": called(self.stands.candidate)}
        return (advice or "Keep {baseline} for now.").format(**names)

    def _better_rivals(self, arm: str) -> str:
        """A challenger can pass while one that measured better has yet to be decided."""
        plan, own = self.plan, self.trial.verdict
        if own is None or (estimate := own.finding.estimate) is None:
            return ""
        better = []
        for key in (key for key in plan.challengers if key != arm and key in self.experiment.candidates):
            trial = trial_of(self.state, self.experiment, self.version, self.experiment.candidates[key])
            theirs = trial.verdict.finding.estimate if trial.verdict and trial.state == "undecided" else None
            if theirs is not None and (theirs - estimate) * plan.primary.direction > 0:
                better.append(called(plan.arms[key].name))
        if not better:
            return ""
        verb = "is" if len(better) == 1 else "are"
        ahead = f"{several(better)} measured better than {called(self.stands.candidate.name)}"
        return f" It may not be the best: {ahead}, but {verb} still undecided, and more results could settle that."

    def _settled(self) -> str | None:
        stands, verdict = self.stands, self.trial.verdict
        if stands.basis in ("breach", "online", "override") and stands.disposition in _AGAINST:
            return f"{stands.reason} {self._holding(stands.disposition)}"
        if self.trial.state != "refuted" or verdict is None:
            return None
        advice, runs = self._holding(verdict.finding.disposition), [one.run_seq for one in self.trial.refutations]
        if not verdict.binding:
            return f"{advice} For a verdict that counts, {_NEW_PLAN}"
        mistake = f"If run {runs[0]} rests on a mistake, the owner can set it aside with {self._affect(runs[0])}"
        others = f", and likewise {' and '.join(f'run {run}' for run in runs[1:])}" if runs[1:] else ""
        return f"{advice} {mistake}{others}; then run it anew."

    def _undecided(self, shown: ChallengerVerdict, step: TrialStep | None, packet: Packet, arm: str) -> str:
        trial, reason = self.trial, step.reason if step else shown.not_binding
        if arm in self.plan.arms and never_binding(self.plan, arm):
            repair = "Repair the results to get an answer. " if packet.outcome == "INVALID" else ""
            return f"{repair}To decide, {_NEW_PLAN}"
        if trial.newest and trial.newest.seq != shown.seq:
            which = f"--verdict {trial.newest.seq}" + (f" --arm {arm}" if packet.rivals else "")
            return f"This candidate has been run since; see `onrecord report {self.plan.id} {which}`."
        if self.plan.runs_in_batches and (advice := self._batches(shown, step, packet)):
            return advice
        if run := self._run_to_judge_anew():
            return f"The rule has changed. Send the results of run {run} again, to have the trial judged under it."
        if step is None and reason in ("look-spent", "cases-shed") and not self._was_eased_since(shown):
            return "Rules 1 set this run aside. Run the evaluation again: it is now judged with the results so far."
        if reason in ("seen", "rule-eased", "look-spent") or self._was_eased_since(shown):
            changed = "The rule has changed. " if shown.rule_seq != self.version.rule_seq else ""
            return f"{changed}{self._fresh_cases()}"
        if reason == "sent-again" or verdict_lapse(self.state, shown) or (packet.is_partial and not trial.pool):
            return _RUN_AGAIN
        if shown.rule_seq != self.version.rule_seq and reason != "refuted":
            return "The rule has changed. Send the results again to have them judged."
        if reason == "late":
            return "Send the results again."
        if len(trial.pool) >= MAX_POOL:
            if self.plan.design == "randomized":
                return "Send one table with every unit so far. It takes the place of the trial's earlier runs."
            first = min(trial.pool, key=lambda part: part.validity == "spoilt").seq
            return f"The trial can take no more runs. Make room with {self._affect(first)}; then run it anew."
        if reason == "needs-labels":
            return f"Draw cases for people to label with {self._draw(100)}, and send the filled sheet as it says."
        if packet.outcome == "INVALID":
            return self._repair(packet, is_kept=step is not None and step.effect == "kept")
        if trial.open_look and self.plan.looks_any_time:
            horizon = count(self.plan.horizon_cases, "unit")
            return (
                f"Carry on, and send the results again whenever you like. Up to {horizon}, every look is the same try."
            )
        if trial.open_look:
            stop = self.plan.stops[trial.open_look]
            return f"Carry on to look {trial.open_look + 1} of {len(self.plan.looks)}, at {count(stop, 'case')}."
        return self._top_up(shown, packet) if trial.pool and reason != "refuted" else _RUN_AGAIN

    def _batches(self, shown: ChallengerVerdict, step: TrialStep | None, packet: Packet) -> str | None:
        """Advice for as long as the trial lacks some of its suite."""
        trial, run = self.trial, self.state.need(Run, shown.run_seq)
        words = ["onrecord", "next", self.plan.id]
        for key in self.plan.arms.keys() & run.arms.keys():
            option = ("--identity", "") if key == CHALLENGER else ("--arm-identity", f"{key}.")
            for name in self.plan.arms[key].per_run:
                words += [option[0], f"{option[1]}{name}={run.arms[key].identity.get(name, 'VALUE')}"]
        command = shlex.join(words)
        if bar_to_batches(self.state, self.version, trial) or (step and step.effect == "spoilt"):
            return None
        if (position := packet.checks.get("position")) and not position.passed:
            return None
        if not has_stopped(trial):
            kept = "The rows so far are kept. " if packet.outcome == "INVALID" else ""
            is_whole = packet.batch and packet.batch.cases == packet.batch.suite
            return None if is_whole else f"{kept}Run the cases that `{command}` prints, and submit them."
        if shown.not_binding == "batches-ended" or (packet.batch and packet.batch.stopped_early):
            number = next_try(budget_of(self.state, self.plan.id, run.line), [trial]).number
            holding = self._holding(self.stands.disposition)
            return f"{holding} To go on regardless, submit the cases that `{command} --rest` prints, as try {number}."
        return None

    def _run_to_judge_anew(self) -> int | None:
        """The trial's newest results, if they were judged under an earlier rule and still count."""
        verdict, pool = self.trial.verdict, self.trial.pool
        is_whole = bool(pool) and pool[-1].validity == "valid"
        return pool[-1].seq if is_whole and verdict and verdict.rule_seq != self.version.rule_seq else None

    def _was_eased_since(self, shown: ChallengerVerdict) -> bool:
        eased = self.version.eased_seq
        return shown.run_seq < eased and self.trial.excused_easing_seq != eased

    def _fresh_cases(self) -> str:
        if self.plan.evidence.summaries:
            return "Summaries cover the whole test, so only a new candidate can bind now."
        listing = ", after amending the plan to a list of just those" if self.plan.evidence.manifest else ""
        return f"Run cases that this candidate has not been run on{listing}, or test a new candidate."

    def _repair(self, packet: Packet, *, is_kept: bool) -> str:
        if {name for name, check in packet.checks.items() if not check.passed} == {"labels"}:
            return (
                f"The rest is kept. Send the labels that are lacking; {self._draw(0)} gives a sheet of just those. "
                "Give the worst label to an output that cannot be rated."
            )
        if (unchanged := packet.checks.get("unchanged")) and not unchanged.passed and self.trial.pool:
            first = min(self.trial.pool, key=lambda part: part.validity == "spoilt").seq
            return (
                "Go on with the scores and labels on record, and send only what they lack. If those are wrong, the "
                f"owner can set them all aside with {self._affect(first)}; then run it anew."
            )
        if is_kept:
            advice = self._owed({name: check for name, check in packet.checks.items() if not check.passed})
        else:
            advice = "Repair the results, and send them again with all of their cases."
            advice += " To add cases, amend the plan's count or case list first." if self._is_over_size(packet) else ""
        return " ".join(filter(None, [advice, self._wrong_cases()]))

    def _wrong_cases(self) -> str | None:
        """About the oldest invalid run that no valid one has made up for."""
        pool = self.trial.pool
        if not (invalid := list(takewhile(lambda part: part.validity != "valid", reversed(pool)))):
            return None
        run = invalid[-1]
        advice = f"If run {run.seq} held the wrong cases, the owner can set it aside with {self._affect(run.seq)}"
        if run.validity == "incomplete" and len(invalid) < len(pool):
            return f"{advice}, which sets aside the trial's earlier results too; then run it anew."
        return f"{advice}; then send the right ones."

    def _owed(self, failed: dict[str, Check]) -> str:
        if not (owed := owed_cases(failed.values())):
            return "The rows so far are kept. Run the rest of the cases, and send them alone or with the others."
        unnamed = max(len(owed), *(check.case_count for check in failed.values())) - CASES_NAMED
        # A pull request's comment finds the ids by their bracket, to hide them.
        cases = f"({', '.join(owed[:CASES_NAMED])}{f' and {unnamed:,} more' if unnamed > 0 else ''})"
        advice = f"The other rows are kept. Run the cases still owed {cases}, and send them alone or with the rest."
        if self.experiment.promotion_seq and all(one.detail.endswith(ABSENT_FROM_BASELINE) for one in failed.values()):
            return f"The challenger's rows are kept. The baseline lacks some cases {cases}."
        metric = self.plan.primary.metric
        if "position" in failed:
            return "The rows are kept. Judge every pair in the order that it lacks, and send those rows."
        if failed.keys() == {"owed"} and any(part.validity == "spoilt" for part in self.trial.pool):
            return f"{advice} An invalid run held them, so they are needed in every arm."
        if failed.keys() == {"owed"}:
            return f"{advice} A new result for a known case starts a further repeat, which must cover every case."
        if self.plan.metrics[metric].missing != "invalid":
            return advice
        later = f"For later candidates, metrics.{metric}.missing can score or drop a blank"
        return f"{advice} {later}; set now, it would not bind on these cases."

    def _is_over_size(self, packet: Packet) -> bool:
        spec = self.plan.evidence
        failed = {name for name, check in packet.checks.items() if not check.passed}
        return bool((spec.count and "count" in failed) or (spec.manifest and "cases" in failed))

    def _top_up(self, shown: ChallengerVerdict, packet: Packet) -> str:
        from onrecord_schemas.power import cases_to_settle  # `gate` and `show` need not load the statistics module.

        plan, run, spec = self.plan, self.state.need(Run, shown.run_seq), self.plan.evidence
        holding = self._holding(self.stands.disposition)
        if self.stands.basis == "override":
            holding = f"{self.stands.reason} {holding}"
        if plan.primary.compare == "ratio" and packet.primary and (packet.primary.baseline or 0) < 0:
            cure = 'Amend the primary to compare = "difference", with a bar to suit, and run it on fresh cases.'
            return f"{holding} No number of cases gives a ratio to a baseline below 0. {cure}"
        following = next_try(budget_of(self.state, plan.id, run.line), [self.trial])
        level = (packet.alpha or plan.alpha) * following.level(1) / (run.attempt or Try()).level(1)
        is_sizable = packet.outcome == "INCONCLUSIVE" and packet.primary and not packet.is_partial
        more = cases_to_settle(plan, packet, level) if is_sizable else None
        if judges := packet.judges:
            return f"{holding} {self._more_labels(packet, judges.get(plan.primary.metric), more, following)}"
        what = "more units" if plan.design == "randomized" else "more cases"
        if plan.is_paired and (more is None or more.repeats):
            arms = "the challenger" if shown.baseline_runs else "both arms"
            what += ", or another repeat of " + (arms if plan.design == "paired" else "every comparison")
        advice = [holding, f"Send {what}: they are judged together with the results so far, as try {following.number}."]
        if spec.count or spec.manifest:
            growth = "the longer case list" if spec.manifest else "the higher count"
            advice.append(f"Before adding cases, amend the plan with {growth}, which keeps the rule.")
        if more:
            advice.append(self._enough(more))
        elif packet.outcome == "INCONCLUSIVE":
            advice.append("These figures cannot say how many would settle it.")
        return " ".join(advice)

    def _more_labels(self, packet: Packet, judge: JudgeReading | None, more: "Shortfall | None", following: Try) -> str:
        from onrecord_schemas.power import explained_by, labels_worth

        together = f"they are judged together with the results so far, as try {following.number}."
        if all(one.labelled >= one.cases for one in packet.judges.values()):
            return f"Every case is labelled. Send the judge's scores on more cases, and then their labels: {together}"
        if not (judge and more and judge.labelled):
            unknown = "These figures cannot say how many would settle it."
            return f"Label more cases with {self._draw(100)}: {together} {unknown}"
        wanted = (judge.worth or judge.labelled) * (1 + more.cases / judge.labelled)
        if (labels := labels_worth(wanted, judge.cases, explained_by(judge))) is None:
            few = f"If the estimates hold, settling it would take about {wanted:,.0f} cases, even with all labelled."
            return f"{few} Send the judge's scores on more cases, or label more with {self._draw(100)}: {together}"
        draw = self._draw(max(1, labels - judge.labelled))
        return f"Label more cases with {draw}: {together} If the estimates hold, that many would likely settle it."

    def _draw(self, cases: int) -> str:
        """It takes the files and identities that `run` takes."""
        files = _run_command(self.plan).removeprefix("`onrecord run").removesuffix("`")
        if self.plan.design != "preference":
            return f"`onrecord draw{files} --show COLUMN --count {cases}`"
        command = f"`onrecord draw{files} --show first=COLUMN --show second=COLUMN --count {cases}`"
        return f"{command} (or baseline= and challenger=, if each column holds one arm's answers)"

    def _enough(self, more: "Shortfall") -> str:
        primary, cases = self.plan.primary, count(more.cases, "more case")
        cases += f" in segment {primary.segment}" if primary.segment else ""
        cases += " that the metric counts" if self.plan.metrics[primary.metric].where else ""
        cases += f" ({count(more.clusters, 'more cluster')})" if more.clusters else ""
        size = f"If the estimates hold, about {cases} would likely settle it"
        if more.repeats:
            proviso = "but only if results differ mostly from run to run"
            return f"{size}; so would {more.repeats:,} times the repeats so far, {proviso}."
        return f"{size}; more repeats are unlikely to." if self.plan.is_paired else f"{size}."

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
            cosigners = overrides.cosigners(
                self.state, owner, disposition, plans, overrides.with_known_harm(trial, newest), arm
            )
        except Refused:
            return None
        command = f"`onrecord override {self._naming(arm)} --disposition {disposition} --reason TEXT`"
        signing = f", which {' and '.join(cosigners)} must cosign" if cosigners else ""
        way = f"To go ahead regardless, the owner can use {command}{signing}.{self._granting(owner, *cosigners)}"
        if refusal := trial.proposed and trial.proposed.declined:
            return f"{refusal.by} declined to cosign the last override, and entry {refusal.seq} says why. {way}"
        return way

    def _granting(self, *signers: str) -> str:
        absent = [name for name in signers if not can_sign_as_owner(self.state, self.time, name)]
        return f" An admin must first give {several(absent)} a key with the role owner." if absent else ""

    def _affect(self, run: int) -> str:
        return f"`onrecord affect {self.plan.id} {run} --reason TEXT`"

    def _naming(self, arm: str) -> str:
        """The experiment's id, and the options that name this candidate."""
        words, identity = [self.plan.id], self.stands.candidate.identity
        if arm in self.plan.challengers and len(self.plan.challengers) > 1:
            words += ["--arm", arm]
        for key in self.plan.arms[arm].per_run if arm in self.plan.arms else ():
            words += ["--identity", f"{key}={identity[key]}"] if key in identity else []
        return shlex.join(words)
