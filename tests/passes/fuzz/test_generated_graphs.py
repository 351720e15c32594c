"""A short run of the search. `benchmarks/soundness.py` is the long one."""

import numpy as np
import pytest

from graphwright.core.io.encode import encode
from graphwright.passes.rewrite.proposal import Replace, op
from graphwright.passes.rewrite.rule import rule
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz import trial
from graphwright.tests.passes.fuzz.graphs import declare_outputs
from graphwright.tests.passes.fuzz.original import Finding, Original
from graphwright.tests.passes.fuzz.search import search
from graphwright.tests.passes.fuzz.standard import undefined_by
from graphwright.tests.passes.fuzz.truth import is_misjudged_by_onnx


def test_generated_graphs_keep_their_meaning():
    tally = search(500, seed=0)
    assert not tally.findings
    assert len(tally.rules) > 0.7 * len(BUILT_IN)
    assert tally.left_out.total() < 0.2 * tally.tried
    assert tally.runs["compared"] > 0.98 * tally.runs.total()


@pytest.mark.parametrize(
    ("wrong", "finding"),
    [
        (lambda x: op.Relu(x), "wrong"),
        (lambda x: op.Neg(op.Neg(op.Abs(x))), "loop"),
        (lambda x: op.Unsqueeze(x, axes=[0]), "rule fault"),
        (lambda x: op.Reshape(op.Sqrt(op.Mul(x, x)), shape=[2]), "fails to run"),
    ],
)
def test_the_trial_catches_a_bad_rule(monkeypatch, wrong, finding):
    @rule(root="Abs", example=BUILT_IN[0].example)
    def bad(node, graph):
        """It is wrong on purpose."""
        return Replace(node, by=wrong(node.inputs[0]))

    monkeypatch.setattr(trial, "_DEFAULT", [bad])
    with pytest.raises(Finding, match=finding):
        trial.require_sound(model_from("g (float[N] x) => (y) { y = Abs(x) }"))


def _mismatch(inputs, before, after):
    """Between two bodies, where the second may round in another order."""
    constants = (
        "float zero = {0}, float half = {0.5}, float mid = {127.5}, float top = {255}, "
        "float mean = {47.6}, float gain = {1e4}, float shift = {476000}, int64[3] order = {1,0,2}"
        ", float tiny = {1e-5}, float[1] one = {1}, float[1] none = {0}"
    )
    protos = [
        encode(model_from(f"g ({inputs}) => (y) <{constants}> {{ {body} }}"))
        for body in (before, after)
    ]
    assert all(map(declare_outputs, protos))
    original = Original(protos[0], protos[0], np.random.default_rng(0))
    original.add_delicate_runs()
    return original.mismatch(protos[1], rounds=True, may_refuse_empty=False)


_PIXELS = "a = Mul(x, half)  b = Add(a, half)  c = Mul(b, top)"
_REGROUPED = "a = Mul(x, mid)  c = Add(a, mid)"


@pytest.mark.parametrize(
    ("inputs", "before", "after", "feed"),
    [
        ("float[N] x, float[N] z", "y = Shape(z)", "y = Shape(x)", "unequal"),
        (
            "float[N,M,16] x",
            f"{_PIXELS}  t = Transpose(c)  y = Floor(t)",
            f"{_REGROUPED}  t = Transpose(c)  y = Floor(t)",
            "on a grid",
        ),
        (
            "float[N,M] x",
            "a = Sub(x, mean)  y = Mul(a, gain)",
            "a = Mul(x, gain)  y = Sub(a, shift)",
            "near a constant",
        ),
        (
            "float[N,M] x, bool[M] keep",
            "y = Where(keep, x, zero)",
            "ones = Cast<to=1>(keep)  y = Mul(x, ones)",
            "became nan",
        ),
        ("float[N] x", "a = Add(x, zero)  y = Reciprocal(a)", "y = Reciprocal(x)", "-inf"),
        (
            "float[N,4,M] x",
            "s = Shape(x)  t = Gather(s, order)  z = Reshape(x, t)  y = Shape(z)",
            "s = Shape(x)  y = Gather(s, order)",
            "empty",
        ),
    ],
)
def test_each_kind_of_input_shows_its_fault(inputs, before, after, feed):
    assert feed in _mismatch(inputs, before, after)


def test_a_run_is_left_out_only_if_the_original_fails_on_it_too():
    before, after = (
        encode(model_from(f"g (int32[2] x) => (int32[2] y) {{ {nodes} }}"))
        for nodes in ("y = Div(x, x)", "none = Sub(x, x)  y = Div(x, none)")
    )
    original = Original(before, before, np.random.default_rng(0))
    assert "fails to run" in original.mismatch(after, rounds=False, may_refuse_empty=False)
    for feed, _ in original.runs:
        feed.arrays["x"] = np.zeros(2, np.int32)
    assert not original.false_shape()
    assert not original.mismatch(after, rounds=False, may_refuse_empty=False)
    assert not original.has_defined_run()


def test_rounding_that_reaches_no_step_is_no_finding():
    assert not _mismatch("float[N,M] x", f"{_PIXELS}  y = Tanh(c)", f"{_REGROUPED}  y = Tanh(c)")


def test_a_step_forbids_only_the_rounding_that_it_passes_on():
    scaled = "r = Add(x, mean)  n = Sub(r, mean)  c = Mul(n, gain)"
    step = "above = Greater(c, top)  y = Where(above, top, c)"
    assert not _mismatch("float[N,M] x", f"{scaled}  {step}", f"c = Mul(x, gain)  {step}")


def test_a_normalization_may_round_each_element_where_its_nodes_round_only_the_mean():
    def normalized(x):
        return f"""m{x} = GlobalAveragePool({x})  d{x} = Sub({x}, m{x})  s{x} = Mul(d{x}, d{x})
            v{x} = GlobalAveragePool(s{x})  e{x} = Add(v{x}, tiny)  r{x} = Sqrt(e{x})
            n{x} = Div(d{x}, r{x})"""

    rest = f"t = Softmax(nx)  {normalized('t')}  y = Identity(nt)"
    fused = "nx = InstanceNormalization(x, one, none)"
    assert not _mismatch("float[N,1,M] x", f"{normalized('x')}  {rest}", f"{fused}  {rest}")


@pytest.mark.parametrize(("sizes", "is_misjudged"), [("1,1", True), ("1,3", False)])
def test_a_size_that_onnx_misjudges_is_noticed(sizes, is_misjudged):
    nodes = 't = Einsum<equation = "ab,ab->b">(a, b)  y = Neg(t)'
    proto = encode(model_from(f"g (float[{sizes}] a, float[2,3] b) => (float[?] y) {{ {nodes} }}"))
    assert is_misjudged_by_onnx(proto, {"t": np.zeros(3)}) == is_misjudged


@pytest.mark.parametrize(("axis", "reason"), [(1, None), (2, "an axis that the tensor lacks")])
def test_a_softmax_that_runs_only_when_empty_has_no_right_result(axis, reason):
    model = model_from(f"g (float[N,2] x) => (y) {{ y = Softmax<axis = {axis}>(x) }}", 9)
    assert undefined_by(model, {"x": np.zeros((0, 2), np.float32)}, rounds=False) == reason


@pytest.mark.parametrize(("x", "reason"), [(-20, "an underflow in float16"), (-np.inf, None)])
def test_a_float16_that_underflows_has_no_one_result(x, reason):
    model = model_from("g (float16[1] x) => (y) { y = Exp(x) }")
    arrays = {"x": np.float16([x]), "y": np.float16([0])}
    assert undefined_by(model, arrays, rounds=False) == reason


@pytest.mark.parametrize(("x", "is_undefined"), [(1e-40, True), (1e-30, False), (0, False)])
def test_infinity_times_a_subnormal_number_has_no_one_result(x, is_undefined):
    model = model_from("g (float[1] x, float[1] z) => (y) { y = Mul(x, z) }")
    arrays = {"x": np.float32([x]), "z": np.float32([np.inf])}
    assert bool(undefined_by(model, arrays, rounds=True)) == is_undefined
