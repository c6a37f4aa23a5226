"""Quantiles, bounded by order statistics."""

import math

import numpy as np
from numpy.typing import NDArray

from onrecord_workers.stats.clusters import design_effect, jackknife, units_of
from onrecord_workers.stats.contrast import Level
from onrecord_workers.stats.critical import critical
from onrecord_workers.stats.sample import Codes, Floats


def quantile_level(values: Floats, clusters: Codes | None, q: float, alpha: float, reach: float) -> Level:
    """Woodruff's interval: bound the share of cases below the quantile, and read the bounds off the sorted values."""
    count, ordered = len(values), np.sort(values)
    point = _at_rank(ordered, 1 + q * (count - 1))
    units, deff, t = units_of(count, clusters, None), 1.0, critical(alpha)
    if clusters is not None:
        # Few cases lie in a tail, so clustering is also measured at the median, and the larger effect is used.
        below = [_centred(values <= cut) for cut in (point, ordered[(count - 1) // 2])]
        deff = max(design_effect(jackknife(marks, None, clusters), marks) for marks in below)
        t = critical(alpha, units.df)
    effective = count / deff

    def margin(side: int) -> float:
        # Even the most extreme value is no bound if the whole sample could well lie short of the quantile.
        if not units.df or not (q if side > 0 else 1 - q) ** effective <= alpha / 2:
            return math.inf
        spread = side * t * math.sqrt(effective * q * (1 - q)) + (1 - 2 * q) * (critical(alpha) ** 2 - 1) / 6
        found = side * (_at_rank(ordered, count * q + 0.5 + deff * spread) - point)
        return found if found > 0 else reach * t * t / (effective + t * t)

    return Level(point, margin, units.information(deff))


def quantile_correlation(old: Floats, new: Floats, clusters: Codes | None, q: float, alpha: float) -> float:
    """The correlation of two paired quantiles: that of lying beyond them, less a few disagreements not yet seen.

    NaN marks a case outside an arm's population.
    """
    marks = []
    for values in (old, new):
        inside = ~np.isnan(values)
        mark = np.zeros(len(values))
        mark[inside] = _centred(values[inside] <= np.quantile(values[inside], q))
        marks.append(mark if clusters is None else np.bincount(clusters, mark))
    spread = math.sqrt(float(marks[0] @ marks[0]) * float(marks[1] @ marks[1]))
    shared = float(marks[0] @ marks[1])
    return shared / (spread + (shared > 0) * critical(alpha) ** 2 / 2) if spread else 0.0


def _centred(marks: NDArray[np.bool_]) -> Floats:
    return marks.astype(np.float64) - float(marks.mean())


def _at_rank(ordered: Floats, rank: float) -> float:
    """The value at a rank counted from 1, on a straight line between its neighbours."""
    whole, part = divmod(min(max(rank, 1), len(ordered)) - 1, 1)
    below = float(ordered[int(whole)])
    return below + part * (float(ordered[int(whole) + 1]) - below) if part else below
