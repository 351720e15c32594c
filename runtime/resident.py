"""What Linux tells of this process: its peak of resident memory, and how it waits for cores."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

_M_MMAP_THRESHOLD = -3
_MMAP_FROM_BYTES = 64 << 10


def can_measure_peak() -> bool:
    return platform.libc_ver()[0] == "glibc"


def return_freed_blocks() -> None:
    """Stops malloc from keeping freed tensors for later, as an arena would."""
    if can_measure_peak():
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _MMAP_FROM_BYTES)


def reset_peak() -> int | None:
    """Returns the resident bytes, once what has been freed has gone back to the system."""
    if not can_measure_peak():
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status_bytes("VmRSS")


def peak_above(baseline: int | None) -> int | None:
    """`baseline` is what `reset_peak` returned."""
    return None if baseline is None else _status_bytes("VmHWM") - baseline


def scheduler_times() -> tuple[int, int]:
    """Nanoseconds that all threads have spent on a core, and ready but waiting for one."""
    running = waiting = 0
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError, ValueError):  # The thread has ended.
            ran, waited, _ = map(int, path.read_text().split())
            running, waiting = running + ran, waiting + waited
    return running, waiting


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024
