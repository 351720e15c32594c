"""Where the samples come from: an upload, a path on the server, or nowhere."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.pages.shared import safety
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape, shortened
from graphwright.pages.shared.uploads import save_uploads, uploader
from graphwright.workspace.workspace import Workspace

_DATA = "precision.data"


def chosen_data(space: Workspace) -> Path | None:
    data: Path | None = space.settings.get(_DATA)
    return data


def data_popover(space: Workspace) -> None:
    data = chosen_data(space)
    label = shortened(data.name, 22) if data else "Real inputs" if space.inputs else "Add data"
    with st.popover(escape(label), icon=":material/dataset:", key="precision-data"):
        st.caption(
            "Real inputs, prepared as the model expects them. Some dozens are enough, and a "
            "quarter of them are held out."
        )
        receive = partial(_receive, space)
        uploader(
            "An .npz or .npy of stacked samples, or one file for each sample",
            key="precision-files",
            on_upload=receive,
            type=["npz", "npy", "pb"],
            accept_multiple_files=True,
        )
        uploader(
            "Or a folder of such files, or of test_data_set_N folders",
            key="precision-folder",
            on_upload=receive,
            accept_multiple_files="directory",
        )
        if safety.is_owner():
            typed = str(data) if data and not space.is_upload(data) else ""
            st.text_input(
                "Or a path on this computer",
                **linked("precision-path", typed, partial(_use_path, space)),
            )
        else:
            safety.explain_key("use a path on this computer")
        if data:
            st.button("Stop using this data", on_click=_use, args=(space, None))


def _receive(space: Workspace, files: list[UploadedFile]) -> None:
    folder = space.new_subfolder() / "data"
    paths = save_uploads(files, folder)
    is_one_stack = len(paths) == 1 and paths[0].suffix.lower() != ".pb"
    _use(space, paths[0] if is_one_stack else folder)


def _use_path(space: Workspace, text: str) -> None:
    safety.require_owner("read files on the server")
    path = text.strip().strip("\"'")
    _use(space, Path(path).expanduser() if path else None)


def _use(space: Workspace, data: Path | None) -> None:
    if data != chosen_data(space):
        space.discard(chosen_data(space))
    space.settings[_DATA] = data
