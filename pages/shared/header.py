"""The line at the top of every page: its question, the version, and the shared choices."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.core.names import shortened
from graphwright.pages.shared.choices import sizes_popover, target_popover
from graphwright.pages.shared.navigation import LESSON_OF, PAGES, page_link
from graphwright.pages.shared.opening import (
    CHOOSING,
    offer_servers_model,
    open_requested,
    sample_gallery,
)
from graphwright.pages.shared.passes import verdict_badge
from graphwright.pages.shared.recipes import run_queued
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import workspace
from graphwright.workspace.workspace import Workspace


def start_page(name: str, *, sizes: bool = False, target: bool = False) -> Workspace:
    """Draw the header. With no model open, offer some and stop the page.

    `sizes` and `target` say whether the page depends on those choices.
    """
    offer_servers_model()
    space = workspace()
    with page_header(name):
        if space.versions:
            version_chooser(space)
            if sizes:
                sizes_popover(space)
            if target:
                target_popover(space)
    # A page's elements keep their place, and a canvas its viewport, only if this is always there.
    with st.container(key="opening"):
        if not space.versions:
            st.session_state[CHOOSING] = False
            open_requested(space)
        is_busy = run_queued(space)
    if is_busy or (space.folder.exists and not space.versions):
        st.stop()
    if not space.versions:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("No model is open. Start with a sample, or", width="content")
            page_link("open", "open your own")
        sample_gallery()
        st.stop()
    return space


def page_header(name: str) -> DeltaGenerator:
    """The title and the question. What is written to the result lands on their right."""
    row = st.container(key="page-header", horizontal=True, vertical_alignment="center", wrap=False)
    row.title(PAGES[name].title, anchor=False, width="content")
    row.caption(PAGES[name].question, width="stretch")
    if name in LESSON_OF:
        row.page_link(
            PAGES["learn"].page(),
            label="Lesson",
            icon=PAGES["learn"].icon,
            help="Learn how this works",
            query_params={"lesson": LESSON_OF[name]},
        )
    return row


def version_chooser(space: Workspace) -> None:
    verdict_badge({each.name: each.verdict for each in space.version.lineage if each.verdict})
    if changed := [v for v in space.version.lineage if v.step and v.step.changes_meaning]:
        story = f"The version {escape(changed[0].name)} computes something else, on purpose."
        st.badge("Changed", icon=":material/edit:", color="orange", help=story)
    by_name = {version.name: version for version in space.versions}
    model_name = shortened(space.versions[0].model.name, 20)
    st.selectbox(
        "Version",
        by_name,
        format_func=lambda name: f"{model_name} · {name}",
        label_visibility="collapsed",
        icon=":material/history:",
        width=270,
        **linked("version", space.version.name, lambda name: space.choose(by_name[name])),
    )


def offer_later_version(space: Workspace, verb: str) -> None:
    """A page may keep a version without choosing it, and whoever comes here next wants that one."""
    latest = space.versions[-1]
    if space.version not in latest.lineage[:-1]:
        return
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        shown, kept = escape(space.version.name), escape(latest.name)
        st.markdown(f"This is **{shown}**. You have since kept **{kept}**.", width="stretch")
        if st.button(f"{verb} {kept}", key=f"{verb.lower()}-latest", type="primary"):
            space.choose(latest)
            st.rerun()
