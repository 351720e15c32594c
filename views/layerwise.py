"""Where two models part, as overlays and charts."""

import math
from collections.abc import Sequence
from typing import Literal

import plotly.graph_objects as go

from graphwright.analysis.layerwise.detail import TensorDetail
from graphwright.analysis.layerwise.result import LayerComparison, LayerError
from graphwright.core.model import NodeId
from graphwright.runtime.compare.metrics import format_error
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark, Numbers, Overlay
from graphwright.views.model_chart import UNDIMMED

Side = Literal["A", "B"]

_LEAST_DRAWN = 1e-8
_MOST_DRAWN = 10.0
"""The scale is logarithmic, so an error of 0 and an unbounded one are drawn at its ends."""
_LEGEND = {"orientation": "h", "y": 1.02, "yanchor": "bottom"}


def main_node(layer: LayerError, side: Side) -> NodeId:
    return layer.node_a.id if side == "A" else layer.node.id


def error_overlay(found: LayerComparison, side: Side, *, own: bool) -> Overlay:
    errors = {
        main_node(layer, side): min(error, _MOST_DRAWN)
        for layer in found.layers
        if (error := layer.own_error if own else layer.error)
    }
    marks = []
    if first := found.first_difference:
        marks.append(Mark("First difference", palette.RED, [main_node(first, side)]))
    for each in found.non_finite:
        if each.model == side:
            marks.append(Mark(f"First {each.kind}", palette.VIOLET, [each.node.id]))
    return Overlay("Own error" if own else "Total error", Numbers(errors, log=True), marks=marks)


def error_curve(found: LayerComparison, chosen: LayerError | None, *, dark: bool) -> go.Figure:
    """Both errors against depth. `customdata` starts with the layer's place in `found.layers`."""
    figure, layers = go.Figure(), found.layers

    def add(name: str, places: Sequence[int], own: bool, **style: object) -> None:
        errors = [(layers[p].own_error or 0) if own else layers[p].error for p in places]
        figure.add_scatter(
            x=[layers[place].depth for place in places],
            y=[min(max(error, _LEAST_DRAWN), _MOST_DRAWN) for error in errors],
            customdata=[[p, format_error(error)] for p, error in zip(places, errors, strict=True)],
            name=name,
            hovertemplate=f"depth %{{x}}<br>{name} %{{customdata[1]}}<extra></extra>",
            unselected=UNDIMMED,
            **{"mode": "markers", **style},
        )

    every = range(len(layers))
    worst_at = {layers[p].depth: p for p in sorted(every, key=lambda p: layers[p].error)}
    line = {"color": palette.BLUE.on(dark), "width": 2}
    curve = [worst_at[depth] for depth in sorted(worst_at)]
    add("total", curve, False, mode="lines+markers", line=line, marker={"size": 3})
    rounding = [p for p in every if layers[p].own_error and not layers[p].differs]
    add("own", rounding, True, marker={"color": palette.EDGE.on(dark), "size": 5})
    cross = {"color": palette.RED.on(dark), "size": 10, "symbol": "x"}
    add("beyond rounding", [p for p in every if layers[p].differs], True, marker=cross)
    if chosen:
        figure.add_vline(chosen.depth, line_color=palette.ACCENT.on(dark), line_dash="dot")
    return figure.update_layout(
        xaxis={"title": {"text": "Depth in B", "standoff": 2}},
        yaxis={"type": "log", "exponentformat": "power", "fixedrange": True},
        legend=_LEGEND,
    )


def histograms(detail: TensorDetail, *, dark: bool) -> go.Figure:
    """The counts are on a logarithmic scale, where a few outliers still show."""
    figure = go.Figure()
    sides = ("A", detail.counts_a, palette.BLUE), ("B", detail.counts_b, palette.ORANGE)
    for name, counts, color in sides:
        figure.add_bar(
            x=[(low + high) / 2 for low, high in zip(detail.edges, detail.edges[1:], strict=False)],
            y=counts,
            name=name,
            marker={"color": color.on(dark), "opacity": 0.6},
            hovertemplate=f"{name}: %{{y:,}} near %{{x:.3g}}<extra></extra>",
        )
    highest = math.log10(max(1, *detail.counts_a, *detail.counts_b))
    axis = {"type": "log", "range": [-0.5, highest + 0.2], "dtick": 1, "fixedrange": True}
    return figure.update_layout(barmode="overlay", bargap=0, yaxis=axis, legend=_LEGEND)
