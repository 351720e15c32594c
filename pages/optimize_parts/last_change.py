"""After a rule or an option has changed: stays at the same step, and says what the change did."""

from dataclasses import dataclass

import streamlit as st

from graphwright.core.units import counted
from graphwright.pages.optimize_parts.choices import choices_of, starting_point
from graphwright.pages.optimize_parts.shown_step import STEPPER, ShownStep
from graphwright.pages.shared.stepper import Playhead
from graphwright.pages.shared.text import escape
from graphwright.passes.rewrite.optimize import Optimize
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.history_change import RuleChange, rule_changes, same_place
from graphwright.views.rewrite import describe_node_change
from graphwright.workspace.version import Version

_RUN = "optimize.shown-run"
_RULES_SHOWN = 4


@dataclass
class _ShownRun:
    start: Version
    choices: Optimize
    grouped: GroupedHistory
    earlier: GroupedHistory | None = None
    """The run before the last change, until the visitor has put the comparison away."""


def follow_change(shown: ShownStep) -> None:
    """Call it before anything else asks for the playhead, which would begin again."""
    space = shown.space
    run = _ShownRun(starting_point(space), choices_of(space), shown.grouped)
    last: _ShownRun | None = space.transient.get(_RUN)
    if last and last.start is run.start:
        # With the same choices, a run still gives way to its checked self.
        run.earlier = last.earlier if last.choices == run.choices else last.grouped
        if last.grouped is not run.grouped:
            _keep_place(shown, last.grouped)
    space.transient[_RUN] = run


def _keep_place(shown: ShownStep, old: GroupedHistory) -> None:
    before: Playhead | None = shown.space.transient.get(f"{STEPPER}.playhead")
    if before is None or not old.groups:
        return
    shown.go_to(same_place(old, before.done, shown.grouped))
    if before.action and shown.head.done in shown.head.stops.get(before.action, ()):
        shown.head.filter_by(before.action)


def show_last_change(shown: ShownStep) -> None:
    run: _ShownRun = shown.space.transient[_RUN]
    if run.earlier is None:
        return
    changes = shown.space.cached(rule_changes, run.earlier, run.grouped)
    before, after = (each.history.node_counts[-1] for each in (run.earlier, run.grouped))
    outcome = f"{counted(after, 'node')} at the end, "
    outcome += "as before" if before == after else f"not {before:,}"
    with st.container(border=True, gap="xxsmall", key="optimize-last-change"):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(f"**Your change:** {outcome}", width="stretch")
            st.button(
                "Hide",
                key="optimize-hide-change",
                type="tertiary",
                size="small",
                on_click=lambda: setattr(run, "earlier", None),
            )
        if not changes:
            st.caption("Every rule makes as many steps as it did.")
        for change in changes[:_RULES_SHOWN]:
            _show_rule(shown, change)
        if rest := changes[_RULES_SHOWN:]:
            with st.expander(counted(len(rest), "more rule"), type="compact"):
                for change in rest:
                    _show_rule(shown, change)


def _show_rule(shown: ShownStep, change: RuleChange) -> None:
    sign = ":green[**came**]" if change.steps > 0 else ":red[**went**]"
    title = escape(", ".join(filter(None, (change.rule, change.where))))
    text = f"{sign}&ensp;{title}"
    if change.nodes:
        text += f"&ensp;:gray[{describe_node_change(change.nodes)}]"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
        st.markdown(f":small[{text}]", width="stretch")
        if change.group:
            st.button(
                f"step {change.group:,}",
                key=f"optimize-change-{change.rule}",
                type="tertiary",
                size="small",
                on_click=shown.go_to,
                args=(change.group,),
            )
