"""Plans a model's memory: what needs room, which tensors are the same bytes, and where they go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.narration import record_lifelong, record_placement
from graphwright.analysis.memory.plan import Buffer, MemoryPlan, Slot
from graphwright.analysis.memory.problem import AllocationProblem
from graphwright.analysis.memory.solve import solve
from graphwright.analysis.memory.storage import VIEWS, Extent, Storage, Storages
from graphwright.analysis.streams.assign import constant_nodes
from graphwright.analysis.streams.happens_before import HappensBefore
from graphwright.analysis.streams.schedule import Schedule, one_stream
from graphwright.core import dtypes
from graphwright.core.dag import Dag
from graphwright.core.model import MAIN, Graph, Model, NodeId
from graphwright.core.names import Namer
from graphwright.core.steps import Recorder
from graphwright.runtime.concrete import ConcreteTensor

DEFAULT_WORK = 1.5e6
_WORK_FOR_BODIES = 0.3e6
"""For all of a model's bodies together."""


def plan_memory(
    model: Model,
    schedule: Schedule,
    tensors: Mapping[str, ConcreteTensor],
    *,
    alignment: int = 1,
    alias: bool = True,
    lifelong: Collection[str] = (),
    effort: Effort | None = None,
    steps: Recorder = None,
) -> MemoryPlan:
    """Inputs and weights stay outside the arena. The steps are those of the winning layout."""
    planner = _Planner(model, tensors, alignment, alias and not model.is_plain)
    return planner.plan(model.graph, schedule, lifelong, effort or Effort(DEFAULT_WORK), steps)


def why_unplanned(tensor: ConcreteTensor) -> str | None:
    if tensor.dtype == dtypes.STRING:
        return "strings have no fixed size"
    if tensor.bytes is None:
        return f"its size is not known: {tensor.why}"
    if tensor.shape is None and tensor.origin != "bounded":
        return "it is a sequence, map or optional, not one tensor"
    return None


@dataclass
class _Needs:
    """What one graph asks of its arena."""

    sizes: dict[str, int]
    weight_views: dict[str, str]
    unplanned: dict[str, str]


class _Planner:
    """Recurses on the nesting of bodies, which is limited, and never on a graph's depth."""

    def __init__(
        self, model: Model, tensors: Mapping[str, ConcreteTensor], alignment: int, alias: bool
    ) -> None:
        self._model, self._tensors, self._alignment, self._alias = model, tensors, alignment, alias
        self._bounded = {name for name, tensor in tensors.items() if tensor.origin == "bounded"}
        self._namer = Namer(tensors)
        self._body_effort = Effort(_WORK_FOR_BODIES)
        self._stored = constant_nodes(model)
        weights = [name for node in self._stored for name in model.nodes[node].outputs]
        weights += [name for graph in model.graphs.values() for name in graph.initializers]
        self._weight_behind = {name: name for name in weights}

    def plan(
        self,
        graph: Graph,
        schedule: Schedule,
        lifelong: Collection[str],
        effort: Effort,
        steps: Recorder,
    ) -> MemoryPlan:
        needs = self._needs(graph, lifelong)
        bodies = {n.id: list(map(self._body, n.bodies.values())) for n in graph.nodes if n.bodies}
        workspaces = self._add_workspaces(bodies, needs)
        dag = Dag.of(self._model, graph.id)
        scratch = {node: (*dag.writes[node], name) for node, name in workspaces.items()}
        dag = replace(dag, writes={**dag.writes, **scratch})

        order = HappensBefore(schedule)
        kept = frozenset(name for name in lifelong if name in needs.sizes)
        sharing = {name: size for name, size in needs.sizes.items() if size and name not in kept}
        storages = Storages(dag, order, self._tensors, sharing)
        for node in schedule.order:
            # Where an alias lies depends on exact sizes.
            touched = (*dag.reads[node], *dag.writes[node])
            is_exact = self._bounded.isdisjoint(touched)
            storages.add(self._model.nodes[node], alias=self._alias and is_exact)
        blocks = list(storages)
        problem = _problem(blocks, order)
        solution = solve(problem, effort)

        slots = dict.fromkeys(needs.sizes, Slot(0, 0))
        buffers: list[Buffer] = []
        for storage, offset in zip(blocks, solution.offsets.tolist(), strict=True):
            for name, inset in storage.insets.items():
                slots[name] = Slot(offset + inset, sharing[name], storages.aliases.get(name))
            for piece in storage.pieces:
                buffers.append(_buffer(piece, offset, int(problem.death[len(buffers)]), schedule))
        if steps is not None:
            record_placement(steps, dag, problem, solution.recipe, buffers)

        arena, end = solution.height, max(order.never - 1, 0)
        for name, size in needs.sizes.items():
            if size and name in kept:
                slots[name] = Slot(arena, size)
                buffers.append(Buffer(arena, size, (name,), 0, end, end))
                arena += size
                if steps is not None:
                    record_lifelong(steps, dag, buffers)
        on_top = arena - solution.height
        return MemoryPlan(
            dag,
            schedule,
            self._alignment,
            slots,
            tuple(buffers),
            arena,
            bound_buffers=(*solution.antichain, *range(len(problem), len(buffers))),
            baseline={name: height + on_top for name, height in solution.baseline.items()},
            method=solution.recipe.name,
            lifelong=kept,
            weight_views=needs.weight_views,
            unplanned=needs.unplanned,
            workspaces=workspaces,
            bodies=bodies,
        )

    def _needs(self, graph: Graph, lifelong: Collection[str]) -> _Needs:
        needs = _Needs({}, {}, {})
        wanted = {*lifelong, *(port.name for port in graph.outputs)}
        # What a loop carries from turn to turn must lie somewhere too.
        names = [] if graph.id == MAIN else [port.name for port in graph.inputs]
        for node in graph.nodes:
            if node.id in self._stored:
                continue
            weight = self._alias and node.op in VIEWS and self._weight_behind.get(node.input(0))
            if weight and len(node.outputs) == 1 and node.output not in wanted:
                needs.weight_views[node.output] = self._weight_behind[node.output] = weight
            else:
                names += filter(None, node.outputs)
        for name in names:
            tensor = self._tensors[name]
            if why := why_unplanned(tensor):
                needs.unplanned[name] = why
            else:
                needs.sizes[name] = -(-(tensor.bytes or 0) // self._alignment) * self._alignment
        return needs

    def _body(self, graph_id: int) -> MemoryPlan:
        graph = self._model.graphs[graph_id]
        schedule = one_stream(Dag.of(self._model, graph_id))
        return self.plan(graph, schedule, [p.name for p in graph.inputs], self._body_effort, None)

    def _add_workspaces(
        self, bodies: Mapping[NodeId, Sequence[MemoryPlan]], needs: _Needs
    ) -> dict[NodeId, str]:
        """Only one of a node's bodies runs at a time, so they share its workspace."""
        names = {}
        for node, plans in bodies.items():
            name = names[node] = self._namer.fresh(f"workspace of {self._model.nodes[node].label}")
            needs.sizes[name] = max(plan.arena for plan in plans)
        return names


def _problem(storages: Sequence[Storage], order: HappensBefore) -> AllocationProblem:
    schedule = order.schedule
    pieces = [piece for storage in storages for piece in storage.pieces]
    release = np.full((len(pieces), len(schedule.streams)), order.never, np.int32)
    for index, piece in enumerate(pieces):
        if not piece.is_output:
            release[index] = order.first_after(piece.last_users.values())
    return AllocationProblem(
        [piece.end - piece.start for piece in pieces],
        [schedule.position[piece.birth] for piece in pieces],
        [schedule.stream_of[piece.birth] for piece in pieces],
        release,
        [len(storage.pieces) for storage in storages],
    )


def _buffer(piece: Extent, offset: int, death: int, schedule: Schedule) -> Buffer:
    users = schedule.order[-1:] if piece.is_output else piece.last_users.values()
    return Buffer(
        offset + piece.start,
        piece.end - piece.start,
        tuple(piece.tensors),
        first=schedule.position[piece.birth],
        last=max(schedule.position[user] for user in users),
        reserved_until=min(death, len(schedule.order)) - 1,
    )
