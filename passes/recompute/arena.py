"""Predicts the memory that ONNX Runtime's arena touches, gaps included, by playing its rules.

The arena takes the smallest free chunk that fits, and joins neighbouring free chunks. When none
fits it adds a region twice the size of the last; chunks of different regions never join.
"""

from bisect import bisect_left, insort
from dataclasses import dataclass

from graphwright.passes.recompute.problem import Plan, Problem, Schedule
from graphwright.runtime.settings import ArenaShape

ALIGNMENT = 256
LARGEST_SETTING = (1 << 31) - 1
_FIRST_REGION_SHARES = (0.25, 0.375, 0.5, 0.75, 1.125, 1.25, 1.5, 2)
_WORTHWHILE = 0.03
_TABLE_SHARE = 32
"""Each region has a table of 8 bytes for every 256, all of it resident."""
_REGION_SPACING = 1 << 70
"""Our addresses keep regions apart, so that their chunks are never neighbours."""


@dataclass(frozen=True)
class Arena:
    shape: ArenaShape | None
    """None where the runtime's usual arena does about as well as any."""
    bytes: int
    """What it is predicted to touch."""


def best_arena(problem: Problem, plan: Plan) -> Arena:
    """Where the gaps fall is close to luck, so try several shapes and keep the best."""
    usual = ArenaShape()
    sizes = (int(plan.peak * share) // ALIGNMENT * ALIGNMENT for share in _FIRST_REGION_SHARES)
    shapes = [
        ArenaShape(size, waste)
        for size in sizes
        if usual.first_region <= size <= LARGEST_SETTING
        for waste in (ALIGNMENT, usual.most_waste)
    ]
    touched = {shape: touched_bytes(problem, plan.schedule, shape) for shape in (usual, *shapes)}
    best = min(touched, key=touched.__getitem__)
    if touched[best] > touched[usual] * (1 - _WORTHWHILE):
        return Arena(None, touched[usual])
    return Arena(best, touched[best])


def touched_bytes(problem: Problem, schedule: Schedule, shape: ArenaShape) -> int:
    arena = _Allocator(shape)
    chunks: dict[int, tuple[int, int]] = {}
    for index, ending in zip(schedule, _last_uses(problem, schedule), strict=True):
        task = problem.tasks[index]
        scratch = [arena.allocate(size) for size in task.scratch]
        for buffer in task.writes:
            if task.overwrites is not None and task.overwrites in ending:
                ending.remove(task.overwrites)
                chunks[buffer] = chunks.pop(task.overwrites)
            else:
                chunks[buffer] = arena.allocate(problem.sizes[buffer])
        for chunk in (*scratch, *map(chunks.pop, ending)):
            arena.free(*chunk)
    return arena.touched


def _last_uses(problem: Problem, schedule: Schedule) -> list[list[int]]:
    needed, found = set(problem.outputs), []
    for task in (problem.tasks[index] for index in reversed(schedule)):
        found.append([buffer for buffer in task.reads + task.writes if buffer not in needed])
        needed.update(task.reads)
        needed.difference_update(task.writes)
    return found[::-1]


class _Allocator:
    def __init__(self, shape: ArenaShape) -> None:
        self._next_region, self._most_waste = shape.first_region, shape.most_waste
        self._tables = 0
        self._high_water: list[int] = []
        # The free chunks three ways: as (size, start) in rising order, by start and by end.
        self._by_size: list[tuple[int, int]] = []
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    @property
    def touched(self) -> int:
        return sum(self._high_water) + self._tables

    def allocate(self, size: int) -> tuple[int, int]:
        """The chunk's start and end."""
        size = max(-(-size // ALIGNMENT), 1) * ALIGNMENT
        if not self._by_size or self._by_size[-1][0] < size:
            self._add_region(size)
        found, start = self._by_size[bisect_left(self._by_size, (size, 0))]
        end = self._take(start)
        if found - size >= min(size, self._most_waste):
            self.free(start + size, end)
            end = start + size
        region, offset = divmod(start, _REGION_SPACING)
        self._high_water[region] = max(self._high_water[region], offset + size)
        return start, end

    def free(self, start: int, end: int) -> None:
        if start in self._start_of:
            start = self._start_of[start]
            self._take(start)
        if end in self._end_of:
            end = self._take(end)
        insort(self._by_size, (end - start, start))
        self._end_of[start], self._start_of[end] = end, start

    def _take(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end], self._by_size[bisect_left(self._by_size, (end - start, start))]
        return end

    def _add_region(self, least: int) -> None:
        size = self._next_region
        while size < least:
            size *= 2
        self._next_region = size * 2 if size == self._next_region else size
        start = len(self._high_water) * _REGION_SPACING
        self._high_water.append(0)
        self._tables += size // _TABLE_SHARE
        self.free(start, start + size)
