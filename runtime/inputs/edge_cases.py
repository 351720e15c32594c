"""Edge cases: sets of inputs that chance would never draw, and on which rewrites go wrong.

Each is a variation of one set that the model has accepted. Nothing runs here: every set is handed
to `offer`, which answers whether the model took it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations, islice

import numpy as np

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.errors import InputError
from graphwright.core.model import Model, Port
from graphwright.runtime.inputs.axes import Place
from graphwright.runtime.inputs.feeds import FeedMaker, FeedPlan, Guess
from graphwright.runtime.inputs.landmarks import Landmark, Landmarks
from graphwright.runtime.inputs.roles import Kind
from graphwright.runtime.inputs.sizes import symbol_names
from graphwright.runtime.inputs.supplied import Edge, Feed, Trial

Offer = Callable[[Trial], bool]

_WANTED_ELEMENTS = 1024
"""Regrouped arithmetic moves only a few of the values on a step across it."""
_MOST_ELEMENTS = 1 << 17
_MOST_ROUNDS = 32
_BYTE_VALUES = 256
_SEED = 100
_SMALL_BYTES = 4 << 20
_SMALL_NODES = 500


def is_cheap(model: Model, feed: Feed) -> bool:
    """Whether runs cost so little that many are affordable. A clock would vary from run to run."""
    is_small = model.stored_bytes <= _SMALL_BYTES and model.node_count <= _SMALL_NODES
    return is_small and not is_bulky(feed)


def is_bulky(feed: Feed) -> bool:
    return sum(v.size for v in feed.values() if isinstance(v, np.ndarray)) > _MOST_ELEMENTS


def has_stretched_name(model: Model, values: Feed) -> bool:
    """Whether an input's axis is 1 where an output's axis of the same name is not.

    A decoder's file says that its mask is as long as its new cache by giving both one name.
    """

    def named_sizes(ports: Iterable[Port]) -> Iterator[tuple[str, int]]:
        for port in ports:
            if isinstance(value := values.get(port.name), np.ndarray):
                pairs = zip(port.shape or (), value.shape, strict=False)
                yield from ((dim, size) for dim, size in pairs if isinstance(dim, str))

    ones = {name for name, size in named_sizes(model.graph.inputs) if size == 1}
    ones.intersection_update(symbol_names(model))
    return any(name in ones and size != 1 for name, size in named_sizes(model.graph.outputs))


class EdgeCases:
    def __init__(self, model: Model, maker: FeedMaker, plan: FeedPlan, guess: Guess) -> None:
        """The model is known to accept `plan` under `guess`."""
        self._model = model
        self._maker = maker
        self._plan = plan
        self._guess = guess
        self._base = maker.make(plan, guess, _SEED)
        self._is_cheap = is_cheap(model, self._base.feed)
        self._landmarks = Landmarks(model)
        self._random = np.random.default_rng(_SEED)
        self._data = [
            port.name
            for port in model.required_inputs
            if port.dtype in dtypes.FLOATS | dtypes.INTEGERS and maker.kind(port.name) == Kind.DATA
        ]

    def offer_values(self, offer: Offer) -> None:
        """At and beside the graph's own constants, every byte, and NaN."""
        self._offer_steps(offer)
        for trial in chain(self._around_centres(), self._with_nan()):
            offer(trial)

    def offer_sizes(self, offer: Offer) -> None:
        """Axes of one name apart, and empty axes. Those that a result may refuse come last."""
        repeated = [(name, each) for name, each in self._maker.places.items() if len(each) > 1]
        shared = repeated[: 8 if self._is_cheap else 3]
        for name, places in shared:
            longer = self._maker.longer(name, self._size_at(places[0]))
            self._offer_some(offer, self._resized(places, longer))
        self._offer_some(offer, self._emptied(), most=24 if self._is_cheap else 4)
        for _, places in shared:
            self._offer_some(offer, self._resized(places, 1))

    def _offer_some(self, offer: Offer, plans: Iterable[FeedPlan], most: int | None = None) -> None:
        """A rejected set is cheaper than an accepted one, which every model has to run."""
        wanted = most or (14 if self._is_cheap else 2)
        for plan in islice(plans, wanted + 4):
            with suppress(InputError):
                trial = self._maker.make(plan, self._guess, _SEED)
                if offer(replace(trial, edge=self._edge_of(plan))):
                    wanted -= 1
            if not wanted:
                return

    def _edge_of(self, plan: FeedPlan) -> Edge:
        if plan.empty:
            return "empty"
        sizes = {size for _, size in plan.resized}
        sizes.update(self._size_at(place) for place, _ in plan.resized)
        return "broadcast" if 1 in sizes else "apart"

    def _size_at(self, place: Place) -> int:
        name, axis = place
        return int(self._base.feed[name].shape[axis])

    def _resized(self, places: Sequence[Place], size: int) -> Iterator[FeedPlan]:
        if size != self._size_at(places[0]):
            for group in _groups(places):
                yield replace(self._plan, resized=tuple((place, size) for place in group))

    def _emptied(self) -> Iterator[FeedPlan]:
        """All the axes of a name at once, since the runtime's Concat checks no empty part."""
        names = self._maker.free_axes
        seen = {self._maker.identity(self._plan, self._guess)}
        for group in chain(combinations(names, 1), [names], combinations(names[:8], 2)):
            plan = replace(self._plan, empty=frozenset(group))
            if (identity := self._maker.identity(plan, self._guess)) not in seen:
                seen.add(identity)
                yield plan

    def _of(self, feed: Feed, name: str) -> list[Landmark]:
        return self._landmarks.of(name, feed[name].shape) if feed[name].size else []

    def _offer_steps(self, offer: Offer) -> None:
        feed = self._base.feed
        steps = {n: [m for m in self._of(feed, n) if m.feature != "centre"] for n in self._data}
        bytes_ = [n for n in self._data if feed[n].itemsize == 1 and not self._maker.is_index(n)]
        names = [name for name in self._data if steps[name] or name in bytes_]
        if not names:
            return
        for base in filter(None, (self._roomy(names), self._base)):
            size = max(1, min(base.feed[name].size for name in names))
            rounds = min(math.ceil(_WANTED_ELEMENTS / size), _MOST_ROUNDS)
            if any(landmark.partners for each in steps.values() for landmark in each):
                rounds = max(rounds, 3)
            if bytes_:
                rounds = max(rounds, math.ceil(_BYTE_VALUES / size))
            accepted = []
            for number in range(rounds if self._is_cheap else 1):
                changed = {
                    name: _every_byte(base.feed[name], number)
                    if name in bytes_
                    else self._on_steps(base.feed[name], steps[name])
                    for name in names
                }
                changed |= _partners_filled(base.feed, steps, number)
                what = "every byte" if names == bytes_ else "values on the graph's thresholds"
                accepted.append(offer(_varied(base, what, changed)))
            if any(accepted):
                return

    def _roomy(self, names: Sequence[str]) -> Trial | None:
        """The same set with longer axes, so that one run tries many values."""
        if not self._is_cheap or min(self._base.feed[n].size for n in names) >= _WANTED_ELEMENTS:
            return None
        plan = None
        for size in (4, 8, 16, 32, 128, 1024):
            larger = replace(self._plan, batch=(size,), length=(size,), strides=(4,))
            shapes = self._maker.shapes(larger, self._guess)
            if sum(map(math.prod, shapes.values())) > _MOST_ELEMENTS:
                break
            plan = larger
            if min(math.prod(shapes[name]) for name in names) >= _WANTED_ELEMENTS:
                break
        return self._maker.make(plan, self._guess, _SEED) if plan else None

    def _on_steps(self, values: Array, landmarks: Sequence[Landmark]) -> Array:
        """Most elements lie on a landmark or next to one. The rest keep the outputs' scale."""
        random, shape = self._random, values.shape
        chosen = random.integers(0, len(landmarks), shape)
        targets = np.zeros(shape)
        for number, landmark in enumerate(landmarks):
            targets = np.where(chosen == number, landmark.draw(random, shape), targets)
        moves = random.choice([-2, -1, 0, 0, 0, 1, 2], shape)
        with np.errstate(all="ignore"):
            if values.dtype.kind == "f":
                last_bits = np.spacing(np.abs(targets).astype(values.dtype))
                zeros = np.where(moves < 0, -0.0, 0.0)
                targets = np.where(targets == 0, zeros, targets + moves * last_bits)
            else:
                targets = np.rint(targets) + np.sign(moves)
        return _blended(values, targets, random.random(shape) < 0.7)

    def _around_centres(self) -> Iterator[Trial]:
        """Inputs as a model that subtracts a mean expects them: near it, and of its spread."""
        feed = self._base.feed
        centres = {
            name: sorted(
                (landmark for landmark in self._of(feed, name) if landmark.feature == "centre"),
                key=lambda landmark: -landmark.offset(feed[name].shape),
            )
            for name in self._data
        }
        count = max(map(len, centres.values()), default=0)
        for number in range(min(count, 4) * 2 if self._is_cheap else min(count, 1)):
            chosen = {name: [each[number % len(each)]] for name, each in centres.items() if each}
            changed = {
                name: _blended(feed[name], centre.draw(self._random, feed[name].shape), True)
                for name, (centre,) in chosen.items()
            }
            changed |= _partners_filled(feed, chosen, number)
            yield _varied(self._base, "values around the graph's means", changed)

    def _with_nan(self) -> Iterator[Trial]:
        """One NaN in the last place of an input, which a mask hides if it hides anything."""
        feed = self._base.feed
        floats = [name for name in self._data if feed[name].dtype.kind == "f" and feed[name].size]
        # Either value of a mask may be the one that hides.
        hiding, opposite = self._masks_ending_in(False), self._masks_ending_in(True)
        can_hide = bool(hiding) or any(node.op == "Where" for node in self._model.nodes.values())
        if not can_hide and not self._is_cheap:
            return
        for name in floats[: 8 if self._is_cheap else 2]:
            spoilt = feed[name].copy()
            spoilt[(-1,) * spoilt.ndim] = np.nan
            for masks in (hiding, opposite) if hiding and self._is_cheap else (hiding,):
                yield _varied(self._base, f"a NaN in {name}", {**masks, name: spoilt})

    def _masks_ending_in(self, last: bool) -> dict[str, Array]:
        """Also the inputs that a mask is made from: lengths, and integers that meet a threshold."""
        feed, masks = self._base.feed, {}
        for name, value in feed.items():
            if not isinstance(value, np.ndarray) or name in self._maker.flags:
                continue
            pattern = np.full(value.shape, not last)
            np.atleast_1d(pattern)[..., -1:] = last
            if value.dtype == bool or self._maker.kind(name) == Kind.MASK:
                masks[name] = pattern.astype(value.dtype)
            elif self._maker.kind(name) == Kind.LENGTHS:
                shorter = np.where(pattern == last, np.maximum(value - 1, 1), value)
                masks[name] = np.asarray(shorter, value.dtype)
            elif value.dtype.kind in "iu":
                thresholds = [m for m in self._of(feed, name) if m.feature == "threshold"]
                for threshold in thresholds[:1]:
                    on_it = np.rint(threshold.draw(self._random, value.shape))
                    masks[name] = _blended(value, np.where(pattern, on_it + 1, on_it), True)
        return masks


def _partners_filled(
    feed: Feed, landmarks: Mapping[str, Sequence[Landmark]], number: int
) -> dict[str, Array]:
    """Inputs that meet each other take turns, by round: one varies, and the rest make way."""
    leaders = [name for name, each in landmarks.items() if any(m.partners for m in each)]
    if not leaders or number % (len(leaders) + 1) == len(leaders):
        return {}
    leading = landmarks[leaders[number % (len(leaders) + 1)]]
    partners = (partner for landmark in leading for partner in landmark.partners)
    return {name: np.full_like(feed[name], value) for name, value in partners}


def _groups(places: Sequence[Place]) -> Iterator[Sequence[Place]]:
    """Some of the places, but not all. An input's mask tends to be listed next to it."""
    count = len(places)
    ends = (part for cut in range(1, count) for part in (places[cut:], places[:cut]))
    small = (
        group for size in (1, 2, 3) if size < count for group in combinations(places[:8], size)
    )
    half = [places[count // 2 :]]
    return iter(dict.fromkeys(map(tuple, chain(half, islice(ends, 8), small))))


def _varied(base: Trial, what: str, changed: Mapping[str, Array]) -> Trial:
    return Trial(f"{base.label}, with {what}", {**base.feed, **changed}, "values")


def _blended(values: Array, targets: Array, where: Array | bool) -> Array:
    """The targets, where they are wanted and the input's type can hold them."""
    limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
    fits = (targets > float(limits.min) - 1) & (targets < float(limits.max))
    return np.asarray(np.where(fits & where, targets, values), values.dtype)


def _every_byte(values: Array, number: int) -> Array:
    """Counts on from where the last round stopped."""
    counted = np.arange(number * values.size, (number + 1) * values.size)
    # Each pass starts one later, so that every value also meets every channel.
    shifted = counted + counted // _BYTE_VALUES
    return shifted.astype(values.dtype).reshape(values.shape)
