"""Verifies the result, or the model at one step, and makes a version of it."""

from dataclasses import replace

import streamlit as st

from graphwright import optimize
from graphwright.pages.optimize_parts.choices import (
    choices_of,
    is_shown,
    remember_making,
    starting_point,
)
from graphwright.pages.shared.commands import input_flags
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.text import escape
from graphwright.passes.rewrite.optimize import Optimized
from graphwright.runtime.compare.models import Verification
from graphwright.workspace.workspace import Workspace

_REQUEST = "optimize.step-to-keep"


def verified(space: Workspace, unverified: Optimized) -> Optimized | None:
    """The result as the command makes it, without any step that cannot be checked."""
    if not unverified.history.steps:
        return None
    model = starting_point(space).model
    result = run_job(
        "Checking each step and the whole result",
        optimize,
        model,
        inputs=tuple(space.inputs),
        heavy=is_large(model),
        **choices_of(space).keywords(space),
    )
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
        _badge(verification)
    if st.button(
        "Keep as a version",
        key="optimize-keep-result",
        type="primary",
        icon=":material/bookmark_add:",
        disabled=verification is None,
    ):
        _keep(space, "optimized", result, verification)


def _badge(verification: Verification) -> None:
    story = escape(verification.summary)
    if verification.equal:
        st.badge("Verified", icon=":material/verified:", color="green", help=story)
    else:
        st.badge("Not verified", icon=":material/warning:", color="orange", help=story)


def request_step(space: Workspace, number: int) -> None:
    space.settings[_REQUEST] = starting_point(space), choices_of(space), number


def keep_requested_step(space: Workspace) -> None:
    """The optimizer runs again as far as that step, exactly as the version's command will."""
    start, choices, number = space.settings.get(_REQUEST, (None, None, 0))
    if start is not starting_point(space) or choices != choices_of(space):
        return
    stopped = run_job(
        f"Verifying step {number:,}",
        optimize,
        start.model,
        stop_after=number,
        inputs=tuple(space.inputs),
        heavy=is_large(start.model),
        **choices.keywords(space),
    )
    if stopped:
        del space.settings[_REQUEST]
        _keep(space, f"step {number}", stopped, stopped.verification, "--stop-after", str(number))


def _keep(
    space: Workspace,
    name: str,
    result: Optimized,
    verification: Verification | None,
    *flags: str,
) -> None:
    command = ["optimize", *choices_of(space).flags(space), *flags, *input_flags(space)]
    parent = starting_point(space)
    space.add_version(name, result.model, command, verification=verification, parent=parent)
    remember_making(space)
    st.rerun()
