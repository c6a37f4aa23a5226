"""Critical values."""

import math
from functools import lru_cache
from statistics import NormalDist

NORMAL = NormalDist()
# From here up a series gives t to six digits at the usual levels, which saves importing scipy.
SERIES_DF = 30


@lru_cache(maxsize=4096)
def critical(alpha: float, df: float = math.inf) -> float:
    """The two-sided critical value of Student's t; by default, of the normal."""
    z = -NORMAL.inv_cdf(alpha / 2)
    if df < SERIES_DF:
        from scipy.special import stdtrit

        return -float(stdtrit(df, alpha / 2)) if df > 0 else math.inf
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / df**order for order, term in enumerate(terms, 1))
