import random
from itertools import product

import networkx as nx
import pytest

from graphwright.analysis.streams import ancestry as ancestry_module
from graphwright.analysis.streams.ancestry import find_ancestry
from graphwright.analysis.streams.assign import assign_streams, constant_nodes
from graphwright.analysis.streams.check import (
    check_ancestors,
    check_concurrency,
    check_streams,
    check_syncs,
)
from graphwright.analysis.streams.happens_before import HappensBefore
from graphwright.analysis.streams.schedule import build_schedule, predict_timeline
from graphwright.core.dag import Dag
from graphwright.core.errors import InputError
from graphwright.core.io.plain import parse_plain
from graphwright.tests.analysis.streams.graphs import (
    WORKED_EXAMPLE,
    digraph,
    plain,
    random_graph,
    times,
)
from graphwright.tests.models import model_from

A, B, C, D, E, F = range(6)
TWO = ((A, B, C, F), (D, E))


def random_cases(count=150):
    for seed in range(count):
        model = random_graph(chance := random.Random(seed))
        yield Dag.of(model), times(model), chance


@pytest.fixture
def example():
    return Dag.of(parse_plain(WORKED_EXAMPLE, ".dot"))


def problems(violations):
    return " | ".join(f"{v.subject} {v.problem}" for v in violations)


@pytest.mark.parametrize("count", [None, 2, 5])
def test_the_worked_example_gets_two_streams_that_feed_each_other(example, count):
    schedule = assign_streams(example, dict.fromkeys(example.order, 1.0), count)
    assert schedule.streams == TWO
    assert schedule.syncs == ((A, D), (E, F))
    ancestry = find_ancestry(example, schedule.stream_of)
    assert ancestry.ancestors == ((1,), (0,))
    assert ancestry.cycles == ((0, 1),)


def test_full_concurrency_needs_the_reduction_less_a_maximum_matching():
    for dag, time, _ in random_cases():
        schedule = assign_streams(dag, time)
        reduction = nx.transitive_reduction(digraph(dag))
        halves = nx.Graph((("from", a), ("to", b)) for a, b in reduction.edges)
        sources = [node for node in halves if node[0] == "from"]
        matched = len(nx.bipartite.maximum_matching(halves, sources)) // 2
        assert len(schedule.syncs) == len(reduction.edges) - matched
        assert len(schedule.streams) <= len(dag) - matched
        closure = nx.transitive_closure_dag(digraph(dag))
        assert set(digraph(dag, schedule.streams).edges) <= set(closure.edges)


def test_a_stream_that_has_certainly_finished_is_used_again():
    diamond = [(0, 1), (0, 2), (1, 3), (2, 3)]
    edges = [(3 * i + a, 3 * i + b) for i in range(2000) for a, b in diamond]
    model = plain(edges, {node: {} for node in range(6001)})
    schedule = assign_streams(Dag.of(model), times(model))
    assert (len(schedule.streams), len(schedule.syncs)) == (2, 4000)


def test_only_synchronisations_that_nothing_implies_are_kept():
    for dag, time, chance in random_cases():
        count = chance.randint(1, 5)
        schedule = assign_streams(dag, time, count)
        assert 1 <= len(schedule.streams) <= count
        stream_of = schedule.stream_of
        needed = nx.transitive_reduction(digraph(dag, schedule.streams)).edges
        assert sorted(schedule.syncs) == sorted(
            e for e in needed if stream_of[e[0]] != stream_of[e[1]]
        )
        assert not problems(check_streams(dag, schedule.streams))
        assert not problems(check_syncs(dag, schedule.streams, schedule.syncs))


def test_list_scheduling_puts_the_long_job_on_a_stream_of_its_own():
    model = plain([], {"p": {"cost": 1}, "q": {"cost": 1}, "r": {"cost": 1}, "s": {"cost": 3}})
    steps = []
    schedule = assign_streams(Dag.of(model), times(model), 2, steps=steps)
    assert schedule.streams == ((3,), (0, 1, 2))
    assert predict_timeline(schedule, times(model)).length == 3
    assert [step.action for step in steps] == ["start", "start", "queue", "queue"]


def test_happens_before_and_ancestry_agree_with_networkx():
    for dag, _, chance in random_cases():
        schedule = build_schedule(dag, dag.order, {n: chance.randrange(5) for n in dag.order})
        closure = nx.transitive_closure_dag(digraph(dag, schedule.streams))
        order = HappensBefore(schedule)
        assert {p for p in product(dag.order, repeat=2) if order.holds(*p)} == set(closure.edges)

        feeds = nx.DiGraph((schedule.stream_of[a], schedule.stream_of[b]) for a, b in dag.edges())
        feeds.add_nodes_from(range(len(schedule.streams)))
        ancestry = find_ancestry(dag, schedule.stream_of)
        for stream in feeds:
            distances = dict(nx.shortest_path_length(feeds, target=stream))
            assert {stream: 0, **ancestry.distances(stream)} == distances
        cycles = [tuple(sorted(c)) for c in nx.strongly_connected_components(feeds) if len(c) > 1]
        assert sorted(ancestry.cycles) == sorted(cycles)
        assert not problems(check_ancestors(dag, schedule.streams, ancestry.ancestors))


def test_the_ancestry_search_tells_of_the_cycle(example):
    steps = []
    find_ancestry(example, {A: 0, B: 0, C: 0, D: 1, E: 1, F: 0}, steps)
    assert [step.action for step in steps] == ["level", "cycle", "done"] * 2
    assert steps[2].sentence == "Nothing new feeds stream 1, so stream 0 descends from stream 1."


def test_too_many_ancestors_are_refused(example, monkeypatch):
    monkeypatch.setattr(ancestry_module, "MAX_PAIRS", 5)
    with pytest.raises(InputError, match="ask for a number of streams"):
        find_ancestry(example, {node: node for node in example.order})


def test_constants_ride_on_their_readers_streams():
    model = model_from("""g (float[2] x) => (float[2] y) {
        k = Constant<value_float = 1.0>()  m = Constant<value_float = 2.0>()
        a = Add(x, k)  y = Mul(a, m) }""")
    dag = Dag.of(model)
    schedule = assign_streams(dag, dict.fromkeys(dag.order, 1.0), weights=constant_nodes(model))
    assert (schedule.streams, schedule.syncs) == ((dag.order,), ())


def test_the_checkers_give_reasons_for_wrong_answers(example):
    assert "5 is on no stream" in problems(check_streams(example, [(A, B, C), (D, E)]))
    assert "listed twice" in problems(check_streams(example, [(A, B, C, F), (A, D, E)]))
    assert "only run after it" in problems(check_streams(example, [(F, A, B, C), (D, E)]))
    assert "5 may start before" in problems(check_syncs(example, TWO, [(A, D)]))
    assert "already imply" in problems(check_syncs(example, TWO, [(A, D), (E, F), (A, E)]))
    assert "does not read" in problems(check_syncs(example, TWO, [(B, D), (E, F)]))
    assert "could run beside" in problems(check_concurrency(example, [example.order]))
    assert "its own ancestor" in problems(check_ancestors(example, TWO, [{0, 1}, {0}]))
    assert "lacks stream 0" in problems(check_ancestors(example, TWO, [{1}, set()]))
    three = [(A, B, C), (D, E), (F,)]
    assert "no data reaches" in problems(check_ancestors(example, three, [{2}, {0}, {0, 1}]))
