"""How a plan's error rate is shared among its looks and its challengers."""

import math
from functools import cache, lru_cache
from itertools import zip_longest
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

NORMAL = NormalDist()
# No boundary lies beyond this many standard errors, so that even the earliest look has a positive level.
FURTHEST = 8.0
NODES = 400


class _Look(Struct, frozen=True, eq=False):
    """A Brownian motion that has crossed no boundary so far: where it can be, and the probability of each place."""

    places: NDArray[np.float64]
    mass: NDArray[np.float64]
    fraction: float = 0.0
    spent: float = 0.0
    boundary: float = math.inf


_START = _Look(np.zeros(1), np.ones(1))


def nominal_alpha(
    alpha: float, fractions: tuple[float, ...] = (1.0,), challengers: int = 1, growths: tuple[float, ...] = ()
) -> float:
    """The two-sided level for this look. `fractions` is the rising share of the information at each look so far."""
    each = alpha / challengers
    return each if fractions[0] >= 1 else math.erfc(boundaries(each, fractions, growths)[-1] / math.sqrt(2))


def boundaries(alpha: float, fractions: tuple[float, ...], growths: tuple[float, ...] = ()) -> tuple[float, ...]:
    """Lan-DeMets boundaries in standard errors, with O'Brien-Fleming spending of alpha / 2 on each side.

    The last fraction may be above 1. That look spends what is left, on the information that it really has.
    `growths` gives the factor by which one unit's variance rose before each look, if it did.
    """
    look, steps = _START, zip_longest(fractions, growths, fillvalue=1.0)
    return tuple((look := _following(look, alpha, fraction, growth)).boundary for fraction, growth in steps)


# Each look of a test repeats the earlier ones, so an audit of hundreds computes each only once.
@lru_cache(maxsize=4096)
def _following(before: _Look, alpha: float, fraction: float, growth: float) -> _Look:
    from scipy.special import ndtr, softmax

    places, mass = before.places / math.sqrt(growth), before.mass
    step, scale = math.sqrt(fraction - before.fraction / growth), math.sqrt(fraction)
    allowed = math.erfc(-NORMAL.inv_cdf(alpha / 4) / min(scale, 1.0) / math.sqrt(2))
    low, high = 0.0, FURTHEST
    for _ in range(50):
        middle = (low + high) / 2
        crossing = mass @ ndtr((places - middle * scale) / step)
        low, high = (middle, high) if crossing > allowed - before.spent else (low, middle)
    nodes, widths = _quadrature()
    reached = nodes * high * scale
    # Scaling each place's moves to its exact chance of staying inside keeps looks that lie close together right.
    moves = softmax(np.log(widths)[:, None] - ((reached[:, None] - places) / step) ** 2 / 2, axis=0)
    staying = ndtr((high * scale - places) / step) - ndtr((-high * scale - places) / step)
    return _Look(reached, moves @ (mass * staying), fraction, allowed, high)


@cache
def _quadrature() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    from scipy.special import roots_legendre

    nodes, widths = roots_legendre(NODES)
    return nodes, widths
