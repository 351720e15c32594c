import pytest

from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.precision.half import float16_scope
from graphwright.passes.precision.scope import int8_scope
from graphwright.passes.precision.stored import stored_weights
from graphwright.tests.passes.precision.models import CONVOLUTIONS, weighted


def scoped(find, graph):
    model = weighted(graph)
    scope = find(model, infer_shapes(model), stored_weights(model, convolutions=True))
    units = ["+".join(node.output for node in unit) for unit in scope.units.values()]
    return units, {model.nodes[node].output: why for node, why in scope.reasons.items()}


def test_light_nodes_are_8_bit_only_between_layers():
    assert scoped(int8_scope, CONVOLUTIONS)[0] == ["c1+r1", "p", "c2", "s+r2", "c3"]


@pytest.mark.parametrize(("lowest", "unit"), [(0, "c+y"), (1, "c")])
def test_a_clip_is_folded_only_if_it_lets_zero_through(lowest, unit):
    graph = f"""g (float[1,2,4] x) => (float[1,2,4] y)
    <float[2,2,1] w = ?, float lo = {{{lowest}}}, float hi = {{6}}>
    {{ c = Conv(x, w)  y = Clip(c, lo, hi) }}"""
    assert scoped(int8_scope, graph)[0] == [unit]


@pytest.mark.parametrize(
    ("inputs", "body", "cause"),
    [
        (", float[4,4] w", "y = MatMul(x, w)", "override"),
        ("", "t = Neg(w)  y = MatMul(x, t)", "computed"),
        ("", "y = MatMul(w, x)", "first input"),
        ("", "y = Gemm<alpha = 2.0>(x, w)", "scales"),
        ("", "y = Gemm(x, w, w)", "bias"),
    ],
)
def test_a_layer_without_an_8_bit_kernel_says_why(inputs, body, cause):
    graph = f"g (float[4,4] x{inputs}) => (float[4,4] y) <float[4,4] w = ?> {{ {body} }}"
    units, reasons = scoped(int8_scope, graph)
    assert not units
    assert cause in reasons["y"]


def test_a_mask_stays_float32_as_far_as_the_softmax():
    units, reasons = scoped(
        float16_scope,
        """g (float[4,4] x, float[4,4] hidden) => (float[4,4] y) <float lowest = {-3.4e38}> {
            scores = MatMul(x, x)  mask = Mul(hidden, lowest)  sum = Add(scores, mask)
            weights = Softmax(sum)  y = MatMul(weights, x) }""",
    )
    assert units == ["scores", "y"]
    assert set(reasons) == {"mask", "sum", "weights"}


def test_an_epsilon_stays_float32_as_far_as_the_division():
    units, _ = scoped(
        float16_scope,
        """g (float[4] x) => (float[4] y) <float epsilon = {1e-12}> {
            square = Mul(x, x)  sum = Add(square, epsilon)  root = Sqrt(sum)
            unit = Div(x, root)  y = Tanh(unit) }""",
    )
    assert units == ["square", "y"]


def test_sizes_and_indices_stay_float32():
    units, reasons = scoped(
        float16_scope,
        """g (float[N] x, float[1] zoom) => (float[M] y, int64[1] count) {
            shape = Shape(x)  size = Cast<to = 1>(shape)  scaled = Mul(size, zoom)
            whole = Floor(scaled)  count = Cast<to = 7>(whole)
            twice = Add(zoom, zoom)  y = Resize(x, , twice) }""",
    )
    assert units == ["y"]
    assert set(reasons) == {"scaled", "whole", "twice"}
