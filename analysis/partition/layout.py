"""A whole model's partition: each graph on its own, and each checked before it is handed out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from graphwright.analysis.partition.check import check_fusion, check_regions
from graphwright.analysis.partition.fusion import find_groups
from graphwright.analysis.partition.kinds import FusionProblem, kind_of
from graphwright.analysis.partition.regions import find_regions
from graphwright.analysis.partition.scope import Group, computing_dag, graphs_within
from graphwright.analysis.partition.traffic import TensorBytes
from graphwright.analysis.violations import require_none
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import MAIN, GraphId, Model, NodeId
from graphwright.core.targets import Rejection


@dataclass(frozen=True, eq=False)
class Partitioning:
    """The groups of one graph, with what it takes to explain them."""

    dag: Dag
    groups: tuple[Group, ...]
    problem: FusionProblem | None = None
    """Of fusion groups. The other fields are of device regions."""
    rejections: Mapping[NodeId, Rejection] = field(default_factory=dict)
    proof: tuple[NodeId, ...] = ()

    @property
    def noun(self) -> str:
        return "group" if self.problem else "region"

    @cached_property
    def group_of(self) -> Mapping[NodeId, int]:
        return {node: index for index, group in enumerate(self.groups) for node in group}


def fusion_problems(
    model: Model,
    fusable: Collection[str] | None = None,
    forward_outputs: Sequence[str] = (),
    max_size: int | None = None,
    max_inputs: int | None = None,
) -> dict[GraphId, FusionProblem]:
    """The forward pass is what it takes to compute `forward_outputs`, in whatever order."""
    for what, cap in (("size", max_size), ("inputs", max_inputs)):
        if cap is not None and cap < 1:
            raise InputError(f"the cap on a group's {what} must be at least 1, not {cap}")
    problems = {}
    forward_outputs = forward_outputs or _loss_of_training_step(model)
    for graph in graphs_within(model, lambda _: True):
        dag = computing_dag(model, graph)
        kinds = {node: kind_of(model, model.nodes[node], fusable) for node in dag.order}
        forward = _forward_pass(dag, forward_outputs if graph == MAIN else ())
        problems[graph] = FusionProblem(dag, kinds, forward, max_size, max_inputs)
    return problems


def _loss_of_training_step(model: Model) -> list[str]:
    """A training step returns its loss, and then a gradient for each weight."""
    names = [port.name for port in model.graph.outputs]
    is_step = len(names) > 1 and all(name.endswith(".grad") for name in names[1:])
    computed = (name for node in model.graph.nodes for name in node.outputs if node.inputs)
    return names[:1] if is_step and names[0] in computed else []


def _forward_pass(dag: Dag, outputs: Sequence[str]) -> frozenset[NodeId]:
    for name in outputs:
        if name not in dag.producer:
            raise unknown_name("computed tensor", name, dag.producer)
    last = [dag.producer[name] for name in outputs]
    return frozenset(dag.ancestors(last).union(last))


def lay_out_groups(problem: FusionProblem, tensor_bytes: TensorBytes | None = None) -> Partitioning:
    groups = find_groups(problem, tensor_bytes=tensor_bytes)
    require_none(check_fusion(problem, groups), "the fusion groups")
    return Partitioning(problem.dag, groups, problem)


def lay_out_regions(
    model: Model, rejections: Mapping[NodeId, Rejection]
) -> dict[GraphId, Partitioning]:
    """A node on the device takes its bodies along. Those of a node on the CPU get regions."""
    layouts = {}
    for graph in graphs_within(model, rejections.__contains__):
        dag = computing_dag(model, graph)
        regions = find_regions(dag, rejections)
        require_none(check_regions(dag, rejections, regions.groups, regions.proof), "the regions")
        layouts[graph] = Partitioning(dag, regions.groups, None, rejections, regions.proof)
    return layouts
