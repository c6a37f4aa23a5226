"""The state that an auditor builds from the chain alone, trusting no store."""

import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from onrecord_ledger.log.chain import Record
from onrecord_ledger.projections.documents import Access, LedgerInfo
from onrecord_ledger.projections.position import parse_position
from onrecord_ledger.projections.state import Fetch, State
from onrecord_ledger.queries.members import key_view
from onrecord_ledger.queries.runs import RunToJudge, run_in_state
from onrecord_ledger.replay import MAX_DOCUMENTS_IN_MEMORY, KeyFilter, Projector
from onrecord_ledger.rules import decide, plans, versions_of
from onrecord_ledger.rules.context import Unchanged
from onrecord_ledger.stores import POSITION
from onrecord_ledger.stores.sqlite import SqliteStore
from onrecord_schemas.errors import OnrecordError
from onrecord_schemas.record.commands import Amend, RecordVerdict
from onrecord_schemas.record.events import Entry
from onrecord_schemas.views import KeyView


def link_faults(
    entry: Entry, place: int, prev: str, time: datetime | None, hash_at: Callable[[int], str | None]
) -> list[str]:
    """How an entry fails to follow the one before it, which has the hash `prev` and this `time`."""
    after = entry.request.after
    problems = {
        f"it is numbered {entry.seq}, where {place} is due": entry.seq != place,
        f"its prev is not the hash of entry {place - 1}: one of the two was altered": entry.prev != prev,
        "it is dated before the entry that it follows": time and entry.time < time,
        "its signer had seen another history before it": after and hash_at(after.seq) != after.hash,
    }
    return [detail for detail, found in problems.items() if found]


def rule_fault(state: State, record: Record) -> str | None:
    """How the entry departs from what the rules of its own version conclude, if it does."""
    entry = record.entry
    try:
        event = decide(state, entry.actor, entry.time, entry.request, versions_of(state, entry))
    except OnrecordError as error:
        return f"the rules refuse it: {error}"
    except Exception as error:
        # The rules assume a state that the rules made, and an altered entry can leave any other.
        return f"the rules cannot be applied to it: {error!r:.200}"
    if isinstance(event, Unchanged):
        return f"it repeats entry {event.seq}"
    if event == entry.event:
        return None
    recorded, decided = msgspec.to_builtins(entry.event), msgspec.to_builtins(event)
    differing = {key: decided.get(key) for key in decided | recorded if decided.get(key) != recorded.get(key)}
    return f"the rules lead to another event, with {msgspec.json.encode(differing).decode():.300}"


class _HastyStore(SqliteStore):
    """Nothing is lost with it, so it does not wait for the disk."""

    def _connect(self) -> sqlite3.Connection:
        connection = super()._connect()
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        return connection


class ReplayedLedger:
    """Spills into `store`, in a scratch folder, so that memory stays flat."""

    def __init__(self, scratch: Path) -> None:
        self.store = _HastyStore(scratch)
        self._projector = Projector(State())
        self._keys = KeyFilter(self.store)
        self._fetch: Fetch = self._keys.fetch
        self._may_spill = True

    def resume(self, *, read_only: bool) -> None:
        """Goes on from what an earlier replay spilled into this folder."""
        self._fetch, self._may_spill = self.store.documents, not read_only
        self._projector = Projector(State(self._fetch), parse_position(self._fetch([POSITION])[0]))

    def rule_fault(self, record: Record) -> str | None:
        return rule_fault(self._projector.state, record)

    def apply(self, record: Record) -> None:
        # An entry that the rules refuse has been reported, and may not fit the state at all.
        with suppress(Exception):
            self._projector.apply(record)
        if len(self._projector.state.known) > MAX_DOCUMENTS_IN_MEMORY and self._may_spill:
            self.spill()

    def spill(self) -> None:
        # An altered entry can leave a state that the rules never made. The fault is reported there.
        with suppress(Exception):
            self._projector.file_cards()
        self._keys.note_stored(batch := self._projector.take())
        self.store.append(batch)
        self._projector.state = State(self._fetch)

    def documents_changed_by(self, lines: Iterable[bytes]) -> set[str]:
        for line in lines:
            self._projector.follow(line)
        return {POSITION, *self._projector.take().documents}

    @property
    def time(self) -> datetime | None:
        return self._projector.time

    @property
    def ledger_id(self) -> str | None:
        info = self._projector.state.get(LedgerInfo, "")
        return info.ledger if info else None

    @property
    def founder(self) -> str | None:
        info = self._projector.state.get(LedgerInfo, "")
        return info.founder if info else None

    def unrevoked_key(self, key: str) -> KeyView | None:
        access = self._projector.state.get(Access, key)
        return key_view(access) if access and not access.revoked else None

    def run(self, verdict: RecordVerdict) -> RunToJudge | None:
        """The run that it judges. Rules 1 set no tasks."""
        state = self._projector.state
        # An altered entry can leave a state that the rules never made. The fault is reported there.
        with suppress(Exception):
            return run_in_state(state, verdict.run, with_tasks=verdict.task is not None)
        return None

    def case_lists_of(self, command: Amend) -> tuple[str | None, str | None]:
        with suppress(OnrecordError):
            return plans.case_lists_of(self._projector.state, command)
        return None, None
