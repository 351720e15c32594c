"""Small questions that many rules ask."""

import math
from collections.abc import Iterator

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import BROADCASTING, COMMUTATIVE, UNARY
from graphwright.core.shapes.call import known
from graphwright.core.shapes.dims import Dim
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import New, Value, rebuilt
from graphwright.passes.rewrite.sensitivity import may_hold_zero
from graphwright.passes.rewrite.view import GraphView

LARGE_CONSTANT = 1e3
"""Beside a constant larger than this, a float loses digits that the model may mean to lose."""
_MODEST_FACTORS = (1e-4, 1e4)
"""A factor outside this range may be there to keep some value from overflowing."""
_DIGITS = {dtypes.FLOAT16: 1e-3, dtypes.FLOAT: 5e-6, dtypes.DOUBLE: 1e-7}
"""How far a constant such as 1/6 may lie from its true value, having been typed or rounded."""
_HALF_CLIP_OPSET = 12
SOFTMAX_ON_ONE_AXIS = 13
"""Before this opset, a Softmax spans all the axes from its own to the last."""


def either_way(node: Node) -> Iterator[tuple[str, str]]:
    """The two inputs as they stand, and swapped too if the operator commutes."""
    if len(node.inputs) == 2:
        left, right = node.inputs
        yield left, right
        if node.op in COMMUTATIVE and left != right:
            yield right, left


def other_input(node: Node, name: str) -> str:
    """Of the node's two inputs, the one that is not `name`."""
    left, right = node.inputs
    return right if left == name else left


def fixed_size(size: Dim | None) -> int:
    """Ends the rule as "no match" unless the size is a plain number."""
    return known(size if isinstance(size, int) else None)


def require_where_keeps_zeros(graph: GraphView, result: str, *picked: Tensor | None) -> None:
    """ONNX Runtime's Where may give 0 for -0, depending on the operand's place and shape.

    `picked` are the operands that it may pick, each None unless it is constant.
    """
    has_signs = graph.dtype(result) in dtypes.FLOATS
    if has_signs and any(may_hold_zero(tensor, negative=True) for tensor in picked):
        graph.sensitivity.require_zero_sign_hidden(result)


def with_constant(graph: GraphView, node: Node) -> tuple[str, Tensor] | None:
    """For `x op constant`, or a commuting `constant op x`: x and the constant."""
    for variable, other in either_way(node):
        if (constant := graph.constant(other)) and constant.dtype in dtypes.NATIVE:
            return variable, constant
    return None


def with_scalar(graph: GraphView, node: Node | None) -> tuple[str, float] | None:
    """Like `with_constant`, for a single number that leaves the shape of x as it is."""
    for variable, other in either_way(node) if node else ():
        number = graph.scalar(other)
        if number is not None and graph.rank(other) <= (graph.fact(variable).rank or 0):
            return variable, number
    return None


def scaling(graph: GraphView, node: Node | None) -> tuple[str, float] | None:
    """For a float x multiplied or divided by one number: x and the factor."""
    if node is None or node.op not in ("Mul", "Div") or not is_float(graph, node.output):
        return None
    found = with_scalar(graph, node)
    if found is None or not found[1] or not math.isfinite(found[1]):
        return None
    return found[0], found[1] if node.op == "Mul" else 1 / found[1]


def modest_scaling(graph: GraphView, node: Node | None) -> tuple[str, float] | None:
    """Like `scaling`, for a factor that may be moved elsewhere."""
    found = scaling(graph, node)
    return found if found and _MODEST_FACTORS[0] < abs(found[1]) < _MODEST_FACTORS[1] else None


def offset(graph: GraphView, node: Node | None) -> tuple[str, float] | None:
    """For x plus or minus one number: x and what is added."""
    if node is None or node.op not in ("Add", "Sub") or not (found := with_scalar(graph, node)):
        return None
    return found[0], found[1] if node.op == "Add" else -found[1]


def is_float(graph: GraphView, name: str) -> bool:
    return graph.dtype(name) in dtypes.FLOATS


def can_fuse(graph: GraphView, name: str) -> bool:
    """Runtimes have fused kernels for float and float16, and seldom for other types."""
    return graph.dtype(name) in (dtypes.FLOAT, dtypes.FLOAT16)


def is_close(value: float, wanted: float, dtype: int, roundings: int = 1) -> bool:
    return math.isclose(value, wanted, rel_tol=roundings * _DIGITS.get(dtype, 0))


def keeps_shape(graph: GraphView, node: Node, name: str) -> bool:
    """Whether the other inputs of a broadcasting node leave the shape of `name` as it is."""
    shape = graph.fact(name).shape
    if shape is not None and shape == graph.fact(node.output).shape:
        return True
    others = (graph.fact(other) for other in node.inputs if other != name)
    return all(fact.size == 1 and (fact.rank or 0) <= len(shape or ()) for fact in others)


def uniform_value(tensor: Tensor | None) -> float | None:
    """The number that fills a whole constant, if one does."""
    if tensor is None or tensor.dtype not in dtypes.NATIVE or not tensor.size:
        return None
    flat = tensor.reshaped([tensor.size])
    first = flat.rows(0, 1)[0]
    if tensor.size > 1:
        if not np.all(flat.rows(0, 64) == first):  # Settles it for a real weight.
            return None
        if not all(np.all(flat.rows(*block) == first) for block in flat.row_blocks()):
            return None
    value: float = first.item()
    return value


def scalar_like(graph: GraphView, name: str, value: float) -> Tensor:
    """A constant of the tensor's type."""
    with np.errstate(over="ignore"):
        return Tensor.of(value, graph.dtype(name))


def clip_limits(graph: GraphView, node: Node) -> tuple[float, float] | None:
    """The range that a Clip or a Relu confines a float or a float16 to, if it is constant."""
    if node.op == "Relu":
        return 0, math.inf
    # A limit that is left out is the largest finite number, so it still clips infinity.
    is_half = graph.dtype(node.output) == dtypes.FLOAT16 and graph.opset >= _HALF_CLIP_OPSET
    largest = float(np.finfo(np.float16 if is_half else np.float32).max)
    limits = []
    for index, key, default in ((1, "min", -largest), (2, "max", largest)):
        stated = node.input(index)
        limit = graph.scalar(stated) if stated else node.attributes.get(key, default)
        if limit is None or math.isnan(limit):
            return None
        limits.append(limit)
    return limits[0], limits[1]


def pointwise_input(graph: GraphView, node: Node) -> str | None:
    """For a node that maps each element of one tensor alone, whatever its shape: that tensor."""
    if node.op in UNARY or node.op == "Clip":
        return node.inputs[0]
    if node.op not in BROADCASTING:
        return None
    varying = {name for name in node.inputs if graph.fact(name).shape != ()}
    return varying.pop() if len(varying) == 1 else None


def on_other_input(node: Node, old: str, new: Value) -> New:
    return rebuilt(node, *(new if name == old else name for name in node.inputs))
