"""The projections: small documents that `evolve` writes and `decide` reads. All can be rebuilt from the chain.

A field whose name ends in `_seq` holds the number of an entry.
"""

from datetime import datetime
from typing import ClassVar

import msgspec

from onrecord_schemas.base import Disposition, Outcome, TakenLook
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.commands import Credential, Finding, Profile, Role
from onrecord_schemas.record.events import Candidate, NotBinding, Try
from onrecord_schemas.record.tasks import Draw, StoredResults, TrialState, Validity
from onrecord_schemas.record.versions import Versions
from onrecord_schemas.views import Declined, RunStatus

# Raise this when a document changes shape or meaning. A ledger with an earlier version is projected again.
VERSION = 5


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
        if seq is None or seq >= max(self.versions):
            return self.versions[max(self.versions)]
        return self.versions[max(start for start in self.versions if start <= seq)]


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

    The rule has stood since `rule_seq`, and has got no easier since `eased_seq`. The challengers have been the same
    since `declared_seq`. `eased_by_other_seq` is the newest easing that the plan's owner did not sign.
    """

    prefix = "plan"
    plan: Plan
    plan_hash: str
    rule_hash: str
    method: int
    rule_seq: int
    rule_time: datetime
    eased_seq: int
    eased_time: datetime
    declared_seq: int
    eased_by_other_seq: int | None = None


class ExperimentLink(Value, frozen=True):
    seq: int
    change: str
    offline: str
    online: str
    offline_candidate: Candidate
    online_candidate: Candidate
    explanation_seqs: tuple[int, ...] = ()


class OpenPrediction(Value, frozen=True):
    """The version of a plan that made, changed or dropped its prediction before the first run."""

    plan_seq: int
    time: datetime


class Experiment(Document, frozen=True):
    """`candidates[arm]` is the candidate most recently declared or run.

    `affected` says, for each run that was marked so, whether the owner did it.
    """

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
    expired_by_owner_at_seq: int | None = None
    affected: dict[int, bool] = {}
    withdrawn: bool = False
    # Whether any of its trials has drawn an order of its cases.
    has_ordered: bool = False
    # Its first draw of cases to label.
    first_draw_seq: int | None = None
    links: tuple[ExperimentLink, ...] = ()
    # Oldest first, and none once one of them has been scored.
    open_predictions: tuple[OpenPrediction, ...] = ()
    # The newest promotion, which may no longer stand.
    promotion_seq: int | None = None
    # The newest amendment after which results mean something else, and the newest such that the owner did not sign.
    remeasured_seq: int = 0
    remeasured_by_other_seq: int = 0
    # The candidates whose trials may hold an override that waits for cosigners.
    proposed_for: tuple[Candidate, ...] = ()


class Run(Document, frozen=True):
    """Its id is the number of the entry that requested it. `files` holds the digests of each arm's sources."""

    prefix = "run"
    experiment: str
    plan_seq: int
    evidence: str
    profile: Profile
    arms: dict[str, Candidate]
    challengers: tuple[str, ...]
    selected_arm: str
    files: dict[str, tuple[str, ...]] = {}
    line: str | None = None
    attempt: Try | None = None
    same_results_as: int | None = None
    verdict_seq: int | None = None
    # For each challenger, the earlier runs that its verdict rests on.
    pooled_with: dict[str, tuple[int, ...]] = {}
    # The invalid runs whose cases its packet may name as owed.
    owes_to: tuple[int, ...] = ()
    # For each challenger whose batch it is, the seed of the order.
    seeds: dict[str, str] = {}
    failure: str | None = None
    # What each challenger's trial had drawn for labelling when the run was requested.
    draws: dict[str, Draw] = {}
    # For each challenger, the stored baseline that its verdict read.
    judged_against: dict[str, tuple[StoredResults, ...]] = {}
    # Whether it was promoted, or its baseline rows were shared.
    is_baseline: bool = False
    # The hash of its kept text.
    text: str | None = None

    @property
    def is_free(self) -> bool:
        """Whether it went on with a try, and opened none."""
        return self.attempt is not None and self.attempt.free

    @property
    def seq(self) -> int:
        return int(self.id)

    @property
    def baseline_runs(self) -> set[int]:
        return {part.seq for stored in self.judged_against.values() for results in stored for part in results}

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
    """Evidence, kept text or a case list, by its hash, with the packets and the texts that go with it."""

    prefix = "blob"
    packets: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    # For kept text, the hash of its evidence.
    text_of: str | None = None
    erased: bool = False
    # It may have been sent again since.
    erased_at_seq: int | None = None
    # Who erased it, if they signed as an owner.
    erased_by_owner: str | None = None
    # The newest run that brought it, for as long as it is not erased.
    run_seq: int | None = None


class TextSenders(Document, frozen=True):
    """The runs that kept text of the very same files, for the same arms of one experiment, oldest first."""

    prefix = "text-senders"
    runs: tuple[int, ...] = ()


class ChallengerVerdict(Document, frozen=True):
    """A verdict as it concerns one challenger. Its id is the hash of the verdict's entry."""

    prefix = "verdict"
    seq: int
    experiment: str
    run_seq: int
    plan_seq: int
    rule_seq: int
    # The runs whose results it judges, oldest first.
    rests_on: tuple[int, ...]
    finding: Finding
    not_binding: NotBinding | None = None
    aborted: bool = False
    # None where the verdict does not say which segments this challenger harmed.
    harmed: tuple[str, ...] | None = None
    # Under rules 1, the oldest of those runs can belong to this other experiment.
    origin: str | None = None
    # The promotion that it was judged under, the promoted runs that it read, and whether its own runs added to those.
    promotion_seq: int | None = None
    baseline_runs: tuple[int, ...] = ()
    extends_baseline: bool = False
    anchor_lost: bool = False
    # The baseline rows of other trials that it could read, and whether it did.
    shared: tuple[StoredResults, ...] = ()
    read_shared: bool = False

    @property
    def shared_read(self) -> tuple[StoredResults, ...]:
        return self.shared if self.read_shared else ()

    @property
    def runs_read(self) -> tuple[int, ...]:
        return *self.rests_on, *self.baseline_runs, *(part.seq for results in self.shared_read for part in results)

    @property
    def binding(self) -> bool:
        return self.not_binding is None


class WrittenOverride(Document, frozen=True):
    """Its id is the hash of the override's entry."""

    prefix = "override"
    seq: int
    experiment: str
    candidate: Candidate
    verdict: ChallengerVerdict
    disposition: Disposition
    by: str
    # The public keys that have signed it.
    keys: tuple[str, ...]
    awaiting: tuple[str, ...] = ()
    declined: Declined | None = None
    # The plan under which it was written.
    plan_seq: int = 0


class TrialRun(Value, frozen=True):
    """A run as part of a trial. A pool is in the order of its verdicts."""

    seq: int
    plan_seq: int
    verdict_seq: int
    validity: Validity = "valid"


class CaseOrder(Value, frozen=True):
    """The random order of one case list that the entry `seq` drew, and the try that it opened for so many trials."""

    seq: int
    seed: str
    manifest: str
    attempt: Try
    line: str | None
    trials: int
    # The newest batch that was judged, and whether it was the try's last.
    look: int | None = None
    stopped: bool = False


class LeftOrders(Document, frozen=True):
    """By their case list, the entries that drew an experiment's first order, for as long as its batches go on."""

    prefix = "left-orders"
    seqs: tuple[int, ...] = ()


class Trial(Document, frozen=True):
    """The evidence on one candidate in one experiment. Read it through `rules.trials`, which brings it up to date."""

    prefix = "trial"
    state: TrialState = "undecided"
    # The verdict that gave the state, and the newest of any kind.
    verdict: ChallengerVerdict | None = None
    newest: ChallengerVerdict | None = None
    pending: tuple[int, ...] = ()
    # The refuting verdicts that the owner has not lifted. An easier rule suspends one only for as long as it holds.
    refutations: tuple[ChallengerVerdict, ...] = ()

    # The runs that are judged together, and those that wait for their baseline or their stricter rule to return.
    pool: tuple[TrialRun, ...] = ()
    shelved: tuple[TrialRun, ...] = ()
    # The runs whose results may not be sent again.
    lapsed: tuple[int, ...] = ()
    # The id of its newest `UsedCases`.
    used_cases: str | None = None
    # The easing of the rule that bars none of those cases, because the candidate had passed before it.
    excused_easing_seq: int | None = None

    # How many tries it has had, the newest and its run, and the planned look at which that one stands open.
    tries: int = 0
    last_try: Try | None = None
    last_try_seq: int | None = None
    open_look: int | None = None
    order: CaseOrder | None = None
    # The looks of that try, where they are not planned. Only the newest keeps its spreads.
    looks_taken: tuple[TakenLook, ...] = ()

    # The cases that it has drawn for labelling, and the newest run after which none of them lacked a label.
    draw: Draw | None = None
    whole_run_seq: int | None = None

    # The versions of the plan under which it was run. An amendment cannot lift their safeguards.
    plan_seqs: tuple[int, ...] = ()
    override: WrittenOverride | None = None
    proposed: WrittenOverride | None = None
    was_promoted: bool = False
    # Its first valid run, once settled, against the newest promoted results that it has met.
    first_watch: ChallengerVerdict | None = None


class Promotion(Document, frozen=True):
    """Its id is the number of its entry. `previous_seq` is the promotion that stood before it.

    `first_run_seq` is that of the newest candidate promoted so far, so a rollback does not lower it.
    """

    prefix = "promotion"
    experiment: str
    candidate: Candidate
    first_run_seq: int
    results: StoredResults
    anchor: tuple[StoredResults, ...]
    previous_seq: int | None = None
    by_override: bool = False
    # What later runs have sent of this candidate's results on new cases and columns.
    shared: tuple[StoredResults, ...] = ()

    @property
    def seq(self) -> int:
        return int(self.id)


class Budget(Document, frozen=True):
    """The tries that one line of an experiment has failed since its last adoption, and their cost in tenths."""

    prefix = "budget"
    tries: int = 0
    tenths: int = 0
    pending: tuple[int, ...] = ()
    reset_at_seq: int | None = None
    # The newest orders that were paid for as whole tries, and may yet turn out to cost less.
    open_orders: tuple[int, ...] = ()
    # The draws of cases to label by which nothing has been judged yet.
    open_draws: tuple[int, ...] = ()
    # The `tries` and `tenths` that a waiting run's adoption would leave. A pending run is absent until it is overtaken.
    overtaken: dict[int, tuple[int, int]] = {}


class FirstResults(Document, frozen=True):
    """A candidate's valid first run, by its experiment, rule, baseline and evidence."""

    prefix = "first-results"
    run_seq: int


class UsedCases(Document, frozen=True):
    """A series' first run on one set of cases. Each links to the one before, so a series grows at an even cost."""

    prefix = "used-cases"
    run_seq: int
    arm: str
    previous: str | None = None


class Comparisons(Document, frozen=True):
    """The experiments that ran what may be one test, each with the id of its newest `UsedCases`."""

    prefix = "comparisons"
    experiments: dict[str, str] = {}


class HexIds(Document, frozen=True):
    """The identity values of one key that begin with the same digits, each with the first spelling of its id."""

    prefix = "hex-ids"
    spellings: dict[str, str] = {}


class Breach(Document, frozen=True):
    """A candidate's zero-tolerance breaches in any experiment. `seq` is the newest such verdict."""

    prefix = "breach"
    seq: int
    guardrails: tuple[str, ...] = ()
    experiments: tuple[str, ...] = ()


class Sighting(Document, frozen=True):
    """The run in which a fingerprint or file first appeared. `denied` says that this run was a further try."""

    prefix = "sighting"
    first_run_seq: int
    denied: bool = False


class ConfirmedResults(Document, frozen=True):
    """A fingerprint or file that has had a binding CONFIRMED in an experiment."""

    prefix = "confirmed"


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
    finding_seqs: tuple[int, ...] = ()


class ScoredPrediction(Document, frozen=True):
    """Its id is the number of the verdict that it met, and `plan_seq` is the entry that made it."""

    prefix = "prediction"
    plan_seq: int


class PredictionCount(Document, frozen=True):
    """There is one, and its id is empty."""

    prefix = "predictions"
    scored: int = 0
    hits: int = 0
