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

from onnx import ModelProto

from graphwright.core.dtypes import FLOAT, INT64
from graphwright.core.errors import InputError
from graphwright.core.graph import (
    DOMAIN_MARK,
    MAIN,
    Address,
    Body,
    DeclaredShape,
    FunctionKey,
    Graph,
    GraphId,
    Node,
    NodeId,
    Port,
    RawAttribute,
)
from graphwright.core.io.encode import encode
from graphwright.core.storage import SourceFile, Span
from graphwright.core.tensor import Tensor

__all__ = [
    "DOMAIN_MARK",
    "MAIN",
    "Address",
    "Body",
    "DeclaredShape",
    "FunctionKey",
    "Graph",
    "GraphId",
    "Model",
    "Node",
    "NodeId",
    "Port",
    "RawAttribute",
    "constant_of",
]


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
        self.require_onnx("convert")
        return encode(self)

    def changed(self, **changes: Any) -> Self:
        """A new version. Use this, not `dataclasses.replace`: it unties the model from its file."""
        return replace(self, is_as_loaded=False, **changes)

    def with_graph(self, graph: Graph, **changes: Any) -> Self:
        return self.changed(graphs={**self.graphs, graph.id: graph}, **changes)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The model with other names for some tensors, wherever they stand."""

        def of_node(node: Node) -> Node:
            is_untouched = names.keys().isdisjoint((*node.inputs, *node.outputs))
            return node if is_untouched else node.renamed(names)

        def of_port(port: Port) -> Port:
            return replace(port, name=names[port.name]) if port.name in names else port

        def of_graph(graph: Graph) -> Graph:
            if sparse := next((name for name in graph.sparse_initializers if name in names), None):
                raise InputError(f"the sparse weight {sparse!r} cannot be renamed")
            return graph.with_nodes(
                tuple(map(of_node, graph.nodes)),
                inputs=tuple(map(of_port, graph.inputs)),
                outputs=tuple(map(of_port, graph.outputs)),
                initializers={names.get(name, name): t for name, t in graph.initializers.items()},
                value_info={port.name: port for port in map(of_port, graph.value_info.values())},
            )

        graphs = {graph.id: of_graph(graph) for graph in self.graphs.values()}
        spellings = {name: spelt for name, spelt in self.spellings.items() if name not in names}
        return self.changed(graphs=graphs, spellings=spellings)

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
        return len(list(filter(self.computes, self.nodes.values())))

    def computes(self, node: Node) -> bool:
        """A Constant node does not: it is only a way to store a weight."""
        return self.is_plain or node.op != "Constant"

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

    @cached_property
    def stored_values(self) -> Mapping[str, Tensor]:
        """Constants, and the defaults of inputs."""
        return {**self.graph.initializers, **self.constants}

    def defined_names(self) -> Iterator[str]:
        return (name for graph in self.graphs.values() for name in graph.defined_names())

    def tensors(self) -> Iterator[Tensor]:
        """Every stored tensor: initializers and attributes."""
        for graph in self.graphs.values():
            yield from graph.initializers.values()
            for node in graph.nodes:
                yield from (v for v in node.attributes.values() if isinstance(v, Tensor))

    @property
    def stored_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors())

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
