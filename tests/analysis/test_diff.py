import random
from dataclasses import replace

import pytest

from graphwright import load
from graphwright.analysis.diff import check_difference, find_difference
from graphwright.core.io.plain import parse_plain
from graphwright.core.order import running_order
from graphwright.core.samples import sample_descriptions
from graphwright.tests.models import model_from


def difference(first, second):
    found = find_difference(first, second)
    assert not list(check_difference(first, second, found))
    return found


def small(body, weight="1, 2", x="float[2] x"):
    return model_from(f"g ({x}, float[2] z) => (float[2] y) <float[2] w = {{{weight}}}> {{{body}}}")


def changes(first, second):
    found = difference(first, second)
    listed = [change for each in found.changed.values() for change in each]
    return [change.describe() for change in (*listed, *found.interface)]


def disguised(model, seed):
    """The same model with other ids, no node names, and its nodes in another order."""
    nodes = [replace(node, id=node.id + 10**6, name="") for node in model.graph.nodes]
    random.Random(seed).shuffle(nodes)
    return model.with_graph(model.graph.with_nodes(running_order(nodes, model.graphs)))


@pytest.mark.parametrize("name", sample_descriptions())
def test_names_and_order_are_no_difference(name):
    model = load(f"sample:{name}")
    assert difference(model, disguised(model, 0)).is_empty


def test_a_constant_node_is_only_a_way_to_store_a_weight():
    stored = small("k = Constant<value=float[2] {1, 2}>()  y = Mul(x, k)")
    assert difference(small("y = Mul(x, w)"), stored).is_empty


def test_each_kind_of_change():
    body = "a = Mul(x, w)  b = Elu<alpha=1.0>(a)  y = Sub(b, z)"
    model = small(body)
    assert changes(model, small(body, "1, 2.5")) == [
        "weight at input 1: float[2] = [1.0, 2.0] → float[2] = [1.0, 2.5]"
    ]
    assert changes(model, small(body.replace("1.0", "2.0"))) == ["attribute alpha: 1 → 2"]
    assert changes(model, small(body, x="float[N] x")) == ["input x: float[2] → float[N]"]
    assert changes(model, small(body.replace("(b, z)", "(z, b)"))) == [
        "wiring at input 0: b → input z",
        "wiring at input 1: input z → b",
    ]


def test_outputs_that_trade_places_are_said_to_come_from_other_nodes():
    head = "g (float[2] x) => (float[2] y, float[2] z)"
    first = model_from(head + "{ y = Relu(x)  z = Neg(x) }")
    second = model_from(head + "{ z = Relu(x)  y = Neg(x) }")
    assert changes(first, second)[0] == "wiring of output y: y is now made by another node"


def test_a_removed_node_leaves_its_neighbours_matched():
    first = small("a = Relu(x)  b = Identity(a)  c = Relu(b)  y = Neg(c)")
    found = difference(first, small("p = Relu(x)  q = Relu(p)  y = Neg(q)"))
    assert [first.nodes[node].op for node in found.removed] == ["Identity"]
    assert (found.added, found.changed) == ((), {})


def test_like_blocks_stay_in_order_when_each_loses_a_node():
    def network(middle):
        blocks = [
            f"p{i} = Mul(t{i}, w)  q{i} = {middle}(p{i})  r{i} = Relu(q{i})  s{i} = Neg(r{i})"
            f"  u{i} = {middle}(s{i})  v{i} = Relu(u{i})  t{i + 1} = Add(v{i}, t{i})"
            for i in range(8)
        ]
        return small(f"t0 = Abs(x)  {'  '.join(blocks)}  y = Abs(t8)")

    first, second = network("Identity"), network("Exp")
    found = difference(first, second)
    assert all(first.nodes[a].output == second.nodes[b].output for a, b in found.pairs.items())
    assert (len(found.removed), len(found.added), found.changed) == (16, 16, {})


def test_a_change_inside_a_body():
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] p) { p = Neg(x) },
                   else_branch = e () => (float[2] q) { q = %s(x) }> }"""
    first, second = model_from(text % "Neg"), model_from(text % "Abs")
    found = difference(first, second)
    assert [first.address(node) for node in found.removed] == [(0, "else_branch", 0)]
    assert [second.nodes[node].op for node in found.added] == ["Abs"]


@pytest.mark.parametrize("seed", range(20))
def test_one_moved_edge_is_never_missed(seed):
    rng = random.Random(seed)
    edges = [(rng.randrange(node), node) for node in range(1, 25) for _ in range(2)]
    absent = rng.choice([(a, b) for b in range(25) for a in range(b) if (a, b) not in edges])
    first, second = (
        parse_plain("digraph {" + " ".join(f"{a} -> {b}" for a, b in listed) + "}", ".dot")
        for listed in (edges, [*edges, absent])
    )
    assert difference(first, disguised(first, seed)).is_empty
    assert not difference(first, second).is_empty
