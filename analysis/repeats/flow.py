"""How data flows through a set of nodes, and the long paths that it takes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId
from graphwright.core.operators import SHAPE_READERS

_LAYERS = frozenset({"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"})
_LAYER_LENGTH = 100
"""A layer counts as this many nodes, so that no path prefers a long mask to a short embedding."""
_LEAST_WEIGHTS = 256


class Source(NamedTuple):
    """What one input of a node reads."""

    tensor: str
    node: NodeId | None = None
    """None for a weight, an input of the graph or an absent input."""
    output: int = 0


class PathCuts(NamedTuple):
    """What has happened at each place of a path."""

    totals: list[int]
    """How many nodes have run."""
    lifetimes: list[list[int]]
    """For each result that is made there, the place of its last reader."""

    def widths(self, start: int, period: int) -> list[int]:
        """How many results are in use after each place of one period.

        One that lasts for a whole period, like a mask, says nothing of where a block starts.
        """
        changes = [0] * (period + 1)
        for made in range(max(0, start - period), start + period):
            for last in self.lifetimes[made]:
                if start < last < made + period:
                    changes[max(made - start, 0)] += 1
                    changes[min(last - start, period)] -= 1
        return list(accumulate(changes[:period]))


def sources_in(model: Model, dag: Dag) -> dict[NodeId, tuple[Source, ...]]:
    """For each node but the Constants, its inputs and then what its bodies capture."""
    made: dict[str, Source] = {}
    sources = {}
    for node in map(model.nodes.__getitem__, dag.order):
        if node.op == "Constant" and not model.is_plain:
            continue
        names = node.inputs
        if node.attributes and node.bodies:
            names += tuple(name for name in dag.reads[node.id] if name not in node.inputs)
        sources[node.id] = tuple(made.get(name) or Source(name) for name in names)
        for index, name in enumerate(node.outputs):
            if name:
                made[name] = Source(name, node.id, index)
    return sources


class Flow:
    """Nothing here depends on names, nor on the order of the nodes in the file."""

    def __init__(
        self,
        model: Model,
        sources: Mapping[NodeId, tuple[Source, ...]],
        nodes: Iterable[NodeId],
        variable: frozenset[str],
    ) -> None:
        """`nodes` are in running order. `variable` holds the tensors that depend on an input."""
        self.sources, self.variable = sources, variable
        self.work = 0
        """How many nodes have been visited in searches, so that a caller can bound them."""
        self.op: dict[NodeId, str] = {}
        self.above: dict[NodeId, list[NodeId]] = {}
        self.below: dict[NodeId, list[NodeId]] = {}
        self.depth: dict[NodeId, int] = {}
        for node in nodes:
            above = [s.node for s in sources[node] if s.node is not None and s.node in self.op]
            self.op[node] = model.nodes[node].op
            self.above[node], self.below[node] = list(dict.fromkeys(above)), []
            self.depth[node] = 1 + max(map(self.depth.__getitem__, above), default=0)
            for source in self.above[node]:
                self.below[source].append(node)
        self.parent: dict[NodeId, NodeId] = {}
        """The node before each one, on the longest path of data that leads to it."""
        self.paths = self._long_paths(self._measure_lengths(model))

    def _measure_lengths(self, model: Model) -> dict[NodeId, int]:
        """Nodes that compute only with weights and shapes are on no path, and get no length."""
        lengths: dict[NodeId, int] = {}
        read = {source.tensor for node in self.op for source in self.sources[node]}
        weights = {t for t in read if (w := model.constants.get(t)) and w.size >= _LEAST_WEIGHTS}
        for node, op in self.op.items():
            sources = self.sources[node]
            data = [source for source in self.above[node] if source in lengths]
            if op in SHAPE_READERS or not (data or self._is_fed(node)):
                continue
            is_layer = op in _LAYERS or not weights.isdisjoint([s.tensor for s in sources])
            lengths[node] = _LAYER_LENGTH if is_layer else 1
            if data:
                self.parent[node] = max(data, key=lengths.__getitem__)
                lengths[node] += lengths[self.parent[node]]
        return lengths

    def _is_fed(self, node: NodeId) -> bool:
        """Whether it reads data from outside these nodes."""
        return any(s.tensor in self.variable and s.node not in self.op for s in self.sources[node])

    def _long_paths(self, lengths: Mapping[NodeId, int]) -> list[list[NodeId]]:
        """The longest path, then the longest of what is left, and so on."""
        paths, taken = [], set[NodeId]()
        for end in sorted(lengths, key=lambda node: (-lengths[node], self.op[node])):
            path: list[NodeId] = []
            node: NodeId | None = end
            while node is not None and node not in taken:
                taken.add(node)
                path.append(node)
                node = self.parent.get(node)
            if path:
                paths.append(path[::-1])
        return sorted(paths, key=len, reverse=True)

    def cuts_along(self, path: Sequence[NodeId]) -> PathCuts:
        """A node beside the path runs when the path first needs it."""
        needed_at: dict[NodeId, int] = {}
        used_until: dict[NodeId, int] = {}
        floor = self.depth[path[0]]
        totals = []
        for place, start in enumerate(path):
            needed_at[start], stack = place, [start]
            while stack:
                for source in self.above[stack.pop()]:
                    used_until[source] = place
                    if source not in needed_at:
                        needed_at[source] = place
                        if self.depth[source] >= floor:
                            stack.append(source)
            totals.append(len(needed_at))
        self.work += len(needed_at)
        lifetimes: list[list[int]] = [[] for _ in path]
        for node, last in used_until.items():
            lifetimes[needed_at[node]].append(last)
        return PathCuts(totals, lifetimes)

    def between(self, first: NodeId, last: NodeId) -> set[NodeId]:
        """The nodes on any path from one node to another, without the first."""
        return self._hull([first, last]) - {first}

    def detour(self, nodes: Sequence[NodeId]) -> list[NodeId]:
        """The other nodes on paths that leave these and come back to them, in running order."""
        return sorted(self._hull(nodes).difference(nodes), key=self.depth.__getitem__)

    def _hull(self, nodes: Sequence[NodeId]) -> set[NodeId]:
        """The nodes, and those on any path between two of them."""
        hull = set(nodes)
        above = self.ancestors(nodes, min(map(self.depth.__getitem__, nodes)) + 1)
        for node in sorted(above - hull, key=self.depth.__getitem__):
            if not hull.isdisjoint(self.above[node]):
                hull.add(node)
        return hull

    def ancestors(self, nodes: Iterable[NodeId], floor: int) -> set[NodeId]:
        """Only those at the depth `floor` or deeper, so that the cost stays local."""
        found, stack = set[NodeId](), list(nodes)
        while stack:
            for source in self.above[stack.pop()]:
                if source not in found and self.depth[source] >= floor:
                    found.add(source)
                    stack.append(source)
        self.work += len(found)
        return found
