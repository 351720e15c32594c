"""What each operator does to a small change in one of its inputs."""

import math

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.operators import COMPARISONS, RESHAPING, family
from graphwright.passes.rewrite.index import IndexedEditor

_BLIND = family("EyeLike IsInf IsNaN RandomNormalLike RandomUniformLike SequenceLength Shape Size")
_LAYERS = family("Conv ConvTranspose Einsum GRU Gemm LSTM MatMul RNN")
_STEPS = COMPARISONS | family(
    """ArgMax ArgMin Bernoulli BitCast Ceil DynamicQuantizeLinear Floor Hardmax Mod Multinomial
    NonMaxSuppression NonZero OneHot QuantizeLinear Range Round Shrink Sign ThresholdedRelu TopK
    Unique"""
)
_PERIODIC = family("Cos Sin Tan")
"""The last bit of a large angle is much of a turn."""
_SAMPLING = family("GridSample MaxRoiPool Resize RoiAlign Upsample")
"""They round the positions or scales that follow their first input."""
_POLE_AT_ZERO = family("Log Reciprocal ReduceLogSum Sqrt")
_POLE_AT_ONE = family("Acos Acosh Asin Atanh")
_RESCALING = family(
    """Attention Div Erf GroupNormalization InstanceNormalization LayerNormalization Mul
    RMSNormalization Sigmoid Softmax Tanh"""
)
_GATES = family("Clip HardSigmoid Sigmoid Softmax Tanh")
_CASTS = family("Cast CastLike")
_POSITIVE = family("Exp ReduceL1 ReduceL2 ReduceSumSquare Sigmoid Softmax Softplus")
_SUMS = family("GlobalAveragePool ReduceMean ReduceSum")
_PREPARING_WEIGHTS = RESHAPING | family("Cast DequantizeLinear Identity Transpose")
_KEEPING_SIGN = RESHAPING | family("Cast Expand Identity Sqrt Transpose")

_NARROW_LAYER = 256
"""With this few weights, a layer is a filter or a change of colours, and often exact."""
_SPARSE_SHARE = 1 / 8
_SAMPLED_WEIGHTS = 4096
_MAX_READ = 1 << 20
_CLEAR_OF_ZERO = 1e-2
_MASKING = -1e4
_MAX_DEPTH = 6


def ends_change(editor: IndexedEditor, node: Node, name: str) -> bool:
    """Whether the node ignores the tensor's digits, or is a wide layer."""
    if node.op in _LAYERS:
        operands = node.inputs[:2]
        return name in operands and any(_is_dense(editor, n) for n in operands if n != name)
    is_only_a_type = node.op == "CastLike" and name != node.inputs[0]
    return node.op in _BLIND or is_only_a_type


def _is_dense(editor: IndexedEditor, name: str) -> bool:
    """Whether it is a large weight that mixes values. One that is mostly zeros may only move them.

    So may a tensor that is computed, such as a one-hot matrix.
    """
    while (node := editor.producers.get(name)) and node.op in _PREPARING_WEIGHTS and node.inputs:
        name = node.inputs[0]
    weight = editor.fact(name).constant
    if weight is None or weight.size <= _NARROW_LAYER:
        return False
    first_rows = weight.rows(0, 1 + _SAMPLED_WEIGHTS * weight.shape[0] // weight.size)
    return int(np.count_nonzero(first_rows)) > _SPARSE_SHARE * first_rows.size


def rounding_factor(editor: IndexedEditor, node: Node, name: str) -> float:
    """Infinite at a step or a pole. It is 0 where only those can still matter."""
    if _is_step(editor, node, name) or _is_pole(editor, node, name) or node.op in _PERIODIC:
        return math.inf
    with np.errstate(all="ignore"):
        factors = _constant_factors(editor, node, name)
    if factors is not None:
        return float(np.nan_to_num(np.abs(factors), nan=1, posinf=math.inf).max())
    return 0 if node.op in _RESCALING else 1


def zero_sign_factor(editor: IndexedEditor, node: Node, name: str) -> float:
    """Infinite where -0 and 0 give different values, as they do in 1/x."""
    if node.op == "Pow":
        shows = _may_be_negative_power(editor, node, name)
    elif node.op in ("Div", "Reciprocal"):
        shows = _is_pole(editor, node, name)
    else:
        shows = node.op == "BitCast" or editor.fact(node.outputs[0]).dtype == dtypes.STRING
    return math.inf if shows else 1


def offset_factor(editor: IndexedEditor, node: Node, name: str) -> float:
    """Infinite in a product with a computed tensor, which can be of any size.

    A gate is left out: its product is as exact as its other factor is large.
    """
    if node.op not in _LAYERS and node.op != "Mul":
        return 1
    operands = node.inputs[:2]
    is_gated = node.op == "Mul" and any(_is_gate(editor, operand) for operand in operands)
    is_bounded = all(other == name or editor.fact(other).constant for other in operands)
    return 1 if is_gated or is_bounded else math.inf


def _is_gate(editor: IndexedEditor, name: str) -> bool:
    """Whether it is confined to a range, perhaps before a constant factor or a new shape."""
    for _ in range(_MAX_DEPTH):
        node = editor.producers.get(name)
        if node is None or node.op in _GATES:
            return node is not None
        varying = [n for n in node.inputs if not editor.fact(n).constant]
        is_scaled = node.op in ("Div", "Mul") and len(varying) == 1
        if not is_scaled and node.op not in RESHAPING:
            return False
        name = varying[0] if is_scaled else node.input(0)
    return False


def _may_be_negative_power(editor: IndexedEditor, node: Node, base: str) -> bool:
    exponents = _values(editor, node.inputs[1])
    is_negative = exponents is None or exponents.min() < 0
    return is_negative and _is_pole(editor, node, base)


def _is_step(editor: IndexedEditor, node: Node, name: str) -> bool:
    result = editor.fact(node.outputs[0]).dtype
    if node.op in _CASTS:
        source = editor.fact(name).dtype
        if not dtypes.FLOATS.issuperset([source, result]):
            return True
        # In a wider type, the last bit of a narrow one is a visible error.
        return dtypes.bit_width(result) > dtypes.bit_width(source)
    gives_indices = node.op == "MaxPool" and any(node.outputs[1:])
    return node.op in _STEPS or gives_indices or (node.op in _SAMPLING and name in node.inputs[1:])


def _is_pole(editor: IndexedEditor, node: Node, name: str) -> bool:
    """Whether the node is infinitely steep somewhere that the tensor may come close to."""
    if node.op == "Pow" and name == node.inputs[0]:
        exponents = _values(editor, node.inputs[1])
        is_steep = exponents is None or bool(np.any((exponents < 0) | (exponents % 1 != 0)))
    else:
        is_steep = node.op in _POLE_AT_ZERO or (node.op == "Div" and name == node.inputs[1])
    return node.op in _POLE_AT_ONE or (is_steep and not _is_clear_of_zero(editor, name))


def _is_clear_of_zero(editor: IndexedEditor, name: str, depth: int = _MAX_DEPTH) -> bool:
    """Whether it is a norm, an exponential or well above 0. Recursion is bounded by `depth`."""
    if (values := _values(editor, name)) is not None:
        return bool(values.min() >= _CLEAR_OF_ZERO)
    node = editor.producers.get(name)
    if node is None or node.id in editor.opaque or not depth:
        return False

    def is_clear(operand: str) -> bool:
        return _is_clear_of_zero(editor, operand, depth - 1)

    def is_unsigned(operand: str) -> bool:
        return _is_never_negative(editor, operand) or is_clear(operand)

    if node.op in _KEEPING_SIGN or node.op == "Pow":
        return is_clear(node.inputs[0])
    if node.op in _SUMS:
        return is_unsigned(node.inputs[0])
    if node.op == "Add":
        return all(map(is_unsigned, node.inputs)) and any(map(is_clear, node.inputs))
    numerator = editor.producers.get(node.input(0)) if node.op == "Div" else None
    if numerator and numerator.op == "Exp":
        return False  # A Softmax kernel gives 0 for the smallest of these quotients.
    if node.op in ("Mul", "Div"):
        return all(map(is_clear, node.inputs)) or _is_scaled_norm(editor, node, depth)
    if node.op in ("Clip", "Max"):
        return any(map(is_clear, node.inputs[:2])) and not (node.op == "Clip" and node.input(2))
    return node.op in _POSITIVE


def _is_scaled_norm(editor: IndexedEditor, node: Node, depth: int) -> bool:
    factors = _values(editor, node.inputs[1])
    is_positive = factors is not None and factors.min() > 0
    return is_positive and _is_clear_of_zero(editor, node.inputs[0], depth - 1)


def _is_never_negative(editor: IndexedEditor, name: str) -> bool:
    if (values := _values(editor, name)) is not None:
        return bool(values.min() >= 0)
    node = editor.producers.get(name)
    if node is None or node.id in editor.opaque:
        return False
    if node.op == "Pow":
        exponents = _values(editor, node.inputs[1])
        return exponents is not None and bool(np.all(exponents == 2))
    return node.op == "Abs" or (node.op == "Mul" and node.inputs[0] == node.inputs[1])


def _constant_factors(editor: IndexedEditor, node: Node, name: str) -> Array | None:
    """A shift counts as a factor: taking it away leaves the error of a number of its size."""
    if node.op == "BatchNormalization":
        gain, mean, variance = (_values(editor, node.inputs[index]) for index in (1, 3, 4))
        if gain is None or mean is None or variance is None:
            return None
        spread = np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return np.asarray(gain / spread * np.maximum(1, np.abs(mean)))
    if node.op not in ("Add", "Div", "Mul", "Sub") and node.op not in _LAYERS:
        return None
    values = _values(editor, node.input(1) if name == node.inputs[0] else node.inputs[0])
    if values is None or node.op == "Mul" or node.op in _LAYERS:
        return values
    if node.op == "Div":
        return 1 / values if name == node.inputs[0] else values
    is_mask = node.op == "Add" and values.ndim > 1 and values.min() <= _MASKING < values.max()
    return None if is_mask else np.maximum(1, np.abs(values))


def _values(editor: IndexedEditor, name: str) -> Array | None:
    """A numeric constant of modest size, as float64."""
    tensor = editor.fact(name).constant
    if tensor is None or tensor.dtype not in dtypes.NATIVE or not 0 < tensor.size <= _MAX_READ:
        return None
    return tensor.numpy().astype(np.float64)
