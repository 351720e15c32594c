import numpy as np
import pytest

from graphwright.core.errors import InputError
from graphwright.core.io.plain import parse_plain
from graphwright.runtime.concrete import concrete_shapes
from graphwright.runtime.inputs.sizes import choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import npz_bytes, read_inputs
from graphwright.tests.models import model_from
from graphwright.tests.runtime.decoders import decoder

PAIR = model_from("""g (float[batch,length] pixels, int64[batch,2] ids) => (float[?,?] y) {
    y = GatherElements<axis=1>(pixels, ids) }""")
GOOD = {"pixels": np.zeros((3, 5)), "ids": np.zeros((3, 2), np.int32)}


def test_unbound_symbols_are_picked_and_named():
    sizes = choose_sizes(PAIR, {"batch": 8})
    assert sizes.shapes == {"pixels": (8, 16), "ids": (8, 2)}
    assert sizes.describe() == "batch=8, length=16 (picked length; set with --dim)"
    assert given_sizes(PAIR, {"batch": 8}).shapes == {"ids": (8, 2)}


def test_a_shape_or_real_inputs_bind_the_symbols():
    assert choose_sizes(PAIR, shapes={"pixels": (3, 5)}) == choose_sizes(PAIR, inputs=GOOD)
    assert choose_sizes(PAIR, inputs=GOOD).shapes["ids"] == (3, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"Batch": 1}}, "did you mean 'batch'"),
        ({"dims": {"q": 1}}, "the model has 'batch', 'length'"),
        ({"dims": {"batch": -1}}, "whole number"),
        ({"shapes": {"pixel": (1, 2)}}, "did you mean 'pixels'"),
        ({"shapes": {"pixels": (1,)}}, "of rank 2"),
        ({"shapes": {"ids": (1, 3)}}, "must be 2"),
        ({"dims": {"batch": 2}, "shapes": {"ids": (1, 2)}}, "cannot be both 2"),
        ({"dims": {"batch": 2}, "inputs": GOOD}, "was set to 2"),
        ({"inputs": {"pixels": GOOD["pixels"]}}, "no value for the input 'ids'"),
        ({"inputs": {**GOOD, "ids": np.full((3, 2), 0.5)}}, "cannot hold these float64"),
        ({"inputs": [np.zeros(2)]}, "mappings from names to arrays"),
        ({"inputs": "missing.npz"}, "cannot use missing.npz"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        choose_sizes(PAIR, **options)


def test_picked_sizes_respect_what_the_graph_demands():
    model = model_from("""g (float[n,c,h,w] x) => (float[?,?,?,?] y)
        <float[1,3,1,1] k = {1, 2, 3}> { y = Conv<strides=[2,2]>(x, k) }""")
    assert choose_sizes(model).shapes == {"x": (1, 3, 224, 224)}


@pytest.mark.parametrize("total", ["past + 1", "past + new", "unrelated"])
def test_a_decoders_mask_covers_past_and_new_tokens(total):
    model = decoder(total=total)
    assert choose_sizes(model, {"past": 5, "new": 2}).symbols[total] == 7
    assert choose_sizes(model, {total: 9, "new": 2}).symbols["past"] == 7


def test_files_are_read_in_the_models_types(tmp_path):
    (tmp_path / "a.npz").write_bytes(npz_bytes(GOOD))
    (trial,) = read_inputs(PAIR, tmp_path / "a.npz")
    assert [value.dtype for value in trial.feed.values()] == [np.float32, np.int64]


def test_a_lone_unnamed_array_feeds_a_lone_input(tmp_path):
    np.save(tmp_path / "x.npy", np.array(["a", "b"]))
    model = model_from("g (string[n] x) => (string[n] y) { y = Identity(x) }")
    assert read_inputs(model, tmp_path / "x.npy")[0].feed["x"].tolist() == ["a", "b"]


def test_pickles_and_broken_files_are_refused(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, pixels=np.array([{}], object))
    with pytest.raises(InputError, match="Python objects"):
        read_inputs(PAIR, path)
    for content in (b"", b"a,b\n1,2\n", npz_bytes(GOOD)[:100]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"not a complete \.npz"):
            read_inputs(PAIR, path)


def test_shapes_are_measured_where_they_cannot_be_inferred():
    model = model_from("""g (float[4] x) => (int64[1,?] y, int64 n) {
        e = Exp(x)  y = NonZero(e)  s = SequenceConstruct(x, e)  n = SequenceLength(s) }""")
    tensors = concrete_shapes(model, choose_sizes(model))
    found = {name: (t.shape, t.bytes, t.origin) for name, t in tensors.items()}
    assert found["e"] == ((4,), 16, "inferred")
    assert found["y"] == ((1, 4), 32, "measured")
    assert found["s"] == (None, 32, "measured")
    assert concrete_shapes(model, choose_sizes(model), run=False)["y"].bytes is None


def test_what_cannot_be_measured_is_unknown_and_says_why():
    model = model_from("g (float[4] x) => (float[?] y) { y = NoSuchOperator(x) }")
    tensor = concrete_shapes(model, choose_sizes(model))["y"]
    assert (tensor.bytes, tensor.origin) == (None, "unknown")
    assert "NoSuchOperator" in tensor.why


def test_a_plain_graph_keeps_its_bytes():
    graph = parse_plain("source,target,bytes\na,b,12\n", ".csv")
    assert concrete_shapes(graph, choose_sizes(graph))["a"].bytes == 12
