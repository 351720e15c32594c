"""A memory plan as rectangles over time and address."""

from collections.abc import Collection, Sequence
from heapq import nlargest
from typing import Any

from plotly import graph_objects as go

from graphwright.analysis.memory.plan import Buffer, MemoryPlan
from graphwright.core.model import Model
from graphwright.core.units import format_bytes
from graphwright.views import palette
from graphwright.views.model_chart import UNDIMMED, chart_text
from graphwright.views.palette import Color

MOST_RECTANGLES = 2500
_LABELLED_BUFFERS = 40
_MARGIN = {"l": 8, "r": 8, "t": 20, "b": 8}


def arena_chart(
    model: Model,
    plan: MemoryPlan,
    *,
    marked: Collection[str] = (),
    placed: Collection[int] | None = None,
    dark: bool = False,
) -> go.Figure:
    """The largest of the `placed` buffers, by default of all. A rectangle's `customdata` is its
    index. Those that hold a `marked` tensor are outlined, and colours are those of the canvas.
    """
    wanted = set(marked)
    candidates = range(len(plan.buffers)) if placed is None else placed
    outlined = {i for i in candidates if not wanted.isdisjoint(plan.buffers[i].tensors)}
    largest = nlargest(MOST_RECTANGLES, candidates, lambda i: (i in outlined, plan.buffers[i].size))
    shown = largest[::-1]  # What is drawn last lies on top.
    buffers = [plan.buffers[index] for index in shown]
    fills = [_color(model, plan, buffer).on(dark) for buffer in buffers]
    ink, gap = palette.TEXT.on(dark), palette.BACKGROUND.on(dark)
    is_small = len(plan.buffers) <= _LABELLED_BUFFERS

    held = [(b, fill) for b, fill in zip(buffers, fills, strict=True) if b.reserved_until > b.last]
    reserved = rectangles(
        [(b.last + 1, b.reserved_until, b.offset, b.size) for b, _ in held],
        marker={"color": [palette.mix(fill, gap, 0.75) for _, fill in held], "line_width": 0},
        hoverinfo="skip",
    )
    in_use = rectangles(
        [(b.first, b.last, b.offset, b.size) for b in buffers],
        marker={
            "color": fills,
            "line_color": [ink if index in outlined else gap for index in shown],
            "line_width": [
                2.5 if index in outlined else (1.3 if is_small else 0.3) for index in shown
            ],
        },
        text=list(map(_label, buffers)) if is_small else None,
        textfont={"color": list(map(palette.text_on, fills))},
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        customdata=shown,
        hovertext=list(map(_describe, buffers)),
        hoverinfo="text",
    )
    figure = go.Figure([reserved, in_use])
    add_level(figure, plan.lower_bound, "Lower bound", dark)
    return figure.update_layout(
        barmode="overlay",
        dragmode="zoom",
        showlegend=False,
        uniformtext={"minsize": 10, "mode": "hide"},
        margin=_MARGIN,
        xaxis=time_axis(model, plan),
        yaxis=byte_axis("Address", plan.arena, halvings=3),
    )


def rectangles(extents: Sequence[tuple[int, int, int, int]], **style: Any) -> go.Bar:
    """Each is a first and a last moment, an offset and a size."""
    return go.Bar(
        x=[(first + last) / 2 for first, last, _, _ in extents],
        width=[last - first + 1 for first, last, _, _ in extents],
        base=[offset for _, _, offset, _ in extents],
        y=[size for _, _, _, size in extents],
        unselected=UNDIMMED,
        **style,
    )


def _color(model: Model, plan: MemoryPlan, buffer: Buffer) -> Color:
    producer = plan.dag.producer[buffer.tensors[0]]
    if len(plan.schedule.streams) > 1:
        return palette.series_color(plan.schedule.stream_of[producer])
    return palette.operator_color(model.nodes[producer].op)


def _label(buffer: Buffer) -> str:
    """PyTorch ends nearly every name alike."""
    return chart_text(buffer.tensors[0].removesuffix("_output_0"), 20)


def _describe(buffer: Buffer) -> str:
    lines = [f"<b>{chart_text(buffer.tensors[0], 60)}</b>"]
    lines += [f"then {chart_text(name, 60)}" for name in buffer.tensors[1:4]]
    if len(buffer.tensors) > 4:
        lines.append(f"and {len(buffer.tensors) - 4:,} more")
    return "<br>".join([*lines, f"{format_bytes(buffer.size)} at offset {buffer.offset:,}"])


def add_level(figure: go.Figure, level: int, name: str, dark: bool) -> None:
    color = palette.MUTED.on(dark)
    figure.add_shape(
        type="line", xref="paper", x0=0, x1=1, y0=level, y1=level,
        line={"color": color, "width": 1, "dash": "dash"},
    )  # fmt: skip
    figure.add_annotation(
        text=f"{name}: {format_bytes(level)}", xref="paper", x=1, y=level,
        xanchor="right", yanchor="bottom", showarrow=False, font={"color": color, "size": 11},
    )  # fmt: skip


def time_axis(model: Model, plan: MemoryPlan) -> dict[str, object]:
    order = plan.schedule.order
    first = min((buffer.first for buffer in plan.buffers), default=0)
    title = "Nodes in running order"
    if len(plan.schedule.streams) > 1:
        title += ", for one interleaving"
    axis: dict[str, object] = {"title_text": title, "range": [first - 0.5, len(order) - 0.5]}
    if len(order) <= 16:
        names = [chart_text(model.nodes[node].label, 8) for node in order]
        axis |= {"tickvals": list(range(len(order))), "ticktext": names}
    else:
        axis["showticklabels"] = False  # They would count Constant nodes, as no other figure does.
    return axis | {"zeroline": False}


def byte_axis(title: str, top: int, halvings: int) -> dict[str, object]:
    """Ticks at a power of two, so that they read as round numbers of KiB or MiB."""
    ticks = range(0, top + 1, 1 << max(top.bit_length() - halvings, 0))
    return {
        "title": title,
        "range": [0, top * 1.06 or 1],
        "tickvals": list(ticks),
        "ticktext": [format_bytes(tick).replace(".0 ", " ") for tick in ticks],
    }
