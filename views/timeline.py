"""A schedule over predicted time: a lane for each stream, and an arrow for each wait."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from graphwright.analysis.streams.result import StreamsResult
from graphwright.analysis.streams.schedule import Sync, Timeline
from graphwright.core.model import Model, NodeId
from graphwright.views import palette
from graphwright.views.amounts import format_share, format_time
from graphwright.views.model_chart import UNDIMMED, ModelChart, chart_text, time_ticks

MOST_LANES = 1000
_NAMED_LANES = 12
_FINEST = 1 / 1500
"""Of the whole time. What lies closer together than this shares one bar, or one arrow."""
_LABELLED_NODES = 60
_BOLD_ARROWS = 40
_CROWDED_ARROWS = 400
_LANE = 0.5
"""A bar's share of the distance between lanes. The rest is for the arrows."""


def timeline_chart(
    model: Model, found: StreamsResult, chosen: int | None, *, height: int, dark: bool = False
) -> ModelChart:
    """With a `chosen` stream, only its own waits are drawn, and only its ancestors in colour."""
    timeline, lanes = found.timeline, found.schedule.streams[:MOST_LANES]
    chart = ModelChart(model, timeline.finish, 0, height, dark)
    lit = range(len(lanes)) if chosen is None else {chosen, *found.ancestry.ancestors[chosen]}
    bars = [(lane, run) for lane, nodes in enumerate(lanes) for run in _runs(nodes, timeline)]
    colors = [palette.series_color(lane) if lane in lit else palette.GREY for lane, _ in bars]
    fills = [color.on(dark) for color in colors]
    is_labelled = len(bars) <= _LABELLED_NODES
    chart.figure.add_bar(
        orientation="h",
        y=[lane for lane, _ in bars],
        base=[timeline.start[run[0]] for _, run in bars],
        x=[timeline.finish[run[-1]] - timeline.start[run[0]] for _, run in bars],
        width=_LANE,
        # An outline in its own colour keeps the shortest node in sight.
        marker={
            "color": fills,
            "line_color": palette.BACKGROUND.on(dark) if is_labelled else fills,
            "line_width": 1,
        },
        text=[_label(model, run[0]) for _, run in bars] if is_labelled else None,
        textfont={"color": list(map(palette.text_on, fills))},
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        customdata=chart.link(run for _, run in bars),
        hovertext=[_describe_run(model, run, timeline) for _, run in bars],
        hoverinfo="text",
        unselected=UNDIMMED,
    )
    _add_waits(chart, found, chosen)
    axis: dict[str, object] = {"title_text": "Stream", "tickformat": "d"}
    if len(lanes) <= _NAMED_LANES:
        busy = [format_share(timeline.busy(nodes), timeline.length) for nodes in lanes]
        names = [chart_text(f"Stream {lane}, {share} busy") for lane, share in enumerate(busy)]
        axis = {"tickvals": list(range(len(lanes))), "ticktext": names, "fixedrange": True}
    title = "Predicted time" + (". An arrow points to the stream that waits." if lanes[1:] else "")
    chart.figure.update_layout(
        xaxis={"title_text": title, **time_ticks(model)},
        yaxis={"domain": [0, chart.top], "range": [len(lanes) - 0.5, -0.5], "zeroline": False,
               **axis},
    )  # fmt: skip
    return chart


def _runs(nodes: Sequence[NodeId], timeline: Timeline) -> Iterator[list[NodeId]]:
    run: list[NodeId] = []
    for node in nodes:
        if run and timeline.finish[node] - timeline.start[run[0]] > _FINEST * timeline.length:
            yield run
            run = []
        if timeline.finish[node] > timeline.start[node]:
            run.append(node)
    if run:
        yield run


def _label(model: Model, node: NodeId) -> str:
    found = model.nodes[node]
    return chart_text(found.label if model.is_plain or len(found.label) <= 3 else found.op_type, 16)


def _more(items: Sequence[object]) -> str:
    return f" and {len(items) - 1:,} more" if len(items) > 1 else ""


def _describe_run(model: Model, run: Sequence[NodeId], timeline: Timeline) -> str:
    first = model.nodes[run[0]]
    name = f"{chart_text(first.label)} ({chart_text(first.op, 30)})"
    begins, takes = (format_time(t, model) for t in (timeline.start[run[0]], timeline.busy(run)))
    return f"{name}{_more(run)}<br>starts at {begins}, takes {takes}"


def _arrows(found: StreamsResult, chosen: int | None) -> list[list[Sync]]:
    """The waits that each arrow stands for."""
    stream_of, timeline = found.schedule.stream_of, found.timeline
    finest = _FINEST * timeline.length or 1
    arrows = defaultdict[tuple[float, ...], list[Sync]](list)
    for earlier, later in found.schedule.syncs:
        lanes = stream_of[earlier], stream_of[later]
        if chosen in (None, lanes[1]) and max(lanes) < MOST_LANES:
            times = timeline.finish[earlier] // finest, timeline.start[later] // finest
            arrows[*lanes, *times].append((earlier, later))
    return list(arrows.values())


def _add_waits(chart: ModelChart, found: StreamsResult, chosen: int | None) -> None:
    stream_of, timeline, nodes = found.schedule.stream_of, found.timeline, chart.model.nodes
    arrows, ink = _arrows(found, chosen), palette.TEXT.on(chart.dark)
    xs: list[float | None] = []
    ys: list[float | None] = []
    heads, stories = [], []
    for waits in arrows:
        earlier, later = waits[0]
        source, target = stream_of[earlier], stream_of[later]
        edge = _LANE / 2 if target > source else -_LANE / 2
        xs += [timeline.finish[earlier], timeline.start[later], None]
        ys += [source + edge, target - edge, None]
        heads.append("arrow-down" if target > source else "arrow-up")
        stories.append(
            f"{chart_text(nodes[later].label)} on stream {target}{_more(waits)}<br>"
            f"waits for {chart_text(nodes[earlier].label)} on stream {source}"
        )
    is_bold = len(arrows) <= _BOLD_ARROWS
    line = {"color": ink, "width": 1 if is_bold else 0.6}
    size: float = 8 if is_bold else 5
    if len(arrows) > _CROWDED_ARROWS:
        size = 3.5
    opacity = 0.8 if is_bold else 0.35
    chart.figure.add_scatter(x=xs, y=ys, mode="lines", line=line, opacity=opacity, hoverinfo="skip")
    chart.figure.add_scatter(
        x=xs[1::3],
        y=ys[1::3],
        mode="markers",
        marker={"color": palette.RED.on(chart.dark), "size": size, "symbol": heads},
        customdata=chart.link([node for wait in waits for node in wait] for waits in arrows),
        hovertext=stories,
        hoverinfo="text",
        unselected=UNDIMMED,
    )
