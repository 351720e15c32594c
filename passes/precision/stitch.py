"""Joins pieces, each the low-precision form of one node, into a model.

A piece reads and writes the same float tensors as the node that it replaces, so any choice of
pieces is a valid model. Where two meet, one widens a tensor and the next narrows it again.
Stitching removes that round trip. No weight is touched, so a candidate costs milliseconds.

A piece's nodes lie in the graph of the node that they replace, which may be a body. Its weights lie
in the main graph, where every body can read them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from graphwright.core.dtypes import FLOAT, FLOAT16
from graphwright.core.editor import Editor
from graphwright.core.model import MAIN, GraphId, Model, Node, NodeId
from graphwright.core.names import Namer
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import nested_graphs, reads, running_order
from graphwright.core.tensor import Tensor

_REQUANTIZED_AT_LOAD = frozenset({"Conv", "ConvTranspose", "Gemm"})


@dataclass(frozen=True, eq=False)
class LoweredUnit:
    replaces: tuple[NodeId, ...]
    nodes: tuple[Node, ...]
    weights: Mapping[str, Tensor]

    @classmethod
    def joined(cls, pieces: Sequence["LoweredUnit"]) -> "LoweredUnit":
        """One piece for nodes that are only lowered together, as the readers of a weight are."""
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            tuple(node for piece in pieces for node in piece.replaces),
            tuple({node.id: node for piece in pieces for node in piece.nodes}.values()),
            {name: tensor for piece in pieces for name, tensor in piece.weights.items()},
        )


class Stitcher:
    """Gives the parts of pieces their names and ids, so that pieces share what they both need."""

    def __init__(self, model: Model, *, may_guard: bool = True) -> None:
        self.model = model
        self._may_guard = may_guard
        self.next_id = model.next_id
        self._original_names = frozenset(model.defined_names())
        self._names = Namer(self._original_names)
        self._weights: dict[bytes, tuple[str, Tensor]] = {}
        self._nodes: dict[object, Node] = {}
        self._guards: dict[tuple[GraphId, str], Node] = {}

    def adopt(
        self, unit: tuple[Node, ...], nodes: Iterable[Node], weights: Mapping[str, Tensor]
    ) -> LoweredUnit:
        """Make a piece of draft nodes. One that has the id of the unit's first node keeps it."""
        head, results = unit[0], {name for name in unit[-1].outputs if name}
        renamed: dict[str, str] = {}
        own_weights = {}
        for name, tensor in weights.items():
            if tensor.digest not in self._weights:
                self._weights[tensor.digest] = self._names.fresh(name), tensor
            renamed[name], shared = self._weights[tensor.digest]
            own_weights[renamed[name]] = shared
        adopted = []
        for draft in nodes:
            inputs = tuple(renamed.get(name, name) for name in draft.inputs)
            is_head = draft.id == head.id
            node = self._node(replace(draft, inputs=inputs, graph=head.graph), results, is_head)
            renamed.update(zip(draft.outputs, node.outputs, strict=True))
            adopted.append(node)
        return LoweredUnit(tuple(node.id for node in unit), tuple(adopted), own_weights)

    def _node(self, draft: Node, results: set[str], is_head: bool) -> Node:
        is_shareable = not is_head and results.isdisjoint(draft.outputs)
        key = (draft.graph, draft.op, draft.inputs, tuple(draft.attributes.items()))
        if is_shareable and key in self._nodes:
            return self._nodes[key]
        outputs = tuple(n if n in results or not n else self._names.fresh(n) for n in draft.outputs)
        node = replace(draft, outputs=outputs)
        if not is_head:
            node = replace(node, id=self._fresh_id(), name="")
        if is_shareable:
            self._nodes[key] = node
        return node

    def _fresh_id(self) -> NodeId:
        self.next_id += 1
        return self.next_id - 1

    def place(self, pieces: Iterable[LoweredUnit]) -> Model:
        """The model with the pieces in it, round trips and all."""
        graphs = dict(self.model.graphs)
        weights = dict(self.model.graph.initializers)
        replacing: dict[NodeId, LoweredUnit] = {}
        for piece in pieces:
            replacing.update(dict.fromkeys(piece.replaces, piece))
            weights.update(piece.weights)
        for graph in self.model.graphs.values():
            nodes: dict[NodeId, Node] = {}
            for node in graph.nodes:
                parts = replacing[node.id].nodes if node.id in replacing else (node,)
                nodes.update({part.id: part for part in parts if part.graph == graph.id})
            # The nodes of a joined piece come all at once, some of them too early.
            graphs[graph.id] = graph.with_nodes(running_order(nodes.values(), self.model.graphs))
        graphs[MAIN] = replace(graphs[MAIN], initializers=weights)
        return self.model.changed(graphs=graphs, next_id=self.next_id)

    def stitch(self, pieces: Iterable[LoweredUnit]) -> Model:
        placed = self.place(pieces)
        graphs = {}
        for graph in placed.graphs.values():
            nodes = self._without_round_trips(graph.nodes)
            if self._may_guard:
                nodes = self._guarded(nodes)
            graphs[graph.id] = graph.with_nodes(tuple(nodes))
        return pruned(placed.changed(graphs=graphs, next_id=self.next_id))

    def _without_round_trips(self, nodes: Iterable[Node]) -> list[Node]:
        widened_by: dict[str, Node] = {}
        alias: dict[str, str] = {}
        kept = []
        for node in nodes:
            if not alias.keys().isdisjoint(node.inputs):
                node = replace(node, inputs=tuple(alias.get(name, name) for name in node.inputs))
            widening = widened_by.get(node.input(0))
            is_ours = node.id >= self.model.next_id
            is_inner = is_ours and node.output not in self._original_names
            if widening and is_inner and _undoes(node, widening):
                alias[node.output] = widening.inputs[0]
                continue
            if widening and node.op in SHAPE_READERS:
                node = replace(node, inputs=widening.inputs[:1])
            if is_ours and node.op in ("DequantizeLinear", "Cast"):
                widened_by[node.output] = node
            kept.append(node)
        return kept

    def _guarded(self, nodes: list[Node]) -> list[Node]:
        """Keep precise what was meant to stay so.

        ONNX Runtime takes a float layer between a DequantizeLinear and a QuantizeLinear for one
        whose weights somebody forgot, and quantizes them as it loads the model. A Sum of one
        input, which changes nothing, breaks that pattern.
        """
        dequantized = {node.output for node in nodes if node.op == "DequantizeLinear"}
        guarded: dict[NodeId, Node] = {}
        for node in nodes:
            is_float_layer = node.op in _REQUANTIZED_AT_LOAD and node.input(1) not in dequantized
            if is_float_layer and node.inputs[0] in dequantized:
                guard = self._guard(node.graph, node.inputs[0])
                guarded[guard.id] = guard
                node = replace(node, inputs=(guard.output, *node.inputs[1:]))
            guarded[node.id] = node
        return list(guarded.values())

    def _guard(self, graph: GraphId, name: str) -> Node:
        if (graph, name) not in self._guards:
            outputs = (self._names.fresh(f"{name}_float"),)
            self._guards[graph, name] = Node(self._fresh_id(), "Sum", (name,), outputs, graph=graph)
        return self._guards[graph, name]


def record_stitching(editor: Editor, pieces: Iterable[LoweredUnit], stitched: Model) -> None:
    """Record how a candidate that the search built comes about: a step for each piece."""
    for piece in pieces:
        old = [editor.contents.nodes[node] for node in piece.replaces]
        staying = {node.id for node in piece.nodes}
        editor.remove(*(node for node in old if node.id not in staying))
        for node in piece.nodes:
            if node.id in piece.replaces or node.id not in editor.contents.nodes:
                editor.put(node, made_from=node.id if node.id in piece.replaces else old[0].id)
        for name, tensor in piece.weights.items():
            editor.store(name, tensor)
        ops = ", ".join(dict.fromkeys(node.op for node in piece.nodes))
        editor.commit("lower-precision", f"{old[0].label} takes a narrower form, of {ops}.")
    why = "Where a value is widened only to be narrowed again, both go; so do unread weights."
    editor.become(stitched, "remove-round-trips", why)


def _undoes(narrowing: Node, widening: Node) -> bool:
    """In a float16 model the Casts are the other way round, since its pieces compute in float."""
    if widening.op == "Cast":
        types = {widening.attributes["to"], narrowing.attributes.get("to")}
        return narrowing.op == "Cast" and types == {FLOAT, FLOAT16}
    # Equal scales and zero points have equal names.
    return narrowing.op == "QuantizeLinear" and narrowing.inputs[1:] == widening.inputs[1:]


def pruned(model: Model) -> Model:
    """Without the nodes and the weights that nothing reads any more, in bodies too."""
    graphs = dict(model.graphs)
    bodies = [body for node in model.graph.nodes for body in nested_graphs(node, graphs)]
    for graph in reversed([model.graph, *bodies]):
        needed = {port.name for port in (*graph.outputs, *graph.inputs)}
        kept = []
        for node in reversed(graph.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(reads(node, graphs))
                kept.append(node)
        graphs[graph.id] = graph.with_nodes(
            tuple(reversed(kept)),
            initializers={n: tensor for n, tensor in graph.initializers.items() if n in needed},
            value_info={n: port for n, port in graph.value_info.items() if n in needed},
        )
    staying = {inner.id for node in graphs[MAIN].nodes for inner in nested_graphs(node, graphs)}
    unused = {body.id for body in bodies} - staying
    return model.changed(graphs={key: graph for key, graph in graphs.items() if key not in unused})
