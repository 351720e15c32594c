"""Depth layers as a chart, and as overlays for the canvas."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from plotly import graph_objects as go

from graphwright.analysis.critical_path import CriticalPath
from graphwright.analysis.depth import Depths
from graphwright.analysis.depth_layers import Layer
from graphwright.core.steps import Step
from graphwright.views import palette
from graphwright.views.canvas.overlay import Bands, Mark, Numbers, Overlay

_MOST_BARS = 400


def range_overlay(depths: Depths, first: int, last: int, notes: Mapping[int, str]) -> Overlay:
    outside = [node for node, depth in depths.level.items() if not first <= depth <= last]
    return Overlay(dimmed=outside, bands=Bands((first, last) if outside else None, notes=notes))


def path_overlay(path: CriticalPath, *, is_plain: bool) -> Overlay:
    return Overlay(
        "Slack" if is_plain else "Slack (estimated)",
        Numbers(path.slack, "plain" if is_plain else "seconds"),
        marks=[Mark("Critical path", palette.RED, path.nodes, edges=list(pairwise(path.nodes)))],
        bands=Bands(),
    )


def cut_overlay(cut: int, crossing: Sequence[str]) -> Overlay:
    return Overlay(marks=[Mark("Crosses the cut", tensors=crossing)], bands=Bands(cut=cut))


def step_overlay(steps: Sequence[Step], done: int) -> Overlay:
    """The depths found so far, and the tensor that decided the latest."""
    notes = {
        step.nodes[0]: "no depth" if step.state["depth"] is None else f"depth {step.state['depth']}"
        for step in steps[:done]
    }
    marks = [Mark("Visited now", nodes=s.nodes, tensors=s.tensors) for s in steps[:done][-1:]]
    return Overlay(marks=marks, dimmed=[s.nodes[0] for s in steps[done:]], notes=notes)


def cut_chart(layers: Sequence[Layer], cut: int, *, dark: bool = False) -> go.Figure:
    """On a log scale, since it is the narrow places that one looks for."""
    series = {"Bytes that cross": [layer.cut_bytes for layer in layers]}
    figure = layer_chart(layers, series, (layers[0].depth, layers[-1].depth), dark=dark)
    line = {"color": palette.CHANGED.on(dark), "width": 2}
    return figure.update_layout(
        yaxis={"type": "log", "nticks": 4},
        shapes=[
            {
                "type": "line",
                "x0": cut,
                "x1": cut,
                "y0": 0,
                "y1": 0.8,
                "yref": "paper",
                "line": line,
            }
        ],
    )


def layer_chart(
    layers: Sequence[Layer],
    series: Mapping[str, Sequence[float | None]],
    marked: tuple[int, int],
    *,
    dark: bool = False,
) -> go.Figure:
    """A row of bars for each series, over depth. Those in the `marked` range stand out.

    In a very deep graph a bar stands for a run of layers, and shows the largest of them.
    """
    run = -(-len(layers) // _MOST_BARS)
    starts = range(0, len(layers), run)
    depths = [layers[start].depth for start in starts]
    inside = [marked[0] < depth + run and depth <= marked[1] for depth in depths]
    figure = go.Figure()
    for row, (name, values) in enumerate(series.items()):
        axis = str(row + 1) if row else ""
        top, bottom = 1 - row / len(series), 1 - (row + 1) / len(series)
        color, faint = palette.series_color(row).on(dark), palette.EDGE.on(dark)
        figure.add_bar(
            x=depths,
            y=[max(value or 0 for value in values[start : start + run]) for start in starts],
            yaxis=f"y{axis}",
            marker={"color": [color if is_in else faint for is_in in inside], "line_width": 0},
            hovertemplate=f"Depth %{{x}}<br>{name}: %{{y:.3~s}}<extra></extra>",
            unselected={"marker": {"opacity": 1}},
        )
        figure.layout[f"yaxis{axis}"] = {
            "domain": [bottom, top - 0.24 / len(series)],
            "tickformat": "~s",
            "nticks": 3,
            "fixedrange": True,
        }
        figure.add_annotation(
            text=name, x=0, y=top, xref="paper", yref="paper", yanchor="top", yshift=4,
            showarrow=False,
        )  # fmt: skip
    return figure.update_layout(
        showlegend=False,
        bargap=0.15 if len(depths) < 100 else 0,
        hovermode="x",
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        xaxis={"anchor": "free", "position": 0, "fixedrange": True, "tickformat": "d",
               "dtick": 1 if len(depths) < 12 else None},
    )  # fmt: skip
