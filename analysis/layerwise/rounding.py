"""How much error the number format of a layer explains.

The layer is run once more, with its inputs and integer weights moved by as much as rounding to its
format moves them. How far its result then moves is the error that rounding alone can add.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from onnx import TensorProto

from graphwright.analysis.layerwise.recording import Recording
from graphwright.analysis.layerwise.values import QUANTIZED_TYPES
from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Model, Node
from graphwright.core.tensor import Tensor
from graphwright.runtime.compare.metrics import MASKED

NumberFormat = Literal["float32", "float16", "bfloat16", "quantized weights", "quantized"]

LEAST_ALLOWED: dict[NumberFormat, float] = {
    "float32": 2e-5,
    "float16": 2e-3,
    "bfloat16": 2e-2,
    "quantized weights": 2e-3,
    "quantized": 2e-3,
}
"""The relative error that any layer may add, from the finest format to the coarsest."""
MARGIN = 3.0
"""An error is real from this many times what rounding explains."""

_RELATIVE_STEPS = {"float32": 2e-6, "float16": 1e-3, "bfloat16": 8e-3, "quantized weights": 2e-6}
_LEVELS = 255
_LEAST_WEIGHT = 16
"""A tensor of fewer elements may hold a setting."""
_TYPE_FORMATS: dict[int, NumberFormat] = {
    dtypes.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
}
_QUANTIZING = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm", "QAttention", "Integer")


def coarsest(formats: Iterable[NumberFormat]) -> NumberFormat:
    return max(formats, key=list(LEAST_ALLOWED).index, default="float32")


def is_lossier(model: Model, other: Model) -> bool:
    """Whether more of its nodes and weights are quantized or narrow than the other's."""

    def count(each: Model) -> int:
        nodes = [n for n in each.nodes.values() if any(word in n.op for word in _QUANTIZING)]
        weights = [t for t in each.tensors() if _is_quantized(t) or t.dtype in _TYPE_FORMATS]
        return len(nodes) + len(weights)

    return count(model) > count(other)


def format_of(recording: Recording, node: Node) -> NumberFormat:
    if any(word in node.op for word in _QUANTIZING):
        return "quantized"
    formats: list[NumberFormat] = []
    for name in (*node.inputs, *node.outputs):
        if value := recording.values.get(name):
            is_rounded = node.op_type == "DequantizeLinear" and name == node.inputs[0]
            formats.append("quantized" if is_rounded else _TYPE_FORMATS.get(value.dtype, "float32"))
        elif weight := recording.model.constants.get(name):
            is_rounded = _is_quantized(weight) or node.op_type == "DequantizeLinear"
            own = _TYPE_FORMATS.get(weight.dtype, "float32")
            formats.append("quantized weights" if is_rounded else own)
    return coarsest(formats)


def _is_quantized(weight: Tensor) -> bool:
    return weight.dtype in QUANTIZED_TYPES and weight.size >= _LEAST_WEIGHT


def with_noise(values: Array, number_format: NumberFormat) -> Array:
    """Zeros and masks stay, since rounding keeps them too."""
    noise = np.random.default_rng(values.size).random(values.shape, np.float32) - 0.5
    with np.errstate(all="ignore"):
        if number_format != "quantized":
            return np.asarray(values * (1 + noise * _RELATIVE_STEPS[number_format]))
        is_ordinary = np.isfinite(values) & (values > MASKED) & (values != 0)
        lowest, highest = (f(values, initial=0, where=is_ordinary) for f in (np.min, np.max))
        return np.where(is_ordinary, values + noise * ((highest - lowest) / _LEVELS), values)


def weight_with_noise(weight: Tensor) -> Tensor:
    """One integer in twelve moves by one, which has the variance of rounding."""
    # A vector of integers holds the zero points of the channels.
    if not _is_quantized(weight) or weight.rank < 2:
        return weight
    values = weight.numpy()
    levels = values.astype(np.int32 if values.itemsize > 1 else np.int16)
    draws = np.random.default_rng(weight.size).integers(0, 24, weight.shape, np.int8)
    moved = levels + np.where(draws < 2, 2 * draws - 1, 0)
    return Tensor.of(np.clip(moved, levels.min(), levels.max()).astype(values.dtype))
