"""What each node costs: FLOPs, parameters, bytes, and a guess at its time.

A node with bodies, or one that calls a function, includes what runs inside it: the dearer branch
of an If, and every turn that a Loop or Scan can take. What is not known is None, never zero.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from graphwright.analysis.describe import describe_flops
from graphwright.analysis.flops import count_flops, has_formula
from graphwright.analysis.parameters import parameters_and_bytes
from graphwright.analysis.violations import Violation
from graphwright.core import dtypes, operators
from graphwright.core.collector import collection_paused
from graphwright.core.limits import MAX_NESTING
from graphwright.core.model import MAIN, Graph, Model, Node, NodeId, Port
from graphwright.core.order import graphs_used_by, nested_graphs
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.shapes.infer import InputShapes
from graphwright.core.shapes.proved import proved_shapes
from graphwright.core.tensor import Tensor

# A notional processor core. Only the ratios matter to those who compare nodes.
FLOPS_PER_SECOND = 50e9
BYTES_PER_SECOND = 10e9
SECONDS_PER_NODE = 1e-6

_TOUCH_NO_DATA = operators.RESHAPING | {"Constant", "Identity", "Shape", "Size"}
_READ_WHAT_THEY_WRITE = frozenset({"Gather", "GatherElements", "GatherND", "Slice"})
_ENDLESS = 1 << 31
"""Exporters write a huge trip count for a loop that only its condition ends."""


class Shaped(Protocol):
    """A tensor of concrete shape, as `runtime.concrete` gives it."""

    @property
    def dtype(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...] | None: ...


@dataclass(frozen=True, slots=True)
class NodeCost:
    flops: int | None
    parameters: int
    """Of the weights that it reads, shared with other nodes or not."""
    weight_bytes: int
    output_bytes: int | None
    time: float
    """An estimate in seconds from what is known; in a plain graph, the node's `cost`."""


@dataclass(frozen=True)
class Costs:
    nodes: Mapping[NodeId, NodeCost]
    """A node in a body has the cost of one turn. One in a function has no caller's shapes."""
    flops: int
    """Of the main graph's nodes, less those in `unknown`."""
    unknown: Mapping[NodeId, str]
    """The main graph's nodes whose FLOPs are not known, and why."""
    parameters: int
    """A weight counts once, however many nodes read it."""
    weight_bytes: int
    notes: tuple[str, ...] = ()
    """What must be said beside these figures."""

    @property
    def flops_text(self) -> str:
        return describe_flops(self.flops, len(self.unknown))

    @cached_property
    def time(self) -> Mapping[NodeId, float]:
        return {node: cost.time for node, cost in self.nodes.items()}


def measure_costs(
    model: Model,
    input_shapes: InputShapes | None = None,
    tensors: Mapping[str, Shaped] | None = None,
) -> Costs:
    """Shapes come from `tensors` where it is given; else from inference, and nothing is run."""
    if model.is_plain:
        given = {
            node.id: NodeCost(None, 0, 0, node.attributes["bytes"], node.attributes["cost"])
            for node in model.graph.nodes
        }
        return Costs(given, 0, dict.fromkeys(given, "a plain graph has no FLOPs"), 0, 0)
    with collection_paused():
        counter = _Counter(model, input_shapes, tensors, calls={}, nesting=0)
        nodes = {node.id: counter.cost(node) for node in model.nodes.values()}
    main = model.graph.nodes
    return Costs(
        nodes,
        flops=sum(nodes[node.id].flops or 0 for node in main),
        unknown={
            node.id: _why_unknown(model, node) for node in main if nodes[node.id].flops is None
        },
        parameters=sum(parameters for parameters, _ in counter.weights.values()),
        weight_bytes=sum(size for _, size in counter.weights.values()),
    )


def _is_too_new(model: Model, node: Node) -> bool:
    return operators.is_too_new(node.op, model.opsets_of(node.graph).get(node.domain, 0))


def _why_unknown(model: Model, node: Node) -> str:
    if _is_too_new(model, node):
        return "this version of the operator is not known"
    if node.bodies or model.function_called_by(node):
        return "what runs inside it, or how often, is not known"
    return "a shape is not known" if has_formula(node.op) else "there is no formula for it"


def total(amounts: Iterable[int | None]) -> int | None:
    """Unknown if any of them is."""
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))


Work = tuple[int | None, float]
"""FLOPs and seconds."""


class _Counter:
    """Recurses on the nesting of bodies and calls, which is limited, never on a graph's depth."""

    def __init__(
        self,
        model: Model,
        input_shapes: InputShapes | None,
        tensors: Mapping[str, Shaped] | None,
        calls: dict[Hashable, Work],
        nesting: int,
    ) -> None:
        self._model, self._input_shapes, self._tensors = model, input_shapes, tensors
        self._calls, self._nesting = calls, nesting
        self._work: dict[NodeId, Work] = {}

    @cached_property
    def weights(self) -> dict[str, tuple[int, int]]:
        return parameters_and_bytes(self._model)

    @cached_property
    def _facts(self) -> Mapping[str, Fact]:
        return proved_shapes(self._model, self._input_shapes)

    def _fact(self, name: str) -> Fact:
        if self._tensors is None:
            return self._facts.get(name, NOTHING_KNOWN)
        tensor = self._tensors.get(name)
        return Fact(tensor.dtype, tensor.shape) if tensor else NOTHING_KNOWN

    def _bytes(self, name: str) -> int | None:
        fact = self._fact(name)
        known = fact.dtype in dtypes.KNOWN and fact.dtype != dtypes.STRING
        return (
            dtypes.byte_count(fact.dtype, size)
            if known and (size := fact.size) is not None
            else None
        )

    def cost(self, node: Node) -> NodeCost:
        flops, time = self._work_of(node)
        function = self._model.function_called_by(node)
        inside = [function] if function else nested_graphs(node, self._model.graphs)
        read = {*node.inputs, *(name for g in inside for inner in g.nodes for name in inner.inputs)}
        weights = [self.weights[name] for name in read if name in self.weights]
        return NodeCost(
            flops,
            parameters=sum(parameters for parameters, _ in weights),
            weight_bytes=sum(size for _, size in weights),
            output_bytes=total(map(self._bytes, filter(None, node.outputs))),
            time=time,
        )

    def _work_of(self, node: Node) -> Work:
        if node.id not in self._work:
            if function := self._model.function_called_by(node):
                self._work[node.id] = self._call(node, function)
            else:
                self._work[node.id] = self._bodies(node) if node.bodies else self._kernel(node)
        return self._work[node.id]

    def _graph(self, graph: Graph) -> Work:
        work = [self._work_of(node) for node in graph.nodes]
        return total(flops for flops, _ in work), sum(time for _, time in work)

    def _kernel(self, node: Node) -> Work:
        """The roofline model: a node takes as long as its arithmetic or its traffic."""
        flops = None
        if not _is_too_new(self._model, node):
            flops = count_flops(node, lambda name: self._fact(name).static_shape)
        touched = node.outputs + (node.outputs if node.op in _READ_WHAT_THEY_WRITE else node.inputs)
        moved = 0 if node.op in _TOUCH_NO_DATA else sum(self._bytes(n) or 0 for n in touched if n)
        busy = max(min(flops or 0, 1e30) / FLOPS_PER_SECOND, min(moved, 1e30) / BYTES_PER_SECOND)
        return flops, busy if node.op == "Constant" else busy + SECONDS_PER_NODE

    def _bodies(self, node: Node) -> Work:
        work = [self._graph(self._model.graphs[body]) for body in node.bodies.values()]
        turns = self._turns(node)
        time = SECONDS_PER_NODE + max(time for _, time in work) * (1 if turns is None else turns)
        most = None if any(flops is None for flops, _ in work) else max(f or 0 for f, _ in work)
        return (None if most is None or turns is None else most * turns), time

    def _turns(self, node: Node) -> int | None:
        if node.op == "If":
            return 1
        if node.op == "Loop":
            limit = self._facts.get(node.input(0), NOTHING_KNOWN).ints
            return max(limit[0], 0) if limit and limit[0] < _ENDLESS - 1 else None
        if node.op == "Scan" and self._model.opsets_of(node.graph).get("", 0) >= 9:
            try:
                scanned = node.inputs[-node.attributes["num_scan_inputs"]]
                axis: int = node.attributes.get("scan_input_axes", (0,))[0]
                return (self._fact(scanned).static_shape or ())[axis]
            except (LookupError, TypeError):
                return None
        return None

    def _call(self, node: Node, function: Graph) -> Work:
        """A function costs what its body would as a model, fed with this caller's shapes."""
        if self._nesting >= MAX_NESTING:
            return None, SECONDS_PER_NODE
        arguments = [self._argument(name) for name in node.inputs]
        key = function.id, *arguments, *sorted(node.attributes.items())
        if key not in self._calls:
            body = _as_model(self._model, function, arguments, node.attributes)
            counter = _Counter(body, None, None, self._calls, self._nesting + 1)
            self._calls[key] = counter._graph(body.graph)
        return self._calls[key]

    def _argument(self, name: str) -> Fact | None:
        if not name:
            return None
        inferred = self._facts.get(name, NOTHING_KNOWN)
        return self._fact(name) if inferred.static_shape is None else inferred


def _as_model(
    model: Model, function: Graph, arguments: Sequence[Fact | None], given: Mapping[str, object]
) -> Model:
    passed = dict(zip((port.name for port in function.inputs), arguments, strict=False))
    absent = {port.name for port in function.inputs if passed.get(port.name) is None}
    ports, values = [], dict(function.initializers)
    for name, fact in passed.items():
        if fact and fact.ints is not None:
            values[name] = Tensor.of(fact.ints, fact.dtype).reshaped(fact.static_shape or ())
        elif fact:
            ports.append(Port.of(name, fact.dtype, fact.static_shape))
    nested = [g for node in function.nodes for g in nested_graphs(node, model.graphs)]
    graphs = graphs_used_by(function, model)
    graphs.pop(function.id, None)  # It may call itself.
    graphs |= {g.id: g.with_nodes(tuple(n.bound(given, absent) for n in g.nodes)) for g in nested}
    graphs[MAIN] = Graph(
        MAIN,
        function.name,
        tuple(ports),
        function.outputs,
        tuple(replace(node.bound(given, absent), graph=MAIN) for node in function.nodes),
        values,
    )
    return model.changed(graphs=graphs, opsets=function.opsets or model.opsets)


def check_costs(model: Model, costs: Costs) -> Iterator[Violation]:
    """Every node has a cost, and the totals neither drop an unknown nor invent a weight."""
    for node in model.nodes.keys() ^ costs.nodes.keys():
        yield Violation(node, "is in only one of the model and its costs")
    counted = [costs.nodes[n.id].flops for n in model.graph.nodes if n.id not in costs.unknown]
    if None in counted or sum(flops or 0 for flops in counted) != costs.flops:
        yield Violation("the FLOPs", "are not the sum over the nodes that are called known")
    for node, cost in costs.nodes.items():
        if cost.parameters > costs.parameters or cost.weight_bytes > costs.weight_bytes:
            yield Violation(node, "has more weights than the whole model")
