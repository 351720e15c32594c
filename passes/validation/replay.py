"""Walks through a history, and shows the model on either side of each step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from graphwright.core.history import Contents, Edit
from graphwright.core.model import MAIN, Graph, GraphId, Model, Node, NodeId, Port, constant_of
from graphwright.core.order import nested_graphs, reads, running_order
from graphwright.core.tensor import Tensor


class Graphs(dict[GraphId, Graph]):
    """Bodies and functions, each put together when it is first asked for."""

    def __init__(self, assemble: Callable[[GraphId], Graph]) -> None:
        self._assemble = assemble

    def __missing__(self, graph_id: GraphId) -> Graph:
        graph = self._assemble(graph_id)
        self[graph_id] = graph.with_nodes(running_order(graph.nodes, self))
        return self[graph_id]


@dataclass(frozen=True)
class Cone:
    """The nodes that compute some tensors, and what they start from."""

    nodes: tuple[Node, ...]
    """In running order."""
    constants: Mapping[str, Tensor]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Side:
    """The model before a step, or after it."""

    producer: Callable[[str], Node | None]
    """Only of the nodes that the other side lacks."""
    constant: Callable[[str], Tensor | None]
    graphs: Graphs
    opsets: Callable[[GraphId], Mapping[str, int]]
    header: Model
    earlier_names: Mapping[str, str] = field(default_factory=dict)
    """What a tensor that only changed its name was called before the step."""

    def cone(self, outputs: Iterable[str]) -> Cone:
        outputs = tuple(outputs)
        nodes: dict[NodeId, Node] = {}
        constants, inputs = {}, []
        names, seen = list(dict.fromkeys(outputs)), set(outputs)
        for name in names:  # The list grows as we go.
            if tensor := self.constant(name):
                constants[name] = tensor
            elif (node := self.producer(name)) is None:
                inputs.append(name)
            elif node.id not in nodes:
                nodes[node.id] = node
                unseen = [read for read in reads(node, self.graphs) if read not in seen]
                names.extend(unseen)
                seen.update(unseen)
        ordered = running_order(reversed(nodes.values()), self.graphs)
        return Cone(ordered, constants, tuple(inputs), outputs)

    def graphs_run_by(self, nodes: Iterable[Node]) -> dict[GraphId, Graph]:
        """Their bodies and the functions that they call, at every depth."""
        found: dict[GraphId, Graph] = {}
        pending = list(nodes)
        for node in pending:  # The list grows as we go.
            function = self.header.function_called_by(node)
            graphs = [self.graphs[function.id]] if function else nested_graphs(node, self.graphs)
            for graph in graphs:
                if graph.id not in found:
                    found[graph.id] = graph
                    pending.extend(graph.nodes)
        return found


class Replay:
    """The model before the next step. It keeps its own books, apart from the engine's."""

    def __init__(self, model: Model) -> None:
        self.contents = Contents(model)
        self.producers: dict[str, Node] = {}
        self.readers: defaultdict[str, set[NodeId]] = defaultdict(set)
        self.exporters: defaultdict[str, set[GraphId]] = defaultdict(set)
        """For each tensor, the graphs whose output it is."""
        self.given: dict[str, GraphId] = {}
        """The inputs of graphs."""
        self.declared: dict[str, Port] = {}
        self.calls: defaultdict[str, dict[NodeId, Node]] = defaultdict(dict)
        """The nodes of each operator that is not standard."""
        self._owners: dict[GraphId, GraphId] = {}
        self._members: defaultdict[GraphId, dict[NodeId, Node]] = defaultdict(dict)
        self._weights: defaultdict[GraphId, dict[str, Tensor]] = defaultdict(dict)
        for graph in model.graphs.values():
            self._open(graph)
            self._weights[graph.id].update(graph.initializers)
        for node in model.nodes.values():
            self._enter(node)

    def before(self, producer: Callable[[str], Node | None]) -> Side:
        def assemble(graph: GraphId) -> Graph:
            nodes, weights = tuple(self._members[graph].values()), dict(self._weights[graph])
            return self.contents.frames[graph].with_nodes(nodes, initializers=weights)

        def opsets(graph: GraphId) -> Mapping[str, int]:
            return self.contents.frames[self.outermost(graph)].opsets or header.opsets

        header = self.contents.header
        return Side(producer, self.constant, Graphs(assemble), opsets, header)

    def after(self, step: Edit, before: Side) -> Side:
        made = {name: node for node in step.added for name in node.outputs if name}
        header = before.header.changed(**step.header) if step.header else before.header
        earlier_names = {
            new: old
            for node in step.rewired
            for old, new in zip(self.contents.nodes[node.id].outputs, node.outputs, strict=True)
            if new != old
        }

        def constant(name: str) -> Tensor | None:
            if name in step.stored:
                return step.stored[name].tensor
            if name in made:
                return _constant_from(made[name])
            return self.constant(earlier_names.get(name, name))

        def assemble(graph: GraphId) -> Graph:
            frame = step.frames.get(graph)
            if frame is None or graph in self.contents.frames:
                return before.graphs[graph]
            weights = {
                name: held.tensor for name, held in step.stored.items() if held.graph == graph
            }
            nodes = tuple(node for node in step.added if node.graph == graph)
            return frame.with_nodes(nodes, initializers=weights)

        def opsets(graph: GraphId) -> Mapping[str, int]:
            outermost = self.outermost(graph)
            frame = step.frames.get(outermost) or self.contents.frames[outermost]
            return frame.opsets or header.opsets

        return Side(made.get, constant, Graphs(assemble), opsets, header, earlier_names)

    def constant(self, name: str) -> Tensor | None:
        if stored := self.contents.initializers.get(name):
            return None if name in self.given else stored.tensor
        return _constant_from(self.producers.get(name))

    def outermost(self, graph: GraphId) -> GraphId:
        """The main graph or the function that a graph lies in."""
        while graph in self._owners:
            graph = self._owners[graph]
        return graph

    def always_runs(self, graph: GraphId) -> bool:
        """Whether it is the main graph, or a function that is called outside any body."""
        graphs = [graph]
        for each in graphs:  # The list grows as we go.
            if function := self.contents.frames[each].function:
                calls = self.calls[function.op].values()
                callers = {call.graph for call in calls if call.overload == function.overload}
                graphs.extend(callers.difference(graphs))
        return MAIN in graphs

    def apply(self, step: Edit) -> None:
        contents = self.contents
        for node in (*step.removed, *step.rewired):
            self._leave(contents.nodes[node.id])
        for name in step.dropped:
            del self._weights[contents.initializers[name].graph][name]
        for graph, frame in step.frames.items():
            for port in contents.frames[graph].outputs if graph in contents.frames else ():
                self.exporters[port.name].discard(graph)
            if frame:
                self._open(frame)
        contents.apply(step)
        for name, (graph, tensor) in step.stored.items():
            self._weights[graph][name] = tensor
        for node in (*step.rewired, *step.added):
            self._enter(node)

    def _open(self, graph: Graph) -> None:
        self.given.update((port.name, graph.id) for port in graph.inputs)
        ports = (*graph.value_info.values(), *graph.outputs, *graph.inputs)
        self.declared.update((port.name, port) for port in ports if port.dtype)
        for port in graph.outputs:
            self.exporters[port.name].add(graph.id)

    def _enter(self, node: Node) -> None:
        self._members[node.graph][node.id] = node
        self.producers.update((name, node) for name in node.outputs if name)
        for name in node.inputs:
            self.readers[name].add(node.id)
        if not node.is_standard:
            self.calls[node.op][node.id] = node
        if node.attributes:
            self._owners.update(dict.fromkeys(node.bodies.values(), node.graph))

    def _leave(self, node: Node) -> None:
        del self._members[node.graph][node.id]
        self.calls[node.op].pop(node.id, None)
        for name in node.outputs:
            self.producers.pop(name, None)
        for name in node.inputs:
            self.readers[name].discard(node.id)


def _constant_from(node: Node | None) -> Tensor | None:
    return constant_of(node) if node and node.op == "Constant" else None
