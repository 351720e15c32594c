"""Writes a schedule back as an ordinary model, with a node for every run of a task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from graphwright.core.dag import Dag
from graphwright.core.model import MAIN, Model, Node, NodeId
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


def export(model: Model, problem: Problem, schedule: Schedule) -> Exported:
    writer = _Writer(model, {task.node for task in problem.tasks})
    steps = tuple(writer.run(model.nodes[problem.tasks[index].node]) for index in schedule)
    graphs = {**writer.graphs, MAIN: model.graph.with_nodes(tuple(writer.nodes))}
    return Exported(model.changed(graphs=graphs, next_id=writer.next_id), writer.originals, steps)


class _Writer:
    def __init__(self, model: Model, tasks: set[NodeId]) -> None:
        self._model, self._dag = model, Dag.of(model)
        self._views = {node.output: node for node in model.graph.nodes if node.id not in tasks}
        self._tensor_names = Namer(
            n for graph in model.graphs.values() for n in graph.defined_names()
        )
        self._node_names = Namer(node.name for node in model.graph.nodes)
        # For each tensor of the original, its latest version; and the views that show that one.
        self._latest: dict[str, str] = {}
        self._fresh_views: set[str] = set()
        self._written: set[NodeId] = set()
        self.nodes: list[Node] = []
        self.graphs = dict(model.graphs)
        self.originals: dict[NodeId, NodeId] = {}
        self.next_id = model.next_id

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
        return self.nodes[-1].id

    def _write(self, node: Node) -> None:
        written = self._redirected(node)
        if node.id in self._written:
            written = self._copy_of(written)
            self._latest.update(zip(node.outputs, written.outputs, strict=True))
            self._outdate_views_of(node)
        self._written.add(node.id)
        self._fresh_views.update(node.outputs)
        self.nodes.append(written)

    def _redirected(self, node: Node) -> Node:
        """Names are unique in the whole model, so none in a body can shadow one that we change."""
        for body in nested_graphs(node, self._model.graphs):
            self.graphs[body.id] = replace(
                body,
                nodes=tuple(map(self._with_latest_inputs, body.nodes)),
                outputs=tuple(
                    replace(p, name=self._latest.get(p.name, p.name)) for p in body.outputs
                ),
            )
        return self._with_latest_inputs(node)

    def _with_latest_inputs(self, node: Node) -> Node:
        inputs = tuple(self._latest.get(name, name) for name in node.inputs)
        return node if inputs == node.inputs else replace(node, inputs=inputs)

    def _copy_of(self, node: Node) -> Node:
        self.originals[self.next_id] = node.id
        copy = replace(
            node,
            id=self.next_id,
            name=node.name and self._node_names.fresh(f"{node.name}_again"),
            outputs=tuple(
                name and self._tensor_names.fresh(f"{name}_again") for name in node.outputs
            ),
        )
        self.next_id += 1
        return copy.with_metadata(RECOMPUTE_MARK, node.label)

    def _outdate_views_of(self, node: Node) -> None:
        pending = [node.id]
        while pending:
            for reader in self._dag.successors[pending.pop()]:
                name = next(iter(self._dag.writes[reader]), "")
                if name in self._views and name in self._fresh_views:
                    self._fresh_views.remove(name)
                    pending.append(reader)
