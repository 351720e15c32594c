import random
from dataclasses import replace

import networkx as nx
import pytest

from graphwright.analysis.critical_path import check_critical_path, find_critical_path
from graphwright.analysis.depth import Depths, check_depths, measure_depths
from graphwright.analysis.depth_layers import Cuts, check_cut, find_cuts
from graphwright.core.dag import Dag
from graphwright.tests.models import model_from

SKIP = model_from(
    """g (float[2] x) => (float[2] e) <float[2] w = {1, 2}> {
        k = Neg(w)  a = Mul(x, k)  b = Relu(a)  c = Relu(b)  e = Add(a, c)
    }"""
)
K, A, B, C, E = (node.id for node in SKIP.graph.nodes)


def random_dag(seed):
    rng = random.Random(seed)
    names = ["x", "weight"]
    reads = {}
    for node in range(rng.randint(1, 30)):
        reads[node] = tuple(rng.sample(names, rng.randint(1, 2)))
        names.append(f"t{node}")
    writes = {node: (f"t{node}",) for node in reads}
    return Dag(tuple(reads), reads, writes, ("x",), tuple(rng.sample(names, 2)))


def test_depth_is_the_longest_distance_and_constants_have_none():
    steps = []
    assert measure_depths(Dag.of(SKIP), steps).level == {A: 1, B: 2, C: 3, E: 4}
    assert [step.action for step in steps] == ["constant", "follow", "follow", "follow", "join"]


def test_a_captured_tensor_is_an_edge_and_a_default_is_no_input():
    model = model_from(
        """g (float[2] x, bool c) => (float[2] y, bool n) <bool c = {1}> {
            n = Not(c)  a = Relu(x)
            y = If(n) <then_branch = t () => (float[2] p) { p = Neg(a) },
                       else_branch = e () => (float[2] q) { q = Neg(x) }>
        }"""
    )
    level = measure_depths(Dag.of(model)).level
    assert [level.get(node.id) for node in model.graph.nodes] == [None, 1, 2]


@pytest.mark.parametrize("wrong", [{E: 2}, {E: 5}, {K: 1}, {A: 0}])
def test_the_checker_marks_a_wrong_answer(wrong):
    answer = Depths({A: 1, B: 2, C: 3, E: 4} | wrong)
    assert set(wrong) <= {violation.subject for violation in check_depths(Dag.of(SKIP), answer)}


def test_a_skip_connection_crosses_every_cut_that_it_spans():
    dag = Dag.of(SKIP)
    depths = measure_depths(dag)
    cuts = find_cuts(dag, depths)
    assert ["".join(cuts.crossing(cut)) for cut in range(5)] == ["x", "a", "ab", "ac", "e"]
    assert [v.subject for v in check_cut(dag, depths, Cuts({"b": range(2, 3)}), 2)] == ["a"]


@pytest.mark.parametrize("seed", range(30))
def test_against_networkx(seed):
    dag = random_dag(seed)
    graph = nx.DiGraph([("x", node) for node in dag.readers.get("x", ())] + list(dag.edges()))
    graph.add_node("x")
    nx.set_edge_attributes(graph, -1, "weight")
    distances = nx.single_source_bellman_ford_path_length(graph, "x")
    depths = measure_depths(dag)
    assert depths.level == {node: -length for node, length in distances.items() if node != "x"}
    assert not list(check_depths(dag, depths))

    cuts = find_cuts(dag, depths)
    counts = cuts.totals(dict.fromkeys(cuts.spans, 1))
    for cut in range(depths.deepest + 1):
        assert not list(check_cut(dag, depths, cuts, cut))
        assert counts.get(cut, 0) == len(cuts.crossing(cut))

    time = {node: (node * 7 + seed) % 5 for node in depths.level}
    timed = nx.DiGraph()
    edges = graph.subgraph(distances).edges
    timed.add_weighted_edges_from((source, target, time[target]) for source, target in edges)
    path = find_critical_path(dag, time)
    assert path.length == nx.dag_longest_path_length(timed)
    assert not list(check_critical_path(dag, time, path))


def test_the_checker_marks_a_path_that_is_not_the_longest():
    dag, time = Dag.of(SKIP), dict.fromkeys([A, B, C, E], 1.0)
    shortcut = replace(find_critical_path(dag, time), nodes=(A, E), length=2.0)
    assert list(check_critical_path(dag, time, shortcut))
