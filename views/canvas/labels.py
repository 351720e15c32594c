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
from graphwright.views.canvas.boxes import Box, BoxLine, Wire
from graphwright.views.canvas.symbols import Symbols
from graphwright.views.text import visible

Facts = Mapping[str, Fact]

TITLE_LIMIT = 32
_LABEL_LIMIT = 48
_DETAILS_LIMIT = 300
_VALUE_LIMIT = 18
_MOST_VALUES = 6
_MOST_LINES = 6


class Labeller:
    def __init__(self, model: Model, facts: Facts) -> None:
        self._model = model
        self._facts = facts
        self.symbols = Symbols(model)
        self._types: dict[tuple[int, Shape | None], str] = {}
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
            lines[-1] = BoxLine(f"{len(weights) - _MOST_LINES + 1} more", "")
        # "Sub 1" reads as x - 1, so it must not stand for 1 - x.
        reads_well = node.op in COMMUTATIVE or node.input(0) not in weights
        if len(lines) == 1 and lines[0].value.startswith("= ") and reads_well:
            box.aside = lines[0].value.removeprefix("= ")
        else:
            box.lines = tuple(lines)

    def wire(self, tensor: str, source: int) -> Wire:
        """With no readers and no words yet."""
        is_light = not self._model.is_plain and _is_shape(self._facts.get(tensor, NOTHING_KNOWN))
        return Wire(tensor, source, [], is_light=is_light)

    def add_words(self, wire: Wire) -> None:
        fact = self._facts.get(wire.tensor, NOTHING_KNOWN)
        if self._model.is_plain:
            wire.label = format_bytes(fact.size) if fact.size and fact.size > 1 else ""
        else:
            wire.label = self._type_text(fact.dtype, fact.shape)
            details = _in_full(fact.dtype, fact.shape, fact.values)
            wire.details = "" if details in (wire.label, "?") else details
        if wire.others:
            listed = [visible(name, _LABEL_LIMIT) for name in wire.others[:_MOST_LINES]]
            rest = len(wire.others) - len(listed)
            more = ", ".join(listed) + (f" and {rest:,} more" if rest else "")
            wire.details = f"{wire.details or wire.label}\nWith it go {more}".strip()
            wire.label = f"{wire.label} +{len(wire.others):,}".strip()

    def _type_text(self, dtype: int, shape: Shape | None) -> str:
        """As "float[B,3,224,224]"."""
        if (dtype, shape) not in self._types:
            text = dtypes.type_name(dtype) if dtype else ""
            if shape is not None:
                text += f"[{','.join(map(self.symbols.text, shape))}]"
            self._types[dtype, shape] = visible(text, _LABEL_LIMIT)
        return self._types[dtype, shape]

    def _value_text(self, name: str) -> str:
        """A short constant's value, as "= 0.5"; or else its type."""
        known = self._stored.get(name) or self._facts.get(name, NOTHING_KNOWN)
        # A value that a caller can override is only a default.
        if name in self._model.constants and (values := _values_text(self._stored[name])):
            return f"= {values}"
        return self._type_text(known.dtype, known.shape)

    def _weight_line(self, node: Node, name: str) -> BoxLine:
        label = ""
        if node.is_standard and name in node.inputs:
            label = _input_name(node.op, self._model.opset, node.inputs.index(name))
        if label and (uses := node.inputs.count(name)) > 1:
            label += f" and {uses - 1} more"
        return BoxLine(label or visible(name, _VALUE_LIMIT), self._value_text(name), name)

    def _doors(self, node: Node) -> Iterator[BoxLine]:
        graphs = node.bodies if node.attributes else {}
        if function := self._model.function_called_by(node):
            graphs["function"] = function.id
        for name, graph in graphs.items():
            size = counted(len(self._model.graphs[graph].nodes), "node")
            yield BoxLine(visible(name, _VALUE_LIMIT), f"{size} ›", graph=graph)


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


def _is_shape(fact: Fact) -> bool:
    """Whether a tensor is only a shape, or a part of one."""
    if fact.values is not None:
        return True
    return fact.dtype == dtypes.INT64 and fact.rank in (0, 1) and fact.static_shape is not None


@lru_cache(maxsize=4096)
def _in_full(dtype: int, shape: Shape | None, values: Values | None) -> str:
    text = Fact(dtype, shape).describe()
    if values is not None:
        listed = ", ".join("?" if value is None else str(value) for value in values)
        text += f" = [{listed}]" if shape else f" = {listed}"
    return visible(text, _DETAILS_LIMIT)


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
        return _values_text(item) or Fact(item.dtype, item.shape).describe()
    if isinstance(item, Body):
        return "a graph"
    if isinstance(item, RawAttribute):
        return f"the caller's {item.refers_to}" if item.refers_to else "…"
    return f"{item:.6g}" if isinstance(item, float) else str(item)
