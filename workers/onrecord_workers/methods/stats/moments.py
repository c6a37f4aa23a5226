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
    """Squares and adds the strata's margins, each at its share (MOVER)."""
    weights = [share / sum(shares) for share in shares]
    levels = list(zip(weights, (moments_level(stratum, scale, alpha) for stratum in strata), strict=True))

    def margin(side: int) -> float:
        return math.hypot(*(weight * level.margin(side) for weight, level in levels))

    mean = math.fsum(weight * level.value for weight, level in levels)
    return Level(mean, margin, Information(sum(stratum.n for stratum in strata)))
