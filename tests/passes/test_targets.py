"""With a target, rules bring in nothing that it lacks, and spell out what it lacks."""

from dataclasses import replace

import numpy as np
import pytest

from graphwright import partition
from graphwright.core.targets import Target, load_target, parse_target
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.rewriting import checked

X = "float[2,4,3,6] x"
QKV = "float[2,4,3,4] q, float[2,2,5,4] k, float[2,2,5,4] v"
FLAT = "float[B,3,8] q, float[B,5,8] k, float[B,5,8] v"
CASES = [
    (X, "Gelu(x)"),
    (X, 'Gelu<approximate = "tanh">(x)'),
    (X, "HardSwish(x)"),
    (X, "HardSigmoid<alpha = 0.3>(x)"),
    (X, "Swish<alpha = 1.7>(x)"),
    (X, "Mish(x)"),
    (X, "Softplus(x)"),
    (X, "Softsign(x)"),
    (X, "Elu<alpha = 0.5>(x)"),
    (X, "Selu(x)"),
    (X, "LeakyRelu(x)"),
    (X, "Neg(x)"),
    (X, "Reciprocal(x)"),
    (X, "GreaterOrEqual(x, x)"),
    (X, "GlobalAveragePool(x)"),
    (X, "Flatten(x)"),
    (X, "ReduceL1(x)"),
    (f"{X}, float[6] s", "PRelu(x, s)"),
    (f"{X}, float[6] s", "Mean(x, s, x)"),
    (f"{X}, float[6] s, float[6] b", "LayerNormalization(x, s, b)"),
    ("float16[2,6] x, float16[6] s", "LayerNormalization(x, s)"),
    (f"{X}, float[3,6] s", "RMSNormalization<axis = 2>(x, s)"),
    (f"{X}, float[4] s, float[4] b", "InstanceNormalization(x, s, b)"),
    (f"{X}, float[4] s, float[4] b", "GroupNormalization<num_groups = 2>(x, s, b)"),
    ("float[3,2] a, float[4,3] b, float[4] c", "Gemm<transA = 1, transB = 1, beta = 0.5>(a, b, c)"),
    (QKV, "Attention(q, k, v)"),
    (QKV, "Attention<is_causal = 1, softcap = 2.0>(q, k, v)"),
    (f"{QKV}, bool[2,1,3,5] mask", "Attention(q, k, v, mask)"),
    (f"{FLAT}, float[3,5] mask", "Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v, mask)"),
    (f"{X}, float[2,3,3] c, float[2,3,3] s", "RotaryEmbedding(x, c, s)"),
    (f"{X}, float[2,3,2] c, float[2,3,2] s", "RotaryEmbedding<rotary_embedding_dim = 4>(x, c, s)"),
]


def lacking(*operators):
    return Target("device", frozenset(operators), lists_unsupported=True)


@pytest.mark.parametrize(("inputs", "node"), CASES)
def test_what_the_target_lacks_is_spelt_out(inputs, node):
    model = model_from(f"g ({inputs}) => (y) {{ y = {node} }}", opset=24, ir_version=11)
    (operator,) = ops(model)
    result = checked(model, target=lacking(operator))
    assert operator not in ops(result.model), result.near_misses
    assert not checked(result.model, target=lacking(operator)).history.steps


@pytest.mark.parametrize("opset", [23, 24, 25])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min])
def test_spelt_out_attention_keeps_a_fully_masked_row(opset, hidden):
    text = f"g ({QKV}, float[3,5] mask) => (y) {{ y = Attention(q, k, v, mask) }}"
    rng = np.random.default_rng(0)
    shapes = {"q": (2, 4, 3, 4), "k": (2, 2, 5, 4), "v": (2, 2, 5, 4), "mask": (3, 5)}
    feed = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    feed["mask"][1] = hidden
    checked(model_from(text, opset, ir_version=11), target=lacking("Attention"), inputs=feed)


def test_a_fusion_that_the_target_lacks_is_a_near_miss():
    text = "g (float[N,3] x, float[3,2] w, float[2] b) => (y) { t = MatMul(x, w) y = Add(t, b) }"
    result = checked(text, target=lacking("Gemm"))
    assert ops(result.model) == ["MatMul", "Add"]
    assert [(miss.rule, miss.unlock.option) for miss in result.near_misses] == [
        ("matmul-add-to-gemm", "target")
    ]


def test_what_cannot_be_spelt_out_stays_with_a_warning():
    model = model_from("g (float[N] x) => (y) { y = Gelu(x) }", opset=20)
    result = checked(model, target=lacking("Gelu", "Erf"))
    assert ops(result.model) == ["Gelu"]
    assert result.warnings == ["device still lacks Gelu"]


@pytest.mark.parametrize("preset", ["webgpu", "coreml", "nnapi"])
def test_presets_gain_no_unsupported_operator(preset):
    from graphwright import load

    model, target = load("sample:transformer"), load_target(preset)
    result = checked(model, target=preset, opset=23)
    brought_in = set(ops(result.model)) - set(ops(checked(model, opset=23, stop_after=2).model))
    assert all(map(target.has_operator, brought_in))
    assert result.nodes_after < result.nodes_before


POOLED = """g (float[1,2,4,4] x) => (y) {
    p = MaxPool<kernel_shape = [2,2]>(x)  s = Softplus(p)  t = Tanh(s)  y = Mul(p, t) }"""


def test_the_opset_stops_where_the_target_would_lose_a_node():
    result = checked(POOLED, target="webgpu", opset=23)
    assert result.model.opset == 21
    assert "MaxPool only up to opset 21" in result.warnings[0]


@pytest.mark.parametrize(("last", "is_advised"), [(17, False), (18, True)])
def test_no_opset_is_advised_that_would_lose_a_node(last, is_advised):
    limits = f"format = 2\nunsupported = []\n[limits]\nMaxPool = {{ opsets = [7, {last}] }}"
    result = checked(model_from(POOLED, opset=17), target=parse_target(limits))
    (miss,) = result.near_misses
    assert (miss.unlock is not None) == is_advised


@pytest.mark.parametrize(
    ("graph", "reasons"),
    [
        ("(float[1,16384] x) => (y) { y = Relu(x) }", []),
        ("(float[1,16385] x) => (y) { y = Relu(x) }", ["length"]),
        ("(float[32] x) => (y) <int64[6] s = {1,2,2,2,2,2}> { y = Reshape(x, s) }", ["rank"]),
        ("(float[4,2] x, int64[3] i) => (y) { y = Gather(x, i) }", []),
    ],
)
def test_core_ml_limits_lengths_and_the_ranks_of_results(graph, reasons):
    found = partition(model_from(f"g {graph}"), target="coreml").to_json()
    assert [each["reason"] for each in found["rejected"]] == reasons


def test_a_prediction_allows_for_what_the_runtime_folds():
    folding = load_target("coreml")
    as_written = partition("sample:residual_cnn", target=replace(folding, runtime_folds=False))
    found = partition("sample:residual_cnn", target=folding)
    assert "BatchNormalization" in {each.op for each in as_written.device.culprits}
    assert [each.op for each in found.device.culprits] == ["Flatten"]
    assert len(found.groups) == 2
