"""Removes conversions that lose nothing."""

import numpy as np

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, op
from graphwright.passes.rewrite.rule import Example, rule
from graphwright.passes.rewrite.view import GraphView

_EXACT_BITS = {dtypes.FLOAT16: 11, dtypes.FLOAT: 24, dtypes.DOUBLE: 53}
"""The bits of an integer that each float type holds exactly."""


@rule(
    root="CastLike",
    example=Example(
        inputs="int64[N] x, float[N] like",
        before="y = CastLike(x, like)",
        after="y = Cast<to = 1>(x)",
    ),
)
def cast_like_to_cast(node: Node, graph: GraphView) -> Proposal:
    """A CastLike of a known type is a Cast, which no longer waits for the second tensor."""
    dtype = known(graph.dtype(node.inputs[1]) or None)
    return Replace(node, by=op.Cast(node.inputs[0], to=dtype, **node.attributes))


@rule(
    root="Cast",
    example=Example(
        inputs="bool[N] x",
        before="t = Cast<to = 7>(x)  y = Cast<to = 1>(t)",
        after="y = Cast<to = 1>(x)",
    ),
)
def merge_casts(outer: Node, graph: GraphView) -> Proposal:
    """A cast through a type that holds every value exactly is a direct cast.

    One through a narrower type rounds or truncates, which the model may rely on.
    """
    inner = graph.producer(outer.inputs[0], "Cast")
    if inner is None:
        return None
    source, middle, result = map(graph.dtype, (inner.inputs[0], inner.output, outer.output))
    require(dtypes.NATIVE.issuperset([source, middle, result]))
    if not _holds_all(middle, source):
        return Decline(f"the trip through {dtypes.type_name(middle)} may change values")
    # An integer that is out of range wraps, but as a float it need not.
    via_float = source in dtypes.INTEGERS and middle in dtypes.FLOATS
    require(not via_float or result not in dtypes.INTEGERS or _holds_all(result, source))
    data = inner.inputs[0]
    return Replace(outer, by=data if result == source else op.Cast(data, to=result))


def _holds_all(wide: int, narrow: int) -> bool:
    if narrow in dtypes.INTEGERS and wide in dtypes.FLOATS:
        return dtypes.bit_width(narrow) <= _EXACT_BITS[wide]
    return bool(np.can_cast(dtypes.numpy_type(narrow), dtypes.numpy_type(wide)))


@rule(
    root="QuantizeLinear",
    example=Example(
        inputs="uint8[N] x",
        constants="float scale = {0.1}, uint8 zero = {128}",
        before="""f = DequantizeLinear(x, scale, zero)  q = QuantizeLinear(f, scale, zero)
            y = Cast<to = 1>(q)""",
        after="y = Cast<to = 1>(x)",
    ),
)
def cancel_dequantize_quantize(node: Node, graph: GraphView) -> Proposal:
    """Dequantizing and then quantizing in the same way gives the same integers back.

    The other order is no such pair: quantizing rounds.
    """
    inner = graph.producer(node.inputs[0], "DequantizeLinear")
    if inner is None or graph.constant(inner.inputs[0]):
        return None
    source, scale = inner.inputs[0], known(graph.constant(node.inputs[1]))
    dtype, is_alike = graph.dtype(source), _quantization(graph, inner) == _quantization(graph, node)
    if not is_alike or dtype != graph.dtype(node.output):
        return Decline("the two differ in scale, zero point, axis or type")
    is_narrow = dtype in dtypes.INTEGERS and dtypes.bit_width(dtype) <= 16
    require(is_narrow and scale.dtype == graph.dtype(inner.output) == dtypes.FLOAT)
    require(bool(np.all((scale.numpy() > 1e-30) & (scale.numpy() < 1e30))))
    return Replace(node, by=source)


def _quantization(graph: GraphView, node: Node) -> tuple[object, ...]:
    settings = graph.attributes(node)
    constants = [known(graph.constant(name)).digest for name in node.inputs[1:] if name]
    return (
        *constants,
        settings.get("axis"),
        settings.get("block_size"),
        settings.get("precision", 0),
    )
