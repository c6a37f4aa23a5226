"""Who may do what."""

from datetime import datetime

from msgspec.structs import asdict, replace

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Access, HandledRequest, Member
from onrecord_ledger.projections.state import State
from onrecord_ledger.queries import clock
from onrecord_ledger.queries.entries import oldest_first, records_at, stamp
from onrecord_ledger.rules import context, request_id, rulebook_for
from onrecord_ledger.rules.members import MEMBERS
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.stores.recalling import Recalling
from onrecord_schemas.messages import Page
from onrecord_schemas.record.commands import Revoke, Role
from onrecord_schemas.record.events import KeyRotated, KeysRevoked
from onrecord_schemas.record.versions import latest
from onrecord_schemas.views import KeyEnding, KeyView, MemberView, Stamped


def key_view(access: Access) -> KeyView:
    return KeyView(
        name=access.name, key=access.id, roles=access.roles, credential=access.credential, expires=access.expires
    )


def require_role(view: KeyView, roles: tuple[Role, ...]) -> None:
    context.require_role(view, roles)


def valid_key(reader: LedgerReader, key: str, roles: tuple[Role, ...] = ()) -> KeyView:
    """Raises `NotAuthorized` unless this public key can be used now, and has one of any `roles` that are given."""
    reader = Recalling(reader, [f"{Access.prefix}:{key}"])
    view = key_view(context.access_of(State(reader.documents), key, clock.now(reader)))
    if roles:
        require_role(view, roles)
    return view


def known_key(reader: LedgerReader, key: str) -> KeyView | None:
    """Even one that has expired or was revoked."""
    access = State(reader.documents).get(Access, key)
    return key_view(access) if access else None


def entry_for(reader: LedgerReader, key: str, idempotency_key: str) -> Record | None:
    """The entry that holds a request of this key's, for a caller who lost the reply."""
    handled = State(reader.documents).get(HandledRequest, request_id(key, idempotency_key))
    return records_at(reader, [handled.seq])[0] if handled else None


def roles_for(command: type) -> tuple[Role, ...]:
    return rulebook_for(latest()).handlers[command].roles


def members(reader: LedgerReader, *, ended: bool = False) -> list[MemberView]:
    """The keys, tokens and invitations that can be used, oldest first; with `ended`, all that ever could."""
    grants: dict[str, Record] = {}
    givers: dict[str, str] = {}
    endings: dict[str, Record] = {}
    for record in oldest_first(reader, MEMBERS.topic):
        entry = record.entry
        if isinstance(entry.event, KeysRevoked):
            endings |= dict.fromkeys(entry.event.keys, record)
            continue
        key = getattr(entry.request.command, "key", entry.actor)
        grants[key], givers[key] = record, entry.event.by
        if isinstance(entry.event, KeyRotated):
            # Joining and rotating only pass on the roles that an admin gave.
            givers[key], endings[entry.actor] = givers[entry.actor], record
    state, now = State(reader.documents), clock.now(reader)
    state.load(Access, grants)
    views = (_member_view(state.need(Access, key), grants[key], givers[key], endings.get(key), now) for key in grants)
    return [view for view in views if ended or not view.ended]


def members_page(reader: LedgerReader, limit: int, before: int | None = None) -> Page[MemberView]:
    """Newest first. Every member's own usable key is on the first page, however many tokens were issued since."""
    keys = sorted(members(reader, ended=True), key=lambda view: -view.granted.seq)
    own = [view for view in keys if view.credential == "key" and not view.ended]
    others = [view for view in keys if view.credential != "key" or view.ended]
    older = [view for view in others if before is None or view.granted.seq < before]
    return Page([*(() if before else own), *older[:limit]], older[limit - 1].granted.seq if older[limit:] else None)


def _member_view(access: Access, grant: Record, giver: str, last: Record | None, now: datetime) -> MemberView:
    ending = None
    if last:
        command = last.entry.request.command
        ending = KeyEnding(how="replaced", time=last.entry.time, seq=last.seq, by=last.entry.event.by)
        if isinstance(command, Revoke):
            ending = replace(ending, how="revoked", reason=command.reason)
        elif access.credential == "invitation":
            ending = replace(ending, how="used")
    elif access.expires and access.expires <= now:
        ending = KeyEnding(how="expired", time=access.expires)
    return MemberView(**asdict(key_view(access)), granted=Stamped(**stamp(grant)), roles_from=giver, ended=ending)


def can_sign_as_owner(state: State, time: datetime, name: str) -> bool:
    member = state.get(Member, name)
    keys = (state.need(Access, key) for key in (member.keys if member else ()))
    return any(k.credential == "key" and "owner" in k.roles and not (k.expires and k.expires <= time) for k in keys)
