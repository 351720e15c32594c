"""The weights that are open to choice in one search, given its pins and its target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphwright.core.editor import Editor
from graphwright.core.errors import CheckError, InputError
from graphwright.core.model import Model, NodeId
from graphwright.core.targets import Target
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.branches import reached_nodes
from graphwright.passes.precision.candidates import Candidate, weights_candidate
from graphwright.passes.precision.device import rejected_nodes
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.pins import Pins
from graphwright.passes.precision.scope import HEAVY, Scope
from graphwright.passes.precision.sharing import unmeasurable
from graphwright.passes.precision.stored import layer_nodes
from graphwright.passes.precision.weights.forms import MATMUL_NBITS, store_packed
from graphwright.passes.precision.weights.matrices import (
    WeightMatrix,
    weight_matrices,
)
from graphwright.passes.precision.weights.rounder import Allocation, WeightRounder
from graphwright.passes.precision.weights.rounding import Bits
from graphwright.runtime.inputs.supplied import Feed


@dataclass(frozen=True, eq=False)
class WeightScope:
    rounder: WeightRounder
    start: Allocation
    """The fewest bits that each weight may have."""
    layers: Scope
    """The same choice by node, as the other schemes have it."""
    pinned_low: Nodes


def weight_scope(
    model: Model, feeds: Sequence[Feed], goal: Goal, device: Target | None, high: Pins, low: Pins
) -> WeightScope:
    """Raises if no weight can be rounded, or a pin cannot be obeyed."""
    matrices, reasons = _measurable(model, feeds)
    reasons = {**_without_stored_weights(model, matrices), **reasons}
    if not matrices:
        why = "it has no Gemm, MatMul or Gather with stored weights"
        for node in sorted(reasons, key=lambda node: model.nodes[node].op == "Conv")[:1]:
            why = f"{model.nodes[node].label!r}, for one, is left alone since {reasons[node]}"
        raise InputError(f"nothing in {model.name} can become {goal.low}: {why}")
    start = {matrix: _fewest_bits(matrix, goal) for matrix in matrices}
    rounder, rejected = _rounder_for(model, start, device)
    if len(rejected) == len(start):
        why = next(iter(rejected.values()))
        raise CheckError(f"no {goal.low} candidate can run on the target: {why}")
    reasons.update({node: why for matrix, why in rejected.items() for node in matrix.nodes})
    start = {matrix: bits for matrix, bits in start.items() if matrix not in rejected}
    leaders = {node: min(matrix.nodes) for matrix in start for node in sorted(matrix.nodes)}
    units = {node: (model.nodes[node],) for node in leaders}
    layers = Scope(units, leaders, reasons)

    pinned_high = frozenset().union(*high.values())
    start = {m: bits for m, bits in start.items() if m.nodes.isdisjoint(pinned_high)}
    for name, nodes in low.items():
        if nodes.isdisjoint(leaders):
            why = next((reasons[n] for n in nodes if n in reasons), "it has no stored weights")
            raise InputError(f"cannot pin {name!r} to the low precision: {why}")
        if not {node for matrix in start for node in matrix.nodes} >= nodes.intersection(leaders):
            raise InputError(f"{name!r}, or a node that shares its weights, is pinned both ways")
    pinned_low = frozenset().union(*low.values()).intersection(leaders)
    if goal.low == "int4":
        start.update({matrix: 4 for matrix in start if matrix.nodes & pinned_low})
    return WeightScope(rounder, start, layers, pinned_low)


def eight_bit_candidate(
    model: Model, feeds: Sequence[Feed], device: Target | None, high: Pins, low: Pins
) -> Candidate | None:
    """8-bit weights alone, to compete with the schemes that round activations too."""
    pinned_high, pinned_low = (frozenset().union(*pins.values()) for pins in (high, low))
    matrices = (m for m in _measurable(model, feeds)[0] if m.nodes.isdisjoint(pinned_high))
    wanted: Allocation = dict.fromkeys(matrices, 8)
    # Beside convolutions, the products are too small a part for this to be of use.
    if 2 * sum(matrix.stored.tensor.nbytes for matrix in wanted) <= _weight_bytes(model):
        return None
    rounder, rejected = _rounder_for(model, wanted, device)
    weights = rounder.packed({m: bits for m, bits in wanted.items() if m not in rejected})
    found = weights_candidate(0, "scheme", "weights8", weights, rounder.model_with(weights))
    return found if weights and pinned_low <= found.low else None


def _measurable(
    model: Model, feeds: Sequence[Feed]
) -> tuple[list[WeightMatrix], dict[NodeId, str]]:
    """The weights whose readers the samples all reach, and why the others are left alone."""
    matrices, reasons = weight_matrices(model)
    reached = reached_nodes(model, feeds) if feeds and matrices else model.nodes
    unmeasured = {matrix: unmeasurable(matrix.nodes, reached) for matrix in matrices}
    reasons = {**reasons, **{n: why for found in unmeasured.values() for n, why in found.items()}}
    return [matrix for matrix in matrices if not unmeasured[matrix]], reasons


def _weight_bytes(model: Model) -> int:
    read = {name for node in model.nodes.values() for name in node.inputs}
    return sum(tensor.nbytes for name, tensor in model.constants.items() if name in read)


def _fewest_bits(matrix: WeightMatrix, goal: Goal) -> Bits:
    """Tables often suffer most from 4 bits, so only a search, which can tell, gives them those."""
    is_spared = goal.scheme is not None and matrix.is_table
    return 4 if goal.low == "int4" and not is_spared else 8


def _without_stored_weights(model: Model, matrices: list[WeightMatrix]) -> dict[NodeId, str]:
    taken = {node for matrix in matrices for node in matrix.nodes}
    overridable = model.graph.initializers.keys() - model.constants.keys()
    reasons = {}
    for node in layer_nodes(model):
        if node.op == "Conv":
            reasons[node.id] = "only products and tables have a form with rounded weights alone"
        elif node.op in HEAVY | {"Gather"} and overridable.intersection(node.inputs[:2]):
            reasons[node.id] = (
                "a caller may override its weights (--freeze-weights makes them constants)"
            )
        elif node.op in HEAVY and node.id not in taken:
            reasons[node.id] = "it has no stored matrix in float or float16"
    return reasons


def _rounder_for(
    model: Model, wanted: Allocation, device: Target | None
) -> tuple[WeightRounder, Mapping[WeightMatrix, str]]:
    """With the forms that the device is predicted to run, and the weights for which it has none."""
    if device and device.lists(MATMUL_NBITS):
        rounder = WeightRounder(model, may_use_nbits=True)
        if not _rejected(rounder, wanted, device):
            return rounder, {}
    rounder = WeightRounder(model)
    return rounder, _rejected(rounder, wanted, device) if device else {}


def _rejected(
    rounder: WeightRounder, wanted: Allocation, device: Target
) -> dict[WeightMatrix, str]:
    editor = Editor(rounder.model)
    store_packed(editor, rounder.packed(wanted))
    rejected = rejected_nodes(device, editor.model())
    return {
        matrix: rejected[node.id]
        for matrix, step in zip(wanted, editor.steps, strict=True)
        for node in (*step.added, *step.rewired)
        if node.id in rejected
    }
