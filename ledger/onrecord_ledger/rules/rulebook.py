"""Today's rules in one place: what they say of plans, how they handle each command, and their gate."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import (
    budget,
    draws,
    ladder,
    lifecycle,
    links,
    members,
    orders,
    overrides,
    plans,
    promotions,
    runs,
    verdicts,
)
from onrecord_ledger.rules.amendments import changes_between, effect_on_rule
from onrecord_ledger.rules.context import CommandContext, PlanRules, Unchanged
from onrecord_ledger.rules.gate import gate
from onrecord_ledger.rules.plan_checks import check_plan
from onrecord_ledger.rules.rule_definition import rule_hash
from onrecord_schemas.record import commands
from onrecord_schemas.record.commands import Role
from onrecord_schemas.record.events import Event
from onrecord_schemas.views import Ruling


class Handler(NamedTuple):
    """With no `roles`, `decide` checks authority itself. `own_key` rules out API tokens."""

    decide: Callable[[State, CommandContext, Any], Event | Unchanged]
    evolve: Callable[[State, Record, Any, Any], Iterator[Effect]]
    roles: tuple[Role, ...] = ()
    own_key: bool = False


class Rulebook(NamedTuple):
    plan_rules: PlanRules
    handlers: Mapping[type, Handler]
    gate: Callable[[State, str, datetime], Ruling]


_MAINTAINERS: tuple[Role, ...] = ("author", "owner", "admin")

HANDLERS: dict[type, Handler] = {
    commands.Grant: Handler(members.grant, members.granted, ("admin",), own_key=True),
    commands.Rotate: Handler(members.rotate, members.rotated),
    commands.Revoke: Handler(members.revoke, members.revoked, commands.ROLES, own_key=True),
    commands.Preregister: Handler(plans.preregister, plans.registered, ("author",)),
    commands.Amend: Handler(plans.amend, plans.amended, _MAINTAINERS),
    commands.SubmitRun: Handler(runs.submit, runs.requested),
    commands.DrawOrder: Handler(orders.draw, orders.drawn, ("runner",)),
    commands.RecordVerdict: Handler(verdicts.record, verdicts.recorded, ("worker",)),
    commands.FailRun: Handler(runs.fail, runs.failed_or_retried, ("worker",)),
    commands.RetryRun: Handler(runs.retry, runs.failed_or_retried, ("runner", "admin")),
    commands.DrawLabels: Handler(draws.draw, draws.drawn, ("runner",)),
    commands.Override: Handler(overrides.override, overrides.overridden, ("owner",), own_key=True),
    commands.Cosign: Handler(overrides.cosign, overrides.cosigned, ("owner",), own_key=True),
    commands.Decline: Handler(overrides.decline, overrides.declined, ("owner",), own_key=True),
    commands.Promote: Handler(promotions.promote, promotions.promoted, ("runner", "owner")),
    commands.Expire: Handler(lifecycle.expire, lifecycle.expired, (*_MAINTAINERS, "runner")),
    commands.ResetBudget: Handler(budget.reset, budget.was_reset, ("owner",), own_key=True),
    commands.MarkAffected: Handler(lifecycle.mark_affected, lifecycle.affected, _MAINTAINERS),
    commands.Withdraw: Handler(lifecycle.withdraw, lifecycle.withdrawn, _MAINTAINERS),
    commands.AttachNote: Handler(lifecycle.attach, lifecycle.attached, (*_MAINTAINERS, "runner")),
    commands.Erase: Handler(lifecycle.erase, lifecycle.erased, ("admin",), own_key=True),
    commands.Link: Handler(links.link, links.linked, ("owner",), own_key=True),
    commands.ExplainDisagreement: Handler(links.explain, links.explained, ("author", "owner")),
    commands.LogRung: Handler(ladder.log, ladder.logged, ("author", "owner")),
}


RULES_2 = Rulebook(PlanRules(check_plan, rule_hash, changes_between, effect_on_rule), HANDLERS, gate)
