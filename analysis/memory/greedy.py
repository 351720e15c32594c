"""Places blocks one by one, each in a gap between the blocks that it conflicts with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.problem import AllocationProblem, Ints

_ENDLESS = np.array([1 << 62])
_ZERO = np.array([0])


@dataclass(frozen=True)
class Heuristic:
    """All that decides a layout, so that it can be made again with somebody listening."""

    name: str
    order: Sequence[int]
    best_fit: bool = False
    """Take the gap that leaves the least over, and not the lowest one."""
    shared_objects: bool = False
    """A block that fits no gap opens a region of its own size, whose ends no later one crosses."""
    fixed: Mapping[int, int] = field(default_factory=dict)
    """Offsets that a search has found. These blocks lead the order."""


@dataclass(frozen=True)
class GapChoice:
    block: int
    offset: int
    obstacles: int
    """The placed buffers that it conflicts with."""
    gaps: int
    """Those between or below them that are large enough."""


def somas_recipes(problem: AllocationProblem) -> list[Heuristic]:
    """MindSpore's four: largest first, with two layouts and two rules for choosing a gap."""
    order = np.argsort(-problem.block_size, kind="stable").tolist()
    return [
        Heuristic("single object, best fit", order, best_fit=True),
        Heuristic("single object, lowest fit", order),
        Heuristic("shared objects, best fit", order, best_fit=True, shared_objects=True),
        Heuristic("shared objects, lowest fit", order, shared_objects=True),
    ]


def place(
    problem: AllocationProblem,
    recipe: Heuristic,
    effort: Effort,
    listen: Callable[[GapChoice], None] | None = None,
) -> Ints:
    """Each block's offset."""
    offsets = np.zeros(len(problem.blocks), np.int64)
    start, end = np.zeros(len(problem), np.int64), np.zeros(len(problem), np.int64)
    is_placed = np.zeros(len(problem), np.bool_)
    walls = np.zeros(0, np.int64)
    for block in recipe.order:
        buffers, size = problem.blocks[block], int(problem.block_size[block])
        # Each obstacle rules out the offsets strictly between a low and a high. A buffer counts
        # only against the members of the block that it conflicts with.
        lows, highs = [_ENDLESS, walls - size], [_ZERO, walls]
        for buffer in buffers:
            others = problem.conflicts(buffer)
            placed = others.compress(is_placed.take(others))
            lows.append(start.take(placed) - (problem.inset[buffer] + problem.size[buffer]))
            highs.append(end.take(placed) - problem.inset[buffer])
            effort.spend(25 + len(others) / 100)
        bottoms, left_over = _gaps(np.concatenate(lows), np.concatenate(highs))
        if block in recipe.fixed:
            offset = recipe.fixed[block]
        else:
            offset = _choose(bottoms, left_over, walls, recipe)
        if recipe.shared_objects and offset == walls[-1:].sum():
            walls = np.append(walls, offset + size)
        offsets[block] = offset
        members = slice(buffers.start, buffers.stop)
        start[members] = offset + problem.inset[members]
        end[members] = start[members] + problem.size[members]
        is_placed[members] = True
        if listen:
            listen(GapChoice(block, offset, sum(map(len, highs[2:])), len(bottoms) - 1))
    return offsets


def _gaps(lows: Ints, highs: Ints) -> tuple[Ints, Ints]:
    """Where each gap that fits begins, and what it has to spare. The last one is endless.

    An offset is free when as many obstacles have ended below it as have begun, so their
    beginnings and ends can be sorted apart.
    """
    np.maximum(highs, 0, out=highs)
    lows.sort()
    highs.sort()
    fitting = (lows >= highs).nonzero()[0]
    bottoms = highs.take(fitting)
    return bottoms, lows.take(fitting) - bottoms


def _choose(bottoms: Ints, left_over: Ints, walls: Ints, recipe: Heuristic) -> int:
    if not recipe.best_fit or len(bottoms) <= 2:
        return int(bottoms[0])
    if recipe.shared_objects:
        end_of_first_region = walls[walls.searchsorted(bottoms[0], "right")]
        left_over = left_over[bottoms < end_of_first_region]
    return int(bottoms[left_over.argmin()])
