"""Spells out, in other operators, a node whose operator the next older opset lacks."""

from collections.abc import Callable, Iterator
from typing import Any

from onnx import FunctionProto, helper

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RANDOM, has_definition, schema_of
from graphwright.core.shapes.call import known
from graphwright.core.tensor import Tensor
from graphwright.passes.lowering.einsum import spell_out_einsum
from graphwright.passes.rewrite.proposal import Decline, Inline, Replace, op
from graphwright.passes.rewrite.validity import is_understood
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.decomposition import expansion_of
from graphwright.passes.rules.standard_bodies import decoded_body

Spelling = Callable[[Node, GraphView], Replace | Inline]
_PLAIN_ATTENTION = frozenset({"is_causal", "kv_num_heads", "q_num_heads", "scale"})
_LACKING = "that opset lacks the operator, and we know no way to spell it out"


def must_be_spelt_out(node: Node, opset: int) -> bool:
    if schema_of(node.op, opset - 1) is not None:
        # Each version of Attention reads masks and caches a little differently.
        has_extras = any((*node.inputs[3:], *node.outputs[1:]))
        is_plain = not has_extras and node.attributes.keys() <= _PLAIN_ATTENTION
        return node.op == "Attention" and not is_plain
    if not is_understood(node, opset):
        raise Decline("it does not fit its definition, or takes an attribute from its caller")
    return True


def spellings(node: Node) -> Iterator[Spelling]:
    """The ways to try, best first."""
    if node.op in _OWN:
        yield _OWN[node.op]
    else:
        yield from (_as_for_a_target, _by_definition)


def _as_for_a_target(node: Node, graph: GraphView) -> Replace:
    return Replace(node, by=known(expansion_of(node, graph), _LACKING))


def _by_definition(node: Node, graph: GraphView) -> Inline:
    """By the function that the standard gives, which may depend on attributes and types."""
    schema: Any = schema_of(node.op, graph.opset)
    if schema is None or not has_definition(schema) or node.op in RANDOM or node.bodies:
        raise Decline(_LACKING)
    if schema.has_function:
        body = schema.get_function_with_opset_version(graph.opset)
    else:
        proto = helper.make_node(node.op, node.inputs, node.outputs, **node.attributes)
        types = [_type_of(name, graph) for name in node.inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                graph.opset, proto.SerializeToString(), types
            )
        except (RuntimeError, ValueError) as error:
            raise Decline(_LACKING) from error
    function = FunctionProto.FromString(body)
    if not function.node:
        raise Decline(_LACKING)
    for index in range(len(function.output)):
        if not any(node.outputs[index : index + 1]):
            # The body may not compute an output that the node leaves out, so any name stands in.
            function.output[index] = function.input[0]
    return Inline(node, *decoded_body(function), graph.attributes(node))


def _type_of(name: str, graph: GraphView) -> bytes:
    if not name:
        return b""
    shape = graph.fact(name).shape
    sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
    return bytes(helper.make_tensor_type_proto(_dtype(name, graph), sizes).SerializeToString())


def _dtype(name: str, graph: GraphView) -> int:
    return known(graph.dtype(name) or None, f"the type of {name} is unknown")


def _cast_like(node: Node, graph: GraphView) -> Replace:
    return Replace(node, by=op.Cast(node.inputs[0], to=_dtype(node.inputs[1], graph)))


def _or_equal(node: Node, graph: GraphView) -> Replace:
    strict, opposite = op.Greater, op.Less
    if node.op == "LessOrEqual":
        strict, opposite = opposite, strict
    if graph.dtype(node.inputs[0]) in dtypes.INTEGERS:
        return Replace(node, by=op.Not(opposite(*node.inputs)))
    # With a NaN, every comparison is false.
    return Replace(node, by=op.Or(strict(*node.inputs), op.Equal(*node.inputs)))


def _triangle(node: Node, graph: GraphView) -> Replace:
    data, dtype = node.inputs[0], _dtype(node.inputs[0], graph)
    if dtype not in dtypes.NATIVE:
        raise Decline(f"it is not spelt out for {dtypes.type_name(dtype)}")
    zero, one = Tensor.of(0, dtypes.INT64), Tensor.of(1, dtypes.INT64)
    shape = op.Shape(data)
    rows, columns = (
        op.Range(zero, op.Gather(shape, Tensor.of(axis, dtypes.INT64)), one) for axis in (-2, -1)
    )
    diagonal = op.Sub(columns, op.Unsqueeze(rows, axes=[1]))
    beyond = op.Less if node.attributes.get("upper", 1) else op.Greater
    is_outside = beyond(diagonal, node.input(1) or zero)
    if dtype == dtypes.BOOL:
        return Replace(node, by=op.And(data, op.Not(is_outside)))
    return Replace(node, by=op.Where(op.Not(is_outside), data, Tensor.of(0, dtype)))


_OWN: dict[str, Spelling] = {
    "CastLike": _cast_like,
    "Einsum": spell_out_einsum,
    "GreaterOrEqual": _or_equal,
    "LessOrEqual": _or_equal,
    "Trilu": _triangle,
    # These never fall back on the standard's own functions, which lose digits.
    "LayerNormalization": _as_for_a_target,
    "RMSNormalization": _as_for_a_target,
}
