"""Finds the values of an input at which the graph's own constants make something happen.

From each input, a walk follows the nodes that move elements or combine them with constants. It
notes each step (a Cast, a comparison, a pole) and each subtraction that cancels leading digits,
and undoes the nodes on the way to learn which inputs land there. This only chooses what to try:
a wrong landmark costs one useless set of inputs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from graphwright.core import dtypes, operators
from graphwright.core.dtypes import Array
from graphwright.core.model import Model, Node
from graphwright.runtime.inputs.roles import MOVES_FIRST_INPUT, readers_of

Undo = Callable[[Array], Array]
"""From a node's result to its operand, both laid out like the model's input."""
Partners = tuple[tuple[str, float], ...]
"""Other inputs that meet the way to a landmark, each with a value that it has to be filled with."""
Feature = Literal["integers", "halves", "threshold", "limit", "centre"]

_MOST_ELEMENTS = 1 << 18
_MOST_DEPTH = 32
_MOST_CONSTANT_DEPTH = 5
_MOST_LANDMARKS = 64
_MOST_WAYS = 2
"""To one tensor. An input may be joined with what is computed from it."""
_LEAST_OFFSET = 4.0
"""In spreads. Ordinary inputs already lie around a centre that is nearer to 0 than this."""
_NEAR = 0.01
_NEUTRAL = {
    ("Add", 0): 0.0,
    ("Add", 1): 0.0,
    ("Sub", 0): 0.0,
    ("Mul", 0): 1.0,
    ("Mul", 1): 1.0,
    ("Div", 0): 1.0,
}
"""For an operand, the value of the other one under which it passes unchanged."""
_ANY_THRESHOLD = 3.0

_SELECTING = frozenset({"Concat", "Min", "Max", "SequenceConstruct", "SequenceInsert"})
_PASSING = MOVES_FIRST_INPUT | {
    *("Relu", "LeakyRelu", "Abs", "Clip", "Dropout", "Trilu", "Compress", "Resize", "MaxPool"),
    *("ReduceMax", "ReduceMin", "DepthToSpace", "SpaceToDepth", "ReduceSum", "ReduceMean"),
    *("SplitToSequence", "SequenceAt", "SequenceErase", "ConcatFromSequence", "ReverseSequence"),
    *("Optional", "OptionalGetElement", "AveragePool", "ScatterElements", "ScatterND"),
}
"""Nodes that hand on at least some of their first input's elements unchanged, at some sizes."""
_INVERSES: Mapping[str, Undo] = {
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.square,
    "Exp": np.log,
    "Log": np.exp,
    "Tanh": np.arctanh,
    "Sigmoid": lambda result: np.log(result / (1 - result)),
}
_FUNCTIONS: Mapping[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
}
_AFFINE = frozenset({"Add", "Sum", "Sub", "Mul", "Div", "Neg"})
_SPECIAL_AT_ZERO = frozenset(
    {("Reciprocal", 0), ("Div", 1), ("Log", 0), ("Sqrt", 0), ("Pow", 0), ("Sign", 0)}
)


@dataclass(frozen=True, eq=False)
class Landmark:
    feature: Feature
    path: tuple[Undo, ...]
    """From the input to the tensor that has the feature."""
    place: Array | float = 0.0
    """Of a threshold or a limit, in that tensor."""
    partners: Partners = ()

    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Inputs that land on the feature or, for a limit or a centre, around it."""
        if self.feature in ("integers", "halves"):
            pixels, signed = random.integers(0, 256, shape), random.integers(-16, 17, shape)
            targets = np.where(random.random(shape) < 0.7, pixels, signed).astype(np.float64)
            return self._inputs_for(targets + 0.5 if self.feature == "halves" else targets)
        place = laid_out(np.asarray(self.place, np.float64), shape)
        if self.feature == "threshold":
            return self._inputs_for(place)
        noise = random.standard_normal(shape)
        return self._inputs_for(noise if self.feature == "centre" else place * (1 + noise / 8))

    def offset(self, shape: tuple[int, ...]) -> float:
        """How many spreads the centre lies from 0."""
        centre, beside = (self._inputs_for(np.full(shape, result)) for result in (0.0, 1.0))
        with np.errstate(all="ignore"):
            offsets = np.abs(centre / (beside - centre))
        return float(np.max(offsets, where=np.isfinite(offsets), initial=0))

    def is_near(self, values: Array) -> Array:
        """Which elements lie where the last bit of an input matters."""
        if self.feature in ("integers", "halves"):
            return np.ones(values.shape, bool)
        # A subtraction keeps its digits only if nothing before it has rounded them.
        exact = replace(self, path=self.path[:1]) if self.feature == "centre" else self
        place = exact._inputs_for(laid_out(np.asarray(self.place, np.float64), values.shape))
        with np.errstate(all="ignore"):
            return np.asarray(np.abs(values - place) <= _NEAR * np.abs(place))

    def _inputs_for(self, targets: Array) -> Array:
        with np.errstate(all="ignore"):
            for undo in reversed(self.path):
                targets = np.asarray(undo(targets))
        return targets


def laid_out(constant: Array, shape: tuple[int, ...]) -> Array:
    """The constant over an input's shape, though the axes may have been moved since the input."""
    pairs = zip(reversed(constant.shape), reversed(shape), strict=False)
    if constant.ndim <= len(shape) and all(own in (1, size) for own, size in pairs):
        return np.broadcast_to(constant, shape)
    if constant.size in shape:
        trailing = shape[::-1].index(constant.size)
        return np.broadcast_to(constant.reshape(-1, *[1] * trailing), shape)
    return np.resize(constant, shape)


class Landmarks:
    """The landmarks of a model's inputs, each found when it is first asked for."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._stored = model.stored_values
        self._required = {p.name for p in model.required_inputs if p.dtype in dtypes.NATIVE}
        self._producers = {node.output: node for node in model.nodes.values()}
        self._readers = readers_of(model)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        """The names under which a tensor enters or leaves a function or a body."""
        self._arguments: dict[str, str] = {}
        for node in model.nodes.values():
            self._note_aliases(node)
        self._found: dict[str, list[Landmark]] = {}
        self._constants_met: set[str] = set()

    def of(self, name: str, shape: tuple[int, ...]) -> list[Landmark]:
        if name not in self._found:
            self._found[name] = self._walk(name)
        return [
            landmark
            for landmark in self._found[name]
            if landmark.feature != "centre" or landmark.offset(shape) >= _LEAST_OFFSET
        ]

    def constants(self) -> frozenset[str]:
        """Those that the walks from all the inputs meet."""
        for port in self._model.graph.inputs:
            if port.name not in self._found:
                self._found[port.name] = self._walk(port.name)
        return frozenset(self._constants_met)

    def _note_aliases(self, node: Node) -> None:
        graphs = [self._model.graphs[body] for body in node.bodies.values()]
        for body in graphs:
            for name, port in zip(node.inputs, body.inputs, strict=False):
                self._aliases[name].append(port.name)
        if function := self._model.function_called_by(node):
            graphs.append(function)
            for name, port in zip(node.inputs, function.inputs, strict=False):
                self._aliases[name].append(port.name)
                self._arguments.setdefault(port.name, name)
        for graph in graphs:
            results = graph.outputs[1:] if node.op == "Loop" else graph.outputs
            for port, name in zip(results, node.outputs, strict=False):
                self._aliases[port.name].append(name)

    def _walk(self, start: str) -> list[Landmark]:
        found: list[Landmark] = []
        returned = {port.name for port in self._model.graph.outputs}
        pending: list[tuple[str, tuple[Undo, ...], Partners]] = [(start, (), ())]
        ways = Counter({start: _MOST_WAYS, "": _MOST_WAYS})
        for name, path, partners in pending:  # The list grows as we go.
            onward = [(alias, path, partners) for alias in self._aliases.get(name, ())]
            gains = [1.0] if name in returned else []
            for node, index in self._readers.get(name, ()):
                for landmark in self._features(node, index, path):
                    found.append(replace(landmark, partners=partners + landmark.partners))
                if self._hands_on(node, index):
                    outputs = node.outputs if node.op == "Split" else node.outputs[:1]
                    way = path + self._within_limits(node, path)
                    onward.extend((output, way, partners) for output in outputs)
                    continue
                undo = self._undo(node, index) if len(path) < _MOST_DEPTH else None
                if undo:
                    onward.append((node.output, (*path, undo), partners))
                elif len(partners) < _MOST_DEPTH and (partner := self._partner(node, index)):
                    onward.append((node.output, path, partners + partner))
                if not (undo and node.op in _AFFINE) and not self._model.function_called_by(node):
                    gains.append(self._gain(node))
            if gains and path:
                found.append(Landmark("centre", (*path, _dividing_by(max(gains))), 0.0, partners))
            if len(found) >= _MOST_LANDMARKS:
                break
            for reached, undoing, others in onward:
                ways[reached] += 1
                if ways[reached] <= _MOST_WAYS:
                    pending.append((reached, undoing, others))
        return [landmark for landmark in found if start not in dict(landmark.partners)]

    def _within_limits(self, node: Node, path: tuple[Undo, ...]) -> tuple[Undo, ...]:
        """A Clip gives nothing outside its limits, so targets are wrapped round into them."""
        low, high = (self._constant(node.input(n)) if node.op == "Clip" else None for n in (1, 2))
        if low is None or high is None or len(path) >= _MOST_DEPTH:
            return ()
        least, most = low.item(0), high.item(0)

        def wrapped(result: Array) -> Array:
            is_inside = (least <= result) & (result <= most)
            return np.where(is_inside, result, least + (result - least) % (most - least))

        return (wrapped,)

    def _partner(self, node: Node, index: int) -> Partners:
        """The input that this operand is combined with, if any, at its neutral value."""
        if (node.op, index) in _NEUTRAL and (other := self._input_behind(node.input(1 - index))):
            return ((other, _NEUTRAL[node.op, index]),)
        return ()

    def _input_behind(self, name: str) -> str | None:
        """The model's input whose elements the tensor holds."""
        while (node := self._producers.get(name)) and name and node.op in MOVES_FIRST_INPUT:
            name = node.input(0)
        return name if name in self._required else None

    def _hands_on(self, node: Node, index: int) -> bool:
        if node.op == "Where":
            return index > 0
        if node.op.startswith("Scatter") and index == 2:
            return True
        if node.op in ("Conv", "Einsum", "Gemm", "MatMul") and index == 0:
            return len(node.inputs) == 1 or self._only_selects(node.inputs[1])
        return node.op in _SELECTING or (node.op in _PASSING and index == 0)

    def _only_selects(self, name: str) -> bool:
        """Whether it is a weight of zeros and ones, with which a product moves values."""
        weights = self._stored.get(name)
        if weights is None or weights.dtype not in dtypes.NATIVE or weights.size > _MOST_ELEMENTS:
            return False
        return bool(np.isin(weights.numpy(), (0, 1)).all())

    def _features(self, node: Node, index: int, path: tuple[Undo, ...]) -> Iterator[Landmark]:
        target = node.attributes.get("to") if node.op == "Cast" else None
        if target == dtypes.BOOL or (node.op, index) in _SPECIAL_AT_ZERO or node.op == "NonZero":
            yield Landmark("threshold", path)
        elif target in dtypes.INTEGERS or (index == 0 and node.op in ("Floor", "Ceil", "CastLike")):
            yield Landmark("integers", path)
        elif node.op == "Round":
            yield Landmark("halves", path)
        elif node.op in ("QuantizeLinear", "Mod") and index == 0:
            if (scale := self._constant(node.input(1))) is not None:
                scaled = (*path, lambda result: result * laid_out(scale, result.shape))
                yield Landmark("integers" if node.op == "Mod" else "halves", scaled)
        elif node.op in operators.COMPARISONS:
            if (threshold := self._constant(node.input(1 - min(index, 1)))) is not None:
                yield Landmark("threshold", path, threshold)
            elif other := self._input_behind(node.input(1 - min(index, 1))):
                yield Landmark("threshold", path, _ANY_THRESHOLD, ((other, _ANY_THRESHOLD),))
        elif node.op in ("ThresholdedRelu", "Shrink"):
            name, default = ("lambd", 0.5) if node.op == "Shrink" else ("alpha", 1.0)
            if isinstance(place := node.attributes.get(name, default), float):
                yield Landmark("threshold", path, place)
        elif node.op in ("Clip", "Min", "Max"):
            limits = (self._constant(name) for name in node.inputs)
            yield from (Landmark("limit", path, n) for n in limits if n is not None and n.any())

    def _undo(self, node: Node, index: int) -> Undo | None:
        if node.op in _INVERSES:
            return _INVERSES[node.op]
        if len(node.inputs) != 2 or node.op not in _AFFINE | {"Pow", "DequantizeLinear"}:
            return None
        constant = self._constant(node.inputs[1 - index])
        if constant is None:
            return None

        def undo(result: Array) -> Array:
            other = laid_out(constant, result.shape)
            match node.op, index:
                case "Add" | "Sum", _:
                    return np.asarray(result - other)
                case "Sub", _:
                    return np.asarray(other - result if index else result + other)
                case "Div", _:
                    return np.asarray(other / result if index else result * other)
                case "Pow", _:
                    return np.asarray(result ** (1 / other))
            return np.asarray(result / other)

        return None if (node.op, index) == ("Pow", 1) else undo

    def _gain(self, node: Node) -> float:
        """Large weights after a subtraction tell of a small spread, as a small divisor does."""
        weights = self._stored.get(node.input(1)) if node.op in ("MatMul", "Gemm", "Conv") else None
        if weights is None or weights.dtype not in dtypes.FLOATS or weights.size > _MOST_ELEMENTS:
            return 1.0
        largest = float(np.abs(weights.numpy()).max(initial=1))
        return largest if math.isfinite(largest) else 1.0

    def _constant(self, name: str, depth: int = _MOST_CONSTANT_DEPTH) -> Array | None:
        """Its values, also where a few nodes compute them. Recursion is bounded by `depth`."""
        name = self._arguments.get(name, name)
        if (stored := self._stored.get(name)) is not None:
            if stored.dtype not in dtypes.NATIVE or not 0 < stored.size <= _MOST_ELEMENTS:
                return None
            self._constants_met.add(name)
            return stored.numpy().astype(np.float64)
        node = self._producers.get(name) if depth and name else None
        if node is None:
            return None
        if node.op in operators.RESHAPING | {"Cast", "CastLike", "Identity", "Expand", "Transpose"}:
            return self._constant(node.input(0), depth - 1)
        function = _FUNCTIONS.get(node.op)
        if not isinstance(function, np.ufunc) or function.nin != len(node.inputs):
            return None
        operands = [v for n in node.inputs if (v := self._constant(n, depth - 1)) is not None]
        if len(operands) < len(node.inputs):
            return None
        shape = max(operands, key=lambda operand: operand.size).shape
        with np.errstate(all="ignore"):
            return np.asarray(function(*(laid_out(operand, shape) for operand in operands)))


def _dividing_by(gain: float) -> Undo:
    return lambda result: result / gain
