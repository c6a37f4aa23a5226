"""Tests and estimators that need only counts."""

import math
from collections.abc import Sequence

import numpy as np

from onrecord_workers.methods.stats.sample import Floats


def mcnemar_p(gains: int, losses: int) -> float:
    """The exact two-sided McNemar test: twice the smaller binomial tail, at most 1."""
    total, fewer = gains + losses, min(gains, losses)
    log_term = math.lgamma(total + 1) - math.lgamma(fewer + 1) - math.lgamma(total - fewer + 1) - total * math.log(2)
    # Terms fall off like a normal density, so those beyond ten standard deviations add nothing.
    k = np.arange(fewer, max(0, fewer - 5 * math.isqrt(total) - 20), -1)
    return min(1.0, 2 * math.exp(log_term) * (1 + float(np.cumprod(k / (total - k + 1)).sum())))


def sample_ratio_p(counts: Sequence[int], shares: Sequence[float]) -> float:
    """Pearson's chi-squared test of the arms' sizes against the planned split, which need not sum to 1."""
    if not any(counts):
        return 1.0
    scale = sum(counts) / sum(shares)
    half = sum((count - share * scale) ** 2 / (share * scale) for count, share in zip(counts, shares, strict=True)) / 2
    if half == 0:
        return 1.0
    df = len(counts) - 1
    powers = (df / 2 - step for step in range(1, df // 2 + 1))
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(1.0, series + math.erfc(math.sqrt(half)) if df % 2 else series)


def all_of_k(passes: Floats, repeats: Floats, k: int) -> Floats:
    """For each case, the chance that k of its repeats, drawn without replacement, all pass. NaN with fewer than k."""
    chance = np.where(repeats >= k, 1.0, np.nan)
    for drawn in range(min(k, int(repeats.max(initial=0)))):
        chance *= np.maximum(passes - drawn, 0) / np.maximum(repeats - drawn, 1)
    return chance


def pass_at_k(passes: Floats, repeats: Floats, k: int) -> Floats:
    """For each case, the chance that at least one of k repeats passes. NaN with fewer than k."""
    return 1 - all_of_k(repeats - passes, repeats, k)


def at_least_k_of_n(passes: Floats, repeats: Floats, k: int, n: int) -> Floats:
    """For each case, the chance that k or more of n repeats, drawn without replacement, pass. NaN with fewer than n."""

    def chance(good: int, total: int) -> float:
        ways = (math.comb(good, hits) * math.comb(total - good, n - hits) for hits in range(k, min(good, n) + 1))
        return sum(ways) / math.comb(total, n) if total >= n else math.nan

    width = int(repeats.max(initial=0)) + 1
    tallies, places = np.unique((passes * width + repeats).astype(np.int64), return_inverse=True)
    return np.array([chance(*divmod(tally, width)) for tally in tallies.tolist()], float)[places]
