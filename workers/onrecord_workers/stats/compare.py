"""Choose the method that fits a comparison, and apply it."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from onrecord_workers.stats.arms import Arm, adjusted, arm_of
from onrecord_workers.stats.clusters import compact
from onrecord_workers.stats.contrast import Level, combine, point_of, read_contrast, read_level
from onrecord_workers.stats.means import mean_level, paired_means
from onrecord_workers.stats.moments import moments_level, scale_of_moments
from onrecord_workers.stats.quantiles import quantile_correlation, quantile_level
from onrecord_workers.stats.rates import paired_rates, wilson
from onrecord_workers.stats.sample import Estimate, Floats, Moments, Question, Sample
from onrecord_workers.stats.scale import PASS_FAIL, UNLIMITED, Scale, scale_of


@np.errstate(all="ignore")
def estimate(baseline: Sample, challenger: Sample, question: Question) -> Estimate:
    """Both arms' summaries, their comparison and its interval."""
    if question.summary == "sum":
        old, new = (float(arm.values.sum()) if len(_population(arm).values) else None for arm in (baseline, challenger))
        point = point_of(old, new, question)
        return _finite(Estimate(old, new, point, point, point))
    baseline, challenger = (_simplest(arm) for arm in (baseline, challenger))
    if question.summary == "mean":
        return _finite(_means(baseline, challenger, question))
    return _finite(_quantiles(baseline, challenger, question, question.summary))


def from_moments(baseline: Moments, challenger: Moments, question: Question) -> Estimate:
    """The comparison of two independent means, each known only by its moments."""
    old, new = (arm.mean if arm.n else None for arm in (baseline, challenger))
    if point_of(old, new, question) is None:
        return _finite(Estimate(old, new))
    arms = [challenger] if question.compare == "challenger" else [baseline, challenger]
    scale = scale_of_moments(arms, question.range)
    return _finite(_read(old, [moments_level(arm, scale, question.alpha) for arm in arms], question, scale.limits))


def median_ratio(ratios: Sequence[float], alpha: float) -> tuple[Estimate, tuple[float, float] | None]:
    """The median of per-segment ratios with its interval, and their lower and upper quartiles."""
    if not ratios:
        return Estimate(), None
    sample = Sample(np.array(ratios, float))
    found = estimate(sample, sample, Question("challenger", 0.5, alpha=alpha))
    lower, upper = map(float, np.quantile(ratios, (0.25, 0.75)))
    return found._replace(baseline=None, challenger=None), (lower, upper)


def _means(baseline: Sample, challenger: Sample, question: Question) -> Estimate:
    alone = question.compare == "challenger"
    if alone or not question.paired:
        baseline, challenger = _population(baseline), _population(challenger)
    samples = [challenger] if alone else [baseline, challenger]
    if all(len(sample.values) for sample in samples):
        scale = scale_of([_population(sample).values for sample in samples], question.range)
        if scale.pass_fail and question.paired and not alone and _plain(baseline) and _plain(challenger):
            old_passes, new_passes = int(np.count_nonzero(baseline.values)), int(np.count_nonzero(challenger.values))
            both = round(float(baseline.values @ challenger.values))
            return _table(both, new_passes - both, old_passes - both, len(baseline.values), question)
    old, new = arm_of(baseline, question.shares), arm_of(challenger, question.shares)
    before, after = (arm.mean if arm else None for arm in (old, new))
    point = point_of(before, after, question)
    if point is None:
        return Estimate(before, after)
    arms = [arm for arm in ([new] if alone else [old, new]) if arm]
    if any(_population(sample).per is not None for sample in samples):
        # A ratio of sums is not held to the range of its numerators.
        scale = Scale(0.0 if scale.floor >= 0 and _positive(samples) else -math.inf, math.inf, *scale[2:])
    if question.paired and not alone:
        theta = point if question.compare == "ratio" else 1.0
        return read_contrast(paired_means(arms[0], arms[1], scale, question.alpha, theta), question, scale.limits)
    if not alone and challenger.covariate is not None:
        levels = [mean_level(arm, scale, question.alpha) for arm in adjusted(samples, arms, question.shares)]
    else:
        levels = [_level(sample, arm, scale, question.alpha) for sample, arm in zip(samples, arms, strict=True)]
    return _read(before, levels, question, scale.limits)


def _level(sample: Sample, arm: Arm, scale: Scale, alpha: float) -> Level:
    if scale.pass_fail and _plain(sample):
        return wilson(int(np.count_nonzero(sample.values)), len(sample.values), alpha)
    return mean_level(arm, scale, alpha)


@lru_cache(maxsize=2**14)
def _table(both: int, gains: int, losses: int, cases: int, question: Question) -> Estimate:
    contrast = paired_rates(both, gains, losses, cases - both - gains - losses, question.alpha)
    return read_contrast(contrast, question, PASS_FAIL.limits)


def _quantiles(baseline: Sample, challenger: Sample, question: Question, q: float) -> Estimate:
    samples = [_population(baseline), _population(challenger)]
    used = [sample.values for sample in samples[question.compare == "challenger" :] if len(sample.values)]
    scale = scale_of(used, question.range) if used else Scale(*UNLIMITED, 0.0)
    old, new = (
        quantile_level(arm.values, arm.clusters, q, question.alpha, scale.reach) if len(arm.values) else None
        for arm in samples
    )
    before, after = (level.value if level else None for level in (old, new))
    if new is None or point_of(before, after, question) is None:
        return Estimate(before, after)
    if old is None or question.compare == "challenger":
        return read_level(before, new, question, scale.limits)
    correlation = None
    if question.paired:
        marked = _marked(baseline), _marked(challenger)
        correlation = quantile_correlation(*marked, challenger.clusters, q, question.alpha)
    return read_contrast(combine(old, new, correlation), question, scale.limits)


def _read(baseline: float | None, levels: list[Level], question: Question, limits: tuple[float, float]) -> Estimate:
    if question.compare == "challenger":
        return read_level(baseline, levels[0], question, limits)
    return read_contrast(combine(levels[0], levels[1]), question, limits)


def _simplest(sample: Sample) -> Sample:
    """The same sample without denominators that are all 1, so that equal data take the same method."""
    if sample.per is None and sample.clusters is None:
        return sample
    per = None if sample.per is None or (sample.per == 1).all() else sample.per
    return sample._replace(per=per, clusters=compact(sample.clusters))


def _population(sample: Sample) -> Sample:
    """The sample without the cases that add nothing to either sum."""
    if sample.per is None:
        return sample
    inside = (sample.per != 0) | (sample.values != 0)
    return _simplest(Sample._make(None if column is None else column[inside] for column in sample))


def _plain(sample: Sample) -> bool:
    return sample.per is None and sample.clusters is None and sample.strata is None


def _positive(samples: list[Sample]) -> bool:
    return all(sample.per is None or sample.per.min() >= 0 for sample in samples)


def _marked(sample: Sample) -> Floats:
    return sample.values if sample.per is None else np.where(sample.per != 0, sample.values, np.nan)


def _finite(found: Estimate) -> Estimate:
    return Estimate._make(value if value is not None and math.isfinite(value) else None for value in found)
