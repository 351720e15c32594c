"""Memory: how small can the arena be, and who shares bytes with whom?"""

from dataclasses import replace
from itertools import islice
from typing import Any

import streamlit as st

from graphwright.analysis.memory.result import DEFAULT_ALIGNMENT, MemoryResult
from graphwright.analysis.streams.assign import intermediates
from graphwright.analysis.streams.file import SUFFIX
from graphwright.api.memory import memory
from graphwright.core.units import counted, format_bytes
from graphwright.pages.memory_parts.panels import PANELS, holders_at, remember_click
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import command_box, repeated, size_flags
from graphwright.pages.shared.finding import Shown, choose_view, show_finding, sizes_sentence
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.scheduling import (
    assigned_streams,
    choose_count,
    choose_measured,
    export_stem,
    stream_flags,
)
from graphwright.pages.shared.settings import setting, several_of
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.views.model_chart import describe_place
from graphwright.views.peak import describe_holding
from graphwright.views.streams import stream_colors
from graphwright.workspace.workspace import Workspace

_ALIGNMENTS = (1, 4, 8, 16, 32, 64, 128, 256, 512, 4096)
_LIFELONG = "memory.lifelong"
_MOST_OFFERED = 1000


def show() -> None:
    space = start_page("memory", sizes=True)
    finding = st.container()
    picture, side = st.columns([2, 3])
    shown = Shown()
    with side:
        with st.container(horizontal=True, vertical_alignment="center"):
            options = {"streams": choose_count(space, "memory", 1), **_choose_options(space)}
        found = _plan(space, options)
        if found:
            with finding:
                _show_finding(space, found)
            shown = _show_plan(space, found)
            command_box(space, "memory", *_flags(space, options), *shown.flags)
    overlay = shown.overlay
    if found and len(found.plan.schedule.streams) > 1 and overlay.colors is None:
        overlay = replace(overlay, colors=stream_colors(found.plan.schedule))
    with picture:
        workspace_canvas(
            space,
            key="memory-canvas",
            overlay=overlay,
            focus=shown.focus,
            on_select=lambda selection: remember_click(space, found, selection),
        )


def advice(space: Workspace) -> list[Advice]:
    found = _plan(space, _default_options(space))
    if not found or not found.arena_bytes:
        return []
    apart = sum(tensor.size for tensor in found.tensors.values())
    weights = space.model.stored_bytes
    which = "intermediate tensors of known size" if found.unplanned else "intermediate tensors"
    return [
        Advice(
            f"{format_bytes(apart)} of tensors → {format_bytes(found.arena_bytes)} of arena",
            f"The {which} would share it, in a runtime that takes a static plan.",
            gain=(apart - found.arena_bytes) / (apart + weights),
        )
    ]


def _default_options(space: Workspace) -> dict[str, Any]:
    alignment = 1 if space.model.is_plain else DEFAULT_ALIGNMENT
    return {"streams": 1, "measured": False, "alias": True, "alignment": alignment, "lifelong": []}


def _plan(space: Workspace, options: dict[str, Any]) -> MemoryResult | None:
    model = space.model
    if _is_measured(options):
        assigned = assigned_streams(space, {key: options[key] for key in ("streams", "measured")})
        if assigned is None:
            return None
        options = options | {"streams": 1, "measured": False, "schedule": assigned.schedule}
    heavy = is_large(model)
    return run_job(
        "Planning memory", memory, model, heavy=heavy, record_steps=True, **options, **space.sizes
    )


def _is_measured(options: dict[str, Any]) -> bool:
    """Estimates give the same streams every time, and so does one stream."""
    return bool(options["measured"]) and options["streams"] != 1


def _choose_options(space: Workspace) -> dict[str, Any]:
    model = space.model
    made = space.cached(intermediates, model)
    # Another version of the model may lack some of them.
    kept = [name for name in space.settings.get(_LIFELONG, ()) if name in made]
    selection = set(space.selection)
    selected = [name for name, node in made.items() if node in selection]
    names = list(dict.fromkeys([*kept, *selected, *islice(made, _MOST_OFFERED)]))
    with st.popover("More", icon=":material/tune:"):
        measured = choose_measured(space)
        alias = model.is_plain or st.toggle(
            "Aliases",
            help="Views, results written in place, and Concat and Split without a copy.",
            **setting(space, "memory.alias", True),
        )
        alignment = st.selectbox(
            "Alignment in bytes",
            _ALIGNMENTS,
            **setting(space, "memory.alignment", _default_options(space)["alignment"]),
        )
        lifelong = st.multiselect(
            "Lifelong tensors, which share with nothing",
            names,
            help="In a large model, select a node to find its outputs here.",
            **several_of(space, _LIFELONG, made),
        )
    return {"measured": measured, "alias": alias, "alignment": alignment, "lifelong": lifelong}


def _flags(space: Workspace, options: dict[str, Any]) -> list[object]:
    flags = stream_flags(options)
    if _is_measured(options):
        flags = ["--schedule", export_stem(space) + SUFFIX]
    if not options["alias"]:
        flags.append("--no-alias")
    if options["alignment"] != _default_options(space)["alignment"]:
        flags += ["--alignment", options["alignment"]]
    return [*flags, *repeated("--lifelong", options["lifelong"]), *size_flags(space)]


def _show_finding(space: Workspace, found: MemoryResult) -> None:
    plan = found.plan
    if not plan.buffers:
        show_finding("No tensor of this model has a place in an arena.")
        return
    moment, count = plan.peak_moment, len(plan.schedule.streams)
    holding = describe_holding(holders_at(space, plan, moment))
    peak = "The peak is"
    if found.unplanned:
        missing = counted(len(found.unplanned), "tensor")
        peak = f"**The real peak is not known**: the plan lacks {missing}. The rest peak at"
    elif found.caveats:
        peak = "With the most room that the data can need, the peak is"
    show_finding(
        f"{peak} **{format_bytes(plan.live_bytes[moment])}**, at "
        f"{escape(describe_place(space.model, plan.schedule.order[moment]))}. {holding}. "
        f"The plan takes **{format_bytes(found.arena_bytes)}** ({found.verdict}).",
        f"The peak is that of one order; the plan holds for any on {count:,} streams."
        if count > 1
        else "",
        "Inputs, weights and the kernels' own scratch memory are not counted.",
        sizes_sentence(found.sizes),
    )


def _show_plan(space: Workspace, found: MemoryResult) -> Shown:
    shown = Shown()
    if found.plan.buffers:
        shown = PANELS[choose_view(space, "memory.view", list(PANELS))](space, found)
    for caveat in found.caveats:
        st.caption(f":orange[:material/warning:] {worded(caveat)}")
    show_notes(found.notes)
    return shown
