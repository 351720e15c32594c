"""Makes a decoder's step shorter in ONNX Runtime, for targets that run the same forms.

Each rule here was measured against the alternatives on the CPU provider. GroupQueryAttention is
not among them: it is no faster, and refuses a batch that adds several tokens to a cache.
"""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import (
    Decline,
    New,
    Proposal,
    Replace,
    Value,
    op,
    rebuilt,
    standing_for,
)
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.attention import NO_KERNEL_FROM, unscaled
from graphwright.passes.rules.heads import ReorderedHeads, unrepeated, with_rows_of
from graphwright.passes.rules.matching import fixed_size, scalar_like

_RUNTIME = "onnxruntime"
_SKIP_NORM = "com.microsoft::SkipSimplifiedLayerNormalization"
_SWAPPED = (0, 1, 3, 2)
_STATISTICS = (1, 2)
"""The outputs of that operator which only training needs."""


def _require_kernel(graph: GraphView, attention: Node) -> None:
    """Devices that list Attention seldom take its cache. A causal mask depends on the lengths."""
    require(graph.has_complete_runtime)
    require(graph.opset < NO_KERNEL_FROM and graph.dtype(attention.output) == dtypes.FLOAT)
    require(not attention.attributes.get("is_causal") and not any(attention.inputs[6:]))


@rule(
    root="Attention",
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="""float[1,2,3,4] q, float[1,2,3,4] k, float[1,2,3,4] v,
            float[1,2,P,4] past_k, float[1,2,P,4] past_v""",
        before="""keys = Concat<axis = 2>(past_k, k)  values = Concat<axis = 2>(past_v, v)
            y = Attention(q, keys, values)""",
        after='y, keys, values = Attention(q, k, v, "", past_k, past_v)',
        outputs="y, keys, values",
        opset=23,
        preset=_RUNTIME,
    ),
)
def let_attention_extend_cache(node: Node, graph: GraphView) -> Proposal:
    """Attention can append the new keys and values to a cache itself.

    It then reads each head just after copying it, and the new ones need no head axis.
    """
    _require_kernel(graph, node)
    require(not any((*node.inputs[4:], *node.outputs[1:])) and graph.rank(node.output) == 4)
    keys, values = _extended_cache(graph, node.inputs[1], node.inputs[2], at=node)
    (past_keys, new_keys), (past_values, new_values) = keys.inputs, values.inputs
    inputs = (node.inputs[0], new_keys, new_values, node.input(3), past_keys, past_values)
    fused = New(node.op, inputs, node.attributes, output_count=3)
    # The mask may be sized by the whole cache, which will exist only after the attention.
    measures = [(s, join) for join in (keys, values) for s in graph.readers(join.output, "Shape")]
    return Replace(
        [node, keys, values, *(shape for shape, _ in measures)],
        by=[*fused.outputs, *(_measured_in_parts(*measure) for measure in measures)],
        rounds=[node.output],
    )


def _measured_in_parts(shape: Node, join: Node) -> Value:
    """What a Shape gives for an extended cache, from the shapes of its two parts."""
    past, new = (rebuilt(shape, name) for name in join.inputs)
    is_length = [0, 0, 1, 0][shape.attributes.get("start") : shape.attributes.get("end")]
    return op.Add(new, op.Mul(past, Tensor.of(is_length, dtypes.INT64)))


def _extended_cache(graph: GraphView, keys: str, values: str, at: Node) -> tuple[Node, Node]:
    """The Concats that put new keys and values after those of a cache."""
    require(keys != values)
    joins = known(graph.producer(keys, "Concat")), known(graph.producer(values, "Concat"))
    require(all(len(join.inputs) == 2 and graph.call(join).axis(0) == 2 for join in joins))
    if graph.shape(joins[0].inputs[1])[2] != graph.shape(joins[1].inputs[1])[2]:
        raise Decline("there are not proved to be as many new keys as new values")
    for join in joins:
        # ONNX Runtime's Concat ignores the shape of an empty cache, and these kernels do not.
        past, new = (graph.shape(name) for name in join.inputs)
        if not graph.may_demand_equal((*past[:2], past[3]), (*new[:2], new[3]), at):
            raise Decline("an empty cache is not proved to have the batch of the new tokens")
    return joins


@rule(
    root="Attention",
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="""float[1,3,1] x, float[1,3,2] k, float[1,3,2] v,
            float[1,2,5,1] past_k, float[1,2,5,1] past_v""",
        constants="""float[1,4] wq = {1, 2, 3, 4}, float[4,1] wo = {5, 6, 7, 8},
            float[1,4] wq2 = {1, 3, 2, 4}, float[4,1] wo2 = {5, 7, 6, 8},
            int64[3] longer = {0, -1, 2}, int64[3] wider = {0, -1, 4}""",
        before="""q = MatMul(x, wq)
            a, ks, vs = Attention<q_num_heads = 4, kv_num_heads = 2>(q, k, v, "", past_k, past_v)
            y = MatMul(a, wo)""",
        after="""q = MatMul(x, wq2)  r = Reshape(q, longer)
            a, ks, vs = Attention<q_num_heads = 2, kv_num_heads = 2>(r, k, v, "", past_k, past_v)
            b = Reshape(a, wider)  y = MatMul(b, wo2)""",
        outputs="y, ks, vs",
        opset=23,
        preset=_RUNTIME,
    ),
)
def stack_query_groups(node: Node, graph: GraphView) -> Proposal:
    """Query heads that share their keys are further rows of one head, so the cache is read once.

    With the heads in the right order, stacking them is a Reshape, which copies nothing. The
    weights before and after the attention take that order. Each row of the mask is repeated.
    """
    _require_kernel(graph, node)
    query, mask = node.inputs[0], node.input(3)
    require(bool(node.input(4)) and not any(node.outputs[3:]) and graph.rank(query) == 3)
    heads, shared = node.attributes["q_num_heads"], node.attributes["kv_num_heads"]
    require(heads > shared and heads % shared == 0)
    group = heads // shared
    size, value_size = (fixed_size(graph.shape(n)[2]) // heads for n in (query, node.output))
    if mask and not graph.may_demand_equal(graph.shape(mask)[-2:-1], graph.shape(query)[1:2], node):
        return Decline("the mask is not proved to have a row for each query")
    rows = _repeated_rows(graph, mask, group) if mask else None
    stacking = ReorderedHeads(graph, size)
    order = np.arange(heads).reshape(shared, group).T.ravel().tolist()
    is_in_order = shared == 1
    queries = query if is_in_order else stacking.of(query, order)
    stacked = standing_for(node, op.Reshape(queries, shape=[0, -1, shared * size]))
    fused = rebuilt(node, stacked, *node.inputs[1:3], rows, *node.inputs[4:], q_num_heads=shared)
    fused = standing_for(node, fused)
    result = standing_for(node, op.Reshape(fused, shape=[0, -1, heads * value_size]))
    last = node if is_in_order else graph.only_reader(node.output, "MatMul")
    if not is_in_order:
        weight = graph.constant(last.inputs[1]) if last else None
        if weight is None or weight.rank != 2:
            return Decline("the result does not go to a stored weight that could take its order")
        result = op.MatMul(result, with_rows_of(weight, order, value_size))
        result = standing_for(known(last), result)
    values: dict[str, Value] = {
        **stacking.siblings,
        **dict(zip(node.outputs[1:], fused.outputs[1:], strict=True)),
        known(last).output: result,
    }
    return Replace(
        list(values),
        by=list(values.values()),
        absorbing=[node, *stacking.absorbed],
        rounds=[known(last).output],
    )


def _repeated_rows(graph: GraphView, mask: str, times: int) -> Value:
    """An attention mask with each query's row so many times over."""
    if graph.shape(mask)[-3:-2] not in ((), (1,)):
        raise Decline("the mask differs from head to head")
    zero, one, count = (Tensor.of(number, dtypes.INT64) for number in (0, 1, times))
    rows = op.Gather(op.Shape(mask), Tensor.of(graph.rank(mask) - 2, dtypes.INT64))
    return op.Gather(mask, op.Div(op.Range(zero, op.Mul(rows, count), one), count), axis=-2)


@rule(
    root="MatMul",
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="float[1,4,3,5] weights, float[1,2,5,2] v",
        constants="""int64[1] axes = {2}, int64[5] twice = {1, 2, 2, 5, 2},
            int64[4] all = {1, 4, 5, 2}, int64[4] two = {0, 2, -1, 0},
            int64[4] four = {0, 4, -1, 0}""",
        before="""a = Unsqueeze(v, axes)  b = Expand(a, twice)  c = Reshape(b, all)
            y = MatMul(weights, c)""",
        after="stacked = Reshape(weights, two)  p = MatMul(stacked, v)  y = Reshape(p, four)",
        preset=_RUNTIME,
    ),
)
def multiply_by_shared_heads(node: Node, graph: GraphView) -> Proposal:
    """Heads that are multiplied by copies of one matrix are stacked, and multiplied by it once.

    Grouped attention that stays spelt out then no longer copies its cache for each query head.
    """
    require(graph.has_complete_runtime)
    left, (right, factor) = node.inputs[0], unscaled(graph, node.inputs[1])
    turn = graph.producer(right, "Transpose")
    require(turn is None or graph.call(turn).permutation() == _SWAPPED)
    repeated, further = unscaled(graph, turn.inputs[0] if turn else right)
    source = unrepeated(graph, repeated)
    heads, shared = (fixed_size(graph.shape(name)[1]) for name in (repeated, source))
    require(graph.rank(left) == 4 and graph.shape(left)[1] == heads > shared > 0)
    stacked = op.Reshape(left, shape=[0, shared, -1, 0])
    if factor * further != 1:
        stacked = op.Mul(stacked, scalar_like(graph, left, factor * further))
    product = op.MatMul(stacked, op.Transpose(source, perm=_SWAPPED) if turn else source)
    merged = known(graph.producer(repeated))
    return Replace(node, by=op.Reshape(product, shape=[0, heads, -1, 0]), absorbing=[merged])


@rule(
    root="RMSNormalization",
    priority=Priority.FINAL,
    accuracy="rounding",
    example=Example(
        inputs="float[2,3,4] x, float[2,3,4] skip, float[2,1,P,4] past, float[2,1,3,4] k",
        constants="float[4] gain = {1, 2, 3, 4}",
        before="""keys = Concat<axis = 2>(past, k)
            s = Add(x, skip)  y = RMSNormalization(s, gain)""",
        after="""keys = Concat<axis = 2>(past, k)
            y,,,s = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>(x, skip, gain)""",
        outputs="y, s, keys",
        opset=23,
        preset=_RUNTIME,
    ),
)
def fuse_skip_rms_norm(node: Node, graph: GraphView) -> Proposal:
    """A residual Add and the RMSNormalization after it are one operator of ONNX Runtime's.

    It is faster for one token and slower for many, so only a model with a cache gets it. That
    runtime makes the like fusion for LayerNormalization itself, as it loads a model.
    """
    require(graph.target_lists(_SKIP_NORM) and _has_cache(graph))
    total, gain = node.inputs
    add = known(graph.producer(total, "Add"))
    require(graph.rank(total) == 3 and graph.call(node).axis(-1) == 2)
    require(graph.shape(gain) == (fixed_size(graph.shape(total)[2]),))
    require(graph.dtype(total) == graph.dtype(gain) == dtypes.FLOAT)
    require(node.attributes.get("stash_type", dtypes.FLOAT) == dtypes.FLOAT)
    # Equal names will not do: for some unequal sizes the kernel gives a result, of the wrong shape.
    if graph.shape(add.inputs[0]) != graph.shape(add.inputs[1]):
        return Decline("the Add may broadcast, which the fused operator does not")
    settings = {"epsilon": node.attributes.get("epsilon", 1e-5)}
    fused = New(_SKIP_NORM, (*add.inputs, gain), settings, output_count=4, left_out=_STATISTICS)
    return Replace([node, add], by=[fused.outputs[0], fused.outputs[3]], rounds=[node.output])


def _has_cache(graph: GraphView) -> bool:
    """Whether an input of the model has a head axis, and is extended."""
    inputs = (name for name in graph.model_inputs() if graph.fact(name).rank == 4)
    return any(graph.readers(name, "Attention", "Concat") for name in inputs)
