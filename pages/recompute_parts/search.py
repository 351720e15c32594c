"""Plays the chosen planner's search, and its refinement."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.stepper import stepper
from graphwright.passes.recompute.result import RecomputeResult
from graphwright.passes.recompute.study import Study
from graphwright.views.recompute import live_chart, step_loads, step_overlay
from graphwright.workspace.workspace import Workspace

_METHODS = {
    "graphwright": (
        "The planner **reorders** first, which is free. Then it **tries** budgets: it plays the "
        "order, **drops** the tensor that frees most for its price whenever a node does not fit, "
        "and **recomputes** it when it is next read. Last it **prunes** needless copies."
    ),
    "megengine": (
        "MegEngine cuts the order into blocks, and keeps only each block's last tensor. It tries "
        "**thresholds** for a block's size, may breed better cuts in a **genetic** search, and "
        "then **refines**: spare memory goes to keeping the dearest copied nodes."
    ),
}


def show_search(
    space: Workspace,
    study: Study,
    result: RecomputeResult,
    picture: DeltaGenerator,
    side: DeltaGenerator,
) -> None:
    steps = result.search_steps
    with picture:
        done = stepper(space, steps, key="recompute", noun="kind of step", title_of=str.capitalize)
        step = steps[done - 1] if done else None
        workspace_canvas(
            space,
            key="recompute-search-canvas",
            model=study.model,
            overlay=step_overlay(study.problem, step),
            focus=step.nodes if step and "plan" not in step.state else (),
        )
    loads = step_loads(study.problem, result, step)
    with side:
        chart = live_chart(loads, result.model, result.limit_bytes, dark=is_dark())
        show_chart(chart, key="recompute-step-chart", height=230)
        st.markdown(_METHODS[result.strategy])
