"""The views of a schedule. Each draws beside the canvas, and says what the canvas shows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import streamlit as st

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.ancestry import Levels, find_ancestry, name_streams
from graphwright.analysis.streams.file import SUFFIX
from graphwright.analysis.streams.result import StreamsResult, sweep_streams
from graphwright.analysis.streams.schedule import Sync
from graphwright.analysis.streams.scheduling import Scheduler
from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.core.steps import Step
from graphwright.pages.shared.canvas import Selection
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.downloads import model_download
from graphwright.pages.shared.finding import Shown, show_model_chart
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.scheduling import export_stem
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import show_rows
from graphwright.pages.shared.wording import worded
from graphwright.passes.stream_file import write_stream_file
from graphwright.views.ancestry import MOST_IN_GRAPH, ancestry_graph, ancestry_matrix
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.model_chart import part_name
from graphwright.views.streams import ancestors_overlay, streams_overlay, sweep_chart
from graphwright.views.timeline import MOST_LANES, timeline_chart
from graphwright.workspace.workspace import Workspace

_CHOSEN = "streams.chosen"


def follow_click(space: Workspace, found: StreamsResult | None, selection: Selection) -> None:
    """In the view of the ancestry, a click on a node chooses its stream."""
    if found and selection.nodes and space.settings.get("streams.view") == "Ancestry":
        _choose(space, found.schedule.stream_of.get(selection.nodes[0]))


def _choose(space: Workspace, stream: int | None) -> None:
    space.transient[_CHOSEN] = stream


def _chosen(space: Workspace, found: StreamsResult) -> int | None:
    chosen: int | None = space.transient.get(_CHOSEN)
    return chosen if chosen in range(len(found.schedule.streams)) else None


def _stream_chooser(space: Workspace, found: StreamsResult) -> int | None:
    chosen = _chosen(space, found)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.selectbox(
            "Stream",
            range(len(found.schedule.streams)),
            index=None,
            format_func=lambda stream: f"Stream {stream}",
            placeholder="All streams",
            label_visibility="collapsed",
            width=160,
            **linked("streams-chosen", chosen, partial(_choose, space)),
        )
        st.markdown(_describe_ancestors(found, chosen), width="stretch")
    return chosen


def _overlay(found: StreamsResult, chosen: int | None) -> Overlay:
    if chosen is None:
        return replace(streams_overlay(found.schedule), whole=True)
    return ancestors_overlay(found.schedule, found.ancestry, chosen)


def _timeline(space: Workspace, found: StreamsResult) -> Shown:
    schedule, chosen = found.schedule, _chosen(space, found)
    height = min(150 + 34 * len(schedule.streams), 300)
    chart = timeline_chart(space.model, found, chosen, height=height, dark=is_dark())
    show_model_chart(space, chart, key="streams-timeline")
    if len(schedule.streams) > MOST_LANES:
        st.caption(f"These are the first {MOST_LANES:,} streams. The table has the waits of all.")
    if len(schedule.streams) > 1:
        _stream_chooser(space, found)
        _show_waits(space, found, chosen, most=4)
    return Shown(_overlay(found, chosen))


def _waits(space: Workspace, found: StreamsResult) -> Shown:
    chosen = _stream_chooser(space, found)
    _show_waits(space, found, chosen, most=11)
    st.caption(
        "A wait, or synchronisation, holds a node back until one on another stream is done. "
        "**Idle** is how long its stream is predicted to stand still before it."
    )
    return Shown(_overlay(found, chosen))


def _show_waits(space: Workspace, found: StreamsResult, chosen: int | None, most: int) -> None:
    waits, columns = space.cached(_wait_table, space.model, found, chosen)
    if waits:
        key = f"streams-waits-{chosen}"
        show_rows(space, waits, columns, key=key, most=most, times=["At", "Idle"])
    else:
        st.caption("No stream waits for another." if chosen is None else "It waits for none.")


def _wait_table(
    model: Model, found: StreamsResult, chosen: int | None
) -> tuple[list[Sync], dict[str, list[Any]]]:
    """Every wait, or those of the chosen stream, in the order in which they end."""
    stream_of, start = found.schedule.stream_of, found.timeline.start
    waits = [sync for sync in found.schedule.syncs if chosen in (None, stream_of[sync[1]])]
    waits.sort(key=lambda sync: start[sync[1]])
    idle = found.timeline.idle_before(found.schedule)

    def named(node: NodeId) -> str:
        return f"Stream {stream_of[node]}: {shortened(model.nodes[node].label, 22)}"

    parts = [part_name(model, later) for _, later in waits]
    return waits, {
        "This node": [named(later) for _, later in waits],
        "Waits for": [named(earlier) for earlier, _ in waits],
        "At": [start[later] for _, later in waits],
        "Idle": [idle[later] for _, later in waits],
        **({"In": parts} if any(parts) else {}),
    }


def _ancestry(space: Workspace, found: StreamsResult) -> Shown:
    ancestry, count = found.ancestry, len(found.schedule.streams)
    chosen = _stream_chooser(space, found)
    graph, matrix = st.columns(2, vertical_alignment="center")
    source = ancestry_graph(ancestry, chosen, dark=is_dark())
    graph.graphviz_chart(source, height=_height(found, 270))
    with matrix:
        show_chart(
            ancestry_matrix(ancestry, chosen, dark=is_dark()),
            key="streams-matrix",
            height=270,
            on_click=lambda point: _choose(space, point["customdata"]),
        )
    cycles = [f"{name_streams(c).capitalize()} form a cycle." for c in ancestry.cycles[:3]]
    if len(ancestry.cycles) > 3:
        cycles.append(f"There are {len(ancestry.cycles):,} cycles in all.")
    cut = f" The graph shows {MOST_IN_GRAPH} of the streams." if count > MOST_IN_GRAPH else ""
    story = " They take turns to wait, which is no deadlock." if cycles else "There is no cycle."
    st.caption(" ".join(cycles) + story + cut)
    return Shown(_overlay(found, chosen))


def _height(found: StreamsResult, most: int) -> int:
    """Graphviz fills whatever room it is given."""
    return min(most, 60 * max(len(found.schedule.streams) - 1, 1))


def _describe_ancestors(found: StreamsResult, stream: int | None) -> str:
    if stream is None:
        return "Choose a stream to light up its ancestors: those whose data reaches it."
    direct, *further = found.ancestry.levels[stream] or ((),)
    if not direct:
        return "No other stream feeds it."
    others = sorted(other for level in further for other in level)
    indirect = f", and indirectly by {name_streams(others)}" if others else ""
    return f"It is fed directly by {name_streams(direct)}{indirect}."


def _search_steps(model: Model, found: StreamsResult) -> list[Step]:
    steps: list[Step] = []
    find_ancestry(Dag.of(model), found.schedule.stream_of, steps)
    return steps


def _search(space: Workspace, found: StreamsResult) -> Shown:
    steps = space.cached(_search_steps, space.model, found)
    done = stepper(
        space, steps, key="ancestry", start=1, noun="kind of step", title_of=str.capitalize
    )
    state = steps[done - 1].state if done else {}
    stream = cast(int | None, state.get("stream"))
    levels = cast(Levels, state.get("levels", ()))
    lit = {other: number for number, level in enumerate(levels, 1) for other in level}
    frontier = cast(tuple[int, ...], state.get("frontier", ()))
    source = ancestry_graph(found.ancestry, stream, lit, frontier=frontier, dark=is_dark())
    st.container(horizontal_alignment="center").graphviz_chart(source, height=_height(found, 230))
    st.caption(
        "From each stream in turn, a breadth-first search goes against the arrows. "
        "A dashed outline marks the streams whose feeders this step looks at."
    )
    return Shown(streams_overlay(found.schedule, None if stream is None else {stream, *lit}))


def _sweep(space: Workspace, found: StreamsResult) -> Shown:
    model, measured = space.model, found.basis == "measured"
    points = run_job(
        "Planning for each number of streams",
        sweep_streams,
        Scheduler(SizedModel(model, **space.sizes), measured),
        heavy=measured or is_large(model),
    )
    if points:
        show_chart(sweep_chart(model, points, dark=is_dark()), key="streams-sweep", height=320)
        st.caption("Tensors that may be live on two streams at once cannot share bytes.")
    return Shown(streams_overlay(found.schedule), flags=("--sweep",))


def _export(space: Workspace, found: StreamsResult) -> Shown:
    model = space.model
    if model.is_plain:
        st.info("A partition file is for ONNX Runtime, and needs a model that can run.")
        return Shown(streams_overlay(found.schedule))
    stem = export_stem(space)
    made = run_job(
        "Running the model on these streams",
        write_stream_file,
        SizedModel(model, **space.sizes),
        found.schedule,
        heavy=is_large(model),
    )
    if made:
        (st.success if made.verification.equal else st.warning)(
            f"In ONNX Runtime on these streams: {worded(made.verification.summary)}"
        )
        show_notes(made.verification.notes)
        companions = {stem + SUFFIX: made.text.encode()}
        label = "Model and partition file"
        model_download(space, made.model, stem, label=label, companions=companions)
        st.code(_USAGE.format(stem=stem, suffix=SUFFIX, threads=len(found.streams) + 1))
        st.caption("K streams need K + 1 free cores, and may well be slower: measure it.")
    return Shown(streams_overlay(found.schedule), flags=("-o", f"{stem}.onnx"))


_USAGE = """\
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
options.inter_op_num_threads = {threads}
options.add_session_config_entry("session.node_partition_config_file", "{stem}{suffix}")
session = ort.InferenceSession("{stem}.onnx", options)"""

PANELS: dict[str, Callable[[Workspace, StreamsResult], Shown]] = {
    "Timeline": _timeline,
    "Waits": _waits,
    "Ancestry": _ancestry,
    "Search": _search,
    "How many": _sweep,
    "Export": _export,
}
