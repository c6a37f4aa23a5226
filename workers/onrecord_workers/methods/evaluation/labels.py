"""Moves between text and the codes that stand for it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from onrecord_schemas.packet import MAX_LISTED_CASES
from onrecord_workers.evidence import Codes, Labels, Text

Mask = NDArray[np.bool_]
NO_CASES: Codes = np.empty(0, np.intp)


def position(labels: Labels, text: str) -> int | None:
    code = bisect_left(labels, text)
    return code if code < len(labels) and labels[code] == text else None


def shared_codes(columns: Sequence[Text]) -> tuple[Labels, list[Codes]]:
    """Recodes columns, each of which has labels of its own, over the labels of them all."""
    if columns and all(column.labels == columns[0].labels for column in columns):
        return columns[0].labels, [column.codes for column in columns]
    texts = [column.labels.tolist() for column in columns]
    # Each list is already in order, so sorting them together only merges them.
    code_of = dict(zip(dict.fromkeys(sorted(chain(*texts))), count()))
    recodings = (np.array([*map(code_of.__getitem__, names), -1]) for names in texts)
    return Labels.of(list(code_of)), [new[column.codes] for new, column in zip(recodings, columns, strict=True)]


def texts(labels: Labels, codes: Codes) -> list[str]:
    # Decoding all of them is quicker than looking each up, unless most would go unused.
    source: Sequence[str] | Labels = labels.decoded if len(labels) < 16 * len(codes) else labels
    return [source[code] for code in codes.tolist()]


def listed(ids: Labels, cases: Codes) -> tuple[str, ...]:
    return tuple(texts(ids, cases[:MAX_LISTED_CASES]))


def spread(places: Codes, values: NDArray[np.generic], size: int) -> tuple[Codes, Mask]:
    """For each of `size` places, one of its rows (-1 if it has none), and whether its rows' values differ."""
    row = np.full(size, -1)
    row[places] = np.arange(len(places))
    chosen = values[row[places]]
    differ = np.zeros(size, bool)
    # A missing number equals no other, yet two of them do not disagree.
    differ[places[(chosen != values) & ((chosen == chosen) | (values == values))]] = True
    return row, differ
