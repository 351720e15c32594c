"""What was changed, step by step. Only the differences are stored, and any step can be rebuilt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError
from graphwright.core.model import Address, Graph, GraphId, Model, Node, NodeId
from graphwright.core.order import running_order
from graphwright.core.steps import Step
from graphwright.core.tensor import Tensor


class Stored(NamedTuple):
    """An initializer, and the graph that holds it."""

    graph: GraphId
    tensor: Tensor


@dataclass(frozen=True, slots=True)
class Edit:
    """One step of a history: what it took out of the model, and what it put in."""

    rule: str
    """The kind of step, such as the name of a rewrite rule."""
    why: str
    removed: tuple[Node, ...] = ()
    added: tuple[Node, ...] = ()
    rewired: tuple[Node, ...] = ()
    """Nodes that stay under the same id, with other inputs, outputs or attributes."""
    dropped: tuple[str, ...] = ()
    """Initializers that went."""
    stored: Mapping[str, Stored] = field(default_factory=dict)
    frames: Mapping[GraphId, Graph | None] = field(default_factory=dict)
    """Graphs that came, went (None), or changed in something other than their contents."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the model that changed, such as `opsets`."""
    sources: Mapping[NodeId, NodeId] = field(default_factory=dict)
    """The node that one was made from, where that is not simply all the removed ones."""
    order: tuple[NodeId, ...] = ()
    """The nodes in a new running order, if the step sets one."""

    def defined_names(self) -> Iterator[str]:
        yield from (name for node in (*self.added, *self.rewired) for name in node.outputs if name)
        yield from self.stored
        yield from (port.name for frame in self.frames.values() if frame for port in frame.inputs)

    @property
    def node_change(self) -> int:
        return _computing(self.added) - _computing(self.removed)


def _computing(nodes: Iterable[Node]) -> int:
    return sum(node.op != "Constant" for node in nodes)


class Contents:
    """A model taken apart, so that a step costs only as much as it changes."""

    def __init__(self, model: Model) -> None:
        self.header = model
        self.frames = dict(model.graphs)
        self.nodes = dict(model.nodes)
        self.initializers = {
            name: Stored(graph.id, tensor)
            for graph in model.graphs.values()
            for name, tensor in graph.initializers.items()
        }
        self.next_id = model.next_id
        self._place = {node_id: place for place, node_id in enumerate(self.nodes)}

    def apply(self, step: Edit) -> None:
        for node in step.removed:
            del self.nodes[node.id]
        for node in step.rewired:
            self.nodes[node.id] = node
        for node in step.added:
            self.nodes[node.id] = node
            # A new node is listed where the first one that it replaces was. One that is listed
            # last moves up to its first reader when the model is put together.
            last = len(self._place)
            self._place[node.id] = self._place[step.removed[0].id] if step.removed else last
            self.next_id = max(self.next_id, node.id + 1)
        self._place.update((node_id, place) for place, node_id in enumerate(step.order))
        for name in step.dropped:
            del self.initializers[name]
        self.initializers.update(step.stored)
        for graph_id, frame in step.frames.items():
            if frame is None:
                del self.frames[graph_id]
            else:
                self.frames[graph_id] = frame
                self.next_id = max(self.next_id, graph_id + 1)
        if step.header:
            self.header = self.header.changed(**step.header)

    def model(self) -> Model:
        nodes: dict[GraphId, list[Node]] = {graph: [] for graph in self.frames}
        for node in sorted(self.nodes.values(), key=lambda node: self._place[node.id]):
            nodes[node.graph].append(node)
        weights: dict[GraphId, dict[str, Tensor]] = {graph: {} for graph in self.frames}
        for name, (graph_id, tensor) in self.initializers.items():
            weights[graph_id][name] = tensor
        unsorted = {
            graph_id: frame.with_nodes(tuple(nodes[graph_id]), initializers=weights[graph_id])
            for graph_id, frame in self.frames.items()
        }
        graphs = {graph.id: _finished(graph, unsorted) for graph in unsorted.values()}
        return self.header.changed(graphs=graphs, next_id=self.next_id)


def _finished(graph: Graph, graphs: Mapping[GraphId, Graph]) -> Graph:
    """Sorted, and without declarations of tensors that are gone."""
    alive = set(graph.defined_names()) if graph.value_info else set()
    declared = {name: port for name, port in graph.value_info.items() if name in alive}
    return replace(graph, nodes=running_order(graph.nodes, graphs), value_info=declared)


@dataclass(frozen=True)
class Origin:
    """Where a node came from."""

    steps: tuple[int, ...]
    """The numbers of the steps that led to it. There are none for a node of the original."""
    nodes: tuple[NodeId, ...]
    """The original's nodes that it stands for."""


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """Step 0 is the original; step n is the model after `steps[n - 1]`."""

    original: Model
    steps: Sequence[Edit]

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        return f"<History of {len(self)} steps>"

    def model_at(self, number: int) -> Model:
        """A valid model at any step. It shares its nodes and weights with every other one."""
        if not 0 <= number <= len(self):
            raise InputError(f"there is no step {number}: the history has {len(self)}")
        if not number:
            return self.original
        with collection_paused():
            contents = Contents(self.original)
            for step in self.steps[:number]:
                contents.apply(step)
            return contents.model()

    @cached_property
    def counts(self) -> Mapping[str, int]:
        """How often each rule fired, the most frequent first."""
        return dict(Counter(step.rule for step in self.steps).most_common())

    @cached_property
    def node_counts(self) -> Sequence[int]:
        """The number of nodes at each step, from step 0."""
        counts = [self.original.node_count]
        for step in self.steps:
            counts.append(counts[-1] + step.node_change)
        return counts

    def origin(self, *nodes: NodeId) -> Origin:
        """Where some nodes came from, through the nodes that they replaced."""
        wanted, numbers = set(nodes), []
        for number in range(len(self), 0, -1):
            step = self.steps[number - 1]
            made = wanted.intersection([*(node.id for node in step.added), *step.sources])
            if made:
                numbers.append(number)
                wanted.update(step.sources[node] for node in made if node in step.sources)
            if made.difference(step.sources):
                wanted.update(node.id for node in step.removed if node.op != "Constant")
        return Origin(tuple(numbers[::-1]), tuple(n for n in self.original.nodes if n in wanted))

    @cached_property
    def sources(self) -> Mapping[NodeId, frozenset[NodeId]]:
        """For every node of every step, the original's nodes that it stands for."""
        found = {node: frozenset([node]) for node in self.original.nodes}
        for step in self.steps:
            replaced = (found[node.id] for node in step.removed if node.op != "Constant")
            merged = frozenset().union(*replaced)
            found.update((node.id, merged) for node in step.added)
            found.update((node, found[source]) for node, source in step.sources.items())
        return found

    def address(self, node: NodeId) -> Address:
        """Where in the original's file the first node is that this one stands for."""
        return self.original.address(min(self.sources[node]))

    @cached_property
    def played(self) -> Sequence[Step]:
        """The steps in the form that the stepper plays."""
        return [
            Step(step.rule, step.why, tuple(n.id for n in step.added or step.rewired))
            for step in self.steps
        ]

    def to_json(self) -> list[dict[str, object]]:
        def describe(node: Node) -> dict[str, object]:
            place = self.original.address(node.id) if node.id in self.original.nodes else None
            return {"node": place, "op": node.op, "label": node.label}

        return [
            {
                "rule": step.rule,
                "why": step.why,
                "removed": list(map(describe, step.removed)),
                "added": list(map(describe, step.added)),
            }
            for step in self.steps
        ]
