"""The peak of a memory plan: in one sentence, and as live bytes over time, by who holds them."""

import math
from collections.abc import Sequence
from itertools import pairwise

from graphwright.analysis.memory.holders import Holder
from graphwright.analysis.memory.plan import Buffer, MemoryPlan
from graphwright.core.model import Model, NodeId
from graphwright.core.units import counted, format_bytes
from graphwright.views import palette
from graphwright.views.amounts import format_share
from graphwright.views.canvas.overlay import Categories, Mark, Overlay
from graphwright.views.memory import add_level, byte_axis, rectangles, time_axis
from graphwright.views.model_chart import ModelChart, chart_text
from graphwright.views.text import visible

_MOST_POINTS = 1000
_COLORED = 4
"""So many of the largest holders have a colour."""


def holder_color(rank: int) -> palette.Color:
    return palette.series_color(rank) if rank < _COLORED else palette.FAINT_EDGE


def holder_name(holder: Holder) -> str:
    """PyTorch ends nearly every name alike."""
    name = visible(holder.tensors[0].removesuffix("_output_0"), 40)
    return name if len(holder.tensors) == 1 else f"{len(holder.tensors):,} like {name}"


def describe_holding(holders: Sequence[Holder]) -> str:
    """As "It is held by 3 tensors, 44% by the largest"."""
    count, whole = sum(len(h.tensors) for h in holders), sum(h.size for h in holders)
    returned = [h for h in holders if h.is_output]
    if count == 1:
        return "One tensor holds it"
    if 2 * (size := sum(h.size for h in returned)) > whole:
        many = sum(len(h.tensors) for h in returned)
        return f"Outputs hold {format_share(size, whole)} of it, in {counted(many, 'tensor')}"
    largest = holders[0]
    share = format_share(largest.size, whole)
    if len(largest.tensors) == 1:
        return f"It is held by {count:,} tensors, {share} by the largest"
    return f"It is held by {count:,} tensors, {share} by {len(largest.tensors):,} of one kind"


def peak_overlay(model: Model, plan: MemoryPlan, holders: Sequence[Holder], moment: int) -> Overlay:
    """The nodes that made the live tensors, in the colours of the chart."""
    kinds: dict[NodeId, str] = {}
    colors: dict[str, palette.Color] = {}
    for rank, holder in enumerate(holders):
        makers = plan.producers(holder.tensors)
        maker = model.nodes[makers[0]]
        name = visible(maker.label if model.is_plain else maker.op_type, 18)
        label = f"{rank + 1}. {name}" if rank < _COLORED else "Others"
        colors[label] = holder_color(rank)
        for node in makers:
            kinds.setdefault(node, label)
    mark = Mark("Runs now", palette.RED, [plan.schedule.order[moment]])
    return Overlay("Made by", Categories(kinds, colors), marks=[mark], whole=True)


def live_chart(
    model: Model,
    plan: MemoryPlan,
    holders: Sequence[Holder],
    moment: int,
    *,
    height: int,
    dark: bool = False,
) -> ModelChart:
    """In a long run a point stands for several moments, and shows the fullest of them."""
    live, order = plan.live_bytes, plan.schedule.order
    chart = ModelChart(model, {node: at + 0.5 for at, node in enumerate(order)}, -0.5, height, dark)
    # A Constant node does not run, so it shares a point with the next node.
    running = [at for at, node in enumerate(order) if model.computes(model.nodes[node])]
    run = math.ceil(len(running) / _MOST_POINTS) or 1
    stops = [*(at + 1 for at in running[:-1][run - 1 :: run]), len(order)]
    spans = [range(start, stop) for start, stop in pairwise([0, *stops])]
    fullest = [max(reversed(span), key=live.__getitem__) for span in spans]
    edges = [*(span[0] - 0.5 for span in spans), len(live) - 0.5]

    # Each area reaches up to the sum of itself and those before it, and lies behind them.
    areas, buffers = [], list[Buffer]()
    for rank, holder in enumerate(holders[:_COLORED]):
        buffers += holder.buffers
        areas.append((holder_color(rank), plan.live_bytes_of(buffers)))
    for color, sizes in [(holder_color(_COLORED), live), *reversed(areas)]:
        chart.figure.add_scatter(
            x=edges,
            y=[sizes[at] for at in (*fullest, fullest[-1])],
            mode="lines",
            line={"shape": "hv", "width": 0.6, "color": color.on(dark)},
            fill="tozeroy",
            fillcolor=color.on(dark),
            hoverinfo="skip",
        )
    # An area cannot be clicked, so unseen bars lie over them.
    chart.figure.add_trace(
        rectangles(
            [(span[0], span[-1], 0, live[at]) for span, at in zip(spans, fullest, strict=True)],
            marker={"color": "rgba(0,0,0,0)", "line_width": 0},
            customdata=chart.link((order[at],) for at in fullest),
            hovertext=[
                f"{format_bytes(live[at])} at {chart_text(model.nodes[order[at]].label)}"
                for at in fullest
            ],
            hoverinfo="text",
        )
    )
    # One moment may be thinner than a pixel, so it is drawn again as a column.
    below = 0
    for rank, holder in enumerate(holders[:_COLORED]):
        line = {"color": holder_color(rank).on(dark), "width": 5}
        heights, below = [below, below + holder.size], below + holder.size
        chart.figure.add_scatter(
            x=[moment] * 2, y=heights, mode="lines", line=line, hoverinfo="skip"
        )
    label = f"{'Peak: ' if live[moment] == max(live) else ''}{format_bytes(live[moment])}"
    chart.figure.add_scatter(
        x=[moment], y=[live[moment]], marker={"color": palette.RED.on(dark), "size": 10},
        mode="markers+text", text=[f"<b>{label}</b>"],
        textposition="top left" if 2 * moment > len(live) else "top right",
        textfont={"color": palette.TEXT.on(dark)}, hoverinfo="skip", cliponaxis=False,
    )  # fmt: skip
    if plan.arena > 1.1 * max(live):
        add_level(chart.figure, plan.arena, "Arena", dark)
    scale = {"domain": [0, chart.top], "range": [0, plan.arena * 1.16 or 1], "fixedrange": True}
    chart.figure.update_layout(
        hovermode="x",
        xaxis=time_axis(model, plan) | {"range": chart.extent},
        yaxis=byte_axis("Live bytes", plan.arena, halvings=3) | scale,
    )
    return chart
