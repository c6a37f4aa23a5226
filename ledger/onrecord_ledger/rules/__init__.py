"""The rules, as two pure functions. The writer enforces them and the auditor replays them."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Done, LedgerInfo
from onrecord_ledger.projections.state import Effect, State
from onrecord_ledger.rules import ladder, lifecycle, links, members, overrides, plans, runs, verdicts
from onrecord_ledger.rules.context import CommandContext, Unchanged, access_of, require_role
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record import commands
from onrecord_schemas.record.commands import RULES, Request, Role
from onrecord_schemas.record.events import Event

Evolve = Callable[[State, Record, Any, Any], Iterator[Effect]]


class Rule(NamedTuple):
    """With no `roles`, `decide` checks authority itself. `own_key` rules out API tokens."""

    decide: Callable[[State, CommandContext, Any], Event | Unchanged]
    evolve: Evolve
    roles: tuple[Role, ...] = ()
    own_key: bool = False


_STEWARDS: tuple[Role, ...] = ("author", "owner", "admin")

RULEBOOK: dict[type, Rule] = {
    commands.Grant: Rule(members.grant, members.granted, ("admin",), own_key=True),
    commands.Rotate: Rule(members.rotate, members.rotated),
    commands.Revoke: Rule(members.revoke, members.revoked, ("admin",), own_key=True),
    commands.Preregister: Rule(plans.preregister, plans.registered, ("author",)),
    commands.Amend: Rule(plans.amend, plans.amended, _STEWARDS),
    commands.SubmitRun: Rule(runs.submit, runs.requested),
    commands.RecordVerdict: Rule(verdicts.record, verdicts.recorded, ("worker",)),
    commands.FailRun: Rule(runs.fail, runs.failed_or_retried, ("worker",)),
    commands.RetryRun: Rule(runs.retry, runs.failed_or_retried, ("runner", "admin")),
    commands.Override: Rule(overrides.override, overrides.overridden, ("owner",), own_key=True),
    commands.Cosign: Rule(overrides.cosign, overrides.cosigned, ("owner",), own_key=True),
    commands.Expire: Rule(lifecycle.expire, lifecycle.expired, (*_STEWARDS, "runner")),
    commands.MarkAffected: Rule(lifecycle.mark_affected, lifecycle.affected, _STEWARDS),
    commands.Withdraw: Rule(lifecycle.withdraw, lifecycle.withdrawn, _STEWARDS),
    commands.AttachNote: Rule(lifecycle.attach, lifecycle.attached, (*_STEWARDS, "runner")),
    commands.Erase: Rule(lifecycle.erase, lifecycle.erased, ("admin",), own_key=True),
    commands.Link: Rule(links.link, links.linked, ("owner",), own_key=True),
    commands.ExplainDisagreement: Rule(links.explain, links.explained, ("author", "owner")),
    commands.LogRung: Rule(ladder.log, ladder.logged, ("author", "owner")),
}


def request_id(actor: str, request: Request) -> str:
    return f"{actor}:{request.key}"


def decide(state: State, actor: str, time: datetime, request: Request) -> Event | Unchanged:
    """The event that a signed request leads to. Raises `Refused` when there can be none."""
    if done := state.get(Done, request_id(actor, request)):
        return Unchanged(done.seq)
    if isinstance(request.command, commands.CreateLedger):
        return members.create(state, actor, request, request.command)
    charter = state.get(LedgerInfo, "")
    if charter is None or charter.ledger != request.ledger:
        raise NotAuthorized("the request was signed for another ledger")
    if charter.rules > RULES:
        raise Refused(f"the ledger follows rules version {charter.rules}; upgrade onrecord to write to it")
    rule, access = RULEBOOK[type(request.command)], access_of(state, actor, time)
    if rule.roles:
        require_role(access, rule.roles)
    if rule.own_key and access.credential != "key":
        raise NotAuthorized("this needs a member's own signature; an API token will not do")
    return rule.decide(state, CommandContext(time, access), request.command)


def evolve(state: State, record: Record) -> list[Effect]:
    """What an entry changes. The state itself is left as it was."""
    entry = record.entry
    command = entry.request.command
    rule = RULEBOOK.get(type(command))
    step: Evolve = rule.evolve if rule else members.created
    return [*step(state, record, command, entry.event), Done(request_id(entry.actor, entry.request), entry.seq)]
