"""The packet: everything that the evaluator computes from a plan and its evidence (docs/verdicts.md)."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal

import msgspec

from onrecord_schemas.base import Disposition, Hash, Outcome, Status, TakenLook
from onrecord_schemas.frames import Tabular

MAX_LISTED_CASES = 1_000
_SIDES = ("baseline", "challenger")

Cell = str | float | None


class Part(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every field is written out, so that an undefined value shows as null."""


class Reading(Part, frozen=True, kw_only=True):
    baseline: float | None = None
    challenger: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0


class SmallSample(Part, frozen=True, kw_only=True):
    """A margin has a floor on fewer than `enough` independent units. `low` and `high` are the limits without it."""

    units: float
    enough: int
    low: float | None = None
    high: float | None = None


class RuleReading(Reading, frozen=True, kw_only=True):
    """A reading that is held against a bar."""

    small_sample: SmallSample | None = None
    # For continuous scores: the unseen collapses that would bring a bar inside the interval; 0 if one is there now.
    collapses_to_overturn: int | None = None
    # For more cases from these very clusters. It never decides: the reading itself is for new clusters.
    same_clusters: Reading | None = None


class PrimaryReading(RuleReading, frozen=True, kw_only=True):
    """`gains` counts the cases whose value rose, whichever direction the plan favours."""

    gains: int | None = None
    losses: int | None = None
    mcnemar_p: float | None = None
    case_worth: float | None = None
    clusters: int | None = None
    icc: float | None = None
    deff: float | None = None
    n_eff: float | None = None
    mde: float | None = None
    quartiles: tuple[float, float] | None = None

    @property
    def tally(self) -> str:
        """For preferences, in which a case that neither rose nor fell is a tie."""
        wins, losses = self.gains or 0, self.losses or 0
        return f"won {wins:,}, tied {self.n - wins - losses:,} and lost {losses:,}"

    @property
    def cluster_size(self) -> float | None:
        """The mean size that the design effect implies."""
        return 1 + (self.deff - 1) / self.icc if self.icc and self.deff else None


class GuardrailReading(RuleReading, frozen=True, kw_only=True):
    status: Status
    zero_tolerance: bool = False
    cases: tuple[str, ...] = ()
    case_count: int = 0
    quartiles: tuple[float, float] | None = None


class ToleranceReading(Part, frozen=True, kw_only=True):
    status: Literal["within", "under-ceiling", "exceeded", "unresolved"]
    baseline: float | None = None
    challenger: float | None = None


class MetricReading(Reading, frozen=True, kw_only=True):
    """The primary metric is compared as the plan's primary says; every other metric, by its difference."""

    role: Literal["primary", "guardrail", "exploratory"]


class Reweighted(Reading, frozen=True, kw_only=True):
    """The primary under another mix. `drift` is the share of cases that would have to change segment to match it."""

    suite_mix: dict[str, float] = {}
    drift: float | None = None
    drift_p: float | None = None


class Rank(Part, frozen=True, kw_only=True):
    """An arm's own reading, and its difference from the leader. Only a `separated` arm can be eliminated."""

    arm: str
    reading: Reading
    gap: Reading | None = None
    mde: float | None = None
    separated: bool = False


class CaseList(Part, frozen=True, kw_only=True):
    cases: tuple[str, ...] = ()
    case_count: int = 0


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
    """Something that counts against the challenger, or against the run. `segment` names a segment that was harmed."""

    kind: str
    detail: str
    segment: str | None = None


class JudgeReading(Part, frozen=True, kw_only=True):
    """How a metric's proxy compares with its labels, and what it added to them."""

    cases: int
    labelled: int = 0
    # Whether the ledger drew every labelled case.
    drawn: bool = False
    # Over the labelled outputs. `agreement` is the share that the two score alike, where both use a few grades.
    agreement: float | None = None
    correlation: float | None = None
    # The proxy less the label: in the challenger less in the baseline, or for one arm's own value, in that arm.
    bias: Reading | None = None
    # Whether the proxy is on another scale, and was given the labels' mean and spread for `bias`.
    rescaled: bool = False
    labels_alone: Reading | None = None
    # How many labelled cases would give as narrow an interval without the proxy.
    worth: int | None = None

    @property
    def lacks_labels(self) -> bool:
        """Whether there is no estimate for want of labels, as when a weighted segment has none."""
        return self.labelled < self.cases and (self.labels_alone is None or self.labels_alone.estimate is None)


class BatchReading(Part, frozen=True, kw_only=True):
    """How far a trial with early stopping has come: the packet's `look` is one `of` so many batches."""

    of: int
    # The cases that its intervals rest on, and those of the whole suite.
    cases: int
    suite: int
    goes_on: bool

    @property
    def stopped_early(self) -> bool:
        return not self.goes_on and self.cases < self.suite


class AnchorReading(Reading, frozen=True, kw_only=True):
    """A no-worse bar, read with the anchor in the baseline's place."""

    status: Status


class BaselineReading(Part, frozen=True, kw_only=True):
    """The stored baseline that a run met. `candidate` is null where no promoted results were in force for it."""

    promotion: int | None
    candidate: str | None
    # The stored cases on which a baseline file has other results, and whether it gave any that were lacking.
    differing: int = 0
    extended: bool = False
    # Whether it read rows that another candidate's run had sent for the baseline.
    shared: bool = False


class ChallengerResult(Part, frozen=True, kw_only=True):
    """One challenger judged against the baseline. `bundle` lists what differs, if that is more than one change."""

    outcome: Outcome
    disposition: Disposition
    reason: str
    primary: PrimaryReading | None = None
    guardrails: dict[str, GuardrailReading] = {}
    tolerances: dict[str, ToleranceReading] = {}
    bundle: tuple[str, ...] = ()
    batch: BatchReading | None = None
    judges: dict[str, JudgeReading] = {}
    stored_baseline: BaselineReading | None = None
    # By the bound's key in the plan: `primary`, or `guardrails.NAME`.
    anchor: dict[str, AnchorReading] = {}

    @property
    def aborted(self) -> bool:
        return any(reading.status == "exceeded" for reading in self.tolerances.values())


class Packet(ChallengerResult, Tabular, frozen=True, kw_only=True):
    """The inherited fields describe the challenger named by `arm`; `rivals` holds any other challengers."""

    experiment: str
    method: int
    plan_hash: Hash
    evidence_hash: Hash
    result_hash: Hash
    binding: bool = False
    arm: str = "challenger"
    rivals: dict[str, ChallengerResult] = {}
    look: int = 1
    taken: TakenLook | None = None
    # The error rate of each interval, after the plan's is shared among challengers and looks.
    alpha: float | None = None
    checks: dict[str, Check] = {}
    negative_evidence: tuple[Negative, ...] = ()
    unmatched_literals: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    # Nothing from here on took part in the decision, and an invalid packet holds none of it.
    metrics: dict[str, MetricReading] = {}
    segments: dict[str, dict[str, Reading]] = {}
    transitions: tuple[Transition, ...] = ()
    always_failing: dict[str, CaseList] = {}
    reweighted: Reweighted | None = None
    lift: dict[Literal["absolute", "relative"], Reading] = {}
    exposure: dict[str, Reading] = {}
    ablations: dict[str, Reading] = {}
    interaction: Reading | None = None
    ranking: tuple[Rank, ...] = ()

    @property
    def is_partial(self) -> bool:
        """Only a packet that was pieced together from the chain, after its erasure or loss, has no checks."""
        return not self.checks

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.experiment}: {'; '.join(self._in_brief())}>"

    def _in_brief(self) -> Iterator[str]:
        yield f"{self.outcome}, {self.disposition}"
        if (primary := self.primary) and primary.estimate is not None:
            low, high = ("unbounded" if limit is None else f"{limit:.4g}" for limit in (primary.low, primary.high))
            yield f"{primary.estimate:.4g} [{low}, {high}], n={primary.n}"
        yield "binding" if self.binding else "not binding"

    def columns(self) -> dict[str, list[object]]:
        """Its readings as one flat table. `name` is that of a guardrail or a metric."""
        rows = [
            (*key, *(getattr(one, field) for field in Reading.__struct_fields__), getattr(one, "status", None))
            for *key, one in self._readings()
        ]
        names = ("arm", "kind", "name", "segment", *Reading.__struct_fields__, "status")
        return {name: [row[at] for row in rows] for at, name in enumerate(names)}

    def _readings(self) -> Iterator[tuple[str, str, str | None, str | None, Reading]]:
        for arm, result in {self.arm: self, **self.rivals}.items():
            if result.primary:
                yield arm, "primary", None, None, result.primary
            yield from ((arm, "guardrail", name, None, one) for name, one in result.guardrails.items())
            yield from ((arm, "anchor", name, None, one) for name, one in result.anchor.items())
        yield from ((self.arm, "metric", name, None, one) for name, one in self.metrics.items())
        for segment, readings in self.segments.items():
            yield from ((self.arm, "segment", name, segment, one) for name, one in readings.items())
        yield from ((arm, "ablation", None, None, one) for arm, one in self.ablations.items())


class ToLabel(Part, frozen=True, kw_only=True):
    """One output of a drawn case that has no label yet."""

    id: str
    repeat: str | None
    arm: str
    # A mark of each of the judge's scores on record, by its column. It shows whether a file holds this output.
    marks: dict[str, str] = {}


class CaseOutput(Part, frozen=True, kw_only=True):
    """The text of one row of a run's results, by column."""

    run: int
    repeat: str | None
    columns: dict[str, str | None]


class CaseRow(Part, frozen=True, kw_only=True, gc=False):
    """One case of its page's metric. A value or state is null in an arm to which the unit was not assigned."""

    id: str
    segment: str | None
    cluster: str | None
    baseline: float | None
    challenger: float | None
    baseline_state: str | None
    challenger_state: str | None
    # The baseline's and the challenger's proxy, for a metric that has one. The values above are then labels.
    proxies: tuple[float | None, float | None] | None = None
    # For a case that is asked for by its id, both arms' values of every metric that the rule reads.
    metrics: dict[str, tuple[float | None, float | None]] = {}
    # Under a guardrail that reads each repeat, those that count against it, as in "repeat 2" or "repeat 2 of run 7".
    offending_repeats: tuple[str, ...] = ()
    # Where text is asked for: a row for each repeat and run, oldest first.
    baseline_text: tuple[CaseOutput, ...] = ()
    challenger_text: tuple[CaseOutput, ...] = ()


class CasePage(Part, Tabular, frozen=True, kw_only=True):
    """The values are those of `metric`: the primary's, or that of the `guardrail` which the cases count against."""

    total: int
    rows: tuple[CaseRow, ...] = ()
    metric: str | None = None
    guardrail: str | None = None
    # The limits that the guardrail sets on the challenger's own value.
    limits: tuple[float, ...] = ()
    # The names of the baseline and of the challenger.
    systems: tuple[str, str] = ("baseline", "challenger")
    # Among preferences a row is a comparison of both arms, and its text is given as the challenger's.
    design: Literal["paired", "randomized", "preference"] = "paired"
    # The pairs of the primary's states that its cases have, under any filter, the most frequent first.
    transitions: tuple[tuple[str, str], ...] = ()
    # The columns of text that were asked for.
    shown: tuple[str, ...] = ()
    # Which cases these are, why there are none, and what text is lacking.
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<CasePage: {len(self.rows):,} of {self.total:,} cases, with values of {self.metric}>"

    def columns(self) -> dict[str, list[Cell]]:
        """The page as one flat table, for a spreadsheet or a data frame."""
        rows = self.rows
        own = ("id", "segment", "cluster", "baseline", "challenger", "baseline_state", "challenger_state")
        table: dict[str, list[Cell]] = {name: list(map(attrgetter(name), rows)) for name in own}
        if rows and rows[0].proxies:
            for at, side in enumerate(_SIDES):
                table[f"{side}_proxy"] = [row.proxies[at] if row.proxies else None for row in rows]
        if self.guardrail:
            table |= {"guardrail": [self.guardrail] * len(rows), "metric": [self.metric] * len(rows)}
        for name in self.shown:
            old, new = ([_in_one_cell(getattr(row, f"{side}_text"), name) for row in rows] for side in _SIDES)
            both = {f"baseline.{name}": old, f"challenger.{name}": new}
            table |= {f"comparison.{name}": new} if self.design == "preference" else both
        return table


def labelled_texts(rows: Sequence[CaseOutput], column: str) -> list[tuple[str, str]]:
    """Each row's text under a label such as "run 7, repeat 2". A text that all of them share needs none."""
    texts = [row.columns.get(column) or "" for row in rows]
    if len(set(texts)) < 2:
        return [("", text) for text in texts[:1] if text]
    has_runs = len({row.run for row in rows}) > 1
    labels = ([f"run {row.run}"] * has_runs + [f"repeat {row.repeat}"] * bool(row.repeat) for row in rows)
    return [
        (", ".join(label) or f"row {at}", text) for at, (label, text) in enumerate(zip(labels, texts, strict=True), 1)
    ]


def _in_one_cell(rows: Sequence[CaseOutput], column: str) -> Cell:
    return "\n".join(f"[{label}] {text}" if label else text for label, text in labelled_texts(rows, column)) or None
