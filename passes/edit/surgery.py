"""What several edits need: renaming, putting nodes at a port, and tidying up afterwards."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from graphwright.core import dtypes
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, blaming
from graphwright.core.model import DeclaredShape, Model, Node, Port
from graphwright.core.operators import schema_of
from graphwright.core.order import graphs_used_by, reads
from graphwright.core.shapes.call import UnprovedError
from graphwright.core.shapes.dims import Dim, is_unknown
from graphwright.passes.edit.facts import facts_of
from graphwright.passes.edit.lookup import halves
from graphwright.runtime.inputs.supplied import checked_value, read_arrays

Size = TypeVar("Size")


@contextmanager
def following(node: Node) -> Iterator[None]:
    try:
        yield
    except (UnprovedError, LookupError) as error:
        why = error if isinstance(error, UnprovedError) else "it is malformed"
        raise InputError(f"the axis ends at the {node.op} at {node.label}: {why}") from error


def declared_shape(shape: Sequence[Dim] | None) -> DeclaredShape | None:
    if shape is None:
        return None
    return tuple(d if isinstance(d, int) else None if is_unknown(d) else str(d) for d in shape)


def with_size(shape: tuple[Size, ...], axis: int, size: Size) -> tuple[Size, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def with_type(port: Port, dtype: int) -> Port:
    info = port.to_proto()
    info.type.tensor_type.elem_type = dtype
    return Port.from_proto(info)


def set_ports(editor: Editor, *ports: Port) -> None:
    """Declares anew the inputs and outputs of these names."""
    new, frame = {port.name: port for port in ports}, editor.frame()
    editor.set_interface(
        inputs=tuple(new.get(port.name, port) for port in frame.inputs),
        outputs=tuple(new.get(port.name, port) for port in frame.outputs),
    )


def with_list(
    editor: Editor, node: Node, opset: int, name: str, index: int, values: Sequence[Dim]
) -> Node:
    """Sets a list that older opsets hold in an attribute and newer ones in an input."""
    schema = schema_of(node.op, opset)
    if schema and name in schema.attributes:
        return replace(node, attributes={**node.attributes, name: tuple(values)})
    # The bounds of a Slice may be int32, and its axes must then be too.
    dtype = facts_of(editor.model())[node.inputs[1]].dtype if node.op == "Slice" else dtypes.INT64
    before = [node.input(each) for each in range(index)]
    constant = editor.constant(name, np.array(values), dtype)
    return replace(node, inputs=(*before, constant, *node.inputs[index + 1 :]))


def open_port(editor: Editor, new: Port) -> str:
    """Declares an input or output anew, and returns the name that the old tensor now has.

    The caller adds the nodes between the two.
    """
    model, name = editor.model(), new.name
    ports = [port for port in (*model.graph.inputs, *model.graph.outputs) if port.name == name]
    if len(ports) > 1 or name in model.graph.initializers:
        raise InputError(f"{name!r} has a default, or stands twice among the inputs and outputs")
    if not ports[0].dtype:
        raise InputError(f"{name!r} is not a tensor")
    inner = editor.names.fresh(f"{name}_inner")
    editor.become(model.renamed({name: inner}), "rename", "")
    editor.set_interface(inputs=model.graph.inputs, outputs=model.graph.outputs)
    set_ports(editor, new)
    return inner


def redirect(editor: Editor, node: Node, sources: Mapping[str, str]) -> None:
    """Removes a node. What read one of its outputs reads the source of that output."""
    editor.remove(node)
    ports = {port.name for graph in editor.model().graphs.values() for port in graph.outputs}
    for name in ports.intersection(sources):
        editor.add("Identity", (name,), sources[name])
    for reader in editor.model().nodes.values():
        if not sources.keys().isdisjoint(reader.inputs):
            editor.put(replace(reader, inputs=tuple(sources.get(n, n) for n in reader.inputs)))


def tidied(before: Model, after: Model) -> Model:
    """Without the nodes and weights that the edit has left unused. Others stay, used or not."""
    graph = after.graph
    needed = _needed(after, set())
    idle = (
        set(before.graph.defined_names()) - _needed(before, set())
        if _has_unused(after, needed)
        else set()
    )
    needed = _needed(after, idle) if idle else needed
    tidy = graph.with_nodes(
        tuple(node for node in graph.nodes if not needed.isdisjoint(node.outputs)),
        initializers={name: t for name, t in graph.initializers.items() if name in needed},
        ir3_inputs=graph.ir3_inputs if graph.inputs == before.graph.inputs else (),
    )
    uncalled = (
        before.graphs.keys() - graphs_used_by(before.graph, before) if before.functions else set()
    )
    kept = graphs_used_by(tidy, after)
    return after.changed(
        graphs={
            g: kept.get(g, each) for g, each in after.graphs.items() if g in kept or g in uncalled
        }
    )


def _has_unused(model: Model, needed: set[str]) -> bool:
    return not needed.issuperset(model.graph.defined_names())


def _needed(model: Model, also: set[str]) -> set[str]:
    graph = model.graph
    needed = {port.name for port in (*graph.inputs, *graph.outputs)} | also
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(reads(node, model.graphs), filter(None, node.outputs))
    return needed


def is_array_file(text: str) -> bool:
    return text.casefold().endswith((".npy", ".npz"))


def name_and_values(text: str, known: Collection[str]) -> tuple[str, str]:
    """A path is all that follows the first `=`, since that is what a recipe is allowed to read."""
    return halves(text, "=", () if is_array_file(text) else known)


def values_for(port: Port, text: str) -> dtypes.Array:
    """From a NumPy file, or as typed: one number fills the shape, and a list is given in JSON."""
    if is_array_file(text):
        with blaming(f"cannot use {Path(text).name}"):
            arrays = read_arrays(Path(text))
            if len(arrays) != 1 and port.name not in arrays:
                raise InputError(f"it has no array named {port.name!r}")
            return np.asarray(
                checked_value(port, arrays.get(port.name, next(iter(arrays.values()))))
            )
    try:
        values = np.array(
            json.loads(
                f"[{text.casefold()}]" if "," in text and "[" not in text else text.casefold()
            )
        )
    except (ValueError, RecursionError):
        raise InputError(
            f"{text!r} is neither a number, a list of numbers nor an .npy file"
        ) from None
    if not values.ndim and port.shape:
        sizes = [size for size in port.shape if isinstance(size, int)]
        if len(sizes) < len(port.shape):
            raise InputError(f"{port.name!r} has a dynamic axis, so give all of its values")
        values = np.full(sizes, values)
    return np.asarray(checked_value(port, values))
