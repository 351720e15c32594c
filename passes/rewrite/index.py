"""The model while it is being rewritten: who makes and who reads each tensor, kept current.

A name stands for one value for ever. So a fact about a tensor never turns false, however the
tensor comes to be computed; it can only be made more precise.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from graphwright.core.editor import Editor
from graphwright.core.history import Edit
from graphwright.core.model import MAIN, Graph, GraphId, Node, NodeId
from graphwright.core.operators import COMMUTATIVE, is_too_new
from graphwright.core.order import running_order
from graphwright.core.shapes.dims import Dim, Expr, nominal, symbol
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, best_of
from graphwright.core.shapes.infer import Inference
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.protection import Protection
from graphwright.passes.rewrite.validity import is_understood

Nodes = dict[NodeId, Node]
"""Used as an ordered set, so that every run visits them in the same order."""
_NOBODY: Nodes = {}


class IndexedEditor:
    """An `Editor`, with the indexes and facts that rules need at hand."""

    def __init__(
        self, editor: Editor, protection: Protection, inference: Inference | None = None
    ) -> None:
        model, contents = editor.model(), editor.contents
        self._editor = editor
        self.contents = contents
        self.nodes = contents.nodes
        self.protection = protection
        self.namer = editor.names
        self.inference = inference or Inference.settled(model, protection.variables)
        self.inference.graphs = contents.frames
        self.facts = self.inference.facts
        self.producers: dict[str, Node] = {}
        self.homes: dict[str, GraphId] = {}
        self.owners: dict[GraphId, NodeId] = {}
        self.members: dict[GraphId, Nodes] = {}
        self.exports: Counter[str] = Counter()
        """How often each tensor is the output of a graph."""
        self.given: set[str] = set()
        """The inputs of graphs. An initializer among them is only a default."""
        self.rank: dict[NodeId, int] = {}
        """Never falls along an edge, so a node of lower rank cannot depend on one of higher."""
        self.opaque: set[NodeId] = set()
        """Nodes that built-in rules must not look into."""
        self._readers: dict[str, Nodes] = {}
        self._by_inputs: dict[Hashable, Nodes] = {}
        self._by_values: dict[Hashable, list[tuple[int, NodeId]]] = {}
        self._constants: dict[GraphId, dict[str, None]] = {}
        self._small_constants: dict[bytes, dict[str, None]] = {}
        for graph in model.graphs.values():
            self._open(graph)
        for name, (graph_id, tensor) in contents.initializers.items():
            self._store(name, graph_id, tensor)
        for graph in (model.graph, *model.functions.values()):
            self._enter_in_order(graph, model.graphs)

    # Reading

    def fact(self, name: str) -> Fact:
        return self.facts.get(name, NOTHING_KNOWN)

    @cached_property
    def output_names(self) -> Mapping[Dim, set[Dim]]:
        """What the model's outputs call each dynamic size, both in terms of names."""
        names: dict[Dim, set[Dim]] = {}
        for port in self.contents.frames[MAIN].outputs:
            for name, size in zip(port.shape or (), self.fact(port.name).shape or (), strict=False):
                if isinstance(name, str) and isinstance(size, Expr):
                    names.setdefault(nominal(size), set()).add(symbol(name))
        return names

    def readers(self, name: str) -> Nodes:
        return self._readers.get(name, _NOBODY)

    def opset(self, graph: GraphId) -> int:
        return self.inference.opsets[graph].get("", 0)

    def is_known(self, node: Node) -> bool:
        """Whether it is a standard operator in a version that we know, or calls a function."""
        if node.is_standard:
            return not is_too_new(node.op, self.opset(node.graph))
        return self.contents.header.function_called_by(node) is not None

    def is_pinned(self, name: str) -> bool:
        """Whether something other than a node relies on this very name."""
        return name in self.exports or name in self.protection.named

    def is_used(self, name: str) -> bool:
        return bool(self._readers.get(name)) or self.is_pinned(name)

    def is_visible(self, name: str, graph: GraphId) -> bool:
        home = self.homes.get(name)
        while graph != home and graph in self.owners:
            graph = self.nodes[self.owners[graph]].graph
        return graph == home

    def is_in_main(self, graph: GraphId) -> bool:
        """Whether it is the main graph or one of its bodies, and not part of a function."""
        while graph in self.owners:
            graph = self.nodes[self.owners[graph]].graph
        return graph == MAIN

    def nested_graphs(self, node: Node) -> list[GraphId]:
        found = list(node.bodies.values()) if node.attributes else []
        for graph in found:  # The list grows as we go.
            found.extend(b for inner in self.members[graph].values() for b in inner.bodies.values())
        return found

    def with_nested(self, node: Node) -> list[Node]:
        """The node, and those in its bodies at every depth."""
        return [node, *(n for g in self.nested_graphs(node) for n in self.members[g].values())]

    def predecessors(self, node: Node) -> Iterator[Node]:
        yield from (self.producers[name] for name in node.inputs if name in self.producers)
        for body in node.bodies.values() if node.attributes else ():
            yield from self.members[body].values()

    def successors(self, node: Node) -> Iterator[Node]:
        for name in node.outputs:
            yield from self.readers(name).values()
        if node.graph in self.owners:
            yield self.nodes[self.owners[node.graph]]

    def same_operator_and_inputs(self, node: Node) -> Iterable[Node]:
        return self._by_inputs[_input_key(node)].values()

    def first_holders(self, fact: Fact, graph: GraphId) -> Iterator[Node]:
        """In the graph and each one around it, the first node proved to give these elements."""
        while True:
            heap = self._by_values.get((graph, fact.dtype, fact.shape, fact.values), [])
            while heap and heap[0][1] not in self.nodes:
                heapq.heappop(heap)
            if heap:
                yield self.nodes[heap[0][1]]
            if graph not in self.owners:
                return
            graph = self.nodes[self.owners[graph]].graph

    def equal_constant(self, tensor: Tensor, graph: GraphId) -> str | None:
        names = self._small_constants.get(tensor.digest, ()) if tensor.is_in_memory else ()
        return next((name for name in names if self.is_visible(name, graph)), None)

    def snapshot(self, graph: GraphId) -> dict[GraphId, Graph]:
        """A graph and those nested in it, as they now stand."""
        ids = [graph, *(g for n in self.members[graph].values() for g in self.nested_graphs(n))]
        weights: dict[GraphId, dict[str, Tensor]] = {graph_id: {} for graph_id in ids}
        for graph_id in ids:
            for name in self.constants_of(graph_id):
                weights[graph_id][name] = self.contents.initializers[name].tensor
        graphs = {
            g: self.contents.frames[g].with_nodes(
                tuple(self.members[g].values()), initializers=weights[g]
            )
            for g in ids
        }
        return {g: replace(graphs[g], nodes=running_order(graphs[g].nodes, graphs)) for g in ids}

    def constants_of(self, graph: GraphId) -> Iterable[str]:
        return self._constants[graph]

    # Writing

    def apply(self, step: Edit, facts: Mapping[str, Fact]) -> None:
        """`facts` describe the tensors that the step defines."""
        floor = min((self.rank[node.id] for node in step.removed), default=0)
        for node in (*step.removed, *(self.nodes[node.id] for node in step.rewired)):
            self._leave(node)
        for name in step.dropped:
            self._drop(name)
        if "opsets" in step.header:
            for graph_id, opsets in self.inference.opsets.items():
                self.inference.opsets[graph_id] = {**step.header["opsets"], **opsets}
        for graph_id, frame in step.frames.items():
            if frame is None:
                self._close(self.contents.frames[graph_id])
            elif graph_id not in self.members:
                self._open(frame)
                self.inference.opsets[graph_id] = self.inference.opsets[step.removed[0].graph]
        self._editor.apply(step)
        self.facts.update(facts)
        for name, (graph_id, tensor) in step.stored.items():
            self._store(name, graph_id, tensor)
        self.rank.update((node.id, floor) for node in step.added)
        for node in (*step.rewired, *step.added):
            self._enter(node)
        self._restore_ranks([*step.added, *step.rewired])

    def refresh(self, node: Node) -> list[str]:
        """Infer a node's outputs again, and name those that are now known more precisely."""
        refined = []
        for name, fact in self.inference.infer(node):
            better = best_of(self.fact(name), fact)
            if better != self.fact(name):
                self.facts[name] = better
                self._index_values(node)
                refined.append(name)
        return refined

    def _enter_in_order(self, graph: Graph, graphs: Mapping[GraphId, Graph]) -> None:
        for node in graph.nodes:
            for body in node.bodies.values() if node.attributes else ():
                self._enter_in_order(graphs[body], graphs)
            self.rank[node.id] = len(self.rank)
            self._enter(node)

    def _enter(self, node: Node) -> None:
        self.members[node.graph][node.id] = node
        for name in filter(None, node.inputs):
            self._readers.setdefault(name, {})[node.id] = node
        for name in filter(None, node.outputs):
            self.producers[name] = node
            self.homes[name] = node.graph
        self._index_values(node)
        self._by_inputs.setdefault(_input_key(node), {})[node.id] = node
        for body in node.bodies.values() if node.attributes else ():
            self.owners[body] = node.id
        if not is_understood(node, self.opset(node.graph)):
            self.opaque.add(node.id)

    def _leave(self, node: Node) -> None:
        del self.members[node.graph][node.id]
        for name in filter(None, node.inputs):
            self._readers[name].pop(node.id, None)
        for name in filter(None, node.outputs):
            del self.producers[name], self.homes[name]
        del self._by_inputs[_input_key(node)][node.id]

    def _index_values(self, node: Node) -> None:
        fact = self.fact(node.outputs[0]) if len(node.outputs) == 1 else NOTHING_KNOWN
        if fact.values and None not in fact.values and fact.ints is None:
            key = (node.graph, fact.dtype, fact.shape, fact.values)
            heapq.heappush(self._by_values.setdefault(key, []), (self.rank[node.id], node.id))

    def _store(self, name: str, graph: GraphId, tensor: Tensor) -> None:
        self.homes[name] = graph
        self._constants[graph][name] = None
        if tensor.is_in_memory and self.fact(name).constant and name not in self.protection.named:
            self._small_constants.setdefault(tensor.digest, {})[name] = None

    def _drop(self, name: str) -> None:
        graph, tensor = self.contents.initializers[name]
        del self.homes[name], self._constants[graph][name]
        if tensor.is_in_memory:
            self._small_constants.get(tensor.digest, {}).pop(name, None)

    def _open(self, graph: Graph) -> None:
        self.members[graph.id], self._constants[graph.id] = {}, {}
        self.exports.update(port.name for port in graph.outputs)
        self.given.update(port.name for port in graph.inputs)
        for name in (*(port.name for port in graph.inputs), *graph.sparse_initializers):
            self.homes[name] = graph.id

    def _close(self, graph: Graph) -> None:
        del self.members[graph.id], self._constants[graph.id]
        self.owners.pop(graph.id, None)
        for port in graph.outputs:
            self.exports[port.name] -= 1
            if not self.exports[port.name]:
                del self.exports[port.name]

    def _restore_ranks(self, changed: Sequence[Node]) -> None:
        rank = self.rank
        for node in changed:
            above = (rank[producer.id] for producer in self.predecessors(node))
            rank[node.id] = max(rank[node.id], max(above, default=0))
        raised = list(changed)
        while raised:
            node = raised.pop()
            for below in self.successors(node):
                if rank[below.id] < rank[node.id]:
                    rank[below.id] = rank[node.id]
                    raised.append(below)


def _input_key(node: Node) -> Hashable:
    inputs = tuple(sorted(node.inputs)) if node.op in COMMUTATIVE else node.inputs
    return node.op, inputs
