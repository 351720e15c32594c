import numpy as np
import pytest
from onnx import numpy_helper

from graphwright.core.errors import InputError
from graphwright.passes.precision.data import Samples
from graphwright.runtime.data.reading import read_data
from graphwright.tests.models import model_from

ONE = model_from("g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
TWO = model_from("g (float[N, 3] x, int64[N] k) => (float[N, 3] y) { y = Relu(x) }")
X = np.arange(36, dtype=np.float32).reshape(12, 3)
K = np.arange(12)


def read_samples(model, data, limit):
    dataset = read_data(model, data, limit)
    return Samples.of(dataset.feeds, dataset.available)


def stacked(folder):
    np.savez(folder / "data.npz", x=X, k=K, labels=K)
    return folder / "data.npz"


def stacked_with_batch_axis(folder):
    np.savez_compressed(folder / "data.npz", x=X[:, None].astype(np.float64), k=K[:, None])
    return folder / "data.npz"


def a_file_for_each_sample(folder):
    for n in range(12):
        np.savez(folder / f"sample{n}.npz", x=X[n], k=K[n])
    (folder / ".DS_Store").touch()
    (folder / "notes.txt").touch()
    return folder


def a_file_for_each_input(folder):
    np.save(folder / "x.npy", X)
    np.save(folder / "k.npy", K)
    return folder


def onnx_test_sets(folder):
    for n in range(12):
        place = folder / "model" / f"test_data_set_{n}"
        place.mkdir(parents=True)
        for index, array in enumerate((X, K)):
            tensor = numpy_helper.from_array(array[n : n + 1])
            (place / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
        (place / "output_0.pb").touch()
    return folder


def mappings(_):
    return [{"x": X[n : n + 1], "k": K[n : n + 1]} for n in range(12)]


@pytest.mark.parametrize(
    "form",
    [
        stacked,
        stacked_with_batch_axis,
        a_file_for_each_sample,
        a_file_for_each_input,
        onnx_test_sets,
        mappings,
    ],
)
def test_every_form_of_data_reads_the_same(form, tmp_path):
    samples = read_samples(TWO, form(tmp_path), limit=32)
    assert samples.split.held_out == (3, 7, 11)
    assert samples.split.searched == (0, 1, 2, 4, 5, 6, 8, 9, 10)
    for place, feed in samples.feeds.items():
        np.testing.assert_array_equal(feed["x"], X[place : place + 1], strict=True)
        np.testing.assert_array_equal(feed["k"], K[place : place + 1])


def test_a_limit_spreads_over_all_of_the_data(tmp_path):
    np.save(tmp_path / "x.npy", X)
    samples = read_samples(ONE, tmp_path / "x.npy", limit=4)
    assert list(samples.feeds) == [0, 3, 6, 9]
    assert samples.split.describe() == "4 of 12 samples, 1 held out"


def test_one_sample_is_searched_and_of_two_one_is_held_out():
    assert read_samples(ONE, X[:1], 32).split.held_out == ()
    assert read_samples(ONE, X[:2], 32).split.held_out == (1,)


def test_a_repeated_sample_is_never_held_out_against_itself():
    split = read_samples(ONE, X[[0, 1, 2, 0, 1, 3]], 32).split
    assert (split.searched, split.held_out) == ((0, 1, 2), (5,))


def test_a_fixed_batch_takes_that_many_rows_and_a_lone_value_serves_all():
    model = model_from("g (float[4, 3] x, float[3] s) => (float[4, 3] y) { y = Mul(x, s) }")
    feeds = read_samples(model, {"x": X, "s": X[0]}, 32).feeds
    assert [feed["x"][0, 0] for feed in feeds.values()] == [0, 12, 24]
    assert all(feed["s"].tolist() == [0, 1, 2] for feed in feeds.values())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"image": X, "k": K}, "no array named 'x', only 'image', 'k'"),
        ({"x": X[:, :2], "k": K}, "axis 1"),
        ({"x": X.reshape(12, 1, 1, 3), "k": K}, "rank"),
        ({"x": X.astype(np.uint8), "k": K}, "uint8, not float"),
        ({"x": X, "k": K.astype(float)}, "float64, not int64"),
        ({"x": X, "k": K[:5]}, "different numbers of samples"),
        ({"x": X * np.nan, "k": K}, "NaN"),
        ({"x": X[:0, None], "k": K[:0, None]}, "no samples"),
        (X, "one array without a name"),
    ],
)
def test_wrong_data_is_told_what_the_model_wants(data, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_samples(TWO, data, 32)
    assert "The model wants 'x' as float[N,3], 'k' as int64[N]" in str(caught.value)


def test_unreadable_data_gets_its_cause(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_samples(ONE, tmp_path / "missing.npz", 32)
    with pytest.raises(InputError, match=r"holds no \.npz"):
        read_samples(ONE, tmp_path, 32)
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(InputError, match="never loaded"):
        read_samples(ONE, tmp_path / "objects.npy", 32)
    (tmp_path / "input_0.pb").write_bytes(b"not a tensor")
    with pytest.raises(InputError, match="not a readable ONNX tensor"):
        read_samples(ONE, tmp_path, 32)
