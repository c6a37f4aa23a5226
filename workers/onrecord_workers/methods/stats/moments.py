"""A mean known only by its count and variance."""

import math
from collections.abc import Sequence

from onrecord_workers.methods.stats.contrast import Information, Level
from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.rates import wilson
from onrecord_workers.methods.stats.sample import Moments
from onrecord_workers.methods.stats.scale import PASS_FAIL, Scale


def merged(parts: Sequence[Moments]) -> Moments:
    """The moments of the parts' units taken together: the spread within the parts, and that between them."""
    if len(parts) == 1:
        return parts[0]
    n = sum(part.n for part in parts)
    mean = math.fsum(part.n * part.mean for part in parts) / n
    squares = math.fsum((part.n - 1) * part.variance + part.n * (part.mean - mean) ** 2 for part in parts)
    return Moments(n, mean, squares / (n - 1))


def scale_of_moments(arms: list[Moments], declared: tuple[float, float] | None) -> Scale:
    """As for unit rows, with the size-biased means taken from the moments."""
    if declared in (None, (0, 1)) and all(map(_is_rate, arms)):
        return PASS_FAIL

    def size_biased(end: float) -> float:
        distance = sum(arm.n * abs(arm.mean - end) for arm in arms)
        return sum(arm.n * (arm.mean - end) * (arm.mean - end) for arm in arms) / distance if distance else 0.0

    if declared is None:
        return Scale(-math.inf, math.inf, size_biased(0.0))
    return Scale(*declared, max(map(size_biased, declared)))


def _is_rate(arm: Moments) -> bool:
    """Only zeros and ones have this variance at this mean. Either divisor is accepted, and a little rounding."""
    bernoulli = arm.mean * (1 - arm.mean)
    return 0 <= arm.mean <= 1 and 0.999 * bernoulli <= arm.variance <= 1.001 * bernoulli * arm.n / max(arm.n - 1, 1)


def moments_level(arm: Moments, scale: Scale, alpha: float) -> Level:
    if scale.pass_fail:
        return wilson(arm.mean * arm.n, arm.n, alpha)
    t = critical(alpha, arm.n - 1)

    def margin(side: int) -> float:
        if arm.n < 2:
            return math.inf
        found = t * math.sqrt(arm.variance / arm.n)
        # Moments hide skewness, so the tail away from an open range's zero is taken to be as long as a gamma's.
        if side * arm.mean > 0 and not math.isfinite(scale.ceiling):
            found *= 1 + min(1.0, found / abs(arm.mean))
        return max(found, scale.room(arm.mean, side) * t * t / (arm.n + t * t))

    return Level(arm.mean, margin, Information(arm.n))


def weighted_level(strata: Sequence[Moments], shares: Sequence[float], scale: Scale, alpha: float) -> Level:
    """Reads a weighted mean as the plain mean of as many units as would be just as precise."""
    weighted = [(share / sum(shares), stratum) for share, stratum in zip(shares, strata, strict=True)]
    mean = math.fsum(weight * stratum.mean for weight, stratum in weighted)
    bernoulli = max(0.0, mean * (1 - mean))
    # A lone unit shows no spread, so it is given that of the whole.
    variance = sum(w * w * (one.variance if one.n > 1 else bernoulli) / one.n for w, one in weighted)
    units = 1 / sum(weight * weight / stratum.n for weight, stratum in weighted)
    if scale.pass_fail and variance and bernoulli:
        units = bernoulli / variance
    n = max(1, round(units))
    whole = moments_level(Moments(n, mean, variance * n), scale, alpha)
    parts = [(weight, moments_level(stratum, scale, alpha)) for weight, stratum in weighted]

    def margin(side: int) -> float:
        """A small stratum that happens not to vary is still as uncertain as it would be alone."""
        return max(whole.margin(side), *(weight * part.margin(side) for weight, part in parts))

    return Level(mean, margin, Information(sum(stratum.n for stratum in strata)))
