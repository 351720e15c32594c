"""Depth: how deep and how wide is it, and what is the critical path?"""

import streamlit as st

from graphwright.analysis.depth_result import DepthResult
from graphwright.api.depth import depth
from graphwright.pages.depth_parts.panels import PANELS
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.finding import (
    choose_view,
    count_sentence,
    show_finding,
    sizes_sentence,
)
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.views.depth import depth_finding
from graphwright.workspace.workspace import Workspace


def show() -> None:
    space = start_page("depth", sizes=True)
    found = run_job("Measuring depth", depth, space.model, **space.sizes)
    if found and found.layers:
        _show_depths(space, found)
    elif found:
        st.info("No node of this model depends on an input, so none has a depth.")


@st.fragment
def _show_depths(space: Workspace, found: DepthResult) -> None:
    model = space.model
    show_finding(
        depth_finding(model, found),
        "A layer is all the nodes of one depth.",
        sizes_sentence(found.sizes),
        count_sentence(model, found.depths.level, "that no input reaches"),
    )
    picture, side = st.columns([2, 3])
    with side:
        shown = PANELS[choose_view(space, "depth.view", list(PANELS))](space, found)
        show_notes(found.costs.notes)
        command_box(space, "depth", *shown.flags, *size_flags(space))
    with picture:
        workspace_canvas(space, key="depth-canvas", overlay=shown.overlay, focus=shown.focus)
