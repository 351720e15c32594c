"""Ties the nodes of the optimized model, which is searched, to those of the user's file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

from graphwright.core.errors import InputError, unknown_name
from graphwright.core.history import Rewrite
from graphwright.core.model import Model, NodeId
from graphwright.passes.precision.bisection import Nodes

Value = TypeVar("Value")

NodeName = int | str
"""An index in the file's list of nodes, a node's name or output, or an operator such as "Gemm"."""


@dataclass(frozen=True, eq=False)
class Lineage:
    original: Model
    sources: Mapping[NodeId, Nodes]
    """For each node of the optimized main graph, the original ones that it stands for."""

    @classmethod
    def of(cls, original: Model, optimized: Model, steps: Iterable[Rewrite]) -> Self:
        sources = {node.id: frozenset([node.id]) for node in original.graph.nodes}
        for step in steps:
            removed = (node.id for node in step.removed if node.op != "Constant")
            merged = frozenset().union(*(sources.get(node, ()) for node in removed))
            sources.update({node.id: merged for node in step.added})
        return cls(original, {n.id: sources.get(n.id, frozenset()) for n in optimized.graph.nodes})

    def back(self, values: Mapping[NodeId, Value]) -> dict[NodeId, Value]:
        return {source: value for node, value in values.items() for source in self.sources[node]}

    def find(self, name: NodeName) -> Nodes:
        """The optimized nodes that a name in the original file stands for."""
        named = _named(self.original, str(name).strip())
        return frozenset(n for n, sources in self.sources.items() if not named.isdisjoint(sources))


def _named(model: Model, name: str) -> set[NodeId]:
    """A number is an index first, as in JSON, though old exporters name tensors by numbers."""
    nodes = model.graph.nodes
    found = {node.id for node in nodes if str(model.address(node.id)) == name}
    found = found or {node.id for node in nodes if name and name in (node.name, *node.outputs)}
    found = found or {node.id for node in nodes if node.op.casefold() == name.casefold()}
    if found:
        return found
    if name.lstrip("-").isdecimal():
        raise InputError(f"there is no node {name}: they are numbered from 0 to {len(nodes) - 1}")
    raise unknown_name("node", name, (text for node in nodes for text in (node.label, node.op)))
