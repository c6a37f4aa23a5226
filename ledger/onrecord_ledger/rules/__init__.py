"""The rules, as two pure functions. The writer enforces them and the auditor replays them."""

from collections.abc import Callable
from datetime import datetime

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import HandledRequest, LedgerInfo
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules import members
from onrecord_ledger.rules.context import (
    CommandContext,
    Unchanged,
    access_of,
    experiment_under,
    landmarks_topic,
    require_role,
)
from onrecord_ledger.rules.rulebook import RULES_2, Rulebook
from onrecord_schemas.errors import NotAuthorized, Refused
from onrecord_schemas.record import commands
from onrecord_schemas.record.commands import CreateLedger, Request
from onrecord_schemas.record.events import Entry, Event
from onrecord_schemas.record.versions import Versions, latest


def _rules_1() -> Rulebook:
    from onrecord_ledger.rules.v1.rulebook import RULES_1  # Only the replay of an old entry needs these.

    return RULES_1


RULEBOOKS: dict[int, Callable[[], Rulebook]] = {1: _rules_1, 2: lambda: RULES_2}
_ROUTINE = (
    commands.SubmitRun,
    commands.RecordVerdict,
    commands.FailRun,
    commands.RetryRun,
    commands.DrawOrder,
    commands.DrawLabels,
    commands.Promote,
)


def _is_routine(command: commands.Command) -> bool:
    """Whether every commit of a standing plan may bring one."""
    if isinstance(command, commands.AttachNote):
        return command.kind == "memo"
    return command.run is not None if isinstance(command, commands.Erase) else isinstance(command, _ROUTINE)


def request_id(actor: str, idempotency_key: str) -> str:
    return f"{actor}:{idempotency_key}"


def rulebook_for(versions: Versions) -> Rulebook:
    if versions.is_newer_than(latest()) or versions.rules not in RULEBOOKS:
        raise Refused(f"the ledger follows {versions}, which this release does not know; upgrade onrecord")
    return RULEBOOKS[versions.rules]()


def _named_versions(state: State, request: Request, seq: int | None = None) -> Versions:
    """The versions that the chain names so far. The first request names its own rules."""
    if isinstance(request.command, CreateLedger):
        return Versions(request.command.rules, 1)
    if (info := state.get(LedgerInfo, "")) is None:
        raise NotAuthorized("the request was signed for another ledger")
    return info.versions_at(seq)


def versions_of(state: State, entry: Entry) -> Versions:
    """The versions under which an entry was written."""
    return entry.event.raises or _named_versions(state, entry.request, entry.seq)


def decide(state: State, actor: str, time: datetime, request: Request, versions: Versions) -> Event | Unchanged:
    """The event that a signed request leads to under these versions. Raises `Refused` when there can be none.

    A writer passes the latest versions, and so raises the ledger's. The auditor passes those of the entry.
    """
    if handled := state.get(HandledRequest, request_id(actor, request.key)):
        return Unchanged(handled.seq)
    if (before := _named_versions(state, request)).is_newer_than(versions):
        raise Refused(f"the ledger follows {before}, and cannot go back to {versions}; upgrade onrecord")
    event = _handle(state, actor, time, request, versions)
    return event if versions == before or isinstance(event, Unchanged) else replace(event, raises=versions)


def _handle(state: State, actor: str, time: datetime, request: Request, versions: Versions) -> Event | Unchanged:
    plan_rules, handlers, _ = rulebook_for(versions)
    if isinstance(request.command, CreateLedger):
        return members.create(state, actor, request, request.command)
    if request.ledger != state.need(LedgerInfo, "").ledger:
        raise NotAuthorized("the request was signed for another ledger")
    handler, access = handlers[type(request.command)], access_of(state, actor, time)
    if handler.roles:
        require_role(access, handler.roles)
    if handler.own_key and access.credential != "key":
        raise NotAuthorized("this needs a member's own signature; an API token will not do")
    return handler.decide(state, CommandContext(time, access, plan_rules, versions.method), request.command)


def evolve(state: State, record: Record) -> list[Effect]:
    """What an entry changes. The state itself is left as it was."""
    entry, versions = record.entry, versions_of(state, record.entry)
    command, handlers = entry.request.command, rulebook_for(versions).handlers
    if isinstance(command, CreateLedger):
        effects = list(members.created(record, command, versions))
    else:
        # A replay decodes some commands into subclasses (`log/relaxed.py`).
        handler = handlers.get(type(command)) or handlers[type(command).__bases__[0]]
        effects = list(handler.evolve(state, record, command, entry.event))
    if not _is_routine(command):
        ids = [experiment_under(effect) for effect in effects if isinstance(effect, Index)]
        effects += map(landmarks_topic, filter(None, ids))
    if entry.event.raises:
        info = next((effect for effect in effects if isinstance(effect, LedgerInfo)), None)
        info = info or state.need(LedgerInfo, "")
        effects.append(replace(info, versions=info.versions | {entry.seq: versions}))
    effects.append(HandledRequest(request_id(entry.actor, entry.request.key), entry.seq))
    return effects
