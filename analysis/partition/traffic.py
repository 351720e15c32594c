"""The tensors that enter and leave each group, and the bytes that a partition saves or moves."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from graphwright.analysis.partition.scope import Group
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId

TensorBytes = Mapping[str, int | None]


@dataclass(frozen=True, slots=True)
class Boundary:
    inputs: tuple[str, ...]
    """The distinct tensors that members read from outside, weights included."""
    outputs: tuple[str, ...]
    """The members' tensors that are read outside, or that the graph returns."""


def boundaries_of(dag: Dag, groups: Sequence[Group]) -> list[Boundary]:
    returned = set(dag.outputs)
    found = []
    for group in groups:
        members = set(group)
        read = (name for node in group for name in dag.reads[node])
        inputs = dict.fromkeys(name for name in read if dag.producer.get(name) not in members)
        outputs = tuple(
            name
            for node in group
            for name in dag.writes[node]
            if name in returned or not members.issuperset(dag.readers.get(name, ()))
        )
        found.append(Boundary(tuple(inputs), outputs))
    return found


def runnable_boundaries(dag: Dag, groups: Sequence[Group]) -> list[Boundary]:
    """A function or a model must return something, even where nothing reads its results."""
    return [
        Boundary(boundary.inputs, boundary.outputs or dag.writes[group[-1]])
        for group, boundary in zip(groups, boundaries_of(dag, groups), strict=True)
    ]


def known_bytes(names: Iterable[str], tensor_bytes: TensorBytes) -> int:
    """A tensor of unknown size counts as nothing."""
    return sum(tensor_bytes.get(name) or 0 for name in names)


def touched_by(dag: Dag, nodes: Iterable[NodeId]) -> list[str]:
    """The traffic of nodes that run apart: each reads its inputs and writes its outputs."""
    return [name for node in nodes for name in (*dag.reads[node], *dag.writes[node])]


def saved_bytes(dag: Dag, group: Group, boundary: Boundary, tensor_bytes: TensorBytes) -> int:
    """As one kernel, a group touches memory only at its boundary, and once for each tensor."""
    fused = known_bytes((*boundary.inputs, *boundary.outputs), tensor_bytes)
    return known_bytes(touched_by(dag, group), tensor_bytes) - fused


def crossing_tensors(dag: Dag, rejected: Container[NodeId]) -> list[str]:
    """Those that are made on one side and needed on the other. Weights stay where they are used.

    The graph's inputs come from the CPU, and its outputs go there.
    """
    returned = set(dag.outputs)
    crossing = []
    for name in (*dag.inputs, *dag.producer):
        is_made_on_cpu = name not in dag.producer or dag.producer[name] in rejected
        needed_on_cpu = {reader in rejected for reader in dag.readers.get(name, ())}
        if name in returned:
            needed_on_cpu.add(True)
        if needed_on_cpu - {is_made_on_cpu}:
            crossing.append(name)
    return crossing
