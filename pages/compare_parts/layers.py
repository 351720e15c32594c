"""The error over depth, and the chosen layer from close by."""

import streamlit as st

from graphwright.analysis.layerwise.detail import inspect_layer
from graphwright.analysis.layerwise.result import LayerComparison, LayerError
from graphwright.core.model import MAIN
from graphwright.core.names import shortened
from graphwright.pages.compare_parts.graphs import PairedGraphs
from graphwright.pages.precision_parts.request import PINS
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.navigation import PAGES
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.text import escape
from graphwright.runtime.compare.metrics import format_error
from graphwright.views.layerwise import error_curve, histograms
from graphwright.workspace.workspace import Workspace


def offer_worst_layer(graphs: PairedGraphs, found: LayerComparison) -> None:
    first = found.first_difference
    if layer := first or next(iter(found.by_own_error), None):
        st.button(
            "Go to the first difference" if first else "Go to the largest error",
            icon=":material/my_location:",
            type="primary" if first else "secondary",
            on_click=graphs.select,
            args=("B", [layer.node.id]),
        )


def show_layers(
    space: Workspace, pair: Pair, graphs: PairedGraphs, found: LayerComparison, provider: str
) -> None:
    chosen = graphs.selected_layer()
    show_chart(
        error_curve(found, chosen, dark=is_dark()),
        key="compare-curve",
        height=170 if chosen else 260,
        on_click=lambda point: graphs.select("B", [found.layers[point["customdata"][0]].node.id]),
    )
    if chosen is None:
        st.caption(
            f"Relative L2 errors, on {escape(found.trial.label)}. A layer's **own** error is what "
            "it adds when it is fed A's values. Click a point or a node to see its tensor."
        )
        return
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        own = "unknown" if chosen.own_error is None else format_error(chosen.own_error)
        st.caption(
            f"**{escape(shortened(chosen.tensor, 44))}**  \n"
            f"own error {own}, inherited {format_error(chosen.inherited_error)}",
            width="stretch",
        )
        _offer_pin(space, pair, chosen)
    models = pair.before.model, pair.after.model
    job = inspect_layer, *models, found.trial, chosen, provider
    if not (detail := run_job("Reading the tensor", *job, heavy=is_large(models[0]))):
        return
    show_chart(histograms(detail, dark=is_dark()), key="compare-histograms", height=140)
    if detail.worst:
        worst = {
            "Worst elements": [str(list(each.index)) for each in detail.worst],
            "A": [f"{each.a:.6g}" for each in detail.worst],
            "B": [f"{each.b:.6g}" for each in detail.worst],
        }
        st.dataframe(worst, hide_index=True, height=180)
    elif detail.shape_a != detail.shape_b and chosen.error:
        st.caption(
            escape(f"Its shape is {list(detail.shape_a)} in A, {list(detail.shape_b)} in B.")
        )
    else:
        st.caption("Every element is the same.")


def _offer_pin(space: Workspace, pair: Pair, layer: LayerError) -> None:
    """Precision starts from A, so A must be a version."""
    node = pair.before.model.nodes[layer.node_a.id]
    if pair.before in space.versions and node.graph == MAIN:
        about = f"Keep this layer precise when **{escape(pair.before.name)}** is quantized."
        if st.button("Pin in Precision", icon=":material/keep:", help=about):
            space.choose(pair.before)
            space.select([node.id])
            space.settings[PINS] = {**space.settings.get(PINS, {}), node.id: "high"}
            st.switch_page(PAGES["precision"].page())
