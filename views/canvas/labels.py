"""The words on a box and on a wire."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from graphwright.core import dtypes
from graphwright.core.io.plain import DEFAULT_OP
from graphwright.core.model import DOMAIN_MARK, Body, Model, Node, RawAttribute
from graphwright.core.operators import COMMUTATIVE, schema_of
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, Shape, Values
from graphwright.core.tensor import Tensor
from graphwright.core.units import counted, format_bytes
from graphwright.views.canvas.boxes import Box, Line, Wire
from graphwright.views.text import visible

Facts = Mapping[str, Fact]

TITLE_LIMIT = 32
_DIM_LIMITS = (24, 12, 9, 6, 3)
_LABEL_LIMIT = 38
_DETAILS_LIMIT = 300
_VALUE_LIMIT = 18
_MOST_VALUES = 6
_MOST_LINES = 6


class Labeller:
    def __init__(self, model: Model, facts: Facts) -> None:
        self._model = model
        self._facts = facts
        self._stored: dict[str, Tensor] = dict(model.constants)
        for graph in model.graphs.values():
            self._stored.update(graph.initializers)

    def node_box(self, node: Node, weights: list[str]) -> Box:
        """`weights` are the tensors that the node reads and that no wire brings."""
        if self._model.is_plain:
            op = "" if node.op == DEFAULT_OP else visible(node.op, TITLE_LIMIT)
            box = Box("node", visible(node.name, TITLE_LIMIT), node.name, (node.id,), node.op, op)
        else:
            box = Box("node", _title(node.op), node.label, (node.id,), node.op)
            if weights:
                self._add_weights(box, node, weights)
        if node.attributes:
            box.details = "\n".join(map(_attribute_text, node.attributes.items()))
        if len(self._model.graphs) > 1:
            box.lines += tuple(self._doors(node))
        return box

    def _add_weights(self, box: Box, node: Node, weights: list[str]) -> None:
        lines = [self._weight_line(node, name) for name in weights[:_MOST_LINES]]
        if len(weights) > _MOST_LINES:
            lines[-1] = Line(f"{len(weights) - _MOST_LINES + 1} more", "")
        # "Sub 1" reads as x - 1, so it must not stand for 1 - x.
        reads_well = node.op in COMMUTATIVE or node.input(0) not in weights
        if len(lines) == 1 and lines[0].value.startswith("= ") and reads_well:
            box.aside = lines[0].value.removeprefix("= ")
        else:
            box.lines = tuple(lines)

    def wire(self, tensor: str, source: int) -> Wire:
        """With no readers yet."""
        fact = self._facts.get(tensor, NOTHING_KNOWN)
        if self._model.is_plain:
            size = format_bytes(fact.size) if fact.size and fact.size > 1 else ""
            return Wire(tensor, source, [], size)
        return Wire(tensor, source, [], *_wire_words(fact.dtype, fact.shape, fact.values))

    def _value_text(self, name: str) -> str:
        """A short constant's value, as "= 0.5"; or else its type."""
        known = self._stored.get(name) or self._facts.get(name, NOTHING_KNOWN)
        # A value that a caller can override is only a default.
        if name in self._model.constants and (values := _values_text(self._stored[name])):
            return f"= {values}"
        return _type_text(known.dtype, known.shape)

    def _weight_line(self, node: Node, name: str) -> Line:
        label = ""
        if node.is_standard and name in node.inputs:
            label = _input_name(node.op, self._model.opset, node.inputs.index(name))
        if label and (uses := node.inputs.count(name)) > 1:
            label += f" and {uses - 1} more"
        return Line(label or visible(name, _VALUE_LIMIT), self._value_text(name), name)

    def _doors(self, node: Node) -> Iterator[Line]:
        graphs = node.bodies if node.attributes else {}
        if function := self._model.function_called_by(node):
            graphs["function"] = function.id
        for name, graph in graphs.items():
            size = counted(len(self._model.graphs[graph].nodes), "node")
            yield Line(visible(name, _VALUE_LIMIT), f"{size} ›", graph=graph)


@lru_cache(maxsize=1024)
def _title(op: str) -> str:
    return visible(op.rpartition(DOMAIN_MARK)[2], TITLE_LIMIT)


@lru_cache(maxsize=1024)
def _input_name(op: str, opset: int, index: int) -> str:
    schema = schema_of(op, opset)
    if schema is None or not schema.inputs:
        return ""
    last = schema.inputs[-1]
    if index >= len(schema.inputs) - 1 and last.option == type(last.option).Variadic:
        return f"input {index}"
    return str(schema.inputs[index].name) if index < len(schema.inputs) else ""


@lru_cache(maxsize=4096)
def _wire_words(dtype: int, shape: Shape | None, values: Values | None) -> tuple[str, str, bool]:
    """The label, the details, and whether the tensor is only a shape or a part of one."""
    label, details = _type_text(dtype, shape), Fact(dtype, shape).describe()
    if values is not None:
        listed = ", ".join("?" if value is None else str(value) for value in values)
        details += f" = [{listed}]" if shape else f" = {listed}"
    is_short = shape is not None and len(shape) <= 1 and all(isinstance(d, int) for d in shape)
    is_shape = values is not None or (dtype == dtypes.INT64 and is_short)
    return label, "" if details in (label, "?") else visible(details, _DETAILS_LIMIT), is_shape


@lru_cache(maxsize=4096)
def _type_text(dtype: int, shape: Shape | None) -> str:
    """As "float[batch,3,224,224]". Long symbols are cut short, so that every axis shows."""
    name = dtypes.type_name(dtype) if dtype else ""
    if shape is None:
        return name
    for limit in _DIM_LIMITS:
        dims = (str(dim) if isinstance(dim, int) else _cut_short(str(dim), limit) for dim in shape)
        text = f"{name}[{','.join(dims)}]"
        if len(text) <= _LABEL_LIMIT:
            break
    return visible(text, _LABEL_LIMIT + 8)


def _cut_short(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _values_text(tensor: Tensor) -> str:
    """Empty unless the values are few and short."""
    most = _MOST_VALUES if tensor.dtype in (dtypes.INT64, dtypes.INT32) else 1
    if tensor.size > most or tensor.rank > 1 or tensor.dtype not in dtypes.NATIVE:
        return ""
    text = ", ".join(map(_number_text, tensor.numpy().reshape(-1).tolist()))
    text = f"[{text}]" if tensor.rank else text
    return text if len(text) <= _VALUE_LIMIT else ""


def _number_text(number: float) -> str:
    if isinstance(number, float):
        return f"{number:.4g}"
    # Slice writes "to the end" as the largest integer.
    return str(number) if abs(number) < (1 << 63) - 1 else "∞" if number > 0 else "-∞"


def _attribute_text(attribute: tuple[str, object]) -> str:
    name, value = attribute
    values = value[:12] if isinstance(value, tuple) else (value,)
    text = ", ".join(map(_item_text, values))
    if isinstance(value, tuple):
        text = f"[{text}{', …' if len(value) > len(values) else ''}]"
    return f"{visible(name, TITLE_LIMIT)} = {visible(text, 60)}"


def _item_text(item: object) -> str:
    if isinstance(item, Tensor):
        return _values_text(item) or _type_text(item.dtype, item.shape)
    if isinstance(item, Body):
        return "a graph"
    if isinstance(item, RawAttribute):
        return f"the caller's {item.refers_to}" if item.refers_to else "…"
    return f"{item:.6g}" if isinstance(item, float) else str(item)
