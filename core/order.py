"""What a node really reads, and a running order that follows from it."""

from collections.abc import Iterable, Mapping, Sequence

from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Graph, GraphId, Model, Node, NodeId


def nested_graphs(node: Node, graphs: Mapping[GraphId, Graph]) -> list[Graph]:
    """The node's bodies at every depth, outer ones first."""
    found = [graphs[body] for body in node.bodies.values()]
    for graph in found:  # The list grows as we go.
        found.extend(graphs[body] for inner in graph.nodes for body in inner.bodies.values())
    return found


def graphs_used_by(main: Graph, model: Model) -> dict[GraphId, Graph]:
    """`main`, with the bodies and functions of `model` that it needs."""
    used, pending = {MAIN: main}, [main]
    while pending:
        for graph_id in model.graphs_run_by(pending.pop()):
            if graph_id not in used:
                used[graph_id] = model.graphs[graph_id]
                pending.append(used[graph_id])
    return dict(sorted(used.items()))


def captures(node: Node, graphs: Mapping[GraphId, Graph]) -> tuple[str, ...]:
    """Outer tensors that the node's bodies read without the node listing them."""
    bodies = nested_graphs(node, graphs)
    local = {name for body in bodies for name in body.defined_names()}
    read = [name for body in bodies for inner in body.nodes for name in inner.inputs]
    read += [port.name for body in bodies for port in body.outputs]
    return tuple(name for name in dict.fromkeys(read) if name and name not in local)


def reads(node: Node, graphs: Mapping[GraphId, Graph]) -> tuple[str, ...]:
    """The distinct tensors that must exist before the node runs."""
    names = node.inputs + captures(node, graphs) if node.attributes and node.bodies else node.inputs
    distinct = dict.fromkeys(names)
    distinct.pop("", None)
    return tuple(distinct)


def _already_runs(nodes: Sequence[Node], graphs: Mapping[GraphId, Graph]) -> bool:
    to_come = {name for node in nodes for name in node.outputs if name}
    for node in nodes:
        if not to_come.isdisjoint(reads(node, graphs) if node.bodies else node.inputs):
            return False
        to_come.difference_update(node.outputs)
    return True


def running_order(nodes: Iterable[Node], graphs: Mapping[GraphId, Graph]) -> tuple[Node, ...]:
    """Sort producers before readers. An order that already runs is left as it is."""
    listed = tuple(nodes)
    if _already_runs(listed, graphs):
        return listed
    producer = {name: node for node in listed for name in node.outputs if name}
    placed: dict[NodeId, Node] = {}
    waiting: set[NodeId] = set()
    for start in listed:
        if start.id in placed:
            continue
        path = [(start, iter(reads(start, graphs)))]
        waiting.add(start.id)
        while path:
            node, unseen = path[-1]
            for name in unseen:
                above = producer.get(name)
                if above is None or above.id in placed:
                    continue
                if above.id in waiting:
                    raise InputError(f"the graph has a cycle through the tensor {name!r}")
                waiting.add(above.id)
                path.append((above, iter(reads(above, graphs))))
                break
            else:
                placed[node.id] = node
                path.pop()
    return tuple(placed.values())
