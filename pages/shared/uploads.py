"""Moves uploaded files out of the server's memory and into a folder of the workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import InputError
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.safety import upload_limit_bytes
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import store
from graphwright.workspace.unpacking import place_for


def save_uploads(
    files: Sequence[UploadedFile], folder: Path, *, replace: bool = False
) -> list[Path]:
    """Of two files with one name the later counts, since it is the corrected one."""
    files = list({file.name: file for file in files}.values())
    size = sum(file.size for file in files)
    if size > upload_limit_bytes():
        raise InputError(f"an upload may have at most {upload_limit_bytes() >> 20:,} MiB in all")
    store().require_room(size)
    paths = [place_for(file.name, folder, replace=replace) for file in files]
    for file, path in zip(files, paths, strict=True):
        path.write_bytes(file.getvalue())
    return paths


def uploader(
    label: str, *, key: str, on_upload: Callable[[list[UploadedFile]], object], **options: Any
) -> None:
    """A drop zone that hands its files to `on_upload` and is then empty again."""

    def receive() -> None:
        with errors_shown():
            if files := uploaded(key):
                on_upload(files)
        empty_uploader(key)

    st.file_uploader(label, key=uploader_key(key), on_change=receive, **options)


def removable(paths: Sequence[Path], *, key: str, on_remove: Callable[[Path], None]) -> None:
    """The files that an `uploader` has taken in, each as a button that lets go of it."""
    for index, path in enumerate(paths):
        st.button(
            escape(path.name),
            key=f"remove-{key}-{index}",
            icon=":material/close:",
            type="tertiary",
            help="Stop using this file",
            on_click=on_remove,
            args=(path,),
        )


def uploader_key(key: str) -> str:
    """An uploader cannot be emptied, only replaced by one with another key."""
    return f"{key}-{st.session_state.get(f'{key}-round', 0)}"


def uploaded(key: str) -> list[UploadedFile]:
    value = st.session_state.get(uploader_key(key))
    return value if isinstance(value, list) else [value] if value else []


def empty_uploader(key: str) -> None:
    context = get_script_run_ctx()
    # Streamlit would keep the bytes until the tab closes.
    if context and (remove := getattr(context.uploaded_file_mgr, "remove_file", None)):
        for file in uploaded(key):
            remove(context.session_id, file.file_id)
    st.session_state[f"{key}-round"] = st.session_state.get(f"{key}-round", 0) + 1
