"""Codes Arrow text as the sorted labels that evidence stores."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onrecord.readers.arrays import Array, from_strings, string_buffers, to_numpy, whole
from onrecord_workers.evidence import Codes, Labels, Text


def coded(columns: Sequence[Array]) -> list[Text]:
    """Each column as positions in one list of labels that all of them share."""
    distinct, codes = _rank(pa.concat_arrays([whole(column) for column in columns]))
    labels = Labels(string_buffers(_terminated(distinct))[1].tobytes())
    ends = np.cumsum([len(column) for column in columns])
    return [Text(labels, part) for part in np.split(codes, ends[:-1])]


def as_array(labels: Labels) -> Array:
    return from_strings(labels.tolist())


def _terminated(text: Array) -> Array:
    return pc.binary_join_element_wise(text, *from_strings(["", "\0"]))


def _rank(text: Array) -> tuple[Array, Codes]:
    encoded = text.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary)
    ranks = np.full(len(order) + 1, -1, np.intp)
    ranks[to_numpy(order, np.intp)] = np.arange(len(order))
    return encoded.dictionary.take(order), ranks[to_numpy(encoded.indices, np.int32, -1)]
