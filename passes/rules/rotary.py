"""Fuses rotary position embedding into the RotaryEmbedding operator."""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.fact import Shape
from graphwright.core.shapes.slices import slice_cuts
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import (
    can_fuse,
    either_way,
    fixed_size,
    other_input,
    pointwise_input,
)
from graphwright.passes.rules.reshaping import reshaped_by_constant, sliced
from graphwright.passes.rules.slicing import window_of

_SELECTING = RESHAPING | {"Expand", "Gather", "Slice", "Transpose"}
_MAX_DISTANCE = 10
_MAX_TABLE_BYTES = 64 << 20


@rule(
    root="Add",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[2,2,3,4] x, float[2,1,3,2] c, float[2,1,3,2] s",
        constants="int64[1] zero = {0}, int64[1] two = {2}, int64[3] rows = {2, 3, 4}",
        before="""cos = Concat<axis = -1>(c, c)  sin = Concat<axis = -1>(s, s)
            a, b = Split<axis = -1, num_outputs = 2>(x)  n = Neg(b)
            r = Concat<axis = -1>(n, a)  p = Mul(x, cos)  q = Mul(r, sin)  y = Add(p, q)""",
        after="""cos = Concat<axis = -1>(c, c)  sin = Concat<axis = -1>(s, s)
            c3 = Reshape(cos, rows)  hc = Slice(c3, zero, two, two)
            s3 = Reshape(sin, rows)  hs = Slice(s3, zero, two, two)
            y = RotaryEmbedding(x, hc, hs)""",
        opset=23,
    ),
)
def fuse_rotary_embedding(node: Node, graph: GraphView) -> Proposal:
    """`x * cos + rotate_half(x) * sin` is RotaryEmbedding.

    The operator takes each angle once, so both halves of cos and of sin must be proved equal.
    It does not broadcast them over the batch, so they are expanded, once for all layers.
    """
    for straight, turned in either_way(node):
        first, second = graph.producer(straight, "Mul"), graph.producer(turned, "Mul")
        for rotated, sin in either_way(second) if first and second else ():
            x = _unrotated(graph, rotated)
            if first and second and x in first.inputs:
                cos = other_input(first, x)
                require(graph.may_demand_equal(graph.shape(x), graph.shape(node.output), node))
                if not (_has_equal_halves(graph, cos) and _has_equal_halves(graph, sin)):
                    return Decline("the two halves of cos and of sin are not proved equal")
                return Replace(node, by=_embedded(graph, x, cos, sin), absorbing=[first, second])
    return None


@rule(
    root="Concat",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[2,2,3,4] x, float[2,1,3,2] c, float[2,1,3,2] s",
        constants="int64[3] rows = {2, 3, 2}",
        before="""a, b = Split<axis = -1, num_outputs = 2>(x)
            ac = Mul(a, c)  bs = Mul(b, s)  first = Sub(ac, bs)
            bc = Mul(b, c)  as = Mul(a, s)  second = Add(bc, as)
            y = Concat<axis = -1>(first, second)""",
        after="hc = Reshape(c, rows)  hs = Reshape(s, rows)  y = RotaryEmbedding(x, hc, hs)",
        opset=23,
    ),
)
def fuse_rotary_halves(node: Node, graph: GraphView) -> Proposal:
    """For halves a and b, `concat(a*cos - b*sin, b*cos + a*sin)` is RotaryEmbedding."""
    require(len(node.inputs) == 2)
    difference = known(graph.producer(node.inputs[0], "Sub"))
    total = known(graph.producer(node.inputs[1], "Add"))
    products = [known(graph.producer(name, "Mul")) for name in (*difference.inputs, *total.inputs)]
    for a, cos in either_way(products[0]):
        for b, sin in either_way(products[1]):
            others = {frozenset(product.inputs) for product in products[2:]}
            if others == {frozenset([b, cos]), frozenset([a, sin])} and (x := _whole(graph, a, b)):
                require(graph.may_demand_equal(graph.shape(x), graph.shape(node.output), node))
                require(graph.call(node).axis(0) == graph.rank(x) - 1)
                return Replace(node, by=_embedded(graph, x, cos, sin), absorbing=products)
    return None


@rule(
    root="Concat",
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[1,2,3,6] x, float[1,3,2] c, float[1,3,2] s",
        constants="int64[2] sizes = {4, 2}",
        before="""a, b = Split<axis = -1>(x, sizes)  r = RotaryEmbedding(a, c, s)
            y = Concat<axis = -1>(r, b)""",
        after="y = RotaryEmbedding<rotary_embedding_dim = 4>(x, c, s)",
        opset=23,
    ),
)
def widen_rotary_embedding(node: Node, graph: GraphView) -> Proposal:
    """RotaryEmbedding can rotate the first part of each head, and hand on the rest."""
    require(len(node.inputs) == 2)
    rotary = known(graph.producer(node.inputs[0], "RotaryEmbedding"))
    require(graph.rank(node.output) == 4 and graph.call(node).axis(0) == 3)
    require(not rotary.attributes.get("rotary_embedding_dim"))
    x, axis, start, end = known(window_of(graph, rotary.inputs[0]))
    require((axis, start) == (3, 0) and fixed_size(end) > 0)
    require(window_of(graph, node.inputs[1]) == (x, 3, end, graph.shape(x)[3]))
    wider = rebuilt(rotary, x, *rotary.inputs[1:], rotary_embedding_dim=end)
    return Replace(node, by=wider, absorbing=[rotary])


def _unrotated(graph: GraphView, name: str) -> str:
    """For `concat(-second_half(x), first_half(x))`: x, or else ""."""
    joined = graph.producer(name, "Concat")
    if joined is None or len(joined.inputs) != 2:
        return ""
    negated = graph.producer(joined.inputs[0], "Neg")
    if negated is None or graph.call(joined).axis(0) != graph.rank(name) - 1:
        return ""
    return _whole(graph, joined.inputs[1], negated.inputs[0])


def _whole(graph: GraphView, first: str, second: str) -> str:
    """The tensor of which these are the two halves along the last axis, or else ""."""
    window = window_of(graph, first)
    if window is None or not isinstance(half := window[3], int):
        return ""
    x, last = window[0], graph.rank(window[0]) - 1
    halves = (x, last, 0, half), (x, last, half, 2 * half)
    are_halves = (window, window_of(graph, second)) == halves
    return x if are_halves and graph.shape(x)[-1] == 2 * half else ""


def _doubled_from(graph: GraphView, name: str) -> str | None:
    """The input of the node that makes the tensor, if that node keeps equal halves equal."""
    node = graph.producer(name)
    if node is None:
        return None
    source = node.inputs[0] if node.op in _SELECTING else pointwise_input(graph, node)
    if not source or graph.shape(source)[-1:] != graph.shape(name)[-1:]:
        return None
    call, last = graph.call(node), graph.rank(source) - 1
    if node.op == "Gather":
        return source if call.axis(0) != last else None
    if node.op == "Transpose":
        return source if call.permutation()[-1] == last else None
    return None if node.op == "Slice" and last in slice_cuts(call) else source


def _has_equal_halves(graph: GraphView, name: str) -> bool:
    for _ in range(_MAX_DISTANCE):
        if (table := graph.constant(name)) and table.rank and table.nbytes <= _MAX_TABLE_BYTES:
            values, half = table.numpy(), table.shape[-1] // 2
            return np.array_equal(values[..., :half], values[..., half:])
        if joined := graph.producer(name, "Concat"):
            is_last = graph.call(joined).axis(0) == graph.rank(name) - 1
            return is_last and len(joined.inputs) == 2 and joined.inputs[0] == joined.inputs[1]
        if (above := _doubled_from(graph, name)) is None:
            return False
        name = above
    return False


def _embedded(graph: GraphView, x: str, cos: str, sin: str) -> Value:
    shape = graph.shape(x)
    require(len(shape) == 4 and can_fuse(graph, x))
    # x is [batch, heads, length, size], or [batch, length, heads, size] if the angles say so.
    heads_first = all(graph.shape(name)[-3:-2] in ((), (1,)) for name in (cos, sin))
    cosines, sines = (_angles(graph, name, x, 2 if heads_first else 1) for name in (cos, sin))
    if heads_first:
        return op.RotaryEmbedding(x, cosines, sines)
    flat = (*shape[:2], shape[2] * shape[3])
    require(fixed_size(shape[2]) > 0)
    joined = known(reshaped_by_constant(graph, x, shape, flat))
    turned = op.RotaryEmbedding(joined, cosines, sines, num_heads=shape[2])
    return known(reshaped_by_constant(graph, turned, flat, shape))


def _angles(graph: GraphView, name: str, x: str, length_axis: int) -> Value:
    """As `[batch, length, size / 2]`."""
    full, shape = graph.shape(x), graph.shape(name)
    padded = (1,) * (4 - len(shape)) + shape
    half = known(full[3] // 2 if isinstance(full[3], int) else None)
    require(len(padded) == 4 and padded[3 - length_axis] == 1 and padded[3] in (half, full[3]))
    wanted: Shape = (padded[0], padded[length_axis], padded[3])
    value: Value = name
    if above := graph.producer(name, *RESHAPING):
        value, shape = above.inputs[0], graph.shape(above.inputs[0])
    value = known(reshaped_by_constant(graph, value, shape, wanted))
    if padded[3] != half:
        value = sliced(value, [0], [half], [2])
    if wanted[:2] == (full[0], full[length_axis]):
        return value
    sizes = op.Gather(op.Shape(x), Tensor.of([0, length_axis], dtypes.INT64))
    return op.Expand(value, op.Concat(sizes, Tensor.of([1], dtypes.INT64), axis=0))
