"""One arm's mean, as an estimate plus a residual for each case."""

from typing import NamedTuple

import numpy as np

from onrecord_workers.methods.stats.sample import Codes, Floats, Sample


class ArmMean(NamedTuple):
    """The error of `mean` is, to first order, the mean of `residuals`."""

    mean: float
    residuals: Floats
    clusters: Codes | None
    # The values of the arm's population, as observed.
    values: Floats
    # Each case's part of the denominator, with mean 1; None when all are equal.
    weights: Floats | None = None
    # Each case's expected part of the variance.
    variances: Floats | None = None
    # The most by which a change in one case's value is multiplied in its residual.
    leverage: float = 1.0

    @property
    def usual(self) -> float:
        return float(self.values.sum()) / len(self.values)

    def extent(self, side: int) -> float:
        """From the usual value to the most extreme one on a side; 0 if they differ only by rounding."""
        end = float(self.values.max() if side > 0 else self.values.min())
        distance = side * (end - self.usual)
        return distance if distance > 1e-12 * abs(end) else 0.0


def mean_of(sample: Sample, shares: tuple[float, ...]) -> ArmMean | None:
    """None where the mean is undefined: no case, a denominator of zero, or a weighted stratum without either."""
    values, count = sample.values, len(sample.values)
    if not count:
        return None
    if sample.per is None and sample.strata is None:
        mean = float(values.sum()) / count
        return ArmMean(mean, _residuals(values, mean), sample.clusters, values)
    per = np.ones(count) if sample.per is None else sample.per
    strata = np.zeros(count, np.intp) if sample.strata is None else sample.strata
    share = np.array((1.0,) if sample.strata is None else shares) / (1 if sample.strata is None else sum(shares))
    totals = np.bincount(strata, per, len(share))
    if not totals[share > 0].all():
        return None
    totals[share == 0] = np.inf
    means = np.bincount(strata, values, len(share)) / totals
    mean = float(share @ means)
    factors = (count * share / totals)[strata]
    if sample.clusters is None:
        # A case pulls its stratum's mean towards itself, which is undone here. A lone case is set against the whole.
        remaining = 1 - per / totals[strata]
        alone = remaining < 1e-9
        residuals = _residuals(values, np.where(alone, mean, means[strata]) * per)
        residuals /= np.sqrt(np.where(alone, 1, remaining) * count / max(count - 1, 1))
    else:
        # Clusters may cross strata or coincide with them, so nothing is claimed for stratification.
        residuals = _residuals(values, mean * per)
    residuals *= factors
    weights = factors * per
    leverage = float(np.abs(factors).max())
    variances, inside = np.abs(factors * weights), values[sample.inside]
    return ArmMean(mean, residuals - residuals.mean(), sample.clusters, inside, weights, variances, leverage)


def _residuals(values: Floats, expected: Floats | float) -> Floats:
    """Rounding error is set to zero: in a constant sample it would pass for perfectly clustered variation."""
    residuals = values - expected
    residuals[np.abs(residuals) <= 1e-12 * np.abs(expected)] = 0
    return residuals


def adjusted(samples: list[Sample], arms: list[ArmMean], shares: tuple[float, ...]) -> list[ArmMean]:
    """CUPED: remove from both arms what chance put into the covariate, by one slope fitted within the arms."""
    covariates = []
    for sample in samples:
        if sample.covariate is None:
            return arms
        values = sample.covariate if sample.per is None else sample.covariate * sample.per
        covariate = mean_of(sample._replace(values=values), shares)
        assert covariate is not None, "it has the denominators of an arm that is defined"
        covariates.append(covariate)
    pairs = list(zip(arms, covariates, strict=True))
    spread = sum(float(before.residuals @ before.residuals) for before in covariates)
    if not spread > 0:
        return arms
    slope = sum(float(arm.residuals @ before.residuals) for arm, before in pairs) / spread
    centre = float(np.average([before.mean for before in covariates], weights=[len(arm.residuals) for arm in arms]))
    return [
        arm._replace(mean=arm.mean - slope * (before.mean - centre), residuals=arm.residuals - slope * before.residuals)
        for arm, before in pairs
    ]
