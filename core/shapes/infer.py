"""Infers a Fact for every tensor, one node at a time, so that it can follow a rewrite.

Only the inputs' declared shapes are believed. What a file says of other tensors is often stale.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from graphwright.core import dtypes, operators
from graphwright.core.collector import collection_paused
from graphwright.core.limits import MAX_NESTING, MAX_RANK
from graphwright.core.model import (
    MAIN,
    Graph,
    GraphId,
    Model,
    Node,
    Port,
    RawAttribute,
    constant_of,
)
from graphwright.core.shapes import compute, layout, slices  # noqa: F401 (They register.)
from graphwright.core.shapes.call import SHAPE_FUNCTIONS, Call, PartialShape, UnprovedError
from graphwright.core.shapes.dims import Atom, Dim, Expr, is_unknown, symbol, unknown
from graphwright.core.shapes.fact import MAX_VALUES, NOTHING_KNOWN, VALUE_TYPES, Fact
from graphwright.core.shapes.fallback import ask_onnx
from graphwright.core.shapes.values import infer_values

InputShapes = Mapping[str, Sequence[int]]

_PLACEHOLDER_NAMES = frozenset({"?", "*", "-1", "none", "null", "unk", "unknown", "dynamic"})
"""Some exporters give every dynamic axis one of these names, equal or not."""
_MAX_WEIGHT = 1000
"""A longer expression becomes an unknown, which keeps the cost of a node bounded."""
_MAX_CALLED_NODES = 200_000
"""Functions that call each other can stand for exponentially many nodes."""
_MALFORMED = (UnprovedError, LookupError, TypeError, ValueError, AttributeError, OverflowError)
"""What a node with the wrong inputs or attributes raises. It then proves nothing."""


def input_dims(model: Model) -> dict[str, tuple[int | str, ...] | None]:
    """Each input's shape, with a name for every dynamic axis; an anonymous one is "x[0]"."""
    return {
        port.name: None
        if port.shape is None
        else tuple(
            f"{port.name}[{axis}]" if _is_anonymous(dim) else dim or 0
            for axis, dim in enumerate(port.shape)
        )
        for port in model.graph.inputs
    }


def _is_anonymous(dim: int | str | None) -> bool:
    return dim is None or (isinstance(dim, str) and dim.strip().lower() in _PLACEHOLDER_NAMES)


def infer_shapes(model: Model, input_shapes: InputShapes | None = None) -> Mapping[str, Fact]:
    """A Fact for every tensor, in bodies too, given concrete shapes for any of the inputs.

    This serves analyses and pictures, so where nothing can be inferred, as after a custom
    operator, it takes the file's word.
    """
    with collection_paused():
        return Inference(model, input_shapes, believe_declared=True).facts


class Inference:
    def __init__(
        self,
        model: Model,
        input_shapes: InputShapes | None = None,
        *,
        believe_declared: bool = False,
        variables: frozenset[str] = frozenset(),
        nonzero: frozenset[Atom] = frozenset(),
    ) -> None:
        """`variables` are initializers that may change; `nonzero` was proved by an earlier run."""
        self.facts: dict[str, Fact] = {}
        self.nonzero = set(nonzero)
        self.graphs: Mapping[GraphId, Graph] = model.graphs
        self.opsets = {graph: model.opsets_of(graph) for graph in model.graphs}
        self._believe_declared = believe_declared
        self._model = model
        self._call_budget = _MAX_CALLED_NODES
        self._calling: list[GraphId] = []
        self._variables = variables
        self._declared = {
            port.name: port
            for graph in model.graphs.values()
            for port in (*graph.value_info.values(), *graph.inputs, *graph.outputs)
            if port.dtype
        }
        self._symbols: dict[str, Dim] = {}
        self._bind_inputs(model, input_shapes or {})
        for graph in (model.graph, *model.functions.values()):
            self._infer_graph(graph)

    @classmethod
    def settled(cls, model: Model, variables: frozenset[str] = frozenset()) -> "Inference":
        """Infers again where a later node has proved something that earlier ones could use."""
        first = cls(model, variables=variables)
        shapes = (fact.shape or () for fact in first.facts.values())
        if not first.nonzero or not any(is_unknown(dim) for shape in shapes for dim in shape):
            return first
        return cls(model, variables=variables, nonzero=frozenset(first.nonzero))

    def call(self, node: Node, *, proving: bool = True) -> Call:
        """With `proving`, the node is known to run, so the sizes that it cannot take are absent."""
        opset = self.opsets[node.graph].get(node.domain, 0)
        # A body may never run, so what it demands of a size proves nothing.
        return Call(node, opset, self.facts, self.nonzero, proving and node.graph == MAIN)

    def infer(self, node: Node, *, proving: bool = False) -> Iterator[tuple[str, Fact]]:
        """The node's outputs, from the facts as they stand."""
        if node.op == "Constant" and (tensor := constant_of(node)):
            yield node.output, Fact.of(tensor)
            return
        call = self.call(node, proving=proving)
        try:
            found = self._types_and_shapes(call)
        except _MALFORMED:
            found = {}
        for name in filter(None, node.outputs):
            fact = self._settle(name, *found.get(name, (dtypes.UNKNOWN, None)))
            if fact.dtype in VALUE_TYPES and len(node.outputs) == 1 and found:
                fact = _with_values(call, fact)
            yield name, fact

    def _bind_inputs(self, model: Model, input_shapes: InputShapes) -> None:
        for port, dims in zip(model.graph.inputs, input_dims(model).values(), strict=False):
            shape = None if dims is None else [symbol(d) if isinstance(d, str) else d for d in dims]
            if shape and port.name in model.graph.initializers:
                # A default need not have the sizes that the other inputs give to these names.
                shape = [
                    size if isinstance(size, int) else symbol(f"{port.name}[{axis}]")
                    for axis, size in enumerate(shape)
                ]
            if port.name in input_shapes:
                shape = list(input_shapes[port.name])
            pairs = zip(dims or (), shape or (), strict=False)
            for name, dim in pairs:
                if isinstance(name, str):
                    self._symbols.setdefault(name, dim)
            self.facts[port.name] = Fact(port.dtype, None if shape is None else tuple(shape))

    def _infer_graph(self, graph: Graph) -> None:
        """Recurses on the nesting of bodies, which is limited, and never on a graph's depth."""
        for port in graph.inputs:
            if port.name not in self.facts:
                self.facts[port.name] = self._settle(port.name, port.dtype, None)
        for name, tensor in graph.initializers.items():
            if name not in self.facts:
                fixed = name not in self._variables
                self.facts[name] = Fact.of(tensor) if fixed else Fact(tensor.dtype, tensor.shape)
        for name in graph.sparse_initializers:
            self.facts.setdefault(name, self._settle(name, dtypes.UNKNOWN, None))
        for node in graph.nodes:
            for body in node.bodies.values() if node.attributes else ():
                self._infer_graph(self._model.graphs[body])
            self.facts.update(self.infer(node, proving=True))

    def _types_and_shapes(self, call: Call) -> dict[str, tuple[int, PartialShape | None]]:
        node = call.node
        if node.op == "If":
            branches = (self.graphs[body].outputs for body in node.bodies.values())
            return dict(zip(node.outputs, map(self._either, *branches), strict=True))
        if node.op == "Loop" and "body" in node.bodies:
            # A carried value is the initial one after no turn, and the body's after any other.
            initial, after = map(Port, node.inputs[2:]), self.graphs[node.bodies["body"]].outputs
            return dict(zip(node.outputs, map(self._either, initial, after[1:]), strict=False))
        if node.attributes and (node.bodies or _has_reference(node)):
            return {}
        if not node.is_standard and (function := self._model.function_called_by(node)):
            return self._through(function, call)
        if node.op not in SHAPE_FUNCTIONS:
            return ask_onnx(call) if node.is_standard or node.domain == "ai.onnx.ml" else {}
        try:
            shapes = SHAPE_FUNCTIONS[node.op](call)
        except _MALFORMED:
            shapes = None
        each = shapes if isinstance(shapes, list) else [shapes]
        return {
            name: (_output_type(call, index), each[index] if index < len(each) else None)
            for index, name in enumerate(node.outputs)
        }

    def _through(self, function: Graph, call: Call) -> dict[str, tuple[int, PartialShape | None]]:
        """Infers the function for this one call, and then forgets what holds only for it."""
        self._call_budget -= len(function.nodes)
        if (
            self._call_budget < 0
            or function.id in self._calling
            or len(self._calling) > MAX_NESTING
        ):
            return {}
        given = {port.name: call.fact(index) for index, port in enumerate(function.inputs)}
        outer, self.facts = self.facts, given
        self._calling.append(function.id)
        try:
            self._infer_graph(_with_arguments(function, call.node))
        finally:
            self.facts = outer
            self._calling.pop()
        results = (given.get(port.name, NOTHING_KNOWN) for port in function.outputs)
        # An unknown size is named after a tensor of the function, which every call shares.
        return {
            name: (fact.dtype, fact.shape and [None if is_unknown(d) else d for d in fact.shape])
            for name, fact in zip(call.node.outputs, results, strict=False)
        }

    def _either(self, *ports: Port) -> tuple[int, PartialShape | None]:
        """What holds whichever branch runs."""
        first, second = (self.facts.get(port.name, NOTHING_KNOWN) for port in ports)
        if first.shape is None or second.shape is None or first.rank != second.rank:
            return first.dtype or second.dtype, None
        pairs = zip(first.shape, second.shape, strict=True)
        return first.dtype or second.dtype, [a if a == b else None for a, b in pairs]

    def _settle(self, name: str, dtype: int, shape: PartialShape | None) -> Fact:
        """Give each unknown axis a symbol of its own, so that it still equals itself downstream."""
        declared = self._declared.get(name)
        if declared:
            dtype = dtype or declared.dtype
            if shape is None and self._believe_declared and declared.shape is not None:
                shape = [self._symbols.get(d) if isinstance(d, str) else d for d in declared.shape]
        if shape is None or len(shape) > MAX_RANK:
            return Fact(dtype)
        return Fact(
            dtype,
            tuple(
                dim if dim is not None and _is_usable(dim) else unknown((name, axis))
                for axis, dim in enumerate(shape)
            ),
        )


def _with_arguments(function: Graph, caller: Node) -> Graph:
    """With the attributes that the caller states, and without the inputs that it leaves out."""
    absent = {port.name for index, port in enumerate(function.inputs) if not caller.input(index)}

    def bound(node: Node) -> Node:
        attributes = {
            key: caller.attributes.get(value.refers_to, value)
            if isinstance(value, RawAttribute)
            else value
            for key, value in node.attributes.items()
        }
        inputs = tuple("" if name in absent else name for name in node.inputs)
        return replace(node, inputs=inputs, attributes=attributes)

    return function.with_nodes(tuple(map(bound, function.nodes)))


def _is_usable(dim: Dim) -> bool:
    return dim.weight <= _MAX_WEIGHT if isinstance(dim, Expr) else 0 <= dim < 1 << 63


def _has_reference(node: Node) -> bool:
    return any(isinstance(v, RawAttribute) and v.refers_to for v in node.attributes.values())


def _with_values(call: Call, fact: Fact) -> Fact:
    shape, size = fact.static_shape, fact.size
    if shape is None or size is None or size > MAX_VALUES:
        return fact
    try:
        values = infer_values(call, fact.dtype, shape)
    except _MALFORMED:
        return fact
    if values is None:
        return fact
    short = (None if isinstance(v, Expr) and not _is_usable(v) else v for v in values)
    return replace(fact, values=tuple(short))


def _output_type(call: Call, index: int) -> int:
    op = call.node.op
    if op in operators.COMPARISONS or op in ("IsNaN", "IsInf") or (op, index) == ("Dropout", 1):
        return dtypes.BOOL if op != "Dropout" or call.opset >= 10 else dtypes.UNKNOWN
    if op in ("Shape", "Size", "ArgMax", "ArgMin", "NonZero") or (op, index) == ("MaxPool", 1):
        return dtypes.INT64
    if op in ("MatMulInteger", "ConvInteger"):
        return dtypes.INT32
    if op in ("Cast", "RandomNormalLike", "RandomUniformLike"):
        stated = call.attribute("to", call.attribute("dtype", call.fact(0).dtype))
        return stated if stated in dtypes.KNOWN else dtypes.UNKNOWN
    if op == "ConstantOfShape":
        return int(call.attribute("value").dtype) if call.node.attributes else dtypes.FLOAT
    if op in ("Where", "CastLike", "RMSNormalization"):
        return call.fact(1).dtype
    if op in operators.QUANTIZING or (index and op.endswith("Normalization")):
        return ask_onnx(call).get(call.node.outputs[index], (dtypes.UNKNOWN, None))[0]
    return call.fact(0).dtype
