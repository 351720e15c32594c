"""Precision: how much can be 8-bit within my error budget?"""

from dataclasses import replace

import streamlit as st

from graphwright.core.io.save import file_bytes
from graphwright.core.model import MAIN
from graphwright.core.units import counted, format_bytes
from graphwright.pages.precision_parts.request import PINS, SearchRequest, ask, pins
from graphwright.pages.precision_parts.results import Views
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large
from graphwright.pages.shared.passes import pass_job
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.precision.result import QuantizeResult
from graphwright.passes.precision.scope import (
    layer_weight_bytes,
    quantized_operator,
    require_quantizable,
)
from graphwright.views.canvas.overlay import Overlay
from graphwright.workspace.workspace import Workspace

_ASKED = "precision.asked"
_WORTH_ADVISING_BYTES = 16 << 10
_UNASKED_BYTES = 128 << 10
"""A model with no more weights than this is searched without waiting for the button."""


def show() -> None:
    space = start_page("precision", sizes=True, target=True)
    if (parent := space.version.parent) and quantized_operator(space.model):
        st.info("This version is already quantized.")
        st.button(f"Go back to {escape(parent.name)}", on_click=space.choose, args=(parent,))
        return
    require_quantizable(space.model)
    is_slow = is_large(space.model) or layer_weight_bytes(space.model) > _UNASKED_BYTES
    with st.container(horizontal=True, vertical_alignment="center"):
        request = ask(space)
        asked = _confirmed(space, request) if is_slow else request
        if request.step.generated_data:
            st.badge("Generated inputs: a demonstration only", color="orange")
    result = None
    with st.container(key="precision-job"):
        if asked:
            result = pass_job("Searching", asked.step, asked.model, heavy=is_slow)
        if asked and asked != request:
            result = None
            st.info("The data or the settings have changed since the last search. Search again.")
    _show_model(space, request, result)


def advice(space: Workspace) -> list[Advice]:
    model = space.model
    weights = 0 if model.is_plain or quantized_operator(model) else layer_weight_bytes(model)
    if weights < _WORTH_ADVISING_BYTES:
        return []
    return [
        Advice(
            f"{format_bytes(weights)} of weights → {format_bytes(weights / 4)} in 8 bits",
            "A prediction, for all layers. With sample data, a search measures error and speed.",
            gain=0.75 * weights / space.cached(file_bytes, model),
        )
    ]


def _confirmed(space: Workspace, request: SearchRequest) -> SearchRequest | None:
    """A search of a large model takes a minute, so it waits for the button."""
    asked: SearchRequest | None = space.transient.get(_ASKED)
    st.button(
        "Search",
        type="primary",
        icon=":material/play_arrow:",
        disabled=asked == request,
        on_click=space.transient.update,
        args=({_ASKED: request},),
    )
    return asked if asked and asked.model is space.model else None


@st.fragment
def _show_model(space: Workspace, request: SearchRequest, result: QuantizeResult | None) -> None:
    if not request.has_current_data:
        st.rerun()  # A file has changed since the whole page last ran.
    picture, side = st.columns([3, 2])
    above_canvas = picture.container(key="precision-controls")
    overlay, focus, step = Overlay(), list[int](), request.step
    with side:
        if result:
            views = Views(space, request, result, above_canvas)
            overlay, focus = _show_result(space, views)
            step = views.step
        else:
            _introduce()
        pass_box(space, step, f"{space.model.name}.quantized.onnx")
    with above_canvas:
        _offer_pins(space, result)
    with picture:
        notes = {node: f"pinned {precision}" for node, precision in pins(space).items()}
        overlay = replace(overlay, notes=notes)
        workspace_canvas(space, key="precision-canvas", overlay=overlay, focus=focus)


def _introduce() -> None:
    st.markdown(
        "Integers are faster and smaller than floats, and less exact. The search runs the model "
        "on your data, finds the layers that cannot bear them, and keeps the fastest mix whose "
        "error meets your target. Samples held out of the search then confirm it.\n\n"
        "A **ratio** of 0 asks for the error of the high precision, and 1 accepts that of the "
        "low. Select nodes in the graph to pin them to either."
    )


def _show_result(space: Workspace, views: Views) -> tuple[Overlay, list[int]]:
    result = views.result
    shows = {
        "Candidates": views.candidates,
        "Steps": views.search,
        "Sensitivity": views.sensitivity,
    }
    view = st.segmented_control(
        "View",
        shows,
        required=True,
        label_visibility="collapsed",
        width="stretch",
        **setting(space, "precision.view", "Candidates"),
    )
    if not result.meets(views.picked):
        st.warning(
            escape(f"For candidate {views.picked.number}, {result.verdict_on(views.picked)}.")
        )
    picture = shows[view or "Candidates"]()
    facts = [f"{result.samples.describe()}; latency {result.latency_label}.", *result.notes]
    st.caption(worded(" ".join(facts)))
    return picture


def _offer_pins(space: Workspace, result: QuantizeResult | None) -> None:
    nodes, pinned = space.model.nodes, pins(space)
    selected = [node for node in space.selection if node in nodes and nodes[node].graph == MAIN]
    if not selected and not pinned:
        return
    reason = result.left_alone.get(selected[0]) if result and len(selected) == 1 else None
    changes = {
        "Pin precise": {**pinned, **dict.fromkeys(selected, "high")},
        "Pin low": {**pinned, **dict.fromkeys(selected, "low")},
        "Unpin" if selected else "Unpin all": {
            node: precision
            for node, precision in pinned.items()
            if selected and node not in selected
        },
    }
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        status = f"{counted(len(selected), 'node')} selected, {len(pinned):,} pinned"
        st.caption(worded(f"Left alone: {reason}." if reason else status), width="stretch")
        for label, changed in changes.items():
            if st.button(label, disabled=changed == pinned):
                space.settings[PINS] = changed
                st.rerun()
