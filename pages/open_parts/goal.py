"""Asks for a goal and an error budget, and starts the recipe that fits them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from graphwright.pages.open_parts.outcome import AIMS, record_outcome, starting_version
from graphwright.pages.shared.commands import recipe_box
from graphwright.pages.shared.data import data_options, data_popover, is_data_ready
from graphwright.pages.shared.failures import errors_shown, offer
from graphwright.pages.shared.prompting import is_decoder
from graphwright.pages.shared.recipes import queue_recipe
from graphwright.pages.shared.remedies import opening
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.wording import TARGET, worded
from graphwright.passes.contract import Pass
from graphwright.passes.precision.quantize import Quantize
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.workspace.goals import (
    Aim,
    has_only_generated_inputs,
    recipe_for,
    why_exact_only,
)
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_BUDGETS = {"None": None, "1%": 0.01, "5%": 0.05, "10%": 0.1}
_OTHER = "Other"
_ABOUT_BUDGET = (
    "How far the worst output may move: the length of its change, as a share of its own length. "
    "For a decoder it is the KL divergence of the next token, so 5% is 0.05. "
    "With none, only rewrites that keep the results are made."
)


def ask_for_goal(space: Workspace) -> None:
    start = starting_version(space)
    with st.container(horizontal=True, gap="small", vertical_alignment="bottom"):
        aim: Aim = st.segmented_control(
            "Goal",
            AIMS,
            format_func=AIMS.__getitem__,
            required=True,
            **setting(space, "goal.aim", "smaller"),
        )
        max_error = _ask_for_budget(space)
    if aim == "device" and space.target_source is None:
        offer(opening(TARGET, "Choose the device"), "goal")
        return
    about = st.container()
    row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall")
    run = row.container(width="content")
    if max_error:
        with row:
            data_popover(space)
    with about, errors_shown("goal"):
        if max_error and not is_data_ready(space):
            return
        samples = {**space.sizes_for(start.model), **data_options(space, start.model)}
        samples["is_decoder"] = is_decoder(space, start.model) if max_error else False
        if samples["is_decoder"] is None:
            return
        steps = recipe_for(
            start.model, aim, max_error=max_error, target=space.target_source, **samples
        )
        why_not = why_exact_only(start.model, aim, **samples) if max_error else ""
        st.caption(worded(_describe(space, start, steps, why_not)))
        run.button(
            "Run",
            key="goal-run",
            type="primary",
            icon=":material/play_arrow:",
            on_click=_run,
            args=(space, start, aim, steps),
        )
        with row.popover("Commands", type="tertiary", key="goal-commands"):
            recipe_box(space, steps, start)


def _ask_for_budget(space: Workspace) -> float | None:
    chosen = st.segmented_control(
        "Error budget",
        [*_BUDGETS, _OTHER],
        required=True,
        help=_ABOUT_BUDGET,
        **setting(space, "goal.budget", "None"),
    )
    if chosen != _OTHER:
        return _BUDGETS[chosen]
    typed = setting(space, "goal.percent", 2.0)
    percent: float = st.number_input(
        "Percent", 0.0, 100.0, step=0.5, format="%g", width=130, **typed
    )
    return round(percent / 100, 12)


def _describe(space: Workspace, start: Version, steps: Sequence[Pass[Any]], why_not: str) -> str:
    exact, last = steps[0], steps[-1]
    subject = "the graph" if start is space.version else f"“{start.name}”"
    fixing = f", with {describe_symbols(exact.dims)} fixed" if exact.dims else ""
    text = f"Rewrites {subject}{fixing}, and verifies that its results stay."
    if isinstance(last, Quantize):
        lowered = "weights to 4 or 8 bits" if last.low == "int4" else f"layers to {last.low}"
        text += f" Then it lowers {lowered}, as far as the budget allows."
    if has_only_generated_inputs(last):
        text += " Add data to have the error measured on real samples, and not on generated ones."
    return f"{text} The budget goes unused: {why_not}." if why_not else text


def _run(space: Workspace, start: Version, aim: Aim, steps: Sequence[Pass[Any]]) -> None:
    on_end = partial(record_outcome, space, aim, space.target_source)
    queue_recipe(space, steps, start=start, names=("optimized", "quantized"), on_end=on_end)
