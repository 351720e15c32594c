"""Spells out Attention and RotaryEmbedding, for devices that lack them."""

import math

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import default_attributes
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.fact import Shape
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Value, op
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.heads import HEADS_FIRST
from graphwright.passes.rules.masks import LOWEST, has_no_full_row, value_range
from graphwright.passes.rules.matching import scalar_like
from graphwright.passes.rules.reshaping import sliced

_SPELT_OUT = {"scale", "q_num_heads", "kv_num_heads", "is_causal", "softcap"}
_LOWEST_IS_A_NUMBER_FROM = 25
"""Before this opset, runtimes treat the lowest float in a mask like minus infinity."""


def _fixed(size: Dim) -> int:
    return known(size if isinstance(size, int) and size > 0 else None)


def _with_heads(graph: GraphView, name: str, heads: int | None) -> tuple[Value, Shape]:
    """As `[batch, heads, length, size]`."""
    shape = graph.shape(name)
    if len(shape) == 4:
        return name, shape
    count = _fixed(heads or 0)
    size = _fixed(shape[2]) // count
    apart = op.Reshape(name, shape=[0, 0, count, size])
    return op.Transpose(apart, perm=HEADS_FIRST), (shape[0], count, shape[1], size)


def _joined(value: Value, width: Dim) -> Value:
    return op.Reshape(op.Transpose(value, perm=HEADS_FIRST), shape=[0, 0, _fixed(width)])


def spell_out_attention(node: Node, graph: GraphView) -> Value:
    settings, defaults = node.attributes, default_attributes(node.op, graph.opset)
    others = [key for key in settings.keys() - _SPELT_OUT if settings[key] != defaults.get(key)]
    if others or any(node.inputs[4:]) or graph.dtype(node.output) != dtypes.FLOAT:
        raise Decline("only float attention without a cache or a window is spelt out")
    query, (_, heads, rows, size) = _with_heads(graph, node.inputs[0], settings.get("q_num_heads"))
    keys, (_, groups, columns, _) = _with_heads(graph, node.inputs[1], settings.get("kv_num_heads"))
    values, _ = _with_heads(graph, node.inputs[2], settings.get("kv_num_heads"))
    if groups not in (heads, 1):
        if not 0 < _fixed(groups) <= _fixed(heads):
            raise Decline("there are more heads of keys than of queries, or none")
        group_of_head = np.arange(_fixed(heads)) // (_fixed(heads) // _fixed(groups))
        keys, values = (op.Gather(part, group_of_head, axis=1) for part in (keys, values))
    scale = settings.get("scale") or 1 / math.sqrt(_fixed(size))
    scores = op.MatMul(query, op.Transpose(keys, perm=[0, 1, 3, 2]))
    scores = op.Mul(scores, scalar_like(graph, node.output, scale))
    if cap := settings.get("softcap"):
        limit = scalar_like(graph, node.output, cap)
        scores = op.Mul(op.Tanh(op.Div(scores, limit)), limit)
    mask, may_hide_a_row = _mask(graph, node, rows, columns)
    weights = op.Softmax(scores if mask is None else op.Add(scores, mask), axis=-1)
    if may_hide_a_row:
        floor = LOWEST if graph.opset < _LOWEST_IS_A_NUMBER_FROM else -math.inf
        top = op.ReduceMax(mask, axes=[-1])
        hidden = op.LessOrEqual(top, scalar_like(graph, node.output, floor))
        weights = op.Where(hidden, scalar_like(graph, node.output, 0), weights)
    result = op.MatMul(weights, values)
    return result if graph.rank(node.output) == 4 else _joined(result, graph.shape(node.output)[2])


def _mask(graph: GraphView, node: Node, rows: Dim, columns: Dim) -> tuple[Value | None, bool]:
    """What to add to the scores, and whether it may hide a whole row."""
    given = node.input(3)
    mask: Value | None = given or None
    may_hide_a_row = False
    if given:
        require(graph.may_demand_equal(graph.shape(given)[-1:], (columns,), node))
        if graph.dtype(given) == dtypes.BOOL:
            mask = op.Where(given, *(scalar_like(graph, node.output, v) for v in (0, -math.inf)))
            may_hide_a_row = True
        else:
            reaches_lowest = value_range(graph, given)[0] <= LOWEST
            may_hide_a_row = reaches_lowest and not has_no_full_row(graph, given)
    if node.attributes.get("is_causal"):
        if not (isinstance(rows, int) and isinstance(columns, int)):
            raise Decline("a causal mask is spelt out only for fixed lengths; set them with --dim")
        graph.budget.require_room(4 * rows * columns)
        causal = Tensor.of(np.triu(np.full((rows, columns), -np.inf, np.float32), 1))
        return (causal, False) if mask is None else (op.Add(mask, causal), True)
    return mask, may_hide_a_row


def spell_out_rotary(node: Node, graph: GraphView) -> Value:
    if node.attributes.get("interleaved"):
        raise Decline("only the form that rotates halves is spelt out")
    x, shape = _with_heads(graph, node.inputs[0], node.attributes.get("num_heads"))
    size = _fixed(shape[3])
    half = (node.attributes.get("rotary_embedding_dim") or size) // 2
    require(all(graph.shape(name)[-1] == half for name in node.inputs[1:3]))
    tables = (
        op.Gather(name, node.inputs[3]) if node.input(3) else name for name in node.inputs[1:3]
    )
    cos, sin = (op.Unsqueeze(table, axes=[1]) for table in tables)
    first, second = sliced(x, [0], [half], [3]), sliced(x, [half], [2 * half], [3])
    parts = [
        op.Sub(op.Mul(first, cos), op.Mul(second, sin)),
        op.Add(op.Mul(second, cos), op.Mul(first, sin)),
    ]
    if 2 * half < size:
        parts.append(sliced(x, [2 * half], [size], [3]))
    result = op.Concat(*parts, axis=3)
    return result if graph.rank(node.output) == 4 else _joined(result, graph.shape(node.output)[2])
