"""Finds inputs that a model accepts, and keeps what it answers."""

import math
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.inputs.edge_cases import EdgeCases, has_stretched_name, is_bulky
from graphwright.runtime.inputs.feeds import PLANS, FeedMaker, FeedPlan, Guess
from graphwright.runtime.inputs.roles import Kind
from graphwright.runtime.inputs.seeds import random_nodes
from graphwright.runtime.inputs.sizes import Dims, Shapes, Sizes, given_sizes, require_agreement
from graphwright.runtime.inputs.supplied import Feed, Inputs, Trial, read_inputs
from graphwright.runtime.inputs.switches import untried_settings
from graphwright.runtime.session import RunError, Session, TooSlowError

_MOST_REJECTIONS = 200
_BUDGET_SECONDS = 30.0
_BUDGET_BYTES = 1 << 30
"""Once the runs so far have taken this much, no further inputs are generated."""
_LEAST_PATIENCE = 2.0
_PATIENCE_FACTOR = 20
"""A Loop may never end on made-up values, so it gets this many times the slowest run so far."""
_MOST_STOPS = 3


@dataclass(frozen=True, eq=False)
class Run:
    trial: Trial
    outputs: Feed
    seconds: float = 0.0


@dataclass
class Runs:
    accepted: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left untried."""


def sample_trials(
    model: Model, *, dims: Dims = None, shapes: Shapes = None, inputs: Inputs = ()
) -> list[Run]:
    """The user's inputs, or else one generated set, each with the model's outputs."""
    given = given_sizes(model, dims, shapes)
    supplied = supplied_trials(model, given, inputs)
    with Session(model) as session:
        return find_runs(session, model, given, supplied, count=1).accepted


def supplied_trials(model: Model, given: Sizes, inputs: Inputs) -> list[Trial]:
    trials = read_inputs(model, inputs)
    for trial in trials:
        require_agreement(model, given, trial)
    return trials


def find_runs(
    session: Session,
    model: Model,
    given: Sizes,
    supplied: Sequence[Trial],
    count: int | None = None,
) -> Runs:
    """The `supplied` inputs, or else `count` ordinary sets, or else all, with the edge cases.

    Raises RunError if no generated inputs are accepted; InputError if real ones are not.
    """
    if not supplied:
        search = _Search(session, model, given)
        found = search.run(count)
        if search.was_interrupted and count != 1 and random_nodes(model):
            # A rejected feed may have drawn noise, which a second model would never draw.
            session.reload()
            found.accepted = [_timed_run(session, run.trial) for run in found.accepted]
        return found
    runs = Runs()
    for done, trial in enumerate(supplied):
        report_progress("Running the model", done, len(supplied))
        try:
            runs.accepted.append(_timed_run(session, trial))
        except TooSlowError:
            raise
        except RunError as error:
            raise InputError(f"{model.name} does not run on {trial.label}: {error}") from error
    return runs


def taken_by(model: Model, feed: Feed) -> Feed:
    return {port.name: feed[port.name] for port in model.graph.inputs if port.name in feed}


def may_not_end(model: Model) -> bool:
    return any(node.op == "Loop" for node in model.nodes.values())


def _timed_run(session: Session, trial: Trial, time_limit: float = math.inf) -> Run:
    started = time.monotonic()
    outputs = session.run(trial.feed, time_limit)
    return Run(trial, outputs, time.monotonic() - started)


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
        self._has_failed = False
        self.was_interrupted = False
        """Whether a rejected feed came before an accepted one."""
        self._working: tuple[FeedPlan, Guess] | None = None
        """What gave the first set that was accepted."""
        self._is_wary = may_not_end(model)
        self._stopped: list[Trial] = []
        self._bytes = 0
        self._deadline = time.monotonic() + _BUDGET_SECONDS
        self._was_cut_short = False

    def run(self, count: int | None) -> Runs:
        runs = self._runs
        self._try_plans(count)
        if self._stopped and not runs.accepted:
            # Nothing ends quickly, so the model may be honestly slow. It gets the whole limit.
            self._is_wary = False
            self._stopped.clear()
            self._deadline = time.monotonic() + _BUDGET_SECONDS
            self._try_plans(count)
        if not self._working:
            first = next(iter(self._rejected.values()))
            raise RunError(f"no generated inputs suit it, so give some with --inputs ({first})")
        if count is None:
            self._try_edge_cases(*self._working)
        if self._was_cut_short:
            runs.notes.append("the model is slow or large, so fewer inputs were tried")
        runs.notes.extend(f"the original was stopped on {trial.label}" for trial in self._stopped)
        if count != 1:
            runs.notes.extend(self._untried_flags())
        return runs

    def _try_plans(self, count: int | None) -> None:
        for done, plan in enumerate(PLANS):
            report_progress("Running the model", done, len(PLANS))
            if len(self._accepted) == count or self._is_spent():
                return
            guesses = self._maker.guesses()
            if self._working:
                _, working = self._working
                guesses = iter([Guess(), working, replace(working, flipped=not working.flipped)])
            self._try_guesses(self._lightened(plan), guesses, seed=done)

    def _lightened(self, plan: FeedPlan) -> FeedPlan:
        """After one batch of large images or recordings, a single one shows as much."""
        first = self._runs.accepted[0].trial.feed if self._runs.accepted else {}
        needs_rows = any(self._maker.kind(name) in (Kind.MASK, Kind.LENGTHS) for name in first)
        return replace(plan, batch=(1,)) if is_bulky(first) and not needs_rows else plan

    def _try_guesses(self, plan: FeedPlan, guesses: Iterable[Guess], seed: int) -> None:
        for attempt, planned in enumerate(guesses):
            # Counting up in positive steps is the likeliest way for a Loop to end.
            guess = replace(planned, numbers="positive") if self._stopped else planned
            identity = self._maker.identity(plan, guess)
            if identity in self._accepted:
                return
            if identity in self._rejected:
                continue
            # Every plan gets its plain attempt, however many others have failed.
            if attempt > 2 and (len(self._rejected) >= _MOST_REJECTIONS or self._is_spent()):
                return
            try:
                self._run(self._maker.make(plan, guess, seed), may_broadcast=bool(plan.alternating))
            except TooSlowError:
                if not self._runs.accepted and not self._is_wary:
                    raise
                return
            except (RunError, InputError) as error:
                self._rejected[identity] = str(error)
                continue
            self._accepted.add(identity)
            self._working = self._working or (plan, guess)
            return

    def _try_edge_cases(self, plan: FeedPlan, guess: Guess) -> None:
        report_progress("Running the model on edge cases")
        tried = [run.trial for run in self._runs.accepted]
        for trial in untried_settings(self._model, self._maker.flags, tried):
            self._offer(trial)
        if self._is_spent():
            return
        cases = EdgeCases(self._model, self._maker, plan, guess)
        cases.offer_values(self._offer)
        cases.offer_sizes(self._offer)

    def _offer(self, trial: Trial) -> bool:
        if self._is_spent():
            return False
        try:
            self._run(trial)
        except RunError:
            return False
        return True

    def _run(self, trial: Trial, *, may_broadcast: bool = False) -> None:
        slowest = max((run.seconds for run in self._runs.accepted), default=0.0)
        patience = max(_LEAST_PATIENCE, _PATIENCE_FACTOR * slowest) if self._is_wary else math.inf
        try:
            run = _timed_run(self._session, trial, patience)
        except RunError as error:
            self._has_failed = True
            if isinstance(error, TooSlowError):
                self._stopped.append(trial)
            raise
        if may_broadcast and has_stretched_name(self._model, {**trial.feed, **run.outputs}):
            run = replace(run, trial=replace(trial, edge="broadcast"))
        self.was_interrupted = self._has_failed
        self._runs.accepted.append(run)
        values = [*trial.feed.values(), *run.outputs.values()]
        self._bytes += sum(array.nbytes for array in arrays_in(values))

    def _is_spent(self) -> bool:
        is_over = time.monotonic() > self._deadline or self._bytes > _BUDGET_BYTES
        if is_over and (self._accepted or self._rejected):
            self._was_cut_short = True
            return True
        return len(self._stopped) >= (_MOST_STOPS if self._is_wary else 1)

    def _untried_flags(self) -> list[str]:
        notes = []
        for name in self._maker.flags:
            values = {bool(run.trial.feed[name].any()) for run in self._runs.accepted}
            if len(values) == 1:
                notes.append(f"the original ran only with {name}={str(values.pop()).lower()}")
        return notes
