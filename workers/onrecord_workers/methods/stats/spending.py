"""How a plan's error rate is shared among its looks and its challengers."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

NORMAL = NormalDist()
# No boundary lies beyond this many standard errors, so that even the earliest look has a positive level.
FURTHEST = 8.0
NODES = 400


def nominal_alpha(alpha: float, fractions: tuple[float, ...] = (1.0,), challengers: int = 1) -> float:
    """The two-sided level for this look. `fractions` is the rising share of the information at each look so far."""
    each = alpha / challengers
    return each if fractions == (1.0,) else math.erfc(boundaries(each, fractions)[-1] / math.sqrt(2))


@cache
def boundaries(alpha: float, fractions: tuple[float, ...]) -> tuple[float, ...]:
    """Lan-DeMets boundaries in standard errors, with O'Brien-Fleming spending of alpha / 2 on each side."""
    from scipy.special import ndtr, roots_legendre, softmax

    nodes, widths = roots_legendre(NODES)
    # A Brownian motion that has crossed no boundary so far: where it can be, and the probability of each place.
    places, mass = np.zeros(1), np.ones(1)
    found, spent, before = [], 0.0, 0.0
    for fraction in fractions:
        step, scale = math.sqrt(fraction - before), math.sqrt(fraction)
        allowed = math.erfc(-NORMAL.inv_cdf(alpha / 4) / scale / math.sqrt(2))
        low, high = 0.0, FURTHEST
        for _ in range(50):
            middle = (low + high) / 2
            crossing = mass @ ndtr((places - middle * scale) / step)
            low, high = (middle, high) if crossing > allowed - spent else (low, middle)
        found.append(high)
        reached = nodes * high * scale
        # Scaling each place's moves to its exact chance of staying inside keeps looks that lie close together right.
        moves = softmax(np.log(widths)[:, None] - ((reached[:, None] - places) / step) ** 2 / 2, axis=0)
        staying = ndtr((high * scale - places) / step) - ndtr((-high * scale - places) / step)
        places, mass, spent, before = reached, moves @ (mass * staying), allowed, fraction
    return tuple(found)
