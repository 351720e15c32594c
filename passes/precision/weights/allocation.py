"""Where further bits go: first to the weight where a byte removes the most error.

The errors that different weights cause are nearly independent, so their *harm* adds up: that is
the square of an error such as L2, and a divergence as it is. This makes it a knapsack problem,
whose greedy order gives a whole curve of size against error, from the fewest bits to float.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.passes.precision.weights.rounder import Allocation
from graphwright.passes.precision.weights.rounding import Bits

_HARM_AT_8_BITS = 1 / 200
"""Of that at 4 bits. A symmetric grid of 255 levels has steps about 14 times finer."""
_CURVE_POINTS = 24


@dataclass(frozen=True)
class Upgrade:
    """One weight goes from 4 bits to 8, or from 8 to float."""

    matrix: WeightMatrix
    bits: Bits | None
    """What it then has. None is float."""
    cost: int
    """In bytes."""
    gain: float
    """The harm that it removes."""


def order_upgrades(
    harms: Mapping[WeightMatrix, float],
    lowest: Bits,
    sizes: Mapping[tuple[WeightMatrix, Bits], int],
) -> list[Upgrade]:
    """The best buy first. `harms` are those at the `lowest` bits."""
    upgrades = []
    for matrix, harm in harms.items():
        left = harm * _HARM_AT_8_BITS if lowest == 4 else harm
        if lowest == 4:
            upgrades.append(Upgrade(matrix, 8, sizes[matrix, 8] - sizes[matrix, 4], harm - left))
        upgrades.append(Upgrade(matrix, None, matrix.stored.tensor.nbytes - sizes[matrix, 8], left))
    return sorted(upgrades, key=lambda upgrade: -upgrade.gain / max(1, upgrade.cost))


def upgraded(start: Allocation, upgrades: Iterable[Upgrade]) -> Allocation:
    bits: dict[WeightMatrix, Bits | None] = {**start}
    for upgrade in upgrades:
        if bits[upgrade.matrix] is not None:
            bits[upgrade.matrix] = upgrade.bits
    return {matrix: width for matrix, width in bits.items() if width is not None}


def fitting(upgrades: Sequence[Upgrade], budget: int) -> list[Upgrade]:
    """In order, each that still fits in so many bytes."""
    taken, passed_over = [], set()
    for upgrade in upgrades:
        if upgrade.cost <= budget and upgrade.matrix not in passed_over:
            taken.append(upgrade)
            budget -= upgrade.cost
        else:
            passed_over.add(upgrade.matrix)
    return taken


def curve_points(upgrades: Sequence[Upgrade], smallest: int) -> list[int]:
    """Numbers of upgrades, at sizes that each exceed the last by about the same factor."""
    sizes = list(accumulate((max(1, upgrade.cost) for upgrade in upgrades), initial=smallest))
    wanted = np.geomspace(sizes[0], sizes[-1], _CURVE_POINTS)
    return sorted({min(int(count), len(upgrades)) for count in np.searchsorted(sizes, wanted)})


def predict(harm: float, measured: Mapping[float, float]) -> float:
    """The true harm of a model whose weights' harms sum to `harm`, from those that were measured.

    The sum misses what the runtime's rounding of activations adds, and comes from few samples.
    """
    sums, found = zip(*sorted({0.0: 0.0, **measured}.items()), strict=True)
    if harm <= sums[-1]:
        return float(np.interp(harm, sums, found))
    # The rounding of activations is in every measurement, and does not grow with the harm.
    rise = found[-1] - found[1] if len(found) > 2 else 0.0
    slope = rise / (sums[-1] - sums[1]) if rise > 0 else 1.0
    return float(found[-1] + slope * (harm - sums[-1]))
