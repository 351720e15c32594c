"""The tensors and nodes that a run must leave alone, and why."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from onnx import GraphProto, ModelProto

from graphwright.core.errors import unknown_name
from graphwright.core.model import Graph, Model, NodeId
from graphwright.core.operators import RECOMPUTE_MARK
from graphwright.core.order import nested_graphs, reads


@dataclass(frozen=True)
class Protection:
    kept: frozenset[str] = frozenset()
    """Tensors that the user wants to survive."""
    boundary: frozenset[str] = frozenset()
    variables: frozenset[str] = frozenset()
    """Tensors that training changes, or that training information or annotations refer to."""
    named: frozenset[str] = frozenset()
    """All three."""
    upstream: Mapping[NodeId, str] = field(default_factory=dict)
    """The nodes before a boundary, each with a boundary tensor that it leads to."""
    statistics: frozenset[object] = frozenset()
    """The fingerprints of running statistics. A runtime would merge an equal constant with them."""

    @classmethod
    def of(cls, model: Model, keep: Iterable[str], boundary: Iterable[str]) -> Self:
        defined = set(model.defined_names())
        kept, fence = frozenset(keep), frozenset(boundary)
        for name in sorted((kept | fence) - defined):
            raise unknown_name("tensor", name, defined)
        variables = (
            frozenset([*_names_used_outside_graphs(model), *_running_statistics(model)]) & defined
        )
        named = kept | fence | variables
        stored = (model.constants.get(name) for name in _running_statistics(model))
        statistics = frozenset(tensor.fingerprint for tensor in stored if tensor)
        return cls(kept, fence, variables, named, _upstream_of(model, fence), statistics)


def _names_used_outside_graphs(model: Model) -> Iterable[str]:
    for training in ModelProto.FromString(model.extras).training_info:
        yield from (e.key for e in (*training.initialization_binding, *training.update_binding))
        graphs = [training.initialization, training.algorithm]
        for graph in graphs:  # The list grows as we go.
            yield from (name for node in graph.node for name in node.input)
            graphs.extend(a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    for annotation in GraphProto.FromString(model.graph.extras).quantization_annotation:
        yield annotation.tensor_name
        yield from (entry.value for entry in annotation.quant_parameter_tensor_names)


def _running_statistics(model: Model) -> Iterable[str]:
    """In training, a runtime updates them in place, so no equal constant may share their bytes."""
    for node in model.nodes.values():
        if node.op == "BatchNormalization" and len(node.outputs) > 1:
            yield from node.inputs[3:]


def _upstream_of(model: Model, boundary: frozenset[str]) -> dict[NodeId, str]:
    upstream: dict[NodeId, str] = {}
    if not boundary:
        return upstream
    producers = {name: node for node in model.nodes.values() for name in node.outputs}
    for tensor in sorted(boundary):
        pending = [tensor]
        while pending:
            node = producers.get(pending.pop())
            if node and node.id not in upstream:
                inner = [n for body in nested_graphs(node, model.graphs) for n in body.nodes]
                upstream.update((member.id, tensor) for member in (node, *inner))
                pending.extend(reads(node, model.graphs))
    return upstream


def has_recomputation(model: Model) -> bool:
    """Such a model repeats and orders its nodes on purpose, which any rewrite could undo."""
    mark = RECOMPUTE_MARK.encode()
    marked = (node for node in model.nodes.values() if mark in node.extras)
    return any(RECOMPUTE_MARK in node.metadata for node in marked)


def boundaries_above(model: Model, boundary: frozenset[str]) -> dict[str, frozenset[str]]:
    """For each tensor, the boundary tensors that it is or depends on."""
    above = {name: frozenset([name]) for name in boundary}

    def visit(graph: Graph) -> None:
        for node in graph.nodes:
            for body in node.bodies.values():
                visit(model.graphs[body])
            found = frozenset().union(*(above.get(n, ()) for n in reads(node, model.graphs)))
            for name in node.outputs if found else ():
                above[name] = found | above.get(name, frozenset())

    for graph in (model.graph, *model.functions.values()) if boundary else ():
        visit(graph)
    return above
