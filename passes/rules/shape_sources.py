"""Computes a shape that must stay dynamic by the shortest way."""

from collections.abc import Iterator
from itertools import groupby

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.dims import Dim, Expr
from graphwright.core.shapes.fact import Fact, Shape
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import New, Proposal, Replace, Value, op
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import fixed_size

_MOVING = RESHAPING | {"Cast", "Concat", "Gather", "Slice", "Transpose", "Where"}
_ARITHMETIC = frozenset({"Add", "Div", "Mul", "Sub"})
_WINDOWED_SHAPE_OPSET = 15
_MAX_DISTANCE = 16


def _sizes_in(graph: GraphView, name: str) -> Shape:
    """The elements of an int64 scalar or list, if all are known and some are dynamic."""
    fact = graph.fact(name)
    usable = fact.dtype == dtypes.INT64 and fact.rank in (0, 1) and fact.ints is None
    return tuple(map(known, known(fact.values if usable else None)))


def _window_on(graph: GraphView, name: str, sizes: Shape) -> New | None:
    """One Shape node for the sizes, if they are neighbouring axes of the tensor."""
    shape = graph.fact(name).shape or ()
    for start in range(len(shape)) if graph.opset >= _WINDOWED_SHAPE_OPSET else ():
        if shape[start : start + len(sizes)] == sizes:
            return op.Shape(name, start=start, end=start + len(sizes))
    return None


def _ancestors(graph: GraphView, node: Node) -> Iterator[Node]:
    """The nearby nodes from which a shape is computed, as far as the Shape nodes."""
    found = [node]
    for below in found:  # The list grows as we go.
        for name in below.inputs if below.op != "Shape" else ():
            above = graph.producer(name)
            is_new = above not in found and len(found) < _MAX_DISTANCE
            if above and is_new and graph.fact(name).values:
                found.append(above)
                yield above


@rule(
    root=_MOVING | _ARITHMETIC,
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[B,S,8] x",
        constants="int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}, int64[2] order = {1, 0}",
        before="""shape = Shape(x)  b = Gather(shape, zero)  s = Gather(shape, one)
            rows = Unsqueeze(s, axes)  columns = Unsqueeze(b, axes)
            y = Concat<axis = 0>(rows, columns)""",
        after="shape = Shape(x)  y = Gather(shape, order)",
        opset=13,
    ),
)
def read_sizes_directly(node: Node, graph: GraphView) -> Proposal:
    """Sizes that are all axes of one tensor are read from its shape in one go."""
    sizes, is_list = _sizes_in(graph, node.output), graph.rank(node.output)
    for above in _ancestors(graph, node):
        if above.op != "Shape":
            continue
        data = above.inputs[0]
        listed = _sizes_in(graph, above.output)
        if is_list and (window := _window_on(graph, data, sizes)):
            return Replace(node, by=window, only_if_smaller=True)
        if set(sizes) <= set(listed):
            indices = [listed.index(size) for size in sizes]
            picks = Tensor.of(indices if is_list else indices[0], dtypes.INT64)
            return Replace(node, by=op.Gather(above.output, picks), only_if_smaller=True)
    return None


@rule(
    root=_MOVING | _ARITHMETIC,
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[N,4] x",
        constants="""int64[1] zero = {0}, int64[2] pairs = {2, 2}, int64[1] flat = {-1},
            int64[2] zeros = {0, 0}""",
        before="""n = Shape<end = 1>(x)  list = Concat<axis = 0>(zero, n, zero, zero)
            table = Reshape(list, pairs)  turned = Transpose(table)  y = Reshape(turned, flat)""",
        after="n = Shape<end = 1>(x)  y = Concat<axis = 0>(zeros, n, zero)",
    ),
)
def assemble_sizes(node: Node, graph: GraphView) -> Proposal:
    """A list of sizes is joined from constants and from sizes that are at hand, in one Concat.

    Exporters build the list for a Pad by reshaping, reversing and transposing another.
    """
    sizes = _sizes_in(graph, node.output)
    if not graph.rank(node.output):
        return None
    parts: list[Value] = []
    for is_dynamic, run in groupby(sizes, key=lambda size: isinstance(size, Expr)):
        stretch = tuple(run)
        if is_dynamic:
            parts += _at_hand(graph, node, stretch)
        else:
            parts.append(Tensor.of(list(map(fixed_size, stretch)), dtypes.INT64))
    joined = op.Concat(*parts, axis=0) if len(parts) > 1 else parts[0]
    return Replace(node, by=joined, only_if_smaller=True)


def _at_hand(graph: GraphView, node: Node, sizes: Shape) -> list[Value]:
    if whole := graph.holder_of(Fact(dtypes.INT64, (len(sizes),), sizes), before=node):
        return [whole]
    made = {size: _one_size(graph, node, size) for size in sizes}
    return [made[size] for size in sizes]


def _one_size(graph: GraphView, node: Node, size: Dim) -> Value:
    if listed := graph.holder_of(Fact(dtypes.INT64, (1,), (size,)), before=node):
        return listed
    scalar = known(graph.holder_of(Fact(dtypes.INT64, (), (size,)), before=node))
    return op.Unsqueeze(scalar, axes=[0])


@rule(
    root="Shape",
    priority=Priority.MIDDLE,
    example=Example(inputs="float[N,4] x", before="t = Exp(x)  y = Shape(t)", after="y = Shape(x)"),
)
def measure_without_computing(node: Node, graph: GraphView) -> Proposal:
    """A tensor that is computed only to be measured gives way to an earlier one of its sizes."""
    data = node.inputs[0]
    above = graph.producer(data)
    if above is None or len(graph.readers(data, "Shape")) < graph.use_count(data):
        return None
    sizes = _sizes_in(graph, node.output)
    for name in (*above.inputs, *graph.model_inputs()):
        shape = graph.fact(name).shape or ()
        if shape == sizes:
            return Replace(node, by=op.Shape(name))
        if window := _window_on(graph, name, sizes):
            return Replace(node, by=window, only_if_smaller=True)
        if set(sizes) <= set(shape):
            picks = Tensor.of([shape.index(size) for size in sizes], dtypes.INT64)
            return Replace(node, by=op.Gather(op.Shape(name), picks), only_if_smaller=True)
    return None


@rule(
    root="Shape",
    priority=Priority.LOW,
    example=Example(
        inputs="float[N,4] x",
        before="t = Transpose(x)  y = Shape<start = 1>(t)",
        after="t = Transpose(x)  y = Shape<start = 0, end = 1>(x)",
        outputs="t, y",
        preset="onnxruntime",
    ),
)
def measure_model_inputs(node: Node, graph: GraphView) -> Proposal:
    """Sizes that an input of the model has are read there, once for all layers.

    The tensor that was measured is then free to be fused away. It is for complete runtimes only.
    """
    inputs = graph.model_inputs()
    require(graph.has_complete_runtime and node.inputs[0] not in inputs)
    sizes = _sizes_in(graph, node.output)
    windows = (_window_on(graph, name, sizes) for name in inputs)
    return Replace(node, by=known(next(filter(None, windows), None)))
