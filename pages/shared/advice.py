"""What is worth doing to a model. A page adds to Open's list by defining, beside `show`:

    def advice(space: Workspace) -> list[Advice]:
        plan = run_job("Estimating the arena", memory, space.model, **space.sizes)
        return [Advice(format_bytes(plan.arena_bytes), "of arena would hold…")] if plan else []

It runs whenever a model is opened, so it should ask for a second or two of work at most.
"""

from dataclasses import dataclass

import streamlit as st

from graphwright.core.errors import GraphwrightError
from graphwright.pages.shared.failures import show_error
from graphwright.pages.shared.navigation import PAGES, page_link
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.workspace import Workspace


@dataclass(frozen=True)
class Advice:
    """Both are plain text."""

    figure: str
    """The headline, such as "491 → 270 nodes"."""
    text: str
    """One sentence on what the figure means. A prediction says that it is one."""


def show_advice(space: Workspace) -> None:
    for entry in PAGES.values():
        if advise := getattr(entry.module(), "advice", None):
            with st.container(key=f"advice-{entry.name}"):
                try:
                    for item in advise(space):
                        _show(item, entry.name)
                except GraphwrightError as error:
                    show_error(error)


def _show(item: Advice, page: str) -> None:
    with st.container(border=True, gap="xxsmall"):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(f"**{escape(item.figure)}**", width="stretch")
            page_link(page)
        st.caption(escape(item.text))
