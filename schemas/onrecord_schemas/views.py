"""Answers to queries: what the CLI prints as JSON, the client returns and the API serves."""

import warnings
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, TypedDict

import msgspec

from onrecord_schemas.base import Disposition, Kind, Outcome
from onrecord_schemas.errors import OnrecordError
from onrecord_schemas.packet import Packet, Part
from onrecord_schemas.plan import DesignStatement, Plan, Primary
from onrecord_schemas.record.commands import Credential, Finding, Ground, Role, Source
from onrecord_schemas.record.events import Candidate, Change, NotBinding, RuleEffect

OPEN, SHUT, UNDECIDED, INVALID = 0, 10, 11, 12
OPENING: tuple[Disposition, ...] = ("adopt-challenger", "go")
UNDECIDING: tuple[Disposition, ...] = ("acquire-evidence", "rerun")

RUNGS = (
    "instrument",
    "runtime",
    "retrieval and context",
    "tool contracts",
    "specification",
    "generation budget",
    "routing",
    "fine-tuning",
    "another model",
    "architecture",
)

Basis = Literal[
    "kind",
    "withdrawn",
    "expired",
    "affected",
    "override",
    "breach",
    "online",
    "verdict",
    "pending",
    "untested",
    "unbound",
]
RunStatus = Literal["pending", "failed", "judged"]
Stage = Literal[
    "planned", "unreported", "pending", "decided", "undecided", "overridden", "expired", "affected", "withdrawn"
]


class Ruling(msgspec.Struct, frozen=True):
    """What stands for one candidate, by which rule, and at which entry."""

    experiment: str
    candidate: Candidate
    disposition: Disposition | None
    basis: Basis
    reason: str
    seq: int | None = None
    open: bool = False
    exit_status: int = UNDECIDED

    def __post_init__(self) -> None:
        undecided = self.disposition in (None, *UNDECIDING)
        status = OPEN if self.disposition in OPENING else UNDECIDED if undecided else SHUT
        msgspec.structs.force_setattr(self, "open", status == OPEN)
        msgspec.structs.force_setattr(self, "exit_status", status)


class Verdict(Packet, frozen=True, kw_only=True, dict=True):
    """A packet as the ledger holds it. `hash` is that of its entry, which an override cites.

    `runs` are those whose results it judges. `try_number` is null for a run that is no try, such as a `watch`.
    """

    seq: int
    hash: str
    run: int
    candidate: Candidate
    not_binding: NotBinding | None
    binding_reason: str
    runs: tuple[int, ...]
    try_number: int | None
    watch: bool
    line: str | None
    same_results_as: int | None
    candidates_tried: int
    runs_on_cases: int
    sources: tuple[Source, ...]
    gate: Ruling
    next_step: str
    exit_status: int
    # The metrics whose columns held just 0 and 1.
    pass_fail: tuple[str, ...] = ()
    # For each challenger, where its primary lies against the plan's bar.
    primary_status: dict[str, str] = {}
    # Its packet is missing or altered, so it holds only what the chain does.
    lost: bool = False

    @property
    def erased(self) -> bool:
        return self.is_partial and not self.lost

    def columns(self) -> dict[str, list[object]]:
        table = super().columns()
        for row, (arm, kind) in enumerate(zip(table["arm"], table["kind"], strict=True)):
            if kind == "primary":
                table["status"][row] = self.primary_status.get(str(arm))
        return table

    def _in_brief(self) -> Iterator[str]:
        yield from super()._in_brief()
        yield f"gate {'open' if self.gate.open else 'not open'}"
        yield f"entry {self.seq}"

    def _repr_html_(self) -> str | None:
        """The client that returned it knows how to write its memo. Given None, a notebook shows the repr."""
        try:
            return write() if (write := vars(self).get("write_memo")) else None
        except OnrecordError as error:
            warnings.warn(f"the memo cannot be shown: {error}", stacklevel=2)
            return None


class NextCases(Part, frozen=True, kw_only=True):
    """What early stopping asks for next. `cases` are those that any arm lacks, and `arms` gives each arm's own.

    While a baseline has yet to give the clusters, `cases` is the opening case, and only `arms` asks for its others.
    """

    experiment: str
    cases: tuple[str, ...]
    arms: dict[str, tuple[str, ...]]
    reason: str


class Stamped(Part, frozen=True, kw_only=True):
    seq: int
    hash: str
    time: datetime
    by: str


class Logged(Stamped, frozen=True, kw_only=True):
    """One entry in a line of words."""

    type: str
    experiment: str | None
    summary: str


class StoredEntry(Part, frozen=True, kw_only=True):
    """Entry `seq` of so many `entries`. What cannot be read is None. `damage` is about the whole ledger."""

    seq: int
    entries: int
    hash: str | None
    prev: str | None
    key: str | None
    logged: Logged | None
    line: str | None
    faults: tuple[str, ...]
    damage: str | None


class PlanView(Stamped, frozen=True, kw_only=True):
    """A registration, or an amendment with what it changed and what had been seen by then."""

    plan: Plan
    plan_hash: str
    rule_hash: str
    method: int
    owner: str
    design: DesignStatement | None
    reason: str | None = None
    changes: tuple[Change, ...] = ()
    easier: bool | None = False
    runs_seen: int = 0
    outcome_seen: Outcome | None = None
    effect: RuleEffect | None = None
    warnings: tuple[str, ...] = ()


class RunView(Stamped, frozen=True, kw_only=True):
    """`verdict` and `plan` are entry numbers."""

    status: RunStatus
    plan: int
    candidate: Candidate
    evidence_hash: str
    cases: int
    sources: tuple[Source, ...]
    verdict: int | None
    failure: str | None
    affected: bool
    erased: bool
    lost: bool = False


class VerdictView(Stamped, frozen=True, kw_only=True):
    run: int
    candidate: Candidate
    outcome: Outcome
    disposition: Disposition
    binding: bool
    not_binding: NotBinding | None
    watch: bool
    result_hash: str
    look: int
    arm: str
    findings: dict[str, Finding]
    pass_fail: tuple[str, ...] = ()
    failed_checks: tuple[str, ...]
    harmed: tuple[str, ...]
    candidates_tried: int
    runs_on_cases: int


class Declined(Part, frozen=True, kw_only=True):
    """A cosigner's refusal, and its entry."""

    seq: int
    by: str
    reason: str


class CosignRequestView(Part, frozen=True, kw_only=True):
    """An override that can still be cosigned. It cites the challenger `arm` in the entry `verdict`."""

    seq: int
    hash: str
    by: str
    candidate: Candidate
    disposition: Disposition
    verdict: int
    arm: str
    awaiting: tuple[str, ...]


class OverrideView(Stamped, frozen=True, kw_only=True):
    """`awaiting` have not signed it, and `waiting` says whether they still can."""

    verdict: str
    candidate: Candidate
    disposition: Disposition
    ground: Ground
    reason: str
    awaiting: tuple[str, ...]
    in_force: bool
    waiting: bool = False
    declined: Declined | None = None


class PromotionView(Stamped, frozen=True, kw_only=True):
    """`runs` hold the results that became the baseline. `in_force` says that they are the baseline now."""

    candidate: Candidate
    runs: tuple[int, ...]
    moved_anchor: bool
    reason: str
    in_force: bool


class Summary(Part, frozen=True, kw_only=True):
    """`computed` is the evaluator's disposition; `effective` is what stands, or null when nothing does."""

    id: str
    seq: int
    decision: str
    kind: Kind
    owner: str
    stage: Stage
    candidate: Candidate
    outcome: Outcome | None
    computed: Disposition | None
    effective: Disposition | None
    verdict: int | None
    attempts: int
    waiting_on: tuple[str, ...]
    # For any of its candidates, oldest first.
    requests: tuple[CosignRequestView, ...] = ()


class Dossier(Summary, frozen=True, kw_only=True):
    """An experiment's whole record. The use of its latest cases is counted across the ledger."""

    gate: Ruling
    plans: tuple[PlanView, ...]
    runs: tuple[RunView, ...]
    verdicts: tuple[VerdictView, ...]
    overrides: tuple[OverrideView, ...]
    timeline: tuple[Logged, ...]
    candidates_tried: int
    runs_on_cases: int
    # What is lost of the case list, the verdict that stands and the newest runs, each with the ways out.
    lost: tuple[str, ...] = ()
    promotions: tuple[PromotionView, ...] = ()
    # What is amiss with the stored baseline or the anchor, each with the way on.
    baseline_notes: tuple[str, ...] = ()
    # Where only the recent runs were asked for, the entry before which some are left out.
    complete_from: int | None = None


class KeyView(Part, frozen=True, kw_only=True):
    name: str
    key: str
    roles: tuple[Role, ...]
    credential: Credential
    expires: datetime | None


class KeyEnding(Part, frozen=True, kw_only=True):
    """`seq` and `by` are null for a key that expired. A `used` key is an invitation that was taken up."""

    how: Literal["revoked", "expired", "replaced", "used"]
    time: datetime
    seq: int | None = None
    by: str | None = None
    reason: str = ""


class MemberView(KeyView, frozen=True, kw_only=True):
    """`granted` is the entry that gave the key its roles. `ended` is null for as long as it can be used."""

    granted: Stamped
    # Who first gave those roles. A key that joined or was rotated signs its own entry, and only inherits them.
    roles_from: str
    ended: KeyEnding | None


class Question(Part, frozen=True, kw_only=True):
    """What a plan asked: its primary metric and bar."""

    primary: Primary
    is_rate: bool


class Explanation(Stamped, frozen=True, kw_only=True):
    cause: str
    reweighted_gap: float | None
    actions: tuple[str, ...]


class Side(Part, frozen=True, kw_only=True):
    """`void` says why the finding of the entry `verdict` can no longer be relied on, if so."""

    experiment: str
    candidate: Candidate
    finding: Finding | None
    question: Question
    verdict: int | None = None
    void: str | None = None


class LinkView(Stamped, frozen=True, kw_only=True):
    """`disagree` is true if just one side confirmed, and false if both did or both refuted. Otherwise it is null."""

    change: str
    offline: Side
    online: Side
    disagree: bool | None
    reason: str
    explanations: tuple[Explanation, ...]


class RungView(Stamped, frozen=True, kw_only=True):
    """`next_rungs` are those that the gap's ladder lets one work on now, cheapest first."""

    gap: str
    rung: int
    name: str
    finding: str
    evidence: str
    verdicts: tuple[str, ...]
    data: str
    economics: str
    cited: tuple[Side, ...]
    next_rungs: tuple[int, ...]
    next_step: str


class PredictionTally(Part, frozen=True, kw_only=True):
    """Over the whole ledger."""

    scored: int
    hits: int


class Prediction(Part, frozen=True, kw_only=True):
    """`score` is the predicted interval's width, plus ten times the distance by which it missed; lower is better."""

    experiment: str
    seq: int
    predicted: tuple[float, float]
    estimate: float
    hit: bool
    score: float
    binding: bool
    candidate: Candidate
    question: Question
    predicted_at: int
    tally: PredictionTally


class NegativeResult(Part, frozen=True, kw_only=True):
    """Where `segments_known` is false, the challenger may have harmed more segments than are listed."""

    experiment: str
    seq: int
    time: datetime
    decision: str
    baseline: Candidate
    candidate: Candidate
    finding: Finding
    binding: bool
    segments: tuple[str, ...]
    segments_known: bool
    arm: str
    question: Question
    reason: str
    stands: bool
    standing: str


FaultKind = Literal["chain", "checkpoint", "signature", "rule", "evidence", "verdict", "projection"]


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """`lost` marks evidence that is missing or altered, which an export can restore."""

    kind: FaultKind
    seq: int
    detail: str
    lost: bool = False


class Audit(Part, frozen=True, kw_only=True):
    """`not_recomputable` lists the verdicts whose evidence was erased, or is lost.

    `resumed_after` is the last entry that an earlier audit replayed. With `new_only`, those were not read again.
    """

    ok: bool
    faults: tuple[Fault, ...]
    ledger: str | None
    entries: int
    head: str | None
    recomputed: int
    not_recomputable: tuple[int, ...]
    proved: tuple[str, ...]
    not_proved: tuple[str, ...]
    resumed_after: int | None = None
    new_only: bool = False


class CaseFilters(TypedDict, total=False):
    """Each narrows the others. `transition` is the baseline's state and the challenger's."""

    arm: str | None
    segment: str | None
    transition: tuple[str, str] | None
    guardrail: str | None
    case: str | None
