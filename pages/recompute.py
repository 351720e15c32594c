"""Recompute: what does a memory budget cost in compute?"""

import streamlit as st

from graphwright.core.units import format_bytes
from graphwright.pages.recompute_parts.choices import choose_budget, choose_planner
from graphwright.pages.recompute_parts.panels import OUTPUT, measure_panel, peak_panel, save_panel
from graphwright.pages.recompute_parts.search import show_search
from graphwright.pages.recompute_parts.training import (
    is_training_step,
    make_asked_step,
    offer_training_step,
    show_step_notes,
)
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.finding import choose_view
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.text import escape
from graphwright.passes.recompute.recompute import Recompute, study_with_frontiers
from graphwright.passes.recompute.result import RecomputeResult
from graphwright.passes.recompute.study import Study, unplanned_peak
from graphwright.views.canvas.architecture import carry_architecture
from graphwright.views.recompute import first_restart, frontier_chart, live_chart, plan_overlay
from graphwright.workspace.workspace import Workspace

_VIEWS = ("Trade-off", "Peak", "Search", "Measure", "Save")
_CHART_HEIGHT = 180
_WORTH_A_LOOK = 0.2
"""The share of the peak that must be waiting for a later node."""


def show() -> None:
    space = start_page("recompute", sizes=True)
    space.model.require_onnx("plan recomputation for")
    bar = st.container(horizontal=True, vertical_alignment="center", gap="medium")
    slot = bar.container(width="stretch")
    with bar:
        step = choose_planner(space)
        offer_training_step(space)
    if make_asked_step(space):
        return
    show_step_notes(space)
    heavy = is_large(space.model)
    study = run_job(
        "Mapping the frontier",
        study_with_frontiers,
        Recompute(generations=step.generations, **space.sizes),
        space.model,
        heavy=heavy,
    )
    if study is None:
        return
    with slot:
        step = choose_budget(space, study, step)
    with st.container(key="recompute-job"):
        heavy = heavy or step.budget is not None
        result = run_job("Planning", Recompute.plan, step, study, record=True, heavy=heavy)
    if result is not None:
        _show_plan(space, study, step, result)


def advice(space: Workspace) -> list[Advice]:
    peak = run_job("Finding the peak", unplanned_peak, space.model, **space.sizes)
    waiting = sum(held.bytes for held in peak.held if held.reason == "waiting") if peak else 0
    if peak is None or waiting <= _WORTH_A_LOOK * peak.bytes:
        return []
    text = (
        f"At its predicted peak of {format_bytes(peak.bytes)}, this much only waits for a later "
        "node. Reordering or recomputing may free some of it."
    )
    weights = space.model.stored_bytes
    return [
        Advice(f"{format_bytes(waiting)} lies idle", text, gain=waiting / (peak.bytes + weights))
    ]


@st.fragment
def _show_plan(space: Workspace, study: Study, step: Recompute, result: RecomputeResult) -> None:
    for drawn in (study.model, result.model):
        carry_architecture(space.model, drawn)
    picture, side = st.columns(2)
    with side:
        _show_headline(space, result)
        view = choose_view(space, "recompute.view", _VIEWS)
    if view == "Search":
        show_search(space, study, result, picture, side)
    else:
        with side:
            if view == "Peak":
                peak_panel(space, result)
            elif view == "Measure":
                measure_panel(space, result)
            elif view == "Save":
                save_panel(space, step, result)
            else:
                _show_tradeoff(space, study, result)
        overlay = plan_overlay(result.model, result.copies, result.checkpoints, result.peak.node)
        focus = first_restart(result.model, result.copies, result.checkpoints)
        if view == "Peak" and result.peak.node is not None:
            focus = (result.peak.node,)
        with picture:
            workspace_canvas(
                space, key="recompute-canvas", model=result.model, overlay=overlay, focus=focus
            )
    with side:
        pass_box(space, step, OUTPUT)


def _show_headline(space: Workspace, result: RecomputeResult) -> None:
    before, after = result.peak_before_bytes, result.peak_after_bytes
    name = "Tensors at the peak, predicted"
    show_figures(
        {
            name: f"{format_bytes(before)} → {format_bytes(after)}",
            "More FLOPs": f"{result.extra_compute:.1%}",
            "Copies": f"{len(result.copies):,}",
        },
        {name: "In ONNX Runtime. Memory may find less, since its plan does more in place."},
    )
    if result.budget_verdict:
        st.success(f"The budget of {escape(result.budget_verdict)}.")
    if after >= before and result.limit_bytes is None:
        peak = f"The peak is {escape(result.peak.describe())}."
        if is_training_step(space):
            st.info(f"No gain. {peak} A larger batch leaves more to free.")
        else:
            st.info(f"No gain, as is usual for inference. {peak} A training step has more to free.")
    show_notes(result.notes)


def _show_tradeoff(space: Workspace, study: Study, result: RecomputeResult) -> None:
    flops = max(result.flops, 1)
    plans = {"Graphwright": study.planner.frontier, "MegEngine": study.planner.baseline}
    points = {name: [(p.peak, p.added_flops / flops) for p in each] for name, each in plans.items()}
    chosen = result.peak_after_bytes, result.extra_compute
    frontier = frontier_chart(points, chosen, dark=is_dark())
    show_chart(frontier, key="recompute-frontier", height=_CHART_HEIGHT)
    loads = {"Before": result.live_before, "After": result.live_after}
    show_chart(
        live_chart(loads, result.model, result.limit_bytes, dark=is_dark()),
        key="recompute-live",
        height=_CHART_HEIGHT,
        on_click=lambda point: space.select(point["customdata"][:1]),
    )
