"""Inlines local functions, when the user asks for it."""

from graphwright.core.io.decode import function_defaults
from graphwright.core.model import FunctionKey, Node
from graphwright.passes.rewrite.proposal import Decline, Inline, Proposal, Remove
from graphwright.passes.rewrite.rule import UNKNOWN_NODE, WHOLE_MODEL, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView

_DOUBLE = '<domain: "local", opset_import: ["" : 18]>\nDouble (v) => (out) { out = Add(v, v) }'


@rule(
    root=UNKNOWN_NODE,
    priority=Priority.FRONT,
    off_because="a back end may know a function by its name, or its author may want it kept",
    example=Example(
        inputs="float[2] x", before="y = local.Double(x)", after="y = Add(x, x)", functions=_DOUBLE
    ),
)
def inline_function(node: Node, graph: GraphView) -> Proposal:
    """A call of a local function is replaced by the function's nodes.

    Rules then see across the call, and know the types and shapes inside it.
    """
    function = graph.function_called_by(node)
    if function is None or graph.is_in_function(node):
        return None
    if len(node.inputs) > len(function.inputs) or len(node.outputs) > len(function.outputs):
        return None
    if node.bodies:
        return Decline("the call passes a graph as an attribute")
    if graph.is_recursive(function):
        return Decline("the function calls itself")
    graphs = graph.snapshot(function.id)
    attributes = {**function_defaults(function), **node.attributes}
    why = f"The call {node.label} is replaced by the nodes of {node.op_type}."
    return Inline(node, graphs[function.id], graphs, attributes, why)


@rule(
    root=WHOLE_MODEL,
    priority=Priority.FRONT,
    off_because="it tidies up after inline-function, and is enabled with it",
    example=Example(
        inputs="float[2] x", before="y = Neg(x)", after="y = Neg(x)", functions=_DOUBLE
    ),
)
def drop_unused_functions(graph: GraphView) -> Proposal:
    """Local functions that nothing calls are deleted."""
    functions = graph.functions()
    if not functions:
        return None
    called = {FunctionKey(n.op, n.overload) for n in graph.all_nodes() if not n.is_standard}
    unused = [function.id for function in functions if function.function not in called]
    why = f"Nothing calls {len(unused)} of the local functions."
    return Remove(functions=unused, why=why) if unused else None
