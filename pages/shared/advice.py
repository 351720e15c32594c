"""What is worth doing to a model. A page adds to Open's list by defining, beside `show`:

    def advice(space: Workspace) -> list[Advice]:
        plan = run_job("Estimating the arena", memory, space.model, **space.sizes)
        return [Advice(format_bytes(plan.arena_bytes), "of arena would hold…")] if plan else []

It runs whenever a model is opened, so it should ask for a second or two of work at most.
"""

from contextlib import suppress
from dataclasses import dataclass

import streamlit as st

from graphwright.core.errors import GraphwrightError
from graphwright.pages.shared.jobs import unasked_for
from graphwright.pages.shared.navigation import PAGES, page_link
from graphwright.pages.shared.text import escape
from graphwright.workspace.workspace import Workspace

_FIRST = "optimize"


@dataclass(frozen=True)
class Advice:
    """Both are plain text."""

    figure: str
    """The headline, such as "491 → 270 nodes"."""
    text: str
    """One sentence on what the figure means. A prediction says that it is one."""


def show_advice(space: Workspace) -> None:
    """One page after another, so that leaving Open leaves no backlog of work behind."""
    for name in sorted(PAGES, key=lambda name: name != _FIRST):
        advise = getattr(PAGES[name].module(), "advice", None)
        if advise is None:
            continue
        # A model that a page refuses gets no advice from it. The page itself says why.
        with unasked_for() as unfinished, suppress(GraphwrightError):
            for index, item in enumerate(advise(space)):
                with st.container(key=f"advice-{name}-{index}", border=True, gap=None):
                    _show(item, name)
        if unfinished:
            return


def _show(item: Advice, page: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{escape(item.figure)}**", width="stretch")
        page_link(page)
    st.caption(escape(item.text))
