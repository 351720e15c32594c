"""What `streams` and `memory` both begin with: node times, and checked streams made from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from graphwright.analysis.cost import measure_costs
from graphwright.analysis.streams.assign import assign_streams, stored_weights
from graphwright.analysis.streams.check import check_concurrency, check_streams, check_syncs
from graphwright.analysis.streams.schedule import Schedule, one_stream
from graphwright.analysis.violations import require_none
from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.units import counted
from graphwright.runtime.concrete import ConcreteTensor, concrete_shapes, size_notes
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, choose_sizes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.timing import profile_nodes

Basis = Literal["estimated", "measured", "given"]
"""Where the nodes' times come from. A plain graph gives them, as `cost`."""


@dataclass(frozen=True)
class Workload:
    """A model at concrete sizes. Each thing about it is worked out when it is first needed."""

    model: Model
    dims: Dims
    shapes: Shapes
    inputs: Inputs
    measured: bool = False

    @cached_property
    def dag(self) -> Dag:
        return Dag.of(self.model)

    @cached_property
    def sizes(self) -> Sizes:
        return choose_sizes(self.model, self.dims, self.shapes, self.inputs)

    @cached_property
    def tensors(self) -> Mapping[str, ConcreteTensor]:
        report_progress("Sizing the tensors")
        return concrete_shapes(self.model, self.sizes, self.inputs)

    @cached_property
    def worst_tensors(self) -> Mapping[str, ConcreteTensor]:
        """What a memory plan must have room for, whatever the data."""
        return {name: tensor.at_worst for name, tensor in self.tensors.items()}

    @property
    def basis(self) -> Basis:
        if self.measured:
            return "measured"
        return "given" if self.model.is_plain else "estimated"

    @property
    def notes(self) -> tuple[str, ...]:
        """On the nodes' times."""
        if self.measured:
            return ()
        made = [name for name in self.dag.producer if self.tensors[name].bytes is None]
        left_out = f"the times leave out {counted(len(made), 'tensor')} of unknown size"
        return (*size_notes(self.tensors), *([left_out] if made else []))

    @cached_property
    def time(self) -> Mapping[NodeId, float]:
        if not self.measured:
            return measure_costs(self.model, self.sizes.shapes, self.tensors).time
        self.model.require_onnx("time the nodes of")
        profile = profile_nodes(
            self.model, dims=self.dims, shapes=self.shapes, inputs=self.inputs, threads=1
        )
        return {node: profile.seconds.get(node, 0.0) for node in self.dag.order}

    def schedule(self, count: int | None) -> Schedule:
        if count == 1:
            return one_stream(self.dag)
        dag, time, weights = self.dag, self.time, stored_weights(self.model)
        report_progress("Assigning streams")
        schedule = assign_streams(dag, time, count, weights=weights)
        require_none(check_streams(dag, schedule.streams), "the streams")
        require_none(check_syncs(dag, schedule.streams, schedule.syncs), "the synchronisations")
        if count is None:
            require_none(check_concurrency(dag, schedule.streams, weights), "the streams")
        return schedule
