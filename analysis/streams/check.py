"""Checks streams and their ancestry against the definitions. They may be made by hand."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from graphwright.analysis.violations import Violation, node_on_cycle
from graphwright.core.dag import Dag, reachable
from graphwright.core.model import NodeId

Streams = Sequence[Sequence[NodeId]]
Edge = tuple[NodeId, NodeId]


class Precedence:
    """The transitive closure of some edges, written out in full. Raises CycleError."""

    def __init__(self, nodes: Iterable[NodeId], edges: Iterable[Edge]) -> None:
        self.successors: dict[NodeId, list[NodeId]] = {node: [] for node in nodes}
        for earlier, later in edges:
            self.successors[earlier].append(later)
        backwards = list(TopologicalSorter(self.successors).static_order())
        self.order = backwards[::-1]
        self.bit = {node: number for number, node in enumerate(backwards)}
        self.after: dict[NodeId, int] = {}
        for node in backwards:
            self.after[node] = 0
            for later in self.successors[node]:
                self.after[node] |= self.after[later] | 1 << self.bit[later]

    def holds(self, earlier: NodeId, later: NodeId) -> bool:
        return bool(self.after[earlier] >> self.bit[later] & 1)


def stream_edges(streams: Streams) -> list[Edge]:
    return [edge for stream in streams for edge in pairwise(stream)]


def check_streams(dag: Dag, streams: Streams) -> Iterator[Violation]:
    """Every node is on exactly one stream, and no stream waits for ever."""
    times = Counter(node for stream in streams for node in stream)
    wrong = [Violation(node, "is on no stream") for node in dag.order if node not in times]
    wrong += [Violation(node, "is listed twice") for node, count in times.items() if count > 1]
    wrong += [Violation(node, "is not in the graph") for node in times if node not in dag.position]
    yield from wrong
    if wrong:
        return
    if (stuck := node_on_cycle([*dag.edges(), *stream_edges(streams)])) is not None:
        yield Violation(stuck, "waits for a node that can only run after it")


def check_syncs(dag: Dag, streams: Streams, syncs: Collection[Edge]) -> Iterator[Violation]:
    """Streams and synchronisations must order every data edge, and each of the latter be needed."""
    try:
        closure = Precedence(dag.order, [*stream_edges(streams), *syncs])
    except CycleError as error:
        yield Violation(error.args[1][0], "waits for a node that can only run after it")
        return
    for source, target in dag.edges():
        if not closure.holds(source, target):
            yield Violation(target, "may start before a node that it reads has ended")
    listed = Counter([*stream_edges(streams), *syncs])
    for earlier, ends in _grouped(syncs).items():
        by_longer_paths = 0
        for successor in closure.successors[earlier]:
            by_longer_paths |= closure.after[successor]
        for later in ends:
            if listed[earlier, later] > 1 or by_longer_paths >> closure.bit[later] & 1:
                yield Violation(later, "has a synchronisation that others already imply")
            elif later not in dag.successors[earlier]:
                yield Violation(later, "waits for a node that it does not read")


def _grouped(edges: Iterable[Edge]) -> dict[NodeId, list[NodeId]]:
    found: dict[NodeId, list[NodeId]] = {}
    for earlier, later in edges:
        found.setdefault(earlier, []).append(later)
    return found


def check_concurrency(
    dag: Dag, streams: Streams, weights: Collection[NodeId] = ()
) -> Iterator[Violation]:
    """Full concurrency: no stream puts an order on nodes that the data leaves free."""
    closure = Precedence(dag.order, dag.edges())
    working = [[node for node in stream if node not in weights] for stream in streams]
    for earlier, later in stream_edges(working):
        if not closure.holds(earlier, later):
            yield Violation(later, "could run beside the node before it on its stream")


def check_ancestors(
    dag: Dag, streams: Streams, ancestors: Sequence[Collection[int]]
) -> Iterator[Violation]:
    """A stream's ancestors are the other streams from which data edges lead to it."""
    if len(ancestors) != len(streams):
        yield Violation("the ancestors", "are not one list for each stream")
        return
    stream_of = {node: index for index, stream in enumerate(streams) for node in stream}
    fed_by: list[set[int]] = [set() for _ in streams]
    for source, target in dag.edges():
        fed_by[stream_of[target]].add(stream_of[source])
    for stream, claimed in enumerate(map(set, ancestors)):
        reached = reachable([stream], fed_by.__getitem__) | {stream}
        subject = f"stream {stream}"
        if stream in claimed:
            yield Violation(subject, "is listed as its own ancestor")
        for other in sorted(reached - claimed - {stream}):
            yield Violation(subject, f"lacks stream {other}, from which data reaches it")
        for other in sorted(claimed - reached):
            yield Violation(subject, f"lists stream {other}, from which no data reaches it")
