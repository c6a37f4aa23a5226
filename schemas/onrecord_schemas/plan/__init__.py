"""The plan: a decision, and the rule that will make it."""

import math
import re
from datetime import date
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from onrecord_schemas.base import Count, Disposition, Kind, Label, Message, Prose, Slug

BASELINE = "baseline"
CHALLENGER = "challenger"
FROZEN = "blake3:"
# A preference runs from 0, where the baseline won, to 1.
TIE = 0.5
_QUANTILE = re.compile(r"p(\d{1,2}(?:\.\d+)?)")
_PASSES = re.compile(r"(?:pass@|all-of-|at-least-([1-9]\d{0,3})-of-)([1-9]\d{0,3})")
_ID_PART = re.compile(r"id (before|after) (first|last) (?:'(.+)'|\"(.+)\"|(\S+))")
# The ways to combine repeats that pick from their values.
PICKS = ("max", "median", "mode")
Expression = Annotated[str, Meta(min_length=1)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Identity = dict[Label, Label]


class Arm(Message, frozen=True):
    name: Label
    preexisting: bool = False
    identity: Identity = {}
    per_run: tuple[Label, ...] = ()
    columns: dict[Label, Label] = {}
    role: Literal["challenger", "ablation"] = "challenger"
    share: Positive = 1.0


class Summaries(Message, frozen=True):
    """The columns of a warehouse table that has one row for each arm and metric."""

    metric: Label = "metric"
    n: Label = "n"
    mean: Label = "mean"
    variance: Label = "variance"


class EvidenceSpec(Message, frozen=True):
    id: Label = "id"
    arm: Label | None = None
    segment: Label | None = None
    cluster: Label | None = None
    repeat: Label | None = None
    where: Expression | None = None
    count: Count | None = None
    manifest: Label | None = None
    suite: Label | None = None
    srm_alpha: Probability = 0.001
    summaries: Summaries | None = None
    # For preferences, the column that names the arm whose answer was shown first.
    first: Label | None = None

    @property
    def manifest_hash(self) -> str | None:
        """An author gives a path; the ledger holds `blake3:` and the hash of the case list."""
        frozen = self.manifest is not None and self.manifest.startswith(FROZEN)
        return str(self.manifest).removeprefix(FROZEN) if frozen else None


class Metric(Message, frozen=True):
    value: Expression
    where: Expression | None = None
    per: Expression | None = None
    summary: str = "mean"
    repeats: str = "mean"
    missing: Literal["invalid", "drop"] | float = "invalid"
    max_missing: Share = 0.05
    range: tuple[float, float] | None = None
    covariate: Expression | None = None
    # A cheap score that every case has. `value` is then the trusted label, which a random part of them has.
    proxy: Expression | None = None
    completion_proxy: bool = False
    weighted: bool = True
    cap: Positive | None = None
    # What a harness's log says of this metric's column, and the plan departs from on purpose.
    overrules: tuple[Literal["direction", "range", "repeats", "summary", "cluster", "unmeasured"], ...] = ()


class Bound(Message, frozen=True):
    """A comparison of one metric, and the side of a bar on which it must lie. Two bars ask for equivalence."""

    metric: Label
    compare: Literal["difference", "ratio", "challenger"] = "difference"
    segment: Label | None = None
    across: Literal["pooled", "segment-median"] = "pooled"
    at_least: float | None = None
    at_most: float | None = None

    @property
    def direction(self) -> int:
        """1 where higher is better, -1 where lower is, and 0 for equivalence."""
        return (self.at_least is not None) - (self.at_most is not None)

    @property
    def allows_loss(self) -> bool:
        """Whether it is a no-worse bar: a challenger that falls a little short of its baseline can meet it."""
        same = 1.0 if self.compare == "ratio" else 0.0
        low, high = self.at_least, self.at_most
        return self.compare != "challenger" and (low is None or low < same) and (high is None or high > same)

    @property
    def bars(self) -> list[float]:
        return [bar for bar in (self.at_least, self.at_most) if bar is not None]


class Primary(Bound, frozen=True):
    drop_at: float | None = None
    on_inconclusive: Literal["acquire-evidence", "retain-baseline", "revise", "reduce-scope"] = "acquire-evidence"

    @property
    def bars(self) -> list[float]:
        return [bar for bar in (self.at_least, self.at_most, self.drop_at) if bar is not None]


class Guardrail(Bound, frozen=True):
    read: Literal["interval", "observed"] = "interval"
    on_breach: Literal["reject-challenger", "reduce-scope", "revise"] = "reject-challenger"


class Tolerance(Message, frozen=True):
    """A limit on a flaw in the measurement, such as truncation, and what follows when an arm exceeds it."""

    metric: Label
    at_most: float
    consequence: Literal["abort", "recalibrate", "proceed"]
    ceiling: float | None = None


class Assumptions(Message, frozen=True):
    """What the author expects of the data; the design statement is computed from it."""

    discordance: Share | None = None
    rate: Share | None = None
    sd: Positive | None = None
    cluster_size: Annotated[float, Meta(ge=1)] = 1.0
    icc: Share = 0.0
    power: Probability = 0.8


class Rung(Message, frozen=True):
    gap: Slug
    rung: Annotated[int, Meta(ge=0, le=9)]


class Plan(Message, frozen=True):
    id: Slug
    decision: Prose
    hypothesis: Prose
    arms: dict[Slug, Arm]
    metrics: dict[Label, Metric]
    primary: Primary
    kind: Kind = "confirmatory"
    design: Literal["paired", "randomized", "preference"] = "paired"
    alpha: Probability = 0.05
    n_min: Count = 0
    evidence: EvidenceSpec = EvidenceSpec()
    guardrails: dict[Label, Guardrail] = {}
    tolerances: dict[Label, Tolerance] = {}
    weights: dict[Label, Weight] = {}
    horizon: Count | Label | None = None
    looks: tuple[Share, ...] = ()
    stopping: Literal["fixed", "early"] = "fixed"
    evaluator: Label | None = None
    requires: tuple[Slug, ...] = ()

    # Nothing from here on can change a computed disposition, so none of it belongs to the rule.
    change: Prose | tuple[Label, ...] = ()
    reweight: dict[Label, Weight] = {}
    states: Expression | None = None
    exposure: Expression | None = None
    interaction: tuple[Slug, Slug, Slug] | None = None
    assumptions: Assumptions | None = None
    prediction: tuple[float, float] | None = None
    ladder: Rung | None = None
    mechanism: Prose | None = None
    confounds: tuple[Prose, ...] = ()
    prohibited_inferences: tuple[Prose, ...] = ()
    dispositions: tuple[Disposition, ...] = ()
    owner: Slug | None = None
    second_signer: Slug | None = None
    segment_owners: dict[Label, Slug] = {}
    due: date | None = None
    expires: date | None = None
    expires_on: tuple[Label, ...] = ()
    # Columns whose text is stored beside each run's evidence.
    keep: tuple[Label, ...] = ()

    @property
    def challengers(self) -> list[str]:
        """The keys of the arms that could be adopted, `challenger` first."""
        keys = [key for key, arm in self.arms.items() if arm.role == "challenger" and key != BASELINE]
        return sorted(keys, key=lambda key: (key != CHALLENGER, key))

    @property
    def is_paired(self) -> bool:
        """Whether every arm meets the same cases, as it does for preferences too."""
        return self.design != "randomized"

    @property
    def looks_any_time(self) -> bool:
        """Whether it is an online test in which every run before the horizon is a look."""
        return self.stopping == "early" and self.design == "randomized"

    @property
    def is_standing(self) -> bool:
        """Whether it judges one candidate after another."""
        return any(self.arms[key].per_run for key in self.challengers)

    @property
    def allows_loss(self) -> bool:
        """Whether it has a no-worse bar, which the anchor of a standing plan holds too."""
        return any(bound.allows_loss for bound in self.bounds.values())

    @property
    def runs_in_batches(self) -> bool:
        """Whether its cases are run in an order that the ledger draws, until the result is clear."""
        return self.stopping == "early" and self.design != "randomized"

    @property
    def judged_metrics(self) -> set[str]:
        """The metrics that the rule reads. The others are exploratory, and can change no disposition."""
        return {bound.metric for bound in self.bounds.values()} | {limit.metric for limit in self.tolerances.values()}

    @property
    def horizon_cases(self) -> int:
        """The cases that a run must reach. A horizon in words, such as "two weeks", asks for none."""
        return self.horizon if isinstance(self.horizon, int) else 0

    @property
    def bounds(self) -> dict[str, Bound]:
        """The primary and each guardrail, under its key in the plan."""
        return {"primary": self.primary, **{f"guardrails.{name}": bound for name, bound in self.guardrails.items()}}

    def weights_of(self, bound: Bound) -> dict[str, float]:
        """The segment weights under which a bound is read. Only a mean over all segments has any."""
        metric = self.metrics[bound.metric]
        pooled = bound.segment is None and bound.across == "pooled"
        return self.weights if pooled and metric.summary == "mean" and metric.weighted else {}

    @property
    def stops(self) -> list[int]:
        """The cases that each look needs. Rounding first keeps 0.07 of 100 from needing 8."""
        return [math.ceil(round(share * self.horizon_cases, 6)) for share in self.looks or (1.0,)]

    @property
    def has_looks(self) -> bool:
        """Whether a verdict can come before all of the cases have."""
        return self.interim(0) or self.runs_in_batches

    def interim(self, cases: int) -> bool:
        """Whether a run of this size is a look before the last."""
        return (len(self.looks) > 1 or self.looks_any_time) and cases < self.horizon_cases


class DesignStatement(Message, frozen=True):
    """What a design can resolve, stated before any result."""

    cases: int
    deff: float
    n_eff: float
    mde: float | None
    warnings: tuple[str, ...] = ()


class IdPart(NamedTuple):
    """The part of a case id that lies before or after its first or last separator."""

    side: str
    which: str
    separator: str


def id_part_of(column: str) -> IdPart | None:
    """Reads a segment or cluster such as "id before last '-'"; None for the name of a column."""
    found = _ID_PART.fullmatch(column)
    return IdPart(found[1], found[2], found[3] or found[4] or found[5]) if found else None


def passes_of(repeats: str) -> tuple[int, int] | None:
    """How many of how many repeats must pass: (1, 3) for "pass@3". None for a rule that counts no passes."""
    if not (found := _PASSES.fullmatch(repeats)):
        return None
    drawn = int(found[2])
    return int(found[1] or (1 if repeats.startswith("pass@") else drawn)), drawn


def quantile_of(summary: str) -> float | None:
    """0.95 for "p95"; None for a summary that is no quantile."""
    found = _QUANTILE.fullmatch("p50" if summary == "median" else summary)
    return float(found[1]) / 100 if found else None
