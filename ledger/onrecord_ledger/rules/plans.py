"""Preregistering a plan, and amending it."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import plan_hash, rule_hash
from onrecord_ledger.projections.documents import Access, Experiment, Member, PlanVersion, Stored
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules.context import (
    CommandContext,
    Unchanged,
    history,
    live_experiment,
    require_steward,
    require_text,
)
from onrecord_ledger.rules.diff import changes_between, makes_easier
from onrecord_ledger.rules.gate import past_expiry
from onrecord_ledger.rules.ladder import require_descent
from onrecord_ledger.rules.plan_checks import check_plan
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Amend, Preregister
from onrecord_schemas.record.events import Candidate, PlanAmended, PlanRegistered

EXPERIMENTS = Index("experiments")


def _admit(state: State, plan: Plan) -> None:
    check_plan(plan)
    if plan.evidence.manifest and not plan.evidence.manifest_hash:
        raise Refused("evidence.manifest must be frozen: blake3: and the hash of the case list")
    if plan.ladder:
        require_descent(state, plan.ladder.gap, plan.ladder.rung, entered=True)


def preregister(state: State, context: CommandContext, command: Preregister) -> PlanRegistered | Unchanged:
    plan = command.plan
    _admit(state, plan)
    if state.get(Experiment, plan.id) is None:
        return PlanRegistered(
            context.by, plan_hash(plan), rule_hash(plan), plan.owner or _default_owner(state, context)
        )
    experiment, version = live_experiment(state, plan.id)
    if version.plan_hash == plan_hash(plan):
        return Unchanged(experiment.plan)
    raise Refused(f"{plan.id} is already on record with another plan; to change it, use `onrecord amend` with a reason")


def _default_owner(state: State, context: CommandContext) -> str:
    """A token cannot override, so the plan of a member who has only tokens falls to whoever issued this one."""
    keys = (state.need(Access, key) for key in state.need(Member, context.by).keys)
    return context.by if any(access.credential == "key" for access in keys) else context.access.issuer


def _declared(plan: Plan) -> dict[str, Candidate]:
    return {key: Candidate(plan.arms[key].name, plan.arms[key].identity) for key in plan.challengers}


def _manifest(plan: Plan) -> Iterator[Effect]:
    if plan.evidence.manifest_hash:
        yield Stored(plan.evidence.manifest_hash)


def registered(state: State, record: Record, command: Preregister, event: PlanRegistered) -> Iterator[Effect]:
    plan, seq = command.plan, record.seq
    yield PlanVersion(str(seq), plan, event.plan_hash, event.rule_hash, seq, record.entry.time, seq)
    yield Experiment(plan.id, seq, seq, event.by, event.owner, _declared(plan))
    yield from _manifest(plan)
    yield history(plan.id)
    yield EXPERIMENTS


def amend(state: State, context: CommandContext, command: Amend) -> PlanAmended | Unchanged:
    plan = command.plan
    experiment, version = live_experiment(state, plan.id)
    require_steward(context, experiment, "amend")
    require_text(command.reason)
    _admit(state, plan)
    if version.plan_hash == plan_hash(plan):
        return Unchanged(experiment.plan)
    owner = plan.owner or experiment.owner
    if experiment.owner not in (owner, context.by) and "admin" not in context.access.roles:
        raise NotAuthorized(f"only its owner ({experiment.owner}) or an admin may give {plan.id} another owner")
    changes = changes_between(version.plan, plan)
    return PlanAmended(
        context.by,
        plan_hash(plan),
        rule_hash(plan),
        owner,
        changes,
        makes_easier(changes),
        experiment.runs,
        experiment.last_outcome,
        lapsed=past_expiry(version.plan, context.time),
    )


def amended(state: State, record: Record, command: Amend, event: PlanAmended) -> Iterator[Effect]:
    plan, seq = command.plan, record.seq
    experiment = state.need(Experiment, plan.id)
    before = state.need(PlanVersion, experiment.plan)
    version = replace(before, id=str(seq), plan=plan, plan_hash=event.plan_hash)
    if event.rule_hash != before.rule_hash:
        version = replace(version, rule_hash=event.rule_hash, rule=seq, rule_time=record.entry.time)
    if _declared(plan) != _declared(before.plan):
        version = replace(version, declared=seq)
        experiment = replace(experiment, candidates=_declared(plan), arm="challenger", last_run=0)
    yield version
    yield replace(experiment, plan=seq, owner=event.owner, expired=seq if event.lapsed else experiment.expired)
    yield from _manifest(plan)
    yield history(plan.id)
