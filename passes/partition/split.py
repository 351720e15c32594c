"""Cuts a model into a chain of models: one for each group, and the CPU's work between them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from graphwright.analysis.partition.assumed import folded_tensors
from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.order import turns_of
from graphwright.analysis.partition.summary import DeviceSummary
from graphwright.analysis.partition.traffic import Boundary, runnable_boundaries
from graphwright.core.errors import InputError
from graphwright.core.model import Model, NodeId, Port
from graphwright.core.order import graphs_used_by
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import Inference
from graphwright.core.shapes.proved import proved_shapes
from graphwright.core.tensor import Tensor
from graphwright.passes.partition.constants import evaluate
from graphwright.passes.partition.flattening import carriers_for, with_carriers
from graphwright.passes.partition.ports import declare_tensors, port_of
from graphwright.runtime.inputs.supplied import Inputs


@dataclass(frozen=True)
class Piece:
    group: int | None
    """None for the nodes that are in no group."""
    model: Model


def split_model(
    model: Model, layout: Partitioning, inputs: Inputs = (), device: DeviceSummary | None = None
) -> list[Piece]:
    """The pieces in running order. Each takes along the weights that it reads.

    For a `device` with limits, the sizes that the partition assumed are fixed, and what it counted
    as constant is stored in each region that reads it.
    The model runs, on `inputs` too, if nothing else tells the type or rank of a tensor at a cut.
    """
    turns = list(turns_of(layout)) or [(None, ())]
    computing = [nodes for _, nodes in turns if nodes]
    boundaries = runnable_boundaries(layout.dag, computing) or [Boundary((), ())]
    boundaries[-1] = _with_loose_ends(model, layout, boundaries[-1])
    constants: dict[str, Tensor] = {}
    facts: Mapping[str, Fact]
    if device and device.target.needs_shapes:
        facts = Inference(device.assumed, believe_declared=True).facts
        model = _as_assumed(model, device.assumed, facts)
        folded = folded_tensors(model, facts) & layout.dag.producer.keys()
        regions = (b for (group, _), b in zip(turns, boundaries, strict=True) if group is not None)
        read = _distinct(*(name for region in regions for name in region.inputs if name in folded))
        constants = evaluate(model, facts, read)
        boundaries = _without_passing(boundaries, constants.keys() - set(layout.dag.outputs))
    else:
        facts = proved_shapes(model)
    ports = _ports_at_cuts(model, layout, facts, boundaries, inputs)
    passed = {name for boundary in boundaries for name in boundary.inputs} - constants.keys()
    carriers = carriers_for(model, {name: port for name, port in ports.items() if name in passed})
    cutter, returned = _Cutter(model, ports, constants), {p.name: p for p in model.graph.outputs}
    return [
        Piece(group, with_carriers(cutter.cut(nodes, boundary), carriers, returned))
        for (group, nodes), boundary in zip(turns, boundaries, strict=True)
    ]


def _as_assumed(model: Model, assumed: Model, facts: Mapping[str, Fact]) -> Model:
    """Only the main graph's declarations change. An output of unproved rank keeps the file's."""
    graph = replace(
        model.graph,
        inputs=assumed.graph.inputs,
        outputs=tuple(port_of(port.name, facts[port.name]) or port for port in model.graph.outputs),
        value_info=assumed.graph.value_info,
    )
    return model.with_graph(graph)


def _without_passing(boundaries: Sequence[Boundary], stored: Set[str]) -> list[Boundary]:
    """A piece must return something, so one that makes only such tensors still returns them."""
    return [
        replace(each, outputs=tuple(n for n in each.outputs if n not in stored) or each.outputs)
        for each in boundaries
    ]


def _with_loose_ends(model: Model, layout: Partitioning, last: Boundary) -> Boundary:
    """Inputs that nothing reads, and outputs that nothing computes, belong to the last piece."""
    dag = layout.dag
    unread = [port.name for port in model.graph.inputs if port.name not in dag.readers]
    given = [name for name in dag.outputs if name not in dag.producer]
    return Boundary(_distinct(*last.inputs, *unread, *given), _distinct(*last.outputs, *given))


def _ports_at_cuts(
    model: Model,
    layout: Partitioning,
    facts: Mapping[str, Fact],
    boundaries: Sequence[Boundary],
    inputs: Inputs,
) -> dict[str, Port]:
    """An output that a later piece reads is declared anew: a stale size would refuse its value."""
    read = {name for boundary in boundaries for name in boundary.inputs}
    ports = {port.name: port for port in model.graph.outputs}
    made = (name for boundary in boundaries for name in boundary.outputs)
    cut = [n for n in made if n in layout.dag.producer and (n in read or n not in ports)]
    ports |= declare_tensors(model, cut, inputs, facts)
    if untyped := [name for name in cut if name not in ports]:
        raise InputError(
            f"cannot cut the model at {untyped[0]!r}, whose type is unknown; "
            "declare it in value_info"
        )
    return ports | {port.name: port for port in model.graph.inputs}


def _distinct(*names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


class _Cutter:
    def __init__(
        self, model: Model, ports: Mapping[str, Port], constants: Mapping[str, Tensor]
    ) -> None:
        graph = model.graph
        # Pieces are joined by name, so each must spell the main graph's tensors alike.
        in_main = set(graph.defined_names())
        spellings = {name: old for name, old in model.spellings.items() if name not in in_main}
        self._model = model.changed(spellings=spellings)
        self._constant_nodes = {node.output: node for node in graph.nodes if node.op == "Constant"}
        stored = {
            *self._constant_nodes,
            *graph.initializers,
            *graph.sparse_initializers,
            *constants,
        }
        self._weights = stored.difference(port.name for port in graph.inputs)
        self._ports, self._stored = ports, {**graph.initializers, **constants}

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
            initializers={name: self._stored[name] for name in read if name in self._stored},
            sparse_initializers={name: sparse[name] for name in read if name in sparse},
            value_info={name: graph.value_info[name] for name in inner if name not in leaving},
            ir3_inputs=(),
        )
        return model.changed(graphs=graphs_used_by(part, model))
