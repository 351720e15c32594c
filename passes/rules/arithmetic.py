"""Algebra on element-wise nodes."""

import math
from itertools import accumulate

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import (
    SMALL_TERM,
    Affine,
    affine_of,
    require_no_cancellation,
    small_constant,
    stored,
)
from graphwright.passes.rules.evaluation import ELEMENTWISE, in_numpy
from graphwright.passes.rules.matching import (
    LARGE_CONSTANT,
    clip_limits,
    either_way,
    is_float,
    keeps_shape,
    pointwise_input,
    require_where_keeps_zeros,
    scalar_like,
    with_constant,
    with_scalar,
)

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_MODEST_SCALE = 1e6
_MAX_CHAIN = 3
_MAX_PRODUCT_ENTRIES = 1 << 26
"""Two constants that broadcast against each other may make one with this many entries."""


@rule(
    root=_ARITHMETIC,
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        constants="float two = {2}, float three = {3}, float six = {6}, float nine = {9}",
        before="a = Mul(x, two)  b = Add(a, three)  y = Mul(b, three)",
        after="t = Mul(x, six)  y = Add(t, nine)",
    ),
)
def gather_constants(node: Node, graph: GraphView) -> Proposal:
    """A chain of scales and shifts by constants is at most one scale and one shift.

    It is left alone where the order of rounding shows: with very large or very small constants,
    in float16, and where a large mean is subtracted before the result is scaled.
    """
    if not any(graph.producer(name, *_ARITHMETIC) for name in node.inputs):
        return None
    links, whole = _chain_above(graph, node)
    if len(links) <= max(1, whole.node_count):
        return None
    require(whole.size <= max(link.size for link in links))
    require(graph.shape(whole.source) == graph.shape(node.output))
    dtype = graph.dtype(node.output)
    is_safe = dtype != dtypes.FLOAT16 and all(map(_is_modest, links))
    if not is_safe or _may_overflow_midway(links):
        return Decline("the order of rounding may matter here")
    for terms in (whole.largest_term, *(link.shift for link in links)):
        require_no_cancellation(graph, node.output, terms, SMALL_TERM)
    if links[0].shifts and np.any(whole.largest_term > SMALL_TERM * np.abs(links[0].shift)):
        return Decline("the last shift would lose its digits beside an earlier, larger one")
    value: Value = whole.source
    value = op.Mul(value, stored(whole.scale, dtype)) if whole.scales else value
    value = op.Add(value, stored(whole.shift, dtype)) if whole.shifts else value
    return Replace(node, by=value, only_if_smaller=True)


def _chain_above(graph: GraphView, node: Node) -> tuple[list[Affine], Affine]:
    """The shortest chain that can be shortened, last link first, and all that it does."""
    whole = known(affine_of(graph, node))
    links = [whole]
    while len(links) < _MAX_CHAIN and graph.is_private(whole.source):
        inner = affine_of(graph, graph.producer(whole.source, *_ARITHMETIC))
        if inner is None or inner.size * whole.size > _MAX_PRODUCT_ENTRIES:
            break
        links.append(inner)
        whole = inner.then(whole)
        if len(links) > whole.node_count:
            break
    return links, whole


def _may_overflow_midway(links: list[Affine]) -> bool:
    """Whether the values are scaled far up, and then down again."""
    scales = list(accumulate((np.abs(link.scale) for link in reversed(links)), np.multiply))
    return any(np.any(scale > LARGE_CONSTANT * np.maximum(1, scales[-1])) for scale in scales)


def _is_modest(link: Affine) -> bool:
    scale = np.abs(link.scale)
    is_in_range = scale.min() > 1 / _MODEST_SCALE and scale.max() < _MODEST_SCALE
    return bool(is_in_range) and not link.has_delicate_shift


@rule(
    root=["Add", "Mul"],
    example=Example(
        inputs="int64[N] x",
        constants="int64 two = {2}, int64 three = {3}, int64 five = {5}",
        before="t = Add(x, two)  y = Add(t, three)",
        after="y = Add(x, five)",
    ),
)
def gather_integer_constants(node: Node, graph: GraphView) -> Proposal:
    """Two integer additions, or multiplications, by constants are one.

    Divisions are left alone, because each of them truncates.
    """
    if graph.dtype(node.output) not in dtypes.INTEGERS:
        return None
    middle, second = known(with_constant(graph, node))
    inner = known(graph.producer(middle, node.op))
    source, first = known(with_constant(graph, inner))
    stays_small = 1 in (first.size, second.size) or first.shape == second.shape
    require(graph.is_private(middle) and stays_small)
    both = known(in_numpy(graph.call(node), [first.numpy(), second.numpy()], first.dtype))[0]
    return Replace(node, by=getattr(op, node.op)(source, both), only_if_smaller=True)


@rule(
    root="Mul",
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[4] a, float[4] v",
        before="b = Sqrt(v)  t = Reciprocal(b)  y = Mul(a, t)",
        after="b = Sqrt(v)  y = Div(a, b)",
    ),
)
def multiply_by_reciprocal(node: Node, graph: GraphView) -> Proposal:
    """Multiplying by one over a square root is dividing by it.

    One over any other tensor may overflow where the quotient does not.
    """
    for numerator, name in either_way(node):
        denominator = reciprocal_of(graph, name)
        if denominator and graph.is_private(name) and numerator != name:
            known(graph.producer(denominator, "Sqrt"))
            # ONNX Runtime would fuse a normalization over all axes, and then fail to load it.
            require(graph.fact(denominator).size != 1)
            return Replace(node, by=op.Div(numerator, denominator))
    return None


def reciprocal_of(graph: GraphView, name: str) -> str | None:
    node = graph.producer(name, "Reciprocal", "Div")
    if node is None or not is_float(graph, name):
        return None
    is_one_over = node.op == "Reciprocal" or (
        graph.scalar(node.inputs[0]) == 1 and keeps_shape(graph, node, node.inputs[1])
    )
    return node.inputs[-1] if is_one_over else None


_HALVING = Example(
    inputs="float[N] x",
    constants="float two = {2}, float half = {0.5}",
    before="y = Div(x, two)",
    after="y = Mul(x, half)",
)


@rule(root="Div", priority=Priority.FINAL, example=_HALVING)
def divide_by_power_of_two(node: Node, graph: GraphView) -> Proposal:
    """Dividing a float by a power of two is multiplying by its reciprocal, to the last bit."""
    divisor = known(small_constant(graph, node.inputs[1]))
    fraction, exponent = np.frexp(np.abs(divisor))
    is_exact = np.all(fraction == 0.5) and np.abs(exponent).max() < 14
    return _by_reciprocal(node, graph) if is_exact else None


@rule(
    root="Div",
    priority=Priority.FINAL,
    accuracy="rounding",
    off_because="it saves no node, and hides from runtimes the patterns that they fuse",
    example=_HALVING,
)
def divide_to_multiply(node: Node, graph: GraphView) -> Proposal:
    """Dividing a float by any constant is multiplying by its reciprocal, up to rounding."""
    return _by_reciprocal(node, graph)


def _by_reciprocal(node: Node, graph: GraphView) -> Proposal:
    affine = known(affine_of(graph, node))
    require(bool(np.all(affine.scale != 0)))
    return Replace(node, by=op.Mul(affine.source, stored(affine.scale, graph.dtype(node.output))))


@rule(
    root=["Neg", "Not"],
    example=Example(
        inputs="float[N] x", before="a = Neg(x)  b = Neg(a)  y = Exp(b)", after="y = Exp(x)"
    ),
)
def cancel_double_negation(node: Node, graph: GraphView) -> Proposal:
    """Negating twice does nothing."""
    inner = graph.producer(node.inputs[0], node.op)
    return Replace(node, by=inner.inputs[0]) if inner else None


@rule(
    root=["Add", "Sub", "Where"],
    priority=Priority.LOW,
    example=Example(
        inputs="float[N] a, float[N] b", before="t = Neg(b)  y = Add(a, t)", after="y = Sub(a, b)"
    ),
)
def absorb_negation(node: Node, graph: GraphView) -> Proposal:
    """Adding a negation is subtracting, and a Where on a negated condition swaps its operands."""
    if node.op == "Where":
        negation = known(graph.producer(node.inputs[0], "Not"))
        require_where_keeps_zeros(graph, node.output, *map(graph.constant, node.inputs[1:]))
        return Replace(node, by=op.Where(negation.inputs[0], node.inputs[2], node.inputs[1]))
    for kept, name in either_way(node):
        if (negated := graph.producer(name, "Neg")) and graph.is_private(name):
            opposite = op.Sub if node.op == "Add" else op.Add
            return Replace(node, by=opposite(kept, negated.inputs[0]), only_if_smaller=True)
    return None


@rule(
    root=["Clip", "Relu", "Max", "Min"],
    example=Example(
        inputs="float[N] x",
        constants="float zero = {0}, float six = {6}",
        before="t = Relu(x)  y = Min(t, six)",
        after="y = Clip(x, zero, six)",
    ),
)
def merge_clips(outer: Node, graph: GraphView) -> Proposal:
    """Two of Clip, Relu, Max and Min with constant limits are one Clip.

    Its limits are the first one's, clipped by the second. That is right for ranges that do not
    overlap, too, where their intersection is not.
    """
    middle, low, high = _limited(graph, outer)
    inner = known(graph.producer(middle, "Clip", "Relu", "Max", "Min"))
    source, *limits = _limited(graph, inner)
    require(graph.dtype(source) in (dtypes.FLOAT, dtypes.FLOAT16) and graph.is_private(middle))
    graph.sensitivity.require_zero_sign_hidden(outer.output)
    least, most = (min(max(float(limit), low), high) for limit in limits)
    if (least, most) == (0, math.inf):
        return Replace(outer, by=op.Relu(source))
    lower, upper = (scalar_like(graph, source, limit) for limit in (least, most))
    return Replace(outer, by=op.Clip(source, min=lower, max=upper))


def _limited(graph: GraphView, node: Node) -> tuple[str, float, float]:
    if node.op in ("Clip", "Relu"):
        source, (low, high) = node.inputs[0], known(clip_limits(graph, node))
    else:
        source, limit = known(with_scalar(graph, node) or _scalar_first(graph, node))
        low, high = (limit, math.inf) if node.op == "Max" else (-math.inf, limit)
    require(low <= high)
    return source, low, high


def _scalar_first(graph: GraphView, node: Node) -> tuple[str, float] | None:
    number = graph.scalar(node.inputs[0])
    fits = len(node.inputs) == 2 and keeps_shape(graph, node, node.inputs[-1])
    return (node.inputs[1], number) if number is not None and fits else None


@rule(
    root=[*ELEMENTWISE, "Cast"],
    example=Example(
        inputs="bool[N] c",
        constants="float zero = {0}, float one = {1}, float big = {-10000}",
        before="t = Where(c, zero, one)  y = Mul(t, big)",
        after="y = Where(c, zero, big)",
    ),
)
def fold_into_where(node: Node, graph: GraphView) -> Proposal:
    """Arithmetic on a choice between two constants is done on the constants."""
    choices = [where for name in node.inputs if (where := graph.producer(name, "Where"))]
    if not choices or pointwise_input(graph, node) != choices[0].output:
        return None
    where, dtype = choices[0], graph.dtype(node.output)
    require(graph.is_private(where.output) and dtype in (dtypes.FLOAT, dtypes.INT64))
    branches = []
    for branch in where.inputs[1:]:
        tensors = [known(graph.constant(branch if n == where.output else n)) for n in node.inputs]
        require(all(tensor.size == 1 and tensor.dtype in dtypes.NATIVE for tensor in tensors))
        branches += known(in_numpy(graph.call(node), [t.numpy() for t in tensors], dtype))
    yes, no = map(Tensor.of, branches)
    require_where_keeps_zeros(graph, where.output, *map(graph.constant, where.inputs[1:]))
    require_where_keeps_zeros(graph, node.output, yes, no)
    return Replace(node, by=op.Where(where.inputs[0], yes, no))
