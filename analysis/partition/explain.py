"""Why two neighbours were left apart."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from graphwright.analysis.partition.kinds import FusionKind, FusionProblem
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.scope import Label
from graphwright.analysis.partition.traffic import boundaries_of
from graphwright.core.errors import InputError
from graphwright.core.model import NodeId

Edge = tuple[NodeId, NodeId]
Reason = Literal[
    "together", "cycle", "opaque", "start-only", "phase", "max-size", "max-inputs", "rejected"
]

_MOST_NAMED = 4


@dataclass(frozen=True)
class Explanation:
    producer: NodeId
    reader: NodeId
    reason: Reason
    sentence: str
    path: tuple[Edge, ...] = ()
    """For a cycle, the way round from the producer's group to the reader's.

    Where one edge ends at another node than the next starts from, those two share a group.
    """


def splits_of(layout: Partitioning) -> Iterator[Edge]:
    """Neighbours that could each be in a group and are not in one: an edge for each two groups."""
    problem, seen = layout.problem, set()
    for edge in layout.dag.edges():
        if problem and any(problem.kinds[node] is FusionKind.OPAQUE for node in edge):
            continue
        ends = tuple(_unit(layout, node) for node in edge)
        if ends[0] != ends[1] and ends not in seen and layout.rejections.keys().isdisjoint(edge):
            seen.add(ends)
            yield edge


def explain_apart(layout: Partitioning, first: NodeId, second: NodeId, label: Label) -> Explanation:
    """The two may be given in either order."""
    predecessors = layout.dag.predecessors
    producer, reader = (first, second) if first in predecessors.get(second, ()) else (second, first)
    if producer not in predecessors.get(reader, ()):
        raise InputError(
            f"{label(first)} and {label(second)} are not neighbours: "
            "neither reads a tensor that the other computes"
        )
    reason, sentence, path = _reason(layout, producer, reader, label)
    return Explanation(producer, reader, reason, sentence, path)


def _reason(
    layout: Partitioning, producer: NodeId, reader: NodeId, label: Label
) -> tuple[Reason, str, tuple[Edge, ...]]:
    problem = layout.problem
    if _unit(layout, producer) == _unit(layout, reader):
        return "together", f"They are not apart: both are in {_name(layout, reader, label)}.", ()
    for node in (producer, reader):
        if rejection := layout.rejections.get(node):
            return "rejected", f"{label(node)} stays on the CPU: {rejection.sentence}.", ()
        if problem and problem.kinds[node] is FusionKind.OPAQUE:
            return "opaque", f"{label(node)} is opaque: it runs as a kernel of its own.", ()
    if problem and (producer in problem.forward) != (reader in problem.forward):
        return "phase", f"{label(producer)} is in the forward pass, and {label(reader)} is not.", ()
    if path := _way_round(layout, producer, reader):
        return "cycle", _cycle_sentence(layout, path, label), path
    assert problem is not None, "the CPU has work between any two regions"
    return (*_broken_rule(layout, problem, producer, reader, label), ())


def _broken_rule(
    layout: Partitioning, problem: FusionProblem, producer: NodeId, reader: NodeId, label: Label
) -> tuple[Reason, str]:
    above, below = _members(layout, producer), _members(layout, reader)
    upstream = set(above)
    for node in below:
        is_start_only = problem.kinds[node] is FusionKind.START_ONLY
        if is_start_only and not upstream.isdisjoint(layout.dag.predecessors[node]):
            source = _name(layout, producer, label)
            return "start-only", (
                f"{label(node)} is start-only: it needs its input in memory, so neither it nor "
                f"a node fused with it can join {source}, which computes that input."
            )
    size = len(above) + len(below)
    if problem.max_size and size > problem.max_size:
        return "max-size", f"Together they would be {size} nodes; the cap is {problem.max_size}."
    inputs, cap = len(boundaries_of(layout.dag, [above + below])[0].inputs), problem.max_inputs
    assert cap is not None, "the groups are locally maximal"
    if inputs > cap:
        return "max-inputs", f"Together they would have {inputs} inputs; the cap is {cap}."
    return "max-inputs", (
        f"When the pass came to them, a join would have had more than {cap} inputs. "
        "Later joins lowered the count, but a refusal stands."
    )


def _way_round(layout: Partitioning, producer: NodeId, reader: NodeId) -> tuple[Edge, ...]:
    """The shortest path between the two that leaves their groups, if there is one.

    A group is one node, so a path may enter it at one member and leave it from another. That
    costs more than any plain path, which is easier to follow by eye.
    """
    import networkx as nx

    ends = _unit(layout, producer), _unit(layout, reader)
    graph: nx.DiGraph[Hashable] = nx.DiGraph()
    graph.add_nodes_from((producer, reader))
    for source, target in layout.dag.edges():
        if (_unit(layout, source), _unit(layout, target)) != ends:
            graph.add_edge(source, target, weight=1)
    for node in layout.group_of:
        hub = _unit(layout, node)
        graph.add_edges_from([(node, hub), (hub, node)], weight=len(layout.dag))
    try:
        stops = nx.shortest_path(graph, producer, reader, weight="weight")
    except nx.NetworkXNoPath:
        return ()
    return tuple((a, b) for a, b in pairwise(stops) if isinstance(a, int) and isinstance(b, int))


def _cycle_sentence(layout: Partitioning, path: tuple[Edge, ...], label: Label) -> str:
    ends = _unit(layout, path[0][0]), _unit(layout, path[-1][1])
    outside = [node for _, node in path if _unit(layout, node) not in ends]
    stops = list(dict.fromkeys(_name(layout, node, label) for node in outside))
    if len(stops) > _MOST_NAMED:
        stops[2:-1] = [f"{len(stops) - 3} more"]
    source, target = (_name(layout, node, label) for node in (path[0][0], path[-1][1]))
    return (
        f"Joining them would close a cycle: data leaves {source}, passes through "
        f"{', then '.join(stops)}, and comes back to {target}."
    )


def _unit(layout: Partitioning, node: NodeId) -> Hashable:
    """What a node becomes once each group is one node."""
    return ("group", layout.group_of[node]) if node in layout.group_of else node


def _members(layout: Partitioning, node: NodeId) -> tuple[NodeId, ...]:
    return layout.groups[layout.group_of[node]] if node in layout.group_of else (node,)


def _name(layout: Partitioning, node: NodeId, label: Label) -> str:
    return f"{layout.noun} {layout.group_of[node]}" if node in layout.group_of else label(node)
