"""Depth: how deep and how wide is it, and what is the critical path?"""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.analysis.cost import total
from graphwright.analysis.depth_result import DepthResult, depth_steps
from graphwright.analysis.describe import describe_nodes
from graphwright.api.depth import depth
from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId
from graphwright.core.units import counted, format_bytes, format_count
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape, shortened
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.views.amounts import as_number, format_time, or_unknown
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.depth import (
    cut_chart,
    cut_overlay,
    layer_chart,
    path_overlay,
    range_overlay,
    step_overlay,
)
from graphwright.workspace.workspace import Workspace

_Picture = tuple[Overlay, tuple[int, ...]]
"""What a view lays over the canvas, and the nodes that it looks at."""
_COMPACT = st.column_config.NumberColumn(format="compact")
_CONTROLS_HEIGHT = 80
"""The same in every view, so that the canvas below stays where it is."""


def show() -> None:
    space = start_page("depth", sizes=True)
    found = run_job("Measuring depth", depth, space.model, **space.sizes)
    if found and found.layers:
        _show_depths(space, found)
    elif found:
        st.info("No node of this model depends on an input, so none has a depth.")


@st.fragment
def _show_depths(space: Workspace, found: DepthResult) -> None:
    views = {"Layers": _layers, "Critical path": _path, "Cut": _cut, "Algorithm": _algorithm}
    picture, side = st.columns([3, 2])
    controls = picture.container(height=_CONTROLS_HEIGHT, border=False)
    with side.container(height="stretch"):
        view = st.segmented_control(
            "View",
            views,
            required=True,
            label_visibility="collapsed",
            width="stretch",
            **setting(space, "depth.view", "Layers"),
        )
        overlay, focus = views[view or "Layers"](space, found, controls)
        cut = ["--cut", overlay.bands.cut] if overlay.bands and view == "Cut" else []
        if found.sizes.symbols and view != "Algorithm":
            st.caption(escape(f"At {describe_symbols(found.sizes.symbols)}."))
        show_notes(found.costs.notes)
        command_box(space, "depth", *cut, *size_flags(space))
    with picture:
        workspace_canvas(space, key="depth-canvas", overlay=overlay, focus=focus)


def _depth_slider(space: Workspace, label: str, key: str, ends: tuple[int, int], value: Any) -> Any:
    """Another version may be shallower, so what was chosen is remembered for these ends alone."""
    if ends[0] == ends[1]:
        return value
    return st.slider(label, *ends, value=value, **setting(space, f"{key}{ends}", value))


def _layers(space: Workspace, found: DepthResult, controls: DeltaGenerator) -> _Picture:
    model, layers = space.model, found.layers
    ends = layers[0].depth, layers[-1].depth
    with controls:
        first, last = _depth_slider(space, "Depths", "depth.range", ends, ends)
    chosen = layers[first - ends[0] : last - ends[0] + 1]
    share = sum(layer.time for layer in chosen) / (found.critical_path.work or 1)
    show_figures(
        {
            "Layers": f"{len(chosen):,}",
            "Widest": f"{max(len(layer.nodes) for layer in chosen):,}",
            "Nodes": f"{sum(len(layer.nodes) for layer in chosen):,}",
            "Of the cost" if model.is_plain else "Of the estimated time": f"{share:.0%}",
        }
    )
    cost = "Cost" if model.is_plain else "FLOPs"
    costs = [layer.time if model.is_plain else layer.flops for layer in layers]
    widths = [len(layer.nodes) for layer in layers]
    show_chart(
        layer_chart(layers, {"Width": widths, cost: costs}, (first, last), dark=is_dark()),
        key="depth-layer-chart",
        height=180,
        on_click=lambda point: space.select(found.depths.layers[point["x"]]),
    )
    table = space.cached(_layer_table, model, found)
    linked_table(
        space,
        [layer.nodes for layer in chosen],
        {name: cells[first - ends[0] : last - ends[0] + 1] for name, cells in table.items()},
        key="depth-layer-table",
        height="stretch",
        column_config={"FLOPs": _COMPACT},
    )
    notes = space.cached(_band_notes, model, found)
    focus = () if len(chosen) == len(layers) else chosen[0].nodes
    return range_overlay(found.depths, first, last, notes), focus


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


def _path(space: Workspace, found: DepthResult, controls: DeltaGenerator) -> _Picture:
    model, path = space.model, found.critical_path
    show_figures(
        {
            "On the path": counted(len(path.nodes), "node"),
            "Its length": format_time(path.length, model),
            "All nodes": format_time(path.work, model),
            "Parallelism": f"{path.parallelism:.2f}×",
        }
    )
    controls.markdown(
        "No number of processors finishes sooner than the **critical path**. "
        "**Slack** is how long a node can wait without delaying the end."
        + ("" if model.is_plain else " Times are estimates from FLOPs and bytes, not measured.")
    )
    nodes, columns = space.cached(_path_table, model, found)
    linked_table(
        space,
        [(node,) for node in nodes],
        columns,
        key="depth-path-table",
        height="stretch",
        column_config=dict.fromkeys(
            ["Slack", "Start", "Takes"],
            st.column_config.NumberColumn(format="localized" if model.is_plain else "%,.0f µs"),
        ),
    )
    return path_overlay(path, is_plain=model.is_plain), ()


def _path_table(model: Model, found: DepthResult) -> tuple[list[NodeId], dict[str, list[Any]]]:
    """Least slack first, and then in running order."""
    path, scale = found.critical_path, 1 if model.is_plain else 1e6
    ids = sorted(path.slack, key=lambda node: (path.slack[node], path.start[node]))
    nodes = [model.nodes[node] for node in ids]
    times = {"Slack": path.slack, "Start": path.start, "Takes": found.costs.time}
    return ids, {
        "Node": [shortened(node.label, 26) for node in nodes],
        **{name: [values[node] * scale for node in ids] for name, values in times.items()},
        "Operator": [node.op for node in nodes],
    }


def _cut(space: Workspace, found: DepthResult, controls: DeltaGenerator) -> _Picture:
    layers, ends = found.layers, (0, found.depths.deepest)
    with controls:
        cut = _depth_slider(space, "Cut below depth", "depth.cut", ends, ends[1] // 2)
    crossing = dict(sorted(found.crossing(cut).items(), key=lambda item: -(item[1] or 0)))
    above = sum(layer.time for layer in layers if layer.depth <= cut)
    show_figures(
        {
            "Tensors that cross": f"{len(crossing):,}",
            "Their size": or_unknown(total(crossing.values()), format_bytes),
            "Work above the cut": f"{above / (found.critical_path.work or 1):.0%}",
        }
    )
    show_chart(
        cut_chart(layers, cut, dark=is_dark()),
        key="depth-cut-chart",
        height=150,
        on_click=lambda point: space.settings.update({f"depth.cut{ends}": point["x"]}),
    )
    producer = space.cached(Dag.of, space.model).producer
    linked_table(
        space,
        [(producer[name],) if name in producer else () for name in crossing],
        {
            "Tensor": [shortened(name) for name in crossing],
            "Bytes": [as_number(size) for size in crossing.values()],
            "Made at depth": [found.cuts.spans[name].start for name in crossing],
        },
        key="depth-cut-table",
        height="stretch",
        column_config={"Bytes": st.column_config.NumberColumn(format="localized")},
    )
    return cut_overlay(cut, list(crossing)), found.depths.layers.get(cut, layers[0].nodes)


def _algorithm(space: Workspace, found: DepthResult, controls: DeltaGenerator) -> _Picture:
    steps = space.cached(depth_steps, space.model)
    with controls:
        done = stepper(
            space, steps, key="depth", start=1, noun="kind of step", title_of=str.capitalize
        )
    st.markdown(
        "Nodes are visited once each, producers before readers. A node's depth is one more than "
        "that of the **deepest** tensor that it reads, so depth rises along every edge.\n\n"
        "The method follows the DepthParameterizer of Samsung's ONE compiler."
    )
    step = steps[done - 1] if done else None
    reads = step.state.get("reads") if step else None
    if isinstance(reads, dict) and step and step.state["depth"]:
        st.dataframe({"It reads": list(reads), "At depth": list(reads.values())}, hide_index=True)
    return step_overlay(steps, done), step.nodes if step else ()
