"""Verifies the result, or the model at one step, and makes a version of it."""

from dataclasses import replace

import streamlit as st

from graphwright.pages.optimize_parts.choices import (
    choices_of,
    is_shown,
    starting_point,
)
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.passes import pass_job, verdict_badge
from graphwright.passes.rewrite.optimize import Optimized
from graphwright.runtime.compare.models import Verification
from graphwright.workspace.workspace import Workspace

_REQUEST = "optimize.step-to-keep"


def verified(space: Workspace, unverified: Optimized) -> Optimized | None:
    """The result as the command makes it, without any step that cannot be checked."""
    if not unverified.history.steps:
        return None
    label = "Checking each step and the whole result"
    result = pass_job(label, choices_of(space), starting_point(space).model)
    if result is None or result.history.played != unverified.history.played:
        return result
    # The same steps: what has been drawn of them can stay.
    return replace(unverified, verification=result.verification, checks=result.checks)


def offer_to_keep(space: Workspace, result: Optimized, verification: Verification | None) -> None:
    if not result.history.steps:
        return
    if is_shown(space):
        page_link("export", "Kept. Export it")
        return
    if verification is not None:
        verdict_badge({"optimized": result.verdict})
    if st.button(
        "Keep as a version",
        key="optimize-keep-result",
        type="primary",
        icon=":material/bookmark_add:",
        disabled=verification is None,
    ):
        space.keep("optimized", choices_of(space), result, parent=starting_point(space))
        st.rerun()


def request_step(space: Workspace, number: int) -> None:
    space.transient[_REQUEST] = starting_point(space), choices_of(space), number


def keep_requested_step(space: Workspace) -> None:
    """The optimizer runs again as far as that step, exactly as the version's command will."""
    start, choices, number = space.transient.get(_REQUEST, (None, None, 0))
    if start is not starting_point(space) or choices != choices_of(space):
        return
    step = replace(choices, stop_after=number)
    if stopped := pass_job(f"Verifying step {number:,}", step, start.model):
        del space.transient[_REQUEST]
        space.keep(f"step {number}", step, stopped, parent=start)
        st.rerun()
