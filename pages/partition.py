"""Partition: what fuses, or fits my accelerator, and what splits it?"""

import streamlit as st

from graphwright.analysis.partition.summary import SizeOffer
from graphwright.core.model import MAIN
from graphwright.core.units import counted, format_bytes
from graphwright.pages.partition_parts import views
from graphwright.pages.partition_parts.export import show_export
from graphwright.pages.partition_parts.question import ask
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.passes.partition.partition import Partition
from graphwright.passes.partition.result import PartitionResult
from graphwright.runtime.inputs.sizes import describe_symbols
from graphwright.views.partition.words import (
    headline,
    nodes_on_device,
    offer_sentence,
    prediction_sentence,
)
from graphwright.workspace.workspace import Workspace

_VIEWS = {
    "Groups": views.groups_view,
    "Blame": views.blame_view,
    "Predicted": views.prediction_view,
    "Why apart": views.apart_view,
    "Diagram": views.diagram_view,
    "Steps": views.steps_view,
}


def show() -> None:
    space = start_page("partition", sizes=True, target=True)
    step = ask(space)
    if step is None:
        st.info("Choose a preset, or upload a target of your own under **Target**, above.")
    elif found := _partitioned(space, step):
        _show_offer(space, found.device.offer if found.device else None)
        _show_partition(space, found, step)


def advice(space: Workspace) -> list[Advice]:
    source = space.target_source
    found = _partitioned(space, Partition(target=source, **space.sizes))
    if found and found.device:
        text = f"It is predicted to take {nodes_on_device(found.layouts[MAIN])} nodes."
        worst = found.device.culprits[0] if found.device.culprits else None
        if worst and worst.regions_saved > 0:
            text += f" With {worst.op} it would need {worst.regions_saved:,} fewer regions."
        refused = len(found.device.rejections) / max(1, len(space.model.nodes))
        gain = max(refused, 1 - 1 / max(1, found.device.regions))
        return [Advice(headline(found.layouts, found.device.target.name), text, gain)]
    if found and found.fusion and found.summaries:
        fusion = found.fusion
        return [
            Advice(
                f"{fusion.kernels_before:,} → {counted(fusion.kernels_after, 'kernel')}",
                f"A fusing back end is predicted to save {format_bytes(fusion.saved_bytes)} "
                f"of memory traffic, in {counted(len(found.summaries), 'group')}.",
                gain=fusion.saved_bytes / max(1, fusion.traffic_bytes),
            )
        ]
    return []


def _partitioned(space: Workspace, step: Partition) -> PartitionResult | None:
    return run_job("Partitioning", Partition.analyze, step, space.model)


def _show_offer(space: Workspace, offer: SizeOffer | None) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key="partition-offer"):
        if offer:
            flags = " ".join(f"--dim {name}={size}" for name, size in offer.dims.items())
            st.warning(worded(f"With {flags}, {offer_sentence(offer)}"))
            label = escape(f"Set {describe_symbols(offer.dims)}")
            st.button(label, type="primary", on_click=space.dims.update, args=(offer.dims,))


@st.fragment
def _show_partition(space: Workspace, found: PartitionResult, step: Partition) -> None:
    offered = {"Blame": found.device, "Predicted": found.device and found.device.prediction}
    names = [name for name in (*_VIEWS, "Export") if offered.get(name, True)]
    remembered = space.settings.get("partition.view")
    left, side = st.columns([3, 2])
    above = left.container(key="partition-controls")
    with side:
        _show_figures(found)
        view = st.segmented_control(
            "View",
            names,
            required=True,
            label_visibility="collapsed",
            width="stretch",
            **linked(
                "partition.view",
                remembered if remembered in names else names[0],
                lambda name: space.settings.update({"partition.view": name}),
            ),
        )
        if view in _VIEWS:
            picture = _VIEWS[view](space, found, above)
        else:
            picture = views.Picture(
                views.outlines(space, found), (), show_export(space, step, found)
            )
        pass_box(space, step, "", *picture.flags)
    if overlay := picture.overlay:
        with left:
            workspace_canvas(space, key="partition-canvas", overlay=overlay, focus=picture.focus)


def _show_figures(found: PartitionResult) -> None:
    basis = "A prediction"
    if fusion := found.fusion:
        show_figures(
            {
                "Groups": f"{len(found.summaries):,}",
                "Kernels": f"{fusion.kernels_before:,} → {fusion.kernels_after:,}",
                "Traffic saved": format_bytes(fusion.saved_bytes),
            }
        )
        basis += " for a back end that fuses"
    if device := found.device:
        show_figures(
            {
                "Regions": f"{len(found.groups):,}",
                "Nodes on the device": nodes_on_device(found.layouts[MAIN]),
                "Bytes that cross": format_bytes(device.crossing_bytes),
            }
        )
        basis += f" for {device.target.name}"
        if device.provider:
            basis = f"Measured: ONNX Runtime has placed the nodes on {device.provider}"
    if found.sizes.symbols:
        basis += f", with bytes at {describe_symbols(found.sizes.symbols)}"
    figures = found.fusion or found.device
    if figures and figures.unsized:
        basis += f". It leaves out {counted(len(figures.unsized), 'tensor')} of unknown size"
    st.caption(escape(f"{basis}."))
    if device and device.prediction:
        st.caption(escape(prediction_sentence(device, device.prediction)))
    show_notes(found.notes)
