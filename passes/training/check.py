"""Holds a training step's gradients against finite differences.

The differences come from the inference model as it was given, with the loss worked out in NumPy,
so they share nothing with the step. Weights are nudged a group at a time, along the signs of
their gradients, where the loss moves most, plus noise, which exposes a gradient wrongly at zero.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.progress import report_progress

TOLERANCE = 0.02
_STEPS = (1e-4, 1e-3, 1e-5, 1e-2, 1e-6)
"""Relative to a weight's typical size. Too long a step meets curvature; too short, rounding."""
_ROUNDING_ERRORS = 4

LossAt = Callable[[Mapping[str, Array]], float]
"""The loss, with the given weights in place of the stored ones."""


class JumpError(Exception):
    """A nudge has changed the prediction's shape, so the loss has no slope over that step."""


@dataclass(frozen=True)
class Probe:
    """How the loss changed when some weights were nudged."""

    weights: tuple[str, ...]
    predicted: float
    measured: float
    noise: float
    """A change this small cannot be told from rounding."""
    is_settled: bool = True
    """False if no two lengths of step measured the same slope, so that it shows nothing."""

    @property
    def size(self) -> float:
        return max(abs(self.predicted), abs(self.measured))

    @property
    def is_flat(self) -> bool:
        return self.size * TOLERANCE <= self.noise and self.agrees

    @property
    def agrees(self) -> bool:
        gap = abs(self.predicted - self.measured)
        return bool(np.isfinite(gap)) and gap <= max(TOLERANCE * self.size, self.noise)

    @property
    def clearly_agrees(self) -> bool:
        return self.agrees and not self.is_flat

    @property
    def error(self) -> float:
        return abs(self.predicted - self.measured) / self.size if self.size else 0.0


def probe_gradients(
    loss_at: LossAt,
    value_of: Callable[[str], Array],
    gradients: Mapping[str, Array],
    groups: int,
) -> list[Probe]:
    """One probe for each group of neighbouring weights."""
    names, random = list(gradients), np.random.default_rng(0)
    count = min(groups, len(names))
    probes = []
    for number in range(count):
        report_progress("Checking gradients", number, count)
        group = names[number * len(names) // count : (number + 1) * len(names) // count]
        values = {name: value_of(name) for name in group}
        directions = {name: _direction(values[name], gradients[name], random) for name in group}
        tried = {}
        for step in _STEPS:
            with suppress(JumpError):
                tried[step] = _probe(loss_at, values, directions, gradients, step)
                if tried[step].clearly_agrees:
                    break
        if tried:
            probes.append(_verdict(tried))
    return probes


def _direction(value: Array, gradient: Array, random: np.random.Generator) -> Array:
    typical = float(np.abs(value).mean(dtype=np.float64)) if value.size else 0.0
    noise = random.standard_normal(value.shape, np.float32)
    return np.asarray(max(typical, 0.01) * (np.sign(np.nan_to_num(gradient)) + noise / 2))


def _probe(
    loss_at: LossAt,
    values: Mapping[str, Array],
    directions: Mapping[str, Array],
    gradients: Mapping[str, Array],
    step: float,
) -> Probe:
    above, below = (
        {n: np.asarray(value + signed * directions[n], value.dtype) for n, value in values.items()}
        for signed in (step, -step)
    )
    # The step that was really taken, after rounding to the weights' type.
    predicted = sum(
        float(np.sum((above[n] - below[n]) * gradients[n].astype(np.float64))) for n in values
    )
    high, low = loss_at(above), loss_at(below)
    precision = max(float(np.finfo(value.dtype).eps) for value in values.values())
    noise = _ROUNDING_ERRORS * precision * max(abs(high), abs(low))
    return Probe(tuple(values), predicted, high - low, noise)


def _verdict(tried: Mapping[float, Probe]) -> Probe:
    """One clear agreement passes. Agreement lost in noise cannot excuse a clear disagreement."""
    if clear := next((probe for probe in tried.values() if probe.clearly_agrees), None):
        return clear
    if (longest := tried[max(tried)]).agrees:
        return longest
    nearest = min((probe for probe in tried.values() if not probe.agrees), key=lambda p: p.error)
    slopes = [probe.measured / step for step, probe in tried.items()]
    repeats = any(math.isclose(a, b, rel_tol=TOLERANCE) for a, b in combinations(slopes, 2))
    return replace(nearest, is_settled=repeats or not math.isfinite(nearest.predicted))
