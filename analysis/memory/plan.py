"""A memory plan as plain data."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import nlargest
from itertools import accumulate

from graphwright.analysis.memory.storage import Alias
from graphwright.analysis.streams.schedule import Schedule
from graphwright.core.dag import Dag
from graphwright.core.model import NodeId


@dataclass(frozen=True, slots=True)
class Slot:
    offset: int
    size: int
    """Rounded up to the alignment. Only a tensor without elements has none."""
    alias: Alias | None = None

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True, slots=True)
class Buffer:
    """Bytes with one lifetime. Moments are positions in the schedule's order."""

    offset: int
    size: int
    tensors: tuple[str, ...]
    """All that cover it, in the order in which they are made."""
    first: int
    last: int
    """The moment of its last use in that order."""
    reserved_until: int
    """The last moment at which no stream can be sure that it is dead."""


@dataclass(frozen=True)
class MemoryPlan:
    dag: Dag = field(repr=False)
    """In it, a node's workspace is an output that nothing reads."""
    schedule: Schedule = field(repr=False)
    alignment: int
    slots: Mapping[str, Slot] = field(repr=False)
    buffers: tuple[Buffer, ...] = field(repr=False)
    arena: int
    bound_buffers: tuple[int, ...] = field(repr=False)
    """They all conflict, so no plan with these streams and aliases is smaller than their sum."""
    baseline: Mapping[str, int]
    """The arena from each of SOMAS's heuristics that was needed."""
    method: str
    """What found the offsets."""
    lifelong: frozenset[str]
    weight_views: Mapping[str, str] = field(repr=False)
    """Tensors that are a weight under another shape, and stay outside the arena with it."""
    unplanned: Mapping[str, str] = field(repr=False)
    """Tensors that have no place in the arena, and why."""
    workspaces: Mapping[NodeId, str] = field(repr=False)
    """The name of the slot in which a node runs its bodies."""
    bodies: Mapping[NodeId, Sequence["MemoryPlan"]] = field(repr=False)
    """Their offsets count from the start of that workspace."""

    @cached_property
    def lower_bound(self) -> int:
        return sum(self.buffers[index].size for index in self.bound_buffers)

    @cached_property
    def upper_bound(self) -> int:
        """The arena if no buffer's bytes were ever used again."""
        return sum(buffer.size for buffer in self.buffers)

    @cached_property
    def live_bytes(self) -> Sequence[int]:
        """At each moment of the schedule's order."""
        return self.live_bytes_of(self.buffers)

    def live_bytes_of(self, buffers: Iterable[Buffer]) -> list[int]:
        change = [0] * (len(self.schedule.order) + 1)
        for buffer in buffers:
            change[buffer.first] += buffer.size
            change[buffer.last + 1] -= buffer.size
        return list(accumulate(change[:-1]))

    def tensor_at(self, buffer: Buffer, moment: int) -> str:
        """The newest tensor in a buffer at some moment."""
        position, producer = self.schedule.position, self.dag.producer
        made = (n for n in reversed(buffer.tensors[1:]) if position[producer[n]] <= moment)
        return next(made, buffer.tensors[0])

    @property
    def peak_moment(self) -> int:
        return self.live_bytes.index(max(self.live_bytes))

    def bound_sizes(self) -> Counter[str]:
        """The bytes that each tensor adds to the lower bound."""
        sizes: Counter[str] = Counter()
        for buffer in (self.buffers[index] for index in self.bound_buffers):
            sizes[buffer.tensors[0]] += buffer.size
        return sizes

    def sharers(self, tensor: str) -> list[str]:
        """The other tensors that lie on some of its bytes."""
        slot = self.slots[tensor]
        return [
            name
            for name, other in self.slots.items()
            if name != tensor and max(slot.offset, other.offset) < min(slot.end, other.end)
        ]

    def largest(self, count: int) -> list[str]:
        return nlargest(count, self.slots, lambda name: self.slots[name].size)

    def producers(self, tensors: Iterable[str]) -> tuple[NodeId, ...]:
        return tuple(dict.fromkeys(self.dag.producer[name] for name in tensors))

    def body_slots(self) -> Iterator[tuple[str, Slot]]:
        """Of the tensors in bodies at any depth, with offsets from the start of the arena."""
        for base, body in self.nested_plans()[1:]:
            inner = set(body.workspaces.values())
            for name, slot in body.slots.items():
                if name not in inner:
                    yield name, replace(slot, offset=base + slot.offset)

    def nested_plans(self) -> list[tuple[int, "MemoryPlan"]]:
        """This plan and those of its bodies, each with the offset at which it lies."""
        found = [(0, self)]
        for base, plan in found:  # The list grows as we go.
            for node, bodies in plan.bodies.items():
                offset = plan.slots[plan.workspaces[node]].offset
                found += [(base + offset, body) for body in bodies]
        return found


def describe_gap(arena: int, bound: int) -> str:
    if arena == bound:
        return "optimal"
    gap = arena / bound - 1
    return f"{gap:.2%} above the bound" if gap >= 1e-4 else "less than 0.01% above the bound"
