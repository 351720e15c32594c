"""Cuts a claim out of the model, as small models that can be run.

The narrowest region holds only the nodes removed and the nodes added, and its inputs may take any
value. That is more than a rule has to allow for, since the nodes upstream may give only masks or
indices. So wider regions follow, which compute those inputs from further and further up.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from graphwright.core import dtypes
from graphwright.core.model import MAIN, Graph, Model, Node, Port, RawAttribute
from graphwright.core.order import reads
from graphwright.core.shapes.dims import Atom, Dim, Expr, symbol, unknown
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.validation.claims import Claim
from graphwright.passes.validation.numbering import content, is_pure, may_draw
from graphwright.passes.validation.replay import Cone, Replay, Side

MAX_SETTING_SIZE = 16
"""A constant of more elements is a weight."""
_MAX_DRAWN_WEIGHT_BYTES = 16 << 20
_LAYERS = frozenset({"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"})
"""Their results can be any numbers, and running them would mean reading their weights."""
_MAX_NEAR_NODES = 300
_MAX_UPSTREAM_NODES = 5000
_MAX_CALLS = 4


@dataclass(frozen=True, eq=False)
class Region:
    inputs: Mapping[str, tuple[Fact, ...]]
    """What is known of each. A function's input has a fact for each way in which it is called."""
    upstream: Model
    """Computes the inputs of `old` and `new`. In the narrowest region it has no nodes."""
    old: Model
    new: Model
    earlier_names: Mapping[str, str]
    """For inputs of `new` that `old` knows by another name."""
    sizes: tuple[Dim, ...]
    """Of the tensors inside, which show what has to broadcast."""
    is_closed: bool
    """Whether the model itself may give the inputs any value, so that a difference is a fault."""

    @property
    def models(self) -> tuple[Model, Model, Model]:
        return self.upstream, self.old, self.new

    @cached_property
    def key(self) -> Hashable:
        """Equal for regions that differ only in names, which therefore share one check."""
        places = {name: place for place, name in enumerate(("", *self.inputs))}
        upstream = _outline(self.upstream, places)
        renamed = {new: places[old] for new, old in self.earlier_names.items()}
        sides = _outline(self.old, dict(places)), _outline(self.new, places | renamed)
        symbols: dict[Atom, int] = {}
        inputs = tuple(
            tuple(
                (fact.dtype, _spelt(fact.shape, symbols), _spelt(fact.values, symbols))
                for fact in facts
            )
            for facts in self.inputs.values()
        )
        return inputs, upstream, sides


def _spelt(sizes: Iterable[Dim | None] | None, symbols: dict[Atom, int]) -> Hashable:
    """With symbols numbered as they are met, since each layer's cache has symbols of its own."""

    def of_atom(atom: Atom) -> Hashable:
        if atom.operands:
            return atom.kind, _spelt(atom.operands, symbols)
        return atom.text, symbols.setdefault(atom, len(symbols))

    def of_size(size: Dim | None) -> Hashable:
        if not isinstance(size, Expr):
            return size
        return tuple((factor, *map(of_atom, atoms)) for atoms, factor in size.terms)

    return None if sizes is None else tuple(map(of_size, sizes))


def _outline(model: Model, places: dict[str, int]) -> Hashable:
    """It adds the model's tensors to `places`, for the models that read them."""
    graph = model.graph
    first = max(places.values()) + 1
    defined = (*graph.initializers, *(name for n in graph.nodes for name in n.outputs if name))
    places.update((name, place) for place, name in enumerate(defined, first))
    if len(model.graphs) > 1:
        return model  # It equals no other.
    nodes = tuple(
        (
            node.op,
            tuple(places[name] for name in (*node.inputs, "", *node.outputs)),
            tuple((key, content(value)) for key, value in node.attributes.items()),
        )
        for node in graph.nodes
    )
    outputs = tuple(places[port.name] for port in graph.outputs)
    return (
        tuple(model.opsets.items()),
        tuple(map(content, graph.initializers.values())),
        nodes,
        outputs,
    )


class Cutter:
    """Makes the regions of one claim."""

    def __init__(self, claim: Claim, replay: Replay, facts: Mapping[str, Fact]) -> None:
        self._claim = claim
        self._replay = replay
        self._facts = facts
        self._old = claim.before.cone(claim.old)
        self._new = claim.after.cone(claim.new)
        renamed = claim.after.earlier_names
        self._earlier_names = {name: renamed[name] for name in self._new.inputs if name in renamed}
        new_inputs = (renamed.get(name, name) for name in self._new.inputs)
        self._inputs = tuple(dict.fromkeys((*self._old.inputs, *new_inputs)))

    def near_regions(self) -> Iterator[Region]:
        """From the narrowest outwards, as far as the layers before."""
        if weights := self._passing_weights():
            yield self._region({}, weights)
        yield self._region({})
        yield self._region(self._upstream(is_pure, 1, _MAX_NEAR_NODES))
        for depth in (4, _MAX_NEAR_NODES):
            yield self._region(self._upstream(self._is_cheap, depth, _MAX_NEAR_NODES))

    def widest_region(self) -> Region:
        """With everything upstream that can be run."""
        limit = _MAX_UPSTREAM_NODES
        return self._region(self._upstream(self._can_run, limit, limit))

    def _passing_weights(self) -> dict[str, Fact]:
        """The weights, if both sides read the same ones as they are.

        A step that is right for any values in their place is right for theirs, and then all
        layers of one shape share a check. A step that computes a weight is run with its own.
        """
        old, new = (
            {name: tensor for name, tensor in cone.constants.items() if _is_weight(tensor)}
            for cone in (self._old, self._new)
        )
        if old != new or any(tensor.nbytes > _MAX_DRAWN_WEIGHT_BYTES for tensor in old.values()):
            return {}
        return {name: Fact(tensor.dtype, tensor.shape) for name, tensor in old.items()}

    def _is_cheap(self, node: Node) -> bool:
        return is_pure(node) and node.op not in _LAYERS

    def _can_run(self, node: Node) -> bool:
        if any(isinstance(v, RawAttribute) and v.refers_to for v in node.attributes.values()):
            return False
        is_known = node.is_standard or self._claim.before.header.function_called_by(node)
        return bool(is_known) and not may_draw(node)

    def _upstream(self, takes: Callable[[Node], bool], depth: int, limit: int) -> dict[str, Node]:
        """By output, the nodes within `depth` of the inputs, nearest first."""
        found: dict[str, Node] = {}
        names: Iterable[str] = self._inputs
        for _ in range(depth):
            nodes = (self._replay.producers.get(name) for name in names if name not in found)
            level = [node for node in dict.fromkeys(nodes) if node and takes(node)]
            if not level or len(found) + len(level) > limit:
                break
            found.update((name, node) for node in level for name in node.outputs if name)
            names = [name for node in level for name in reads(node, self._claim.before.graphs)]
        return found

    def _region(self, nodes: Mapping[str, Node], weights: Mapping[str, Fact] = {}) -> Region:
        claim = self._claim
        upstream = replace(claim.before, producer=nodes.get).cone(self._inputs)
        inputs = {name: self._facts_of(name) for name in upstream.inputs}
        for name in list(filter(self._is_foreign, inputs)):
            inputs[self._port(name)] = tuple(Fact(dtypes.FLOAT, f.shape) for f in inputs.pop(name))
        inputs.update((name, (fact,)) for name, fact in weights.items())
        inside = (name for node in (*upstream.nodes, *self._old.nodes) for name in node.outputs)
        sizes = (dim for name in inside for dim in self._facts.get(name, NOTHING_KNOWN).shape or ())
        producers = filter(None, map(self._replay.producers.get, upstream.inputs))
        return Region(
            inputs,
            self._model(claim.before, upstream, {}, self._port),
            self._model(claim.before, self._old, weights, self._result_port),
            self._model(claim.after, self._new, weights, self._result_port),
            {self._port(new): self._port(old) for new, old in self._earlier_names.items()},
            tuple(dict.fromkeys(dim for dim in sizes if not isinstance(dim, int))),
            not weights and not any(map(self._is_cheap, producers)),
        )

    def _model(
        self, side: Side, cone: Cone, weights: Mapping[str, Fact], port_of: Callable[[str], str]
    ) -> Model:
        """Its inputs get their types when it is run. `port_of` names its outputs."""
        nodes = list(cone.nodes)
        for name in filter(self._is_foreign, cone.inputs):
            to = {"to": self._fact_of(name).dtype}
            nodes.insert(0, Node(-len(nodes) - 1, "Cast", (self._port(name),), (name,), to))
        for name in filter(self._is_foreign, dict.fromkeys(cone.outputs)):
            if name not in cone.inputs or port_of(name) != self._port(name):
                to = {"to": dtypes.FLOAT}
                nodes.append(Node(-len(nodes) - 1, "Cast", (name,), (port_of(name),), to))
        inputs = tuple(Port(self._port(name)) for name in (*cone.inputs, *weights))
        outputs = tuple(Port(port_of(name)) for name in cone.outputs)
        constants = {name: value for name, value in cone.constants.items() if name not in weights}
        graph = Graph(MAIN, "region", inputs, outputs, tuple(nodes), constants)
        graphs = {MAIN: graph, **side.graphs_run_by(cone.nodes)}
        # From IR version 4, an initializer need not be an input.
        return Model(graphs, side.opsets(self._claim.graph), max(side.header.ir_version, 4), 0)

    def _is_foreign(self, name: str) -> bool:
        """Whether NumPy lacks its type, as it does bfloat16. It then goes in and out as float."""
        dtype = self._facts.get(name, NOTHING_KNOWN).dtype
        return dtype not in dtypes.NATIVE and dtype not in (dtypes.UNKNOWN, dtypes.STRING)

    def _port(self, name: str) -> str:
        return f"{name} (as float)" if self._is_foreign(name) else name

    def _result_port(self, name: str) -> str:
        """Apart from the inputs, so that one that is only handed on is rounded to its type too."""
        return f"{name} (back as float)" if self._is_foreign(name) else name

    def _facts_of(self, name: str) -> tuple[Fact, ...]:
        fact = self._fact_of(name)
        graph = self._replay.given.get(name)
        function = self._replay.contents.frames.get(graph) if graph is not None else None
        if function is None or function.function is None:
            return (fact,)
        index = [port.name for port in function.inputs].index(name)
        calls = (
            tuple(self._fact_of(call.input(place)) for place in range(len(function.inputs)))
            for call in self._replay.calls[function.function.op].values()
        )
        distinct = dict.fromkeys(islice(calls, _MAX_NEAR_NODES))
        return tuple(facts[index] for facts in islice(distinct, _MAX_CALLS)) or (fact,)

    def _fact_of(self, name: str) -> Fact:
        """Where nothing is proved, what the file declares is the best guess at what will run."""
        fact = self._facts.get(name, NOTHING_KNOWN)
        dtype, shape = fact.dtype, fact.shape
        if port := self._replay.declared.get(name):
            dtype = dtype or port.dtype
            if shape is None and port.shape is not None:
                shape = tuple(_declared_size(name, *each) for each in enumerate(port.shape))
        return Fact(dtype, shape, fact.values)


def _is_weight(tensor: Tensor) -> bool:
    return tensor.dtype in dtypes.FLOATS and tensor.size > MAX_SETTING_SIZE


def _declared_size(name: str, axis: int, size: int | str | None) -> Dim:
    if size is None:
        return unknown((name, axis))
    return symbol(size) if isinstance(size, str) else size
