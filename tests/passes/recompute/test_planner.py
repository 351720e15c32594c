from functools import cache
from random import Random

import pytest

from graphwright.benchmarks.recompute_oracle import (
    fewest_added_flops,
    random_problem,
    training_chain,
)
from graphwright.passes.recompute.check import check_schedule
from graphwright.passes.recompute.evict import Evictor, Policy
from graphwright.passes.recompute.megengine import plan_like_megengine
from graphwright.passes.recompute.planner import Planner
from graphwright.passes.recompute.problem import Problem, Task, live_bytes, plan_of, unchanged
from graphwright.passes.recompute.prune import prune
from graphwright.passes.recompute.reorder import find_orders

CHAIN = training_chain(8)


@cache
def chain_planner():
    return Planner(CHAIN)


def test_the_worked_example_reaches_five_with_four_copies():
    plan = chain_planner().plan().plan
    assert (plan.peak, len(plan.copies)) == (5, 4)


def test_the_frontier_of_the_worked_example_is_optimal():
    found = {plan.peak: plan.added_flops for plan in chain_planner().frontier}
    assert found == {3: 21, 4: 7, 5: 4, 6: 3, 7: 2, 8: 1, 9: 0}
    assert [fewest_added_flops(CHAIN, peak) for peak in (2, 3, 4, 5)] == [None, 21, 7, 4]


@pytest.mark.parametrize("seed", range(10))
def test_small_graphs_get_the_optimum_of_an_exhaustive_search(seed):
    problem = random_problem(seed, 8)
    planner = Planner(problem)
    for budget in range(problem.lower_bound, unchanged(problem).peak):
        plan = planner.plan(budget).plan
        found = plan.added_flops if plan.peak <= budget else None
        assert found == fewest_added_flops(problem, budget)


@pytest.mark.parametrize("seed", range(3))
def test_it_is_never_dearer_than_megengine(seed):
    problem = random_problem(seed, 24, irregular=True)
    planner = Planner(problem)
    for rival in planner.baseline:
        plan = planner.plan(rival.peak).plan
        assert plan.peak <= rival.peak
        assert plan.added_flops <= plan_like_megengine(problem, rival.peak).plan.added_flops


@pytest.mark.parametrize("seed", range(60))
def test_evicting_and_pruning_are_sound_and_leave_no_needless_copy(seed):
    problem, random = random_problem(seed, 25, irregular=True), Random(seed)
    order = random.choice(find_orders(problem, random))
    effects = [index for index in order if problem.tasks[index].has_effects]
    assert effects == sorted(effects)
    for budget in range(plan_of(problem, order).peak, problem.lower_bound, -3):
        schedule = Evictor(problem, order, budget, Policy(revival=seed % 2 / 2)).schedule()
        if schedule is None:
            break
        limit = max(budget, plan_of(problem, schedule).peak)
        plan = prune(problem, schedule, budget)
        assert not list(check_schedule(problem, plan.schedule, plan.peak))
        assert list(check_schedule(problem, plan.schedule, plan.peak - 1))
        assert plan.peak <= limit
        for place, index in enumerate(plan.schedule):
            if index in plan.schedule[:place]:
                without = plan.schedule[:place] + plan.schedule[place + 1 :]
                assert max(live_bytes(problem, without)) > budget


def test_reordering_comes_before_copying():
    """Four wide tensors are all made before any is summed up."""
    tasks = [Task(i, f"wide{i}", (), (i,)) for i in range(4)]
    tasks += [Task(4 + i, f"sum{i}", (i,), (4 + i,)) for i in range(4)]
    tasks.append(Task(8, "join", (4, 5, 6, 7), (8,), pinned=True))
    problem = Problem(tuple(tasks), (100,) * 4 + (1,) * 5, tuple("abcdefghi"), frozenset({8}))
    plan = Planner(problem).plan().plan
    assert (unchanged(problem).peak, plan.peak, plan.copies) == (401, 104, ())


def test_an_impossible_budget_gives_a_lowest_peak_that_can_be_asked_for():
    lowest = chain_planner().plan(1).plan
    assert lowest.peak == 3
    assert chain_planner().plan(lowest.peak).plan.peak == 3


def test_an_answer_does_not_depend_on_earlier_questions():
    chain_planner().plan(4)
    assert chain_planner().plan(6) == Planner(CHAIN).plan(6)


def test_the_recorded_steps_are_those_of_the_chosen_plan():
    steps = []
    plan = chain_planner().plan(5, steps=steps).plan
    actions = [step.action for step in steps]
    assert (actions[0], actions[-1]) == ("reorder", "choose")
    assert {s.nodes[0] for s in steps if s.action == "recompute"} >= set(plan.copies)


@pytest.mark.parametrize(
    ("schedule", "problem"),
    [
        (range(15), "never runs"),
        ([1, 0, *range(2, 16)], "reads a1 before it exists"),
        ([*range(16), 15], "may run only once"),
        (range(16), "needs 9 B, which is 1 B over the budget"),
    ],
)
def test_the_checker_marks_an_answer_made_by_hand(schedule, problem):
    assert problem in [fault.problem for fault in check_schedule(CHAIN, tuple(schedule), 8)]
