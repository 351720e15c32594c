"""The line at the top of every page: its question, the version, and the shared choices."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.pages.shared.choices import sizes_popover, target_popover
from graphwright.pages.shared.navigation import PAGES, page_link
from graphwright.pages.shared.opening import open_requested, sample_gallery
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape, shortened
from graphwright.pages.shared.visitors import workspace
from graphwright.workspace.workspace import Version, Workspace


def start_page(name: str, *, sizes: bool = False, target: bool = False) -> Workspace:
    """Draw the header. With no model open, offer some and stop the page.

    `sizes` and `target` say whether the page depends on those choices.
    """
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
            open_requested(space)
    if not space.versions:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("No model is open. Start with a sample, or", width="content")
            page_link("open", "open your own")
        sample_gallery(space)
        st.stop()
    return space


def page_header(name: str) -> DeltaGenerator:
    """The title and the question. What is written to the result lands on their right."""
    row = st.container(key="page-header", horizontal=True, vertical_alignment="center", wrap=False)
    row.title(PAGES[name].title, anchor=False, width="content")
    row.caption(PAGES[name].question, width="stretch")
    return row


def version_chooser(space: Workspace) -> None:
    verification_badge(space.version)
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


def verification_badge(version: Version) -> None:
    """Says how far a version can be trusted, which is as far as the weakest of its ancestors."""
    made = version.lineage[1:]
    if not made:
        return
    story = "\n\n".join(f"**{escape(step.name)}**: {escape(_check_of(step))}" for step in made)
    if any(not step.note and not _is_equal(step) for step in made):
        st.badge("Not verified", icon=":material/warning:", color="orange", help=story)
    elif all(map(_is_equal, made)):
        st.badge("Verified", icon=":material/verified:", color="green", help=story)
    else:
        st.badge("Checked", icon=":material/rule:", color="blue", help=story)


def _is_equal(version: Version) -> bool:
    return version.verification is not None and version.verification.status == "equal"


def _check_of(version: Version) -> str:
    summary = version.verification.summary if version.verification is not None else ""
    return version.note or summary or "it has not been run against its parent"
