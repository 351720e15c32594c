"""Streams as overlays for the canvas, as a timeline, and against their number."""

from collections.abc import Collection, Iterator, Sequence
from html import escape

from plotly import graph_objects as go

from graphwright.analysis.streams.schedule import Schedule, Timeline
from graphwright.core.model import Model, NodeId
from graphwright.core.units import format_bytes
from graphwright.views import palette
from graphwright.views.amounts import format_time
from graphwright.views.canvas.overlay import Categories, Mark, Overlay
from graphwright.views.text import visible

MOST_ROWS = 48
_MOST_SYNC_LINES = 150
_FINEST_BAR = 1 / 1500
"""Of the whole time. Neighbours that are shorter than this together share one bar."""
_LABELLED_NODES = 60


def stream_colors(schedule: Schedule) -> Categories:
    """Past the palette's end colours repeat, and the legend names each colour once."""
    count, colors = len(schedule.streams), len(palette.SERIES)
    names = [
        f"Streams {index}, {index + colors}{', …' if index + 2 * colors < count else ''}"
        if index + colors < count
        else f"Stream {index}"
        for index in range(min(count, colors))
    ]
    return Categories(
        {node: names[stream % colors] for node, stream in schedule.stream_of.items()},
        {name: palette.series_color(index) for index, name in enumerate(names)},
    )


def streams_overlay(schedule: Schedule, lit: Collection[int] | None = None) -> Overlay:
    """Nodes by stream, with the synchronisations marked. Streams that are not `lit` fade."""
    stream_of = schedule.stream_of
    shown = range(len(schedule.streams)) if lit is None else lit
    syncs = [sync for sync in schedule.syncs if all(stream_of[node] in shown for node in sync)]
    return Overlay(
        colors=stream_colors(schedule),
        marks=[Mark("Synchronisation", palette.RED, edges=syncs)] if syncs else [],
        dimmed=[node for node, stream in stream_of.items() if stream not in shown],
    )


def timeline_chart(
    model: Model,
    schedule: Schedule,
    timeline: Timeline,
    selected: Collection[NodeId] = (),
    *,
    dark: bool = False,
) -> go.Figure:
    """A row for each of the first streams. A bar's `customdata` is its first and last node."""
    start, finish, chosen = timeline.start, timeline.finish, set(selected)
    rows = schedule.streams[:MOST_ROWS]
    bars = [(row, run) for row, nodes in enumerate(rows) for run in _runs(nodes, timeline)]
    fills = [palette.series_color(row).on(dark) for row, _ in bars]
    is_chosen = [not chosen.isdisjoint(run) for _, run in bars]
    gap = palette.BACKGROUND.on(dark)
    labels = [_label(model, run[0]) for _, run in bars] if len(bars) <= _LABELLED_NODES else None
    figure = go.Figure(
        go.Bar(
            orientation="h",
            y=[row for row, _ in bars],
            base=[start[run[0]] for _, run in bars],
            x=[finish[run[-1]] - start[run[0]] for _, run in bars],
            width=0.6,
            marker={
                "color": fills,
                "line_color": [palette.TEXT.on(dark) if on else gap for on in is_chosen],
                "line_width": [2.5 if on else (1.4 if labels else 0.4) for on in is_chosen],
            },
            text=labels,
            textfont={"color": list(map(palette.text_on, fills))},
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
            customdata=[(run[0], run[-1]) for _, run in bars],
            hovertext=[_describe(model, run, timeline) for _, run in bars],
            hoverinfo="text",
            unselected={"marker": {"opacity": 1}},
        )
    )
    if len(schedule.syncs) <= _MOST_SYNC_LINES:
        figure.add_trace(_sync_lines(schedule, timeline, dark))
    return figure.update_layout(
        showlegend=False,
        uniformtext={"minsize": 10, "mode": "hide"},
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        xaxis={"title": "Predicted time", "rangemode": "tozero", **_time_ticks(model)},
        yaxis={
            "title": "Stream",
            "range": [len(rows) - 0.5, -0.5],
            "dtick": 1 + len(rows) // 16,
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
        },
    )


def _time_ticks(model: Model) -> dict[str, str]:
    return {} if model.is_plain else {"tickformat": "~s", "ticksuffix": "s"}


def _runs(nodes: Sequence[NodeId], timeline: Timeline) -> Iterator[list[NodeId]]:
    run: list[NodeId] = []
    for node in nodes:
        if run and timeline.finish[node] - timeline.start[run[0]] > _FINEST_BAR * timeline.length:
            yield run
            run = []
        if timeline.finish[node] > timeline.start[node]:
            run.append(node)
    if run:
        yield run


def _label(model: Model, node: NodeId) -> str:
    found = model.nodes[node]
    return escape(
        visible(found.label if model.is_plain or len(found.label) <= 3 else found.op_type, 16),
        quote=False,
    )


def _describe(model: Model, run: Sequence[NodeId], timeline: Timeline) -> str:
    first = model.nodes[run[0]]
    name = escape(f"{visible(first.label, 60)} ({visible(first.op, 30)})", quote=False)
    more = f" and {len(run) - 1:,} more" if len(run) > 1 else ""
    begins, takes = (format_time(t, model) for t in (timeline.start[run[0]], timeline.busy(run)))
    return f"{name}{more}<br>starts at {begins}, takes {takes}"


def _sync_lines(schedule: Schedule, timeline: Timeline, dark: bool) -> go.Scatter:
    x: list[float | None] = []
    y: list[float | None] = []
    for earlier, later in schedule.syncs:
        source, target = schedule.stream_of[earlier], schedule.stream_of[later]
        edge = 0.3 if target > source else -0.3
        x += [timeline.finish[earlier], timeline.start[later], None]
        y += [source + edge, target - edge, None]
    return go.Scatter(
        x=x,
        y=y,
        mode="lines+markers",
        line={"color": palette.RED.on(dark), "width": 1},
        marker={"size": [0, 7, 0] * len(schedule.syncs), "symbol": "arrow", "angleref": "previous"},
        hoverinfo="skip",
    )


def sweep_chart(
    model: Model,
    counts: Sequence[int],
    times: Sequence[float],
    arenas: Sequence[int],
    *,
    dark: bool = False,
) -> go.Figure:
    """Predicted time above, the arena below, both against the number of streams."""
    figure = go.Figure()
    rows = (
        ("Predicted time", times, [format_time(time, model) for time in times]),
        ("Arena", arenas, [format_bytes(arena) for arena in arenas]),
    )
    for row, (name, values, labels) in enumerate(rows):
        axis = "2" * row
        figure.add_bar(
            x=list(map(str, counts)),
            y=list(values),
            yaxis=f"y{axis}",
            text=labels,
            textposition="outside",
            width=0.55,
            marker_color=palette.series_color(row).on(dark),
            hoverinfo="none",
            unselected={"marker": {"opacity": 1}},
        )
        figure.layout[f"yaxis{axis}"] = {
            "title": name,
            "domain": [0.53, 1] if row == 0 else [0, 0.47],
            "range": [0, 1.25 * max(values) or 1],
            "showticklabels": False,
            "showgrid": False,
            "fixedrange": True,
        }
    return figure.update_layout(
        showlegend=False,
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        xaxis={"title": "Streams", "type": "category", "anchor": "y2", "fixedrange": True},
    )
