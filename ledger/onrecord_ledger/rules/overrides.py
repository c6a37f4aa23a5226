"""Overrides: an owner's written decision beside the computed one, with any cosigners that the plan demands."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import (
    ChallengerVerdict,
    Experiment,
    PlanVersion,
    Run,
    Sighting,
    Trial,
    WrittenOverride,
)
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules.context import (
    CommandContext,
    access_of,
    experiment_of,
    history_topic,
    live_experiment,
    past_expiry,
    require_role,
    require_text,
)
from onrecord_ledger.rules.sightings import telling_marks
from onrecord_ledger.rules.trials import reopened, stored_trial, trial_of, verdict_lapse
from onrecord_schemas.base import Disposition
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Cosign, Decline, Override
from onrecord_schemas.record.events import OverrideCosigned, OverrideDeclined, VerdictOverridden
from onrecord_schemas.views import OPENING, UNDECIDING, Declined

_AGAINST: tuple[Disposition, ...] = ("retain-baseline", "reject-challenger", "reduce-scope", "revise", *UNDECIDING)
_BY_KIND: dict[str, tuple[Disposition, ...]] = {
    "confirmatory": ("adopt-challenger", *_AGAINST),
    "diagnostic": ("go", "re-scope", "drop", *UNDECIDING),
}


def allowed_dispositions(plan: Plan) -> tuple[Disposition, ...]:
    possible = _BY_KIND.get(plan.kind, _AGAINST)
    return tuple(item for item in possible if not plan.dispositions or item in plan.dispositions)


def override(state: State, context: CommandContext, command: Override) -> VerdictOverridden:
    version, cited, run, arm = cited_by(state, context, command)
    trial = trial_of(state, *experiment_of(state, run.experiment), run.arms[arm])
    verdict = require_current(state, context.time, version, trial.newest, trial.pending, cited.seq)
    plans = safeguarding_plans(state, version, trial.plan_seqs)
    awaiting = cosigners(state, context.by, command.disposition, plans, with_known_harm(trial, verdict), arm)
    return VerdictOverridden(context.by, run.arms[arm], awaiting)


def cited_by(
    state: State, context: CommandContext, command: Override
) -> tuple[PlanVersion, ChallengerVerdict, Run, str]:
    """The current plan, and the verdict, run and challenger that the owner's override is about."""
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
    if (arm := command.arm or run.selected_arm) not in run.challengers:
        raise Refused(f"{arm!r} is not a challenger in that verdict")
    return version, cited, run, arm


def safeguarding_plans(state: State, version: PlanVersion, plan_seqs: Iterable[int]) -> list[Plan]:
    """The current plan and each under which the candidate was run or declined: no amendment lifts their safeguards."""
    return [version.plan, *(state.need(PlanVersion, seq).plan for seq in plan_seqs)]


def with_known_harm(trial: Trial, newest: ChallengerVerdict) -> ChallengerVerdict:
    """A further run cannot take back the harm to a segment that the trial's standing verdicts showed."""
    harms = [one.harmed for one in (newest, trial.verdict, *trial.refutations) if one]
    known = None if None in harms else tuple(sorted({segment for harmed in harms for segment in harmed or ()}))
    return replace(newest, harmed=known)


def cosigners(
    state: State, owner: str, disposition: Disposition, plans: list[Plan], verdict: ChallengerVerdict, arm: str
) -> tuple[str, ...]:
    """Who must sign beside the owner. Raises if a plan forbids the override. The current plan comes first."""
    if disposition not in (allowed := allowed_dispositions(plans[0])):
        raise Refused(f"this {plans[0].kind} plan allows only: {', '.join(allowed)}")
    # Holding a release back takes effect at once. Only letting it through faces the safeguards.
    if disposition not in OPENING:
        return ()
    run = state.need(Run, verdict.run_seq)
    if disposition == "adopt-challenger" and not verdict.binding and arm in run.profile.fingerprints:
        origins = (state.need(Sighting, mark).first_run_seq for mark in telling_marks(plans[0], run, arm))
        plans = [*plans, *(state.need(PlanVersion, state.need(Run, origin).plan_seq).plan for origin in origins)]
    for plan in plans:
        if disposition not in (allowed := allowed_dispositions(plan)):
            raise Refused(
                f"this was run under {plan.id} as a {plan.kind} plan, which allows only: {', '.join(allowed)}"
            )
    second = {plan.second_signer for plan in plans if plan.second_signer}
    if owner in second:
        raise Refused("the second signer must be somebody other than the owner")
    # Where the verdict does not show which segments were harmed, as when it is invalid, all of their owners are asked.
    segment_owners = (item for plan in plans for item in plan.segment_owners.items())
    harmed = {name for segment, name in segment_owners if verdict.harmed is None or segment in verdict.harmed}
    return tuple(sorted((second | harmed) - {owner}))


def require_current(
    state: State,
    time: datetime,
    version: PlanVersion,
    newest: ChallengerVerdict | None,
    pending: tuple[int, ...],
    seq: int,
) -> ChallengerVerdict:
    if pending:
        raise Refused(f"the verdict at entry {seq} is stale: run {pending[0]} awaits its own; if it failed, retry it")
    if newest is None or newest.seq != seq:
        raise Refused(f"the verdict at entry {seq} is stale: this candidate has been run since")
    if newest.rule_seq != version.rule_seq:
        raise Refused(f"the verdict at entry {seq} is stale: the rule has been amended since; send the results again")
    if basis := "expired" if past_expiry(version.plan, time) else verdict_lapse(state, newest):
        raise Refused(f"the verdict at entry {seq} is stale: its evidence is {basis}")
    return newest


def overridden(state: State, record: Record, command: Override, event: VerdictOverridden) -> Iterator[Effect]:
    return signed(state, written_override(state, record, command, event))


def written_override(state: State, record: Record, command: Override, event: VerdictOverridden) -> WrittenOverride:
    cited, newest = (
        state.need(ChallengerVerdict, command.verdict),
        stored_trial(state, command.experiment, event.candidate).newest,
    )
    return WrittenOverride(
        record.hash,
        record.seq,
        command.experiment,
        event.candidate,
        newest if newest and newest.seq == cited.seq else cited,
        command.disposition,
        event.by,
        (record.entry.actor,),
        event.awaiting,
        plan_seq=state.need(Experiment, command.experiment).plan_seq,
    )


def cosign(state: State, context: CommandContext, command: Cosign) -> OverrideCosigned:
    written = proposal_for(state, context, command)[2]
    require_open(state, context.time, written)
    return OverrideCosigned(context.by, tuple(name for name in written.awaiting if name != context.by))


def decline(state: State, context: CommandContext, command: Decline) -> OverrideDeclined:
    require_open(state, context.time, proposal_for(state, context, command)[2])
    require_text(command.reason)
    return OverrideDeclined(context.by)


def require_open(state: State, time: datetime, proposal: WrittenOverride) -> None:
    """Raises unless those whom it awaits can still answer it."""
    experiment, version = live_experiment(state, proposal.experiment)
    trial = stored_trial(state, experiment.id, proposal.candidate)
    if refusal := proposal.declined:
        raise Refused(f"{refusal.by} declined that override; {experiment.owner} can write another")
    require_current(state, time, version, trial.newest, trial.pending, proposal.verdict.seq)
    if trial.proposed != proposal:
        raise Refused("a later override has superseded that one")
    if problem := void_because(state, time, experiment, proposal):
        raise Refused(f"that override is void, since {problem}; {experiment.owner} can write it again")


def proposal_for(
    state: State, context: CommandContext, command: Cosign | Decline
) -> tuple[Experiment, PlanVersion, WrittenOverride]:
    experiment, version = live_experiment(state, command.experiment)
    written = state.get(WrittenOverride, command.override)
    if written is None or written.experiment != experiment.id:
        raise NotFound(f"{experiment.id} has no override {command.override}")
    if context.by not in written.awaiting:
        raise NotAuthorized(f"that override does not wait for {context.by}")
    return experiment, version, written


def void_because(state: State, time: datetime, experiment: Experiment, proposal: WrittenOverride) -> str | None:
    """A proposal can be completed only on the terms that it met, and while its signers could sign it again."""
    if proposal.by != experiment.owner:
        return f"{proposal.by} no longer owns the plan"
    then, now = (state.need(PlanVersion, seq).plan for seq in (proposal.plan_seq, experiment.plan_seq))
    if _safeguards(then) != _safeguards(now):
        return "the plan's cosigners or dispositions have been amended"
    try:
        for key in proposal.keys:
            require_role(access_of(state, key, time), ("owner",))
    except NotAuthorized as error:
        return f"a signature no longer holds ({error})"
    return None


def _safeguards(plan: Plan) -> object:
    return plan.second_signer, plan.segment_owners, allowed_dispositions(plan)


def is_open(state: State, time: datetime, proposal: WrittenOverride) -> bool:
    try:
        require_open(state, time, proposal)
    except Refused:
        return False
    return True


def unanswered(state: State, experiment: Experiment) -> list[WrittenOverride]:
    """The proposals that nothing has replaced, oldest first. Some may not be open, for now or for good."""
    trials = (stored_trial(state, experiment.id, candidate) for candidate in experiment.proposed_for)
    return [trial.proposed for trial in trials if trial.proposed and not trial.proposed.declined]


def cosigned(state: State, record: Record, command: Cosign, event: OverrideCosigned) -> Iterator[Effect]:
    return signed(state, with_cosignature(state, record, command, event))


def with_cosignature(state: State, record: Record, command: Cosign, event: OverrideCosigned) -> WrittenOverride:
    written = state.need(WrittenOverride, command.override)
    return replace(written, awaiting=event.awaiting, keys=(*written.keys, record.entry.actor))


def declined(state: State, record: Record, command: Decline, event: OverrideDeclined) -> Iterator[Effect]:
    refusal = Declined(seq=record.seq, by=event.by, reason=command.reason)
    return signed(state, replace(state.need(WrittenOverride, command.override), declined=refusal))


def signed(state: State, written: WrittenOverride) -> Iterator[Effect]:
    """A declined override stays a proposal, and its plan goes on safeguarding the candidate."""
    experiment, version = experiment_of(state, written.experiment)
    trial = trial_of(state, experiment, version, written.candidate)
    others = [one for one in unanswered(state, experiment) if one != trial.proposed]
    waiting = sorted([*others, written] if written.awaiting else others, key=lambda one: one.seq)
    yield replace(experiment, proposed_for=tuple(one.candidate for one in waiting))
    yield written
    if written.declined:
        yield replace(trial, proposed=written, plan_seqs=tuple(sorted({*trial.plan_seqs, written.plan_seq})))
    elif written.awaiting:
        yield replace(trial, proposed=written)
    else:
        trial = reopened(trial) if written.disposition in UNDECIDING else trial
        yield replace(trial, override=written, proposed=None)
    yield history_topic(written.experiment)
