"""Streams: what can run at once, and which stream waits for which?"""

from typing import Any

import streamlit as st

from graphwright.analysis.streams.result import StreamsResult
from graphwright.core.units import counted
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.finding import Shown, choose_view, show_finding, sizes_sentence
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.scheduling import (
    assigned_streams,
    choose_count,
    choose_measured,
    share_count,
    stream_flags,
)
from graphwright.pages.streams_parts.panels import PANELS, follow_click
from graphwright.views.streams import streams_finding
from graphwright.workspace.workspace import Workspace


def show() -> None:
    space = start_page("streams", sizes=True)
    finding = st.container()
    picture, side = st.columns([2, 3])
    with side:
        with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
            choice = {
                "streams": choose_count(space, "streams", 4),
                "measured": choose_measured(space),
            }
        found = assigned_streams(space, choice)
    # Until there are streams to colour it by, the plain graph keeps the canvas in its place.
    shown = Shown()
    if found and found.schedule.streams:
        with finding:
            _show_finding(space, found)
        with side:
            shown = _show_streams(space, found, choice)
    with picture:
        workspace_canvas(
            space,
            key="streams-canvas",
            overlay=shown.overlay,
            on_select=lambda selection: follow_click(space, found, selection),
        )


def advice(space: Workspace) -> list[Advice]:
    found = assigned_streams(space, {"streams": 4, "measured": False})
    if not found or len(found.schedule.streams) < 2:
        return []
    saved = 1 - 1 / found.predicted_speedup
    return [
        Advice(
            f"{saved:.0%} less time on {len(found.schedule.streams)} streams",
            f"A prediction from {found.basis} node times, with a processor for each stream "
            f"and {counted(len(found.schedule.syncs), 'wait')} that cost nothing.",
            gain=saved,
        )
    ]


def _show_finding(space: Workspace, found: StreamsResult) -> None:
    show_finding(
        streams_finding(space.model, found),
        f"From {found.basis} node times, if each stream has a processor and waiting is free.",
        "No speed-up has been measured.",
        sizes_sentence(found.sizes),
    )


def _show_streams(space: Workspace, found: StreamsResult, choice: dict[str, Any]) -> Shown:
    view = choose_view(space, "streams.view", list(PANELS))
    if view == "Export":
        # Memory is to plan for what is exported here, even if nobody touched the number.
        share_count(space, choice["streams"] or "max")
    shown = PANELS[view](space, found)
    show_notes(found.notes)
    command_box(space, "streams", *stream_flags(choice), *shown.flags, *size_flags(space))
    return shown
