"""A model as plain, immutable data.

Two things differ from the ONNX file, and everything else relies on them:

- Graphs lie side by side. A body or a function is referred to by its id, so no code recurses.
- A tensor name is unique in the whole model, so a name alone identifies a value.

Versions of a model share their nodes and weights, and all of it pickles.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from graphwright.core.dtypes import FLOAT, INT64
from graphwright.core.errors import InputError
from graphwright.core.remarks import metadata_of, set_metadata
from graphwright.core.storage import SourceFile, Span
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

    def with_shape(self, shape: DeclaredShape) -> Self:
        info = self.to_proto()
        old = info.type.tensor_type
        new = helper.make_tensor_type_proto(self.dtype, shape).tensor_type
        if len(old.shape.dim) == len(shape):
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


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An ONNX model. Passes return a new one; none is ever changed."""

    graphs: Mapping[GraphId, Graph]
    opsets: Mapping[str, int]
    ir_version: int
    next_id: int
    """Node and graph ids from here on are free."""
    name: str = "model"
    """The file's name without its suffix."""
    extras: bytes = b""
    """A ModelProto of the fields that we carry without reading them."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """What the file calls the tensors that we renamed to make their names unique."""
    has_external_data: bool = False
    files: tuple[SourceFile, ...] = ()
    """The binary file that this model or its ancestor was read from, then its data files."""
    is_as_loaded: bool = False
    """Whether `files[0]` holds exactly this model."""
    is_plain: bool = False
    """Whether it is only a graph (`core.io.plain`), whose operators are mere labels."""

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {self.node_count} nodes, opset {self.opset}>"

    def to_proto(self) -> ModelProto:
        """The model for other libraries, with all of its weights read into memory."""
        from graphwright.core.io.encode import encode

        self.require_onnx("convert")
        return encode(self)

    def changed(self, **changes: Any) -> Self:
        """A new version. Use this, not `dataclasses.replace`: it unties the model from its file."""
        return replace(self, is_as_loaded=False, **changes)

    def with_graph(self, graph: Graph, **changes: Any) -> Self:
        return self.changed(graphs={**self.graphs, graph.id: graph}, **changes)

    @property
    def graph(self) -> Graph:
        return self.graphs[MAIN]

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    @property
    def required_inputs(self) -> tuple[Port, ...]:
        """The inputs that a caller must feed; the others have a default."""
        defaults = self.graph.initializers.keys() | self.graph.sparse_initializers.keys()
        return tuple(port for port in self.graph.inputs if port.name not in defaults)

    @cached_property
    def nodes(self) -> Mapping[NodeId, Node]:
        """Every node, in bodies and functions too."""
        return {node.id: node for graph in self.graphs.values() for node in graph.nodes}

    @property
    def node_count(self) -> int:
        """Nodes that compute something. A Constant node is only a way to store a weight."""
        return sum(self.is_plain or node.op != "Constant" for node in self.nodes.values())

    @cached_property
    def functions(self) -> Mapping[FunctionKey, Graph]:
        return {graph.function: graph for graph in self.graphs.values() if graph.function}

    def function_called_by(self, node: Node) -> Graph | None:
        return None if node.is_standard else self.functions.get(FunctionKey(node.op, node.overload))

    def graphs_run_by(self, graph: Graph) -> Iterator[GraphId]:
        """The bodies of its own nodes, and the functions that they call, once for each call."""
        for node in graph.nodes:
            yield from node.bodies.values()
            if function := self.function_called_by(node):
                yield function.id

    @cached_property
    def owners(self) -> Mapping[GraphId, Node]:
        """For each body, the node that holds it."""
        if len(self.graphs) == 1:
            return {}
        return {body: node for node in self.nodes.values() for body in node.bodies.values()}

    def opsets_of(self, graph: GraphId) -> Mapping[str, int]:
        while graph in self.owners:
            graph = self.owners[graph].graph
        return self.graphs[graph].opsets or self.opsets

    @cached_property
    def constants(self) -> Mapping[str, Tensor]:
        """Values that no caller can change: Constant nodes, and initializers that are no input."""
        found: dict[str, Tensor] = {}
        for graph in self.graphs.values():
            found.update(graph.initializers)
            for port in graph.inputs:
                found.pop(port.name, None)
            for node in graph.nodes:
                if node.op == "Constant" and (value := constant_of(node)):
                    found[node.output] = value
        return found

    def defined_names(self) -> Iterator[str]:
        return (name for graph in self.graphs.values() for name in graph.defined_names())

    def tensors(self) -> Iterator[Tensor]:
        """Every stored tensor: initializers and attributes."""
        for graph in self.graphs.values():
            yield from graph.initializers.values()
            for node in graph.nodes:
                yield from (v for v in node.attributes.values() if isinstance(v, Tensor))

    def require_unchanged_files(self) -> None:
        spanned = {t.data.file for t in self.tensors() if isinstance(t.data, Span)}
        for file in spanned.union(self.files if self.is_as_loaded else ()):
            file.require_unchanged()

    def require_onnx(self, action: str) -> None:
        """Refuse a plain graph. `action` is a verb, such as "run"."""
        if self.is_plain:
            raise InputError(
                f"cannot {action} {self.name}: it is a plain graph, and this needs an ONNX model"
            )

    def address(self, node_id: NodeId) -> Address:
        node = self.nodes[node_id]
        if self.is_plain:
            return node.name
        path: tuple[int | str, ...] = (self._file_index[node_id],)
        while owner := self.owners.get(node.graph):
            attribute = next(name for name, body in owner.bodies.items() if body == node.graph)
            path = (self._file_index[owner.id], attribute, *path)
            node = owner
        if function := self.graphs[node.graph].function:
            return (function.op, *path)
        return path if len(path) > 1 else path[0]

    @cached_property
    def _file_index(self) -> Mapping[NodeId, int]:
        return {
            node_id: index
            for graph in self.graphs.values()
            for index, node_id in enumerate(graph.file_order or (n.id for n in graph.nodes))
        }


_CONSTANT_TYPES = {
    "value_float": FLOAT,
    "value_floats": FLOAT,
    "value_int": INT64,
    "value_ints": INT64,
}


def constant_of(node: Node) -> Tensor | None:
    """The value of a Constant node, unless it is sparse, text or supplied by a caller."""
    if len(node.attributes) != 1 or len(node.outputs) != 1:
        return None
    ((name, value),) = node.attributes.items()
    if isinstance(value, Tensor):
        return value
    first = value[0] if isinstance(value, tuple) and value else value
    is_number = isinstance(first, int if _CONSTANT_TYPES.get(name) == INT64 else int | float)
    if name in _CONSTANT_TYPES and (is_number or value == ()):
        return Tensor.of(value, _CONSTANT_TYPES[name])
    return None
