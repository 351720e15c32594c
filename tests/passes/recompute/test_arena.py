import pytest

from graphwright.benchmarks.recompute_oracle import random_problem
from graphwright.passes.recompute.arena import best_arena, touched_bytes
from graphwright.passes.recompute.problem import Problem, Task, unchanged
from graphwright.runtime.settings import ArenaShape

MIB = 1 << 20


def chain(*mebibytes):
    tasks = (Task(i, f"n{i}", (i - 1,) if i else (), (i,)) for i in range(len(mebibytes)))
    sizes = tuple(size * MIB for size in mebibytes)
    return Problem(tuple(tasks), sizes, ("t",) * len(sizes), frozenset())


@pytest.mark.parametrize(
    ("sizes", "high_water"),
    [
        ((2, 1, 2), 3),  # The third tensor fits the gap that the first has left.
        ((2, 1, 3), 6),  # Here it does not.
        ((2, 1, 1, 3), 4),  # The second's place has joined the gaps on both sides of it.
    ],
)
def test_gaps_are_reused_and_joined(sizes, high_water):
    problem, table = chain(*sizes), 32 * MIB // 32
    touched = touched_bytes(problem, unchanged(problem).schedule, ArenaShape(32 * MIB, 256))
    assert touched == high_water * MIB + table


def test_a_sized_arena_is_chosen_only_where_it_pays():
    growing = chain(4, 8, 16, 1, 32)
    plan = unchanged(growing)
    assert best_arena(growing, plan).bytes < touched_bytes(growing, plan.schedule, ArenaShape())
    assert best_arena(chain(1, 1, 1), unchanged(chain(1, 1, 1))).shape is None


@pytest.mark.parametrize("seed", range(10))
def test_the_arena_holds_at_least_the_peak(seed):
    problem = random_problem(seed, 40, irregular=True)
    plan = unchanged(problem)
    assert touched_bytes(problem, plan.schedule, ArenaShape(256)) >= 256 * plan.peak / 8
