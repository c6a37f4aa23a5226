"""Preregistering a plan, and amending it."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.log.hashing import plan_hash
from onrecord_ledger.projections.documents import Access, Experiment, Member, PlanVersion, StoredBlob
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import predictions
from onrecord_ledger.rules.amendments import makes_easier
from onrecord_ledger.rules.context import (
    CommandContext,
    Unchanged,
    experiment_of,
    history_topic,
    is_owner,
    live_experiment,
    past_expiry,
    require_maintainer,
    require_text,
)
from onrecord_ledger.rules.ladder import require_descent
from onrecord_ledger.rules.listing import described
from onrecord_ledger.rules.stored_results import remeasures
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Amend, Preregister
from onrecord_schemas.record.events import Candidate, Change, PlanAmended, PlanRegistered
from onrecord_schemas.record.versions import first_method_for


def _admit(state: State, context: CommandContext, plan: Plan) -> None:
    context.plan_rules.check_plan(plan)
    if context.method < first_method_for(plan):
        raise Refused(
            f"proxy, preferences and early stopping need method 2, and this entry has method {context.method}"
        )
    if plan.evidence.manifest and not plan.evidence.manifest_hash:
        raise Refused("evidence.manifest must be frozen: blake3: and the hash of the case list")
    if plan.ladder:
        require_descent(state, plan.ladder.gap, plan.ladder.rung, entered=True)


def preregister(state: State, context: CommandContext, command: Preregister) -> PlanRegistered | Unchanged:
    plan = command.plan
    _admit(state, context, plan)
    if state.get(Experiment, plan.id) is None:
        rule_hash = context.plan_rules.rule_hash(plan, context.method)
        owner = plan.owner or _default_owner(state, context)
        return PlanRegistered(context.by, plan_hash(plan), rule_hash, owner, context.method)
    experiment, version = live_experiment(state, plan.id)
    if version.plan_hash == plan_hash(plan):
        return Unchanged(experiment.plan_seq)
    raise Refused(f"{plan.id} is already on record with another plan; to change it, use `onrecord amend` with a reason")


def _default_owner(state: State, context: CommandContext) -> str:
    """A token cannot override, so the plan of a member who has only tokens falls to whoever issued this one."""
    keys = (state.need(Access, key) for key in state.need(Member, context.by).keys)
    has_own_key = any(access.credential == "key" for access in keys)
    return context.by if has_own_key else context.access.issuer or context.by


def _declared(plan: Plan) -> dict[str, Candidate]:
    return {key: Candidate(plan.arms[key].name, plan.arms[key].identity) for key in plan.challengers}


def _manifest(plan: Plan) -> Iterator[Effect]:
    if plan.evidence.manifest_hash:
        yield StoredBlob(plan.evidence.manifest_hash)


def registered(state: State, record: Record, command: Preregister, event: PlanRegistered) -> Iterator[Effect]:
    plan, seq, time = command.plan, record.seq, record.entry.time
    yield PlanVersion(str(seq), plan, event.plan_hash, event.rule_hash, event.method, seq, time, seq, time, seq)
    experiment = Experiment(plan.id, seq, seq, event.by, event.owner, _declared(plan))
    yield predictions.after_plan(experiment, record, plan)
    yield from described(state, experiment, plan)
    yield from _manifest(plan)
    yield history_topic(plan.id)


def amend(state: State, context: CommandContext, command: Amend) -> PlanAmended | Unchanged:
    plan = command.plan
    experiment, version = live_experiment(state, plan.id)
    require_maintainer(context, experiment, "amend")
    require_text(command.reason)
    _admit(state, context, plan)
    if version.plan_hash == plan_hash(plan):
        return Unchanged(experiment.plan_seq)
    owner = plan.owner or experiment.owner
    if experiment.owner not in (owner, context.by) and "admin" not in context.access.roles:
        raise NotAuthorized(f"only its owner ({experiment.owner}) or an admin may give {plan.id} another owner")
    rules, before = context.plan_rules, version.plan
    changes = rules.changes_between(before, plan, command.keeps_cases)
    effect = rules.effect_on_rule(before, plan, command.keeps_cases)
    # A new rule pins today's method. Rewording a plan must not change how its results are judged.
    method = version.method if effect == "kept" and version.method >= first_method_for(plan) else context.method
    if method != version.method:
        changes, effect = (*changes, Change("method", version.method, method, easier=None)), "easier"
    is_same = rules.rule_hash(plan, method) == rules.rule_hash(before, version.method)
    return PlanAmended(
        context.by,
        plan_hash(plan),
        version.rule_hash if is_same else rules.rule_hash(plan, method),
        owner,
        changes,
        makes_easier(changes),
        experiment.runs,
        experiment.last_outcome,
        lapsed=past_expiry(version.plan, context.time),
        method=method,
        effect=effect,
        by_owner=is_owner(context, experiment),
    )


def amended(state: State, record: Record, command: Amend, event: PlanAmended) -> Iterator[Effect]:
    plan, seq = command.plan, record.seq
    experiment = state.need(Experiment, plan.id)
    before = state.need(PlanVersion, experiment.plan_seq)
    version = replace(before, id=str(seq), plan=plan, plan_hash=event.plan_hash, rule_hash=event.rule_hash)
    if event.effect != "kept":
        version = replace(version, method=event.method, rule_seq=seq, rule_time=record.entry.time)
    if event.effect == "easier":
        version = replace(version, eased_seq=seq, eased_time=record.entry.time)
    if event.effect == "easier" and not event.by_owner:
        version = replace(version, eased_by_other_seq=seq)
    if _declared(plan) != _declared(before.plan):
        version = replace(version, declared_seq=seq)
        experiment = replace(experiment, candidates=_declared(plan), arm="challenger", last_run_seq=None)
    if remeasures(before.plan, plan):
        by_other = experiment.remeasured_by_other_seq if event.by_owner else seq
        experiment = replace(experiment, remeasured_seq=seq, remeasured_by_other_seq=by_other)
    yield version
    experiment = predictions.after_plan(experiment, record, plan, before.plan)
    expired_at_seq = seq if event.lapsed else experiment.expired_at_seq
    yield (experiment := replace(experiment, plan_seq=seq, owner=event.owner, expired_at_seq=expired_at_seq))
    yield from described(state, experiment, plan)
    yield from _manifest(plan)
    yield history_topic(plan.id)


def case_lists_of(state: State, command: Amend) -> tuple[str | None, str | None]:
    """The hashes of the plan's case list before an amendment, and after it."""
    before = experiment_of(state, command.plan.id)[1].plan
    return before.evidence.manifest_hash, command.plan.evidence.manifest_hash
