import math

import numpy as np
import pytest

from graphwright.passes.precision.metrics import sample_error


def error(metric, expected, actual):
    return sample_error(metric, list(map(np.array, expected)), list(map(np.array, actual)))


def test_each_output_counts_alike_and_empty_ones_are_skipped():
    expected, actual = [[3.0, 4.0], [1.0] * 8, []], [[3.0, 5.0], [1.0] * 8, []]
    assert error("mae", expected, actual) == 0.25
    assert error("l2", expected, actual) == pytest.approx(0.1)


def test_top1_counts_rows_whose_best_score_moved():
    assert error("top1", [[[1.0, 2.0], [1.0, 2.0]]], [[[1.5, 9.0], [3.0, 2.0]]]) == 0.5
    assert error("top1", [[[[1.0]], [[2.0]]]], [[[[3.0]], [[2.0]]]]) == 1
    assert error("top1", [[4, 7]], [[4, 8]]) == 0.5


@pytest.mark.parametrize("metric", ["l2", "mae", "top1"])
def test_a_new_nan_or_shape_is_infinitely_wrong_but_a_kept_infinity_is_not(metric):
    assert error(metric, [[1.0, 2.0]], [[math.nan, 2.0]]) == math.inf
    assert error(metric, [[1.0, 2.0]], [[1.0]]) == math.inf
    assert error(metric, [[-math.inf, 2.0]], [[-math.inf, 2.0]]) == 0
