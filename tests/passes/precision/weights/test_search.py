import json
import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest

import graphwright
from graphwright.core.errors import CheckError, InputError
from graphwright.core.io.load import load
from graphwright.passes.driver import check_result, drafted_pass
from graphwright.passes.precision.evaluator import Evaluator
from graphwright.passes.precision.quantize import Quantize
from graphwright.passes.precision.written import require_decoding
from graphwright.runtime.session import Session
from graphwright.tests.models import model_from
from graphwright.tests.passes.precision.models import noise, relative_error, run_fused, weighted

ROWS = {"x": noise(16, 24, 64) @ (noise(64, 64) / np.arange(1, 65, dtype=np.float32)[:, None])}
ERROR = 0.015


@pytest.fixture(scope="module")
def model():
    """Four layers side by side, of which `loud` gives most of the output."""
    return weighted("""g (float[N,24,64] x) => (float[N,24,128] y)
        <float[64,128] a = ?, float[64,128] b = ?, float[64,128] c = ?, float[64,128] d = ?,
         float tenth = {0.1}> {
            p = MatMul(x, a)  [loud] q = MatMul(x, b)  r = MatMul(x, c)  [last] s = MatMul(x, d)
            t = Sum(p, r, s)  u = Mul(t, tenth)  y = Add(q, u) }""")


def quantize(model, output=None, **options):
    step = Quantize(**{"low": "int4", "data": ROWS, "optimize": False, **options})
    step.validate()
    with drafted_pass(step, model, output) as result:
        return result


def bits_of(result, candidate=None):
    return {weight.name: weight.bits for weight in result.weights(candidate)}


def true_error(original, quantized, places):
    feed = {"x": ROWS["x"][list(places)]}
    return relative_error(run_fused(original, feed), run_fused(quantized, feed))


@pytest.fixture(scope="module")
def searched(model):
    return quantize(model, max_error=ERROR)


def test_eight_bits_go_where_they_buy_most(model, searched):
    assert searched.met
    assert bits_of(searched) == {"a": 4, "b": 8, "c": 4, "d": 4}
    found = true_error(model, searched.model, searched.samples.held_out)
    assert found == pytest.approx(searched.held_out_error, rel=0.1)
    (loud,) = (node.id for node in model.graph.nodes if node.name == "loud")
    by_node = {node: weight for weight in searched.weights() for node in weight.nodes}
    assert max(by_node, key=lambda node: by_node[node].sensitivity) == loud
    assert by_node[loud].size == 64 * 128 + 2 * 2 * 128
    assert searched.precisions()[loud] == "int8"
    (upgrade,) = (step for step in searched.outcome.steps if step.action == "upgrade")
    assert upgrade.state["bits"][loud] == 8
    assert "predicted" in upgrade.sentence


def test_held_out_samples_choose_and_calibrate_nothing(model, searched):
    split = searched.samples
    assert sorted([*split.calibrating, *split.searched, *split.held_out]) == list(range(16))
    others = ROWS["x"].copy()
    others[list(split.held_out)] = 5 * noise(4, 24, 64)
    again = quantize(model, max_error=ERROR, data={"x": others})
    assert again.model.to_proto() == searched.model.to_proto()
    assert again.held_out_error != searched.held_out_error


def test_feedback_beats_rounding_without_data(model):
    fed, plain = (quantize(model, scheme="weights4", data=data) for data in (ROWS, None))
    errors = [true_error(model, each.model, fed.samples.held_out) for each in (fed, plain)]
    assert fed.met
    assert errors[0] < 0.7 * errors[1]


def test_without_data_the_verdict_claims_no_error(model, tmp_path):
    result = quantize(model, tmp_path / "out.onnx", scheme="weights4", data=None)
    assert (result.verdict.status, result.met) == ("not verified", False)
    assert "loads it at its default settings, but with no data it was never run" in str(
        result.verdict
    )
    report = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (report["error"], report["measured"]) == (None, False)
    assert report["bytes"] == (tmp_path / "out.onnx").stat().st_size
    with pytest.raises(CheckError):
        quantize(model, scheme="weights4", data=None, require_verified=True)


def test_a_predicted_candidate_is_measured_before_it_is_met(model, searched):
    predicted = [each for each in searched.candidates if each.predicted_error]
    assert predicted
    assert not any(map(searched.meets, predicted))
    picked = next(each for each in predicted if each.size > searched.chosen.size)
    taken = pickle.loads(pickle.dumps(searched.with_candidate(picked)))
    assert taken.verdict.status == "not verified"
    checked = check_result(searched.goal, taken)
    assert checked.met
    assert picked.predicted_error / 2 < checked.error < 2 * picked.predicted_error
    by_number = quantize(model, max_error=ERROR, candidate=picked.number)
    assert by_number.model.to_proto() == checked.model.to_proto()
    assert by_number.error == checked.error


@pytest.mark.parametrize(("size", "form"), [("27KB", "auto"), ("35%", "always")])
def test_the_written_files_fit(model, tmp_path, size, form):
    result = quantize(model, tmp_path / "out.onnx", max_size=size, external_data=form)
    assert result.met
    assert bits_of(result)["b"] == 8
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= result.goal.max_bytes


@pytest.mark.parametrize(
    "options",
    [
        {"max_size": "10KB"},
        {"max_size": "10KB", "scheme": "weights4", "data": None},
        {"max_size": "27KB", "max_error": 0.001},
        {"max_size": "10KB", "low": "int8"},
    ],
)
def test_what_does_not_fit_is_not_written(model, tmp_path, options):
    assert quantize(model, tmp_path / "out.onnx", **options).verdict.status == "missed"
    assert not list(tmp_path.iterdir())


def test_a_file_in_text_that_outgrows_the_size_is_refused(model, tmp_path):
    with pytest.raises(CheckError, match="over the 40,000 allowed"):
        quantize(model, tmp_path / "out.onnxtxt", scheme="weights8", max_size="40KB")


def test_a_strict_target_leaves_weights_in_float(model):
    result = quantize(model, max_error=0.003)
    assert result.met
    assert bits_of(result)["b"] == 32


def test_pins_hold_in_every_candidate(model):
    result = quantize(model, ratio=0.9, pin_high=["last"], pin_low=["loud"])
    for candidate in result.candidates:
        packed = {weight.matrix.name: weight.bits for weight in candidate.weights}
        assert packed["b"] == 4
        assert "d" not in packed


def test_the_original_is_run_only_once(model, tmp_path, monkeypatch):
    made, make = [], Evaluator.__init__
    monkeypatch.setattr(Evaluator, "__init__", lambda *given: made.append(make(*given)))
    assert quantize(model, tmp_path / "out.onnx", scheme="static", low="int8").met
    assert len(made) == 1


def test_the_search_over_layers_offers_weights_alone(model):
    result = quantize(model, low="int8")
    (rival,) = (each for each in result.candidates if each.scheme == "weights8")
    taken = result.with_candidate(rival)
    assert taken.met
    assert taken.model.opset == model.opset
    assert set(bits_of(taken).values()) == {8}
    assert len(taken.to_json()["low_nodes"]) == 4


@pytest.mark.parametrize("scheme", ["static", "dynamic", "rowwise", "float16", "weights8"])
def test_a_scheme_is_applied_with_no_search(model, scheme):
    result = quantize(model, low="int8", scheme=scheme)
    assert result.met
    assert result.chosen.scheme == scheme
    assert len(result.candidates) == 2
    assert result.chosen.size < 0.6 * result.original_size


def test_weights_that_no_integer_kernel_takes_still_shrink():
    model = weighted(
        "g (float[64,N] x) => (float[96,N] y) <float[96,64] w = ?> { y = MatMul(w, x) }"
    )
    feeds = [{"x": rows.T.copy()} for rows in ROWS["x"]]
    result = quantize(model, low="int8", data=feeds, max_error=0.03)
    assert result.met
    assert result.chosen.size < 0.35 * result.original_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, "4-bit needs samples"),
        ({"data": None, "scheme": "weights4", "max_error": 0.1}, "4-bit needs samples"),
        ({"scheme": "static"}, "no scheme of int4"),
        ({"high": "int16"}, "mixes only with float"),
        ({"search": "depth"}, "no depth cuts"),
        ({"max_size": "small"}, "should be a size"),
        ({"max_size": "0MB"}, "more than 0"),
        ({"pin_low": ["Add"]}, "no stored weights"),
        ({"pin_low": ["loud"], "pin_high": ["MatMul"]}, "pinned both ways"),
    ],
)
def test_what_cannot_be_done_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        quantize(model, **options)


def test_weights_that_no_sample_meets_are_not_rounded():
    model = weighted("""g (float[N,24,64] x, bool c) => (float[N,24,64] y)
        <float[64,64] a = ?, float[64,64] b = ?> {
            y = If(c) <then_branch = t () => (float[N,24,64] p) { p = MatMul(x, a) },
                       else_branch = e () => (float[N,24,64] q) { q = MatMul(x, b) }> }""")
    feeds = [{"x": rows[None], "c": np.array(True)} for rows in ROWS["x"]]
    result = quantize(model, scheme="weights4", data=feeds)
    assert bits_of(result) == {"a": 4}
    assert "no sample is known to take the branch" in " ".join(result.left_alone.values())
    assert result.error < 0.05  # Rounding to the nearest gives 0.07, so the branch was calibrated.


def test_a_weight_with_a_mask_is_left_alone(model):
    proto = model.to_proto()
    masked = np.triu(np.full((64, 128), -1e9, np.float32))
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(masked, "a"))
    result = quantize(load(proto), scheme="weights4", data=None)
    assert "a" not in bits_of(result)
    assert "mask" in " ".join(result.left_alone.values())


DECODER = """g (int64[N,T] input_ids, float[N,1,P,32] past_0)
      => (float[N,T,200] logits, float[N,1,Q,32] present_0)
      <float[200,32] table = ?, float[32,32] mix = ?, int64 one = {1}, int64[1] ones = {1},
       int64[1] two = {2}> {
        x = Gather(table, input_ids)
        new = Unsqueeze(x, ones)
        present_0 = Concat<axis=2>(past_0, new)
        before = ReduceSum<keepdims=0>(past_0, two)
        sums = CumSum(x, one)
        all = Add(sums, before)
        h = Tanh(all)
        y = MatMul(h, mix)
        head = Transpose(table)
        logits = MatMul(y, head) }"""


@pytest.fixture(scope="module")
def decoded():
    step = Quantize(low="int4", max_error=0.05, max_samples=8, target="onnxruntime")
    return step.run(weighted(DECODER))


def test_a_decoder_is_judged_by_kl_on_its_own_text(decoded):
    result = check_result(decoded.goal, decoded)
    report = result.to_json()
    assert (report["metric"], report["met"], report["samples"]["self_written"]) == (
        "kl",
        True,
        True,
    )
    assert report["quality"]["kl"] == result.held_out_error > 0
    for words in ("KL divergence", "self-written", "top token", "perplexity"):
        assert words in result.verdict.summary
    assert any("sampled itself" in note for note in result.notes)
    assert sum(node.op_type == "MatMulNBits" for node in result.model.nodes.values()) == 2


def test_a_model_that_is_wrong_only_through_its_cache_is_refused(decoded):
    forgetful = weighted(DECODER.replace("Add(sums, before)", "Sub(sums, before)"))
    with pytest.raises(CheckError, match="through the cache differs"):
        require_decoding(decoded, forgetful, decoded.evaluator)
    also_before = replace(decoded, history=replace(decoded.history, original=forgetful))
    require_decoding(also_before, forgetful, decoded.evaluator)


def test_a_decoders_further_output_is_judged_or_named():
    text = DECODER.replace("present_0)\n      <", "present_0, float[N,T,64] value)\n      <")
    text = text.replace("int64 one =", "float[32,64] critic = ?, int64 one =")
    model = weighted(text.replace("y = MatMul", "value = MatMul(h, critic)  y = MatMul"))
    options = {"low": "int4", "max_error": 0.03, "max_samples": 8}
    result = graphwright.quantize(model, **options)
    assert result.met
    feed = {"input_ids": np.arange(60)[None], "past_0": np.zeros((1, 1, 0, 32), np.float32)}
    with Session(model) as before, Session(result.model, optimized=True) as after:
        assert relative_error(before.run(feed)["value"], after.run(feed)["value"]) < 0.03
    by_logits = graphwright.quantize(model, metric="kl", **options)
    assert "only the logits were judged, not 'value'" in by_logits.verdict.summary


def test_a_scheme_with_no_data_does_not_run_a_decoder_to_recognise_it(monkeypatch):
    monkeypatch.setattr(Session, "run", lambda *_: pytest.fail("the model was run"))
    model = weighted("""g (int64[N,T] input_ids) => (float[N,T,200] logits)
        <float[200,32] table = ?, float[32,200] head = ?> {
            x = Gather(table, input_ids)  logits = MatMul(x, head) }""")
    assert graphwright.quantize(model, scheme="weights8", optimize=False).chosen.low


def test_a_model_without_weights_is_refused():
    model = model_from("g (float[4] x) => (float[4] y) { y = Relu(x) }")
    with pytest.raises(InputError, match=r"nothing in .* can become int4"):
        graphwright.quantize(model, scheme="weights4")
