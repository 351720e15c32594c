"""Depth layers as a chart, and as overlays for the canvas."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import pairwise
from statistics import median
from typing import Any

from graphwright.analysis.critical_path import CriticalPath
from graphwright.analysis.depth import Depths
from graphwright.analysis.depth_layers import DepthLayer
from graphwright.analysis.depth_result import DepthResult
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted, format_bytes
from graphwright.views import palette
from graphwright.views.amounts import as_number, format_share, format_time, or_unknown
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.canvas.overlay import Bands, Mark, Numbers, Overlay
from graphwright.views.model_chart import (
    UNDIMMED,
    ModelChart,
    chart_text,
    describe_place,
    time_ticks,
)
from graphwright.views.palette import Color

_MOST_BARS = 400
_FEW_LAYERS = 12
_UNEVEN = 12
"""Where the widest layer is so many times the median, widths get a log scale."""
_OUTLIER = 4
"""A layer that takes so many times as long as any other is cut off, so that those show."""
_TITLE_PIXELS = 30


def depth_finding(model: Model, found: DepthResult) -> str:
    """As Markdown."""
    path = found.critical_path
    shape = f"**{counted(len(found.layers), 'layer')}** deep and at most {found.width:,} wide."
    if not path.length:
        return f"{shape} No node takes any time."
    basis = "cost" if model.is_plain else "estimated time"
    gain = (
        f"could be at most **{path.parallelism:,.2f}×** as fast"
        if path.parallelism >= 1.005
        else "would gain next to nothing"
    )
    return (
        f"{shape} The critical path holds **{format_share(path.length, path.work)}** of the "
        f"{basis}, so a parallel run {gain}."
    )


def overview_overlay(model: Model, found: DepthResult) -> Overlay:
    """The architecture by its time on the critical path. A model with none is drawn in layers."""
    path = found.critical_path
    mark = Mark("Critical path", palette.RED, edges=list(pairwise(path.nodes)))
    if architecture_of(model, MAIN) is None:
        return Overlay(marks=[replace(mark, nodes=path.nodes)], bands=Bands())
    times = {node: found.costs.time[node] for node in path.nodes}
    if model.is_plain:
        return Overlay("Largest cost", Numbers(times), marks=[mark], whole=True)
    return Overlay("Time on the path", Numbers(times, "seconds"), marks=[mark], whole=True)


def range_overlay(
    depths: Depths, first: int, last: int, notes: Mapping[int, str], *, rows: bool
) -> Overlay:
    """With `rows`, every node is drawn in the row of its depth, and nothing is folded."""
    outside = [node for node, depth in depths.level.items() if not first <= depth <= last]
    if rows:
        return Overlay(dimmed=outside, bands=Bands((first, last) if outside else None, notes=notes))
    return Overlay(dimmed=outside, whole=not outside)


def path_overlay(path: CriticalPath, *, is_plain: bool) -> Overlay:
    return Overlay(
        "Slack" if is_plain else "Slack (estimated)",
        Numbers(path.slack, "plain" if is_plain else "seconds"),
        marks=[Mark("Critical path", palette.RED, path.nodes, edges=list(pairwise(path.nodes)))],
        bands=Bands(),
    )


def cut_overlay(depths: Depths, cut: int, crossing: Sequence[str], *, rows: bool) -> Overlay:
    """Without `rows` there is no line to draw, so what lies below the cut fades."""
    marks = [Mark("Crosses the cut", tensors=crossing)]
    if rows:
        return Overlay(marks=marks, bands=Bands(cut=cut))
    return Overlay(marks=marks, dimmed=[n for n, depth in depths.level.items() if depth > cut])


def step_overlay(steps: Sequence[Step], done: int) -> Overlay:
    """The depths found so far, and the tensor that decided the latest."""
    notes = {
        step.nodes[0]: "no depth" if step.state["depth"] is None else f"depth {step.state['depth']}"
        for step in steps[:done]
    }
    marks = [Mark("Visited now", nodes=s.nodes, tensors=s.tensors) for s in steps[:done][-1:]]
    return Overlay(marks=marks, dimmed=[s.nodes[0] for s in steps[done:]], notes=notes)


def layer_chart(
    model: Model,
    found: DepthResult,
    marked: tuple[int, int] | None = None,
    *,
    height: int,
    dark: bool = False,
) -> ModelChart:
    """Over depth: each layer's width, and its time on and off the critical path.

    Layers outside the `marked` range are faint.
    """
    chart, time = _depth_chart(model, found, height, dark), found.costs.time
    critical, middle = set(found.critical_path.nodes), chart.top * 0.55

    def on_path(layer: DepthLayer) -> float:
        return sum(time[node] for node in layer.nodes if node in critical)

    def describe(layer: DepthLayer) -> str:
        return (
            f"Depth {layer.depth:,}: {counted(len(layer.nodes), 'node')}<br>"
            f"{format_time(layer.time, model)}, of which {format_time(on_path(layer), model)} "
            "on the critical path"
        )

    def add(
        layers: Sequence[DepthLayer],
        amount: Callable[[DepthLayer], float],
        color: Color,
        **style: Any,
    ) -> None:
        first, last = marked or (layers[0].depth, layers[-1].depth)
        colors = [color if first <= layer.depth <= last else palette.FAINT_EDGE for layer in layers]
        _add_bars(chart, found, layers, amount, colors, describe, **style)

    slowest = _largest_of_runs(found.layers, lambda layer: layer.time)
    add(slowest, lambda layer: layer.time, palette.SKY)
    add(slowest, on_path, palette.RED, hoverinfo="skip")
    key = (
        f"<span style='color:{palette.RED.on(dark)}'>■</span> critical path  "
        f"<span style='color:{palette.SKY.on(dark)}'>■</span> other"
    )
    title = f"<b>{'Cost' if model.is_plain else 'Estimated time'}</b>  {key}"
    _add_axis(chart, "", title, (0, middle), time_ticks(model))
    _name_slowest(chart, found, slowest)

    widest = _largest_of_runs(found.layers, lambda layer: len(layer.nodes))
    add(widest, lambda layer: len(layer.nodes), palette.BLUE, yaxis="y2")
    scale: dict[str, object] = {"tickvals": [1, found.width], "tickformat": ",d"}
    title = "<b>Nodes in each layer</b>"
    if found.width > _UNEVEN * median(len(layer.nodes) for layer in found.layers):
        scale |= {"type": "log", "range": [-0.3, math.log10(found.width)]}
        title += "  on a log scale"
    _add_axis(chart, "2", title, (middle, chart.top), scale)
    return chart


def _name_slowest(chart: ModelChart, found: DepthResult, layers: Sequence[DepthLayer]) -> None:
    """In a graph of a few layers, all can be read without."""
    if len(layers) <= _FEW_LAYERS:
        return
    slowest, second = nlargest(2, layers, key=lambda layer: layer.time)
    node = max(slowest.nodes, key=found.costs.time.__getitem__)
    is_cut_off = slowest.time > _OUTLIER * second.time > 0
    top = 1.6 * second.time if is_cut_off else slowest.time
    story = (
        f"{chart_text(describe_place(chart.model, node))}, {format_time(slowest.time, chart.model)}"
    )
    chart.figure.layout.yaxis.range = [0, top or 1]
    chart.figure.add_annotation(
        text=f"Slowest: {story}{' (cut off)' if is_cut_off else ''}", showarrow=False,
        x=1, y=1, xref="paper", yref="y domain", xanchor="right", yanchor="bottom",
    )  # fmt: skip


def cut_chart(
    model: Model, found: DepthResult, cut: int, *, height: int, dark: bool = False
) -> ModelChart:
    """On a log scale, since it is the narrow places that one looks for."""
    chart = _depth_chart(model, found, height, dark)

    def crossing(layer: DepthLayer) -> float:
        return as_number(layer.cut_bytes) or 0

    def describe(layer: DepthLayer) -> str:
        return f"Below depth {layer.depth:,}: {or_unknown(layer.cut_bytes, format_bytes)}"

    layers = _largest_of_runs(found.layers, crossing)
    _add_bars(chart, found, layers, crossing, [palette.BLUE] * len(layers), describe)
    known = [crossing(layer) for layer in layers if layer.cut_bytes] or [1]
    bottom, top = min(known) / 2, max(known)
    ticks = [top, math.sqrt(top * bottom)]
    scale = {
        "type": "log",
        "range": [math.log10(bottom), math.log10(top)],
        "tickvals": ticks,
        "ticktext": list(map(format_bytes, ticks)),
    }
    _add_axis(chart, "", "<b>Bytes that cross</b>  on a log scale", (0, chart.top), scale)
    line = {"color": palette.CHANGED.on(dark), "width": 2}
    chart.figure.add_shape(type="line", x0=cut, x1=cut, y0=0, y1=1, yref="y domain", line=line)
    return chart


def _depth_chart(model: Model, found: DepthResult, height: int, dark: bool) -> ModelChart:
    position: dict[NodeId, float] = {n: depth + 0.5 for n, depth in found.depths.level.items()}
    start = found.layers[0].depth - 0.5
    chart = ModelChart(model, position, start, height, dark)
    chart.figure.update_layout(
        hovermode="x",
        xaxis={"title_text": "Depth", "tickformat": ",d",
               "dtick": 1 if len(found.layers) <= _FEW_LAYERS else None},
    )  # fmt: skip
    return chart


def _run_length(layers: Sequence[DepthLayer]) -> int:
    return math.ceil(len(layers) / _MOST_BARS)


def _largest_of_runs(
    layers: Sequence[DepthLayer], amount: Callable[[DepthLayer], float]
) -> list[DepthLayer]:
    """In a very deep graph a bar stands for a run of layers, and shows the largest of them."""
    run = _run_length(layers)
    return [max(layers[at : at + run], key=amount) for at in range(0, len(layers), run)]


def _add_bars(
    chart: ModelChart,
    found: DepthResult,
    layers: Sequence[DepthLayer],
    amount: Callable[[DepthLayer], float],
    colors: Sequence[Color],
    describe: Callable[[DepthLayer], str],
    **style: Any,
) -> None:
    run, first = _run_length(found.layers), found.layers[0].depth
    chart.figure.add_bar(
        x=[first + index * run + (run - 1) / 2 for index in range(len(layers))],
        y=list(map(amount, layers)),
        width=0.85 if len(layers) < 100 else run,
        marker={"color": [color.on(chart.dark) for color in colors], "line_width": 0},
        customdata=chart.link(layer.nodes for layer in layers),
        hovertext=list(map(describe, layers)),
        unselected=UNDIMMED,
        **{"hoverinfo": "text", **style},
    )


def _add_axis(
    chart: ModelChart, name: str, title: str, domain: tuple[float, float], scale: Mapping[str, Any]
) -> None:
    """Its title gets a line of its own above the bars."""
    top = domain[1] - _TITLE_PIXELS / chart.height
    axis = {"domain": [domain[0], top], "nticks": 3, "fixedrange": True, "automargin": True}
    chart.figure.layout[f"yaxis{name}"] = {**axis, **scale}
    chart.figure.add_annotation(
        text=title, x=0, y=top, xref="paper", yref="paper", xanchor="left", yanchor="bottom",
        showarrow=False,
    )  # fmt: skip
