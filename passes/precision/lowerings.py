"""What a search may choose from: for each scheme, the low-precision form of each node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from graphwright.analysis.cost import measure_costs
from graphwright.core.errors import CheckError, InputError
from graphwright.core.model import Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.targets import Target
from graphwright.passes.precision import half
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.calibration import Range, calibrate
from graphwright.passes.precision.data import Samples
from graphwright.passes.precision.device import rejected_pieces
from graphwright.passes.precision.forms import IntegerForms, Unit
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.scope import (
    HEAVY,
    PRODUCTS,
    Scope,
    data_inputs,
    int8_scope,
    is_weighted_product,
)
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher

Scheme = Literal["static", "dynamic", "rowwise", "float16"]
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
        costs = [self._costs[node.id] for node in unit]
        if self._goal.minimizes == "size":
            return sum(cost.weight_bytes + 1 for cost in costs) / 2
        return sum(cost.time for cost in costs) / 2

    def _float16(self) -> tuple[Scope, dict[Scheme, Pieces]]:
        model, facts = self._model, self._facts
        scope = self._required(half.float16_scope(model, facts))
        overflows = half.overflowing(model, scope, facts, self._samples.searched)
        scope = self._required(scope.without(overflows))
        pieces = _made(
            "float16", scope.units, lambda u: half.float16_form(self._stitcher, u[0], facts)
        )
        return scope, {"float16": pieces}

    def _integers(self, reduce_range: bool) -> tuple[Scope, dict[Scheme, Pieces], Pieces]:
        scope = self._required(self._worthwhile(int8_scope(self._model, self._facts)))
        products = {u: n for u, n in scope.units.items() if is_weighted_product(n[0], self._model)}
        share = sum(map(self._saving, products.values()))
        share /= sum(map(self._saving, scope.units.values()))
        goal = self._goal
        if goal.search == "depth" or goal.high == "int16" or share < _PRODUCT_SHARE:
            products = {}
        ranges = self._calibrated(scope, products)
        forms = IntegerForms(self._stitcher, scope, self._facts, ranges, reduce_range=reduce_range)
        scope = self._required(scope.without(self._unbounded(scope, ranges)))
        static = _made("8-bit", scope.units, forms.static)
        low: dict[Scheme, Pieces] = {"static": static}
        if products := {unit: nodes for unit, nodes in products.items() if unit in static}:
            # A product of two activations gains little, and has no dynamic form.
            others = {
                unit: piece
                for unit, piece in static.items()
                if self._model.nodes[unit].op not in PRODUCTS or unit in self._pinned_low
            }
            low["dynamic"] = {**others, **_made("dynamic", products, forms.dynamic)}
            low["rowwise"] = {**others, **_made("rowwise", products, forms.rowwise)}
        if goal.high == "float":
            return scope, low, {}
        return scope, low, _made("16-bit", scope.units, partial(forms.static, wide=True))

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
        return data_inputs(unit[0], self._model) + ([unit[-1].output] if has_grid else [])

    def _calibrated(self, scope: Scope, products: Mapping[NodeId, Unit]) -> dict[str, Range]:
        channels = {name: 1 for unit in scope.units.values() for name in self._tensors(unit)}
        for (node,) in products.values():
            shape = self._model.constants[node.inputs[1]].shape
            channels[node.inputs[0]] = shape[1 if node.attributes.get("transB") else 0]
        return calibrate(self._model, channels, self._samples.searched)

    def _unbounded(self, scope: Scope, ranges: Mapping[str, Range]) -> dict[NodeId, str]:
        return {
            unit: f"{name!r} is empty, or holds a mask or an infinity"
            for unit, nodes in scope.units.items()
            for name in self._tensors(nodes)
            if ranges[name].magnitude >= _LARGEST_RANGE
        }

    def _required(self, scope: Scope) -> Scope:
        if scope.units:
            return scope
        low, nodes = self._goal.low, self._model.nodes
        why = (
            "it computes nothing in float" if low == "float16" else "it has no Conv, Gemm or MatMul"
        )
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


def _made(kind: str, units: Mapping[NodeId, Unit], make: Callable[[Unit], LoweredUnit]) -> Pieces:
    pieces = {}
    for done, (unit, nodes) in enumerate(units.items()):
        report_progress(f"Making each node's {kind} form", done, len(units))
        pieces[unit] = make(nodes)
    return pieces
