"""Entries as bytes: one line of JSON, hashed exactly as stored."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache

import msgspec
from blake3 import blake3

from onrecord_ledger.log.hashing import id_of
from onrecord_schemas.base import SLUG_IN_WORDS
from onrecord_schemas.errors import Refused, Tampered
from onrecord_schemas.record.commands import Head, Request, Signed, SubmitRun
from onrecord_schemas.record.events import Entry, Event

NO_PREV = "0" * 64
MAX_REQUEST_BYTES = 2 * 2**20
MAX_ENTRY_BYTES = 8 * 2**20

_read_entry = msgspec.json.Decoder(Entry).decode
_read_request = msgspec.json.Decoder(Request).decode


class Record(msgspec.Struct, frozen=True, gc=False):
    """A decoded entry and the hash of its line."""

    entry: Entry
    hash: str

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def head(self) -> Head:
        return Head(self.entry.seq, self.hash)


class _Envelope(msgspec.Struct):
    actor: str
    signature: str
    request: msgspec.Raw


def parse_request(signed: Signed) -> Request:
    """Refuses a body that could not be stored, byte for byte, inside one line."""
    if len(signed.body.encode(errors="replace")) > MAX_REQUEST_BYTES:
        raise Refused(f"a request may take at most {MAX_REQUEST_BYTES >> 20} MiB")
    if "\n" in signed.body or "\r" in signed.body or signed.body != signed.body.strip():
        raise Refused("a signed request must be one line of JSON, with no space around it")
    try:
        return _read_request(signed.body)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refused(f"the request is not valid: {_in_words(str(error))}") from error


def _in_words(problem: str) -> str:
    problem = re.sub(r"`str` matching regex '\^\[0-9a-f\]\{(\d+)\}\$'", r"\1 hexadecimal digits", problem)
    problem = re.sub(r"`str` matching regex '.*'", SLUG_IN_WORDS, problem)
    return problem.replace(" - at `$.command.", " for `")


def format_entry(seq: int, prev: str, time: datetime, signed: Signed, event: Event) -> bytes:
    fields = {"seq": seq, "prev": prev, "time": time, "actor": signed.actor, "signature": signed.signature}
    line = msgspec.json.encode(fields | {"request": msgspec.Raw(signed.body), "event": event})
    if len(line) > MAX_ENTRY_BYTES:
        raise Refused(f"an entry may take at most {MAX_ENTRY_BYTES >> 20} MiB")
    return line


@cache
def _relaxed_reader() -> Callable[[bytes], Entry]:
    from onrecord_ledger.log.relaxed import without_patterns  # Only a replay needs it.

    return msgspec.json.Decoder(without_patterns(Entry)).decode


def parse_entry(line: bytes, *, relaxed: bool = False) -> Record:
    """`relaxed` does not check how runs and verdicts spell hashes and names. It is for a line whose hash is checked."""
    try:
        return Record(_relaxed_reader()(line) if relaxed else _read_entry(line), blake3(line).hexdigest())
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Tampered(f"an entry cannot be read ({error}); it is damaged, or from a newer release") from error


def signed_request(line: bytes) -> Signed:
    envelope = msgspec.json.decode(line, type=_Envelope)
    return Signed(envelope.actor, envelope.signature, bytes(envelope.request).decode())


def signatures_hold(signed: Signed, request: Request) -> bool:
    """Checks the actor's signature and, on a relayed run, the publisher's too."""
    from onrecord_ledger.log.keys import is_signed  # Reading a ledger need not load the cryptography library.

    publication = request.command.publication if isinstance(request.command, SubmitRun) else None
    return is_signed("request", signed) and (publication is None or is_signed("publication", publication))


def derive_ledger_id(founder: str, request_key: str) -> str:
    """Derived from the first key, so that nobody else can found a ledger under the same id."""
    return id_of(["ledger", founder, request_key])
