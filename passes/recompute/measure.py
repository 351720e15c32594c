"""The real peak and time of a model in ONNX Runtime, each time in a fresh process."""

import ctypes
import platform
import re
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphwright.core.io.save import save
from graphwright.core.model import Model
from graphwright.passes.recompute.arena import ArenaShape
from graphwright.passes.recompute.settings import PLANNED, RuntimeSettings, new_session
from graphwright.runtime.host import as_run_error
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.child import Child

Runtime = Literal["planned", "usual arena", "no arena", "default"]
"""Without the arena every tensor is its own allocation, which is what a prediction adds up."""

_TIME_LIMIT = 600
_M_MMAP_THRESHOLD = -3
_MMAP_FROM_BYTES = 64 << 10


@dataclass(frozen=True)
class Measurement:
    peak_bytes: int | None
    """Resident memory above the loaded model and its inputs. None except on Linux with glibc."""
    seconds: float
    """The median of the runs after the first."""


def can_measure_peak() -> bool:
    return platform.libc_ver()[0] == "glibc"


def measure(
    model: Model, feed: Feed, runtime: Runtime, arena: ArenaShape | None, runs: int = 3
) -> Measurement:
    settings = {
        "planned": RuntimeSettings(PLANNED, arena),
        "usual arena": RuntimeSettings(PLANNED),
        "no arena": RuntimeSettings({**PLANNED, "enable_cpu_mem_arena": False}),
        "default": RuntimeSettings({}),
    }[runtime]
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        path = Path(folder, "model.onnx")
        save(model, path)
        with Child(time_limit=_TIME_LIMIT) as child:
            return child.call(_measure_here, path, feed, settings, runs)


def _measure_here(path: Path, feed: Feed, settings: RuntimeSettings, runs: int) -> Measurement:
    import onnxruntime

    can_watch = can_measure_peak()
    if can_watch and not settings.options.get("enable_cpu_mem_arena", True):
        # Otherwise malloc keeps freed tensors for later, and becomes an arena itself.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MMAP_FROM_BYTES)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = new_session(path, settings, options)
    resident = _reset_high_water_mark() if can_watch else None
    seconds = []
    with as_run_error():
        for _ in range(runs + 1):
            started = time.perf_counter()
            session.run(None, dict(feed))
            seconds.append(time.perf_counter() - started)
    peak = None if resident is None else _status_bytes("VmHWM") - resident
    return Measurement(peak, statistics.median(seconds[1:]))


def _reset_high_water_mark() -> int:
    """Returns the resident bytes, once what loading freed has gone back to the system."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status_bytes("VmRSS")


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024
