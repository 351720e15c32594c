"""Runs a library function in a child process, with progress and Cancel.

plan = run_job("Planning memory", memory, space.model, streams=4, **space.sizes)
if plan is None:
    return  # Progress or the error is on screen. The page runs again when the job ends.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from graphwright.core.errors import GraphwrightError
from graphwright.core.model import Model
from graphwright.pages.shared import safety
from graphwright.pages.shared.failures import offer, show_with_remedies
from graphwright.pages.shared.remedies import Remedy
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import workspace
from graphwright.runtime.process.child import CancelledError
from graphwright.workspace.memo import call_key
from graphwright.workspace.pool import Job, pool

Result = TypeVar("Result")

_INSTANT_SECONDS = 0.4
"""A job that ends this soon never shows a progress bar."""
_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.25, 2.0
_LARGE_NODES = 600
_LARGE_BYTES = 16 << 20

_unfinished: ContextVar[list[Job] | None] = ContextVar("unfinished", default=None)


def run_job(
    label: str,
    function: Callable[..., Result],
    /,
    *args: Any,
    heavy: bool = False,
    patience: float = _INSTANT_SECONDS,
    on_error: Callable[[GraphwrightError], bool | None] | None = None,
    **kwargs: Any,
) -> Result | None:
    """The result of `function(*args, **kwargs)`, remembered for as long as the model is open.

    The job goes on through reruns and page switches. `label` says what it does, and must differ
    between the jobs of one page: asking again under a label abandons the job that had it.
    Jobs that may take many seconds are `heavy`, and queue for the machine. Progress is shown only
    after `patience` seconds. `on_error` may draw more below an error and its remedies, or return
    True to stand in their place.
    """
    space = workspace()
    key = call_key(function, args, kwargs)
    is_new = False

    def submit() -> Job:
        nonlocal is_new
        is_new = True
        job = Job(partial(function, *args, **kwargs), space.scratch, heavy)
        if safety.is_classroom():
            job.time_limit = safety.CLASSROOM_JOB_SECONDS
            job.memory_limit = min(job.memory_limit, safety.CLASSROOM_JOB_BYTES)
        return pool.submit(job)

    job = space.jobs.get(key, submit)
    abandon(label, but=job)
    unfinished = _unfinished.get()
    if not job.finished.wait(patience if is_new else 0):
        if unfinished is not None:
            unfinished.append(job)
        with st.container(key=f"job-{label}"):
            st.fragment(_show_progress, run_every=_pause_between_polls(job))(label, job)
        return None
    if job.error is None:
        result: Result = job.result
        return result
    if unfinished is None:
        retry = Remedy("retry", "Try again", partial(space.jobs.drop, key))
        if isinstance(job.error, CancelledError):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.info(f"{escape(label)} was cancelled.", icon=":material/cancel:")
                offer(retry, label)
        else:
            above = st.empty()
            if not (on_error and on_error(job.error)):
                with above:
                    show_with_remedies(job.error, *args, kwargs, key=label, retry=retry)
    return None


def is_large(model: Model) -> bool:
    """For `heavy`: work on a small model should not wait behind work on a large one."""
    return len(model.nodes) > _LARGE_NODES or model.stored_bytes > _LARGE_BYTES


@contextmanager
def unasked_for() -> Iterator[list[Job]]:
    """Jobs that nobody asked for fail in silence. The list collects those that are still going."""
    unfinished: list[Job] = []
    token = _unfinished.set(unfinished)
    try:
        yield unfinished
    finally:
        _unfinished.reset(token)


def abandon(label: str, *, but: Job | None = None) -> None:
    """End the job that this tab last asked for under a label, since nobody waits for it now."""
    jobs = workspace().jobs
    # Only the job's id is kept, so that a closed tab does not hold on to a model.
    previous = st.session_state.get(f"asked-{label}")
    st.session_state[f"asked-{label}"] = id(but)
    for key, other in jobs.items():
        if id(other) == previous and other is not but and not other.finished.is_set():
            jobs.drop(key)


def run_again(label: str) -> None:
    """Forget the result that this tab last got under a label."""
    workspace().jobs.drop_if(lambda job: id(job) == st.session_state.get(f"asked-{label}"))


def _pause_between_polls(job: Job) -> float:
    """Longer in a long queue, or a class's polls would take the time that its jobs need."""
    return min(_LONGEST_POLL_SECONDS, _POLL_SECONDS * max(1, pool.place_in_queue(job) / 4))


def _show_progress(label: str, job: Job) -> None:
    if job.finished.is_set():
        st.rerun()
    share, detail = 0.0, ""
    if place := pool.place_in_queue(job):
        detail = f"waiting for its turn, number {place} in the queue"
    elif progress := job.progress:
        detail = progress.stage if progress.stage != label else ""
        if progress.total:
            share = min(1.0, progress.done / progress.total)
            detail += f" {progress.done:,} of {progress.total:,}"
        elif progress.done:
            detail += f" {progress.done:,}"
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.progress(share, f"**{escape(label)}**&ensp;:gray[{escape(detail)}]")
        st.button("Cancel", key=f"cancel-{label}", on_click=pool.cancel, args=(job,))
