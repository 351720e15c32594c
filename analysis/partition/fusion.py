"""Fusion groups in one pass, after the partition pass of Apache MXNet.

Each node joins the groups of its producers, unless they are in its *excluded set*: the groups that
reach it by way of a node outside them. Joining one of those would make the group wait on itself.
A node inherits the sets of its producers, and the members of a group share one.

When a group grows, so should the set of everything downstream of it. MXNet spreads the news at
once. That takes quadratic time, and as it starts at the group's first member, it can miss a node
and close a cycle. Here the news spreads on demand: an id in the set refuses a join at once, and a
join that the set allows is confirmed on the graph of groups. Any detour found there is written
into the sets along it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

from graphwright.analysis.partition.intervals import EMPTY, Intervals
from graphwright.analysis.partition.kinds import FusionKind, FusionProblem
from graphwright.analysis.partition.quotient import Quotient, Vertex
from graphwright.analysis.partition.scope import Group, Label
from graphwright.core.model import NodeId
from graphwright.core.progress import report_progress
from graphwright.core.steps import Recorder, Step

_MAX_RANGES = 8
"""A set forgets its oldest ranges beyond these, which bounds the cost of a node. What it forgets
is found again on demand, like what has not spread yet."""
_REPORT_EVERY = 5000


@dataclass(slots=True)
class _Vertex:
    """A vertex of the graph of groups: a group, or a node that is in none."""

    member: NodeId
    excluded: Intervals
    is_forward: bool
    inputs: frozenset[str]
    """Followed only under a cap."""
    size: int = 1
    ids: Intervals = EMPTY
    """Of the groups that were merged into this one."""
    number: int | None = None
    """The first of those, by which the steps call it."""

    def exclude(self, ids: Intervals) -> None:
        self.excluded = self.excluded.union(ids).highest(_MAX_RANGES)


def find_groups(
    problem: FusionProblem,
    steps: Recorder = None,
    label: Label = "node {}".format,
    tensor_bytes: Mapping[str, int | None] | None = None,
) -> tuple[Group, ...]:
    """The groups of two or more nodes, in the order of their first members.

    Under a cap joins compete, and the one that keeps the most `tensor_bytes` inside goes first.
    """
    grouping = _Grouping(problem, steps, label, tensor_bytes or {})
    for done, node in enumerate(problem.dag.order):
        if not done % _REPORT_EVERY:
            report_progress("Grouping nodes", done, len(problem.dag))
        grouping.visit(node)
    members: dict[Vertex, list[NodeId]] = {}
    for node in problem.dag.order:
        members.setdefault(grouping.vertex_of(node), []).append(node)
    return tuple(tuple(nodes) for nodes in members.values() if len(nodes) > 1)


class _Grouping:
    def __init__(
        self,
        problem: FusionProblem,
        steps: Recorder,
        label: Label,
        tensor_bytes: Mapping[str, int | None],
    ) -> None:
        self._problem, self._dag = problem, problem.dag
        self._steps, self._label, self._bytes = steps, label, tensor_bytes
        self._quotient = Quotient()
        self._vertices: dict[NodeId, Vertex] = {}
        self._parts: dict[Vertex, _Vertex] = {}
        self._numbers = count()

    def vertex_of(self, node: NodeId) -> Vertex:
        return self._quotient.find(self._vertices[node])

    def _part_of(self, node: NodeId) -> _Vertex:
        return self._parts[self.vertex_of(node)]

    def visit(self, node: NodeId) -> None:
        kind = self._problem.kinds[node]
        producers: dict[Vertex, NodeId] = {}
        for producer in self._dag.predecessors[node]:
            producers.setdefault(self.vertex_of(producer), producer)
        self._add(node, kind, list(producers))

        if kind is FusionKind.OPAQUE:
            self._record("exclude", node, "is opaque: nothing after it may join a group before it")
            return
        if kind is FusionKind.COMPATIBLE:
            for source in self._by_preference(node, list(producers)):
                if self._parts[source].number is not None:
                    self._offer(node, producers[source])
        part = self._part_of(node)
        if part.number is None:
            part.number = next(self._numbers)
            part.ids = Intervals(((part.number, part.number),))
            why = "is start-only" if kind is FusionKind.START_ONLY else "has no group to join"
            self._record("open", node, f"{why}, so it opens group {part.number}")

    def _add(self, node: NodeId, kind: FusionKind, sources: list[Vertex]) -> None:
        inputs = frozenset(self._dag.reads[node] if self._problem.max_inputs else ())
        part = _Vertex(node, EMPTY, node in self._problem.forward, inputs)
        for source in sources:
            part.exclude(self._parts[source].excluded)
            if kind is not FusionKind.COMPATIBLE:
                part.exclude(self._parts[source].ids)
        if kind is FusionKind.START_ONLY:
            # As if it read its inputs through an opaque node, which no later merge can pass.
            sources = [self._quotient.add(sources)]
        self._vertices[node] = vertex = self._quotient.add(sources)
        self._parts[vertex] = part

    def _by_preference(self, node: NodeId, sources: list[Vertex]) -> list[Vertex]:
        if not self._problem.has_caps:
            return sources
        kept_inside = dict.fromkeys(sources, 0)
        for name in self._dag.reads[node]:
            if name in self._dag.producer:
                kept_inside[self.vertex_of(self._dag.producer[name])] += self._bytes.get(name) or 0
        return sorted(sources, key=lambda source: -kept_inside[source])

    def _offer(self, node: NodeId, producer: NodeId) -> None:
        """Put a node, and whatever it has joined so far, into the group of one producer."""
        source, target = self.vertex_of(producer), self.vertex_of(node)
        group, own = self._parts[source], self._parts[target]
        if group.ids.intersects(own.excluded):
            self._refuse(node, producer, "which is in its excluded set")
            return
        inputs = self._inputs_together(source, target)
        if broken := self._broken_rule(group, own, inputs):
            # Every refusal must leave a trace, or a later node would merge the two after all.
            self._quotient.separate(source, target)
            own.exclude(group.ids)
            self._refuse(node, producer, broken)
        elif detour := self._quotient.try_merge(source, target):
            self._spread(group, node, detour)
            self._refuse(node, producer, "which is now in its excluded set")
        else:
            del self._parts[source], self._parts[target]
            self._parts[self._quotient.find(source)] = group
            group.inputs = inputs
            self._absorb(group, own, node, producer)

    def _spread(self, group: _Vertex, node: NodeId, detour: list[Vertex]) -> None:
        on_the_way = [self._parts[vertex] for vertex in detour if vertex in self._parts]
        for part in (*on_the_way, self._part_of(node)):
            part.exclude(group.ids)
        sentence = f"is reached from group {group.number} by a detour, so the exclusion spreads"
        members = (part.member for part in on_the_way)
        self._record("spread", node, sentence, *members, spread=group.ids)

    def _inputs_together(self, *vertices: Vertex) -> frozenset[str]:
        if not self._problem.max_inputs:
            return frozenset()
        producer = self._dag.producer
        return frozenset(
            name
            for vertex in vertices
            for name in self._parts[vertex].inputs
            if name not in producer or self.vertex_of(producer[name]) not in vertices
        )

    def _broken_rule(self, group: _Vertex, own: _Vertex, inputs: frozenset[str]) -> str | None:
        max_size, max_inputs = self._problem.max_size, self._problem.max_inputs
        if group.is_forward != own.is_forward:
            return "which belongs to the forward pass"
        if max_size and group.size + own.size > max_size:
            return f"which would then have more than {max_size} nodes"
        if max_inputs and len(inputs) > max_inputs:
            return f"which would then have more than {max_inputs} inputs"
        return None

    def _absorb(self, group: _Vertex, own: _Vertex, node: NodeId, producer: NodeId) -> None:
        assert group.number is not None
        group.size += own.size
        group.excluded = own.excluded  # The node has inherited all that its producers exclude.
        if own.number is None:
            self._record("join", node, f"joins group {group.number}", producer)
            return
        group.ids = group.ids.union(own.ids).highest(_MAX_RANGES)
        group.number, absorbed = sorted((group.number, own.number))
        sentence = f"merges group {absorbed} into group {group.number}"
        self._record("merge", node, sentence, producer, absorbed=absorbed)

    def _refuse(self, node: NodeId, producer: NodeId, why: str) -> None:
        number = self._part_of(producer).number
        self._record("refuse", node, f"may not join group {number}, {why}", producer)

    def _record(
        self, action: str, node: NodeId, predicate: str, *others: NodeId, **state: object
    ) -> None:
        if self._steps is None:
            return
        part = self._part_of(node)
        state |= {"group": part.number, "excluded": part.excluded}
        sentence = f"{self._label(node)} {predicate}."
        self._steps.append(Step(action, sentence, (node, *others), state=state))
