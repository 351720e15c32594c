"""The child processes that do the work of every visitor. They import this file: no Streamlit."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from graphwright.core.errors import GraphwrightError, one_line
from graphwright.core.progress import Progress, listening
from graphwright.core.storage import spilling_to
from graphwright.runtime.process import channel
from graphwright.runtime.process.child import (
    DEFAULT_MEMORY_LIMIT,
    CancelledError,
    Child,
    ChildError,
)
from graphwright.runtime.process.idle import IdleChildren

_CORES = os.cpu_count() or 2
_HEAVY_AT_ONCE = min(4, max(1, _CORES // 2))
_LIGHT_AT_ONCE = min(6, max(3, _CORES))
_MOST_IDLE = 3
_SHORT_SECONDS = 3
"""A longer job has made its child large, and only ending the child gives the memory back.

A light job is judged by its CPU time. By the clock, a busy server would find every job long, and
grow busier still by starting a child for each.
"""
_NICENESS = 5
_LOWEST_PRIORITY = 19


@dataclass(eq=False)
class Job:
    call: Callable[[], Any] | None
    """It must pickle, as a partial of a library function does."""
    scratch: Path
    heavy: bool = False
    time_limit: float | None = None
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    progress: Progress | None = None
    result: Any = None
    error: GraphwrightError | None = None
    finished: threading.Event = field(default_factory=threading.Event)
    child: Child | None = None


class Pool:
    """Heavy jobs wait in a queue of their own, so that they never hold up a quick one."""

    def __init__(self, heavy_at_once: int = _HEAVY_AT_ONCE) -> None:
        self._lanes = {
            True: ThreadPoolExecutor(heavy_at_once, "heavy-job"),
            False: ThreadPoolExecutor(_LIGHT_AT_ONCE, "light-job"),
        }
        self.puts_heavy_last = False
        """Whether heavy jobs get only the time that nothing else wants.

        Light ones never do: on a busy machine they would starve, with a page waiting for each.
        """
        self._waiting: list[Job] = []
        self._idle = IdleChildren(_MOST_IDLE)
        self._lock = threading.Lock()

    def submit(self, job: Job) -> Job:
        with self._lock:
            self._waiting.append(job)
        self._lanes[job.heavy].submit(self._run, job)
        return job

    def place_in_queue(self, job: Job) -> int:
        """1 for the next to start; 0 once it has started."""
        with self._lock:
            lane = [other for other in self._waiting if other.heavy == job.heavy]
        return lane.index(job) + 1 if job in lane else 0

    def cancel(self, job: Job) -> None:
        with self._lock:
            if job in self._waiting:
                self._waiting.remove(job)
                job.error = CancelledError("cancelled")
                job.finished.set()
            elif job.child:
                job.child.cancel()
                job.child = None

    def warm_up(self) -> None:
        """Have a child ready, with the library imported, before anybody asks for one."""
        if not self._idle:
            child = Child()
            self._idle.keep(child)
            threading.Thread(target=_warm, args=(child,), daemon=True).start()

    def close(self) -> None:
        self._idle.close()

    def _run(self, job: Job) -> None:
        with self._lock:
            if job not in self._waiting:
                return
            self._waiting.remove(job)
            child = job.child = self._idle.take()
        child.time_limit, child.memory_limit = job.time_limit, job.memory_limit
        is_last = job.heavy and self.puts_heavy_last
        niceness = _LOWEST_PRIORITY if is_last else _NICENESS
        started, cpu_seconds = time.monotonic(), 0.0
        try:
            with listening(lambda progress: setattr(job, "progress", progress)):
                packed = channel.pack(job.call)
                job.result, cpu_seconds = child.call(_call, packed, job.scratch, niceness)
        except GraphwrightError as error:
            if isinstance(error, ChildError):
                logging.getLogger(__name__).error("A job failed", exc_info=error)
            job.error = error.with_traceback(None)
        except Exception as error:
            logging.getLogger(__name__).exception("A job failed")
            job.error = ChildError(f"the work failed unexpectedly ({one_line(error)})")
        seconds = time.monotonic() - started if job.heavy or job.error else cpu_seconds
        # A process may not raise its priority again.
        self._release(job, child, seconds < _SHORT_SECONDS and not is_last)

    def _release(self, job: Job, child: Child, is_as_new: bool) -> None:
        with self._lock:
            is_reusable = job.child is not None and is_as_new
            job.child = job.call = None
        if is_reusable:
            self._idle.keep(child)
        job.finished.set()
        if not is_reusable:
            child.close()
            self.warm_up()


def _warm(child: Child) -> None:
    with suppress(GraphwrightError):  # A real job will meet the same fault, and report it.
        child.call(_import_library)


def _import_library() -> None:
    for module in ("workspace.unpacking", "core.shapes.infer"):
        import_module(f"graphwright.{module}")


def _call(packed: bytes, scratch: Path, niceness: int) -> tuple[Any, float]:
    """The result, and the CPU seconds that it took. Drawing pages comes before any job."""
    if sys.platform != "win32":
        os.nice(max(0, niceness - os.nice(0)))
    if sys.platform == "linux" and niceness == _LOWEST_PRIORITY:
        # However nice, it would keep a thread of the server waiting until its turn was over.
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    call, started = channel.unpack(packed), time.process_time()
    with spilling_to(scratch):
        return call(), time.process_time() - started


pool = Pool()
