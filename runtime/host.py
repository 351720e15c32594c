"""Holds ONNX Runtime's sessions, in a child process. No other module imports that library."""

import json
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphwright.core.errors import GraphwrightError, InputError, one_line
from graphwright.runtime import narrow

_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:")
_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. "
    r"Name:('.*?') Status Message:"
)
_SOURCE_LOCATION = re.compile(
    r"\S+\.(?:cc|h|cpp):\d+ (?:[^()]*::[^()]*\(.*?\)(?: const)? )?(?:\[with .*?\] )?"
)

_sessions: dict[str, Any] = {}


class RunError(GraphwrightError):
    """ONNX Runtime could not load a model, or could not run it on some inputs."""

    exit_status = InputError.exit_status


@dataclass(frozen=True)
class SessionSpec:
    """How to make a session. Every request carries it, so a new child can take over."""

    key: str
    path: str | bytes
    """The model's file, or the model itself."""
    optimized: bool
    threads: int
    profile_prefix: str = ""
    stream_file: str = ""


def load(recipe: SessionSpec) -> float:
    """Make the session anew, and return the seconds that it took."""
    import onnxruntime

    release(recipe)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = recipe.threads
    # A session that spins while idle would slow the one that it is compared with.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not recipe.optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if recipe.stream_file:
        options.add_session_config_entry("session.node_partition_config_file", recipe.stream_file)
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    if recipe.profile_prefix:
        options.enable_profiling = True
        options.profile_file_prefix = recipe.profile_prefix
    elif not recipe.optimized:
        # Packing costs a copy of the weights, and makes rounding depend on what is constant.
        options.add_session_config_entry("session.disable_prepacking", "1")
    started = time.perf_counter()
    with as_run_error():
        _sessions[recipe.key] = onnxruntime.InferenceSession(
            recipe.path, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    return time.perf_counter() - started


def run(recipe: SessionSpec, feed: Mapping[str, Any]) -> dict[str, Any]:
    session = _session(recipe)
    outputs = session.get_outputs()
    if narrow_outputs := [output.name for output in outputs if narrow.has_narrow_type(output.type)]:
        found = run_without_numpy(recipe, feed, narrow_outputs)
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


def run_without_numpy(
    recipe: SessionSpec, feed: Mapping[str, Any], unconverted: Collection[str]
) -> dict[str, Any]:
    """The `unconverted` outputs stay the runtime's own values, which only another run can take."""
    from onnxruntime import OrtValue

    session = _session(recipe)
    names = [output.name for output in session.get_outputs()]
    with as_run_error():
        given = {
            name: value if isinstance(value, OrtValue) else OrtValue.ortvalue_from_numpy(value)
            for name, value in _for_runtime(feed).items()
        }
        values = zip(names, session.run_with_ort_values(names, given), strict=True)
        return {name: value if name in unconverted else value.numpy() for name, value in values}


def time_runs(recipe: SessionSpec, feed: Mapping[str, Any], count: int) -> list[float]:
    session, feed = _session(recipe), _for_runtime(feed)
    seconds = []
    with as_run_error():
        for _ in range(count):
            started = time.perf_counter()
            session.run(None, feed)
            seconds.append(time.perf_counter() - started)
    return seconds


def end_profile(recipe: SessionSpec) -> str:
    """The path of the profile."""
    return str(_session(recipe).end_profiling())


def read_runtime_json(path: Path) -> Any:
    """A file that ONNX Runtime wrote, which it does without checking that there was room."""
    try:
        return json.loads(path.read_text(encoding="utf-8", errors="replace"), strict=False)
    except ValueError as error:
        raise InputError(
            f"ONNX Runtime left {path} incomplete; is the temporary folder full?"
        ) from error


def release(recipe: SessionSpec) -> None:
    _sessions.pop(recipe.key, None)


def _session(recipe: SessionSpec) -> Any:
    if recipe.key not in _sessions:
        load(recipe)
    return _sessions[recipe.key]


@contextmanager
def as_run_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
        message = _SOURCE_LOCATION.sub("", _PREAMBLE.sub("", one_line(error, 2000)))
        message = _FAILED_NODE.sub(r"in the \1 node \2:", message).replace(" node '':", " node:")
        raise RunError(one_line(message)) from None
