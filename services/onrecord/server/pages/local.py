"""The way in for `onrecord ui`: a link that works once, for whoever started the command."""

import hmac
import secrets
import threading
from datetime import timedelta

from onrecord.client import Client
from onrecord.client.last_audit import LastAudit
from onrecord.client.session import Session
from onrecord_ledger.queries.clock import ledger_time
from onrecord_ledger.queries.members import known_key, valid_key
from onrecord_schemas.errors import NotAuthorized, Tampered, Unreachable
from onrecord_schemas.record.commands import Grant
from onrecord_schemas.views import Audit, KeyView
from onrecord_workers.progress import Progress

BROWSER_KEY_DAYS = 90


class LocalEntry:
    def __init__(self, session: Session, port: int, *, read_only: bool = False) -> None:
        self._session, self._port, self._lock = session, port, threading.Lock()
        self._token = secrets.token_urlsafe(32)
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        self.read_only = read_only

    @property
    def link(self) -> str:
        """Each link that is used gives way to a new one, which only the terminal can show."""
        return f"http://127.0.0.1:{self._port}/sign-in#local={self._token}"

    def is_users(self, key: str) -> bool:
        """Whether a key belongs to the member who started the command."""
        if self.read_only:
            return False
        own, other = (known_key(self._session.ledger.reader, public) for public in (self._session.key.public, key))
        return own is not None and other is not None and own.name == other.name

    def sponsor(self) -> KeyView | None:
        """The user's own access, where it lets them give a browser the right to override in their name."""
        if self.read_only:
            return None
        try:
            access = valid_key(self._session.reader(), self._session.key.public)
        except (NotAuthorized, Tampered, Unreachable):
            return None
        return access if {"admin", "owner"} <= set(access.roles) and access.credential == "key" else None

    def check(self) -> None:
        """Refuses a ledger that was rewound or forked since this user last saw it."""
        self._session.reader()

    def last_audit(self) -> LastAudit | None:
        return self._session.last_audit()

    def verify(self, progress: Progress) -> Audit:
        """The audit of `onrecord verify`, which also holds the ledger to the heads that this user has seen."""
        with Client(self._session.location.address, home=self._session.home, progress=progress) as client:
            return client.verify()

    def spend(self, token: str) -> None:
        with self._lock:
            if not hmac.compare_digest(token.encode(), self._token.encode()):
                raise NotAuthorized(
                    "that link has been used, or is from an earlier start; "
                    "for a new one, press Enter where `onrecord ui` runs, or start it again"
                )
            self._token = secrets.token_urlsafe(32)

    def enrol(self, key: str) -> bool:
        """The browser gets the role of owner alone, and for no longer than its sponsor has it."""
        if (access := self.sponsor()) is None or known_key(self._session.reader(), key):
            return False
        expires = ledger_time(self._session.reader()) + timedelta(days=BROWSER_KEY_DAYS)
        self._session.send(Grant(access.name, key, ("owner",), expires=min(expires, access.expires or expires)))
        return True
