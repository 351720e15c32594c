import json
import pickle

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from graphwright import CheckError, InputError, load, quantize, save
from graphwright.core.io.encode import encode
from graphwright.core.targets import parse_target
from graphwright.passes.precision.candidates import MOST_NOISE
from graphwright.tests.models import model_from, ops
from graphwright.tests.passes.precision.models import (
    CONVOLUTIONS,
    noise,
    relative_error,
    run_fused,
    weighted,
)

SAMPLE = "sample:sensitive_layer"
ROWS = noise(16, 24)
IMAGES = noise(8, 4, 8, 8)
STATIC_ONLY = parse_target('format = 1\nunsupported = ["MatMulInteger"]', "fixed")


def precisions(result):
    nodes = result.original.nodes
    return {nodes[node].label: kind for node, kind in result.precisions().items()}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "out.onnx"
    return quantize(SAMPLE, path, data=ROWS, ratio=0.3, objective="size"), path


def test_the_reloaded_file_has_both_reported_errors(written):
    result, path = written
    onnx.checker.check_model(path, full_check=True)
    original = load(SAMPLE)

    expected, actual = (
        np.concatenate([run_fused(model, {"x": row[None]}) for row in ROWS])
        for model in (original, path)
    )
    searched, held_out = list(result.samples.searched), list(result.samples.held_out)
    held_out_error = np.sqrt(np.mean((actual - expected)[held_out] ** 2) / np.mean(expected**2))
    assert result.met
    assert result.error <= result.outcome.limit < result.target
    assert result.error == pytest.approx(relative_error(expected[searched], actual[searched]), 1e-3)
    assert result.held_out_error == pytest.approx(held_out_error, rel=1e-3)
    assert path.stat().st_size == result.chosen.size


def test_single_layers_beat_the_best_cut(written):
    result, _ = written
    assert [name for name, kind in precisions(result).items() if kind == "float"] == ["layer3"]
    assert result.chosen.size < result.outcome.bisected.size
    assert {candidate.scheme for candidate in result.candidates} == {"static", "dynamic", "rowwise"}


def test_a_result_is_plain_data(written):
    report = json.loads(json.dumps(pickle.loads(pickle.dumps(written[0])).to_json()))
    assert report["low_nodes"] == [0, 2, 6, 8]
    assert report["reduce_range"]
    assert report["sensitivity"][-1]["nodes"] == [4]


def test_a_candidate_can_be_asked_for_again_by_its_number(written):
    again = quantize(SAMPLE, data=ROWS, ratio=0.3, objective="size", candidate=4)
    assert again.error == written[0].candidates[4].error


def test_the_result_is_the_fastest_that_passes_within_the_noise():
    result = quantize(weighted(CONVOLUTIONS), data=IMAGES, ratio=0.8)
    passing = [c for c in result.candidates if c.low and c.error <= result.outcome.limit]
    fastest = min(c.latency for c in [*passing, result.outcome.bisected])
    assert result.chosen.latency <= fastest * (1 + MOST_NOISE)


def test_as_in_one_int16_mae_and_the_front():
    result = quantize(SAMPLE, data=ROWS, high="int16", metric="mae", search="depth", side="front")
    assert list(precisions(result).values()) == ["int16"] * 3 + ["int8"] * 2
    assert "The opset was raised from 17 to 21." in result.notes
    assert 0 < result.candidates[0].error < result.candidates[1].error / 50


def test_pins_hold_through_the_folding_of_batch_normalization():
    model = load("sample:residual_cnn")
    norm = next(node for node in model.graph.nodes if node.op == "BatchNormalization")
    result = quantize(model, generated_data=True, ratio=1, pin_high=[norm.name], max_samples=2)
    kinds = result.precisions()
    assert kinds[norm.id] == kinds[model.graph.nodes[0].id] == "float"
    assert list(kinds.values()).count("int8") > 20


def test_a_missed_target_writes_nothing(tmp_path):
    result = quantize(SAMPLE, tmp_path / "out.onnx", data=ROWS, max_error=1e-3, pin_low=["layer3"])
    assert not result.met
    assert result.error == min(candidate.error for candidate in result.candidates)
    assert not list(tmp_path.iterdir())


def test_untouched_outputs_do_not_hide_the_one_that_suffers():
    ports = ", ".join(f"float[N,24] o{n}" for n in range(30))
    nodes = " ".join(f"o{n} = Neg(x)" for n in range(30))
    model = weighted(
        f"g (float[N,24] x) => (float[N,8] y, {ports}) <float[24,8] w = ?>"
        f"{{ y = MatMul(x, w) {nodes} }}"
    )
    result = quantize(model, data=ROWS, max_error=1e-3, objective="size")
    feed = {"x": ROWS}
    assert result.met
    assert relative_error(run_fused(model, feed), run_fused(result.model, feed)) <= 1e-3


def test_held_out_samples_choose_nothing_and_a_miss_on_them_is_a_miss(tmp_path):
    shifted = ROWS.copy()
    shifted[3::4] *= 8
    options = {"max_error": 0.05, "objective": "size", "search": "depth"}
    usual = quantize(SAMPLE, data=ROWS, **options)
    result = quantize(SAMPLE, tmp_path / "out.onnx", data=shifted, **options)
    assert [c.error for c in result.candidates] == [c.error for c in usual.candidates]
    assert result.chosen.number == usual.chosen.number
    assert result.error < result.target < result.held_out_error
    assert (usual.met, result.met, result.to_json()["met"]) == (True, False, False)
    assert not list(tmp_path.iterdir())


def test_held_out_samples_do_not_move_the_target_of_a_ratio():
    shifted = ROWS.copy()
    shifted[3::4] *= 8
    result = quantize(SAMPLE, data=shifted, search="depth")
    assert result.target == pytest.approx(result.candidates[1].error / 2, rel=1e-3)
    assert not result.met


@pytest.mark.parametrize("ratio", [0, 1])
def test_the_ratios_0_and_1_accept_their_extreme(ratio):
    result = quantize(SAMPLE, data=ROWS, high="int16", ratio=ratio, search="depth")
    assert (result.chosen.number, result.met) == (ratio, True)


def test_one_sample_confirms_nothing_however_often_it_is_given():
    result = quantize(SAMPLE, data=ROWS[[0] * 8], ratio=1, search="depth")
    assert not result.met
    assert "not confirmed" in result.verdict_on(result.chosen)


def test_a_scan_may_improve_on_the_cut_of_a_search_that_goes_on_to_layers():
    options = {"max_error": 0.018, "side": "back", "scan": True, "max_samples": 10}
    result = quantize("sample:residual_cnn", generated_data=True, objective="size", **options)
    passing = [cut for cut in result.outcome.cuts if cut.error <= result.outcome.limit]
    assert {cut.side for cut in passing} == {"back"}
    assert result.outcome.cut.depth == max(cut.depth for cut in passing)


def test_the_cap_ends_the_search_with_a_measured_candidate():
    result = quantize(SAMPLE, data=ROWS, max_evaluations=3)
    assert (result.outcome.evaluations, result.met) == (3, True)
    assert any("cap of 3" in note for note in result.notes)


def test_a_target_rules_out_what_the_device_cannot_run():
    result = quantize(SAMPLE, data=ROWS, ratio=1, target=STATIC_ONLY)
    assert result.ruled_out == dict.fromkeys(["dynamic", "rowwise"], "fixed has no MatMulInteger")
    assert {candidate.scheme for candidate in result.candidates} == {"static"}
    with pytest.raises(CheckError, match=r"no int8 candidate .* float16 may suit"):
        quantize(SAMPLE, data=ROWS, target="webgpu")


def test_float16_needs_no_data_and_bears_padding():
    result = quantize("sample:transformer", low="float16", target="webgpu")
    assert result.met
    assert result.model.graph.inputs == load("sample:transformer").graph.inputs
    feed = {
        "input_ids": np.array([[5, 9, 0]] * 2),
        "attention_mask": np.array([[1, 1, 0], [0] * 3]),
    }
    # Unlike ONNX Runtime on a CPU, the reference really computes in float16.
    (actual,) = ReferenceEvaluator(encode(result.model)).run(None, feed)
    assert relative_error(run_fused(load("sample:transformer"), feed), actual) < 0.01
    assert any("mask" in why for why in result.left_alone.values())


@pytest.mark.parametrize(("high", "opset"), [("float", 13), ("int16", 21)])
def test_a_tied_table_becomes_8_bit_at_an_old_opset_and_in_place(high, opset, tmp_path):
    model = weighted(
        """g (int64[N] ids) => (float[N, 64] y) <float[64,16] table = ?>
        { e = Gather(table, ids)  t = Transpose(table)  y = MatMul(e, t) }""",
        opset=11,
    )
    path = tmp_path / "model.onnx"
    save(model, path)
    result = quantize(path, path, data=np.arange(8), objective="size", ratio=1, high=high)
    assert result.model.opset == opset
    assert result.candidates[0].error < 1e-3
    assert {t.nbytes for t in result.model.tensors() if t.size == 64 * 16} == {64 * 16}
    assert np.isfinite(run_fused(result.model, {"ids": np.arange(3)})).all()


def test_a_branch_reads_a_dequantized_tensor():
    model = weighted(
        """g (float[1,4,8] x, bool go) => (float[1,4,8] y) <float[4,4,1] w = ?> {
            c = Conv(x, w)
            y = If(go) <then_branch = a () => (float[1,4,8] t) { t = Conv(c, w) },
                        else_branch = b () => (float[1,4,8] e) { e = Neg(c) }> }"""
    )
    result = quantize(model, data={"x": noise(4, 4, 8), "go": np.array(True)}, ratio=1)
    assert 0 < result.error < 0.05
    assert "QuantizeLinear" in ops(result.model)


def test_outputs_of_different_shapes_and_types_are_each_compared():
    model = weighted(
        """g (float[N,4] x) => (float[N,8] y, int64[2] shape, float[0,4] none)
        <float[4,8] w = ?, int64[1] zero = {0}>
        { y = MatMul(x, w)  shape = Shape(y)  none = Slice(x, zero, zero) }"""
    )
    assert 0 < quantize(model, low="float16").error < 1e-3


def test_weights_that_are_inputs_are_lowered_only_when_asked():
    model = weighted(
        "g (float[N,4] x, float[4,4] w) => (float[N,4] y) <float[4,4] w = ?> { y = MatMul(x, w) }"
    )
    with pytest.raises(InputError, match="--freeze-weights"):
        quantize(model, data=noise(4, 4))
    frozen = quantize(model, data=noise(4, 4), ratio=1, search="depth", freeze_weights=True)
    assert [port.name for port in frozen.model.graph.inputs] == ["x"]
    assert frozen.chosen.low


def test_a_quantized_model_is_refused(written):
    with pytest.raises(InputError, match="already quantized"):
        quantize(written[1], data=ROWS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": None}, "needs samples"),
        ({"ratio": 1.5}, "between 0 and 1"),
        ({"ratio": float("nan")}, "between 0 and 1"),
        ({"ratio": 0.5, "max_error": 0.1}, "not both"),
        ({"metric": "psnr"}, "l2, mae, top1, cosine, kl"),
        ({"low": "float16", "high": "int16"}, "only with float"),
        ({"max_evaluations": 1}, "at least 2"),
        ({"pin_high": ["Layer33"]}, "did you mean 'layer3'"),
        ({"pin_high": [10]}, "from 0 to 9"),
        ({"pin_low": ["tanh5"]}, "cannot pin"),
        ({"pin_low": ["layer1"], "pin_high": ["MatMul"]}, "both ways"),
    ],
)
def test_a_wrong_option_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        quantize(SAMPLE, **{"data": ROWS, **options})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu(x)", "no Conv, Gemm or MatMul"),
        ("r = RandomNormalLike(x)  y = MatMul(x, r)", "other outputs each time"),
    ],
)
def test_a_model_that_cannot_be_searched_says_why(body, cause):
    model = model_from(f"g (float[4,4] x) => (float[4,4] y) {{ {body} }}")
    with pytest.raises(InputError, match=cause):
        quantize(model, data=noise(2, 4, 4))
