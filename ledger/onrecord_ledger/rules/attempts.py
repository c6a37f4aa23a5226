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
from onrecord_ledger.rules.budget import budget_of, next_try
from onrecord_ledger.rules.candidates import arm_of, candidate_key
from onrecord_ledger.rules.sightings import has_same_results
from onrecord_ledger.rules.trials import lapse, verdict_lapse
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import SubmitRun
from onrecord_schemas.record.events import Candidate, Try


def trials_in(plan: Plan, command: SubmitRun, trials: dict[str, Trial]) -> dict[str, Trial]:
    """The trials that a run is about. It may leave out an arm whose results are on record."""
    given = command.profile.fingerprints.keys()
    if unknown := sorted(given - plan.arms.keys()):
        raise Refused(f"the plan has no arm {unknown[0]!r}")
    adding = {
        arm: trial for arm, trial in trials.items() if trial.state == "undecided" and (trial.pool or trial.pending)
    }
    about = {arm: trial for arm, trial in trials.items() if arm in given} or adding
    absent = [arm for arm, trial in trials.items() if arm not in given and not (about and trial.used_cases)]
    if not about.keys() <= adding.keys():
        absent += [arm for arm in plan.arms if arm not in given and arm not in trials]
    if absent:
        raise Refused(f"no results were given for {', '.join(absent)}; give one file with every arm, or one for each")
    return about


def is_answered(state: State, experiment: Experiment, seq: int, trial: Trial) -> bool:
    """Whether the verdict of an earlier run on the same evidence is still the answer to it."""
    run, newest = state.need(Run, seq), trial.newest
    if run.status != "judged" or state.need(StoredBlob, run.evidence).erased:
        return True
    if lapse(experiment, newest.rests_on if newest and newest.run_seq == seq else (seq,)):
        return False
    pooled = [part.seq for part in trial.pool]
    if trial.state != "undecided":
        return trial.state == "refuted" or seq not in pooled[:-1]
    if newest and newest.run_seq == seq:
        owed_then = newest.finding.outcome == "INVALID"
        return newest.not_binding not in ("refuted", "late") and not (owed_then and experiment.affected)
    if trial.verdict and verdict_lapse(state, trial.verdict):
        return False
    # The rows that one repeat owes may well equal those that an earlier one owed.
    return seq in pooled and trial.pool[-1].validity == "valid" and trial.pool[pooled.index(seq)].validity == "valid"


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

    def goes_on(arm: str, trial: Trial) -> bool:
        """Whether the run is the trial's next planned look, or has results that were judged under another rule."""
        if (
            trial.pending
            or trial.last_try is None
            or trial.verdict is None
            or lapse(experiment, trial.verdict.rests_on)
        ):
            return False
        runs, key = (state.need(Run, seq) for seq in trial.verdict.rests_on), candidate_key(state, arms[arm])
        keys = ((run, {BASELINE: BASELINE, arm: arm_of(state, run, key) or arm}) for run in runs)
        return bool(trial.open_look) or any(
            has_same_results(version.plan, run.profile, command.profile, its) for run, its in keys
        )

    starting = [trial for arm, trial in undecided.items() if not goes_on(arm, trial)]
    if not starting:
        tries = [trial.last_try for trial in undecided.values() if trial.last_try]
        return replace(max(tries, key=lambda one: one.tenths), free=True), None
    twin = state.get(FirstResults, first_results_id(state, version, arms, command.evidence))
    if twin and not any(trial.used_cases for trial in starting) and not lapse(experiment, (twin.run_seq,)):
        return replace(state.need(Run, twin.run_seq).attempt or Try(), free=True), twin.run_seq
    return next_try(budget_of(state, experiment.id, command.line), undecided.values()), None


def first_results_id(state: State, version: PlanVersion, arms: dict[str, Candidate], evidence: str) -> str:
    return id_of([version.rule_seq, candidate_key(state, arms[BASELINE]), evidence])
