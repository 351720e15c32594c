"""The critical path: the chain of nodes that no number of processors can shorten."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from graphwright.analysis.violations import Violation
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId

_ROUNDING = 1e-9


@dataclass(frozen=True)
class CriticalPath:
    nodes: tuple[NodeId, ...]
    length: float
    work: float
    """The time of all nodes together."""
    start: Mapping[NodeId, float]
    """The earliest moment at which each node can begin."""
    slack: Mapping[NodeId, float]
    """How much later it could begin without delaying the end."""

    @property
    def parallelism(self) -> float:
        """The most that running nodes side by side could speed the graph up."""
        return self.work / self.length if self.length else 1.0


def find_critical_path(dag: Dag, time: Mapping[NodeId, float]) -> CriticalPath:
    """One pass down and one up. Nodes that are not in `time` are left out."""
    order = [node for node in dag.order if node in time]
    start: dict[NodeId, float] = {}
    finish: dict[NodeId, float] = {}
    waits_for: dict[NodeId, NodeId | None] = {}
    for node in order:
        above = (other for other in dag.predecessors[node] if other in time)
        last = waits_for[node] = max(above, key=finish.__getitem__, default=None)
        start[node] = 0.0 if last is None else finish[last]
        finish[node] = start[node] + time[node]
    length = max(finish.values(), default=0.0)

    latest: dict[NodeId, float] = {}
    slack: dict[NodeId, float] = {}
    for node in reversed(order):
        below = (latest[other] for other in dag.successors[node] if other in time)
        latest[node] = min(below, default=length) - time[node]
        spare = latest[node] - start[node]
        slack[node] = spare if spare > _ROUNDING * length else 0.0

    path = []
    last = max(reversed(order), key=finish.__getitem__, default=None)
    while last is not None:
        path.append(last)
        last = waits_for[last]
    return CriticalPath(tuple(reversed(path)), length, sum(time[n] for n in order), start, slack)


def check_critical_path(
    dag: Dag, time: Mapping[NodeId, float], path: CriticalPath
) -> Iterator[Violation]:
    """A chain of some length, and a schedule that ends at that length, prove each other best.

    Starting every node late by its slack must give such a schedule too.
    """
    tolerance = 4 * _ROUNDING * path.length
    for source, target in pairwise(path.nodes):
        if source not in dag.predecessors[target]:
            yield Violation(target, "does not read the node before it on the path")
    if not math.isclose(sum(time[node] for node in path.nodes), path.length, abs_tol=tolerance):
        yield Violation("the path", "does not add up to its length")
    late = {node: start + path.slack[node] for node, start in path.start.items()}
    for node, start in path.start.items():
        before = [path.start[n] + time[n] for n in dag.predecessors[node] if n in time]
        after = [late[n] for n in dag.successors[node] if n in time]
        if abs(start - max([0.0, *before])) > tolerance:
            yield Violation(node, "does not start just when what it reads is ready")
        if abs(late[node] + time[node] - min([path.length, *after])) > tolerance:
            yield Violation(node, "does not end just in time when it uses up its slack")
