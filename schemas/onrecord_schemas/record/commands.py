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
    TakenLook,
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
    """`keeps_cases` says that the plan's new case list holds all of the old one. The writer and auditor check it."""

    plan: Plan
    reason: Prose
    design: DesignStatement | None = None
    keeps_cases: bool = False


# What a run showed of a value in the plan: its log agreed, the runner repeated it, or either of them differed.
Backing = Literal["log", "runner", "contradicted"]


class Support(Message, frozen=True):
    """What bears out the plan's account of one arm in one file. Nothing reported a value that is absent here.

    `questions` are the columns that agreed with another arm's, case by case.
    """

    completeness: Literal["log", "plain-table", "unknown"]
    identity: dict[Label, Backing] = {}
    evaluator: Backing | None = None
    questions: tuple[Label, ...] = ()
    # Some answers came from a cache, so the log's date does not show their age.
    cached: bool = False


class Source(Message, frozen=True):
    """A file that results were read from. It is listed once for each arm; a side table has none.

    `model`, `created` and `evaluator` are what a log says. A side table, and an older entry, has no `support`.
    """

    name: Label
    digest: Hash | None = None
    arm: Slug | None = None
    format: Label | None = None
    rows: Count = 0
    left_out: Count = 0
    model: Label | None = None
    created: Moment | None = None
    notes: tuple[Prose, ...] = ()
    evaluator: Label | None = None
    support: Support | None = None
    # What rows that complete this run must agree with: digests of its settings, and of the questions still open.
    terms: dict[Label, Label] = {}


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
    line: Label | None = None


class SubmitRun(BaseCommand, frozen=True, tag="submit-run/1"):
    """`identity` holds each arm's `per_run` values. `publication` is present when a gateway relays the run.

    `line` names the line of work, such as a pull request, whose error budget pays for the run.
    `text` is the hash of the columns that the plan keeps.
    """

    experiment: Slug
    plan_hash: Hash
    evidence: Hash
    profile: Profile
    sources: tuple[Source, ...] = ()
    identity: dict[Slug, Identity] = {}
    publication: Signed | None = None
    line: Label | None = None
    text: Hash | None = None


class DrawOrder(BaseCommand, frozen=True, tag="draw-order/1"):
    """Puts the cases in a random order for a candidate's batches. `identity` and `line` are as in its runs."""

    experiment: Slug
    identity: dict[Slug, Identity] = {}
    line: Label | None = None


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

    @property
    def passes(self) -> bool:
        return self.outcome in ("CONFIRMED", "GO")

    @property
    def fails(self) -> bool:
        return self.outcome in ("REFUTED", "DROP")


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


# How a run repeats what must not be tried again: cases from before an easier rule, results that have lapsed, or the
# cases of another experiment on the same arms.
Clash = Literal["rule-eased", "sent-again", "look-spent", "pool-full"]


class TrialReport(Message, frozen=True):
    """What a worker found on setting one challenger's results beside the earlier ones of its trial."""

    # Whether the finding rests on the trial's earlier runs too.
    pooled: bool = False
    # Whether the run holds anything that those did not.
    adds: bool = True
    clash: Clash | None = None
    # The run is invalid only for absent cases or values, so its rows are kept.
    incomplete: bool = False
    # A bound that needs labels has none yet, so the run could not have passed.
    unlabelled: bool = False
    aborted: bool = False
    look: Seq = 1
    # An inconclusive result that nearly passed, or that lies far on the wrong side, costs less than a whole try.
    closeness: Literal["near", "far"] | None = None
    # With early stopping, whether its order stays open: the trial goes on, or has won before the last batch.
    more_batches: bool = False
    harmed: tuple[str, ...] = ()
    taken: TakenLook | None = None
    # The trial's runs gave the stored baseline cases or values that it lacked.
    extends_baseline: bool = False
    # Whether it read baseline rows that another trial had sent.
    read_shared: bool = False
    # The challenger holds only the case that opens a trial whose clusters are not known yet.
    opening: bool = False
    # The metrics whose columns held just 0 and 1. No rule reads this.
    pass_fail: tuple[Label, ...] = ()

    def has_later_look(self, planned: int) -> bool:
        return self.look < planned if self.taken is None else self.taken.share < 1


class RecordVerdict(BaseCommand, frozen=True, tag="record-verdict/1"):
    """`overlaps` counts the cases shared with some earlier runs' evidence; null where that was erased.

    `task` is the hash of what the rules asked the worker to judge. Rules 1 have neither that nor `trials`.
    """

    experiment: Slug
    run: Seq
    packet: Hash
    result: Result
    overlaps: dict[Hash, Count | None] = {}
    task: Hash | None = None
    trials: dict[Slug, TrialReport] = {}

    @property
    def pass_fail(self) -> tuple[str, ...]:
        """The metrics that held just 0 and 1 for every challenger whose scores were read."""
        read = [arm for arm, finding in self.result.findings.items() if finding.outcome != "INVALID"]
        each = [set(report.pass_fail) for arm, report in self.trials.items() if arm in read]
        return tuple(sorted(set.intersection(*each))) if each else ()


class FailRun(BaseCommand, frozen=True, tag="fail-run/1"):
    experiment: Slug
    run: Seq
    cause: Prose


class DrawLabels(BaseCommand, frozen=True, tag="draw-labels/1"):
    """Draws this many more of a candidate's cases, to be labelled. `identity` is as in its runs."""

    experiment: Slug
    count: Seq
    identity: dict[Slug, Identity] = {}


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


class Decline(BaseCommand, frozen=True, tag="decline/1"):
    """A cosigner's refusal, after which that override can never take effect."""

    experiment: Slug
    override: Hash
    reason: Prose


class Promote(BaseCommand, frozen=True, tag="promote/1"):
    """Makes an adopted candidate's results the baseline. With `anchor`, the owner makes them the anchor too."""

    experiment: Slug
    identity: Identity
    arm: Slug | None = None
    anchor: bool = False
    reason: Prose = ""


class Expire(BaseCommand, frozen=True, tag="expire/1"):
    experiment: Slug
    reason: Prose
    trigger: Label | None = None


class ResetBudget(BaseCommand, frozen=True, tag="reset-budget/1"):
    """Gives the next try on a line of work the plan's whole `alpha` again."""

    experiment: Slug
    reason: Prose
    line: Label | None = None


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
    """Erases a run's evidence, packets and kept text, or with `text` only the last.

    With no run, it erases the case list of the plan at entry `plan`, or of today's.
    """

    experiment: Slug
    reason: Prose
    run: Seq | None = None
    plan: Seq | None = None
    text: bool = False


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
    | DrawOrder
    | RecordVerdict
    | FailRun
    | RetryRun
    | DrawLabels
    | Override
    | Cosign
    | Decline
    | Promote
    | Expire
    | ResetBudget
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
