"""A connection to one ledger: who signs, what was seen before, and how a command is sent."""

import secrets
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, cast

from onrecord.client.heads import HeadCache
from onrecord.client.last_audit import LastAudit
from onrecord.client.local import LocalLedger
from onrecord.client.rotation import current_key
from onrecord.client.settings import Location, PathLike, founder_name, home_folder, key_from_environment
from onrecord_ledger.log.chain import Record, derive_ledger_id
from onrecord_ledger.queries.ledger import claimed_ledger_id, damage_in, ledger_id
from onrecord_ledger.stores import LedgerReader
from onrecord_ledger.writer import Ledger, Sender
from onrecord_schemas.errors import NotFound, Refused
from onrecord_schemas.record.checkpoints import RememberedHead
from onrecord_schemas.record.commands import Command, CreateLedger
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.record.versions import FORMAT, latest
from onrecord_workers.progress import Progress, silent

if TYPE_CHECKING:
    from onrecord.client.git import GitDuties
    from onrecord.client.remote import RemoteLedger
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
        self.location = Location.of(ledger, home)
        self.home = home_folder(home)
        self.progress = progress
        self._key = key
        self._heads = HeadCache(self.home, repr(self.location))

    @property
    def key(self) -> "Key":
        self._key = self._key or current_key(self.location, self.home)
        return self._key

    @cached_property
    def ledger(self) -> Ledger:
        if self.location.transport == "http":
            from onrecord.client.remote import RemoteLedger

            return RemoteLedger(self.location.address, self.key)
        return LocalLedger(self.location, self.progress)

    @property
    def _service(self) -> "RemoteLedger | None":
        return cast("RemoteLedger", self.ledger) if self.location.transport == "http" else None

    def reader(self) -> LedgerReader:
        """The ledger's read side, once it is known to continue the history that this user has seen."""
        self._look()
        return self.ledger.reader

    def damage(self) -> str | None:
        """Why the ledger answers no question, if so."""
        return damage_in(self._look)

    def last_audit(self) -> LastAudit | None:
        """The newest audit of this ledger that was made on this machine."""
        return self._heads.last_audit()

    def _look(self) -> RememberedHead | None:
        """The ledger's id and newest entry, checked against what this user has seen; None if there is no ledger."""
        known = newest.ledger if (newest := self._heads.newest) else None
        seen = self._heads.remembered(known)
        if isinstance(self.ledger, LocalLedger):
            head = self.ledger.head()
        else:
            head = cast("RemoteLedger", self.ledger).head([sighting.head.seq for sighting in seen])
        reader = self.ledger.reader
        current = RememberedHead(ledger_id(reader), head) if head else None
        self._require_pinned_ledger()
        if current and current.ledger != known:
            seen = self._heads.remembered(current.ledger)
        self._heads.check(reader, current, seen)
        return current

    def _ledger_of_token(self) -> str | None:
        return key.ledger if (key := self._key or key_from_environment()) else None

    @cached_property
    def _git(self) -> "GitDuties | None":
        if self.location.transport != "git":
            return None
        from onrecord.client.git import GitDuties

        return GitDuties(self.ledger)

    @property
    def hides_cases_from_repository(self) -> bool:
        """Whether the ledger is in git and keeps its case ids from those who read the repository."""
        return bool(self._git and self._git.keeps_evidence_apart)

    def _require_pinned_ledger(self) -> None:
        if self._git:
            self._git.require_pinned_ledger(self._ledger_of_token())

    def _confirm_open(self, experiment: str, candidate: Candidate, *, trusting_own: bool = False) -> None:
        """Call before acting on a pass. On git, every job holds a worker's key, so no verdict is taken on trust."""
        if last := self.last_audit():
            last.require_no_grave_fault()
        if self._git:
            with self.progress("Recomputing the candidate's verdicts", None):
                self._git.check_grounds(experiment, candidate, trusting_own=trusting_own)

    def _existing(self) -> RememberedHead:
        if (current := self._look()) is None:
            self.location.require_writable()
            raise NotFound(f"there is no ledger at {self.location!r}; `onrecord preregister PLAN` starts one")
        return current

    def _existing_reader(self) -> LedgerReader:
        self._existing()
        return self.ledger.reader

    def create(self) -> str:
        """Founds the ledger with this user's key as its admin, unless it exists. Returns its id."""
        if current := self._look():
            return current.ledger
        self.location.require_writable()
        nonce = secrets.token_hex(16)
        founder = Sender(self.ledger, derive_ledger_id(self.key.public, nonce), self.key)
        try:
            founder.send(CreateLedger(founder_name(), FORMAT, latest().rules), idempotency_key=nonce)
        except Refused:
            # Somebody else may have founded it in the same instant.
            if self._look() is None:
                raise
        else:
            if self._git:
                self._git.announce_founding()
        return self._existing().ledger

    def sender(self) -> Sender:
        """Signs as this user, together with the newest entry that they have seen."""
        newest = self._heads.newest or self._existing()
        return Sender(self.ledger, newest.ledger, self.key, newest.head, partial(self._heads.saw, newest.ledger))

    def send(self, command: Command, blobs: Mapping[str, bytes] = {}, *, idempotency_key: str | None = None) -> Record:
        """Returns the entry that holds the command."""
        return self.sender().send(command, blobs, idempotency_key)

    def forget(self) -> None:
        """Accepts the ledger as it is now, after it was restored or replaced on purpose."""
        self._heads.forget(claimed_ledger_id(self.ledger.reader))

    def close(self) -> None:
        self._heads.save()
        if "ledger" in self.__dict__:
            self.ledger.reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
