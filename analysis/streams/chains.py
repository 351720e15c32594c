"""As many streams as the graph can use, with the fewest synchronisations (after Nimble).

Nodes share a stream only if the data orders them anyway. Each edge of the transitive reduction
then either joins neighbours on a stream or needs a synchronisation. A node has one neighbour on
each side, so the edges of the first kind are a matching, and the largest one is best.
"""

from collections.abc import Mapping, Sequence

from graphwright.analysis.streams.reach import Predecessors, transitive_reduction, walk_ancestors
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step


def assign_chains(
    order: Sequence[NodeId], predecessors: Predecessors, time: Sequence[float], steps: Recorder
) -> list[int]:
    """Each node's stream. A chain takes over a stream that is certain to have fallen idle."""
    reduction = transitive_reduction(predecessors)
    _put_slowest_first(reduction, time)
    next_of = maximum_matching(reduction)
    previous = {node: above for above, node in next_of.items()}
    stream_of: list[int] = []
    opened = 0
    ended = 0  # As bits, the last nodes of the streams that are idle.
    for node, (ancestors, _) in enumerate(walk_ancestors(reduction)):
        if node in previous:
            action, after = "continue", previous[node]
        elif idle := ended & ancestors:
            action, after = "take over", idle.bit_length() - 1
            ended ^= 1 << after
        else:
            action, after = "open", None
        stream_of.append(opened if after is None else stream_of[after])
        if after is None:
            opened += 1
        if node not in next_of:
            ended |= 1 << node
        if steps is not None:
            stream = stream_of[node]
            sentence = _SENTENCES[action].format(stream)
            steps.append(Step(action, sentence, (order[node],), state={"stream": stream}))
    return stream_of


_SENTENCES = {
    "continue": "It is matched with a node that it reads, so it follows that one on stream {}.",
    "take over": "It starts a chain. Stream {} has certainly finished by now, and takes it.",
    "open": "It starts a chain, and every stream may still be needed, so it opens stream {}.",
}


def _put_slowest_first(reduction: list[list[int]], time: Sequence[float]) -> None:
    """Of equally large matchings we like the one that keeps the critical path on one stream."""
    finish: list[float] = []
    for node, direct in enumerate(reduction):
        direct.sort(key=lambda above: (-finish[above], above))
        finish.append(time[node] + (finish[direct[0]] if direct else 0.0))


def maximum_matching(predecessors: Predecessors) -> Mapping[int, int]:
    """From a node to its matched successor. networkx's matchings recurse along their paths."""
    next_of: dict[int, int] = {}
    unmatched = list(range(len(predecessors)))
    while True:
        seen: set[int] = set()
        left = [node for node in unmatched if not _augment(node, predecessors, next_of, seen)]
        if len(left) == len(unmatched):
            return next_of
        unmatched = left


def _augment(
    start: int, predecessors: Predecessors, next_of: dict[int, int], seen: set[int]
) -> bool:
    """Find `start` a predecessor, if need be by moving others along to another of theirs."""
    displaced_by: dict[int, tuple[int, int]] = {}
    stack = [start]
    while stack:
        node = stack.pop()
        for above in predecessors[node]:
            if above not in next_of:
                next_of[above] = node
                while node != start:
                    node, above = displaced_by[node]
                    next_of[above] = node
                return True
            if above not in seen and next_of[above] != node:
                seen.add(above)
                displaced_by[next_of[above]] = node, above
                stack.append(next_of[above])
    return False
