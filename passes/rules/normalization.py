"""Fuses spelt-out normalizations into their standard operators."""

from dataclasses import dataclass

import numpy as np

from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import UnprovedError, known, require
from graphwright.core.shapes.compute import reduced_axes
from graphwright.core.shapes.dims import product
from graphwright.core.shapes.fact import Shape
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, op
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import affine_of
from graphwright.passes.rules.arithmetic import reciprocal_of
from graphwright.passes.rules.expressions import plus_number, squared
from graphwright.passes.rules.matching import (
    LARGE_CONSTANT,
    can_fuse,
    either_way,
    fixed_size,
    other_input,
    uniform_value,
    with_scalar,
)

_MEANS = ("ReduceMean", "GlobalAveragePool")
_STANDARDIZING = ("InstanceNormalization", "LayerNormalization", "Div", "Mul")
_OFFSET_DISTANCE = 3
_MAX_ONES = 1 << 16
_SMALLEST_GROUP = 4


@dataclass(frozen=True)
class _Spread:
    """`sqrt(mean(of ** 2) + epsilon)` along some axes."""

    of: str
    axes: tuple[int, ...]
    epsilon: float
    mean: Node


def _mean_of(graph: GraphView, name: str) -> tuple[Node, tuple[int, ...]]:
    node = known(graph.producer(name, *_MEANS))
    require(bool(node.attributes.get("keepdims", 1)))
    if node.op == "GlobalAveragePool":
        return node, tuple(range(2, graph.rank(name)))
    return node, tuple(sorted(known(reduced_axes(graph.call(node)) or None)))


def _spread(graph: GraphView, name: str, *, inverse: bool) -> _Spread | None:
    """Reads `name` as a spread, or as one over a spread."""
    power = with_scalar(graph, graph.producer(name, "Pow"))
    if power and power[1] == (-0.5 if inverse else 0.5):
        variance = power[0]
    elif inverse:
        return _spread(graph, root, inverse=False) if (root := reciprocal_of(graph, name)) else None
    elif square_root := graph.producer(name, "Sqrt"):
        variance = square_root.inputs[0]
    else:
        return None
    variance, epsilon = plus_number(graph, variance)
    mean, axes = _mean_of(graph, variance)
    require(epsilon >= 0)
    return _Spread(known(squared(graph, mean.inputs[0])), axes, epsilon, mean)


def _normalized(graph: GraphView, node: Node) -> tuple[str, _Spread]:
    """Reads the node as a tensor divided by a spread."""
    for numerator, other in either_way(node):
        if spread := _spread(graph, other, inverse=node.op == "Mul"):
            require(can_fuse(graph, numerator))
            return numerator, spread
    raise UnprovedError("it divides by no spread")


def _centred_and_normalized(graph: GraphView, node: Node) -> tuple[str, _Spread]:
    """Reads the node as `x - mean(x)` divided by its own spread."""
    centred, spread = _normalized(graph, node)
    x = known(_uncentred(graph, centred, spread.axes))
    require(_uncentred(graph, spread.of, spread.axes) == x)
    return x, spread


def _uncentred(graph: GraphView, name: str, axes: tuple[int, ...]) -> str | None:
    """For `x - mean(x)` along those axes: x."""
    difference = graph.producer(name, "Sub")
    if difference is None or not graph.producer(difference.inputs[1], *_MEANS):
        return None
    mean, mean_axes = _mean_of(graph, difference.inputs[1])
    if (mean.inputs[0], mean_axes) != (difference.inputs[0], axes):
        return None
    _require_no_large_offset(graph, mean.inputs[0])
    return mean.inputs[0]


def _require_no_large_offset(graph: GraphView, name: str) -> None:
    """A kernel's running variance can round to 0 where values differ only in their last bits."""
    whole = affine_of(graph, graph.producer(name))
    for _ in range(_OFFSET_DISTANCE):
        if whole is None:
            return
        if np.abs(whole.shift).max() >= LARGE_CONSTANT:
            raise Decline("its input has a large offset, beside which the operator loses digits")
        earlier = affine_of(graph, graph.producer(whole.source))
        whole = earlier.then(whole) if earlier and 1 in (earlier.size, whole.size) else None


def _trailing_shape(graph: GraphView, x: str, axes: tuple[int, ...]) -> Shape:
    if axes != tuple(range(axes[0], graph.rank(x))):
        raise Decline("it normalizes over other axes than the last ones")
    shape = graph.shape(x)[axes[0] :]
    if not all(graph.at_least(size, 1) for size in shape):
        raise Decline("the normalized axes may be empty, which the operator does not allow")
    return shape


def _applied_next(
    graph: GraphView, name: str, op_type: str, shape: Shape
) -> tuple[str, str | None]:
    """If a tensor's only use applies a weight of this shape: that result, and the weight."""
    reader = graph.only_reader(name, op_type)
    for first, weight in either_way(reader) if reader else ():
        if reader and first == name != weight and graph.fact(weight).shape == shape:
            return reader.output, weight
    return name, None


def _ones(graph: GraphView, x: str, shape: Shape) -> Tensor:
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) != len(shape) or not 0 < np.prod(sizes) <= _MAX_ONES:
        raise Decline(
            "the operator needs a scale, and the normalized axes have no small fixed size"
        )
    return Tensor.of(np.ones(sizes), graph.dtype(x))


@rule(
    root=["Div", "Mul"],
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N,4] x, float[4] gain, float[4] bias",
        constants="int64[1] last = {-1}, float two = {2}, float epsilon = {0.00001}",
        before="""mean = ReduceMean(x, last)  d = Sub(x, mean)  square = Pow(d, two)
            variance = ReduceMean(square, last)  v = Add(variance, epsilon)  spread = Sqrt(v)
            n = Div(d, spread)  t = Mul(n, gain)  y = Add(t, bias)""",
        after="y = LayerNormalization<axis = -1, epsilon = 0.00001>(x, gain, bias)",
    ),
)
def fuse_layer_norm(node: Node, graph: GraphView) -> Proposal:
    """`(x - mean) / sqrt(variance + epsilon)` over the last axes is LayerNormalization.

    Both means must be of the same x, along the same axes. The gain and the bias that follow
    go in too.
    """
    x, spread = _centred_and_normalized(graph, node)
    shape = _trailing_shape(graph, x, spread.axes)
    result, gain = _applied_next(graph, node.output, "Mul", shape)
    result, bias = _applied_next(graph, result, "Add", shape)
    fused = op.LayerNormalization(
        x, gain or _ones(graph, x, shape), bias, axis=-len(shape), epsilon=spread.epsilon
    )
    return Replace(result, by=fused, absorbing=[spread.mean])


@rule(
    root="Add",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N,4] x, float[4] bias",
        constants="int64[1] last = {-1}, float epsilon = {0.001}, float[4] gain = {1, 2, 3, 4}",
        before="""mean = ReduceMean(x, last)  d = Sub(x, mean)  square = Mul(d, d)
            variance = ReduceMean(square, last)  v = Add(variance, epsilon)  spread = Sqrt(v)
            r = Reciprocal(spread)  k = Mul(r, gain)  a = Mul(x, k)  m = Mul(mean, k)
            b = Sub(bias, m)  y = Add(a, b)""",
        after="y = LayerNormalization<axis = -1, epsilon = 0.001>(x, gain, bias)",
    ),
)
def fuse_expanded_layer_norm(node: Node, graph: GraphView) -> Proposal:
    """TensorFlow's `x * k + (bias - mean * k)`, with `k = gain / spread`, is LayerNormalization."""
    for first, second in either_way(node):
        scaled, shift = graph.producer(first, "Mul"), graph.producer(second, "Sub")
        if scaled is None or shift is None or not (moved := graph.producer(shift.inputs[1], "Mul")):
            continue
        shared = set(scaled.inputs) & set(moved.inputs)
        require(len(shared) == 1)
        k = shared.pop()
        x = other_input(scaled, k)
        gain, spread = _normalized(graph, known(graph.producer(k, "Mul", "Div")))
        mean, axes = _mean_of(graph, other_input(moved, k))
        require(mean.inputs[0] == x == _uncentred(graph, spread.of, axes) and axes == spread.axes)
        shape = _trailing_shape(graph, x, axes)
        bias = shift.inputs[0]
        require(graph.shape(gain) == shape == graph.shape(bias))
        # With an infinite gain, the two terms give NaN where the operator gives infinity.
        require(bool(np.isfinite(known(graph.constant(gain)).numpy()).all()))
        fused = op.LayerNormalization(x, gain, bias, axis=-len(shape), epsilon=spread.epsilon)
        return Replace(node, by=fused, absorbing=[spread.mean])
    return None


@rule(
    root=["Div", "Mul"],
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N,4] x, float[4] gain",
        constants="int64[1] last = {-1}, float two = {2}, float epsilon = {0.00001}",
        before="""square = Pow(x, two)  mean = ReduceMean(square, last)  v = Add(mean, epsilon)
            root = Sqrt(v)  r = Reciprocal(root)  n = Mul(x, r)  y = Mul(gain, n)""",
        after="y = RMSNormalization<axis = -1, epsilon = 0.00001>(x, gain)",
        opset=23,
    ),
)
def fuse_rms_norm(node: Node, graph: GraphView) -> Proposal:
    """`x / sqrt(mean(x²) + epsilon)` over the last axes is RMSNormalization, with its gain."""
    x, spread = _normalized(graph, node)
    if spread.of != x or _uncentred(graph, x, spread.axes):
        return None
    shape = _trailing_shape(graph, x, spread.axes)
    result, gain = _applied_next(graph, node.output, "Mul", shape)
    fused = op.RMSNormalization(
        x, gain or _ones(graph, x, shape), axis=-len(shape), epsilon=spread.epsilon
    )
    return Replace(result, by=fused, absorbing=[spread.mean])


@rule(
    root=["Div", "Mul"],
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N,1,T] sound, float[2,1,3] w",
        constants="""int64[1] last = {2}, float epsilon = {0.001},
            float[2] ones = {1, 1}, float[2] zeros = {0, 0}""",
        before="""x = Conv<pads = [1, 1]>(sound, w)
            mean = ReduceMean(x, last)  d = Sub(x, mean)  square = Mul(d, d)
            variance = ReduceMean(square, last)  v = Add(variance, epsilon)  spread = Sqrt(v)
            y = Div(d, spread)""",
        after="""x = Conv<pads = [1, 1]>(sound, w)
            y = InstanceNormalization<epsilon = 0.001>(x, ones, zeros)""",
    ),
)
def fuse_instance_norm(node: Node, graph: GraphView) -> Proposal:
    """`(x - mean) / sqrt(variance + epsilon)` within each channel is InstanceNormalization.

    It serves where the normalized axes are dynamic, so that LayerNormalization cannot.
    """
    x, axes, epsilon = _standardized(graph, node)
    shape = graph.shape(x)
    require(len(shape) > 2 and axes == tuple(range(2, len(shape))))
    if all(isinstance(size, int) for size in shape[2:]):
        return None
    if not all(graph.at_least(size, 1) for size in shape[2:]):
        return Decline("the normalized axes may be empty, which crashes ONNX Runtime's kernel")
    ones = _ones(graph, x, shape[1:2])
    zeros = Tensor.of(np.zeros(ones.shape), ones.dtype)
    fused = op.InstanceNormalization(x, ones, zeros, epsilon=epsilon)
    return Replace(node, by=fused, absorbing=[_normalized(graph, node)[1].mean])


@rule(
    root="Reshape",
    priority=Priority.MIDDLE,
    accuracy="approximate",
    off_because="runtimes compute its variance as E[x²] - E[x]², which a large mean ruins",
    example=Example(
        inputs="float[2,4,3] x",
        constants="""int64[3] groups = {0, 2, -1}, int64[3] back = {2, 4, 3},
            float[2] ones = {1, 1}, float[2] zeros = {0, 0},
            float[4] gain = {1, 1, 1, 1}, float[4] bias = {0, 0, 0, 0}""",
        before="""g = Reshape(x, groups)  n = InstanceNormalization(g, ones, zeros)
            y = Reshape(n, back)""",
        after="y = GroupNormalization<num_groups = 2, epsilon = 0.00001>(x, gain, bias)",
        opset=21,
    ),
)
def fuse_group_norm(node: Node, graph: GraphView) -> Proposal:
    """Normalizing each group of channels, between two Reshapes, is GroupNormalization.

    A gain and a bias for each channel that follow are folded into it next.
    """
    last = known(graph.producer(node.inputs[0], *_STANDARDIZING))
    require(last.outputs[0] == node.inputs[0])
    grouped, axes, epsilon = _standardized(graph, last)
    x = known(graph.producer(grouped, *RESHAPING)).inputs[0]
    shape, apart = graph.shape(x), graph.shape(grouped)
    require(len(shape) > 2 and len(apart) > 2 and axes == tuple(range(2, len(apart))))
    require(shape == graph.shape(node.output) and apart[0] == shape[0] and can_fuse(graph, x))
    channels, groups = fixed_size(shape[1]), fixed_size(apart[1])
    require(groups > 0 and channels > 0 and channels % groups == 0)
    if not all(graph.at_least(size, 1) for size in shape):
        return Decline("the tensor may be empty, which GroupNormalization does not allow")
    if graph.at_least(_SMALLEST_GROUP - 1, product(apart[2:])):
        return Decline("a group is so small that the operator's one-pass variance loses digits")
    gain, bias = (Tensor.of(np.full(channels, fill), graph.dtype(x)) for fill in (1, 0))
    fused = op.GroupNormalization(x, gain, bias, num_groups=groups, epsilon=epsilon)
    return Replace(node, by=fused, absorbing=[last])


def _standardized(graph: GraphView, node: Node) -> tuple[str, tuple[int, ...], float]:
    """For a node that gives mean 0 and variance 1, and no more: its tensor, axes and epsilon."""
    if node.op in ("Div", "Mul"):
        x, spread = _centred_and_normalized(graph, node)
        return x, spread.axes, spread.epsilon
    require(uniform_value(graph.constant(node.inputs[1])) == 1)
    require(not node.input(2) or uniform_value(graph.constant(node.inputs[2])) == 0)
    x = node.inputs[0]
    first_axis = 2 if node.op == "InstanceNormalization" else graph.call(node).axis(-1)
    return x, tuple(range(first_axis, graph.rank(x))), node.attributes.get("epsilon", 1e-5)
