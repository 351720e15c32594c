"""What is the same for a whole class is worked out once, in a child, and kept by the server."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import streamlit as st

from graphwright.pages.shared.safety import CLASSROOM_JOB_SECONDS
from graphwright.workspace.pool import Job, pool

Result = TypeVar("Result")


def for_everybody(function: Callable[[str], Result], name: str) -> Result:
    """`name` is one of ours, such as a lesson's. No visitor can cancel what others wait for."""
    result: Result = _remembered(function.__qualname__, name, function)
    return result


@st.cache_resource(show_spinner="Running the algorithm…")
def _remembered(kind: str, name: str, _function: Callable[[str], Any]) -> Any:
    return in_child(_function, name)


def in_child(function: Callable[..., Result], *args: Any) -> Result:
    """Wait for a job on small graphs, which leave no weights on disk."""
    with TemporaryDirectory(prefix="graphwright-") as scratch:
        job = Job(partial(function, *args), Path(scratch), time_limit=CLASSROOM_JOB_SECONDS)
        pool.submit(job).finished.wait()
    if job.error:
        raise job.error
    result: Result = job.result
    return result
