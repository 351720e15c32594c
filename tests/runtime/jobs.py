"""Functions that the tests run in a child, which can import this module but no test file."""

import os
import socket
import sys
import tempfile
import threading

from graphwright.core.errors import InputError
from graphwright.core.progress import report_progress
from graphwright.core.storage import spill
from graphwright.runtime.process.child import Child


def chatter(value, *, times):
    print("a stray line")
    os.write(1, b"and one from native code\n")
    for done in range(times):
        report_progress("Counting", done, times)
    return value, sys.stdin.read()


def refuse():
    error = InputError("not like that")
    error.detail = 7
    raise error


def crash():
    print("last words", flush=True)
    os._exit(3)


def hang():
    """Says which process it is and where its temporary files go, and never returns."""
    report_progress(tempfile.mkdtemp(), os.getpid())
    threading.Event().wait()


def hold_a_connection(port):
    with socket.create_connection(("127.0.0.1", port)):
        hang()


def hold_it_in_a_grandchild(port):
    Child().call(hold_a_connection, port)


def spilled():
    return spill([b"weights"])


def imported():
    return set(sys.modules)


def hold_memory(count, in_a_grandchild):
    if in_a_grandchild:
        return Child().call(hold_memory, count, False)
    held = b"x" * count
    return hang(), held
