"""Depths, layers, cuts and the critical path of a model, together and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from graphwright.analysis.cost import Costs
from graphwright.analysis.critical_path import (
    CriticalPath,
    check_critical_path,
    find_critical_path,
)
from graphwright.analysis.depth import Depths, check_depths, measure_depths
from graphwright.analysis.depth_layers import Cuts, DepthLayer, check_cut, find_cuts, measure_layers
from graphwright.analysis.sized import SizedModel
from graphwright.analysis.violations import require_none
from graphwright.core.collector import collection_paused
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Address, Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.steps import Step
from graphwright.runtime.inputs.sizes import Sizes


@dataclass(frozen=True)
class DepthResult:
    """What `depth` finds. Times are estimates in seconds or, in a plain graph, its `cost`."""

    depths: Depths
    body_depths: Mapping[NodeId, int | None]
    """Of the nodes in bodies and functions, counted from what each of these is given."""
    layers: tuple[DepthLayer, ...]
    critical_path: CriticalPath
    cuts: Cuts
    cut: int | None
    costs: Costs = field(repr=False)
    tensor_bytes: Mapping[str, int | None] = field(repr=False)
    """Of every tensor that crosses a cut."""
    sizes: Sizes
    addresses: Mapping[NodeId, Address] = field(repr=False)

    @property
    def width(self) -> int:
        return max((len(layer.nodes) for layer in self.layers), default=0)

    def crossing(self, cut: int) -> dict[str, int | None]:
        """The tensors between the depths `cut` and `cut + 1`, and their bytes."""
        return {name: self.tensor_bytes[name] for name in self.cuts.crossing(cut)}

    def to_json(self) -> dict[str, object]:
        at, path = self.addresses, self.critical_path
        result: dict[str, object] = {
            "depth": self._per_node(self.depths.level),
            "body_depth": [{"node": at[n], "depth": d} for n, d in self.body_depths.items()],
            "max_depth": self.depths.deepest if self.layers else None,
            "layers": [
                {
                    "depth": layer.depth,
                    "nodes": [at[node] for node in layer.nodes],
                    "flops": layer.flops,
                    "estimated_time": layer.time,
                    "cut_bytes": layer.cut_bytes,
                }
                for layer in self.layers
            ],
            "critical_path": [at[node] for node in path.nodes],
            "estimated_critical_time": path.length,
            "estimated_total_time": path.work,
            "slack": self._per_node(path.slack),
            "sizes": self.sizes.to_json(),
            "notes": list(self.costs.notes),
        }
        return result if self.cut is None else {**result, "crossing": self.crossing(self.cut)}

    def _per_node(self, values: Mapping[NodeId, float]) -> object:
        """A list in the file's order or, for a plain graph, an object by name."""
        main = {a: values.get(n) for n, a in self.addresses.items() if n not in self.body_depths}
        return [main[index] for index in range(len(main))] if 0 in main or not main else main


@collection_paused()
def analyze_depth(sized: SizedModel, cut: int | None = None) -> DepthResult:
    report_progress("Measuring depth")
    model, dag = sized.model, sized.dag
    depths = _checked_depths(model, dag)
    cuts = find_cuts(dag, depths)
    if cut is not None:
        if not 0 <= cut <= depths.deepest:
            raise InputError(f"a cut must lie between 0 and {depths.deepest}, and not at {cut}")
        require_none(check_cut(dag, depths, cuts, cut), "the cut")
    time = {node: sized.costs.time[node] for node in depths.level}
    path = find_critical_path(dag, time)
    require_none(check_critical_path(dag, time, path), "the critical path")
    tensor_bytes = {name: sized.tensors[name].bytes for name in cuts.spans}
    return DepthResult(
        depths,
        _body_depths(model),
        measure_layers(depths, cuts, sized.costs, tensor_bytes),
        path,
        cuts,
        cut,
        sized.costs,
        tensor_bytes,
        sized.sizes,
        {node: model.address(node) for node in model.nodes},
    )


def depth_steps(model: Model) -> list[Step]:
    """How the main graph's depths are found, one node at a time. A Constant is only a weight."""
    steps: list[Step] = []
    measure_depths(Dag.of(model), steps, input_depth=input_depth_of(model))
    return [s for s in steps if model.computes(model.nodes[s.nodes[0]])]


def input_depth_of(model: Model) -> int:
    """A plain graph's sources are its inputs, so it is they that lie at depth 0."""
    return -1 if model.is_plain else 0


def _checked_depths(model: Model, dag: Dag) -> Depths:
    depths = measure_depths(dag, input_depth=input_depth_of(model))
    require_none(check_depths(dag, depths), "the depths")
    return depths


def _body_depths(model: Model) -> dict[NodeId, int | None]:
    found: dict[NodeId, int | None] = {}
    for graph in model.graphs.values():
        if graph.id != MAIN:
            level = _checked_depths(model, Dag.of(model, graph.id)).level
            found.update({node.id: level.get(node.id) for node in graph.nodes})
    return found
