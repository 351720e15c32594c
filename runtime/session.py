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
from typing import Any, Literal, Protocol, Self, TypeVar

from graphwright.core.io.save import save
from graphwright.core.model import Model
from graphwright.runtime import host, providers
from graphwright.runtime.errors import RunError
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.process.child import Child, ChildError, TimeLimitError
from graphwright.runtime.process.idle import IdleChildren
from graphwright.runtime.providers import CPU
from graphwright.runtime.settings import NO_SETTINGS, RuntimeSettings

__all__ = [
    "TIME_LIMIT",
    "RunError",
    "Runner",
    "Session",
    "TooSlowError",
    "require_provider",
    "warm_child",
]

Result = TypeVar("Result")

TIME_LIMIT = 120.0
"""Seconds for one run."""
_LEAST_LOAD_LIMIT = 600.0

_idle = IdleChildren(most=16)


class TooSlowError(RunError):
    """The model was stopped at the time limit."""


class Runner(Protocol):
    """Whatever answers inputs as a model does: a session, or a chain of them."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def run(self, feed: Feed) -> dict[str, Any]: ...


class Session:
    """A model that is loaded in a child process.

    Graph optimizations are off unless `optimized`, so that what runs is what the file says.
    The `provider` takes the nodes that it can, and the CPU the rest. One that is missing raises
    InputError.
    `threads=0` leaves their number to ONNX Runtime. `in_process` does without the child, and so
    without its protection: it is for tests that run thousands of tiny models.
    `stream_file` assigns the nodes to streams, which then run in parallel.
    The graph as the runtime has optimized it is written to `graph_file`.
    With `settings`, which have the last word, the child is a new one that no other model has used.
    """

    def __init__(
        self,
        model: Model,
        *,
        optimized: bool | Literal["basic"] = False,
        provider: str = CPU,
        threads: int = 0,
        time_limit: float = TIME_LIMIT,
        in_process: bool = False,
        profiled: bool = False,
        stream_file: Path | None = None,
        graph_file: Path | None = None,
        settings: RuntimeSettings | None = None,
    ) -> None:
        model.require_onnx("run")
        model.require_unchanged_files()
        self._time_limit = time_limit
        self._child: Child | None = None
        self._ran = self._waited = 0
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graphwright-")))
            self._spec = host.SessionSpec(
                uuid.uuid4().hex,
                str(_file_of(model, folder)),
                optimized,
                threads or int(in_process),
                str(folder / "profile") if profiled else "",
                str(stream_file.absolute()) if stream_file else "",
                settings or NO_SETTINGS,
                providers.short_name(provider),
                str(graph_file or ""),
            )
            if not in_process:
                self._child = cleanup.enter_context(Child() if settings else warm_child())
            cleanup.callback(self._release)
            self.reload()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, feed: Feed, time_limit: float = math.inf) -> dict[str, Any]:
        """The outputs by name. `time_limit` can only shorten the session's own."""
        if self._child and not self._child.is_running:
            self.reload()  # The last run was stopped, and loading is no part of this one's time.
        return self._call(min(time_limit, self._time_limit), host.run, feed)

    def reload(self) -> float:
        """Start afresh, random generators included. Returns the seconds that loading took."""
        return self._call(max(self._time_limit, _LEAST_LOAD_LIMIT), host.load)

    def time_runs(self, feed: Feed, count: int) -> list[float]:
        """The seconds of each run, measured beside the model and so without the pipe's cost."""
        limit = self._time_limit * count
        seconds, ran, waited = self._call(limit, host.time_scheduled_runs, feed, count)
        self._ran, self._waited = self._ran + ran, self._waited + waited
        return seconds

    @property
    def waiting(self) -> float:
        """The share of the timed runs for which their threads waited for a core."""
        return self._waited / max(1, self._ran + self._waited)

    def peak_memory(self, feed: Feed) -> int | None:
        """The resident bytes that loading the model anew and running it take."""
        return self._call(_LEAST_LOAD_LIMIT + 2 * self._time_limit, host.peak_memory, feed)

    def assignment(self) -> dict[str, str]:
        """The provider of each node that was offered to one other than the CPU, by node name."""
        return self._call(_LEAST_LOAD_LIMIT, host.assignment)

    def measure_runs(self, feed: Feed, count: int) -> tuple[int | None, list[float]]:
        """The runs' peak of resident memory above the model and its inputs, and their seconds."""
        return self._call(self._time_limit * count, host.measure_runs, feed, count)

    def end_profile(self) -> Path:
        """The profiler's file, which lasts as long as this session."""
        return Path(self._call(self._time_limit, host.end_profile))

    def call(self, function: Callable[..., Result], *arguments: object, runs: int) -> Result:
        """Calls `function(spec, *arguments)` beside the model, with the time for so many runs."""
        if self._child and not self._child.is_running:
            self.reload()
        return self._call(self._time_limit * runs, function, *arguments)

    def _call(self, limit: float, function: Callable[..., Result], *arguments: object) -> Result:
        if self._child is None:
            return function(self._spec, *arguments)
        self._child.time_limit = limit
        try:
            return self._child.call(function, self._spec, *arguments)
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
    child = _idle.take()
    try:
        yield child
    finally:
        _idle.keep(child)


def require_provider(provider: str) -> None:
    """Raises InputError, with what to install, unless the provider works here."""
    if providers.short_name(provider) != CPU:
        with warm_child() as child:
            child.time_limit = TIME_LIMIT
            child.call(providers.require_working, provider)


def _file_of(model: Model, folder: Path) -> Path:
    """The file to load: the user's own if possible, so that a fault in our reader cannot hide."""
    if model.is_as_loaded and not _repeats_node_names(model):
        return model.files[0].path
    path = folder / "model.onnx"
    save(model, path)
    return path


def _repeats_node_names(model: Model) -> bool:
    """Whether two nodes share a name, which ONNX Runtime refuses and saving mends."""
    named = [(node.graph, node.name) for node in model.nodes.values() if node.name]
    return len(set(named)) < len(named)
