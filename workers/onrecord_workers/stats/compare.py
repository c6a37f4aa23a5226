"""Choose the method that fits a comparison, and apply it."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from onrecord_workers.stats.sample import Estimate, Moments, Question, Sample


def _moments(sample: Sample, question: Question) -> Moments | None:
    per = np.ones(len(sample.values)) if sample.per is None else sample.per
    if not per.sum():
        return None
    if question.summary == "sum":
        return Moments(len(per), float(sample.values.sum()), 0.0)
    if question.summary != "mean":
        return Moments(len(per), float(np.quantile(sample.values[per > 0], question.summary)), 1.0)
    return Moments(len(per), float(sample.values.sum() / per.sum()), float(sample.values.var()) + 1 / len(per))


def estimate(baseline: Sample, challenger: Sample, question: Question) -> Estimate:
    """Both arms' summaries, their comparison and its interval."""
    old, new = _moments(baseline, question), _moments(challenger, question)
    if old is None or new is None:
        return Estimate(old and old.mean, new and new.mean)
    return from_moments(old, new, question)


def from_moments(baseline: Moments, challenger: Moments, question: Question) -> Estimate:
    """The comparison of two independent means, each known only by its moments."""
    old, new = baseline.mean, challenger.mean
    if question.compare == "ratio" and not old:
        return Estimate(old, new)
    point = new / old if question.compare == "ratio" else new - old if question.compare == "difference" else new
    half = -NormalDist().inv_cdf(question.alpha / 2) * math.sqrt(sum(m.variance / m.n for m in (baseline, challenger)))
    return Estimate(old, new, point, point - half, point + half)


def median_ratio(ratios: Sequence[float], alpha: float) -> tuple[Estimate, tuple[float, float] | None]:
    """The median of per-segment ratios with its interval, and their lower and upper quartiles."""
    if not ratios:
        return Estimate(), None
    lower, middle, upper = map(float, np.quantile(ratios, (0.25, 0.5, 0.75)))
    return Estimate(estimate=middle), (lower, upper)
