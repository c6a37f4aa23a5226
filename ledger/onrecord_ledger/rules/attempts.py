"""Where a submitted run belongs: which trials it is about, whether they have answered it, and which try it is."""

from msgspec.structs import replace

from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    Experiment,
    FirstResults,
    PlanVersion,
    Run,
    StoredBlob,
    Trial,
)
from onrecord_ledger.projections.state import State
from onrecord_ledger.rules.baselines import baseline_for, has_baseline, lacks_baseline, meets_new_baseline, standing
from onrecord_ledger.rules.budget import budget_of, next_try
from onrecord_ledger.rules.candidates import arm_of, candidate_key
from onrecord_ledger.rules.sightings import has_same_profile
from onrecord_ledger.rules.stored_results import bar_to_promotion
from onrecord_ledger.rules.trials import lapse, open_order, unsettled_verdict, verdict_lapse
from onrecord_schemas.errors import Refused
from onrecord_schemas.phrases import NO_PROMOTED_RESULTS
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import SubmitRun
from onrecord_schemas.record.events import Candidate, Try


def trials_in(
    state: State, experiment: Experiment, plan: Plan, command: SubmitRun, trials: dict[str, Trial]
) -> dict[str, Trial]:
    """The trials that a run is about. It may leave out an arm whose results are on record."""
    given = command.profile.fingerprints.keys()
    if unknown := sorted(given - plan.arms.keys()):
        raise Refused(f"the plan has no arm {unknown[0]!r}")
    undecided = {arm: trial for arm, trial in trials.items() if trial.state == "undecided"}
    if undecided and plan.runs_in_batches and plan.evidence.cluster and given == {BASELINE}:
        # A baseline may come first, to give the clusters that the order is drawn from.
        return undecided
    adding = {arm: trial for arm, trial in undecided.items() if trial.pool or trial.pending}
    about = {arm: trial for arm, trial in trials.items() if arm in given} or adding
    if BASELINE not in given:
        # Rows that one rival owed may be all that kept the others from a verdict.
        about |= {arm: t for arm, t in adding.items() if any(part.validity == "incomplete" for part in t.pool[-1:])}
    absent = [arm for arm, trial in trials.items() if arm not in given and not (about and trial.used_cases)]
    if not about.keys() <= adding.keys():
        absent += [arm for arm in plan.arms if arm not in given and arm not in trials]
    if BASELINE in absent and all(has_baseline(state, experiment, plan, trial) for trial in about.values()):
        absent.remove(BASELINE)
    elif (
        not absent and BASELINE not in given and any(lacks_baseline(state, experiment, plan, t) for t in about.values())
    ):
        absent.append(BASELINE)
    if absent == [BASELINE] and not bar_to_promotion(plan):
        raise Refused(
            f"no results were given for baseline, and {plan.id} has {NO_PROMOTED_RESULTS} for this candidate; "
            "add --baseline PATH, and once a candidate has passed, `onrecord promote` it"
        )
    if absent:
        raise Refused(f"no results were given for {', '.join(absent)}; give one file with every arm, or one for each")
    return about


def is_answered(state: State, experiment: Experiment, seq: int, trial: Trial) -> bool:
    """Whether an earlier run on the same evidence is still the answer to it, so that no new one is needed."""
    run, newest = state.need(Run, seq), trial.newest
    if run.status != "judged" or state.need(StoredBlob, run.evidence).erased:
        return True
    if meets_new_baseline(state, experiment, state.need(PlanVersion, run.plan_seq).plan, trial):
        return False
    own_verdict = newest if newest and newest.run_seq == seq else None
    if lapse(experiment, own_verdict.rests_on if own_verdict else (seq,)):
        return False
    match trial.state:
        case "refuted":
            return True
        case "confirmed":
            was_undecided_then = any(part.seq == seq for part in trial.pool[:-1])
            return not was_undecided_then
    if own_verdict:
        debt_may_be_cancelled = own_verdict.finding.outcome == "INVALID" and experiment.affected
        return (
            own_verdict.not_binding not in ("refuted", "late", "pool-full", "batches-ended")
            and not debt_may_be_cancelled
        )
    # While rows are owed, those that one repeat owes may well equal those that an earlier one brought.
    is_judged_in_pool = any(part.seq == seq and part.validity == "valid" for part in trial.pool)
    verdict = unsettled_verdict(trial)
    verdict_stands = verdict is not None and not verdict_lapse(state, verdict)
    return is_judged_in_pool and verdict_stands and trial.pool[-1].validity == "valid"


def attempt_of(
    state: State,
    experiment: Experiment,
    version: PlanVersion,
    command: SubmitRun,
    arms: dict[str, Candidate],
    undecided: dict[str, Trial],
) -> tuple[Try | None, int | None]:
    """The try that a run belongs to, and another candidate's first run whose results it repeats."""
    if not undecided:
        return None, None
    if tries := [order.attempt for trial in undecided.values() if (order := open_order(version.plan, trial))]:
        return replace(max(tries, key=lambda one: one.tenths), free=True), None

    def continues_its_try(arm: str, trial: Trial) -> bool:
        """Whether the run is the trial's next planned look, or brings judged results before another rule."""
        verdict = trial.verdict
        if trial.pending or trial.last_try is None or verdict is None or lapse(experiment, verdict.rests_on):
            return False
        if trial.open_look:
            return True
        if (stored := baseline_for(state, experiment, version.plan, trial)) and stored.is_new:
            return False
        if trial.draw and trial.draw.batches[-1].seq > verdict.seq:
            # The same rows may now bring labels that did not count before.
            return False
        has_grown = any(part.verdict_seq > verdict.seq and part.validity != "spoilt" for part in trial.pool)
        runs, key = (state.need(Run, seq) for seq in verdict.rests_on), candidate_key(state, arms[arm])
        baseline = {} if stored and stored.results else {BASELINE: BASELINE}
        keys = ((run, baseline | {arm: arm_of(state, run, key) or arm}) for run in runs)
        return not has_grown and any(has_same_profile(version.plan, r.profile, command.profile, its) for r, its in keys)

    starting = [trial for arm, trial in undecided.items() if not continues_its_try(arm, trial)]
    if not starting:
        tries = [trial.last_try for trial in undecided.values() if trial.last_try]
        return replace(max(tries, key=lambda one: one.tenths), free=True), None
    twin = state.get(FirstResults, first_results_id(state, version, arms, command.evidence))
    if twin and not any(trial.used_cases for trial in starting) and not lapse(experiment, (twin.run_seq,)):
        return replace(state.need(Run, twin.run_seq).attempt or Try(), free=True), twin.run_seq
    return next_try(budget_of(state, experiment.id, command.line), undecided.values()), None


def first_results_id(state: State, version: PlanVersion, arms: dict[str, Candidate], evidence: str) -> str:
    promotion = standing(state, state.need(Experiment, version.plan.id), version.plan)
    stored = [promotion.seq, bool(promotion.results)] if promotion else []
    return id_of([version.rule_seq, candidate_key(state, arms[BASELINE]), evidence, *stored])
