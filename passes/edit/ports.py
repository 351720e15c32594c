"""Edits of what a model's inputs and outputs are called, and of which it has."""

from dataclasses import replace

from onnx import ModelProto

from graphwright.analysis.sized import SizedModel
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Port
from graphwright.core.remarks import set_metadata
from graphwright.core.tensor import Tensor
from graphwright.passes.edit.definitions import Definition, Freezing, Renaming
from graphwright.passes.edit.lookup import (
    MalformedError,
    halves,
    listed,
    names_of,
    port_named,
)
from graphwright.passes.edit.surgery import name_and_values, values_for
from graphwright.passes.extract.cutting import require_main_tensors
from graphwright.passes.extract.extract import port_declarer


def rename(editor: Editor, text: str) -> Definition:
    model = editor.model()
    ports = (*model.graph.inputs, *model.graph.outputs)
    tensors = set(model.graph.defined_names())
    axes = {size for port in ports for size in port.shape or () if isinstance(size, str)}
    old, new = halves(text, "=", tensors | axes)
    if old == new:
        raise InputError(f"{old!r} has that name already")
    if old in axes and old not in names_of(ports):
        if new in axes:
            raise InputError(f"another axis is named {new!r}, and the two may differ in size")
        return _rename_axis(editor, old, new)
    if old not in tensors:
        raise unknown_name("tensor or axis", old, tensors | axes)
    if new in names_of(ports):
        raise InputError(f"an input or output is named {new!r} already")
    names = {old: new, new: editor.names.fresh(new)} if new in editor.names.taken else {old: new}
    editor.become(model.renamed(names), "rename", "")
    claim = "the outputs equal those before the edit, under the new name"
    return Renaming(why=f"{old} is now named {new}.", claim=claim, old=old, new=new)


def _rename_axis(editor: Editor, old: str, new: str) -> Definition:
    def of(port: Port) -> Port:
        if not port.shape or {old, new}.isdisjoint(port.shape):
            return port
        # An inner tensor may use the new name for some other size.
        return port.with_shape(
            tuple(new if d == old else None if d == new else d for d in port.shape)
        )

    for graph in editor.model().graphs.values():
        editor.put_frame(
            replace(
                graph,
                inputs=tuple(map(of, graph.inputs)),
                outputs=tuple(map(of, graph.outputs)),
                value_info={name: of(port) for name, port in graph.value_info.items()},
            )
        )
    return Definition(why=f"The axis {old} is now named {new}.")


def reorder(editor: Editor, text: str) -> Definition:
    """The named ports come first, each among its own kind."""
    frame = editor.frame()
    ports = (*frame.inputs, *frame.outputs)
    names = [
        port_named(ports, "input or output", name).name for name in listed(text, names_of(ports))
    ]

    def place(port: Port) -> int:
        return names.index(port.name) if port.name in names else len(names)

    inputs, outputs = (tuple(sorted(each, key=place)) for each in (frame.inputs, frame.outputs))
    editor.set_interface(inputs=inputs, outputs=outputs)
    order = f"{', '.join(names_of(inputs))} and the outputs {', '.join(names_of(outputs))}"
    return Definition(why=f"The inputs are now {order}.")


def expose(editor: Editor, name: str) -> Definition:
    model, frame = editor.model(), editor.frame()
    require_main_tensors(model, name)
    if name in names_of(frame.outputs):
        raise InputError(f"{name!r} is an output already")
    port = _input_named(model, name) or port_declarer(SizedModel(model))(name)
    inner = {each: declared for each, declared in frame.value_info.items() if each != name}
    editor.set_interface(outputs=(*frame.outputs, port), value_info=inner)
    claim = "the other outputs equal those before the edit, and the new one is as declared"
    return Definition(why=f"{name} is now an output too.", claim=claim)


def _input_named(model: Model, name: str) -> Port | None:
    return next((port for port in model.graph.inputs if port.name == name), None)


def drop_output(editor: Editor, text: str) -> Definition:
    outputs = editor.frame().outputs
    name = port_named(outputs, "output", text).name
    if set(names_of(outputs)) == {name}:
        raise InputError(f"{name!r} is the only output; expose another tensor first")
    editor.set_interface(outputs=tuple(port for port in outputs if port.name != name))
    claim = "the other outputs equal those before the edit"
    return Definition(why=f"{name} is no longer an output.", claim=claim)


def freeze(editor: Editor, text: str) -> Definition:
    inputs = editor.frame().inputs
    name, given = name_and_values(text, names_of(inputs))
    port = port_named(inputs, "input", name)
    if not port.dtype:
        raise InputError(f"{name!r} is not a tensor")
    value = values_for(port, given)
    editor.set_interface(inputs=tuple(each for each in inputs if each.name != name))
    editor.store(name, Tensor.of(value, port.dtype))
    sizes = {
        d: size
        for d, size in zip(port.shape or (), value.shape, strict=False)
        if isinstance(d, str)
    }
    tied = {
        other.name: {
            a: sizes[d]
            for a, d in enumerate(other.shape or ())
            if isinstance(d, str) and d in sizes
        }
        for other in inputs
    }
    claim = "the outputs equal those of the model before, fed that value"
    return Freezing(
        why=f"The input {name} is now a constant.", claim=claim, name=name, value=value, tied=tied
    )


def set_model_metadata(editor: Editor, text: str) -> Definition:
    key, mark, value = text.partition("=")
    if not (key.strip() and mark):
        raise MalformedError
    extras = ModelProto.FromString(editor.model().extras)
    set_metadata(extras, key.strip(), value)
    editor.set_header(extras=extras.SerializeToString())
    return Definition(why=f"The metadata entry {key.strip()} is set.")
