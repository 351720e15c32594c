"""Which tensors' shapes depend on the inputs' values, and how large those can get.

One run tells the shape of any other tensor, for all inputs of the same shape.
"""

from collections.abc import Mapping

from graphwright.core import operators
from graphwright.core.limits import MAX_NESTING
from graphwright.core.model import Graph, GraphId, Model, Node
from graphwright.core.operators import SHAPE_READERS, family
from graphwright.core.order import reads
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.runtime.inputs.seeds import random_nodes

_SHAPED_BY_ANY_INPUT = family(
    """BlackmanWindow ConstantOfShape HammingWindow HannWindow ImageDecoder MelWeightMatrix
    NonMaxSuppression NonZero Range StringNormalizer StringSplit Unique
    com.microsoft::BeamSearch com.microsoft::BifurcationDetector com.microsoft::GreedySearch
    com.microsoft::Range com.microsoft::Sampling com.microsoft::Tokenizer com.microsoft::Unique
    com.microsoft::WhisperBeamSearch"""
)
_SHAPED_BY_LATER_INPUTS = family(
    """AffineGrid CenterCropPad Col2Im Compress DFT DynamicSlice Expand Pad Reshape Resize STFT
    SequenceAt SequenceErase Slice Split SplitToSequence Squeeze Tile TopK Unsqueeze Upsample
    com.microsoft::ExpandDims com.microsoft::Pad com.microsoft::RemovePadding
    com.microsoft::RestorePadding"""
)
_SHAPED_BY_ONE_INPUT = {
    "If": 0,
    "MaxUnpool": 2,
    "OneHot": 1,
    "SequenceInsert": 2,
    "com.microsoft::ConvTransposeWithDynamicPads": 2,
    "com.microsoft::CropAndResize": 3,
    "com.microsoft::GroupQueryAttention": 6,
    "com.microsoft::SparseAttention": 7,
}
_KNOWN_DOMAINS = ("", "ai.onnx.ml", "com.microsoft")
_NEVER_GROWING = (
    operators.UNARY
    | operators.RESHAPING
    | {"Cast", "Clip", "Compress", "Identity", "Slice", "Softmax", "Split", "TopK", "Transpose"}
    | {"Unique"}
)
"""No output has more elements than the first input."""


def varying_shapes(model: Model, facts: Mapping[str, Fact]) -> set[str]:
    """The tensors whose shape may differ between two runs on inputs of the same shape."""
    search = _VaryingWalk(model, facts)
    for port in model.graph.inputs:
        search.values.add(port.name)
        if facts[port.name].static_shape is None:
            search.shapes.add(port.name)
    search.walk(model.graph, 0)
    return search.shapes


class _VaryingWalk:
    """Recurses on the nesting of bodies and calls, which is limited."""

    def __init__(self, model: Model, facts: Mapping[str, Fact]) -> None:
        self._model, self._facts = model, facts
        self._random = set(random_nodes(model))
        self._functions: dict[GraphId, bool] = {}
        self.values: set[str] = set()
        self.shapes: set[str] = set()

    def walk(self, graph: Graph, nesting: int) -> bool:
        """Whether any shape in the graph varies."""
        for node in graph.nodes:
            read = reads(node, self._model.graphs)
            shape_varies = self._decides_by_data(node, nesting) or not self.shapes.isdisjoint(read)
            sources = self.shapes if node.op in SHAPE_READERS else self.values
            value_varies = shape_varies or node in self._random or not sources.isdisjoint(read)
            for name in filter(None, node.outputs):
                fact = self._facts.get(name, NOTHING_KNOWN)
                if shape_varies and fact.static_shape is None:
                    self.shapes.add(name)
                if value_varies and fact.ints is None:
                    self.values.add(name)
        return any(name in self.shapes for node in graph.nodes for name in node.outputs)

    def _decides_by_data(self, node: Node, nesting: int) -> bool:
        if function := self._model.function_called_by(node):
            if function.id not in self._functions:
                self._functions[function.id] = True  # Should it call itself.
                self.values.update(port.name for port in function.inputs)
                if nesting < MAX_NESTING:
                    self._functions[function.id] = self.walk(function, nesting + 1)
            return self._functions[function.id]
        deciding, inside = list(_shaping_inputs(node)), False
        for body in (self._model.graphs[body] for body in node.bodies.values()):
            fed = [port.name for port in body.inputs]
            self.values.update(fed[2:] if node.op == "Loop" else fed)
            if not self.shapes.isdisjoint(node.inputs):
                self.shapes.update(n for n in fed if self._facts[n].static_shape is None)
            inside |= self.walk(body, nesting + 1)
            if node.op == "Loop":
                deciding += [port.name for port in body.outputs[:1]]
        return inside or not self.values.isdisjoint(deciding)


def _shaping_inputs(node: Node) -> tuple[str, ...]:
    """Those whose values, and not only their shapes, may decide the shape of an output."""
    if node.op in _SHAPED_BY_ANY_INPUT or node.domain not in _KNOWN_DOMAINS:
        return node.inputs
    if node.op in _SHAPED_BY_LATER_INPUTS or node.op.startswith("Reduce"):
        return node.inputs[1:]
    if node.op in _SHAPED_BY_ONE_INPUT:
        return (node.input(_SHAPED_BY_ONE_INPUT[node.op]),)
    return node.inputs[:2] if node.op == "Loop" else ()


def most_elements(model: Model, facts: Mapping[str, Fact]) -> dict[str, int]:
    """An upper bound for each tensor that has a plain one, whatever the data."""
    most = {name: size for name, fact in facts.items() if (size := fact.size) is not None}

    def walk(graph: Graph) -> None:
        for node in graph.nodes:
            bodies = [model.graphs[body] for body in node.bodies.values()]
            for body in bodies:
                walk(body)
            for index, name in enumerate(node.outputs):
                if name and name not in most and (found := bound(node, index, bodies)) is not None:
                    most[name] = found

    def bound(node: Node, index: int, bodies: list[Graph]) -> int | None:
        first = node.input(0)
        if node.op == "If":
            ends = [port.name for body in bodies for port in body.outputs[index : index + 1]]
            return max(map(most.__getitem__, ends)) if ends and most.keys() >= {*ends} else None
        if first not in most:
            return None
        if node.op == "NonZero" and (rank := facts[first].rank) is not None:
            return max(rank, 1) * most[first]
        return most[first] if node.op in _NEVER_GROWING else None

    walk(model.graph)
    return most
