"""Arithmetic operations for each operator, from concrete shapes.

A multiply-add counts as two. A function such as `exp` counts as one for each element, and an
operator that only moves data counts as none. Integer arithmetic counts like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log2, prod

from graphwright.core.model import Node
from graphwright.core.operators import contrib, family

Shape = tuple[int, ...]
ShapeOf = Callable[[str], Shape | None]


class _UnknownShapeError(Exception):
    pass


@dataclass(frozen=True)
class _Call:
    """A node and the shapes around it. Asking for one that is not known ends the count."""

    node: Node
    shape_of: ShapeOf

    def shape(self, name: str) -> Shape:
        shape = self.shape_of(name) if name else None
        if shape is None:
            raise _UnknownShapeError
        return shape

    def input(self, index: int) -> Shape:
        return self.shape(self.node.input(index))

    def has(self, index: int) -> bool:
        return bool(self.node.input(index))

    def attribute(self, name: str, default: int = 0) -> int:
        return int(self.node.attributes.get(name, default))

    @property
    def read(self) -> int:
        return prod(self.input(0))

    @property
    def written(self) -> int:
        return prod(self.shape(self.node.output))


def count_flops(node: Node, shape_of: ShapeOf) -> int | None:
    """None where the operator, or a shape that its count depends on, is not known."""
    if node.op in MOVES_DATA:
        return 0
    formula = _FORMULAS.get(node.op)
    try:
        return formula(_Call(node, shape_of)) if formula else None
    except (
        _UnknownShapeError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        ZeroDivisionError,
    ):
        return None  # A malformed node has no count either; running it will say what is wrong.


def has_formula(op: str) -> bool:
    return op in MOVES_DATA or op in _FORMULAS


def _matmul(call: _Call) -> int:
    left, axis = call.input(0), -1
    if call.attribute("transA") and len(left) > 1:
        axis = 0 if call.attribute("transBatchA") else -2
    return 2 * call.written * left[axis]


def _with_bias(formula: Callable[[_Call], int], bias: int) -> Callable[[_Call], int]:
    return lambda call: formula(call) + (call.written if call.has(bias) else 0)


def _conv(weight: int) -> Callable[[_Call], int]:
    """Each output element sums over one filter, whose shape already allows for groups."""
    return lambda call: 2 * call.written * prod(call.input(weight)[1:])


def _conv_transpose(call: _Call) -> int:
    """Each input element is spread over one filter."""
    return 2 * call.read * prod(call.input(1)[1:])


def _pool(call: _Call) -> int:
    return call.written * prod(map(int, call.node.attributes["kernel_shape"]))


def _einsum(call: _Call) -> int:
    """One visit for each combination of indices, as if the operands were not paired up."""
    terms = call.node.attributes["equation"].replace(" ", "").partition("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for index, term in enumerate(terms):
        shape = call.input(index)
        head, _, tail = term.partition("...")
        batch = range(len(head) + len(tail) - len(shape), 0)
        for letter, size in zip([*head, *batch, *tail], shape, strict=True):
            sizes[letter] = size if sizes.get(letter, 1) == 1 else sizes[letter]
    return len(terms) * prod(sizes.values())


def _recurrent(call: _Call) -> int:
    """Every step of every sequence meets both weight matrices; the gates add little."""
    return 2 * prod(call.input(0)[:2]) * (prod(call.input(1)) + prod(call.input(2)))


def _attention(call: _Call) -> int:
    """Scores, their softmax, and the weighted sum of values."""
    query = call.input(0)
    keys = call.input(1)[-2] + (call.input(4)[-2] if call.has(4) else 0)
    rows = prod(query[:-1]) * (call.attribute("q_num_heads", 1) if len(query) == 3 else 1)
    return _attending(keys, rows, call.read, call.written)


def _attending(keys: int, rows: int, queries: int, results: int) -> int:
    """`rows` counts each head of each query. `queries` and `results` count their elements."""
    return keys * (2 * queries + _SOFTMAX * rows + 2 * results)


def _projecting_attention(past: int) -> Callable[[_Call], int]:
    """ONNX Runtime's Attention includes the product that makes queries, keys and values."""

    def count(call: _Call) -> int:
        (batch, length, inner), columns = call.input(0), call.input(1)[1]
        tokens = batch * length
        width = call.node.attributes.get("qkv_hidden_sizes", [columns // 3])[0]
        keys = length + (call.input(past)[3] if call.has(past) else 0)
        projection = tokens * columns * (2 * inner + (1 if call.has(2) else 0))
        rows = tokens * call.attribute("num_heads")
        return projection + _attending(keys, rows, tokens * width, call.written)

    return count


def _multi_head_attention(call: _Call) -> int:
    query = call.input(0)
    key = call.input(1) if call.has(1) else query
    keys = key[2 if len(key) == 4 else 1] + (call.input(6)[2] if call.has(6) else 0)
    rows = prod(query[:2]) * call.attribute("num_heads")
    return _attending(keys, rows, call.read if len(query) == 3 else call.written, call.written)


def _group_query_attention(call: _Call) -> int:
    """A buffer with room to spare counts as full."""
    batch, length, _ = call.input(0)
    present = call.shape_of(call.node.outputs[1]) if call.node.outputs[1:] else None
    keys = present[2] if present else length + (call.input(3)[2] if call.has(3) else 0)
    rows = batch * length * call.attribute("num_heads")
    return _attending(keys, rows, call.written, call.written)


def _resize(call: _Call) -> int:
    taps = _TAPS.get(call.node.attributes.get("mode", "nearest"))
    if taps is None:
        return 0
    sides = zip(call.input(0), call.shape(call.node.output), strict=True)
    return 2 * call.written * prod(taps for before, after in sides if before != after)


def _grid_sample(call: _Call) -> int:
    """Before opset 20 the modes were called bilinear and bicubic."""
    taps = _TAPS.get(call.node.attributes.get("mode", "linear").removeprefix("bi"), 0)
    return 2 * call.written * prod(taps for _ in call.input(0)[2:])


def _fourier(call: _Call) -> int:
    """The usual 5 n log n of a fast transform."""
    shape = call.shape(call.node.output)
    return int(5 * prod(shape[:-1]) * log2(max(shape[-2], 1)))


def _scatter(call: _Call) -> int:
    return 0 if call.node.attributes.get("reduction", "none") == "none" else prod(call.input(2))


def _per_output(count: int) -> Callable[[_Call], int]:
    return lambda call: count * call.written


def _per_input(count: int) -> Callable[[_Call], int]:
    return lambda call: count * call.read


_TAPS = {"linear": 2, "cubic": 4}
"""How many neighbours an interpolation weighs along one axis."""
_SOFTMAX = 5
"""Maximum, subtraction, exponential, sum and division."""

MOVES_DATA = family(
    """Cast CastLike CenterCropPad Compress Concat ConcatFromSequence Constant ConstantOfShape
    DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND Identity OneHot
    Optional OptionalGetElement OptionalHasElement Pad Reshape ReverseSequence SequenceAt
    SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Size Slice
    SpaceToDepth Split SplitToSequence Squeeze TensorScatter Tile Transpose Trilu
    Unsqueeze BitCast MaxUnpool"""
)

_GROUPS: dict[str, Callable[[_Call], int]] = {
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh Bernoulli BitShift BitwiseAnd BitwiseNot
    BitwiseOr BitwiseXor Ceil Cos Cosh Div Equal Erf Exp Floor Greater GreaterOrEqual IsInf IsNaN
    Less LessOrEqual Log Mod Mul Neg Not Or Pow RandomNormal RandomNormalLike RandomUniform
    RandomUniformLike Range Reciprocal Relu Round Sign Sin Sinh Sqrt Sub Tan Tanh ThresholdedRelu
    Where Xor Expm1 Log1p""": _per_output(1),
    "BatchNormalization Clip DequantizeLinear LeakyRelu PRelu Shrink": _per_output(2),
    "Celu Elu QuantizeLinear RotaryEmbedding Sigmoid Softplus Softsign": _per_output(3),
    "HardSigmoid Selu Swish": _per_output(4),
    "DynamicQuantizeLinear Gelu HardSwish Mish": _per_output(5),
    """ArgMax ArgMin CumProd CumSum GlobalAveragePool GlobalMaxPool Hardmax NonZero ReduceLogSum
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Col2Im""": _per_input(1),
    "GlobalLpPool ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare": _per_input(2),
    "LpNormalization": _per_input(3),
    "RMSNormalization SimplifiedLayerNormalization": _per_input(4),
    "LogSoftmax Softmax SoftmaxCrossEntropyLoss": _per_input(_SOFTMAX),
    """GroupNormalization InstanceNormalization LayerNormalization
    MeanVarianceNormalization""": _per_input(7),
    "Max Mean Min Sum": lambda call: call.written * (len(call.node.inputs) - 1),
    "MatMul MatMulInteger QLinearMatMul": _matmul,
    "Gemm": _with_bias(_matmul, 2),
    "Conv": _with_bias(_conv(weight=1), 2),
    "ConvInteger": _conv(weight=1),
    "DeformConv": _with_bias(_conv(weight=1), 3),
    "QLinearConv": _with_bias(_conv(weight=3), 8),
    "ConvTranspose": _with_bias(_conv_transpose, 2),
    "AveragePool LpPool MaxPool": _pool,
    "LRN": lambda call: call.read * (2 * call.attribute("size") + 3),
    "TopK": lambda call: int(call.read * log2(max(call.input(0)[call.attribute("axis", -1)], 1))),
    "Einsum": _einsum,
    "GRU LSTM RNN": _recurrent,
    "Attention": _attention,
    "Resize Upsample": _resize,
    "GridSample": _grid_sample,
    "DFT STFT": _fourier,
    "Scatter ScatterElements ScatterND": _scatter,
}
_CONTRIB_GROUPS: dict[str, Callable[[_Call], int]] = {
    "QLinearConcat": _per_output(0),
    "QLinearAdd QLinearMul QLinearWhere": _per_output(1),
    "DequantizeLinear GatherBlockQuantized QLinearLeakyRelu": _per_output(2),
    "QLinearSigmoid QuantizeLinear RotaryEmbedding": _per_output(3),
    "BiasGelu FastGelu Gelu QuickGelu": _with_bias(_per_output(5), 1),
    "QLinearGlobalAveragePool": _per_input(1),
    "QLinearSoftmax": _per_input(_SOFTMAX),
    "SkipSimplifiedLayerNormalization": _with_bias(_per_output(5), 3),
    "SkipLayerNormalization": _with_bias(_per_output(8), 4),
    "EmbedLayerNormalization QEmbedLayerNormalization": _with_bias(_per_output(8), 4),
    "FusedMatMul MatMulBnb4 TransposeMatMul": _matmul,
    "FusedGemm": _with_bias(_matmul, 2),
    "DynamicQuantizeMatMul": _with_bias(_matmul, 4),
    "MatMulNBits": _with_bias(_matmul, 5),
    "MatMulIntegerToFloat QGemm": _with_bias(_matmul, 6),
    "FusedConv": _with_bias(_with_bias(_conv(weight=1), 2), 3),
    "QLinearConv": _with_bias(_conv(weight=3), 8),
    "NhwcMaxPool QLinearAveragePool": _pool,
    "Attention": _projecting_attention(past=4),
    "QAttention": _projecting_attention(past=8),
    "MultiHeadAttention": _multi_head_attention,
    "GroupQueryAttention": _group_query_attention,
}
_FORMULAS = {
    **{op: formula for ops, formula in _GROUPS.items() for op in ops.split()},
    **{op: formula for ops, formula in _CONTRIB_GROUPS.items() for op in contrib(ops)},
}
