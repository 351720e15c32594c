"""Writes "give this tensor that shape" as one node that is right for every input size."""

from collections.abc import Iterable, Sequence

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.shapes.call import UnprovedError
from graphwright.core.shapes.dims import product
from graphwright.core.shapes.fact import Fact, Shape
from graphwright.passes.rewrite.proposal import New, Value, op
from graphwright.passes.rewrite.view import GraphView

_ALLOWZERO_OPSET = 14


def constant_target(graph: GraphView, source: Shape, wanted: Shape) -> list[int] | None:
    """A Reshape's second input, with 0 for "as in the input" and -1 for "what is left".

    What is left is undefined when another size is 0, so -1 needs proof that none is.
    """
    target = []
    for axis, size in enumerate(wanted):
        if isinstance(size, int) and size > 0:
            target.append(size)
        else:
            target.append(0 if source[axis : axis + 1] == (size,) else -1)
    stated = [size for size, entry in zip(wanted, target, strict=True) if entry != -1]
    if -1 in target and (target.count(-1) > 1 or not all(graph.at_least(s, 1) for s in stated)):
        return None
    return target


def reshaped_by_constant(
    graph: GraphView, value: Value, source: Shape, wanted: Shape
) -> Value | None:
    """`value` has the shape `source`."""
    if source == wanted:
        return value
    if (target := constant_target(graph, source, wanted)) is not None:
        return op.Reshape(value, shape=target)
    if axes := _extra_unit_axes(wanted, source):
        return op.Unsqueeze(value, axes=axes)
    if axes := _extra_unit_axes(source, wanted):
        return op.Squeeze(value, axes=axes)
    for axis in range(len(source) + 1):
        if wanted == (product(source[:axis]), product(source[axis:])):
            return op.Flatten(value, axis=axis)
    return None


def reshaped(graph: GraphView, value: Value, source: Shape, wanted: Shape, at: Node) -> Value:
    """If no constant will do, a shape that the graph computes before `at` may."""
    if (by_constant := reshaped_by_constant(graph, value, source, wanted)) is not None:
        return by_constant
    if holder := graph.holder_of(Fact(dtypes.INT64, (len(wanted),), wanted), before=at):
        copies_no_axis = all(
            graph.at_least(size, 1) or source[axis : axis + 1] == (size,)
            for axis, size in enumerate(wanted)
        )
        if copies_no_axis or graph.opset >= _ALLOWZERO_OPSET:
            return op.Reshape(value, holder, allowzero=None if copies_no_axis else 1)
    raise UnprovedError("no single node gives that shape for every input size")


def _extra_unit_axes(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of size 1 without which `longer` is `shorter`."""
    extra: list[int] = []
    for axis, size in enumerate(longer):
        position = axis - len(extra)
        if shorter[position : position + 1] != (size,):
            if size != 1:
                return None
            extra.append(axis)
    return extra if len(longer) - len(extra) == len(shorter) else None


def sliced(
    value: Value,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Iterable[int],
    steps: Sequence[int] = (),
) -> New:
    """Steps of 1 are left out, since the oldest Slice has none."""
    stated = list(steps) if any(step != 1 for step in steps) else None
    return op.Slice(value, starts=list(starts), ends=list(ends), axes=list(axes), steps=stated)
