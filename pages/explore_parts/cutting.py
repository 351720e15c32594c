"""Cuts the selection out as a model of its own."""

import streamlit as st

from graphwright.core.model import MAIN, NodeId
from graphwright.core.units import counted
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.downloads import file_stem, offer_result
from graphwright.pages.shared.passes import pass_job
from graphwright.pages.shared.wording import worded
from graphwright.passes.extract.cutting import boundary_of
from graphwright.passes.extract.extract import Extract
from graphwright.views.counts import describe_cut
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
            on_click=space.transient.update,
            args=({_ASKED: (space.model, _chosen(space))},),
        )


def show_cut(space: Workspace) -> None:
    """The part stays on screen for as long as its nodes are selected."""
    model, chosen = space.model, _chosen(space)
    if space.transient.get(_ASKED) != (model, chosen):
        return
    starts, ends = space.cached(boundary_of, model, chosen)
    step = Extract(starts=starts, ends=ends, **space.sizes)
    result = pass_job("Cutting", step, model)
    if result is None:
        return
    part, check = result.model, result.verification
    inputs, outputs = len(part.required_inputs), len(part.graph.outputs)
    (st.success if check.equal else st.warning)(
        f"{counted(part.node_count, 'node')}, {counted(inputs, 'input')} and "
        f"{counted(outputs, 'output')}. Run against the whole, it is {worded(check.summary)}. "
        + describe_cut(model, chosen, part)
    )
    name = f"{file_stem(space)}.part"
    with st.container(horizontal=True):
        offer_result(space, step, result, "part", name)
        st.button("Close", type="tertiary", on_click=space.transient.pop, args=(_ASKED, None))
        with st.popover("Command", type="tertiary", key="cut-command"):
            pass_box(space, step, f"{name}.onnx")
