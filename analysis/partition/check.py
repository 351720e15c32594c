"""Checkers that restate the definitions. Each also takes groups that were made by hand."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Mapping, Sequence, Set
from itertools import groupby, pairwise

from graphwright.analysis.partition.kinds import FusionKind, FusionProblem
from graphwright.analysis.violations import Violation, node_on_cycle
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId

Groups = Sequence[Collection[NodeId]]


def check_groups(dag: Dag, groups: Groups) -> Iterator[Violation]:
    """What holds in both modes: no node is in two groups, and the graph of groups has no cycle."""
    for node, times in Counter(node for group in groups for node in group).items():
        if node not in dag.predecessors:
            yield Violation(node, "is not a computing node of this graph")
        elif times > 1:
            yield Violation(node, "is in more than one group")
    leader: dict[NodeId, NodeId] = {}
    for group in filter(None, groups):
        leader.update(dict.fromkeys(group, min(group)))
    merged = ((leader.get(a, a), leader.get(b, b)) for a, b in dag.edges())
    if (stuck := node_on_cycle(merged)) is not None:
        yield Violation(stuck, "waits on itself once each group is one node")


def check_fusion(problem: FusionProblem, groups: Groups) -> Iterator[Violation]:
    """The groups are legal. Whether they could be larger is for `check_maximal`."""
    if basic := list(check_groups(problem.dag, groups)):
        yield from basic
        return
    for group in filter(None, groups):
        yield from _check_rules(problem, set(group))
        if len(group) < 2:
            yield Violation(min(group), "is alone in its group, which saves nothing")
        for node in _unconnected(problem.dag, set(group)):
            yield Violation(node, "is not connected to the rest of its group")


def check_maximal(problem: FusionProblem, groups: Groups) -> Iterator[Violation]:
    """Joining across any remaining edge must break a rule. It tries each, so it is slow.

    Under a cap on inputs a single pass does not promise this, since a merge can lower the count.
    """
    dag = problem.dag
    members = {node: frozenset([node]) for node in dag.order}
    for group in map(frozenset, groups):
        members.update(dict.fromkeys(group, group))
    tried = set(members.values())
    for source, target in dag.edges():
        joined = members[source] | members[target]
        if joined in tried or problem.kinds[target] is not FusionKind.COMPATIBLE:
            continue
        tried.add(joined)
        if not any(_check_rules(problem, joined)) and not _is_reentered(dag, members, joined):
            yield Violation(target, "could still join the group of one of its producers")


def check_regions(
    dag: Dag, rejected: Container[NodeId], groups: Groups, proof: Sequence[NodeId]
) -> Iterator[Violation]:
    """The regions hold exactly the supported nodes, and the path shows that no fewer will do."""
    yield from check_groups(dag, groups)
    placed = {node for group in groups for node in group}
    for node in dag.order:
        if node in rejected and node in placed:
            yield Violation(node, "is in a region, though the device cannot run it")
        elif node not in rejected and node not in placed:
            yield Violation(node, "is in no region, though the device can run it")
    for source, target in pairwise(proof):
        if source not in dag.predecessors[target]:
            yield Violation(target, "does not read the node before it on the proving path")
    visits = sum(not is_rejected for is_rejected, _ in groupby(proof, rejected.__contains__))
    if visits != len(groups):
        yield Violation("the regions", f"number {len(groups)}, where the path calls for {visits}")


def _check_rules(problem: FusionProblem, group: Set[NodeId]) -> Iterator[Violation]:
    dag, first = problem.dag, min(group)
    for node in group:
        kind = problem.kinds[node]
        if kind is FusionKind.OPAQUE:
            yield Violation(node, "is opaque, and so belongs to no group")
        if kind is FusionKind.START_ONLY and not group.isdisjoint(dag.predecessors[node]):
            yield Violation(node, "is start-only, and shares a group with its producer")
        if (node in problem.forward) != (first in problem.forward):
            yield Violation(node, "shares a group across the cut between forward and backward")
    if problem.max_size and len(group) > problem.max_size:
        yield Violation(first, f"is in a group of more than {problem.max_size} nodes")
    if problem.max_inputs:
        read = {name for node in group for name in dag.reads[node]}
        written = {name for node in group for name in dag.writes[node]}
        if len(read - written) > problem.max_inputs:
            yield Violation(first, f"is in a group with more than {problem.max_inputs} inputs")


def _unconnected(dag: Dag, group: set[NodeId]) -> set[NodeId]:
    stack = [min(group)]
    unreached = group.difference(stack)
    while stack:
        node = stack.pop()
        neighbours = unreached.intersection((*dag.predecessors[node], *dag.successors[node]))
        unreached -= neighbours
        stack += neighbours
    return unreached


def _is_reentered(dag: Dag, members: Mapping[NodeId, Set[NodeId]], group: Set[NodeId]) -> bool:
    """Whether data that leaves the group can come back, once each other group is one node."""
    reached = {reader for node in group for reader in dag.successors[node]} - set(group)
    stack = list(reached)
    while stack and group.isdisjoint(dag.successors[stack[-1]]):
        node = stack.pop()
        onward = {*dag.successors[node], *members[node]} - reached
        reached |= onward
        stack += onward
    return bool(stack)
