"""The parts of a model: graphs, nodes and ports. `core.model` offers them with the whole."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from onnx import NodeProto, ValueInfoProto, helper

from graphwright.core.remarks import metadata_of, set_metadata
from graphwright.core.tensor import Tensor

NodeId = int
GraphId = int
Address = int | str | tuple[int | str, ...]
"""How JSON names a node: its index in the file, or a path such as (12, "then_branch", 3)."""
DeclaredShape = tuple[int | str | None, ...]

MAIN: GraphId = 0
DOMAIN_MARK = "::"


@dataclass(frozen=True, slots=True)
class Body:
    """An attribute that holds a graph."""

    graph: GraphId


@dataclass(frozen=True, slots=True)
class RawAttribute:
    """An AttributeProto that we carry without reading it, such as a sparse tensor."""

    proto: bytes
    refers_to: str = ""
    """In a function, the caller's attribute that supplies the value."""


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    id: NodeId
    """Survives passes, and is never given to another node of the same lineage."""
    op: str
    """As "Relu", or "vendor::Relu" outside the standard domain, so the two are never confused."""
    inputs: tuple[str, ...]
    """An empty name is an absent optional input; likewise in `outputs`."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Each an int, float, str, Tensor or Body, a tuple of one of these, or a RawAttribute."""
    name: str = ""
    graph: GraphId = MAIN
    extras: bytes = b""
    """A NodeProto of the fields that we carry without reading them."""

    @property
    def is_standard(self) -> bool:
        return DOMAIN_MARK not in self.op

    @property
    def domain(self) -> str:
        return self.op.rpartition(DOMAIN_MARK)[0]

    @property
    def op_type(self) -> str:
        return self.op.rpartition(DOMAIN_MARK)[2]

    @property
    def output(self) -> str:
        """The name of the first output, or "" if it is absent."""
        return self.outputs[0] if self.outputs else ""

    def input(self, index: int) -> str:
        """The name of an input, or "" if it is absent."""
        return self.inputs[index] if index < len(self.inputs) else ""

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Reading and writing the tensors that `names` has in place of its own."""
        inputs = tuple(names.get(name, name) for name in self.inputs)
        return replace(self, inputs=inputs, outputs=tuple(names.get(n, n) for n in self.outputs))

    def bound(self, attributes: Mapping[str, Any], absent: Collection[str]) -> Self:
        """A function's node in one call: with the caller's attributes, less the absent inputs."""
        stated = {
            key: attributes.get(value.refers_to, value)
            if isinstance(value, RawAttribute)
            else value
            for key, value in self.attributes.items()
        }
        inputs = tuple("" if name in absent else name for name in self.inputs)
        return replace(self, inputs=inputs, attributes=stated)

    @property
    def label(self) -> str:
        """What to call the node in a sentence, also when it has no name."""
        return self.name or next(filter(None, self.outputs), self.op_type)

    @property
    def bodies(self) -> dict[str, GraphId]:
        """The graphs that this node owns, by attribute name."""
        found = {}
        for name, value in self.attributes.items():
            if type(value) is Body:
                found[name] = value.graph
            elif type(value) is tuple and value and type(value[0]) is Body:
                found.update({f"{name}[{i}]": body.graph for i, body in enumerate(value)})
        return found

    @property
    def metadata(self) -> dict[str, str]:
        return metadata_of(NodeProto.FromString(self.extras))

    @property
    def overload(self) -> str:
        return NodeProto.FromString(self.extras).overload if self.extras else ""

    def with_metadata(self, key: str, value: str) -> "Node":
        extras = NodeProto.FromString(self.extras)
        set_metadata(extras, key, value)
        return replace(self, extras=extras.SerializeToString())


@dataclass(frozen=True, slots=True)
class Port:
    """A tensor's type as the file declares it, which may be stale. `core.shapes` proves types."""

    name: str
    dtype: int = 0
    """0 when it is undeclared, or when the value is a sequence, map or optional."""
    shape: DeclaredShape | None = None
    proto: bytes = b""
    """The whole ValueInfoProto, less its name."""

    @classmethod
    def from_proto(cls, info: ValueInfoProto, name: str | None = None) -> Self:
        tensor = info.type.tensor_type
        shape = None
        if tensor.HasField("shape"):
            # Some exporters write -1 for a size that they do not know.
            shape = tuple(
                d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
                for d in tensor.shape.dim
            )
        nameless = ValueInfoProto()
        nameless.CopyFrom(info)
        nameless.ClearField("name")
        return cls(name or info.name, tensor.elem_type, shape, nameless.SerializeToString())

    @classmethod
    def of(cls, name: str, dtype: int, shape: DeclaredShape | None) -> Self:
        return cls.from_proto(helper.make_tensor_value_info(name, dtype, shape))

    def to_proto(self) -> ValueInfoProto:
        info = ValueInfoProto.FromString(self.proto)
        info.name = self.name
        return info

    def with_shape(self, shape: DeclaredShape | None) -> Self:
        info = self.to_proto()
        old = info.type.tensor_type
        new = helper.make_tensor_type_proto(self.dtype, shape).tensor_type
        if shape and len(old.shape.dim) == len(shape):
            for was, dim in zip(old.shape.dim, new.shape.dim, strict=True):
                if was.denotation:
                    dim.denotation = was.denotation
        old.CopyFrom(new)
        return self.from_proto(info)


@dataclass(frozen=True)
class FunctionKey:
    op: str
    overload: str = ""


@dataclass(frozen=True, eq=False)
class Graph:
    """The main graph, the body of a node, or the body of a function."""

    id: GraphId
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    nodes: tuple[Node, ...]
    """Producers before readers; otherwise in the order of the file."""
    initializers: Mapping[str, Tensor] = field(default_factory=dict)
    sparse_initializers: Mapping[str, bytes] = field(default_factory=dict)
    value_info: Mapping[str, Port] = field(default_factory=dict)
    function: FunctionKey | None = None
    opsets: Mapping[str, int] | None = None
    """A function's own operator sets."""
    extras: bytes = b""
    """A GraphProto or FunctionProto of the fields that we carry without reading them."""
    file_order: tuple[NodeId, ...] | None = None
    """How the file listed the nodes, where that was not a running order."""
    ir3_inputs: tuple[Port, ...] = ()
    """The inputs as an IR version 3 file listed them, with its weights among them."""

    def with_nodes(self, nodes: tuple[Node, ...], **changes: Any) -> Self:
        return replace(self, nodes=nodes, file_order=None, **changes)

    @property
    def frame(self) -> Self:
        """All of it but its nodes and initializers."""
        return self.with_nodes((), initializers={})

    def defined_names(self) -> Iterator[str]:
        yield from (port.name for port in self.inputs)
        yield from self.initializers
        yield from self.sparse_initializers
        yield from (name for node in self.nodes for name in node.outputs if name)
