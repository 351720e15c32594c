"""The planner and the budget."""

from dataclasses import replace

import streamlit as st

from graphwright.core.units import format_bytes
from graphwright.pages.shared.settings import linked, setting
from graphwright.passes.recompute.planner import DEFAULT_EXTRA_COMPUTE, SAME_PEAK
from graphwright.passes.recompute.problem import lowest_within
from graphwright.passes.recompute.recompute import Recompute
from graphwright.passes.recompute.result import Strategy
from graphwright.passes.recompute.study import Study
from graphwright.workspace.workspace import Workspace

_PLANNERS: dict[Strategy, str] = {"graphwright": "Graphwright", "megengine": "MegEngine"}


def choose_planner(space: Workspace) -> Recompute:
    mebibytes = st.number_input(
        "Memory budget in MiB",
        min_value=0.0,
        value=None,
        step=1.0,
        placeholder="None",
        width=240,
        help="Plans are run in ONNX Runtime until the measured peak of one fits.",
        **setting(space, "recompute.mebibytes", None),
    )
    strategy = st.segmented_control(
        "Planner",
        _PLANNERS,
        format_func=_PLANNERS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **setting(space, "recompute.strategy", "graphwright"),
    )
    with st.popover("Options", icon=":material/tune:"):
        generations = st.number_input(
            "Rounds of MegEngine's genetic search",
            0,
            100,
            step=10,
            **setting(space, "recompute.generations", 0),
        )
        anchors = st.toggle(
            "Anchor the copies",
            help="Adds tiny nodes that keep part of the saving under ONNX Runtime's defaults.",
            **setting(space, "recompute.anchors", False),
        )
    budget = None if mebibytes is None else int(mebibytes * (1 << 20))
    return Recompute(
        budget=budget,
        strategy=strategy or "graphwright",
        generations=generations,
        anchors=anchors,
        **space.sizes,
    )


def choose_budget(space: Workspace, study: Study, step: Recompute) -> Recompute:
    """The slider stops at the peaks of the frontier. Until it moves, it sets no limit."""
    if step.budget is not None:
        return step
    if step.strategy == "megengine":
        plans = study.planner.baseline
        unmoved = plans[0]
    else:
        plans = study.planner.frontier
        unmoved = lowest_within(plans, DEFAULT_EXTRA_COMPUTE * study.problem.flops, SAME_PEAK)
    # Of peaks that read the same, the highest, which costs least.
    stops = {format_bytes(plan.peak): plan.peak for plan in plans}
    stops[format_bytes(unmoved.peak)] = unmoved.peak
    if len(stops) < 2:
        st.caption(f"Every plan found peaks at {format_bytes(unmoved.peak)}.")
        return step
    key = f"recompute.budget{plans[-1].peak}"
    asked = space.settings.get(key)
    fitting = [peak for peak in stops.values() if asked is not None and peak <= asked]
    budget = None if asked is None else max(fitting, default=min(stops.values()))
    st.select_slider(
        "Or choose a plan by its tensors",
        stops,
        **linked(
            "recompute-budget",
            format_bytes(unmoved.peak if budget is None else budget),
            lambda label: space.settings.update({key: stops[label]}),
        ),
    )
    return replace(step, tensor_budget=budget)
