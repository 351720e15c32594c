"""ONNX's own inference, one node at a time, for the operators that we have no function for."""

import onnx
from onnx import helper

from graphwright.core import dtypes
from graphwright.core.io.encode import encode_node
from graphwright.core.operators import schema_of
from graphwright.core.shapes.call import Call, PartialShape
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.fact import MAX_VALUES


def ask_onnx(call: Call) -> dict[str, tuple[int, PartialShape | None]]:
    """The type and shape of each output that ONNX can work out."""
    node = call.node
    schema = schema_of(node.op_type, call.opset, node.domain)
    facts = {name: call.fact(index) for index, name in enumerate(node.inputs) if name}
    if schema is None or any(fact.dtype == dtypes.UNKNOWN for fact in facts.values()):
        return {}
    tokens: dict[Dim, str] = {}

    def spell(dim: Dim) -> int | str:
        return dim if isinstance(dim, int) else tokens.setdefault(dim, str(len(tokens)))

    try:
        types = {
            name: helper.make_tensor_type_proto(
                fact.dtype, None if fact.shape is None else [spell(dim) for dim in fact.shape]
            )
            for name, fact in facts.items()
        }
        data = {
            name: fact.constant.to_proto()
            for name, fact in facts.items()
            if fact.constant and fact.constant.size <= MAX_VALUES
        }
        imports = [helper.make_opsetid(node.domain, call.opset)]
        inferred = onnx.shape_inference.infer_node_outputs(
            schema, encode_node(node), types, data, opset_imports=imports
        )
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError):
        return {}
    meanings = {token: dim for dim, token in tokens.items()}
    results: dict[str, tuple[int, PartialShape | None]] = {}
    for name, kind in inferred.items():
        dims = [
            dim.dim_value if dim.HasField("dim_value") else meanings.get(dim.dim_param)
            for dim in kind.tensor_type.shape.dim
        ]
        has_shape = kind.tensor_type.HasField("shape")
        results[name] = kind.tensor_type.elem_type, dims if has_shape else None
    return results
