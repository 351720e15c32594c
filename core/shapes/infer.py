"""Infers a Fact for every tensor, one node at a time, so that it can follow a rewrite.

A proof believes only the inputs' types, ranks and fixed sizes, which runtimes check. The names of
axes, and what a file says of other tensors, are claims: they serve pictures and analyses alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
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
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import captures
from graphwright.core.shapes import (  # noqa: F401 (They register.)
    compute,
    contrib,
    layout,
    reshape,
    slices,
)
from graphwright.core.shapes.call import SHAPE_FUNCTIONS, Call, PartialShape, UnprovedError
from graphwright.core.shapes.dims import Atom, Dim, Expr, axis_symbol, is_unknown, symbol, unknown
from graphwright.core.shapes.equalities import Equalities, demands
from graphwright.core.shapes.fact import MAX_VALUES, NOTHING_KNOWN, VALUE_TYPES, Fact
from graphwright.core.shapes.fallback import ask_onnx
from graphwright.core.shapes.narration import inference_step
from graphwright.core.shapes.values import infer_values
from graphwright.core.steps import Recorder

InputShapes = Mapping[str, Sequence[Dim]]

_PLACEHOLDER_NAMES = frozenset({"?", "*", "-1", "none", "null", "unk", "unknown", "dynamic"})
"""Some exporters give every dynamic axis one of these names, equal or not."""
_MAX_WEIGHT = 1000
"""A longer expression becomes an unknown, which keeps the cost of a node bounded."""
_ONE_TYPE = (operators.BROADCASTING - {"Pow"}) | {"Concat", "Conv", "Gemm", "MatMul"}
"""Operators whose operands all have the same type."""
_MAX_PASSES = 4
_MINDING_ZEROS = frozenset({"Concat", "Reshape", "Slice"})
"""More is known of their results once a size is proved not to be 0."""
_DEMANDING = frozenset({"Concat", "Gemm", "MatMul", "Reshape"})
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
        steps: Recorder = None,
    ) -> None:
        """`variables` are initializers that may change. `steps` follow the main graph."""
        self._steps = steps
        self.facts: dict[str, Fact] = {}
        self.nonzero: set[Atom] = set()
        self.equalities = Equalities()
        self.unneeded = frozenset[str]() if believe_declared else _unneeded(model)
        """Tensors whose elements reach no output. At most they are measured."""
        self.graphs: Mapping[GraphId, Graph] = model.graphs
        self.opsets = {graph: model.opsets_of(graph) for graph in model.graphs}
        self._believe_declared = believe_declared
        self._model = model
        self._call_budget = _MAX_CALLED_NODES
        self._calling: list[GraphId] = []
        self._types_in_calls: dict[str, set[int]] = {}
        self._variables = variables
        self._declared = {
            port.name: port
            for graph in model.graphs.values()
            for port in (*graph.value_info.values(), *graph.inputs, *graph.outputs)
            if port.dtype
        }
        self._symbols: dict[str, Dim] = {}
        self._input_shapes = input_shapes or {}
        self._bind_inputs(model, self._input_shapes)
        for graph in (model.graph, *model.functions.values()):
            self._infer_graph(graph)

    @classmethod
    def settled(cls, model: Model, variables: frozenset[str] = frozenset()) -> "Inference":
        """Infers again while later nodes prove something that earlier ones could use."""
        inference, nonzero = cls(model, variables=variables), 0
        for _ in range(_MAX_PASSES):
            has_equalities = inference._learn_equalities()
            if not has_equalities and (len(inference.nonzero) == nonzero or inference._knows_all()):
                break
            nonzero = len(inference.nonzero)
            inference._infer_again()
        return inference

    def _knows_all(self) -> bool:
        shapes = {fact.shape or () for fact in self.facts.values()}
        return not any(is_unknown(dim) for shape in shapes for dim in shape)

    def _infer_again(self) -> None:
        """Only the nodes that can make use of what was learnt, and those below them."""
        before = dict(self.facts)
        self._call_budget = _MAX_CALLED_NODES
        self._bind_inputs(self._model, self._input_shapes)
        for node in self._model.graph.nodes:
            is_current = (
                node.op not in _MINDING_ZEROS
                and node.is_standard
                and all(self.facts.get(name) == before.get(name) for name in node.inputs)
                and all(self._is_simplest(before[name]) for name in node.outputs if name)
            )
            if not is_current or (node.attributes and node.bodies):
                self._infer_node(node)

    def _is_simplest(self, fact: Fact) -> bool:
        sizes = (*(fact.shape or ()), *(fact.values or ()))
        return all(self.equalities.simplest(size) == size for size in sizes if size is not None)

    def _learn_equalities(self) -> bool:
        """Whether there were new ones."""
        before = self.equalities.count
        calls = (self.call(node) for node in self._model.graph.nodes if node.op in _DEMANDING)
        for call in calls:
            if call.is_sure_to_run and not operators.is_too_new(call.node.op, call.opset):
                with suppress(*_MALFORMED):
                    for first, second in demands(call):
                        self.equalities.learn(first, second, self.nonzero)
        return self.equalities.count > before

    def possible_types(self, name: str) -> set[int]:
        """A function's tensor has one for each call. Where none is proved, the declared one."""
        proved = self.facts.get(name, NOTHING_KNOWN).dtype
        declared = self._declared.get(name, Port(name)).dtype
        return {proved} if proved else {declared, *self._types_in_calls.get(name, ())}

    def call(self, node: Node, *, proving: bool = True) -> Call:
        """With `proving`, the node is known to run, so the sizes that it cannot take are absent."""
        opset = self.opsets[node.graph].get(node.domain, 0)
        # A body may never run, and a runtime may skip what no output needs.
        is_sure_to_run = proving and node.graph == MAIN and node.output not in self.unneeded
        is_proof = not self._believe_declared
        return Call(node, opset, self.facts, self.nonzero, is_sure_to_run, is_proof)

    def infer(self, node: Node, *, proving: bool = False) -> Iterator[tuple[str, Fact]]:
        """The node's outputs, from the facts as they stand."""
        call = self.call(node, proving=proving)
        is_too_new = operators.is_too_new(node.op, call.opset)
        if node.op == "Constant" and not is_too_new and (tensor := constant_of(node)):
            yield node.output, Fact.of(tensor)
            return
        try:
            found = {} if is_too_new else self._types_and_shapes(call)
        except _MALFORMED:
            found = {}
        for name in filter(None, node.outputs):
            fact = self._settle(name, *found.get(name, (dtypes.UNKNOWN, None)))
            if fact.dtype in VALUE_TYPES and len(node.outputs) == 1 and found:
                fact = self._with_values(call, fact)
            yield name, fact

    def _bind_inputs(self, model: Model, input_shapes: InputShapes) -> None:
        declared = zip(model.graph.inputs, input_dims(model).values(), strict=False)
        for index, (port, dims) in enumerate(declared):
            sizes = (self._input_size(dim, (index, axis)) for axis, dim in enumerate(dims or ()))
            shape = None if dims is None else list(sizes)
            if shape and self._believe_declared and port.name in model.graph.initializers:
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

    def _input_size(self, declared: int | str, place: tuple[int, int]) -> Dim:
        if isinstance(declared, int):
            return declared
        if self._believe_declared:
            return symbol(declared)
        return self.equalities.simplest(axis_symbol(declared, place))

    def _infer_graph(self, graph: Graph) -> None:
        """Recurses on the nesting of bodies, which is limited, and never on a graph's depth."""
        for port in graph.inputs:
            if port.name not in self.facts:
                # A runtime checks the type of a body's input, but a function takes any.
                is_checked = self._believe_declared or not graph.function
                dtype = port.dtype if is_checked else dtypes.UNKNOWN
                self.facts[port.name] = self._settle(port.name, dtype, None)
        for name, tensor in graph.initializers.items():
            if name not in self.facts:
                fixed = name not in self._variables
                self.facts[name] = Fact.of(tensor) if fixed else Fact(tensor.dtype, tensor.shape)
        for name in graph.sparse_initializers:
            self.facts.setdefault(name, self._settle(name, dtypes.UNKNOWN, None))
        for node in graph.nodes:
            self._infer_node(node)

    def _infer_node(self, node: Node) -> None:
        for body in node.bodies.values() if node.attributes else ():
            self._infer_graph(self._model.graphs[body])
        self.facts.update(self.infer(node, proving=True))
        if self._steps is not None and node.graph == MAIN:
            self._steps.append(inference_step(node, self.facts))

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
        for name, fact in given.items():
            self._types_in_calls.setdefault(name, set()).add(fact.dtype)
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
        declared = self._declared.get(name) if self._believe_declared else None
        if declared:
            dtype = dtype or declared.dtype
            if shape is None and declared.shape is not None:
                shape = [self._symbols.get(d) if isinstance(d, str) else d for d in declared.shape]
        if shape is None or len(shape) > MAX_RANK:
            return Fact(dtype)
        sizes = (
            dim if dim is not None and _is_usable(dim) else unknown((name, axis))
            for axis, dim in enumerate(shape)
        )
        return Fact(dtype, tuple(map(self.equalities.simplest, sizes)))

    def _with_values(self, call: Call, fact: Fact) -> Fact:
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
        return replace(fact, values=tuple(v and self.equalities.simplest(v) for v in short))


def _unneeded(model: Model) -> frozenset[str]:
    unneeded: set[str] = set()
    for graph in model.graphs.values():
        needed = {port.name for port in graph.outputs}
        for node in reversed(graph.nodes):
            if needed.isdisjoint(node.outputs):
                unneeded.update(node.outputs)
            elif node.op not in SHAPE_READERS:
                needed.update(node.inputs, captures(node, model.graphs) if node.attributes else ())
    return frozenset(unneeded)


def _with_arguments(function: Graph, caller: Node) -> Graph:
    """With the attributes that the caller states, and without the inputs that it leaves out."""
    absent = {port.name for index, port in enumerate(function.inputs) if not caller.input(index)}
    return function.with_nodes(tuple(n.bound(caller.attributes, absent) for n in function.nodes))


def _is_usable(dim: Dim) -> bool:
    return dim.weight <= _MAX_WEIGHT if isinstance(dim, Expr) else 0 <= dim < 1 << 63


def _has_reference(node: Node) -> bool:
    return any(isinstance(v, RawAttribute) and v.refers_to for v in node.attributes.values())


def _output_type(call: Call, index: int) -> int:
    op = call.node.op
    if call.node.domain == operators.CONTRIB_DOMAIN:
        return contrib.output_type(call, index)
    if (op, index) == ("SimplifiedLayerNormalization", 0):
        return call.fact(1).dtype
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
    if op in _ONE_TYPE:
        return call.fact(0).dtype or call.fact(1).dtype
    return call.fact(0).dtype
