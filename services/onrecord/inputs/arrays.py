"""Moves values between Python, numpy and Arrow through their buffers.

Arrow's own `array`, `scalar` and `to_numpy` import pandas wherever it is installed, which takes longer than a whole
small run. For the same reason, never pass a Python value where a compute function takes an array or a scalar.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array: TypeAlias = Any
Mask = NDArray[np.bool_]


def _bits(flags: Mask | None) -> Any:
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_numpy(values: NDArray[Any], present: Mask | None = None) -> Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bits(present), data])


def from_strings(values: Sequence[str], present: Mask | None = None) -> Array:
    data = "".join(values).encode(errors="backslashreplace")
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    if lengths.sum() != len(data):
        lengths = np.array([len(value.encode(errors="backslashreplace")) for value in values])
    offsets = np.append(0, lengths.cumsum())
    buffers = [_bits(present), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers).cast(pa.string())


def repeated(text: str, count: int) -> Array:
    return pa.repeat(from_strings([text])[0], count)


def unchunked(values: Array) -> Array:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return values.chunk(0) if values.num_chunks == 1 else pa.concat_arrays(values.chunks or [pa.nulls(0, values.type)])


def to_numpy(values: Array, dtype: type[np.generic], missing: float = 0) -> NDArray[Any]:
    values = unchunked(values.cast(pa.from_numpy_dtype(dtype)))
    numbers = np.frombuffer(values.buffers()[1] or b"", dtype, len(values), values.offset * np.dtype(dtype).itemsize)
    return np.where(to_mask(values.is_valid()), numbers, dtype(missing)) if values.null_count else numbers


def to_mask(flags: Array) -> Mask:
    """False where a flag is missing."""
    return to_numpy(flags, np.uint8).view(bool)


def masked(values: Array, keep: Mask) -> Array:
    """The values, missing wherever `keep` is false."""
    return values if keep.all() else pc.if_else(from_numpy(keep), values, pa.nulls(1, values.type)[0])


def string_buffers(text: Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """The bytes of all the strings, and the offset of each one's start and of the last one's end."""
    text = unchunked(text)
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4)
    return bounds - bounds[0] if bounds[0] else bounds, np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
