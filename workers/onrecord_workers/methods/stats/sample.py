"""What goes into a method, and what comes out."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.integer]
Compare = Literal["difference", "ratio", "challenger"]


class Sample(NamedTuple):
    """One arm: a finite value for each case, after repeats are combined. Paired arms list the same cases in order."""

    values: Floats
    # The mean is sum(values) / sum(per). A case outside this arm's population has 0 in both.
    per: Floats | None = None
    # Non-negative codes, with gaps allowed. Paired arms share them.
    clusters: Codes | None = None
    # Indexes into Question.shares.
    strata: Codes | None = None
    # Measured before assignment; used for the mean of independent arms.
    covariate: Floats | None = None

    @property
    def inside(self) -> NDArray[np.bool_] | slice:
        """Selects the arm's population: the cases that add something to either sum."""
        return slice(None) if self.per is None else (self.per != 0) | (self.values != 0)


class Question(NamedTuple):
    compare: Compare = "difference"
    # A number asks for that quantile, such as 0.95.
    summary: Literal["mean", "sum"] | float = "mean"
    paired: bool = True
    alpha: float = 0.05
    # The values that a case can take, where they are declared.
    range: tuple[float, float] | None = None
    # Each stratum's fixed share of a mean.
    shares: tuple[float, ...] = ()
    # The power at which the minimum detectable effect is stated.
    power: float = 0.8
    # Whether a bar caps the challenger, so that a spike which was not seen could wrongly pass it.
    capped: bool = False


class Moments(NamedTuple):
    """One arm as a warehouse reports it. The variance is that of a unit, with divisor n - 1."""

    n: int
    mean: float
    variance: float


class Estimate(NamedTuple):
    """Each field is finite or None. One bound can be None while the other is known."""

    baseline: float | None = None
    challenger: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    icc: float | None = None
    deff: float | None = None
    n_eff: float | None = None
    mde: float | None = None

    def finite(self) -> "Estimate":
        return Estimate(*[float(value) if value is not None and math.isfinite(value) else None for value in self])
