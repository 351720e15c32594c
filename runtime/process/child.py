"""Runs a function in another process, where a crash or an endless loop costs only a message.

    with Child(time_limit=60) as child:
        result = child.call(function, model, keep=["x"])

The function must be defined at the top of an importable module; its arguments and its result
must pickle. Its progress reports reach the listener of the thread that called.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, cast

from graphwright.core.errors import GraphwrightError, one_line
from graphwright.core.progress import report_progress
from graphwright.core.units import format_bytes
from graphwright.runtime.process import channel
from graphwright.runtime.process.watchdog import MACHINE_BYTES, Watchdog

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DEFAULT_MEMORY_LIMIT = MACHINE_BYTES * 9 // 10
_LOG_NAME = "output.log"
_LOG_TAIL_BYTES = 2000


class ChildError(GraphwrightError):
    """The child gave no answer: it crashed, or met an exception that nobody expected."""


class TimeLimitError(ChildError):
    """The child was stopped because it took too long."""


class MemoryLimitError(ChildError):
    """The child was stopped because it held too much memory."""


class CancelledError(GraphwrightError):
    """Somebody called `Child.cancel`."""


class Child:
    """A process that stays warm between calls, and is replaced when it has died.

    `time_limit` is in seconds for each call. With `scratch`, the large weights that a call
    makes are written to that folder, so the models that it returns outlive the child.
    """

    def __init__(self, *, time_limit: float | None = None, scratch: Path | None = None) -> None:
        self.time_limit = time_limit
        self.memory_limit = DEFAULT_MEMORY_LIMIT
        self._scratch = scratch
        self._process: _Process | None = None
        self._cancelled = False
        self._one_call = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.popen.poll() is None

    def call(
        self,
        function: Callable[Arguments, Result],
        /,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """The function's result. A GraphwrightError that it raises is raised here as itself."""
        request = channel.pack((function, arguments, keywords, self._scratch))
        with self._one_call:
            try:
                kind, content = self._exchange(request)
            except BaseException:
                self.close()  # It may be half-way through the call, which nobody wants any more.
                raise
        if kind == channel.ERROR:
            raise content
        if kind == channel.FAULT:
            summary, trace = content
            error = ChildError(f"the work failed unexpectedly ({summary})")
            error.add_note(trace)
            raise error
        return cast(Result, content)

    def cancel(self) -> None:
        """From any thread: the call in progress, and every later one, raises CancelledError."""
        self._cancelled = True
        if process := self._process:
            process.popen.kill()

    def close(self) -> None:
        """End the process and remove its temporary files. A later call starts another."""
        process, self._process = self._process, None
        if process:
            process.end()

    def _running(self) -> "_Process":
        if self._process is None or self._process.popen.poll() is not None:
            self.close()
            self._process = _Process()
        return self._process

    def _exchange(self, request: bytes) -> tuple[str, Any]:
        process = self._running()
        if self._cancelled:
            raise CancelledError("cancelled")
        watchdog = Watchdog(process.popen, self.time_limit, self.memory_limit)
        watchdog.start()
        try:
            answer = process.ask(request)
        finally:
            watchdog.dismiss()
        if answer:
            return answer
        if self._cancelled:
            raise CancelledError("cancelled")
        if watchdog.is_too_large:
            most = format_bytes(self.memory_limit)
            raise MemoryLimitError(f"it was stopped because it needs over {most} of memory")
        if watchdog.is_late:
            raise TimeLimitError(f"it did not finish within {self.time_limit:g} seconds")
        raise ChildError(process.cause_of_death())


class _Process:
    """One worker, with a folder for its temporary files: a killed process cannot tidy up."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="graphwright-"))
        with (self._folder / _LOG_NAME).open("wb") as log:
            # Without -P, a numpy.py in the working folder would be imported.
            self.popen = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "graphwright.runtime.process.worker",
                    str(self._folder),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "TMPDIR": str(self._folder)},
            )
        self.end = weakref.finalize(self, _end, self.popen, self._folder)

    def ask(self, request: bytes) -> tuple[str, Any] | None:
        """The last reply to a request, or None if the process ends first."""
        assert self.popen.stdin
        assert self.popen.stdout
        with suppress(OSError, ValueError):  # Reading will find that it has gone.
            channel.send(self.popen.stdin, request)
        while True:
            try:
                packed = channel.receive(self.popen.stdout)
            except (EOFError, OSError, ValueError):
                return None
            kind, content = channel.unpack(packed)
            if kind != channel.PROGRESS:
                return kind, content
            report_progress(content.stage, content.done, content.total)

    def cause_of_death(self) -> str:
        status = self.popen.wait()
        if status < 0 and -status in signal.valid_signals():
            cause = signal.strsignal(-status) or f"signal {-status}"
            if cause.startswith("Killed"):
                cause = "killed, perhaps for lack of memory"
        else:
            cause = f"exit status {status}"
        with suppress(OSError, IndexError):
            tail = (self._folder / _LOG_NAME).read_bytes()[-_LOG_TAIL_BYTES:]
            cause += f"; {one_line(tail.decode(errors='replace').strip().splitlines()[-1], 150)}"
        return f"the child process crashed ({cause})"


def _end(popen: "subprocess.Popen[bytes]", folder: Path) -> None:
    popen.kill()
    popen.wait()
    for pipe in filter(None, (popen.stdin, popen.stdout)):
        with suppress(OSError):
            pipe.close()
    shutil.rmtree(folder, ignore_errors=True)
