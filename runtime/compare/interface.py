"""Whether a caller of one model could call another in the same way."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TypeProto

from graphwright.core import dtypes
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Port
from graphwright.core.names import Namer
from graphwright.core.shapes.infer import input_dims
from graphwright.runtime.errors import RunError
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.inputs.supplied import Feed, checked_feed


def interface_changes(original: Model, candidate: Model, given: Sizes) -> list[str]:
    """A sentence for each change. The axes that `given` binds may have been fixed to that size."""
    old, new = original.graph, candidate.graph
    return [
        *_port_changes("input", old.inputs, new.inputs),
        *_port_changes("output", old.outputs, new.outputs),
        *_default_changes(original, candidate),
        *_axis_changes(original, candidate, given),
    ]


def false_declaration(original: Port, candidate: Port, value: Any) -> str:
    """An output's declared shape may become more precise, but not untrue."""
    if isinstance(value, np.ndarray) and _fits(original, value) and not _fits(candidate, value):
        return f"it is declared as {_shape_text(candidate)}, but has the shape {list(value.shape)}"
    return ""


def _fits(port: Port, value: dtypes.Array) -> bool:
    if port.shape is None:
        return True
    pairs = zip(port.shape, value.shape, strict=False)
    return len(port.shape) == value.ndim and all(d == n for d, n in pairs if isinstance(d, int))


def _port_changes(role: str, old: Sequence[Port], new: Sequence[Port]) -> Iterator[str]:
    before, after = ({p.name: _type_text(p.to_proto().type) for p in ports} for ports in (old, new))
    for name, kind in before.items():
        if name not in after:
            yield f"the {role} {name!r} is gone"
        elif after[name] != kind and "?" not in kind:
            yield f"the {role} {name!r} was {kind} and is now {after[name]}"
    yield from (f"the {role} {name!r} is new" for name in after if name not in before)
    if before.keys() == after.keys() and [p.name for p in old] != [p.name for p in new]:
        yield f"the {role}s are listed differently"


def _default_changes(original: Model, candidate: Model) -> Iterator[str]:
    before, after = ({p.name for p in model.required_inputs} for model in (original, candidate))
    remaining = {port.name for port in candidate.graph.inputs}
    for name in (port.name for port in original.graph.inputs):
        if name in remaining and (name in before) != (name in after):
            yield f"the input {name!r} has {'gained a' if name in before else 'lost its'} default"


def _axis_changes(original: Model, candidate: Model, given: Sizes) -> Iterator[str]:
    ports = {port.name: port for port in candidate.graph.inputs}
    declared = input_dims(original)
    for old in original.graph.inputs:
        new = ports.get(old.name, old)
        allowed = [_fixed_sizes(old)]
        if old.name in given.shapes:
            allowed.append(given.shapes[old.name])
        elif dims := declared[old.name]:
            allowed.append(tuple(given.symbols.get(d) if isinstance(d, str) else d for d in dims))
        if _fixed_sizes(new) not in allowed:
            yield f"the input {old.name!r} was {_shape_text(old)} and is now {_shape_text(new)}"


def _fixed_sizes(port: Port) -> tuple[int | None, ...] | None:
    """What an axis is called makes no difference to a caller."""
    if port.shape is None:
        return None
    return tuple(dim if isinstance(dim, int) else None for dim in port.shape)


def _shape_text(port: Port) -> str:
    return "of any shape" if port.shape is None else dtypes.describe_shape(port.shape)


def _type_text(kind: TypeProto) -> str:
    """Recursion is bounded by the nesting that ONNX can parse."""
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"a sequence of {_type_text(kind.sequence_type.elem_type)}"
        case "optional_type":
            return f"optional {_type_text(kind.optional_type.elem_type)}"
        case "map_type":
            key = dtypes.type_name(kind.map_type.key_type)
            return f"a map from {key} to {_type_text(kind.map_type.value_type)}"
        case "sparse_tensor_type":
            return f"sparse {dtypes.type_name(kind.sparse_tensor_type.elem_type)}"
    return dtypes.type_name(kind.tensor_type.elem_type)


def fixed_dims(before: Model, after: Model) -> dict[str, int]:
    """The dynamic axes of the first model to which the second gives a size."""
    old, new = input_dims(before), input_dims(after)
    return {
        symbol: size
        for name in old
        for symbol, size in zip(old[name] or (), new.get(name) or (), strict=False)
        if isinstance(symbol, str) and isinstance(size, int)
    }


def paired_outputs(a: Model, b: Model, chosen: Sequence[str] = ()) -> dict[str, str]:
    """From outputs of A to those of B. `chosen` has names, or OLD=NEW for one that B has renamed.

    With none chosen, all are paired: by name, and those that are left by their order.
    """
    ours, theirs = ([port.name for port in model.graph.outputs] for model in (a, b))
    every = _paired_names(ours, theirs)
    pairs = {}
    for text in chosen:
        old, sign, new = (text, "", "") if text in ours else map(str.strip, text.partition("="))
        if old not in ours:
            raise unknown_name("output of A", old, ours)
        pairs[old] = new if sign else every.get(old, old)
        if pairs[old] not in theirs:
            raise unknown_name("output of B", pairs[old], theirs)
    if len(set(pairs.values())) < len(pairs):
        raise InputError("two outputs of A are mapped to the same output of B")
    return pairs or every


def _paired_names(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Order pairs the names that only one side has, if both have as many of them."""
    gone, new = [n for n in ours if n not in theirs], [n for n in theirs if n not in ours]
    renamed = dict(zip(gone, new, strict=True)) if len(gone) == len(new) else {}
    return {name: renamed.get(name, name) for name in ours if name in theirs or name in renamed}


def feed_for(b: Model, a: Model, feed: Feed) -> Feed:
    """A's inputs under B's names, and in B's types."""
    required = ([port.name for port in model.required_inputs] for model in (a, b))
    names = {port.name: port.name for port in b.graph.inputs} | _paired_names(*required)
    try:
        return checked_feed(b, {names[n]: value for n, value in feed.items() if n in names})
    except InputError as error:
        raise RunError(f"the inputs of A do not suit B: {error}") from error


def with_outputs(model: Model, names: Mapping[str, str]) -> Model:
    """The model with only some of its outputs. `names` has the old name for each new one."""
    ports = {port.name: port for port in model.graph.outputs}
    if list(names.items()) == [(name, name) for name in ports]:
        return model
    taken = Namer(model.defined_names())
    renames = {new: taken.fresh(new) for new, old in names.items() if new != old}
    renames |= {old: new for new, old in names.items()}
    chosen = tuple(ports[old] for old in names.values())
    graph = model.graph.with_nodes(model.graph.nodes, outputs=chosen)
    return model.with_graph(graph).renamed({old: n for old, n in renames.items() if old != n})
