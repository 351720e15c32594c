"""Open: what is this model, and what is worth doing to it?"""

import time
from collections import defaultdict
from functools import partial

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.analysis.describe import interface_rows
from graphwright.analysis.summary import Info
from graphwright.api.info import info
from graphwright.core.model import NodeId
from graphwright.core.units import counted, format_bytes, format_count
from graphwright.pages.open_parts.goal import ask_for_goal
from graphwright.pages.open_parts.outcome import show_outcome
from graphwright.pages.shared import safety
from graphwright.pages.shared.advice import show_advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.choices import sizes_popover, target_popover
from graphwright.pages.shared.commands import command_box, size_flags
from graphwright.pages.shared.header import page_header, version_chooser
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.opening import (
    CHOOSING,
    offer_servers_model,
    open_requested,
    resume_incomplete,
    sample_gallery,
    set_choosing,
)
from graphwright.pages.shared.recent import list_recent, show_quota
from graphwright.pages.shared.recipes import queue_recipe, run_queued
from graphwright.pages.shared.sources import offer_sources
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import save_uploads, uploader
from graphwright.pages.shared.visitors import workspace
from graphwright.pages.shared.wording import worded
from graphwright.views.counts import describe_uncounted
from graphwright.workspace.unpacking import recipe_in
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_DRAWING_SECONDS, _NODES_A_SECOND = 0.4, 10_000
_RECIPE = "open.recipe"
_TABS = ("Worth doing", "Interface", "Operators", "Versions and recipes")
_WELCOME = (
    "**Graphwright** is a glass-box optimizer for ONNX models. Every analysis is drawn on the "
    "graph, every change can be stepped through, and every result is run against its original."
)


def show() -> None:
    offer_servers_model()
    resume_incomplete()
    space = workspace()
    is_choosing = not space.folder.exists or st.session_state.get(CHOOSING, False)
    with page_header("open"):
        if space.versions and not is_choosing:
            version_chooser(space)
            sizes_popover(space)
            target_popover(space)
        if not is_choosing:
            st.button(
                "Open another",
                key="open-another",
                icon=":material/folder_open:",
                on_click=set_choosing,
                args=(True,),
            )
        elif space.versions:
            label = f"Back to {escape(space.model.name)}"
            st.button(label, key="open-back", on_click=set_choosing, args=(False,))
    with st.container(key="opening"):
        open_requested(space)
        is_busy = run_queued(space)
    if is_choosing:
        if not space.versions:
            st.markdown(_WELCOME)
        offer_sources()
        show_quota(space.store)
        list_recent(space.store)
        st.subheader("Or try a sample", anchor=False)
        sample_gallery()
    elif space.versions:
        picture, side = st.columns([3, 2])
        with picture:
            _show_picture(space)
        _let_the_picture_arrive(space)
        if not is_busy:
            with side:
                _show_side(space)


def _show_side(space: Workspace) -> None:
    figures = st.container(gap="xxsmall")
    worth_doing, interface, operators, versions = st.tabs(_TABS)
    with versions:
        _show_versions(space)
    with figures:
        summary = run_job("Counting", info, space.model, **space.sizes)
        if summary:
            _show_figures(space, summary)
    if summary:
        with interface:
            _show_interface(space, summary)
        with operators:
            _show_operators(space, summary)
    with worth_doing, st.container(gap="xsmall"):
        with st.container(key="goal-result"):
            is_idle = show_outcome(space)
        if not space.model.is_plain:
            with st.container(key="goal", border=True, gap="xsmall"):
                ask_for_goal(space)
        if is_idle:
            show_advice(space)
    show_notes(summary.notes if summary else ())
    command_box(space, "info", *size_flags(space))


@st.fragment
def _show_picture(space: Workspace) -> None:
    workspace_canvas(space, key="open-canvas")


def _let_the_picture_arrive(space: Workspace) -> None:
    """The jobs beside it would take the cores that the browser needs to draw it."""
    if st.session_state.get("open-drawn") != id(space.model):
        st.session_state["open-drawn"] = id(space.model)
        time.sleep(min(_DRAWING_SECONDS, len(space.model.nodes) / _NODES_A_SECOND))


def _show_figures(space: Workspace, summary: Info) -> None:
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        st.metric("Nodes", f"{summary.nodes:,}", width="content")
        if space.model.is_plain:
            return
        st.metric("Parameters", format_count(summary.parameters), width="content")
        unknown = f" {summary.flops_unknown:,} nodes could not be counted."
        sizes = worded(summary.sizes.describe() or "the declared sizes")
        about = f"For one run at {sizes}.{unknown if summary.flops_unknown else ''}"
        st.metric("FLOPs", summary.flops_text, help=about, width="content")
        st.metric("Size", format_bytes(summary.file_bytes), width="content")
    if uncounted := describe_uncounted(space.model, space.model.nodes):
        st.caption(uncounted)


def _show_interface(space: Workspace, summary: Info) -> None:
    rows = interface_rows(space.model, "input with a default")
    st.dataframe([{"Role": r, "Name": name, "Type": t} for r, name, t in rows], hide_index=True)
    opsets = ", ".join(f"{domain} {version}" for domain, version in summary.opsets.items())
    st.caption(escape(f"Operator sets: {opsets}. IR version {summary.ir_version}."))


def _show_operators(space: Workspace, summary: Info) -> None:
    nodes = defaultdict[str, list[NodeId]](list)
    for node in space.model.nodes.values():
        nodes[node.op].append(node.id)
    most = max(summary.operators.values(), default=1)
    linked_table(
        space,
        [nodes[op] for op in summary.operators],
        {"Operator": list(summary.operators), "Nodes": list(summary.operators.values())},
        key="open-operators",
        column_config={"Nodes": st.column_config.ProgressColumn(format="%d", max_value=most)},
    )


def _show_versions(space: Workspace) -> None:
    for version in space.versions:
        origin = f"from {version.parent.name}" if version.parent else version.file_name
        about = escape(f"{counted(version.model.node_count, 'node')}, {origin}")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{escape(version.name)}**&ensp;:gray[{about}]", width="stretch")
            if version.parent:
                _offer_removal(space, version)
    for why in space.damaged.values():
        st.warning(f"A stored version does not open: {escape(why)}.")
    uploader(
        "Apply a recipe to the chosen version: a .toml with the files it reads, or their zip",
        key="recipe-files",
        on_upload=partial(_receive_recipe, space),
        accept_multiple_files=True,
    )
    _read_recipe(space)
    show_quota(space.store)


def _receive_recipe(space: Workspace, files: list[UploadedFile]) -> None:
    space.discard(space.transient.pop(_RECIPE, None))
    folder = space.new_subfolder()
    save_uploads(files, folder)
    space.transient[_RECIPE] = folder


def _read_recipe(space: Workspace) -> None:
    folder, limits = space.transient.get(_RECIPE), (safety.upload_limit_bytes(), space.store)
    steps = folder and run_job(
        "Reading the recipe", recipe_in, folder, *limits, is_trusted=safety.is_owner()
    )
    if steps and space.transient.pop(_RECIPE, None):
        queue_recipe(space, steps)
        st.rerun()


def _offer_removal(space: Workspace, version: Version) -> None:
    names = [other.name for other in space.versions if version in other.lineage]
    with st.popover("Remove", key=f"removing-{version.name}"):
        st.markdown(f"This deletes {escape(', '.join(names))} for good.")
        st.button(
            f"Delete {counted(len(names), 'version')}",
            key=f"remove-{version.name}",
            on_click=space.remove_version,
            args=(version,),
        )
