"""The user's data, which every page that takes data shares: its choice, and a preview of it.

data_popover(space)
step = Quantize(**data_options(space), …)
"""

import os
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import GraphwrightError
from graphwright.core.model import Model
from graphwright.core.names import shortened
from graphwright.pages.shared.choices import labelled_popover, offer_renamed
from graphwright.pages.shared.failures import errors_shown, show_error, show_request
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.notes import show_notes
from graphwright.pages.shared.passes import require_allowed
from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import path_box, removable, save_uploads, uploader
from graphwright.pages.shared.wording import DATA
from graphwright.passes.data_options import HIGHEST_RATE, DataOptions
from graphwright.runtime.data.dataset import Sound
from graphwright.runtime.data.files import StampedPath
from graphwright.runtime.data.reading import kind_to_prepare
from graphwright.views.data import DataPreview, preview_data
from graphwright.workspace.workspace import Workspace

_DATA, _CONFIG, _TOKENIZER = "data.path", "data.config", "data.tokenizer"
_PRESETS = {"imagenet": "ImageNet", "0-1": "0 to 1", "0-255": "0 to 255"}
_ANSWERS = ("preprocess", "mean", "sample_rate", "tokenizer")
_PICTURE_WIDTH = 96


def data_options(space: Workspace, model: Model | None = None) -> dict[str, Any]:
    """The keywords of `DataOptions`, for `model` or the chosen version. Empty without data."""
    settings = space.settings
    if not settings.get(_DATA):
        return {}
    data, config, tokenizer = (
        StampedPath.of(path) if (path := settings.get(key)) else None
        for key in (_DATA, _CONFIG, _TOKENIZER)
    )
    by_kind: dict[str, dict[str, Any]] = {
        "pictures": {
            "preprocess": config or settings.get("data.preset"),
            "mean": settings.get("data.mean") or None,
            "std": settings.get("data.std") or None,
            "bgr": settings.get("data.bgr", False),
        },
        "sound": {"preprocess": config, "sample_rate": settings.get("data.sample_rate")},
        "text": {"tokenizer": tokenizer},
    }
    model = model or space.model
    if kind := _kind(space, data):
        return {"data": data, "dims": space.sizes_for(model)["dims"], **by_kind[kind]}
    return {"data": StampedPath.of(space.renamed(settings[_DATA], model))}


def data_popover(space: Workspace) -> None:
    data: Path | None = space.settings.get(_DATA)
    label = shortened(data.name, 22) if data else "Real inputs" if space.inputs else "Add data"
    popover = labelled_popover(label, icon=":material/dataset:", key=DATA)
    with popover, st.container(width=460):
        if data:
            removable([data], key="data", on_remove=lambda _: space.use_file(_DATA, None))
        else:
            _offer_uploads(space)
        path_box(space, data, key="data-path", on_change=partial(space.use_file, _DATA))
        if data:
            with errors_shown():
                kind = _kind(space, StampedPath.of(data))
                _ask_how(space, kind)
                is_unanswered = bool(kind) and not any(map(data_options(space).get, _ANSWERS))
                on_error = partial(_show_alone, is_unanswered)
                if preview := _preview(space, "Reading the data", on_error=on_error):
                    _show_preview(preview)
                offer_renamed(data, Path(data_options(space)["data"]), key="renamed-data")


def _show_alone(is_request: bool, error: GraphwrightError) -> bool:
    """The controls above it are the remedies."""
    (show_request if is_request else show_error)(error)
    return True


def is_data_ready(space: Workspace) -> bool:
    """Whether the data, if there is any, can be fed to the model. If not, it shows why."""
    return not space.settings.get(_DATA) or _preview(space, "Checking the data") is not None


def _preview(space: Workspace, label: str, **how: Any) -> DataPreview | None:
    options = DataOptions(**data_options(space))
    require_allowed(options)
    return run_job(label, preview_data, options, space.model, **how)


def _kind(space: Workspace, data: StampedPath | None) -> str | None:
    require_allowed(DataOptions(data=data))
    return space.cached(kind_to_prepare, data)


def _offer_uploads(space: Workspace) -> None:
    st.caption(
        "Pictures, a .txt file with a sample on each line, WAV or FLAC, or arrays as .npz, .npy "
        "or ONNX test data. Some dozens of real samples are enough."
    )
    receive = partial(_receive, space, _DATA)
    uploader("Files, or a zip", key="data-files", on_upload=receive, accept_multiple_files=True)
    uploader("Or a folder", key="data-folder", on_upload=receive, accept_multiple_files="directory")


def _ask_how(space: Workspace, kind: str | None) -> None:
    if kind == "text":
        ask_for_tokenizer(space)
    elif kind == "sound":
        rate = setting(space, "data.sample_rate", None)
        st.number_input(
            "The model's sample rate", 1, HIGHEST_RATE, None, placeholder="16000", **rate
        )
        _ask_for_file(space, _CONFIG, "Or the model's preprocessor_config.json")
    elif kind == "pictures":
        if not space.settings.get(_CONFIG):
            st.segmented_control(
                "Preprocess as the model was trained",
                _PRESETS,
                format_func=_PRESETS.__getitem__,
                **setting(space, "data.preset", None),
            )
        with st.expander("A preprocessor_config.json, or a mean and std of your own"):
            _ask_for_file(space, _CONFIG, "The model's preprocessor_config.json")
            with st.container(horizontal=True, vertical_alignment="bottom"):
                for name in ("mean", "std"):
                    written = setting(space, f"data.{name}", "")
                    st.text_input(name.capitalize(), placeholder="0.5,0.5,0.5", **written)
                st.toggle("BGR", **setting(space, "data.bgr", False))


def chosen_tokenizer(space: Workspace) -> Path | None:
    path: Path | None = space.settings.get(_TOKENIZER)
    require_allowed(DataOptions(tokenizer=path))
    return path


def ask_for_tokenizer(space: Workspace, *, key: str = "") -> None:
    """A page that asks in a second place gives that a `key`."""
    _ask_for_file(space, _TOKENIZER, "The model's tokenizer.json", key)


def _ask_for_file(space: Workspace, key: str, label: str, widget: str = "") -> None:
    name = widget or key.replace(".", "-")
    if path := space.settings.get(key):
        removable([path], key=name, on_remove=lambda _: space.use_file(key, None))
    else:
        uploader(label, key=name, on_upload=partial(_receive, space, key), type="json")


def _show_preview(preview: DataPreview) -> None:
    st.markdown(f"**What the model is fed**, from {escape(preview.count)}")
    with st.container(key="data-preview", horizontal=True):
        for label, shown in preview.samples:
            if isinstance(shown, str):
                st.text(shown, help=escape(label), width="stretch")
            elif isinstance(shown, Sound):
                st.audio(shown.waveform, sample_rate=shown.rate)
            else:
                st.image(shown, escape(shortened(label, 14)), width=_PICTURE_WIDTH)
    st.code("\n".join(preview.inputs), language=None, wrap_lines=True)
    show_notes(preview.notes)


def _receive(space: Workspace, key: str, files: list[UploadedFile]) -> None:
    paths = save_uploads(files, space.new_subfolder() / "data")
    space.use_file(key, Path(os.path.commonpath(paths)))  # A lone file, or their folder.
    if key == _DATA:
        st.session_state[DATA] = True  # Its label changes, but it has more to ask and to show.
