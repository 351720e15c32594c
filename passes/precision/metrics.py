"""How far a candidate's outputs lie from the original's, for one sample."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from graphwright.core.dtypes import Array

Metric = Literal["l2", "mae", "top1"]

METRIC_NAMES: dict[Metric, str] = {
    "l2": "relative L2 error",
    "mae": "mean absolute error",
    "top1": "top-1 disagreement",
}


def format_error(error: float) -> str:
    return f"{error:.3g}" if math.isfinite(error) else "unbounded"


def sample_error(metric: Metric, expected: Sequence[Array], actual: Sequence[Array]) -> float:
    """The mean over the outputs. Another shape, or a new NaN or infinity, is an infinite error."""
    errors = []
    for want, got in zip(expected, actual, strict=True):
        if want.shape != got.shape:
            return math.inf
        finite = np.isfinite(want)
        if not np.array_equal(finite, np.isfinite(got)):
            return math.inf
        if finite.any():
            errors.append(_MEASURES[metric](want, got))
    return fmean(errors) if errors else 0.0


def _finite_values(want: Array, got: Array) -> tuple[Array, Array]:
    """A model may mask some of its scores with infinities, which have no distance."""
    finite = np.isfinite(want)
    return want[finite].astype(np.float64), got[finite].astype(np.float64)


def _relative_l2(want: Array, got: Array) -> float:
    want, got = _finite_values(want, got)
    distance = math.sqrt(np.square(got - want).sum())
    return distance / (math.sqrt(np.square(want).sum()) or 1.0)


def _mean_absolute(want: Array, got: Array) -> float:
    want, got = _finite_values(want, got)
    return float(np.abs(got - want).mean())


def _top1_disagreement(want: Array, got: Array) -> float:
    """Scores lie along the last axis that has more than one; integers are labels already."""
    if want.dtype.kind != "f":
        return float(np.mean(want != got))
    want, got = np.atleast_1d(want.squeeze()), np.atleast_1d(got.squeeze())
    return float(np.mean(want.argmax(axis=-1) != got.argmax(axis=-1)))


_MEASURES: dict[Metric, Callable[[Array, Array], float]] = {
    "l2": _relative_l2,
    "mae": _mean_absolute,
    "top1": _top1_disagreement,
}
