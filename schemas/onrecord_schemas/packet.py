"""The packet: everything that the evaluator computes from a plan and its evidence."""

from typing import Literal

import msgspec

from onrecord_schemas.base import Disposition, Hash, Outcome, Status

MAX_LISTED_CASES = 1_000


class Part(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every field is written out, so that an undefined value shows as null."""


class Reading(Part, frozen=True, kw_only=True):
    baseline: float | None = None
    challenger: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


class PrimaryReading(Reading, frozen=True, kw_only=True):
    gains: int | None = None
    losses: int | None = None
    mcnemar_p: float | None = None
    case_worth: float | None = None
    icc: float | None = None
    deff: float | None = None
    n_eff: float | None = None
    mde: float | None = None


class GuardrailReading(Reading, frozen=True, kw_only=True):
    status: Status
    zero_tolerance: bool = False
    cases: tuple[str, ...] = ()
    case_count: int = 0


class MetricReading(Reading, frozen=True, kw_only=True):
    role: Literal["primary", "guardrail", "exploratory"]


class Check(Part, frozen=True, kw_only=True):
    passed: bool
    detail: str = ""
    cases: tuple[str, ...] = ()
    case_count: int = 0
    p: float | None = None


class Transition(Part, frozen=True, kw_only=True):
    baseline: str
    challenger: str
    count: int
    cases: tuple[str, ...] = ()


class Negative(Part, frozen=True, kw_only=True):
    """Something that counts against the challenger, or against the run."""

    kind: str
    detail: str
    segment: str | None = None


class Contest(Part, frozen=True, kw_only=True):
    """One challenger judged against the baseline."""

    outcome: Outcome
    disposition: Disposition
    reason: str
    primary: PrimaryReading | None = None
    guardrails: dict[str, GuardrailReading] = {}


class Packet(Contest, frozen=True, kw_only=True):
    """The inherited fields describe the challenger named by `arm`; `rivals` holds any other challengers."""

    experiment: str
    method: int
    plan_hash: Hash
    evidence_hash: Hash
    result_hash: Hash
    binding: bool = False
    arm: str = "challenger"
    rivals: dict[str, Contest] = {}
    look: int = 1
    checks: dict[str, Check] = {}
    metrics: dict[str, MetricReading] = {}
    segments: dict[str, dict[str, Reading]] = {}
    transitions: tuple[Transition, ...] = ()
    negative_evidence: tuple[Negative, ...] = ()
    unmatched_literals: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
