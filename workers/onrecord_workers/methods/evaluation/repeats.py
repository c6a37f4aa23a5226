"""Combines a case's repeats in the ways that depend on how many there are, so that a rerun gains nothing by them."""

import re

import numpy as np

from onrecord_workers.evidence import REPEAT, RUNS, Codes, Numbers, Text
from onrecord_workers.methods.evaluation.labels import Mask
from onrecord_workers.methods.evaluation.layout import Frame, Layout


def turns(repeats: Text) -> Codes:
    """Each row's place in the order of the repeats, with `try-2` before `try-10`."""
    padded = [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), label) for label in repeats.labels.tolist()]
    places = np.argsort(sorted(range(len(padded)), key=padded.__getitem__))
    return np.append(places, -1)[repeats.codes]


def _labels_by_run(frame: Frame) -> list[tuple[str, str]]:
    """The run and the repeat in each of an arm's labels. A pool labels its rows `RUN/REPEAT`."""
    repeats = frame.rows.columns.get(REPEAT)
    labels = repeats.labels.tolist() if isinstance(repeats, Text) else []
    return [label.partition("/")[::2] if RUNS in frame.rows.columns else ("", label) for label in labels]


def runs_and_repeats(frame: Frame) -> tuple[Codes, Codes]:
    """Codes for each row's run, and for its repeat within that run."""
    repeats = frame.rows.columns.get(REPEAT)
    if RUNS not in frame.rows.columns or not isinstance(repeats, Text):
        return np.zeros(len(frame.slots), np.intp), np.arange(len(frame.slots))
    parts = zip(*_labels_by_run(frame), strict=True)
    runs, within = (np.unique(part, return_inverse=True)[1][repeats.codes] for part in parts)
    return runs, within


def rounds_of(layout: Layout, arm: str) -> Codes:
    """A code for each row's round: one run's repeats of a case, with any that were sent late to complete them."""
    frame = layout.frames[arm]
    runs, repeats = runs_and_repeats(frame)
    if not runs.any():
        return frame.slots
    # What a run gives a case under fresh labels, such as new seeds, completes nothing that came before.
    sent = _combined(frame.slots, runs)
    since = np.zeros(sent.max() + 1, np.intp)
    np.maximum.at(since, sent, _first_runs(layout, frame, runs, repeats))
    series = _combined(frame.slots, since[sent])
    keys = _combined(series, repeats)
    order, earlier = np.lexsort((runs, keys)), np.empty(len(keys), np.intp)
    earlier[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return _combined(series, earlier)


def _combined(first: Codes, second: Codes) -> Codes:
    return np.unique(first.astype(np.int64) * (second.max() + 1) + second, return_inverse=True)[1]


def _first_runs(layout: Layout, frame: Frame, runs: Codes, repeats: Codes) -> Codes:
    """The run that first used each row's label. One that any arm began with counts as used from the start."""
    opening: set[str] = set()
    for labels in map(_labels_by_run, layout.frames.values()):
        first_run = min((run for run, _ in labels), default="")
        opening |= {repeat for run, repeat in labels if run == first_run}
    first = np.full(repeats.max() + 1, runs.max())
    np.minimum.at(first, repeats, runs)
    names = sorted({repeat for _, repeat in _labels_by_run(frame)})
    return np.where(np.array([name in opening for name in names])[repeats], 0, first[repeats])


def incomplete(rounds: Codes, missing: Mask) -> Mask:
    """The rows of each round that lacks a value. The best of the rest would be the best of fewer."""
    return np.isin(rounds, rounds[missing])


def round_sizes(frame: Frame, rounds: Codes, counted: Mask) -> Numbers:
    """Two rows: the mean and the greatest number of repeats that count in a round of each case."""
    _, first, sizes = np.unique(rounds[counted], return_index=True, return_counts=True)
    slots, greatest = frame.slots[counted][first], np.zeros(len(frame.cases))
    np.maximum.at(greatest, slots, sizes)
    return np.array([_mean_by_case(frame, slots, sizes.astype(np.float64)), greatest])


def _mean_by_case(frame: Frame, slots: Codes, values: Numbers) -> Numbers:
    size = len(frame.cases)
    return np.bincount(slots, values, size) / np.maximum(np.bincount(slots, minlength=size), 1)


def picked(rule: str, frame: Frame, rounds: Codes, values: Numbers, counted: Mask) -> Numbers:
    """Each case's max, median or mode, taken within each round and then averaged; 0 where no row is counted."""
    if not counted.any():
        return np.zeros(len(frame.cases))
    groups, values = rounds[counted], values[counted]
    order = np.lexsort((values, groups))
    groups, values = groups[order], values[order]
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    ends = np.append(starts[1:], len(groups)) - 1
    if rule == "max":
        found = values[ends]
    elif rule == "median":
        found = (values[(starts + ends) // 2] + values[(starts + ends + 1) // 2]) / 2
    else:
        repeats = frame.rows.columns.get(REPEAT)
        found = _modes(groups, values, turns(repeats)[counted][order] if isinstance(repeats, Text) else order)
    return _mean_by_case(frame, frame.slots[counted][order][starts], found)


def _modes(groups: Codes, values: Numbers, places: Codes) -> Numbers:
    """The commonest value of each group, from rows sorted by group and value. In a tie, the one that came first."""
    starts = np.flatnonzero((np.diff(groups, prepend=-1) != 0) | (np.diff(values, prepend=np.nan) != 0))
    votes = np.diff(starts, append=len(groups))
    ranked = starts[np.lexsort((np.minimum.reduceat(places, starts), -votes, groups[starts]))]
    winners: Codes = ranked[np.diff(groups[ranked], prepend=-1) != 0]
    return values[winners]
