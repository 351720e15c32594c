"""Finds inputs that a model accepts, and keeps what it answers."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.core.run.feeds import PLANS, FeedMaker, Guess, Plan
from graphwright.core.run.inputs import Feed, Inputs, Trial, read_inputs
from graphwright.core.run.seeds import random_nodes
from graphwright.core.run.session import RunError, Session, TooSlowError
from graphwright.core.run.sizes import Dims, Shapes, Sizes, given_sizes, require_agreement
from graphwright.core.run.switches import untried_settings

_MOST_REJECTIONS = 100
_BUDGET_SECONDS = 30.0
_BUDGET_BYTES = 1 << 30
"""Once the runs so far have taken this much, no further inputs are generated."""


@dataclass(frozen=True, eq=False)
class Run:
    trial: Trial
    outputs: Feed


@dataclass
class Runs:
    accepted: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left untried."""


def sample_trials(
    model: Model, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = (), count: int = 1
) -> list[Run]:
    """The user's inputs, or else up to `count` generated ones, each with the model's outputs."""
    given = given_sizes(model, dims, shapes)
    supplied = supplied_trials(model, given, inputs)
    with Session(model) as session:
        return find_runs(session, model, given, supplied, count).accepted


def supplied_trials(model: Model, given: Sizes, inputs: Inputs) -> list[Trial]:
    trials = read_inputs(model, inputs)
    for trial in trials:
        fed = {n: value.shape for n, value in trial.feed.items() if isinstance(value, np.ndarray)}
        require_agreement(model, given, fed, trial.label)
    return trials


def find_runs(
    session: Session, model: Model, given: Sizes, supplied: Sequence[Trial], count: int = len(PLANS)
) -> Runs:
    """Raises RunError if no generated inputs are accepted; InputError if real ones are not."""
    if not supplied:
        search = _Search(session, model, given)
        found = search.run(count)
        if search.was_interrupted and count > 1 and random_nodes(model):
            # A rejected feed may have drawn noise, which a second model would never draw.
            session.reload()
            found.accepted = [Run(r.trial, session.run(r.trial.feed)) for r in found.accepted]
        return found
    runs = Runs()
    for done, trial in enumerate(supplied):
        report_progress("Running the model", done, len(supplied))
        try:
            runs.accepted.append(Run(trial, session.run(trial.feed)))
        except TooSlowError:
            raise
        except RunError as error:
            raise InputError(f"{model.name} does not run on {trial.label}: {error}") from error
    return runs


def arrays_in(value: Any) -> list[Any]:
    """The arrays of a tensor, or of a sequence or map, at any depth."""
    found, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending.extend(reversed(item))
        elif isinstance(item, dict):
            # A map's float32 values arrive as Python floats.
            values = np.array(list(item.values()))
            found.append(values.astype(np.float32) if values.dtype.kind == "f" else values)
        elif item is not None:
            found.append(np.asarray(item))
    return found


class _Search:
    def __init__(self, session: Session, model: Model, given: Sizes) -> None:
        self._session = session
        self._model = model
        self._maker = FeedMaker(model, given)
        self._runs = Runs()
        self._accepted: set[Hashable] = set()
        self._rejected: dict[Hashable, str] = {}
        self.was_interrupted = False
        """Whether a rejected feed came before an accepted one."""
        self._bytes = 0
        self._deadline = time.monotonic() + _BUDGET_SECONDS

    def run(self, count: int) -> Runs:
        runs, working = self._runs, None
        for done, plan in enumerate(PLANS):
            report_progress("Running the model", done, len(PLANS))
            if len(self._accepted) >= count:
                break
            if self._is_spent():
                runs.notes.append("the model is slow or large, so fewer inputs were tried")
                break
            guesses = self._maker.guesses()
            if working:
                flipped = replace(working, flipped=not working.flipped)
                guesses = iter([Guess(), working, flipped])
            try:
                # The last plan is the empty batch, which callers expect to find last.
                if plan is PLANS[-1] and runs.accepted:
                    self._try_switches()
                found = self._first_accepted(plan, guesses, seed=done)
            except TooSlowError as error:
                if not runs.accepted:
                    raise
                runs.notes.append(f"fewer inputs were tried, since on one of them {error}")
                break
            working = working or found
        if not runs.accepted:
            first = next(iter(self._rejected.values()))
            raise RunError(f"no generated inputs suit it, so give some with --inputs ({first})")
        if count > 1:
            runs.notes.extend(self._untried_flags())
        return runs

    def _is_spent(self) -> bool:
        is_tried = bool(self._accepted or self._rejected)
        return is_tried and (time.monotonic() > self._deadline or self._bytes > _BUDGET_BYTES)

    def _first_accepted(self, plan: Plan, guesses: Iterable[Guess], seed: int) -> Guess | None:
        for attempt, guess in enumerate(guesses):
            identity = self._maker.identity(plan, guess)
            if identity in self._accepted:
                return guess
            if identity in self._rejected:
                continue
            # Every plan gets its plain attempt, however many others have failed.
            if attempt > 2 and (len(self._rejected) >= _MOST_REJECTIONS or self._is_spent()):
                break
            try:
                trial = self._maker.make(plan, guess, seed)
                outputs = self._session.run(trial.feed)
            except TooSlowError:
                raise
            except (RunError, InputError) as error:
                self._rejected[identity] = str(error)
                continue
            self._accepted.add(identity)
            self._accept(trial, outputs)
            return guess
        return None

    def _try_switches(self) -> None:
        tried = [run.trial for run in self._runs.accepted]
        for trial in untried_settings(self._model, self._maker.flags, tried):
            if self._is_spent():
                return
            try:
                self._accept(trial, self._session.run(trial.feed))
            except TooSlowError:
                raise
            except RunError as error:
                self._rejected[trial.label] = str(error)

    def _accept(self, trial: Trial, outputs: Feed) -> None:
        self.was_interrupted = bool(self._rejected)
        self._runs.accepted.append(Run(trial, outputs))
        self._bytes += sum(a.nbytes for a in arrays_in([*trial.feed.values(), *outputs.values()]))

    def _untried_flags(self) -> list[str]:
        notes = []
        for name in self._maker.flags:
            values = {bool(run.trial.feed[name].any()) for run in self._runs.accepted}
            if len(values) == 1:
                notes.append(f"the original ran only with {name}={str(values.pop()).lower()}")
        return notes
