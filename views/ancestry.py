"""The ancestry of streams as a Graphviz graph and as a matrix."""

from collections.abc import Collection, Mapping

from plotly import graph_objects as go

from graphwright.analysis.streams.ancestry import Ancestry
from graphwright.views import palette
from graphwright.views.dot import Diagram
from graphwright.views.model_chart import UNDIMMED

MOST_IN_GRAPH = 16
MOST_IN_MATRIX = 64
_NUMBERED_MATRIX = 12


def _nearest(ancestry: Ancestry, chosen: int | None, most: int) -> list[int]:
    """All the streams if they fit; otherwise the chosen one and its closest ancestors first."""
    first = [] if chosen is None else [chosen, *ancestry.distances(chosen)]
    return sorted(list(dict.fromkeys([*first, *range(len(ancestry.levels))]))[:most])


def ancestry_graph(
    ancestry: Ancestry,
    chosen: int | None = None,
    lit: Mapping[int, int] | None = None,
    *,
    frontier: Collection[int] = (),
    dark: bool = False,
) -> str:
    """DOT. An arrow runs from a stream to one that it feeds.

    `lit` gives the level of each ancestor to light up: by default, all of the chosen stream's.
    """
    shown = _nearest(ancestry, chosen, MOST_IN_GRAPH)
    if lit is None:
        lit = {} if chosen is None else ancestry.distances(chosen)
    level = {} if chosen is None else {chosen: 0, **lit}
    diagram = Diagram(dark=dark, across=True)
    for stream in shown:
        is_lit = chosen is None or stream in level
        diagram.node(
            stream,
            [f"Stream {stream}", f"level {lit[stream]}" if stream in lit else ""],
            fill=palette.series_color(stream) if is_lit else palette.GREY,
            outline=palette.TEXT if stream == chosen or stream in frontier else None,
            dashed=stream != chosen and stream in frontier,
        )
    for stream in shown:
        for feeder in ancestry.direct[stream]:
            if feeder in shown:
                leads_there = stream in level and level.get(feeder) == level[stream] + 1
                diagram.edge(feeder, stream, color=palette.ACCENT if leads_there else None)
    return diagram.source


def ancestry_matrix(ancestry: Ancestry, chosen: int | None, *, dark: bool = False) -> go.Figure:
    """A row for each stream, with each ancestor's level. A cell's `customdata` is its row."""
    shown = _nearest(ancestry, chosen, MOST_IN_MATRIX)
    distances = {stream: ancestry.distances(stream) for stream in shown}
    cells = [(row, column) for row in range(len(shown)) for column in range(len(shown))]
    levels = [distances[shown[row]].get(shown[column], 0) for row, column in cells]
    fills = [
        _cell_color(level, chosen in (None, shown[row]), dark)
        for (row, _), level in zip(cells, levels, strict=True)
    ]
    is_small = len(shown) <= _NUMBERED_MATRIX
    ticks = range(0, len(shown), 1 + len(shown) // 14)
    axis = {
        "tickvals": list(ticks),
        "ticktext": [str(shown[index]) for index in ticks],
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
        "constrain": "domain",
        "automargin": True,
    }
    # Bars, because a heat map's cells cannot be clicked in the app.
    cell = 0.92 if is_small else 0.85
    bars = go.Bar(
        x=[column for _, column in cells],
        base=[row - cell / 2 for row, _ in cells],
        y=[cell] * len(cells),
        width=cell,
        marker={"color": fills, "line_width": 0},
        text=[str(level or "") for level in levels] if is_small else None,
        textposition="inside",
        insidetextanchor="middle",
        textfont={"color": list(map(palette.text_on, fills))},
        customdata=[shown[row] for row, _ in cells],
        hovertext=[
            _describe(shown[row], shown[column], level)
            for (row, column), level in zip(cells, levels, strict=True)
        ],
        hoverinfo="text",
        unselected=UNDIMMED,
    )
    return go.Figure(bars).update_layout(
        barmode="overlay",
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        xaxis={**axis, "title": "Ancestor", "side": "top", "range": [-0.5, len(shown) - 0.5]},
        yaxis={**axis, "title": "Stream", "range": [len(shown) - 0.5, -0.5], "scaleanchor": "x"},
    )


def _cell_color(level: int, is_lit: bool, dark: bool) -> str:
    background = palette.BACKGROUND.on(dark)
    if not level:
        return palette.mix(palette.GREY.on(dark), background, 0.5)
    color = palette.ACCENT if is_lit else palette.EDGE
    return palette.mix(
        color.on(dark), background, (0 if level == 1 else 0.5) + (0 if is_lit else 0.25)
    )


def _describe(stream: int, other: int, level: int) -> str:
    if stream == other:
        return "A stream is never its own ancestor"
    if not level:
        return f"No data reaches stream {stream} from stream {other}"
    way = "directly" if level == 1 else f"at level {level}"
    return f"Stream {other} feeds stream {stream} {way}"
