"""Requesting a run, and recording that a worker could not judge it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    ComparedRun,
    Comparisons,
    Experiment,
    FirstResults,
    FirstSubmission,
    HandledPublication,
    PlanVersion,
    Run,
    Sighting,
    StoredBlob,
    Trial,
)
from onrecord_ledger.projections.state import Effect, Queue, State
from onrecord_ledger.rules.budget import budget_of, next_try, without_pending
from onrecord_ledger.rules.candidates import arm_of, candidate_key, candidates, checked_identity, remember_spellings
from onrecord_ledger.rules.context import CommandContext, Unchanged, history_topic, live_experiment, run_of
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.rules.publications import publication_id, runner_of
from onrecord_ledger.rules.sightings import has_same_results, marks_of
from onrecord_ledger.rules.tasks import (
    RECENT_RANDOMIZED,
    RECENT_RANDOMIZED_RUNS,
    against,
    comparison_ids,
    never_binding,
)
from onrecord_ledger.rules.trials import lapse, stored_trial, trial_of, verdict_lapse
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import FailRun, RetryRun, SubmitRun
from onrecord_schemas.record.events import Candidate, RunFailed, RunRepeated, RunRequested, RunRetried, Try


def submit(state: State, context: CommandContext, command: SubmitRun) -> RunRequested | RunRepeated | Unchanged:
    if isinstance(by := runner_of(state, context, command), Unchanged):
        return by
    experiment, version = current_plan(state, command)
    plan = version.plan
    if command.line is not None and not plan.is_standing:
        raise Refused(f"only a standing plan has lines of work, and {plan.id} has no per_run identity")
    declared = candidates(plan, {arm: checked_identity(state, values) for arm, values in command.identity.items()})
    trials = {arm: trial_of(state, experiment, version, declared[arm]) for arm in plan.challengers}
    if len({trial.id for trial in trials.values()}) < len(trials):
        raise Refused("two challengers have the same name and identity, so they could not be told apart")
    trials = _trials_in(
        plan, command, {arm: against(state, trial, declared[BASELINE]) for arm, trial in trials.items()}
    )
    arms = {key: arm for key, arm in declared.items() if key in trials or key not in plan.challengers}
    first = state.get(FirstSubmission, submission_id(version, command, arms))
    if first and all(_is_answered(state, experiment, first.run_seq, trial) for trial in trials.values()):
        return repeated(experiment, command, by, first.run_seq, arms)
    require_newer_logs(plan, version.eased_time, command)
    require_clearance(state, plan, context.time)
    undecided = {arm: t for arm, t in trials.items() if t.state == "undecided" and not never_binding(plan, arm)}
    return RunRequested(by, arms, *_attempt(state, experiment, version, command, arms, undecided))


def current_plan(state: State, command: SubmitRun) -> tuple[Experiment, PlanVersion]:
    experiment, version = live_experiment(state, command.experiment)
    if command.plan_hash != version.plan_hash:
        raise Refused(f"{experiment.id} was amended while the results were being read; send them again")
    return experiment, version


def repeated(
    experiment: Experiment, command: SubmitRun, by: str, run: int, arms: dict[str, Candidate]
) -> RunRepeated | Unchanged:
    is_current = all(arms.get(key, candidate) == candidate for key, candidate in experiment.candidates.items())
    return Unchanged(run) if is_current and not command.publication else RunRepeated(by, run)


def _trials_in(plan: Plan, command: SubmitRun, trials: dict[str, Trial]) -> dict[str, Trial]:
    """The trials that a run is about. It may leave out an arm whose results are on record."""
    given = command.profile.fingerprints.keys()
    if unknown := sorted(given - plan.arms.keys()):
        raise Refused(f"the plan has no arm {unknown[0]!r}")
    adding = {
        arm: trial for arm, trial in trials.items() if trial.state == "undecided" and (trial.pool or trial.pending)
    }
    about = {arm: trial for arm, trial in trials.items() if arm in given} or adding
    absent = [arm for arm, trial in trials.items() if arm not in given and not (about and trial.case_sets)]
    if not about.keys() <= adding.keys():
        absent += [arm for arm in plan.arms if arm not in given and arm not in trials]
    if absent:
        raise Refused(f"no results were given for {', '.join(absent)}; give one file with every arm, or one for each")
    return about


def _is_answered(state: State, experiment: Experiment, seq: int, trial: Trial) -> bool:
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


def _attempt(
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
    if twin and not any(trial.case_sets for trial in starting) and not lapse(experiment, (twin.run_seq,)):
        return replace(state.need(Run, twin.run_seq).attempt or Try(), free=True), twin.run_seq
    return next_try(budget_of(state, experiment.id, command.line), undecided.values()), None


def first_results_id(state: State, version: PlanVersion, arms: dict[str, Candidate], evidence: str) -> str:
    return id_of([version.rule_seq, candidate_key(state, arms[BASELINE]), evidence])


def submission_id(version: PlanVersion, command: SubmitRun, arms: dict[str, Candidate]) -> str:
    return id_of([version.rule_seq, version.plan_hash, command.evidence, arms])


def require_newer_logs(plan: Plan, rule_time: datetime, command: SubmitRun) -> None:
    # Logs record whole seconds.
    registered = rule_time.replace(microsecond=0)
    for source in command.sources:
        arm = plan.arms.get(source.arm or "")
        if arm and not arm.preexisting and source.created and source.created < registered:
            raise Refused(
                f"{source.name} was written at {source.created:%Y-%m-%d %H:%M:%S %Z}, before the rule was registered "
                f"({registered:%Y-%m-%d %H:%M:%S %Z}); run it again, or declare arms.{source.arm}.preexisting = true"
            )


def require_clearance(state: State, plan: Plan, time: datetime) -> None:
    for required in plan.requires:
        if state.get(Experiment, required) is None:
            raise Refused(f"{plan.id} requires {required}, which is not on record")
        if not (ruling := clearance(state, required, time)).open:
            raise Refused(f"{plan.id} waits until {required} says go, or its owner overrides it. {ruling.reason}")


def requested(state: State, record: Record, command: SubmitRun, event: RunRequested | RunRepeated) -> Iterator[Effect]:
    experiment = state.need(Experiment, command.experiment)
    version = state.need(PlanVersion, experiment.plan_seq)
    if isinstance(event, RunRepeated):
        run = state.need(Run, event.run)
    else:
        run, experiment = new_run(version, record.seq, command, event), replace(experiment, runs=experiment.runs + 1)
        yield run
        yield FirstSubmission(submission_id(version, command, event.arms), run.seq)
        yield replace(state.get(StoredBlob, run.evidence) or StoredBlob(run.evidence), erased=False)
        yield from _sightings(state, run)
        yield from _wait(state, version.plan, run)
        yield from remember_spellings(state, run.arms.values())
    current = experiment.candidates | {key: run.arms[key] for key in run.challengers}
    yield replace(experiment, candidates=current, arm=run.selected_arm, last_run_seq=run.seq)
    if command.publication:
        yield HandledPublication(publication_id(command.publication), record.seq)
    yield history_topic(experiment.id)


def new_run(version: PlanVersion, seq: int, command: SubmitRun, event: RunRequested) -> Run:
    challengers = tuple(key for key in version.plan.challengers if key in event.arms)
    return Run(
        str(seq),
        command.experiment,
        int(version.id),
        command.evidence,
        command.profile,
        event.arms,
        challengers,
        selected_arm=challengers[0],
        files={key: tuple(s.digest for s in command.sources if s.arm == key and s.digest) for key in event.arms},
        line=command.line,
        attempt=event.attempt,
        same_results_as=event.same_results_as,
    )


def _sightings(state: State, run: Run) -> Iterator[Effect]:
    marks = [mark for key in run.arms for mark in marks_of(run, key)]
    state.load(Sighting, marks)
    yield from (Sighting(mark, run.seq) for mark in marks if state.get(Sighting, mark) is None)


def _wait(state: State, plan: Plan, run: Run) -> Iterator[Effect]:
    """From now on the run's cases count as used, and the run as a failed try until its verdict."""
    cases = f"{run.profile.cases}:{run.profile.baseline_count}"
    for arm in run.challengers:
        trial = stored_trial(state, run.experiment, run.arms[arm])
        plan_seqs, case_sets = tuple(sorted({*trial.plan_seqs, run.plan_seq})), {cases: run.seq} | trial.case_sets
        yield replace(trial, pending=(*trial.pending, run.seq), plan_seqs=plan_seqs, case_sets=case_sets)
        for id in comparison_ids(state, plan, run, arm):
            known = (state.get(Comparisons, id) or Comparisons(id)).runs
            if not any((one.experiment, one.cases) == (run.experiment, cases) for one in known):
                runs = (*known, ComparedRun(run.seq, run.experiment, cases, arm))
                yield Comparisons(id, runs[-RECENT_RANDOMIZED_RUNS:] if id == RECENT_RANDOMIZED else runs)
    if run.attempt and not run.attempt.free:
        budget = budget_of(state, run.experiment, run.line)
        yield replace(budget, pending=(*budget.pending, run.seq))
    yield Queue(run.seq, waiting=True)


def fail(state: State, context: CommandContext, command: FailRun) -> RunFailed | Unchanged:
    run = run_of(state, command.experiment, command.run)
    if run.status != "pending":
        return Unchanged(run.verdict_seq or command.run)
    return RunFailed(context.by)


def retry(state: State, context: CommandContext, command: RetryRun) -> RunRetried | Unchanged:
    run = run_of(state, command.experiment, command.run)
    if run.status == "judged":
        raise Refused(f"run {command.run} already has its verdict")
    return Unchanged(command.run) if run.status == "pending" else RunRetried(context.by)


def failed_or_retried(
    state: State, record: Record, command: FailRun | RetryRun, event: RunFailed | RunRetried
) -> Iterator[Effect]:
    """A run that no worker could judge may still hold a breach, so it stays pending in its trials."""
    run = state.need(Run, command.run)
    yield replace(run, failure=command.cause if isinstance(command, FailRun) else None)
    if isinstance(command, FailRun) and run.seq in state.need(Experiment, run.experiment).affected:
        yield from set_aside(state, run)
    yield Queue(command.run, waiting=isinstance(command, RetryRun))
    yield history_topic(command.experiment)


def set_aside(state: State, run: Run) -> Iterator[Effect]:
    """Nothing waits any longer for a failed run that is marked as affected."""
    for arm in run.challengers:
        trial = stored_trial(state, run.experiment, run.arms[arm])
        yield replace(trial, pending=tuple(seq for seq in trial.pending if seq != run.seq))
    yield without_pending(state, run)
