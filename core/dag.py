"""One graph as a plain DAG: the view that every analysis shares."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.order import reads

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Dag:
    """Nodes and the tensors between them. A tensor captured by a body is read by its owner."""

    order: tuple[NodeId, ...]
    """Producers before readers."""
    reads: Mapping[NodeId, tuple[str, ...]]
    """Distinct and never empty names, in input order; weights too."""
    writes: Mapping[NodeId, tuple[str, ...]]
    inputs: tuple[str, ...] = ()
    """What is fed from outside: inputs without a default and, in a body, captured values."""
    outputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Model, graph_id: GraphId = MAIN) -> Self:
        graph = model.graphs[graph_id]
        read = {node.id: reads(node, model.graphs) for node in graph.nodes}
        if graph_id == MAIN:
            inputs = [port.name for port in model.required_inputs]
        else:
            local = set(graph.defined_names())
            outer = (name for names in read.values() for name in names if name not in local)
            inputs = [port.name for port in graph.inputs]
            inputs += [name for name in dict.fromkeys(outer) if name not in model.constants]
        return cls(
            order=tuple(read),
            reads=read,
            writes={node.id: tuple(filter(None, node.outputs)) for node in graph.nodes},
            inputs=tuple(inputs),
            outputs=tuple(port.name for port in graph.outputs),
        )

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def position(self) -> Mapping[NodeId, int]:
        return {node: index for index, node in enumerate(self.order)}

    @cached_property
    def producer(self) -> Mapping[str, NodeId]:
        return {name: node for node in self.order for name in self.writes[node]}

    @cached_property
    def readers(self) -> Mapping[str, tuple[NodeId, ...]]:
        """In running order. A tensor that nothing reads has no entry."""
        found: dict[str, list[NodeId]] = {}
        for node in self.order:
            for name in self.reads[node]:
                found.setdefault(name, []).append(node)
        return {name: tuple(nodes) for name, nodes in found.items()}

    @cached_property
    def predecessors(self) -> Mapping[NodeId, tuple[NodeId, ...]]:
        producer = self.producer
        return {
            node: tuple(dict.fromkeys(producer[name] for name in names if name in producer))
            for node, names in self.reads.items()
        }

    @cached_property
    def successors(self) -> Mapping[NodeId, tuple[NodeId, ...]]:
        found: dict[NodeId, list[NodeId]] = {node: [] for node in self.order}
        for source, target in self.edges():
            found[source].append(target)
        return {node: tuple(targets) for node, targets in found.items()}

    @cached_property
    def variable(self) -> frozenset[str]:
        """The tensors that depend on an input, and the inputs."""
        found = set(self.inputs)
        for node in self.order:
            if not found.isdisjoint(self.reads[node]):
                found.update(self.writes[node])
        return frozenset(found)

    def edges(self) -> Iterator[tuple[NodeId, NodeId]]:
        return ((source, node) for node in self.order for source in self.predecessors[node])

    def ancestors(self, nodes: Iterable[NodeId]) -> set[NodeId]:
        return reachable(nodes, self.predecessors.__getitem__)

    def descendants(self, nodes: Iterable[NodeId]) -> set[NodeId]:
        return reachable(nodes, self.successors.__getitem__)


def reachable(starts: Iterable[Item], next_to: Callable[[Item], Iterable[Item]]) -> set[Item]:
    """The nodes, or tensors, that lie one or more edges away from a start."""
    found: set[Item] = set()
    stack = list(starts)
    while stack:
        for node in next_to(stack.pop()):
            if node not in found:
                found.add(node)
                stack.append(node)
    return found
