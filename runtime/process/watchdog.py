"""Watches a child process, and stops it when it passes a limit on time or memory."""

import math
import threading
import time
from contextlib import suppress
from subprocess import Popen

import psutil

MACHINE_BYTES: int = psutil.virtual_memory().total
_LOOK_EVERY_SECONDS = 0.25


class Watchdog(threading.Thread):
    """Afterwards, `is_late` or `is_too_large` says whether it has killed the process, and why."""

    def __init__(self, process: Popen[bytes], seconds: float | None, most_bytes: int) -> None:
        super().__init__(daemon=True)
        self._process, self._most_bytes = process, most_bytes
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._is_over = threading.Event()
        self.is_late = self.is_too_large = False

    def run(self) -> None:
        while not self._is_over.wait(min(_LOOK_EVERY_SECONDS, self._deadline - time.monotonic())):
            self.is_late = time.monotonic() >= self._deadline
            if not self.is_late:
                self.is_too_large = _bytes_held(self._process.pid) > self._most_bytes
            if self.is_late or self.is_too_large:
                self._process.kill()
                return

    def dismiss(self) -> None:
        self._is_over.set()


def _bytes_held(pid: int) -> int:
    """By a process and its descendants. Mapped files, which the system can drop, do not count."""
    held = 0
    with suppress(psutil.Error):  # One of them has just ended.
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            memory = process.memory_info()
            held += memory.rss - getattr(memory, "shared", 0)
    return held
