"""Choosing rules, fixing sizes, raising the opset and inlining functions."""

import pickle
import subprocess
import sys

import pytest

from graphwright import InputError, load, optimize, rules
from graphwright.core.io.load import parse_text
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.rewriting import assert_valid, checked

CLUTTER = "g (float[2] x) => (y) { a = Identity(x)  b = Neg(a)  c = Neg(b)  y = Exp(c) }"
CALLS = """<ir_version: 10, opset_import: ["" : 12, "local" : 1]>
g (float[N,3] x, bool c) => (float[N,3] y, int64[1] width) <int64[1] one = {1}> {
    a = local.Outer<slope = 0.1>(x, c)  y = local.Outer(a, c)
    s = Shape(y)  width = Gather(s, one) }
<domain: "local", opset_import: ["" : 12, "local" : 1]>
Outer <slope: float = 0.5> (v, c) => (out) {
    t = local.Inner(v)
    out = If(c) <then_branch = yes () => (float[N,3] p) { p = LeakyRelu<alpha: float = @slope>(t) },
                 else_branch = no () => (float[N,3] q) { q = Neg(t) }> }
<domain: "local", opset_import: ["" : 12]>
Inner (v) => (out) { u = Unsqueeze<axes = [0]>(v)  w = Sin(u)  out = Squeeze<axes = [0]>(w) }"""


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, ["Exp"]),
        ({"only": "drop-identity"}, ["Neg", "Neg", "Exp"]),
        ({"only": ["Drop_Identity, arithmetic"]}, ["Exp"]),
        ({"skip": "exact"}, ["Identity", "Neg", "Neg", "Exp"]),
        ({"skip": ["arithmetic"]}, ["Neg", "Neg", "Exp"]),
        ({"only": ["cleanup"], "skip": ["drop-identity"]}, ["Identity", "Neg", "Neg", "Exp"]),
    ],
)
def test_rules_are_chosen_by_name_or_by_set(options, left):
    assert ops(checked(CLUTTER, **options).model) == left


def test_a_misspelt_rule_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'fold-constants'"):
        optimize("sample:hard_swish", skip=["Fold-Constant"])


def test_approximate_rules_are_off_until_enabled():
    model = model_from("g (float[2] x) => (float[2] y) { y = Gelu(x) }", opset=20)
    assert not any(rule.is_default for rule in rules() if rule.accuracy == "approximate")
    assert not optimize(model, verify=False).history.steps
    assert len(optimize(model, enable="approximate-gelu", verify=False).history) == 1


def test_fixed_sizes_reach_the_outputs_and_fold_the_shape_arithmetic():
    model = load("sample:transformer")
    symbols = dict.fromkeys((dim for port in model.graph.inputs for dim in port.shape), 3)
    fixed = checked(model, dims=symbols).model
    assert all(
        isinstance(dim, int)
        for port in (*fixed.graph.inputs, *fixed.graph.outputs)
        for dim in port.shape
    )
    assert "Shape" not in ops(fixed)


def test_axes_that_are_not_fixed_stay_dynamic():
    text = "g (float[N,M] x, float[?,2] z) => (float[N,M] y, w) { y = Neg(x)  w = Neg(z) }"
    graph = checked(text, dims={"N": 4}, shapes={"z": (3, 2)}).model.graph
    assert [port.shape for port in graph.inputs] == [(4, "M"), (3, 2)]
    assert graph.outputs[0].shape == (4, "M")


def test_a_stale_declaration_is_dropped_and_a_true_one_kept():
    text = """g (float[N,3] x) => (y) <float[1,3] a, float[N,3] b> {
        a = Neg(x)  b = Exp(a)  y = Abs(b) }"""
    assert list(checked(text).model.graph.value_info) == ["b"]


def test_the_opset_rises_in_recorded_steps_and_unlocks_near_misses():
    model = load("sample:transformer")
    wanted = {
        miss.unlock.value for miss in optimize(model, verify=False).near_misses if miss.unlock
    }
    assert {17, 20, 23} <= wanted
    result = checked(model, opset=23)
    assert result.model.opset == 23
    assert "raise-opset" in result.history.counts
    assert {"LayerNormalization", "Gelu", "Attention"} <= set(ops(result.model))


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("Neg(x)", 10, "cannot be lowered"),
        ("Neg(x)", 999, "there is no opset 999"),
        ("RandomNormalLike(x)", 23, "cannot run RandomNormalLike; ask for opset 21"),
    ],
)
def test_an_opset_out_of_reach_says_why(node, opset, message):
    with pytest.raises(InputError, match=message):
        optimize(model_from(f"g (float[2] x) => (y) {{ y = {node} }}"), opset=opset)


def test_functions_stay_unless_inlined_and_shapes_are_inferred_through_them():
    result = checked(parse_text(CALLS.replace("s = Shape(y)", "i = local.Inner(x)  s = Shape(i)")))
    assert len(result.model.functions) == 2
    assert "Shape" not in ops(result.model)
    assert {miss.unlock.value for miss in result.near_misses} == {"functions"}


@pytest.mark.parametrize("opset", [None, 18])
def test_nested_functions_with_bodies_and_defaults_are_inlined(opset):
    result = checked(parse_text(CALLS), inline_functions=True, opset=opset)
    assert not result.model.functions
    assert ops(result.model) == ["Sin", "If", "Sin", "If"]


def test_the_opset_rises_inside_functions_too():
    result = checked(parse_text(CALLS), opset=18)
    assert {function.opsets[""] for function in result.model.functions.values()} == {18}


def test_inlining_imports_the_operator_sets_of_the_function():
    text = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[N,3] x) => (float[N,3] y) { y = local.Binary(x) }
        <domain: "local", opset_import: ["ai.onnx.ml" : 1]>
        Binary (v) => (out) { out = ai.onnx.ml.Binarizer(v) }"""
    result = optimize(parse_text(text), inline_functions=True, verify=False).model
    assert result.opsets["ai.onnx.ml"] == 1
    assert_valid(result)


def test_a_function_of_another_opset_is_not_inlined():
    text = """<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2,3,4] x) => (float[2,3,4] y) { y = local.Old(x) }
        <domain: "local", opset_import: ["" : 11]> Old (v) => (out) { out = Softmax(v) }"""
    result = optimize(parse_text(text), inline_functions=True, verify=False)
    assert "another opset" in result.near_misses[0].reason


def test_a_fusion_that_costs_speed_is_a_near_miss_until_it_is_asked_for():
    model = model_from("g (float[2] x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }", 24, ir_version=11)
    (miss,) = checked(model).near_misses
    assert (miss.unlock.option, miss.unlock.value) == ("enable", "fuse-swish")
    assert ops(checked(model, enable="fuse-swish").model) == ["Swish"]
    assert ops(checked(model, opset=24).model) == ["Swish"]
    assert not checked(model, skip="fuse-swish").near_misses


def test_fixing_a_size_mends_stale_declarations_in_the_same_step():
    graph = "g (float[N] x) => (float[1] y) <float[1] a> { a = Relu(x)  y = Neg(a) }"
    assert_valid(optimize(model_from(graph), dims={"N": 2}, stop_after=1, verify=False).model)


def test_a_model_without_standard_operators_is_refused_an_ancient_opset():
    text = '<ir_version: 8, opset_import: ["acme" : 1]> g (float x) => (float y) { y = acme.F(x) }'
    with pytest.raises(InputError, match="too old to ask for"):
        optimize(parse_text(text), opset=3)


def test_a_size_that_an_inputs_default_contradicts_is_refused():
    graph = "g (float[N] x, float[N] d) => (float[N] y) <float[3] d = {1, 2, 3}> { y = Add(x, d) }"
    assert optimize(model_from(graph), dims={"N": 3}).verified
    with pytest.raises(InputError, match=r"its default has the shape \[3\]"):
        optimize(model_from(graph), dims={"N": 2}, verify=False)


def test_a_fixed_axis_keeps_its_denotation():
    proto = model_from("g (float[N] x) => (float[N] y) { y = Neg(x) }").to_proto()
    proto.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    fixed = optimize(proto, dims={"N": 2}, verify=False).model.to_proto()
    assert fixed.graph.input[0].type.tensor_type.shape.dim[0].denotation == "DATA_BATCH"


def test_a_name_that_is_declared_for_two_different_sizes_is_dropped():
    text = """g (float[N,M] x) => (y) <float[N,M] a, float[N,M] b> {
        a = Neg(x)  b = Transpose(a)  y = Exp(b) }"""
    assert list(checked(text).model.graph.value_info) == ["a"]


def test_a_file_of_rules_is_executed_once(tmp_path):
    log, file = tmp_path / "log", tmp_path / "own.py"
    file.write_text(f"""
from graphwright import Example, rule

with open({str(log)!r}, "a") as log:
    log.write("run;")


@rule(root="Neg", example=Example(inputs="", before="", after=""))
def idle(node, graph):
    "It never fires."
""")
    optimize(model_from(CLUTTER), rules=[file], verify=False)
    assert log.read_text() == "run;"
    arguments = ["sample:conv_batch_norm", "-o", str(tmp_path / "out.onnx"), "--rules", str(file)]
    subprocess.run([sys.executable, "-m", "graphwright", "optimize", *arguments], check=True)
    assert log.read_text() == "run;run;"
    step = Optimize(rules=[file])
    step.validate()
    assert pickle.loads(pickle.dumps(step)) == step
