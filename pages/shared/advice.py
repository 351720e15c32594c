"""What is worth doing to a model. A page adds to Open's list by defining, beside `show`:

    def advice(space: Workspace) -> list[Advice]:
        plan = run_job("Estimating the arena", memory, space.model, **space.sizes)
        return [Advice(format_bytes(plan.arena_bytes), "of arena…", gain=0.4)] if plan else []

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

LEAST_GAIN = 0.1
_CHANGING = ("optimize", "precision", "recompute")
"""The pages whose gain lies in the file. That of the others needs a runtime that follows a plan."""


@dataclass(frozen=True)
class Advice:
    """Something to do to a model. The texts are plain."""

    figure: str
    """The headline, such as "491 → 270 nodes"."""
    text: str
    """One sentence on what the figure means. A prediction says that it is one."""
    gain: float
    """The share of the model's nodes, size, time or memory that it would save."""


def show_advice(space: Workspace) -> None:
    """What gains enough, best first."""
    listed = st.container(gap="xsmall")
    found, is_complete = _gather(space)
    worthwhile = [(page, item) for page, item in found if item.gain >= LEAST_GAIN]
    worthwhile.sort(key=lambda entry: (entry[0] not in _CHANGING, -entry[1].gain))
    with listed:
        for index, (page, item) in enumerate(worthwhile):
            with st.container(key=f"advice-{page}-{index}", border=True, gap=None):
                _show(item, page)
        if is_complete and not worthwhile:
            st.caption(f"No page predicts a gain of {LEAST_GAIN:.0%} or more for this version.")


def _gather(space: Workspace) -> tuple[list[tuple[str, Advice]], bool]:
    """One page after another, so that leaving Open leaves no backlog of work behind."""
    found: list[tuple[str, Advice]] = []
    for name in sorted(PAGES, key=lambda name: name not in _CHANGING):
        advise = getattr(PAGES[name].module(), "advice", None)
        if advise is None:
            continue
        # A model that a page refuses gets no advice from it. The page itself says why.
        with unasked_for() as unfinished, suppress(GraphwrightError):
            found += [(name, item) for item in advise(space)]
        if unfinished:
            return found, False
    return found, True


def _show(item: Advice, page: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.markdown(f"**{escape(item.figure)}**", width="stretch")
        page_link(page)
    st.caption(escape(item.text))
