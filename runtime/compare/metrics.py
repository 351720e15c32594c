"""How far a candidate's outputs lie from the original's.

Each output is measured over all samples together, so a sample on which it is nearly zero does not
turn rounding into a large relative error. The worst output then decides, so outputs that are
right cannot hide one that is wrong.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError, one_line
from graphwright.core.tensor import Tensor
from graphwright.core.user_code import definitions_in
from graphwright.runtime.inputs.trials import arrays_in
from graphwright.runtime.narrow import is_narrow

MetricFunction = Callable[[Array, Array], float]
"""The error of one output on one sample, from the expected values and the actual ones."""
Metric = str | MetricFunction
"""A key of `METRIC_NAMES`, or the user's own."""
MetricSource = Metric | os.PathLike[str]
"""Also a Python file that defines the function `metric`."""
Outputs = Mapping[str, Array]
"""Those of one sample, by name."""
Part = tuple[str, Literal["values", "masked", "mean"]]
"""Elements of one output that are measured together. The error of a "mean" needs no scale."""

METRIC_NAMES: dict[str, str] = {
    "l2": "relative L2 error",
    "mae": "mean absolute error",
    "top1": "top-1 disagreement",
    "cosine": "cosine distance",
    "kl": "KL divergence",
}
MASKED = -9e3
"""Models mask a score by adding -10,000 or less. Such values would dwarf all the others."""
_LEAST_PROBABILITY = 1e-12
_SUM_TOLERANCE = 1e-2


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


def metric_name(source: MetricSource) -> str:
    """For a sentence."""
    return METRIC_NAMES.get(metric_key(source)) or f"error by {metric_key(source)}"


def metric_key(source: MetricSource) -> str:
    """For JSON."""
    return getattr(source, "__name__", "metric") if callable(source) else Path(source).name


def load_metric(source: MetricSource) -> Metric:
    if callable(source) or (isinstance(source, str) and source in METRIC_NAMES):
        return source
    path = Path(source).expanduser()
    function: MetricFunction | None = definitions_in(path).get("metric")
    if not callable(function):
        raise InputError(f"{path.name} must define a function metric(expected, actual)")
    return function


def flat_outputs(values: Mapping[str, Any]) -> Outputs:
    """Each tensor of a sequence counts as an output."""
    return {
        name if isinstance(value, np.ndarray) else f"{name}[{index}]": array
        for name, value in values.items()
        for index, array in enumerate(arrays_in(value))
    }


class StoredOutputs:
    """The outputs of one sample. Large ones wait on disk."""

    def __init__(self, outputs: Outputs) -> None:
        self._kept = {n: Tensor.of(a) if _holds_numbers(a) else a for n, a in outputs.items()}

    def read(self) -> Outputs:
        return {n: a.numpy() if isinstance(a, Tensor) else a for n, a in self._kept.items()}


def output_scales(samples: Iterable[Outputs]) -> dict[Part, float]:
    """The root mean square of each output, over these samples."""
    squares: defaultdict[Part, _Mean] = defaultdict(_Mean)
    for outputs in samples:
        for name, array in outputs.items():
            for part, values, _ in _numbers(name, _widened(array), _widened(array)):
                squares[part].add(np.square(values))
    return {part: math.sqrt(mean.value) for part, mean in squares.items()}


class Distance:
    """The error of each output, over the samples that were added.

    Another shape, or a NaN or an infinity that comes, goes or changes, is an infinite error.
    """

    def __init__(self, metric: Metric, scales: Mapping[Part, float]) -> None:
        self._metric, self._scales = metric, scales
        self._means: defaultdict[Part, _Mean] = defaultdict(_Mean)
        self._unbounded: dict[str, float] = {}

    def add(self, expected: Outputs, actual: Outputs) -> None:
        for name in {**expected, **actual}:
            want, got = (_widened(outputs.get(name)) for outputs in (expected, actual))
            if want is None or got is None or not _are_comparable(want, got):
                self._unbounded[name] = math.inf
            elif want.size:
                self._add_output(name, want, got)

    def include(self, other: "Distance") -> None:
        """Add the samples that were added to `other`."""
        self._unbounded |= other._unbounded
        for part, mean in other._means.items():
            self._means[part].total += mean.total
            self._means[part].count += mean.count

    @property
    def errors(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for part in self._means:
            error = self._error_of(part)
            error = math.inf if math.isnan(error) else error
            found[part[0]] = max(error, found.get(part[0], error))
        return found | self._unbounded

    @property
    def error(self) -> float:
        """Of the worst output."""
        return max(self.errors.values(), default=0.0)

    def _add_output(self, name: str, want: Array, got: Array) -> None:
        metric = self._metric
        mean: Part = name, "mean"
        judges_scores = metric in ("top1", "kl")
        axis = _score_axis(want)
        if callable(metric):
            self._means[mean].add(np.asarray(_called(metric, name, want, got)))
        elif not _holds_numbers(want) or (judges_scores and want.dtype.kind != "f"):
            self._means[mean].add(np.asarray(want != got))
        elif metric == "top1" and axis is not None:
            self._means[mean].add(np.asarray(want.argmax(axis) != got.argmax(axis)))
        elif metric == "kl" and axis is not None:
            self._means[mean].add(_divergences(want, got, axis))
        else:
            for part, wanted, found in _numbers(name, want, got):
                if metric == "cosine" and part[1] == "values" and axis is not None:
                    self._means[mean].add(np.asarray(_cosine_distance(wanted, found)))
                else:
                    gaps = np.abs(found - wanted)
                    self._means[part].add(gaps if metric == "mae" else np.square(gaps))

    def _error_of(self, part: Part) -> float:
        mean = self._means[part].value
        if self._metric == "mae" or part[1] == "mean":
            return mean
        # An output that is always zero has no scale, so its error is absolute.
        return math.sqrt(mean) / (self._scales[part] or 1.0)


def _called(function: MetricFunction, name: str, want: Array, got: Array) -> float:
    try:
        return float(function(want, got))
    except Exception as error:
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise InputError(f"the metric gave no number for the output {name!r}: {cause}") from error


def _cosine_distance(want: Array, got: Array) -> float:
    lengths = float(np.linalg.norm(want) * np.linalg.norm(got))
    if np.array_equal(want, got):
        return 0.0
    return max(0.0, 1 - float(want @ got) / lengths) if lengths else 1.0


def _divergences(want: Array, got: Array, axis: int) -> Array:
    """Of each row, in nats. Scores that are not probabilities already go through a softmax."""
    p, q = (np.nan_to_num(scores.astype(np.float64)) for scores in (want, got))
    if p.min() < 0 or not np.allclose(p.sum(axis), 1, atol=_SUM_TOLERANCE):
        p, q = _softmax(p, axis), _softmax(q, axis)
    p, q = np.maximum(p, _LEAST_PROBABILITY), np.maximum(q, _LEAST_PROBABILITY)
    # The last two terms cancel, unless a row of `got` no longer sums to 1.
    return np.asarray(np.maximum((p * np.log(p / q) - p + q).sum(axis), 0))


def _softmax(scores: Array, axis: int) -> Array:
    with np.errstate(over="ignore"):
        powers = np.exp(scores - scores.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def _widened(array: Any) -> Any:
    """NumPy does not count bfloat16 and its like as numbers."""
    return array.astype(np.float32) if is_narrow(array) else array


def _holds_numbers(array: Array) -> bool:
    return array.dtype.kind in "biuf"


def _are_comparable(want: Array, got: Array) -> bool:
    if want.shape != got.shape or _holds_numbers(want) != _holds_numbers(got):
        return False
    if not _holds_numbers(want):
        return True
    special = ~(np.isfinite(want) & np.isfinite(got))
    return np.array_equal(want[special], got[special], equal_nan=True)


def _numbers(name: str, want: Array, got: Array) -> Iterator[tuple[Part, Array, Array]]:
    """The finite values of an output, with the masked ones apart."""
    if not _holds_numbers(want):
        return
    want, got = want.astype(np.float64), got.astype(np.float64)
    finite = np.isfinite(want)
    parts: dict[Part, Array] = {
        (name, "values"): finite & (want > MASKED),
        (name, "masked"): finite & (want <= MASKED),
    }
    for part, chosen in parts.items():
        if chosen.any():
            yield part, want[chosen], got[chosen]


def _score_axis(scores: Array) -> int | None:
    """The last axis that has several scores, the batch apart. A lone score is always the best."""
    axes = range(1, scores.ndim) if scores.ndim > 1 else range(scores.ndim)
    return max((axis for axis in axes if scores.shape[axis] > 1), default=None)
