"""No figure rests on a declared shape, and no plan on a size that other data would change."""

import pytest

import graphwright
from graphwright.core.io.load import parse_text
from graphwright.core.shapes.proved import proved_shapes
from graphwright.tests.models import model_from


def after(operator):
    return parse_text(f"""<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1, "acme" : 1]>
    g (float[N,256] x, float[256,8] w) => (float[1,8] y) <float[1,256] a, float[1,256] b> {{
        a = {operator}(x)  b = Tanh(a)  y = MatMul(b, w) }}""")


def test_a_run_sizes_what_a_stale_declaration_gets_wrong():
    model = after("com.microsoft.Trilu")
    plan = graphwright.memory(model, dims={"N": 16})
    assert (plan.arena_bytes, plan.is_optimal, plan.tensors["a"].measured) == (16_896, True, True)
    assert graphwright.info(model, dims={"N": 16}).flops > 2 * 16 * 256 * 8


def test_what_cannot_be_run_stays_unknown():
    plan = graphwright.memory(after("acme.Warp"), dims={"N": 16})
    assert (set(plan.unplanned), plan.is_optimal) == ({"a", "b", "y"}, False)
    assert plan.verdict == "incomplete"
    assert graphwright.info(after("acme.Warp"), dims={"N": 16}).flops_unknown == 3


@pytest.mark.parametrize("other", ["32,32,1", "8", "32,8"])
def test_an_if_has_room_for_its_larger_branch(other):
    model = model_from(f"""g (float[32,32] x, float[{other}] z, bool flag) => (float y) {{
        y = If(flag) <then_branch = t () => (float[32,32] p) {{ p = Relu(x) }},
            else_branch = e () => (float[{other}] q) {{ q = Tanh(z) }}> }}""")
    assert graphwright.memory(model).tensors["y"].bytes == 4096


def test_one_run_gives_no_place_to_a_size_that_the_data_decides():
    model = model_from("""g (int64 n) => (int64[3] y) <int64 zero = {0}, int64 one = {1}> {
        r = Range(zero, n, one)  y = Add(r, r) }""")
    plan = graphwright.memory(model)
    assert (set(plan.unplanned), plan.is_optimal) == ({"r", "y"}, False)


@pytest.mark.parametrize(("step", "shape"), [("Neg(v)", (5,)), ("Concat<axis = 0>(v, v)", None)])
def test_a_carried_shape_is_proved_by_induction(step, shape):
    model = model_from(f"""g (float[N] x) => (float[1] y) <int64 turns = {{3}}> {{
        y = Loop(turns, , x) <body = b (int64 i, bool go, float[1] v) => (bool on, float[1] w) {{
            on = Identity(go)  w = {step} }}> }}""")
    facts = proved_shapes(model, {"x": (5,)})
    assert facts["v"].static_shape == facts["y"].static_shape == shape
