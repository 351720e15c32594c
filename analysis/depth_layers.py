"""What each depth layer costs, and which tensors pass from one layer to those below."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from graphwright.analysis.cost import Costs, total
from graphwright.analysis.depth import Depths
from graphwright.analysis.violations import Violation
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId


@dataclass(frozen=True)
class DepthLayer:
    depth: int
    nodes: tuple[NodeId, ...]
    flops: int | None
    time: float
    """The estimates of its nodes, added up."""
    cut_bytes: int | None
    """Of the tensors that cross the cut just below it."""


@dataclass(frozen=True)
class Cuts:
    """The cut at depth d lies between the layers d and d + 1."""

    spans: Mapping[str, range]
    """The cuts that each tensor crosses. An output crosses all those below its producer."""

    def crossing(self, cut: int) -> tuple[str, ...]:
        return tuple(name for name, span in self.spans.items() if cut in span)

    def totals(self, weights: Mapping[str, int]) -> dict[int, int]:
        """For every cut at once, the sum over the tensors that cross it."""
        changes: dict[int, int] = {}
        for name, span in self.spans.items():
            changes[span.start] = changes.get(span.start, 0) + weights.get(name, 0)
            changes[span.stop] = changes.get(span.stop, 0) - weights.get(name, 0)
        totals, running = {}, 0
        for cut in range(min(changes, default=0), max(changes, default=0)):
            totals[cut] = running = running + changes.get(cut, 0)
        return totals


def find_cuts(dag: Dag, depths: Depths) -> Cuts:
    """Weights cross no cut: either side can hold its own."""
    made_at = dict.fromkeys(dag.inputs, depths.input_depth)
    made_at |= {name: depth for node, depth in depths.level.items() for name in dag.writes[node]}
    outputs = set(dag.outputs)
    spans = {}
    for name, start in made_at.items():
        read_at = (depths.level[reader] for reader in dag.readers.get(name, ()))
        stop = depths.deepest + 1 if name in outputs else max(read_at, default=start)
        if stop > start:
            spans[name] = range(start, stop)
    return Cuts(spans)


def check_cut(dag: Dag, depths: Depths, cuts: Cuts, cut: int) -> Iterator[Violation]:
    """What crosses is what the upper side has, and the lower side or the caller needs."""
    had, needed = set(dag.inputs), set(dag.outputs)
    for node, depth in depths.level.items():
        if depth <= cut:
            had.update(dag.writes[node])
        else:
            needed.update(dag.reads[node])
    for name in (had & needed) ^ set(cuts.crossing(cut)):
        yield Violation(name, f"is on the wrong side of the list for the cut at {cut}")


def measure_layers(
    depths: Depths, cuts: Cuts, costs: Costs, tensor_bytes: Mapping[str, int | None]
) -> tuple[DepthLayer, ...]:
    sizes = cuts.totals({name: size or 0 for name, size in tensor_bytes.items()})
    unsized = cuts.totals({name: 1 for name, size in tensor_bytes.items() if size is None})
    return tuple(
        DepthLayer(
            depth,
            nodes,
            flops=total(costs.nodes[node].flops for node in nodes),
            time=sum(costs.time[node] for node in nodes),
            cut_bytes=None if unsized.get(depth) else sizes.get(depth, 0),
        )
        for depth, nodes in depths.layers.items()
    )
