"""Where the time of a run goes, by ONNX Runtime's profiler."""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.core.io.load import load
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.progress import report_progress
from graphwright.runtime.host import read_runtime_json
from graphwright.runtime.inputs.sizes import Dims, Shapes
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.lineage import id_in, named_by_id, trace_nodes
from graphwright.runtime.providers import CPU, short_name
from graphwright.runtime.session import RunError, Session
from graphwright.runtime.timing import timing_trial

_MOST_RUNS = 10
_ENOUGH_SECONDS = 10.0
_MOST_EVENTS = 200_000
"""The profiler stops recording at a million, and each event is a kilobyte of JSON."""
_KERNEL_EVENT = "_kernel_time"
_RUN_EVENT = "model_run"


@dataclass(frozen=True)
class KernelTime:
    """One node of the graph that ONNX Runtime really runs."""

    op: str
    provider: str
    seconds: float
    """In one run: the median over several."""
    nodes: tuple[NodeId, ...]
    """The model's nodes that it stands for. There are none for a conversion that was added."""
    is_inner: bool
    """Whether it runs in a body, so that its time is also part of the node that holds the body."""


def profile_kernels(
    model: Model,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    inputs: Inputs = (),
    optimized: bool = True,
    threads: int = 0,
    provider: str = CPU,
) -> list[KernelTime]:
    """Every kernel that ran. Unless `optimized`, each stands for one node."""
    named, nodes_of, outer = named_by_id(model), defaultdict(list), set()
    settings: dict[str, Any] = {"optimized": optimized, "threads": threads, "provider": provider}
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, "optimized.onnx")
        try:
            session = Session(
                named, profiled=True, graph_file=path if optimized else None, **settings
            )
        except RunError:  # A provider that compiles its regions cannot save the graph.
            path.unlink(missing_ok=True)
            session = Session(named, profiled=True, **settings)
        with session:
            feed = timing_trial(session, model, dims, shapes, inputs).feed
            runs = _run_profiled(session, feed, _MOST_EVENTS // max(1, len(model.nodes)))
            recorded = _split_into_runs(read_runtime_json(session.end_profile()))[-runs:]
        if path.exists():
            graph = load(path)
            outer = {kernel.name for kernel in graph.graph.nodes}
            for node, kernel in sorted(trace_nodes(model, graph).items()):
                nodes_of[kernel.name].append(node)
    kernels = []
    for key in dict.fromkeys(key for run in recorded for key in run):
        name, op, where = key
        source = id_in(name)
        own = model.nodes.get(source) if source is not None else None
        # The runtime inlines functions, so a kernel named after a function's node is just that.
        nodes = [own.id] if own and (own.graph != MAIN or name not in outer) else nodes_of[name]
        is_inner = name not in outer if outer else bool(own and own.graph in model.owners)
        seconds = statistics.median(run.get(key, 0.0) for run in recorded)
        kernels.append(KernelTime(op, short_name(where), seconds, tuple(nodes), is_inner))
    return kernels


def _run_profiled(session: Session, feed: Any, most: int) -> int:
    """Returns the number of runs."""
    count, deadline = max(1, min(most, _MOST_RUNS)), time.monotonic() + _ENOUGH_SECONDS
    for done in range(count):
        if done and time.monotonic() > deadline:
            return done
        report_progress("Profiling", done, count)
        session.time_runs(feed, 1)
    return count


def _split_into_runs(events: list[dict[str, Any]]) -> list[dict[tuple[str, str, str], float]]:
    """For each run, the seconds of each kernel, by its name, operator and provider."""
    runs = []
    seconds: dict[tuple[str, str, str], float] = defaultdict(float)
    for event in events:
        if event["name"].endswith(_KERNEL_EVENT):
            name, about = event["name"].removesuffix(_KERNEL_EVENT), event["args"]
            seconds[name, about["op_name"], about["provider"]] += event["dur"] / 1e6
        elif event["name"] == _RUN_EVENT:  # It follows the events of its kernels.
            runs.append(dict(seconds))
            seconds.clear()
    if not runs:
        raise RunError("one run of the model has more steps than the profiler can record")
    return runs


def node_seconds(
    model: Model, kernels: Sequence[KernelTime], flops: Mapping[NodeId, int | None]
) -> dict[NodeId, float]:
    """Each kernel's time, shared among its nodes by their `flops`, or else evenly.

    A node with bodies, or a call, includes what runs inside. One that did not run is absent.
    """
    seconds: dict[NodeId, float] = defaultdict(float)
    for kernel in kernels:
        weights = [flops.get(node) or 0 for node in kernel.nodes]
        weights = weights if any(weights) else [1] * len(weights)
        for node, weight in zip(kernel.nodes, weights, strict=True):
            seconds[node] += kernel.seconds * weight / sum(weights)
    _add_calls(model, seconds)
    return dict(seconds)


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
            for call in calls:
                seconds[call] += inside / len(calls)
