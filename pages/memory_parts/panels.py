"""The views of a memory plan. Each draws beside the canvas, and says what the canvas shows."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest
from typing import Any, cast

import streamlit as st

from graphwright.analysis.memory.explain import explain_sharing
from graphwright.analysis.memory.plan import MemoryPlan
from graphwright.analysis.memory.result import MemoryResult
from graphwright.core.model import NodeId
from graphwright.core.units import counted, format_bytes
from graphwright.pages.shared.canvas import SELECTED_TENSOR, Selection
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape, shortened
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark, Overlay
from graphwright.views.memory import MOST_RECTANGLES, arena_chart, live_chart
from graphwright.workspace.workspace import Workspace

_PAIR = "memory.pair"
_MOMENT = "memory.moment"
_MOST_OFFERED = 5000
_RING = palette.TEXT
"""Every hue may be a stream's."""
_BYTES = st.column_config.NumberColumn(format="localized")


@dataclass(frozen=True)
class Shown:
    overlay: Overlay = field(default_factory=Overlay)
    focus: tuple[NodeId, ...] = ()
    flags: tuple[str, ...] = ()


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
    _show_arena(space, plan, marked, 340)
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


def _peak(space: Workspace, found: MemoryResult) -> Shown:
    plan, live = found.plan, found.plan.live_bytes
    peak = plan.peak_moment
    owner, moment = space.transient.get(_MOMENT, (None, peak))
    moment = moment if owner == id(plan) else peak
    show_chart(
        live_chart(space.model, plan, moment, dark=is_dark()),
        key="memory-live",
        height=190,
        on_click=lambda point: space.transient.update({_MOMENT: (id(plan), point["customdata"])}),
    )
    node = plan.schedule.order[moment]
    with st.container(horizontal=True, vertical_alignment="center"):
        sentence = st.container(width="stretch")
        worst = plan.lower_bound > live[peak] and st.toggle(
            "Any interleaving", **setting(space, "memory.worst", False)
        )
    if worst:
        sizes = plan.bound_sizes()
        bound = format_bytes(plan.lower_bound)
        sentence.markdown(f"Any two of these can be live at once, so they need **{bound}**.")
    else:
        sizes = plan.live_at(moment)
        opening = "At the peak, " if live[moment] == live[peak] else ""
        sentence.markdown(
            f"{opening}**{format_bytes(live[moment])}** is "
            f"live while {escape(shortened(space.model.nodes[node].label, 36))} runs."
        )
    _size_table(space, plan, sizes)
    producers = plan.producers(sizes)
    label = "Makes the bound" if worst else "Live at this moment"
    mark = Mark(label, _RING, producers, list(sizes))
    return Shown(Overlay(marks=[mark]), plan.producers(nlargest(1, sizes, sizes.__getitem__)))


def _size_table(space: Workspace, plan: MemoryPlan, sizes: dict[str, int]) -> None:
    names, total = sorted(sizes, key=lambda name: -sizes[name]), sum(sizes.values())
    linked_table(
        space,
        [plan.producers([name]) for name in names],
        {
            "Tensor": names,
            "Size": [format_bytes(sizes[name]) for name in names],
            "Share": [sizes[name] / total for name in names],
        },
        key="memory-peak-table",
        height=min(176, 36 + 35 * len(names)),
        column_config={"Share": st.column_config.ProgressColumn(format="percent")},
    )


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
        marks.append(Mark("Synchronisation", palette.RED, edges=sharing.syncs))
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
    stem = re.sub(r"[^\w-]+", "-", found.name).strip("-") + "-plan"
    with st.container(horizontal=True):
        for label, suffix in {"JSON": ".json", "CSV": ".csv", "C header": ".h"}.items():
            st.download_button(
                label,
                partial(found.export, suffix),
                stem + suffix,
                on_click="ignore",
                icon=":material/download:",
            )
    linked_table(
        space,
        [plan.producers([name]) for name in entries],
        {
            "Tensor": list(entries),
            "Offset": [entry.offset for entry in entries.values()],
            "Bytes": [entry.bytes for entry in entries.values()],
            "Size is": [entry.origin for entry in entries.values()],
            "Alias": [entry.alias.kind if entry.alias else "" for entry in entries.values()],
        },
        key="memory-table",
        height=min(280, 36 + 35 * len(entries)),
        column_config={"Offset": _BYTES, "Bytes": _BYTES},
    )
    if found.unplanned:
        with st.expander(f"Not in the arena: {counted(len(found.unplanned), 'tensor')}"):
            columns = {"Tensor": list(found.unplanned), "Why": list(found.unplanned.values())}
            st.dataframe(columns, hide_index=True)
    st.caption(
        "For a runtime of your own: ONNX Runtime takes no plan. Inputs, weights and the kernels' "
        "own scratch memory lie outside the arena."
    )
    return Shown(flags=("-o", f"{stem}.json"))


PANELS: dict[str, Callable[[Workspace, MemoryResult], Shown]] = {
    "Arena": _arena,
    "Peak": _peak,
    "Two tensors": _sharing,
    "Placement": _placement,
    "Export": _export,
}
