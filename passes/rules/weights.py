"""Folds constant scales and shifts into the weights of the layer beside them."""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, New, Proposal, Replace, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import (
    AFFINE_OPS,
    SMALL_TERM,
    Affine,
    affine_of,
    optional_bias,
    require_no_cancellation,
    scaled_weight,
    small_constant,
    stored,
)
from graphwright.passes.rules.matching import with_constant

_BY_CHANNEL = ("BatchNormalization", "InstanceNormalization", "GroupNormalization")
_BY_LAST_AXIS = ("LayerNormalization", "RMSNormalization")
_PER_CHANNEL_GROUP_NORM = 21
_GATES = frozenset({"Erf", "Sqrt", "Tanh"})
_ARITHMETIC = frozenset({"Add", "Cast", "Div", "Mul", "Reciprocal"})
_PATTERN_DEPTH = 4
_DELICATE = "the shift is so large or so small that the order of rounding may matter"


def _layer_before(graph: GraphView, node: Node, *ops: str) -> tuple[Node, Affine]:
    """The layer that the node scales or shifts. Its result must have no other use."""
    layer = next(filter(None, (graph.producer(name, *ops) for name in node.inputs[:2])), None)
    affine = known(affine_of(graph, node) if layer else None)
    layer = known(graph.producer(affine.source, *ops))
    require(len(layer.outputs) == 1)
    require(layer.op == "Add" or graph.constant(layer.inputs[1]) is not None)
    graph.require_private(affine.source)
    if affine.has_delicate_shift:
        raise Decline(_DELICATE)
    require_no_cancellation(graph, node.output, affine.largest_term)
    return layer, affine


def _scaled_bias(graph: GraphView, node: Node, layer: Node, scale: Array) -> Array:
    """The layer's own bias, once `node` has scaled it."""
    bias: Array = optional_bias(graph, layer.input(2)) * layer.attributes.get("beta", 1) * scale
    require_no_cancellation(graph, node.output, bias)
    return bias


@rule(
    root=AFFINE_OPS,
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N,1,4] x",
        constants="""float[2,1,1] w = {1, 2}, float[2] gain = {2, 3}, float[2] bias = {1, 1},
            float[2] mean = {0, 1}, float[2] variance = {1, 1},
            float[2,1,1] folded = {2, 6}, float[2] shift = {1, -2}""",
        before="""c = Conv(x, w)
            y = BatchNormalization<epsilon = 0.0>(c, gain, bias, mean, variance)""",
        after="y = Conv(x, folded, shift)",
    ),
)
def fold_into_conv(node: Node, graph: GraphView) -> Proposal:
    """BatchNorm, a scale or a bias after a convolution goes into its weights.

    Each output channel is linear in its own filter, so scaling the channel is scaling the
    filter. The constant must vary along the channel axis only. A ConvTranspose keeps its output
    channels on the second axis of its weight, a group at a time.
    """
    conv, affine = _layer_before(graph, node, "Conv", "ConvTranspose")
    weight, groups = known(graph.constant(conv.inputs[1])), conv.attributes.get("group", 1)
    channels = weight.shape[0] if conv.op == "Conv" else weight.shape[1] * groups
    scale, shift = affine.along(1, weight.rank, channels)
    spatial = (1,) * (weight.rank - 2)
    if conv.op == "Conv":
        factor = scale.reshape(channels, 1, *spatial)
    else:
        by_input = np.repeat(scale.reshape(groups, -1), weight.shape[0] // groups, axis=0)
        factor = by_input.reshape(*weight.shape[:2], *spatial)
    bias = _scaled_bias(graph, node, conv, scale) + shift
    filters = scaled_weight(graph, conv.inputs[1], factor)
    addend = stored(bias, weight.dtype) if np.any(bias) else None
    return Replace(node, by=rebuilt(conv, conv.inputs[0], filters, addend))


@rule(
    root=AFFINE_OPS,
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N,2] x",
        constants="""float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 1}, float[2] gain = {2, 3},
            float[2,2] folded = {2, 6, 6, 12}""",
        before="t = Gemm(x, w, b)  y = Mul(t, gain)",
        after="y = Gemm(x, folded, gain)",
    ),
)
def fold_into_gemm(node: Node, graph: GraphView) -> Proposal:
    """BatchNorm, a scale or a bias after a Gemm goes into its weight's columns and its bias."""
    gemm, affine = _layer_before(graph, node, "Gemm")
    weight, is_turned = known(graph.constant(gemm.inputs[1])), gemm.attributes.get("transB", 0)
    scale, shift = affine.along(1, 2, weight.shape[0 if is_turned else 1])
    bias = _scaled_bias(graph, node, gemm, scale) + shift
    matrix = scaled_weight(graph, gemm.inputs[1], scale[:, None] if is_turned else scale)
    addend = stored(bias, weight.dtype) if gemm.input(2) or affine.shifts else None
    return Replace(node, by=rebuilt(gemm, gemm.inputs[0], matrix, addend, beta=None))


@rule(
    root=AFFINE_OPS,
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[B,S,2] x",
        constants="""float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 1}, float[2] gain = {2, 3},
            float[2,2] folded = {2, 6, 6, 12}""",
        before="m = MatMul(x, w)  t = Add(m, b)  y = Mul(t, gain)",
        after="m = MatMul(x, folded)  y = Add(m, gain)",
    ),
)
def fold_into_matmul(node: Node, graph: GraphView) -> Proposal:
    """A scale after a MatMul, or after a MatMul and its bias, goes into the weight's columns."""
    if node.op == "Add" or not any(_is_linear(graph, name) for name in node.inputs[:2]):
        return None
    product, affine = _layer_before(graph, node, "MatMul", "Add")
    if product.op == "Add":
        product, bias = _layer_before(graph, product, "MatMul")
        affine = bias.then(affine)
        require_no_cancellation(graph, node.output, affine.largest_term)
    weight = known(graph.constant(product.inputs[1]))
    require(weight.rank == 2 and affine.scales)
    require(graph.shape(product.output) == graph.shape(node.output))
    rank = graph.rank(node.output)
    scale, shift = affine.along(rank - 1, rank, weight.shape[1])
    result = op.MatMul(product.inputs[0], scaled_weight(graph, product.inputs[1], scale))
    if affine.shifts:
        result = op.Add(result, stored(shift, weight.dtype))
    return Replace(node, by=result, only_if_smaller=True)


def _is_linear(graph: GraphView, name: str) -> bool:
    """Whether it is a product with a constant weight, with or without a bias."""
    if added := graph.producer(name, "Add"):
        name = (with_constant(graph, added) or ("",))[0]
    product = graph.producer(name, "MatMul")
    return bool(product and graph.constant(product.inputs[1]))


@rule(
    root=AFFINE_OPS,
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N,2] x",
        constants="float[2] gain = {1, 2}, float[2] bias = {3, 4}",
        before="t = LayerNormalization(x, gain)  y = Add(t, bias)",
        after="y = LayerNormalization(x, gain, bias)",
    ),
)
def fold_into_normalization(node: Node, graph: GraphView) -> Proposal:
    """A scale or a bias after a normalization joins the ones that it applies anyway."""
    norm, affine = _layer_before(graph, node, *_BY_CHANNEL, *_BY_LAST_AXIS)
    gain, rank = known(small_constant(graph, norm.inputs[1])), graph.rank(norm.inputs[0])
    is_by_group = norm.op == "GroupNormalization" and graph.opset < _PER_CHANNEL_GROUP_NORM
    lacks_a_bias = norm.op == "RMSNormalization" and affine.shifts
    if is_by_group or lacks_a_bias or norm.attributes.get("training_mode"):
        return None
    # Of one element the result is all rounding error, magnified by 1/sqrt(epsilon).
    if norm.op == "InstanceNormalization":
        require(any(graph.at_least(size, 2) for size in graph.shape(norm.inputs[0])[2:]))
    axis = 1 if norm.op in _BY_CHANNEL else rank - 1
    require(gain.ndim == 1 and graph.shape(norm.inputs[0])[axis : axis + 1] == gain.shape)
    scale, shift = affine.along(axis, rank, gain.size)
    dtype = graph.dtype(norm.inputs[1])
    bias = _scaled_bias(graph, node, norm, scale) + shift
    addend = stored(bias, dtype) if norm.input(2) or affine.shifts else None
    data, _, *others = norm.inputs
    return Replace(node, by=rebuilt(norm, data, stored(gain * scale, dtype), addend, *others[1:]))


@rule(
    root=["Conv", "Gemm", "MatMul"],
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="float[N,2,4] x",
        constants="float[2,1] gain = {2, 3}, float[1,2,1] w = {1, 2}, float[1,2,1] folded = {2, 6}",
        before="t = Mul(x, gain)  y = Conv(t, w)",
        after="y = Conv(x, folded)",
    ),
)
def fold_into_next_layer(node: Node, graph: GraphView) -> Proposal:
    """A scale before a Conv, Gemm or MatMul goes into the weights that read each channel.

    A shift goes into the bias, unless the convolution pads: its zeros were not shifted. The end
    of a spelt-out GELU or normalization stays, because runtimes fuse those as they load.
    """
    before = graph.producer(node.inputs[0], *AFFINE_OPS)
    weight = graph.constant(node.inputs[1])
    if before is None or weight is None or not graph.is_private(node.inputs[0]):
        return None
    affine = known(affine_of(graph, before))
    if graph.shape(affine.source) != graph.shape(before.output) or _ends_a_pattern(graph, before):
        return None
    if weight.dtype != dtypes.FLOAT:
        return None
    if affine.has_delicate_shift:
        return Decline(_DELICATE)
    require_no_cancellation(graph, node.output, affine.largest_term, SMALL_TERM)
    build = _conv_after if node.op == "Conv" else _product_after
    return Replace(node, by=build(graph, node, affine, weight))


def _conv_after(graph: GraphView, conv: Node, affine: Affine, weight: Tensor) -> New:
    groups, (filters, depth, *kernel) = conv.attributes.get("group", 1), weight.shape

    def for_each_filter(by_channel: Array) -> Array:
        rows = np.repeat(by_channel.reshape(groups, depth), filters // groups, axis=0)
        return rows.reshape(filters, depth, *[1] * len(kernel))

    scale, shift = map(for_each_filter, affine.along(1, weight.rank, depth * groups))
    bias: Tensor | str = conv.input(2)
    if affine.shifts:
        pads_itself = conv.attributes.get("auto_pad", "").startswith("SAME") and max(kernel) > 1
        if pads_itself or any(conv.attributes.get("pads", ())):
            raise Decline("the convolution pads with zeros, which were not shifted")
        moved = (weight.numpy() * shift).reshape(filters, -1)
        require_no_cancellation(graph, conv.output, np.abs(moved).sum(axis=1), SMALL_TERM)
        bias = stored(optional_bias(graph, conv.input(2)) + moved.sum(axis=1), weight.dtype)
    return rebuilt(conv, affine.source, scaled_weight(graph, conv.inputs[1], scale), bias)


def _product_after(graph: GraphView, node: Node, affine: Affine, weight: Tensor) -> New:
    is_turned, rank = node.attributes.get("transB", 0), graph.rank(affine.source)
    require(weight.rank == 2 and not affine.shifts and not node.attributes.get("transA"))
    scale, _ = affine.along(rank - 1, rank, weight.shape[1 if is_turned else 0])
    matrix = scaled_weight(graph, node.inputs[1], scale if is_turned else scale[:, None])
    return rebuilt(node, affine.source, matrix, *node.inputs[2:])


def _ends_a_pattern(graph: GraphView, node: Node) -> bool:
    """Whether an Erf, a Tanh or a square root lies just above, through arithmetic alone."""
    frontier = [node]
    for _ in range(_PATTERN_DEPTH):
        above = [p for below in frontier for name in below.inputs if (p := graph.producer(name))]
        if any(producer.op in _GATES for producer in above):
            return True
        frontier = [producer for producer in above if producer.op in _ARITHMETIC]
    return False
