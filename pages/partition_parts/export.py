"""Wraps or splits the model, once asked to, and hands the result over."""

import streamlit as st

from graphwright.core.model import MAIN
from graphwright.pages.shared.downloads import download_button, offer_result
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.passes import pass_job, show_verdict
from graphwright.passes.contract import Verdict
from graphwright.passes.partition.partition import Partition
from graphwright.passes.partition.result import PartitionResult
from graphwright.workspace.download import zipped_split
from graphwright.workspace.workspace import Workspace


def show_export(space: Workspace, step: Partition, found: PartitionResult) -> tuple[str, ...]:
    """Returns the flags to add for what has been exported."""
    if space.model.is_plain:
        st.info("A plain graph cannot be run or written. Open an ONNX model to export its groups.")
        return ()
    noun, added = found.layouts[MAIN].noun, []
    with st.container(border=True):
        st.caption(
            f"**One model**, with each {noun} as a local function. It shows the structure, "
            "but is no faster in ONNX Runtime, which inlines the functions."
        )
        if _is_asked(space, found, "Wrap and verify"):
            _wrap(space, step)
            added += ["-o", "partitioned.onnx"]
    with st.container(border=True):
        st.caption(
            f"**A model for each {noun}** and for the CPU's work between them, with a manifest "
            "of their running order. `graphwright.run_split` runs the chain."
        )
        if step.provider:
            st.caption("Each piece is checked against a target, so turn measuring off first.")
        elif _is_asked(space, found, "Split and verify"):
            _split(space, step, found)
            added += ["--split", "pieces"]
    return tuple(added)


def _is_asked(space: Workspace, found: PartitionResult, label: str) -> bool:
    """A press holds for this partition alone, and through a reload."""
    key = f"partition.{label}"
    if space.transient.get(key) is found:
        return True
    st.button(label, on_click=space.transient.update, args=({key: found},))
    return False


def _wrap(space: Workspace, step: Partition) -> None:
    made = pass_job("Wrapping", step, space.model)
    if made is None:
        return
    show_verdict(made.verdict, made.verification.notes)
    with st.container(horizontal=True):
        offer_result(space, step, made, "partitioned", "partitioned")


def _split(space: Workspace, step: Partition, found: PartitionResult) -> None:
    heavy = is_large(space.model)
    made = run_job("Splitting", zipped_split, step, found, space.scratch, heavy=heavy)
    if made is None:
        return
    archive, verification = made
    show_verdict(Verdict.of(verification), verification.notes)
    download_button("Download the pieces", archive.read_bytes, archive.name, mime="application/zip")
