"""Nudges a model and its inputs, to learn how far rounding alone can move its outputs.

Some models amplify noise: in a vocoder, or past an ArgMax, the last bit of a weight can decide the
result. A rewrite is not to blame for a difference that such a nudge also makes.

Inputs and constants are exact, though, so the original is not unstable where they alone decide a
step or cancel each other. Nothing is nudged there, and regrouped arithmetic has no excuse.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.model import Model, Node
from graphwright.core.tensor import Tensor
from graphwright.runtime.compare.closeness import Gap
from graphwright.runtime.inputs.landmarks import Landmarks
from graphwright.runtime.inputs.supplied import Feed

_SHARES = {"float16": 1e-3, "float32": 1e-6, "float64": 1e-9}
_LEAST_WEIGHT = 16
"""A tensor of fewer elements may hold a setting, such as the scales of a Resize."""
_MARGIN = 4.0
_BLIND_FROM = 0.1
"""With a mean error this large excused, a comparison could not find a mistake any more."""


@dataclass(frozen=True)
class Nudge:
    seed: int
    direction: int

    def of_model(self, model: Model, landmarks: Landmarks) -> Model:
        """The changed weights go to temporary files, a block at a time."""
        random = np.random.default_rng(self.seed)
        exact = landmarks.constants()

        def of_weight(name: str, tensor: Tensor) -> Tensor:
            return tensor if name in exact else self._of_tensor(tensor, random)

        def of_node(node: Node) -> Node:
            value = node.attributes.get("value")
            if node.op != "Constant" or not isinstance(value, Tensor):
                return node
            return replace(node, attributes={"value": of_weight(node.output, value)})

        graphs = {
            graph.id: graph.with_nodes(
                tuple(map(of_node, graph.nodes)),
                initializers={n: of_weight(n, t) for n, t in graph.initializers.items()},
            )
            for graph in model.graphs.values()
        }
        return model.changed(graphs=graphs)

    def of_feed(self, feed: Feed, landmarks: Landmarks) -> Feed:
        random = np.random.default_rng([self.seed, 1])
        nudged = dict(feed)
        for name, value in feed.items():
            if isinstance(value, np.ndarray) and name not in landmarks.constants():
                nudged[name] = self._of_array(value, random)
                for landmark in landmarks.of(name, value.shape):
                    if landmark.feature != "limit" and value.dtype.name in _SHARES:
                        nudged[name] = np.where(landmark.is_near(value), value, nudged[name])
        return nudged

    def _of_tensor(self, tensor: Tensor, random: np.random.Generator) -> Tensor:
        if tensor.dtype not in dtypes.FLOATS or tensor.size < _LEAST_WEIGHT:
            return tensor
        blocks = (self._of_array(tensor.rows(*rows), random) for rows in tensor.row_blocks())
        return Tensor.of_blocks(tensor.dtype, tensor.shape, blocks)

    def _of_array(self, values: Array, random: np.random.Generator) -> Array:
        """Whole numbers stay: they are masks, exponents and counts, which no rounding touches."""
        if values.dtype.name not in _SHARES:
            return values
        step = values.dtype.type(self.direction * _SHARES[values.dtype.name])
        signs = random.integers(0, 2, values.shape, np.int8) * 2 - 1
        with np.errstate(all="ignore"):
            moved = values + values * (signs * step)
        return np.asarray(np.where(values == np.rint(values), values, moved), values.dtype)


NUDGES = (Nudge(0, 1), Nudge(0, -1), Nudge(1, 1), Nudge(1, -1))
"""Each has its opposite, so a value on the edge of a threshold is pushed over it by one of them."""


def is_explained(gap: Gap, movements: Iterable[Gap]) -> bool:
    """The mean has to fit too, so that one unstable element does not excuse all the others."""
    worst, mean = gap.tolerance
    for movement in movements:
        worst, mean = max(worst, _MARGIN * movement.worst), max(mean, _MARGIN * movement.mean)
    return gap.worst <= worst and gap.mean <= mean


def is_blinding(movements: Iterable[Gap]) -> bool:
    return any(_MARGIN * movement.mean >= _BLIND_FROM for movement in movements)
