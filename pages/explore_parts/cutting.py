"""Cuts the selection out as a model of its own."""

import streamlit as st

from graphwright import extract
from graphwright.core.model import MAIN, NodeId
from graphwright.core.units import counted
from graphwright.pages.shared.commands import command_box, repeated, size_flags
from graphwright.pages.shared.downloads import file_stem, model_download
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.text import escape
from graphwright.passes.extract.cutting import boundary_of
from graphwright.workspace.workspace import Workspace

_ASKED = "explore.cut"


def _chosen(space: Workspace) -> list[NodeId]:
    """A body cannot be cut, but only taken along with its owner."""
    nodes = space.model.nodes
    return [node for node in space.selection if node in nodes and nodes[node].graph == MAIN]


def cut_button(space: Workspace) -> None:
    if not space.model.is_plain:
        st.button(
            "Cut out",
            icon=":material/content_cut:",
            help="Make the selected nodes of the main graph a model of their own",
            disabled=not _chosen(space),
            on_click=space.settings.update,
            args=({_ASKED: (space.model, _chosen(space))},),
        )


def show_cut(space: Workspace) -> None:
    """The part stays on screen for as long as its nodes are selected."""
    model, chosen = space.model, _chosen(space)
    if space.settings.get(_ASKED) != (model, chosen):
        return
    starts, ends = space.cached(boundary_of, model, chosen)
    result = run_job(
        "Cutting", extract, model, starts=starts, ends=ends, heavy=is_large(model), **space.sizes
    )
    if result is None:
        return
    part, check = result.model, result.verification
    inputs, outputs = len(part.required_inputs), len(part.graph.outputs)
    (st.success if check.equal else st.warning)(
        f"{counted(part.node_count, 'node')}, {counted(inputs, 'input')} and "
        f"{counted(outputs, 'output')}. Run against the whole, it is {escape(check.summary)}."
    )
    flags = [*repeated("--from", starts), *repeated("--to", ends), *size_flags(space)]
    name = f"{file_stem(space)}.part"
    with st.container(horizontal=True):
        model_download(space, part, name, label="Download the part")
        if st.button("Work on it as a version", icon=":material/history:"):
            space.add_version(
                "part",
                part,
                ["extract", *flags],
                verification=None if check.equal else check,
                note=f"cut out; against the same tensors of the whole, {check.summary}",
            )
            st.rerun()
        st.button("Close", type="tertiary", on_click=space.settings.pop, args=(_ASKED, None))
    command_box(space, "extract", "-o", f"{name}.onnx", *flags)
