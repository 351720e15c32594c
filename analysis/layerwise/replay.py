"""Measures the error that a layer adds, by running it on the other model's values.

A layer is all the nodes that compute one paired tensor of the second model from the paired tensors
before it. Fed the first model's values at those, it inherits no error.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphwright.analysis.layerwise.clipping import unclipped_error
from graphwright.analysis.layerwise.pairing import Partner
from graphwright.analysis.layerwise.recording import Recording
from graphwright.analysis.layerwise.rounding import (
    LEAST_ALLOWED,
    MARGIN,
    NumberFormat,
    coarsest,
    format_of,
    weight_with_noise,
    with_noise,
)
from graphwright.analysis.layerwise.values import (
    as_real,
    as_stored,
    is_float,
    relative_error,
)
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.progress import report_progress
from graphwright.core.tensor import Tensor
from graphwright.runtime.session import RunError

Pairs = Mapping[str, Partner]
"""By the second model's tensors."""

_MOST_FAILED_RUNS = 32
_USUAL_CLIPPING = 0.01
"""Any calibrated range cuts off a few outliers."""


@dataclass(frozen=True)
class OwnError:
    error: float
    number_format: NumberFormat
    allowed: float
    """What rounding to that format explains."""
    clipped_share: float = 0.0
    """If clipping to a calibrated range explains the rest: the share of the values that it cuts."""

    @property
    def is_real(self) -> bool:
        return self.error > self.allowed and not 0 < self.clipped_share <= _USUAL_CLIPPING


class Replayer:
    def __init__(
        self,
        first: Recording,
        second: Recording,
        observe: Callable[[str, Array, Collection[str]], None],
    ) -> None:
        """`observe` is shown each tensor that a layer computes, and the tensors that it was fed."""
        self.first, self.second, self._observe = first, second, observe
        self._known: dict[object, OwnError] = {}
        self._totals: dict[tuple[str, Partner], float] = {}
        self._failed_runs = 0

    def wanted(self, partner: Partner) -> Array:
        return self.first.real(partner.name)

    def _like_first(self, name: str, partner: Partner, values: Array) -> Array:
        real = self.second.real(name, values)
        if real.shape != self.second.values[name].shape:
            return real
        return partner.to_first(real, self.first.values[partner.name].shape)

    def total_error(self, name: str, partner: Partner) -> float:
        """When each model runs by itself."""
        if (name, partner) not in self._totals:
            found = self._like_first(name, partner, self.second.values[name].numpy())
            self._totals[name, partner] = relative_error(self.wanted(partner), found)
        return self._totals[name, partner]

    def layer(self, name: str, pairs: Collection[str]) -> list[Node]:
        return self.second.region([name], pairs, data_only=True)

    def sources(self, name: str, pairs: Collection[str]) -> list[str]:
        """The paired tensors that its layer reads."""
        read = (n for node in self.layer(name, pairs) for n in self.second.data_inputs(node))
        return [source for source in dict.fromkeys(read) if source in pairs]

    def own_errors(self, names: Sequence[str], pairs: Pairs) -> dict[str, OwnError]:
        """A layer that does not run on the first model's values is left out."""
        keys = {
            name: tuple((n, pairs[n]) for n in (name, *self.sources(name, pairs))) for name in names
        }
        new = [name for name in names if keys[name] not in self._known]
        for name, own in self._measure(new, pairs):
            self._known[keys[name]] = own
        return {name: self._known[key] for name, key in keys.items() if key in self._known}

    def _measure(self, names: Sequence[str], pairs: Pairs) -> Iterator[tuple[str, OwnError]]:
        pending = list(self.second.stages(names, pairs))[::-1]
        done = 0
        while pending and self._failed_runs < _MOST_FAILED_RUNS:
            report_progress("Running each layer on the same values", done, len(names))
            batch = pending.pop()
            try:
                yield from self._measure_stage(batch, pairs).items()
                done += len(batch)
            except RunError:
                self._failed_runs += 1
                half = len(batch) // 2
                pending += [batch[half:], batch[:half]] if half else []

    def _measure_stage(self, names: Sequence[str], pairs: Pairs) -> dict[str, OwnError]:
        made = (name for node in self.second.region(names, pairs) for name in node.outputs)
        inner = [name for name in made if name in self.second.values and name not in pairs]
        values = self.second.run([*names, *inner], self._given(pairs, None))
        for name, value in values.items():
            self._observe(name, value, {pairs[n].name for n in self.sources(name, pairs)})
        found = {name: self._like_first(name, pairs[name], values[name]) for name in names}
        errors = {name: relative_error(self.wanted(pairs[name]), found[name]) for name in names}
        formats = self._formats(names, pairs)
        allowed = {name: LEAST_ALLOWED[formats[name]] for name in names}
        clipped = dict.fromkeys(names, 0.0)
        doubted = [name for name in names if allowed[name] < errors[name] < math.inf]
        for number_format in {formats[name] for name in doubted}:
            alike = [name for name in doubted if formats[name] == number_format]
            for name, value in self._with_noise(alike, pairs, number_format).items():
                moved = relative_error(found[name], self._like_first(name, pairs[name], value))
                if math.isfinite(moved):
                    allowed[name] = max(allowed[name], MARGIN * moved)
                if number_format == "quantized" and errors[name] > allowed[name]:
                    rest, share = self._unclipped(name, pairs, found[name])
                    clipped[name] = share if rest <= allowed[name] else 0.0
        return {n: OwnError(errors[n], formats[n], allowed[n], clipped[n]) for n in names}

    def _unclipped(self, name: str, pairs: Pairs, found: Array) -> tuple[float, float]:
        partners = {own: partner.name for own, partner in pairs.items()}
        layer = self.layer(name, pairs)
        return unclipped_error(self.first, self.second, layer, partners, (partners[name], found))

    def _with_noise(
        self, names: Sequence[str], pairs: Pairs, number_format: NumberFormat
    ) -> dict[str, Array]:
        def change(weight: Tensor) -> Tensor:
            return weight_with_noise(weight) if number_format.startswith("quantized") else weight

        feed = dict(self.second.feed)
        for name, value in self.second.feed.items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                feed[name] = with_noise(as_real(value), number_format).astype(value.dtype)
        given = self._given(pairs, number_format)
        return self.second.run(names, given, feed=feed, change_weight=change)

    def _given(self, pairs: Pairs, noise: NumberFormat | None) -> dict[str, Callable[[], Array]]:
        def value_for(name: str) -> Array:
            own, scale = self.second.values[name], self.second.scales.get(name)
            values = self.wanted(pairs[name])
            if values.size != own.size:
                return own.numpy()
            if noise and (is_float(own.dtype) or scale):
                values = with_noise(values, noise)
            return as_stored(pairs[name].to_second(values, own.shape), own.dtype, scale)

        return {name: partial(value_for, name) for name in pairs}

    def _formats(self, names: Sequence[str], pairs: Pairs) -> dict[str, NumberFormat]:
        """The coarsest that either model uses in each layer."""
        partners = {partner.name for partner in pairs.values()}

        def of_layer(name: str) -> Iterator[NumberFormat]:
            yield from (format_of(self.second, node) for node in self.layer(name, pairs))
            for node in self.first.region([pairs[name].name], partners, data_only=True):
                yield format_of(self.first, node)

        return {name: coarsest(of_layer(name)) for name in names}
