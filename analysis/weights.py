"""Looks into stored tensors a few megabytes at a time, so that none is ever held whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.tensor import Tensor

_BLOCK_VALUES = 1 << 18
_NOT_REAL = (dtypes.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)


@dataclass(frozen=True)
class WeightStatistics:
    """Of the finite values."""

    count: int
    zeros: int
    not_finite: int
    minimum: float
    maximum: float
    mean: float
    deviation: float
    edges: tuple[float, ...]
    counts: tuple[int, ...]
    """The histogram, between consecutive edges."""


def value_blocks(tensor: Tensor) -> Iterator[Array]:
    """The values in storage order, in flat runs of one length whatever the tensor's form."""
    whole = None if tensor.raw else tensor.numpy().reshape(-1)
    for start in range(0, tensor.size, _BLOCK_VALUES):
        stop = min(start + _BLOCK_VALUES, tensor.size)
        if whole is not None:
            yield whole[start:stop]
            continue
        first, last = (dtypes.byte_count(tensor.dtype, index) for index in (start, stop))
        data = tensor.data
        part = data[first:last] if isinstance(data, bytes) else data.read(first, last)
        yield Tensor(tensor.dtype, (stop - start,), part).numpy()


def _finite_blocks(tensor: Tensor) -> Iterator[Array]:
    for block in value_blocks(tensor):
        values = block.astype(np.float64)
        yield values[np.isfinite(values)]


@np.errstate(all="ignore")
def weight_statistics(tensor: Tensor, bins: int = 48) -> WeightStatistics | None:
    """Two passes: the range and the mean, then what depends on them. None if it has no numbers."""
    if tensor.dtype in _NOT_REAL:
        return None
    count, zeros, total, low, high = 0, 0, 0.0, math.inf, -math.inf
    for values in _finite_blocks(tensor):
        count += values.size
        zeros += values.size - int(np.count_nonzero(values))
        total += float(values.sum())
        low, high = float(values.min(initial=low)), float(values.max(initial=high))
    if not count:
        return None
    mean, squares = total / count, 0.0
    half_width = high / 2 - low / 2 or 0.5  # Halved, since the whole range may overflow.
    counts = np.zeros(bins, np.int64)
    for values in _finite_blocks(tensor):
        squares += float(np.square(values - mean).sum())
        places = ((values / 2 - low / 2) / half_width * bins).astype(np.intp)
        counts += np.bincount(np.minimum(places, bins - 1), minlength=bins)
    edges = tuple(2 * (low / 2 + half_width * (index / bins)) for index in range(bins + 1))
    deviation = math.sqrt(squares / count)
    return WeightStatistics(
        count, zeros, tensor.size - count, low, high, mean, deviation, edges, tuple(counts.tolist())
    )


@np.errstate(all="ignore")
def largest_difference(first: Tensor, second: Tensor) -> float | None:
    """0 exactly when the two are equal, and None when they differ by no finite number."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return None
    if (first.raw, first.data) == (second.raw, second.data):
        return 0.0
    if first.dtype in _NOT_REAL:
        return 0.0 if np.array_equal(first.numpy(), second.numpy()) else None
    largest = 0.0
    for ours, theirs in zip(value_blocks(first), value_blocks(second), strict=True):
        differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))  # NaN equals NaN here.
        if differs.any():
            gap = np.abs(ours[differs].astype(np.float64) - theirs[differs].astype(np.float64))
            if not 0 < gap.max() < math.inf:
                return None
            largest = max(largest, float(gap.max()))
    return largest
