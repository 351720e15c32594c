"""Recognises nodes that scale and shift a tensor by constants, and rescales stored weights."""

from dataclasses import dataclass

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.shapes.call import known
from graphwright.core.tensor import SPILL_BYTES, Tensor
from graphwright.passes.rewrite.proposal import Decline
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import LARGE_CONSTANT, either_way, is_float

AFFINE_OPS = ("Add", "Sub", "Mul", "Div", "BatchNormalization")
SMALL_TERM = 16
"""The limit on terms beside a subtraction that may have been exact."""
_LARGEST_TERM = 128
"""The limit beside a layer, whose result has a rounding error of that kind already."""
_MAX_ENTRIES = 1 << 20
_FLOAT16_LOSS = 5e-3
_SHARE_NEAR_ZERO = 0.01
"""Trained weights always have a few entries too close to 0 for float16 to hold their digits."""
_TINY = 1e-4
_EXTREME_FACTOR = 1e12


@dataclass(frozen=True)
class Affine:
    """`source * scale + shift`, in float64 arrays that broadcast as the node's constants do."""

    source: str
    scale: Array
    shift: Array
    largest_term: Array
    """The largest constant that is added on the way, in units of the result."""

    def along(self, axis: int, rank: int, length: int) -> tuple[Array, Array]:
        """The scale and the shift as lists, if they vary along that axis alone."""
        lists = []
        for array in (self.scale, self.shift):
            shape = (1,) * (rank - array.ndim) + array.shape
            if array.ndim > rank or array.size != shape[axis] or array.size not in (1, length):
                raise Decline("the constant does not vary along the channel axis alone")
            lists.append(np.broadcast_to(array.reshape(-1), length))
        return lists[0], lists[1]

    def then(self, later: "Affine") -> "Affine":
        shift = self.shift * later.scale + later.shift
        largest_term = np.maximum(self.largest_term * np.abs(later.scale), later.largest_term)
        return Affine(self.source, self.scale * later.scale, shift, largest_term)

    @property
    def size(self) -> int:
        """The entries of its larger constant."""
        return max(self.scale.size, self.shift.size)

    @property
    def has_delicate_shift(self) -> bool:
        """A huge shift rounds the values, and a tiny one keeps them from 0, both on purpose.

        Either effect is lost in a sum with another shift.
        """
        shift = np.abs(self.shift).max()
        is_tiny = self.shift.size == 1 and 0 < shift < _TINY
        return bool(is_tiny or shift >= LARGE_CONSTANT * max(1, np.abs(self.scale).max()))

    @property
    def node_count(self) -> int:
        return self.scales + self.shifts

    @property
    def scales(self) -> bool:
        return bool(np.any(self.scale != 1))

    @property
    def shifts(self) -> bool:
        return bool(np.any(self.shift != 0))


def affine_of(graph: GraphView, node: Node | None) -> Affine | None:
    if node is None or node.op not in AFFINE_OPS or not is_float(graph, node.outputs[0]):
        return None
    read = _batch_norm if node.op == "BatchNormalization" else _binary
    with np.errstate(all="ignore"):
        found = read(graph, node)
    is_finite = found and np.isfinite(found.scale).all() and np.isfinite(found.shift).all()
    return found if is_finite else None


def _binary(graph: GraphView, node: Node) -> Affine | None:
    one, zero = np.ones(()), np.zeros(())
    if node.op == "Sub" and (minuend := small_constant(graph, node.inputs[0])) is not None:
        return Affine(node.inputs[1], -one, minuend, np.abs(minuend))
    for source, other in either_way(node):
        if (constant := small_constant(graph, other)) is not None:
            if node.op in ("Add", "Sub"):
                shift = constant if node.op == "Add" else -constant
                return Affine(source, one, shift, np.abs(shift))
            scale = constant if node.op == "Mul" else np.asarray(1 / constant)
            return Affine(source, scale, zero, zero)
    return None


def _batch_norm(graph: GraphView, node: Node) -> Affine | None:
    arrays = [small_constant(graph, name) for name in node.inputs[1:]]
    statistics = [array for array in arrays if array is not None and array.ndim == 1]
    is_training = node.attributes.get("training_mode") or len(node.outputs) > 1
    if is_training or len(statistics) != len(arrays) or not node.attributes.get("spatial", 1):
        return None
    gain, bias, mean, variance = statistics
    scale = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    shape = (-1,) + (1,) * (graph.rank(node.inputs[0]) - 2)
    parts = scale, bias - mean * scale, np.maximum(np.abs(bias), np.abs(mean * scale))
    return Affine(node.inputs[0], *(part.reshape(shape) for part in parts))


def require_no_cancellation(
    graph: GraphView, result: str, terms: Array, limit: float = _LARGEST_TERM
) -> None:
    """Declines to regroup a sum with these terms, if it may be far smaller than they are.

    Near a mean m, `(x - m) * k` keeps every digit, and `x * k - m * k` loses as many as m * k has.
    """
    if graph.dtype(result) == dtypes.FLOAT16:
        limit = min(limit, SMALL_TERM)
    largest = float(np.abs(terms).max())
    if largest:
        graph.sensitivity.require_rounding_hidden(result)
    if largest and largest * graph.sensitivity.magnification(result) > limit:
        raise Decline("large terms would cancel, and take the digits of the result with them")


def small_constant(graph: GraphView, name: str) -> Array | None:
    """A float constant of modest size, as float64."""
    tensor = graph.constant(name)
    if tensor is None or tensor.dtype not in dtypes.FLOATS or not 0 < tensor.size <= _MAX_ENTRIES:
        return None
    return tensor.numpy().astype(np.float64)


def optional_bias(graph: GraphView, name: str) -> Array:
    return known(small_constant(graph, name)) if name else np.zeros(())


def stored(values: Array, dtype: int) -> Tensor:
    return Tensor.of(_narrowed(np.asarray(values), dtype))


def scaled_weight(graph: GraphView, name: str, factor: Array) -> Tensor | str:
    """The constant times a factor that broadcasts to it, computed a few rows at a time."""
    weight = known(graph.constant(name))
    if np.all(factor == 1):
        return name
    if weight.dtype not in dtypes.FLOATS or not weight.size or not weight.rank:
        raise Decline("the weight cannot be scaled")
    largest = np.abs(factor).max()
    if largest and not 1 / _EXTREME_FACTOR < largest < _EXTREME_FACTOR:
        raise Decline("the factor is so extreme that the weight could leave the range of its type")
    if weight.nbytes > SPILL_BYTES and not graph.is_private(name):
        raise Decline(f"the weight {name} is shared, and would be stored twice")
    # float16 is multiplied in float32, so that it is rounded only once.
    wide = np.float64 if weight.dtype == dtypes.DOUBLE else np.float32
    with np.errstate(all="ignore"):
        factors = np.broadcast_to(factor.astype(wide), weight.shape)
        blocks = (weight.rows(*rows) * factors[slice(*rows)] for rows in weight.row_blocks())
        narrowed = (_narrowed(block, weight.dtype) for block in blocks)
        checked = map(_without_large_terms, narrowed) if largest > 1 else narrowed
        return Tensor.of_blocks(weight.dtype, weight.shape, checked)


def _without_large_terms(weights: Array) -> Array:
    """`(a - b) * k` keeps digits that `a * k - b * k` cancels."""
    if max(weights.max(), -weights.min()) > _LARGEST_TERM:
        raise Decline("the weights would be so large that their terms could cancel")
    return weights


def _narrowed(values: Array, dtype: int) -> Array:
    with np.errstate(all="ignore"):
        result = values.astype(dtypes.numpy_type(dtype), copy=False)
    if not np.isfinite(result).all():
        raise Decline(f"the new constant would overflow {dtypes.type_name(dtype)}")
    if dtype == dtypes.FLOAT16 and values.size:
        rows = values.reshape(len(values) if values.ndim > 1 else 1, -1)
        error = np.abs(result.reshape(rows.shape) - rows)
        loses_a_row = np.any(error.max(axis=1) > _FLOAT16_LOSS * np.abs(rows).max(axis=1))
        if loses_a_row or np.mean(error > _FLOAT16_LOSS * np.abs(rows)) > _SHARE_NEAR_ZERO:
            raise Decline("the new constant would be too small for float16")
    return result
