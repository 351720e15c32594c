"""The controls that take a file. An upload moves from the server's memory to the workspace."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import InputError
from graphwright.pages.shared import safety
from graphwright.pages.shared.failures import errors_shown
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import store
from graphwright.workspace.unpacking import place_for
from graphwright.workspace.workspace import Workspace


def save_uploads(
    files: Sequence[UploadedFile], folder: Path, *, replace: bool = False
) -> list[Path]:
    """Of two files with one name the later counts, since it is the corrected one."""
    files = list({file.name: file for file in files}.values())
    size = sum(file.size for file in files)
    if size > (limit := safety.upload_limit_bytes()):
        raise InputError(f"an upload may have at most {limit >> 20:,} MiB in all")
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


def path_box(
    space: Workspace, chosen: Path | None, *, key: str, on_change: Callable[[Path | None], object]
) -> None:
    """Where the owner names a file in place of an upload. Others learn why they cannot."""

    def change(text: str) -> None:
        safety.require_owner("read files on the server")
        path = unquoted(text)
        on_change(Path(path).expanduser().absolute() if path else None)

    if safety.is_owner():
        typed = str(chosen) if chosen and not space.is_upload(chosen) else ""
        st.text_input("Or a path on this machine", **linked(key, typed, change))
    elif not chosen:
        safety.explain_key("use a path on this machine")


def unquoted(typed: str) -> str:
    """Windows and some shells put quotes around a path that is copied."""
    return typed.strip().strip("\"'")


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
