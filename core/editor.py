"""The editor: the one way in which a pass changes a model, so that every change is recorded.

    editor = Editor(model)
    editor.remove(old)
    editor.add("Relu", old.outputs, old.inputs[0])
    editor.commit("use-relu", "A maximum with 0 is a Relu.")
    editor.model(), editor.history()

Each commit is one step of the history, and must leave a valid model.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from numpy.typing import ArrayLike

from graphwright.core import dtypes
from graphwright.core.history import Contents, Edit, History, Stored
from graphwright.core.model import MAIN, Graph, GraphId, Model, Node, NodeId
from graphwright.core.names import Namer
from graphwright.core.tensor import Tensor

_HEADER_FIELDS = ("opsets", "ir_version", "spellings", "extras")


@dataclass(eq=False)
class PendingEdit:
    """The changes of a step that is not in the history yet. The fields are those of `Edit`."""

    removed: dict[NodeId, Node] = field(default_factory=dict)
    added: dict[NodeId, Node] = field(default_factory=dict)
    rewired: dict[NodeId, Node] = field(default_factory=dict)
    dropped: dict[str, None] = field(default_factory=dict)
    stored: dict[str, Stored] = field(default_factory=dict)
    frames: dict[GraphId, Graph | None] = field(default_factory=dict)
    header: dict[str, Any] = field(default_factory=dict)
    sources: dict[NodeId, NodeId] = field(default_factory=dict)

    def as_edit(self, rule: str, why: str, order: tuple[NodeId, ...] = ()) -> Edit:
        return Edit(
            rule,
            why,
            tuple(self.removed.values()),
            tuple(self.added.values()),
            tuple(self.rewired.values()),
            tuple(self.dropped),
            self.stored,
            self.frames,
            self.header,
            self.sources,
            order,
        )


class Editor:
    def __init__(self, model: Model) -> None:
        self.original = model
        self.contents = Contents(model)
        self.names = Namer(model.defined_names())
        self.steps: list[Edit] = []
        self._model: Model | None = model
        self._next_id = model.next_id
        self._constants: dict[bytes, str] = {}
        self._change = PendingEdit()

    def model(self) -> Model:
        """The model after the last step."""
        if self._model is None:
            self._model = self.contents.model()
        return self._model

    def history(self) -> History:
        return History(self.original, tuple(self.steps))

    # Whole steps

    def apply(self, step: Edit) -> None:
        self.steps.append(step)
        self.contents.apply(step)
        self.names.taken.update(step.defined_names())
        self._model = None

    def extend(self, history: History) -> None:
        """Take over the steps that another pass made from `model()`."""
        for step in history.steps:
            self.apply(step)

    def become(self, model: Model, rule: str, why: str) -> None:
        """Record, as one step, how a model that was built another way differs from this one.

        A node that has the same id in both is the same node.
        """
        before, weights = self.model(), self.contents.initializers
        self.remove(*(node for node in before.nodes.values() if node.id not in model.nodes))
        for node in model.nodes.values():
            self.put(node)
        kept = {name for graph in model.graphs.values() for name in graph.initializers}
        self.drop(*(name for name in weights if name not in kept))
        self._change.frames.update(dict.fromkeys(before.graphs.keys() - model.graphs.keys()))
        for graph in model.graphs.values():
            for name, tensor in graph.initializers.items():
                self.store(name, tensor, graph.id)
            old = before.graphs.get(graph.id)
            if old is None or vars(old.frame) != vars(graph.frame):
                self.put_frame(graph)
        header = {name: getattr(model, name) for name in _HEADER_FIELDS}
        self.set_header(**{n: value for n, value in header.items() if value != getattr(before, n)})
        is_reordered = list(model.nodes) != [node for node in before.nodes if node in model.nodes]
        self.commit(rule, why, order=model.nodes if is_reordered else ())

    # The parts of a step

    def new_id(self) -> int:
        """An id that no node or graph of this lineage has had."""
        self._next_id = max(self._next_id, self.contents.next_id) + 1
        return self._next_id - 1

    def add(self, op: str, outputs: str | tuple[str, ...], *inputs: str, **attributes: Any) -> str:
        """Add a node to the main graph, and return the name of its first output.

        One name is a wish, which is numbered if it is taken. A tuple is used as it is, for a node
        that takes over the outputs of one that is removed.
        """
        names = (self.names.fresh(outputs),) if isinstance(outputs, str) else outputs
        self.put(Node(self.new_id(), op, inputs, names, attributes))
        return names[0]

    def put(self, node: Node, *, made_from: NodeId | None = None) -> None:
        """Add a node, or replace the one that has its id."""
        old = self.contents.nodes.get(node.id)
        if old is None:
            self._change.added[node.id] = node
        elif not _is_same(old, node):
            self._change.rewired[node.id] = node
        if made_from is not None:
            self._change.sources[node.id] = made_from

    def remove(self, *nodes: Node) -> None:
        self._change.removed.update((node.id, self.contents.nodes[node.id]) for node in nodes)

    def constant(self, wanted_name: str, values: ArrayLike, dtype: int = dtypes.INT64) -> str:
        """The name of an initializer with these values. Asking twice gives the same one."""
        tensor = Tensor.of(values, dtype)
        name = self._constants.get(tensor.digest, "")
        if name not in self.contents.initializers and name not in self._change.stored:
            name = self._constants[tensor.digest] = self.names.fresh(wanted_name)
            self.store(name, tensor)
        return name

    def store(self, name: str, tensor: Tensor, graph: GraphId = MAIN) -> None:
        if self.contents.initializers.get(name) != (graph, tensor):
            self._change.stored[name] = Stored(graph, tensor)

    def drop(self, *initializers: str) -> None:
        self._change.dropped.update(dict.fromkeys(initializers))

    def frame(self, graph: GraphId = MAIN) -> Graph:
        """A graph's interface and declarations, as they now stand."""
        return self._change.frames.get(graph) or self.contents.frames[graph]

    def put_frame(self, graph: Graph) -> None:
        """Add a graph, or replace all of one but its nodes and initializers."""
        self._change.frames[graph.id] = graph.frame

    def set_interface(self, **changes: Any) -> None:
        """Change fields of the main graph, such as `inputs` and `outputs`."""
        self.put_frame(replace(self.frame(), **changes))

    def set_header(self, **changes: Any) -> None:
        """Change fields of the model, such as `opsets`."""
        self._change.header.update(changes)

    def commit(self, rule: str, why: str, *, order: Iterable[NodeId] = ()) -> None:
        """End the step, unless it has changed nothing. `order` lists nodes in a new order."""
        change, self._change = self._change, PendingEdit()
        order = tuple(order)
        if order or any(vars(change).values()):
            self.apply(change.as_edit(rule, why, order))


def _is_same(first: Node, second: Node) -> bool:
    return first is second or all(
        getattr(first, part.name) == getattr(second, part.name) for part in fields(Node)
    )
