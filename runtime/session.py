"""Runs a model in ONNX Runtime, where a crash or an endless Loop costs only a message.

with Session(model) as session:
    outputs = session.run({"x": x})
"""

import math
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

from graphwright.core.io.save import save
from graphwright.core.model import Model
from graphwright.runtime import host
from graphwright.runtime.host import RunError
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.child import Child, ChildError, TimeLimitError

__all__ = ["TIME_LIMIT", "RunError", "Session", "TooSlowError", "warm_child"]

Result = TypeVar("Result")

TIME_LIMIT = 120.0
"""Seconds for one run."""
_LEAST_LOAD_LIMIT = 600.0

_warm_children: SimpleQueue[Child] = SimpleQueue()


class TooSlowError(RunError):
    """The model was stopped at the time limit."""


class Session:
    """Graph optimizations are off unless `optimized`, so that what runs is what the file says.

    `threads=0` leaves their number to ONNX Runtime. `in_process` does without the child, and so
    without its protection: it is for tests that run thousands of tiny models.
    `stream_file` assigns the nodes to streams, which then run in parallel.
    """

    def __init__(
        self,
        model: Model,
        *,
        optimized: bool = False,
        threads: int = 0,
        time_limit: float = TIME_LIMIT,
        in_process: bool = False,
        profiled: bool = False,
        stream_file: Path | None = None,
    ) -> None:
        model.require_onnx("run")
        model.require_unchanged_files()
        self._time_limit = time_limit
        self._child: Child | None = None
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graphwright-")))
            self._recipe = host.SessionSpec(
                uuid.uuid4().hex,
                str(_file_of(model, folder)),
                optimized,
                threads or int(in_process),
                str(folder / "profile") if profiled else "",
                str(stream_file.absolute()) if stream_file else "",
            )
            if not in_process:
                self._child = cleanup.enter_context(warm_child())
            cleanup.callback(self._release)
            self.reload()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, feed: Feed, time_limit: float = math.inf) -> dict[str, Any]:
        """`time_limit` can only shorten the session's own."""
        if self._child and not self._child.is_running:
            self.reload()  # The last run was stopped, and loading is no part of this one's time.
        return self._call(min(time_limit, self._time_limit), host.run, feed)

    def reload(self) -> float:
        """Start afresh, random generators included. Returns the seconds that loading took."""
        return self._call(max(self._time_limit, _LEAST_LOAD_LIMIT), host.load)

    def time_runs(self, feed: Feed, count: int) -> list[float]:
        """The seconds of each run, measured beside the model and so without the pipe's cost."""
        return self._call(self._time_limit * count, host.time_runs, feed, count)

    def end_profile(self) -> Path:
        """The profiler's file, which lasts as long as this session."""
        return Path(self._call(self._time_limit, host.end_profile))

    def _call(self, limit: float, function: Callable[..., Result], *arguments: object) -> Result:
        if self._child is None:
            return function(self._recipe, *arguments)
        self._child.time_limit = limit
        try:
            return self._child.call(function, self._recipe, *arguments)
        except TimeLimitError as error:
            raise TooSlowError(str(error)) from error
        except ChildError as error:
            raise RunError(str(error)) from error

    def _release(self) -> None:
        """Frees the weights and closes their files, which Windows could not otherwise replace."""
        if self._child is None or self._child.is_running:
            with suppress(RunError):
                self._call(_LEAST_LOAD_LIMIT, host.release)


@contextmanager
def warm_child() -> Iterator[Child]:
    """A child process that has run models before if possible, which saves starting one."""
    try:
        child = _warm_children.get_nowait()
    except Empty:
        child = Child()
    try:
        yield child
    finally:
        _warm_children.put(child)


def _file_of(model: Model, folder: Path) -> Path:
    """The user's own file if possible, so that a fault in our reading of it cannot hide."""
    if model.is_as_loaded and not _repeats_node_names(model):
        return model.files[0].path
    path = folder / "model.onnx"
    save(model, path)
    return path


def _repeats_node_names(model: Model) -> bool:
    """ONNX Runtime refuses such a file, and saving makes the names distinct."""
    named = [(node.graph, node.name) for node in model.nodes.values() if node.name]
    return len(set(named)) < len(named)
