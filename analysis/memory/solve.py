"""Finds offsets: SOMAS's heuristics, then other orders, then search, until the bound is met."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, cycle

import numpy as np

from graphwright.analysis.memory.bound import heaviest_antichain
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.greedy import Heuristic, place, somas_recipes
from graphwright.analysis.memory.problem import AllocationProblem, Ints
from graphwright.analysis.memory.search import OffsetSearch
from graphwright.analysis.memory.sections import Sections
from graphwright.core.progress import report_progress

_BASELINE_WORK = 12e6
"""Only as many of the heuristics run as fit in this. All do, below some 10^8 conflicts."""
_SEARCHED_BUFFERS = 700
"""The search's tables grow with the square of this. Smaller buffers are fitted in afterwards."""
_AIMS = (0.5, 0.0, 0.25, 0.0, 0.8, 0.0)
"""Dives aim in turn at these places between the bound and the best height so far."""


@dataclass(frozen=True)
class Solution:
    offsets: Ints
    """Of the blocks."""
    height: int
    recipe: Heuristic
    bound: int
    antichain: Sequence[int]
    """The buffers that prove the bound."""
    baseline: Mapping[str, int]
    """The height from each of SOMAS's heuristics, up to the first that met the bound."""


def solve(problem: AllocationProblem, effort: Effort) -> Solution:
    report_progress("Finding the bound and a first layout")
    first, *others = somas_recipes(problem)
    work_before = effort.work_done
    solver = _Solver(problem, effort, first)
    baseline = {first.name: solver.height}
    work_of_one = effort.work_done - work_before
    for recipe in others:
        if solver.can_improve and work_of_one * (len(baseline) + 1) <= _BASELINE_WORK:
            report_progress("Trying SOMAS's heuristics", len(baseline), 1 + len(others))
            baseline[recipe.name] = solver.attempt(recipe)
    if solver.goes_on:
        solver.try_other_orders()
    if solver.goes_on:
        solver.search()
    if solver.goes_on:
        solver.promote_stragglers()
    return Solution(
        solver.offsets, solver.height, solver.recipe, solver.bound, solver.antichain, baseline
    )


class _Solver:
    def __init__(self, problem: AllocationProblem, effort: Effort, first: Heuristic) -> None:
        self._problem, self._effort = problem, effort
        self.antichain = heaviest_antichain(problem)
        self.bound = self._floor = int(problem.size[self.antichain].sum())
        self.recipe = first
        self.offsets = place(problem, first, effort)
        self.height = problem.height(self.offsets)

    @property
    def can_improve(self) -> bool:
        return self.height > self._floor

    @property
    def goes_on(self) -> bool:
        return self.can_improve and not self._effort.is_spent

    def attempt(self, recipe: Heuristic) -> int:
        return self._problem.height(self._lay_out(recipe))

    def _lay_out(self, recipe: Heuristic) -> Ints:
        offsets = place(self._problem, recipe, self._effort)
        if (height := self._problem.height(offsets)) < self.height:
            self.offsets, self.height, self.recipe = offsets, height, recipe
        return offsets

    def _report(self) -> None:
        stage = f"Searching, {self.height / self.bound - 1:.1%} above the bound"
        report_progress(stage, min(int(100 * self._effort.share_spent), 100), 100)

    def try_other_orders(self) -> None:
        for name, order in self._other_orders():
            if self.goes_on:
                self._report()
                self.attempt(Heuristic(name, order.tolist()))

    def _other_orders(self) -> Iterator[tuple[str, Ints]]:
        problem = self._problem
        size = problem.block_size
        lifetime = np.maximum.reduceat(problem.death - problem.birth, problem.first)
        in_bound = np.isin(np.arange(len(size)), problem.block_of[self.antichain])
        yield "size, then lifetime", np.lexsort((-lifetime, -size))
        yield "the bound's buffers first", np.lexsort((-size, -lifetime * in_bound))
        yield "size times lifetime", np.argsort(-size.astype(float) * lifetime, kind="stable")
        yield "lifetime", np.lexsort((-size, -lifetime))
        weights = [problem.size[problem.conflicts(buffer)].sum() for buffer in range(len(problem))]
        yield "conflict weight", np.lexsort((-size, -np.maximum.reduceat(weights, problem.first)))

    def search(self) -> None:
        """On a problem that is too large, settle the largest blocks, with half of the effort."""
        problem = self._problem
        by_size = np.argsort(-problem.block_size, kind="stable").tolist()
        buffers_so_far = np.cumsum([len(problem.blocks[block]) for block in by_size])
        searched = int(buffers_so_far.searchsorted(_SEARCHED_BUFFERS, "right"))
        is_whole = searched == len(by_size)
        sections = Sections(problem, by_size[:searched], self.antichain)
        search = OffsetSearch(sections, self._effort)
        unit = int(np.gcd.reduce(problem.size))
        floor, ceiling = self._floor, self.height
        for aim, patience in zip(cycle(_AIMS), _patience(), strict=False):
            if floor >= ceiling or not self.goes_on:
                break
            if not is_whole and self._effort.share_spent > 0.5:
                break
            self._report()
            height = floor + int(aim * (ceiling - floor)) // unit * unit
            found = search.dive(height, patience * (3 * searched + 30))
            if isinstance(found, np.ndarray):
                ceiling = int((found + sections.size).max())
                fixed = {sections.blocks[i]: int(found[i]) for i in found.argsort(kind="stable")}
                self.attempt(Heuristic("search", [*fixed, *by_size[searched:]], fixed=fixed))
            elif found == "impossible":
                floor = height + unit
        # Blocks of several buffers can interlock, in ways that building upwards never tries.
        if len(problem.blocks) == len(problem):
            self._floor = floor

    def promote_stragglers(self) -> None:
        """Local search on the order: blocks that stick out above the bound move forward."""
        problem, random = self._problem, np.random.default_rng(0)
        order = np.argsort(self.offsets, kind="stable")
        excess = np.maximum(self.offsets + problem.block_size - self.bound, 0)
        for _ in range(20 * len(order)):
            if not self.goes_on:
                break
            self._report()
            place_in_order = np.argsort(order).astype(float)
            stragglers = np.flatnonzero(excess >= excess.max() * random.uniform(0.5, 1))
            place_in_order[stragglers] *= random.uniform(-0.1, 1, len(stragglers))
            new_order = np.argsort(place_in_order, kind="stable")
            offsets = self._lay_out(Heuristic("local search", new_order.tolist()))
            new_excess = np.maximum(offsets + problem.block_size - self.bound, 0)
            if new_excess.max() <= excess.max():
                order, excess = new_order, new_excess


def _patience() -> Iterator[int]:
    """Mostly short dives, and now and then a longer one, so that every search ends at last."""
    for round_number in count(1):
        doublings = (round_number & -round_number).bit_length() - 1
        yield from [1 << doublings // 2] * len(_AIMS)
