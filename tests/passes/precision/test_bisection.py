import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphwright.passes.precision.bisection import Bisection, reversals, target_between
from graphwright.passes.precision.check import check_best_cut, check_split

CHAIN = (8, 4, 2, 1, 1, 0)


class Chain:
    """Node n lies at depth n, and adds its harm to an error of 1 when it is lowered."""

    def __init__(self, harms, target, costs=None):
        self.harms = dict(enumerate(harms, start=1))
        self.depths = {node: node for node in self.harms}
        self.asked, self.steps = [], []
        costs = dict(enumerate(costs or [1] * len(harms), start=1))
        self.search = Bisection(self.depths, len(harms) + 1, costs, self.ask, target, self.steps)

    def error(self, low):
        return 1 + sum(self.harms[node] for node in low)

    def ask(self, low):
        self.asked.append(low)
        return self.error(low)

    def curve(self, side):
        def is_low(node, cut):
            return node > cut if side == "front" else node < cut

        cuts = range(len(self.harms) + 2)
        return {cut: self.error([n for n in self.harms if is_low(n, cut)]) for cut in cuts}


@pytest.mark.parametrize(
    ("side", "ratio", "probes", "depth"),
    [
        ("front", 0.5, [(3, 3), (1, 9)], 1),
        ("front", 0.25, [(3, 3), (1, 9), (2, 5)], 2),
        ("back", 0.5, [(3, 13), (1, 1), (2, 9)], 2),
    ],
)
def test_a_tie_with_the_target_passes_and_no_cut_is_tried_twice(side, ratio, probes, depth):
    chain = Chain(CHAIN, target_between(1, 17, ratio))
    assert chain.search.run(side).depth == depth
    assert [(step.state["depth"], step.state["error"]) for step in chain.steps] == probes
    assert len(chain.asked) == len(set(chain.asked))


@pytest.mark.parametrize("side", ["front", "back", "auto"])
def test_the_ratios_0_and_1_give_the_extremes(side):
    assert Chain([3, 2, 1], target_between(1, 7, 0)).search.run(side).low == set()
    assert Chain([3, 2, 1], target_between(1, 7, 1)).search.run(side).low == {1, 2, 3}


def test_when_no_cut_passes_the_answer_is_none_and_not_all_low():
    assert Chain(CHAIN, target=0.5).search.run() is None


def test_a_low_precision_that_beats_the_high_one_is_taken():
    chain = Chain([-0.25, -0.25], target_between(1, 0.5, 0.5))
    assert chain.search.run().low == {1, 2}


harms = st.lists(st.integers(0, 9), min_size=1, max_size=60)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(harms, st.floats(0, 1), st.sampled_from(["front", "back"]))
def test_on_a_monotone_curve_it_finds_what_a_full_scan_does(harms, ratio, side):
    target = target_between(1, 1 + sum(harms), ratio)
    chain = Chain(harms, target)
    cut = chain.search.run(side)
    assert not list(check_best_cut(chain.curve(side), target, side, cut.depth))
    assert not list(check_split(chain.depths, side, cut.depth, cut.low))
    assert len(set(chain.asked)) == len(chain.asked) <= 2 + math.ceil(math.log2(len(harms) + 1))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=1), st.floats(0, 1))
def test_auto_is_as_cheap_as_the_cheaper_side(nodes, ratio):
    harms, costs = zip(*nodes, strict=True)
    target = target_between(1, 1 + sum(harms), ratio)

    def saved(side):
        return sum(costs[node - 1] for node in Chain(harms, target, costs).search.run(side).low)

    assert saved("auto") == max(saved("front"), saved("back"))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=30), st.integers(1, 20))
def test_on_any_curve_the_answer_was_measured_and_passes(harms, target):
    chain = Chain(harms, target)
    cut = chain.search.run()
    assert cut.low in chain.asked
    assert chain.error(cut.low) == cut.error <= target


def test_a_scan_finds_the_dip_that_halving_steps_over():
    chain = Chain([9, -9, 3, 3, 3, 0], target=2)
    assert chain.search.run("front").depth == 5
    chain.search.scan(evaluations=100)
    assert (chain.search.best.side, chain.search.best.depth) == ("front", 1)
    assert ("front", 2) in {(c.side, c.depth) for c in reversals(tuple(chain.search.cuts.values()))}


@pytest.mark.parametrize(("side", "harms"), [("front", [0, 0, 0, 9]), ("back", [9, 0, 0, 0])])
def test_a_scan_keeps_to_the_side_that_was_asked_for(side, harms):
    search = Chain(harms, target=2).search
    search.run(side)
    search.scan(evaluations=100)
    assert {cut.side for cut in search.cuts.values()} == {search.best.side} == {side}


def test_the_checkers_say_what_is_wrong_with_an_answer():
    curve = Chain(CHAIN, 5).curve("front")
    assert "above 5" in next(check_best_cut(curve, 5, "front", 1)).problem
    assert "the cut at 2" in next(check_best_cut(curve, 5, "front", 3)).problem
    assert "never measured" in next(check_best_cut({}, 5, "front", 3)).problem
    wrong = check_split({1: 1, 2: 2, 3: 3}, "front", 2, low={2})
    assert [violation.subject for violation in wrong] == [2, 3]
