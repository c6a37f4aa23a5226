"""A ledger behind the HTTP API, with the interface of a local one."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec
from urllib3 import encode_multipart_formdata

from onrecord.client.transport import Transport
from onrecord_ledger.log.chain import Record, parse_entry
from onrecord_ledger.log.keys import Key
from onrecord_ledger.queries.ledger import head_of
from onrecord_ledger.queries.plans import plan
from onrecord_schemas import messages
from onrecord_schemas.errors import NotFound, Refused, Unreachable
from onrecord_schemas.messages import HELD_LIMIT, MAX_PAGE, READ_LIMIT, Diagnosis, Found, Page, RunState
from onrecord_schemas.packet import ToLabel
from onrecord_schemas.plan import Identity
from onrecord_schemas.record.commands import Head, Signed
from onrecord_schemas.record.text import TEXT_MAGIC
from onrecord_schemas.views import NextCases

T = TypeVar("T")

# Proxies close a connection that is silent for long.
LONGEST_WAIT_SECONDS = 25


class RemoteReader(threading.local):
    """Each thread has its own connection, and its own documents that the service sent ahead.

    Such a document answers one read, and is dropped when the thread next looks at the head, as every verb first does.
    The same goes for the lines at `also`, which the next look fetches.
    """

    def __init__(self, url: str, key: Key) -> None:
        self.transport = Transport(url, key)
        self.ahead: dict[str, bytes | None] = {}
        self.also: list[int] = []
        self._lines_ahead: dict[int, bytes | None] = {}
        self._to_run: str | None = None

    @contextmanager
    def preparing(self, experiment: str) -> Iterator[None]:
        """The look at the head brings the plan, and what it brings answers every read until the run is sent."""
        self._to_run = experiment
        try:
            yield
        finally:
            self._to_run, self.ahead = None, {}

    def _read(self, question: messages.Read) -> Found:
        answer = self.transport.request("POST", "/api/store", msgspec.json.encode(question), "application/json")
        found = self.transport.decode(answer, Found)
        self.ahead |= found.ahead
        return found

    def last(self) -> tuple[int, bytes] | None:
        self.ahead, self._lines_ahead, self.also, also = {}, {}, [], self.also
        try:
            found = self._read(messages.ReadLast(also, self._to_run))
        except Refused as error:
            if "unknown field" in str(error):
                raise Unreachable("the service runs an earlier release than this client; upgrade it first") from error
            raise
        self._lines_ahead = dict(zip(found.seqs[1:], found.data[1:], strict=False))
        return (found.seqs[0], found.data[0] or b"") if found.seqs else None

    def lines(self, after: int, limit: int) -> list[bytes]:
        lines: list[bytes] = []
        while (count := min(READ_LIMIT, limit - len(lines))) > 0:
            page = self._read(messages.ReadLines(after + len(lines), count)).data
            lines += [line or b"" for line in page]
            if len(page) < count:
                break
        return lines

    def lines_at(self, seqs: Sequence[int]) -> list[bytes | None]:
        ahead, self._lines_ahead = self._lines_ahead, {}
        if all(seq in ahead for seq in seqs):
            return [ahead[seq] for seq in seqs]
        starts = range(0, len(seqs), READ_LIMIT)
        return [line for at in starts for line in self._read(messages.ReadLinesAt([*seqs[at : at + READ_LIMIT]])).data]

    def topic(self, name: str, limit: int, before: int | None = None) -> list[int]:
        seqs: list[int] = []
        while (count := min(READ_LIMIT, limit - len(seqs))) > 0:
            page = self._read(messages.ReadTopic(name, count, seqs[-1] if seqs else before)).seqs
            seqs += page
            if len(page) < count:
                break
        return seqs

    def documents(self, keys: Sequence[str]) -> list[bytes | None]:
        known = {key: self.ahead[key] if self._to_run else self.ahead.pop(key) for key in keys if key in self.ahead}
        wanted = [key for key in keys if key not in known]
        for at in range(0, len(wanted), READ_LIMIT):
            some = wanted[at : at + READ_LIMIT]
            known.update(zip(some, self._read(messages.ReadDocuments(some)).data, strict=True))
        return [known[key] for key in keys]

    def blob(self, hash: str) -> bytes | None:
        try:
            return self.transport.request("GET", f"/api/store/{hash}")
        except NotFound:
            return None

    def has_blobs(self, hashes: Sequence[str]) -> list[bool]:
        starts = range(0, len(hashes), HELD_LIMIT)
        held = {at + n for at in starts for n in self._read(messages.ReadHeld([*hashes[at : at + HELD_LIMIT]])).seqs}
        return [position in held for position in range(len(hashes))]

    def pending(self, limit: int) -> list[int]:
        return self._read(messages.ReadPending(min(limit, READ_LIMIT))).seqs

    def close(self) -> None:
        self.transport.close()


def _listed(identities: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [f"{arm}.{key}={value}" for arm, identity in identities.items() for key, value in identity.items()]


class RemoteLedger:
    def __init__(self, url: str, key: Key) -> None:
        self.reader = RemoteReader(url, key)

    def head(self, seen: list[int]) -> Head | None:
        """The lines at `seen` come in the same answer."""
        self.reader.also = sorted(set(seen))
        return head_of(self.reader)

    def submit(self, signed: Signed, blobs: Mapping[str, bytes] = {}, *, own: bool = False) -> Record:
        """The service checks everything, whatever `own` says."""
        self.reader.ahead = {}
        named = (("text" if data.startswith(TEXT_MAGIC) else "blob", data) for data in blobs.values())
        files = [("request", msgspec.json.encode(signed)), *named]
        form = encode_multipart_formdata([(name, (name, data, "application/octet-stream")) for name, data in files])
        return parse_entry(self.reader.transport.request("POST", "/api/requests", *form))

    def ask(self, path: str, kind: type[T], **parameters: object) -> T:
        """One trip, for a question that takes many reads of the store. A parameter that is None is left out."""
        transport, given = self.reader.transport, {name: one for name, one in parameters.items() if one is not None}
        query = urlencode(given, doseq=True, errors="replace", quote_via=quote)
        return transport.decode(transport.request("GET", f"{path}?{query}" if query else path), kind)

    def ask_about(self, experiment: str, question: str, kind: type[T], **parameters: object) -> T:
        if not experiment or "/" in experiment:
            # It would lead to another route. The look-up refuses it as it does any unknown id.
            plan(self.reader, experiment)
        path = f"/api/experiments/{quote(experiment, errors='replace')}/{question}"
        return self.ask(path, kind, **parameters)

    def diagnoses(self) -> list[Diagnosis]:
        return self.ask("/api/health", list[Diagnosis])

    def search(self, path: str, kind: type[Page[T]], limit: int, before: int | None, **filters: str | None) -> Page[T]:
        """The service searches, since doing it here would download a whole catalog."""
        items = list[T]()
        for remaining in range(limit, 0, -MAX_PAGE):
            given = filters | {"limit": min(remaining, MAX_PAGE), "before": before}
            page = self.ask(path, kind, **{name: value for name, value in given.items() if value != ""})
            items += page.items
            if (before := page.before) is None:
                break
        return Page(items, before)

    def next_cases(self, experiment: str, identities: Mapping[str, Identity], *, rest: bool) -> NextCases:
        return self.ask_about(experiment, "next", NextCases, arm_identity=_listed(identities), rest=rest)

    def outputs_to_label(self, experiment: str, identity: Mapping[str, Mapping[str, str]]) -> list[ToLabel]:
        return self.ask_about(experiment, "drawn", list[ToLabel], arm_identity=_listed(identity))

    def wait(self, experiment: str, run: int, seconds: float) -> RunState:
        """The run once it has ended, or after about this long. The service waits, so nobody polls."""
        transport, deadline = self.reader.transport, time.monotonic() + seconds
        while True:
            wait = math.ceil(min(max(0, deadline - time.monotonic()), LONGEST_WAIT_SECONDS))
            target = f"/api/experiments/{quote(experiment, safe='')}/runs/{run}?wait={wait}"
            state = transport.decode(transport.request("GET", target), RunState)
            if state.status != "pending" or time.monotonic() >= deadline:
                return state
