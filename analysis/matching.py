"""Pairs the nodes of two models by structure. Only the names of inputs and outputs count.

Nodes that are unmistakable, by their weights or by all that lies above or below them, are paired
first. Pairs then spread to their neighbours, and at last over short stretches that one side
lacks. Each node is looked at a bounded number of times.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from graphwright.core.model import MAIN, Body, Graph, Model, Node, NodeId
from graphwright.core.tensor import Tensor

_GAP_NODES = 24
"""How many unpaired nodes to look through for the next pair."""
_TELLING_WEIGHT = 16
"""A weight of this many values is unlikely to recur by chance."""


@dataclass(eq=False)
class Vertex:
    """A node, or an input or output of a graph. Equal numbers below mean equal things."""

    node: Node | None
    kind: Hashable
    form: int
    """The operator and its attributes."""
    sources: list["tuple[Vertex, int] | Tensor | None"]
    """For each input: which output of which vertex it is, or its constant value."""
    readers: list[tuple["Vertex", int]] = field(default_factory=list)
    content: int = 0
    """The form, and a sample of the weights."""
    above: int = 0
    """The forms of all that it depends on."""
    below: int = 0
    partner: "Vertex | None" = None

    def producers(self) -> list[tuple["Vertex", int]]:
        return [(s[0], slot) for slot, s in enumerate(self.sources) if isinstance(s, tuple)]


def comparable(value: Any) -> Hashable:
    """An attribute, without the values of a tensor or the nodes of a body."""
    if isinstance(value, tuple):
        return tuple(map(comparable, value))
    if isinstance(value, Tensor):
        return value.dtype, value.shape
    return "body" if isinstance(value, Body) else repr(value)  # NaN equals itself as text.


class _Flattener:
    """Lists a whole model as one graph, in which a body's results are inputs of its owner."""

    def __init__(self, model: Model, other: Model, number: Callable[[Hashable], int]) -> None:
        self._model, self._number = model, number
        self._shared_names = {p.name for p in (*other.graph.inputs, *other.graph.outputs)}
        self._made: dict[str, tuple[Vertex, int] | Tensor] = dict(model.stored_values)
        self.vertices: list[Vertex] = []
        for graph in (model.graph, *model.functions.values()):
            self._graph(graph, graph.function)
            for index, port in enumerate(graph.outputs):
                place = self._place(graph, port.name, index)
                self._add(None, ("output", graph.function, place), (), [port.name], ())
        for vertex in reversed(self.vertices):
            readers = sorted((reader.below, slot) for reader, slot in vertex.readers)
            vertex.below = number((vertex.form, *readers))

    def _place(self, graph: Graph, name: str, index: int) -> str | int:
        return name if graph.id == MAIN and name in self._shared_names else index

    def _graph(self, graph: Graph, role: Hashable) -> None:
        for index, port in enumerate(graph.inputs):
            if port.name not in self._made:
                kind = "input", role, self._place(graph, port.name, index)
                self._add(None, kind, (), (), [port.name])
        for node in graph.nodes:
            if node.op == "Constant" and node.output in self._made:
                continue
            inputs = list(node.inputs)
            for attribute, body in sorted(node.bodies.items()):
                self._graph(self._model.graphs[body], attribute)
                inputs += [port.name for port in self._model.graphs[body].outputs]
            attributes = sorted((key, comparable(v)) for key, v in node.attributes.items())
            self._add(node, node.op, tuple(attributes), inputs, node.outputs)

    def _add(
        self,
        node: Node | None,
        kind: Hashable,
        attributes: Hashable,
        inputs: Iterable[str],
        outputs: Iterable[str],
    ) -> None:
        sources = [self._made.get(name) for name in inputs]
        vertex = Vertex(node, kind, self._number((kind, attributes)), sources)
        weights = (s.fingerprint if isinstance(s, Tensor) else None for s in sources)
        vertex.content = self._number((vertex.form, *weights))
        above = ((s[0].above, s[1]) if isinstance(s, tuple) else None for s in sources)
        vertex.above = self._number((vertex.form, *above))
        for producer, slot in vertex.producers():
            producer.readers.append((vertex, slot))
        self._made.update({name: (vertex, i) for i, name in enumerate(outputs) if name})
        self.vertices.append(vertex)


Key = Callable[[Vertex], Hashable]
"""What two vertices must share. None rules a vertex out."""


def _by_weights(vertex: Vertex) -> Hashable:
    telling = any(isinstance(s, Tensor) and s.size >= _TELLING_WEIGHT for s in vertex.sources)
    return vertex.content if telling else None


def _by_weight_shape(vertex: Vertex) -> Hashable:
    """Folding into a weight changes its values and may add a bias, but keeps its shape."""
    weights = (source for source in vertex.sources if isinstance(source, Tensor))
    largest = max(weights, key=lambda weight: weight.size, default=None)
    return vertex.form, largest and largest.shape


def _by_surroundings(vertex: Vertex) -> Hashable:
    producers = (producer.form for producer, _ in vertex.producers())
    return vertex.content, *producers, None, *sorted(reader.form for reader, _ in vertex.readers)


_UNMISTAKABLE: tuple[Key, ...] = (
    lambda v: (v.above, v.below, v.content),
    lambda v: (v.above, v.below),
    lambda v: None if v.node else v.kind,
    _by_weights,
)
_AMONG_NEIGHBOURS: tuple[Key, ...] = (
    lambda v: (v.above, v.below),
    lambda v: v.below,
    lambda v: v.content,
    lambda v: (v.form, *sorted(reader.form for reader, _ in v.readers)),
    _by_weight_shape,
    lambda v: v.form,
    lambda v: v.kind,
)
_ACROSS_GAPS: tuple[Key, ...] = (_by_weights, _by_weight_shape, lambda v: v.form)


def _groups(
    first: Iterable[Vertex], second: Iterable[Vertex], key: Key
) -> Iterator[tuple[list[Vertex], list[Vertex]]]:
    """The unpaired vertices of each side that share a key."""
    found: dict[Hashable, tuple[list[Vertex], list[Vertex]]] = {}
    for side, vertices in enumerate((first, second)):
        for vertex in dict.fromkeys(vertices):
            if not vertex.partner and (shared := key(vertex)) is not None:
                found.setdefault(shared, ([], []))[side].append(vertex)
    return (group for group in found.values() if all(group))


class _Matcher:
    def __init__(self, first: list[Vertex], second: list[Vertex]) -> None:
        self._first, self._second = first, second
        self._to_spread: deque[tuple[Vertex, Vertex]] = deque()
        self._to_bridge: deque[tuple[Vertex, Vertex]] = deque()

    def run(self) -> None:
        for key in _UNMISTAKABLE:
            self._pair_unique(self._first, self._second, key)
        self._spread()
        self._pair_twins(self._first, self._second, _UNMISTAKABLE[0])
        self._bridge()
        for key in (_by_surroundings, _AMONG_NEIGHBOURS[1], lambda v: (v.above, v.content)):
            self._pair_twins(self._first, self._second, key)
            self._bridge()

    def _pair(self, a: Vertex, b: Vertex) -> None:
        a.partner, b.partner = b, a
        self._to_spread.append((a, b))
        self._to_bridge.append((a, b))

    def _pair_unique(self, first: list[Vertex], second: list[Vertex], key: Key) -> None:
        for ours, theirs in _groups(first, second, key):
            if len(ours) == len(theirs) == 1:
                self._pair(ours[0], theirs[0])

    def _pair_twins(self, first: list[Vertex], second: list[Vertex], key: Key) -> None:
        """Any choice among twins will do, if what follows from it is settled before the next."""
        for ours, theirs in _groups(first, second, key):
            free = (b for b in theirs if not b.partner)
            for a in ours:
                if not a.partner and (b := next(free, None)):
                    self._pair(a, b)
                    self._spread()

    def _spread(self) -> None:
        while self._to_spread:
            a, b = self._to_spread.popleft()
            for ours, theirs in zip(a.sources, b.sources, strict=False):
                if isinstance(ours, tuple) and isinstance(theirs, tuple):
                    self._pair_unique([ours[0]], [theirs[0]], lambda v: v.kind)
            readers = [[r for r, _ in v.readers if not r.partner] for v in (a, b)]
            for key in _AMONG_NEIGHBOURS if all(readers) else ():
                self._pair_unique(readers[0], readers[1], key)

    def _bridge(self) -> None:
        """Where a node was removed, added or fused, the nearest like nodes beyond it pair up."""
        while self._to_bridge:
            a, b = self._to_bridge.popleft()
            for step in (lambda v: v.readers, Vertex.producers):
                # Each new pair blocks the way, so what lies beyond it waits for that pair's turn.
                for _ in range(_GAP_NODES):
                    ours = _unpaired_beyond(a, step)
                    nearest = ours and _nearest_alike(ours, _unpaired_beyond(b, step))
                    if not nearest:
                        break
                    self._pair(*nearest)
                    self._spread()


def _nearest_alike(ours: list[Vertex], theirs: list[Vertex]) -> tuple[Vertex, Vertex] | None:
    distance = {vertex: place for side in (ours, theirs) for place, vertex in enumerate(side)}
    for key in _ACROSS_GAPS:
        if pairs := [(first[0], second[0]) for first, second in _groups(ours, theirs, key)]:
            return min(pairs, key=lambda pair: distance[pair[0]] + distance[pair[1]])
    return None


def _unpaired_beyond(
    start: Vertex, step: Callable[[Vertex], list[tuple[Vertex, int]]]
) -> list[Vertex]:
    """Nearest first."""
    found = [start]
    for vertex in found:  # The list grows as we go.
        for neighbour, _ in step(vertex)[: None if vertex is start else _GAP_NODES]:
            if len(found) > _GAP_NODES:
                return found[1:]
            if not neighbour.partner and neighbour not in found:
                found.append(neighbour)
    return found[1:]


def match_vertices(first: Model, second: Model) -> tuple[list[Vertex], list[Vertex]]:
    """Both models in running order, each vertex with its partner if it has one."""
    numbers: dict[Hashable, int] = {}

    def number(thing: Hashable) -> int:
        return numbers.setdefault(thing, len(numbers))

    ours = _Flattener(first, second, number).vertices
    theirs = _Flattener(second, first, number).vertices
    _Matcher(ours, theirs).run()
    return ours, theirs


def node_pairs(vertices: Iterable[Vertex]) -> Mapping[NodeId, NodeId]:
    return {
        v.node.id: v.partner.node.id for v in vertices if v.node and v.partner and v.partner.node
    }
