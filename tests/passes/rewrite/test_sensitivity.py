"""No rule changes a last bit or the sign of a zero where a later node would show it."""

import numpy as np
import pytest

from graphwright import Example, Replace, op, optimize, rule
from graphwright.core.io.load import parse_text
from graphwright.tests.passes.rewriting import assert_equivalent

CONSTANTS = """float half = {0.5}, float three = {3}, float zero = {0}, float minus = {-1},
    float magic = {12582912}, float mean = {47.6}, float spread = {0.0001}, int64 first = {0},
    int64 twice = {2}, int64[1] last = {-1}, int64[4] pads = {0, 1, 0, 1},
    float[2,2] w = {1, 0, 0, 1}"""
FUNCTIONS = """
<domain: "local", opset_import: ["" : 18]> Pass (given) => (back) { back = Transpose(given) }"""
REGROUPED = "a = Mul(x, half)  b = Add(a, half)  t = Mul(b, three)"
BRANCHES = "then_branch = a () => (p) {p = Neg(t)}, else_branch = b () => (q) {q = Abs(x)}"
CARRIERS = {
    "nothing": "u = Identity(t)",
    "a long way": "m0 = Neg(t) "
    + " ".join(f"m{i + 1} = Concat<axis = 0>(m{i}, x)" for i in range(40))
    + " u = Neg(m40)",
    "selection": "p = Pad(t, pads)  g = Gather(p, last)  u = Where(c, g, half)",
    "a sum": "u = CumSum(t, first)",
    "a narrow layer": "u = MatMul(t, w)",
    "a sequence": "s = SequenceConstruct(t, x)  u = SequenceAt(s, first)",
    "a function": "p = local.Pass(t)  u = local.Pass(p)",
    "a branch": f"u = If(c) <{BRANCHES}>",
    "a loop": """v, u = Loop(twice, c, t) <body = body (int64 i, bool go, float[N,2] state) =>
        (bool more, float[N,2] next, float[N,2] each)
        {more = Identity(go)  next = Neg(state)  each = Abs(state)}>""",
}
MAGNIFIERS = [
    "y = Cast<to = 2>(u)",
    "y = Cast<to = 11>(u)",
    "h = Add(u, half)  y = Floor(h)",
    "h = Sigmoid(u)  y = Greater(h, half)",
    "y = ArgMax(u)",
    "y = Div(x, u)",
    "y = Log(u)",
    "y = Pow(u, minus)",
    "h = Add(u, magic)  y = Sub(h, magic)",
    "h = Sub(u, mean)  y = Div(h, spread)",
    "y = vendor.Unknown(u)",
]


def model(nodes, inputs="float[N,2] x, bool c", constants=CONSTANTS):
    header = '<ir_version: 10, opset_import: ["" : 18, "local" : 1, "vendor" : 1]>'
    return parse_text(f"{header} g ({inputs}) => (y) <{constants}> {{ {nodes} }} {FUNCTIONS}", "g")


def fired(nodes, **options):
    return set(optimize(model(nodes), verify=False, **options).history.counts)


@pytest.mark.parametrize("carrier", CARRIERS)
def test_rounding_is_followed_to_a_step(carrier):
    nodes = f"{REGROUPED} {CARRIERS[carrier]}"
    assert "gather-constants" in fired(f"{nodes} y = Tanh(u)", only="gather-constants")
    assert "gather-constants" not in fired(f"{nodes} y = Floor(u)")


@pytest.mark.parametrize("carrier", CARRIERS)
def test_the_sign_of_a_zero_is_followed_to_a_pole(carrier):
    nodes = f"t = Add(x, zero) {CARRIERS[carrier]}"
    assert "drop-neutral-operand" in fired(f"{nodes} y = Floor(u)")
    assert "drop-neutral-operand" not in fired(f"{nodes} y = Reciprocal(u)")


@pytest.mark.parametrize("magnifier", MAGNIFIERS)
def test_nothing_is_regrouped_before(magnifier):
    assert "gather-constants" not in fired(f"{REGROUPED} u = Relu(t) {magnifier}")


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Mul(t, t)  m = ReduceMean(s, last)  r = Sqrt(m)  y = Div(t, r)",
        "e = Exp(t)  d = Add(e, half)  y = Reciprocal(d)",
        "s = Shape(t)  y = Cast<to = 6>(s)",
    ],
)
def test_a_norm_or_a_size_hides_the_last_bit(nodes):
    assert fired(f"{REGROUPED} {nodes}", only="gather-constants")


def regroups_before_product(weights=None):
    nodes = f"{REGROUPED} m = MatMul(t, k)  y = Floor(m)"
    if weights is None:
        graph = model(nodes, "float[N,32] x, float[32,32] k")
    else:
        listed = ", ".join(map(str, weights.flat))
        graph = model(nodes, "float[N,32] x", f"{CONSTANTS}, float[32,32] k = {{{listed}}}")
    return "gather-constants" in optimize(graph, verify=False).history.counts


def test_a_wide_layer_hides_the_last_bit():
    assert regroups_before_product(np.random.default_rng(0).random((32, 32)).round(2))


def test_a_product_that_may_only_move_values_hides_nothing():
    assert not regroups_before_product(np.eye(32)[::-1])
    assert not regroups_before_product()


def test_a_small_shift_is_not_merged_into_a_larger_one_before_it():
    assert "gather-constants" in fired("a = Sub(x, three)  y = Add(a, half)")
    assert "gather-constants" not in fired("a = Sub(x, three)  y = Add(a, spread)")


@pytest.mark.parametrize(
    ("value", "reader", "is_folded"),
    [(1000.3, "Sub", False), (0.1, "Less", False), (1000, "Sub", True), (0.1, "Add", True)],
)
def test_a_cast_to_float16_is_folded_unless_its_rounding_shows(value, reader, is_folded):
    nodes = f"h = Cast<to = 10>(m)  y = {reader}(x, h)"
    result = optimize(model(nodes, "float16[N,2] x", f"float[2] m = {{{value}, 1}}"))
    assert result.verified
    assert not result.warnings
    assert ("fold-constants" in result.history.counts) == is_folded


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Max(x, zero)  u = Min(a, three)",
        "a = Relu(x)  n = Neg(x)  b = Relu(n)  m = Mul(b, half)  u = Add(a, m)",
    ],
)
def test_activations_keep_the_sign_of_a_zero(nodes):
    assert fired(f"{nodes} y = Tanh(u)") & {"merge-clips", "fuse-prelu"}
    assert not fired(f"{nodes} y = Reciprocal(u)") & {"merge-clips", "fuse-prelu"}


@pytest.mark.parametrize(
    ("nodes", "rule"),
    [
        ("odd = IsNaN(x)  n = Not(odd)  u = Where(n, x, three)", "absorb-negation"),
        ("odd = IsNaN(x)  u = Where(odd, x, x)", "drop-decided-where"),
        ("odd = IsNaN(x)  v = Where(odd, zero, three)  u = Neg(v)", "fold-into-where"),
    ],
)
def test_no_negative_zero_moves_in_or_out_of_what_a_where_picks(nodes, rule):
    assert rule in fired(f"{nodes} y = Atan(u)", only=rule)
    assert rule not in fired(f"{nodes} y = Reciprocal(u)", only=rule)


WIDE = "shape = Shape(x)  top = ReduceMax(x)  wide = Expand(top, shape)"
TURNED = "a = Transpose(x)  n = Neg(a)"


@pytest.mark.parametrize(
    ("nodes", "rule"),
    [
        (f"{WIDE}  u = Max(wide, x)", "drop-explicit-broadcast"),
        (f"{WIDE}  u = Min(wide, x)", "drop-explicit-broadcast"),
        (f"{WIDE}  u = Where(c, x, wide)", "drop-explicit-broadcast"),
        (f"{TURNED}  m = Max(a, n)  u = Transpose(m)", "sink-transposes"),
    ],
)
def test_a_choice_between_zeros_keeps_the_shapes_of_its_operands(nodes, rule):
    assert rule in fired(f"{nodes} y = Atan(u)", only=rule)
    assert rule not in fired(f"{nodes} y = Reciprocal(u)", only=rule)


def test_a_bound_that_is_not_zero_leaves_no_choice_between_zeros():
    nodes = f"{TURNED}  m = Max(n, minus)  u = Transpose(m)  y = Reciprocal(u)"
    assert fired(nodes, only="sink-transposes")


STATISTICS = """float[2,1] m = {10, -12}, float[2,1] sd = {0.0001, 0.0001}, float[2] ones = {1, 1},
    float[2] mean = {10, -12}, float[2] variance = {1e-8, 1e-8}, float[2] shift = {-10, 12},
    float[2,2,1] same = {1, 0, 0, 1}, float[2,2,1] steep = {9000, 0, 0, 9000}, float big = {9000},
    float[2,2] w = {1, 0, 0, 1}"""


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Sub(x, m)  b = Div(a, sd)  y = Add(b, m)",
        "a = Sub(x, m)  b = Div(a, sd)  y = Conv(b, same)",
        "a = Sub(x, m)  y = Conv(a, steep)",
        "a = Conv(x, same)  b = Sub(a, m)  y = Div(b, sd)",
        "a = Conv(x, same, shift)  y = Mul(a, big)",
        "a = Conv(x, same)  y = BatchNormalization<epsilon = 0.0>(a, ones, ones, mean, variance)",
        "f = Flatten(x)  a = Gemm(f, w, shift)  y = Mul(a, big)",
        "f = Transpose<perm = [0, 2, 1]>(x)  a = MatMul(f, w)  b = Add(a, shift)  y = Mul(b, big)",
    ],
)
def test_a_subtraction_that_keeps_digits_stays(nodes):
    graph = model(nodes, "float[N,2,1] x", STATISTICS)
    near_the_mean = np.float32([10, -12]) + np.linspace(-2e-4, 2e-4, 50, dtype=np.float32)[:, None]
    result = optimize(graph, verify=False).model
    assert_equivalent(graph, result, inputs={"x": near_the_mean[..., None]})


def test_a_small_weight_does_not_underflow_float16():
    # ONNX text gives a float16 by its bits: these are 1, 0.001 and 0.0001.
    constants = "float16[1,2,1] w = {15360, 5145}, float16 k = {1678}"
    graph = model("a = Conv(x, w)  y = Mul(a, k)", "float16[N,2,1] x", constants)
    (miss,) = (m for m in optimize(graph, verify=False).near_misses if m.rule == "fold-into-conv")
    assert "too small for float16" in miss.reason


def test_a_users_rule_decides_for_itself():
    example = Example(inputs="float[2] x", before="y = Sum(x, x)", after="y = Add(x, x)")

    @rule(root="Sum", accuracy="rounding", example=example)
    def sum_to_add(node, graph):
        """A Sum of two is an Add."""
        return Replace(node, by=op.Add(*node.inputs))

    assert "sum-to-add" in fired("t = Sum(x, x)  y = Floor(t)", rules=[sum_to_add])


@pytest.mark.parametrize(
    ("reader", "is_fused"),
    [
        ("y = Neg(h)", True),
        ("g = Sigmoid(z)  y = Mul(h, g)", True),
        ("p = Mul(h, z)  y = MatMul(p, wide)", True),
        ("y = Mul(h, z)", False),
        ("y = MatMul(h, z)", False),
        ("n = Transpose(h)  p = Gemm(z, n)  y = Neg(p)", False),
    ],
)
def test_a_hard_swish_keeps_its_digits_near_its_foot_where_a_product_shows_them(reader, is_fused):
    wide = f"float[2,200] wide = {{{', '.join(['1'] * 400)}}}"
    swish = model(
        f"a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  h = Div(m, six)  {reader}",
        inputs="float[2,2] x, float[2,2] z",
        constants=f"float three = {{3}}, float zero = {{0}}, float six = {{6}}, {wide}",
    )
    result = optimize(swish, verify=False)
    assert any(node.op.startswith("Hard") for node in result.model.graph.nodes) == is_fused
    if not is_fused:
        feed = {"x": np.full((2, 2), -2.999999, np.float32), "z": np.full((2, 2), 1e4, np.float32)}
        assert_equivalent(swish, result.model, inputs=[feed])
