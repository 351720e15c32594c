"""What is said beside the canvas: the step, the rules that fired, and the verification."""

from collections import Counter

import streamlit as st

from graphwright.core.history import Edit
from graphwright.pages.optimize_parts.choices import (
    choices_of,
    is_optional,
    starting_point,
    switch_off,
)
from graphwright.pages.optimize_parts.keeping import request_step
from graphwright.pages.optimize_parts.shown_step import ShownStep
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.history import offer_single_steps, show_close_up, show_why
from graphwright.pages.shared.pairs import show_outputs
from graphwright.pages.shared.passes import show_verdict
from graphwright.pages.shared.text import escape
from graphwright.passes.contract import Verdict
from graphwright.runtime.compare.models import Verification

_ACCURACY = {
    "exact": ":green-badge[exact]",
    "rounding": ":blue-badge[up to rounding]",
    "approximate": ":orange-badge[approximate]",
}


def show_step(shown: ShownStep) -> None:
    step = shown.step
    if step is None and shown.opened:
        offer_single_steps(shown)
        st.info("This is the model before the first of these steps.")
        return
    if step is None:
        st.info(
            "This is the model as it came. Press → for the first change."
            if shown.head.steps
            else "No rule applies to this model as it is. The near misses may say what would help."
        )
        return
    rule = shown.result.rules[step.rule]
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(_ACCURACY[rule.accuracy], width="stretch")
        offer_single_steps(shown)
        _step_actions(shown, step, is_rule=is_optional(rule))
    show_why(shown, step)
    if shown.result.checks:
        st.caption(escape(_describe_checks(shown)))
    reasons = rule.explanation.partition("\n\n")[2]
    st.container(key="optimize-explanation").markdown(f"**{rule.summary}** {reasons}")
    show_close_up(shown, step)


def _describe_checks(shown: ShownStep) -> str:
    checks = [shown.result.checks[shown.grouped.recorded[index]] for index in shown.indices]
    others = [check for check in checks if check.status != "checked"]
    if len(checks) == 1:
        return checks[0].summary
    if not others:
        return f"Each of the {len(checks):,} was checked alone."
    worst = next((check for check in others if check.status == "wrong"), others[0])
    passed = len(checks) - len(others)
    return f"{passed:,} of {len(checks):,} passed a check alone. Of the rest: {worst.summary}"


def _step_actions(shown: ShownStep, step: Edit, *, is_rule: bool) -> None:
    stops = shown.head.stops[step.rule]
    if len(stops) > 1 and not shown.opened:
        st.button(
            f"Next of {len(stops):,}",
            key="optimize-next-of-rule",
            icon=":material/skip_next:",
            size="small",
            on_click=shown.head.next_of,
            args=(step.rule,),
        )
    off = ":material/block:"
    if st.button("Switch off", key="optimize-off", icon=off, size="small", disabled=not is_rule):
        switch_off(shown.space, step.rule)
        st.rerun()
    if st.button("Keep this step", key="optimize-keep-step", icon=":material/flag:", size="small"):
        request_step(shown)
        st.rerun()


def show_fired_rules(shown: ShownStep) -> None:
    history, rules = shown.result.history, shown.result.rules
    names = list(history.counts)
    saved: Counter[str] = Counter()
    for step in history.steps:
        saved[step.rule] -= step.node_change

    def jump() -> None:
        for row in st.session_state["optimize-fired"]["selection"]["rows"]:
            shown.head.next_of(names[row])

    st.caption("Pick a rule to jump to its next step.")
    st.dataframe(
        {
            "Rule": names,
            "Steps": [len(shown.head.stops[name]) for name in names],
            "Places": list(history.counts.values()),
            "Nodes saved": [saved[name] for name in names],
            "What it does": [rules[name].summary for name in names],
        },
        key="optimize-fired",
        on_select=jump,
        selection_mode="single-row",
        hide_index=True,
    )


def show_verification(verification: Verification | None) -> None:
    if verification is None:
        st.info("There is no verified result to show.")
        return
    show_verdict(Verdict.of(verification))
    show_outputs(verification)


def show_command(shown: ShownStep) -> None:
    space = shown.space
    pass_box(space, choices_of(space), "optimized.onnx", version=starting_point(space))
