"""A node whose shape ONNX misjudges still runs once its sizes are fixed, even in a branch."""

import numpy as np
import onnx
import pytest

from graphwright import check_rule, load, optimize
from graphwright.core.io.encode import encode
from graphwright.passes.rules.disagreements import RESPELLING
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz.runs import difference, session_for
from graphwright.tests.passes.rewriting import assert_valid

CONSTANTS = """int64[1] back = {-1}, int64[1] last = {3}, int64[1] largest = {9223372036854775807},
    int64[1] large = {2147483647}, int64[1] zero = {0}, int64[0] none = {},
    int32[1] back32 = {-1}, int32[1] last32 = {3}, int32[1] largest32 = {2147483647}"""
POOL = "kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1"
NODES = {
    "slice": "t = Slice(x, back, largest, last, back)",
    "slice to the largest int32": "t = Slice(x, back, large, last, back)",
    "slice in int32": "t = Slice(x, back32, largest32, last32, back32)",
    "slice to a computed end": "e = Add(largest, zero)  t = Slice(x, back, e, last, back)",
    "squeeze": "s = Squeeze(x, none)  t = Flatten(s)",
    "einsum": 'r = ReduceSum(x, last)  t = Einsum<equation = "abcd,abcd->abcd">(r, x)',
    "ellipsis": 'r = ReduceSum(x, last)  t = Einsum<equation="...d,...d->...d">(r, x)',
    "pool": f"t = MaxPool<{POOL}, pads = [1, 1, 1, 1]>(x)",
    "pool that needs its ceiling": f"t = MaxPool<{POOL}, pads = [1, 0, 1, 0]>(x)",
    "average": f"t = AveragePool<{POOL}, pads = [1, 0, 1, 0]>(x)",
    "average with its padding": f"t = AveragePool<{POOL}, pads=[1,1,1,1], count_include_pad=1>(x)",
}


@pytest.mark.parametrize("rule", RESPELLING, ids=lambda rule: rule.name)
def test_the_examples_hold(rule):
    check_rule(rule)


@pytest.mark.parametrize("only", [(), "fold-constants"])
@pytest.mark.parametrize("nodes", NODES.values(), ids=NODES)
def test_a_branch_still_runs_at_fixed_sizes(nodes, only):
    model = model_from(
        f"""g (float[N,C,H,W] x, bool flag) => (y) <{CONSTANTS}> {{
            y = If(flag) <then_branch = a () => (p) {{ {nodes}  p = Sin(t) }},
                          else_branch = b () => (q) {{ {nodes}  q = Cos(t) }}> }}""",
        18,
    )
    feed = {"x": np.random.default_rng(0).random((1, 2, 3, 5), np.float32), "flag": np.array(True)}
    result = optimize(model, shapes={"x": feed["x"].shape}, only=only, verify=False)
    want, got = (session_for(encode(each)).run(None, feed) for each in (model, result.model))
    assert not difference(want, got)
    assert "disagree" in result.warnings[0]
    assert_valid(result.model)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(x, zero, largest, last, last)",
        "y = Slice(x, back, zero, last, back)",
        'r = ReduceSum(x, last)  y = Einsum<equation = "abcd,abcd->abcd">(x, r)',
        f"y = MaxPool<{POOL}>(x)",
    ],
)
def test_nodes_on_which_the_two_agree_stay(nodes):
    model = model_from(f"g (float[1,2,3,5] x) => (y) <{CONSTANTS}> {{ {nodes} }}", 18)
    assert not optimize(model, only="drop-identity", verify=False).history.steps


def test_an_einsum_that_may_be_empty_stays():
    """With one label fewer in its first operand, the runtime divides by zero."""
    model = model_from(
        """g (float[1,1,1,1] a, float[M,3,1,N] b) => (y) {
            y = Einsum<equation = "abcd,abcd->cb">(a, b) }"""
    )
    assert not optimize(model, verify=False).history.steps


@pytest.mark.parametrize("start", [-1, -9])
def test_no_step_is_left_with_the_shapes_that_onnx_inferred(start):
    model = model_from(
        f"""g (float[1,2,3,5] x) => (float y) <{CONSTANTS}, int64[1] start = {{{start}}}> {{
            a = Abs(x)  t = Slice(a, start, largest, last, back)  u = Sin(t)
            y = ReduceSum<keepdims = 0>(u) }}""",
        18,
    )
    declared = load(onnx.shape_inference.infer_shapes(encode(model)))
    assert declared.graph.value_info["u"].shape == (1, 2, 3, 0)
    result = optimize(declared, verify=False)
    assert result.model.graph.value_info["a"].shape == (1, 2, 3, 5)
    for count in range(len(result.history)):
        onnx.checker.check_model(encode(result.history.model_at(count + 1)), full_check=True)
