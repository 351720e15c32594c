"""The state of a partition pass after some of its recorded steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graphwright.analysis.partition.intervals import Intervals
from graphwright.analysis.partition.layout import Partitioning
from graphwright.core.model import MAIN, NodeId
from graphwright.core.steps import Step
from graphwright.views import palette
from graphwright.views.canvas.overlay import Group, Mark, Overlay
from graphwright.views.partition.overlays import partition_overlay

_MARKS = {
    "join": ("Joins", palette.ADDED),
    "merge": ("Merges", palette.ADDED),
    "refuse": ("Refused", palette.REMOVED),
    "enter": ("Waits for", palette.CHANGED),
}


@dataclass
class GroupReplay:
    """Groups go by the numbers that the pass gave them, before it dissolves the lone ones."""

    group_of: dict[NodeId, int | None] = field(default_factory=dict)
    """Of every node visited so far."""
    members: dict[int, list[NodeId]] = field(default_factory=dict)
    _excluded: dict[tuple[str, int], Intervals] = field(default_factory=dict)

    def excluded(self, node: NodeId) -> Intervals | None:
        """None in a pass that keeps no excluded sets."""
        return self._excluded.get(self._holder(node))

    def _holder(self, node: NodeId) -> tuple[str, int]:
        """The members of a group share one set."""
        group = self.group_of[node]
        return ("node", node) if group is None else ("group", group)

    def take(self, step: Step) -> None:
        state: dict[str, Any] = dict(step.state)
        node, *others = step.nodes
        group = state["group"]
        for member in (*self.members.pop(state.get("absorbed", -1), ()), node):
            self._move(member, group)
        if "excluded" in state:
            self._excluded[self._holder(node)] = state["excluded"]
        for holder in map(self._holder, others if "spread" in state else ()):
            self._excluded[holder] = self._excluded[holder].union(state["spread"])

    def _move(self, node: NodeId, group: int | None) -> None:
        before = self.group_of.get(node)
        self.group_of[node] = group
        if before != group:
            if before is not None and before in self.members:
                self.members[before].remove(node)
            if group is not None:
                self.members.setdefault(group, []).append(node)


def replay(steps: Sequence[Step], done: int) -> GroupReplay:
    state = GroupReplay()
    for step in steps[:done]:
        state.take(step)
    return state


def step_overlay(layout: Partitioning, state: GroupReplay, step: Step | None) -> Overlay:
    groups = [
        Group(f"{layout.noun.title()} {number}", nodes, palette.series_color(number))
        for number, nodes in state.members.items()
        if nodes
    ]
    sets = {node: state.excluded(node) for node in state.group_of}
    return replace(
        partition_overlay({MAIN: layout}),
        title="Intervals are excluded sets" if layout.problem else "Regions so far",
        groups=groups,
        marks=_marks(step) if step else (),
        dimmed=[node for node in layout.dag.order if node not in state.group_of],
        notes={node: str(excluded) for node, excluded in sets.items() if excluded},
    )


def _marks(step: Step) -> list[Mark]:
    node, *others = step.nodes
    marks = [Mark("This step's node", palette.CHANGED, nodes=[node])]
    if step.action == "spread":
        marks.append(Mark("On the detour", palette.REMOVED, nodes=others))
    elif others and step.action in _MARKS:
        marks.append(Mark(*_MARKS[step.action], edges=[(others[0], node)]))
    return marks
