import math

import numpy as np
import pytest

from graphwright.runtime.compare.metrics import Distance, output_scales


def named(outputs):
    return {str(place): np.array(output) for place, output in enumerate(outputs)}


def error_over(metric, samples):
    distance = Distance(metric, output_scales(named(expected) for expected, _ in samples))
    for expected, actual in samples:
        distance.add(named(expected), named(actual))
    return distance.error


def error(metric, expected, actual):
    return error_over(metric, [(expected, actual)])


@pytest.mark.parametrize(("metric", "worst"), [("l2", 0.4), ("mae", 1), ("top1", 1)])
def test_the_worst_output_decides(metric, worst):
    untouched = [[], *[[100.0, 1.0]] * 30]
    assert error(metric, [[3.0, 4.0], *untouched], [[5.0, 4.0], *untouched]) == pytest.approx(worst)


def test_a_sample_whose_output_is_nearly_zero_does_not_inflate_the_error():
    samples = [([[3.0, 4.0]], [[3.0, 4.5]]), ([[1e-9, 0.0]], [[1e-7, 0.0]])]
    assert error_over("l2", samples) == pytest.approx(0.1)


@pytest.mark.parametrize("mask", [-1e4, -3.4e38, -math.inf])
def test_masked_scores_do_not_hide_the_others(mask):
    assert error("l2", [[3.0, 4.0, mask]], [[3.0, 4.5, mask]]) == pytest.approx(0.1)
    assert error("l2", [[3.0, 4.0, mask]], [[3.0, 4.0, 0.0]]) >= 1


@pytest.mark.parametrize("metric", ["l2", "mae", "top1"])
def test_strings_are_compared(metric):
    assert error(metric, [["cat", "dog"]], [["cat", "cat"]]) == 0.5


def test_top1_notices_a_change_in_a_lone_score():
    assert error("top1", [[[2.0]]], [[[-2.0]]]) == 2
    assert error("top1", [[[3.0], [4.0]]], [[[-2.0], [4.0]]]) == pytest.approx(1)


def test_top1_counts_rows_whose_best_score_moved():
    assert error("top1", [[[1.0, 2.0], [1.0, 2.0]]], [[[1.5, 9.0], [3.0, 2.0]]]) == 0.5
    assert error("top1", [[[[1.0], [2.0]]]], [[[[3.0], [2.0]]]]) == 1
    assert error("top1", [[4, 7]], [[4, 8]]) == 0.5


@pytest.mark.parametrize("metric", ["l2", "mae", "top1"])
def test_a_new_nan_or_shape_is_infinitely_wrong_but_a_kept_infinity_is_not(metric):
    assert error(metric, [[1.0, 2.0]], [[math.nan, 2.0]]) == math.inf
    assert error(metric, [[1.0, 2.0]], [[1.0]]) == math.inf
    assert error(metric, [[-math.inf, 2.0]], [[math.nan, 2.0]]) == math.inf
    assert error(metric, [[-math.inf, 2.0]], [[-math.inf, 2.0]]) == 0


@pytest.mark.parametrize(
    ("metric", "expected", "actual", "distance"),
    [
        ("cosine", [3.0, 4.0], [6.0, 8.0], 0),
        ("cosine", [3.0, 4.0], [4.0, 3.0], 1 / 25),
        ("cosine", [3.0, 4.0], [0.0, 0.0], 1),
        ("cosine", [2.0], [3.0], 0.5),
        ("kl", [0.5, 0.5], [0.25, 0.75], math.log(4 / 3) / 2),
        ("kl", [2.0, 2.0], [0.0, math.log(3)], math.log(4 / 3) / 2),
        ("kl", [1.0, 2.0, -math.inf], [6.0, 7.0, -math.inf], 0),
        ("kl", [0.5, 0.5], [1.0, 1.0], 1 - math.log(2)),
        (lambda expected, actual: abs(actual - expected).max(), [1.0, 2.0], [1.0, 5.0], 3),
        (lambda expected, actual: math.nan, [1.0], [1.0], math.inf),
    ],
)
def test_cosine_kl_and_a_function(metric, expected, actual, distance):
    assert error(metric, [expected], [actual]) == pytest.approx(distance, abs=1e-9)
