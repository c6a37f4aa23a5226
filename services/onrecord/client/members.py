"""Who may do what: keys, API tokens and invitations."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from onrecord.client.local import LocalLedger
from onrecord.client.rotation import SUCCESSOR, promote
from onrecord.client.session import Session
from onrecord.client.settings import key_from_environment, own_key
from onrecord_ledger.queries import entries, members
from onrecord_ledger.queries.clock import ledger_time
from onrecord_ledger.queries.ledger import ledger_id
from onrecord_ledger.writer import Sender
from onrecord_schemas.errors import NotAuthorized, Refused, naming
from onrecord_schemas.record.commands import Credential, Grant, Revoke, Role, Rotate
from onrecord_schemas.views import Logged, MemberView

TOKEN_DAYS = 90
INVITATION_DAYS = 7


class Members(Session):
    def members(self, *, ended: bool = False) -> Sequence[MemberView]:
        """The keys, tokens and invitations that can be used; with `ended`, the revoked and expired ones too."""
        return members.members(self.reader(), ended=ended)

    def grant(self, name: str, key: str, roles: Sequence[Role]) -> Logged:
        """Gives a member a public key with these roles, or sets the roles of one that they have."""
        self.create()
        return entries.logged(self.send(Grant(name, key, tuple(roles))))

    def _issue(self, name: str, roles: Sequence[Role], credential: Credential, days: float) -> str:
        from onrecord_ledger.log.keys import Key

        ledger = self.create()
        # Whoever can push to a git remote could put another ledger there, and grant this key in it.
        key = Key(ledger=ledger if self.location.transport == "git" else None)
        expires = ledger_time(self.ledger.reader) + timedelta(days=days)
        self.send(Grant(name, key.public, tuple(roles), credential, expires))
        return key.secret

    def token(self, name: str, roles: Sequence[Role], *, days: float = TOKEN_DAYS) -> str:
        """A new API token. It is shown once: the ledger keeps only a one-way image of it."""
        return self._issue(name, roles, "token", days)

    def invite(self, name: str, roles: Sequence[Role], *, days: float = INVITATION_DAYS) -> str:
        """A secret with which one key, on a command line or in a browser, can join once as this member."""
        return self._issue(name, roles, "invitation", days)

    def join(self, invitation: str) -> Logged:
        from onrecord_ledger.log.keys import Key

        self.location.require_writable()
        ticket, request = Key.parse(invitation, "an invitation"), f"join-{self.key.public}"
        # If an earlier call was cut off, the invitation is spent and the user's own key works.
        with suppress(NotAuthorized):
            if record := members.entry_for(self.reader(), ticket.public, request):
                return entries.logged(record)
        with Session(self.location.address, home=self.home, key=ticket) as guest:
            if isinstance(guest.ledger, LocalLedger):
                guest.ledger.head()
                guest._require_pinned_ledger()
            # An invitation may learn the ledger's id, and nothing of its history.
            sender = Sender(guest.ledger, ledger_id(guest.ledger.reader), guest.key)
            return entries.logged(sender.send(Rotate(self.key.public), idempotency_key=request))

    def revoke(self, name: str, reason: str, *, key: str | None = None) -> Logged:
        return entries.logged(self.send(Revoke(name, reason, key)))

    def rotate(self) -> Logged:
        """Replaces the key in the home folder. If an earlier call was cut off, it first finishes that one."""
        if key_from_environment() or (old := own_key(self.home)).public != (self._key or old).public:
            raise Refused("only the key in ONRECORD_HOME can be rotated; for another, have a new one granted")
        if (self.home / SUCCESSOR).exists():
            # A ledger may have that key, but so may any copy of the home folder since, so it does not stay.
            self._hand_over()
        # A rotation that cannot begin leaves no key waiting.
        members.valid_key(self._existing_reader(), self.key.public)
        return self._hand_over()

    def _hand_over(self) -> Logged:
        from onrecord_ledger.log.keys import Key

        # The new key is on disk before the ledger depends on it, and a repeated call sends the same request.
        with naming(self.home):
            old, new = own_key(self.home), Key.at(self.home / SUCCESSOR)
        request = f"rotate-{new.public}"
        self._reconnect()
        try:
            record = members.entry_for(self._existing_reader(), old.public, request)
            record = record or self.send(Rotate(new.public), idempotency_key=request)
            promote(self.home, new)
        finally:
            self._reconnect()
        return entries.logged(record)

    def _reconnect(self) -> None:
        """The next call finds out which key is the user's, even if a reply was lost."""
        self.close()
        self._key = None
        self.__dict__.pop("ledger", None)
