"""Shapes and types of ONNX Runtime's own operators, which its optimizers and quantizers write.

Most are a standard operator with more inputs, and take that operator's shape function.
"""

from collections.abc import Iterable
from dataclasses import replace

from onnx import TensorProto

from graphwright.core import dtypes
from graphwright.core.operators import contrib
from graphwright.core.shapes.call import (
    SHAPE_FUNCTIONS,
    Call,
    Inferred,
    PartialShape,
    known,
    normalize_axis,
    require,
    shape_of,
)
from graphwright.core.shapes.compute import extended
from graphwright.core.shapes.dims import Dim, at_least, floor_divide
from graphwright.core.shapes.fact import Fact, Shape

_TYPED_BY_INPUT = {
    **dict.fromkeys(contrib("DequantizeLinear QLinearConcat QLinearWhere"), 1),
    **dict.fromkeys(contrib("EmbedLayerNormalization GatherBlockQuantized QAttention"), 2),
    **dict.fromkeys(contrib("MatMulIntegerToFloat QuantizeLinear"), 2),
    **dict.fromkeys(contrib("QLinearConv"), 7),
    **dict.fromkeys(contrib("QEmbedLayerNormalization QGemm"), 8),
}
"""The others' results have the type of their first input."""


def output_type(call: Call, index: int) -> int:
    op = call.node.op_type
    if op.endswith("EmbedLayerNormalization") and index == 1:
        return dtypes.INT32
    if op.startswith("Skip") and index in (1, 2):
        return dtypes.FLOAT
    if op == "GroupQueryAttention" and index in (1, 2) and call.node.input(index + 2):
        return call.fact(index + 2).dtype  # The cache may be quantized.
    if op == "QGemm" and not call.node.input(7):
        return dtypes.FLOAT
    return call.fact(_TYPED_BY_INPUT.get(call.node.op, 0)).dtype


def _like(op: str, call: Call, operands: Iterable[Fact]) -> PartialShape:
    """What a standard operator with this node's attributes gives for these operands."""
    facts = {str(index): fact for index, fact in enumerate(operands)}
    node = replace(call.node, op=op, inputs=tuple(facts), outputs=("result",))
    found = known(SHAPE_FUNCTIONS[op](replace(call, node=node, facts=facts, is_sure_to_run=False)))
    return found[0] if isinstance(found, list) else found


def _on(op: str, call: Call, *indices: int) -> PartialShape:
    return _like(op, call, map(call.fact, indices))


@shape_of(
    *contrib("BiasGelu DequantizeLinear FastGelu Gelu QuantizeLinear QuickGelu RotaryEmbedding"),
    *contrib("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax"),
    "SimplifiedLayerNormalization",
)
def _same_as_input(call: Call) -> Inferred:
    return call.shape()


@shape_of(*contrib("SkipLayerNormalization SkipSimplifiedLayerNormalization"))
def _skip_norm(call: Call) -> list[PartialShape]:
    statistics = (*call.shape()[:-1], 1)
    return [call.shape(), statistics, statistics, call.shape()]


@shape_of(*contrib("EmbedLayerNormalization QEmbedLayerNormalization"))
def _embed_norm(call: Call) -> list[PartialShape]:
    embedded = (*call.shape(0), call.shape(2)[1])
    return [embedded, embedded[:1], embedded]


@shape_of(*contrib("QLinearAdd QLinearMul"))
def _quantized_binary(call: Call) -> Inferred:
    return _on("Add", call, 0, 3)


@shape_of(*contrib("QLinearWhere"))
def _quantized_where(call: Call) -> Inferred:
    return _on("Where", call, 0, 1, 4)


@shape_of(*contrib("QLinearConcat"))
def _quantized_concat(call: Call) -> Inferred:
    return _on("Concat", call, *range(2, len(call.node.inputs), 3))


@shape_of(*contrib("FusedConv"))
def _fused_conv(call: Call) -> Inferred:
    return _on("Conv", call, 0, 1)


@shape_of(*contrib("NhwcMaxPool QLinearAveragePool QLinearConv QLinearGlobalAveragePool"))
def _quantized_window(call: Call) -> Inferred:
    name = call.node.op_type
    is_channels_last = name.startswith("Nhwc") or call.attribute("channels_last")
    op = name.removeprefix("QLinear").removeprefix("Nhwc")
    data = call.shape()
    if is_channels_last:
        data = (data[0], data[-1], *data[1:-1])
    weights = [call.fact(3)] if op == "Conv" else []
    batch, channels, *spatial = _like(op, call, [Fact(shape=data), *weights])
    return (batch, *spatial, channels) if is_channels_last else (batch, channels, *spatial)


@shape_of(*contrib("FusedGemm"))
def _fused_gemm(call: Call) -> Inferred:
    return _on("Gemm", call, 0, 1)


@shape_of(*contrib("QGemm"))
def _quantized_gemm(call: Call) -> Inferred:
    return _on("Gemm", call, 0, 3)


@shape_of(*contrib("DynamicQuantizeMatMul FusedMatMul MatMulIntegerToFloat TransposeMatMul"))
def _fused_matmul(call: Call) -> Inferred:
    def operand(index: int, letter: str) -> Fact:
        shape = call.shape(index)
        if call.attribute(f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        if call.attribute(f"trans{letter}") and len(shape) > 1:
            shape = (*shape[:-2], shape[-1], shape[-2])
        return Fact(shape=shape)

    return _like("MatMul", call, [operand(0, "A"), operand(1, "B")])


@shape_of(*contrib("MatMulBnb4 MatMulNBits"))
def _packed_matmul(call: Call) -> Inferred:
    require(call.attribute("transB", 1) == 1)
    return (*call.shape()[:-1], int(call.attribute("N")))


def values_per_element(data: int, bits: int | None) -> int:
    """GatherBlockQuantized packs narrow values into the bytes of a table of type uint8."""
    return 8 // (bits or 4) if data == TensorProto.UINT8 else 1


@shape_of(*contrib("GatherBlockQuantized"))
def _gather_blocks(call: Call) -> Inferred:
    *outer, last = call.shape(0)
    packed = values_per_element(known(call.fact(0).dtype or None), call.attribute("bits"))
    table = (*outer, last * packed)
    axis = normalize_axis(call.attribute("gather_axis", 0), len(table))
    return (*table[:axis], *call.shape(1), *table[axis + 1 :])


def _per_head(width: Dim, heads: int) -> Dim:
    require(heads > 0)
    return floor_divide(width, heads)


@shape_of(*contrib("Attention QAttention"))
def _projecting_attention(call: Call) -> Inferred:
    """It makes its own queries, keys and values. One cache holds both keys and values."""
    batch, length, _ = call.shape(0)
    widths = call.attribute("qkv_hidden_sizes")
    width = widths[2] if widths else floor_divide(call.shape(1)[1], 3)
    heads, past = call.attribute("num_heads"), 4 if call.node.op_type == "Attention" else 8
    total: Dim | None = length
    if call.node.input(past):
        cached = call.fact(past).shape
        added = 0 if call.attribute("past_present_share_buffer") else length
        total = cached[3] + added if cached else None
    present: PartialShape = (2, batch, heads, total, _per_head(width, heads))
    return [(batch, length, width), present]


@shape_of(*contrib("MultiHeadAttention"))
def _multi_head_attention(call: Call) -> Inferred:
    query, heads = call.shape(0), call.attribute("num_heads")
    if len(query) == 5:  # The keys and values are packed with the queries.
        return (*query[:2], query[2] * query[4])
    if not call.node.input(2):  # They are packed with each other.
        return query
    key, value = call.shape(1), call.shape(2)
    result = (*query[:2], value[2] if len(value) == 3 else value[1] * value[3])
    if call.node.input(8) or len(value) == 4:  # The cache is a buffer, or is not extended.
        return result

    def cache(past: int, new: Shape) -> PartialShape:
        if not call.node.input(past):
            return (new[0], heads, new[1], _per_head(new[2], heads))
        return extended(call.shape(past), new) if call.fact(past).shape else (None,) * 4

    return [result, cache(6, key), cache(7, value)]


@shape_of(*contrib("GroupQueryAttention"))
def _group_query_attention(call: Call) -> Inferred:
    batch, length, width = call.shape(0)
    heads, shared = call.attribute("num_heads"), call.attribute("kv_num_heads")
    size = _per_head(width, heads if call.node.input(1) else heads + 2 * shared)
    cached = call.fact(3).shape if call.node.input(3) else (batch, shared, 0, size)
    present: PartialShape = (None,) * 4
    if cached:
        present = (batch, shared, _buffer_length(call, cached[2]), cached[3])
    return [(batch, length, heads * size), present, present]


def _buffer_length(call: Call, cached: Dim) -> Dim | None:
    """The cache grows to the stated total length, unless it is a buffer with room to spare."""
    (total,) = call.fact(6).values or (None,)
    if call.attribute("sliding_window_cache") or (total is not None and at_least(cached, total)):
        return cached
    return total if total is not None and at_least(total, cached) else None
