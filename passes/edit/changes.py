"""Edits that change what a model computes, on purpose."""

import re
from dataclasses import replace
from typing import Any

from graphwright.analysis.describe import describe_attribute
from graphwright.analysis.sized import SizedModel
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.io.load import parse_text
from graphwright.core.lookup import names_of_nodes, node_named
from graphwright.core.model import Model, Node, Port
from graphwright.core.tensor import Tensor
from graphwright.passes.edit.definitions import Definition
from graphwright.passes.edit.joining import copy_into
from graphwright.passes.edit.lookup import (
    MalformedError,
    halves,
    listed,
    names_of,
)
from graphwright.passes.edit.surgery import is_array_file, name_and_values, redirect, values_for
from graphwright.passes.extract.cutting import require_main_tensors
from graphwright.passes.extract.extract import port_declarer
from graphwright.passes.rewrite.validity import signature_of


def _nodes(model: Model, text: str) -> list[Node]:
    names = listed(text, names_of_nodes(model.graph.nodes))
    if not names:
        raise MalformedError
    return list(dict.fromkeys(node_named(model, name, model.graph.nodes) for name in names))


def _named(nodes: list[Node]) -> str:
    return (
        f"The {nodes[0].op} at {nodes[0].label}"
        if len(nodes) == 1
        else f"Each of {len(nodes)} nodes"
    )


def bypass(editor: Editor, text: str) -> Definition:
    """What read a node's first output reads its first input that is no constant."""
    nodes = _nodes(editor.model(), text)
    for node_id in [node.id for node in nodes]:
        model = editor.model()
        node, dag = model.nodes[node_id], Dag.of(model)
        given = [name for name in node.inputs if name]
        if not given:
            raise InputError(f"the {node.op} at {node.label} has no input to hand on")
        if used := [n for n in node.outputs[1:] if n in dag.readers or n in dag.outputs]:
            raise InputError(
                f"the {node.op} at {node.label} also gives {used[0]!r}, which is needed"
            )
        source = next((name for name in given if name not in model.constants), given[0])
        redirect(editor, node, {node.output: source})
        editor.commit("bypass", "")
    return Definition(why=f"{_named(nodes)} is bypassed.")


def delete(editor: Editor, text: str) -> Definition:
    """What depends on the nodes goes too. If an output goes, what they read takes its place."""
    model = editor.model()
    nodes, dag = _nodes(model, text), Dag.of(model)
    gone = {node.id for node in nodes} | dag.descendants(node.id for node in nodes)
    lost = {name for node in gone for name in dag.writes[node]}
    outputs = [port for port in model.graph.outputs if port.name not in lost]
    if len(outputs) < len(model.graph.outputs):
        declare, kept = port_declarer(SizedModel(model)), names_of(outputs)
        read = dict.fromkeys(name for node in nodes for name in dag.reads[node.id])
        ends = [n for n in read if n in dag.producer and n not in {*lost, *kept, *model.constants}]
        outputs += map(declare, ends)
    if not outputs:
        raise InputError("nothing of the model would be left")
    editor.remove(*(model.nodes[node] for node in dag.order if node in gone))
    editor.set_interface(outputs=tuple(outputs))
    ending = f"the outputs are {', '.join(names_of(outputs))}"
    return Definition(why=f"{_named(nodes)} is deleted, with all that depends on it; {ending}.")


def _node_and_setting(model: Model, text: str) -> tuple[Node, str, str]:
    name, rest = halves(text, ":", names_of_nodes(model.graph.nodes))
    return node_named(model, name, model.graph.nodes), *halves(rest)


def set_attribute(editor: Editor, text: str) -> Definition:
    model = editor.model()
    node, name, given = _node_and_setting(model, text)
    signature = signature_of(node.op, model.opset)
    kinds = (
        signature.attributes if signature else {n: _kind_of(v) for n, v in node.attributes.items()}
    )
    if name not in kinds:
        raise unknown_name(f"attribute of {node.op}", name, kinds)
    kind, is_list = kinds[name] or (object, False)
    if kind not in (int, float, str):
        raise InputError(f"{name} is neither a number nor text; replace the node instead")
    words = listed(given.strip("[]()")) if is_list else [given]
    try:
        values = tuple(kind(word.strip("\"'")) for word in words)
    except ValueError:
        raise InputError(
            f"{name} takes {'whole ' if kind is int else ''}numbers, not {given!r}"
        ) from None
    if not values or any(isinstance(value, int) and abs(value) >= 1 << 63 for value in values):
        raise InputError(f"{name} cannot be {given!r}")
    value = values if is_list else values[0]
    editor.put(replace(node, attributes={**node.attributes, name: value}))
    return Definition(why=f"{_named([node])} now has {name} = {describe_attribute(value)}.")


def _kind_of(value: Any) -> tuple[type, bool]:
    return (type(value[0]), True) if isinstance(value, tuple) and value else (type(value), False)


def replace_weight(editor: Editor, text: str) -> Definition:
    model = editor.model()
    weights = {**model.constants, **model.graph.initializers}
    name, given = name_and_values(text, weights)
    require_main_tensors(model, name)
    if name not in weights:
        raise InputError(f"{name!r} is not a weight")
    old = weights[name]
    # One number fills the old shape. Other values bring their own, which the readers must take.
    is_one_number = not (is_array_file(given) or "[" in given or "," in given)
    values = values_for(Port.of(name, old.dtype, old.shape if is_one_number else None), given)
    editor.remove(*(node for node in model.graph.nodes if name in node.outputs))
    editor.store(name, Tensor.of(values, old.dtype))
    editor.set_interface(ir3_inputs=())
    return Definition(why=f"The weight {name} has new values.")


def rewire(editor: Editor, text: str) -> Definition:
    model = editor.model()
    node, place, source = _node_and_setting(model, text)
    if not place.isdecimal() or int(place) > len(node.inputs):
        raise InputError(
            f"the inputs of the {node.op} are numbered from 0 to {len(node.inputs) - 1}"
        )
    require_main_tensors(model, source)
    inputs = (*node.inputs[: int(place)], source, *node.inputs[int(place) + 1 :])
    editor.put(replace(node, inputs=inputs))
    return Definition(why=f"{_named([node])} now reads {source} as its input {place}.")


def replace_nodes(editor: Editor, text: str) -> Definition:
    """The lines read any tensor of the model, and define anew what the nodes gave to others."""
    model = editor.model()
    names, lines = halves(text, "=", names_of_nodes(model.graph.nodes))
    nodes, dag = _nodes(model, names), Dag.of(model)
    ids = {node.id for node in nodes}
    freed = {name for node in nodes for name in node.outputs if name}
    visible = set(model.graph.defined_names()) - freed
    words = {quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\w+)', lines)}
    added = _parsed(model, lines, sorted(words & visible))
    defined = {name for node in added.graph.nodes for name in node.outputs}
    for name in sorted(freed - defined):
        if name in dag.outputs or not ids.issuperset(dag.readers.get(name, ())):
            raise InputError(f"the lines must define {name!r}, which the rest of the model needs")
    editor.remove(*nodes)
    copy_into(editor, added, {name: name for name in (*names_of(added.graph.inputs), *freed)})
    ops = ", ".join(node.op for node in added.graph.nodes)
    return Definition(why=f"{_named(nodes)} is replaced by {ops}.")


def _parsed(model: Model, lines: str, inputs: list[str]) -> Model:
    def quoted(name: str) -> str:
        return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'

    opsets = ", ".join(f"{quoted(domain)}: {version}" for domain, version in model.opsets.items())
    ports = ", ".join(f"float {quoted(name)}" for name in inputs)
    return parse_text(
        f"<ir_version: 10, opset_import: [{opsets}]> lines ({ports}) => () {{\n{lines}\n}}"
    )
