"""Gives dynamic axes the sizes that the user asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphwright.core.errors import InputError
from graphwright.core.history import Edit
from graphwright.core.model import MAIN, Graph, GraphId, Model, Port
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import input_dims
from graphwright.passes.rewrite.declarations import is_stale

FIX_DIMENSIONS = "fix-dimensions"


def fix_inputs(
    model: Model, symbols: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> Edit | None:
    """`symbols` are named as in `input_dims`; `shapes` serves inputs that declare no rank."""
    named, inputs, changes = input_dims(model), [], []
    for port in model.graph.inputs:
        pairs = zip(named[port.name] or (), port.shape or (), strict=True)
        shape = tuple(symbols.get(dim, old) if isinstance(dim, str) else old for dim, old in pairs)
        shape = tuple(shapes.get(port.name, shape))
        is_changed = shape != port.shape and (port.shape is not None or port.name in shapes)
        inputs.append(port.with_shape(shape) if is_changed else port)
        if is_changed:
            _require_default_fits(model, inputs[-1])
            changes.append(f"{port.name} is now {list(shape)}")
    if not changes:
        return None
    frames: dict[GraphId, Graph | None] = {MAIN: replace(model.graph, inputs=tuple(inputs))}
    return Edit(FIX_DIMENSIONS, f"As asked, {'; '.join(changes)}.", frames=frames)


def _require_default_fits(model: Model, port: Port) -> None:
    default = model.graph.initializers.get(port.name)
    if default is not None and is_stale(port, Fact(default.dtype, default.shape)):
        raise InputError(
            f"cannot fix the input {port.name!r} at {list(port.shape or ())}: "
            f"its default has the shape {list(default.shape)}"
        )
