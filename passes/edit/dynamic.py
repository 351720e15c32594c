"""Edits of a fixed axis: make it dynamic, or give the batch another size."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from graphwright.core.editor import Editor
from graphwright.core.errors import InputError
from graphwright.core.model import Model, Port
from graphwright.core.shapes.dims import Dim, exact_quotient, is_unknown, symbol
from graphwright.core.shapes.fact import Fact
from graphwright.passes.edit.batching import Batcher
from graphwright.passes.edit.definitions import AtOldSize, Batching, Definition
from graphwright.passes.edit.facts import facts_of
from graphwright.passes.edit.lookup import MalformedError, axis_of, listed, names_of, port_named
from graphwright.passes.edit.stretching import Stretcher
from graphwright.passes.edit.surgery import declared_shape, set_ports, with_size
from graphwright.passes.rewrite.optimize import optimize_in

MAX_BATCH = 4096
BATCH_NAME = re.compile(r".*batch.*|bs?|n", re.IGNORECASE)
_LENGTH_NAME = re.compile(r".*(seq|len|time|step|frame|token|sample).*|[lst]", re.IGNORECASE)


def make_dynamic(editor: Editor, *texts: str) -> Definition:
    """All the texts give the same name, so their axes are one."""
    name = new_size(texts[0])
    if name.lstrip("-").isdecimal():
        raise InputError("a dynamic axis needs a name; --resize gives a batch another size")
    axes = _axes(editor.model(), texts)
    size = _fixed_size(editor.model(), axes)
    if size is None:
        _declare(editor, axes, name)
        return Definition(why=f"The axis was dynamic already, and is now named {name}.")
    is_first_of_one = size == 1 and 0 in axes.values() and not _LENGTH_NAME.fullmatch(name)
    if is_first_of_one or BATCH_NAME.fullmatch(name):
        return _make_batch(editor, axes, size, name)
    return _make_length(editor, axes, size, name)


def resize_batch(editor: Editor, *texts: str) -> Definition:
    text = new_size(texts[0])
    if not text.isdecimal() or not 0 < int(text) <= MAX_BATCH:
        raise InputError(f"the new size must be a whole number from 1 to {MAX_BATCH}")
    axes, count = _axes(editor.model(), texts), int(text)
    size = _fixed_size(editor.model(), axes)
    if size is None:
        raise InputError("the axis is dynamic; optimize --dim gives it a size")
    name = editor.names.fresh("resized_batch")
    batching = _make_batch(editor, axes, size, name)
    optimize_in(editor, dims={name: count}, only=["fold-known-sizes", "remove-dead-node"])
    why = f"The batch of {', '.join(axes)} goes from {size} to {count}."
    return replace(batching, why=why, counts=(count,), claim=_claim((count,)))


def new_size(text: str) -> str:
    return text.rpartition("=")[2].strip()


def _axes(model: Model, texts: Sequence[str]) -> dict[str, int]:
    axes: dict[str, int] = {}
    ports = model.required_inputs
    for text in texts:
        names, _, axis = (part.strip() for part in text.rpartition("=")[0].rpartition(":"))
        if not (names and new_size(text)):
            raise MalformedError
        every = [port.name for port in ports if port.shape]
        for name in every if names == "*" else listed(names, names_of(ports)):
            found = axis_of(port_named(ports, "input", name), axis)
            if axes.setdefault(name, found) != found:
                raise InputError(f"two axes of {name!r} cannot become dynamic under one name")
    if not axes:
        raise InputError("no input has such an axis")
    return axes


def _fixed_size(model: Model, axes: Mapping[str, int]) -> int | None:
    declared = ((p.shape or ())[axes[p.name]] for p in model.graph.inputs if p.name in axes)
    sizes = sorted({size for size in declared if isinstance(size, int)})
    if len(sizes) > 1:
        raise InputError(f"the axes have the sizes {sizes[0]} and {sizes[1]}, so they are not one")
    if sizes == [0]:
        raise InputError("the axis has the size 0, so nothing shows where it goes")
    return sizes[0] if sizes else None


def _declare(editor: Editor, axes: Mapping[str, int], size: int | str) -> None:
    for port in editor.frame().inputs:
        if port.name in axes and port.shape:
            set_ports(editor, port.with_shape(with_size(port.shape, axes[port.name], size)))


def _prepare(editor: Editor, axes: dict[str, int], size: int, name: str) -> None:
    """Axes that have the name already join in. What hides a shape is simplified away."""
    for port in editor.model().required_inputs:
        if port.shape and name in port.shape:
            axes.setdefault(port.name, port.shape.index(name))
    _declare(editor, axes, size)
    editor.commit("declare", "")
    model = editor.model()
    shapes = {fact.shape for fact in facts_of(model).values()}
    if len(model.graphs) > 1 or any(s is None or any(map(is_unknown, s)) for s in shapes):
        revealing = ["constants", "control-flow", "fold-known-sizes", "remove-dead-node"]
        optimize_in(editor, only=revealing, inline_functions=True)


def _finish(
    editor: Editor, axes: Mapping[str, int], name: str, shapes: Mapping[str, Sequence[Dim] | None]
) -> None:
    """Declares the new shapes of the interface, and none inside: those are of the old size."""
    _declare(editor, axes, name)
    for port in editor.frame().outputs:
        if port.name in shapes and port.dtype:
            unknown = (None,) * len(port.shape or ())
            set_ports(editor, port.with_shape(declared_shape(shapes[port.name]) or unknown))
    frame = editor.frame()
    types = {n: Port.of(n, p.dtype, None) for n, p in frame.value_info.items() if p.dtype}
    is_standard = all(node.is_standard for node in editor.model().nodes.values())
    editor.set_interface(value_info={} if is_standard else types)
    editor.commit("dynamic", "")


def _make_batch(editor: Editor, axes: dict[str, int], size: int, name: str) -> Batching:
    _prepare(editor, axes, size, name)
    model, runs = editor.model(), symbol(name)
    facts = facts_of(model)
    results: dict[str, int | None] = {}
    shapes: dict[str, Sequence[Dim] | None] = {}
    notes = []
    if size == 1:
        batcher = Batcher(editor, facts, axes, runs)
        batcher.run()
        for output, place in batcher.outputs.items():
            has_new_axis = len(place.shape) != facts[output].rank
            results[output], shapes[output] = (
                None if has_new_axis else place.axis,
                place.whole(runs),
            )
            if has_new_axis:
                notes.append(f"the output {output!r} had lost the batch axis, and gets it in front")
    else:
        stretcher = Stretcher(editor, axes, runs, is_batch=True)
        stretcher.run()
        shapes = _changed_outputs(model, facts, stretcher.facts)
        for output, shape in shapes.items():
            found = (a for a, dim in enumerate(shape or ()) if exact_quotient(dim, runs))
            results[output] = next(found, 0)
    _finish(editor, axes, name, shapes)
    if shared := [port.name for port in model.required_inputs if port.name not in axes]:
        notes.append(f"all rows of the batch share {', '.join(shared)}, whose shape stays")
    counts = tuple(dict.fromkeys((3, size, 1, 2)))
    return Batching(
        why=f"The batch of {', '.join(axes)}, which was {size}, is now the dynamic axis {name}.",
        claim=_claim(counts),
        notes=tuple(notes),
        inputs=axes,
        results=results,
        size=size,
        counts=counts,
    )


def _claim(counts: Sequence[int]) -> str:
    sizes = ", ".join(map(str, sorted(counts)))
    return f"a batch of N equals N runs of the model before, for N = {sizes}"


def _changed_outputs(
    model: Model, old: Mapping[str, Fact], new: Mapping[str, Fact]
) -> dict[str, Sequence[Dim] | None]:
    names = names_of(model.graph.outputs)
    return {n: new[n].shape for n in names if new[n].shape is None or new[n].shape != old[n].shape}


def _make_length(editor: Editor, axes: dict[str, int], size: int, name: str) -> Definition:
    _prepare(editor, axes, size, name)
    model = editor.model()
    stretcher = Stretcher(editor, axes, symbol(name), is_batch=False)
    stretcher.run()
    _finish(editor, axes, name, _changed_outputs(model, facts_of(model), stretcher.facts))
    notes, sizes = [], [size // 2, size - 1]
    if stretcher.tables:
        table = stretcher.tables[0]
        notes.append(f"{name} can be at most {size}: the table {table!r} has no rows beyond that")
    else:
        sizes += [size + 1, 2 * size]
    notes += [
        f"the {node.op} at {node.label} still counts from the start of the axis, whatever its size"
        for node in list(stretcher.fixed_positions.values())[:3]
    ]
    return AtOldSize(
        why=f"The axis of {', '.join(axes)} that had the size {size} is now the dynamic {name}.",
        claim=f"at {name}={size} the outputs equal those before the edit",
        notes=tuple(notes),
        other_sizes=tuple({name: each} for each in dict.fromkeys(sizes) if each),
        inputs=axes,
        size=size,
    )
