"""Runs under rules 1."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Experiment, FirstSubmission, Run
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import lifecycle, runs
from onrecord_ledger.rules.candidates import candidates
from onrecord_ledger.rules.context import CommandContext, Unchanged, experiment_of
from onrecord_ledger.rules.publications import runner_of
from onrecord_ledger.rules.trials import stored_trial
from onrecord_ledger.rules.v1.carry_over import attempt_for
from onrecord_ledger.rules.v1.documents import CandidateStatus, status_of
from onrecord_ledger.rules.v1.gate import clearance
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import FailRun, MarkAffected, RetryRun, SubmitRun
from onrecord_schemas.record.events import RunAffected, RunFailed, RunRepeated, RunRequested, RunRetried


def submit(state: State, context: CommandContext, command: SubmitRun) -> RunRequested | RunRepeated | Unchanged:
    if isinstance(by := runner_of(state, context, command), Unchanged):
        return by
    experiment, version = runs.current_plan(state, command)
    arms = candidates(version.plan, command.identity)
    if first := state.get(FirstSubmission, runs.submission_id(version, command, arms)):
        return runs.repeated(experiment, command, by, first.run_seq, arms)
    if set(command.profile.fingerprints) != set(arms):
        raise Refused(f"the evidence must hold the plan's arms: {', '.join(arms)}")
    runs.require_newer_logs(version.plan, version.rule_time, command)
    for required in version.plan.requires:
        if not clearance(state, required, context.time).open:
            raise Refused(f"{experiment.id} waits until {required} says go, or its owner overrides it")
    return RunRequested(by, arms)


def requested(state: State, record: Record, command: SubmitRun, event: RunRequested | RunRepeated) -> Iterator[Effect]:
    if isinstance(event, RunRequested):
        run = runs.new_run(experiment_of(state, command.experiment)[1], record.seq, command, event)
        yield from statuses_of(state, run, waiting=True).values()
        trials = [stored_trial(state, run.experiment, run.arms[arm]) for arm in run.challengers]
        event = replace(event, attempt=attempt_for(trials))
    yield from runs.requested(state, record, command, event)


def statuses_of(state: State, run: Run, *, waiting: bool) -> dict[str, CandidateStatus]:
    """Each challenger's status, with this run waiting for its verdict or no longer so."""
    statuses = {}
    for key in run.challengers:
        status = status_of(state, run.experiment, run.arms[key])
        pending = (*(seq for seq in status.pending if seq != run.seq), *([run.seq] if waiting else []))
        statuses[key] = replace(status, pending=pending, plan_seqs=tuple(sorted({*status.plan_seqs, run.plan_seq})))
    return statuses


def failed_or_retried(
    state: State, record: Record, command: FailRun | RetryRun, event: RunFailed | RunRetried
) -> Iterator[Effect]:
    run = state.need(Run, command.run)
    yield from statuses_of(state, run, waiting=run.seq not in state.need(Experiment, run.experiment).affected).values()
    yield from runs.failed_or_retried(state, record, command, event)


def affected(state: State, record: Record, command: MarkAffected, event: RunAffected) -> Iterator[Effect]:
    if (run := state.need(Run, command.run)).status == "failed":
        yield from statuses_of(state, run, waiting=False).values()
    yield from lifecycle.affected(state, record, command, replace(event, by_owner=True))
