"""The stepper, the canvas that follows it, and the panels beside them."""

from collections.abc import Mapping, Sequence

import streamlit as st
from streamlit.elements.lib.mutable_tab_container import TabContainer

from graphwright.core.shapes.fact import Fact
from graphwright.pages.optimize_parts import panels
from graphwright.pages.optimize_parts.choices import choices_of
from graphwright.pages.optimize_parts.near_misses import show_near_misses
from graphwright.pages.optimize_parts.selection import show_selection
from graphwright.pages.optimize_parts.shown_step import STEPPER, ShownStep
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import playhead, stepper
from graphwright.passes.rewrite.optimize import Optimize, Optimized
from graphwright.runtime.compare.models import Verification
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.rewrite import step_marks
from graphwright.workspace.workspace import Workspace

_TAB = "optimize.tab"
_NEAR_MISSES = "Near misses"


def go_to_step(space: Workspace, result: Optimized, number: int) -> None:
    playhead(space, result.history.played, key=STEPPER).go_to(number)


@st.fragment
def replay(
    space: Workspace,
    result: Optimized,
    verification: Verification | None,
    facts: Mapping[str, Fact],
) -> None:
    steps = result.history.played
    stepper(space, steps, key=STEPPER, start=1, noun="rule", sentence=False)
    shown = ShownStep(space, result.history, playhead(space, steps, key=STEPPER), facts, result)
    picture, side = st.columns([5, 4])
    with picture:
        marks, focus = step_marks(shown.step, shown.model) if shown.step else ([], [])
        if space.settings.get(_TAB) == _NEAR_MISSES and shown.head.done == len(steps):
            focus = []  # The view stays with the near miss that was selected.
        selection = workspace_canvas(
            space,
            key="optimize-canvas",
            model=shown.model,
            overlay=Overlay(marks=[*marks, *_protection_marks(choices_of(space))]),
            focus=focus,
            facts=facts,
            stepping=True,
        )
    with side:
        with st.container(key="optimize-selection"):
            show_selection(shown, selection)
        step, fired, missed, outcome = _tabs(space, len(result.near_misses))
        # Only the open tab is drawn, which keeps a step quick.
        if step.open:
            with step:
                panels.show_step(shown)
        if fired.open:
            with fired:
                panels.show_fired_rules(shown)
        if missed.open:
            with missed:
                show_near_misses(shown)
        if outcome.open:
            with outcome:
                panels.show_verification(verification)
        panels.show_command(shown)
    shown.prepare_next()


def _tabs(space: Workspace, near_misses: int) -> Sequence[TabContainer]:
    labels = {name: name for name in ("Step", "Rules that fired", _NEAR_MISSES, "Verification")}
    labels[_NEAR_MISSES] += f" ({near_misses:,})"
    names = {label: name for name, label in labels.items()}

    def remember(label: str) -> None:
        space.settings[_TAB] = names.get(label, "Step")

    return st.tabs(list(names), **linked(_TAB, labels[space.settings.get(_TAB, "Step")], remember))


def _protection_marks(choices: Optimize) -> list[Mark]:
    kept = Mark("Kept", palette.BLUE, tensors=choices.keep)
    boundary = Mark("Boundary", palette.VIOLET, tensors=choices.boundary)
    return [mark for mark in (kept, boundary) if mark.tensors]
