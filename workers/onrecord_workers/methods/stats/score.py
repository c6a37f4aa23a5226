"""The score bound for a mean, from which every interval for a mean is built.

A candidate mean is tested with the variance of the likeliest distribution that has that mean. That distribution
may use the observed values and one value that was not observed. On pass/fail data this is Wilson's interval for
one arm, Tango's for a paired difference and Tang's for a paired ratio.
"""

import math

from onrecord_workers.methods.stats.sample import Floats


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
        level = float(squares.dot(inverse)) / pole
        if not level > k:
            break
        slope = (float(squares.dot(inverse * inverse)) + level) / pole
        pole += 2 * level * (math.sqrt(level / k) - 1) / slope
        # Each step squares the error, so this one has brought it to about 1e-10.
        if level < k * (1 + 1e-5):
            break
    return start * pole * k / (1 + k)


def skew_term(margin: float, variance: float, k: float, critical: float) -> float:
    """What the Cornish-Fisher expansion adds to a score margin, for the skewness at its bound."""
    if not margin > 0:
        return 0.0
    return (k * (variance / margin + margin) - margin) * max(0.0, 1 - 1 / critical**2) / 6
