import itertools
import random

import pytest

from graphwright.analysis.partition.check import check_groups, check_regions
from graphwright.analysis.partition.regions import count_regions, find_regions
from graphwright.core.dag import Dag
from graphwright.tests.analysis.partition.graphs import dag_of, random_problem
from graphwright.views.partition.replay import replay


def random_case(seed, size):
    rng = random.Random(seed)
    dag = random_problem(rng, size).dag
    return dag, {node for node in dag.order if rng.random() < 0.4}


def test_no_assignment_has_fewer_regions():
    for seed in range(60):
        dag, rejected = random_case(seed, 10)
        supported = [node for node in dag.order if node not in rejected]
        fewer = max(len(find_regions(dag, rejected).groups) - 1, 0)
        for choice in itertools.product(range(fewer), repeat=len(supported)) if supported else ():
            pairs = list(zip(supported, choice, strict=True))
            groups = [[node for node, region in pairs if region == r] for r in range(fewer)]
            assert list(check_groups(dag, groups)), seed


def test_random_regions_pass_the_checker():
    for seed in range(100):
        dag, rejected = random_case(seed, 150)
        found = find_regions(dag, rejected)
        assert not list(check_regions(dag, rejected, found.groups, found.proof)), seed


def test_counting_many_at_once_equals_one_at_a_time():
    for seed in range(30):
        dag, rejected = random_case(seed, 60)
        admissions = [{node for node in rejected if node % 3 == rest} for rest in range(3)]
        expected = [len(find_regions(dag, rejected - nodes).groups) for nodes in admissions]
        assert count_regions(dag, rejected, admissions) == expected


def test_work_on_weights_waits_for_its_reader():
    reads = {0: ("w",), 1: ("x",), 2: ("t1",), 3: ("t2", "t0")}
    dag, steps = Dag(tuple(reads), reads, {node: (f"t{node}",) for node in reads}, ("x",)), []
    assert find_regions(dag, {2}, steps).groups == ((1,), (0, 3))
    assert replay(steps, len(steps)).members == {0: [1], 1: [3, 0]}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([{0, 2, 3}], "waits on itself"),
        ([{0}, {2}, {3}], "the path calls for 2"),
        ([{0, 1}, {2, 3}], "cannot run it"),
        ([{0}, {2}], "is in no region"),
    ],
)
def test_the_checker_marks_a_wrong_answer(answer, words):
    dag = dag_of([[], [0], [1], [2]])
    assert any(words in found.problem for found in check_regions(dag, {1}, answer, (0, 1, 2)))
