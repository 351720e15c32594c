"""Streams in one sentence, as overlays for the canvas, and against their number."""

from collections.abc import Collection, Sequence

from plotly import graph_objects as go

from graphwright.analysis.streams.ancestry import Ancestry
from graphwright.analysis.streams.result import StreamsResult, SweepPoint
from graphwright.analysis.streams.schedule import Schedule
from graphwright.core.model import Model
from graphwright.core.units import counted, format_bytes
from graphwright.views import palette
from graphwright.views.amounts import format_share, format_time
from graphwright.views.canvas.overlay import Categories, Mark, Overlay
from graphwright.views.model_chart import UNDIMMED

_CLOSE = 1.005
"""Times within this ratio are told as equal."""


def streams_finding(model: Model, found: StreamsResult) -> str:
    """As Markdown."""
    count, length = len(found.schedule.streams), found.timeline.length
    time, serial = format_time(length, model), format_time(found.serial_time, model)
    waits = f"**{counted(len(found.schedule.syncs), 'wait')}**"
    if count == 1:
        opening = f"**One stream** is predicted to take **{time}**."
    elif found.predicted_speedup < _CLOSE:
        opening = (
            f"**{count:,} streams** with {waits} are predicted to save next to nothing of {serial}."
        )
    else:
        saved = format_share(found.serial_time - length, found.serial_time)
        opening = (
            f"**{count:,} streams** with {waits} are predicted to save **{saved}**: "
            f"{time} instead of {serial}."
        )
    if length <= _CLOSE * found.critical_time:
        return f"{opening} More streams would not help."
    return f"{opening} No number of streams can beat {format_time(found.critical_time, model)}."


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
        "Streams",
        colors=stream_colors(schedule),
        marks=[Mark("A wait", palette.RED, edges=syncs)] if syncs else [],
        dimmed=[node for node, stream in stream_of.items() if stream not in shown],
    )


def ancestors_overlay(schedule: Schedule, ancestry: Ancestry, chosen: int) -> Overlay:
    """One stream, those that feed it directly or through others, and its own waits."""
    levels, stream_of = ancestry.distances(chosen), schedule.stream_of
    roles = {chosen: f"Stream {chosen}, the chosen one"}
    colors = {roles[chosen]: palette.series_color(chosen)}
    has_own_colors = len(schedule.streams) <= len(palette.SERIES)
    for stream, level in levels.items():
        way = "directly" if level == 1 else "through others"
        roles[stream] = f"Stream {stream} feeds it {way}" if has_own_colors else f"Feeds it {way}"
        shade = stream if has_own_colors else chosen + min(level, 2)
        colors[roles[stream]] = palette.series_color(shade)
    waits = [sync for sync in schedule.syncs if stream_of[sync[1]] == chosen]
    marks = [Mark("Its nodes", palette.TEXT, schedule.streams[chosen])]
    if waits:
        marks.append(Mark("Its waits", palette.RED, edges=waits))
    return Overlay(
        f"Ancestors of stream {chosen}",
        Categories({node: roles[s] for node, s in stream_of.items() if s in roles}, colors),
        marks=marks,
        dimmed=[node for node, stream in stream_of.items() if stream not in roles],
    )


def sweep_chart(model: Model, points: Sequence[SweepPoint], *, dark: bool = False) -> go.Figure:
    """Predicted time above, the arena below, both against the number of streams."""
    figure = go.Figure()
    times = [point.predicted_time for point in points]
    arenas: list[float] = [point.arena_bytes for point in points]
    rows = (
        ("Predicted time", times, [format_time(time, model) for time in times]),
        ("Arena", arenas, [format_bytes(arena) for arena in arenas]),
    )
    for row, (name, values, labels) in enumerate(rows):
        axis = "2" * row
        figure.add_bar(
            x=[str(point.streams) for point in points],
            y=list(values),
            yaxis=f"y{axis}",
            text=labels,
            textposition="outside",
            width=0.55,
            marker_color=palette.series_color(row).on(dark),
            hoverinfo="none",
            unselected=UNDIMMED,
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
