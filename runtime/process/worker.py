"""The program that `runtime.process.child` starts. It imports little, so that it starts quickly."""

import os
import shutil
import signal
import sys
import threading
import traceback
from contextlib import nullcontext, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, NoReturn

from graphwright.core.errors import GraphwrightError, naming_system_failures, one_line
from graphwright.core.progress import Progress, listening
from graphwright.core.storage import spilling_to
from graphwright.runtime.process import channel


def main(folder: Path) -> NoReturn:
    # Ctrl-C and a hang-up reach every process of a terminal. The parent decides what they mean.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    requests, replies = _take_pipes()
    waiting: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, waiting, folder), daemon=True).start()
    sending = threading.Lock()

    def reply(packed: bytes) -> None:
        # If the parent has gone, the other thread is about to end this process.
        with sending, suppress(OSError):
            channel.send(replies, packed)

    def forward(progress: Progress) -> None:
        reply(channel.pack((channel.PROGRESS, progress)))

    with listening(forward):
        while True:
            reply(_answer(waiting.get()))


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes out of reach of `print`, `input` and native code."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _read_requests(requests: IO[bytes], waiting: SimpleQueue[bytes], folder: Path) -> NoReturn:
    """However the parent ends, its pipe closes. So does ours to a grandchild, when we end."""
    try:
        while True:
            waiting.put(channel.receive(requests))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        try:
            function, arguments, keywords, scratch = channel.unpack(request)
            with naming_system_failures(), spilling_to(scratch) if scratch else nullcontext():
                return channel.pack((channel.RESULT, function(*arguments, **keywords)))
        except GraphwrightError as error:
            packed = channel.pack((channel.ERROR, error))
            channel.unpack(packed)  # An exception can pickle and yet fail to come back.
            return packed
    except Exception as error:
        summary = f"{type(error).__name__}: {one_line(error)}"
        return channel.pack((channel.FAULT, (summary, traceback.format_exc())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
