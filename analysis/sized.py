"""A model at concrete sizes: what every figure and every plan starts from.

A tensor's size is proved by inference from the inputs' shapes, or else measured in a run, or else
unknown. It is never taken from what the file declares.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from graphwright.analysis.cost import Costs, check_costs, measure_costs
from graphwright.analysis.violations import require_none
from graphwright.core.collector import collection_paused
from graphwright.core.dag import Dag
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.units import counted, format_bytes
from graphwright.runtime.concrete import ConcreteTensor, concrete_shapes
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, choose_sizes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.inputs.trials import may_not_end

Tensors = Mapping[str, ConcreteTensor]
RunPolicy = Literal["if needed", "if quick", "never"]
"""When the model is run for the sizes that inference leaves open.

A plan needs them all. Figures can leave some out, and get a run if it is quick or inputs are given.
"""

_NOTABLE_PERCENT = 10
_QUICK_SECONDS = 2.0
_QUICK_NODES = 20_000
_QUICK_WEIGHT_BYTES = 512 << 20


@dataclass(frozen=True)
class SizedModel:
    """A model with the sizes that a user gave. All else is worked out when it is first needed."""

    model: Model
    dims: Dims = None
    shapes: Shapes = None
    inputs: Inputs = ()
    run: RunPolicy = field(default="if needed", kw_only=True)

    @cached_property
    def dag(self) -> Dag:
        return Dag.of(self.model)

    @cached_property
    def sizes(self) -> Sizes:
        """Those that were given, and small ones for the other dynamic axes."""
        with collection_paused():
            return choose_sizes(self.model, self.dims, self.shapes, self.inputs)

    @cached_property
    def tensors(self) -> Tensors:
        report_progress("Sizing the tensors")
        with collection_paused():
            if self._should_run():
                return concrete_shapes(self.model, self.sizes, self.inputs)
            return self._proved

    @cached_property
    def worst_tensors(self) -> Tensors:
        """What a memory plan must have room for, whatever the data."""
        return {name: tensor.at_worst for name, tensor in self.tensors.items()}

    @cached_property
    def tensor_bytes(self) -> Mapping[str, int | None]:
        return {name: tensor.bytes for name, tensor in self.tensors.items()}

    @cached_property
    def costs(self) -> Costs:
        costs = measure_costs(self.model, self.sizes.shapes, self.tensors)
        require_none(check_costs(self.model, costs), "the costs")
        return replace(costs, notes=self.notes)

    @property
    def notes(self) -> tuple[str, ...]:
        """What must be said beside any figure that adds the tensors' sizes up."""
        sampled = [n for n, t in self.tensors.items() if t.varies and t.origin == "measured"]
        if not sampled:
            return ()
        return (
            f"the data decides {len(sampled):,} of the sizes, such as that of {sampled[0]!r}, "
            "so the figures are those of one run",
        )

    @property
    def weight_work_notes(self) -> tuple[str, ...]:
        """For a schedule or a plan in which work on weights alone is a large share."""
        if self.model.is_plain:
            return ()
        dag, model = self.dag, self.model
        computing = [node for node in dag.order if model.computes(model.nodes[node])]
        made = {n: sum(self.tensor_bytes[name] or 0 for name in dag.writes[n]) for n in computing}
        fixed = [size for node, size in made.items() if dag.variable.isdisjoint(dag.reads[node])]
        if 100 * sum(fixed) <= _NOTABLE_PERCENT * sum(made.values()):
            return ()
        return (
            f"{format_bytes(sum(fixed))} are computed from weights alone, by "
            f"{counted(len(fixed), 'node')}. That counts in every run here, but a runtime may do "
            "it once as it loads the model, or fuse it away",
        )

    def rewritten_as(self, model: Model) -> "SizedModel":
        """Another model with the same inputs, at just these sizes, the picked ones included."""
        rewritten = replace(self, model=model)
        vars(rewritten)["sizes"] = self.sizes
        return rewritten

    @cached_property
    def _proved(self) -> Tensors:
        return concrete_shapes(self.model, self.sizes, run=False)

    def _should_run(self) -> bool:
        if self.run == "never":
            return False
        if self.run == "if needed" or self.inputs:
            return True
        model = self.model
        if all(self._proved[name].bytes is not None for name in model.graph.defined_names()):
            return False
        if may_not_end(model) or len(model.nodes) > _QUICK_NODES:
            return False
        costs = measure_costs(model, self.sizes.shapes, self._proved)
        seconds = sum(costs.time[node.id] for node in model.graph.nodes)
        return seconds <= _QUICK_SECONDS and costs.weight_bytes <= _QUICK_WEIGHT_BYTES
