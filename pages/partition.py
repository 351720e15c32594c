"""Partition: what fuses, or fits my accelerator, and what splits it?"""

import streamlit as st

from graphwright.analysis.partition.summary import DeviceSummary, SizeOffer
from graphwright.core.model import MAIN
from graphwright.core.units import counted, format_bytes
from graphwright.pages.partition_parts import views
from graphwright.pages.partition_parts.export import show_export
from graphwright.pages.partition_parts.question import ask
from graphwright.pages.shared.advice import Advice
from graphwright.pages.shared.canvas import workspace_canvas
from graphwright.pages.shared.commands import pass_box
from graphwright.pages.shared.finding import (
    Shown,
    choose_view,
    count_sentence,
    show_finding,
    sizes_sentence,
)
from graphwright.pages.shared.header import start_page
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.text import escape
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
    finding = st.container()
    step = ask(space)
    if step is None:
        st.info("Choose a preset, or upload a target of your own under **Target**, above.")
    elif found := _partitioned(space, step):
        with finding:
            _show_finding(found)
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
            sizes = describe_symbols(offer.dims)
            st.warning(escape(f"With the sizes fixed at {sizes}, {offer_sentence(offer)}"))
            label = "Set these sizes" if len(offer.dims) > 1 else escape(f"Set {sizes}")
            st.button(label, type="primary", on_click=space.dims.update, args=(offer.dims,))


@st.fragment
def _show_partition(space: Workspace, found: PartitionResult, step: Partition) -> None:
    offered = {"Blame": found.device, "Predicted": found.device and found.device.prediction}
    names = [name for name in (*_VIEWS, "Export") if offered.get(name, True)]
    picture, side = st.columns([2, 3])
    with side:
        view = choose_view(space, "partition.view", names)
        if view in _VIEWS:
            shown = _VIEWS[view](space, found)
        else:
            shown = Shown(views.outlines(space, found), flags=show_export(space, step, found))
        if found.device and found.device.prediction:
            st.caption(escape(prediction_sentence(found.device, found.device.prediction)))
        show_notes(found.notes)
        pass_box(space, step, "", *map(str, shown.flags))
    with picture:
        workspace_canvas(space, key="partition-canvas", overlay=shown.overlay, focus=shown.focus)


def _show_finding(found: PartitionResult) -> None:
    figures, layouts = found.fusion or found.device, list(found.layouts.values())
    unsized = len(figures.unsized) if figures else 0
    if device := found.device:
        sentence, layouts = _device_sentence(found, device), [found.layouts[MAIN]]
        basis = (
            f"Placed by ONNX Runtime on {device.provider}." if device.provider else "A prediction."
        )
    else:
        sentence, basis = _fusion_sentence(found), "A prediction for a back end that fuses."
    show_finding(
        sentence,
        basis,
        sizes_sentence(found.sizes, "Bytes are at"),
        count_sentence(found.original, {node for layout in layouts for node in layout.dag.order}),
        f"The bytes leave out {counted(unsized, 'tensor')} of unknown size." if unsized else "",
    )


def _fusion_sentence(found: PartitionResult) -> str:
    fusion = found.fusion
    if not fusion or not found.summaries:
        return "**No two neighbours can fuse.**"
    return (
        f"**{counted(len(found.summaries), 'group')}** would turn {fusion.kernels_before:,} "
        f"kernels into **{fusion.kernels_after:,}**, and save "
        f"**{format_bytes(fusion.saved_bytes)}** of memory traffic."
    )


def _device_sentence(found: PartitionResult, device: DeviceSummary) -> str:
    is_named = device.provider or device.target.source
    name = escape(device.provider or device.target.name) if is_named else "The device"
    if not device.regions:
        cause = ", while the model's axes are dynamic" if device.offer else ""
        return f"{name} takes **no node**{cause}."
    sentence = (
        f"{name} takes **{nodes_on_device(found.layouts[MAIN])}** nodes, in "
        f"**{counted(device.regions, 'region')}**. "
        f"{format_bytes(device.crossing_bytes)} pass to and from the CPU."
    )
    worst = device.culprits[0] if device.culprits and not device.offer else None
    if worst and worst.regions_saved > 0:
        regions = counted(device.regions - worst.regions_saved, "region")
        sentence += f" If it took every {escape(worst.op)}, there would be {regions}."
    return sentence
