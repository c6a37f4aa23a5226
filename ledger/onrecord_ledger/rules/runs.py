"""Requesting a run, and recording that a worker could not judge it."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    Experiment,
    FirstSubmission,
    HandledPublication,
    PlanVersion,
    Run,
    Sighting,
    Trial,
)
from onrecord_ledger.projections.state import Effect, Queue, State
from onrecord_ledger.rules import predictions
from onrecord_ledger.rules.attempts import attempt_of, is_answered, trials_in
from onrecord_ledger.rules.baselines import require_promoted_identity
from onrecord_ledger.rules.budget import budget_of, with_waiting, without_pending
from onrecord_ledger.rules.candidates import candidates, checked_identity, remember_spellings
from onrecord_ledger.rules.comparisons import newly_used, remember_comparisons
from onrecord_ledger.rules.context import CommandContext, Unchanged, history_topic, live_experiment, run_of
from onrecord_ledger.rules.draws import draws_for, require_scores
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.rules.listing import new_identities
from onrecord_ledger.rules.publications import publication_id, runner_of
from onrecord_ledger.rules.sightings import marks_of
from onrecord_ledger.rules.tasks import (
    against,
    never_binding,
)
from onrecord_ledger.rules.text import require_own_text, stored_by
from onrecord_ledger.rules.trials import open_order, stored_trial, trial_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import BASELINE, Plan
from onrecord_schemas.record.commands import FailRun, RetryRun, SubmitRun
from onrecord_schemas.record.events import Candidate, RunFailed, RunRepeated, RunRequested, RunRetried


def submit(state: State, context: CommandContext, command: SubmitRun) -> RunRequested | RunRepeated | Unchanged:
    if isinstance(by := runner_of(state, context, command), Unchanged):
        return by
    experiment, version = current_plan(state, command)
    plan = version.plan
    require_own_text(state, plan, command)
    declared = candidates(plan, {arm: checked_identity(state, values) for arm, values in command.identity.items()})
    trials = {arm: trial_of(state, experiment, version, declared[arm]) for arm in plan.challengers}
    if len({trial.id for trial in trials.values()}) < len(trials):
        raise Refused("two challengers have the same name and identity, so they could not be told apart")
    trials = trials_in(
        state,
        experiment,
        plan,
        command,
        {arm: against(state, trial, declared[BASELINE]) for arm, trial in trials.items()},
    )
    require_line(plan, command.line, trials.values())
    for trial in trials.values():
        require_promoted_identity(state, experiment, plan, trial, declared[BASELINE])
    arms = {key: arm for key, arm in declared.items() if key in trials or key not in plan.challengers}
    first = state.get(FirstSubmission, submission_id(version, command, arms))
    if first and all(is_answered(state, experiment, first.run_seq, trial) for trial in trials.values()):
        return repeated(experiment, command, by, first.run_seq, arms)
    require_newer_logs(plan, version.eased_time, command)
    require_scores(plan, command, trials.values())
    try:
        require_clearance(state, plan, context.time)
    except Refused:
        # What the run says of a settled trial may be bad news, which is never turned away.
        if not (trials := {arm: trial for arm, trial in trials.items() if trial.state != "undecided"}):
            raise
        arms = {key: arm for key, arm in arms.items() if key in trials or key not in plan.challengers}
    undecided = {arm: t for arm, t in trials.items() if t.state == "undecided" and not never_binding(plan, arm)}
    return RunRequested(by, arms, *attempt_of(state, experiment, version, command, arms, undecided))


def require_line(plan: Plan, line: str | None, trials: Iterable[Trial]) -> None:
    if line is not None and not plan.is_standing:
        raise Refused(f"only a standing plan has lines of work, and {plan.id} has no per_run identity")
    for order in filter(None, (open_order(plan, trial) for trial in trials)):
        if line not in (None, order.line):
            paid = f"on line {order.line}" if order.line else "with no line"
            raise Refused(f"entry {order.seq} drew this candidate's order {paid}, so its batches cannot go on {line}")


def _as_batch(state: State, experiment: Experiment, version: PlanVersion, run: Run) -> Run:
    """The run with the seeds of its trials' open orders, and on the line that paid for them."""
    if not (experiment.has_ordered and run.attempt):
        return run
    trials = {arm: trial_of(state, experiment, version, run.arms[arm]) for arm in run.challengers}
    orders = {
        arm: order
        for arm, trial in trials.items()
        if (order := open_order(version.plan, against(state, trial, run.arms[BASELINE])))
    }
    line = next((order.line for order in orders.values()), run.line)
    return replace(run, seeds={arm: order.seed for arm, order in orders.items()}, line=line)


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
        experiment = predictions.after_run(state, experiment, run, command)
        run = _as_batch(state, experiment, version, run)
        yield (run := replace(run, draws=draws_for(state, run)))
        yield FirstSubmission(submission_id(version, command, event.arms), run.seq)
        yield from stored_by(state, run)
        yield from _sightings(state, run)
        yield from _wait(state, version.plan, run)
        yield from remember_spellings(state, run.arms.values())
        yield from new_identities(state, experiment, version.plan, run)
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
        text=command.text,
    )


def _sightings(state: State, run: Run) -> Iterator[Effect]:
    marks = [mark for key in run.arms for mark in marks_of(run, key)]
    state.load(Sighting, marks)
    yield from (Sighting(mark, run.seq) for mark in marks if state.get(Sighting, mark) is None)


def _wait(state: State, plan: Plan, run: Run) -> Iterator[Effect]:
    """From now on the run's cases count as used, and the run as a failed try until its verdict."""
    for arm in run.challengers:
        trial = stored_trial(state, run.experiment, run.arms[arm])
        if added := newly_used(state, trial.id, trial.used_cases, run, arm):
            yield added
            trial = replace(trial, used_cases=added.id)
        plan_seqs = tuple(sorted({*trial.plan_seqs, run.plan_seq}))
        yield replace(trial, pending=(*trial.pending, run.seq), plan_seqs=plan_seqs)
    yield from remember_comparisons(state, plan, run)
    if run.attempt:
        yield with_waiting(budget_of(state, run.experiment, run.line), run.seq, run.attempt)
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
        yield from stop_waiting_for(state, run)
    yield Queue(command.run, waiting=isinstance(command, RetryRun))
    yield history_topic(command.experiment)


def stop_waiting_for(state: State, run: Run) -> Iterator[Effect]:
    """Nothing waits any longer for a failed run that is marked as affected."""
    for arm in run.challengers:
        trial = stored_trial(state, run.experiment, run.arms[arm])
        yield replace(trial, pending=tuple(seq for seq in trial.pending if seq != run.seq))
    yield without_pending(state, run)
