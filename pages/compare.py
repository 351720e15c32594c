"""Compare: are these two the same, where do they part, and which is faster?"""

from dataclasses import replace
from functools import partial

import streamlit as st

from graphwright.analysis.diff import Difference, find_difference
from graphwright.analysis.layerwise.result import LayerComparison
from graphwright.core.history import History
from graphwright.core.model import Model
from graphwright.core.units import capitalized
from graphwright.pages.compare_parts.changes import list_changes
from graphwright.pages.compare_parts.decoding import show_decoding_speed, show_quality
from graphwright.pages.compare_parts.graphs import PairedGraphs
from graphwright.pages.compare_parts.layers import offer_worst_layer, show_layers
from graphwright.pages.compare_parts.question import choose_check, choose_pair, opened_file
from graphwright.pages.shared.commands import show_commands
from graphwright.pages.shared.finding import choose_view
from graphwright.pages.shared.header import offer_later_version, start_page
from graphwright.pages.shared.jobs import is_large, run_job, unasked_for
from graphwright.pages.shared.pairs import (
    Pair,
    offer_report,
    pair_commands,
    show_measurements,
    show_outputs,
)
from graphwright.pages.shared.passes import require_allowed
from graphwright.pages.shared.prompting import is_decoder, prompt_box
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.wording import worded
from graphwright.passes.verify import Verify
from graphwright.passes.verify_result import Comparison
from graphwright.runtime.providers import CPU
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.comparison import PLAIN_GRAPH
from graphwright.views.diff import diff_overlay
from graphwright.views.layerwise import Side, error_overlay
from graphwright.workspace.workspace import Workspace

_PANELS = ("Layers", "Changes", "Outputs", "Speed", "Report")
_COLORS = ("Own error", "Total error", "Changes")


def show() -> None:
    space = start_page("compare", sizes=True)
    controls = st.container(horizontal=True, vertical_alignment="center")
    status = st.container(key="compare-status")
    # It comes first, or it would be drawn twice for a moment as the jobs' progress goes.
    verdict = status.container(
        key="compare-verdict", horizontal=True, vertical_alignment="center", wrap=False
    )
    with status:
        file = opened_file(space)
    with controls:
        pair = choose_pair(space, file)
        check = choose_check(space, pair)
        st.space("stretch")
        colors = st.selectbox(
            "Colour by",
            _COLORS,
            label_visibility="collapsed",
            icon=":material/palette:",
            width=165,
            **setting(space, "compare.colors", _COLORS[0]),
        )
    with status:
        if space.versions[-1] not in (pair.before, pair.after):
            offer_later_version(space, "Compare")
        found = _compared(space, pair, check)
        difference = run_job("Matching nodes", find_difference, pair.before.model, pair.after.model)
        layers = found.by_layer if found is not None else None
        graphs = PairedGraphs(space, pair, difference, layers)
        if found is not None:
            with verdict:
                _show_verdict(pair, found)
                if layers:
                    offer_worst_layer(graphs, layers)
    left, right, panel = st.columns([1, 1, 1.05])
    with panel:
        _show_panel(space, pair, graphs, check, found, difference)
    overlay = partial(space.cached, _overlay, colors, layers, difference)
    with left.container(gap="xsmall"):
        graphs.draw("A", overlay("A"))
    with right.container(gap="xsmall"):
        graphs.draw("B", overlay("B"), f" on {check.provider}" if check.provider else "")


def _compared(space: Workspace, pair: Pair, check: Verify) -> Comparison | None:
    """None until the job has ended, and if there is nothing to compare."""
    a, b = pair.before.model, pair.after.model
    if pair.is_single and not check.provider:
        st.info("Choose another version, a file or a provider to compare this model with.")
        return None
    if a.is_plain or b.is_plain:
        return Comparison(PLAIN_GRAPH.status, PLAIN_GRAPH.reason)
    require_allowed(check)
    history = space.cached(Pair.history, pair)
    return run_job("Comparing", _compare, check, a, b, history, heavy=is_large(a) or is_large(b))


def _compare(check: Verify, a: Model, b: Model, history: History | None) -> Comparison:
    """The Speed panel times a decoder when it is opened."""
    return replace(check, timing=False).compare(a, b, history)


def _show_verdict(pair: Pair, found: Comparison) -> None:
    box, headline = st.error, found.summary
    if found:
        box = st.success
    elif found.status == "not verified":
        box = st.warning
    elif found.met is None and pair.intended_changes:
        box, headline = st.info, "not meant to be equal"
    sentences = [headline, *found.findings()]
    box(worded(" ".join(f"{capitalized(text)}." for text in sentences)))


def _show_panel(
    space: Workspace,
    pair: Pair,
    graphs: PairedGraphs,
    check: Verify,
    found: Comparison | None,
    difference: Difference | None,
) -> None:
    a, b = pair.before, pair.after
    with unasked_for():
        panels = (*_PANELS, "Prompt") if is_decoder(space, a.model) else _PANELS
    shown = choose_view(space, "compare.panel", panels)
    provider = check.provider or CPU
    if shown == "Layers" and found is not None and found.by_layer:
        show_layers(space, pair, graphs, found.by_layer, provider)
    elif shown == "Changes" and difference:
        list_changes(space, pair, graphs, difference)
    elif shown in ("Layers", "Outputs"):
        show_quality(found)
        show_outputs(found)
    elif shown == "Speed":
        if (found is None and not pair.is_single) or show_decoding_speed(space, pair, provider):
            show_measurements(space, pair, found, provider, columns=2)
    elif shown == "Prompt":
        prompt_box(space, a.model, b.model, (f"A: {a.name}", f"B: {b.name}"))
        if provider != CPU:
            st.caption("Here both run on the CPU.")
    elif shown == "Report":
        commands = pair_commands(space, pair, check)
        offer_report(space, pair, found, None, commands)
        show_commands(commands)


def _overlay(
    colors: str, layers: LayerComparison | None, difference: Difference | None, side: Side
) -> Overlay | None:
    if layers and colors != "Changes":
        return error_overlay(layers, side, own=colors == "Own error")
    return diff_overlay(difference, after=side == "B") if difference else None
