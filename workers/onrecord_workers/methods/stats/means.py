"""Means of any scores: weighted or not, clustered or not, with or without denominators."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from onrecord_workers.methods.stats.arms import ArmMean
from onrecord_workers.methods.stats.clusters import Units, design_effect, jackknife, units_of
from onrecord_workers.methods.stats.contrast import Contrast, Level
from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.sample import Floats
from onrecord_workers.methods.stats.scale import Scale
from onrecord_workers.methods.stats.score import score_margin, skew_term

FEW_UNITS = 50

# A sum of multiples of the arms' means, whose upper margin is wanted.
Terms = Sequence[tuple[float, ArmMean]]


def mean_level(arm: ArmMean, scale: Scale, alpha: float) -> Level:
    units = units_of(len(arm.residuals), arm.clusters, arm.variances)
    deff = 1.0
    if arm.clusters is not None:
        deff = design_effect(jackknife(arm.residuals, arm.weights, arm.clusters), arm.residuals)

    def margin(side: int) -> float:
        unseen = scale.room(arm.mean, side) if arm.weights is None else arm.leverage * scale.move(side)
        terms = [(side, arm)]
        return _for_clusters(_margin(terms, unseen, units, deff, alpha), terms, units, scale, alpha)

    return Level(arm.mean, margin, units.information(deff))


def paired_means(old: ArmMean, new: ArmMean, scale: Scale, alpha: float, theta: float) -> Contrast:
    """The design effect is measured once, on the contrast at `theta`."""
    count = len(new.residuals)
    weighted = old.variances is not None or new.variances is not None
    variances = _variances(old) + _variances(new) if weighted else None
    units = units_of(count, new.clusters, variances)
    # An arm whose population lies in one unit has no variance to measure, however wide the other's is.
    if weighted and not all(units_of(count, new.clusters, arm.variances).df for arm in (old, new)):
        units = units._replace(df=0.0)
    deff = 1.0
    if new.clusters is not None:
        before, after = (jackknife(arm.residuals, arm.weights, new.clusters) for arm in (old, new))
        residuals = new.residuals - theta * old.residuals
        if np.abs(residuals).max() > 1e-12 * max(new.leverage * scale.reach, abs(new.mean)):
            deff = design_effect(after - theta * before, residuals)
    low = scale.floor if math.isfinite(scale.floor) else 0.0
    high = low + scale.reach

    def margin(theta: float, side: int) -> float:
        if weighted:
            unseen = max(scale.move(side) * new.leverage, scale.reach * abs(theta) * old.leverage)
        else:
            mean = new.mean - theta * old.mean
            unseen = max(side * (low - theta * high - mean), side * (low + scale.move(side) - theta * low - mean))
        terms = [(side, new), (-side * theta, old)]
        return _for_clusters(_margin(terms, unseen, units, deff, alpha), terms, units, scale, alpha)

    return Contrast(old.mean, new.mean, margin, units.information(deff))


def _variances(arm: ArmMean) -> Floats:
    return np.ones(len(arm.residuals)) if arm.variances is None else arm.variances


def _margin(terms: Terms, unseen: float, units: Units, deff: float, alpha: float) -> float:
    if not units.df:
        return math.inf
    towards = reduce(np.add, (factor * arm.residuals for factor, arm in terms))
    count, t = len(towards), critical(alpha, units.df)
    variance = float(towards.dot(towards)) / count
    # The jackknife has already allowed for the mean being estimated.
    k = t * t * max(deff / count, 1 / (count - 1))
    found = score_margin(towards, 1 / count, unseen, k)
    skew = skew_term(found, variance, k, t)
    # A small sample understates a long tail, so the term may narrow the interval only as units accumulate.
    found += skew if skew > 0 else skew * max(0.0, 1 - FEW_UNITS / units.df)
    return found + _shrinking_denominators(terms, towards, math.sqrt(k / variance) / count if variance else 0.0)


def _shrinking_denominators(terms: Terms, towards: Floats, tilt: float) -> float:
    """Fieller's allowance: on the way to a bound a denominator can shrink, which magnifies its arm's move."""
    extra = 0.0
    for factor, arm in terms:
        if arm.weights is not None:
            move, left = factor * tilt * float(arm.residuals.dot(towards)), 1 + tilt * float(arm.weights.dot(towards))
            if not left > 0:
                return math.inf
            extra += move / left - move
    return max(0.0, extra)


def _for_clusters(margin: float, terms: Terms, units: Units, scale: Scale, alpha: float) -> float:
    """A sample with few large moves says little about how such moves cluster."""
    if units.even_clusters == math.inf:
        return margin
    if scale.pass_fail:
        half_a_case = max(abs(factor) * arm.leverage / len(arm.residuals) for factor, arm in terms) / 2
        return margin + half_a_case
    # Leave room for about two whole clusters to collapse: to the end of the range, or else to zero.
    floor, ceiling = (end if math.isfinite(end) else 0.0 for end in scale.limits)
    collapse = max(factor * ((ceiling if factor > 0 else floor) - arm.mean) for factor, arm in terms)
    z = critical(alpha)
    return max(margin, collapse * z * z / 2 / (units.even_clusters + z * z))
