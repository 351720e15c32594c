"""The page's controls: which two models, on what data, and by what measure."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import InputError
from graphwright.pages.shared import safety
from graphwright.pages.shared.data import data_options, data_popover
from graphwright.pages.shared.failures import show_with_remedies
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.providers import available_providers
from graphwright.pages.shared.settings import linked, setting
from graphwright.pages.shared.uploads import path_box, save_uploads, uploader
from graphwright.passes.metric_options import METRIC_CHOICES
from graphwright.passes.verify import Verify
from graphwright.runtime.data.files import StampedPath
from graphwright.runtime.providers import CPU
from graphwright.workspace.unpacking import models_in, read_model
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace

_FILE, _OTHER, _SWAPPED = "compare.file", "compare.other", "compare.swapped"
_PROVIDER = "compare.provider"
_ITSELF = "itself"


def opened_file(space: Workspace) -> Version | None:
    """The model to compare with, if one was given. Shows progress, or what went wrong."""
    path: Path | None = space.settings.get(_FILE)
    if path is None:
        return None
    if space.is_upload(path):
        limits = safety.upload_limit_bytes(), space.store
        paths = run_job("Reading the upload", models_in, path, *limits) or []
        if len(paths) > 1:
            several = f"the upload holds {len(paths)} models; send only the one to compare with"
            show_with_remedies(InputError(several), path, key="several-models")
        if len(paths) != 1:
            return None
        path, file_name = paths[0], f"./{paths[0].name}"
    else:
        safety.require_owner("read files on the server")
        file_name = str(path)
    model = run_job("Opening the other model", read_model, StampedPath.of(path), space.scratch)
    if model is None:
        return None
    return space.cached(Version, "file", f"the file {path.name}", model, file_name)


def choose_pair(space: Workspace, file: Version | None) -> Pair:
    """The header's version is one of the two. The older one is A, unless they were swapped."""
    current, order = space.version, [*space.versions, file]
    others = {each.id: each for each in order if each and each is not current} | {_ITSELF: current}
    chosen = space.settings.get(_OTHER)
    chosen = chosen if chosen in others else next(iter(others))
    st.selectbox(
        "Compared with",
        others,
        format_func=lambda key: f"Against {key if key == _ITSELF else others[key].name}",
        label_visibility="collapsed",
        width=240,
        **linked("compare-other", chosen, lambda new: space.settings.update({_OTHER: new})),
    )
    is_swapped = space.settings.get(_SWAPPED, False)
    st.button(
        "Swap",
        icon=":material/swap_horiz:",
        help="A is the one that is taken to be right.",
        disabled=chosen == _ITSELF,
        on_click=space.settings.update,
        args=({_SWAPPED: not is_swapped},),
    )
    _file_popover(space)
    return Pair(*sorted([others[chosen], current], key=order.index, reverse=is_swapped))


def _file_popover(space: Workspace) -> None:
    path: Path | None = space.settings.get(_FILE)
    with st.popover("Compare with a file", icon=":material/upload:", key="compare-upload"):
        uploader(
            "A model with its external data, or a zip",
            key="second-model",
            on_upload=partial(_receive, space),
            accept_multiple_files=True,
        )
        path_box(space, path, key="compare-path", on_change=partial(_use, space))
        if path:
            st.button("Stop using this file", on_click=_use, args=(space, None))


def _receive(space: Workspace, files: list[UploadedFile]) -> None:
    folder = space.new_subfolder()
    save_uploads(files, folder)
    _use(space, folder)


def _use(space: Workspace, path: Path | None) -> None:
    space.use_file(_FILE, path)
    space.settings.update({_OTHER: "file", _SWAPPED: False})


def choose_check(space: Workspace, pair: Pair) -> Verify:
    provider = space.settings.get(_PROVIDER, CPU)
    st.selectbox(
        "Provider",
        dict.fromkeys([*available_providers(), provider]),
        format_func=lambda name: f"B on {name}",
        label_visibility="collapsed",
        width=150,
        **setting(space, _PROVIDER, CPU),
    )
    data_popover(space)
    with st.popover("Limit", icon=":material/rule:", key="compare-limit"):
        max_error = st.number_input(
            "The most error to accept",
            min_value=0.0,
            step=0.01,
            format="%g",
            placeholder="None: the two must be equal",
            **setting(space, "compare.max_error", None),
        )
        metric = st.radio(
            "The error is",
            METRIC_CHOICES,
            format_func=METRIC_CHOICES.__getitem__,
            **setting(space, "compare.metric", Verify.metric),
        )
    sizes = pair.sizes(space)
    if data := data_options(space, pair.before.model):
        sizes = {**data, "dims": sizes["dims"] if "dims" in data else pair.fixed_dims}
    return Verify(
        **sizes,
        max_error=max_error,
        metric=metric,
        provider=None if provider == CPU else provider,
        layers=True,
    )
