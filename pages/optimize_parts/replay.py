"""The stepper, the canvas that follows it, and the panels beside them."""

from collections.abc import Sequence

import streamlit as st
from streamlit.elements.lib.mutable_tab_container import TabContainer

from graphwright.pages.optimize_parts import panels
from graphwright.pages.optimize_parts.choices import choices_of
from graphwright.pages.optimize_parts.last_change import show_last_change
from graphwright.pages.optimize_parts.near_misses import show_near_misses
from graphwright.pages.optimize_parts.selection import show_selection
from graphwright.pages.optimize_parts.shown_step import ShownStep
from graphwright.pages.shared.settings import linked
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.runtime.compare.models import Verification
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark
from graphwright.workspace.workspace import Workspace

_TAB = "optimize.tab"
_NEAR_MISSES = "Near misses"


@st.fragment
def replay(shown: ShownStep, verification: Verification | None) -> None:
    space, result = shown.space, shown.result
    shown.show_stepper("rule")
    marks = _protection_marks(choices_of(space))
    picture, side = st.columns([5, 4])
    with picture:
        # At the end, the view stays with the near miss that was selected.
        is_at_end = shown.made == len(result.history)
        is_on_misses = is_at_end and space.settings.get(_TAB) == _NEAR_MISSES
        selection = shown.show_canvas(marks, follows=not is_on_misses)
    with side:
        with st.container(key="optimize-selection"):
            show_last_change(shown)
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
    shown.send_neighbours(marks)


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
