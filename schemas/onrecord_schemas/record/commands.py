"""Commands: what a member asks of the ledger, and signs."""

from datetime import datetime
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from onrecord_schemas.base import (
    Count,
    Disposition,
    Hash,
    Label,
    Message,
    Outcome,
    Prose,
    PublicKey,
    Seq,
    Signature,
    Slug,
    Status,
)
from onrecord_schemas.errors import Refused
from onrecord_schemas.plan import DesignStatement, Identity, Plan

Role = Literal["admin", "author", "runner", "worker", "owner", "reader"]
ROLES: tuple[Role, ...] = get_args(Role)
Credential = Literal["key", "token", "invitation"]
Ground = Literal[
    "measurement-invalid", "metric-gamed", "rare-severe-failure", "harm-to-segment", "accepted-risk", "other"
]
Moment = Annotated[datetime, Meta(tz=True)]


class BaseCommand(Message, frozen=True, tag_field="type"):
    """The tag is the stored name. A change of meaning gets a new tag and leaves the old one readable."""


class CreateLedger(BaseCommand, frozen=True, tag="create-ledger/1"):
    name: Slug
    format: int
    rules: int


class Grant(BaseCommand, frozen=True, tag="grant/1"):
    """Gives a member a key, or sets a key's roles. A token's or invitation's key is derived from its secret."""

    name: Slug
    key: PublicKey
    roles: tuple[Role, ...]
    credential: Credential = "key"
    expires: Moment | None = None


class Rotate(BaseCommand, frozen=True, tag="rotate/1"):
    """Replaces the signer's own key. Signed with an invitation, it is how a new member joins."""

    key: PublicKey


class Revoke(BaseCommand, frozen=True, tag="revoke/1"):
    """Revokes one key of a member, or all of them."""

    name: Slug
    reason: Prose
    key: PublicKey | None = None


class Preregister(BaseCommand, frozen=True, tag="preregister/1"):
    plan: Plan
    design: DesignStatement | None = None


class Amend(BaseCommand, frozen=True, tag="amend/1"):
    plan: Plan
    reason: Prose
    design: DesignStatement | None = None


class Source(Message, frozen=True):
    """A file that results were read from. It is listed once for each arm; a side table has none."""

    name: Label
    digest: Hash | None = None
    arm: Slug | None = None
    format: Label | None = None
    rows: Count = 0
    left_out: Count = 0
    model: Label | None = None
    created: Moment | None = None
    notes: tuple[Prose, ...] = ()


class Profile(Message, frozen=True):
    """What the rules need to know of evidence: its case set, and a fingerprint for each arm and column.

    `constant` names the columns that hold one value throughout, whose fingerprints say little about their origin.
    """

    cases: Hash
    count: Count
    baseline_count: Count
    fingerprints: dict[Slug, dict[Label, Hash]]
    constant: dict[Slug, tuple[Label, ...]] = {}


class Signed(Message, frozen=True):
    """A JSON document as the text that was signed."""

    actor: PublicKey
    signature: Signature
    body: str


class PublishedFile(Message, frozen=True):
    name: Label
    digest: Hash
    arm: Slug | None = None


class Publication(Message, frozen=True):
    """A run request from a publisher that cannot read the ledger. A gateway turns its files into evidence."""

    ledger: Hash
    key: Label
    experiment: Slug
    files: tuple[PublishedFile, ...]
    identity: dict[Slug, Identity] = {}
    evaluator: Label | None = None


class SubmitRun(BaseCommand, frozen=True, tag="submit-run/1"):
    """`identity` holds each arm's `per_run` values. `publication` is present when a gateway relays the run."""

    experiment: Slug
    plan_hash: Hash
    evidence: Hash
    profile: Profile
    sources: tuple[Source, ...] = ()
    identity: dict[Slug, Identity] = {}
    publication: Signed | None = None


class Finding(Message, frozen=True):
    """The part of one challenger's result that the chain holds. Case ids stay in the packet."""

    outcome: Outcome
    disposition: Disposition
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    n: Count = 0
    guardrails: dict[Label, Status] = {}
    zero_tolerance_breaches: tuple[Label, ...] = ()


class Result(Message, frozen=True):
    """A packet in brief. `harmed` names the segments that fell or breached a guardrail."""

    method: Seq
    result_hash: Hash
    arm: Slug
    findings: dict[Slug, Finding]
    look: Seq = 1
    failed_checks: tuple[Label, ...] = ()
    harmed: tuple[str, ...] = ()

    @property
    def finding(self) -> Finding:
        return self.findings[self.arm]

    def is_negative(self, arm: str) -> bool:
        return self.findings[arm].outcome not in ("CONFIRMED", "GO", "RANKED") or bool(self.harmed and arm == self.arm)


class RecordVerdict(BaseCommand, frozen=True, tag="record-verdict/1"):
    """`overlaps` counts the cases shared with each earlier run's evidence; null where that was erased."""

    experiment: Slug
    run: Seq
    packet: Hash
    result: Result
    overlaps: dict[Hash, Count | None] = {}


class FailRun(BaseCommand, frozen=True, tag="fail-run/1"):
    experiment: Slug
    run: Seq
    cause: Prose


class RetryRun(BaseCommand, frozen=True, tag="retry-run/1"):
    experiment: Slug
    run: Seq


class Override(BaseCommand, frozen=True, tag="override/1"):
    """`verdict` is the hash of the verdict's entry."""

    experiment: Slug
    verdict: Hash
    disposition: Disposition
    reason: Prose
    ground: Ground = "other"
    arm: Slug | None = None


class Cosign(BaseCommand, frozen=True, tag="cosign/1"):
    """`override` is the hash of the override's entry."""

    experiment: Slug
    override: Hash


class Expire(BaseCommand, frozen=True, tag="expire/1"):
    experiment: Slug
    reason: Prose
    trigger: Label | None = None


class MarkAffected(BaseCommand, frozen=True, tag="mark-affected/1"):
    experiment: Slug
    run: Seq
    reason: Prose


class Withdraw(BaseCommand, frozen=True, tag="withdraw/1"):
    experiment: Slug
    reason: Prose


class AttachNote(BaseCommand, frozen=True, tag="attach-note/1"):
    experiment: Slug
    text: Prose
    kind: Literal["memo", "method-decision"] = "memo"


class Erase(BaseCommand, frozen=True, tag="erase/1"):
    """Erases a run's evidence and packets or, with no run, the plan's case list."""

    experiment: Slug
    reason: Prose
    run: Seq | None = None


class Link(BaseCommand, frozen=True, tag="link/1"):
    offline: Slug
    online: Slug
    change: Label


class ExplainDisagreement(BaseCommand, frozen=True, tag="explain-disagreement/1"):
    offline: Slug
    online: Slug
    cause: Prose
    actions: tuple[Prose, ...]
    reweighted_gap: float | None = None


class LogRung(BaseCommand, frozen=True, tag="log-rung/1"):
    """`verdicts` are hashes of verdict entries. `data` and `economics` are the entry bar of fine-tuning."""

    gap: Slug
    rung: Annotated[int, Meta(ge=0, le=9)]
    finding: Literal["entry", "exit", "inapplicable"]
    evidence: Prose
    verdicts: tuple[Hash, ...] = ()
    data: Prose = ""
    economics: Prose = ""


Command = (
    CreateLedger
    | Grant
    | Rotate
    | Revoke
    | Preregister
    | Amend
    | SubmitRun
    | RecordVerdict
    | FailRun
    | RetryRun
    | Override
    | Cosign
    | Expire
    | MarkAffected
    | Withdraw
    | AttachNote
    | Erase
    | Link
    | ExplainDisagreement
    | LogRung
)


class Head(Message, frozen=True):
    seq: Seq
    hash: Hash


class Request(Message, frozen=True):
    """What a member signs. `key` makes it idempotent; `after` pins the history that the signer had seen."""

    ledger: Hash
    key: Label
    command: Command
    after: Head | None = None


def read_publication(signed: Signed) -> Publication:
    try:
        return msgspec.json.decode(signed.body, type=Publication)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise Refused(f"the publication is not valid: {error}") from error
