"""Cuts a model into a chain of models: one for each group, and the CPU's work between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from graphwright.analysis.partition.layout import Layout
from graphwright.analysis.partition.scope import Group
from graphwright.analysis.partition.traffic import Boundary, runnable_boundaries
from graphwright.core.model import Model, NodeId, Port
from graphwright.passes.extract import graphs_used_by
from graphwright.passes.partition.ports import PortMaker


@dataclass(frozen=True)
class Piece:
    group: int | None
    """None for the nodes that are in no group."""
    model: Model


def split_model(model: Model, layout: Layout) -> list[Piece]:
    """The pieces in running order. Each takes along the weights that it reads."""
    turns = list(_turns(layout)) or [(None, ())]
    computing = [nodes for _, nodes in turns if nodes]
    boundaries = runnable_boundaries(layout.dag, computing) or [Boundary((), ())]
    boundaries[-1] = _with_loose_ends(model, layout, boundaries[-1])
    cutter = _Cutter(model)
    return [
        Piece(group, cutter.cut(nodes, boundary))
        for (group, nodes), boundary in zip(turns, boundaries, strict=True)
    ]


def _turns(layout: Layout) -> Iterator[tuple[int | None, Group]]:
    """A node that is in no group runs just before the first group that needs it."""
    dag, order = layout.dag, _group_order(layout)
    turn = {node: place for place, group in enumerate(order) for node in layout.groups[group]}
    before: list[list[NodeId]] = [[] for _ in range(len(order) + 1)]
    for node in reversed(dag.order):
        if node not in turn:
            turn[node] = min((turn[reader] for reader in dag.successors[node]), default=len(order))
            before[turn[node]].append(node)
    for nodes, group in zip(before, (*order, None), strict=True):
        if nodes:
            yield None, tuple(reversed(nodes))
        if group is not None:
            yield group, layout.groups[group]


def _group_order(layout: Layout) -> list[int]:
    leader = {node: group[0] for group in layout.groups for node in group}
    sorter: TopologicalSorter[NodeId] = TopologicalSorter()
    for node in layout.dag.order:
        own = leader.get(node, node)
        above = (leader.get(producer, producer) for producer in layout.dag.predecessors[node])
        sorter.add(own, *(unit for unit in above if unit != own))
    return [layout.group_of[node] for node in sorter.static_order() if node in leader]


def _with_loose_ends(model: Model, layout: Layout, last: Boundary) -> Boundary:
    """Inputs that nothing reads, and outputs that nothing computes, belong to the last piece."""
    dag = layout.dag
    unread = [port.name for port in model.graph.inputs if port.name not in dag.readers]
    given = [name for name in dag.outputs if name not in dag.producer]
    return Boundary(_distinct(*last.inputs, *unread, *given), _distinct(*last.outputs, *given))


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


class _Cutter:
    def __init__(self, model: Model) -> None:
        graph = model.graph
        # Pieces are joined by name, so each must spell the main graph's tensors alike.
        in_main = set(graph.defined_names())
        spellings = {name: old for name, old in model.spellings.items() if name not in in_main}
        self._model = model.changed(spellings=spellings)
        self._constant_nodes = {node.output: node for node in graph.nodes if node.op == "Constant"}
        stored = {*self._constant_nodes, *graph.initializers, *graph.sparse_initializers}
        self._weights = stored.difference(port.name for port in graph.inputs)
        self._port_of: Callable[[str], Port] = PortMaker(model).port

    def cut(self, nodes: Sequence[NodeId], boundary: Boundary) -> Model:
        model, graph, read = self._model, self._model.graph, boundary.inputs
        constants = [self._constant_nodes[name] for name in read if name in self._constant_nodes]
        members = [model.nodes[node] for node in nodes]
        inner = (name for node in members for name in node.outputs if name in graph.value_info)
        leaving, sparse = set(boundary.outputs), graph.sparse_initializers
        part = graph.with_nodes(
            (*constants, *members),
            inputs=tuple(self._port_of(name) for name in read if name not in self._weights),
            outputs=tuple(map(self._port_of, boundary.outputs)),
            initializers={n: graph.initializers[n] for n in read if n in graph.initializers},
            sparse_initializers={name: sparse[name] for name in read if name in sparse},
            value_info={name: graph.value_info[name] for name in inner if name not in leaving},
            ir3_inputs=(),
        )
        return model.changed(graphs=graphs_used_by(part, model))
