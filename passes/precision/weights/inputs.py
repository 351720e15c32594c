"""What each layer reads on the samples, from which its Hessian comes.

The inputs wait on disk, and one Hessian is made at a time: all of them together would be larger
than the model.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.core.storage import spilling_to
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.branches import probe_branches
from graphwright.passes.precision.weights.matrices import WeightMatrix
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.probe import whole_value

Operand = tuple[str, int]
"""A tensor that is multiplied with a weight, and its axis that is summed over."""

_MOST_ROWS = 16_384
"""Of each tensor, over all samples. More would change a Hessian little."""


def operands(matrix: WeightMatrix) -> tuple[Operand, ...]:
    found: dict[Operand, None] = {}
    for reader in matrix.products:
        node = reader.node
        if reader.index == 1:
            found[node.inputs[0], -2 if node.attributes.get("transA") else -1] = None
        else:
            found[node.inputs[1], -1 if node.attributes.get("transB") else -2] = None
    return tuple(found)


class LayerInputs:
    def __init__(
        self, model: Model, matrices: Iterable[WeightMatrix], feeds: Sequence[Feed], folder: Path
    ) -> None:
        self._rows: defaultdict[Operand, list[Tensor]] = defaultdict(list)
        wanted = dict.fromkeys(each for matrix in matrices for each in operands(matrix))
        probes = {name: whole_value for name, _ in wanted if name not in model.constants}
        share, random = max(1, _MOST_ROWS // len(feeds)), np.random.default_rng(0)
        for found in probe_branches(model, probes, feeds, "Collecting each layer's inputs"):
            for name, axis in wanted:
                if name not in found or not found[name].size:
                    continue
                values = found[name] if found[name].ndim == 1 else found[name].swapaxes(axis, -1)
                rows = values.reshape(-1, values.shape[-1])
                if len(rows) > share:
                    rows = random.choice(rows, share, replace=False)
                with spilling_to(folder):
                    self._rows[name, axis].append(Tensor.of(rows[np.isfinite(rows).all(1)]))

    def rows(self, sources: Iterable[Operand]) -> Array | None:
        """In float32, with a peak of 1. None if no sample gave the layer anything but zeros."""
        parts = [part.numpy() for source in sources for part in self._rows[source]]
        if not any(part.any() for part in parts):
            return None
        rows = np.concatenate(parts, dtype=np.float32)
        rows /= max(rows.max(), -rows.min())
        return rows
