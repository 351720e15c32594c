"""The ways to bring a model: files, a folder, a path on the server, or the hub."""

from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.io.plain import PLAIN_SUFFIXES
from graphwright.pages.shared import safety
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.opening import (
    FILES_UPLOADER,
    FOLDER_UPLOADER,
    incomplete_model,
    request,
    withdraw_request,
)
from graphwright.pages.shared.uploads import save_uploads, unquoted, uploaded, uploader_key
from graphwright.pages.shared.visitors import store, workspace
from graphwright.workspace.unpacking import is_model_name


def offer_sources() -> None:
    columns = st.container(key="sources").columns(3 if safety.is_owner() else 2, border=True)
    columns[0].file_uploader(
        "**Files**: a model with its external data, a zip, or a plain graph",
        help="`.onnx`, `.onnxtxt` or `.zip`; a plain graph is `.dot`, node-link `.json` "
        "or a `.csv` edge list.",
        accept_multiple_files=True,
        key=uploader_key(FILES_UPLOADER),
        on_change=_request_upload,
        args=(FILES_UPLOADER,),
    )
    columns[1].file_uploader(
        "**A folder** that holds a model and its external data",
        accept_multiple_files="directory",
        key=uploader_key(FOLDER_UPLOADER),
        on_change=_request_upload,
        args=(FOLDER_UPLOADER,),
    )
    if safety.is_owner():
        with columns[2], st.form("model-address-form", border=False):
            with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
                st.text_input(
                    "**A path on this machine**, or a file on the hub",
                    key="model-address",
                    placeholder="model.onnx or hf://OWNER/REPO/PATH",
                )
                st.form_submit_button(
                    "Open",
                    on_click=lambda: request_address(st.session_state["model-address"]),
                )
            st.caption("The quickest way for a large model: its weights stay on disk.")
    else:
        safety.explain_key("open a path on this machine or a file on the hub")


def _request_upload(key: str) -> None:
    """The files stay in the drop zone until they open, so that a missing one can be added."""
    files, waiting = uploaded(key), incomplete_model()
    if waiting and files and not any(_brings_a_model(file.name) for file in files):
        with errors_shown():
            _complete(waiting, files)
        return
    withdraw_request()
    if files:
        folder = store().folder()
        with errors_shown():
            upload = folder.new_upload_folder()
            save_uploads(files, upload)
            request(upload, folder)


def _brings_a_model(name: str) -> bool:
    return is_model_name(name) or name.lower().endswith((".zip", *PLAIN_SUFFIXES))


def _complete(model: Path, files: list[UploadedFile]) -> None:
    """Those that were added before are still in the drop zone, and come again."""
    save_uploads(files, model.parent, replace=True)
    workspace().jobs.drop_if(lambda job: job.error is not None)


def request_address(typed: str) -> None:
    safety.require_owner("open its files or make it download")
    if address := unquoted(typed):
        request(address)
