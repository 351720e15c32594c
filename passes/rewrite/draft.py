"""A change in the making. It looks at the editor and leaves it untouched."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from graphwright.core.editor import PendingEdit
from graphwright.core.history import Stored
from graphwright.core.model import Graph, GraphId, Node
from graphwright.core.shapes.fact import Fact, best_of, contradict
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Decline, Unlock


class Draft(PendingEdit):
    def __init__(self, editor: IndexedEditor) -> None:
        super().__init__()
        self.editor = editor
        self.renamed: dict[str, str] = {}
        """Readers of the first name now read the second."""
        self.facts: dict[str, Fact] = {}
        """Of the tensors that the draft defines."""
        self._use_change: Counter[str] = Counter()
        self._fresh: list[tuple[str, str]] = []
        self._next_id = editor.contents.next_id

    def fresh(self, wanted: str) -> str:
        name = self.editor.namer.fresh(wanted)
        self._fresh.append((name, wanted))
        return name

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def abandon(self) -> None:
        """A rejected rewrite leaves no trace, not even in later names."""
        for name, wanted in reversed(self._fresh):
            self.editor.namer.release(name, wanted)
            self.editor.facts.pop(name, None)

    def fact(self, name: str) -> Fact:
        return self.editor.fact(name)

    def is_visible(self, name: str, graph: GraphId) -> bool:
        return self.editor.is_visible(name, graph)

    def constant(self, tensor: Tensor, graph: GraphId, wanted: str) -> str:
        """The name of an initializer with this value, which is new only if there is none."""
        if existing := self.editor.equal_constant(tensor, graph):
            return existing
        name = self.fresh(wanted)
        self.store(name, tensor, graph)
        return name

    def store(self, name: str, tensor: Tensor, graph: GraphId) -> None:
        statistics = self.editor.protection.statistics
        if statistics and tensor.fingerprint in statistics and not self._was_stored(name):
            raise Decline("the new constant would equal statistics that training updates in place")
        self.stored[name] = Stored(graph, tensor)
        self.learn(name, Fact.of(tensor))

    def _was_stored(self, name: str) -> bool:
        producer = self.editor.producers.get(name)
        return producer.op == "Constant" if producer else name in self.editor.contents.initializers

    def learn(self, name: str, fact: Fact) -> None:
        """A name that exists already must keep its type and shape."""
        if name not in self.editor.facts:
            self.editor.facts[name] = self.facts[name] = fact
            return
        self.require_fits(name, fact)
        self.facts[name] = fact if fact.constant else best_of(self.fact(name), fact)

    def require_fits(self, name: str, fact: Fact) -> None:
        if contradict(self.fact(name), fact):
            was = self.fact(name).describe()
            raise Decline(f"it would turn {name} from {was} into {fact.describe()}")

    def add(self, node: Node, *, infer: bool = True) -> None:
        self.added[node.id] = node
        self._count(node.inputs, 1)
        for name, fact in self.editor.inference.infer(node) if infer else ():
            self.learn(name, fact)

    def open_graph(self, frame: Graph) -> None:
        self.frames[frame.id] = frame
        self._count((port.name for port in frame.outputs), 1)

    def remove(self, node: Node) -> None:
        """The node goes, with its bodies."""
        if node.id in self.removed:
            return
        self._remove_alone(node)
        for graph in self.editor.nested_graphs(node):
            self.remove_graph(graph)

    def remove_graph(self, graph: GraphId) -> None:
        self.frames[graph] = None
        self.dropped.update(dict.fromkeys(self.editor.constants_of(graph)))
        self._count((port.name for port in self.editor.contents.frames[graph].outputs), -1)
        for inner in self.editor.members[graph].values():
            if inner.id not in self.removed:
                self._remove_alone(inner)

    def _remove_alone(self, node: Node) -> None:
        self.removed[node.id] = self.editor.nodes[node.id]
        self._count(self.rewired.pop(node.id, self.editor.nodes[node.id]).inputs, -1)

    def rename(self, renames: Mapping[str, str], *, also_producers: Iterable[str] = ()) -> None:
        """Point the readers of each name at another."""
        editor = self.editor
        self.renamed.update(renames)
        touched = {n.id: n for name in renames for n in editor.readers(name).values()}
        moved = {name: renames[name] for name in also_producers}
        touched.update((editor.producers[name].id, editor.producers[name]) for name in moved)
        for node in (*touched.values(), *self.added.values()):
            if node.id in self.removed:
                continue
            inputs = tuple(renames.get(name, name) for name in node.inputs)
            outputs = tuple(moved.get(name, name) for name in node.outputs)
            self._count(node.inputs, -1)
            self._count(inputs, 1)
            changed = self.added if node.id in self.added else self.rewired
            changed[node.id] = replace(node, inputs=inputs, outputs=outputs)

    def _count(self, names: Iterable[str], change: int) -> None:
        for name in dict.fromkeys(names):
            self._use_change[name] += change

    def uses(self, name: str) -> int:
        """Readers and graph outputs, once the draft is applied."""
        editor = self.editor
        return len(editor.readers(name)) + editor.exports[name] + self._use_change[name]

    def sweep(self, names: Iterable[str] = ()) -> None:
        """Remove what has lost its last reader."""
        editor = self.editor
        pending = [*names, *(name for name, change in self._use_change.items() if change < 0)]
        while pending:
            name = pending.pop()
            if not name or name in self.facts or self.uses(name) > 0:
                continue
            node = editor.producers.get(name)
            if node and node.id in self.removed:
                continue
            self._require_unprotected(name)
            if node is None:
                if name in editor.contents.initializers and name not in editor.given:
                    self.dropped[name] = None
            elif self._is_idle(self.rewired.get(node.id, node)):
                self.remove(node)
                reads = (read for each in editor.with_nested(node) for read in each.inputs)
                pending.extend(self.renamed.get(read, read) for read in reads)

    def _is_idle(self, node: Node) -> bool:
        """An unknown operator may do more than give its outputs, so it stays."""
        used = any(
            self.uses(name) > 0 or name in self.editor.protection.named
            for name in node.outputs
            if name
        )
        return self.editor.is_known(node) and not used

    def _require_unprotected(self, name: str) -> None:
        protection = self.editor.protection
        if name in protection.boundary:
            reason = f"it would bypass the boundary {name}, so it was rolled back"
            raise Decline(reason, Unlock("boundary", name))
        if name in protection.kept:
            raise Decline(f"it would bypass {name}, which is kept", Unlock("keep", name))
        if name in protection.variables:
            raise Decline(f"training or the model's own notes rely on {name}")
