"""What notifications keep in Redis. It lies apart from the projections, so `rebuild` leaves it alone."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib.resources import files
from typing import NamedTuple, TypeVar

import msgspec

from onrecord_ledger.log.hashing import digest
from onrecord_ledger.stores.redis import CHAIN, RedisStore, seq_of, translated_errors
from onrecord_schemas.notifications import Notification

T = TypeVar("T")
Write = tuple[str | bytes | int, ...]

_PREFIX = "onrecord:notifications:"
MESSAGES, STATE, ALARMS, GATES, LEASE = (_PREFIX + name for name in ("outbox", "state", "alarms", "gates", "lease:"))
KEPT_MESSAGES = 50_000


class Place(msgspec.Struct, frozen=True):
    """How far the watcher has read the chain. Entries up to `began_at_seq` came before notifications were on."""

    seq: int
    hash: str
    began_at_seq: int
    # When it last found no entry left to read.
    level_at: datetime
    round: int = 0


class Cursor(msgspec.Struct, frozen=True):
    """The last message that an address is done with, and how the next one fares."""

    number: int
    failing_since: datetime | None = None
    failure: str | None = None
    dropped: int = 0
    dropped_at: datetime | None = None


class Queued(NamedTuple):
    number: int
    id: str
    notification: Notification
    queued_at: datetime


class Backlog(NamedTuple):
    address: str
    messages: int
    oldest_seconds: float
    cursor: Cursor


def put(field: str, value: object) -> Write:
    return "HSET", STATE, field, msgspec.json.encode(value)


class Outbox:
    def __init__(self, store: RedisStore) -> None:
        self.store = store
        self._commit = store.redis.register_script(files(__package__).joinpath("commit.lua").read_text())

    @translated_errors()
    def get(self, field: str, kind: type[T]) -> T | None:
        data = self.store.redis.hget(STATE, field)
        return None if data is None else msgspec.json.decode(data, type=kind)

    @translated_errors()
    def set(self, field: str, value: object) -> None:
        self.store.redis.execute_command(*put(field, value))

    @translated_errors()
    def _write_if(self, key: str, field: str, expected: str | bytes, writes: Iterable[Write]) -> bool:
        return bool(self._commit([key], [msgspec.msgpack.encode([field, _text(expected), [*map(_texts, writes)]])]))

    def swap(self, field: str, before: object, after: object, writes: Sequence[Write] = ()) -> bool:
        """All of it, or nothing if another replica has changed the field. None stands for a field that is unset."""
        expected = b"" if before is None else msgspec.json.encode(before)
        return self._write_if(STATE, field, expected, [*writes, put(field, after)])

    def adding(self, notification: Notification) -> Write:
        """Its id in the stream is `0-N`, so that a backlog is a subtraction."""
        fields = "body", msgspec.json.encode(notification), "at", self.store.now().isoformat()
        return "XADD", MESSAGES, "MAXLEN", "~", KEPT_MESSAGES, "0-*", *fields

    @translated_errors()
    def add(self, notification: Notification) -> None:
        self.store.redis.execute_command(*self.adding(notification))

    @translated_errors()
    def last_number(self) -> int:
        return max((_number(id) for id, _ in self.store.redis.xrevrange(MESSAGES, count=1)), default=0)

    @translated_errors()
    def after(self, number: int) -> Queued | None:
        for id, fields in self.store.redis.xrange(MESSAGES, f"0-{number + 1}", count=1):
            message_id = f"msg_{digest(id + fields[b'body'])[:32]}"
            notification = msgspec.json.decode(fields[b"body"], type=Notification)
            return Queued(_number(id), message_id, notification, datetime.fromisoformat(fields[b"at"].decode()))
        return None

    def hold(self, lease: str, holder: str, seconds: float) -> bool:
        """Keeps or takes a lease, so that one replica does a job."""
        write = "SET", LEASE + lease, holder, "PX", max(1, int(1000 * seconds))
        return any(self._write_if(LEASE + lease, "", expected, [write]) for expected in (holder, ""))

    @translated_errors()
    def enrol(self, addresses: Sequence[str]) -> bool:
        """A new address gets only what happens from now on. One that is left out keeps its cursor, unreported.

        Returns whether this turns notifications on, with nobody waiting for what happened before.
        """
        before = self.addresses()
        are_new = [self.swap(f"cursor:{address}", None, Cursor(self.last_number())) for address in addresses]
        if [*addresses] != before:
            self.set("addresses", addresses)
        return bool(addresses) and all(are_new) and not before

    def addresses(self) -> list[str]:
        return self.get("addresses", list[str]) or []

    def cursor(self, address: str) -> Cursor:
        if (cursor := self.get(f"cursor:{address}", Cursor)) is None:
            self.swap(f"cursor:{address}", None, cursor := Cursor(self.last_number()))
        return cursor

    def backlogs(self) -> list[Backlog]:
        found = []
        for address in self.addresses():
            waiting = self.after((cursor := self.cursor(address)).number)
            age = (self.store.now() - waiting.queued_at).total_seconds() if waiting else 0
            found.append(Backlog(address, self.last_number() - cursor.number, max(0, age), cursor))
        return found

    @translated_errors()
    def unread_entries(self) -> int:
        """How far the watcher is behind the chain."""
        place = self.get("place", Place) if self.addresses() else None
        return max(0, seq_of(self.store.redis.xrevrange(CHAIN, count=1)[0][0]) - place.seq) if place else 0


def _number(id: bytes) -> int:
    return int(id.partition(b"-")[2])


def _text(part: str | bytes | int) -> str:
    """Lua's unpacker knows no binary type."""
    return part.decode() if isinstance(part, bytes) else str(part)


def _texts(write: Write) -> list[str]:
    return [*map(_text, write)]
