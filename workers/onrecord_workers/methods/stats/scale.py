"""What a case that was not observed could have scored, and the room that an interval leaves for it."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from onrecord_workers.methods.stats.arms import ArmMean
from onrecord_workers.methods.stats.clusters import Units
from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.sample import Floats, Moments

UNLIMITED = (-math.inf, math.inf)

# A sum of multiples of the arms' means, whose upper margin is wanted. Of two arms, the challenger comes first.
Terms = Sequence[tuple[float, ArmMean]]


class Scale(Struct, frozen=True):
    """Scores with a known range, of which an unseen case may reach either end."""

    floor: float
    ceiling: float
    # How far one arm's score moves when a case collapses.
    reach: float
    pass_fail: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor, self.ceiling

    def of_challenger(self, values: Floats | None, barred: frozenset[int]) -> "Scale":
        """For the challenger, which a bar limits on the `barred` sides. Summaries have no `values`."""
        return self

    def of_effects(self) -> "Scale":
        """For differences between arms, in place of scores."""
        return replace(self, floor=-math.inf, ceiling=math.inf)

    def move(self, side: int) -> float:
        return self.reach

    def room(self, mean: float, side: int) -> float:
        """How far a score can lie from `mean` on one side."""
        end = self.ceiling if side > 0 else self.floor
        return max(0.0, side * (end - mean)) if math.isfinite(end) else self.move(side)

    def unseen(self, arm: ArmMean, side: int) -> float:
        """The residual of one arm's unobserved case."""
        return self.room(arm.mean, side) if arm.weights is None else arm.leverage * self.move(side)

    def unseen_pair(self, old: ArmMean, new: ArmMean, theta: float, side: int) -> float:
        """The residual of the unobserved case in `new - theta * old`."""
        if old.variances is not None or new.variances is not None:
            return max(self.move(side) * new.leverage, self.reach * abs(theta) * old.leverage)
        low = self.floor if math.isfinite(self.floor) else 0.0
        high, mean = low + self.reach, new.mean - theta * old.mean
        return max(side * (low - theta * high - mean), side * (low + self.move(side) - theta * low - mean))

    def small_units(self, arms: Sequence[ArmMean], alpha: float) -> float:
        """The independent units, if they are so few that the margin has a floor."""
        return math.inf

    def small_summary(self, arm: Moments, alpha: float) -> float:
        return math.inf

    def widened(self, margin: float, error: float, terms: Terms, units: Units, alpha: float) -> float:
        """A sample with few large moves says little about how such moves cluster. `error` is the standard error."""
        if units.even_clusters == math.inf:
            return margin
        if self.pass_fail:
            half_a_case = max(abs(factor) * arm.leverage / len(arm.residuals) for factor, arm in terms) / 2
            return margin + half_a_case
        # Leave room for about two whole clusters to collapse: to the end of the range, or else to zero.
        floor, ceiling = (end if math.isfinite(end) else 0.0 for end in self.limits)
        collapse = max(factor * ((ceiling if factor > 0 else floor) - arm.mean) for factor, arm in terms)
        z = critical(alpha)
        return max(margin, collapse * z * z / 2 / (units.even_clusters + z * z))

    def summary_margin(self, arm: Moments, side: int, alpha: float) -> float:
        """The margin of a mean of two or more units that is known only by its moments."""
        t = critical(alpha, arm.n - 1)
        return max(t * math.sqrt(arm.variance / arm.n), self.room(arm.mean, side) * t * t / (arm.n + t * t))


PASS_FAIL = Scale(0.0, 1.0, 1.0, pass_fail=True)


def known_scale(values: Floats, declared: tuple[float, float] | None) -> Scale | None:
    """None for scores that are not pass/fail and declare no range."""
    if declared in (None, (0, 1)) and np.count_nonzero(values) == np.count_nonzero(values == 1):
        return PASS_FAIL
    if declared is None:
        return None
    floor = min(declared[0], float(values.min(initial=math.inf)))
    ceiling = max(declared[1], float(values.max(initial=-math.inf)))
    return Scale(floor, ceiling, max(size_biased(values - floor), size_biased(ceiling - values)))


def known_summary_scale(arms: Sequence[Moments], declared: tuple[float, float] | None) -> Scale | None:
    """As for unit rows, with the size-biased means taken from the moments."""
    if declared in (None, (0, 1)) and all(map(is_rate, arms)):
        return PASS_FAIL
    return None if declared is None else Scale(*declared, max(size_biased_means(arms, end) for end in declared))


def size_biased(distances: Floats) -> float:
    """The mean of the distances, each weighted by itself: a case with nothing to lose does not count."""
    total = float(distances.sum())
    return float((distances / total) @ distances) if total else 0.0


def size_biased_means(arms: Sequence[Moments], end: float) -> float:
    """As `size_biased`, with every unit at its arm's mean."""
    distance = sum(arm.n * abs(arm.mean - end) for arm in arms)
    return sum(arm.n * (arm.mean - end) * (arm.mean - end) for arm in arms) / distance if distance else 0.0


def is_rate(arm: Moments) -> bool:
    """Only zeros and ones have this variance at this mean. Either divisor is accepted, and a little rounding."""
    bernoulli = arm.mean * (1 - arm.mean)
    return 0 <= arm.mean <= 1 and 0.999 * bernoulli <= arm.variance <= 1.001 * bernoulli * arm.n / max(arm.n - 1, 1)
