"""Gives dynamic axes the sizes that the user asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Graph, GraphId, Model, Port
from graphwright.core.shapes.dims import Dim, is_unknown
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.shapes.infer import input_dims
from graphwright.passes.rewrite.history import Rewrite

FIX_DIMENSIONS = "fix-dimensions"
UPDATE_DECLARATIONS = "update-declared-shapes"


def fix_inputs(
    model: Model, symbols: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> Rewrite | None:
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
    return Rewrite(FIX_DIMENSIONS, f"As asked, {'; '.join(changes)}.", frames=frames)


def _require_default_fits(model: Model, port: Port) -> None:
    default = model.graph.initializers.get(port.name)
    if default is not None and _is_stale(port, Fact(default.dtype, default.shape)):
        raise InputError(
            f"cannot fix the input {port.name!r} at {list(port.shape or ())}: "
            f"its default has the shape {list(default.shape)}"
        )


def update_declarations(
    model: Model, facts: Mapping[str, Fact], *, fill_in: bool
) -> Rewrite | None:
    """Drops notes on inner tensors that are proved false; with `fill_in`, completes the outputs'.

    A runtime believes such notes. The original may have got away with a stale one only because
    nothing in it was simple enough to contradict it.
    """
    frames: dict[GraphId, Graph | None] = {}
    meanings: dict[str, Dim] = {}
    for port in (*model.graph.inputs, *model.graph.outputs):
        _names_agree(port, facts.get(port.name, NOTHING_KNOWN), meanings)
    for graph in model.graphs.values():
        notes = {
            name: port
            for name, port in graph.value_info.items()
            if not _is_stale(port, fact := facts.get(name, NOTHING_KNOWN))
            and _names_agree(port, fact, meanings)
        }
        outputs = graph.outputs
        if fill_in and graph.id == MAIN:
            outputs = tuple(_filled_in(p, facts.get(p.name, NOTHING_KNOWN)) for p in outputs)
        if len(notes) < len(graph.value_info) or outputs != graph.outputs:
            frames[graph.id] = replace(graph, value_info=notes, outputs=outputs)
    why = "The shapes that the file declares are brought in line with the proved ones."
    return Rewrite(UPDATE_DECLARATIONS, why, frames=frames) if frames else None


def _is_stale(port: Port, fact: Fact) -> bool:
    if port.shape is None or fact.shape is None:
        return False
    return len(port.shape) != fact.rank or any(
        isinstance(declared, int) and declared != proved and not is_unknown(proved)
        for declared, proved in zip(port.shape, fact.shape, strict=True)
    )


def _names_agree(port: Port, fact: Fact, meanings: dict[str, Dim]) -> bool:
    """A runtime takes axes of one name to be equal, so a name must keep its first meaning."""
    pairs = zip(port.shape or (), fact.shape or (), strict=False)
    named = [(name, dim) for name, dim in pairs if isinstance(name, str) and not is_unknown(dim)]
    for name, dim in named:
        meanings.setdefault(name, dim)
    return all(meanings[name] == dim for name, dim in named)


def _filled_in(port: Port, fact: Fact) -> Port:
    if not port.dtype or fact.shape is None:
        return port
    declared = (
        port.shape if port.shape and len(port.shape) == fact.rank else [None] * len(fact.shape)
    )
    pairs = zip(declared, fact.shape, strict=True)
    shape = tuple(proved if isinstance(proved, int) else old for old, proved in pairs)
    return port if shape == port.shape else port.with_shape(shape)
