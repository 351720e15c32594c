"""Which nodes a fusing back end can put into one kernel, and under what rules."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from graphwright.core import operators
from graphwright.core.dag import Dag
from graphwright.core.io.plain import DEFAULT_OP
from graphwright.core.model import Model, Node, NodeId

POINTWISE = operators.UNARY | operators.BROADCASTING | {"Clip", "PRelu"}
_SLICE_STEPS = 4


class FusionKind(StrEnum):
    COMPATIBLE = "compatible"
    """May sit anywhere in a group."""
    START_ONLY = "start-only"
    """Reads its input at other indices than it writes, so the input must lie in memory."""
    OPAQUE = "opaque"
    """Is never grouped."""


@dataclass(frozen=True)
class FusionProblem:
    """One graph, and the rules that its groups must keep."""

    dag: Dag
    kinds: Mapping[NodeId, FusionKind]
    forward: Collection[NodeId] = frozenset()
    """The forward pass of a training graph. None of it shares a group with the other nodes."""
    max_size: int | None = None
    max_inputs: int | None = None

    @property
    def has_caps(self) -> bool:
        return self.max_size is not None or self.max_inputs is not None


def kind_of(model: Model, node: Node, fusable: Collection[str] | None = None) -> FusionKind:
    """`fusable` replaces the pointwise operators, together with Slice and Expand."""
    if node.attributes and node.bodies:
        return FusionKind.OPAQUE
    if fusable is not None and node.op not in fusable:
        return FusionKind.OPAQUE
    if node.op == "Expand":
        return FusionKind.START_ONLY
    if node.op == "Slice":
        return FusionKind.START_ONLY if _has_unit_steps(model, node) else FusionKind.OPAQUE
    is_unlabelled = model.is_plain and node.op == DEFAULT_OP
    if fusable is not None or node.op in POINTWISE or is_unlabelled:
        return FusionKind.COMPATIBLE
    return FusionKind.OPAQUE


def _has_unit_steps(model: Model, node: Node) -> bool:
    if model.is_plain or not node.input(_SLICE_STEPS):
        return True
    steps = model.constants.get(node.input(_SLICE_STEPS))
    return steps is not None and bool((steps.numpy() == 1).all())
