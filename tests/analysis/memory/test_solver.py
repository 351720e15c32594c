import random
from itertools import permutations

import numpy as np
import pytest

from graphwright.analysis.memory import solve as solve_module
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.greedy import Heuristic, place, somas_recipes
from graphwright.analysis.memory.intervals import Interval, check_offsets
from graphwright.analysis.memory.problem import AllocationProblem
from graphwright.analysis.memory.search import OffsetSearch
from graphwright.analysis.memory.sections import Sections
from graphwright.analysis.memory.solve import solve


def problem_of(rows):
    return AllocationProblem.of_intervals(*zip(*rows, strict=True))


def assert_valid(rows, offsets):
    intervals = [Interval(str(index), *row) for index, row in enumerate(rows)]
    assert not list(check_offsets(intervals, offsets.tolist()))


def tiling(chance, width=60, height=40):
    """Rectangles that fill a box with no gap, so that the best arena is known."""
    skyline, rows = np.zeros(width, int), []
    while (level := skyline.min()) < height:
        lower = upper = int(skyline.argmin())
        longest = chance.randint(2, 25)
        while upper < width and skyline[upper] == level and upper - lower < longest:
            upper += 1
        size = min(chance.randint(1, 13), height - int(level))
        skyline[lower:upper] += size
        rows.append((lower, upper, size))
    chance.shuffle(rows)
    return rows


def slow_heuristic(rows, best_fit, shared_objects):
    """SOMAS's rule, trying every address."""
    offsets, walls = {}, [0]
    for index in sorted(range(len(rows)), key=lambda index: -rows[index][2]):
        lower, upper, size = rows[index]
        taken = {
            address
            for other, offset in offsets.items()
            if rows[other][0] < upper and lower < rows[other][1]
            for address in range(offset, offset + rows[other][2])
        }
        top = walls[-1] if shared_objects else max(taken, default=-1) + 1
        gaps = []
        for address in (a for a in range(top) if a not in taken):
            if address - 1 in taken or address in walls:
                gaps.append([])
            gaps[-1].append(address)
        fitting = [gap for gap in gaps if len(gap) >= size]
        region = lambda gap: sum(wall <= gap[0] for wall in walls)  # noqa: E731
        best = min(fitting, key=lambda gap: (region(gap), len(gap) * best_fit), default=[top])
        offsets[index] = best[0]
        if shared_objects and not fitting:
            walls.append(top + size)
    return [offsets[index] for index in range(len(rows))]


def test_the_four_heuristics_are_those_of_somas():
    for seed in range(12):
        rows = tiling(random.Random(seed))
        problem = problem_of(rows)
        for recipe in somas_recipes(problem):
            expected = slow_heuristic(rows, recipe.best_fit, recipe.shared_objects)
            assert place(problem, recipe, Effort(0)).tolist() == expected


def test_the_search_finds_perfect_packings_that_the_heuristics_miss():
    missed = 0
    for seed in range(8):
        rows = tiling(random.Random(seed))
        solution = solve(problem_of(rows), Effort(5e6))
        assert_valid(rows, solution.offsets)
        assert solution.height == solution.bound == 40
        missed += min(solution.baseline.values()) > 40
    assert missed >= 6


def test_the_search_is_exact():
    """First fit in some order is optimal, so trying all orders gives the truth."""
    for seed in range(12):
        chance = random.Random(seed)
        lowers = [chance.randrange(5) for _ in range(5)]
        rows = [(lower, lower + chance.randint(1, 3), chance.randint(1, 4)) for lower in lowers]
        problem = problem_of(rows)
        layouts = (place(problem, Heuristic("", o), Effort(0)) for o in permutations(range(5)))
        best = min(map(problem.height, layouts))
        sections = Sections(problem, range(5), [0])
        search = OffsetSearch(sections, Effort(1e9))
        assert search.dive(best - 1, 10**5) == "impossible"
        assert (search.dive(best, 10**5) + sections.size).max() == best


def test_the_search_ends_by_itself_where_the_bound_cannot_be_met():
    rows = [(0, 1, 2), (0, 2, 2), (1, 3, 1), (1, 4, 1), (2, 4, 1), (3, 5, 2), (4, 5, 2)]
    effort = Effort(1e8)
    solution = solve(problem_of(rows), effort)
    assert (solution.bound, solution.height) == (4, 5)
    assert not effort.is_spent


def test_problems_too_large_to_search_whole_still_improve_and_repeat(monkeypatch):
    monkeypatch.setattr(solve_module, "_SEARCHED_BUFFERS", 10)
    rows = tiling(random.Random(1), width=100)
    first, second = (solve(problem_of(rows), Effort(2e5)) for _ in range(2))
    assert_valid(rows, first.offsets)
    assert first.bound <= first.height < min(first.baseline.values())
    assert first.offsets.tolist() == second.offsets.tolist()


def test_a_member_of_a_block_is_kept_only_from_its_own_conflicts():
    release = np.array([[1], [3], [3]], np.int32)
    problem = AllocationProblem([4, 4, 4], [0, 0, 1], [0, 0, 0], release, [1, 2])
    solution = solve(problem, Effort(1e5))
    assert (solution.height, solution.offsets.tolist()) == (8, [4, 0])


@pytest.mark.parametrize(("offsets", "is_valid"), [([0, 0, 4], True), ([0, 0, 3], False)])
def test_the_checker_takes_lifetimes_as_half_open(offsets, is_valid):
    intervals = [Interval("a", 0, 3, 4), Interval("b", 3, 9, 4), Interval("c", 0, 9, 4)]
    assert (not list(check_offsets(intervals, offsets))) == is_valid
