"""Operator versions that we do not know, and those that a higher opset takes away."""

import numpy as np
import pytest

from graphwright import optimize
from graphwright.analysis.cost import measure_costs
from graphwright.core.errors import InputError
from graphwright.core.io.load import parse_text
from graphwright.core.shapes.infer import Inference, infer_shapes
from graphwright.core.targets import Target
from graphwright.tests.models import model_from, ops, run
from graphwright.tests.passes.rewriting import checked

GEMM = """g (float[2,3,4] x) => (float[?,?,?] y)
    <float[4,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float one = {1}>
    { t = Gemm(x, w)  dead = Gemm(w, w)  i = Identity(t)  s = Shape(i)  y = Expand(one, s) }"""


def test_a_version_that_we_do_not_know_is_an_unknown_operator():
    model = model_from(GEMM, opset=29)
    gemm = model.graph.nodes[0]
    assert infer_shapes(model)["t"].shape is None
    assert ops(optimize(model, verify=False).model) == ["Gemm", "Gemm", "Shape", "Expand"]
    assert "version" in measure_costs(model).unknown[gemm.id]
    assert Target("device", frozenset({"Gemm"})).rejection(Inference(model).call(gemm))


def test_no_rule_brings_in_such_a_version():
    dense = """g (float[2,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 2}>
        { t = MatMul(x, w)  y = Add(t, b) }"""
    assert ops(optimize(model_from(dense, opset=28), verify=False).model) == ["Gemm"]
    assert ops(optimize(model_from(dense, opset=29), verify=False).model) == ["MatMul", "Add"]
    with pytest.raises(InputError, match="the newest is 28"):
        optimize(model_from(dense), opset=29, verify=False)


def test_an_opset_that_onnx_does_not_have_is_left_alone():
    model = model_from(
        """g (float[2] x) => (float[2] y)
        { k = Constant<value = float {1}>()  n = Neg(k)  t = Identity(x)  y = Mul(t, n) }""",
        opset=99,
    )
    assert not optimize(model, verify=False).history.steps
    assert infer_shapes(model)["t"].shape is None


def test_a_withdrawn_operator_stops_the_opset():
    model = model_from(
        "g (float[1,1,2,2] x) => (float[1,1,2,2] y) { y = ImageScaler<bias = [0.5]>(x) }", opset=8
    )
    with pytest.raises(InputError, match="ask for opset 9"):
        optimize(model, opset=13, verify=False)


def test_one_gain_serves_all_groups():
    graph = """g (float[1,6,2,2] x) => (float[1,6,2,2] y)
        <float[1] scale = {1.5}, float[3] bias = {0.1, 0.2, 0.3}>
        { y = GroupNormalization<num_groups = 3>(x, scale, bias) }"""
    checked(graph, opset=21)


def test_a_function_is_converted_for_each_type_that_it_is_called_with():
    model = parse_text(
        """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (int64[2] i, float[2] x) => (int64[2] j, float[2] y) { j = local.f(i)  y = local.f(x) }
        <domain: "local", opset_import: ["" : 18]> f (a) => (b) { b = Relu(a) }"""
    )
    feed = {"i": np.array([-1, 2]), "x": np.array([-1, 2], np.float32)}
    results = run(optimize(model, opset=23, verify=False).model, feed)
    assert [result.tolist() for result in results] == [[0, 2], [0, 2]]


def test_a_window_of_no_keys_is_a_window():
    model = model_from(
        """g (float[1,2,4,8] q) => (float[1,2,4,8] y)
        { y = Attention<right_window_size = 0>(q, q, q) }""",
        opset=25,
    )
    assert ops(optimize(model, target="coreml", verify=False).model) == ["Attention"]


@pytest.mark.parametrize("opset", [18, 21])
def test_a_raised_float16_softplus_does_not_overflow(opset):
    model = model_from("g (float16[2] x) => (float16[2] y) { y = Softplus(x) }", opset=17)
    raised = optimize(model, opset=opset).model
    assert run(raised, {"x": np.array([115, 1000], np.float16)})[0].tolist() == [115, 1000]
