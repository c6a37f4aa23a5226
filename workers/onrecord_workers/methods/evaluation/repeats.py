"""Combines a case's repeats in the ways that depend on how many there are, so that a rerun gains nothing by them."""

import re

import numpy as np

from onrecord_workers.evidence import REPEAT, RUNS, Codes, Numbers, Text
from onrecord_workers.methods.evaluation.labels import Mask
from onrecord_workers.methods.evaluation.layout import Frame


def turns(repeats: Text) -> Codes:
    """Each row's place in the order of the repeats, with `try-2` before `try-10`."""
    padded = [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), label) for label in repeats.labels.tolist()]
    places = np.argsort(sorted(range(len(padded)), key=padded.__getitem__))
    return np.append(places, -1)[repeats.codes]


def runs_and_repeats(frame: Frame) -> tuple[Codes, Codes]:
    """Codes for each row's run, and for its repeat within that run. A pool labels its rows `RUN/REPEAT`."""
    repeats = frame.rows.columns.get(REPEAT)
    if RUNS not in frame.rows.columns or not isinstance(repeats, Text):
        return np.zeros(len(frame.slots), np.intp), np.arange(len(frame.slots))
    parts = zip(*(label.split("/", 1) for label in repeats.labels.tolist()), strict=True)
    runs, within = (np.unique(part, return_inverse=True)[1][repeats.codes] for part in parts)
    return runs, within


def _rounds(frame: Frame) -> Codes:
    """How many earlier runs gave each row's case and repeat. A row sent late joins the round that lacked it."""
    runs, repeats = runs_and_repeats(frame)
    if not runs.any():
        return runs
    keys = frame.slots.astype(np.int64) * (repeats.max() + 1) + repeats
    order, rounds = np.lexsort((runs, keys)), np.empty(len(keys), np.intp)
    rounds[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return rounds


def repeats_per_round(frame: Frame) -> Numbers:
    rounds = np.ones(len(frame.cases), np.intp)
    np.maximum.at(rounds, frame.slots, _rounds(frame) + 1)
    return frame.counts / rounds


def picked(rule: str, frame: Frame, values: Numbers, counted: Mask) -> Numbers:
    """Each case's max, median or mode, taken within each round and then averaged; 0 where no row is counted."""
    if not counted.any():
        return np.zeros(len(frame.cases))
    rounds = _rounds(frame)
    width = int(rounds.max()) + 1
    groups, values = (frame.slots.astype(np.int64) * width + rounds)[counted], values[counted]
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
    slots, size = groups[starts] // width, len(frame.cases)
    return np.bincount(slots, found, size) / np.maximum(np.bincount(slots, minlength=size), 1)


def _modes(groups: Codes, values: Numbers, places: Codes) -> Numbers:
    """The commonest value of each group, from rows sorted by group and value. In a tie, the one that came first."""
    starts = np.flatnonzero((np.diff(groups, prepend=-1) != 0) | (np.diff(values, prepend=np.nan) != 0))
    votes = np.diff(starts, append=len(groups))
    ranked = starts[np.lexsort((np.minimum.reduceat(places, starts), -votes, groups[starts]))]
    winners: Codes = ranked[np.diff(groups[ranked], prepend=-1) != 0]
    return values[winners]
