import json
import math

import numpy as np
import pytest
from tokenizers import Tokenizer, processors

import graphwright
from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.passes.data_options import DataOptions
from graphwright.runtime.decoding.continuation import continue_prompt
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.quality import DecoderQuality, StoredLogits
from graphwright.runtime.decoding.recognition import why_unsupported
from graphwright.runtime.decoding.sampling import sampled_text
from graphwright.runtime.decoding.session import DecodingSession
from graphwright.runtime.session import Session
from graphwright.tests.passes.precision.models import weighted
from graphwright.tests.runtime.decoders import (
    TOKENIZER,
    fused,
    merged,
    sample_decoder,
    uncached,
    with_noise,
)

TEXT = "the quick brown fox jumps over the lazy dog.\n" * 12
FORGETS = (
    r'Concat<axis = 2>\("past_key_values.1.value"',
    'Concat<axis = 2>("past_key_values.0.value"',
)
"""A fault that shows only with a cache that holds something."""
SEES_PADDING = (r'And\(("[^"]+"), "[^"]+"\)', r"And(\1, \1)")
FORMS = {
    "optimum": sample_decoder,
    "other names": lambda: sample_decoder(
        (r"past_key_values\.(\d)\.(\w+)", r"past_\2_\1"),
        (r"present\.(\d)\.(\w+)", r"present_\2_\1"),
    ),
    "merged, int32 and float16": merged,
    "genai": fused,
    "genai with an open head size": lambda: fused(head_size="kv_cache_dim"),
    "no cache": uncached,
    "no cache and fixed sizes": lambda: uncached(batch=2, length=24),
}


@pytest.fixture(scope="module")
def model():
    return load("sample:decoder")


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text(TEXT)
    return {"data": path, "tokenizer": TOKENIZER}


def random_tokens(rows, length):
    return np.random.default_rng(1).integers(50, size=(rows, length))


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [1, 2])
def test_decoding_through_the_cache_gives_what_one_run_does(form, rows):
    model = FORMS[form]()
    decoder = Decoder.of(model)
    feed = decoder.feed(random_tokens(decoder.rows or rows, 24))
    with DecodingSession(model, decoder, in_process=True) as session:
        decoded, at_once = session.run(feed)["logits"], session.session.run(feed)["logits"]
    assert bool(decoder.cache) != form.startswith("no cache")
    np.testing.assert_allclose(decoded, at_once, atol=1e-2 if "float16" in form else 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: load("sample:transformer"),
        lambda: load("sample:residual_cnn"),
        lambda: uncached(causal=False),
        lambda: uncached(width=3),
        lambda: uncached(width=64, output="last_hidden_state"),
    ],
)
def test_an_encoder_or_another_head_is_no_decoder(make):
    assert Decoder.of(make()) is None
    assert why_unsupported(make()) is None


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: merged(other=", float[N,E,8] encoder_hidden_states"), "an encoder's output"),
        (lambda: merged(other=", float[1] temperature"), "'temperature' does not follow"),
        (lambda: sample_decoder((r"present\.1\.key", "other")), "no output extends"),
        (
            lambda: sample_decoder((r'"logits" = (.*)', r"scores = \1  logits = Softmax(scores)")),
            "holds probabilities",
        ),
        (lambda: sample_decoder(("past_sequence", "64")), "one that grows"),
        (lambda: sample_decoder((r"\[batch, sequence\]", "[batch, 1]")), "is fixed"),
    ],
)
def test_what_cannot_be_driven_says_why(make, reason):
    assert Decoder.of(make()) is None
    assert reason in why_unsupported(make())
    with pytest.raises(InputError, match=reason):
        graphwright.verify(make(), make(), context=8)


def test_a_shared_buffer_gives_the_same_logits_and_needs_attention_to_be_its_only_reader():
    found = {}
    for model in (fused(), fused(reads_shape=True)):
        decoder = Decoder.of(model)
        with DecodingSession(model, decoder, in_process=True) as session:
            feed = decoder.feed(random_tokens(2, 40))
            found[session.spec.shares_buffer] = session.run(feed)["logits"]
    np.testing.assert_array_equal(found[True], found[False])


def test_running_text_is_cut_into_rows(model, text):
    tokens = Tokenizer.from_file(str(TOKENIZER)).encode(TEXT).ids
    dataset = DataOptions(**text).dataset(model)
    assert dataset.available == len(TEXT.strip()) // 128
    assert dataset.feeds[1]["input_ids"].tolist() == [tokens[128:256]]
    assert dataset.feeds[1]["past_key_values.1.value"].shape == (1, 2, 0, 16)
    sized = DataOptions(**text, dims={"batch": 2, "sequence": 10}).dataset(model)
    assert sized.feeds[0]["input_ids"].tolist() == [tokens[:10], tokens[10:20]]
    text["data"].write_bytes(TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert DataOptions(**text).dataset(model).feeds[1]["input_ids"].tolist() == [tokens[128:256]]


def test_short_and_long_texts(model, text):
    text["data"].write_text("short")
    assert DataOptions(**text).dataset(model).feeds[0]["input_ids"].shape == (1, 5)
    with pytest.raises(InputError, match="holds 5 tokens, and a sample takes 16"):
        DataOptions(**text, dims={"sequence": 16}).dataset(model)
    text["data"].write_text("a" * 600_000 + "b" * 600_000)
    first, last = DataOptions(**text, max_samples=2).dataset(model).feeds.values()
    assert (first["input_ids"].max(), last["input_ids"].min()) == (1, 2)


def test_each_row_opens_as_the_tokenizer_opens_a_text(model, text, tmp_path):
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    marks = [("<s>", 49), ("</s>", 48)]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=marks)
    tokenizer.save(str(tmp_path / "own.json"))
    feeds = DataOptions(data=text["data"], tokenizer=tmp_path / "own.json").dataset(model).feeds
    for feed in feeds.values():
        assert feed["input_ids"].shape == (1, 128)
        assert np.flatnonzero(feed["input_ids"] >= 48).tolist() == [0]


def test_quality_is_as_defined_and_leaves_padding_out(model):
    decoder, random = Decoder.of(model), np.random.default_rng(0)
    tokens, mask = random_tokens(2, 6), np.array([[1] * 6, [0, 0, 1, 1, 1, 1]])
    expected = random.normal(0, 2, (2, 6, 50)).astype(np.float32)
    actual = expected + random.normal(0, 1, expected.shape).astype(np.float32)
    p, q, real = log_softmax(expected), log_softmax(actual), mask == 1
    actual[1, 0] = np.nan
    found = DecoderQuality.of(decoder, decoder.feed(tokens, mask), expected, actual)
    assert found.kl == pytest.approx((np.exp(p) * (p - q)).sum(-1)[real].mean(), rel=1e-5)
    assert found.top_agreement == (p.argmax(-1) == q.argmax(-1))[real].mean()
    for logs, perplexity in ((p, found.original_perplexity), (q, found.perplexity)):
        chosen = np.take_along_axis(logs[:, :-1], tokens[:, 1:, None], 2)[real[:, :-1]]
        assert perplexity == pytest.approx(np.exp(-chosen.mean()), rel=1e-5)
    assert DecoderQuality.of(decoder, decoder.feed(tokens), expected, actual).kl == math.inf
    expected[..., 7] = -np.inf
    stored = DecoderQuality.of(
        decoder, decoder.feed(tokens), StoredLogits(expected).read(), expected
    )
    assert (stored.kl < 1e-6, stored.top_agreement) == (True, 1)


@pytest.mark.parametrize("form", ["optimum", "genai", "no cache"])
def test_sampled_text_is_seeded_and_follows_the_models_distribution(form):
    model = FORMS[form]()
    decoder = Decoder.of(model)
    dataset, again, other = (sampled_text(model, decoder, 32, seed=n) for n in (0, 0, 1))
    tokens, same, different = (
        np.vstack([feed["input_ids"] for feed in each.feeds.values()])
        for each in (dataset, again, other)
    )
    assert np.array_equal(tokens, same)
    assert not np.array_equal(tokens, different)
    assert "sampled itself" in dataset.notes[0]
    with Session(model, in_process=True) as session:
        logs = log_softmax(session.run(decoder.feed(tokens))["logits"])[:, :-1]
    # Only at temperature 1 is a text's surprise the model's own entropy.
    surprise = -np.take_along_axis(logs, tokens[:, 1:, None], 2).mean()
    assert surprise == pytest.approx(-(np.exp(logs) * logs).sum(-1).mean(), rel=0.05)


def test_verify_judges_a_decoder_by_kl_and_times_it(model, text):
    found = graphwright.verify(model, with_noise(model, 0.01), max_error=0.5, context=8, **text)
    report = json.loads(json.dumps(found.to_json(), allow_nan=False))
    assert (report["met"], report["metric"], list(report["errors"])) == (True, "kl", ["logits"])
    assert report["error"] == report["quality"]["kl"] > 0
    assert report["quality"]["tokens"] == 4 * 128
    assert report["decoded_quality"]["tokens"] == 3 * 20
    assert [(each["context"], each["cache"]) for each in report["decoding"]] == [(8, "copied")] * 2


@pytest.mark.parametrize("fault", [FORGETS, SEES_PADDING])
@pytest.mark.parametrize("limit", [{}, {"max_error": 1e-4}, {"max_error": 1e-4, "metric": "l2"}])
def test_a_fault_that_plain_text_does_not_show_is_caught(model, text, fault, limit):
    wrong = sample_decoder(fault)
    found = graphwright.verify(model, wrong, timing=False, **text, **limit)
    assert not found
    assert found.status == "different"
    assert "through the cache" in found.counterexample.label
    if found.accuracy and found.accuracy.quality:
        assert found.accuracy.quality.kl < 1e-9
    again = graphwright.verify(
        model, wrong, timing=False, inputs=found.counterexample.feed, **limit
    )
    assert not again


def test_inputs_with_a_cache_or_with_no_text_are_taken_as_they_are(model):
    decoder, tokens = Decoder.of(model), random_tokens(2, 6)
    with Session(model, in_process=True) as session:
        outputs = session.run(decoder.feed(tokens[:, :4]))
    cache = {entry.past: outputs[entry.present] for entry in decoder.cache}
    later = decoder.step_feed(tokens[:, 4:], np.ones_like(tokens)) | cache
    blank = decoder.feed(tokens, np.zeros_like(tokens))
    broadcast = decoder.feed(tokens) | {"attention_mask": np.ones((1, 6), np.int64)}
    options = {"max_error": 0, "timing": False}
    found = graphwright.verify(model, model, inputs=[blank, later, broadcast], **options)
    assert (found.met, found.accuracy.quality.tokens) == (True, 4 + 12)
    assert graphwright.verify(model, model, inputs=blank, **options).status == "not verified"


def test_a_nan_in_the_logits_misses_every_limit(model, text):
    broken = sample_decoder((r"float \{1e-05\}", "float {-1e3}"))
    found = graphwright.verify(model, broken, max_error=1e9, timing=False, **text)
    assert (found.met, found.error) == (False, math.inf)
    assert json.dumps(found.to_json(), allow_nan=False)
    assert not graphwright.verify(broken, broken, max_error=1e9, timing=False, **text)


def test_the_layers_are_compared_with_a_cache_where_that_shows_the_fault(model, text):
    found = graphwright.verify(model, sample_decoder(FORGETS), timing=False, layers=True, **text)
    assert found.first_difference.tensor == "present.1.value"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_judged_on_its_own_text_when_there_is_no_data(form):
    model = FORMS[form]()
    found = graphwright.verify(model, with_noise(model, 0.01), max_error=0.5, timing=False)
    assert found
    assert "own text" in found.summary
    assert 0 < found.error < 1.2 * found.accuracy.quality.kl
    assert len(found.notes) == 1


def test_profile_decodes_after_the_context_and_says_how_the_cache_is_kept():
    report = graphwright.profile(fused(), context=20).to_json()["decoding"]
    assert (report["context"], report["cache"]) == (20, "shared")
    assert report["tokens_per_second"] * report["step_seconds"]["median"] == pytest.approx(1)
    with pytest.raises(InputError, match="is for decoders"):
        graphwright.profile("sample:transformer", context=20)
    with pytest.raises(InputError, match="must be from 1"):
        graphwright.profile(fused(), context=0)


def test_continuations_part_where_the_likeliest_tokens_first_differ(model):
    same = continue_prompt(model, model, "once", TOKENIZER, 12)
    assert (same.parting, same.a.choices, same.shared) == (None, (), same.b.text)
    decoder, prompt = Decoder.of(model), Tokenizer.from_file(str(TOKENIZER)).encode("once").ids
    with Session(model, in_process=True) as session:
        logits = session.run(decoder.feed(np.array([[*prompt, *same.a.tokens]])))["logits"]
    assert tuple(logits[0, 3:-1].argmax(1)) == same.a.tokens

    found = continue_prompt(model, sample_decoder(FORGETS), "once", TOKENIZER, 12)
    assert found.parting >= 1
    assert found.a.tokens[: found.parting] == found.b.tokens[: found.parting]
    for each in (found.a, found.b):
        assert each.text.startswith(found.shared + each.choices[0].text)
    best = np.exp(log_softmax(logits[0, 3 + found.parting]).max())
    assert found.a.choices[0].probability == pytest.approx(best, rel=1e-3)
    assert found.a.choices[0].text != found.b.choices[0].text
    with pytest.raises(InputError, match="from 1 to 2,048 tokens"):
        continue_prompt(model, model, "", TOKENIZER)


def test_rows_are_no_longer_than_the_table_of_positions():
    model = weighted("""
        g (int64[N,T] input_ids, int64[N,T] position_ids, float[N,1,P,8] past_0)
          => (float[N,T,50] logits, float[N,1,Q,8] present_0)
          <float[50,8] table = ?, float[40,8] places = ?, float[8,50] head = ?,
           int64[1] one = {1}> {
            x = Gather(table, input_ids)  p = Gather(places, position_ids)  h = Add(x, p)
            new = Unsqueeze(h, one)  present_0 = Concat<axis=2>(past_0, new)
            logits = MatMul(h, head) }""")
    (trial,) = sampled_text(model, Decoder.of(model), 1).trials.values()
    assert trial.feed["input_ids"].shape == (1, 40)
    found = graphwright.verify(model, model, timing=False)
    assert "a prompt of 20 tokens and 20 more through the cache" in found.trials


@pytest.mark.parametrize(
    "ending", ["p = Softmax(s)", "e = Exp(s) t = ReduceSum(e, two) p = Div(e, t)"]
)
def test_probabilities_are_not_judged_as_if_they_were_logits(ending):
    a, b = (
        weighted(f"""g (int64[N,T] tokens) => (float[N,T,200] p)
            <float[200,32] table = ?, float[32,200] head = ?, int64 one = {{1}},
             int64[1] two = {{2}}, float sharpness = {{{sharpness}}}> {{
                x = Gather(table, tokens)  c = CumSum(x, one)  h = Tanh(c)
                z = MatMul(h, head)  s = Mul(z, sharpness)  {ending} }}""")
        for sharpness in (8, 6)
    )
    for metric in ("auto", "kl"):
        assert not graphwright.verify(a, b, metric=metric, max_error=0.001, timing=False).met
