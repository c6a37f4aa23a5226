"""A connection to one ledger: who signs, what was seen before, and how a command is sent."""

import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

from onrecord.client.heads import HeadCache
from onrecord.client.settings import Location, PathLike, founder_name, home_folder, own_key
from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import LedgerInfo
from onrecord_ledger.projections.state import State
from onrecord_ledger.replay import Outdated, position_of, rebuild
from onrecord_ledger.rules.members import ledger_id
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.writer import Ledger, Writer
from onrecord_schemas.errors import NotFound, Refused
from onrecord_schemas.record.commands import FORMAT, RULES, Command, CreateLedger, Head, Request
from onrecord_workers.progress import Progress, silent

if TYPE_CHECKING:
    from onrecord_ledger.log.keys import Key


class Session:
    """Safe to share between threads; their writes then share their waits for the disk."""

    def __init__(
        self,
        ledger: PathLike | None = None,
        *,
        home: PathLike | None = None,
        key: "Key | None" = None,
        progress: Progress = silent,
    ) -> None:
        self.location = Location.of(ledger)
        self.home = home_folder(home)
        self.progress = progress
        self._key = key
        self._heads = HeadCache(self.home, repr(self.location))

    @property
    def key(self) -> "Key":
        self._key = self._key or own_key(self.home)
        return self._key

    @cached_property
    def ledger(self) -> Ledger:
        if self.location.transport == "http":
            from onrecord.client.remote import RemoteLedger

            return RemoteLedger(self.location.address, self.key)
        return Writer(self.location.store())

    def reader(self) -> LedgerReader:
        """The ledger's read side, once it is known to continue the history that this user has seen."""
        self._look()
        return self.ledger.reader

    def _look(self) -> tuple[str, Head] | None:
        reader = self.ledger.reader
        try:
            position = position_of(reader)
        except Outdated as outdated:
            if not (outdated.earlier_release and isinstance(self.ledger, Writer)):
                raise
            rebuild(self.ledger.reader)
            position = position_of(reader)
        if position is None:
            self._heads.check(reader, None, None)
            return None
        seen = State(reader.documents).need(LedgerInfo, "").ledger, Head(position.seq, position.hash)
        self._heads.check(reader, *seen)
        return seen

    def _existing(self) -> tuple[str, Head]:
        if (seen := self._look()) is None:
            raise NotFound(f"there is no ledger at {self.location!r}; `onrecord preregister PLAN` starts one")
        return seen

    def _state(self) -> State:
        self._existing()
        return State(self.ledger.reader.documents)

    def create(self) -> str:
        """Founds the ledger with this user's key as its admin, unless it exists. Returns its id."""
        if seen := self._look():
            return seen[0]
        self.location.require_creatable()
        nonce = secrets.token_hex(16)
        request = Request(ledger_id(self.key.public, nonce), nonce, CreateLedger(founder_name(), FORMAT, RULES))
        try:
            self.ledger.submit(self.key.sign("request", request), own=True)
        except Refused:
            # Somebody else may have founded it in the same instant.
            if self._look() is None:
                raise
        return self._existing()[0]

    def send(self, command: Command, blobs: Mapping[str, bytes] = {}, *, idempotency_key: str | None = None) -> Record:
        """Signs a command, together with the newest entry seen, and returns the entry that holds it."""
        newest = self._heads.newest
        ledger, head = (newest.ledger, newest.head) if newest else self._existing()
        request = Request(ledger, idempotency_key or secrets.token_hex(12), command, head)
        record = self.ledger.submit(self.key.sign("request", request), blobs, own=True)
        self._heads.saw(ledger, record.head)
        return record

    def forget(self) -> None:
        """Accepts the ledger as it is now, after it was restored or replaced on purpose."""
        charter = State(self.ledger.reader.documents).get(LedgerInfo, "")
        self._heads.forget(charter.ledger if charter else None)

    def close(self) -> None:
        self._heads.save()
        if "ledger" in self.__dict__:
            self.ledger.reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
