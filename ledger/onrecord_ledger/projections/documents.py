"""The projections: small documents that `evolve` writes and `decide` reads. All can be rebuilt from the chain."""

from datetime import datetime
from typing import ClassVar

import msgspec

from onrecord_schemas.base import Disposition, Outcome, Status
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Credential, Profile, Role
from onrecord_schemas.record.events import Candidate

# Raise this when a document changes shape or meaning. A ledger with another version is projected again.
VERSION = 1


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Document(Value, frozen=True):
    shelf: ClassVar[str]
    id: str


class LedgerInfo(Document, frozen=True):
    """The ledger itself. Its id is empty."""

    shelf = "charter"
    ledger: str
    rules: int
    founder: str
    admins: tuple[str, ...] = ()


class Access(Document, frozen=True):
    """What a key, by its public half, may do."""

    shelf = "key"
    name: str
    roles: tuple[Role, ...]
    credential: Credential = "key"
    expires: datetime | None = None
    revoked: bool = False
    issuer: str = ""


class Member(Document, frozen=True):
    shelf = "member"
    keys: tuple[str, ...]


class Done(Document, frozen=True):
    """The entry that an actor's idempotency key led to."""

    shelf = "done"
    seq: int


class PlanVersion(Document, frozen=True):
    """By the entry that registered it. `rule` and `declared` are the entries since which rule and challenger stand."""

    shelf = "plan"
    plan: Plan
    plan_hash: str
    rule_hash: str
    rule: int
    rule_time: datetime
    declared: int


class Linkage(Value, frozen=True):
    seq: int
    change: str
    offline: str
    online: str
    offline_candidate: Candidate
    online_candidate: Candidate


class Experiment(Document, frozen=True):
    """`candidates[arm]` is the candidate most recently declared or run."""

    shelf = "experiment"
    registered: int
    plan: int
    author: str
    owner: str
    candidates: dict[str, Candidate]
    arm: str = "challenger"
    runs: int = 0
    last_run: int = 0
    last_outcome: Outcome | None = None
    expired: int = 0
    withdrawn: bool = False
    links: tuple[Linkage, ...] = ()


class Run(Document, frozen=True):
    """By the entry that requested it. `files` holds the digests of each arm's sources."""

    shelf = "run"
    experiment: str
    plan: int
    evidence: str
    profile: Profile
    arms: dict[str, Candidate]
    files: dict[str, tuple[str, ...]] = {}
    verdict: int = 0
    selected: str = "challenger"
    failure: str | None = None
    affected: bool = False


class Submission(Document, frozen=True):
    """The first run that sent some evidence for some arms."""

    shelf = "submission"
    run: int


class Stored(Document, frozen=True):
    """Evidence or a case list, by hash, with the packets that were computed from it."""

    shelf = "stored"
    packets: tuple[str, ...] = ()
    erased: bool = False


class Judged(Document, frozen=True):
    """A verdict, by the hash of its entry, as it concerns one challenger."""

    shelf = "verdict"
    seq: int
    experiment: str
    run: int
    rule: int
    since: int
    binding: bool
    outcome: Outcome
    disposition: Disposition
    guardrails: tuple[Status, ...] = ()
    harmed: tuple[str, ...] = ()


class Overruled(Document, frozen=True):
    """An override, by the hash of its entry."""

    shelf = "override"
    seq: int
    standing: str
    verdict: int
    disposition: Disposition
    by: str
    awaiting: tuple[str, ...] = ()


class Standing(Document, frozen=True):
    """One candidate in one experiment. `decisive` is the binding verdict on its latest look."""

    shelf = "standing"
    plans: tuple[int, ...] = ()
    pending: tuple[int, ...] = ()
    newest: Judged | None = None
    decisive: Judged | None = None
    override: Overruled | None = None
    proposed: Overruled | None = None


class Breach(Document, frozen=True):
    """A candidate's zero-tolerance breaches in any experiment. `seq` is the newest such verdict."""

    shelf = "breach"
    seq: int
    guardrails: tuple[str, ...]
    experiments: tuple[str, ...]


class Seen(Document, frozen=True):
    """The run in which a fingerprint or file first appeared, and the first in which it found no look left."""

    shelf = "seen"
    first: int
    denied: int = 0


class Mark(Document, frozen=True):
    """A fact that needs no more than its id."""

    shelf = "mark"


class Confirmed(Document, frozen=True):
    """A fingerprint, file or look that has had a binding CONFIRMED in an experiment."""

    shelf = "confirmed"
    stands: bool = True


class Look(Value, frozen=True):
    """A retry or a later look must hold `count` of its cases. `interim` numbers a planned look that decided nothing."""

    run: int
    experiment: str
    evidence: str
    cases: str
    count: int
    columns: tuple[str, ...]
    valid: bool
    interim: int = 0


class Looks(Document, frozen=True):
    """Every look at two arms on one suite."""

    shelf = "looks"
    taken: tuple[Look, ...] = ()


class CaseSet(Document, frozen=True):
    shelf = "cases"
    family: str
    evidence: str


class Family(Document, frozen=True):
    """The use that has been made of a group of overlapping case sets."""

    shelf = "family"
    candidates: int = 0
    runs: int = 0


class Suite(Document, frozen=True):
    shelf = "suite"
    recent: tuple[CaseSet, ...] = ()


class Ladder(Document, frozen=True):
    """A named gap: the rungs that were entered, and those exhausted or found inapplicable."""

    shelf = "ladder"
    entered: tuple[int, ...] = ()
    cleared: tuple[int, ...] = ()
