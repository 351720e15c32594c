"""Inputs for a region: sizes that fit what is known of it, and values that expose wrong rules."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.run.roles import Role
from graphwright.core.run.values import Drawer, Numbers
from graphwright.core.shapes.dims import Atom, Dim, terms_of
from graphwright.core.shapes.fact import Fact
from graphwright.passes.validation.regions import MAX_SETTING_SIZE, Region

Kind = Numbers | Literal["constants", "huge"]
KINDS: tuple[Kind, ...] = ("large", "small", "constants", "sparse", "positive", "huge", "ordinary")
"""The most telling first, since a large region gets only the first few."""

_DISTINCT = (2, 3, 5, 7, 4, 6)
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


class _MisfitError(Exception):
    """The sizes that were chosen contradict the facts."""


@dataclass(frozen=True)
class Layout:
    """A type and a shape for each input, and the elements that the facts dictate."""

    inputs: Mapping[str, Fact]

    @property
    def elements(self) -> int:
        return sum(fact.size or 0 for fact in self.inputs.values())

    def describe(self) -> str:
        return ", ".join(fact.describe() for fact in list(self.inputs.values())[:6])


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
        read = {name for node in nodes if node.op not in ("Shape", "Size") for name in node.inputs}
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
        shapes: list[tuple[Dim, ...]] = [_DISTINCT[:rank] for rank in (3, 2, 4, 1, 0, 5)]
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

    def layouts(self, facts: Mapping[str, Fact], *, roomy: bool) -> Iterator[Layout]:
        """`roomy` ones are for regions that reject short axes, as after a strided convolution."""
        seen = []
        for choose, by_name in _ROOMY if roomy else (*_TIGHT, *self._past_constants()):
            sizes = _Sizes(choose, by_name=by_name)
            try:
                for dim in self._region.sizes:
                    sizes.make_broadcast(dim)
                layout = Layout({name: sizes.concrete(fact) for name, fact in facts.items()})
            except _MisfitError:
                continue
            if layout not in seen:
                seen.append(layout)
                yield layout

    def _past_constants(self) -> Iterator["_Scheme"]:
        """Each of the first axes in turn is longer than any bound that the region names."""
        bounds = [abs(n) for n in self._constants if isinstance(n, int) and abs(n) < _LONGEST_AXIS]
        if (longest := max(bounds) + 1) > _DISTINCT[0]:
            for axis in range(3):
                yield (lambda index, axis=axis: longest if index == axis else 2), True  # type: ignore[misc]

    def feed(self, layout: Layout, kind: Kind) -> dict[str, Array]:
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


def _distinct(index: int) -> int:
    return _DISTINCT[index % len(_DISTINCT)]


_Scheme = tuple[Callable[[int], int], bool]
"""The size of the nth free axis, and whether axes of one name get one size."""
_TIGHT: tuple[_Scheme, ...] = (
    (_distinct, True),
    (_distinct, False),
    (lambda index: _distinct(3 - index), True),
    (lambda _: 4, True),
    (lambda _: 1, True),
    (lambda index: 3 if index % 2 else 1, False),
    (lambda index: 1 if index % 2 else 3, False),
)
_ROOMY: tuple[_Scheme, ...] = (
    (lambda index: 12 * _distinct(index) if index else 2, True),
    (lambda _: 24, True),
    (lambda index: 64 if index else 1, True),
    (lambda _: 64, True),
    (lambda index: 512 if index else 1, True),
    (lambda _: 512, True),
)


class _Sizes:
    """Gives each free axis a size when it is first met, and works out the others from those."""

    def __init__(self, choose: Callable[[int], int], *, by_name: bool) -> None:
        self._choose = choose
        self._by_name = by_name
        self._chosen: dict[str, int] = {}

    def concrete(self, fact: Fact) -> Fact:
        for dim in fact.shape or ():
            self.make_broadcast(dim)
        shape = tuple(map(self._value, fact.shape or ()))
        # Kernels disagree on empty tensors, and a rule may have proved that there are none.
        if any(size < 1 and size != dim for size, dim in zip(shape, fact.shape or (), strict=True)):
            raise _MisfitError
        values = fact.values and tuple(v if v is None else self._value(v) for v in fact.values)
        return Fact(fact.dtype, shape, values)

    def make_broadcast(self, dim: Dim) -> None:
        """A free axis takes the size of those that it meets, as a mask does that of past + new."""
        for atom in (atom for monomial, _ in terms_of(dim) for atom in monomial):
            if atom.kind != "broadcast":
                continue
            lone = [getattr(operand, "atom", None) for operand in atom.operands]
            free = [a for a in lone if a and not a.operands and self._label(a) not in self._chosen]
            settled = [o for o, a in zip(atom.operands, lone, strict=True) if a not in free]
            size = max(map(self._value, settled or atom.operands[:1]))
            for each in free if size > 1 else ():
                self._chosen.setdefault(self._label(each), size)

    def _label(self, atom: Atom) -> str:
        return atom.text if self._by_name and atom.kind == "input" else atom.key

    def _value(self, dim: Dim) -> int:
        terms = terms_of(dim)
        return sum(factor * math.prod(map(self._of_atom, atoms)) for atoms, factor in terms)

    def _of_atom(self, atom: Atom) -> int:
        if not atom.operands:
            return self._chosen.setdefault(self._label(atom), self._choose(len(self._chosen)))
        values = list(map(self._value, atom.operands))
        if atom.kind == "floor":
            return values[0] // values[1]
        if atom.kind == "min":
            return min(values)
        if len(set(values) - {1}) > 1 or min(values) < 1:
            raise _MisfitError
        return max(values)
