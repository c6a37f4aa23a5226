"""Rules 1, as today's rulebook with the parts that differ put back."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import lifecycle, links, plans
from onrecord_ledger.rules.amendments import effect_on_rule
from onrecord_ledger.rules.context import CommandContext, PlanRules, Unchanged, experiment_of
from onrecord_ledger.rules.plan_checks import check_plan
from onrecord_ledger.rules.rule_definition import rule_hash
from onrecord_ledger.rules.rulebook import HANDLERS, Rulebook
from onrecord_ledger.rules.v1 import overrides, runs, verdicts
from onrecord_ledger.rules.v1.diff import changes_between
from onrecord_ledger.rules.v1.documents import status_of
from onrecord_ledger.rules.v1.gate import gate
from onrecord_schemas.plan import Plan
from onrecord_schemas.record import commands
from onrecord_schemas.record.events import EvidenceExpired, PlanAmended, RuleEffect, RunAffected


def _effect_on_rule(before: Plan, after: Plan, keeps_cases: bool) -> RuleEffect:
    """Any change to the rule made it a new one, even one that only added cases."""
    if rule_hash(before, 1) == rule_hash(after, 1):
        return "kept"
    return "easier" if effect_on_rule(before, after) == "easier" else "stricter"


def _amend(state: State, context: CommandContext, command: commands.Amend) -> PlanAmended | Unchanged:
    event = plans.amend(state, context, command)
    return event if isinstance(event, Unchanged) else replace(event, effect=None, by_owner=None)


def _amended(state: State, record: Record, command: commands.Amend, event: PlanAmended) -> Iterator[Effect]:
    effect = _effect_on_rule(experiment_of(state, command.plan.id)[1].plan, command.plan, False)
    return plans.amended(state, record, command, replace(event, effect=effect, by_owner=True))


def _expire(state: State, context: CommandContext, command: commands.Expire) -> EvidenceExpired:
    return replace(lifecycle.expire(state, context, command), by_owner=None)


def _expired(state: State, record: Record, command: commands.Expire, event: EvidenceExpired) -> Iterator[Effect]:
    """Whoever could expire evidence could lift a refutation that way."""
    return lifecycle.expired(state, record, command, replace(event, by_owner=True))


def _mark_affected(state: State, context: CommandContext, command: commands.MarkAffected) -> RunAffected:
    return replace(lifecycle.mark_affected(state, context, command), by_owner=None)


_link = partial(links.link, plans_run_under=lambda *candidate: status_of(*candidate).plan_seqs)

_DIFFERING: dict[type, tuple[Any, Any]] = {
    commands.Amend: (_amend, _amended),
    commands.SubmitRun: (runs.submit, runs.requested),
    commands.RecordVerdict: (verdicts.record, verdicts.recorded),
    commands.FailRun: (HANDLERS[commands.FailRun].decide, runs.failed_or_retried),
    commands.RetryRun: (HANDLERS[commands.RetryRun].decide, runs.failed_or_retried),
    commands.Override: (overrides.override, overrides.overridden),
    commands.Cosign: (overrides.cosign, overrides.cosigned),
    commands.Expire: (_expire, _expired),
    commands.MarkAffected: (_mark_affected, runs.affected),
    commands.Link: (_link, links.linked),
}

_LATER = commands.ResetBudget, commands.DrawOrder, commands.DrawLabels, commands.Promote, commands.Decline

RULES_1 = Rulebook(
    PlanRules(check_plan, rule_hash, changes_between, _effect_on_rule),
    {kind: handler for kind, handler in HANDLERS.items() if kind not in _LATER}
    | {commands.Revoke: HANDLERS[commands.Revoke]._replace(roles=("admin",))}
    | {kind: HANDLERS[kind]._replace(decide=decide, evolve=evolve) for kind, (decide, evolve) in _DIFFERING.items()},
    gate,
)
