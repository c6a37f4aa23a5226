"""Choose the method that fits a comparison, and apply it."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from onrecord_workers.methods.stats.arms import ArmMean, adjusted, mean_of
from onrecord_workers.methods.stats.clusters import compact
from onrecord_workers.methods.stats.contrast import Level, combine, contrast_estimate, level_estimate, point_of
from onrecord_workers.methods.stats.means import mean_level, paired_means
from onrecord_workers.methods.stats.moments import merged, moments_level, weighted_level
from onrecord_workers.methods.stats.quantiles import Quantile, quantile_contrast, quantile_correlation
from onrecord_workers.methods.stats.question import ALLOWANCES, Allowances, Question
from onrecord_workers.methods.stats.rates import paired_rates, wilson
from onrecord_workers.methods.stats.sample import Estimate, Moments, Sample
from onrecord_workers.methods.stats.scale import PASS_FAIL, Scale


@np.errstate(all="ignore")
def estimate(baseline: Sample, challenger: Sample, question: Question) -> Estimate:
    """Both arms' summaries, their comparison and its interval."""
    if question.summary == "sum":
        old, new = (float(arm.values.sum()) if len(_population(arm).values) else None for arm in (baseline, challenger))
        point = point_of(old, new, question)
        return Estimate(old, new, point, point, point).finite()
    baseline, challenger = (_simplest(arm) for arm in (baseline, challenger))
    if question.summary == "mean":
        return _means(baseline, challenger, question).finite()
    return _quantiles(baseline, challenger, question, question.summary).finite()


def from_moments(baseline: Moments, challenger: Moments, question: Question) -> Estimate:
    """The comparison of two independent means, each known only by its moments."""
    old, new = (arm.mean if arm.n else None for arm in (baseline, challenger))
    if point_of(old, new, question) is None:
        return Estimate(old, new).finite()
    scale, new_scale = _summary_scales(baseline, challenger, question)
    level = moments_level(challenger, new_scale, question.alpha)
    if question.compare == "challenger":
        return level_estimate(old, level, question, scale.limits).finite()
    contrast = combine(moments_level(baseline, scale, question.alpha), level)
    return contrast_estimate(contrast, question, scale.limits).finite()


def from_strata(baseline: Sequence[Moments], challenger: Sequence[Moments], question: Question) -> Estimate:
    """As `from_moments`, for means that give each stratum its share. A stratum with no unit leaves them undefined."""
    if not all(stratum.n for stratum in (*baseline, *challenger)):
        return Estimate()
    scale, new_scale = _summary_scales(merged(baseline), merged(challenger), question)
    old = weighted_level(baseline, question.shares, scale, question.alpha)
    new = weighted_level(challenger, question.shares, new_scale, question.alpha)
    if question.compare == "challenger":
        return level_estimate(old.value, new, question, scale.limits).finite()
    return contrast_estimate(combine(old, new), question, scale.limits).finite()


def _summary_scales(baseline: Moments, challenger: Moments, question: Question) -> tuple[Scale, Scale]:
    arms = [challenger] if question.compare == "challenger" else [baseline, challenger]
    scale = question.allowances.scale_of_moments(arms, question.range)
    return scale, scale.of_challenger(None, question.barred)


@np.errstate(all="ignore")
def from_means(baseline: Sample, challenger: Sample, old: ArmMean | None, new: ArmMean, question: Question) -> Estimate:
    """The comparison of two means that the caller has adjusted. The samples say what an unseen case may score."""
    populations = [_population(baseline), _population(challenger)]
    scale = _scale(populations[1:] if question.compare == "challenger" else populations, question)
    new_scale = scale.of_challenger(populations[1].values, question.barred)
    return _compare_means(old, new, (scale, new_scale), question, mean_level).finite()


def median_ratio(
    ratios: Sequence[float], alpha: float, allowances: Allowances = ALLOWANCES
) -> tuple[Estimate, tuple[float, float] | None]:
    """The median of per-segment ratios with its interval, and their lower and upper quartiles."""
    if not ratios:
        return Estimate(), None
    sample = Sample(np.array(ratios, float))
    found = estimate(sample, sample, Question("challenger", 0.5, alpha=alpha, allowances=allowances))
    lower, upper = map(float, np.quantile(ratios, (0.25, 0.75)))
    return found._replace(baseline=None, challenger=None), (lower, upper)


def _means(baseline: Sample, challenger: Sample, question: Question) -> Estimate:
    alone = question.compare == "challenger"
    paired = question.paired and not alone
    populations = [_population(baseline), _population(challenger)]
    if not paired:
        baseline, challenger = populations
    scale = _scale(populations[1:] if alone else populations, question)
    if paired and scale.pass_fail and _is_simple(baseline) and _is_simple(challenger) and len(challenger.values):
        old_passes, new_passes = int(np.count_nonzero(baseline.values)), int(np.count_nonzero(challenger.values))
        both = round(float(baseline.values.dot(challenger.values)))
        return _from_pair_counts(both, new_passes - both, old_passes - both, len(challenger.values), question)
    old, new = mean_of(baseline, question.shares), mean_of(challenger, question.shares)
    if new is None:
        return Estimate(old.mean if old else None)
    scales = scale, scale.of_challenger(populations[1].values, question.barred)
    if old is None or point_of(old.mean, new.mean, question) is None or alone or challenger.covariate is None or paired:
        return _compare_means(old, new, scales, question, _plain_level)
    old, new = adjusted(populations, [old, new], question.shares)
    return _compare_means(old, new, scales, question, mean_level)


def _compare_means(
    old: ArmMean | None,
    new: ArmMean,
    scales: tuple[Scale, Scale],
    question: Question,
    level: Callable[[ArmMean, Scale, Question], Level],
) -> Estimate:
    before, (scale, new_scale) = old.mean if old else None, scales
    if (point := point_of(before, new.mean, question)) is None:
        return Estimate(before, new.mean)
    if old is None or question.compare == "challenger":
        return level_estimate(before, level(new, new_scale, question), question, scale.limits)
    if question.paired:
        contrast = paired_means(old, new, new_scale, question, point if question.compare == "ratio" else 1.0)
    else:
        contrast = combine(level(old, scale, question), level(new, new_scale, question))
    return contrast_estimate(contrast, question, scale.limits)


def _scale(populations: list[Sample], question: Question) -> Scale:
    scale = question.allowances.scale_of([sample.values for sample in populations], question.range)
    denominators = [sample.per for sample in populations if sample.per is not None]
    if not denominators:
        return scale
    # A ratio of sums is not held to the range of its numerators.
    positive = scale.floor >= 0 and all(per.min() >= 0 for per in denominators)
    return replace(scale, floor=0.0 if positive else -math.inf, ceiling=math.inf)


def _plain_level(arm: ArmMean, scale: Scale, question: Question) -> Level:
    if scale.pass_fail and arm.weights is None and arm.clusters is None:
        return wilson(int(np.count_nonzero(arm.values)), len(arm.values), question.alpha)
    return mean_level(arm, scale, question)


@lru_cache(maxsize=2**14)
def _from_pair_counts(both: int, gains: int, losses: int, cases: int, question: Question) -> Estimate:
    contrast = paired_rates(both, gains, losses, cases - both - gains - losses, question.alpha)
    return contrast_estimate(contrast, question, PASS_FAIL.limits)


def _quantiles(baseline: Sample, challenger: Sample, question: Question, q: float) -> Estimate:
    samples = [_population(baseline), _population(challenger)]
    scale = _scale(samples[1:] if question.compare == "challenger" else samples, question)
    old, new = (Quantile(arm, q, question.alpha, scale.reach) if len(arm.values) else None for arm in samples)
    before, after = (arm.value if arm else None for arm in (old, new))
    if new is None or point_of(before, after, question) is None:
        return Estimate(before, after)
    if old is None or question.compare == "challenger":
        return level_estimate(before, new.level(), question, scale.limits)
    correlation = None
    if question.paired:
        correlation = quantile_correlation((baseline, challenger), (old.value, new.value), question.alpha)
    return contrast_estimate(quantile_contrast(old, new, correlation), question, scale.limits)


def _simplest(sample: Sample) -> Sample:
    """The same sample without denominators that are all 1, so that equal data take the same method."""
    if sample.per is None and sample.clusters is None:
        return sample
    per = None if sample.per is None or (sample.per == 1).all() else sample.per
    return sample._replace(per=per, clusters=compact(sample.clusters))


def _population(sample: Sample) -> Sample:
    if sample.per is None:
        return sample
    inside = sample.inside
    return _simplest(Sample._make(None if column is None else column[inside] for column in sample))


def _is_simple(sample: Sample) -> bool:
    """Whether its cases are independent and weigh the same."""
    return sample.per is None and sample.clusters is None and sample.strata is None
