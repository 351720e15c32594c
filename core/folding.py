"""Folds sets of nodes into single units, without ever making a cycle."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence

from graphwright.core.model import NodeId


def acyclic_parts(
    predecessors: Mapping[NodeId, Sequence[NodeId]], set_of: Mapping[NodeId, Hashable]
) -> Iterator[list[NodeId]]:
    """Divide nodes, given in running order, into parts that again come in running order.

    A set leaves as one part once all that it reads has left. If a path leaves a set and comes
    back, that never happens: then the part of it that can run goes first, and the rest later.
    """
    unit = {node: set_of.get(node, node) for node in predecessors}
    successors: dict[NodeId, list[NodeId]] = {node: [] for node in predecessors}
    waits = {node: len(above) for node, above in predecessors.items()}
    unit_waits = Counter[Hashable]()
    runnable: dict[Hashable, list[NodeId]] = defaultdict(list)
    for node, above in predecessors.items():
        for source in above:
            successors[source].append(node)
            if unit[source] != unit[node]:
                unit_waits[unit[node]] += 1
        if not above:
            runnable[unit[node]].append(node)

    whole = deque(current for current in runnable if not unit_waits[current])
    stuck = (unit[node] for node in predecessors if node in waits)
    while waits:
        current = whole.popleft() if whole else next(stuck)
        part = runnable.pop(current)
        for node in part:  # The list grows as we go.
            del waits[node]
            for reader in successors[node]:
                waits[reader] -= 1
                other = unit[reader]
                if not waits[reader]:
                    (part if other == current else runnable[other]).append(reader)
                if other != current:
                    unit_waits[other] -= 1
                    if not unit_waits[other]:
                        whole.append(other)
        yield part
