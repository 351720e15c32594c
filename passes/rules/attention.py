"""Fuses scaled dot-product attention into the Attention operator, and lets it do its own layout."""

import math
from dataclasses import dataclass, replace
from itertools import permutations

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.fact import Shape
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.heads import HEADS_FIRST, JoinedHeads, unrepeated
from graphwright.passes.rules.masks import (
    LOWEST,
    closed_where_nan,
    has_no_full_row,
    share_nan,
    value_range,
    with_same_meaning,
)
from graphwright.passes.rules.matching import either_way, fixed_size, modest_scaling
from graphwright.passes.rules.reshaping import reshaped_by_constant

_ABSORBING = -1e37
"""Adding a score to a float this low leaves it as it is."""
_MAX_MASKS = 3
_PADS_SHORT_MASKS_FROM = 24
NO_KERNEL_FROM = 25
"""From this opset on, ONNX Runtime spells Attention out."""
_KERNEL_TYPES = (dtypes.FLOAT, dtypes.FLOAT16)


@dataclass(frozen=True)
class _Mask:
    value: Value
    shape: Shape
    lowest: float
    highest: float


@dataclass(frozen=True)
class _Scores:
    """`scale * query @ keys + mask`, where the keys are already transposed."""

    product: Node
    scale: float
    mask: _Mask | None = None
    are_replaced: bool = False
    """Whether a Where replaces some of them, and any NaN among those."""


def unscaled(graph: GraphView, name: str) -> tuple[str, float]:
    factor = 1.0
    while graph.is_private(name) and (scaled := modest_scaling(graph, graph.producer(name))):
        name, factor = scaled[0], factor * scaled[1]
    return name, factor


def _scores(graph: GraphView, name: str, masks_left: int = _MAX_MASKS) -> _Scores | None:
    """Recursion is bounded by `masks_left`."""
    source, scale = unscaled(graph, name)
    node = graph.producer(source, "MatMul", "Add", "Where")
    if node and node.op == "MatMul":
        return _Scores(node, scale)
    if node is None or scale != 1 or not masks_left:
        return None
    if node.op == "Add":
        for inner, other in either_way(node):
            if scores := _scores(graph, inner, masks_left - 1):
                return replace(scores, mask=_added(graph, scores.mask, other))
        return None
    for inner, other in permutations(node.inputs[1:]):
        if scores := _scores(graph, inner, masks_left - 1):
            return replace(scores, mask=_filled(graph, scores.mask, node, other), are_replaced=True)
    return None


def _added(graph: GraphView, earlier: _Mask | None, name: str) -> _Mask:
    lowest, highest = value_range(graph, name)
    if earlier:
        # Two of the lowest floats add up to minus infinity.
        shape = _joint_shape(graph, earlier, name)
        return _Mask(op.Add(earlier.value, name), shape, -math.inf, earlier.highest + highest)
    return _Mask(name, graph.shape(name), 0 if has_no_full_row(graph, name) else lowest, highest)


def _filled(graph: GraphView, earlier: _Mask | None, where: Node, filler: str) -> _Mask:
    """Replacing a score by a huge negative number is adding it, in place of any earlier mask."""
    fill, condition = graph.scalar(filler), where.inputs[0]
    if fill is None or not fill < _ABSORBING or graph.dtype(filler) != dtypes.FLOAT:
        raise Decline("masked scores are replaced by a number that is not low enough to be added")
    earlier = earlier or _Mask(Tensor.of(0, dtypes.FLOAT), (), 0, 0)
    number = Tensor.of(fill, dtypes.FLOAT)
    choices = (number if name == filler else earlier.value for name in where.inputs[1:])
    shape = _joint_shape(graph, earlier, condition)
    return _Mask(op.Where(condition, *choices), shape, min(fill, earlier.lowest), earlier.highest)


def _joint_shape(graph: GraphView, mask: _Mask, name: str) -> Shape:
    return graph.broadcast(mask.shape, graph.shape(name))


def _weights(graph: GraphView, name: str) -> tuple[Node, bool]:
    """The Softmax, and whether its NaNs are then turned to 0, as PyTorch does."""
    guard = graph.producer(name, "Where")
    if guard is None:
        return known(graph.producer(name, "Softmax")), False
    test = known(graph.producer(guard.inputs[0], "IsNaN"))
    require(test.inputs[0] == guard.inputs[2] and graph.scalar(guard.inputs[1]) == 0)
    require(graph.shape(name) == graph.shape(guard.inputs[2]))
    return known(graph.producer(guard.inputs[2], "Softmax")), True


@rule(
    root="MatMul",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[B,2,S,4] q, float[B,2,T,4] k, float[B,2,T,4] v",
        constants="float two = {2}",
        before="""kt = Transpose<perm = [0, 1, 3, 2]>(k)  raw = MatMul(q, kt)
            scores = Div(raw, two)
            weights = Softmax<axis = -1>(scores)  y = MatMul(weights, v)""",
        after="y = Attention<scale = 0.5>(q, k, v)",
        opset=23,
    ),
)
def fuse_attention(node: Node, graph: GraphView) -> Proposal:
    """`softmax(scale * Q·Kᵀ + mask) · V` is Attention.

    The mask is adjusted so that a fully masked row gives what it gave before. The operator adds
    its mask, and so lets through a NaN that a Where would hide. With a Where, it therefore takes
    only self-attention, in which a NaN reaches the result through the values in any case.
    """
    softmax, zeroes_nan = _weights(graph, node.inputs[0])
    scores = known(_scores(graph, softmax.inputs[0]))
    (query, query_scale), (keys, key_scale) = (unscaled(graph, n) for n in scores.product.inputs)
    value, scale = node.inputs[1], scores.scale * query_scale * key_scale
    q, kt, v = map(graph.shape, (query, keys, value))
    rank = len(q)
    require(rank in (3, 4) and len(kt) == len(v) == rank and 1e-30 < scale < 1e30)
    require(graph.call(softmax).axis(-1 if graph.opset >= 13 else 1) == rank - 1)
    if graph.dtype(value) != dtypes.FLOAT:
        return Decline("only in float does ONNX Runtime's Attention round as these nodes do")
    shares_batch = graph.may_demand_equal((q[0], q[0]), (kt[0], v[0]), node)
    if not shares_batch or kt[1:-2] != v[1:-2] or kt[1:-2] not in (q[1:-2], (1,)):
        return Decline("the queries, keys and values are not proved to share their batch and heads")
    if rank == 3:
        _require_checked_batch(graph, query, keys, value)
    if kt[-1] == 1 != v[-2]:
        return Decline("there is one key for many values, so the mask stretches the scores")
    is_checked = rank == 4 or graph.opset < NO_KERNEL_FROM
    are_paired = kt[-1] == v[-2] or (is_checked and graph.may_demand_equal(kt[-1:], v[-2:-1], node))
    if scores.mask and not are_paired and scores.mask.shape[-1:] not in (kt[-1:], (1,)):
        return Decline("the mask may stretch one key over several values")
    mask = _mask(graph, scores, query, keys, zeroes_nan=zeroes_nan)
    hides_nan = scores.are_replaced or zeroes_nan
    if hides_nan and graph.has_operator("Attention") and not share_nan(graph, query, keys, value):
        return Decline("a Where may hide a NaN in the keys, which Attention would let through")
    heads = 1 if rank == 3 else None
    fused = op.Attention(
        query,
        _untransposed(graph, keys),
        value,
        mask,
        scale=scale,
        q_num_heads=heads,
        kv_num_heads=heads,
    )
    return Replace(node, by=fused, absorbing=[softmax, scores.product])


def _require_checked_batch(graph: GraphView, *operands: str) -> None:
    """Spelt out, Attention on three axes reshapes each operand to the batch of the queries."""
    if graph.opset >= NO_KERNEL_FROM and len({graph.shape(name)[0] for name in operands}) > 1:
        raise Decline("the queries, keys and values are not proved to share their batch")


def _untransposed(graph: GraphView, keys: str) -> Value:
    rank = graph.rank(keys)
    swap = [*range(rank - 2), rank - 1, rank - 2]
    above = graph.producer(keys, "Transpose")
    is_swapped = above and list(graph.call(above).permutation()) == swap
    return above.inputs[0] if above and is_swapped else op.Transpose(keys, perm=swap)


def _mask(
    graph: GraphView, scores: _Scores, query: str, keys: str, *, zeroes_nan: bool
) -> Value | None:
    if scores.mask is None:
        return None
    value, shape, lowest = scores.mask.value, scores.mask.shape, scores.mask.lowest
    wanted = graph.shape(scores.product.output)
    # With as many keys as values, the last axis cannot stretch, or the weights would not fit.
    pairs = zip(shape[-2::-1], wanted[-2::-1], strict=False)
    stretches = any(
        not graph.may_demand_equal(graph.broadcast((size,), (full,)), (full,), scores.product)
        for size, full in pairs
    )
    if stretches or not 0 < len(shape) <= len(wanted):
        raise Decline("the mask is not proved to fit the scores without stretching them")
    if zeroes_nan and not scores.mask.highest < -LOWEST:
        value = closed_where_nan(value)
    value = with_same_meaning(value, lowest, zeroes_nan=zeroes_nan)
    # Runtimes broadcast a mask over the batch and the heads only.
    is_checked = graph.opset < _PADS_SHORT_MASKS_FROM
    if shape[-2:] != wanted[-2:] and not (
        is_checked and graph.may_demand_equal(shape[-2:], wanted[-2:], scores.product)
    ):
        lengths = op.Concat(op.Shape(query, start=-2, end=-1), _key_count(graph, keys), axis=0)
        value = op.Expand(value, lengths)
    return op.Unsqueeze(value, axes=[1]) if len(shape) == len(wanted) == 3 else value


def _key_count(graph: GraphView, keys: str) -> Value:
    """Read from before the Transpose, which is about to go."""
    above = graph.producer(keys, "Transpose")
    axis = graph.call(above).permutation()[-1] if above else graph.rank(keys) - 1
    return op.Shape(above.inputs[0] if above else keys, start=axis, end=axis + 1)


def _is_plain(graph: GraphView, attention: Node) -> bool:
    """With a head axis, and with no cache or further outputs."""
    extras = (*attention.inputs[4:], *attention.outputs[1:])
    return not any(extras) and graph.rank(attention.inputs[0]) == 4


@rule(
    root="Attention",
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[1,4,3,2] q, float[1,2,3,2] kv",
        constants="""int64[1] axes = {2}, int64[5] twice = {1, 2, 2, 3, 2},
            int64[4] all = {1, 4, 3, 2}""",
        before="""a = Unsqueeze(kv, axes)  b = Expand(a, twice)  c = Reshape(b, all)
            y = Attention(q, c, c)""",
        after="y = Attention(q, kv, kv)",
        opset=23,
    ),
)
def share_attention_heads(node: Node, graph: GraphView) -> Proposal:
    """In grouped attention, keys and values need not be repeated for each query head."""
    require(_is_plain(graph, node))
    keys, values = (unrepeated(graph, name) for name in node.inputs[1:3])
    require(graph.shape(keys)[1] == graph.shape(values)[1])
    grouped = rebuilt(node, node.inputs[0], keys, values, *node.inputs[3:], kv_num_heads=None)
    return Replace(node, by=grouped)


@rule(
    root="Attention",
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[B,S,8] x",
        constants="int64[4] heads = {0, 0, 2, 4}, int64[3] flat = {0, 0, 8}",
        before="""r = Reshape(x, heads)  q = Transpose<perm = [0, 2, 1, 3]>(r)
            a = Attention(q, q, q)  t = Transpose<perm = [0, 2, 1, 3]>(a)  y = Reshape(t, flat)""",
        after="y = Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x)",
        opset=23,
    ),
)
def let_attention_split_heads(node: Node, graph: GraphView) -> Proposal:
    """Attention can cut `[batch, length, width]` into heads itself, and join them again.

    So can a RotaryEmbedding before it. A cache keeps its head axis.
    """
    require(not any((*node.inputs[6:], *node.outputs[3:])) and graph.rank(node.inputs[0]) == 4)
    back = known(graph.only_reader(node.output, "Transpose"))
    require(graph.call(back).permutation() == HEADS_FIRST)
    if graph.opset >= NO_KERNEL_FROM or graph.dtype(node.output) not in _KERNEL_TYPES:
        _require_safe_reshapes(graph, node)
    operands = list(map(JoinedHeads(graph).of, node.inputs[:3]))
    query_heads, key_heads = (fixed_size(graph.shape(name)[1]) for name in node.inputs[:2])
    require(query_heads > 0 and key_heads > 0)
    fused = rebuilt(
        node, *operands, *node.inputs[3:], q_num_heads=query_heads, kv_num_heads=key_heads
    )
    apart = graph.shape(back.output)
    joined = (*apart[:2], apart[2] * apart[3])
    last = graph.only_reader(back.output, *RESHAPING) or back
    result = known(reshaped_by_constant(graph, fused, joined, graph.shape(last.output)))
    caches = {
        name: new for name, new in zip(node.outputs[1:], fused.outputs[1:], strict=True) if name
    }
    return Replace([last, *caches], by=[result, *caches.values()], only_if_smaller=True)


def _require_safe_reshapes(graph: GraphView, attention: Node) -> None:
    """Spelt out, Attention cuts out the heads by Reshapes to a size of -1, and checks nothing."""
    require(_is_plain(graph, attention))
    q, k, v = map(graph.shape, attention.inputs[:3])
    require(q[0] == k[0] == v[0] and k[2] == v[2])
    if not all(graph.at_least(size, 1) for size in (*q, *k, *v)):
        raise Decline("ONNX Runtime has no kernel here, and would refuse an empty tensor")
