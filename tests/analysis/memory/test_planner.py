import random
from dataclasses import replace
from itertools import combinations

import networkx as nx
import pytest

from graphwright.analysis.memory.check import check_plan, check_sharing
from graphwright.analysis.memory.effort import Effort
from graphwright.analysis.memory.explain import explain_sharing
from graphwright.analysis.memory.plan import Slot
from graphwright.analysis.memory.planner import plan_memory
from graphwright.analysis.memory.storage import Alias
from graphwright.analysis.streams.schedule import build_schedule
from graphwright.core.dag import Dag
from graphwright.core.io.load import load
from graphwright.core.io.plain import parse_plain
from graphwright.runtime.concrete import concrete_shapes
from graphwright.runtime.inputs.sizes import choose_sizes
from graphwright.tests.analysis.streams.graphs import WORKED_EXAMPLE, digraph, random_graph
from graphwright.tests.models import model_from


def tensors_of(model):
    return concrete_shapes(model, choose_sizes(model), run=False)


def planned(model, streams="", **options):
    """`streams` gives each node's stream as a digit; those left over are on stream 0."""
    dag, tensors = Dag.of(model), tensors_of(model)
    stream_of = dict(zip(dag.order, map(int, streams.ljust(len(dag), "0")), strict=True))
    plan = plan_memory(model, build_schedule(dag, dag.order, stream_of), tensors, **options)
    assert not list(check_plan(model, tensors, plan))
    return plan


def kinds(plan):
    return {name: slot.alias.kind for name, slot in plan.slots.items() if slot.alias}


def overlap(one, other):
    return one.offset < other.end and other.offset < one.end


@pytest.fixture
def example():
    return parse_plain(WORKED_EXAMPLE, ".dot")


@pytest.mark.parametrize(
    ("streams", "arena", "offsets", "reusable"),
    [
        ("000000", 7, [4, 0, 6, 0, 4, 0], "ae af bd be bf df"),
        ("000110", 12, [8, 0, 10, 4, 11, 0], "af bf df"),
    ],
)
def test_the_worked_example(example, streams, arena, offsets, reusable):
    plan = planned(example, streams)
    assert (plan.arena, plan.lower_bound, plan.upper_bound) == (arena, arena, 14)
    assert [slot.offset for slot in plan.slots.values()] == offsets
    pairs = combinations("abcdef", 2)
    shared = [a + b for a, b in pairs if explain_sharing(example, plan, a, b).may_share]
    assert " ".join(shared) == reusable


def test_the_checker_rejects_the_one_stream_layout_on_two_streams(example):
    one, two = planned(example), planned(example, "000110")
    assert not list(check_sharing(one.dag, one.schedule.streams, two.slots))
    found = list(check_sharing(one.dag, two.schedule.streams, one.slots))
    assert any({v.subject, v.problem.split("'")[1]} == {"b", "d"} for v in found)


def test_conflicts_the_bound_and_the_checker_agree_with_networkx():
    for seed in range(120):
        model = random_graph(chance := random.Random(seed), most=16)
        count = chance.randint(1, 4)
        streams = "".join(str(chance.randrange(count)) for _ in model.graph.nodes)
        plan = planned(model, streams, effort=Effort(2e4))
        dag, slots = plan.dag, plan.slots
        closure = nx.transitive_closure_dag(digraph(dag, plan.schedule.streams))
        conflicts = nx.complete_graph(slots)
        conflicts.remove_edges_from(
            (a, b)
            for a in slots.keys() - dag.outputs
            for b in slots
            if all(closure.has_edge(user, dag.producer[b]) for user in dag.readers[a])
        )
        for a, b in combinations(slots, 2):
            assert explain_sharing(model, plan, a, b).may_share != conflicts.has_edge(a, b)
        assert not any(overlap(slots[a], slots[b]) for a, b in conflicts.edges)
        nx.set_node_attributes(conflicts, {n: slot.size for n, slot in slots.items()}, "size")
        assert plan.lower_bound == nx.max_weight_clique(conflicts, "size")[1]

        name = chance.choice(list(slots))
        moved = {**slots, name: replace(slots[name], offset=chance.randrange(plan.arena))}
        is_unsafe = any(overlap(moved[a], moved[b]) for a, b in conflicts.edges)
        assert bool(list(check_sharing(dag, plan.schedule.streams, moved))) == is_unsafe


def test_alignment_and_lifelong_tensors(example):
    plan = planned(example, alignment=8, lifelong=["b"])
    assert all(slot.offset % 8 == 0 and slot.size == 8 for slot in plan.slots.values())
    assert [name for name, slot in plan.slots.items() if overlap(slot, plan.slots["b"])] == ["b"]
    assert plan.arena == plan.lower_bound == 32


def test_views_and_in_place_results_share_one_buffer_unless_told_not_to():
    model = model_from("""g (float[2,8] x) => (float[1,16] y) {
        a = Softmax(x)  b = Flatten<axis = 0>(a)  c = Relu(b)  y = Add(c, c) }""")
    plan = planned(model)
    assert (plan.arena, kinds(plan)) == (64, {"b": "view", "c": "in place", "y": "in place"})
    assert "over its input" in explain_sharing(model, plan, "a", "c").reason
    plan = planned(model, alias=False)
    assert (plan.arena, kinds(plan)) == (128, {})


@pytest.mark.parametrize(
    ("body", "streams", "is_in_place"),
    [
        ("z = Softmax(a)  y = Relu(a)", "000", True),
        ("z = Softmax(a)  y = Relu(a)", "010", False),
        ("y = Relu(a)  z = Softmax(a)", "000", False),
        ("v = Identity(a)  y = Relu(a)  z = Softmax(v)", "0000", False),
        ("z = Identity(a)  y = Relu(a)", "000", False),
        ("z = Softmax(x)  y = Relu(x)", "000", False),
        ("z = Softmax(x)  y = Sum(x, x, a)", "000", False),
        ("z = Softmax(x)  p, q = Split<num_outputs = 2>(a)  y = Add(a, p)", "0000", False),
    ],
)
def test_an_input_is_overwritten_only_when_nobody_can_still_need_it(body, streams, is_in_place):
    model = model_from(
        f"g (float[2,8] x) => (float[2,8] y, float[2,8] z) {{ a = Softmax(x) {body} }}"
    )
    assert ("y" in kinds(planned(model, streams))) == is_in_place


@pytest.mark.parametrize(
    ("concat", "alignment", "is_copy_free"),
    [
        ("Concat<axis = 1>(a, b)", 64, True),
        ("Concat<axis = -2>(b, a)", 64, True),
        ("Concat<axis = 1>(a, b)", 128, False),
        ("Concat<axis = 2>(a, b)", 1, False),
        ("Concat<axis = 1>(a, a)", 1, False),
        ("Concat<axis = 1>(a, x)", 1, False),
    ],
)
def test_a_concat_is_a_list_when_its_inputs_can_lie_end_to_end(concat, alignment, is_copy_free):
    model = model_from(
        f"g (float[1,2,8] x) => (float[?,?,?] y) {{ a = Neg(x)  b = Abs(x)  y = {concat} }}"
    )
    plan = planned(model, alignment=alignment)
    assert ("y" in kinds(plan)) == is_copy_free
    assert not is_copy_free or plan.arena == 128


def test_a_tensor_is_in_one_list_only_and_a_split_frees_its_parts_one_by_one():
    model = model_from("""g (float[16] x) => (float[32] y, float[32] z) {
        a = Neg(x)  b = Abs(x)  y = Concat<axis = 0>(a, b)  z = Concat<axis = 0>(b, a) }""")
    assert kinds(planned(model)) == {"y": "concat"}
    model = model_from("""g (float[32] x) => (float[16] y, float[16] z) {
        a = Neg(x)  p, q = Split<num_outputs = 2>(a)  y = Softmax(p)  z = Softmax(q) }""")
    plan = planned(model)
    assert (kinds(plan), plan.arena) == ({"p": "split", "q": "split"}, 192)


def test_weights_and_their_views_stay_outside_and_an_unread_output_gets_room():
    model = model_from("""g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> {
        k = Constant<value_float = 1.0>()  v = Identity(w)  s = Sum(x, v, k)
        y, mask = Dropout(s) }""")
    plan = planned(model)
    assert (list(plan.slots), plan.weight_views) == (["s", "y", "mask"], {"v": "w"})
    assert plan.arena == 16 + 16 + 4


def test_the_larger_branch_is_the_workspace_and_captures_stay_live():
    model = model_from("""g (float[16] x, bool c) => (float[16] y) {
        a = Softmax(x)
        y = If(c) <
            then_branch = t () => (float[16] p) { p = Softmax(a) },
            else_branch = e () => (float[16] r) { q = Softmax(a)  r = Softmax(q) }> }""")
    plan = planned(model)
    workspace = plan.slots["workspace of y"]
    assert (workspace.size, plan.arena) == (128, 256)
    inner = dict(plan.body_slots())
    assert inner.keys() == {"p", "q", "r"}
    assert all(workspace.offset <= s.offset and s.end <= workspace.end for s in inner.values())


def test_what_has_no_size_is_listed_and_never_given_zero_bytes():
    model = model_from("""g (float[4] x) => (int64[1,?] n, string[4] s, float[4] y) {
        n = NonZero(x)  s = Cast<to = 8>(x)  q = SequenceConstruct(x, x)  y = Neg(x) }""")
    plan = planned(model)
    assert (plan.unplanned.keys(), plan.slots.keys()) == ({"n", "s", "q"}, {"y"})


def test_the_steps_place_every_buffer_where_the_plan_has_it():
    steps = []
    plan = planned(load("sample:branchy"), "0001122233300", lifelong=["logits"], steps=steps)
    placed = [index for step in steps for index in step.state["buffers"]]
    assert sorted(placed) == list(range(len(plan.buffers)))
    assert all(s.state["offset"] == plan.buffers[s.state["buffers"][0]].offset for s in steps)
    assert steps[-1].action == "lifelong"


def test_explanations_name_the_cause(example):
    plan = planned(example, "000110")
    assert "Neither waits for the other" in explain_sharing(example, plan, "b", "d").reason
    assert "while it writes" in explain_sharing(example, plan, "a", "b").reason
    assert explain_sharing(example, plan, "d", "f").syncs == ((4, 5),)
    model = model_from("""g (float[4] x) => (float[4] y) {
        a = Softmax(x)  v = Identity(a)  b = Softmax(x)  y = MatMul(v, b) }""")
    assert "alias" in explain_sharing(model, planned(model), "a", "b").verdict


@pytest.mark.parametrize(
    ("name", "slot", "problem"),
    [
        ("b", Slot(0, 64, Alias("view", ("a",))), "no true alias"),
        ("b", Slot(0, 64, Alias("in place", ("a",))), "no true alias"),
        ("b", Slot(0, 64), "its own node uses"),
        ("b", Slot(65, 64), "not aligned"),
        ("b", Slot(64, 32), "needs 64 bytes"),
        ("y", Slot(640, 64), "highest tensor"),
    ],
)
def test_the_checker_finds_a_spoilt_plan(name, slot, problem):
    model = model_from("""g (float[16] x) => (float[16] y) {
        a = Softmax(x)  b = Softmax(a)  y = Softmax(b) }""")
    plan = planned(model, alignment=64)
    spoilt = replace(plan, slots={**plan.slots, name: slot})
    assert any(problem in v.problem for v in check_plan(model, tensors_of(model), spoilt))


def test_the_checker_finds_an_inflated_bound(example):
    plan = replace(planned(example), bound_buffers=(0, 4))
    assert any("could share" in v.problem for v in check_plan(example, tensors_of(example), plan))
