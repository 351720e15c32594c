"""Precision: how few bits can each layer bear, within my error or size?"""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.core.io.save import file_bytes
from graphwright.core.model import MAIN
from graphwright.core.units import counted, format_bytes
from graphwright.pages.precision_parts.outcome import offer_next_steps, show_outcome
from graphwright.pages.precision_parts.panels import PrecisionPanels
from graphwright.pages.precision_parts.picking import Picking
from graphwright.pages.precision_parts.request import PINS, SearchRequest, ask, pins
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.finding import Shown
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large
from graphwright.pages.shared.passes import pass_job
from graphwright.pages.shared.prompting import is_decoder
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.precision.result import QuantizeResult
from graphwright.passes.precision.scope import (
    layer_weight_bytes,
    quantized_operator,
    require_quantizable,
)
from graphwright.views.precision import candidate_figures
from graphwright.workspace.workspace import Workspace

_ASKED = "precision.asked"
_WORTH_ADVISING_BYTES = 16 << 10
_UNASKED_BYTES = 128 << 10
"""A model with no more weights than this is searched without waiting for the button."""


def show() -> None:
    space = start_page("precision", sizes=True, target=True)
    if (parent := space.version.parent) and quantized_operator(space.model):
        st.info("This version is already quantized.")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button(f"Go back to {escape(parent.name)}", on_click=space.choose, args=(parent,))
            offer_next_steps(space, space.version)
        return
    require_quantizable(space.model)
    if (decodes := is_decoder(space, space.model)) is None:
        return
    is_slow = is_large(space.model) or layer_weight_bytes(space.model) > _UNASKED_BYTES
    with st.container(horizontal=True, vertical_alignment="center"):
        request = ask(space, is_decoder=decodes)
        asked = _confirmed(space, request) if is_slow else request
        if request.step.generated_data:
            st.badge("Generated inputs: a demonstration only", color="orange")
        elif request.writes_own_text:
            about = "It needs no data. Real text, under “Add data”, gives a better model."
            st.badge("Self-sampled text", icon=":material/edit_note:", help=about)
    result = None
    with st.container(key="precision-job"):
        if asked:
            label = "Quantizing" if asked.step.scheme else "Searching"
            result = pass_job(label, asked.step, asked.model, heavy=is_slow)
        if asked and asked != request:
            result = None
            st.info("The data or the settings have changed since the last run. Run it again.")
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
        "Quantize" if request.step.scheme else "Search",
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
    picking = Picking.of(space, request, result) if result else None
    with st.container(key="precision-outcome"):
        if picking:
            picking.measure()
            show_outcome(picking)
    picture, side = st.columns([5, 6])
    above_canvas = picture.container(key="precision-controls")
    with side:
        shown = _show_result(picking, above_canvas) if picking else _introduce(request)
        step = picking.step if picking else request.step
        pass_box(space, step, f"{space.model.name}.quantized.onnx")
    with above_canvas:
        _offer_pins(space, result)
    with picture:
        notes = {node: f"pinned {precision}" for node, precision in pins(space).items()}
        overlay = replace(shown.overlay, notes=notes)
        workspace_canvas(space, key="precision-canvas", overlay=overlay, focus=shown.focus)


def _introduce(request: SearchRequest) -> Shown:
    if request.step.scheme:
        st.markdown(
            "Every layer gets this scheme, with no search. With **Any error** the result is "
            "measured and taken as it is. For weights alone, **Do not measure** runs nothing: "
            "that is quickest, but the error is larger at 4 bits, and stays unknown."
        )
    else:
        st.markdown(
            "Fewer bits are smaller and often faster, but less exact. The search runs the model, "
            "finds the layers that cannot bear them, and keeps the best mix that meets your "
            "target. Samples held out of the search then confirm it.\n\n"
            "A **ratio** of 0 asks for the error of the high precision, and 1 accepts that of the "
            "low. A **maximum size** asks for the least error that fits. Select nodes in the "
            "graph to pin them to either precision."
        )
    if request.is_decoder:
        st.markdown(
            "This is a **language model**, so it needs no data: it can sample text itself. If it "
            "will run in ONNX Runtime, choose **onnxruntime** under Target, which allows that "
            "runtime's own operators."
        )
    return Shown()


def _show_result(picking: Picking, above_canvas: DeltaGenerator) -> Shown:
    result = picking.result
    show_figures(candidate_figures(result, picking.picked))
    shown = PrecisionPanels(picking, above_canvas).show()
    facts = [] if picking.must_be_measured else list(picking.made.notes)
    if result.samples.used:
        facts.insert(0, f"{result.samples.describe()}; latency {result.latency_label}.")
    st.caption(worded(" ".join(facts)))
    return shown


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
