"""Which nodes may become 8-bit, and why each of the others may not.

Integers pay where the arithmetic is: in convolutions and matrix products. The light nodes between
them are worth quantizing only because that saves a round trip through float. So a light node must
read nothing but 8-bit results, and lead to a heavy node. Shapes, indices, masks, normalizations
and a detector's final arithmetic all fail that test, and are left alone.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.errors import InputError
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import reads
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.stored import StoredWeight, by_name, layer_nodes, stored_weights

Readers = Mapping[str, list[Node | None]]
"""Of each tensor, in any graph. None stands for a graph that returns it."""

MAX_QUANTIZED_NODES = 20_000
"""Each is calibrated and quantized alone, which takes too long beyond this."""
PRODUCTS = frozenset({"Gemm", "MatMul"})
HEAVY = PRODUCTS | {"Conv"}
ONLY_SMALLER = frozenset({"ConvTranspose", "Gather"})
"""Their 8-bit form saves bytes but no time."""
KEEP_THE_GRID = operators.RESHAPING | {"AveragePool", "MaxPool", "Resize", "Transpose"}
"""Their output has the scale and zero point of their first input."""
_NEED_A_GRID = frozenset({"Add", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid"})
_FLOATS = dtypes.FLOAT, dtypes.FLOAT16
_ABSORB_ACTIVATION = frozenset({"Add", "Conv", "ConvTranspose"})
_QUANTIZED_OPERATOR = re.compile(
    r"Quantize|Dequantize|^QLinear|^Q(Gemm|Attention|Ordered)|Integer|NBits|Bnb4"
)


@dataclass(frozen=True)
class Scope:
    units: Mapping[NodeId, tuple[Node, ...]]
    """Each node to choose for, then any activation that is folded into it.

    Once readers of one weight are joined, the first stands for all of them.
    """
    leaders: Mapping[NodeId, NodeId]
    """A layer is a heavy node and the light ones after it. This names each node's layer."""
    reasons: Mapping[NodeId, str]
    """Why a node that one might expect here keeps its precision."""
    weight_only: Nodes = frozenset()
    """These compute as before, and only their weights are stored in the low precision."""

    @cached_property
    def unit_of(self) -> Mapping[NodeId, NodeId]:
        return {node.id: unit for unit, nodes in self.units.items() for node in nodes}

    def without(self, reasons: Mapping[NodeId, str]) -> "Scope":
        units = {unit: nodes for unit, nodes in self.units.items() if unit not in reasons}
        return replace(self, units=units, reasons={**self.reasons, **reasons})

    def layers(self, among: Nodes) -> list[Nodes]:
        found: dict[NodeId, set[NodeId]] = {}
        for unit in self.units:
            if unit in among:
                found.setdefault(self.leaders[unit], set()).add(unit)
        return list(map(frozenset, found.values()))


def quantized_operator(model: Model) -> str | None:
    """One that shows that the model is quantized already."""
    ops = dict.fromkeys(node.op_type for node in model.nodes.values())
    return next(filter(_QUANTIZED_OPERATOR.search, ops), None)


def layer_weight_bytes(model: Model) -> int:
    """Of the float weights that could become integers."""
    layers = (node for node in layer_nodes(model) if node.op in HEAVY | ONLY_SMALLER)
    weights = {model.constants.get(name) for node in layers for name in node.inputs[:2]}
    return sum(tensor.nbytes for tensor in weights if tensor and tensor.dtype in _FLOATS)


def has_computed_weights(model: Model) -> bool:
    """Whether some layer's weights are made from constants, other than by transposing one."""
    known = _fed_tensors(model).union(model.constants, model.graph.initializers, [""])
    computed = {n.input(1) for n in layer_nodes(model) if n.op in HEAVY} - known
    return bool(computed and computed - by_name(stored_weights(model)).keys())


def shape_nodes(model: Model) -> Nodes:
    """Those that compute from nothing but shapes and constants."""
    known, found = {"", *model.constants}, set()
    for node in layer_nodes(model):
        if node.op in SHAPE_READERS or known.issuperset(reads(node, model.graphs)):
            known.update(node.outputs)
            found.add(node.id)
    return frozenset(found)


def require_quantizable(model: Model) -> None:
    model.require_onnx("quantize")
    if op := quantized_operator(model):
        raise InputError(
            f"{model.name} is already quantized (it has {op} nodes); start from the float model"
        )
    if not model.required_inputs:
        raise InputError(f"{model.name} has no inputs, so there is no error to measure")
    if model.node_count > MAX_QUANTIZED_NODES:
        raise InputError(f"quantize takes models of at most {MAX_QUANTIZED_NODES:,} nodes")


def data_inputs(node: Node, model: Model) -> list[str]:
    """The computed tensors that the node's 8-bit form reads as integers."""
    if node.op == "Gather":
        return []
    names = node.inputs[:1] if node.op in KEEP_THE_GRID else node.inputs
    return [name for name in names if name and name not in model.constants]


def int8_weights(model: Model) -> list[StoredWeight]:
    """Those that can be rounded to integers."""

    def is_finite(tensor: Tensor) -> bool:
        return all(np.isfinite(tensor.rows(*rows)).all() for rows in tensor.row_blocks())

    return [w for w in stored_weights(model, convolutions=True) if is_finite(w.tensor)]


def int8_scope(model: Model, facts: Mapping[str, Fact], weights: Iterable[StoredWeight]) -> Scope:
    live, stored, readers = _fed_tensors(model), by_name(weights), _readers(model)
    units: dict[NodeId, tuple[Node, ...]] = {}
    leaders: dict[NodeId, NodeId] = {}
    reasons: dict[NodeId, str] = {}
    made_by: dict[str, NodeId] = {}  # For each tensor that comes as integers, its layer.
    position: dict[NodeId, int] = {}
    for place, node in enumerate(layer_nodes(model)):
        position[node.id] = place
        if live.isdisjoint(node.inputs) or (node.op == "Gather" and node.inputs[0] not in stored):
            continue
        if node.op in HEAVY | ONLY_SMALLER:
            if obstacle := _obstacle(node, model, facts, live, stored):
                reasons[node.id] = obstacle
                continue
            leaders[node.id] = node.id
        elif _can_follow(node) and all(name in made_by for name in _followed(node)):
            above = (made_by[name] for name in _followed(node))
            leaders[node.id] = max(above, key=position.__getitem__)
        else:
            continue
        units[node.id] = (node, *_folded_activation(node, model, readers[node.output]))
        # A product hands on float, which costs nothing and is more exact.
        if node.op not in PRODUCTS and node.op != "Gather":
            made_by[units[node.id][-1].output] = leaders[node.id]
    return Scope(_leading_to_heavy_nodes(units, readers), leaders, reasons)


def _fed_tensors(model: Model) -> set[str]:
    live = {port.name for port in model.required_inputs}
    live.update(port.name for body in model.owners for port in model.graphs[body].inputs)
    for node in layer_nodes(model):
        if not live.isdisjoint(reads(node, model.graphs)):
            live.update(filter(None, node.outputs))
    return live


def _readers(model: Model) -> Readers:
    found: defaultdict[str, list[Node | None]] = defaultdict(list)
    for node in layer_nodes(model):
        for name in dict.fromkeys(node.inputs):
            found[name].append(node)
    for graph in model.graphs.values():
        for port in graph.outputs:
            found[port.name].append(None)
    return found


def _obstacle(
    node: Node,
    model: Model,
    facts: Mapping[str, Fact],
    live: set[str],
    stored: Mapping[str, StoredWeight],
) -> str | None:
    dtype = facts[node.inputs[0]].dtype or facts[node.input(1) or node.output].dtype
    if dtype not in _FLOATS:
        return f"it computes in {dtypes.type_name(dtype)}, not in float or float16"
    if node.op == "Gather" or (node.op == "MatMul" and live.issuperset(node.inputs)):
        return None
    if node.inputs[0] not in live:
        return "its weights are its first input, and 8-bit kernels want them second"
    weight = stored.get(node.inputs[1])
    for name in filter(None, node.inputs[2 if weight and node.op in PRODUCTS else 1 :]):
        if name in model.graph.initializers and name not in model.constants:
            return "a caller may override its weights (--freeze-weights makes them constants)"
        if name not in model.constants:
            return "its weights are computed, not stored"
    if weight is None:
        tensor = model.constants[node.inputs[1]]
        is_matrix = tensor.size and tensor.rank >= 2
        return "some of its weights are not finite" if is_matrix else "its weights are no matrix"
    if node.op == "Gemm" and not _is_plain_gemm(node, model, weight):
        return "it scales or transposes its input, or its bias is not one value for each column"
    return None


def _is_plain_gemm(node: Node, model: Model, weight: StoredWeight) -> bool:
    attribute = node.attributes.get
    columns = weight.tensor.shape[weight.names[node.inputs[1]][0 if attribute("transB") else 1]]
    bias = model.constants.get(node.input(2))
    has_plain_bias = not bias or (
        bias.shape == (columns,) and bool(np.isfinite(bias.numpy()).all())
    )
    is_unscaled = attribute("alpha", 1) == attribute("beta", 1) == 1
    return has_plain_bias and is_unscaled and not attribute("transA")


def _can_follow(node: Node) -> bool:
    if node.op == "Resize":
        return bool(node.attributes.get("mode", "nearest") == "nearest")
    return node.op in KEEP_THE_GRID | _NEED_A_GRID and len(node.outputs) == 1


def _followed(node: Node) -> Iterable[str]:
    return node.inputs[:1] if node.op in KEEP_THE_GRID else node.inputs


def _folded_activation(node: Node, model: Model, readers: list[Node | None]) -> tuple[Node, ...]:
    """Rounding to a grid clips, so a grid that ends at a Relu's or Clip's bounds does its work."""
    reader = readers[0] if len(readers) == 1 else None
    if node.op not in _ABSORB_ACTIVATION or reader is None or reader.graph != node.graph:
        return ()
    is_foldable = reader.op == "Relu" or (reader.op == "Clip" and _keeps_zero(reader, model))
    return (reader,) if is_foldable else ()


def _keeps_zero(clip: Node, model: Model) -> bool:
    """Every grid holds zero, so it cannot stand in for a Clip that excludes it."""
    bounds = [model.constants.get(clip.input(index)) for index in (1, 2)]
    lowest, highest = (bound.numpy().item() if bound else None for bound in bounds)
    return lowest is not None and highest is not None and lowest <= 0 < highest


def _leading_to_heavy_nodes(
    units: Mapping[NodeId, tuple[Node, ...]], readers: Readers
) -> dict[NodeId, tuple[Node, ...]]:
    useful: set[NodeId] = set()
    for unit, nodes in reversed(list(units.items())):
        reading = (reader.id for reader in readers[nodes[-1].output] if reader)
        if nodes[0].op in HEAVY | ONLY_SMALLER or not useful.isdisjoint(reading):
            useful.add(unit)
    return {unit: nodes for unit, nodes in units.items() if unit in useful}
