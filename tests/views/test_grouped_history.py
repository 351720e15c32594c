import pytest

import graphwright
from graphwright.core.model import MAIN
from graphwright.tests.models import model_from
from graphwright.views.canvas.architecture import architecture_of, carry_architecture
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.history_change import rule_changes, same_place

LAYER = """a{0} = Identity(x{0})  b{0} = Tanh(a{0})  c{0} = Neg(b{0})  d{0} = Neg(c{0})
    e{0} = Sin(d{0})  f{0} = Identity(e{0})  g{0} = Cos(f{0})  x{1} = Add(g{0}, x{0})"""
BODY = " ".join(LAYER.format(n, n + 1) for n in range(10))
LAYERS = model_from(f"g (float[2] x0) => (float[2] x10) {{ {BODY} }}")


def grouped(**options):
    return GroupedHistory(graphwright.optimize(LAYERS, verify=False, **options).history)


@pytest.fixture(scope="module")
def plain():
    return grouped()


def test_a_group_says_which_blocks_it_changes(plain):
    assert [group.where for group in plain.groups] == [
        "20 times in all 10 blocks",
        "in all 10 blocks",
    ]
    assert grouped(keep=["c3"]).groups[1].where == "in 9 of 10 blocks"


def test_every_step_is_drawn_in_the_blocks_of_the_original(plain):
    model = plain.model_at(len(plain.history))
    (stack,) = architecture_of(model, MAIN).parts
    assert [len(copy.nodes) for copy in stack.parts] == [4] * 10
    assert set(stack.nodes) == model.nodes.keys()


def test_a_run_stopped_at_a_group_gives_the_model_that_is_shown():
    history = graphwright.optimize("sample:transformer", opset=23, verify=False).history
    played = GroupedHistory(history)
    assert played.recorded != sorted(played.recorded)
    made = played.made_after(len(played.groups) // 2)
    stopped = graphwright.optimize("sample:transformer", opset=23, grouped=True, stop_after=made)
    assert stopped.verification.equal
    assert len(stopped.checks) == len(stopped.history) == made

    def wiring(model):
        return [(node.op, node.inputs, node.outputs) for node in model.nodes.values()]

    assert wiring(stopped.model) == wiring(played.model_at(made))


def test_a_change_is_told_by_what_came_and_went(plain):
    first, second = (group.rule for group in plain.groups)
    without = grouped(skip=[first])
    (went,) = rule_changes(plain, without)
    assert (went.rule, went.steps, went.nodes, went.group) == (first, -20, 20, None)
    (came,) = rule_changes(grouped(keep=["c3"]), plain)
    assert (came.rule, came.steps, came.nodes, came.group) == (second, 1, -2, 2)


def test_the_place_is_the_same_group_or_the_next_that_is_left(plain):
    without = grouped(skip=[plain.groups[0].rule])
    assert [same_place(plain, done, without) for done in (0, 1, 2)] == [0, 1, 1]
    assert same_place(without, 1, plain) == 2


def test_the_report_lists_groups_that_unfold(tmp_path):
    graphwright.optimize(LAYERS, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Step by step (2)" in page
    assert "</b> in all 10 blocks</summary><ol><li>" in page


def test_a_node_that_an_earlier_block_comes_to_read_moves_there():
    def with_sign(read_by):
        body = BODY.replace(f"Add(g{read_by}, x{read_by})", f"Add(g{read_by}, sign)")
        return model_from(f"g (float[2] x0) => (float[2] x10) {{ sign = Sign(x0) {body} }}")

    before, after = with_sign(9), with_sign(0)
    carry_architecture(before, after)
    whole = architecture_of(after, MAIN)
    sign, *_ = after.nodes
    assert whole.turn_of[sign] == 0 < architecture_of(before, MAIN).turn_of[sign]


def test_a_step_that_replaces_a_node_in_every_block_leaves_each_in_its_own():
    body = BODY.replace("Sin(", "ReduceMean<axes=[0]>(")
    model = model_from(f"g (float[2] x0) => (float[2] x10) {{ {body} }}", opset=13)
    played = GroupedHistory(graphwright.optimize(model, opset=18, verify=False).history)
    assert len(played.history.steps[0].added) == 10
    (stack,) = architecture_of(played.model_at(1), MAIN).parts
    assert [len(copy.nodes) for copy in stack.parts] == [8] * 10
