"""How many learnt numbers each stored tensor holds. Quantizing a model does not change that."""

import math
from collections.abc import Iterator, Mapping

from onnx import SparseTensorProto, TensorProto

from graphwright.core import dtypes
from graphwright.core.model import Model, Node
from graphwright.core.operators import RESHAPING, contrib
from graphwright.core.shapes.contrib import values_per_element
from graphwright.core.tensor import Tensor

_NOT_PARAMETERS = frozenset({dtypes.INT64, dtypes.BOOL, dtypes.STRING})
"""Stored tensors of these types hold shapes, indices, masks and labels."""
_HANDING_ON = RESHAPING | {"Cast", "Gather", "Identity", "Slice", "Transpose"}
_UNPACKING = frozenset({"BitwiseAnd", "Concat"})
"""With a BitShift, these spread two 4-bit values that share a byte."""
_PACKED_PRODUCTS = contrib("MatMulBnb4 MatMulNBits")
_GRIDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), (1, 2)),
    **dict.fromkeys(contrib("DequantizeLinear QuantizeLinear"), (1, 2)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 3)),
    **dict.fromkeys(contrib("DynamicQuantizeMatMul GatherBlockQuantized"), (2, 3)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (1, 2, 4, 5, 6, 7)),
    **dict.fromkeys(contrib("QLinearAdd QLinearConv QLinearMul"), (1, 2, 4, 5, 6, 7)),
    **dict.fromkeys(contrib("QLinearAveragePool QLinearGlobalAveragePool"), (1, 2, 3, 4)),
    **dict.fromkeys(contrib("QLinearLeakyRelu QLinearSigmoid QLinearSoftmax"), (1, 2, 3, 4)),
    "com.microsoft::MatMulBnb4": (2,),
    "com.microsoft::MatMulIntegerToFloat": (2, 3, 4, 5),
    "com.microsoft::MatMulNBits": (2, 3, 4),
    "com.microsoft::QAttention": (3, 4, 6, 7),
    "com.microsoft::QEmbedLayerNormalization": tuple(range(8, 18)),
    "com.microsoft::QGemm": (1, 2, 4, 5, 7, 8),
    "com.microsoft::QLinearWhere": (2, 3, 5, 6, 7, 8),
}
"""The inputs of each operator that are scales and zero points."""


def parameters_and_bytes(model: Model) -> dict[str, tuple[int, int]]:
    """Parameters and bytes of each stored tensor. A lone number in a Constant is no parameter."""
    tensors = model.stored_values
    producers = {name: node for node in model.nodes.values() for name in node.outputs}
    counts = {}
    for name, tensor in tensors.items():
        is_literal = name in producers and tensor.size <= 1
        counts[name] = 0 if is_literal or tensor.dtype in _NOT_PARAMETERS else tensor.size
    for node in model.nodes.values():
        counts.update(_packed(node, tensors))
        if _takes_high_nibble(node, tensors):
            source = _source(node.input(0), producers)
            counts[source] = 2 * tensors[source].size if source in tensors else 0
    for node in model.nodes.values():
        for name in _grid_of(node, producers):
            counts[_source(name, producers)] = 0
    found = {name: (counts[name], tensor.nbytes) for name, tensor in tensors.items()}
    for graph in model.graphs.values():
        for name, proto in graph.sparse_initializers.items():
            found[name] = math.prod(SparseTensorProto.FromString(proto).values.dims), len(proto)
    return found


def _packed(node: Node, tensors: Mapping[str, Tensor]) -> Iterator[tuple[str, int]]:
    """A weight that the node reads as several values to a byte, and their number."""
    rows, columns, bits = (node.attributes.get(name) for name in ("K", "N", "bits"))
    if node.op in _PACKED_PRODUCTS and isinstance(rows, int) and isinstance(columns, int):
        yield node.input(1), max(rows * columns, 0)
    table = tensors.get(node.input(0))
    if node.op == "com.microsoft::GatherBlockQuantized" and table and bits in (None, 2, 4, 8):
        yield node.input(0), table.size * values_per_element(table.dtype, bits)


def _takes_high_nibble(node: Node, tensors: Mapping[str, Tensor]) -> bool:
    shift = tensors.get(node.input(1)) if node.op == "BitShift" else None
    if shift is None or shift.size != 1 or node.attributes.get("direction") != "RIGHT":
        return False
    return shift.dtype == TensorProto.UINT8 and shift.numpy().item() == 4


def _grid_of(node: Node, producers: Mapping[str, Node]) -> list[str]:
    """The scales and zero points that the node reads."""
    if node.op == "com.microsoft::QLinearConcat":
        return [name for index, name in enumerate(node.inputs) if index % 3 != 2]
    if node.op == "Mul" and any(_is_dynamic_scale(name, producers) for name in node.inputs):
        return list(node.inputs)
    return [node.input(index) for index in _GRIDS.get(node.op, ())]


def _is_dynamic_scale(name: str, producers: Mapping[str, Node]) -> bool:
    """After an integer product, it is multiplied by the weight's scale."""
    node = producers.get(name)
    return node is not None and node.op == "DynamicQuantizeLinear" and name in node.outputs[1:2]


def _source(name: str, producers: Mapping[str, Node]) -> str:
    """Scales may be stored in a narrower type, or be picked out with the rows of a table."""
    while name and (node := producers.get(name)) and node.op in _HANDING_ON | _UNPACKING:
        name = node.input(0)
    return name
