"""The measured load time, latency and peak memory of whole models, side by side."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from graphwright.core.model import Model
from graphwright.core.progress import report_progress
from graphwright.runtime.errors import RunError
from graphwright.runtime.inputs.sizes import Dims, Shapes, choose_sizes, given_sizes
from graphwright.runtime.inputs.supplied import Feed, Inputs, Trial
from graphwright.runtime.inputs.trials import find_runs, supplied_trials, taken_by
from graphwright.runtime.providers import CPU
from graphwright.runtime.session import Session

_LOADS = 3
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 200
_ROUND_SECONDS = 0.01
"""A quick model is run many times in each round, so that the pipe does not cool its caches."""
_MOST_RUNS_IN_ROUND = 50
_MOST_WAITING = 0.2
"""Of the time for which a model's threads were ready to run, the share that others may take."""
_WIDEST_SPREAD = 1.5
"""The upper quartile over the lower."""
_JITTER = 1e-4
"""Seconds by which runs differ on any machine."""
BUSY = "the machine was too busy for these times to be trusted; measure again when it is idle"


@dataclass(frozen=True)
class Spread:
    """The seconds of several runs: the median, the quartiles around it, and the tails."""

    median: float
    low: float
    high: float
    least: float
    p90: float
    p99: float
    count: int
    waiting: float = 0.0
    """The share of their time that the threads spent waiting for a core. Only Linux tells."""

    @classmethod
    def of(cls, seconds: Sequence[float], waiting: float = 0.0) -> Self:
        quantiles = np.quantile(seconds, [0.5, 0.25, 0.75, 0, 0.9, 0.99]).tolist()
        median, low, high, least, p90, p99 = quantiles
        return cls(median, low, high, least, p90, p99, len(seconds), waiting)

    @property
    def is_disturbed(self) -> bool:
        """Whether other work held the runs up."""
        return self.waiting > _MOST_WAITING or self.high > self.low * _WIDEST_SPREAD + _JITTER

    def to_json(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "waiting"}


@dataclass(frozen=True)
class Timing:
    """What was measured of one model."""

    load: Spread
    latency: Spread
    label: str
    """Of the inputs."""
    peak_bytes: int | None = None
    """Resident memory for loading and running it, without a GPU's. Only on Linux with glibc."""
    threads: int = 0
    """0 if ONNX Runtime chose their number."""

    def to_json(self) -> dict[str, object]:
        return {
            "load_seconds": self.load.to_json(),
            "latency_seconds": self.latency.to_json(),
            "peak_bytes": self.peak_bytes,
            "busy": self.latency.is_disturbed,
            "inputs": self.label,
        }


def app_threads() -> int:
    """The threads on which the app times models: half of the processors.

    The browser and the server keep working while a job runs. Had the model a thread on every
    processor, they would hold up its runs, however idle the machine was otherwise.
    """
    processors = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, processors // 2)


def time_models(
    models: Sequence[Model],
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    optimized: bool = True,
    threads: int = 0,
    seconds: float = 3.0,
    providers: Sequence[str] = (),
    memory: bool = False,
) -> list[Timing]:
    """The load time and latency of each model, on the same inputs.

    `providers` has one for each model; by default all run on the CPU. `memory` adds the peaks.
    """
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(Session(model, optimized=optimized, threads=threads, provider=on))
            for model, on in zip(models, providers or [CPU] * len(models), strict=True)
        ]
        trial = timing_trial(sessions[0], models[0], dims, shapes, inputs)
        feeds = [taken_by(model, trial.feed) for model in models]
        loads = []
        for done in range(_LOADS):
            report_progress("Timing the load", done, _LOADS)
            loads.append([session.reload() for session in sessions])
        contenders = list(zip(sessions, feeds, strict=True))
        latencies = time_in_turn(contenders, seconds)
        peaks = [session.peak_memory(feed) if memory else None for session, feed in contenders]
    return [
        Timing(Spread.of(load), latency, trial.label, peak, threads)
        for load, latency, peak in zip(zip(*loads, strict=True), latencies, peaks, strict=True)
    ]


def time_in_turn(
    contenders: Sequence[tuple[Session, Feed]], seconds: float, least_rounds: int = _LEAST_ROUNDS
) -> list[Spread]:
    """The latency of each. They take turns, so a busy machine slows them all alike."""
    deadline = time.monotonic() + seconds
    found = [session.time_runs(feed, 2)[1:] for session, feed in contenders]
    count = max(1, min(_MOST_RUNS_IN_ROUND, int(_ROUND_SECONDS / max(*max(found), 1e-9))))
    for done, index in turns(len(contenders), deadline, least_rounds, _MOST_ROUNDS):
        report_progress("Timing the runs", done * count)
        session, feed = contenders[index]
        found[index] += session.time_runs(feed, count)
    return [
        Spread.of(runs, session.waiting)
        for runs, (session, _) in zip(found, contenders, strict=True)
    ]


def turns(
    contenders: int, deadline: float, least_rounds: int, most_rounds: int
) -> Iterator[tuple[int, int]]:
    """A round's number and whose turn it is, until the deadline. Nobody always goes first."""
    for done in range(most_rounds):
        if done >= least_rounds and time.monotonic() > deadline:
            return
        for turn in range(contenders):
            yield done, (done + turn) % contenders


def timing_trial(
    session: Session, model: Model, dims: Dims, shapes: Shapes, inputs: Inputs
) -> Trial:
    """Inputs at the sizes that the analyses use, unless the model rejects those that we picked."""
    given = given_sizes(model, dims, shapes)
    supplied = supplied_trials(model, given, inputs)[:1]
    chosen = given if supplied else choose_sizes(model, dims, shapes)
    try:
        return find_runs(session, model, chosen, supplied, count=1).accepted[0].trial
    except RunError:
        if not chosen.picked:
            raise
    return find_runs(session, model, given, supplied, count=1).accepted[0].trial
