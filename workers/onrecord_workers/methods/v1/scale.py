"""Method 1's unseen case: with no declared range, a score may fall to zero, wherever zero may be."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import astuple, replace

from onrecord_workers.methods.stats.critical import critical
from onrecord_workers.methods.stats.question import Range
from onrecord_workers.methods.stats.sample import ABOVE, Floats, Moments
from onrecord_workers.methods.stats.scale import Scale, known_scale, known_summary_scale, size_biased, size_biased_means

# A smaller sample often holds none of the few cases in a hundred that cost several times the usual.
CASES_TO_SEE_A_SPIKE = 100
MAX_SPIKE = 4.0


class ZeroScale(Scale, frozen=True):
    # How far the challenger's score can rise, where that is more than the reach.
    spike: float = 0.0

    def of_challenger(self, values: Floats | None, barred: frozenset[int]) -> Scale:
        """Four times the mean up to 70 cases, falling to once the mean at 100."""
        if values is None or ABOVE not in barred or self.pass_fail or math.isfinite(self.ceiling):
            return self
        if not 0 < len(values) < CASES_TO_SEE_A_SPIKE:
            return self
        times = min(MAX_SPIKE, 1 + (CASES_TO_SEE_A_SPIKE - len(values)) / 10)
        return replace(self, spike=times * float(np.abs(values).mean()))

    def move(self, side: int) -> float:
        return max(self.reach, self.spike) if side > 0 else self.reach

    def summary_margin(self, arm: Moments, side: int, alpha: float) -> float:
        found = critical(alpha, arm.n - 1) * math.sqrt(arm.variance / arm.n)
        # Moments hide skewness, so the tail away from an open range's zero is taken to be as long as a gamma's.
        if side * arm.mean > 0 and not math.isfinite(self.ceiling):
            found *= 1 + min(1.0, found / abs(arm.mean))
        return max(found, super().summary_margin(arm, side, alpha))


def scale_of(arms: Sequence[Floats], declared: Range) -> Scale:
    values = np.concatenate(arms)
    if known := known_scale(values, declared):
        return ZeroScale(*astuple(known))
    return ZeroScale(0.0 if values.min() >= 0 else -math.inf, math.inf, size_biased(np.abs(values)))


def scale_of_moments(arms: Sequence[Moments], declared: Range) -> Scale:
    return known_summary_scale(arms, declared) or ZeroScale(-math.inf, math.inf, size_biased_means(arms, 0.0))
