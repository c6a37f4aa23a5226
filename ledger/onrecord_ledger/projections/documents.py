"""The projections: small documents that `evolve` writes and `decide` reads. All can be rebuilt from the chain.

A field whose name ends in `_seq` holds the number of an entry.
"""

from datetime import datetime
from typing import ClassVar

import msgspec

from onrecord_schemas.base import Disposition, Outcome, Status
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Credential, Profile, Role
from onrecord_schemas.record.events import Candidate
from onrecord_schemas.record.versions import Versions
from onrecord_schemas.views import RunStatus

# Raise this when a document changes shape or meaning. A ledger with an earlier version is projected again.
VERSION = 2


class Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Document(Value, frozen=True):
    """Stored under `prefix:id`."""

    prefix: ClassVar[str]
    id: str


class LedgerInfo(Document, frozen=True):
    """The ledger itself. There is one, and its id is empty. `versions` gives each pair by the entry that raised it."""

    prefix = "ledger"
    ledger: str
    versions: dict[int, Versions]
    founder: str
    admins: tuple[str, ...] = ()

    def versions_at(self, seq: int | None = None) -> Versions:
        """By default, at the end of the chain."""
        return self.versions[max(start for start in self.versions if seq is None or start <= seq)]


class Access(Document, frozen=True):
    """What a key may do. Its id is the public key."""

    prefix = "key"
    name: str
    roles: tuple[Role, ...]
    credential: Credential = "key"
    expires: datetime | None = None
    revoked: bool = False
    issuer: str | None = None


class Member(Document, frozen=True):
    prefix = "member"
    keys: tuple[str, ...]


class HandledRequest(Document, frozen=True):
    """The entry that an actor's idempotency key led to."""

    prefix = "request"
    seq: int


class HandledPublication(HandledRequest, frozen=True):
    """The same, for a publisher's key. A gateway signed the request that holds the publication."""

    prefix = "publication"


class PlanVersion(Document, frozen=True):
    """A plan as one entry registered or amended it. Its id is that entry's number.

    The rule has stood since `rule_seq`, and the challengers have been the same since `declared_seq`.
    """

    prefix = "plan"
    plan: Plan
    plan_hash: str
    rule_hash: str
    method: int
    rule_seq: int
    rule_time: datetime
    declared_seq: int


class ExperimentLink(Value, frozen=True):
    seq: int
    change: str
    offline: str
    online: str
    offline_candidate: Candidate
    online_candidate: Candidate


class Experiment(Document, frozen=True):
    """`candidates[arm]` is the candidate most recently declared or run."""

    prefix = "experiment"
    registered_seq: int
    plan_seq: int
    author: str
    owner: str
    candidates: dict[str, Candidate]
    arm: str = "challenger"
    runs: int = 0
    last_run_seq: int | None = None
    last_outcome: Outcome | None = None
    expired_at_seq: int | None = None
    withdrawn: bool = False
    links: tuple[ExperimentLink, ...] = ()


class Run(Document, frozen=True):
    """Its id is the number of the entry that requested it. `files` holds the digests of each arm's sources."""

    prefix = "run"
    experiment: str
    plan_seq: int
    evidence: str
    profile: Profile
    arms: dict[str, Candidate]
    files: dict[str, tuple[str, ...]] = {}
    verdict_seq: int | None = None
    selected_arm: str = "challenger"
    failure: str | None = None
    affected: bool = False

    @property
    def seq(self) -> int:
        return int(self.id)

    @property
    def status(self) -> RunStatus:
        if self.verdict_seq is not None:
            return "judged"
        return "pending" if self.failure is None else "failed"


class FirstSubmission(Document, frozen=True):
    """The run that first sent some evidence, for some arms, to one version of a plan."""

    prefix = "submission"
    run_seq: int


class StoredBlob(Document, frozen=True):
    """Evidence or a case list, by its hash, with the packets that were computed from it."""

    prefix = "blob"
    packets: tuple[str, ...] = ()
    erased: bool = False


class ChallengerVerdict(Document, frozen=True):
    """A verdict as it concerns one challenger. Its id is the hash of the verdict's entry."""

    prefix = "verdict"
    seq: int
    experiment: str
    run_seq: int
    rule_seq: int
    first_run_seq: int
    binding: bool
    outcome: Outcome
    disposition: Disposition
    guardrails: tuple[Status, ...] = ()
    harmed: tuple[str, ...] = ()


class WrittenOverride(Document, frozen=True):
    """Its id is the hash of the override's entry."""

    prefix = "override"
    seq: int
    experiment: str
    candidate: Candidate
    verdict_seq: int
    disposition: Disposition
    by: str
    awaiting: tuple[str, ...] = ()


class CandidateStatus(Document, frozen=True):
    """One candidate in one experiment. `decisive` is the binding verdict on its latest look."""

    prefix = "candidate"
    plan_seqs: tuple[int, ...] = ()
    pending: tuple[int, ...] = ()
    newest: ChallengerVerdict | None = None
    decisive: ChallengerVerdict | None = None
    override: WrittenOverride | None = None
    proposed: WrittenOverride | None = None


class Breach(Document, frozen=True):
    """A candidate's zero-tolerance breaches in any experiment. `seq` is the newest such verdict."""

    prefix = "breach"
    seq: int
    guardrails: tuple[str, ...]
    experiments: tuple[str, ...]


class Sighting(Document, frozen=True):
    """The run in which a fingerprint or file first appeared. `denied` says that this run found no look left."""

    prefix = "sighting"
    first_run_seq: int
    denied: bool = False


class ConfirmedResults(Document, frozen=True):
    """A fingerprint or file that has had a binding CONFIRMED in an experiment."""

    prefix = "confirmed"


class Look(Value, frozen=True):
    """A retry or a later look must hold `count` of its cases. `interim` numbers a planned look that decided nothing."""

    run_seq: int
    experiment: str
    evidence: str
    cases: str
    count: int
    columns: tuple[str, ...]
    valid: bool
    interim: int | None = None


class Looks(Document, frozen=True):
    """Every look at two arms on one suite."""

    prefix = "looks"
    taken: tuple[Look, ...] = ()


class FirstLook(Document, frozen=True):
    """The run from which a look at some evidence, for some challengers in one experiment, dates."""

    prefix = "first-look"
    run_seq: int


class LookVerdicts(Document, frozen=True):
    """The binding verdicts on one look in one experiment.

    `evidence` holds what each rule judged, by the rule's entry. `confirmed` is true of the newest verdict.
    """

    prefix = "look-verdicts"
    evidence: dict[int, tuple[str, ...]] = {}
    confirmed: bool = False


class CaseSet(Document, frozen=True):
    prefix = "cases"
    family: str
    evidence: str


class CaseFamily(Document, frozen=True):
    """The use that has been made of a group of overlapping case sets."""

    prefix = "family"
    candidates: int = 0
    runs: int = 0


class TriedCandidate(Document, frozen=True):
    """A candidate that has been run on a family of case sets."""

    prefix = "tried"


class Suite(Document, frozen=True):
    prefix = "suite"
    recent: tuple[CaseSet, ...] = ()


class Ladder(Document, frozen=True):
    """A named gap: the rungs that were entered, and those exhausted or found inapplicable."""

    prefix = "ladder"
    entered: tuple[int, ...] = ()
    cleared: tuple[int, ...] = ()
