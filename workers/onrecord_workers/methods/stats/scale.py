"""What a case that was not observed could have scored."""

import math
from typing import NamedTuple

import numpy as np

from onrecord_workers.methods.stats.sample import Floats

UNLIMITED = (-math.inf, math.inf)
# A smaller sample often holds none of the few cases in a hundred that cost several times the usual.
CASES_TO_SEE_A_SPIKE = 100
MAX_SPIKE = 4.0


class Scale(NamedTuple):
    floor: float
    ceiling: float
    # How far one arm's score moves when a case collapses.
    reach: float
    pass_fail: bool = False
    # How far the challenger's score can rise, where that is more than the reach.
    spike: float = 0.0

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor, self.ceiling

    def room(self, mean: float, side: int) -> float:
        """How far a score can lie from `mean` on one side."""
        end = self.ceiling if side > 0 else self.floor
        return max(0.0, side * (end - mean)) if math.isfinite(end) else self.move(side)

    def move(self, side: int) -> float:
        return max(self.reach, self.spike) if side > 0 else self.reach

    def with_spikes(self, values: Floats) -> "Scale":
        """Four times the mean up to 70 cases, falling to once the mean at 100."""
        cases = len(values)
        if self.pass_fail or math.isfinite(self.ceiling) or not 0 < cases < CASES_TO_SEE_A_SPIKE:
            return self
        return self._replace(
            spike=min(MAX_SPIKE, 1 + (CASES_TO_SEE_A_SPIKE - cases) / 10) * float(np.abs(values).mean())
        )


PASS_FAIL = Scale(0.0, 1.0, 1.0, pass_fail=True)


def scale_of(arms: list[Floats], declared: tuple[float, float] | None) -> Scale:
    """Without a declared range, a collapse is a fall to zero, so that the unit of a score changes nothing."""
    values = np.concatenate(arms)
    if declared in (None, (0, 1)) and np.count_nonzero(values) == np.count_nonzero(values == 1):
        return PASS_FAIL
    least = float(values.min(initial=math.inf))
    if declared is None:
        return Scale(0.0 if least >= 0 else -math.inf, math.inf, _size_biased(np.abs(values)))
    floor, ceiling = min(declared[0], least), max(declared[1], float(values.max(initial=-math.inf)))
    return Scale(floor, ceiling, max(_size_biased(values - floor), _size_biased(ceiling - values)))


def _size_biased(distances: Floats) -> float:
    """The mean of the distances, each weighted by itself: a case with nothing to lose does not count."""
    total = float(distances.sum())
    return float((distances / total) @ distances) if total else 0.0
