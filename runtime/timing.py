"""Measured times: of whole models side by side, and of each node of one."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.runtime.errors import RunError
from graphwright.runtime.host import read_runtime_json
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
_MOST_EVENTS = 200_000
"""The profiler stops recording at a million, and each event is a kilobyte of JSON."""
_EVENT = re.compile(r"node#(\d+)#\w*_kernel_time$")
_RUN_EVENT = "model_run"


@dataclass(frozen=True)
class Spread:
    """Seconds: the median, and the quartiles on either side of it."""

    median: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> Self:
        median, low, high = np.quantile(seconds, [0.5, 0.25, 0.75]).tolist()
        return cls(median, low, high, len(seconds))

    def to_json(self) -> dict[str, object]:
        return {"median": self.median, "low": self.low, "high": self.high, "count": self.count}


@dataclass(frozen=True)
class Timing:
    load: Spread
    latency: Spread
    label: str
    """Of the inputs."""

    def to_json(self) -> dict[str, object]:
        return {
            "load_seconds": self.load.to_json(),
            "latency_seconds": self.latency.to_json(),
            "inputs": self.label,
        }


@dataclass(frozen=True)
class NodeTimes:
    """Median seconds in one run, with graph optimizations off so that every node runs as it is."""

    seconds: Mapping[NodeId, float]
    """A node with bodies, or a call, includes what runs inside. One that did not run is absent."""
    total: float
    """Of a whole run, with the profiler's own cost."""
    unattributed: float
    """The part of the total that lies in no node of the main graph."""
    label: str
    """Of the inputs."""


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
) -> list[Timing]:
    """The load time and latency of each model, on the same inputs."""
    with ExitStack() as stack:
        sessions = [
            stack.enter_context(Session(model, optimized=optimized, threads=threads, provider=on))
            for model, on in zip(models, providers or [CPU] * len(models), strict=True)
        ]
        trial = _timing_trial(sessions[0], models[0], dims, shapes, inputs)
        feeds = [taken_by(model, trial.feed) for model in models]
        loads = []
        for done in range(_LOADS):
            report_progress("Timing the load", done, _LOADS)
            loads.append([session.reload() for session in sessions])
        latencies = time_in_turn(list(zip(sessions, feeds, strict=True)), seconds)
    return [
        Timing(Spread.of(load), Spread.of(latency), trial.label)
        for load, latency in zip(zip(*loads, strict=True), latencies, strict=True)
    ]


def time_in_turn(
    contenders: Sequence[tuple[Session, Feed]], seconds: float, least_rounds: int = _LEAST_ROUNDS
) -> list[list[float]]:
    """The seconds of each one's runs. They take turns, so a busy machine slows them all alike."""
    deadline = time.monotonic() + seconds
    found = [session.time_runs(feed, 2)[1:] for session, feed in contenders]
    count = max(1, min(_MOST_RUNS_IN_ROUND, int(_ROUND_SECONDS / max(*max(found), 1e-9))))
    for done in range(_MOST_ROUNDS):
        if done >= least_rounds and time.monotonic() > deadline:
            break
        report_progress("Timing the runs", done * count)
        for turn in range(len(contenders)):
            index = (done + turn) % len(contenders)  # Nobody always goes first.
            session, feed = contenders[index]
            found[index] += session.time_runs(feed, count)
    return found


def _timing_trial(
    session: Session, model: Model, dims: Dims, shapes: Shapes, inputs: Inputs
) -> Trial:
    """At the sizes that the analyses use, unless the model rejects those that we picked."""
    given = given_sizes(model, dims, shapes)
    supplied = supplied_trials(model, given, inputs)[:1]
    chosen = given if supplied else choose_sizes(model, dims, shapes)
    try:
        return find_runs(session, model, chosen, supplied, count=1).accepted[0].trial
    except RunError:
        if not chosen.picked:
            raise
    return find_runs(session, model, given, supplied, count=1).accepted[0].trial


def profile_nodes(
    model: Model,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    runs: int = 10,
    threads: int = 0,
) -> NodeTimes:
    """Times from ONNX Runtime's profiler, on a copy in which each node is named by its id."""
    if runs < 1:
        raise InputError(f"the number of runs must be at least 1, and not {runs}")
    runs = max(1, min(runs, _MOST_EVENTS // max(1, len(model.nodes))))
    with Session(_named_by_id(model), threads=threads, profiled=True) as session:
        trial = _timing_trial(session, model, dims, shapes, inputs)
        session.reload()  # The profile is not to include the search for inputs.
        for done in range(runs + 1):
            report_progress("Profiling", done, runs + 1)
            session.time_runs(trial.feed, 1)
        events = read_runtime_json(session.end_profile())
    recorded = _split_into_runs(events)
    warm = recorded[1:] or recorded
    seconds = {
        node: statistics.median(nodes.get(node, 0.0) for _, nodes in warm)
        for node in {node for _, nodes in warm for node in nodes}
    }
    _add_calls(model, seconds)
    total = statistics.median(whole for whole, _ in warm)
    in_main = sum(value for node, value in seconds.items() if model.nodes[node].graph == MAIN)
    return NodeTimes(seconds, total, max(0.0, total - in_main), trial.label)


def _named_by_id(model: Model) -> Model:
    return model.changed(
        graphs={
            graph.id: graph.with_nodes(tuple(replace(n, name=f"node#{n.id}#") for n in graph.nodes))
            for graph in model.graphs.values()
        }
    )


def _split_into_runs(events: list[dict[str, Any]]) -> list[tuple[float, dict[NodeId, float]]]:
    """The seconds of each run, and of its nodes. A run's own event follows those of its nodes."""
    runs = []
    nodes: dict[NodeId, float] = defaultdict(float)
    for event in events:
        if match := _EVENT.search(event["name"]):
            nodes[int(match[1])] += event["dur"] / 1e6
        elif event["name"] == _RUN_EVENT:
            runs.append((event["dur"] / 1e6, dict(nodes)))
            nodes.clear()
    if not runs:
        raise RunError("one run of the model has more steps than the profiler can record")
    return runs


def _add_calls(model: Model, seconds: dict[NodeId, float]) -> None:
    """ONNX Runtime inlines functions, so the calls of one get equal shares of its nodes' time."""
    callers = defaultdict(list)
    for node in model.nodes.values():
        if function := model.function_called_by(node):
            callers[function.id].append(node.id)
    while callers:
        open_calls = {call for calls in callers.values() for call in calls}
        ready = [f for f in callers if open_calls.isdisjoint(n.id for n in model.graphs[f].nodes)]
        for function_id in ready or list(callers):
            calls = callers.pop(function_id)
            inside = sum(seconds.get(node.id, 0.0) for node in model.graphs[function_id].nodes)
            seconds.update(dict.fromkeys(calls, inside / len(calls)))
