import pytest

from graphwright.benchmarks.recompute_oracle import random_problem, training_chain
from graphwright.passes.recompute.blocks import plan_for_splits, split_at_threshold
from graphwright.passes.recompute.check import check_schedule
from graphwright.passes.recompute.megengine import SearchOptions, SplitSearch, plan_like_megengine
from graphwright.passes.recompute.problem import Problem, Task, unchanged

CHAIN = training_chain(8)


def copied(problem, plan):
    return " ".join(problem.tasks[index].label for index in plan.copies)


@pytest.mark.parametrize(
    ("splits", "threshold", "peak", "copies"),
    [
        ((15,), 10, 9, ""),
        ((4, 15), 5, 9, ""),
        ((2, 5, 15), 3, 7, "a1 a2"),
        ((3, 7, 15), 4, 6, "a1 a2 a3"),
        # At g5 this holds a2, the copies of a3, a4 and a5, g6 and g5.
        ((1, 5, 6, 15), None, 6, "a3 a4 a5 a1"),
        ((2, 5, 6, 15), None, 5, "a4 a5 a1 a2"),
    ],
)
def test_split_points_give_the_worked_plans(splits, threshold, peak, copies):
    plan = plan_for_splits(CHAIN, splits)
    assert (plan.peak, copied(CHAIN, plan)) == (peak, copies)
    assert threshold is None or split_at_threshold(CHAIN, threshold) == splits


@pytest.mark.parametrize(("layers", "peak"), [(8, 6), (16, 8), (64, 16), (100, 20)])
def test_presets_reach_twice_the_square_root(layers, peak):
    assert plan_like_megengine(training_chain(layers)).plan.peak == peak


def test_the_genetic_search_beats_every_threshold_and_repeats_itself():
    first, second = (plan_like_megengine(CHAIN, None, SearchOptions(generations=20)) for _ in "12")
    assert first.plan.peak == 5
    assert first == second


def test_refinement_spends_the_budget_and_no_more():
    search = SplitSearch(CHAIN, SearchOptions())
    assert search.refine((3, 7, 15), 7) == (0, 3, 7, 15)
    for budget, copies in [(6, 3), (7, 2), (8, 1), (9, 0), (50, 0)]:
        plan = plan_like_megengine(CHAIN, budget).plan
        assert plan.peak <= budget
        assert len(plan.copies) == copies


def test_refinement_keeps_the_dearest_node_first():
    dear = [
        Task(t.node, t.label, t.reads, t.writes, 1 + 9 * (t.label == "a3")) for t in CHAIN.tasks
    ]
    problem = Problem(tuple(dear), CHAIN.sizes, CHAIN.names, frozenset())
    refined = SplitSearch(problem, SearchOptions()).refine((3, 7, 15), 7)
    assert copied(problem, plan_for_splits(problem, refined)) == "a1 a2"


def test_thresholds_cut_only_at_marked_endpoints():
    assert split_at_threshold(CHAIN, 2, endpoints={2, 6}) == (2, 6, 15)


@pytest.mark.parametrize("tries", [0, 1])
def test_degenerate_searches_do_not_divide_by_zero(tries):
    empty = Problem((Task(0, "n", (), (0,)),), (0,), ("t",), frozenset())
    options = SearchOptions(threshold_tries=tries, generations=3, pool_size=1)
    assert plan_like_megengine(empty, None, options).plan.peak == 0
    assert plan_like_megengine(CHAIN, None, options).plan.peak <= 9


@pytest.mark.parametrize("seed", range(20))
def test_every_plan_tried_is_sound(seed):
    problem = random_problem(seed, 30, irregular=True)
    search = SplitSearch(problem, SearchOptions(generations=2))
    search.try_presets()
    search.evolve()
    for plan in search.tried.values():
        assert not list(check_schedule(problem, plan.schedule, plan.peak))
        assert len(set(plan.copies)) == len(plan.copies)
        assert list(dict.fromkeys(plan.schedule)) == list(range(30))
    assert search.plan(search.best).peak <= unchanged(problem).peak


def test_the_search_tells_each_stage():
    steps = []
    plan_like_megengine(CHAIN, 7, SearchOptions(generations=2), steps)
    assert {"baseline", "threshold", "genetic", "refine", "choose"} <= {s.action for s in steps}
