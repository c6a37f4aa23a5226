"""One metric in two arms, in the form that the statistical methods take."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from onrecord_schemas.bars import ROUNDING
from onrecord_schemas.packet import Reading
from onrecord_workers.evidence import Codes, Numbers
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.dataset import Found
from onrecord_workers.methods.evaluation.labels import Mask, position
from onrecord_workers.methods.evaluation.layout import Grouping, Layout
from onrecord_workers.methods.evaluation.measures import Measure, is_binary

Measured = Sequence[tuple[str, Measure]]


class Side(NamedTuple):
    """One arm's entries. Paired sides have the same cases in the same order, though each counts its own."""

    cases: Codes
    values: Numbers
    counted: Mask
    per: Numbers | None = None
    covariate: Numbers | None = None

    def take(self, which: Codes | Mask | slice) -> "Side":
        per, covariate = (None if part is None else part[which] for part in (self.per, self.covariate))
        return Side(self.cases[which], self.values[which], self.counted[which], per, covariate)

    def keep(self, mask: Mask) -> "Side":
        return self if mask.all() else self.take(mask)


class Comparison(NamedTuple):
    layout: Layout
    old: Side
    new: Side
    limits: tuple[float, float] | None = None
    # Whether each entry is one repeat, and not a whole case.
    by_row: bool = False

    @classmethod
    def of_cases(cls, layout: Layout, arms: Measured) -> "Comparison":
        old, new = sides_of(layout, arms)
        return cls(layout, old, new, shared_limits(arms))

    @classmethod
    def of_rows(cls, layout: Layout, arms: Measured) -> "Comparison":
        """For a quantile, whose tail would vanish if each case's repeats were averaged."""
        old, new = (
            Side(layout.frames[key].rows.case, own.rows.values, own.rows.counted).keep(
                own.rows.counted & usable[layout.frames[key].slots]
            )
            for (key, own), usable in zip(arms, _usable_cases(layout, arms), strict=True)
        )
        if layout.paired:
            cases, values = np.concatenate([old.cases, new.cases]), np.concatenate([old.values, new.values])
            is_old = np.arange(len(cases)) < len(old.cases)
            old, new = Side(cases, values * is_old, is_old), Side(cases, values * ~is_old, ~is_old)
        return cls(layout, old, new, shared_limits(arms), by_row=True)

    def within(self, segment: str | None) -> "Comparison":
        if segment is None:
            return self
        inside = in_segment(self.layout, segment)
        return self._replace(old=self.old.keep(inside[self.old.cases]), new=self.new.keep(inside[self.new.cases]))

    def by_segment(self) -> Iterator[tuple[str, "Comparison"]]:
        """Every segment, even one that has no case here. One sort serves them all."""
        if not (segments := self.layout.segments):
            return
        pieces = []
        for side in (self.old, self.new):
            codes = segments.codes[side.cases]
            order = np.argsort(codes.astype(np.min_scalar_type(-len(segments.labels) - 1)), kind="stable")
            edges = np.searchsorted(codes[order], np.arange(len(segments.labels) + 1)).tolist()
            pieces.append(map(side.take(order).take, map(slice, edges, edges[1:])))
        for name, old, new in zip(segments.labels.tolist(), *pieces, strict=True):
            yield name, Comparison(self.layout, old, new, self.limits, self.by_row)

    def bare_differences(self, segments: Grouping, *, summed: bool) -> dict[str, Reading]:
        """Each segment's difference of sums or means with no interval, which costs one pass for them all."""
        size, arms = len(segments.labels), []
        for side in (self.old, self.new):
            codes = segments.codes[side.cases]
            totals = np.bincount(codes, side.values, size)
            per = np.bincount(codes, side.counted if side.per is None else side.per, size)
            arms.append(np.where(per > 0, totals if summed else totals / per, np.nan))
        figures = np.array([*arms, arms[1] - arms[0]])
        sizes = np.bincount(segments.codes[self.all_cases], minlength=size).tolist()
        rows = zip(
            segments.labels.tolist(),
            *np.where(np.isfinite(figures), figures, np.array(None)).tolist(),
            sizes,
            strict=True,
        )
        return {name: Reading(baseline=old, challenger=new, estimate=gap, n=n) for name, old, new, gap, n in rows}

    def read(self, question: stats.Question, mix: Mapping[str, float]) -> Found:
        strata = None
        if self.limits != question.range:
            question = question._replace(range=self.limits)
        if mix and (segments := self.layout.segments):
            names = segments.labels.tolist()
            # The last stratum holds the share of segments that the evidence lacks, which leaves the mean undefined.
            absent = sum(mix[name] for name in sorted(mix.keys() - set(names)))
            question = question._replace(shares=(*(mix.get(name, 0.0) for name in names), absent))
            strata = segments.codes
        old, new = self.sample(self.old, strata), self.sample(self.new, strata)
        return Found.of(stats.estimate(old, new, question), self.size(question.compare), question)

    def sample(self, side: Side, strata: Codes | None = None) -> stats.Sample:
        per = side.per if side.per is not None or side.counted.all() else side.counted.astype(np.float64)
        clusters = self.layout.clusters.codes[side.cases] if self.layout.clusters else None
        if clusters is None and self.by_row:
            clusters = side.cases
        return stats.Sample(side.values, per, clusters, None if strata is None else strata[side.cases], side.covariate)

    def size(self, compare: str) -> int:
        """The number of cases on which a comparison rests."""
        cases = self.new.cases[self.new.counted] if compare == "challenger" else self.all_cases
        return len(np.unique(cases) if self.by_row else cases)

    def movement(self) -> Codes:
        """For each paired case: 1 if it rose, -1 if it fell, and 0 if it did neither or one arm does not count it."""
        old, new = self.old.values, self.new.values
        both = self.old.counted & self.new.counted
        if self.old.per is not None and self.new.per is not None:
            old, new = old * self.new.per, new * self.old.per
        slack = ROUNDING * np.abs(old)
        return ((new > old + slack) & both).astype(np.int8) - ((new < old - slack) & both)

    @property
    def all_cases(self) -> Codes:
        return self.new.cases if self.layout.paired else np.concatenate([self.old.cases, self.new.cases])

    @property
    def pass_or_fail(self) -> bool:
        return all(side.per is None and is_binary(side.values) for side in (self.old, self.new))


def sides_of(layout: Layout, arms: Measured) -> list[Side]:
    return [
        Side(layout.frames[key].cases, own.values, own.counted, own.per, own.covariate).keep(usable)
        for (key, own), usable in zip(arms, _usable_cases(layout, arms), strict=True)
    ]


def shared_limits(arms: Measured) -> tuple[float, float] | None:
    """One arm's averaged passes give limits that the other's single passes share, but its scores might not."""
    limits = max((own.limits for _, own in arms if own.limits), default=None)
    for _, own in arms:
        if limits and own.limits != limits and not (limits == (0, 1) and is_binary(own.values)):
            return None
    return limits


def _usable_cases(layout: Layout, arms: Measured) -> list[Mask]:
    """The cases that each arm brings to a comparison. A case that one paired arm lacks is dropped from all."""
    measures = [own for _, own in arms]
    if not layout.paired:
        return [own.counted for own in measures]
    counted = np.any([own.counted for own in measures], axis=0)
    return [counted & np.all([own.lost < 1 for own in measures], axis=0)] * len(measures)


def in_segment(layout: Layout, segment: str | None) -> Mask:
    """Which of the evidence's ids are in a segment; all of them, when none is named."""
    if segment is None or not layout.segments or (code := position(layout.segments.labels, segment)) is None:
        return np.full(len(layout.ids), segment is None)
    inside: Mask = layout.segments.codes == code
    return inside
