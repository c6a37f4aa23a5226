"""Events: what the rules concluded from a signed command, and the entry that holds both."""

from typing import Any, Literal

from msgspec import field

from onrecord_schemas.base import Count, Hash, Label, Message, Outcome, PublicKey, Seq, Signature, Slug
from onrecord_schemas.plan import Identity
from onrecord_schemas.record.commands import Moment, Request
from onrecord_schemas.record.versions import Versions

NotBinding = Literal["invalid", "screening", "exploratory", "retrospective", "seen", "look-spent", "cases-shed"]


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


class Candidate(Message, frozen=True):
    name: Label
    identity: Identity = {}

    def __str__(self) -> str:
        details = ", ".join(f"{key}={value}" for key, value in self.identity.items())
        return f"{self.name} ({details})" if details else self.name


class RunRequested(BaseEvent, frozen=True, tag="run-requested/1"):
    arms: dict[Slug, Candidate]


class RunRepeated(BaseEvent, frozen=True, tag="run-repeated/1"):
    """An earlier run was sent again. Its verdict stands, and its candidate is the current one again."""

    run: Seq


class VerdictRecorded(BaseEvent, frozen=True, tag="verdict-recorded/1"):
    """`first_run_seq` is the run that first took this look. `family` names the group of overlapping case sets."""

    binding: bool
    first_run_seq: Seq = field(name="since")
    family: Hash
    candidates_tried: Count
    runs_on_cases: Count
    not_binding: NotBinding | None = None


class RunFailed(BaseEvent, frozen=True, tag="run-failed/1"):
    pass


class RunRetried(BaseEvent, frozen=True, tag="run-retried/1"):
    pass


class VerdictOverridden(BaseEvent, frozen=True, tag="verdict-overridden/1"):
    """The override takes effect when everyone in `awaiting` has cosigned."""

    candidate: Candidate
    awaiting: tuple[Slug, ...] = ()


class OverrideCosigned(BaseEvent, frozen=True, tag="override-cosigned/1"):
    awaiting: tuple[Slug, ...] = ()


class EvidenceExpired(BaseEvent, frozen=True, tag="evidence-expired/1"):
    pass


class RunAffected(BaseEvent, frozen=True, tag="run-affected/1"):
    pass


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
    | VerdictRecorded
    | RunFailed
    | RunRetried
    | VerdictOverridden
    | OverrideCosigned
    | EvidenceExpired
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
