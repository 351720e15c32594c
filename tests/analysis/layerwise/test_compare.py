from functools import partial

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, quantize_dynamic, quantize_static

import graphwright
from graphwright.analysis.layerwise import recording
from graphwright.analysis.layerwise.compare import compare_layers
from graphwright.analysis.layerwise.detail import inspect_layer
from graphwright.core.io.load import load
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.inputs.trials import sample_trials
from graphwright.runtime.session import Session
from graphwright.tests.analysis.layerwise.damage import nameless, spoilt, with_operator, with_weight

HERE = partial(Session, in_process=True)
RANDOM = np.random.default_rng(0)
WEIGHTS = {f"w{n}": RANDOM.standard_normal((32, 32), np.float32) / 5 for n in range(4)}
X = Trial("x", {"x": RANDOM.standard_normal((24, 32), np.float32)})


def net(body, **weights):
    header = '<ir_version: 8, opset_import: ["" : 17]> g (float[24,32] x) => (float[?,?] y)'
    proto = onnx.parser.parse_model(f"{header} {{ {body} }}")
    for name, values in {**WEIGHTS, **weights}.items():
        if name in body:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return load(proto)


def compared(a, b, trial=X, **options):
    return compare_layers(a, b, trial, start_a=HERE, start_b=HERE, **options)


def blamed(found):
    return [layer.node.address for layer in found.layers if layer.differs]


CHAIN = (
    "a = MatMul(x, w0) b = Relu(a) c = MatMul(b, w1) d = Tanh(c) e = MatMul(d, w2) y = Add(e, b)"
)


@pytest.mark.parametrize("sample", ["transformer", "residual_cnn"])
def test_the_spoilt_layer_of_an_optimized_model_is_named(sample):
    original = load(f"sample:{sample}")
    optimized = nameless(graphwright.optimize(original, verify=False).model)
    trial = sample_trials(original)[0].trial
    assert compared(original, optimized, trial).first_difference is None
    random = np.random.default_rng(1)
    for _ in range(3):
        damaged, node, what = spoilt(optimized, random, (0.01, 1))
        found = compared(original, damaged, trial)
        if found.layers[-1].error > 1e-4:
            assert found.first_difference.node.id == node.id, what


def test_own_error_is_told_from_inherited_error():
    found = compared(net(CHAIN), nameless(net(CHAIN, w1=WEIGHTS["w1"] * np.float32(1.01))))
    assert blamed(found) == [2]
    first, after = found.layers[2:4]
    assert (first.tensor, first.inherited_error) == ("c", 0)
    assert first.own_error == pytest.approx(0.01, rel=1e-3)
    assert after.inherited_error == first.error
    assert after.own_error == 0 < after.error


def test_each_of_two_faults_is_found_though_the_first_leaves_nothing_alike():
    changed = {"w0": WEIGHTS["w3"], "w2": WEIGHTS["w2"] * np.float32(1.001)}
    assert blamed(compared(net(CHAIN), net(CHAIN, **changed))) == [0, 4]


@pytest.mark.parametrize("spoilt_weight", [None, "w0", "w2"])
def test_a_scale_that_moved_between_layers_is_no_difference(spoilt_weight):
    body = "q = MatMul(x, w1) r = Relu(q) s = MatMul(r, w3) k = MatMul(x, w0) t = Add(s, k) "
    body += "y = MatMul(t, w2)"
    moved = {"w1": WEIGHTS["w1"] * np.float32(1.25), "w3": WEIGHTS["w3"] / np.float32(1.25)}
    if spoilt_weight:
        moved[spoilt_weight] = WEIGHTS[spoilt_weight] * np.float32(1.1)
    expected = {None: [], "w0": [3], "w2": [5]}[spoilt_weight]
    assert blamed(compared(net(body), net(body, **moved))) == expected


def test_transposed_tensors_are_paired():
    body = """t = Transpose(x) a = MatMul(w0, t) b = Relu(a) c = MatMul(w1, b) d = Tanh(c)
        y = Transpose(d)"""
    flipped = {"w0": WEIGHTS["w0"].T, "w1": WEIGHTS["w1"].T * np.float32(1.1)}
    original = net("a = MatMul(x, w0) b = Relu(a) c = MatMul(b, w1) y = Tanh(c)")
    found = compared(original, nameless(net(body, **flipped)))
    assert blamed(found) == [3]
    assert (found.first_difference.tensor, found.first_difference.partner.axes) == ("c", (1, 0))


def test_a_layer_that_now_does_nothing_is_blamed_and_not_its_reader():
    model = net(CHAIN)
    idle = with_operator(model, model.graph.nodes[1], "Identity")
    assert compared(model, idle).first_difference.nodes_a[0] == model.graph.nodes[1].id


def test_a_node_that_only_hands_an_index_to_the_layer_is_not_blamed():
    body = "s = Slice(x, zero, two) v, i = TopK(s, two) j = Mod(i, two) "
    body += "y = GatherElements<axis={}>(v, j)"
    constants = {"zero": np.array([0]), "two": np.array([2])}
    original, other = (net(body.format(axis), **constants) for axis in (1, 0))
    assert compared(original, other).first_difference.node.op == "GatherElements"


def test_the_first_nan_is_found_and_a_mask_is_none():
    body = "m = Greater(x, zero) k = Where(m, x, low) s = Softmax(k) l = {}(x) y = Add(s, l)"
    constants = {"zero": np.array(0, np.float32), "low": np.array(-np.inf, np.float32)}
    found = compared(net(body.format("Abs"), **constants), net(body.format("Log"), **constants))
    assert [(each.model, each.kind, each.node.address) for each in found.non_finite] == [
        ("B", "NaN", 3)
    ]
    assert blamed(found) == [3]
    assert found.to_json()["first_difference"]["own_error"] is None


def test_an_overflow_that_never_reaches_the_output_is_found():
    large = np.array(1e6, np.float32)
    original = net("a = Mul(x, big) y = Reciprocal(a)", big=large)
    half = net("a = Mul(x, big) h = Cast<to=10>(a) r = Reciprocal(h) y = Cast<to=1>(r)", big=large)
    (found,) = compared(original, half).non_finite
    assert (found.kind, found.node.op) == ("overflow", "Cast")


class Calibration:
    def __init__(self):
        self.feeds = iter([X.feed])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_quantization_is_no_difference_but_damage_under_it_is(form, tmp_path):
    original, paths = net(CHAIN), (tmp_path / "float.onnx", tmp_path / "int8.onnx")
    graphwright.save(original, paths[0])
    if form == "dynamic":
        quantize_dynamic(*paths, reduce_range=True)
    else:
        quantize_static(*paths, Calibration(), quant_format=QuantFormat[form], reduce_range=True)
    quantized = nameless(load(paths[1]))
    found = compared(original, quantized)
    assert found.first_difference is None
    assert "none adds more error than quantization explains" in found.findings[0]

    outlier = X.feed["x"].copy()
    outlier[0, 0] = 12
    assert compared(original, quantized, Trial("", {"x": outlier})).first_difference is None
    if form != "dynamic":
        beyond = compared(original, quantized, Trial("", {"x": X.feed["x"] * 2}))
        assert "beyond the calibrated range" in beyond.findings[1]

    node = [node for node in quantized.graph.nodes if "MatMul" in node.op][1]
    slot = 3 if form == "QOperator" else 1
    damaged = with_weight(quantized, node, slot, lambda weight: weight * 0.7)
    assert compared(original, damaged).first_difference.node.id == node.id
    slightly = with_weight(quantized, node, slot, lambda weight: weight * 0.98)
    assert compared(quantized, slightly).first_difference.node.id == node.id


def test_small_stages_give_the_same_result(monkeypatch):
    a, b = net(CHAIN), net(CHAIN, w1=WEIGHTS["w3"])
    whole = compared(a, b)
    sizes = []

    def start(model):
        sizes.append(model.node_count)
        return HERE(model)

    monkeypatch.setattr(recording, "STAGE_BYTES", 1)
    assert compare_layers(a, b, X, start_a=start, start_b=start).layers == whole.layers
    assert set(sizes) == {1}


def test_history_pairs_the_layers_of_our_own_pass():
    result = graphwright.optimize("sample:conv_batch_norm", verify=False)
    conv = next(node for node in result.model.graph.nodes if node.op == "Conv")
    damaged = with_weight(result.model, conv, 1, lambda weight: weight * np.nan)
    trial = sample_trials(result.original)[0].trial
    first = compared(result.original, damaged, trial, history=result.history).first_difference
    assert [result.original.nodes[n].op for n in first.nodes_a][-2:] == [
        "Conv",
        "BatchNormalization",
    ]


def test_control_flow_is_one_layer():
    model = load("sample:control_flow")
    found = compared(model, nameless(model), sample_trials(model)[0].trial)
    assert {layer.own_error for layer in found.layers} == {0}


def test_the_detail_of_a_tensor_has_its_worst_elements():
    bias = np.zeros((24, 32), np.float32)
    wrong = bias.copy()
    wrong[3, 7] = 5
    a, b = (net("a = Add(x, bias) y = Tanh(a)", bias=each) for each in (bias, wrong))
    detail = inspect_layer(a, b, X, compared(a, b).first_difference)
    assert [element.index for element in detail.worst] == [(3, 7)]
    assert detail.worst[0].b - detail.worst[0].a == pytest.approx(5)
    assert sum(detail.counts_a) == sum(detail.counts_b) == 24 * 32
