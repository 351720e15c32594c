"""The real peak and time of a model in ONNX Runtime, each time in a fresh process."""

import statistics
from dataclasses import dataclass
from typing import Literal

from graphwright.core.model import Model
from graphwright.passes.recompute.settings import PLANNED
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.session import Session
from graphwright.runtime.settings import ArenaShape, RuntimeSettings

Runtime = Literal["planned", "usual arena", "no arena", "default"]
"""Without the arena every tensor is its own allocation, which is what a prediction adds up."""

_TIME_LIMIT = 600


@dataclass(frozen=True)
class Measurement:
    peak_bytes: int | None
    """Resident memory above the loaded model and its inputs. None except on Linux with glibc."""
    seconds: float
    """The median of the runs after the first."""


def measure(
    model: Model, feed: Feed, runtime: Runtime, arena: ArenaShape | None, runs: int = 3
) -> Measurement:
    settings = {
        "planned": RuntimeSettings(PLANNED, arena),
        "usual arena": RuntimeSettings(PLANNED),
        "no arena": RuntimeSettings({**PLANNED, "enable_cpu_mem_arena": False}),
        "default": RuntimeSettings({}),
    }[runtime]
    with Session(model, optimized=True, settings=settings, time_limit=_TIME_LIMIT) as session:
        peak, seconds = session.measure_runs(feed, runs + 1)
    return Measurement(peak, statistics.median(seconds[1:]))
