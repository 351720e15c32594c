"""ONNX Runtime's own operators: what is inferred of each is what a real run gives."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from graphwright.analysis.cost import measure_costs
from graphwright.core import dtypes
from graphwright.core.io.load import load
from graphwright.core.shapes.call import SHAPE_FUNCTIONS
from graphwright.core.shapes.proved import proved_shapes
from graphwright.views.palette import category_of


def f(*shape):
    return np.ones(shape, np.float32)


def u8(*shape):
    return np.ones(shape, np.uint8)


def i32(*shape, value=0):
    return np.full(shape, value, np.int32)


X, GRID, IMAGE = f(2, 3, 8), (f(), u8()), u8(2, 3, 6, 5)
EMBEDDED = (i32(2, 3), i32(2, 3))
POOL = "kernel_shape = [2, 2], strides = [2, 1]"
GROUPS = "GroupQueryAttention<num_heads = 4, kv_num_heads = 2>"
CACHE = (f(1, 2, 5, 8), f(1, 2, 5, 8))

CASES = [
    # The operator, how many outputs it has, its FLOPs, and its inputs.
    ("Gelu", 1, 240, X),
    ("QuickGelu", 1, 240, X),
    ("BiasGelu", 1, 288, X, f(8)),
    ("FastGelu", 1, 288, X, f(8)),
    ("QuantizeLinear", 1, 144, X, *GRID),
    ("DequantizeLinear", 1, 360, IMAGE, *GRID),
    ("RotaryEmbedding", 1, 144, X, np.zeros((2, 3), np.int64), f(9, 2), f(9, 2)),
    ("SkipLayerNormalization", 4, 432, X, f(1, 3, 8), f(8), f(8), f(8)),
    ("SkipSimplifiedLayerNormalization", 4, 240, X, X, f(8)),
    ("EmbedLayerNormalization", 3, 432, *EMBEDDED, f(7, 8), f(9, 8), f(2, 8), f(8), f(8)),
    (
        *("QEmbedLayerNormalization", 2, 432, *EMBEDDED),
        *(u8(7, 8), u8(9, 8), u8(2, 8), u8(8), u8(8), i32(2, 3), *[f()] * 5, *[u8()] * 5),
    ),
    ('FusedConv<activation = "Relu", strides = [2]>', 1, 740, X, f(5, 3, 6), f(5)),
    ('FusedGemm<activation = "Relu", transA = 1>', 1, 70, f(3, 2), f(3, 5), f(5)),
    ("FusedMatMul<transB = 1>", 1, 480, X, f(5, 8)),
    ("FusedMatMul<transA = 1, transBatchA = 1>", 1, 480, X, f(3, 2, 5)),
    ("FusedMatMul<transBatchB = 1>", 1, 480, X, f(8, 2, 5)),
    ("TransposeMatMul<transA = 1>", 1, 480, X, f(3, 5)),
    ("DynamicQuantizeMatMul", 1, 510, X, u8(8, 5), *GRID, f(5)),
    ("MatMulIntegerToFloat", 1, 480, u8(2, 3, 8), u8(8, 5), f(), f()),
    ("MatMulNBits<K = 8, N = 5, bits = 4, block_size = 16>", 1, 480, X, u8(5, 1, 8), f(5, 1)),
    ("MatMulBnb4<K = 8, N = 4, quant_type = 1, block_size = 16>", 1, 384, X, u8(16), f(2)),
    ("GatherBlockQuantized<block_size = 16>", 1, 384, u8(7, 16), i32(2, 3), f(7, 2)),
    ("GatherBlockQuantized<block_size = 16, bits = 8>", 1, 192, u8(7, 16), i32(2, 3), f(7, 1)),
    ("QGemm<transB = 1>", 1, 60, u8(2, 3), *GRID, u8(5, 3), *GRID),
    ("QGemm", 1, 70, u8(2, 3), *GRID, u8(3, 5), *GRID, i32(5), *GRID),
    ("QLinearAdd", 1, 180, u8(6, 1), *GRID, IMAGE, *GRID, *GRID),
    ("QLinearMul", 1, 180, IMAGE, *GRID, u8(5), *GRID, *GRID),
    ("QLinearWhere", 1, 180, np.ones(5, bool), IMAGE, *GRID, u8(1), *GRID, *GRID),
    ("QLinearConcat<axis = 1>", 1, 0, *GRID, IMAGE, *GRID, IMAGE, *GRID),
    ("QLinearLeakyRelu", 1, 360, IMAGE, *GRID, *GRID),
    ("QLinearSigmoid", 1, 540, IMAGE, *GRID, *GRID),
    ("QLinearSoftmax<opset = 13>", 1, 900, IMAGE, *GRID, *GRID),
    ("QLinearGlobalAveragePool<channels_last = 0>", 1, 180, IMAGE, *GRID, *GRID),
    ("QLinearGlobalAveragePool<channels_last = 1>", 1, 180, IMAGE, *GRID, *GRID),
    (f"QLinearAveragePool<{POOL}>", 1, 288, IMAGE, *GRID, *GRID),
    (f"QLinearAveragePool<{POOL}, channels_last = 1>", 1, 200, IMAGE, *GRID, *GRID),
    (f"NhwcMaxPool<{POOL}>", 1, 200, IMAGE),
    ("QLinearConv<channels_last = 1>", 1, 3200, IMAGE, *GRID, u8(4, 5, 2, 2), *GRID, *GRID),
    ("Attention<num_heads = 2>", 2, 3204, X, f(8, 24), f(24)),
    ("Attention<num_heads = 2>", 2, 4464, X, f(8, 24), f(24), None, f(2, 2, 2, 5, 4)),
    ("Attention<num_heads = 2, qkv_hidden_sizes = [4, 4, 6]>", 1, 1968, X, f(8, 14), f(14)),
    ("QAttention<num_heads = 2>", 1, 3204, u8(2, 3, 8), u8(8, 24), f(24), f(), f()),
    ("MultiHeadAttention<num_heads = 2>", 3, 1140, X, f(2, 5, 8), f(2, 5, 6)),
    ("MultiHeadAttention<num_heads = 2>", 1, 1260, X, f(2, 2, 5, 4), f(2, 2, 5, 4)),
    ("MultiHeadAttention<num_heads = 2>", 3, 2016, X, X, X, *[None] * 3, *[f(2, 2, 5, 4)] * 2),
    (GROUPS, 3, 3552, f(1, 3, 32), f(1, 3, 16), f(1, 3, 16), *CACHE, i32(1, value=7), i32(value=8)),
    (GROUPS, 3, 740, f(1, 1, 64), None, None, *CACHE, i32(1, value=2), i32(value=3)),
    (GROUPS, 3, 1332, f(1, 3, 64), *[None] * 4, i32(1, value=2), i32(value=3)),
]


def model_of(operator, outputs, *arrays, domain="com.microsoft."):
    """The first operand is an input, and the others are stored."""
    names = ['""' if array is None else f"x{index}" for index, array in enumerate(arrays)]
    results = ", ".join(f"y{index}" for index in range(outputs))
    proto = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
        f"g () => ({results}) {{ {results} = {domain}{operator}({', '.join(names)}) }}"
    )
    kind = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
    proto.graph.input.append(helper.make_tensor_value_info("x0", kind, arrays[0].shape))
    for name, array in list(zip(names, arrays, strict=True))[1:]:
        if array is not None:
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto


def assert_inferred_as_run(proto, data):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    facts = proved_shapes(load(proto))
    for port, found in zip(proto.graph.output, session.run(None, {"x0": data}), strict=True):
        if found is not None:  # The CPU kernels may leave out statistics for training.
            fact = facts[port.name]
            assert (dtypes.numpy_type(fact.dtype), fact.shape) == (found.dtype, found.shape)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_shapes_types_and_flops(case):
    operator, outputs, flops, *arrays = case
    proto = model_of(operator, outputs, *arrays)
    assert_inferred_as_run(proto, arrays[0])
    costs = measure_costs(load(proto))
    assert (costs.flops, costs.unknown) == (flops, {})
    assert category_of(load(proto).graph.nodes[0].op) != "Other"


def test_the_norm_in_the_standard_domain():
    assert_inferred_as_run(model_of("SimplifiedLayerNormalization", 1, X, f(8), domain=""), X)


def test_every_operator_has_a_case():
    tried = {f"com.microsoft::{case[0].partition('<')[0]}" for case in CASES}
    assert tried == {op for op in SHAPE_FUNCTIONS if op.startswith("com.microsoft")}


@pytest.mark.parametrize(
    ("parameters", "operator", "arrays"),
    [
        (45, "MatMulNBits<K = 8, N = 5>", (X, u8(5, 1, 8), f(5, 1), u8(5, 1), None, f(5))),
        (0, "GatherBlockQuantized", (u8(7, 16), None, f(7, 2), u8(7, 1))),
        (20, "QGemm", (u8(2, 3), *GRID, u8(3, 5), f(5), u8(5), i32(5), *GRID)),
    ],
)
def test_scales_and_zero_points_are_no_parameters(parameters, operator, arrays):
    assert measure_costs(load(model_of(operator, 1, *arrays))).parameters == parameters


def test_packed_weights_count_their_values():
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (int64[N] ids) => (y)
        <uint8[2,2] table = {1, 2, 3, 4}, float[2,1] steps = {1, 1}, float16[1,3] half = {0, 0, 0},
         int4[4,3] w = {0, 0, 0, 0, 0, 0}> {
            x = com.microsoft.GatherBlockQuantized<bits = 4, block_size = 16>(table, ids, steps)
            scales = Cast<to = 1>(half)
            weight = DequantizeLinear<axis = 0, block_size = 4>(w, scales)
            y = MatMul(x, weight)
        }""")
    assert measure_costs(load(proto)).parameters == 2 * 4 + 4 * 3
