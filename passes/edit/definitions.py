"""What an edit means, stated in NumPy and in runs of the model before it.

A definition shares no logic with the surgery: it never looks at the edited graph.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.model import Model
from graphwright.runtime.inputs.supplied import Feed, Trial
from graphwright.runtime.inputs.trials import sample_trials
from graphwright.runtime.session import Session

RunBefore = Callable[[Feed], Feed]
"""Runs the model as it was before the edit."""
Conversion = Callable[[Array], Array]


class Unedited(Protocol):
    """The model before the edit."""

    def run(self, feed: Feed) -> Feed: ...

    def samples(self, shapes: Mapping[str, Sequence[int]]) -> list[Trial]:
        """Further inputs that it accepts, of these shapes."""


@dataclass(frozen=True)
class Expectation:
    """Inputs for the edited model, and how to work out what it must answer."""

    trial: Trial
    outputs: Callable[[RunBefore], Feed]


@dataclass(frozen=True, kw_only=True)
class Definition:
    """By itself, it says that each output which both models have is the same."""

    why: str
    """What was done, as a sentence."""
    claim: str = "the outputs equal those before the edit"
    notes: tuple[str, ...] = ()
    precision: int | None = None
    """A narrow type whose rounding is all that can be asked of the outputs."""
    other_sizes: tuple[Mapping[str, int], ...] = ()
    """Sizes at which there is nothing to compare with, so that the model is only run."""

    def expectations(self, trials: Sequence[Trial], before: Unedited) -> Iterator[Expectation]:
        for trial in trials:
            feed = self.new_feed(trial.feed)
            yield Expectation(Trial(trial.label, feed), partial(self.outputs, feed))

    def new_feed(self, old: Feed) -> Feed:
        """Sensible inputs for the edited model, given some for the model before."""
        return old

    def outputs(self, feed: Feed, run: RunBefore) -> Feed:
        return run(feed)


@dataclass(frozen=True, kw_only=True)
class Renaming(Definition):
    old: str
    new: str

    def new_feed(self, old: Feed) -> Feed:
        return _with_key(old, self.old, self.new)

    def outputs(self, feed: Feed, run: RunBefore) -> Feed:
        return _with_key(run(_with_key(feed, self.new, self.old)), self.old, self.new)


def _with_key(values: Feed, old: str, new: str) -> Feed:
    return {new if name == old else name: value for name, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class Freezing(Definition):
    name: str
    value: Array
    tied: Mapping[str, Mapping[int, int]]
    """For each input, the sizes of the axes that share a name with one of the frozen input's."""

    def expectations(self, trials: Sequence[Trial], before: Unedited) -> Iterator[Expectation]:
        shapes = {
            name: [self.tied[name].get(axis, size) for axis, size in enumerate(np.shape(value))]
            for name, value in trials[0].feed.items()
        }
        return super().expectations(
            before.samples(shapes) if any(self.tied.values()) else trials, before
        )

    def outputs(self, feed: Feed, run: RunBefore) -> Feed:
        return run({**feed, self.name: self.value})


@dataclass(frozen=True, kw_only=True)
class Converting(Definition):
    """The model before the edit, with a function in front of inputs or behind outputs."""

    inputs: Mapping[str, Conversion] = field(default_factory=dict)
    inverses: Mapping[str, Conversion] = field(default_factory=dict)
    """They only make sample inputs, so they need not be exact."""
    results: Mapping[str, Conversion] = field(default_factory=dict)

    def new_feed(self, old: Feed) -> Feed:
        return _converted(old, self.inverses)

    def outputs(self, feed: Feed, run: RunBefore) -> Feed:
        return _converted(run(_converted(feed, self.inputs)), self.results)


def _converted(values: Feed, conversions: Mapping[str, Conversion]) -> Feed:
    with np.errstate(all="ignore"):
        return {
            n: np.asarray(conversions[n](v)) if n in conversions else v for n, v in values.items()
        }


@dataclass(frozen=True, kw_only=True)
class Joining(Definition):
    second: Model
    links: Mapping[str, str]
    """For each input of the second model that is fed, the first's output."""
    names: Mapping[str, str]
    """What the second's ports are called in the result."""

    def expectations(self, trials: Sequence[Trial], before: Unedited) -> Iterator[Expectation]:
        free = [port.name for port in self.second.required_inputs if port.name not in self.links]
        for trial in trials:
            feed = dict(trial.feed)
            if free:
                shapes = {
                    name: np.shape(before.run(trial.feed)[source])
                    for name, source in self.links.items()
                }
                own = sample_trials(self.second, shapes=shapes)[0].trial.feed
                feed.update({self.names[name]: own[name] for name in free})
            yield Expectation(Trial(trial.label, feed), partial(self.outputs, feed))

    def outputs(self, feed: Feed, run: RunBefore) -> Feed:
        first = run(feed)
        own = {name: feed[new] for name, new in self.names.items() if new in feed}
        with Session(self.second) as session:
            second = session.run(own | {name: first[source] for name, source in self.links.items()})
        return {**first, **{self.names[name]: value for name, value in second.items()}}


@dataclass(frozen=True, kw_only=True)
class AtOldSize(Definition):
    """At the size that an axis had, the outputs are the same."""

    inputs: Mapping[str, int]
    """The axis, in each input that has it."""
    size: int

    def expectations(self, trials: Sequence[Trial], before: Unedited) -> Iterator[Expectation]:
        return super().expectations(self._fitting(trials, before), before)

    def _fitting(self, trials: Sequence[Trial], before: Unedited) -> list[Trial]:
        """Different inputs, all of the same shapes."""
        shapes = {name: list(np.shape(value)) for name, value in trials[0].feed.items()}
        for name, axis in self.inputs.items():
            shapes[name][axis] = self.size
        own = [
            t
            for t in trials
            if all(list(np.shape(t.feed.get(n, ()))) == s for n, s in shapes.items())
        ]
        return own if len(own) > 2 else [*own, *before.samples(shapes)]


@dataclass(frozen=True, kw_only=True)
class Batching(AtOldSize):
    """A batch of N is N runs, each on copies of one row. Other inputs are shared by all rows."""

    results: Mapping[str, int | None]
    """The batch axis of each output that has one. None stands for a new axis in front."""
    counts: tuple[int, ...]

    def expectations(self, trials: Sequence[Trial], before: Unedited) -> Iterator[Expectation]:
        fitting = [trial.feed for trial in self._fitting(trials, before)]
        rows = [
            {**fitting[0], **{n: f[n].take([row] * self.size, a) for n, a in self.inputs.items()}}
            for f in fitting
            for row in range(min(self.size, 2))
        ]
        start = 0
        for count in self.counts:
            chosen = [rows[(start + index) % len(rows)] for index in range(count)]
            start += count - 1
            batch = {
                name: np.concatenate([row[name].take([0], axis) for row in chosen], axis)
                for name, axis in self.inputs.items()
            }
            trial = Trial(f"a batch of {count}", {**fitting[0], **batch})
            yield Expectation(trial, partial(self._stacked, chosen))
        if self.size > 1 and self.size in self.counts:
            yield Expectation(Trial("the old batch", fitting[0]), partial(self.outputs, fitting[0]))

    def _stacked(self, rows: Sequence[Feed], run: RunBefore) -> Feed:
        answers = [run(row) for row in rows]
        stacked = dict(answers[0])
        for name, axis in self.results.items():
            each = [answer[name] for answer in answers]
            if axis is None:
                stacked[name] = np.stack(each)
            else:
                firsts = [np.array_split(value, self.size, axis)[0] for value in each]
                stacked[name] = np.concatenate(firsts, axis)
        return stacked
