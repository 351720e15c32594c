"""What `graphwright.recompute` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

from graphwright.core.model import Address, Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.arena import Arena
from graphwright.passes.recompute.measure import Measurement
from graphwright.passes.recompute.peak import Peak
from graphwright.passes.recompute.settings import carried_settings, loading_snippet
from graphwright.runtime.compare.verification import Verification
from graphwright.runtime.inputs.sizes import Sizes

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


@dataclass(frozen=True, eq=False)
class RecomputeResult:
    """Peaks are predictions for the tensors that nodes make; weights and inputs come on top."""

    original: Model = field(repr=False)
    model: Model
    strategy: Strategy
    peak_before_bytes: int
    peak: Peak = field(repr=False)
    """Where the planned model peaks, and what it holds there."""
    arena_before: Arena = field(repr=False)
    arena_after: Arena = field(repr=False)
    """The peak with the gaps in the runtime's arena."""
    flops: int
    added_flops: int
    copies: Mapping[NodeId, NodeId] = field(repr=False)
    """From each copy in `model` to the node that it repeats. A view of a copy is a copy too."""
    wholes: Mapping[NodeId, NodeId] = field(repr=False)
    """Where an operator had to be written out: from each of its parts to the original's node."""
    checkpoints: tuple[str, ...] = field(repr=False)
    """The computed tensors from which copies start."""
    frontier: tuple[Tradeoff, ...] = field(repr=False)
    """From the lowest peak to no copies."""
    live_before: tuple[tuple[NodeId, int], ...] = field(repr=False)
    live_after: tuple[tuple[NodeId, int], ...] = field(repr=False)
    """The bytes in use at each node that fills memory, in running order."""
    input_bytes: int
    weight_bytes: int
    sizes: Sizes
    notes: tuple[str, ...]
    """What the prediction leaves out for this model, and what else changed in it."""
    steps: tuple[Step, ...] = field(default=(), repr=False)
    verification: Verification = field(
        default=Verification("not verified", "it has not been run"), repr=False
    )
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

    def to_json(self) -> dict[str, object]:
        def address(node: NodeId) -> Address:
            return self.original.address(self.wholes.get(node, node))

        return {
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
            "notes": list(self.notes),
            "measured": self.measured and asdict(self.measured),
            "verified": self.verification.equal,
            "verification": self.verification.to_json(),
        }
