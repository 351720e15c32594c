"""Samples for calibrating and judging: which serve what, and generated ones for a demonstration."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.runtime.decoding.decoder import Decoder
from graphwright.runtime.decoding.sampling import sampled_text
from graphwright.runtime.inputs.feeds import FeedMaker, FeedPlan, Guess
from graphwright.runtime.inputs.sizes import Dims, Shapes, choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.inputs.trials import arrays_in
from graphwright.runtime.session import RunError, Session, TooSlowError

HELD_OUT_EVERY = 4
_GENERATED = 16
_MOST_GUESSES = 30


@dataclass(frozen=True)
class Split:
    """Which samples served what, by their place in the data."""

    searched: tuple[int, ...]
    """The search chooses by these. They also calibrate, unless there are `calibrating` ones."""
    held_out: tuple[int, ...]
    """These choose nothing, so they can judge whether the choice meets the target."""
    available: int
    is_generated: bool = False
    notes: tuple[str, ...] = ()
    """How the samples were prepared, and what was passed over."""
    calibrating: tuple[int, ...] = ()
    """Error feedback fits the weights to these, so the error on them would flatter a model."""
    is_sampled: bool = False
    """Whether they are text that a decoder wrote itself."""

    @classmethod
    def of(cls, places: Sequence[int], available: int, *, is_generated: bool = False) -> "Split":
        """Spread evenly, since data is often sorted by class or by length."""
        held_out = places[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY] or places[1:][-1:]
        searched = tuple(place for place in places if place not in held_out)
        return cls(searched, tuple(held_out), available, is_generated)

    def with_calibrating(self) -> "Split":
        """Three of every four searched samples are set aside to calibrate, if there are enough."""
        searched = self.searched[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY]
        calibrating = tuple(place for place in self.searched if place not in searched)
        return replace(self, searched=searched, calibrating=calibrating) if searched else self

    @property
    def kind(self) -> str:
        if self.is_sampled:
            return "self-written sample"
        return "generated sample" if self.is_generated else "sample"

    @property
    def used(self) -> int:
        return len(self.calibrating) + len(self.searched) + len(self.held_out)

    def describe(self) -> str:
        used = self.used
        count = f"{used:,} of {self.available:,}" if used < self.available else f"{used:,}"
        plural = "" if used == 1 else "s"
        apart = f"{len(self.calibrating)} to calibrate, " if self.calibrating else ""
        return f"{count} {self.kind}{plural}, {apart}{len(self.held_out) or 'none'} held out"


NO_SAMPLES = Split((), (), 0)


@dataclass(frozen=True, eq=False)
class Samples:
    feeds: Mapping[int, Feed]
    split: Split
    further: Mapping[int, Sequence[Feed]] = field(default_factory=dict)
    """For each sample of a merged decoder, inputs that are made of it and take the other branch."""

    @classmethod
    def of(
        cls,
        feeds: Mapping[int, Feed],
        available: int,
        *,
        is_generated: bool = False,
        is_sampled: bool = False,
        notes: tuple[str, ...] = (),
    ) -> "Samples":
        """A sample that repeats another is dropped: held out, it would be no new data."""
        first_places: dict[bytes, int] = {}
        for place, feed in feeds.items():
            first_places.setdefault(_digest(feed), place)
        distinct = {place: feeds[place] for place in first_places.values()}
        split = Split.of(list(distinct), available, is_generated=is_generated)
        return cls(distinct, replace(split, notes=notes, is_sampled=is_sampled))

    @property
    def searched(self) -> list[Feed]:
        return self._feeds_at(self.split.searched)

    @property
    def calibrating(self) -> list[Feed]:
        return self._feeds_at(self.split.calibrating or self.split.searched)

    def _feeds_at(self, places: Sequence[int]) -> list[Feed]:
        return [feed for at in places for feed in (self.feeds[at], *self.further.get(at, ()))]


def self_written_samples(
    model: Model, decoder: Decoder, dims: Dims, shapes: Shapes, limit: int
) -> Samples:
    try:
        text = sampled_text(model, decoder, limit, given_sizes(model, dims, shapes))
    except RunError as error:
        raise InputError(f"{model.name} writes no text ({error}); give --data") from error
    return Samples.of(text.feeds, text.available, notes=text.notes, is_sampled=True)


def generate_samples(model: Model, dims: Dims, shapes: Shapes, limit: int) -> Samples:
    """Random inputs of one shape. Masks are padded, so that mask constants come into play."""
    plan, count, failure = FeedPlan(mask="padded"), min(limit, _GENERATED), ""
    try:
        session = Session(model)
    except RunError as error:
        raise InputError(f"ONNX Runtime cannot load {model.name}: {error}") from error
    with session:
        for sizes in (choose_sizes(model, dims, shapes), given_sizes(model, dims, shapes)):
            maker = FeedMaker(model, sizes)
            for guess in islice(maker.guesses(), _MOST_GUESSES):
                try:
                    session.run(maker.make(plan, guess, 0).feed)
                except TooSlowError:
                    raise
                except RunError as error:
                    failure = failure or str(error)
                    continue
                feeds = {seed: maker.make(plan, guess, seed).feed for seed in range(count)}
                if maker.flags and any(node.op == "If" for node in model.nodes.values()):
                    feeds |= _with_other_flags(session, maker, guess, count)
                return Samples.of(feeds, count, is_generated=True)
    raise InputError(f"{model.name} runs on no inputs that we could make up ({failure}); give data")


def _with_other_flags(
    session: Session, maker: FeedMaker, guess: Guess, count: int
) -> dict[int, Feed]:
    """Every third sample takes the other branches, as a merged decoder's first step does."""
    plan = FeedPlan(mask="padded", flags=(False,), past=0)
    feeds = {seed: maker.make(plan, guess, seed).feed for seed in range(1, count, 3)}
    try:
        for feed in islice(feeds.values(), 1):
            session.run(feed)
    except RunError:
        return {}
    return feeds


def _digest(feed: Feed) -> bytes:
    digest = hashlib.sha256()
    for array in arrays_in([feed[name] for name in sorted(feed)]):
        digest.update(repr(array.shape).encode())
        digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return digest.digest()
