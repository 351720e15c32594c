"""Cuts the part between some tensors out of a model, as a model of its own."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from graphwright.core.dag import Dag, reachable
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Node, NodeId, Port
from graphwright.core.names import Namer
from graphwright.core.order import graphs_used_by


def nodes_between(model: Model, starts: Sequence[str], ends: Sequence[str]) -> set[NodeId]:
    """What it takes to compute `ends`, given `starts`, the model's inputs and its weights."""
    require_main_tensors(model, *starts, *ends)
    if not ends:
        raise InputError("name at least one tensor at which the part ends")
    if both := [name for name in ends if name in starts]:
        raise InputError(f"the part cannot both start and end at {both[0]!r}")
    dag, given = Dag.of(model), set(starts)
    computed = {name: node for name, node in dag.producer.items() if name not in given}
    needed = {*ends, *reachable(ends, lambda n: dag.reads[computed[n]] if n in computed else ())}
    nodes = {computed[name] for name in needed if name in computed}
    if idle := [name for name in starts if name not in needed]:
        raise InputError(
            f"nothing up to {ends[0]!r} reads {idle[0]!r}: it lies downstream, on another branch, "
            "or wholly behind another start"
        )
    if not nodes:
        raise InputError(f"no node computes {ends[0]!r}: it is an input or a weight")
    return nodes


def require_main_tensors(model: Model, *names: str) -> None:
    known = set(model.graph.defined_names())
    for name in names:
        if name not in known:
            if name in model.defined_names():
                raise InputError(f"{name!r} lies in a body or function, and not in the main graph")
            if node := next((n for n in model.graph.nodes if n.name == name and n.outputs), None):
                raise InputError(f"{name!r} is a node; name a tensor, such as its {node.output!r}")
            raise unknown_name("tensor", name, known)


def boundary_of(model: Model, selection: Collection[NodeId]) -> tuple[list[str], list[str]]:
    """The starts and ends of a selection. Constants that it reads come along, so are no starts."""
    dag = Dag.of(model)
    chosen = {node for node in selection if node in dag.position}
    if not chosen or len(chosen) < len(set(selection)):
        raise InputError("select nodes of the main graph; a body comes along with its owner")
    starts: dict[str, None] = {}
    ends: list[str] = []
    outputs = set(dag.outputs)
    for node in sorted(chosen, key=dag.position.__getitem__):
        outside = (name for name in dag.reads[node] if dag.producer.get(name) not in chosen)
        starts |= dict.fromkeys(name for name in outside if name in dag.variable)
        leaving = [
            name
            for name in dag.writes[node]
            if name in outputs or not chosen.issuperset(dag.readers.get(name, ()))
        ]
        ends += leaving or (() if dag.successors[node] else dag.writes[node])
    return list(starts), ends


def cut_out(
    model: Model, starts: Sequence[str], ends: Sequence[str], port_of: Callable[[str], Port]
) -> Model:
    """`port_of` declares a tensor that joins the interface. Inputs that are still needed stay."""
    dag, graph = Dag.of(model), model.graph
    kept = nodes_between(model, starts, ends)
    read = {*ends, *(name for node in kept for name in dag.reads[node])}.difference(starts)
    namer = Namer(model.defined_names())
    nodes = tuple(_without(node, starts, namer) for node in graph.nodes if node.id in kept)
    inner = {name for node in nodes for name in node.outputs}.difference(ends)
    declared = {port.name: port for port in (*graph.outputs, *graph.inputs)}

    def ports(names: Sequence[str]) -> tuple[Port, ...]:
        return tuple(declared.get(name) or port_of(name) for name in names)

    part = graph.with_nodes(
        nodes,
        inputs=(*ports(starts), *(port for port in graph.inputs if port.name in read)),
        outputs=ports(ends),
        initializers={n: t for n, t in graph.initializers.items() if n in read},
        sparse_initializers={n: t for n, t in graph.sparse_initializers.items() if n in read},
        value_info={n: port for n, port in graph.value_info.items() if n in inner},
        ir3_inputs=tuple(port for port in graph.ir3_inputs if port.name in read),
    )
    return model.changed(graphs=graphs_used_by(part, model))


def _without(node: Node, starts: Sequence[str], namer: Namer) -> Node:
    """A node that is needed for one output must not also write another that is now an input."""
    if not any(name in starts for name in node.outputs):
        return node
    outputs = (namer.fresh(f"{name}_unused") if name in starts else name for name in node.outputs)
    return replace(node, outputs=tuple(outputs))
