"""The range of values that each tensor takes on the samples."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.passes.precision.branches import probe_branches
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.probe import column_bounds


@dataclass(frozen=True, eq=False)
class Range:
    """With a value for each channel, where channels were asked for."""

    lowest: Array
    highest: Array

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(-self.lowest, self.highest))

    @property
    def magnitude(self) -> float:
        """Infinite also for a tensor that was always empty, or not a number."""
        largest = float(self.magnitudes.max())
        return largest if math.isfinite(largest) else math.inf


def calibrate(model: Model, channels: Mapping[str, int], feeds: Sequence[Feed]) -> dict[str, Range]:
    """`channels` names the tensors, each with the size of its last axis, or 1 for one range.

    A tensor has no range if no sample takes its branch, or if it lies in a Loop or Scan.
    """
    probes = {name: partial(column_bounds, width=width) for name, width in channels.items()}
    ranges: dict[str, Range] = {}
    for found in probe_branches(model, probes, feeds, "Measuring the range of each tensor"):
        for name, bounds in found.items():
            lowest, highest = bounds.astype(np.float32)
            so_far = ranges.get(name, Range(lowest, highest))
            ranges[name] = Range(np.fmin(so_far.lowest, lowest), np.fmax(so_far.highest, highest))
    return ranges
