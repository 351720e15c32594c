"""Joins two models: outputs of the first feed inputs of the second."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphwright.analysis.describe import describe_port
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, blaming
from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Body, Model, Port
from graphwright.passes.edit.definitions import Definition, Joining
from graphwright.passes.edit.lookup import halves, listed, names_of, port_named
from graphwright.passes.rewrite.optimize import optimize_in


def join(editor: Editor, text: str) -> Definition:
    pairs, _, source = text.partition("=") if "=" in text else ("", "", text)
    second = load(source.strip())
    second.require_onnx("join")
    links = _links(editor.model(), second, pairs)
    other = Editor(second)
    if second.functions:
        optimize_in(other, only=["functions"])
    opset = max(editor.model().opset, second.opset)
    for each in (editor, other):
        if 0 < each.model().opset < opset:
            with blaming(each.model().name):
                optimize_in(each, opset=opset, only=["drop-unused-constants"])
    added = other.model()
    sources = _free_port_names(editor, added, links)
    first = editor.model()
    names = copy_into(editor, added, sources)
    outputs = [port for port in first.graph.outputs if port.name not in sources.values()]
    for port in added.graph.outputs:
        outputs.append(replace(port, name=names[port.name]))
    inputs = [replace(p, name=names[p.name]) for p in added.graph.inputs if p.name not in links]
    editor.set_interface(inputs=(*first.graph.inputs, *inputs), outputs=tuple(outputs))
    editor.set_header(
        opsets=_opsets(first, added), ir_version=max(first.ir_version, added.ir_version)
    )
    ports = [p.name for p in (*added.graph.inputs, *added.graph.outputs) if p.name not in links]
    fed = ", ".join(f"{output} feeds {name}" for name, output in links.items())
    return Joining(
        why=f"{second.name} is joined on, at opset {opset}: {fed}.",
        claim="the outputs equal those of running one model after the other",
        notes=tuple(f"{n!r} of {second.name} is now {names[n]!r}" for n in ports if names[n] != n),
        second=second,
        links=links,
        names={
            name: names[name] for name in names_of((*second.graph.inputs, *second.graph.outputs))
        },
    )


def _free_port_names(editor: Editor, second: Model, links: Mapping[str, str]) -> dict[str, str]:
    """Renames what will be inside, where a port of the second has its name. Returns the links."""
    first = editor.model()
    staying = {
        *names_of(first.graph.inputs),
        *(set(names_of(first.graph.outputs)) - {*links.values()}),
    }
    wanted = [n for n in names_of((*second.graph.inputs, *second.graph.outputs)) if n not in links]
    names = {
        n: editor.names.fresh(n) for n in wanted if n in editor.names.taken and n not in staying
    }
    editor.become(first.renamed(names), "rename", "")
    editor.names.taken -= names.keys()
    return {name: names.get(output, output) for name, output in links.items()}


def _links(first: Model, second: Model, text: str) -> dict[str, str]:
    """As stated; or else by equal names; or else the only output to the only input."""
    outputs, inputs = first.graph.outputs, second.required_inputs
    pairs = [halves(pair, ":", names_of(outputs)) for pair in listed(text)]
    pairs = pairs or [(name, name) for name in names_of(outputs) if name in names_of(inputs)]
    if not pairs and len(outputs) == len(inputs) == 1:
        pairs = [(outputs[0].name, inputs[0].name)]
    if not pairs:
        raise InputError(
            f"say which of the outputs {', '.join(names_of(outputs))} feeds which of the inputs "
            f"{', '.join(names_of(inputs))}, as in OUTPUT:INPUT=MODEL"
        )
    for output, name in pairs:
        _require_fit(port_named(outputs, "output", output), port_named(inputs, "input", name))
    return {name: output for output, name in pairs}


def _require_fit(given: Port, taken: Port) -> None:
    fits = given.dtype == taken.dtype
    if given.shape is not None and taken.shape is not None:
        sizes = zip(given.shape, taken.shape, strict=False)
        differ = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
        is_freer = any(
            isinstance(b, int) and not isinstance(a, int)
            for a, b in zip(given.shape, taken.shape, strict=False)
        )
        fits = fits and len(given.shape) == len(taken.shape) and not differ and not is_freer
    if not fits:
        raise InputError(
            f"the output {given.name!r} is {describe_port(given)}, "
            f"but the input {taken.name!r} takes only {describe_port(taken)}"
        )


def _opsets(first: Model, second: Model) -> dict[str, int]:
    for domain in first.opsets.keys() & second.opsets.keys():
        users = (any(n.domain == domain for n in m.nodes.values()) for m in (first, second))
        if first.opsets[domain] != second.opsets[domain] and all(users):
            raise InputError(f"the two models use different versions of the operators of {domain}")
    used = {node.domain for node in second.nodes.values()}
    return {
        **second.opsets,
        **first.opsets,
        **{d: v for d, v in second.opsets.items() if d in used},
    }


def copy_into(editor: Editor, model: Model, given: Mapping[str, str]) -> dict[str, str]:
    """Adds another model's nodes, bodies and weights. Returns the new name of each tensor."""
    names = {
        name: given.get(name) or editor.names.fresh(name)
        for name in dict.fromkeys(model.defined_names())
    }
    model = model.renamed({old: new for old, new in names.items() if old != new})
    if model.functions or model.graph.sparse_initializers:
        raise InputError(f"{model.name} has functions or sparse weights, which cannot be copied")
    ids = {graph: MAIN if graph == MAIN else editor.new_id() for graph in model.graphs}

    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        return Body(ids[value.graph]) if isinstance(value, Body) else value

    for graph in model.graphs.values():
        if graph.id != MAIN:
            editor.put_frame(replace(graph, id=ids[graph.id]))
        for name, tensor in graph.initializers.items():
            editor.store(name, tensor, ids[graph.id])
        for node in graph.nodes:
            attributes = {name: moved(value) for name, value in node.attributes.items()}
            editor.put(
                replace(node, id=editor.new_id(), graph=ids[graph.id], attributes=attributes)
            )
    return names
