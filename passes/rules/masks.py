"""Makes an additive attention mask fit for the Attention operator, with the same meaning.

ONNX Runtime takes a row that is masked throughout, by the lowest float or by minus infinity, to
mean "attend to nothing" and gives zeros. A plain Softmax gives equal weights for the one and NaN
for the other. tract's kernel gives zeros for a row of -90,000 already. A huge positive mask would
swallow the scores there too, but overflows once a model is converted to float16.
"""

import math
import operator
from itertools import product

import numpy as np

from graphwright.core import dtypes
from graphwright.core.operators import RESHAPING
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Value, op
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.broadcasting import fill_of
from graphwright.passes.rules.matching import with_constant

Range = tuple[float, float]

LOWEST = float(np.finfo(np.float32).min)
_ANY: Range = (-math.inf, math.inf)
_SELECTING = RESHAPING | {"Expand", "Gather", "Identity", "Slice", "Split", "Tile", "Transpose"}
_OPERATIONS = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_OPEN = -100
"""A mask above this is a bias, and hides nothing."""
_MAX_DEPTH = 10
_MAX_READ_BYTES = 16 << 20


def value_range(graph: GraphView, name: str, depth: int = _MAX_DEPTH) -> Range:
    """Bounds on the tensor's elements. Recursion is bounded by `depth`."""
    constant, dtype = graph.constant(name), graph.dtype(name)
    if constant and dtype in dtypes.NATIVE and 0 < constant.nbytes <= _MAX_READ_BYTES:
        values = constant.numpy()
        return _ANY if np.isnan(values).any() else (float(values.min()), float(values.max()))
    if dtype == dtypes.BOOL:
        return 0, 1
    if dtype in dtypes.INTEGERS:
        limits = np.iinfo(dtypes.numpy_type(dtype))
        return limits.min, limits.max
    node = graph.producer(name) if depth else None
    if node is None:
        return _ANY

    def of(index: int) -> Range:
        return value_range(graph, node.inputs[index], depth - 1)

    if node.op in _SELECTING or (node.op == "Cast" and dtype == dtypes.FLOAT):
        corners = list(of(0))
    elif node.op == "ConstantOfShape":
        corners = [float(fill_of(node).numpy())]
    elif node.op in ("Where", "Trilu"):
        corners = [*of(1), *of(2)] if node.op == "Where" else [*of(0), 0]
    elif node.op in _OPERATIONS:
        corners = [_OPERATIONS[node.op](a, b) for a, b in product(of(0), of(1))]
    else:
        return _ANY
    overflows = any(math.isnan(corner) or LOWEST > corner > -math.inf for corner in corners)
    return _ANY if overflows else (min(corners), max(corners))


def with_same_meaning(mask: Value, lowest: float, *, zeroes_nan: bool) -> Value:
    """`lowest` bounds the mask's values. With `zeroes_nan`, the model turns NaN weights to 0."""
    if lowest > LOWEST:
        return mask
    # The float next to the lowest masks just as well. Minus infinity stays as it is.
    safe = op.Mul(mask, Tensor.of(np.nextafter(np.float32(1), np.float32(0))))
    if lowest > -math.inf or zeroes_nan:
        return safe
    # The difference is NaN in a row that is all minus infinity, and 0 in any other.
    top = op.ReduceMax(mask, axes=[-1])
    return op.Add(safe, op.Sub(top, top))


def closed_where_nan(mask: Value) -> Value:
    """Masks the whole of each row that holds NaN or infinity, whose weights would all be NaN."""
    infinity = Tensor.of(np.float32(np.inf))
    is_sound = op.ReduceMin(op.Less(mask, infinity), axes=[-1])
    return op.Where(is_sound, mask, op.Neg(infinity))


def share_nan(graph: GraphView, *names: str) -> bool:
    """Whether all are projections of one normalized tensor.

    Each row of that is either of modest size, or makes its row of every projection NaN.
    """
    sources = {_projected_from(graph, name) for name in names}
    norm = graph.producer(sources.pop(), "LayerNormalization", "RMSNormalization")
    return not sources and norm is not None and all(map(graph.constant, norm.inputs[1:]))


def _projected_from(graph: GraphView, name: str) -> str:
    """What a constant weight multiplies to give this tensor, in any layout; or else ""."""
    is_projected = is_cut = False
    for _ in range(_MAX_DEPTH):
        node = graph.producer(name)
        if node is None:
            break
        above = node.inputs[0] if node.inputs else ""
        if node.op in ("MatMul", "Gemm") and all(map(graph.constant, node.inputs[1:])):
            is_projected, is_cut = True, False
        elif node.op == "Split" and not is_projected:
            # A cut across the projection's columns leaves a part of every row.
            if graph.call(node).axis(0) != graph.rank(name) - 1:
                return ""
            is_cut = True
        elif node.op in ("Add", "Mul") and (found := with_constant(graph, node)):
            above = found[0]
        elif node.op not in RESHAPING and (node.op != "Transpose" or is_cut):
            break
        name = above
    return name if is_projected else ""


def has_no_full_row(graph: GraphView, name: str) -> bool:
    """Whether it is a constant that leaves some position open in every row."""
    constant = graph.constant(name)
    if constant is None or not constant.rank or not 0 < constant.nbytes <= _MAX_READ_BYTES:
        return False
    return bool(np.all(constant.numpy().max(axis=-1) > _OPEN))
