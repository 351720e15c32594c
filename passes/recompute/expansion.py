"""Writes out the operators that ONNX Runtime would expand by itself, such as HardSwish.

The runtime puts the nodes of such an expansion last in its order of priority. Whatever else is
ready then runs before them, copies included, and the plan falls apart. Written into the file, the
very same nodes keep their place.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import onnx.inliner
from onnx import ValueInfoProto, helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from graphwright.core import operators
from graphwright.core.editor import Editor
from graphwright.core.io.decode import decode
from graphwright.core.io.encode import encode_node
from graphwright.core.model import Model, Node
from graphwright.runtime.concrete import ConcreteTensor
from graphwright.runtime.kernels import has_kernel

_MOST_LEVELS = 3
"""A definition may use operators that have only a definition themselves."""


def runs_out_of_turn(model: Model, node: Node) -> bool:
    schema = operators.schema_of(node.op, model.opset)
    if schema is None:
        return model.function_called_by(node) is not None
    return operators.has_definition(schema) and not has_kernel(schema)


def write_out(editor: Editor, tensors: Mapping[str, ConcreteTensor]) -> None:
    model = editor.model()
    for node in model.graph.nodes:
        is_plain = node.is_standard and not node.bodies and node.op not in operators.RANDOM
        parts = _parts(model, node, tensors) if is_plain and runs_out_of_turn(model, node) else ()
        renamed = {name: name for name in ("", *node.inputs, *node.outputs)}
        for part in parts:
            for name in part.outputs:
                if name not in renamed:
                    renamed[name] = editor.names.fresh(f"{node.output}_part")
            editor.put(replace(part.renamed(renamed), id=editor.new_id(), name=""))
        if parts:
            editor.remove(node)
            why = f"The {node.op} is written out, so that the runtime keeps its parts in order."
            editor.commit("write-out", why)


def _parts(model: Model, node: Node, tensors: Mapping[str, ConcreteTensor]) -> tuple[Node, ...]:
    """Empty if the definition cannot be written as plain nodes. Only ranks go in, never sizes."""
    inputs = {name: tensors[name] for name in node.inputs if name}
    if not all(tensor.dtype for tensor in inputs.values()):
        return ()
    ports = [
        helper.make_tensor_value_info(
            n, t.dtype, None if t.shape is None else [None] * len(t.shape)
        )
        for n, t in inputs.items()
    ]
    results = [ValueInfoProto(name=name) for name in node.outputs if name]
    graph = helper.make_graph([encode_node(node)], "alone", ports, results)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", model.opset)])
    with suppress(RuntimeError, ValueError, ValidationError, InferenceError):
        for _ in range(_MOST_LEVELS + 1):
            parts = decode(onnx.shape_inference.infer_shapes(proto)).graph.nodes
            if not all(operators.schema_of(p.op, model.opset) and not p.bodies for p in parts):
                break
            pending = {("", part.op) for part in parts if runs_out_of_turn(model, part)}
            if not pending:
                return parts
            typed = onnx.shape_inference.infer_shapes(proto)  # `decode` took the last one apart.
            proto = onnx.inliner.inline_selected_functions(
                typed, list(pending), inline_schema_functions=True
            )
    return ()
