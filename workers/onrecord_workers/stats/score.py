"""The score bound for a mean, from which every interval for a mean is built.

A candidate mean is tested with the variance of the likeliest distribution that has that mean. That distribution
may use the observed values and one value that was not observed. On pass/fail data this is Wilson's interval for
one arm, Tango's for a paired difference and Tang's for a paired ratio.
"""

import math

from onrecord_workers.stats.sample import Floats


def score_margin(towards: Floats, shares: Floats | float, unseen: float, k: float) -> float:
    """The distance from the mean to one bound.

    `towards` holds each value's distance from the mean, positive on the side of the bound, and `shares` the part of
    the sample that has it. `unseen` is that distance for the unobserved value, and `k` is critical value² / n.
    """
    furthest = int(towards.argmax())
    share = shares if isinstance(shares, float) else float(shares[furthest])
    # The likeliest distribution weighs each value by 1 / (pole - value). The furthest value alone gives a pole that
    # is too near, and from there Newton's steps on a concave function rise to the root without passing it.
    start = max(unseen, float(towards[furthest]) * (1 + math.sqrt(1 + 4 * share / k)) / 2)
    if not start > 0:
        return 0.0
    towards = towards / start
    squares = towards * towards * shares
    pole = 1.0
    for _ in range(50):
        inverse = 1 / (pole - towards)
        level = float(squares @ inverse) / pole
        if level <= k * (1 + 1e-10):
            break
        slope = (float(squares @ (inverse * inverse)) + level) / pole
        pole += 2 * level * (math.sqrt(level / k) - 1) / slope
    return start * pole * k / (1 + k)


def skew_allowance(margin: float, variance: float, k: float, critical: float) -> float:
    """The Cornish-Fisher term for the skewness at a score bound, where it widens the interval; otherwise 0."""
    if not margin > 0:
        return 0.0
    return max(0.0, k * (variance / margin + margin) - margin) * max(0.0, 1 - 1 / critical**2) / 6
