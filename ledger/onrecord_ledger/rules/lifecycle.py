"""Superseding without editing: expiry, affected runs, withdrawal, notes and erasure."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Access, Experiment, PlanVersion, Run, StoredBlob
from onrecord_ledger.projections.state import Delete, Effect, State
from onrecord_ledger.rules.context import (
    CommandContext,
    Unchanged,
    experiment_of,
    history_topic,
    is_owner,
    live_experiment,
    require_maintainer,
    require_text,
    run_of,
    signing_owner,
)
from onrecord_ledger.rules.runs import stop_waiting_for
from onrecord_ledger.rules.text import texts_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import AttachNote, Erase, Expire, MarkAffected, Withdraw
from onrecord_schemas.record.events import EvidenceErased, EvidenceExpired, NoteAttached, PlanWithdrawn, RunAffected


def expire(state: State, context: CommandContext, command: Expire) -> EvidenceExpired:
    """A declared trigger can be pulled by a runner, such as the job that notices a new model."""
    experiment, version = experiment_of(state, command.experiment)
    require_text(command.reason)
    if command.trigger is None:
        require_maintainer(context, experiment, "expire")
    elif command.trigger not in version.plan.expires_on:
        declared = ", ".join(version.plan.expires_on) or "none"
        raise Refused(f"{command.trigger!r} is not among the plan's expires_on triggers ({declared})")
    return EvidenceExpired(context.by, is_owner(context, experiment))


def expired(state: State, record: Record, command: Expire, event: EvidenceExpired) -> Iterator[Effect]:
    experiment = replace(state.need(Experiment, command.experiment), expired_at_seq=record.seq)
    yield replace(experiment, expired_by_owner_at_seq=record.seq) if event.by_owner else experiment
    yield history_topic(command.experiment)


def mark_affected(state: State, context: CommandContext, command: MarkAffected) -> RunAffected:
    experiment, _ = experiment_of(state, command.experiment)
    require_maintainer(context, experiment, "mark a run of")
    require_text(command.reason)
    run_of(state, command.experiment, command.run)
    return RunAffected(context.by, is_owner(context, experiment))


def affected(state: State, record: Record, command: MarkAffected, event: RunAffected) -> Iterator[Effect]:
    run, experiment = state.need(Run, command.run), state.need(Experiment, command.experiment)
    by_owner = event.by_owner or experiment.affected.get(run.seq, False)
    yield replace(experiment, affected=experiment.affected | {run.seq: by_owner})
    if run.status == "failed":
        yield from stop_waiting_for(state, run)
    yield history_topic(command.experiment)


def withdraw(state: State, context: CommandContext, command: Withdraw) -> PlanWithdrawn:
    require_maintainer(context, live_experiment(state, command.experiment)[0], "withdraw")
    require_text(command.reason)
    return PlanWithdrawn(context.by)


def withdrawn(state: State, record: Record, command: Withdraw, event: PlanWithdrawn) -> Iterator[Effect]:
    yield replace(state.need(Experiment, command.experiment), withdrawn=True)
    yield history_topic(command.experiment)


def attach(state: State, context: CommandContext, command: AttachNote) -> NoteAttached:
    experiment_of(state, command.experiment)
    require_text(command.text, "some text")
    return NoteAttached(context.by)


def attached(state: State, record: Record, command: AttachNote, event: NoteAttached) -> Iterator[Effect]:
    yield history_topic(command.experiment)


def erase(state: State, context: CommandContext, command: Erase) -> EvidenceErased | Unchanged:
    """Asking again adds no entry, and lets the writer finish an erasure that was cut off."""
    require_text(command.reason)
    if command.text and command.run is None:
        raise Refused("name the run whose text is to be erased")
    blobs = _blobs_of_run(state, command, command.run) if command.run else [_case_list(state, command)]
    if command.run and command.plan:
        raise Refused("name a run or a plan's entry, and not both")
    stored = [state.need(StoredBlob, blob) for blob in blobs]
    if not (held := [one for one in stored if not one.erased]):
        return Unchanged(max(one.erased_at_seq or 0 for one in stored))
    return EvidenceErased(context.by, tuple(blob for one in held for blob in (one.id, *one.packets, *one.texts)))


def _blobs_of_run(state: State, command: Erase, seq: int) -> list[str]:
    run = run_of(state, command.experiment, seq)
    if not command.text:
        return [run.evidence]
    if not (texts := texts_of(state, run)):
        raise Refused(f"run {run.seq} kept no text")
    return sorted(texts)


def _case_list(state: State, command: Erase) -> str:
    experiment, _ = experiment_of(state, command.experiment)
    version = state.get(PlanVersion, command.plan or experiment.plan_seq)
    if version is None or version.plan.id != command.experiment:
        raise Refused(f"entry {command.plan} is not a plan of {command.experiment}")
    if version.plan.evidence.manifest_hash is None:
        raise Refused(f"{command.experiment} has no case list; name the run whose evidence is to be erased")
    return version.plan.evidence.manifest_hash


def erased(state: State, record: Record, command: Erase, event: EvidenceErased) -> Iterator[Effect]:
    owner = signing_owner(state.need(Access, record.entry.actor))
    first = state.get(StoredBlob, event.blobs[0]) or StoredBlob(event.blobs[0])
    texts = event.blobs[1:] if command.text else first.texts
    for blob in (first, *(state.need(StoredBlob, text) for text in texts)):
        yield StoredBlob(blob.id, text_of=blob.text_of, erased=True, erased_at_seq=record.seq, erased_by_owner=owner)
    yield from map(Delete, event.blobs)
    yield history_topic(command.experiment)
