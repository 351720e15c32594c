"""Optimize: what changed, step by step, and why? What nearly matched?"""

from dataclasses import replace

import streamlit as st

from graphwright.core.io.save import file_bytes
from graphwright.core.units import counted, format_bytes
from graphwright.pages.optimize_parts.choices import (
    choices_of,
    follow_version,
    is_shown,
    starting_point,
)
from graphwright.pages.optimize_parts.keeping import keep_requested_step, offer_to_keep, verified
from graphwright.pages.optimize_parts.last_change import follow_change
from graphwright.pages.optimize_parts.options import options_popover, rules_popover
from graphwright.pages.optimize_parts.replay import replay
from graphwright.pages.optimize_parts.shown_step import STEPPER, ShownStep
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import NO_FACTS
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.passes import pass_job
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.rewrite.optimize import Optimized
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.rewrite import facts_of_steps, node_count_chart
from graphwright.workspace.workspace import Workspace


def show() -> None:
    space = start_page("optimize", sizes=True, target=True)
    space.model.require_onnx("optimize")
    if follow_version(space):
        st.rerun()  # The header shows the target and the sizes, which came back too.
    bar = st.container(key="optimize-bar", horizontal=True, vertical_alignment="center", wrap=False)
    with bar:
        figures = st.container(
            horizontal=True, vertical_alignment="center", wrap=False, gap="medium"
        )
        actions = st.container(horizontal=True, vertical_alignment="center", width="content")
    with figures:
        result = _optimized(space)
    with actions:
        rules_popover(space, result)
        options_popover(space)
    if result is None:
        return
    # It is always there, so that what follows keeps its place and the canvas its viewport.
    with st.container(key="optimize-checks"):
        checked = verified(space, result)
        result, verification = checked or result, checked.verification if checked else None
        facts = run_job("Inferring shapes", facts_of_steps, result.history.original, result.model)
        _note_other_version(space)
        keep_requested_step(space)
        for warning in result.warnings:
            st.warning(worded(warning), icon=":material/warning:")
    grouped = space.cached(GroupedHistory, result.history, starting_point(space).model)
    shown = ShownStep(space, grouped, facts or NO_FACTS, STEPPER, result)
    follow_change(shown)
    with figures:
        _show_figures(shown)
    with actions:
        offer_to_keep(space, result, verification)
    replay(shown, verification)


def _optimized(space: Workspace) -> Optimized | None:
    """Verifying is a second job, so that the steps can be seen meanwhile, and if it fails."""
    step = replace(choices_of(space), verify=False, require_verified=False, inputs=())
    return pass_job("Optimizing", step, starting_point(space).model)


def _note_other_version(space: Workspace) -> None:
    start = starting_point(space)
    if start is not space.version and not is_shown(space):
        st.caption(
            f"The figures and the command are not those of “{escape(space.version.name)}”. "
            f"They are for optimizing “{escape(start.name)}” to the end, with the options as set."
        )


def _show_figures(shown: ShownStep) -> None:
    space, result = shown.space, shown.result
    st.metric("Nodes", _node_counts(result), width="content")
    sizes = result.bytes_before, space.cached(file_bytes, result.model)
    st.metric("Size", " → ".join(map(format_bytes, sizes)), width="content")
    if len(set(result.history.node_counts)) > 1:
        show_chart(
            space.cached(node_count_chart, shown.grouped, dark=is_dark()),
            key="optimize-chart",
            height=56,
            on_click=lambda point: shown.go_to(point["x"]),
        )


def _node_counts(result: Optimized) -> str:
    return f"{result.nodes_before:,} → {result.nodes_after:,}"


def advice(space: Workspace) -> list[Advice]:
    if space.model.is_plain or starting_point(space) is not space.version:
        return []
    result = _optimized(space)
    if result is None or not result.history.steps:
        return []
    saved = result.bytes_before - space.cached(file_bytes, result.model)
    smaller = f", and save {format_bytes(saved)}" if saved > result.bytes_before / 100 else ""
    text = f"The rules change {counted(len(result.history), 'place')}{smaller}."
    unlocks = [miss.unlock for miss in result.near_misses if miss.unlock]
    if opsets := [int(u.value or 0) for u in unlocks if u.option == "opset"]:
        text += f" Opset {max(opsets)} would unlock more."
    fewer = 1 - result.nodes_after / max(1, result.nodes_before)
    return [Advice(f"{_node_counts(result)} nodes", text, max(fewer, saved / result.bytes_before))]
