"""What a worker must do with a run: which earlier results to add to it, and which to compare it with."""

from onrecord_ledger.projections.documents import Experiment, PlanVersion, Run, StoredBlob, Trial
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.candidates import arm_of, candidate_key
from onrecord_ledger.rules.comparisons import comparisons_for
from onrecord_ledger.rules.sightings import seen_before_the_rule, set_aside_before
from onrecord_ledger.rules.trials import MAX_POOL, ended, lapse, stored_trial, up_to_date
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.events import Candidate, NotBinding
from onrecord_schemas.record.tasks import PooledRun, TrialTask, Validity


def runs_ahead(state: State, run: Run) -> list[int]:
    """The earlier runs of its trials that wait for a worker. They are judged first."""
    trials = (stored_trial(state, run.experiment, run.arms[arm]) for arm in run.challengers)
    earlier = sorted({seq for trial in trials for seq in trial.pending if seq < run.seq})
    state.load(Run, earlier)
    return [seq for seq in earlier if state.need(Run, seq).status == "pending"]


def tasks_for(state: State, run: Run) -> dict[str, TrialTask]:
    return {arm: _task(state, run, arm) for arm in run.challengers}


def never_binding(plan: Plan, arm: str) -> NotBinding | None:
    if plan.kind in ("screening", "exploratory"):
        return "screening" if plan.kind == "screening" else "exploratory"
    return "retrospective" if plan.arms[arm].preexisting else None


def trial_before(state: State, run: Run, arm: str) -> Trial:
    """The challenger's trial as this run meets it."""
    experiment, trial = state.need(Experiment, run.experiment), stored_trial(state, run.experiment, run.arms[arm])
    version = state.need(PlanVersion, max(run.plan_seq, trial.newest.plan_seq if trial.newest else 0))
    return against(state, up_to_date(state, experiment, version, trial), run.arms[BASELINE])


def against(state: State, trial: Trial, baseline: Candidate) -> Trial:
    """Erasure ends a pool, and results against another baseline start one of their own."""
    if trial.state != "undecided" or not trial.pool:
        return trial
    state.load(Run, [part.seq for part in trial.pool])
    runs = [state.need(Run, part.seq) for part in trial.pool]
    state.load(StoredBlob, [run.evidence for run in runs])
    if any((state.need(StoredBlob, run.evidence).erased_at_seq or 0) > run.seq for run in runs):
        return ended(trial)
    same_baseline = candidate_key(state, runs[0].arms[BASELINE]) == candidate_key(state, baseline)
    return trial if same_baseline else ended(trial, may_resend=True)


def pooled_run(state: State, run: Run, seq: int, validity: Validity = "valid") -> PooledRun:
    """An earlier run, with the keys under which it holds this run's arms."""
    earlier = state.need(Run, seq)
    arms = {key: key for key, candidate in run.arms.items() if key == BASELINE or earlier.arms.get(key) == candidate}
    for key in set(run.challengers) - arms.keys():
        if found := arm_of(state, earlier, candidate_key(state, run.arms[key])):
            arms[key] = found
    return PooledRun(seq, earlier.evidence, arms, validity)


def _task(state: State, run: Run, arm: str) -> TrialTask:
    experiment, version = state.need(Experiment, run.experiment), state.need(PlanVersion, run.plan_seq)
    trial = trial_before(state, run, arm)
    barred = never_binding(version.plan, arm)
    if trial.state != "undecided":
        return TrialTask(trial.state, barred)
    comparisons = [] if barred else list(comparisons_for(state, version, run, arm, trial))
    settled = [one.clash for one in comparisons if one.evidence is None]
    if barred := barred or _barred(state, experiment, version, run, arm, trial) or next(iter(settled), None):
        return TrialTask(trial.state, barred)
    verdict, pooled = trial.verdict, {part.seq for part in trial.pool}
    judged = verdict is not None and verdict.rule_seq == version.rule_seq and pooled.issuperset(verdict.rests_on)
    pool = tuple(pooled_run(state, run, part.seq, part.validity) for part in trial.pool)
    return TrialTask(trial.state, None, judged, trial.open_look, pool, tuple(comparisons))


def _barred(
    state: State, experiment: Experiment, version: PlanVersion, run: Run, arm: str, trial: Trial
) -> NotBinding | None:
    overtaken = trial.newest is not None and trial.newest.run_seq > run.seq
    if run.attempt is None or overtaken or lapse(experiment, (run.seq,)):
        return "late"
    if seen_before_the_rule(state, version, run, arm):
        return "seen"
    # A candidate that had passed may bring its watches under a new rule, unless they have lapsed.
    earlier = set_aside_before(state, version.plan, run, arm, trial)
    if earlier and (trial.excused_easing_seq != version.eased_seq or lapse(experiment, earlier)):
        return "sent-again"
    return "pool-full" if len(trial.pool) >= MAX_POOL else None
