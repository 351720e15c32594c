"""How long a search may go on."""

import math
import time

from graphwright.core.errors import InputError


class Effort:
    """Work is counted and not timed, so that a result is the same on every run.

    A unit is about a microsecond. Given `seconds`, the clock decides instead, from the first work.
    """

    def __init__(self, work: float, seconds: float | None = None) -> None:
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"the time for the search must be 0 seconds or more, not {seconds}")
        self.work_done = 0.0
        self._work = work
        self._seconds = seconds
        self._began = time.monotonic()

    def spend(self, work: float) -> None:
        if not self.work_done:
            self._began = time.monotonic()
        self.work_done += work

    @property
    def share_spent(self) -> float:
        if self._seconds is None:
            return self.work_done / self._work if self._work else 1.0
        return (time.monotonic() - self._began) / self._seconds if self._seconds else 1.0

    @property
    def is_spent(self) -> bool:
        return self.share_spent >= 1
