"""What the planners see: tasks that read and write buffers, and a schedule of them.

A schedule lists tasks by index, and may list one several times. Every run after the first is a
copy. A task always reads the latest version of a buffer, and a version is freed after its last
read, so the schedule alone decides the memory in use.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from graphwright.core.model import NodeId

Schedule = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Task:
    """A node that fills buffers. Weights and graph inputs are not buffers."""

    node: NodeId
    label: str
    reads: tuple[int, ...]
    """Distinct, in the order in which they are first made."""
    writes: tuple[int, ...]
    flops: int = 1
    seconds: float = 0.0
    """An estimate, which tells apart copies that cost the same in FLOPs."""
    pinned: bool = False
    """It runs exactly once."""
    has_effects: bool = False
    """Tasks that may have a hidden state keep their order among themselves."""
    is_prompt: bool = False
    """The runtime runs it as soon as it can, whatever the order says."""
    overwrites: int | None = None
    """A buffer in which the task works in place if nothing else will read it."""
    scratch: tuple[int, ...] = ()
    """The sizes of its kernel's temporaries, which count in the arena and not among the tensors."""


@dataclass(frozen=True, eq=False)
class Problem:
    tasks: tuple[Task, ...]
    """In the model's own running order."""
    sizes: tuple[int, ...]
    names: tuple[str, ...]
    """The tensor that each buffer is made as."""
    outputs: frozenset[int]
    """Buffers that live to the end. Their tasks are pinned."""

    @cached_property
    def producer(self) -> dict[int, int]:
        return {buffer: index for index, task in enumerate(self.tasks) for buffer in task.writes}

    @cached_property
    def readers(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.sizes]
        for index, task in enumerate(self.tasks):
            for buffer in task.reads:
                found[buffer].append(index)
        return found

    @cached_property
    def flops(self) -> int:
        return sum(task.flops for task in self.tasks)

    @cached_property
    def seconds(self) -> float:
        return sum(task.seconds for task in self.tasks)

    @cached_property
    def lower_bound(self) -> int:
        """No schedule does with less than all the outputs, or than one task's own buffers."""
        return max([self.bytes_of(self.outputs), *map(self.footprint, self.tasks)])

    @cached_property
    def grain(self) -> int:
        """Every peak is a multiple of this."""
        return math.gcd(*self.sizes) or 1

    def bytes_of(self, buffers: Iterable[int]) -> int:
        return sum(self.sizes[buffer] for buffer in buffers)

    def footprint(self, task: Task) -> int:
        return self.bytes_of(b for b in task.reads + task.writes if b != task.overwrites)

    def nodes_of(self, tasks: Iterable[int]) -> tuple[NodeId, ...]:
        return tuple(dict.fromkeys(self.tasks[index].node for index in tasks))


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    peak: int
    copies: tuple[int, ...]
    """The tasks that run again, once for each further run."""
    added_flops: int
    added_seconds: float

    @property
    def cost(self) -> tuple[int, float, int]:
        return self.added_flops, self.added_seconds, len(self.copies)


def live_bytes(problem: Problem, schedule: Sequence[int]) -> list[int]:
    """The bytes in use while each step runs. Walking backwards meets each last read first."""
    sizes, needed = problem.sizes, set(problem.outputs)
    load, loads = problem.bytes_of(needed), []
    for index in reversed(schedule):
        task = problem.tasks[index]
        shared = (
            0 if task.overwrites is None or task.overwrites in needed else sizes[task.overwrites]
        )
        for buffer in task.writes + task.reads:
            if buffer not in needed:
                needed.add(buffer)
                load += sizes[buffer]
        loads.append(load - shared)
        for buffer in task.writes:
            needed.remove(buffer)
            load -= sizes[buffer]
    return loads[::-1]


def plan_of(problem: Problem, schedule: Iterable[int]) -> Plan:
    steps, seen, copies = tuple(schedule), set(), []
    for index in steps:
        if index in seen:
            copies.append(index)
        seen.add(index)
    return Plan(
        steps,
        peak=max(live_bytes(problem, steps), default=0),
        copies=tuple(copies),
        added_flops=sum(problem.tasks[index].flops for index in copies),
        added_seconds=round(sum(problem.tasks[index].seconds for index in copies), 12),
    )


def unchanged(problem: Problem) -> Plan:
    return plan_of(problem, range(len(problem.tasks)))


def frontier_of(plans: Iterable[Plan]) -> tuple[Plan, ...]:
    """The plans that no other beats on both peak and cost, from the lowest peak up."""
    found: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: (plan.peak, plan.cost)):
        if not found or plan.cost < found[-1].cost:
            found.append(plan)
    return tuple(found)


def cheapest_within(plans: Iterable[Plan], budget: int) -> Plan | None:
    fitting = (plan for plan in plans if plan.peak <= budget)
    return min(fitting, key=lambda plan: (plan.cost, plan.peak), default=None)


def lowest_within(plans: Iterable[Plan], added_flops: float, tie: float = 0.0) -> Plan:
    """The cheapest of the affordable plans whose peak is within the share `tie` of the lowest."""
    affordable = [plan for plan in plans if plan.added_flops <= added_flops]
    lowest = min(plan.peak for plan in affordable)
    limit = lowest + int(lowest * tie)
    return min((p for p in affordable if p.peak <= limit), key=lambda p: (p.cost, p.peak))


@dataclass(frozen=True)
class Planned:
    """What a planner found."""

    plan: Plan
    """The plan asked for or, if none fits the budget, the one with the lowest peak."""
    frontier: tuple[Plan, ...]
