"""What `streams` and `memory` both begin with: node times, and checked streams made from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.assign import assign_streams, constant_nodes
from graphwright.analysis.streams.check import check_concurrency, check_streams, check_syncs
from graphwright.analysis.streams.schedule import Schedule, one_stream
from graphwright.analysis.violations import require_none
from graphwright.core.model import NodeId
from graphwright.core.progress import report_progress
from graphwright.core.units import counted
from graphwright.runtime.profiling import node_seconds, profile_kernels

Basis = Literal["estimated", "measured", "given"]
"""Where the nodes' times come from. A plain graph gives them, as `cost`."""


@dataclass(frozen=True)
class Scheduler:
    """Puts the nodes on streams, by their estimated times or by measured ones."""

    sized: SizedModel
    measured: bool = False

    @property
    def basis(self) -> Basis:
        if self.measured:
            return "measured"
        return "given" if self.sized.model.is_plain else "estimated"

    @property
    def notes(self) -> tuple[str, ...]:
        """What must be said beside the nodes' times."""
        sized = self.sized
        if self.measured:
            return sized.weight_work_notes
        notes = (*sized.notes, *sized.weight_work_notes)
        made = [name for name in sized.dag.producer if sized.tensors[name].bytes is None]
        left_out = f"the times leave out {counted(len(made), 'tensor')} of unknown size"
        return (*notes, left_out) if made else notes

    @cached_property
    def time(self) -> Mapping[NodeId, float]:
        sized = self.sized
        if not self.measured:
            return sized.costs.time
        sized.model.require_onnx("time the nodes of")
        kernels = profile_kernels(
            sized.model,
            dims=sized.dims,
            shapes=sized.shapes,
            inputs=sized.inputs,
            threads=1,
            optimized=False,
        )
        seconds = node_seconds(sized.model, kernels, {})
        return {node: seconds.get(node, 0.0) for node in sized.dag.order}

    def schedule(self, count: int | None) -> Schedule:
        """On at most `count` streams or, for None, on as many as the graph can use."""
        dag = self.sized.dag
        if count == 1:
            return one_stream(dag)
        time, weights = self.time, constant_nodes(self.sized.model)
        report_progress("Assigning streams")
        schedule = assign_streams(dag, time, count, weights=weights)
        require_none(check_streams(dag, schedule.streams), "the streams")
        require_none(check_syncs(dag, schedule.streams, schedule.syncs), "the synchronisations")
        if count is None:
            require_none(check_concurrency(dag, schedule.streams, weights), "the streams")
        return schedule
