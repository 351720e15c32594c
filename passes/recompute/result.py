"""What `graphwright.recompute` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from graphwright.core.model import NodeId
from graphwright.core.steps import Step
from graphwright.core.units import format_bytes
from graphwright.passes.contract import Result
from graphwright.passes.recompute.arena import Arena
from graphwright.passes.recompute.measure import Measurement
from graphwright.passes.recompute.peak import Peak
from graphwright.passes.recompute.settings import carried_settings
from graphwright.runtime.inputs.sizes import Sizes
from graphwright.runtime.settings import loading_snippet

Strategy = Literal["graphwright", "megengine"]

_MOST_HELD_LISTED = 20


@dataclass(frozen=True)
class Tradeoff:
    """One point of the frontier."""

    peak_bytes: int
    added_flops: int
    copies: int


@dataclass(frozen=True)
class Measured:
    """Both models under the same runtime settings."""

    before: Measurement
    after: Measurement


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecomputeResult(Result):
    """Peaks are predictions for the tensors that nodes make; weights and inputs come on top."""

    strategy: Strategy
    peak_before_bytes: int
    peak: Peak
    """Where the planned model peaks, and what it holds there."""
    arena_before: Arena
    arena_after: Arena
    """The peak with the gaps in the runtime's arena."""
    flops: int
    added_flops: int
    copies: Mapping[NodeId, NodeId]
    """From each copy in `model` to the node that it repeats. A view of a copy is a copy too."""
    checkpoints: tuple[str, ...]
    """The computed tensors from which copies start."""
    frontier: tuple[Tradeoff, ...]
    """From the lowest peak to no copies."""
    live_before: tuple[tuple[NodeId, int], ...]
    live_after: tuple[tuple[NodeId, int], ...]
    """The bytes in use at each node that fills memory, in running order."""
    input_bytes: int
    weight_bytes: int
    sizes: Sizes
    search_steps: tuple[Step, ...] = ()
    """How the planner found the plan, if that was recorded."""
    measured: Measured | None = None
    budget_bytes: int | None = None
    measured_peak_bytes: int | None = None
    """In ONNX Runtime under the plan's settings. A budget is met only once this is within it."""
    tensor_budget_bytes: int | None = None

    @property
    def limit_bytes(self) -> int | None:
        """Whichever budget was given."""
        return self.tensor_budget_bytes if self.budget_bytes is None else self.budget_bytes

    @property
    def budget_verdict(self) -> str | None:
        if self.budget_bytes is None or self.measured_peak_bytes is None:
            return None
        budget, peak = format_bytes(self.budget_bytes), format_bytes(self.measured_peak_bytes)
        return f"{budget} is met: under the plan's settings, ONNX Runtime peaked at {peak}"

    @property
    def peak_after_bytes(self) -> int:
        return self.peak.bytes

    @property
    def extra_compute(self) -> float:
        """Added FLOPs, as a share of the original's."""
        return self.added_flops / self.flops if self.flops else 0.0

    def snippet(self, path: str) -> str:
        """Python that loads the model from `path` with its settings, without Graphwright."""
        return loading_snippet(path, carried_settings(self.model))

    def to_json(self) -> dict[str, Any]:
        address = self.history.address
        return super().to_json() | {
            "met": True,
            "strategy": self.strategy,
            "budget_bytes": self.budget_bytes,
            "measured_peak_bytes": self.measured_peak_bytes,
            "tensor_budget_bytes": self.tensor_budget_bytes,
            "peak_before_bytes": self.peak_before_bytes,
            "peak_after_bytes": self.peak_after_bytes,
            "arena_before_bytes": self.arena_before.bytes,
            "arena_after_bytes": self.arena_after.bytes,
            "peak_node": None if self.peak.node is None else address(self.peak.node),
            "held_at_peak": [asdict(held) for held in self.peak.held[:_MOST_HELD_LISTED]],
            "flops": self.flops,
            "added_flops": self.added_flops,
            "copies": [address(node) for node in self.copies.values()],
            "checkpoints": list(self.checkpoints),
            "frontier": [asdict(point) for point in self.frontier],
            "input_bytes": self.input_bytes,
            "weight_bytes": self.weight_bytes,
            "sizes": self.sizes.to_json(),
            "runtime_settings": asdict(carried_settings(self.model)),
            "measured": self.measured and asdict(self.measured),
        }
