"""A decoder that is rewritten for ONNX Runtime answers every kind of step as it did before."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest

from graphwright import optimize, quantize
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.core.samples import sample_path
from graphwright.core.targets import parse_target
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.rewriting import checked

SKIP_NORM = "com.microsoft::SkipSimplifiedLayerNormalization"
MASKS = {
    "full": lambda mask: mask,
    "padded on the left": lambda mask: mask * (np.arange(mask.shape[1]) >= [[0], [2], [7]]),
    "padded on the right": lambda mask: mask * (np.arange(mask.shape[1]) < [[99], [2], [1]]),
    "with holes": lambda mask: np.random.default_rng(1).integers(0, 2, mask.shape),
    "closed": lambda mask: mask * 0,
}


@pytest.fixture(scope="module")
def original():
    return load(sample_path("decoder"))


@pytest.fixture(scope="module")
def results(original):
    return {
        opset: optimize(original, opset=opset, target="onnxruntime", verify=opset == 23)
        for opset in (17, 23)
    }


@pytest.fixture(scope="module")
def sessions(original, results):
    models = (original, *(result.model for result in results.values()))
    return [onnxruntime.InferenceSession(encode(model).SerializeToString()) for model in models]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("past", "new"), [(0, 1), (0, 6), (5, 1), (5, 4)])
def test_every_kind_of_step_gives_the_originals_answers(original, sessions, mask, past, new):
    random = np.random.default_rng(0)
    feed = {
        "input_ids": random.integers(0, 50, (3, new)),
        "attention_mask": MASKS[mask](np.ones((3, past + new), np.int64)),
        "position_ids": random.integers(-5, 5000, (3, new)),
    }
    for port in original.graph.inputs[3:]:
        feed[port.name] = random.standard_normal((3, 2, past, 16), np.float32)
    wanted, *others = (session.run(None, feed) for session in sessions)
    for found in others:
        for want, got in zip(wanted, found, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_attention_takes_over_the_cache_and_the_groups(results):
    result = results[23]
    assert result.verified
    assert {check.status for check in result.checks} == {"checked"}
    attentions = [node for node in result.model.graph.nodes if node.op == "Attention"]
    assert [node.attributes["q_num_heads"] for node in attentions] == [2, 2]
    caches = [name for node in attentions for name in node.outputs[1:]]
    assert caches == [port.name for port in result.model.graph.outputs[1:]]
    assert Counter(ops(result.model))[SKIP_NORM] == 4
    assert result.model.opsets["com.microsoft"] == 1


def test_an_older_opset_no_longer_repeats_the_cache(results):
    assert results[17].history.counts["multiply-by-shared-heads"] == 4


@pytest.mark.parametrize("opset", [17, 23])
def test_a_second_run_changes_nothing(results, opset):
    assert not optimize(results[opset].model, target="onnxruntime", verify=False).history.steps


@pytest.mark.parametrize(
    "target", [None, "tensorrt", parse_target('format = 1\nunsupported = ["Conv"]')]
)
def test_other_targets_get_standard_operators_and_no_cache_input(original, target):
    model = optimize(original, opset=23, target=target, verify=False).model
    assert list(model.opsets) == [""]
    assert all(len(node.inputs) <= 4 for node in model.graph.nodes if node.op == "Attention")


def test_any_target_that_lists_a_vendors_operator_allows_it(original):
    target = parse_target(f'format = 3\nstandard_operators = true\nsupported = ["{SKIP_NORM}"]')
    model = optimize(original, opset=23, target=target, verify=False).model
    assert SKIP_NORM in ops(model)


def numbers(*shape):
    values = np.random.default_rng(shape).normal(0, 0.5, shape).round(2).ravel().tolist()
    return f"{{{str(values)[1:-1]}}}"


@pytest.mark.parametrize("gain", ["float[2] gain = {1, 2}", f"float[6,2] gain = {numbers(12)}"])
def test_heads_are_reordered_through_a_bias_a_split_and_a_shared_norm(gain):
    model = model_from(
        f"""
        g (float[B,S,3] x, float[B,2,P,2] past_k, float[B,2,P,2] past_v, float[S,T] mask)
          => (y, keys, values)
        <float[3,20] w = {numbers(3, 20)}, float[20] b = {numbers(20)}, {gain},
         float[12,3] out = {numbers(12, 3)}, int64[3] sizes = {{4, 12, 4}},
         int64[4] apart = {{0, 0, 6, 2}}, int64[3] joined = {{0, 0, 12}}> {{
            p = MatMul(x, w)  all = Add(p, b)  k, raw, v = Split<axis = 2>(all, sizes)
            heads = Reshape(raw, apart)  n = RMSNormalization(heads, gain)  q = Reshape(n, joined)
            a, keys, values = Attention<q_num_heads = 6, kv_num_heads = 2>(
                q, k, v, mask, past_k, past_v)
            y = MatMul(a, out)
        }}""",
        opset=23,
    )
    counts = checked(model, target="onnxruntime").history.counts
    assert ("stack-query-groups" in counts) == gain.startswith("float[2]")


def test_quantize_prepares_a_decoder_for_the_runtime(original):
    counts = quantize(original, scheme="weights8", target="onnxruntime").history.counts
    assert counts["stack-query-groups"] == 2


def test_each_projection_keeps_its_own_pin_when_heads_are_reordered(original):
    query, out = (
        next(
            node for node in original.graph.nodes if node.op == "MatMul" and part in node.inputs[1]
        )
        for part in ("q_proj", "o_proj")
    )
    result = quantize(
        original,
        scheme="weights4",
        target="onnxruntime",
        pin_high=[out.output],
        pin_low=[query.output],
    )
    assert result.history.counts["stack-query-groups"] == 2
    precisions = result.precisions()
    assert (precisions[query.id], precisions[out.id]) == ("int4", "float")
    assert "Softmax" not in {original.nodes[node].op for node in precisions}
