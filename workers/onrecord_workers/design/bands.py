"""How many cases a rate needs before its Wilson interval clears a threshold."""

import math

from msgspec import Struct

from onrecord_schemas.errors import Refused
from onrecord_schemas.power import normal_points

MAX_BAND_CASES = 10**6


class Band(Struct, frozen=True):
    # The fewest cases at which exactly the expected rate clears the threshold.
    n_min: int
    power_at_n_min: float
    # Power rises in saw teeth; from here on it never falls below the target.
    n_for_power: int


def band(expected: float, threshold: float, alpha: float = 0.05, power: float = 0.8) -> Band:
    """An expected rate under the threshold asks for the interval to fall below it, as a DROP band does."""
    if expected < threshold:
        expected, threshold = 1 - expected, 1 - threshold
    z, z_power = normal_points(alpha, power)
    gap, at_threshold = expected - threshold, z * math.sqrt(threshold * (1 - threshold))
    spread = at_threshold + max(0.0, z_power) * math.sqrt(expected * (1 - expected))
    # The normal approximation, with room for rounding and skewness, gives a count that is surely enough.
    slack = 2 + z_power * z_power / 6
    root = (spread + math.sqrt(spread * spread + 4 * slack * gap)) / (2 * gap) if gap else math.inf
    if root > math.sqrt(MAX_BAND_CASES):
        raise Refused(f"the expected rate is too near the threshold: it needs about {MAX_BAND_CASES:,} cases or more")

    def power_at(cases: int) -> float:
        return _at_least(math.floor(cases * threshold + at_threshold * math.sqrt(cases)) + 1, cases, expected)

    n_min, enough = math.floor((at_threshold / gap) ** 2) + 1, math.ceil(root * root)
    while enough > 1 and power_at(enough - 1) >= power:
        enough -= 1
    return Band(n_min, power_at(n_min), enough)


def _at_least(passes: int, cases: int, rate: float) -> float:
    """A binomial tail, summed until its terms no longer count."""
    if passes > cases or rate == 1:
        return float(passes <= cases)
    passes = max(passes, math.floor(cases * rate - 8 * math.sqrt(cases * rate * (1 - rate)) - 20))
    ways = math.lgamma(cases + 1) - math.lgamma(passes + 1) - math.lgamma(cases - passes + 1)
    term = math.exp(ways + passes * math.log(rate) + (cases - passes) * math.log1p(-rate))
    total, odds = 0.0, rate / (1 - rate)
    while term > 1e-12 * total:
        total += term
        term *= (cases - passes) / (passes + 1) * odds
        passes += 1
    return min(1.0, total)
