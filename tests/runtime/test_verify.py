import json
import pickle

import numpy as np
import pytest

from graphwright.core.io.load import parse_text
from graphwright.runtime.compare.closeness import measure_gap
from graphwright.runtime.compare.models import compare_models, first_failing
from graphwright.tests.models import model_from


def small(body, constants="", signature="(float[n,32] x) => (float[?,?] y)"):
    return model_from(f"g {signature} <{constants}> {{ {body} }}", opset=20)


def compare(a, b, **options):
    return compare_models(a, b, in_process=True, **options)


def norm(epsilon):
    return small(f"y = LayerNormalization<epsilon={epsilon}>(x, one)", "float[1] one = {1}")


SPELT_OUT_NORM = small(
    """m = ReduceMean(x, last)  d = Sub(x, m)  s = Mul(d, d)  v = ReduceMean(s, last)
    e = Add(v, epsilon)  r = Sqrt(e)  y = Div(d, r)""",
    "int64[1] last = {-1}, float epsilon = {1e-5}",
)
THIRD = small("y = Div(x, c)", "float c = {3}"), small("y = Mul(x, c)", "float c = {0.33333334}")
HALF = "(float16[n,32] x) => (float16[?,?] y)"


@pytest.mark.parametrize(
    "pair",
    [
        THIRD,
        (SPELT_OUT_NORM, norm("1e-5")),
        (small("y = Sqrt(x)"), small("y = Pow(x, h)", "float h = {0.5}")),
        (
            small("a = Add(x, x)  y = Add(a, x)", signature=HALF),
            small("t = Constant<value_float=3.0>() h = Cast<to=10>(t) y = Mul(x, h)", "", HALF),
        ),
    ],
)
def test_rounding_passes(pair):
    assert compare(*pair).summary.startswith("verified")


def masked(factor):
    return small(
        "s = Mul(x, f)  keep = Greater(x, c)  y = Where(keep, s, low)",
        f"float f = {{{factor}}}, float c = {{0.5}}, float low = {{-1e9}}",
    )


def beside_a_large_one(factor):
    return small(
        "big = Mul(x, a)  y = Mul(x, b)",
        f"float a = {{1e6}}, float b = {{{factor}}}",
        "(float[8] x) => (float[8] big, float[8] y)",
    )


WRONG = {
    "epsilon": (SPELT_OUT_NORM, norm("1e-6")),
    "tanh for erf": (small("y = Gelu(x)"), small('y = Gelu<approximate="tanh">(x)')),
    "upper limit": (
        small("y = Relu(x)"),
        small("y = Clip(x, a, b)", "float a = {0}, float b = {6}"),
    ),
    "behind a mask": (masked(1), masked(1.001)),
    "small output": (beside_a_large_one(1e-8), beside_a_large_one(1.01e-8)),
    "NaN": (small("y = Sqrt(x)"), small("a = Abs(x)  y = Sqrt(a)")),
    "at zero": (small("a = Add(x, e) y = Log(a)", "float e = {1e-12}"), small("y = Log(x)")),
    "shape": (small("y = Neg(x)"), small("t = Transpose(x)  y = Neg(t)")),
    "empty batch": (
        small("y = Identity(x)"),
        small("y = Reshape(x, s)", "int64[2] s = {0, -1}"),
    ),
    "does not load": (small("y = Neg(x)"), small("y = NoSuchOperator(x)")),
    "frozen default": (
        small("y = Mul(x, w)", "", "(float[2] x, float[1] w = {1}) => (float[2] y)"),
        small("y = Identity(x)", "", "(float[2] x, float[1] w = {1}) => (float[2] y)"),
    ),
    "broadcast": (
        small("s = Add(a, b) y = Shape(s)", "", "(float[n] a, float[m] b) => (int64[1] y)"),
        small("y = Shape(a)", "", "(float[n] a, float[m] b) => (int64[1] y)"),
    ),
    "false declaration": (
        small("y = Neg(x)"),
        small("y = Neg(x)", "", "(float[n,32] x) => (float[2,32] y)"),
    ),
}


@pytest.mark.parametrize("mistake", WRONG)
def test_mistakes_are_caught(mistake):
    found = compare(*WRONG[mistake])
    assert (found.status, bool(found), found.interface) == ("different", False, ())
    json.dumps(pickle.loads(pickle.dumps(found)).to_json(), allow_nan=False)


def test_fused_attention_passes_and_the_summary_says_what_it_refuses():
    head = "g (float[n,1,t,4] x) => (float[?,?,?,?] y)"
    body = "k = Transpose<perm=[0,1,3,2]>(x)  s = MatMul(x, k)  p = Softmax(s)  y = MatMul(p, x)"
    spelt_out = model_from(f"{head} {{ {body} }}", opset=23)
    fused = model_from(f"{head} {{ y = Attention<scale=1.0>(x, x, x) }}", 23)
    found = compare(spelt_out, fused)
    assert found.equal
    assert "but the result refuses empty tensors" in found.summary
    assert compare(spelt_out, fused, may_refuse_empty=False).status == "different"
    assert not compare(spelt_out, model_from(f"{head} {{ y = Attention(x, x, x) }}", 23))


def test_exact_allows_no_rounding():
    assert not compare(*THIRD, exact=True)
    assert compare(THIRD[0], THIRD[0], exact=True).summary.startswith("verified: identical")


def test_the_counterexample_shows_the_difference_again():
    pair = WRONG["small output"]
    found = compare(*pair)
    assert [output.status for output in found.outputs] == ["equal", "different"]
    assert found.shown_inputs()["x"].startswith("float32[8] [")
    assert not compare(*pair, inputs=found.counterexample.feed)


@pytest.mark.parametrize(
    ("signature", "change"),
    [
        ("(float[n] x) => (float[n] y)", "'u' is gone"),
        ("(float[1] u = {1}, float[n] x) => (float[n] y)", "listed differently"),
        ("(float[n] x, float[1] u) => (float[n] y)", "lost its default"),
        ("(float[2] x, float[1] u = {1}) => (float[n] y)", "was [n] and is now [2]"),
        ("(double[n] x, float[1] u = {1}) => (double[n] y)", "was float and is now double"),
    ],
)
def test_interface_changes_are_named(signature, change):
    original = small("y = Neg(x)", "", "(float[n] x, float[1] u = {1}) => (float[n] y)")
    found = compare(original, small("y = Neg(x)", "", signature))
    assert found.status == "different"
    assert change in found.reason


def test_an_axis_may_be_fixed_only_as_asked():
    pair = small("y = Neg(x)"), small("y = Neg(x)", "", "(float[3,32] x) => (float[3,32] y)")
    assert compare(*pair, dims={"n": 3})
    assert compare(*pair, shapes={"x": (3, 32)})
    assert not compare(*pair, dims={"n": 4})


def amplified(first, factor):
    constants = f"float c = {{3}}, float t = {{0.33333334}}, float f = {{{factor}}}"
    return small(f"a = {first}  b = Mul(a, f)  y = Sin(b)", constants)


def test_a_sensitive_original_excuses_rounding_but_no_more():
    original = amplified("Div(x, c)", 1000)
    found = compare(original, amplified("Mul(x, t)", 1000))
    assert found.equal
    assert found.outputs[0].sensitivity > found.outputs[0].relative > found.outputs[0].tolerance
    assert compare(original, amplified("Mul(x, t)", 1000.1)).status == "different"


def test_a_comparison_that_could_find_nothing_is_not_a_pass():
    found = compare(amplified("Div(x, c)", "1e12"), amplified("Mul(x, t)", "1e12"), dims={"n": 2})
    assert found.status == "not verified"
    always_nan = small("z = Sub(x, x)  y = Div(z, z)")
    assert compare(always_nan, always_nan).status == "not verified"


def test_an_original_that_cannot_load_is_not_verified():
    custom = small("y = NoSuchOperator(x)")
    assert compare(custom, custom).summary.startswith("not verified: ONNX Runtime cannot load")


def test_a_candidate_must_load_even_if_no_inputs_were_found():
    fussy = small("y = Reshape(x, s)", "int64[2] s = {37, 41}")
    assert "--inputs" in compare(fussy, fussy).reason
    assert compare(fussy, small("y = NoSuchOperator(x)")).status == "different"


TWO_DRAWS = small("a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Div(a, b)")


@pytest.mark.parametrize(
    ("body", "is_equal"),
    [
        ("b = RandomNormalLike(x)  a = RandomNormalLike(x)  y = Div(a, b)", True),
        ("q = RandomNormalLike(x)  p = RandomNormalLike(x)  y = Div(p, q)", True),
        ("a = RandomNormalLike(x)  y = Div(a, a)", False),
        ("a = RandomNormalLike<scale=1.01>(x)  b = RandomNormalLike(x)  y = Div(a, b)", False),
    ],
)
def test_noise_is_compared_by_value(body, is_equal):
    assert compare(TWO_DRAWS, small(body)).equal == is_equal


def test_a_rare_draw_is_not_missed():
    constants, signature = "float[1] p = {0.5}", "(float[1] x) => (float[1] y)"
    for chosen in ("coin = Identity(b)", "n = Neg(b)  coin = Sum(n, p, p)"):
        noisy = small(f"b = Bernoulli(p)  {chosen}  y = Add(x, coin)", constants, signature)
        assert not compare(noisy, small("y = Identity(x)", "", signature))


def test_each_call_of_a_function_draws_its_own_noise():
    calling = parse_text("""<ir_version: 10, opset_import: ["" : 20, "f" : 1]>
        g (float[n,32] x) => (float[?,?] y) { a = f.Noise(x)  b = f.Noise(x)  y = Div(a, b) }
        <domain: "f", opset_import: ["" : 20]> Noise (v) => (r) { r = RandomNormalLike(v) }""")
    assert compare(calling, TWO_DRAWS)
    assert not compare(calling, small("a = RandomNormalLike(x)  y = Div(a, a)"))


def test_noise_in_a_body_and_after_rejected_inputs():
    body = """r = If(yes) <then_branch = t () => (float[?,?] a) { a = RandomUniformLike(x) },
        else_branch = e () => (float[?,?] b) { b = Identity(x) }>  y = Reshape(r, s)"""
    constants = "bool yes = {1}, int64[2] s = {1, 32}"
    flat = small("r = RandomUniformLike(x)  y = Reshape(r, s)", constants)
    assert compare(small(body, constants), flat)


def test_sequences_and_maps_are_compared_by_element():
    ones = np.ones(2, np.float32)
    assert measure_gap([ones, {"a": 0.5}], [ones, {"a": 0.50000006}]).is_rounding
    assert not measure_gap([ones, {"a": 0.5}], [ones, {"a": 0.51}]).is_rounding
    assert not measure_gap([ones, ones], [ones]).is_rounding
    assert not measure_gap(np.array([2**60]), np.array([2**60 + 1])).is_rounding
    assert not measure_gap(np.array(["a"], object), np.array(["b"], object)).is_rounding


@pytest.mark.parametrize("mistake", ["epsilon", "does not load"])
@pytest.mark.parametrize("broken_from", [0, 1, 6, 9, 10])
def test_bisection_names_the_step(mistake, broken_from):
    good, bad = WRONG[mistake]
    step = first_failing(9, lambda n: bad if n >= broken_from else good, good, compare(good, bad))
    assert step == (broken_from if 1 <= broken_from <= 9 else None)
