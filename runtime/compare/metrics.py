"""How far a candidate's outputs lie from the original's.

Each output is measured over all samples together, so a sample on which it is nearly zero does not
turn rounding into a large relative error. The worst output then decides, so outputs that are
right cannot hide one that is wrong.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphwright.core.dtypes import Array

Metric = Literal["l2", "mae", "top1"]
Outputs = Mapping[str, Array]
"""Those of one sample, by name."""
Part = tuple[str, Literal["values", "masked", "labels"]]
"""Elements of one output that are measured together."""

METRIC_NAMES: dict[Metric, str] = {
    "l2": "relative L2 error",
    "mae": "mean absolute error",
    "top1": "top-1 disagreement",
}
_MASKED = -9e3
"""Models mask a score by adding -10,000 or less. Such values would dwarf all the others."""


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, values: Array) -> None:
        self.total += float(values.sum())
        self.count += values.size

    @property
    def value(self) -> float:
        return self.total / self.count


def format_error(error: float) -> str:
    return f"{error:.3g}" if math.isfinite(error) else "unbounded"


def output_scales(samples: Iterable[Outputs]) -> dict[Part, float]:
    """The root mean square of each output, over these samples."""
    squares: defaultdict[Part, _Mean] = defaultdict(_Mean)
    for outputs in samples:
        for name, array in outputs.items():
            for part, values, _ in _numbers(name, array, array):
                squares[part].add(np.square(values))
    return {part: math.sqrt(mean.value) for part, mean in squares.items()}


class Distance:
    """The error of the worst output, over the samples that were added.

    Another shape, or a NaN or an infinity that comes, goes or changes, is an infinite error.
    """

    def __init__(self, metric: Metric, scales: Mapping[Part, float]) -> None:
        self._metric, self._scales = metric, scales
        self._means: defaultdict[Part, _Mean] = defaultdict(_Mean)
        self._is_unbounded = False

    def add(self, expected: Outputs, actual: Outputs) -> None:
        if not _are_comparable(expected, actual):
            self._is_unbounded = True
            return
        for name, want in expected.items():
            if want.size:
                self._add_output(name, want, actual[name])

    def include(self, other: "Distance") -> None:
        """Add the samples that were added to `other`."""
        self._is_unbounded |= other._is_unbounded
        for part, mean in other._means.items():
            self._means[part].total += mean.total
            self._means[part].count += mean.count

    @property
    def error(self) -> float:
        if self._is_unbounded:
            return math.inf
        return max(map(self._error_of, self._means), default=0.0)

    def _add_output(self, name: str, want: Array, got: Array) -> None:
        is_top1 = self._metric == "top1"
        if not _holds_numbers(want) or (is_top1 and want.dtype.kind != "f"):
            self._means[name, "labels"].add(np.asarray(want != got))
        elif is_top1 and (axis := _score_axis(want)) is not None:
            self._means[name, "labels"].add(np.asarray(want.argmax(axis) != got.argmax(axis)))
        else:
            for part, wanted, found in _numbers(name, want, got):
                gaps = np.abs(found - wanted)
                self._means[part].add(gaps if self._metric == "mae" else np.square(gaps))

    def _error_of(self, part: Part) -> float:
        mean = self._means[part].value
        if self._metric == "mae" or part[1] == "labels":
            return mean
        # An output that is always zero has no scale, so its error is absolute.
        return math.sqrt(mean) / (self._scales[part] or 1.0)


def _holds_numbers(array: Array) -> bool:
    return array.dtype.kind in "biuf"


def _are_comparable(expected: Outputs, actual: Outputs) -> bool:
    if expected.keys() != actual.keys():
        return False
    for name, want in expected.items():
        got = actual[name]
        if want.shape != got.shape:
            return False
        if want.dtype.kind == "f":
            special = ~(np.isfinite(want) & np.isfinite(got))
            if not np.array_equal(want[special], got[special], equal_nan=True):
                return False
    return True


def _numbers(name: str, want: Array, got: Array) -> Iterator[tuple[Part, Array, Array]]:
    """The finite values of an output, with the masked ones apart."""
    if not _holds_numbers(want):
        return
    want, got = want.astype(np.float64), got.astype(np.float64)
    finite = np.isfinite(want)
    parts: dict[Part, Array] = {
        (name, "values"): finite & (want > _MASKED),
        (name, "masked"): finite & (want <= _MASKED),
    }
    for part, chosen in parts.items():
        if chosen.any():
            yield part, want[chosen], got[chosen]


def _score_axis(scores: Array) -> int | None:
    """The last axis that has several scores, the batch apart. A lone score is always the best."""
    axes = range(1, scores.ndim) if scores.ndim > 1 else range(scores.ndim)
    return max((axis for axis in axes if scores.shape[axis] > 1), default=None)
