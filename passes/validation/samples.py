"""Inputs for a region: sizes that fit what is known of it, and values that expose wrong rules."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.fact import Fact
from graphwright.passes.validation import sizing
from graphwright.passes.validation.regions import MAX_SETTING_SIZE, Region
from graphwright.passes.validation.sizing import RegionSizes
from graphwright.runtime.inputs.roles import Role
from graphwright.runtime.inputs.values import Drawer, Numbers

Kind = Numbers | Literal["constants", "huge"]
KINDS: tuple[Kind, ...] = ("large", "small", "constants", "sparse", "positive", "huge", "ordinary")
"""The most telling first, since a large region gets only the first few."""

_INTEGERS: Mapping[Kind, tuple[int, int]] = {
    "ordinary": (0, 1),  # Even the shortest table has these rows.
    "positive": (1, 3),
    "small": (-2, 2),
    "sparse": (0, 5),
    "large": (-20, 20),
    "huge": (-70_000, 70_000),
}
_SIZING = frozenset(
    {"ConstantOfShape", "Expand", "Loop", "OneHot", "Pad", "Range", "Resize", "Tile", "Upsample"}
)
"""A large value in one of their inputs may mean a large result, or a long wait."""
_LARGEST_SIZING_VALUE = 20
_LARGEST_VALUE = 1e6
_LONGEST_AXIS = 4096
_PERIOD = 65_537
"""Longer tensors repeat their values. It is prime, so no two rows are alike."""
_MAX_GUESSES = 24


class Sampler:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._random = np.random.default_rng(0)
        graphs = [graph for model in region.models for graph in model.graphs.values()]
        nodes = [node for graph in graphs for node in graph.nodes]
        self._tensors = [tensor for model in region.models for tensor in model.tensors()]
        self._is_sizing = any(node.op in _SIZING for node in nodes)
        numbers = [v for node in nodes for v in node.attributes.values() if isinstance(v, float)]
        for tensor in self._tensors:
            if tensor.dtype in dtypes.NATIVE and tensor.size <= MAX_SETTING_SIZE:
                numbers.extend(tensor.numpy().ravel().tolist())
        self._constants = sorted({0, *(n for n in numbers if abs(n) <= _LARGEST_VALUE)})
        read = {name for node in nodes if node.op not in SHAPE_READERS for name in node.inputs}
        read.update(port.name for side in (region.old, region.new) for port in side.graph.outputs)
        read.update(region.earlier_names.values())
        self.has_free_values = any(
            fact.values is None or None in fact.values
            for name, facts in region.inputs.items()
            for fact in facts
            if name in read
        )

    def calls(self) -> Iterator[dict[str, Fact]]:
        """The inputs' facts, once for each way in which the function around them is called."""
        inputs = self._region.inputs
        for index in range(max(map(len, inputs.values()), default=1)):
            yield {name: facts[index % len(facts)] for name, facts in inputs.items()}

    def guesses(self, facts: dict[str, Fact]) -> Iterator[list[dict[str, Fact]]]:
        """Completes unknown types and ranks, as after a custom operator: a list for each type."""
        known: list[Any] = [*facts.values(), *self._tensors]
        types = [each.dtype for each in known if each.dtype in dtypes.FLOATS]
        types += [dtypes.FLOAT, *(each.dtype for each in known if each.dtype), dtypes.INT64]
        shapes: list[tuple[Dim, ...]] = [sizing.DISTINCT[:rank] for rank in (3, 2, 4, 1, 0, 5)]
        for shape in (each.shape for each in known if each.shape):
            shapes += [shape, (2, 3, shape[0]), (2, shape[0]), (2, shape[-1])]
            for channels in shape[:2]:
                shapes += [(2, channels, 9, 8), (2, channels, 9)]
        if all(fact.shape is not None for fact in facts.values()):
            shapes = [()]
        is_typed = all(fact.dtype for fact in facts.values())
        for dtype in [dtypes.FLOAT] if is_typed else dict.fromkeys([*types, dtypes.BOOL]):
            yield [
                {name: _completed(fact, dtype, shape) for name, fact in facts.items()}
                for shape in list(dict.fromkeys(shapes))[:_MAX_GUESSES]
            ]

    def layouts(self, facts: Mapping[str, Fact]) -> Iterator[list[RegionSizes]]:
        """The usual sizes, and then further groups for a region that takes none so far."""
        bounds = [abs(n) for n in self._constants if isinstance(n, int) and abs(n) < _LONGEST_AXIS]
        usual = (*sizing.USUAL, *sizing.longer_than(max(bounds)))
        seen: list[RegionSizes] = []
        for schemes in (usual, sizing.tied(facts.values(), self._region.sizes), sizing.ROOMY):
            start = len(seen)
            for scheme in schemes:
                with suppress(sizing.SizingError):
                    layout = sizing.layout(facts, self._region.sizes, scheme)
                    if layout not in seen:
                        seen.append(layout)
            yield seen[start:]

    def feed(self, layout: RegionSizes, kind: Kind) -> dict[str, Array]:
        feed = {}
        for name, fact in layout.inputs.items():
            size = fact.size or 0
            if fact.ints is not None:
                values = np.array(fact.ints)
            else:
                values = self._values(fact.dtype, min(size, _PERIOD), kind)
                for index, value in enumerate(fact.values or ()):
                    values[index] = values[index] if value is None else value
            typed = values.astype(dtypes.numpy_type(fact.dtype))
            feed[name] = np.resize(typed, size).reshape(fact.static_shape or ())
        return feed

    def _values(self, dtype: int, count: int, kind: Kind) -> Array:
        if kind == "huge" and (self._is_sizing or dtype == dtypes.FLOAT16):
            kind = "large"
        is_integer = dtype in dtypes.INTEGERS
        if kind == "constants":
            if is_integer or dtype in dtypes.FLOATS:
                return self._random.choice(self._beside_constants(dtype), count)
            kind = "ordinary"
        if is_integer:
            low, high = _INTEGERS[kind]
            limits = np.iinfo(dtypes.numpy_type(dtype))
            return self._random.integers(max(low, limits.min), min(high, limits.max) + 1, count)
        if dtype == dtypes.BOOL:
            return self._random.random(count) < {"positive": 1, "small": 0}.get(kind, 0.5)
        numbers = "ordinary" if kind == "huge" else kind
        values = np.array(Drawer(self._random, {}, numbers).tensor(dtype, (count,), Role()))
        return values * 1000 if kind == "huge" and dtype in dtypes.FLOATS else values

    def _beside_constants(self, dtype: int) -> Array:
        kind = dtypes.numpy_type(dtype)
        limits = np.iinfo(kind) if dtype in dtypes.INTEGERS else np.finfo(kind)
        largest = _LARGEST_SIZING_VALUE if self._is_sizing else float(limits.max) / 2
        at = np.array([n for n in self._constants if abs(n) <= largest], np.float64)
        if dtype in dtypes.INTEGERS:
            return np.concatenate([at, at - 1, at + 1]).clip(min=limits.min).astype(kind)
        near = [at, at, -at, at * 0.99, at * 1.01, at + 0.5, at - 0.5, np.sqrt(np.abs(at))]
        return np.concatenate(near).astype(kind)


def _completed(fact: Fact, dtype: int, shape: tuple[Dim, ...]) -> Fact:
    return replace(
        fact, dtype=fact.dtype or dtype, shape=shape if fact.shape is None else fact.shape
    )
