"""Draws one frame: its graph on the canvas, and the state that goes beside it."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import streamlit as st

from graphwright.core.units import counted
from graphwright.lessons.lesson import Marking
from graphwright.pages.shared.canvas import graph_canvas
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.text import escape
from graphwright.views.animation import Frame

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_FAULTS = 4
_CHART_HEIGHT = 230
_figures = WeakKeyDictionary[Frame, dict[bool, "Figure"]]()
"""Building a chart costs more than the rest of a step, and a class looks at the same ones."""


def show_graph(
    frame: Frame, key: str, *, stepping: bool = False, height: int | None = None
) -> None:
    graph_canvas(
        frame.model,
        key=f"{key}-canvas",
        overlay=frame.named_overlay,
        focus=frame.focus,
        facts=frame.facts,
        stepping=stepping,
        height=height,
    )


def show_state(frame: Frame, key: str) -> None:
    dark = is_dark()
    if frame.chart:
        drawn = _figures.setdefault(frame, {})
        if dark not in drawn:
            drawn[dark] = frame.chart(dark=dark)
        show_chart(drawn[dark], key=f"{key}-chart", height=_CHART_HEIGHT)
    if frame.diagram:
        # Under one name, the browser would spend longer on morphing edges than on the rest.
        source = frame.diagram(dark=dark).replace("digraph", f"digraph frame_{id(frame)}", 1)
        st.container(key=f"{key}-diagram").graphviz_chart(source)
    if frame.table:
        st.html(frame.table.to_html())


def show_verdict(verdict: Marking, objection: str) -> None:
    if not verdict.faults:
        st.success(f"**Right.** {escape(verdict.praise)}", icon=":material/check_circle:")
        return
    lines = [f"- {escape(fault)}" for fault in verdict.faults[:_MOST_FAULTS]]
    if rest := len(verdict.faults[_MOST_FAULTS:]):
        lines.append(f"- And {counted(rest, 'more fault')}.")
    st.warning("\n".join([f"**{objection}**", *lines]), icon=":material/rule:")
