import itertools
import random
from functools import reduce

import pytest

from graphwright.analysis.partition.check import check_fusion, check_maximal
from graphwright.analysis.partition.explain import explain_apart, splits_of
from graphwright.analysis.partition.fusion import find_groups
from graphwright.analysis.partition.intervals import Intervals
from graphwright.analysis.partition.layout import lay_out_groups
from graphwright.tests.analysis.partition.graphs import (
    problem_from,
    random_problem,
    reference_groups,
)
from graphwright.views.partition.replay import replay

CROSSING = "0C 1C 2O(0) 3O(1) 4C(0,3) 5C(1,2)"
REGRESSION = "0C 1C 2O(1) 3C(0,2) 4C 5O(4) 6C(1,5) 7C(0,4)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("0C 1C(0) 2O(1) 3C(1,2) 4C(3)", ((0, 1), (3, 4)), id="detour"),
        pytest.param("0C 1C 2C(0,1) 3O(0) 4C(1,3) 5C(2)", ((0, 1, 2, 5),), id="merge"),
        pytest.param(CROSSING, ((0, 4),), id="crossing"),
        pytest.param(REGRESSION, ((0, 3, 7), (1, 6)), id="regression"),
        pytest.param("0C 1O(0) 2C(0,1) 3C 4C(2,3) 5C(3,0)", ((2, 3, 4, 5),), id="spread"),
        pytest.param("0C 1C(0) 2S(1) 3C(1,2)", ((0, 1), (2, 3)), id="start-only"),
    ],
)
def test_worked_examples(text, expected):
    problem = problem_from(text)
    assert find_groups(problem) == reference_groups(problem) == expected


def test_intervals_example():
    first, second = Intervals(((0, 2), (5, 5))), Intervals(((3, 4),))
    assert str(first.union(second)) == "[0,5]"
    assert not first.intersects(second)


def test_intervals_agree_with_sets():
    def intervals_of(numbers):
        return reduce(Intervals.union, (Intervals(((n, n),)) for n in numbers), Intervals(()))

    sets = [set(s) for size in range(7) for s in itertools.combinations(range(6), size)]
    for a, b in itertools.product(sets, repeat=2):
        first, second = intervals_of(a), intervals_of(b)
        union = first.union(second)
        assert set(union) == a | b
        assert all(high + 1 < low for (_, high), (low, _) in itertools.pairwise(union.ranges))
        assert first.intersects(second) == bool(a & b)
        assert (union is first) == (a >= b)
        assert (union is second) == (a < b)


def test_random_graphs_match_the_slow_reference():
    for seed in range(100):
        problem = random_problem(random.Random(seed), 150)
        groups = find_groups(problem)
        assert groups == reference_groups(problem), seed
        assert not [*check_fusion(problem, groups), *check_maximal(problem, groups)], seed


@pytest.mark.parametrize("caps", [{}, {"max_size": 4}, {"max_inputs": 3}])
def test_every_split_has_a_true_explanation(caps):
    reasons = set()
    for seed in range(30):
        problem = random_problem(random.Random(seed), 40, **caps)
        layout = lay_out_groups(problem)
        if "max_inputs" not in caps:
            assert not list(check_maximal(problem, layout.groups)), seed
        unit = {node: layout.group_of.get(node, -1 - node) for node in problem.dag.order}
        for producer, reader in splits_of(layout):
            found = explain_apart(layout, reader, producer, str)
            reasons.add(found.reason)
            if found.reason == "cycle":
                stops = [producer, *(node for edge in found.path for node in edge), reader]
                assert set(found.path) <= set(problem.dag.edges())
                assert all(unit[a] == unit[b] for a, b in zip(stops[::2], stops[1::2], strict=True))
                assert len({unit[node] for node in stops}) > 2
    assert reasons == {"cycle", "start-only", "phase", *(cap.replace("_", "-") for cap in caps)}


def test_under_a_cap_the_join_that_keeps_most_bytes_wins():
    problem = problem_from("0C 1C 2C(0,1)", max_size=2)
    assert find_groups(problem, tensor_bytes={"t0": 4, "t1": 400}) == ((1, 2),)
    assert find_groups(problem) == ((0, 2),)


def test_no_group_spans_the_phase_cut():
    assert find_groups(problem_from("0C 1C(0) 2C(1) 3C(2,0)", forward={0, 1})) == ((0, 1), (2, 3))


def test_a_deep_chain_needs_no_recursion():
    text = "0C " + " ".join(f"{node}C({node - 1})" for node in range(1, 5000))
    assert find_groups(problem_from(text)) == (tuple(range(5000)),)


@pytest.mark.parametrize(
    ("text", "answer", "words"),
    [
        (CROSSING, [{0, 4}, {1, 5}], "waits on itself"),
        (REGRESSION, [{0, 3, 4, 7}, {1, 6}], "waits on itself"),
        ("0C 1O(0)", [{0, 1}], "opaque"),
        ("0C 1S(0)", [{0, 1}], "start-only"),
        ("0C 1C", [{0, 1}], "not connected"),
        ("0C 1C(0)", [{0}], "alone"),
        ("0C 1C(0) 2C(1)", [{0, 1}, {1, 2}], "more than one"),
        ("0C 1C(0)", [{0, 9}], "not a computing node"),
    ],
)
def test_the_checker_marks_a_wrong_answer(text, answer, words):
    assert any(words in found.problem for found in check_fusion(problem_from(text), answer))


def test_the_checker_notices_a_join_left_out():
    assert list(check_maximal(problem_from("0C 1C(0) 2C(1)"), [{0, 1}]))
    assert list(check_maximal(problem_from(CROSSING), []))
    assert not list(check_maximal(problem_from(CROSSING), [{1, 5}]))


def test_the_steps_show_the_late_exclusion():
    steps = []
    find_groups(problem_from(REGRESSION), steps)
    assert [step.action for step in steps[-3:]] == ["join", "spread", "refuse"]
    assert [str(step.state["excluded"]) for step in steps[-3:]] == ["[1,1]", "[1,2]", "[1,2]"]


def test_replaying_the_steps_gives_the_groups():
    for seed in range(20):
        problem, steps = random_problem(random.Random(seed), 60), []
        groups = find_groups(problem, steps)
        state = replay(steps, len(steps))
        assert sorted(tuple(sorted(g)) for g in state.members.values() if g[1:]) == list(groups)
        assert groups == find_groups(problem)
