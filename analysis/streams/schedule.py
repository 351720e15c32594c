"""Streams, the synchronisations between them, and when each node is predicted to run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from graphwright.analysis.streams.reach import transitive_reduction
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId

Sync = tuple[NodeId, NodeId]
"""The second node waits for the first, which is on another stream."""


@dataclass(frozen=True)
class Schedule:
    streams: tuple[tuple[NodeId, ...], ...]
    """Each runs its nodes one after another. None is empty."""
    syncs: tuple[Sync, ...]
    """Only those that the streams and the other synchronisations do not imply."""
    order: tuple[NodeId, ...]
    """One of the interleavings that they allow."""

    @cached_property
    def stream_of(self) -> Mapping[NodeId, int]:
        return {node: index for index, stream in enumerate(self.streams) for node in stream}

    @cached_property
    def position(self) -> Mapping[NodeId, int]:
        return {node: index for index, node in enumerate(self.order)}

    @cached_property
    def waits_for(self) -> Mapping[NodeId, Sequence[NodeId]]:
        """Happens-before is the transitive closure of these edges."""
        found: dict[NodeId, list[NodeId]] = {node: [] for node in self.order}
        for edges in (*map(pairwise, self.streams), self.syncs):
            for earlier, later in edges:
                found[later].append(earlier)
        return found


def build_schedule(dag: Dag, order: Sequence[NodeId], stream_of: Mapping[NodeId, int]) -> Schedule:
    """Deal a running order out to streams, and synchronise them as little as the data allows."""
    position = {node: index for index, node in enumerate(order)}
    streams: dict[int, list[NodeId]] = {}
    predecessors = []
    for node in order:
        stream = streams.setdefault(stream_of[node], [])
        predecessors.append([position[above] for above in (*dag.predecessors[node], *stream[-1:])])
        stream.append(node)
    syncs = tuple(
        (order[above], node)
        for node, direct in zip(order, transitive_reduction(predecessors), strict=True)
        for above in reversed(direct)
        if stream_of[order[above]] != stream_of[node]
    )
    return Schedule(tuple(tuple(streams[key]) for key in sorted(streams)), syncs, tuple(order))


def one_stream(dag: Dag) -> Schedule:
    return Schedule((dag.order,) if dag.order else (), (), dag.order)


@dataclass(frozen=True)
class Timeline:
    """A prediction: each stream has a processor to itself, and synchronising costs nothing."""

    start: Mapping[NodeId, float]
    finish: Mapping[NodeId, float]

    @cached_property
    def length(self) -> float:
        return max(self.finish.values(), default=0.0)

    def busy(self, nodes: Iterable[NodeId]) -> float:
        return sum(self.finish[node] - self.start[node] for node in nodes)

    def idle_before(self, schedule: Schedule) -> dict[NodeId, float]:
        """For how long each node's stream stands still before the node starts."""
        idle = {stream[0]: self.start[stream[0]] for stream in schedule.streams}
        for stream in schedule.streams:
            idle.update({b: self.start[b] - self.finish[a] for a, b in pairwise(stream)})
        return idle


def predict_timeline(schedule: Schedule, time: Mapping[NodeId, float]) -> Timeline:
    start: dict[NodeId, float] = {}
    finish: dict[NodeId, float] = {}
    for node in schedule.order:
        start[node] = max((finish[above] for above in schedule.waits_for[node]), default=0.0)
        finish[node] = start[node] + time[node]
    return Timeline(start, finish)
