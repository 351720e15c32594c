import pytest

from graphwright.analysis.cost import check_costs, measure_costs
from graphwright.core.io.load import parse_text
from graphwright.tests.models import model_from


def costs_of(model, **options):
    costs = measure_costs(model, **options)
    assert not list(check_costs(model, costs))
    return costs


@pytest.mark.parametrize(
    ("inputs", "call", "flops"),
    [
        ("float[5,2,3] a, float[3,4] b", "MatMul(a, b)", 2 * 5 * 2 * 3 * 4),
        ("float[3] a, float[3] b", "MatMul(a, b)", 6),
        ("float[3,2] a, float[3,4] b, float[4] c", "Gemm<transA=1>(a, b, c)", 2 * 2 * 3 * 4 + 8),
        ("float[1,4,8,8] a, float[6,2,3,3] b", "Conv<group=2>(a, b)", 2 * 6 * 36 * 2 * 9),
        ("float[1,4,8] a, float[4,3,2] b", "ConvTranspose<strides=[2]>(a, b)", 2 * 32 * 3 * 2),
        ("float[1,1,4,4] a", "MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)", 16),
        ("float[7,2,3] a, float[7,3,4] b", 'Einsum<equation="...ij,...jk">(a, b)', 2 * 7 * 24),
        ("float[5,1,3] a, float[1,8,3] w, float[1,8,2] r", "LSTM<hidden_size=2>(a, w, r)", 400),
        ("float[1,1,4,4] a, float[1,3,3,2] b", "GridSample(a, b)", 2 * 9 * 4),
        ("float[2,1] a, float[3] b", "Add(a, b)", 6),
        ("float[2,3] a", "Transpose(a)", 0),
    ],
)
def test_flops_by_hand(inputs, call, flops):
    costs = costs_of(model_from(f"g ({inputs}) => (float[] y) {{ y = {call} }}"))
    assert (costs.flops, costs.unknown) == (flops, {})


def test_what_is_not_known_is_not_zero():
    model = model_from("g (float[N] x) => (float[N] y) { t = Relu(x)  y = Det(t) }")
    assert list(costs_of(model).unknown.values()) == [
        "a shape is not known",
        "there is no formula for it",
    ]
    assert costs_of(model, input_shapes={"x": (9,)}).flops == 9


def test_a_shared_weight_counts_once_and_shapes_and_literals_not_at_all():
    costs = costs_of(
        model_from(
            """g (float[2] x) => (float[2,1] y) <float[2] w = {1, 2}, int64[2] s = {2, 1}> {
                half = Constant<value_float=0.5>()
                a = Mul(x, w)  b = Add(a, w)  c = Mul(b, half)  y = Reshape(c, s)
            }"""
        )
    )
    assert costs.parameters == 2
    assert [cost.parameters for cost in costs.nodes.values()] == [0, 2, 2, 0, 0]


def test_an_if_costs_its_dearer_branch_and_a_loop_every_turn():
    model = model_from(
        """g (float[10] x, bool c) => (float[10] y, float[10] z) <int64 n = {3}> {
            y = If(c) <
                then_branch = t () => (float[10] p) { p = Relu(x) },
                else_branch = e () => (float[10] r) { q = Relu(x)  r = Neg(q) }>
            z = Loop(n, "", x) <body = b (int64 i, bool go, float[10] v) => (bool on, float[10] u) {
                on = Identity(go)  u = Add(v, x) }>
        }"""
    )
    costs = costs_of(model)
    assert [costs.nodes[node.id].flops for node in model.graph.nodes] == [20, 30]


def test_a_function_costs_what_each_caller_feeds_it():
    model = parse_text(
        """<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (float[2] a, float[50] b) => (float[2] x, float[50] y) { x = my.F(a)  y = my.F(b) }
        <domain: "my", opset_import: ["" : 18]> F (v) => (w) { t = Relu(v)  w = Neg(t) }"""
    )
    costs = costs_of(model)
    assert [costs.nodes[node.id].flops for node in model.graph.nodes] == [4, 100]
