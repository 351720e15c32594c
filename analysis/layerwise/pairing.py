"""Pairs the tensors of two models by their values. Structure or history breaks ties, and fills in
where the values say nothing, as after a NaN."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, permutations

import numpy as np

from graphwright.analysis.layerwise.values import without_specials
from graphwright.analysis.matching import match_vertices, node_pairs
from graphwright.core.dtypes import Array
from graphwright.core.history import History
from graphwright.core.model import Model

Shape = tuple[int, ...]

_SAMPLED = 1024
_MOST_COMPARED = 256
"""Tensors of one size that are compared with each new one: those at the nearest depths."""
_MOST_KEPT = 8
_MOST_AXES = 6
_MOST_LAYOUTS = 6
_SAME = 1e-5
_ALIKE = 0.75
"""In standard deviations. Tensors that have nothing in common lie 1 or more apart."""
_NEAR_BEST = 1.5


@dataclass(frozen=True)
class Partner:
    """A tensor of the first model, for one of the second."""

    name: str
    axes: Shape | None = None
    """The transposition that gives the second's tensor the first's layout, axes of size 1 apart."""

    def to_first(self, values: Array, shape: Shape) -> Array:
        if self.axes:
            values = values.squeeze().transpose(self.axes)
        return values.reshape(shape) if values.size == math.prod(shape) else values

    def to_second(self, values: Array, shape: Shape) -> Array:
        if self.axes:
            values = values.squeeze().transpose(np.argsort(self.axes))
        return values.reshape(shape)


def likely_partners(first: Model, second: Model, history: History | None) -> dict[str, str]:
    """From the second's tensors to the first's, without running either."""
    if history is None:
        pairs = node_pairs(match_vertices(first, second)[1])
    else:
        position = {node: place for place, node in enumerate(first.nodes)}
        sources = {node.id: history.sources.get(node.id) for node in second.graph.nodes}
        pairs = {n: max(each, key=position.__getitem__) for n, each in sources.items() if each}
    found = {
        ours: theirs
        for node, partner in pairs.items()
        for ours, theirs in zip(second.nodes[node].outputs, first.nodes[partner].outputs)  # noqa: B905
    }
    if history is not None:
        # A step that replaces a node keeps the name of its result.
        kept = set(first.graph.defined_names()).intersection(second.graph.defined_names())
        found.update((name, name) for name in kept)
    return found


class ValueMatcher:
    """Compares a sample of each tensor's elements, so it holds a few kilobytes for each."""

    def __init__(self, likely: Mapping[str, str]) -> None:
        self._likely = likely
        self._shapes: dict[str, Shape] = {}
        self._places: dict[str, float] = {}
        self._samples: dict[str, Array] = {}
        self._by_size: dict[int, list[str]] = {}
        self._second_shapes: dict[str, Shape] = {}
        self._distances: dict[str, dict[Partner, float]] = {}

    def add_first(self, name: str, values: Array, place: float) -> None:
        """`place` is how far through the model it is, from 0 to 1, and may not decrease."""
        self._shapes[name], self._places[name] = values.shape, place
        self._samples[name] = _sample(values)
        self._by_size.setdefault(values.size, []).append(name)

    def add_second(self, name: str, values: Array, place: float, fed: Collection[str] = ()) -> None:
        """A tensor may be added again, from another run. Its least distances count.

        Its likeness to the first model's tensors that it was `fed` says nothing.
        """
        self._second_shapes.setdefault(name, values.shape)
        if values.shape != self._second_shapes[name]:
            return
        names = self._by_size.get(values.size, [])
        start = max(
            0, bisect_left(names, place, key=self._places.__getitem__) - _MOST_COMPARED // 2
        )
        by_shape: dict[Shape, list[str]] = {}
        for other in names[start : start + _MOST_COMPARED]:
            by_shape.setdefault(_squeezed(self._shapes[other]), []).append(other)
        found = self._distances.setdefault(name, {})
        for shape, others in by_shape.items():
            samples = np.stack([self._samples[other] for other in others])
            for axes in (None, *_transpositions(_squeezed(values.shape), shape)):
                sample = _sample(values.squeeze().transpose(axes) if axes else values)
                for other, distance in zip(others, _distances(samples, sample), strict=True):
                    partner = Partner(other, axes)
                    if other not in fed and distance < found.get(partner, _ALIKE):
                        found[partner] = max(float(distance), _SAME)

        def rank(partner: Partner) -> tuple[float, bool, float]:
            is_unlikely = partner.name != self._likely.get(name)
            return found[partner], is_unlikely, abs(self._places[partner.name] - place)

        self._distances[name] = {p: found[p] for p in sorted(found, key=rank)[:_MOST_KEPT]}

    def pairs(self, fixed: Mapping[str, Partner]) -> dict[str, Partner]:
        """One to one, the nearest first."""
        pairs = dict(fixed)
        taken = {partner.name for partner in fixed.values()}
        for name, partner in (*self._by_values(), *self._by_structure()):
            if name not in pairs and partner.name not in taken:
                pairs[name] = partner
                taken.add(partner.name)
        return pairs

    def _by_values(self) -> Iterator[tuple[str, Partner]]:
        best: dict[str, float] = {}
        for found in self._distances.values():
            for partner, distance in found.items():
                best[partner.name] = min(distance, best.get(partner.name, math.inf))
        # A tensor that is much nearer to another one has no business with its second choice.
        offers = [
            (distance, name, partner)
            for name, found in self._distances.items()
            for partner, distance in found.items()
            if distance <= _NEAR_BEST * min(best[partner.name], *found.values())
        ]
        order = {name: place for place, name in enumerate(self._distances)}

        def rank(offer: tuple[float, str, Partner]) -> tuple[float, bool, bool, int, float]:
            distance, name, partner = offer
            is_unlikely = partner.name != self._likely.get(name)
            is_reshaped = self._shapes[partner.name] != self._second_shapes[name]
            return distance, is_reshaped, is_unlikely, order[name], self._places[partner.name]

        return ((name, partner) for _, name, partner in sorted(offers, key=rank))

    def _by_structure(self) -> Iterator[tuple[str, Partner]]:
        for name, shape in self._second_shapes.items():
            if self._shapes.get(other := self._likely.get(name, "")) == shape:
                yield name, Partner(other)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


@lru_cache(1024)
def _transpositions(shape: Shape, wanted: Shape) -> list[Shape]:
    """None between equal shapes, or a wrong Transpose would pass for another layout."""
    if shape == wanted or sorted(shape) != sorted(wanted) or len(shape) > _MOST_AXES:
        return []
    every = permutations(range(len(shape)))
    fitting = (axes for axes in every if tuple(shape[axis] for axis in axes) == wanted)
    return list(islice(fitting, _MOST_LAYOUTS))


@lru_cache(1024)
def _sampled_places(size: int) -> Array:
    if size <= _SAMPLED:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).integers(0, size, _SAMPLED))


def _sample(values: Array) -> Array:
    return np.asarray(values.ravel()[_sampled_places(values.size)], np.float64)


def _distances(samples: Array, sample: Array) -> Array:
    """The root mean square difference from each row, over the larger standard deviation."""
    with np.errstate(all="ignore"):
        is_equal = (samples == sample).all(axis=1)
        want, got = without_specials(samples, sample)
        spread = np.maximum(want.std(axis=1), got.std(axis=1))
        distances = np.sqrt(np.square(want - got).mean(axis=1)) / spread
    return np.where(is_equal, 0.0, np.nan_to_num(distances, nan=math.inf))
