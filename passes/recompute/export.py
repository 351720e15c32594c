"""Writes a schedule back as an ordinary model, with a node for every run of a task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.errors import one_line
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.names import Namer
from graphwright.core.operators import RECOMPUTE_MARK
from graphwright.core.order import nested_graphs
from graphwright.passes.recompute.problem import Problem, Schedule


@dataclass(frozen=True)
class Exported:
    model: Model
    originals: Mapping[NodeId, NodeId]
    """For each copy, the node that it repeats."""
    steps: tuple[NodeId, ...]
    """The node for each entry of the schedule."""


def export(editor: Editor, problem: Problem, schedule: Schedule) -> Exported:
    """Each run of copies is a step, together with the later nodes that now read them."""
    model = editor.model()
    writer = _Writer(editor, {task.node for task in problem.tasks})
    steps = tuple(writer.run(model.nodes[problem.tasks[index].node]) for index in schedule)
    writer.commit_copies()
    if writer.order != [node.id for node in editor.model().graph.nodes]:
        editor.commit("reorder", "The nodes are listed in the plan's order.", order=writer.order)
    return Exported(editor.model(), writer.originals, steps)


class _Writer:
    def __init__(self, editor: Editor, tasks: set[NodeId]) -> None:
        model = editor.model()
        self._editor, self._model, self._dag = editor, model, Dag.of(model)
        self._views = {node.output: node for node in model.graph.nodes if node.id not in tasks}
        self._node_names = Namer(node.name for node in model.graph.nodes)
        # For each tensor of the original, its latest version; and the views that show that one.
        self._latest: dict[str, str] = {}
        self._fresh_views: set[str] = set()
        self._written: set[NodeId] = set()
        self._uncommitted: list[Node] = []
        self.order: list[NodeId] = []
        self.originals: dict[NodeId, NodeId] = {}

    def run(self, node: Node) -> NodeId:
        """Write the node, after any view that it reads and that is missing or out of date."""
        path = [node]
        while path:
            reads = self._dag.reads[path[-1].id]
            stale = next(
                (n for n in reads if n in self._views and n not in self._fresh_views), None
            )
            if stale is None:
                self._write(path.pop())
            else:
                path.append(self._views[stale])
        return self.order[-1]

    def commit_copies(self) -> None:
        labels = one_line(", ".join(node.label for node in self._uncommitted), 100)
        why = f"What {labels} made is freed early, and made again for the nodes that read it late."
        self._editor.commit("recompute", why)
        self._uncommitted.clear()

    def _write(self, node: Node) -> None:
        is_repeated = node.id in self._written
        if is_repeated and self._uncommitted and self.order[-1] not in self.originals:
            self.commit_copies()
        written = self._redirected(node)
        if is_repeated:
            written = self._copy_of(written)
            self._latest.update(zip(node.outputs, written.outputs, strict=True))
            self._outdate_views_of(node)
            self._uncommitted.append(node)
        self._written.add(node.id)
        self._fresh_views.update(node.outputs)
        self._editor.put(written, made_from=node.id if is_repeated else None)
        self.order.append(written.id)

    def _redirected(self, node: Node) -> Node:
        """Names are unique in the whole model, so none in a body can shadow one that we change."""
        for body in nested_graphs(node, self._model.graphs):
            for inner in body.nodes:
                self._editor.put(self._with_latest_inputs(inner))
            outputs = tuple(replace(p, name=self._latest.get(p.name, p.name)) for p in body.outputs)
            if outputs != body.outputs:
                self._editor.put_frame(replace(body, outputs=outputs))
        return self._with_latest_inputs(node)

    def _with_latest_inputs(self, node: Node) -> Node:
        inputs = tuple(self._latest.get(name, name) for name in node.inputs)
        return node if inputs == node.inputs else replace(node, inputs=inputs)

    def _copy_of(self, node: Node) -> Node:
        copy = replace(
            node,
            id=self._editor.new_id(),
            name=node.name and self._node_names.fresh(f"{node.name}_again"),
            outputs=tuple(
                name and self._editor.names.fresh(f"{name}_again") for name in node.outputs
            ),
        )
        self.originals[copy.id] = node.id
        return copy.with_metadata(RECOMPUTE_MARK, node.label)

    def _outdate_views_of(self, node: Node) -> None:
        pending = [node.id]
        while pending:
            for reader in self._dag.successors[pending.pop()]:
                name = next(iter(self._dag.writes[reader]), "")
                if name in self._views and name in self._fresh_views:
                    self._fresh_views.remove(name)
                    pending.append(reader)
