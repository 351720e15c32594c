import numpy as np
import pytest

from graphwright.core.errors import InputError
from graphwright.runtime.inputs import trials
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.trials import find_runs, sample_trials
from graphwright.runtime.session import RunError, Session, TooSlowError
from graphwright.tests.models import model_from
from graphwright.tests.runtime.decoders import decoder

ENDLESS = """g (float[1] x) => (float[1] y) <bool yes = {1}> {
    y = Loop<body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) {
        d = Identity(c)  e = Neg(a) }>("", yes, x) }"""


def runs_of(model, **given):
    with Session(model, in_process=True) as session:
        return find_runs(session, model, given_sizes(model, **given), [])


def feeds_of(model, **given):
    return [run.trial.feed for run in runs_of(model, **given).accepted]


def test_indices_cover_their_table_and_stay_inside_it():
    model = model_from("""g (int32[n,m] ids, int64[n,m] kinds) => (float[n,m] y)
        <int64[1] size = {1000}, float[2] two = {1, 2}> {
        table = ConstantOfShape(size)  wide = Cast<to=7>(ids)
        a = Gather(table, wide)  b = Gather(two, kinds)  y = Add(a, b) }""")
    feeds = feeds_of(model)
    assert {0, 1, 2, 3} <= {len(feed["ids"]) for feed in feeds}
    assert 500 < max(feed["ids"].max(initial=0) for feed in feeds) < 1000
    assert {int(kind) for feed in feeds for kind in feed["kinds"].flat} == {0, 1}


def test_masks_are_full_padded_and_blank():
    model = model_from(
        "g (int64[n,m] attention_mask) => (int64[n,m] y) { y = Neg(attention_mask) }"
    )
    rows = [row for feed in feeds_of(model) for row in feed["attention_mask"] if len(row) > 1]
    assert {(bool(row.any()), bool(row.all())) for row in rows} == {
        (True, True),
        (True, False),
        (False, False),
    }


def test_lengths_fit_their_sequences():
    model = model_from("""g (float[n,t] x, int64[n] x_lengths) => (float[n,t] y) {
        y = ReverseSequence<batch_axis=0, time_axis=1>(x, x_lengths) }""")
    feeds = [feed for feed in feeds_of(model) if feed["x"].size]
    assert all(feed["x_lengths"].max() == feed["x"].shape[1] for feed in feeds)
    assert any(len(set(feed["x_lengths"])) > 1 for feed in feeds)


def test_two_flags_take_every_combination():
    model = model_from("g (bool a, bool[1] b, float[2] x) => (bool[1] y) { y = And(a, b) }")
    assert len({(feed["a"].item(), feed["b"].item()) for feed in feeds_of(model)}) == 4


def test_images_are_large_enough_for_their_strides():
    model = model_from("""g (float[n,1,h,w] x) => (float[?,?,?,?] y) {
        a = MaxPool<kernel_shape=[8,8], strides=[8,8]>(x)
        y = MaxPool<kernel_shape=[8,8], strides=[8,8]>(a) }""")
    assert feeds_of(model)[0]["x"].shape == (2, 1, 128, 192)


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        {"total": "past + 1"},
        {"total": "total_sequence_length"},
        {"total": "s2", "past": "s1", "cache": "k", "mask": "m"},
    ],
)
def test_a_decoder_runs_with_an_empty_and_a_filled_cache(names, opaque):
    sizes = [[v.shape[1] for v in f.values()] for f in feeds_of(decoder(opaque=opaque, **names))]
    valid = [(past, new) for new, past, total in sizes if total == past + new]
    assert any(past == 0 and new > 1 for past, new in valid)
    assert any(past > 1 and new > 1 for past, new in valid)


def test_a_merged_decoder_takes_both_branches():
    model = model_from("""
        g (float[b,n] input, float[b,p] past, float[b,t] mask, bool[1] use_cache_branch)
          => (float[?,?] y) {
        y = If(use_cache_branch) <
            then_branch = t () => (float[?,?] a) {
                k = Concat<axis=1>(past, input)  a = Mul(k, mask) },
            else_branch = e () => (float[?,?] c) { c = Mul(input, mask) }> }""")
    seen = {(f["use_cache_branch"].item(), f["past"].shape[1] > 0) for f in feeds_of(model)}
    assert {(True, True), (False, False)} <= seen


def test_defaults_are_left_and_overridden():
    model = model_from("""g (float[n] x, float[n] w) => (float[n] y)
        <float[3] w = {1, 1, 1}> { y = Mul(x, w) }""")
    feeds = feeds_of(model)
    assert "w" not in feeds[0]
    assert any((feed["w"] != 1).all() for feed in feeds if "w" in feed)


def test_given_sizes_hold_in_every_feed():
    model = model_from("g (float[n,m] x) => (float[n,m] y) { y = Neg(x) }")
    shapes = {feed["x"].shape for feed in feeds_of(model, dims={"n": 6})}
    assert {n for n, _ in shapes} == {6}
    assert {1, 7} <= {m for _, m in shapes}


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[n,4] x) => (float[4] y) <int64[1] s = {4}> { y = Reshape(x, s) }",
        "g (float[] x) => (float[] y) { y = DepthToSpace<blocksize=1>(x) }",
        "g (float[3] x, int64[1] k) => (float[?] y, int64[?] i) { y, i = TopK(x, k) }",
        "g (seq(float[n]) s) => (float[?] y) { y = ConcatFromSequence<axis=0>(s) }",
        "g (optional(float[2]) x) => (bool y) { y = OptionalHasElement(x) }",
        "g (string[n] x) => (string[n] y) { y = Identity(x) }",
        "g () => (float y) { y = Constant<value_float=1.0>() }",
    ],
)
def test_awkward_models_get_some_feed(graph):
    assert feeds_of(model_from(graph))


def test_huge_inputs_are_refused_without_being_made():
    model = model_from("g (float[100000,100000] x) => (float[?,?] y) { y = Neg(x) }")
    with pytest.raises(RunError, match=r"would take 37\.3 GiB"):
        runs_of(model)


def test_samples_come_with_their_outputs():
    model = model_from("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    (run,) = sample_trials(model, dims={"n": 3})
    np.testing.assert_array_equal(run.outputs["y"], -run.trial.feed["x"])


def test_rejected_real_inputs_are_the_users_to_fix():
    model = model_from("g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises(InputError, match=r"does not run on input set 1: .*out of data bounds"):
        sample_trials(model, inputs={"x": [1, 2], "i": [5]})


def test_an_endless_loop_is_stopped():
    with Session(model_from(ENDLESS), time_limit=0.2) as session, pytest.raises(TooSlowError):
        session.run({"x": np.ones(1, np.float32)})


COUNTING = """g (float step) => (float total)
    <float zero = {0}, float ten = {10}, bool yes = {1}> {
    total = Loop("", yes, zero) <body = b (int64 i, bool c, float t) => (bool more, float u) {
        u = Add(t, step)  more = Less(u, ten) }> }"""


def test_an_input_on_which_a_loop_never_ends_is_given_up_early(monkeypatch):
    monkeypatch.setattr(trials, "_LEAST_PATIENCE", 0.5)
    model = model_from(COUNTING)
    with Session(model) as session:
        runs = find_runs(session, model, given_sizes(model), [])
    assert len(runs.accepted) > 2
    assert any(note.startswith("the original was stopped on") for note in runs.notes)


def test_a_model_that_is_slow_on_every_input_gets_the_whole_limit(monkeypatch):
    monkeypatch.setattr(trials, "_LEAST_PATIENCE", 0.001)
    monkeypatch.setattr(trials, "_MOST_STOPS", 1)
    model = model_from(
        ENDLESS.replace('("", yes', "(n, yes").replace("<b", "<int64 n = {50000}, b", 1)
    )
    assert len(sample_trials(model)) == 1


def test_a_range_starts_below_its_limit():
    model = model_from("g (int64 a, int64 b, int64 c) => (int64[?] y) { y = Range(a, b, c) }")
    assert any(run.outputs["y"].size > 1 for run in runs_of(model).accepted)


@pytest.mark.parametrize("kind", ["int4", "uint4", "float8e4m3fn", "bfloat16"])
def test_types_that_numpy_lacks_go_in_and_come_out(kind):
    head = f"g ({kind}[3,5] x) => (float[3,5] y, {kind}[3,5] z)"
    model = model_from(f"{head} {{ y = Cast<to=1>(x)  z = CastLike(y, x) }}", opset=21)
    run = runs_of(model).accepted[0]
    fed = run.trial.feed["x"].astype(np.float32)
    assert len(np.unique(fed)) > 4
    np.testing.assert_array_equal(run.outputs["y"], fed)
    np.testing.assert_array_equal(run.outputs["z"].astype(np.float32), fed)
