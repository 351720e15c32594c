"""Verifies the result, or the model at one step, and makes a version of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import streamlit as st

from graphwright.core.steps import Step
from graphwright.pages.optimize_parts.choices import (
    choices_of,
    is_shown,
    starting_point,
)
from graphwright.pages.optimize_parts.shown_step import ShownStep
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.passes import pass_job, verdict_badge
from graphwright.passes.rewrite.optimize import Optimize, Optimized
from graphwright.runtime.compare.models import Verification
from graphwright.workspace.version import Version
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


@dataclass(frozen=True)
class _StepRequest:
    start: Version
    choices: Optimize
    name: str
    step: Optimize
    """What makes the model that was on screen."""
    played: Sequence[Step]
    """The single steps that it must take."""


def request_step(shown: ShownStep) -> None:
    space, made, name = shown.space, shown.made, f"step {shown.head.done}"
    if shown.opened and made < shown.opened.stop:
        name += f", place {made - shown.opened.start}"
    is_reordered = shown.grouped.recorded[:made] != list(range(made))
    step = replace(choices_of(space), stop_after=made, grouped=is_reordered)
    played = shown.grouped.history.played[:made]
    space.transient[_REQUEST] = _StepRequest(
        starting_point(space), choices_of(space), name, step, played
    )


def keep_requested_step(space: Workspace) -> None:
    """The optimizer runs again as far as that step, exactly as the version's command will."""
    request: _StepRequest | None = space.transient.get(_REQUEST)
    if not request or (request.start, request.choices) != (
        starting_point(space),
        choices_of(space),
    ):
        return
    if stopped := pass_job(f"Verifying {request.name}", request.step, request.start.model):
        del space.transient[_REQUEST]
        if stopped.history.played != request.played:
            st.warning(
                f"Nothing was kept: the checks leave out other steps when the run stops at "
                f"{request.name}, so the model would not be the one that was on screen."
            )
            return
        space.keep(request.name, request.step, stopped, parent=request.start)
        st.rerun()
