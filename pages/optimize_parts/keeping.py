"""Verifies the result, or the model at one step, and makes a version of it."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.api.optimize import Optimized, optimize, verify_history
from graphwright.core.run.verify import Verification
from graphwright.pages.optimize_parts.choices import choices_of, starting_point
from graphwright.pages.shared.commands import input_flags
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import page_link
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.workspace import Workspace

_REQUEST = "optimize.step-to-keep"


def offer_to_keep(
    space: Workspace, result: Optimized, actions: DeltaGenerator
) -> Verification | None:
    """The button goes among the `actions`; progress and a mismatch go here."""
    if not result.history.steps:
        return None
    verification = run_job(
        "Running the result against the original",
        verify_history,
        result.history,
        result.may_refuse_empty,
        dims=choices_of(space).fixed_dims(space),
        inputs=tuple(space.inputs),
        heavy=is_large(result.history.original),
    )
    with actions:
        if space.model is result.model:
            page_link("export", "Kept. Export it")
            return verification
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
    return verification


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
    st.rerun()
