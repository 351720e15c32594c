"""The child process's half of a `Session`: it holds ONNX Runtime's sessions and runs them."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from graphwright.core.errors import InputError
from graphwright.runtime import narrow, resident
from graphwright.runtime.errors import as_run_error
from graphwright.runtime.providers import CPU, choose_provider, short_name
from graphwright.runtime.settings import NO_SETTINGS, RuntimeSettings, new_session

_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"

_sessions: dict[str, Any] = {}


@dataclass(frozen=True)
class SessionSpec:
    """How to make a session. Every request carries it, so a new child can take over."""

    key: str
    path: str | bytes
    """The model's file, or the model itself."""
    optimized: bool | Literal["basic"]
    threads: int
    profile_prefix: str = ""
    stream_file: str = ""
    settings: RuntimeSettings = NO_SETTINGS
    provider: str = CPU
    graph_file: str = ""


def load(spec: SessionSpec) -> float:
    """Make the session anew, and return the seconds that it took."""
    import onnxruntime

    release(spec)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = spec.threads
    # A session that spins while idle would slow the one that it is compared with.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not spec.optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if spec.optimized == "basic":
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    if spec.graph_file:
        options.optimized_model_filepath = spec.graph_file
        options.add_session_config_entry(_WEIGHTS_FILE, Path(spec.graph_file).name + ".data")
    if spec.provider != CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if spec.stream_file:
        options.add_session_config_entry("session.node_partition_config_file", spec.stream_file)
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    if spec.profile_prefix:
        options.enable_profiling = True
        options.profile_file_prefix = spec.profile_prefix
    elif spec.optimized is not True:
        # Packing costs a copy of the weights, and makes rounding depend on what is constant.
        options.add_session_config_entry("session.disable_prepacking", "1")
    if not spec.settings.options.get("enable_cpu_mem_arena", True):
        resident.return_freed_blocks()
    providers = choose_provider(spec.provider, options)
    started = time.perf_counter()
    _sessions[spec.key] = new_session(
        spec.path, spec.settings, options, providers, enable_fallback=False
    )
    return time.perf_counter() - started


def run(spec: SessionSpec, feed: Mapping[str, Any]) -> dict[str, Any]:
    session = loaded(spec)
    outputs = session.get_outputs()
    if narrow_outputs := [output.name for output in outputs if narrow.has_narrow_type(output.type)]:
        found = run_without_numpy(spec, feed, narrow_outputs)
        return found | {name: narrow.from_runtime(found[name]) for name in narrow_outputs}
    with as_run_error():
        values = session.run(None, _for_runtime(feed))
    return dict(zip((output.name for output in outputs), values, strict=True))


def _for_runtime(feed: Mapping[str, Any]) -> dict[str, Any]:
    from onnxruntime import OrtValue

    return {
        name: narrow.to_runtime(value, OrtValue) if narrow.is_narrow(value) else value
        for name, value in feed.items()
    }


def _as_runtime_values(feed: Mapping[str, Any]) -> dict[str, Any]:
    from onnxruntime import OrtValue

    return {
        name: value if isinstance(value, OrtValue) else OrtValue.ortvalue_from_numpy(value)
        for name, value in _for_runtime(feed).items()
    }


def run_without_numpy(
    spec: SessionSpec, feed: Mapping[str, Any], unconverted: Collection[str]
) -> dict[str, Any]:
    """A run whose `unconverted` outputs stay OrtValues, which only another run can take."""
    session = loaded(spec)
    names = [output.name for output in session.get_outputs()]
    with as_run_error():
        found = session.run_with_ort_values(names, _as_runtime_values(feed))
        values = zip(names, found, strict=True)
        return {name: value if name in unconverted else value.numpy() for name, value in values}


def time_runs(spec: SessionSpec, feed: Mapping[str, Any], count: int) -> list[float]:
    session, seconds = loaded(spec), []
    with as_run_error():
        if any(narrow.has_narrow_type(output.type) for output in session.get_outputs()):
            run_once, feed = session.run_with_ort_values, _as_runtime_values(feed)
        else:
            run_once, feed = session.run, _for_runtime(feed)
        for _ in range(count):
            started = time.perf_counter()
            run_once(None, feed)
            seconds.append(time.perf_counter() - started)
    return seconds


def time_scheduled_runs(
    spec: SessionSpec, feed: Mapping[str, Any], count: int
) -> tuple[list[float], int, int]:
    """The seconds of each run, and for how long the threads ran and waited meanwhile."""
    ran, waited = resident.scheduler_times()
    seconds = time_runs(spec, feed, count)
    ran_by_now, waited_by_now = resident.scheduler_times()
    return seconds, max(0, ran_by_now - ran), max(0, waited_by_now - waited)


def peak_memory(spec: SessionSpec, feed: Mapping[str, Any]) -> int | None:
    release(spec)
    return measure_runs(spec, feed, 2)[0]  # The second run allocates by the first one's pattern.


def assignment(spec: SessionSpec) -> dict[str, str]:
    regions = loaded(spec).get_provider_graph_assignment_info()
    nodes = [(node.name, each.ep_name) for each in regions for node in each.get_nodes()]
    return {name or f"#{place}": short_name(where) for place, (name, where) in enumerate(nodes)}


def measure_runs(
    spec: SessionSpec, feed: Mapping[str, Any], count: int
) -> tuple[int | None, list[float]]:
    baseline = resident.reset_peak()
    seconds = time_runs(spec, feed, count)
    return resident.peak_above(baseline), seconds


def end_profile(spec: SessionSpec) -> str:
    """Stops the profiler, and returns the path of its file."""
    return str(loaded(spec).end_profiling())


def read_runtime_json(path: Path) -> Any:
    """Reads JSON that ONNX Runtime wrote, which it does without checking that there is room."""
    try:
        return json.loads(path.read_text(encoding="utf-8", errors="replace"), strict=False)
    except ValueError as error:
        raise InputError(
            f"ONNX Runtime left {path} incomplete; is the temporary folder full?"
        ) from error


def release(spec: SessionSpec) -> None:
    _sessions.pop(spec.key, None)


def loaded(spec: SessionSpec) -> Any:
    """ONNX Runtime's session."""
    if spec.key not in _sessions:
        load(spec)
    return _sessions[spec.key]
