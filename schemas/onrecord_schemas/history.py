"""The history of a standing plan, as the CLI prints it in JSON, the client returns it and the API serves it."""

from datetime import datetime
from typing import Literal

from onrecord_schemas.packet import ChallengerResult, Part
from onrecord_schemas.plan import Plan
from onrecord_schemas.record.events import Candidate, NotBinding
from onrecord_schemas.views import Logged, Ruling

POINTS, MAX_POINTS = 30, 200


class Point(ChallengerResult, frozen=True, kw_only=True):
    """One challenger in the verdict at entry `seq`, under the plan at entry `plan`. It lists no case ids.

    `baseline` is what it was compared with on that day, and `gate` is what stands for its candidate now.
    """

    seq: int
    time: datetime
    plan: int
    arm: str
    candidate: Candidate
    baseline: Candidate
    line: str | None
    runs: tuple[int, ...]
    # The candidate's first run, which gives the order of commits.
    first_run: int
    try_number: int | None
    alpha: float | None
    not_binding: NotBinding | None
    watch: bool
    gate: Ruling
    # The metrics whose columns held just 0 and 1.
    pass_fail: tuple[str, ...] = ()
    # The entry that made these results the baseline.
    promotion: int | None = None
    lapsed: Literal["expired", "affected"] | None = None
    # Its packet is gone, so it holds only what the chain does.
    missing: Literal["erased", "lost"] | None = None


class TriesUsed(Part, frozen=True, kw_only=True):
    """The tries that a line has failed since its last adoption, and the error rate of a new candidate's try."""

    line: str | None
    tries: int
    next_alpha: float


class ChangedCase(Part, frozen=True, kw_only=True):
    """A flip is a change in the case's value of the primary metric. A reversal undoes the direction of the one before.

    `rerun_flips` are those between two runs of one candidate. `seq` and `arm` name the point of the newest flip.
    """

    id: str
    flaky: bool
    flips: int
    reversals: int
    rerun_flips: int
    comparisons: int
    seq: int
    arm: str
    before: float
    after: float


class Flips(Part, frozen=True, kw_only=True):
    """The first of each kind of case, and how many there are, over the points that were `read`.

    `skipped` gives the verdicts that were left out, by cause.
    """

    read: int
    skipped: dict[str, tuple[int, ...]]
    flaky: tuple[ChangedCase, ...]
    flaky_count: int
    changed: tuple[ChangedCase, ...]
    changed_count: int


class History(Part, frozen=True, kw_only=True):
    """A stretch of the record, oldest first. For the stretch before it, pass `older` as `before`.

    `events` are its entries that change what the points mean. `flips` is null for a role that may not read evidence.
    """

    experiment: str
    points: tuple[Point, ...]
    plans: dict[int, Plan]
    events: tuple[Logged, ...]
    tries: tuple[TriesUsed, ...]
    before: int | None
    older: int | None
    flips: Flips | None = None
