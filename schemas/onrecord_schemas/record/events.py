"""Events: what the rules concluded from a signed command, and the entry that holds both."""

from typing import Any, Literal

from msgspec import field

from onrecord_schemas.base import Count, Hash, Label, Message, Outcome, PublicKey, Seq, Signature, Slug
from onrecord_schemas.plan import BASELINE, CHALLENGER, Identity
from onrecord_schemas.record.commands import Moment, Request
from onrecord_schemas.record.versions import Versions

NotBinding = Literal[
    "invalid",
    "screening",
    "exploratory",
    "retrospective",
    "seen",
    "rule-eased",
    "sent-again",
    "look-spent",
    "refuted",
    "nothing-new",
    "between-looks",
    "batches-ended",
    "needs-labels",
    "awaits-order",
    "pool-full",
    "late",
    # Only rules 1 give this one.
    "cases-shed",
]
# No result binds under such a plan.
NEVER_BINDING: tuple[NotBinding, ...] = ("screening", "exploratory", "retrospective")
# Such a run could not have passed. Its rows are kept, and it uses no try.
UNTRIED: tuple[NotBinding, ...] = ("needs-labels", "awaits-order")

# What an amendment does to the rule: keeps it and its verdicts, makes it no easier to pass, or may make it easier.
RuleEffect = Literal["kept", "stricter", "easier"]


class _RaisesVersions(Message, frozen=True, kw_only=True):
    """The first event that a newer release writes names its versions. They hold from that entry on."""

    raises: Versions | None = None


class BaseEvent(_RaisesVersions, frozen=True, tag_field="type"):
    """An event repeats nothing that its command says. `by` is the member who acted."""

    by: Slug


class LedgerCreated(BaseEvent, frozen=True, tag="ledger-created/1"):
    pass


class KeyGranted(BaseEvent, frozen=True, tag="key-granted/1"):
    pass


class KeyRotated(BaseEvent, frozen=True, tag="key-rotated/1"):
    pass


class KeysRevoked(BaseEvent, frozen=True, tag="keys-revoked/1"):
    keys: tuple[PublicKey, ...]


class PlanRegistered(BaseEvent, frozen=True, tag="plan-registered/1"):
    """`method` is part of the rule, and computes every verdict under it."""

    plan_hash: Hash
    rule_hash: Hash
    owner: Slug
    method: Seq = 1


class Change(Message, frozen=True):
    """One field of a plan. `easier` is null where the direction cannot be told from the plan alone."""

    path: str
    before: Any
    after: Any
    easier: bool | None


class PlanAmended(BaseEvent, frozen=True, tag="plan-amended/1"):
    """`lapsed` says that the plan's expiry date had passed, which a new date does not undo."""

    plan_hash: Hash
    rule_hash: Hash
    owner: Slug
    changes: tuple[Change, ...]
    easier: bool | None
    runs_seen: Count
    outcome_seen: Outcome | None = None
    lapsed: bool = False
    method: Seq = 1
    effect: RuleEffect | None = None
    by_owner: bool | None = None


class Candidate(Message, frozen=True):
    name: Label
    identity: Identity = {}

    def __str__(self) -> str:
        details = ", ".join(f"{key}={value}" for key, value in self.identity.items())
        return f"{self.name} ({details})" if details else self.name


class Try(Message, frozen=True):
    """One chance to pass, at the plan's `alpha` over the square of `tenths` / 10. A `free` run goes on with a try."""

    number: Seq = 1
    tenths: Seq = 10
    free: bool = False

    def level(self, alpha: float) -> float:
        return alpha / (self.tenths / 10) ** 2


class RunRequested(BaseEvent, frozen=True, tag="run-requested/1"):
    """`arms` leaves out a challenger that the run is not about. A run with no `attempt` can only bring bad news."""

    arms: dict[Slug, Candidate]
    attempt: Try | None = None
    same_results_as: Seq | None = None

    @property
    def challenger(self) -> Candidate:
        """The first, where there are several."""
        return self.arms.get(CHALLENGER) or next(arm for key, arm in self.arms.items() if key != BASELINE)


class RunRepeated(BaseEvent, frozen=True, tag="run-repeated/1"):
    """An earlier run was sent again. Its verdict stands, and its candidate is the current one again."""

    run: Seq


class OrderDrawn(BaseEvent, frozen=True, tag="order-drawn/1"):
    """`arms` holds the baseline, and the challengers that get the order. Its seed is this entry's hash."""

    arms: dict[Slug, Candidate]
    attempt: Try


class TrialStep(Message, frozen=True):
    """What a run does to one challenger's trial (docs/record.md). `reason` says why it could not bind, if so."""

    effect: Literal["judged", "refuted", "watched", "kept", "spoilt", "ignored"]
    reason: NotBinding | None = None


class VerdictRecorded(BaseEvent, frozen=True, tag="verdict-recorded/1"):
    """`first_run_seq` is the oldest run that it rests on. `family` names the group of overlapping case sets."""

    binding: bool
    first_run_seq: Seq = field(name="since")
    family: Hash
    candidates_tried: Count
    runs_on_cases: Count
    not_binding: NotBinding | None = None
    steps: dict[Slug, TrialStep] = {}

    def is_watch(self, arm: str) -> bool:
        return arm in self.steps and self.steps[arm].effect == "watched"


class RunFailed(BaseEvent, frozen=True, tag="run-failed/1"):
    pass


class LabelsDrawn(BaseEvent, frozen=True, tag="labels-drawn/1"):
    """`arms` holds the baseline, and the challengers whose trials drew."""

    arms: dict[Slug, Candidate]


class RunRetried(BaseEvent, frozen=True, tag="run-retried/1"):
    pass


class VerdictOverridden(BaseEvent, frozen=True, tag="verdict-overridden/1"):
    """The override takes effect when everyone in `awaiting` has cosigned."""

    candidate: Candidate
    awaiting: tuple[Slug, ...] = ()


class OverrideCosigned(BaseEvent, frozen=True, tag="override-cosigned/1"):
    awaiting: tuple[Slug, ...] = ()


class OverrideDeclined(BaseEvent, frozen=True, tag="override-declined/1"):
    pass


class CandidatePromoted(BaseEvent, frozen=True, tag="candidate-promoted/1"):
    """`runs` hold the results that become the baseline."""

    candidate: Candidate
    runs: tuple[Seq, ...]
    by_override: bool = False


class EvidenceExpired(BaseEvent, frozen=True, tag="evidence-expired/1"):
    """Only the owner's word lifts a refutation. Rules 1 did not record whose it was."""

    by_owner: bool | None = None


class BudgetReset(BaseEvent, frozen=True, tag="budget-reset/1"):
    pass


class RunAffected(BaseEvent, frozen=True, tag="run-affected/1"):
    by_owner: bool | None = None


class PlanWithdrawn(BaseEvent, frozen=True, tag="plan-withdrawn/1"):
    pass


class NoteAttached(BaseEvent, frozen=True, tag="note-attached/1"):
    pass


class EvidenceErased(BaseEvent, frozen=True, tag="evidence-erased/1"):
    blobs: tuple[Hash, ...]


class ExperimentsLinked(BaseEvent, frozen=True, tag="experiments-linked/1"):
    offline: Candidate
    online: Candidate


class DisagreementExplained(BaseEvent, frozen=True, tag="disagreement-explained/1"):
    pass


class RungLogged(BaseEvent, frozen=True, tag="rung-logged/1"):
    pass


Event = (
    LedgerCreated
    | KeyGranted
    | KeyRotated
    | KeysRevoked
    | PlanRegistered
    | PlanAmended
    | RunRequested
    | RunRepeated
    | OrderDrawn
    | VerdictRecorded
    | RunFailed
    | RunRetried
    | LabelsDrawn
    | VerdictOverridden
    | OverrideCosigned
    | OverrideDeclined
    | CandidatePromoted
    | EvidenceExpired
    | BudgetReset
    | RunAffected
    | PlanWithdrawn
    | NoteAttached
    | EvidenceErased
    | ExperimentsLinked
    | DisagreementExplained
    | RungLogged
)


class Entry(Message, frozen=True):
    """One line of the ledger. The bytes of `request` are exactly those that `actor` signed."""

    seq: Seq
    prev: Hash
    time: Moment
    actor: PublicKey
    signature: Signature
    request: Request
    event: Event
