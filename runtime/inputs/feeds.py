"""Generates inputs that suit a model.

A `FeedPlan` says what a feed should exercise. A `Guess` says what the model may need that its file
does not tell. `runtime.inputs.trials` tries guesses until the model accepts one.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, combinations, cycle, islice, product
from typing import Any, Literal

import numpy as np

from graphwright.core import dtypes
from graphwright.core.errors import one_line
from graphwright.core.model import Model
from graphwright.core.shapes.dims import symbol
from graphwright.core.shapes.infer import infer_shapes
from graphwright.runtime.inputs.axes import Place, places_of, reshape_sizes, study_axes
from graphwright.runtime.inputs.roles import Kind, find_roles
from graphwright.runtime.inputs.sizes import Sizes, bound_shapes, describe_symbols, symbol_names
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.inputs.values import Drawer, Mask, Numbers, require_modest_size

_MOST_OVERRIDDEN_BYTES = 8 << 20
"""Some files list every weight as an input, and weights are to stay on disk."""
_MOST_SUMS = 24
_MOST_TRACED_SIZES = 8
_MOST_TRACES = 72


@dataclass(frozen=True)
class FeedPlan:
    batch: tuple[int, ...] = (2,)
    """The sizes of the batch axes, in turn; likewise `length` for the other free axes."""
    length: tuple[int, ...] = (7, 5, 4)
    past: int = 3
    strides: tuple[int, ...] = (2, 3)
    """The size of an axis that a window slides along, in multiples of its total stride."""
    ragged: bool = False
    """Whether such an axis is one longer, so that no stride divides it."""
    numbers: Numbers = "ordinary"
    mask: Mask = "full"
    flags: tuple[bool, ...] = (True,)
    overridden: frozenset[int] = frozenset()
    """The types of the inputs whose defaults are overridden."""
    alternating: tuple[int, ...] = ()
    """Sizes for batch and length axes alike, in turn, whatever relates them."""
    empty: frozenset[str] = frozenset()
    """The axes of size 0."""
    resized: tuple[tuple[Place, int], ...] = ()
    """Places that get another size than the other axes of their name."""


PLANS = (
    FeedPlan(),
    FeedPlan((1,), (11, 6), past=0, strides=(3, 2), numbers="small", flags=(False,)),
    FeedPlan((3,), (6, 9), 5, ragged=True, numbers="large", mask="padded", flags=(True, False)),
    FeedPlan((1,), (1,), past=4, strides=(1,), numbers="positive"),
    FeedPlan((2,), (5,), 0, (2,), numbers="sparse", mask="blank row", flags=(False, True)),
    FeedPlan(overridden=dtypes.FLOATS | {dtypes.BOOL}),
    FeedPlan(overridden=dtypes.NATIVE, flags=(False,)),
    # Axes that meet need not be equal: either may be 1, and be broadcast.
    FeedPlan(alternating=(1, 4), flags=(False, True)),
    FeedPlan(alternating=(4, 1), flags=(True, False)),
    FeedPlan((1,), (67, 33), past=0, strides=(3, 2), numbers="small", flags=(False,)),
    FeedPlan((1,), (1,), past=4, strides=(0,), ragged=True, numbers="positive"),
)


@dataclass(frozen=True)
class Guess:
    batch: int | None = None
    """One size for every batch axis; likewise `length` and `window` for the other kinds."""
    length: int | None = None
    window: int | None = None
    tied: bool = False
    """Whether all length axes are simply equal, and all windowed ones too."""
    total: tuple[str, str, str] | None = None
    """An axis that is the sum of a cache and of one more."""
    rank: int = 2
    """Of the inputs that declare none."""
    integer: int | None = None
    numbers: Literal["positive"] | None = None
    flipped: bool = False
    """Whether each flag has the opposite of the planned value."""
    traced: tuple[tuple[Place, int], ...] = ()
    """Sizes that the exporter wrote into the graph, though it declared the axes dynamic."""


def _unranked_shape(guess: Guess) -> tuple[int, ...]:
    """An image, or else long in its last axis alone: a large cube takes seconds to draw."""
    side = guess.window or guess.length or 8
    if guess.rank == 4:
        return (guess.batch or 2, 3, min(side, 224), min(side, 224))
    return (*(min(side, 8),) * (guess.rank - 1), side) if guess.rank else ()


class FeedMaker:
    def __init__(self, model: Model, given: Sizes) -> None:
        self._model = model
        self._given = given
        self._is_dynamic = any(name not in given.symbols for name in symbol_names(model))
        has_indices = any(port.dtype not in dtypes.FLOATS for port in model.required_inputs)
        facts = infer_shapes(model) if self._is_dynamic or has_indices else {}
        self._axes = study_axes(model, facts)
        self._roles = find_roles(model, facts)
        self.flags = [p.name for p in model.required_inputs if self.kind(p.name) == Kind.FLAG]
        self.free_axes = tuple(name for name in self._axes.names if name not in given.symbols)
        self.places = places_of(model, self.free_axes)
        """Where each free axis is, among the required inputs."""
        self._reshaped_to = reshape_sizes(model, facts)

    def guesses(self) -> Iterator[Guess]:
        """The plain one, then each that differs from it in one respect, then in two."""
        changes: list[dict[str, Any]] = [
            {"tied": True},
            *({"total": total} for total in islice(self._possible_sums(), _MOST_SUMS)),
            {"flipped": True},
            {"length": 8},
            {"batch": 1},
            {"integer": 1},
            {"window": 224},
            {"length": 1},
            {"numbers": "positive"},
            {"integer": 0},
            *({"rank": rank} for rank in (1, 4, 3, 0)),
            *({"length": size} for size in (3, 64, 512)),
            *({"window": size} for size in (48, 32, 512, 16000)),
            {"batch": 8},
        ]
        yield Guess()
        yield from (Guess(**change) for change in changes)
        for batch in (None, 1):
            yield from (Guess(batch=batch, traced=traced) for traced in self._possible_traces())
        for first, second in combinations(changes, 2):
            if first.keys() != second.keys():
                yield Guess(**first, **second)

    def identity(self, plan: FeedPlan, guess: Guess) -> Hashable:
        """Equal for feeds that would exercise this model in the same way."""
        shapes = self.shapes(plan, guess)
        ports = [p for p in self._model.required_inputs if self.kind(p.name) != Kind.FLAG]
        has_integers = any(port.dtype in dtypes.INTEGERS for port in ports)
        return (
            tuple(shapes.values()),
            tuple(self._flags(plan, guess).values()),
            tuple(self._overridden(plan)),
            (guess.numbers or plan.numbers) if ports else None,
            guess.integer if has_integers else None,
        )

    def make(self, plan: FeedPlan, guess: Guess, seed: int) -> Trial:
        symbols = self._symbols(plan, guess)
        shapes, flags = self.shapes(plan, guess), self._flags(plan, guess)
        ports = self._model.required_inputs
        tensors = [port for port in ports if port.name in shapes]
        # An empty axis does not excuse the others, whose product NumPy must still hold.
        counts = {name: math.prod(filter(None, shape)) for name, shape in shapes.items()}
        require_modest_size(sum(dtypes.byte_count(p.dtype, counts[p.name]) for p in tensors))
        drawer = Drawer(
            np.random.default_rng(seed),
            symbols,
            guess.numbers or plan.numbers,
            plan.mask,
            self._sequence_length(symbols, shapes),
            max((symbols[name] for name in self._axes.cache), default=0),
            guess.integer,
        )
        feed = {}
        for port in ports:
            name = port.name
            if name in flags:
                feed[name] = np.full(shapes[name], flags[name], dtypes.numpy_type(port.dtype))
            elif name in shapes:
                feed[name] = drawer.tensor(port.dtype, shapes[name], self._roles[name])
            else:
                feed[name] = drawer.container(port.to_proto().type)
        for name in self._overridden(plan):
            feed[name] = drawer.override(self._model.graph.initializers[name])
        return Trial(self._label(plan, guess, drawer, flags), feed)

    def shapes(self, plan: FeedPlan, guess: Guess) -> dict[str, tuple[int, ...]]:
        """Of the required inputs that are tensors."""
        known = {**bound_shapes(self._model, self._symbols(plan, guess)), **self._given.shapes}
        for (name, axis), size in (*guess.traced, *plan.resized):
            known[name] = (*known[name][:axis], size, *known[name][axis + 1 :])
        unranked = _unranked_shape(guess)
        return {
            port.name: known.get(port.name, () if port.name in self.flags else unranked)
            for port in self._model.required_inputs
            if port.dtype in dtypes.KNOWN
        }

    def kind(self, name: str) -> Kind:
        return self._roles[name].kind

    def is_index(self, name: str) -> bool:
        return bool(self._roles[name].tables)

    def longer(self, axis: str, size: int) -> int:
        """Another size that is as likely to suit the axis."""
        return size + self._axes.units.get(axis, 1 if axis in self._axes.batch else 2)

    def _possible_sums(self) -> Iterator[tuple[str, str, str]]:
        axes = self._axes
        free = [n for n in axes.names if n not in axes.batch and n not in self._given.symbols]
        for total in free:
            for first, second in combinations((name for name in free if name != total), 2):
                yield total, first, second

    def _possible_traces(self) -> Iterator[tuple[tuple[Place, int], ...]]:
        """Each length at a size that some Reshape names; equal ones first."""
        places = [
            place
            for name, each in self.places.items()
            if name not in self._axes.batch
            for place in each
        ]
        sizes = self._reshaped_to[:_MOST_TRACED_SIZES] if places else []
        equal = ((size,) * len(places) for size in sizes)
        for chosen in islice(chain(equal, product(sizes, repeat=len(places))), _MOST_TRACES):
            yield tuple(zip(places, chosen, strict=True))

    def _symbols(self, plan: FeedPlan, guess: Guess) -> dict[str, int]:
        axes = self._axes
        if guess.total:
            total, first, second = guess.total
            cache = axes.cache.intersection([first, second]) or frozenset([second])
            axes = replace(axes, cache=cache, relations={total: symbol(first) + symbol(second)})
        choices = (plan.batch, plan.length, plan.strides)
        batches, lengths, strides = (cycle(each[:1] if guess.tied else each) for each in choices)
        if plan.alternating and len(axes.names) > 1:
            batches = lengths = cycle(plan.alternating)
            axes = replace(axes, relations={})
        elif guess.tied and not guess.total:
            fixed = {name: dim for name, dim in axes.relations.items() if isinstance(dim, int)}
            axes = replace(axes, relations=fixed, cache=frozenset())
        sizes = {}
        for name in axes.names:
            if name in plan.empty:
                sizes[name] = 0
            elif name in axes.cache:
                sizes[name] = plan.past
            elif name in axes.batch:
                sizes[name] = guess.batch or next(batches)
            elif name in axes.units:
                extra = 1 if plan.ragged else 0
                sizes[name] = guess.window or axes.units[name] * next(strides) + extra
            else:
                sizes[name] = guess.length or next(lengths)
        return axes.completed(sizes, self._given.symbols)

    def _flags(self, plan: FeedPlan, guess: Guess) -> dict[str, bool]:
        return {
            name: plan.flags[index % len(plan.flags)] != guess.flipped
            for index, name in enumerate(self.flags)
        }

    def _overridden(self, plan: FeedPlan) -> list[str]:
        defaults = self._model.graph.initializers
        names = [port.name for port in self._model.graph.inputs if port.name in defaults]
        chosen, total = [], 0
        for name in sorted(names, key=lambda name: defaults[name].nbytes):
            total += defaults[name].nbytes
            if defaults[name].dtype in plan.overridden and total <= _MOST_OVERRIDDEN_BYTES:
                chosen.append(name)
        return chosen

    def _sequence_length(
        self, symbols: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]]
    ) -> int:
        """A full length: the first dynamic axis that the lengths do not have, or else axis 1."""
        axes, ports = self._axes, self._model.required_inputs
        lengths = [port for port in ports if self.kind(port.name) == Kind.LENGTHS]
        taken = axes.cache.union(str(dim) for port in lengths for dim in port.shape or ())
        # A batch axis comes last: it is the time axis only of a recurrent layer.
        for name in sorted(axes.names, key=lambda name: name in axes.batch):
            if name not in taken:
                return symbols[name]
        return next((shape[1] for shape in shapes.values() if len(shape) > 1), 1)

    def _label(
        self, plan: FeedPlan, guess: Guess, drawer: Drawer, flags: Mapping[str, bool]
    ) -> str:
        parts = [one_line(describe_symbols(drawer.symbols), 120)] if drawer.symbols else []
        if apart := dict((*guess.traced, *plan.resized)):
            resized = (f"{name}[{axis}]={size}" for (name, axis), size in apart.items())
            parts.append(f"but {one_line(', '.join(resized), 120)}")
        parts += [f"{name}={str(value).lower()}" for name, value in flags.items()]
        ports = self._model.required_inputs
        if any(p.dtype in dtypes.FLOATS and self.kind(p.name) == Kind.DATA for p in ports):
            parts.append(f"{drawer.numbers} values")
        if any(self.kind(port.name) == Kind.MASK for port in ports):
            parts.append("one row masked out" if plan.mask == "blank row" else f"{plan.mask} mask")
        if self._overridden(plan):
            parts.append("defaults overridden")
        return ", ".join(parts) or "generated values"
