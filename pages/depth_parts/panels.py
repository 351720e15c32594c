"""The views of a model's depths. Each draws beside the canvas, and says what the canvas shows."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from graphwright.analysis.cost import total
from graphwright.analysis.depth_result import DepthResult, depth_steps
from graphwright.analysis.describe import describe_nodes
from graphwright.core.dag import Dag
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.names import shortened
from graphwright.core.units import counted, format_bytes, format_count
from graphwright.pages.shared.charts import is_dark
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.finding import Shown, show_model_chart
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import BYTES, SHARE, node_names, show_rows
from graphwright.views.amounts import as_number, format_share, format_time, or_unknown
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.depth import (
    cut_chart,
    cut_overlay,
    layer_chart,
    overview_overlay,
    path_overlay,
    range_overlay,
    step_overlay,
)
from graphwright.workspace.workspace import Workspace


def _overview(space: Workspace, found: DepthResult) -> Shown:
    model, path, time = space.model, found.critical_path, found.costs.time
    chart = layer_chart(model, found, height=320, dark=is_dark())
    show_model_chart(space, chart, key="depth-overview")
    by_kind = defaultdict[str, list[NodeId]](list)
    for node in map(model.nodes.__getitem__, path.nodes):
        by_kind[node.label if model.is_plain else node.op].append(node.id)
    spent = {kind: sum(time[node] for node in nodes) for kind, nodes in by_kind.items()}
    kinds = sorted(spent, key=lambda kind: -spent[kind])
    show_rows(
        space,
        [by_kind[kind] for kind in kinds],
        {
            "On the critical path": list(map(shortened, kinds)),
            "Nodes": [len(by_kind[kind]) for kind in kinds],
            "Takes": [spent[kind] for kind in kinds],
            "Share of the path": [spent[kind] / (path.length or 1) for kind in kinds],
        },
        key="depth-overview-table",
        most=5,
        formats={"Share of the path": SHARE},
        times=["Takes"],
    )
    return Shown(space.cached(overview_overlay, model, found))


def _depth_slider(space: Workspace, label: str, key: str, ends: tuple[int, int], value: Any) -> Any:
    """Another version may be shallower, so what was chosen is remembered for these ends alone."""
    if ends[0] == ends[1]:
        return value
    return st.slider(label, *ends, value=value, **setting(space, f"{key}{ends}", value))


def _choose_rows(space: Workspace) -> bool:
    """A model that has an architecture stays folded, unless all of its nodes are asked for."""
    return architecture_of(space.model, MAIN) is None or st.toggle(
        f"Draw all {space.model.node_count:,} nodes, with a row for each layer",
        **setting(space, "depth.rows", False),
    )


def _layers(space: Workspace, found: DepthResult) -> Shown:
    model, layers = space.model, found.layers
    ends = layers[0].depth, layers[-1].depth
    with st.container(horizontal=True, gap="medium", vertical_alignment="center"):
        first, last = _depth_slider(space, "Depths", "depth.range", ends, ends)
        rows = slice(first - ends[0], last - ends[0] + 1)
        chosen, share = layers[rows], "Of the cost" if model.is_plain else "Of the time"
        show_figures(
            {
                "Layers": f"{len(chosen):,}",
                "Widest": f"{max(len(layer.nodes) for layer in chosen):,}",
                "Nodes": f"{sum(len(layer.nodes) for layer in chosen):,}",
                share: format_share(sum(layer.time for layer in chosen), found.critical_path.work),
            }
        )
    chart = layer_chart(model, found, (first, last), height=260, dark=is_dark())
    show_model_chart(space, chart, key="depth-layer-chart")
    show_rows(
        space,
        [layer.nodes for layer in chosen],
        {name: cells[rows] for name, cells in space.cached(_layer_table, model, found).items()},
        key="depth-layer-table",
        most=4,
        formats={"FLOPs": st.column_config.NumberColumn(format="compact")},
        times=["Cost"],
    )
    notes = space.cached(_band_notes, model, found)
    focus = () if len(chosen) == len(layers) else chosen[0].nodes
    return Shown(range_overlay(found.depths, first, last, notes, rows=_choose_rows(space)), focus)


def _layer_table(model: Model, found: DepthResult) -> dict[str, list[object]]:
    layers = found.layers
    return {
        "Depth": [layer.depth for layer in layers],
        "Width": [len(layer.nodes) for layer in layers],
        "Cost" if model.is_plain else "FLOPs": [
            layer.time if model.is_plain else as_number(layer.flops) for layer in layers
        ],
        "Nodes": [describe_nodes(model, layer.nodes) for layer in layers],
    }


def _band_notes(model: Model, found: DepthResult) -> dict[int, str]:
    return {
        layer.depth: f"cost {format_time(layer.time, model)}"
        if model.is_plain
        else f"{format_count(layer.flops or 0)} FLOPs"
        for layer in found.layers
        if model.is_plain or layer.flops
    }


def _path(space: Workspace, found: DepthResult) -> Shown:
    model, path = space.model, found.critical_path
    show_figures(
        {
            "On the path": counted(len(path.nodes), "node"),
            "Its length": format_time(path.length, model),
            "All nodes": format_time(path.work, model),
            "Parallelism": f"{path.parallelism:.2f}×",
        }
    )
    st.markdown(
        "No number of processors finishes sooner than the **critical path**. "
        "**Slack** is how long a node can wait without delaying the end."
        + ("" if model.is_plain else " Times are estimates from FLOPs and bytes, not measured.")
    )
    nodes, columns = space.cached(_path_table, model, found)
    rows = [(node,) for node in nodes]
    show_rows(
        space, rows, columns, key="depth-path-table", most=10, times=["Slack", "Start", "Takes"]
    )
    if _choose_rows(space):
        return Shown(path_overlay(path, is_plain=model.is_plain))
    # A folded block shows the sum over its nodes, and a sum of slacks means nothing.
    return Shown(space.cached(overview_overlay, model, found))


def _path_table(model: Model, found: DepthResult) -> tuple[list[NodeId], dict[str, list[Any]]]:
    """Least slack first, and then in running order."""
    path = found.critical_path
    nodes = sorted(path.slack, key=lambda node: (path.slack[node], path.start[node]))
    times = {"Slack": path.slack, "Start": path.start, "Takes": found.costs.time}
    return nodes, {
        **node_names(model, nodes),
        **{name: [values[node] for node in nodes] for name, values in times.items()},
        "Operator": [model.nodes[node].op for node in nodes],
    }


def _cut(space: Workspace, found: DepthResult) -> Shown:
    layers, ends = found.layers, (0, found.depths.deepest)
    with st.container(horizontal=True, gap="medium", vertical_alignment="center"):
        cut = _depth_slider(space, "Cut below depth", "depth.cut", ends, ends[1] // 2)
        crossing = dict(sorted(found.crossing(cut).items(), key=lambda item: -(item[1] or 0)))
        above = sum(layer.time for layer in layers if layer.depth <= cut)
        show_figures(
            {
                "Tensors that cross": f"{len(crossing):,}",
                "Their size": or_unknown(total(crossing.values()), format_bytes),
                "Work above": format_share(above, found.critical_path.work),
            }
        )

    def cut_below(nodes: Sequence[NodeId]) -> None:
        space.settings[f"depth.cut{ends}"] = max(found.depths.level.get(n, 0) for n in nodes)

    chart = cut_chart(space.model, found, cut, height=230, dark=is_dark())
    show_model_chart(space, chart, key="depth-cut-chart", on_click=cut_below)
    producer = space.cached(Dag.of, space.model).producer
    show_rows(
        space,
        [(producer[name],) if name in producer else () for name in crossing],
        {
            "Tensor": [shortened(name) for name in crossing],
            "Bytes": [as_number(size) for size in crossing.values()],
            "Made at depth": [found.cuts.spans[name].start for name in crossing],
        },
        key="depth-cut-table",
        most=5,
        formats={"Bytes": BYTES},
    )
    focus = found.depths.layers.get(cut, layers[0].nodes)
    overlay = cut_overlay(found.depths, cut, list(crossing), rows=_choose_rows(space))
    return Shown(overlay, focus, ("--cut", cut))


def _algorithm(space: Workspace, found: DepthResult) -> Shown:
    steps = space.cached(depth_steps, space.model)
    done = stepper(space, steps, key="depth", start=1, noun="kind of step", title_of=str.capitalize)
    st.markdown(
        "Nodes are visited once each, producers before readers. A node's depth is one more than "
        "that of the **deepest** tensor that it reads, so depth rises along every edge.\n\n"
        "The method follows the DepthParameterizer of Samsung's ONE compiler."
    )
    step = steps[done - 1] if done else None
    reads = step.state.get("reads") if step else None
    if isinstance(reads, dict) and step and step.state["depth"]:
        st.dataframe({"It reads": list(reads), "At depth": list(reads.values())}, hide_index=True)
    return Shown(step_overlay(steps, done), step.nodes if step else ())


PANELS: dict[str, Callable[[Workspace, DepthResult], Shown]] = {
    "Overview": _overview,
    "Layers": _layers,
    "Critical path": _path,
    "Cut": _cut,
    "Algorithm": _algorithm,
}
