"""What is in memory at a plan's peak, and why."""

from dataclasses import dataclass
from typing import Literal

from graphwright.core.model import NodeId
from graphwright.core.units import format_bytes
from graphwright.passes.recompute.problem import Problem, Schedule, Task, live_bytes

Reason = Literal["read", "written", "output", "pinned", "waiting"]

REASONS: dict[Reason, str] = {
    "read": "read by this node",
    "written": "written by this node",
    "output": "for the graph's outputs",
    "pinned": "not to be made twice",
    "waiting": "kept for a later node",
}


@dataclass(frozen=True)
class Held:
    tensor: str
    bytes: int
    reason: Reason


@dataclass(frozen=True)
class Peak:
    bytes: int
    step: int
    node: NodeId | None
    """None only if the model has no node."""
    label: str
    held: tuple[Held, ...]
    """Largest first."""

    def describe(self) -> str:
        """As "at conv3: 8.0 MiB read by this node, 4.0 MiB written by this node"."""
        shares = {why: sum(h.bytes for h in self.held if h.reason == why) for why in REASONS}
        parts = [f"{format_bytes(size)} {REASONS[why]}" for why, size in shares.items() if size]
        return f"at {self.label}: {', '.join(parts)}" if parts else "since nothing is computed"


def explain_peak(problem: Problem, schedule: Schedule) -> Peak:
    """Of several steps with the same load, the one that needs most for itself says most."""
    loads = live_bytes(problem, schedule)
    if not loads:
        return Peak(0, 0, None, "", ())
    tasks = [problem.tasks[index] for index in schedule]
    step = max(range(len(loads)), key=lambda at: (loads[at], problem.footprint(tasks[at])))
    needed_later = set(problem.outputs)
    for later in reversed(tasks[step + 1 :]):
        needed_later.difference_update(later.writes)
        needed_later.update(later.reads)
    task = tasks[step]
    live = needed_later | {*task.writes, *(b for b in task.reads if b != task.overwrites)}
    held = (
        Held(problem.names[buffer], problem.sizes[buffer], _reason(problem, task, buffer))
        for buffer in sorted(live, key=lambda buffer: (-problem.sizes[buffer], buffer))
    )
    return Peak(loads[step], step, task.node, task.label, tuple(h for h in held if h.bytes))


def _reason(problem: Problem, task: Task, buffer: int) -> Reason:
    if buffer in task.writes:
        return "written"
    if buffer in task.reads:
        return "read"
    if buffer in problem.outputs:
        return "output"
    return "pinned" if problem.tasks[problem.producer[buffer]].pinned else "waiting"
