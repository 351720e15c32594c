"""An order in which the groups, and the nodes between them, can run."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.scope import Group
from graphwright.core.model import NodeId

Turn = tuple[int | None, Group]
"""A group with its index, or the nodes that run between two groups."""


def turns_of(layout: Partitioning) -> Iterator[Turn]:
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


def _group_order(layout: Partitioning) -> list[int]:
    leader = {node: group[0] for group in layout.groups for node in group}
    sorter: TopologicalSorter[NodeId] = TopologicalSorter()
    for node in layout.dag.order:
        own = leader.get(node, node)
        above = (leader.get(producer, producer) for producer in layout.dag.predecessors[node])
        sorter.add(own, *(unit for unit in above if unit != own))
    return [layout.group_of[node] for node in sorter.static_order() if node in leader]
