"""A trial: the evidence on one candidate in one experiment (docs/record.md).

`step_for` decides what a run does to its trial, `advanced` does it, and `up_to_date` applies what has happened to the
experiment since.
"""

from typing import Literal

from msgspec.structs import replace

from onrecord_ledger.projections.documents import (
    ChallengerVerdict,
    Experiment,
    PlanVersion,
    Run,
    Trial,
    TrialRun,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.amendments import undoes
from onrecord_ledger.rules.candidates import candidate_key
from onrecord_schemas.record.commands import Finding, TrialReport
from onrecord_schemas.record.events import NEVER_BINDING, Candidate, TrialStep
from onrecord_schemas.record.tasks import TrialState, TrialTask
from onrecord_schemas.views import OPENING, UNDECIDING

# This many runs can be judged together, which keeps the cost of a further one bounded.
MAX_POOL = 50

Lapse = Literal["expired", "affected"]


def step_for(trial: TrialTask, finding: Finding, report: TrialReport) -> TrialStep:
    """What a run does to one challenger's trial. The first case that applies decides."""
    reason = trial.barred or report.clash
    bad_news = finding.fails or report.aborted
    if finding.outcome == "INVALID":
        if trial.state != "undecided" or reason:
            return TrialStep("ignored", "refuted" if trial.state == "refuted" else reason)
        return TrialStep("kept" if report.incomplete else "spoilt")
    if trial.judged and report.pooled and not report.adds:
        return TrialStep("ignored", "nothing-new")
    # Bad news counts from any run, but not a second time once it has been set aside.
    if bad_news and reason != "sent-again":
        return TrialStep("refuted", reason if reason in NEVER_BINDING else None)
    if trial.state == "refuted":
        return TrialStep("ignored", reason if reason in NEVER_BINDING else "refuted")
    if trial.state == "confirmed":
        return TrialStep("watched")
    if reason:
        return TrialStep("ignored", reason)
    if trial.open_look and report.adds and report.look <= trial.open_look:
        return TrialStep("kept", "between-looks")
    return TrialStep("judged")


def advanced(
    trial: Trial, run: Run, verdict: ChallengerVerdict, step: TrialStep, report: TrialReport, looks: int
) -> Trial:
    """The trial after a run's verdict. `looks` is the number that the plan has."""
    invalid = verdict.finding.outcome == "INVALID"
    trial = replace(trial, newest=verdict, proposed=None, pending=tuple(seq for seq in trial.pending if seq != run.seq))
    if step.effect == "spoilt":
        return replace(trial, pool=(*trial.pool, TrialRun(run.seq, "spoilt")))
    if step.effect == "kept" and invalid:
        return replace(trial, pool=(*trial.pool, TrialRun(run.seq, "incomplete"))) if report.adds else trial
    if report.pooled and report.adds and step.effect != "ignored":
        trial = _with_results(trial, run)
    if step.effect == "refuted":
        first = trial.verdict if trial.state == "refuted" else verdict
        return replace(_without_override(trial), state="refuted", verdict=first, open_look=None)
    if step.effect == "judged":
        state: TrialState = "confirmed" if verdict.finding.passes else "undecided"
        goes_on = verdict.finding.outcome == "INCONCLUSIVE" and report.look < looks
        trial = _without_override(trial) if report.adds else trial
        return replace(trial, state=state, verdict=verdict, open_look=report.look if goes_on else None)
    return trial


def _with_results(trial: Trial, run: Run) -> Trial:
    """A valid run has paid the debts that spoilt ones left."""
    pool = (*(part for part in trial.pool if part.validity != "spoilt"), TrialRun(run.seq))
    if run.attempt is None or (run.attempt.free and trial.last_try):
        return replace(trial, pool=pool)
    return replace(trial, pool=pool, tries=trial.tries + 1, last_try=run.attempt, last_try_seq=run.seq)


def _without_override(trial: Trial) -> Trial:
    """A new verdict takes the place of an override, but no run can shed the owner's veto."""
    return trial if is_vetoed(trial) else replace(trial, override=None)


def is_vetoed(trial: Trial) -> bool:
    return trial.override is not None and trial.override.disposition not in (*OPENING, *UNDECIDING)


def trial_id(state: State, experiment: str, candidate: Candidate) -> str:
    return f"{experiment}:{candidate_key(state, candidate)}"


def stored_trial(state: State, experiment: str, candidate: Candidate) -> Trial:
    id = trial_id(state, experiment, candidate)
    return state.get(Trial, id) or Trial(id)


def trial_of(state: State, experiment: Experiment, version: PlanVersion, candidate: Candidate) -> Trial:
    return up_to_date(state, experiment, version, stored_trial(state, experiment.id, candidate))


def up_to_date(state: State, experiment: Experiment, version: PlanVersion, trial: Trial) -> Trial:
    """Expiry and amendment touch every trial of an experiment at once, so each applies them when it is next read."""
    return _amended(state, version, _superseded(state, experiment, trial))


def lapse(experiment: Experiment, runs: tuple[int, ...], *, by_owner: bool = False) -> Lapse | None:
    """Why results from these runs no longer count, if they do not."""
    expired_at = experiment.expired_by_owner_at_seq if by_owner else experiment.expired_at_seq
    if expired_at and any(seq < expired_at for seq in runs):
        return "expired"
    marks = [experiment.affected[seq] for seq in runs if seq in experiment.affected]
    return "affected" if marks and (any(marks) or not by_owner) else None


def verdict_lapse(state: State, verdict: ChallengerVerdict, *, by_owner: bool = False) -> Lapse | None:
    origin = state.get(Experiment, verdict.origin) if verdict.origin else None
    if origin and verdict.rests_on[0] in origin.affected:
        return "affected"
    return lapse(state.need(Experiment, verdict.experiment), verdict.rests_on, by_owner=by_owner)


def ended(trial: Trial, *, may_resend: bool = False) -> Trial:
    """The trial without its pool."""
    sent = () if may_resend else (part.seq for part in trial.pool if part.validity != "spoilt")
    return replace(trial, pool=(), open_look=None, lapsed=(*trial.lapsed, *sent)[-MAX_POOL:])


def _superseded(state: State, experiment: Experiment, trial: Trial) -> Trial:
    # A spoilt run gave no rows, so marking it only cancels its debt.
    pool = tuple(part for part in trial.pool if part.validity != "spoilt" or not lapse(experiment, (part.seq,)))
    trial = replace(trial, pool=pool)
    if cause := lapse(experiment, tuple(part.seq for part in pool)):
        never_judged = all(part.validity != "valid" for part in pool)
        trial = ended(trial, may_resend=cause == "affected" and never_judged)
    if trial.verdict and verdict_lapse(state, trial.verdict, by_owner=trial.state == "refuted"):
        trial = replace(trial, state="undecided")
    if trial.override and verdict_lapse(state, trial.override.verdict, by_owner=is_vetoed(trial)):
        trial = replace(trial, override=None)
    return trial


def _amended(state: State, version: PlanVersion, trial: Trial) -> Trial:
    if trial.pool and trial.pool[0].seq < version.eased_seq:
        trial = ended(trial, may_resend=True)
    override, verdict = trial.override, trial.verdict
    if override and override.disposition in OPENING and override.verdict.rule_seq != version.rule_seq:
        trial = replace(trial, override=None)
    if verdict is None or verdict.rule_seq >= version.rule_seq:
        return trial
    if trial.state == "refuted":
        before = state.need(PlanVersion, verdict.plan_seq).plan
        return replace(trial, state="undecided") if undoes(before, version.plan, verdict) else trial
    # A candidate that had opened the gate gains nothing by an easier rule. A diagnostic's GO opened none.
    had_won = verdict.finding.outcome == "CONFIRMED" and not verdict_lapse(state, verdict)
    excused = version.eased_seq if had_won else trial.excused_easing_seq
    return replace(trial, state="undecided", excused_easing_seq=excused)
