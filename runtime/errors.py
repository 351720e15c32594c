"""The error for what ONNX Runtime refuses, with its message cut down to what a user needs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from graphwright.core.errors import GraphwrightError, InputError, one_line

_PREAMBLE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:")
_FAILED_NODE = re.compile(
    r"Non-zero status code returned while running (\S+) node\. "
    r"Name:('.*?') Status Message:"
)
_SOURCE_LOCATION = re.compile(
    r"\S+\.(?:cc|h|cpp):\d+ (?:[^()]*::[^()]*\(.*?\)(?: const)? )?(?:\[with .*?\] )?"
)


class RunError(GraphwrightError):
    """ONNX Runtime could not load a model, or could not run it on some inputs."""

    exit_status = InputError.exit_status


@contextmanager
def as_run_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's exceptions have no base class of their own.
        message = _SOURCE_LOCATION.sub("", _PREAMBLE.sub("", one_line(error, 2000)))
        message = _FAILED_NODE.sub(r"in the \1 node \2:", message).replace(" node '':", " node:")
        raise RunError(one_line(message)) from None
