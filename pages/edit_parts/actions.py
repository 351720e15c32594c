"""The edits that are on offer for what is selected, each as a small form."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx

from graphwright.analysis.describe import describe_attribute
from graphwright.core import dtypes
from graphwright.core.io.encode import encode_node
from graphwright.core.model import Model, Node, Port
from graphwright.core.operators import default_attributes
from graphwright.core.tensor import Tensor
from graphwright.passes.edit.dynamic import BATCH_NAME
from graphwright.passes.edit.lookup import names_of
from graphwright.passes.rewrite.validity import signature_of

_TYPES = ("int32", "int64", "uint8", "int8", "float16", "float", "double", "bool")


@dataclass(frozen=True)
class FormField:
    label: str
    default: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The text for the edit, by what is shown."""
    files: tuple[str, ...] = ()
    """The kinds of file that may be sent in place of a text."""
    is_long: bool = False


@dataclass(frozen=True)
class Action:
    title: str
    kind: str
    parts: tuple[str | FormField, ...]
    """Joined, they are the text after the flag."""


def _action(title: str, kind: str, *parts: str | FormField) -> Action:
    return Action(title, kind, parts)


def _one_of(label: str, choices: Sequence[object]) -> FormField:
    return FormField(label, choices={str(choice): str(choice) for choice in choices})


def _values() -> FormField:
    return FormField("A number, or a list such as [1, 2]", files=("npy", "npz"))


def model_actions(model: Model) -> Iterator[Action]:
    if model.required_inputs:
        yield from _axis_actions(model, model.required_inputs[0])
    yield _action("Set metadata", "metadata", FormField("Key"), "=", FormField("Value"))
    yield _action("Take int64 out of the inside", "retype", "int64=int32")
    yield _action("Turn float16 into float", "retype", "float16=float")
    pairs = FormField("Which output feeds which input, as OUTPUT:INPUT (optional)")
    yield _action(
        "Join another model", "join", pairs, "=", FormField("Model", files=("onnx", "onnxtxt"))
    )


def tensor_actions(model: Model, name: str) -> Iterator[Action]:
    given = next((port for port in model.graph.inputs if port.name == name), None)
    result = next((port for port in model.graph.outputs if port.name == name), None)
    if given:
        yield from _axis_actions(model, given)
    if name in model.constants or name in model.graph.initializers:
        yield _action("Replace the weight", "weight", f"{name}=", _values())
    yield _action("Rename", "rename", f"{name}=", FormField("New name"))
    if port := given or result:
        yield from _port_actions(port, "input" if given else "output")
    if given:
        if given.dtype in dtypes.FLOATS:
            yield _action("Scale first", "scale", f"{name}=", FormField("Factor", "1/255"))
            yield _action(
                "Normalize first",
                "normalize",
                f"{name}=",
                FormField("MEAN:STD, or imagenet", "imagenet"),
            )
        yield _action("Freeze to a value", "freeze", f"{name}=", _values())
    elif result:
        axis = FormField("Axis", "-1")
        yield _action("End with Softmax", "softmax", f"{name}:", axis)
        yield _action("End with ArgMax", "argmax", f"{name}:", axis)
        yield _action("Drop the output", "drop-output", name)
    else:
        yield _action("Make it an output", "expose", name)


def _axis_actions(model: Model, port: Port) -> Iterator[Action]:
    """Other inputs with the same size on that axis are offered along with it, first."""
    choices = {}
    for axis, size in enumerate(port.shape or ()):
        alike = names_of(
            [p for p in model.required_inputs if (p.shape or ())[axis : axis + 1] == (size,)]
        )
        for names in (", ".join(alike), port.name) if isinstance(size, int) and alike else ():
            choices[f"Axis {axis} (now {size}) of {names}"] = f"{names.replace(', ', ',')}:{axis}="
    if choices:
        axes = FormField("Axis", choices=choices)
        has_fixed_batch = next(iter(choices.values())).endswith(":0=")
        name = FormField("Name", "batch" if has_fixed_batch else "size")
        yield _action("Make an axis dynamic", "dynamic", axes, name)
        if not any(BATCH_NAME.fullmatch(str(size)) for size in port.shape or ()):
            yield _action("Change the batch size", "resize", axes, FormField("New size", "4"))


def _port_actions(port: Port, side: str) -> Iterator[Action]:
    if axes := [size for size in port.shape or () if isinstance(size, str)]:
        yield _action("Rename an axis", "rename", _one_of("Axis", axes), "=", FormField("New name"))
    others = [name for name in _TYPES if name != dtypes.type_name(port.dtype)]
    yield _action("Change the type", f"{side}-type", f"{port.name}=", _one_of("Type", others))
    if len(port.shape or ()) > 2:
        yield _action("Move the channels last", "channels-last", port.name)
    yield _action(f"Make it the first {side}", "reorder", port.name)


def node_actions(model: Model, nodes: Sequence[Node]) -> Iterator[Action]:
    names = ",".join(next(filter(None, node.outputs), node.name) for node in nodes)
    if len(nodes) == 1:
        node = nodes[0]
        if attributes := _attributes(model, node):
            which = FormField("Attribute", choices=attributes)
            yield _action(
                "Set an attribute", "attribute", f"{names}:", which, "=", FormField("Value")
            )
        yield _action("Make its result an output", "expose", names)
        if inputs := {f"{place}: {name}": str(place) for place, name in enumerate(node.inputs)}:
            which = FormField("Input", choices=inputs)
            yield _action("Rewire an input", "rewire", f"{names}:", which, "=", FormField("Tensor"))
        if weights := [name for name in node.inputs if name in model.constants]:
            yield _action("Replace a weight", "weight", _one_of("Weight", weights), "=", _values())
    yield _action("Bypass", "bypass", names)
    yield _action("Delete, with all that follows", "delete", names)
    lines = FormField("Lines of ONNX text", "\n".join(map(_as_text, nodes)), is_long=True)
    yield _action("Replace by ONNX text", "replace", f"{names}=", lines)


def _attributes(model: Model, node: Node) -> dict[str, str]:
    signature = signature_of(node.op, model.opset)
    values = {**default_attributes(node.op, model.opset), **node.attributes}
    names = dict.fromkeys([*node.attributes, *(signature.attributes if signature else ())])
    return {f"{n} (now {describe_attribute(values[n])})" if n in values else n: n for n in names}


def _as_text(node: Node) -> str:
    """A start for the user's own lines."""
    if node.bodies or any(isinstance(v, Tensor) and v.size > 16 for v in node.attributes.values()):
        return ""
    return str(onnx.printer.to_text(encode_node(node))).strip()
