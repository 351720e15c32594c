"""Expands an operator by the function that defines it in the ONNX standard."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from onnx import FunctionProto, helper

from graphwright.core.io.decode import decode
from graphwright.core.model import Graph, GraphId, Node
from graphwright.core.operators import RANDOM, schema_of
from graphwright.passes.rewrite.proposal import Decline, Inline, Proposal
from graphwright.passes.rewrite.view import GraphView


def inline_standard_body(node: Node, graph: GraphView) -> Proposal:
    body = _body(node.op, graph.opset)
    if body is None or node.op in RANDOM:
        return None
    # Nodes that read only constants are folded at once, so the target need not have them.
    varying = {port.name for port in body.inputs}
    for inner in body.nodes:
        data = inner.inputs[:1] if inner.op == "CastLike" else inner.inputs
        if varying.intersection(data):
            varying.update(inner.outputs)
            if not graph.has_operator(inner.op):
                return Decline(f"its definition needs {inner.op}, which the target lacks too")
    why = f"The target lacks {node.op}, so {node.label} is replaced by its definition."
    return Inline(node, body, {}, graph.attributes(node), why)


@cache
def _body(op_type: str, opset: int) -> Graph | None:
    schema: Any = schema_of(op_type, opset)
    if schema is None or not schema.has_function:
        return None
    written_for = [version for version in schema.function_opset_versions if version <= opset]
    if not written_for:
        return None
    function = FunctionProto.FromString(schema.get_function_with_opset_version(max(written_for)))
    for inner in function.node:
        then, now = (schema_of(inner.op_type, version) for version in (max(written_for), opset))
        if then is None or now is None or then.attributes.keys() - now.attributes.keys():
            return None  # It is spelt in a way that this opset no longer has.
    return decoded_body(function)[0]


def decoded_body(function: FunctionProto) -> tuple[Graph, Mapping[GraphId, Graph]]:
    """One of the standard's functions as a graph, and the graphs among which its bodies are."""
    function.domain = "standard"
    holder = helper.make_model(helper.make_graph([], "holder", [], []), functions=[function])
    model = decode(holder)
    return next(iter(model.functions.values())), model.graphs
