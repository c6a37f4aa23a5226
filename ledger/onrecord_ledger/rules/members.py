"""Identity and authority: the first key, and the keys granted, rotated and revoked after it."""

from collections.abc import Iterator

from msgspec.structs import replace

from onrecord_ledger.log.chain import Record, derive_ledger_id
from onrecord_ledger.projections.documents import Access, LedgerInfo, Member
from onrecord_ledger.projections.state import Effect, Index, State
from onrecord_ledger.rules.context import CommandContext, require_text
from onrecord_schemas.errors import NotAuthorized, NotFound, Refused
from onrecord_schemas.record.commands import ROLES, CreateLedger, Grant, Request, Revoke, Rotate
from onrecord_schemas.record.events import KeyGranted, KeyRotated, KeysRevoked, LedgerCreated
from onrecord_schemas.record.versions import FORMAT, Versions

MEMBERS = Index("members")


def create(state: State, actor: str, request: Request, command: CreateLedger) -> LedgerCreated:
    if state.get(LedgerInfo, ""):
        raise Refused("the ledger already exists")
    if command.format != FORMAT or command.rules < 1:
        raise Refused(f"this release writes format {FORMAT}, under rules that count from 1")
    if request.ledger != derive_ledger_id(actor, request.key):
        raise Refused("the ledger's id does not derive from its first key")
    return LedgerCreated(command.name)


def created(record: Record, command: CreateLedger, versions: Versions) -> Iterator[Effect]:
    key = record.entry.actor
    yield LedgerInfo("", record.entry.request.ledger, {record.seq: versions}, key, admins=(key,))
    yield Access(key, command.name, ROLES)
    yield Member(command.name, (key,))
    yield MEMBERS


def grant(state: State, context: CommandContext, command: Grant) -> KeyGranted:
    known = state.get(Access, command.key)
    if known and (known.revoked or (known.name, known.credential) != (command.name, command.credential)):
        raise Refused(f"that key is, or once was, a {known.credential} of {known.name}; use a new one")
    if not command.roles:
        raise Refused("grant at least one role")
    if command.credential != "key" and command.expires is None:
        raise Refused("a token or an invitation must expire")
    if command.expires and command.expires <= context.time:
        raise Refused("the expiry is in the past")
    _keep_an_admin(state, [_granted(command, context.by)])
    return KeyGranted(context.by)


def _granted(command: Grant, issuer: str) -> Access:
    return Access(command.key, command.name, command.roles, command.credential, command.expires, issuer=issuer)


def granted(state: State, record: Record, command: Grant, event: KeyGranted) -> Iterator[Effect]:
    return _changed(state, command.name, [_granted(command, event.by)])


def rotate(state: State, context: CommandContext, command: Rotate) -> KeyRotated:
    if context.access.credential == "token":
        raise NotAuthorized("a token cannot be rotated; an admin issues a new one")
    if known := state.get(Access, command.key):
        raise Refused(f"that key is, or once was, a {known.credential} of {known.name}; use a new one")
    return KeyRotated(context.by)


def rotated(state: State, record: Record, command: Rotate, event: KeyRotated) -> Iterator[Effect]:
    old = state.need(Access, record.entry.actor)
    new = Access(command.key, old.name, old.roles, expires=None if old.credential == "invitation" else old.expires)
    return _changed(state, old.name, [replace(old, revoked=True), new])


def revoke(state: State, context: CommandContext, command: Revoke) -> KeysRevoked:
    require_text(command.reason)
    keys = tuple(key for key in state.need(Member, command.name).keys if command.key in (None, key))
    if not keys:
        raise NotFound(f"{command.name} has no such key left to revoke")
    if "admin" not in context.access.roles and not _is_own_key(state, context.access, command):
        raise NotAuthorized(
            "without the role admin, a key revokes only one of its member's own, that has no further role"
        )
    _keep_an_admin(state, _revoked(state, keys))
    return KeysRevoked(context.by, keys)


def _is_own_key(state: State, signer: Access, command: Revoke) -> bool:
    """A browser's key, which has few roles, must not be able to lock its member out of the others."""
    if command.name != signer.name or command.key is None:
        return False
    return set(state.need(Access, command.key).roles) <= set(signer.roles)


def _revoked(state: State, keys: tuple[str, ...]) -> list[Access]:
    return [replace(state.need(Access, key), revoked=True) for key in keys]


def revoked(state: State, record: Record, command: Revoke, event: KeysRevoked) -> Iterator[Effect]:
    return _changed(state, command.name, _revoked(state, event.keys))


def _admins_after(state: State, changed: list[Access]) -> tuple[str, ...]:
    """The keys that can administer the ledger for good. Tokens and invitations always expire."""
    ids = {access.id for access in changed}
    lasting = (a.id for a in changed if "admin" in a.roles and not a.revoked and a.expires is None)
    return (*(key for key in state.need(LedgerInfo, "").admins if key not in ids), *lasting)


def _keep_an_admin(state: State, changed: list[Access]) -> None:
    if not _admins_after(state, changed):
        raise Refused("that would leave the ledger with no lasting admin key; grant another first")


def _changed(state: State, name: str, changed: list[Access]) -> Iterator[Effect]:
    member = state.get(Member, name) or Member(name, ())
    ids = {access.id for access in changed}
    yield Member(name, (*(key for key in member.keys if key not in ids), *(a.id for a in changed if not a.revoked)))
    yield replace(state.need(LedgerInfo, ""), admins=_admins_after(state, changed))
    yield from changed
    yield MEMBERS
