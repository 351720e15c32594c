"""A model is run before and after its opset is lowered, and each step is checked alone."""
# ruff: noqa: E501 (A case is one line.)

from random import Random

import onnx
import pytest

from graphwright import optimize
from graphwright.core.errors import InputError
from graphwright.core.io.load import load, parse_text
from graphwright.tests.passes.fuzz.lowered_cases import lower_cases
from graphwright.tests.passes.fuzz.node_cases import all_cases

_IMAGE = "float[N,2,5,4] x"
_BRANCHES = "then_branch = a () => (float[N,4] t) { t = HardSwish(x) }, else_branch = b () => (float[N,4] e) { e = Softmax<axis = 0>(x) }"
_FUNCTION = (
    '<domain: "local", opset_import: ["" : 20]> F (v) => (w) { g = Gelu(v)  w = Softmax(g) }'
)


def model_of(opset, inputs, output, body, constants="", functions=""):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    stored = f"<{constants}>" if constants else ""
    return parse_text(
        f"{header} g ({inputs}) => ({output} y) {stored} {{ {body} }} {functions}", "g"
    )


# fmt: off
CASES = [
    (13, _IMAGE, "float[N,2,5,4]", "y = Softmax<axis = 1>(x)"),
    (17, "float[N,4] x, float[4] k", "float[N,4]", "y = LayerNormalization(x, k, k)"),
    (23, "float16[N,4] x, float16[4] k", "float16[N,4]", "y = RMSNormalization(x, k)"),
    (14, "float[N,M] x, float[M,N] z", "float[M,N]", "s = Shape(z)  y = Reshape<allowzero = 1>(x, s)"),
    (14, "float[2,N,M] x", "float[2,N,M]", "y = Trilu<upper = 0>(x)"),
    (18, "float[N,2] x", "float[?,2]", "both = Concat<axis = 0>(x, x, x)  a, y = Split<num_outputs = 2>(both)"),
    (18, _IMAGE, "float[N,2,5,7]", "y = Pad(x, pads, , axes)", "int64[2] pads = {1, 2}, int64[1] axes = {-1}"),
    (16, "float[N] x, float[N] z", "bool[N]", "y = GreaterOrEqual(x, z)"),
    (14, "int8[N] x, int8[N] z", "int8[N]", "m = Mul(x, z)  y = Max(m, z)"),
    (12, "float[N,2,3] x, float[N,4,3] z", "float[4,N,2]", 'y = Einsum<equation = "bik,bjk->jbi">(x, z)'),
    (23, "float[2,2,N,4] x", "float[2,2,N,4]", "y = Attention<is_causal = 1>(x, x, x)"),
    (18, "float[N,4] x, bool c", "float[N,4]", f"y = If<{_BRANCHES}>(c)"),
    (20, "float[N,4] x", "float[N,4]", "y = local.F(x)", "", _FUNCTION),
]
REFUSED = [
    (16, (18, "float[4] x, int64[2,1] at, float[2] u", "float[4]", 'y = ScatterND<reduction = "add">(x, at, u)')),
    (18, (20, f"{_IMAGE}, int64[1] axes", "float[?,?,?,?]", "y = ReduceMax(x, axes)")),
    (19, (21, f"{_IMAGE}, int64[8] pads", "float[?,?,?,?]", 'y = Pad<mode = "wrap">(x, pads)')),
    (13, (14, "bfloat16[2] x", "bfloat16[2]", "y = Identity(x)")),
    (12, (18, "float[3,3] x", "float[3]", 'y = Einsum<equation = "ii->i">(x)')),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[3][:40])
def test_lowering_keeps_the_outputs(case):
    result = optimize(model_of(*case), opset=11)
    assert result.verified
    assert {check.status for check in result.checks} == {"checked"}
    assert (result.model.opset, result.model.ir_version) == (11, 8 if result.model.functions else 6)
    for count in range(len(result.history) + 1):
        onnx.checker.check_model(result.history.model_at(count).to_proto(), full_check=True)


@pytest.mark.parametrize(("lowest", "case"), REFUSED)
def test_a_refusal_names_the_node_and_the_lowest_opset_that_works(lowest, case):
    with pytest.raises(InputError, match=f"at y: .*the lowest opset that works is {lowest}$"):
        optimize(model_of(*case), opset=11, verify=False)
    assert optimize(model_of(*case), opset=lowest, verify=False).model.opset == lowest


def test_a_lower_opset_turns_on_no_kernel_that_refuses_empty_tensors():
    high = optimize(load("sample:transformer"), opset=24, skip=["fuse-attention"], verify=False)
    assert "fuse-attention" in optimize(high.model, opset=24, verify=False).history.counts
    assert "fuse-attention" not in optimize(high.model, opset=23, verify=False).history.counts


def test_node_cases_give_their_expected_outputs_in_lower_opsets():
    tally = lower_cases(Random(0).sample(all_cases(), 60))
    assert not tally.findings
    assert tally.reached[11] > 40


def test_no_near_miss_advises_raising_an_opset_that_was_lowered():
    normalized = model_of(
        17, "float[2,2] x", "float[2,2]", "y = LayerNormalization(x, k)", "float[2] k = {1, 2}"
    )
    lowered = optimize(normalized, opset=13, verify=False)
    assert lowered.near_misses
    assert not [miss for miss in lowered.near_misses if miss.unlock]
    assert any(miss.unlock for miss in optimize(lowered.model, verify=False).near_misses)
