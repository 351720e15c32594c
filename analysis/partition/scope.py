"""What is partitioned: the nodes that compute, one graph at a time."""

from collections.abc import Callable
from dataclasses import replace

from graphwright.core.dag import Dag
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.names import shortened

Group = tuple[NodeId, ...]
"""In running order."""
Label = Callable[[NodeId], str]
"""What to call a node in a sentence."""

_LONGEST_NAME = 40


def computing_dag(model: Model, graph: GraphId = MAIN) -> Dag:
    """A Constant node is a weight: it belongs to no group, and does not connect its readers."""
    dag = Dag.of(model, graph)
    if model.is_plain:
        return dag
    order = tuple(node.id for node in model.graphs[graph].nodes if node.op != "Constant")
    return replace(
        dag,
        order=order,
        reads={node: dag.reads[node] for node in order},
        writes={node: dag.writes[node] for node in order},
    )


def graphs_within(model: Model, enter: Callable[[NodeId], bool]) -> list[GraphId]:
    """The main graph, and at any depth the bodies of the nodes to `enter`."""
    graphs = [MAIN]
    owners = {owner.id for owner in model.owners.values()}
    for graph in graphs:  # The list grows as we go.
        for node in model.graphs[graph].nodes:
            if node.id in owners and enter(node.id):
                graphs += node.bodies.values()
    return graphs


def labels_of(model: Model) -> Label:
    def label(node_id: NodeId) -> str:
        node = model.nodes[node_id]
        return f"{node.op_type} {shortened(node.label, _LONGEST_NAME)!r}"

    return label
