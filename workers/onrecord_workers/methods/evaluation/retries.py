"""Finds repeats that were added because of how the earlier ones scored, as when a harness retries its failures."""

import math
from statistics import NormalDist

import numpy as np

from onrecord_workers.evidence import REPEAT, Codes, Text
from onrecord_workers.methods.evaluation.labels import NO_CASES
from onrecord_workers.methods.evaluation.layout import Layout
from onrecord_workers.methods.evaluation.measures import RowValues
from onrecord_workers.methods.evaluation.repeats import turns

# One-sided. The first sign keeps false alarms rare; this one only has to tell a retry from a hard case.
REBOUND_ALPHA = 0.05


def retried(layout: Layout, arm: str, rows: RowValues) -> Codes:
    """The cases whose extra repeats bias the arm; none unless two signs agree.

    Selection: the cases that went on had scored differently from those that stopped at the same repeat, in the same
    segment. Rebound: their later repeats moved back. Cases that were given more repeats for being hard show only the
    first, and scores that drift with time only the second.
    """
    frame = layout.frames[arm]
    if not frame.uneven or not isinstance(labels := frame.rows.columns.get(REPEAT), Text) or not rows.counted.any():
        return NO_CASES
    order = np.lexsort((turns(labels), frame.slots))
    slots = frame.slots[order]
    # A row that is not counted still took a turn, and is neither good nor bad.
    values = np.where(rows.counted, rows.values - rows.values[rows.counted].mean(), 0.0)[order]
    first, last = (np.searchsorted(slots, slots, side) for side in ("left", "right"))
    done = np.arange(1, len(slots) + 1)
    totals = np.append(0.0, np.cumsum(values))
    so_far = (totals[done] - totals[first]) / (done - first)
    later = (totals[last] - totals[done]) / np.maximum(last - done, 1)
    went_on = done < last
    segments = layout.segments.codes[frame.cases[slots]].astype(np.int64) + 1 if layout.segments else 0
    _, strata = np.unique(segments * (len(slots) + 1) + done - first, return_inverse=True)
    sizes = np.bincount(strata)
    surprise, standing = (series - (np.bincount(strata, series) / sizes)[strata] for series in (went_on * 1.0, so_far))
    # The variance of the sum of their products, were the choice to go on shuffled within each stratum.
    variance = np.bincount(strata, surprise**2) @ (np.bincount(strata, standing**2) / np.maximum(sizes - 1, 1))
    selection = _z(float(surprise @ standing), float(variance))
    moves = np.bincount(slots, (later - so_far) * (surprise > 0), len(frame.cases)) * -math.copysign(1, selection)
    # What the running totals lose to rounding is not a move.
    moves[np.abs(moves) <= 1e-9 * np.abs(values).max()] = 0
    tail = NormalDist().cdf
    selected = 2 * tail(-abs(selection)) < layout.plan.evidence.srm_alpha
    rebounded = tail(-_z(float(moves.sum()), float(moves @ moves))) < REBOUND_ALPHA
    return frame.cases[moves > 0] if selected and rebounded else NO_CASES


def _z(total: float, variance: float) -> float:
    return total / math.sqrt(variance) if variance > 0 else 0.0
