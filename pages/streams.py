"""Streams: what can run at once, and which stream waits for which?"""

from dataclasses import dataclass
from typing import Any, cast

import streamlit as st

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.ancestry import Levels, find_ancestry, name_streams
from graphwright.analysis.streams.file import SUFFIX
from graphwright.analysis.streams.result import StreamsResult, sweep_streams
from graphwright.analysis.streams.scheduling import Scheduler
from graphwright.core.dag import Dag
from graphwright.core.model import Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import Selection, workspace_canvas
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.downloads import model_download
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.scheduling import (
    assigned_streams,
    choose_streams,
    export_stem,
    share_count,
    stream_flags,
)
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.stream_file import write_stream_file
from graphwright.views.amounts import format_time
from graphwright.views.ancestry import MOST_IN_GRAPH, ancestry_graph, ancestry_matrix
from graphwright.views.streams import MOST_ROWS, streams_overlay, sweep_chart, timeline_chart
from graphwright.workspace.workspace import Workspace

_CHOSEN = "streams.chosen"


@dataclass(frozen=True)
class _Shown:
    """What a view asks of the canvas, and adds to the command."""

    lit: set[int] | None = None
    flags: tuple[str, ...] = ()


def show() -> None:
    space = start_page("streams", sizes=True)
    picture, side = st.columns([2, 3])
    with side:
        with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
            choice = choose_streams(space, "streams", 4)
        found = assigned_streams(space, choice)
    # Until there are streams to colour it by, the plain graph keeps the canvas in its place.
    shown = _Shown()
    if found and found.schedule.streams:
        with side:
            shown = _show_streams(space, found, choice)
    with picture:
        workspace_canvas(
            space,
            key="streams-canvas",
            overlay=streams_overlay(found.schedule, shown.lit) if found else None,
            on_select=lambda selection: _follow(space, found, selection),
        )


def advice(space: Workspace) -> list[Advice]:
    found = assigned_streams(space, {"streams": 4, "measured": False})
    if not found or len(found.schedule.streams) < 2:
        return []
    saved = 1 - 1 / found.predicted_speedup
    return [
        Advice(
            f"{saved:.0%} less time on {len(found.schedule.streams)} streams",
            f"A prediction from {found.basis} node times, with a processor for each stream "
            f"and {counted(len(found.schedule.syncs), 'synchronisation')} that cost nothing.",
            gain=saved,
        )
    ]


def _follow(space: Workspace, found: StreamsResult | None, selection: Selection) -> None:
    if found and selection.nodes:
        space.transient[_CHOSEN] = found.schedule.stream_of.get(selection.nodes[0])


def _show_streams(space: Workspace, found: StreamsResult, choice: dict[str, Any]) -> _Shown:
    model = space.model
    show_figures(
        {
            "Streams used": f"{len(found.schedule.streams):,}",
            "Synchronisations": f"{len(found.schedule.syncs):,}",
            "Predicted time": format_time(found.timeline.length, model),
            "On one stream": format_time(found.serial_time, model),
            "Critical path": format_time(found.critical_time, model),
        }
    )
    views = {
        "Timeline": _timeline,
        "Ancestry": _ancestry,
        "Ancestry search": _search,
        "Time and memory": _sweep,
        "Export": _export,
    }
    view = st.segmented_control(
        "View",
        views,
        required=True,
        label_visibility="collapsed",
        width="stretch",
        **setting(space, "streams.view", "Timeline"),
    )
    if view == "Export":
        # Memory is to plan for what is exported here, even if nobody touched the number.
        share_count(space, choice["streams"] or "max")
    shown = views[view or "Timeline"](space, found)
    show_notes(found.notes)
    command_box(space, "streams", *stream_flags(choice), *shown.flags, *size_flags(space))
    return shown


def _timeline(space: Workspace, found: StreamsResult) -> _Shown:
    schedule = found.schedule

    def select(point: dict[str, Any]) -> None:
        first, last = (cast(NodeId, point["customdata"][end]) for end in (0, 1))
        nodes = schedule.streams[schedule.stream_of[first]]
        space.select(nodes[nodes.index(first) : nodes.index(last) + 1])

    show_chart(
        timeline_chart(space.model, schedule, found.timeline, space.selection, dark=is_dark()),
        key="streams-timeline",
        height=min(150 + 36 * len(schedule.streams), 400),
        on_click=select,
    )
    cut = f" These are the first {MOST_ROWS} streams." if len(schedule.streams) > MOST_ROWS else ""
    sizes = f" At {worded(found.sizes.describe())}." if found.sizes.symbols else ""
    st.caption(
        f"A prediction from {found.basis} node times: each stream has a processor to itself, and "
        f"waiting costs nothing. No speed-up has been measured.{sizes}{cut}"
    )
    return _Shown()


def _ancestry(space: Workspace, found: StreamsResult) -> _Shown:
    ancestry, count = found.ancestry, len(found.schedule.streams)
    chosen = space.transient.get(_CHOSEN)
    chosen = chosen if chosen in range(count) else None

    def choose(stream: int | None) -> None:
        space.transient[_CHOSEN] = stream

    with st.container(horizontal=True, vertical_alignment="center"):
        st.selectbox(
            "Stream",
            range(count),
            index=None,
            format_func=lambda stream: f"Stream {stream}",
            placeholder="Choose a stream",
            label_visibility="collapsed",
            width=180,
            **linked("streams-chosen", chosen, choose),
        )
        st.markdown(_describe_ancestors(found, chosen), width="stretch")
    graph, matrix = st.columns(2, vertical_alignment="center")
    source = ancestry_graph(ancestry, chosen, dark=is_dark())
    graph.graphviz_chart(source, height=_height(found, 270))
    with matrix:
        show_chart(
            ancestry_matrix(ancestry, chosen, dark=is_dark()),
            key="streams-matrix",
            height=270,
            on_click=lambda point: choose(point["customdata"]),
        )
    cycles = [f"{name_streams(c).capitalize()} form a cycle." for c in ancestry.cycles[:3]]
    if len(ancestry.cycles) > 3:
        cycles.append(f"There are {len(ancestry.cycles):,} cycles in all.")
    cut = f" The graph shows {MOST_IN_GRAPH} of the streams." if count > MOST_IN_GRAPH else ""
    story = " They take turns to wait, which is no deadlock." if cycles else "There is no cycle."
    st.caption(" ".join(cycles) + story + cut)
    return _Shown(None if chosen is None else {chosen, *ancestry.ancestors[chosen]})


def _height(found: StreamsResult, most: int) -> int:
    """Graphviz fills whatever room it is given."""
    return min(most, 60 * max(len(found.schedule.streams) - 1, 1))


def _describe_ancestors(found: StreamsResult, stream: int | None) -> str:
    if stream is None:
        return "A stream's ancestors are those whose data reaches it. Choose one to light them up."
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


def _search(space: Workspace, found: StreamsResult) -> _Shown:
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
    return _Shown(None if stream is None else {stream, *lit})


def _sweep(space: Workspace, found: StreamsResult) -> _Shown:
    model, measured = space.model, found.basis == "measured"
    points = run_job(
        "Planning for each number of streams",
        sweep_streams,
        Scheduler(SizedModel(model, **space.sizes), measured),
        heavy=measured or is_large(model),
    )
    if points:
        figure = sweep_chart(
            model,
            [point.streams for point in points],
            [point.predicted_time for point in points],
            [point.arena_bytes for point in points],
            dark=is_dark(),
        )
        show_chart(figure, key="streams-sweep", height=320)
        st.caption("Tensors that may be live on two streams at once cannot share bytes.")
    return _Shown(flags=("--sweep",))


def _export(space: Workspace, found: StreamsResult) -> _Shown:
    model = space.model
    if model.is_plain:
        st.info("A partition file is for ONNX Runtime, and needs a model that can run.")
        return _Shown()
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
            f"In ONNX Runtime on these streams: {escape(made.verification.summary)}"
        )
        show_notes(made.verification.notes)
        companions = {stem + SUFFIX: made.text.encode()}
        label = "Model and partition file"
        model_download(space, made.model, stem, label=label, companions=companions)
        st.code(_USAGE.format(stem=stem, suffix=SUFFIX, threads=len(found.streams) + 1))
        st.caption("K streams need K + 1 free cores, and may well be slower: measure it.")
    return _Shown(flags=("-o", f"{stem}.onnx"))


_USAGE = """\
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
options.inter_op_num_threads = {threads}
options.add_session_config_entry("session.node_partition_config_file", "{stem}{suffix}")
session = ort.InferenceSession("{stem}.onnx", options)"""
