"""A given number of streams, by list scheduling (after HEFT).

The node with the most work still behind it goes first, to the stream where it can start soonest.
"""

from collections.abc import Sequence

from graphwright.analysis.streams.reach import Predecessors
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step


def assign_by_list(
    order: Sequence[NodeId],
    predecessors: Predecessors,
    time: Sequence[float],
    count: int,
    steps: Recorder,
) -> tuple[list[int], list[int]]:
    """A running order by predicted start, and each node's stream."""
    rank = _upward_ranks(predecessors, time)
    # A producer's rank is at least its reader's, and the sort is stable: this is a running order.
    by_rank = sorted(range(len(order)), key=lambda node: -rank[node])
    start, finish = [0.0] * len(order), [0.0] * len(order)
    stream_of = [0] * len(order)
    idle_from: list[float] = []
    for node in by_rank:
        producers = sorted(predecessors[node], key=lambda above: (-finish[above], stream_of[above]))
        ready = finish[producers[0]] if producers else 0.0
        if len(idle_from) < count and min(idle_from, default=ready + 1) > ready:
            idle_from.append(0.0)
        start[node] = max(ready, min(idle_from))
        # Among streams that are as quick, a producer's own saves a synchronisation.
        preferred = (*(stream_of[above] for above in producers), *range(len(idle_from)))
        stream = stream_of[node] = next(s for s in preferred if idle_from[s] <= start[node])
        idle_from[stream] = finish[node] = start[node] + time[node]
        if steps is not None:
            steps.append(_step(order[node], stream, rank[node], ready, start[node]))
    return sorted(by_rank, key=start.__getitem__), stream_of


def _upward_ranks(predecessors: Predecessors, time: Sequence[float]) -> list[float]:
    """The longest path from each node's start to the end of the graph."""
    rank = list(time)
    for node in reversed(range(len(rank))):
        for above in predecessors[node]:
            rank[above] = max(rank[above], time[above] + rank[node])
    return rank


def _step(node: NodeId, stream: int, rank: float, ready: float, start: float) -> Step:
    if start > ready:
        action, why = "queue", f"Every stream is busy; stream {stream} is the first to be free."
    else:
        action, why = "start", f"Stream {stream} is free as soon as its inputs are ready."
    state = {"stream": stream, "rank": rank, "ready": ready, "start": start}
    return Step(action, f"Of the nodes left, it heads the longest path. {why}", (node,), (), state)
