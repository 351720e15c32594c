import numpy as np
import pytest

from graphwright.passes.precision.weights.rounding import Feedback, dequantized, round_matrix

HALF = np.dtype("float16")


def correlated(rows, depth=96, seed=0):
    mixing = np.random.default_rng(0).standard_normal((depth, depth), np.float32)
    mixing /= np.arange(1, depth + 1, dtype=np.float32)[:, None]
    return np.random.default_rng(seed + 1).standard_normal((rows, depth), np.float32) @ mixing


def weights(depth=96, width=40):
    return np.random.default_rng(9).standard_normal((depth, width), np.float32)


def error_of(matrix, bits=4, feedback=None):
    return dequantized(round_matrix(matrix, bits, 32, HALF, feedback), 32) - matrix


@pytest.mark.parametrize("depth", [5, 32, 101])
def test_eight_bits_are_within_half_a_step(depth):
    matrix = weights(depth)
    assert np.abs(error_of(matrix, 8)).max() <= 0.57 * np.abs(matrix).max() / 127


def test_fitted_grids_beat_those_from_the_least_to_the_largest_weight():
    blocks = weights().reshape(3, 32, -1)
    step = np.ptp(blocks, axis=1, keepdims=True) / 15
    plain = np.rint(blocks / step) * step - blocks
    assert np.square(error_of(weights())).mean() < 0.95 * np.square(plain).mean()


def test_a_grid_follows_weights_that_are_all_positive():
    positive = np.abs(weights())
    assert np.square(error_of(positive)).mean() < 0.5 * np.square(error_of(weights())).mean()


def test_feedback_lowers_the_error_of_the_product_on_new_inputs():
    seen, new = correlated(500), correlated(500, seed=1)
    feedback = Feedback.of(seen.T @ seen, 0.02)
    nearest, fed = (np.square(new @ error_of(weights(), 4, f)).mean() for f in (None, feedback))
    assert fed < nearest / 3


def test_feedback_is_that_of_the_definition():
    """Each row is rounded from the best values that the rows before it have left possible."""
    inputs, matrix = correlated(400).astype(float), weights(width=3)
    feedback = Feedback.of((inputs.T @ inputs).astype(np.float32), 0.1)
    rounded = round_matrix(matrix, 4, 32, HALF, feedback)
    hessian = inputs.T @ inputs
    np.fill_diagonal(hessian, feedback.importance * 1.1)
    errors = matrix - dequantized(rounded, 32)
    for place, row in enumerate(feedback.order):
        done, rest = feedback.order[:place], feedback.order[place:]
        shift = np.linalg.solve(hessian[np.ix_(rest, rest)], hessian[np.ix_(rest, done)])
        best = (matrix[row] + shift[0] @ errors[done]) / rounded.scales[row // 32]
        wanted = np.clip(best + rounded.zero_points[row // 32], 0, 15)
        assert np.abs(rounded.codes[row] - wanted).max() < 0.501


@pytest.mark.parametrize("bits", [4, 8])
def test_zeros_and_inputs_that_are_always_zero_do_no_harm(bits):
    matrix, inputs = weights(), correlated(3)
    matrix[:32], matrix[:, 0], inputs[:, 20:] = 0, 0, 0
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        errors = error_of(matrix, bits, Feedback.of(inputs.T @ inputs, 0.02))
    assert not errors[matrix == 0].any()
    assert np.abs(errors).max() < 1.5


def test_a_subnormal_scale_clips_nothing():
    least = float(np.finfo(np.float16).smallest_subnormal)
    matrix = np.linspace(-1, 1, 32, dtype=np.float32)[:, None] * np.float32(127 * 1.4 * least)
    found = dequantized(round_matrix(matrix, 8, 32, np.dtype("float16")), 32)
    assert np.abs(found - matrix).max() <= least
