"""How far one result lies from another, and how far is only rounding.

An element's error is `|got - want| / (|want| + typical)`, where `typical` is the median magnitude
of that one output. Rounding noise follows the typical value, so an element near zero is not held
to an impossible standard; and a median, unlike a maximum, is not lifted by a few huge entries.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphwright.core.dtypes import Array, describe_shape
from graphwright.core.errors import one_line
from graphwright.runtime.inputs.trials import arrays_in
from graphwright.runtime.narrow import is_narrow

_TOLERANCES = {"float16": (1e-2, 2e-3), "float32": (1e-4, 1e-5), "float64": (1e-9, 1e-10)}
"""For the worst element, and for the mean. Every other type has to be equal."""
_MASK_MAGNITUDE = 1e3
"""Values from here up may be masks, such as -1e4 or -1e9, and do not set the scale."""
_FLOOR_SHARE = 1e-3
"""Of an output's peak. It makes the last bit of that peak the finest error that counts."""
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Gap:
    """The distance between two values of one output."""

    worst: float = 0.0
    mean: float = 0.0
    absolute: float = 0.0
    compared: int = 0
    """How many expected elements are numbers, and not NaN."""
    tolerance: tuple[float, float] = (0.0, 0.0)
    detail: str = ""
    """The worst difference, in words."""
    is_reshaped: bool = False
    """Whether the shapes or types differ, so that no elements could be compared."""

    @property
    def is_rounding(self) -> bool:
        return self.worst <= self.tolerance[0] and self.mean <= self.tolerance[1]


def peak_of(values: Iterable[Any]) -> float:
    """The largest ordinary magnitude that an output took on any of the inputs."""
    arrays = (a for value in values for a in arrays_in(value) if a.dtype.name in _TOLERANCES)
    magnitudes = (np.abs(block) for array in arrays for _, block in _blocks(array))
    return max((float(m[m < _MASK_MAGNITUDE].max(initial=0)) for m in magnitudes), default=0.0)


def measure_gap(want: Any, got: Any, peak: float = 0.0) -> Gap:
    """Takes tensors, sequences, maps and optionals. NaN equals NaN, and -0 equals 0."""
    if (expected := _outline(want)) != (found := _outline(got)):
        detail = f"{one_line(expected, 100)} became {one_line(found, 100)}"
        return Gap(math.inf, math.inf, math.inf, 1, detail=detail, is_reshaped=True)
    pairs = zip(arrays_in(want), arrays_in(got), strict=True)
    gaps = [_array_gap(a, b, peak) for a, b in pairs]
    if len(gaps) <= 1:
        return gaps[0] if gaps else Gap()
    worst = max(gaps, key=lambda gap: gap.worst)
    return Gap(
        worst.worst,
        sum(gap.mean * gap.compared for gap in gaps) / max(1, sum(gap.compared for gap in gaps)),
        max(gap.absolute for gap in gaps),
        sum(gap.compared for gap in gaps),
        worst.tolerance,
        worst.detail,
    )


def _outline(value: Any) -> str:
    """Everything but the elements. Recursion is bounded by the nesting of an ONNX type."""
    if value is None:
        return "nothing"
    if isinstance(value, list):
        return f"a sequence of {len(value)} ({', '.join(map(_outline, value))})"
    if isinstance(value, dict):
        return f"a map of {list(value)}"
    array = np.asarray(value)
    return array.dtype.name + describe_shape(array.shape)


def _blocks(array: Array) -> Iterator[tuple[int, Array]]:
    flat = array.reshape(-1)
    return ((start, flat[start : start + _BLOCK]) for start in range(0, flat.size, _BLOCK))


def _array_gap(want: Array, got: Array, peak: float) -> Gap:
    if is_narrow(want):
        want, got = want.astype(np.float32), got.astype(np.float32)
    is_float = want.dtype.name in _TOLERANCES
    tolerance = _TOLERANCES.get(want.dtype.name, (0.0, 0.0))
    compared = want.size - (int(np.isnan(want).sum()) if is_float else 0)
    if np.array_equal(want, got, equal_nan=is_float):
        return Gap(compared=compared, tolerance=tolerance)
    typical = _typical(want, peak) if is_float else None
    worst = total = absolute = 0.0
    place = 0
    for (start, expected), (_, found) in zip(_blocks(want), _blocks(got), strict=True):
        distances, errors = _errors(expected, found, typical)
        if errors.max() > worst:
            worst, place = float(errors.max()), start + int(errors.argmax())
        total += float(errors.sum())
        absolute = max(absolute, float(distances.max()))
    index = [int(i) for i in np.unravel_index(place, want.shape)]
    detail = f"{want.ravel()[place]!s} became {got.ravel()[place]!s}"
    detail += f" at {index}" if index else ""
    return Gap(worst, total / want.size, absolute, max(1, compared), tolerance, detail)


def _typical(want: Array, peak: float) -> float:
    magnitudes = np.abs(want[np.isfinite(want) & (want != 0)])
    ordinary = magnitudes[magnitudes < _MASK_MAGNITUDE]
    middle = ordinary if ordinary.size else magnitudes
    median = float(np.quantile(middle, 0.5, method="lower")) if middle.size else 0.0
    return max(median, peak * _FLOOR_SHARE, float(np.finfo(want.dtype).tiny))


def _errors(want: Array, got: Array, typical: float | None) -> tuple[Array, Array]:
    """Each element's absolute and relative error. A wrong integer or string counts as 1."""
    if want.dtype.kind not in "iuf":
        wrong = np.asarray(want != got, np.float64)
        return wrong, wrong
    with np.errstate(all="ignore"):
        distances = np.abs(want.astype(np.float64) - got.astype(np.float64))
        if typical is None:
            return distances, np.asarray(want != got, np.float64)
        errors = distances / (np.abs(want).astype(np.float64) + typical)
    is_same = (want == got) | (np.isnan(want) & np.isnan(got))
    for values in (distances, errors):
        values[np.isnan(values)] = math.inf
        values[is_same] = 0
    return distances, errors
