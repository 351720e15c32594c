"""Brings the steps of a history that do the same thing together, so that they can play as one.

A pass finishes one layer before it starts the next, so steps of one kind lie far apart. Two steps
may change places if neither touches what the other changes, like two instructions in a scheduler.
The history then ends in the same graph, and every model on the way is valid.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from heapq import heappop, heappush

from graphwright.core.collector import collection_paused
from graphwright.core.history import Edit, History
from graphwright.core.model import MAIN, Node

_EVERYTHING = ("everything",)
"""All steps read this. One that changes an interface, the opsets or the order writes it."""


def group_steps(history: History) -> list[list[int]]:
    """Indices into `history.steps`, in groups of one kind, in an order in which they can be made.

    The earliest step that is left starts a group. All of its kind join it as soon as the steps
    that they depend on are made.
    """
    with collection_paused():
        needs = _dependencies(history)
    kinds = list(map(_kind_of, history.steps))
    waits = list(map(len, needs))
    followers: list[list[int]] = [[] for _ in needs]
    ready = defaultdict[Hashable, list[int]](list)
    for index, earlier in enumerate(needs):
        for other in earlier:
            followers[other].append(index)
        if not earlier:
            ready[kinds[index]].append(index)
    groups, made = [], set[int]()
    for first, kind in enumerate(kinds):
        if first in made:
            continue
        group = []
        while ready[kind]:
            group.append(heappop(ready[kind]))
            for follower in followers[group[-1]]:
                waits[follower] -= 1
                if not waits[follower]:
                    heappush(ready[kinds[follower]], follower)
        made.update(group)
        groups.append(group)
    return groups


def _kind_of(step: Edit) -> Hashable:
    """Of the removed nodes only the first counts: the others went because nothing read them."""
    subject = (*step.removed, *step.rewired)[:1]
    return step.rule, *(node.op for node in (*subject, *step.added))


def _dependencies(history: History) -> list[set[int]]:
    """For each step, the earlier ones that write what it uses, or use what it writes."""
    writer: dict[Hashable, int] = {}
    readers = defaultdict[Hashable, list[int]](list)
    needs = []
    for index, (read, written) in enumerate(_accesses(history)):
        earlier = {writer[thing] for thing in read | written if thing in writer}
        for thing in written:
            earlier.update(readers.pop(thing, ()))
            writer[thing] = index
        for thing in read - written:
            readers[thing].append(index)
        needs.append(earlier)
    return needs


def _accesses(history: History) -> Iterator[tuple[set[Hashable], set[Hashable]]]:
    """A step writes its nodes and the tensors that it makes or removes, and reads their inputs."""
    nodes, cycle_of = dict(history.original.nodes), _possible_cycles(history)
    for step in history.steps:
        old = [nodes[node.id] for node in step.rewired]
        touched = (*step.removed, *step.added, *step.rewired, *old)
        nodes.update((node.id, node) for node in (*step.added, *step.rewired))
        read: set[Hashable] = {_EVERYTHING, *(name for node in touched for name in node.inputs)}
        written: set[Hashable] = {*step.dropped, *step.stored}
        for node in touched:
            written.update((node.id, *node.outputs))
            if node.id in cycle_of:
                written.add(("cycle", cycle_of[node.id]))
        if step.frames or step.header or step.order:
            written.add(_EVERYTHING)
        yield read - {""}, written - {""}


def _possible_cycles(history: History) -> Mapping[Hashable, int]:
    """Numbers the cycles that there would be if all nodes of all steps existed at once.

    A step may add an edge only because one far away has cut the path back. So the steps that
    touch such a cycle keep their order.
    """
    import networkx as nx

    union: nx.DiGraph[Hashable] = nx.DiGraph()
    union.add_edges_from(_edges(history.original.nodes.values()))
    frames = list(history.original.graphs.values())
    for step in history.steps:
        union.add_edges_from(_edges((*step.added, *step.rewired)))
        frames += filter(None, step.frames.values())
    union.add_edges_from((p.name, ("graph", frame.id)) for frame in frames for p in frame.outputs)
    cycles = (members for members in nx.strongly_connected_components(union) if len(members) > 1)
    return {member: number for number, members in enumerate(cycles) for member in members}


def _edges(nodes: Iterable[Node]) -> Iterator[tuple[Hashable, Hashable]]:
    """A body runs after its nodes' inputs are made, and before its owner's outputs are."""
    for node in nodes:
        yield from ((name, node.id) for name in node.inputs if name)
        yield from ((node.id, name) for name in node.outputs if name)
        if node.attributes:
            yield from ((("graph", body), node.id) for body in node.bodies.values())
        if node.graph != MAIN:
            yield node.id, ("graph", node.graph)
