"""Requesting a run, and recording that a worker could not judge it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import id_of
from onrecord_ledger.projections.documents import (
    CandidateStatus,
    Experiment,
    FirstSubmission,
    HandledPublication,
    LedgerInfo,
    PlanVersion,
    Run,
    Sighting,
    StoredBlob,
)
from onrecord_ledger.projections.state import Effect, Queue, State
from onrecord_ledger.rules.context import (
    CommandContext,
    Unchanged,
    access_of,
    history_topic,
    live_experiment,
    require_role,
    run_of,
    status_of,
)
from onrecord_ledger.rules.gate import clearance
from onrecord_ledger.rules.sightings import marks_of
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.plan import Identity, Plan
from onrecord_schemas.record.commands import FailRun, RetryRun, Signed, SubmitRun, read_publication
from onrecord_schemas.record.events import Candidate, RunFailed, RunRepeated, RunRequested, RunRetried


def submit(state: State, context: CommandContext, command: SubmitRun) -> RunRequested | RunRepeated | Unchanged:
    require_role(context.access, ("worker",) if command.publication else ("runner",))
    by = context.by
    if command.publication:
        by = _publisher(state, context, command, command.publication)
        if handled := state.get(HandledPublication, publication_id(command.publication)):
            return Unchanged(handled.seq)
    experiment, version = live_experiment(state, command.experiment)
    if command.plan_hash != version.plan_hash:
        raise Refused(f"{experiment.id} was amended while the results were being read; send them again")
    arms = candidates(version.plan, command.identity)
    if earlier := state.get(FirstSubmission, _submission_id(version, command, arms)):
        current = all(experiment.candidates[key] == arms[key] for key in version.plan.challengers)
        return Unchanged(earlier.run_seq) if current and not command.publication else RunRepeated(by, earlier.run_seq)
    if set(command.profile.fingerprints) != set(arms):
        raise Refused(f"the evidence must hold the plan's arms: {', '.join(arms)}")
    _require_newer_logs(version, command)
    require_clearance(state, version.plan, context.time)
    return RunRequested(by, arms)


def require_clearance(state: State, plan: Plan, time: datetime) -> None:
    for required in plan.requires:
        if state.get(Experiment, required) is None:
            raise Refused(f"{plan.id} requires {required}, which is not on record")
        if not (ruling := clearance(state, required, time)).open:
            raise Refused(f"{plan.id} waits until {required} says go, or its owner overrides it. {ruling.reason}")


def candidates(plan: Plan, given: dict[str, Identity]) -> dict[str, Candidate]:
    """Each arm's name and whole identity. Only the keys that the plan leaves open can make a new candidate."""
    if unknown := sorted(given.keys() - plan.arms.keys()):
        raise Refused(f"the plan has no arm {unknown[0]!r}")
    arms = {}
    for key, arm in sorted(plan.arms.items()):
        values = given.get(key, {})
        if extra := sorted(values.keys() - set(arm.per_run)):
            raise Refused(f"identity {extra[0]!r} is not in arms.{key}.per_run, so a run cannot set it")
        if absent := [name for name in arm.per_run if name not in values]:
            option = "--identity " if key == "challenger" else f"--arm-identity {key}."
            raise Refused(f"arms.{key}.per_run needs a value for each run: add {option}{absent[0]}=VALUE")
        arms[key] = Candidate(arm.name, dict(sorted((arm.identity | values).items())))
    return arms


def _require_newer_logs(version: PlanVersion, command: SubmitRun) -> None:
    # Logs record whole seconds.
    registered = version.rule_time.replace(microsecond=0)
    for source in command.sources:
        arm = version.plan.arms.get(source.arm or "")
        if arm and not arm.preexisting and source.created and source.created < registered:
            raise Refused(
                f"{source.name} was written at {source.created:%Y-%m-%d %H:%M:%S %Z}, before the rule was registered "
                f"({registered:%Y-%m-%d %H:%M:%S %Z}); run it again, or declare arms.{source.arm}.preexisting = true"
            )


def publication_id(signed: Signed) -> str:
    return f"{signed.actor}:{read_publication(signed).key}"


def _publisher(state: State, context: CommandContext, command: SubmitRun, signed: Signed) -> str:
    access = access_of(state, signed.actor, context.time)
    require_role(access, ("runner",))
    publication = read_publication(signed)
    if (publication.ledger, publication.experiment) != (state.need(LedgerInfo, "").ledger, command.experiment):
        raise NotAuthorized("the publication was signed for another ledger or experiment")
    files = {(file.digest, file.arm) for file in publication.files}
    same_files = {file.digest for file in publication.files} == {source.digest for source in command.sources}
    same_arms = all({(s.digest, s.arm), (s.digest, None)} & files for s in command.sources)
    same_identity = all(
        publication.identity.get(arm, {}).get(name) == value
        for arm, identity in command.identity.items()
        for name, value in identity.items()
    )
    if not (same_files and same_arms and same_identity):
        raise NotAuthorized("the run holds other files or identities than the publisher signed")
    return access.name


def _submission_id(version: PlanVersion, command: SubmitRun, arms: dict[str, Candidate]) -> str:
    return id_of([version.rule_seq, version.plan_hash, command.evidence, arms])


def _published(record: Record, command: SubmitRun) -> Iterator[Effect]:
    if command.publication:
        yield HandledPublication(publication_id(command.publication), record.seq)


def requested(state: State, record: Record, command: SubmitRun, event: RunRequested | RunRepeated) -> Iterator[Effect]:
    experiment = state.need(Experiment, command.experiment)
    version = state.need(PlanVersion, experiment.plan_seq)
    if isinstance(event, RunRepeated):
        run = state.need(Run, event.run)
    else:
        files = {key: tuple(s.digest for s in command.sources if s.arm == key and s.digest) for key in event.arms}
        run = Run(
            str(record.seq), experiment.id, experiment.plan_seq, command.evidence, command.profile, event.arms, files
        )
        experiment = replace(experiment, runs=experiment.runs + 1)
        yield run
        yield FirstSubmission(_submission_id(version, command, event.arms), record.seq)
        yield replace(state.get(StoredBlob, run.evidence) or StoredBlob(run.evidence), erased=False)
        marks = [mark for key in event.arms for mark in marks_of(run, key)]
        state.load(Sighting, marks)
        yield from (Sighting(mark, record.seq) for mark in marks if state.get(Sighting, mark) is None)
        yield from statuses_of(state, run, waiting=True).values()
        yield Queue(record.seq, waiting=True)
    current = {key: run.arms[key] for key in version.plan.challengers}
    yield replace(experiment, candidates=current, arm=run.selected_arm, last_run_seq=run.seq)
    yield from _published(record, command)
    yield history_topic(experiment.id)


def statuses_of(state: State, run: Run, *, waiting: bool) -> dict[str, CandidateStatus]:
    """Each challenger's status, with this run waiting for its verdict or no longer so."""
    statuses = {}
    for key in state.need(PlanVersion, run.plan_seq).plan.challengers:
        status = status_of(state, run.experiment, run.arms[key])
        pending = (*(seq for seq in status.pending if seq != run.seq), *([run.seq] if waiting else []))
        statuses[key] = replace(status, pending=pending, plan_seqs=tuple(sorted({*status.plan_seqs, run.plan_seq})))
    return statuses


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
    run = state.need(Run, command.run)
    yield replace(run, failure=command.cause if isinstance(command, FailRun) else None)
    # A run that no worker could judge may still hold a breach, so its candidate's gate goes on waiting for it.
    yield from statuses_of(state, run, waiting=not run.affected).values()
    yield Queue(command.run, waiting=isinstance(command, RetryRun))
    yield history_topic(run.experiment)
