"""Rounds a stored weight to signed integers, with a scale for each channel.

All readers of a weight get the same integers, so the file holds them once. A table that is also
the output layer has a scale for each row, which is each column as the product sees it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.stored import Axes, StoredWeight


@dataclass(frozen=True, eq=False)
class ChannelWeights:
    """Axes are those of the stored tensor."""

    weight: StoredWeight
    channel_axis: int
    layout: Axes
    """The order of axes in which the integers are stored."""
    largest: int
    """The integer that stands for a channel's largest magnitude."""
    factors: Array | None = None
    """What the weight is multiplied by first. They broadcast against it."""
    least_scales: Array | float = 0.0

    @cached_property
    def scales(self) -> Array:
        """One for each channel."""
        shape = self.weight.tensor.shape
        others = tuple(axis for axis in range(len(shape)) if axis != self.channel_axis)
        found = [np.abs(block).max(others) for _, block in self._blocks()]
        peaks = np.concatenate(found) if self.channel_axis == 0 else np.max(found, axis=0)
        scales = np.maximum(peaks.astype(np.float64) / self.largest, self.least_scales)
        return np.where(scales < np.finfo(np.float32).tiny, 1, scales).astype(np.float32)

    @cached_property
    def integers(self) -> Tensor:
        shape = self.weight.tensor.shape
        integers = np.empty(shape, np.int8 if self.largest < 128 else np.int16)
        scales = np.broadcast_to(along(self.scales, self.channel_axis, len(shape)), shape)
        for rows, block in self._blocks():
            integers[rows] = np.rint(block / scales[rows]).clip(-self.largest, self.largest)
        return Tensor.of(integers.transpose(self.layout))

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        tensor = self.weight.tensor
        for start, stop in tensor.row_blocks():
            block = tensor.rows(start, stop).astype(np.float32, copy=False)
            if self.factors is not None:
                block = block * np.broadcast_to(self.factors, tensor.shape)[start:stop]
            yield slice(start, stop), block


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector in the shape that lays it along that axis of a tensor."""
    return values.reshape([-1 if each == axis else 1 for each in range(rank)])
