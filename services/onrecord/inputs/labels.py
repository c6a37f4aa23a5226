"""Codes Arrow text as the sorted labels that evidence stores. With many cases, this is most of the work of reading."""

import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from onrecord.inputs.arrays import Array, from_numpy, from_strings, string_buffers, to_numpy, unchunked
from onrecord_workers.evidence import Codes, Labels, Text

KEY_BYTES = 8
_LEADING_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(KEY_BYTES + 1)], np.uint64)


def coded(columns: Sequence[Array]) -> list[Text]:
    """Each column as positions in one list of labels that all of them share."""
    first = unchunked(columns[0])
    if len(columns) > 1 and all(first.equals(unchunked(column)) for column in columns[1:]):
        return coded([first]) * len(columns)
    distinct, codes = _rank(pa.concat_arrays([unchunked(column) for column in columns]))
    labels, ends = as_labels(distinct), np.cumsum([len(column) for column in columns])
    return [Text(labels, part) for part in np.split(codes, ends[:-1])]


def as_labels(distinct: Array) -> Labels:
    terminated = pc.binary_join_element_wise(distinct, *from_strings(["", "\0"]))
    return Labels(string_buffers(terminated)[1].tobytes())


def as_array(labels: Labels) -> Array:
    return from_strings(labels.tolist())


def _rank(text: Array) -> tuple[Array, Codes]:
    """The distinct values in order, and each row's position among them."""
    sample = text[:2000]
    is_varied = not text.null_count and 2 * len(pc.unique(sample)) > len(sample)
    # The sample spares a sort of the whole where the keys plainly do not tell the values apart.
    if is_varied and (len(text) == len(sample) or _rank_by_key(sample)) and (ranked := _rank_by_key(text)):
        return ranked
    encoded = text.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary)
    ranks = np.full(len(order) + 1, -1, np.intp)
    ranks[to_numpy(order, np.intp)] = np.arange(len(order))
    return encoded.dictionary.take(order), ranks[to_numpy(encoded.indices, np.int32, -1)]


def _rank_by_key(text: Array) -> tuple[Array, Codes] | None:
    """Sorts by the eight bytes after the common prefix, as integers. None if those do not tell the values apart."""
    keys, are_whole = _keys(text)
    order = np.argsort(keys)
    keys.sort()
    new = np.append(True, keys[1:] != keys[:-1])
    # The keys are done with, and fresh memory is slow.
    codes = keys.view(np.int64)
    codes[order] = np.cumsum(new, dtype=np.int32)
    codes -= 1
    distinct = text.take(from_numpy(order[new]))
    exact = are_whole or new.all() or distinct.take(from_numpy(codes)).equals(text)
    return (distinct, codes) if exact else None


def _keys(text: Array) -> tuple[NDArray[np.uint64], bool]:
    """With whether they hold all of each value that follows the common prefix."""
    bounds, data = string_buffers(text)
    extremes = [value.as_py().encode() for value in pc.min_max(text).values()]
    starts = bounds[:-1] + len(os.path.commonprefix(extremes))  # noqa: RUF071
    lengths = bounds[1:] - starts
    padded = np.append(data, np.zeros(KEY_BYTES, np.uint8))
    keys = np.ndarray(len(data) + 1, "<u8", padded, strides=1)[starts].byteswap(inplace=True)
    keys &= _LEADING_BYTES[np.minimum(lengths, KEY_BYTES)]
    return keys, bool(lengths.max() <= KEY_BYTES)
