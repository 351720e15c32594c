"""Explore: what is this node, and where do time and memory go?"""

from functools import partial

import streamlit as st

from graphwright.api.profile import ProfileResult, profile
from graphwright.pages.explore_parts.cutting import cut_button, show_cut
from graphwright.pages.explore_parts.inspector import inspect_selection
from graphwright.pages.explore_parts.measures import (
    MEASURES,
    PLAIN_MEASURES,
    TIME,
    overlay_of,
    show_table,
)
from graphwright.pages.shared.canvas import (
    facts_at_sizes,
    navigation_of,
    shown_view,
    workspace_canvas,
)
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.downloads import download_button, file_stem
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.providers import choose_provider
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.text import escape
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.runtime.providers import CPU
from graphwright.views.canvas.export import Format, render
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.timing import timing_lines
from graphwright.workspace.workspace import Workspace

_BY_OPERATOR = "Operator"
_CANVAS = "explore-canvas"
_TIMED_FOR = "explore.timed"
_THREADS = "explore.threads"
_TIMED = "Times are of the graph that ONNX Runtime really runs: fused nodes share their kernel's."
_FORMATS: dict[Format, str] = {
    "svg": "SVG",
    "png": "PNG",
    "dot": "DOT, for Graphviz",
    "html": "Interactive HTML",
}


def show() -> None:
    _explore(start_page("explore", sizes=True))


def _count(space: Workspace) -> ProfileResult | None:
    return run_job("Counting for each node", profile, space.model, measure=False, **space.sizes)


def _time(space: Workspace, *, is_asked: bool) -> ProfileResult | None:
    """Once measured, times stay in the tables, until the version or the sizes change."""
    model, sizes = space.model, space.sizes
    if not is_asked and space.transient.get(_TIMED_FOR) != (model, sizes):
        return None
    with st.container(horizontal=True):
        provider = choose_provider(space)
        threads = st.number_input(
            "Threads", 0, 256, help="0 lets ONNX Runtime choose.", **setting(space, _THREADS, 0)
        )
    timed = run_job(
        "Timing each node",
        profile,
        model,
        heavy=is_large(model),
        provider=provider,
        threads=threads,
        **sizes,
    )
    space.transient[_TIMED_FOR] = timed and (model, sizes)
    if timed and timed.times:
        st.caption(" · ".join(f"{k} {v}" for k, v in timing_lines(timed.times.timing).items()))
        show_notes(timed.times.notes)
    return timed


@st.fragment
def _explore(space: Workspace) -> None:
    model = space.model
    measures = PLAIN_MEASURES if model.is_plain else MEASURES
    picture, side = st.columns([3, 2])
    toolbar = picture.container(horizontal=True, wrap=False)
    chosen = toolbar.segmented_control(
        "Colour by",
        [_BY_OPERATOR, *measures],
        required=True,
        label_visibility="collapsed",
        **setting(space, "explore.measure", _BY_OPERATOR),
    )
    side = side.container(height="stretch")
    with side.container(key="explore-status"):
        show_cut(space)
        found = _count(space)
        found = (found and _time(space, is_asked=chosen == TIME)) or found
    measure = measures.get(chosen or "")
    overlay = space.cached(overlay_of, measure, found) if measure and found else None
    with toolbar:
        st.space("stretch")
        cut_button(space)
        _offer_picture(space, overlay)
    with picture:
        workspace_canvas(space, key=_CANVAS, overlay=overlay)
    with side:
        inspector, nodes, operators = st.tabs(
            ["Inspector", "Nodes", "Operators"],
            key="explore-tabs",
            on_change="rerun",
            height="stretch",
        )
        if inspector.open:
            with inspector.container(key="inspector"):
                inspect_selection(space, found)
        elif found:
            with nodes if nodes.open else operators:
                show_table(space, found, measures, measure, by_operator=not nodes.open)
                _say_how_counted(space, found)


def _say_how_counted(space: Workspace, found: ProfileResult) -> None:
    if space.model.is_plain:
        st.caption("These are the graph's own figures. Measuring time needs an ONNX model.")
    else:
        sizes = describe_symbols(found.sizes.symbols)
        notes = [f"At {sizes}." if sizes else "", "A multiply-add counts as two FLOPs."]
        notes.append(_TIMED if found.times else "Choose Time to measure it.")
        st.caption(escape(" ".join(notes)))
    show_notes(found.costs.notes)
    flags = ["--no-measure"]
    if times := found.times:
        flags = ["--provider", times.provider] if times.provider != CPU else []
        flags += ["--threads", str(times.threads)] if times.threads else []
    command_box(space, "profile", *flags, *size_flags(space))


def _offer_picture(space: Workspace, overlay: Overlay | None) -> None:
    stem, model, facts = file_stem(space), space.model, facts_at_sizes(space, space.model)

    navigation = navigation_of(space, _CANVAS)

    def picture(kind: Format) -> bytes:
        """It runs on the click, so it sees what has been folded since the page was drawn."""
        view = navigation.view(model, overlay or Overlay())
        return render(model, kind, overlay, fold=view, facts=facts)

    folding = shown_view(space, _CANVAS, overlay).folding
    flags = ["--fold", str(folding.level)] if folding.path is None else []
    with st.popover("Save picture", icon=":material/image:", key="explore-picture"):
        for suffix, label in _FORMATS.items():
            download_button(label, partial(picture, suffix), f"{stem}.{suffix}", width="stretch")
        command_box(space, "draw", "-o", f"{stem}.svg", *flags)
