"""Types, weights and attributes in a few words of plain text."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from onnx import AttributeProto, TypeProto, helper

from graphwright.core import dtypes
from graphwright.core.model import Body, Model, NodeId, Port, RawAttribute
from graphwright.core.tensor import Tensor
from graphwright.core.units import format_count

_SHOWN_VALUES = 8
_SHOWN_ITEMS = 16


def describe_flops(counted: int, uncounted_nodes: int) -> str:
    if not uncounted_nodes:
        return format_count(counted)
    return f"≥ {format_count(counted)}" if counted else "unknown"


def describe_nodes(model: Model, ids: Iterable[NodeId]) -> str:
    """As "3 Conv, Relu". The nodes of a plain graph go by their names."""
    counts = Counter(model.nodes[n].name if model.is_plain else model.nodes[n].op for n in ids)
    words = [name if n == 1 else f"{n:,} {name}" for name, n in counts.most_common(_SHOWN_VALUES)]
    return ", ".join(words) + (", …" if len(counts) > _SHOWN_VALUES else "")


def describe_port(port: Port) -> str:
    return _describe_proto(port.to_proto().type)


def interface_rows(model: Model, optional: str = "") -> list[tuple[str, str, str]]:
    """Each port's role, name and type. Inputs with a default are listed if given a role."""
    required = () if model.is_plain else model.required_inputs
    fed = {port.name for port in model.required_inputs}
    with_default = [port for port in model.graph.inputs if optional and port.name not in fed]
    roles = {"input": required, optional: with_default, "output": model.graph.outputs}
    return [(role, p.name, describe_port(p)) for role, ports in roles.items() for p in ports]


def interface_json(model: Model) -> dict[str, list[dict[str, str]]]:
    sides = {"inputs": model.required_inputs, "outputs": model.graph.outputs}
    return {
        side: [{"name": port.name, "type": describe_port(port)} for port in ports]
        for side, ports in sides.items()
    }


def _describe_proto(kind: TypeProto) -> str:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"seq({_describe_proto(kind.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_describe_proto(kind.optional_type.elem_type)})"
        case "map_type":
            key = dtypes.type_name(kind.map_type.key_type)
            return f"map({key}, {_describe_proto(kind.map_type.value_type)})"
        case "sparse_tensor_type":
            return f"sparse({dtypes.type_name(kind.sparse_tensor_type.elem_type)})"
    port = Port.from_proto(helper.make_value_info("", kind))
    return dtypes.describe_type(port.dtype, port.shape)


def describe_tensor(tensor: Tensor) -> str:
    """Its type and shape, and its values too if they are few."""
    kind = dtypes.describe_type(tensor.dtype, tensor.shape)
    if tensor.size > _SHOWN_VALUES:
        return kind
    values = ", ".join(str(value) for value in tensor.numpy().reshape(-1))
    return f"{kind} = [{values}]" if tensor.shape else f"{kind} = {values}"


def describe_attribute(value: Any) -> str:
    if isinstance(value, tuple):
        rest = f", … {len(value):,} in all" if len(value) > _SHOWN_ITEMS else ""
        return f"[{', '.join(map(describe_attribute, value[:_SHOWN_ITEMS]))}{rest}]"
    if isinstance(value, Tensor):
        return describe_tensor(value)
    if isinstance(value, Body):
        return "a graph"
    if isinstance(value, RawAttribute):
        kind = AttributeProto.AttributeType.Name(AttributeProto.FromString(value.proto).type)
        return f"the caller's {value.refers_to}" if value.refers_to else str(kind).lower()
    # Seven digits are all that a float attribute holds.
    return f"{value:.7g}" if isinstance(value, float) else str(value)
