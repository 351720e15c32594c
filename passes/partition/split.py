"""Cuts a model into a chain of models: one for each group, and the CPU's work between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphwright.analysis.partition.layout import Layout
from graphwright.analysis.partition.order import turns_of
from graphwright.analysis.partition.traffic import Boundary, runnable_boundaries
from graphwright.core.errors import InputError
from graphwright.core.model import Model, NodeId, Port
from graphwright.core.run.inputs import Inputs
from graphwright.passes.extract import graphs_used_by
from graphwright.passes.partition.ports import declare_tensors


@dataclass(frozen=True)
class Piece:
    group: int | None
    """None for the nodes that are in no group."""
    model: Model


def split_model(model: Model, layout: Layout, inputs: Inputs = ()) -> list[Piece]:
    """The pieces in running order. Each takes along the weights that it reads.

    The model runs, on `inputs` too, if nothing else tells the type or rank of a tensor at a cut.
    """
    turns = list(turns_of(layout)) or [(None, ())]
    computing = [nodes for _, nodes in turns if nodes]
    boundaries = runnable_boundaries(layout.dag, computing) or [Boundary((), ())]
    boundaries[-1] = _with_loose_ends(model, layout, boundaries[-1])
    cutter = _Cutter(model, _ports_at_cuts(model, layout, boundaries, inputs))
    return [
        Piece(group, cutter.cut(nodes, boundary))
        for (group, nodes), boundary in zip(turns, boundaries, strict=True)
    ]


def _with_loose_ends(model: Model, layout: Layout, last: Boundary) -> Boundary:
    """Inputs that nothing reads, and outputs that nothing computes, belong to the last piece."""
    dag = layout.dag
    unread = [port.name for port in model.graph.inputs if port.name not in dag.readers]
    given = [name for name in dag.outputs if name not in dag.producer]
    return Boundary(_distinct(*last.inputs, *unread, *given), _distinct(*last.outputs, *given))


def _ports_at_cuts(
    model: Model, layout: Layout, boundaries: Sequence[Boundary], inputs: Inputs
) -> dict[str, Port]:
    """An output that a later piece reads is declared anew: a stale size would refuse its value."""
    read = {name for boundary in boundaries for name in boundary.inputs}
    ports = {port.name: port for port in model.graph.outputs}
    made = (name for boundary in boundaries for name in boundary.outputs)
    cut = [n for n in made if n in layout.dag.producer and (n in read or n not in ports)]
    ports |= declare_tensors(model, cut, inputs)
    if untyped := [name for name in cut if name not in ports]:
        raise InputError(
            f"cannot cut the model at {untyped[0]!r}, whose type is unknown; "
            "declare it in value_info"
        )
    return ports | {port.name: port for port in model.graph.inputs}


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


class _Cutter:
    def __init__(self, model: Model, ports: Mapping[str, Port]) -> None:
        graph = model.graph
        # Pieces are joined by name, so each must spell the main graph's tensors alike.
        in_main = set(graph.defined_names())
        spellings = {name: old for name, old in model.spellings.items() if name not in in_main}
        self._model = model.changed(spellings=spellings)
        self._constant_nodes = {node.output: node for node in graph.nodes if node.op == "Constant"}
        stored = {*self._constant_nodes, *graph.initializers, *graph.sparse_initializers}
        self._weights = stored.difference(port.name for port in graph.inputs)
        self._ports = ports

    def cut(self, nodes: Sequence[NodeId], boundary: Boundary) -> Model:
        model, graph, read = self._model, self._model.graph, boundary.inputs
        constants = [self._constant_nodes[name] for name in read if name in self._constant_nodes]
        members = [model.nodes[node] for node in nodes]
        inner = (name for node in members for name in node.outputs if name in graph.value_info)
        leaving, sparse = set(boundary.outputs), graph.sparse_initializers
        part = graph.with_nodes(
            (*constants, *members),
            inputs=tuple(self._ports[name] for name in read if name not in self._weights),
            outputs=tuple(self._ports[name] for name in boundary.outputs),
            initializers={n: graph.initializers[n] for n in read if n in graph.initializers},
            sparse_initializers={name: sparse[name] for name in read if name in sparse},
            value_info={name: graph.value_info[name] for name in inner if name not in leaving},
            ir3_inputs=(),
        )
        return model.changed(graphs=graphs_used_by(part, model))
