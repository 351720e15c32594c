"""Jobs for the tests, in a module that a child process can import."""

import os
import time

from graphwright.core.errors import InputError
from graphwright.core.progress import report_progress


def wait_for(path):
    report_progress("Waiting", 1, 2)
    while not path.exists():
        time.sleep(0.01)
    return os.getpid()


def refuse():
    raise InputError("it is not to be")


def crash():
    os._exit(3)
