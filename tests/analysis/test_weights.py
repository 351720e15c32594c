import numpy as np
import pytest
from onnx import TensorProto

from graphwright.analysis.weights import largest_difference, weight_statistics
from graphwright.core.tensor import Tensor


def test_statistics_over_several_blocks_equal_numpys():
    values = np.random.default_rng(0).normal(3, 2, (700, 1000)).astype(np.float32)
    values[0, :3] = np.nan, np.inf, 0
    finite = values[np.isfinite(values)].astype(np.float64)
    found = weight_statistics(Tensor.of(values))
    assert (found.count, found.zeros, found.not_finite) == (finite.size, 1, 2)
    assert (found.minimum, found.maximum) == (finite.min(), finite.max())
    assert (found.mean, found.deviation) == pytest.approx((finite.mean(), finite.std()))
    assert list(found.counts) == pytest.approx(np.histogram(finite, found.edges)[0], abs=1)


@pytest.mark.parametrize("dtype", [TensorProto.INT4, TensorProto.BFLOAT16, TensorProto.UINT8])
def test_narrow_types(dtype):
    assert weight_statistics(Tensor.of([1, 2, 6], dtype)).mean == 3


@pytest.mark.parametrize("values", [["text"], [], [np.nan]])
def test_no_numbers_no_statistics(values):
    assert weight_statistics(Tensor.of(values)) is None


@pytest.mark.parametrize(
    ("other", "gap"),
    [([1, np.nan], 0), ([1.5, np.nan], 0.5), ([1, 2.0], None), ([[1, np.nan]], None)],
)
def test_largest_difference(other, gap):
    assert largest_difference(Tensor.of([1, np.nan]), Tensor.of(other)) == gap
