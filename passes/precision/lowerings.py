"""What a search may choose from: for each scheme, the low-precision form of each node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from graphwright.analysis.cost import measure_costs
from graphwright.core.dtypes import FLOAT16
from graphwright.core.errors import CheckError, InputError
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.targets import Target
from graphwright.passes.precision import half
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.branches import reached_nodes
from graphwright.passes.precision.calibration import Range, calibrate
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.device import rejected_pieces
from graphwright.passes.precision.forms import IntegerForms, Unit
from graphwright.passes.precision.goal import Goal, Scheme
from graphwright.passes.precision.scope import (
    HEAVY,
    PRODUCTS,
    Scope,
    data_inputs,
    int8_scope,
    int8_weights,
)
from graphwright.passes.precision.sharing import UNREACHED, joined, shared_units, with_all_readers
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.passes.precision.stored import StoredWeight, by_name
from graphwright.passes.precision.weighted import Form, WeightedForms

Pieces = Mapping[NodeId, LoweredUnit]

_LARGEST_RANGE = 1e9
"""A tensor that reaches this holds a mask, which would leave no levels for anything else."""
_PRODUCT_SHARE = 0.2
"""The dynamic schemes differ only in their products, so these must be this much of the work."""


@dataclass(frozen=True, eq=False)
class Lowerings:
    stitcher: Stitcher
    scope: Scope
    low: Mapping[Scheme, Pieces]
    """The first scheme is the one that is cut by depth."""
    high: Pieces
    """Empty if the high precision is float."""
    savings: Mapping[NodeId, float]
    """What lowering each node is estimated to save, in seconds or in bytes."""
    ruled_out: Mapping[Scheme, str]
    """The schemes that the device cannot run at all, and why."""
    reduce_range: bool | None

    def pieces(self, scheme: Scheme, low: Nodes) -> tuple[LoweredUnit, ...]:
        chosen = {**self.high, **{unit: self.low[scheme][unit] for unit in low}}
        return tuple(chosen.values())


class LoweringBuilder:
    def __init__(
        self, model: Model, samples: Samples, goal: Goal, pinned_low: Nodes, device: Target | None
    ) -> None:
        self._model, self._samples, self._goal = model, samples, goal
        self._pinned_low, self._device = pinned_low, device
        self._facts = infer_shapes(model)
        self._stitcher = Stitcher(model, may_guard=not device or device.has_operator("Sum"))
        shapes = {name: getattr(v, "shape", ()) for name, v in samples.searched[0].items()}
        self._costs = measure_costs(model, shapes).nodes
        find = half.float16_weights if goal.low == "float16" else int8_weights
        self._weights = find(model)
        self._stored = by_name(self._weights)

    def make(self, reduce_range: bool | None) -> Lowerings:
        high: Pieces = {}
        if self._goal.low == "float16":
            scope, low = self._float16()
            reduce_range = None
        else:
            # An x86 CPU without VNNI adds pairs of products in 16 bits, which 8-bit weights
            # overflow. The file may run on one, whatever this machine has.
            reduce_range = True if reduce_range is None else reduce_range
            scope, low, high = self._integers(reduce_range)
        ruled_out: dict[Scheme, str] = {}
        if self._device:
            scope, low, ruled_out = self._for_device(self._device, scope, low, high)
        savings = {unit: self._saving(nodes) for unit, nodes in scope.units.items()}
        return Lowerings(self._stitcher, scope, low, high, savings, ruled_out, reduce_range)

    def _saving(self, unit: Unit) -> float:
        """Half of the time or of the bytes. Only the proportions matter to the search."""
        if self._goal.minimizes == "latency":
            return sum(self._costs[node.id].time for node in unit) / 2
        read = {name for node in unit for name in node.inputs}
        weights = {self._stored[name].tensor for name in read & self._stored.keys()}
        weights.update(filter(None, map(self._model.constants.get, read - self._stored.keys())))
        return (sum(tensor.nbytes for tensor in weights) + len(unit)) / 2

    def _lowered_weights(self, scope: Scope) -> dict[str, StoredWeight]:
        return by_name(w for w in self._weights if w.readers[0].node.id in scope.units)

    def _float16(self) -> tuple[Scope, dict[Scheme, Pieces]]:
        model, facts = self._model, self._facts
        scope = half.float16_scope(model, facts, self._weights)
        reached = reached_nodes(model, self._samples.searched)
        scope = scope.without({unit: UNREACHED for unit in scope.units if unit not in reached})
        scope = scope.without(half.overflowing(model, scope, facts, self._samples.searched))
        looping = {node for node in scope.reasons if half.is_in_loop(model, model.nodes[node])}
        scope = self._required(with_all_readers(scope, self._weights, reached, looping))
        lowered = self._lowered_weights(scope)
        forms = half.Float16Forms(self._stitcher, facts, lowered, scope.weight_only)
        groups = shared_units(scope, self._weights)
        pieces = _made("float16", groups, lambda unit: forms.make(model.nodes[unit]))
        return joined(scope, groups), {"float16": pieces}

    def _integers(self, reduce_range: bool) -> tuple[Scope, dict[Scheme, Pieces], Pieces]:
        model, goal = self._model, self._goal
        scope, ranges = self._integer_scope()
        lowered = self._lowered_weights(scope)
        others = IntegerForms(self._stitcher, scope, self._facts, ranges, reduce_range=reduce_range)
        weighted = WeightedForms(
            self._stitcher,
            lowered,
            scope.weight_only,
            ranges,
            reduce_range=reduce_range,
            only_static=bool(self._device and not self._device.has_operator("MatMulInteger")),
        )

        def made(form: Form, groups: Mapping[NodeId, list[NodeId]]) -> Pieces:
            def make(unit: NodeId) -> LoweredUnit:
                head = model.nodes[unit]
                if unit in scope.weight_only or head.op == "Gather" or self._is_product(head):
                    return weighted.make(head, form)
                return others.static(scope.units[unit], wide=form == "int16")

            return _made(form, groups, make)

        groups = shared_units(scope, self._weights)
        whole, static = joined(scope, groups), made("static", groups)
        low: dict[Scheme, Pieces] = {"static": static}
        products = {
            unit: groups[unit]
            for unit, nodes in whole.units.items()
            if any(self._is_product(node) and node.id not in scope.weight_only for node in nodes)
        }
        share = sum(self._saving(whole.units[unit]) for unit in products)
        share /= sum(map(self._saving, whole.units.values()))
        is_worth_trying = (
            share >= _PRODUCT_SHARE if goal.scheme is None else goal.scheme != "static"
        )
        if goal.search != "depth" and goal.high != "int16" and products and is_worth_trying:
            # A product of two activations gains little, and has no dynamic form.
            kept = {
                unit: piece
                for unit, piece in static.items()
                if model.nodes[unit].op not in PRODUCTS
                or unit in self._pinned_low | scope.weight_only
            }
            low["dynamic"] = {**kept, **made("dynamic", products)}
            low["rowwise"] = {**kept, **made("rowwise", products)}
        return whole, low, {} if goal.high == "float" else made("int16", groups)

    def _integer_scope(self) -> tuple[Scope, dict[str, Range]]:
        """With a unit for each node, and the ranges of the tensors that get a grid."""
        scope = self._worthwhile(int8_scope(self._model, self._facts, self._weights))
        reached = reached_nodes(self._model, self._samples.searched)
        ranges = self._calibrated(scope)
        scope = scope.without(self._without_a_grid(scope, ranges, reached))
        # A layer without an integer kernel can still have its weights stored in 8 bits.
        is_for_size = self._goal.minimizes == "size" or reached.isdisjoint(scope.units)
        worth_storing = scope.reasons.keys() if is_for_size else self._pinned_low
        return self._required(
            with_all_readers(scope, self._weights, reached, worth_storing)
        ), ranges

    def _is_product(self, node: Node) -> bool:
        return node.op in PRODUCTS and node.input(1) in self._stored

    def _worthwhile(self, scope: Scope) -> Scope:
        if self._goal.minimizes == "size":
            return scope
        idle = (
            unit
            for unit, (head, *_) in scope.units.items()
            if head.op == "ConvTranspose" and unit not in self._pinned_low
        )
        why = "8 bits would make it smaller but no faster, and the objective is latency"
        return scope.without(dict.fromkeys(idle, why))

    def _tensors(self, unit: Unit) -> list[str]:
        has_grid = unit[0].op not in PRODUCTS and unit[0].op != "Gather"
        read = [name for name in data_inputs(unit[0], self._model) if name not in self._stored]
        return read + ([unit[-1].output] if has_grid else [])

    def _calibrated(self, scope: Scope) -> dict[str, Range]:
        channels = {name: 1 for unit in scope.units.values() for name in self._tensors(unit)}
        for weight in self._weights:
            for reader in weight.readers:
                if (
                    reader.node.id in scope.units
                    and (axis := reader.stored_summed_axis) is not None
                ):
                    channels[reader.node.inputs[0]] = weight.tensor.shape[axis]
        return calibrate(self._model, channels, self._samples.searched)

    def _without_a_grid(
        self, scope: Scope, ranges: Mapping[str, Range], reached: set[NodeId]
    ) -> dict[NodeId, str]:
        masked, found = half.masked_tensors(self._model), {}
        for unit, nodes in scope.units.items():
            for name in self._tensors(nodes):
                if name in masked or (name in ranges and ranges[name].magnitude >= _LARGEST_RANGE):
                    found[unit] = f"{name!r} is empty, or can hold a mask or an infinity"
                elif name not in ranges and not self._is_product(nodes[0]):
                    why = "it lies in a Loop or Scan, where it cannot be calibrated"
                    found[unit] = why if unit in reached else UNREACHED
        return found

    def _required(self, scope: Scope) -> Scope:
        if scope.units:
            return scope
        low, nodes = self._goal.low, self._model.nodes
        why = (
            "it computes nothing in float" if low == "float16" else "it has no Conv, Gemm or MatMul"
        )
        if low == "float16" and any(f.dtype == FLOAT16 for f in self._facts.values()):
            why = "it is in float16 already; --low int8 would make it smaller"
        elif self._model.functions:
            why += ", other than in functions, which --no-optimize leaves closed"
        for node in sorted(scope.reasons, key=lambda node: nodes[node].op not in HEAVY)[:1]:
            why = f"{nodes[node].label!r}, for one, is left alone since {scope.reasons[node]}"
        raise InputError(f"nothing in {self._model.name} can become {low}: {why}")

    def _for_device(
        self, device: Target, scope: Scope, low: Mapping[Scheme, Pieces], high: Pieces
    ) -> tuple[Scope, dict[Scheme, Pieces], dict[Scheme, str]]:
        for why in rejected_pieces(device, self._stitcher, high).values():
            raise CheckError(f"no candidate with int16 can run on the target: {why}")
        usable: dict[Scheme, Pieces] = {}
        ruled_out: dict[Scheme, str] = {}
        reasons: dict[NodeId, str] = {}
        first = next(iter(low.values()))
        for scheme, pieces in low.items():
            rejected = rejected_pieces(device, self._stitcher, pieces)
            reasons = {**rejected, **reasons}
            own = [u for u, piece in pieces.items() if pieces is first or piece is not first[u]]
            if all(unit in rejected for unit in own):
                ruled_out[scheme] = rejected[own[0]]
            else:
                usable[scheme] = {u: piece for u, piece in pieces.items() if u not in rejected}
        if not usable:
            hint = "; float16 may suit it" if self._goal.low == "int8" else ""
            why = next(iter(ruled_out.values()))
            raise CheckError(f"no {self._goal.low} candidate can run on the target: {why}{hint}")
        offered = {unit for pieces in usable.values() for unit in pieces}
        lost = {unit: why for unit, why in reasons.items() if unit not in offered}
        return scope.without(lost), usable, ruled_out


def _made(
    kind: str, groups: Mapping[NodeId, list[NodeId]], make: Callable[[NodeId], LoweredUnit]
) -> Pieces:
    pieces = {}
    for done, (first, units) in enumerate(groups.items()):
        report_progress(f"Making each node's {kind} form", done, len(groups))
        pieces[first] = LoweredUnit.joined(list(map(make, units)))
    return pieces
