"""What travels between the service and its callers, over HTTP and Redis streams. None of it enters the chain."""

from typing import Annotated, Generic, Literal, TypeVar

import msgspec

from onrecord_schemas.base import Count, Disposition, Hash, Label, Message, Outcome, Seq
from onrecord_schemas.record.commands import Moment, Signed
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.views import KeyView, RunStatus, Verdict

T = TypeVar("T")

MAX_PAGE = 1_000
MAX_QUERY_TEXT = 512
READ_LIMIT = 1_000
HELD_LIMIT = 20
Limit = Annotated[int, msgspec.Meta(ge=1, le=READ_LIMIT)]
Name = Annotated[str, msgspec.Meta(max_length=2_000)]


class Call(Message, frozen=True):
    """What a key signs to make one HTTP request. `target` is the path and query; `body` is the body's hash."""

    audience: Label
    method: Label
    target: str
    body: Hash
    time: Moment
    nonce: Annotated[str, msgspec.Meta(min_length=16, max_length=64)]


ProblemKind = Literal[
    "refused",
    "unauthenticated",
    "not-authorized",
    "not-found",
    "too-large",
    "too-fast",
    "tampered",
    "unreachable",
    "bug",
]


class Problem(msgspec.Struct, frozen=True):
    """The body of every error."""

    kind: ProblemKind
    message: str


class Page(msgspec.Struct, Generic[T], frozen=True):
    """For older items, ask again with this `before`. It is null after the last page."""

    items: list[T]
    before: int | None


class Membership(KeyView, frozen=True, kw_only=True):
    """The caller, and the id of the ledger."""

    ledger: str


class RunState(msgspec.Struct, frozen=True):
    run: int
    status: RunStatus
    failure: str | None = None
    verdict: Verdict | None = None


class Read(Message, frozen=True, tag_field="read"):
    """One question to the store. The CLI and the Python client compute their answers from these."""


class ReadLast(Read, frozen=True, tag="last"):
    """The answer gives the newest line, then those at `also`. With `to_run`, that experiment's plan is sent ahead."""

    also: Annotated[list[Count], msgspec.Meta(max_length=READ_LIMIT)] = []
    to_run: Name | None = None


class ReadLines(Read, frozen=True, tag="lines"):
    after: Count
    limit: Limit


class ReadLinesAt(Read, frozen=True, tag="lines-at"):
    seqs: Annotated[list[Count], msgspec.Meta(max_length=READ_LIMIT)]


class ReadTopic(Read, frozen=True, tag="topic"):
    name: Name
    limit: Limit
    before: Count | None = None


class ReadDocuments(Read, frozen=True, tag="documents"):
    keys: Annotated[list[Name], msgspec.Meta(max_length=READ_LIMIT)]


class ReadPending(Read, frozen=True, tag="pending"):
    limit: Limit


class ReadHeld(Read, frozen=True, tag="held"):
    """The answer gives the positions of those that the store holds."""

    hashes: Annotated[list[Hash], msgspec.Meta(max_length=HELD_LIMIT)]


AnyRead = ReadLast | ReadLines | ReadLinesAt | ReadTopic | ReadDocuments | ReadPending | ReadHeld


class Found(Message, frozen=True):
    """`ahead` holds documents that the caller is likely to ask for next."""

    seqs: list[int] = []
    data: list[bytes | None] = []
    ahead: dict[str, bytes | None] = {}


CheckStatus = Literal["ok", "warning", "failed"]


class Diagnosis(Message, frozen=True):
    """The result of one of `doctor`'s checks."""

    check: str
    status: CheckStatus
    detail: str


class Parcel(Message, frozen=True):
    """A message for the inbox: a signed `Publication`, and its files in base64, by their digests."""

    publication: Signed
    files: dict[Hash, bytes]


class Announcement(msgspec.Struct, frozen=True):
    """A run has ended: with a verdict or, if `failure` is set, without one. `seq` and `hash` are of that entry."""

    experiment: str
    run: Seq
    seq: Seq
    hash: str
    candidate: Candidate
    outcome: Outcome | None = None
    disposition: Disposition | None = None
    binding: bool = False
    result_hash: str | None = None
    failure: str | None = None


class Receipt(msgspec.Struct, frozen=True):
    """The gateway's answer to the inbox message with the id `message`. `ended` is set if the run had already ended."""

    message: str
    accepted: bool
    run: Seq | None = None
    ended: Announcement | None = None
    problem: Problem | None = None
