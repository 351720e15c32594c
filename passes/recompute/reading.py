"""Turns a model into the planners' problem.

Views and constants take no memory of their own, so they are no tasks: whoever reads a view reads
the buffer behind it. The export puts them back, each just before its first reader.
"""

from collections.abc import Collection
from dataclasses import replace

from graphwright.analysis.cost import Costs
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Node
from graphwright.passes.recompute.problem import Problem, Task
from graphwright.passes.recompute.reorder import with_prompt_tasks_first
from graphwright.passes.recompute.storage import (
    IN_PLACE,
    PROMPT,
    SCRATCH_OUTPUTS,
    VIEWS,
    TensorBytes,
    nodes_with_effects,
)

MAX_NODES = 20_000
_MAX_TOTAL_BYTES = 1 << 62
"""Sums of sizes must fit NumPy's integers."""


def require_plannable(model: Model) -> None:
    model.require_onnx("plan recomputation for")
    if (count := len(model.graph.nodes)) > MAX_NODES:
        raise InputError(f"recompute plans at most {MAX_NODES:,} nodes, and this has {count:,}")


def read_problem(
    model: Model, sizes: TensorBytes, costs: Costs, keep: Collection[str] = ()
) -> Problem:
    """`keep` names tensors that must not be made twice."""
    if sum(sizes.of.values()) > _MAX_TOTAL_BYTES:
        raise InputError("at these sizes the tensors are larger than any memory")
    dag, effects = Dag.of(model), nodes_with_effects(model)
    outputs, unsized = set(dag.outputs), set(sizes.unknown)
    kept = tensors_behind(model, keep)
    names: list[str] = []
    home: dict[str, int] = {}
    needs: dict[str, frozenset[int]] = {}
    tasks = []
    for node in model.graph.nodes:
        reads = frozenset().union(*(needs.get(name, ()) for name in dag.reads[node.id]))
        made = dag.writes[node.id]
        if (node.op in VIEWS or node.op == "Constant") and outputs.isdisjoint(made):
            if node.input(0) in home:
                home[node.output] = home[node.input(0)]
            if node.output in dag.readers:
                needs[node.output] = reads
                continue
            made = ()
        for name in made:
            home[name] = len(names)
            needs[name] = frozenset([len(names)])
            names.append(name)
        cost = costs.nodes[node.id]
        is_special = any(name in outputs or name in kept or name in unsized for name in made)
        tasks.append(
            Task(
                node.id,
                node.label,
                reads=tuple(sorted(reads)),
                writes=tuple(home[name] for name in made),
                flops=cost.flops or 0,
                seconds=cost.time,
                pinned=is_special or node in effects or cost.flops is None or node.op in PROMPT,
                has_effects=node in effects,
                is_prompt=node.op in PROMPT,
                overwrites=home.get(node.input(0)) if _may_overwrite(node, outputs) else None,
                scratch=tuple(sizes.of[name] for name in made) * SCRATCH_OUTPUTS.get(node.op, 0),
            )
        )
    problem = Problem(
        tuple(tasks),
        sizes=tuple(sizes.of[name] for name in names),
        names=tuple(names),
        outputs=frozenset(home[name] for name in outputs if name in home),
    )
    order = with_prompt_tasks_first(problem, range(len(tasks)))
    return replace(problem, tasks=tuple(_sized_alike(problem, tasks[index]) for index in order))


def _may_overwrite(node: Node, outputs: Collection[str]) -> bool:
    return node.op in IN_PLACE and node.output not in outputs and len(node.outputs) == 1


def _sized_alike(problem: Problem, task: Task) -> Task:
    if task.overwrites is None or problem.sizes[task.overwrites] == problem.bytes_of(task.writes):
        return task
    return replace(task, overwrites=None)


def tensors_behind(model: Model, names: Collection[str]) -> set[str]:
    """The user's names for tensors, each traced back through views to where it is made."""
    producers = {name: node for node in model.graph.nodes for name in node.outputs if name}
    found = set()
    for name in [names] if isinstance(names, str) else names:
        if name not in producers:
            raise unknown_name("computed tensor", name, producers)
        source = name
        while producers[source].op in VIEWS and producers[source].input(0) in producers:
            source = producers[source].input(0)
        found.add(source)
    return found
