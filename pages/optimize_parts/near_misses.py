"""Where a rule found its pattern and declined, and the option that would let it fire."""

from collections.abc import Sequence

import streamlit as st

from graphwright.core.units import capitalized, counted
from graphwright.pages.optimize_parts.choices import apply_unlock
from graphwright.pages.optimize_parts.shown_step import ShownStep
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.rewrite.engine import NearMiss
from graphwright.passes.rewrite.proposal import Unlock

_REASONS_SHOWN = 2


def show_near_misses(shown: ShownStep) -> None:
    groups: dict[tuple[str, Unlock | None], list[NearMiss]] = {}
    for miss in shown.result.near_misses:
        groups.setdefault((miss.rule, miss.unlock), []).append(miss)
    if not groups:
        st.info("No rule found its pattern and then declined.")
    # Those that a click can unlock come first.
    ranked = sorted(groups.values(), key=lambda misses: (not misses[0].unlock, -len(misses)))
    for index, misses in enumerate(ranked):
        with st.container(border=True, gap="xxsmall"):
            _show_group(shown, misses, key=f"optimize-miss-{index}")


def _show_group(shown: ShownStep, misses: Sequence[NearMiss], *, key: str) -> None:
    rule, unlock = misses[0].rule, misses[0].unlock
    nodes = [miss.node for miss in misses if miss.node is not None]

    def show_next() -> None:
        selected = shown.space.selection[:1]
        last = nodes.index(selected[0]) if selected and selected[0] in nodes else -1
        shown.go_to(len(shown.head.steps))
        shown.space.select([nodes[(last + 1) % len(nodes)]])

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown(
            f"**{escape(rule)}**&ensp;:gray[{counted(len(misses), 'place')}]", width="stretch"
        )
        if nodes:
            st.button("Show", key=f"{key}-show", size="small", on_click=show_next)
        if unlock and st.button(
            escape(unlock.describe()), key=f"{key}-unlock", type="primary", size="small"
        ):
            apply_unlock(shown.space, rule, unlock)
            st.rerun()
    for reason in list(dict.fromkeys(miss.reason for miss in misses))[:_REASONS_SHOWN]:
        st.caption(worded(capitalized(reason)))
