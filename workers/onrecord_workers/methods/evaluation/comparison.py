"""One metric in two arms, in the form that the statistical methods take."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from onrecord_schemas.bars import ROUNDING
from onrecord_schemas.packet import Reading
from onrecord_workers.evidence import Codes, Numbers
from onrecord_workers.methods import stats
from onrecord_workers.methods.evaluation.dataset import Answer
from onrecord_workers.methods.evaluation.labels import Mask, position
from onrecord_workers.methods.evaluation.layout import Grouping, Layout
from onrecord_workers.methods.evaluation.measures import Measure, is_binary
from onrecord_workers.methods.stats.proxy import Judged, corrected_estimate

Measured = Sequence[tuple[str, Measure]]


class ArmValues(NamedTuple):
    """One arm's values. Paired arms have the same cases in the same order, though each counts its own."""

    cases: Codes
    values: Numbers
    counted: Mask
    per: Numbers | None = None
    covariate: Numbers | None = None
    # The proxy in the same cases, for a metric that has one. Only the labelled ones are then `counted`.
    judged: "ArmValues | None" = None

    def take(self, which: Codes | Mask | slice) -> "ArmValues":
        per, covariate = (None if part is None else part[which] for part in (self.per, self.covariate))
        judged = self.judged and self.judged.take(which)
        return ArmValues(self.cases[which], self.values[which], self.counted[which], per, covariate, judged)

    def keep(self, mask: Mask) -> "ArmValues":
        return self if mask.all() else self.take(mask)


class Comparison(NamedTuple):
    layout: Layout
    old: ArmValues
    new: ArmValues
    limits: tuple[float, float] | None = None
    # Whether each entry is one repeat, and not a whole case.
    by_row: bool = False

    @classmethod
    def of_cases(cls, layout: Layout, arms: Measured) -> "Comparison":
        old, new = arm_values(layout, arms)
        return cls(layout, old, new, shared_limits(arms))

    @classmethod
    def of_rows(cls, layout: Layout, arms: Measured) -> "Comparison":
        """For a quantile, whose tail would vanish if each case's repeats were averaged."""
        old, new = (
            ArmValues(layout.frames[key].rows.case, measure.rows.values, measure.rows.counted).keep(
                measure.rows.counted & usable[layout.frames[key].slots]
            )
            for (key, measure), usable in zip(arms, _usable_cases(layout, arms), strict=True)
        )
        if layout.paired:
            cases, values = np.concatenate([old.cases, new.cases]), np.concatenate([old.values, new.values])
            is_old = np.arange(len(cases)) < len(old.cases)
            old, new = ArmValues(cases, values * is_old, is_old), ArmValues(cases, values * ~is_old, ~is_old)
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
        for one_arm in (self.old, self.new):
            codes = segments.codes[one_arm.cases]
            order = np.argsort(codes.astype(np.min_scalar_type(-len(segments.labels) - 1)), kind="stable")
            edges = np.searchsorted(codes[order], np.arange(len(segments.labels) + 1)).tolist()
            pieces.append(map(one_arm.take(order).take, map(slice, edges, edges[1:])))
        for name, old, new in zip(segments.labels.tolist(), *pieces, strict=True):
            yield name, Comparison(self.layout, old, new, self.limits, self.by_row)

    def bare_differences(self, segments: Grouping, *, summed: bool) -> dict[str, Reading]:
        """Each segment's difference of sums or means with no interval, which costs one pass for them all."""
        size, arms = len(segments.labels), []
        for one_arm in (self.old, self.new):
            codes = segments.codes[one_arm.cases]
            totals = np.bincount(codes, one_arm.values, size)
            per = np.bincount(codes, one_arm.counted if one_arm.per is None else one_arm.per, size)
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

    def read(self, question: stats.Question, mix: Mapping[str, float]) -> Answer:
        strata = None
        if self.limits != question.range:
            question = question._replace(range=self.limits)
        if mix and (segments := self.layout.segments):
            names = segments.labels.tolist()
            # The last stratum holds the share of segments that the evidence lacks, which leaves the mean undefined.
            absent = sum(mix[name] for name in sorted(mix.keys() - set(names)))
            question = question._replace(shares=(*(mix.get(name, 0.0) for name in names), absent))
            strata = segments.codes
        if self.new.judged:
            found = corrected_estimate(self._judged(self.old, strata), self._judged(self.new, strata), question)
            return Answer.of(found, self.size(question.compare), question)
        old, new = self.sample(self.old, strata), self.sample(self.new, strata)
        return Answer.of(stats.estimate(old, new, question), self.size(question.compare), question)

    def _judged(self, one_arm: ArmValues, strata: Codes | None) -> Judged:
        per = one_arm.counted.astype(np.float64) if one_arm.per is None else one_arm.per
        return Judged(self.sample(one_arm._replace(per=per), strata), self.sample(one_arm.judged or one_arm, strata))

    def sample(self, one_arm: ArmValues, strata: Codes | None = None) -> stats.Sample:
        per = one_arm.per if one_arm.per is not None or one_arm.counted.all() else one_arm.counted.astype(np.float64)
        clusters = self.layout.clusters.codes[one_arm.cases] if self.layout.clusters else None
        if clusters is None and self.by_row:
            clusters = one_arm.cases
        return stats.Sample(
            one_arm.values, per, clusters, None if strata is None else strata[one_arm.cases], one_arm.covariate
        )

    def size(self, compare: str) -> int:
        """The number of cases on which a comparison rests."""
        cases = self.new.cases[self.new.counted] if compare == "challenger" else self.read_cases
        return len(np.unique(cases) if self.by_row else cases)

    @property
    def read_cases(self) -> Codes:
        """All of the cases, or with a proxy the labelled ones."""
        arms = [arm for arm in (self.old, self.new) if arm.judged]
        return np.unique(np.concatenate([arm.cases[arm.counted] for arm in arms])) if arms else self.all_cases

    @property
    def is_sampled(self) -> bool:
        """Whether it holds cases that have a proxy and no label."""
        return self.new.judged is not None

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
        return all(one_arm.per is None and is_binary(one_arm.values) for one_arm in (self.old, self.new))


def arm_values(layout: Layout, arms: Measured) -> list[ArmValues]:
    def values(key: str, one: Measure) -> ArmValues:
        judged = one.judged and values(key, one.judged)
        return ArmValues(layout.frames[key].cases, one.values, one.counted, one.per, one.covariate, judged)

    return [
        values(key, measure).keep(usable)
        for (key, measure), usable in zip(arms, _usable_cases(layout, arms), strict=True)
    ]


def shared_limits(arms: Measured) -> tuple[float, float] | None:
    """One arm's averaged passes give limits that the other's single passes share, but its scores might not."""
    limits = max((measure.limits for _, measure in arms if measure.limits), default=None)
    for _, measure in arms:
        if limits and measure.limits != limits and not (limits == (0, 1) and is_binary(measure.values)):
            return None
    return limits


def _usable_cases(layout: Layout, arms: Measured) -> list[Mask]:
    """The cases that each arm brings to a comparison. A case that one paired arm lacks is dropped from all."""
    measures = [measure.scored for _, measure in arms]
    if not layout.paired:
        return [measure.counted for measure in measures]
    counted = reduce(np.logical_or, (measure.counted for measure in measures))
    return [reduce(np.logical_and, (measure.lost < 1 for measure in measures), counted)] * len(measures)


def in_segment(layout: Layout, segment: str | None) -> Mask:
    """Which of the evidence's ids are in a segment; all of them, when none is named."""
    if segment is None or not layout.segments or (code := position(layout.segments.labels, segment)) is None:
        return np.full(len(layout.ids), segment is None)
    inside: Mask = layout.segments.codes == code
    return inside
