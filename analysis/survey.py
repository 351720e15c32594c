"""Sizes, shapes and costs together, with a run of the model only where it is needed and cheap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphwright.analysis.cost import Costs, check_costs, measure_costs
from graphwright.analysis.violations import require_none
from graphwright.core.collector import collection_paused
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.concrete import ConcreteTensor, concrete_shapes, size_notes
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, choose_sizes
from graphwright.runtime.inputs.supplied import Inputs

_QUICK_SECONDS = 2.0
_QUICK_NODES = 20_000
_QUICK_WEIGHT_BYTES = 512 << 20


@dataclass(frozen=True)
class Survey:
    sizes: Sizes
    tensors: Mapping[str, ConcreteTensor]
    costs: Costs


def survey(model: Model, dims: Dims, shapes: Shapes, inputs: Inputs) -> Survey:
    """Some shapes depend on values. Whoever gives `inputs` gets a run, whatever it takes."""
    report_progress("Counting")
    with collection_paused():
        sizes = choose_sizes(model, dims, shapes, inputs)
        tensors = concrete_shapes(model, sizes, inputs, run=bool(inputs))
        costs = measure_costs(model, sizes.shapes, tensors)
        if not inputs and _is_worth_a_run(model, costs):
            tensors = concrete_shapes(model, sizes)
            costs = measure_costs(model, sizes.shapes, tensors)
    require_none(check_costs(model, costs), "the costs")
    return Survey(sizes, tensors, replace(costs, notes=size_notes(tensors)))


def _is_worth_a_run(model: Model, costs: Costs) -> bool:
    return (
        any(costs.nodes[node.id].output_bytes is None for node in model.graph.nodes)
        and sum(costs.time[node.id] for node in model.graph.nodes) <= _QUICK_SECONDS
        and len(model.nodes) <= _QUICK_NODES
        and costs.weight_bytes <= _QUICK_WEIGHT_BYTES
        and not any(node.op == "Loop" for node in model.nodes.values())  # It may never end.
    )
