"""Leaves stretching to the operators that broadcast anyway."""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import BROADCASTING, RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.fact import Shape
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.evaluation import ELEMENTWISE, in_numpy
from graphwright.passes.rules.matching import on_other_input, pointwise_input

_VARIADIC = frozenset({"Max", "Mean", "Min", "Sum"})
_VARIADIC_BROADCASTS_FROM = 8


def fill_of(node: Node) -> Tensor:
    """The number with which a ConstantOfShape fills its result, as a scalar."""
    value: Tensor = node.attributes.get("value") or Tensor.of(0, dtypes.FLOAT)
    return known(value.reshaped(()) if value.size == 1 else None)


@rule(
    root=["Expand", "ConstantOfShape", *RESHAPING],
    priority=Priority.FRONT,
    example=Example(
        inputs="float[N,4] x, float[4] row",
        before="shape = Shape(x)  wide = Expand(row, shape)  y = Add(x, wide)",
        after="y = Add(x, row)",
    ),
)
def drop_explicit_broadcast(node: Node, graph: GraphView) -> Proposal:
    """Stretching a tensor is needless if its readers broadcast it to the same result anyway.

    That also goes for filling a tensor with one number, and for adding leading axes of size 1.
    """
    readers = graph.readers(node.output, *BROADCASTING)
    if not readers or len(readers) != graph.use_count(node.output):
        return None
    small: Value = fill_of(node) if node.op == "ConstantOfShape" else node.inputs[0]
    shape: Shape = graph.shape(small) if isinstance(small, str) else ()
    if node.op in RESHAPING:
        padded = graph.shape(node.output)
        if graph.constant(node.inputs[0]) or padded != (1,) * (len(padded) - len(shape)) + shape:
            return None
    for reader in readers:
        shapes = (shape if name == node.output else graph.shape(name) for name in reader.inputs)
        if graph.broadcast(*shapes) != graph.shape(reader.output):
            return None
        if reader.op in _VARIADIC and graph.opset < _VARIADIC_BROADCASTS_FROM:
            return None
    return Replace(readers, by=[on_other_input(reader, node.output, small) for reader in readers])


@rule(
    root="Expand",
    example=Example(
        inputs="float[1,1] x",
        constants="int64[2] rows = {3, 1}, int64[2] all = {3, 4}",
        before="t = Expand(x, rows)  y = Expand(t, all)",
        after="y = Expand(x, all)",
    ),
)
def merge_expands(outer: Node, graph: GraphView) -> Proposal:
    """Of two Expands in a row, the first is needless if the second reaches the same shape alone."""
    inner = graph.producer(outer.inputs[0], "Expand")
    if inner is None:
        return None
    data, target = inner.inputs[0], outer.inputs[1]
    reached = graph.broadcast(graph.shape(data), known(graph.fact(target).values))
    require(reached == graph.shape(outer.output))
    return Replace(outer, by=op.Expand(data, target))


@rule(
    root=[*ELEMENTWISE, "Cast"],
    example=Example(
        inputs="int64[2] shape",
        constants="float three = {3}",
        before="ones = ConstantOfShape<value = float[1] {1}>(shape)  y = Mul(ones, three)",
        after="y = ConstantOfShape<value = float[1] {3}>(shape)",
    ),
)
def fold_into_fill(node: Node, graph: GraphView) -> Proposal:
    """Arithmetic on a tensor that is filled with one number is done on the number."""
    fills = [fill for name in node.inputs if (fill := graph.producer(name, "ConstantOfShape"))]
    if not fills or pointwise_input(graph, node) != fills[0].output:
        return None
    fill, dtype = fills[0], graph.dtype(node.output)
    tensors = [fill_of(fill) if n == fill.output else known(graph.constant(n)) for n in node.inputs]
    if not dtypes.NATIVE.issuperset([dtype, *(tensor.dtype for tensor in tensors)]):
        return None
    result = known(in_numpy(graph.call(node), [tensor.numpy() for tensor in tensors], dtype))
    return Replace(node, by=rebuilt(fill, *fill.inputs, value=Tensor.of(np.reshape(result[0], 1))))
