"""Overrides under rules 1, which took the harm from the verdict's own challenger, and let any proposal be cosigned."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import WrittenOverride
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import overrides
from onrecord_ledger.rules.context import CommandContext
from onrecord_ledger.rules.v1.documents import status_of
from onrecord_schemas.errors import Refused
from onrecord_schemas.record.commands import Cosign, Override
from onrecord_schemas.record.events import OverrideCosigned, VerdictOverridden


def override(state: State, context: CommandContext, command: Override) -> VerdictOverridden:
    version, cited, run, arm = overrides.cited_by(state, context, command)
    status = status_of(state, run.experiment, run.arms[arm])
    overrides.require_current(state, context.time, version, status.newest, status.pending, cited.seq)
    plans = overrides.safeguarding_plans(state, version, status.plan_seqs)
    awaiting = overrides.cosigners(state, context.by, command.disposition, plans, cited, arm)
    return VerdictOverridden(context.by, run.arms[arm], awaiting)


def cosign(state: State, context: CommandContext, command: Cosign) -> OverrideCosigned:
    _, version, written = overrides.proposal_for(state, context, command)
    status = status_of(state, written.experiment, written.candidate)
    overrides.require_current(state, context.time, version, status.newest, status.pending, written.verdict.seq)
    if status.proposed != written:
        raise Refused("a later override has superseded that one")
    return OverrideCosigned(context.by, tuple(name for name in written.awaiting if name != context.by))


def overridden(state: State, record: Record, command: Override, event: VerdictOverridden) -> Iterator[Effect]:
    return _signed(state, overrides.written_override(state, record, command, event))


def cosigned(state: State, record: Record, command: Cosign, event: OverrideCosigned) -> Iterator[Effect]:
    return _signed(state, overrides.with_cosignature(state, record, command, event))


def _signed(state: State, written: WrittenOverride) -> Iterator[Effect]:
    status = status_of(state, written.experiment, written.candidate)
    yield replace(status, proposed=written) if written.awaiting else replace(status, override=written, proposed=None)
    yield from overrides.signed(state, written)
