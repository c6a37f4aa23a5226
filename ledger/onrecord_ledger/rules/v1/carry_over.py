"""What an entry of rules 1 means for today's trials."""

from msgspec.structs import replace

from onrecord_ledger.projections.documents import Budget, ChallengerVerdict, PlanVersion, Run, Trial
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.budget import next_try
from onrecord_ledger.rules.trials import MAX_POOL, part_of, refuted
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Finding
from onrecord_schemas.record.events import Try
from onrecord_schemas.record.tasks import TrialState
from onrecord_schemas.steps import steps
from onrecord_schemas.views import OPENING


def attempt_for(trials: list[Trial]) -> Try:
    """For a run that is still pending when the rules are raised. The experiment's budget starts whole."""
    return replace(Try() if all(trial.open_look for trial in trials) else next_try(Budget(""), trials), free=True)


def was_aborted(plan: Plan, finding: Finding, look: int) -> bool:
    """The chain shows an abort only by a disposition that an undecided result would not have had."""
    *others, otherwise = steps(plan)
    undecided = "acquire-evidence" if look < len(plan.looks) else otherwise.disposition
    can_abort = any(step.kind == "abort" for step in others)
    return can_abort and finding.outcome == "INCONCLUSIVE" and finding.disposition != undecided


def after_verdict(state: State, trial: Trial, run: Run, arm: str, verdict: ChallengerVerdict, look: int) -> Trial:
    """A verdict that bound keeps its force, though only a pass lifts a refutation. Any other counts as bad news."""
    override, finding, earlier = trial.override, verdict.finding, trial.verdict
    if override and (override.disposition in OPENING or (verdict.binding and verdict.rests_on[0] > override.seq)):
        trial = replace(trial, override=None)
    trial = replace(trial, newest=verdict, proposed=None, pending=tuple(seq for seq in trial.pending if seq != run.seq))
    if finding.outcome == "INVALID":
        owing = trial.state == "undecided" and len(trial.pool) < MAX_POOL // 2
        return replace(trial, pool=(*trial.pool, part_of(verdict, "spoilt"))) if owing else trial
    bad_news = finding.fails or verdict.aborted
    is_older_look = earlier is not None and earlier.binding and verdict.rests_on[0] < earlier.rests_on[0]
    # Another spelling of a commit's id was another candidate then.
    is_respelt = earlier is not None and run.arms[arm] not in state.need(Run, earlier.run_seq).arms.values()
    leaves_refutation = trial.state == "refuted" and (is_respelt or not finding.passes)
    if not verdict.binding or is_older_look or leaves_refutation:
        return refuted(trial, verdict) if bad_news else trial
    kept = [part for part in trial.pool if part.validity == "valid" and trial.state == "undecided"]
    outcome: TrialState = "refuted" if bad_news else "confirmed" if finding.passes else "undecided"
    goes_on = outcome == "undecided" and look < len(state.need(PlanVersion, run.plan_seq).plan.looks)
    return replace(
        trial,
        state=outcome,
        verdict=verdict,
        refutations=(verdict,) if bad_news else (),
        pool=(*kept, part_of(verdict))[-MAX_POOL // 2 :],
        tries=trial.tries if trial.open_look else trial.tries + 1,
        last_try=Try(),
        last_try_seq=run.seq,
        open_look=look if goes_on else None,
    )
