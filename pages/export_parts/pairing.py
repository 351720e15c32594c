"""Chooses the two models to compare: versions of the workspace, or one of them and an upload."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.safety import upload_limit_bytes
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.uploads import save_uploads, uploader
from graphwright.runtime.compare.interface import fixed_dims
from graphwright.runtime.compare.models import Verification, compare_models
from graphwright.workspace.unpacking import models_in, read_model
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_UPLOAD_FOLDER, _UPLOADED, _OTHER = "export.folder", "export.uploaded", "export.other"


@dataclass(frozen=True)
class Pair:
    before: Version
    after: Version

    @property
    def is_single(self) -> bool:
        return self.before is self.after

    @property
    def is_related(self) -> bool:
        return self.before.lineage[0] is self.after.lineage[0]

    @property
    def intended_changes(self) -> list[Version]:
        """The versions between the two that are not meant to compute what their parents do."""
        between = set(self.before.lineage) ^ set(self.after.lineage)
        both = *self.before.lineage, *self.after.lineage
        return [version for version in both if version in between and version.is_meant_to_differ]

    @property
    def fixed_dims(self) -> dict[str, int]:
        """The axes that were fixed on request. In an upload, a fixed axis is a difference."""
        return fixed_dims(self.before.model, self.after.model) if self.is_related else {}

    def sizes(self, space: Workspace) -> dict[str, Any]:
        """The `dims` and `inputs` keywords at which both can run."""
        sizes = space.sizes_for(self.before.model)
        return {**sizes, "dims": {**sizes["dims"], **self.fixed_dims}}


def verification_of(space: Workspace, pair: Pair, label: str) -> Verification | None:
    """None until the job has ended."""
    before, after = pair.before.model, pair.after.model
    if before.is_plain or after.is_plain:
        return Verification("not verified", "a plain graph cannot be run")
    known = None if pair.after.is_meant_to_differ else pair.after.verification
    if pair.after.parent is pair.before and known is not None and known.equal and not space.inputs:
        return known
    return run_job(
        label,
        compare_models,
        before,
        after,
        dims=pair.fixed_dims,
        inputs=tuple(space.inputs),
        heavy=is_large(before) or is_large(after),
    )


def choose_pair(space: Workspace) -> Pair:
    """The header's version is one of the two. What is older, or was opened first, goes first."""
    current, upload = space.version, space.transient.get(_UPLOADED)
    others = {v.name: v for v in [*space.versions, upload] if v and v is not current}
    name = space.settings.get(_OTHER)
    name = name if name in others else next(iter(others), None)
    if name:
        st.selectbox(
            "Compared with",
            others,
            format_func=lambda name: f"Against {name}",
            label_visibility="collapsed",
            icon=":material/compare_arrows:",
            width=230,
            **linked("export-other", name, lambda new: space.settings.update({_OTHER: new})),
        )
    with st.popover("Compare with a file", icon=":material/upload:", key="export-upload"):
        uploader(
            "A model with its external data, or a zip",
            key="second-model",
            on_upload=partial(_receive, space),
            accept_multiple_files=True,
        )
    order = [*space.versions, upload]
    return Pair(*sorted([others[name] if name else current, current], key=order.index))


def _receive(space: Workspace, files: list[UploadedFile]) -> None:
    folder = space.new_subfolder()
    save_uploads(files, folder)
    space.transient[_UPLOAD_FOLDER] = folder


def read_upload(space: Workspace) -> None:
    """Show progress, or what went wrong, until an upload is open."""
    folder: Path | None = space.transient.get(_UPLOAD_FOLDER)
    limits = upload_limit_bytes(), space.store
    paths = folder and run_job("Reading the upload", models_in, folder, *limits)
    if not (folder and paths):
        return
    if len(paths) > 1:
        st.error(f"The upload holds {len(paths)} models. Send only the one to compare with.")
    elif model := run_job("Opening the other model", read_model, paths[0], space.scratch):
        version = Version("upload", f"the upload {paths[0].name}", model, f"./{paths[0].name}")
        space.transient.update({_UPLOADED: version, _UPLOAD_FOLDER: None})
        space.settings[_OTHER] = version.name
