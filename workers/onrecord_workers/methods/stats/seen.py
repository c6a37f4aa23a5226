"""Scores with no declared range. The unseen case is taken from what the arms showed, and a small sample has a floor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onrecord_schemas.small_samples import RARE, SPIKE, hidden_rate, is_small, lesser_room, noise_room
from onrecord_workers.methods.stats.arms import ArmMean
from onrecord_workers.methods.stats.clusters import Units, even_units
from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.sample import ABOVE, BELOW, Floats, Moments
from onrecord_workers.methods.stats.scale import Scale, Terms, known_scale, known_summary_scale, size_biased

# An arm may spike from this many times its own cost, since it may have saved on the usual case.
FAR_COST = 2.0
# In a pair, a spike reaches this many times the usual cost: five, and a little because that cost is estimated.
PEAK = 5.05
# Between these correlations, a cheaper challenger's usual cost rises to the baseline's, or to FAR_COST times its own.
UNRELATED, RELATED = 0.3, 0.6
# A long tail goes on for this share of the distance by which it outreaches the short one.
TAIL = 0.75
# Scores are piled at an end when their median's distance from it is under this share of their mean's.
PILED = 0.25
# Scores that run down to 0, with a median under this, are nearly all 0.
FAINT = 0.0125
TOP_RATING = 10
# Summaries show no extremes, so one is assumed between these numbers of standard deviations.
NEAREST, FURTHEST = 3.0, 7.0
# A mean is lopsided if its units' standard deviation is this many times as large: alone, and beside another arm.
LOPSIDED_ALONE, LOPSIDED_BESIDE = 0.5, 2.0


class Term(NamedTuple):
    """A multiple of one arm's mean, with that mean's own standard error."""

    factor: float
    mean: float
    error: float


class SeenScale(Scale, frozen=True, kw_only=True):
    # The extremes of both arms; for probabilities, the ends of their unit interval.
    least: float
    most: float
    is_alone: bool
    has_floor: bool
    are_probabilities: bool = False
    are_faint: bool = False
    are_ratings: bool = False
    # The sides on which the challenger, but not the baseline, may spike.
    spikes: frozenset[int] = frozenset()

    def of_challenger(self, values: Floats | None, barred: frozenset[int]) -> "SeenScale":
        """A cost has one sign, and a bar that keeps it near zero. A faint score is not a cost in a large unit."""
        if self.are_faint and barred == {BELOW}:
            return replace(self, least=0.0, most=1.0, are_probabilities=True)
        away_from_zero = {side for side, end in ((ABOVE, self.least), (BELOW, self.most)) if side * end >= 0}
        return replace(self, spikes=barred & away_from_zero)

    def of_effects(self) -> Scale:
        return Scale(-math.inf, math.inf, self.reach)

    def unseen(self, arm: ArmMean, side: int) -> float:
        """A lopsided arm's long tail goes on past its most extreme value."""
        own, opposite = arm.extent(side), arm.extent(-side)
        tail = own + max(0.0, own - opposite) * TAIL
        end = side * ((self.most if side > 0 else self.least) - arm.usual) if self.are_probabilities else 0.0
        return arm.leverage * max(tail, end, self.reach)

    def unseen_pair(self, old: ArmMean, new: ArmMean, theta: float, side: int) -> float:
        own = new.leverage * new.extent(side), abs(theta) * old.leverage * old.extent(-side if theta > 0 else side)
        mirrored = float(np.abs(new.residuals - theta * old.residuals).max())
        return max(*own, mirrored) or new.leverage * self.reach

    def small_units(self, arms: Sequence[ArmMean], alpha: float) -> float:
        units = min(even_units(len(arm.residuals), arm.weights, arm.clusters) for arm in arms)
        return units if is_small(units, alpha) else math.inf

    def widened(self, margin: float, error: float, terms: Terms, units: Units, alpha: float) -> float:
        arms = [arm for _, arm in terms]
        if not self.has_floor or (few := self.small_units(arms, alpha)) == math.inf:
            return margin
        parts = [Term(factor, arm.mean, float(arm.residuals.std()) / math.sqrt(few)) for factor, arm in terms]
        margin = max(margin, self._collapse_floor(parts, error, few, alpha))
        if parts[0].factor not in self.spikes:
            return margin
        rate = hidden_rate(min(even_units(len(arm.residuals), arm.weights, None) for arm in arms))
        if len(arms) == 1:
            return max(margin, rate * _lone_spike(parts[0]) + _room(parts, error, few, alpha))
        return max(margin, rate * _paired_spike(*arms) + lesser_room(few, alpha) * error)

    def _collapse_floor(self, terms: Sequence[Term], error: float, units: float, alpha: float) -> float:
        """What the collapses that a small sample may hide would add to the sum of the terms."""
        collapse = max(abs(term.factor) * self._collapse(term.mean, term.factor) for term in terms)
        rate, room = hidden_rate(units), _room(terms, error, units, alpha)
        if self.are_ratings:
            # A rating stops at 1, so its fall to zero already holds some of the room.
            room = max(0.0, lesser_room(units, alpha) * error - rate)
        return rate * collapse + room if collapse else 0.0

    def _collapse(self, mean: float, direction: float) -> float:
        """How far a score moves from `mean` to zero, or to the end of the probabilities, if that lies this way."""
        if self.least < 0 < self.most:
            return abs(mean)
        side = math.copysign(1, direction)
        end = (self.most if side > 0 else self.least) if self.are_probabilities else 0.0
        return max(0.0, -side * mean, side * (end - mean))


class SummaryScale(SeenScale, frozen=True, kw_only=True):
    arms: tuple[Moments, ...]

    def small_summary(self, arm: Moments, alpha: float) -> float:
        return arm.n if is_small(arm.n, alpha) else math.inf

    def summary_margin(self, arm: Moments, side: int, alpha: float) -> float:
        t, error = critical(alpha, arm.n - 1), math.sqrt(arm.variance / arm.n)
        found = t * math.sqrt(self._borrowed_variance(arm) / arm.n)
        # Moments hide skewness, but scores of one sign with a mean this near zero have a tail like a gamma's.
        lopsided = math.sqrt(arm.variance) > abs(arm.mean) * (LOPSIDED_ALONE if self.is_alone else LOPSIDED_BESIDE)
        if lopsided and side * arm.mean > 0:
            found *= 1 + min(1.0, t * error / abs(arm.mean))
        floor = self._floor(Term(side, arm.mean, error), arm.n, alpha)
        return max(found, self._extreme(arm) * t * t / (arm.n + t * t), floor)

    def _floor(self, term: Term, units: int, alpha: float) -> float:
        if not self.has_floor or not is_small(units, alpha):
            return 0.0
        spike = hidden_rate(units) * _lone_spike(term) + _room([term], term.error, units, alpha)
        return max(self._collapse_floor([term], term.error, units, alpha), spike if term.factor in self.spikes else 0.0)

    def _borrowed_variance(self, arm: Moments) -> float:
        """A smaller arm often lacks the rare large values, so it borrows from the larger arm's variance."""
        smaller, larger = min(self.arms), max(self.arms)
        share = (larger.n - smaller.n) / (larger.n + smaller.n)
        return arm.variance + share * max(0.0, larger.variance - arm.variance)

    def _extreme(self, arm: Moments) -> float:
        """Whatever variance this arm has beyond the other's could all come from one unit."""
        excess = arm.variance - (0.0 if self.is_alone else min(one.variance for one in self.arms))
        lone_unit = min(math.sqrt(arm.n * max(0.0, excess)), FURTHEST * math.sqrt(arm.variance))
        return max(self.reach, lone_unit)


def _room(terms: Sequence[Term], error: float, units: float, alpha: float) -> float:
    """For the noise of a sample that shows no collapse. The size of a collapse is estimated too."""
    return noise_room(units, alpha) * (error + RARE * max(abs(term.factor) * term.error for term in terms))


def _lone_spike(arm: Term) -> float:
    return SPIKE * FAR_COST * abs(arm.mean)


def _paired_spike(new: ArmMean, old: ArmMean) -> float:
    """A challenger whose costs follow the baseline's does the same work, so a spike can undo its saving as well."""
    cost = abs(new.mean)
    saving = min(max(abs(old.mean), cost), FAR_COST * cost) - cost
    spread = float(np.linalg.norm(new.residuals) * np.linalg.norm(old.residuals))
    correlation = float(new.residuals @ old.residuals) / spread if spread else 1.0
    return PEAK * (cost + saving * float(np.interp(correlation, (UNRELATED, RELATED), (0, 1)))) - cost


def scale_of(arms: Sequence[Floats], declared: tuple[float, float] | None, *, has_floor: bool = True) -> Scale:
    values = np.concatenate(arms)
    if known := known_scale(values, declared):
        return known
    least, most = float(values.min()), float(values.max())
    # Scores that are all equal show no scale but their own size.
    reach = min(size_biased(values - least), size_biased(most - values)) or abs(most)
    scale = SeenScale(
        0.0 if least >= 0 else -math.inf,
        math.inf,
        reach,
        least=least,
        most=most,
        is_alone=len(arms) == 1,
        has_floor=has_floor,
        are_ratings=least >= 1 and most <= TOP_RATING and not (values % 1).any(),
    )
    start = float(math.floor(least))
    if most > start + 1:
        return scale
    median, mean = float(np.median(values)) - start, float(values.mean()) - start
    if median < PILED * mean or 1 - median < PILED * (1 - mean):
        return replace(scale, least=start, most=start + 1, are_probabilities=True)
    return replace(scale, are_faint=start == 0 and least < PILED * median and median < FAINT)


def scale_of_moments(arms: Sequence[Moments], declared: tuple[float, float] | None, *, has_floor: bool = True) -> Scale:
    if known := known_summary_scale(arms, declared):
        return known
    least, most = min(arm.mean for arm in arms), max(arm.mean for arm in arms)
    return SummaryScale(
        -math.inf,
        math.inf,
        NEAREST * math.sqrt(max(arm.variance for arm in arms)) or most - least or abs(most),
        least=least,
        most=most,
        is_alone=len(arms) == 1,
        has_floor=has_floor,
        arms=tuple(arms),
    )
