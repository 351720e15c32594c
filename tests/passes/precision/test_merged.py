"""A merged decoder meets its target in the branch with a cache, as in the one without."""

import numpy as np
import pytest
from onnx import numpy_helper

import graphwright
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.quality import DecoderQuality
from graphwright.runtime.decoding.session import DecodingSession
from graphwright.runtime.session import Session
from graphwright.tests.passes.precision.models import weighted

TEXTS = np.random.default_rng(0).integers(200, size=(12, 1, 24))
BY_LENGTH = "past = Shape<start=2, end=3>(past_0)  use_cache_branch = Cast<to=9>(past)"
ONE_TOKEN = "Reshape(h, one_token)"


def merged(*, switch="", cached_input="Identity(h)", value=False):
    """`cached` is `mix` plus a huge part that `h`, whose halves are equal, cancels.

    So the branches agree in float, and rounding spoils only the one with a cache.
    """
    flag = "" if switch else ", bool[1] use_cache_branch"
    further = ", float[N,T,32] y" if value else ""
    proto = weighted(f"""g (int64[N,T] input_ids, float[N,1,P,16] past_0{flag})
          => (float[N,T,200] logits, float[N,1,Q,16] present_0{further})
          <float[200,16] table = ?, float[32,32] mix = ?, float[32,32] cached = ?,
           float[32,200] head = ?, int64 one = {{1}}, int64[1] ones = {{1}}, int64[1] two = {{2}},
           int64[3] one_token = {{0, 1, 32}}> {{
            {switch}
            x = Gather(table, input_ids)
            new = Unsqueeze(x, ones)
            present_0 = Concat<axis=2>(past_0, new)
            before = ReduceSum<keepdims=0>(past_0, two)
            sums = CumSum(x, one)
            all = Add(sums, before)
            half = Tanh(all)
            h = Concat<axis=2>(half, half)
            y = If(use_cache_branch) <
              then_branch = a () => (float[N,T,32] p) {{
                g = {cached_input}  p = MatMul(g, cached) }},
              else_branch = b () => (float[N,T,32] q) {{ q = MatMul(h, mix) }}>
            logits = MatMul(y, head) }}""").to_proto()
    weights = {each.name: each for each in proto.graph.initializer}
    mix = numpy_helper.to_array(weights["mix"])
    huge = np.random.default_rng(1).normal(0, 100 * mix.std(), (16, 32)).astype(np.float32)
    weights["cached"].CopyFrom(numpy_helper.from_array(mix + np.vstack([huge, -huge]), "cached"))
    return load(proto)


def quantize(model, texts=TEXTS, **options):
    decoder = Decoder.of(model)
    return graphwright.quantize(model, data=list(map(decoder.feed, texts)), **options)


def decoded_kl(result):
    """Of the second half of each held-out text."""
    decoder, texts = Decoder.of(result.original), TEXTS[list(result.samples.held_out), 0]
    logits = []
    for model in (result.original, result.model):
        with DecodingSession(model, decoder, optimized=True) as session:
            logits.append(session.run(decoder.feed(texts))["logits"][:, 12:])
    return DecoderQuality.of(decoder, decoder.feed(texts[:, 12:]), *logits).kl


@pytest.mark.parametrize("spelling", [{}, {"switch": BY_LENGTH}, {"cached_input": ONE_TOKEN}])
def test_a_model_that_is_spoilt_only_with_a_cache_misses_the_target(spelling):
    result = quantize(merged(**spelling), scheme="weights8", max_error=0.002)
    assert result.verdict.status == "missed"
    assert result.held_out_error == pytest.approx(decoded_kl(result), rel=0.01)
    decoder = Decoder.of(result.original)
    feed = decoder.feed(TEXTS[:, 0])
    with Session(result.original) as a, Session(result.model, optimized=True) as b:
        uncached = DecoderQuality.of(decoder, feed, a.run(feed)["logits"], b.run(feed)["logits"])
    assert uncached.kl < 0.002


def test_the_search_spares_the_weight_that_spoils_the_cached_branch(tmp_path):
    result = quantize(merged(), output=tmp_path / "out.onnx", max_error=0.002)
    assert result.met
    bits = {weight.name: weight.bits for weight in result.weights()}
    assert bits == {"table": 8, "mix": 8, "cached": 32, "head": 8}
    assert decoded_kl(result) <= 0.002
    assert "not measured" not in result.verdict.summary


@pytest.mark.parametrize("scheme", ["static", "float16", "weights4"])
def test_every_scheme_lowers_and_judges_the_cached_branch(scheme):
    result = quantize(merged(), scheme=scheme)
    assert not any("no sample" in why for why in result.left_alone.values())
    assert "branch" not in " ".join(result.left_alone.values())
    assert result.held_out_error >= 0.99 * decoded_kl(result) > 0


def test_a_further_output_is_judged_in_the_cached_branch():
    result = quantize(merged(value=True), scheme="weights8", max_error=0.05)
    assert (result.goal.metric, result.verdict.status) == ("l2", "missed")


def test_single_steps_with_a_cache_measure_the_branch_without_one_too():
    model = merged()
    decoder = Decoder.of(model)
    past = {"past_0": np.ones((1, 1, 3, 16), np.float32)}
    steps = [decoder.step_feed(text[:, :1], np.ones((1, 4), int)) | past for text in TEXTS]
    result = graphwright.quantize(model, data=steps, scheme="weights8")
    assert {weight.name for weight in result.weights()} == {"table", "mix", "cached", "head"}


def test_a_cached_branch_that_does_not_run_gives_no_verdict():
    broken = merged(cached_input="Gather(h, one_token)")
    with pytest.raises(InputError, match="does not run through its cache"):
        quantize(broken, scheme="weights8")
