"""Overrides: an owner's written decision beside the computed one, with any cosigners that the plan demands."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    CandidateStatus,
    ChallengerVerdict,
    Experiment,
    PlanVersion,
    Run,
    Sighting,
    WrittenOverride,
)
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.context import (
    CommandContext,
    history_topic,
    live_experiment,
    require_text,
    status_of,
)
from onrecord_ledger.rules.gate import lapse, past_expiry
from onrecord_ledger.rules.sightings import telling_marks
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Cosign, Override
from onrecord_schemas.record.events import OverrideCosigned, VerdictOverridden
from onrecord_schemas.views import OPENING

_UNDECIDED: tuple[Disposition, ...] = ("acquire-evidence", "rerun")
_AGAINST: tuple[Disposition, ...] = ("retain-baseline", "reject-challenger", "reduce-scope", "revise", *_UNDECIDED)
_BY_KIND: dict[str, tuple[Disposition, ...]] = {
    "confirmatory": ("adopt-challenger", *_AGAINST),
    "diagnostic": ("go", "re-scope", "drop", *_UNDECIDED),
}


def allowed_dispositions(plan: Plan) -> tuple[Disposition, ...]:
    possible = _BY_KIND.get(plan.kind, _AGAINST)
    return tuple(item for item in possible if not plan.dispositions or item in plan.dispositions)


def override(state: State, context: CommandContext, command: Override) -> VerdictOverridden:
    experiment, version = live_experiment(state, command.experiment)
    if context.by != experiment.owner:
        raise NotAuthorized(
            f"only the owner of {experiment.id} ({experiment.owner}) may override; you are {context.by}"
        )
    require_text(command.reason)
    cited = state.get(ChallengerVerdict, command.verdict)
    if cited is None or cited.experiment != experiment.id:
        raise NotFound(f"{experiment.id} has no verdict {command.verdict}")
    run = state.need(Run, cited.run_seq)
    arm = command.arm or run.selected_arm
    if arm not in state.need(PlanVersion, run.plan_seq).plan.challengers:
        raise Refused(f"{arm!r} is not a challenger in that verdict")
    status = status_of(state, experiment.id, run.arms[arm])
    _require_current(state, context, experiment, version, status, cited.seq)
    if command.disposition not in (allowed := allowed_dispositions(version.plan)):
        raise Refused(f"this {version.plan.kind} plan allows only: {', '.join(allowed)}")
    # Holding a release back takes effect at once. Only letting it through faces the safeguards.
    if command.disposition not in OPENING:
        return VerdictOverridden(context.by, run.arms[arm])
    plans = safeguarding_plans(state, version, status)
    if command.disposition == "adopt-challenger" and not cited.binding:
        origins = (state.need(Sighting, mark).first_run_seq for mark in telling_marks(version.plan, run, arm))
        plans += [state.need(PlanVersion, state.need(Run, origin).plan_seq).plan for origin in origins]
    for plan in plans:
        if command.disposition not in (allowed := allowed_dispositions(plan)):
            raise Refused(
                f"this was run under {plan.id} as a {plan.kind} plan, which allows only: {', '.join(allowed)}"
            )
    return VerdictOverridden(context.by, run.arms[arm], _cosigners(context, plans, cited))


def safeguarding_plans(state: State, version: PlanVersion, status: CandidateStatus) -> list[Plan]:
    """The current plan and each under which the candidate was run: an amendment cannot lift their safeguards."""
    return [version.plan, *(state.need(PlanVersion, seq).plan for seq in status.plan_seqs)]


def _cosigners(context: CommandContext, plans: list[Plan], cited: ChallengerVerdict) -> tuple[str, ...]:
    second = {plan.second_signer for plan in plans if plan.second_signer}
    if context.by in second:
        raise Refused("the second signer must be somebody other than the owner")
    # An invalid run does not show which segments were harmed, so all of their owners are asked.
    owners = (item for plan in plans for item in plan.segment_owners.items())
    harmed = {owner for segment, owner in owners if segment in cited.harmed or cited.outcome == "INVALID"}
    return tuple(sorted((second | harmed) - {context.by}))


def _require_current(
    state: State,
    context: CommandContext,
    experiment: Experiment,
    version: PlanVersion,
    status: CandidateStatus,
    verdict: int,
) -> None:
    newest = status.newest
    if newest is None or newest.seq != verdict or status.pending:
        raise Refused(f"the verdict at entry {verdict} is stale: this candidate has been run since")
    if newest.rule_seq != version.rule_seq:
        raise Refused(f"the verdict at entry {verdict} is stale: the rule has been amended since")
    if basis := "expired" if past_expiry(version.plan, context.time) else lapse(state, experiment, newest):
        raise Refused(f"the verdict at entry {verdict} is stale: its evidence is {basis}")


def overridden(state: State, record: Record, command: Override, event: VerdictOverridden) -> Iterator[Effect]:
    verdict = state.need(ChallengerVerdict, command.verdict).seq
    written = WrittenOverride(
        record.hash,
        record.seq,
        command.experiment,
        event.candidate,
        verdict,
        command.disposition,
        event.by,
        event.awaiting,
    )
    return _signed(state, written)


def cosign(state: State, context: CommandContext, command: Cosign) -> OverrideCosigned:
    experiment, version = live_experiment(state, command.experiment)
    written = state.get(WrittenOverride, command.override)
    if written is None or written.experiment != experiment.id:
        raise NotFound(f"{experiment.id} has no override {command.override}")
    if context.by not in written.awaiting:
        raise NotAuthorized(f"that override does not wait for {context.by}")
    status = status_of(state, written.experiment, written.candidate)
    _require_current(state, context, experiment, version, status, written.verdict_seq)
    if status.proposed != written:
        raise Refused("a later override has superseded that one")
    return OverrideCosigned(context.by, tuple(name for name in written.awaiting if name != context.by))


def cosigned(state: State, record: Record, command: Cosign, event: OverrideCosigned) -> Iterator[Effect]:
    written = replace(state.need(WrittenOverride, command.override), awaiting=event.awaiting)
    return _signed(state, written)


def _signed(state: State, written: WrittenOverride) -> Iterator[Effect]:
    status = status_of(state, written.experiment, written.candidate)
    yield written
    yield (replace(status, proposed=written) if written.awaiting else replace(status, override=written, proposed=None))
    yield history_topic(written.experiment)
