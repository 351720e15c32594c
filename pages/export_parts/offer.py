"""Offers the chosen version for download, as no better than it was found to be."""

from functools import partial

import streamlit as st

from graphwright.pages.shared.downloads import file_stem, model_download
from graphwright.pages.shared.failures import offer
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.remedies import Remedy
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.text import escape
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.compare.verification import Status, Verification
from graphwright.views.comparison import PLAIN_GRAPH
from graphwright.workspace.download import sample_files
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace


def verification_of(space: Workspace, pair: Pair, label: str) -> Verification | None:
    """None until the job has ended."""
    before, after = pair.before.model, pair.after.model
    if before.is_plain or after.is_plain:
        return PLAIN_GRAPH
    inputs = pair.sizes(space)["inputs"]
    known = None if pair.after.is_meant_to_differ else pair.after.verification
    if pair.after.parent is pair.before and known is not None and known.equal and not inputs:
        return known
    return run_job(
        label,
        compare_models,
        before,
        after,
        dims=pair.fixed_dims,
        inputs=inputs,
        heavy=is_large(before) or is_large(after),
    )


def _standard_of(version: Version) -> Pair:
    """The version, and the earliest ancestor whose results it is meant to reproduce."""
    changes = [each for each in version.lineage if each.is_meant_to_differ or not each.parent]
    return Pair(changes[-1], version)


def _judge(space: Workspace, standard: Pair, shown: Pair, found: Verification | None) -> Status:
    """The download is held to its own standard, which need not be the original."""
    if not standard.is_single:
        if standard != shown:
            found = verification_of(space, standard, "Verifying the download")
        if found is None:
            return "not verified"
        if not found.equal:
            return found.status
    verdicts = (each.verdict for each in standard.before.lineage if each.verdict)
    return "equal" if all(verdict.has_passed for verdict in verdicts) else "not verified"


def offer_model(space: Workspace, shown: Pair, found: Verification | None) -> None:
    """`found` is the verification of the two that are on screen, once it is known."""
    version, model = space.version, space.model
    standard = _standard_of(version)
    status = _judge(space, standard, shown, found)
    if status == "different":
        reference = escape(standard.before.name)
        st.error(
            f"**{escape(version.name)}** does not compute what **{reference}** does, so it is "
            "not offered for download.",
            icon=":material/block:",
        )
        back = partial(space.choose, standard.before)
        offer(Remedy("standard", f"Go back to “{standard.before.name}”", back), "export")
        return
    companions = None
    wants_samples = space.settings.get("export.samples", False)
    if wants_samples:
        companions = run_job(
            "Making sample inputs",
            sample_files,
            standard.before.model,
            heavy=is_large(model),
            **standard.sizes(space),
        )
    is_outdone = version in space.versions[-1].lineage[:-1]
    subject = escape(f"“{version.name}”") if is_outdone else "the model"
    model_download(
        space,
        model,
        file_stem(space),
        label=f"Download {subject}" + ("" if status == "equal" else " (not verified)"),
        companions=companions,
        type="primary" if status == "equal" and not is_outdone else "secondary",
        disabled=wants_samples and companions is None,
    )
    st.checkbox(
        "With test data",
        help="Sample inputs, and the outputs that the version "
        f"**{escape(standard.before.name)}** gives for them, as two .npz files.",
        **setting(space, "export.samples", False),
    )
