"""The views of a memory plan. Each draws beside the canvas, and says what the canvas shows."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, cast

import streamlit as st

from graphwright.analysis.memory.explain import explain_sharing
from graphwright.analysis.memory.holders import Holder, find_holders
from graphwright.analysis.memory.plan import MemoryPlan
from graphwright.analysis.memory.result import MemoryResult
from graphwright.core.model import MAIN, NodeId
from graphwright.core.names import shortened
from graphwright.core.units import counted, format_bytes
from graphwright.pages.shared.canvas import SELECTED_TENSOR, Selection
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.downloads import download_button
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.finding import Shown, show_model_chart
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import BYTES, SHARE, show_rows
from graphwright.pages.shared.text import escape
from graphwright.views import palette
from graphwright.views.canvas.architecture import repeats_of
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.html import swatch
from graphwright.views.memory import MOST_RECTANGLES, arena_chart
from graphwright.views.model_chart import describe_place
from graphwright.views.peak import (
    holder_color,
    holder_name,
    live_chart,
    peak_overlay,
)
from graphwright.workspace.version import safe_stem
from graphwright.workspace.workspace import Workspace

_PAIR = "memory.pair"
_MOMENT = "memory.moment"
_MOST_OFFERED = 5000
_RING = palette.TEXT
"""Every hue may be a stream's."""


def remember_click(space: Workspace, found: MemoryResult | None, selection: Selection) -> None:
    """The last two tensors that were clicked are the pair to explain."""
    if found:
        for name in _tensors_of(found.plan, selection.nodes, selection.tensor)[:1]:
            _add_to_pair(space, found.plan, name)


def _add_to_pair(space: Workspace, plan: MemoryPlan, name: str) -> None:
    pair = _pair(space, plan)
    if name != pair[1]:
        space.settings[_PAIR] = (pair[1], name)


def _tensors_of(plan: MemoryPlan, nodes: Iterable[NodeId], tensor: str | None) -> list[str]:
    if tensor and tensor in plan.slots:
        return [tensor]
    return [name for node in nodes for name in plan.dag.writes.get(node, ()) if name in plan.slots]


def _show_arena(
    space: Workspace,
    plan: MemoryPlan,
    marked: Collection[str],
    height: int,
    placed: Collection[int] | None = None,
) -> None:
    def select(point: dict[str, Any]) -> None:
        names = plan.buffers[point["customdata"]].tensors
        space.select(plan.producers(names))
        space.transient.pop(SELECTED_TENSOR, None)
        _add_to_pair(space, plan, names[0])

    figure = arena_chart(space.model, plan, marked=marked, placed=placed, dark=is_dark())
    show_chart(figure, key="memory-arena", height=height, on_click=select)


def _arena(space: Workspace, found: MemoryResult) -> Shown:
    plan = found.plan
    marked = _tensors_of(plan, space.selection, space.transient.get(SELECTED_TENSOR))
    show_figures(
        {
            f"Arena, {found.verdict}": format_bytes(found.arena_bytes),
            "Lower bound": format_bytes(found.lower_bound_bytes),
            "SOMAS baseline": format_bytes(found.baseline_bytes),
            "Without reuse": format_bytes(plan.upper_bound),
        }
    )
    _show_arena(space, plan, marked, 320)
    if not marked:
        caption = "A rectangle is a tensor and its aliases. Click one, or a node; drag to zoom."
        if len(plan.schedule.streams) > 1:
            caption += " A pale tail is time for which a slower stream may still need it."
        if len(plan.buffers) > MOST_RECTANGLES:
            caption += f" These are the {MOST_RECTANGLES:,} largest."
        st.caption(caption)
        return Shown()
    slot, sharers = plan.slots[marked[0]], plan.sharers(marked[0])
    entry = found.tensors.get(marked[0])
    st.caption(
        f"**{escape(shortened(marked[0]))}** takes {format_bytes(slot.size)}"
        f"{f' ({entry.origin})' if entry else ''} at offset {slot.offset:,}, "
        f"and shares bytes with {counted(len(sharers), 'other tensor')}."
    )
    return Shown(Overlay(marks=[Mark("Uses the same bytes", _RING, plan.producers(sharers))]))


def holders_at(space: Workspace, plan: MemoryPlan, moment: int) -> list[Holder]:
    return find_holders(plan, repeats_of(space.model, MAIN), moment)


def _peak(space: Workspace, found: MemoryResult) -> Shown:
    model, plan, live = space.model, found.plan, found.plan.live_bytes
    peak = plan.peak_moment
    owner, moment = space.transient.get(_MOMENT, (None, peak))
    moment = moment if owner is plan else peak

    def go_to(nodes: Sequence[NodeId]) -> None:
        moments = map(plan.schedule.position.__getitem__, nodes)
        space.transient[_MOMENT] = plan, max(moments, key=live.__getitem__)

    holders = holders_at(space, plan, moment)
    chart = live_chart(model, plan, holders, moment, height=280, dark=is_dark())
    show_model_chart(space, chart, key="memory-live", on_click=go_to)
    with st.container(horizontal=True, vertical_alignment="center"):
        sentence = st.container(width="stretch")
        if moment != peak:
            st.button("Back to the peak", on_click=space.transient.pop, args=(_MOMENT, None))
        worst = plan.lower_bound > live[peak] and st.toggle(
            "Any interleaving", **setting(space, "memory.worst", False)
        )
    if worst:
        bound = format_bytes(plan.lower_bound)
        sentence.markdown(f"Any two of these can be live at once, so they need **{bound}**.")
        return _bound(space, plan)
    sentence.markdown(
        f"Live at {escape(describe_place(model, plan.schedule.order[moment]))}. "
        ":gray[Click the chart for another moment.]"
    )
    until = [
        "the end, as an output"
        if h.is_output
        else describe_place(model, plan.schedule.order[h.last])
        for h in holders
    ]
    _size_table(
        space,
        [plan.producers(holder.tensors) for holder in holders],
        [holder.size for holder in holders],
        {
            " ": [swatch(holder_color(rank).on(is_dark())) for rank in range(len(holders))],
            "Tensor": list(map(holder_name, holders)),
            "Needed until": until,
        },
    )
    return Shown(peak_overlay(model, plan, holders, moment))


def _bound(space: Workspace, plan: MemoryPlan) -> Shown:
    sizes = dict(plan.bound_sizes().most_common())
    rows = [plan.producers([name]) for name in sizes]
    _size_table(space, rows, list(sizes.values()), {"Tensor": list(map(shortened, sizes))})
    mark = Mark("Makes the bound", _RING, plan.producers(sizes), list(sizes))
    return Shown(Overlay(marks=[mark]))


def _size_table(
    space: Workspace,
    rows: Sequence[Sequence[NodeId]],
    sizes: Sequence[int],
    names: dict[str, Sequence[object]],
) -> None:
    total = sum(sizes) or 1
    amounts: dict[str, Sequence[object]] = {
        "Size": list(map(format_bytes, sizes)),
        "Share": [size / total for size in sizes],
    }
    formats = {" ": st.column_config.ImageColumn(width=34), "Share": SHARE}
    show_rows(space, rows, {**names, **amounts}, key="memory-peak-table", most=4, formats=formats)


def _pair(space: Workspace, plan: MemoryPlan) -> tuple[str, str]:
    chosen = [name for name in space.settings.get(_PAIR, ()) if name in plan.slots]
    names = chosen if len(chosen) == 2 else plan.largest(2)
    return names[0], names[-1]


def _sharing(space: Workspace, found: MemoryResult) -> Shown:
    plan = found.plan
    pair = _pair(space, plan)
    offered = {*pair, *plan.largest(_MOST_OFFERED)}

    def choose(side: int, name: str) -> None:
        space.settings[_PAIR] = (name, pair[1]) if side == 0 else (pair[0], name)

    for side, column in enumerate(st.columns(2)):
        column.selectbox(
            ("One tensor", "Another tensor")[side],
            [name for name in plan.slots if name in offered],
            label_visibility="collapsed",
            **linked(f"memory-pair-{side}", pair[side], partial(choose, side)),
        )
    sharing = explain_sharing(space.model, plan, *pair)
    (st.success if sharing.may_share else st.warning)(
        f"**{sharing.verdict}.** {escape(sharing.reason)}"
    )
    _show_arena(space, plan, pair, 230)
    marks = [Mark("The two tensors", palette.ACCENT, tensors=pair)]
    if sharing.nodes:
        marks.append(Mark("Decides it", _RING, sharing.nodes))
    if sharing.syncs:
        marks.append(Mark("A wait", palette.RED, edges=sharing.syncs))
    return Shown(Overlay(marks=marks), sharing.nodes[-1:])


def _placement(space: Workspace, found: MemoryResult) -> Shown:
    steps = found.steps
    done = stepper(
        space, steps, key="memory", start=1, noun="kind of step", title_of=str.capitalize
    )
    placed = [i for step in steps[:done] for i in cast(tuple[int, ...], step.state["buffers"])]
    step = steps[done - 1] if done else None
    _show_arena(space, found.plan, step.tensors if step else (), 260, placed)
    st.caption(f"These are the steps of the method that won: {found.plan.method}.")
    marks = [Mark("Placed now", _RING, step.nodes, step.tensors)] if step else []
    waiting = [node for later in steps[done:] for node in later.nodes]
    return Shown(Overlay(marks=marks, dimmed=waiting), step.nodes[:1] if step else ())


def _export(space: Workspace, found: MemoryResult) -> Shown:
    plan, entries = found.plan, found.tensors
    stem = f"{safe_stem(found.name)}-plan"
    with st.container(horizontal=True):
        for label, suffix in {"JSON": ".json", "CSV": ".csv", "C header": ".h"}.items():
            download_button(label, partial(found.export, suffix), stem + suffix)
    show_rows(
        space,
        [plan.producers([name]) for name in entries],
        {
            "Tensor": list(map(shortened, entries)),
            "Offset": [entry.offset for entry in entries.values()],
            "Bytes": [entry.bytes for entry in entries.values()],
            "Size is": [entry.origin for entry in entries.values()],
            "Alias": [entry.alias.kind if entry.alias else "" for entry in entries.values()],
        },
        key="memory-table",
        most=8,
        formats={"Offset": BYTES, "Bytes": BYTES},
    )
    if found.unplanned:
        with st.expander(f"Not in the arena: {counted(len(found.unplanned), 'tensor')}"):
            columns = {"Tensor": list(found.unplanned), "Why": list(found.unplanned.values())}
            st.dataframe(columns, hide_index=True)
    st.caption("This plan is for a runtime of your own: ONNX Runtime takes none.")
    return Shown(flags=("-o", f"{stem}.json"))


PANELS: dict[str, Callable[[Workspace, MemoryResult], Shown]] = {
    "Peak": _peak,
    "Arena": _arena,
    "Two tensors": _sharing,
    "Placement": _placement,
    "Export": _export,
}
