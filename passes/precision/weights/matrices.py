"""Which stored weights can be rounded, each seen as a matrix that is cut into blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Model, NodeId
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.stored import StoredWeight, WeightReader, stored_weights

SMALLEST_WEIGHT = 1024
"""With fewer values, the nodes that dequantize them take most of the bytes that are saved."""
_LARGEST_VALUE = 9e3
"""A table that reaches this holds a mask, which would leave no levels for anything else."""
_TINY = 1e-5
"""A block of such values has a scale that is too small for float16."""
_MOST_TINY = 0.01
"""The share of them that is put up with, as the rows of tokens that were never trained are."""
_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class WeightMatrix:
    """A weight as [depth, width]. Blocks run along the depth, which is what a product sums over."""

    stored: StoredWeight
    axis: int
    """The axis of the stored tensor that is the depth. All others make up the width."""
    scale_type: np.dtype

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def depth(self) -> int:
        return self.stored.tensor.shape[self.axis]

    @property
    def width(self) -> int:
        return self.stored.tensor.size // self.depth

    @property
    def nodes(self) -> Nodes:
        return frozenset(reader.node.id for reader in self.stored.all_readers)

    @property
    def is_table(self) -> bool:
        return any(reader.is_lookup for reader in self.stored.readers)

    @property
    def products(self) -> list[WeightReader]:
        """The readers that sum over its depth."""
        return [r for r in self.stored.readers if r.stored_summed_axis == self.axis]

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes of the stored tensor, in the order that the matrix has them."""
        return self.axis, *(axis for axis in range(self.stored.tensor.rank) if axis != self.axis)

    def column_runs(self) -> Iterator[Array]:
        """All columns in float32, a few megabytes of them at a time."""
        tensor = self.stored.tensor
        step = max(1, _VALUES_AT_ONCE // self.depth)
        if self.axis:
            rows = max(1, step * tensor.shape[0] // self.width)
            runs = (tensor.rows(start, start + rows) for start in range(0, tensor.shape[0], rows))
        else:
            flat = tensor.reshaped((self.depth, self.width))
            runs = (flat.columns(start, start + step) for start in range(0, self.width, step))
        for run in runs:
            columns = np.moveaxis(run, self.axis, 0).reshape(self.depth, -1)
            yield np.ascontiguousarray(columns, np.float32)

    def as_stored(self, matrix: Array) -> Array:
        """Values in the shape and type of the stored tensor."""
        tensor = self.stored.tensor
        values = matrix.reshape([tensor.shape[axis] for axis in self.axes])
        kind = dtypes.numpy_type(tensor.dtype)
        return np.ascontiguousarray(np.moveaxis(values, 0, self.axis), kind)


def weight_matrices(model: Model) -> tuple[list[WeightMatrix], Mapping[NodeId, str]]:
    """The weights that can be rounded, and for the layers of the others the reason why not."""
    matrices, reasons = [], {}
    for weight in stored_weights(model):
        tensor = weight.tensor
        peak, tiny_share = _magnitudes(tensor)
        if obstacle := _obstacle(weight, peak):
            reasons.update({reader.node.id: obstacle for reader in weight.readers})
            continue
        summed = (reader.stored_summed_axis for reader in weight.readers)
        axis = next((axis for axis in summed if axis is not None), tensor.rank - 1)
        is_half = tensor.dtype == dtypes.FLOAT16 or tiny_share <= _MOST_TINY
        matrices.append(WeightMatrix(weight, axis, np.dtype("float16" if is_half else "float32")))
    return matrices, reasons


def _magnitudes(tensor: Tensor) -> tuple[float, float]:
    """The largest, and the share of the values other than zero that are tiny."""
    peaks, tiny, nonzero = [], 0, 0
    for run in tensor.row_blocks():
        values = np.abs(tensor.rows(*run))
        peaks.append(values.max())
        tiny += int(np.count_nonzero((values > 0) & (values < _TINY)))
        nonzero += int(np.count_nonzero(values))
    return float(np.max(peaks)), tiny / max(1, nonzero)


def _obstacle(weight: StoredWeight, peak: float) -> str | None:
    if weight.tensor.size < SMALLEST_WEIGHT:
        return f"it has fewer than {SMALLEST_WEIGHT:,} weights, which is too few to pay"
    if weight.is_output:
        return "its weights are an output too"
    if not peak < _LARGEST_VALUE:
        return "its weights hold a mask, or are not finite"
    return None
