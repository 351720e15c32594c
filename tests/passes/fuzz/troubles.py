"""A trial that crashes or hangs, in a module that a worker can import by its name."""

import os
import signal

from graphwright.tests.passes.fuzz.trial import Outcome


def troubled(number, *, verify, running_original):
    with running_original():
        if number == "crashes as it is":
            os.kill(os.getpid(), signal.SIGKILL)
    if number == "hangs":
        signal.pause()
    if number == "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    return Outcome(rules={"some-rule"})
