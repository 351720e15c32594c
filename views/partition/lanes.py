"""A whole partition in running order: a lane of groups, and lanes of what runs between them."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.order import Turn
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.units import counted
from graphwright.views import palette
from graphwright.views.model_chart import UNDIMMED, ModelChart, chart_text
from graphwright.views.palette import Color
from graphwright.views.partition.overlays import node_colors
from graphwright.views.partition.words import contents

_MOST_OPERATORS = 6
_LABELLED_GROUPS = 40
_MOST_BARS = 3000
"""Of the nodes between the groups. Past it, neighbours in a lane share a bar."""


def partition_chart(
    model: Model, layout: Partitioning, turns: Sequence[Turn], *, dark: bool = False
) -> ModelChart:
    """Each of the commonest operators outside the groups has a lane."""
    order = [node for _, nodes in turns for node in nodes]
    position = {node: index + 1 for index, node in enumerate(order)}
    outside = [node for node in order if node not in layout.group_of]
    counts = Counter(model.nodes[node].op_type for node in outside)
    ops = [op for op, _ in counts.most_common(_MOST_OPERATORS)]
    place = "Alone" if layout.problem else "CPU"
    title = "Fused" if layout.problem else "Device"
    names = [f"<b>{title}: {counted(len(layout.groups), layout.noun)}</b>"]
    names += [f"{place}: {chart_text(op, 20)} ×{counts[op]:,}" for op in ops]
    if others := len(outside) - sum(counts[op] for op in ops):
        names.append(f"{place}: {others:,} more")
    chart = ModelChart(model, position, 0, 130 + 21 * len(names), dark)

    def add(bars: Sequence[tuple[float, Sequence[NodeId], Color, str]], width: float) -> None:
        fills = [color.on(dark) for _, _, color, _ in bars]
        chart.figure.add_bar(
            orientation="h",
            y=[lane for lane, _, _, _ in bars],
            base=[position[nodes[0]] - 1 for _, nodes, _, _ in bars],
            x=[position[nodes[-1]] - position[nodes[0]] + 1 for _, nodes, _, _ in bars],
            width=width,
            marker={"color": fills, "line_color": fills, "line_width": 0.6},
            customdata=chart.link(nodes for _, nodes, _, _ in bars),
            hovertext=[story for _, _, _, story in bars],
            hoverinfo="text",
            unselected=UNDIMMED,
        )

    def describe(group: int, nodes: Sequence[NodeId]) -> str:
        inside = chart_text(contents(model, nodes), 80)
        return f"{layout.noun.title()} {group}: {counted(len(nodes), 'node')}<br>{inside}"

    groups = [(group, nodes) for group, nodes in turns if group is not None]
    add([(-0.3, nodes, palette.series_color(g), describe(g, nodes)) for g, nodes in groups], 1.4)

    if len(groups) <= _LABELLED_GROUPS:
        inks = [palette.text_on(palette.series_color(group).on(dark)) for group, _ in groups]
        chart.figure.data[-1].update(
            text=[str(group) for group, _ in groups],
            textfont={"color": inks},
            textposition="inside",
            insidetextanchor="middle",
            textangle=0,
        )

    kinds, between = node_colors({MAIN: layout}), []
    lane_of = {op: lane for lane, op in enumerate(ops, start=1)}
    stretch = 1 + len(order) // _MOST_BARS

    def bar_of(node: NodeId) -> tuple[int, int]:
        return lane_of.get(model.nodes[node].op_type, len(ops) + 1), position[node] // stretch

    for (lane, _), members in groupby(sorted(outside, key=bar_of), bar_of):
        nodes, color = list(members), palette.MUTED
        kind = kinds.of[nodes[0]]
        if not layout.problem and kinds.colors[kind] != palette.GREY:
            color = kinds.colors[kind]
        more = f" and {len(nodes) - 1:,} more" if len(nodes) > 1 else ""
        story = f"{chart_text(model.nodes[nodes[0]].label)}{more}<br>{kind}"
        between.append((lane, nodes, color, story))
    add(between, 0.7)
    chart.figure.update_layout(
        xaxis={"title_text": "Nodes in running order",
               "tickformat": ",d", "dtick": 1 if len(order) < 12 else None},
        yaxis={"domain": [0, chart.top], "range": [len(names) - 0.5, -1.1], "zeroline": False,
               "tickvals": [-0.3, *range(1, len(names))], "ticktext": names, "fixedrange": True},
    )  # fmt: skip
    return chart
