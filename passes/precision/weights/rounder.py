"""Rounds a model's weights, one at a time and each only once, and makes models of them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.editor import Editor
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.weights.forms import BLOCKED_OPSET, store_packed
from graphwright.passes.precision.weights.inputs import LayerInputs, operands
from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.passes.precision.weights.packing import PackedWeight, pack
from graphwright.passes.precision.weights.rounding import (
    BLOCK,
    Bits,
    Feedback,
    Rounded,
    dequantized,
    round_matrix,
)
from graphwright.runtime.inputs.supplied import Feed

Allocation = Mapping[WeightMatrix, Bits]
"""A weight that it leaves out stays float."""

_LEAST_DAMPING = 0.02
_DAMPING_PER_DEPTH = 0.2
"""Added for each column that a layer's inputs have per row: few rows show chance correlations."""
_TABLE_DAMPING = 1.0
"""Feedback makes a product more exact at the cost of the values, which a Gather reads as such."""


class WeightRounder:
    def __init__(self, model: Model, *, may_use_nbits: bool = False) -> None:
        self.model = model
        self._may_use_nbits = may_use_nbits and model.opset >= BLOCKED_OPSET
        self._packed: dict[tuple[WeightMatrix, Bits], PackedWeight] = {}
        self._rounded: dict[tuple[WeightMatrix, Bits], list[Tensor]] = {}

    def calibrate(self, matrices: Sequence[WeightMatrix], feeds: Sequence[Feed]) -> None:
        """Round these to 4 bits with error feedback. At 8 bits it would gain nothing of note."""
        with TemporaryDirectory(prefix="graphwright-") as folder:
            inputs = LayerInputs(self.model, matrices, feeds, Path(folder))
            last_key, feedback = None, None
            for done, matrix in enumerate(matrices):
                report_progress("Rounding with error feedback", done, len(matrices))
                key = operands(matrix), matrix.is_table
                if key != last_key:  # Layers side by side often read the same tensor.
                    last_key, feedback = key, None
                    feedback = _feedback(inputs, matrix)
                self._round(matrix, 4, feedback)

    def packed(self, allocation: Allocation) -> tuple[PackedWeight, ...]:
        missing = [key for key in allocation.items() if key not in self._packed]
        for done, (matrix, bits) in enumerate(missing):
            report_progress("Rounding the weights", done, len(missing))
            self._round(matrix, bits, None)
        return tuple(self._packed[key] for key in allocation.items())

    def model_with(self, weights: Iterable[PackedWeight]) -> Model:
        editor = Editor(self.model)
        store_packed(editor, weights)
        return editor.model()

    def values(self, weight: PackedWeight) -> Array:
        """What the packed weight stands for, in the shape and type of the stored one."""
        parts = (part.numpy() for part in self._rounded[weight.matrix, weight.bits])
        return weight.matrix.as_stored(dequantized(Rounded(*parts), weight.block))

    def _round(self, matrix: WeightMatrix, bits: Bits, feedback: Feedback | None) -> None:
        block = BLOCK if self.model.opset >= BLOCKED_OPSET else matrix.depth
        grids = -(-matrix.depth // block), matrix.width
        whole = Rounded(
            np.empty((matrix.depth, matrix.width), np.uint8),
            np.empty(grids, matrix.scale_type),
            np.empty(grids, np.uint8),
        )
        start = 0
        for columns in matrix.column_runs():
            part = round_matrix(columns, bits, block, matrix.scale_type, feedback)
            for name, values in vars(part).items():
                getattr(whole, name)[:, start : start + columns.shape[1]] = values
            start += columns.shape[1]
        key = matrix, bits
        self._rounded[key] = [Tensor.of(values) for values in vars(whole).values()]
        self._packed[key] = pack(matrix, whole, bits, block, may_use_nbits=self._may_use_nbits)


def _feedback(inputs: LayerInputs, matrix: WeightMatrix) -> Feedback | None:
    rows = inputs.rows(operands(matrix))
    if rows is None:
        return None
    damping = _LEAST_DAMPING + _DAMPING_PER_DEPTH * matrix.depth / len(rows)
    return Feedback.of(rows.T @ rows, damping + (_TABLE_DAMPING if matrix.is_table else 0))
