"""The choices that pages share: sizes for dynamic axes, sample inputs, and the target."""

from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import InputError
from graphwright.core.targets import load_target, preset_paths
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape, shortened
from graphwright.pages.shared.uploads import removable, save_uploads, uploader
from graphwright.workspace.workspace import Workspace

_MOST_INPUT_FILES = 8
_LARGEST_DIM = 2**31 - 1


def sizes_popover(space: Workspace) -> None:
    # The axes that a version has fixed are listed too, since Optimize fixed them from here.
    lineage = (version.model for version in space.version.lineage)
    symbols = list(dict.fromkeys(name for model in lineage for name in space.symbols(model)))
    chosen = [f"{shortened(name, 12)}={space.dims[name]}" for name in symbols if name in space.dims]
    chosen += [shortened(path.name, 20) for path in space.inputs]
    label = ", ".join(chosen[:2]) + ("…" if chosen[2:] else "")
    with st.popover(escape(label or "Sizes"), icon=":material/straighten:", key="sizes"):
        st.caption(
            "Sizes for the dynamic axes, on every page. One left empty gets a small value."
            if symbols
            else "This model has no dynamic axes."
        )
        for name in symbols:
            st.number_input(
                escape(name),
                min_value=0,
                max_value=_LARGEST_DIM,
                value=None,
                placeholder="automatic",
                **linked(f"dim-{name}", space.dims.get(name), partial(_set_dim, space, name)),
            )
        uploader(
            "Real inputs, as .npz files with an array for each input",
            key="sample-inputs",
            on_upload=partial(_add_inputs, space),
            type="npz",
            accept_multiple_files=True,
        )
        removable(space.inputs, key="inputs", on_remove=partial(_remove_inputs, space))


def _set_dim(space: Workspace, name: str, size: int | None) -> None:
    if size is None:
        space.dims.pop(name, None)
    else:
        space.dims[name] = size


def _add_inputs(space: Workspace, files: list[UploadedFile]) -> None:
    if len(space.inputs) + len(files) > _MOST_INPUT_FILES:
        raise InputError(
            f"Sizes takes up to {_MOST_INPUT_FILES} files of inputs; add fewer, or remove some"
        )
    space.inputs = [*space.inputs, *save_uploads(files, space.new_subfolder())]


def _remove_inputs(space: Workspace, path: Path) -> None:
    space.inputs = [other for other in space.inputs if other != path]
    space.discard(path)


def target_popover(space: Workspace) -> None:
    source = space.target_source
    own = [source] if isinstance(source, Path) else []
    label = shortened(_target_name(source), 20) if source else "Target"
    with st.popover(escape(label), icon=":material/developer_board:", key="target"):
        st.radio(
            "The device, for Optimize, Partition and Precision",
            [None, *preset_paths(), *own],
            format_func=lambda option: escape(_target_name(option)) if option else "Any",
            **linked("target-choice", source, partial(_set_target, space)),
        )
        if source:
            target = space.cached(load_target, source)
            origin = " ".join(filter(None, (target.source, target.version)))
            st.caption(escape(f"What follows from a target is a prediction. {origin}"))
        uploader(
            "Your own, as a .toml file in the presets' format",
            key="target-file",
            on_upload=partial(_add_target, space),
            type="toml",
            max_upload_size=1,
        )


def _target_name(source: str | Path) -> str:
    return source.name if isinstance(source, Path) else source


def _set_target(space: Workspace, source: str | Path | None) -> None:
    space.target_source = source


def _add_target(space: Workspace, files: list[UploadedFile]) -> None:
    (path,) = save_uploads(files, space.new_subfolder())
    load_target(path)  # A bad file is refused here, and the old choice stays.
    _set_target(space, path)
