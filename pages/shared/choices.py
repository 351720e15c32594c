"""The choices that pages share: sizes for dynamic axes, sample inputs, and the target."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.elements.lib.mutable_popover_container import PopoverContainer
from streamlit.runtime.uploaded_file_manager import UploadedFile

from graphwright.core.errors import InputError
from graphwright.core.names import shortened
from graphwright.core.targets import load_target, preset_paths
from graphwright.core.units import counted
from graphwright.pages.shared.downloads import download_button
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.text import escape, field_label
from graphwright.pages.shared.uploads import removable, save_uploads, uploader
from graphwright.pages.shared.wording import SIZES, TARGET
from graphwright.runtime.inputs.sizes import choose_sizes
from graphwright.workspace.fitting import FittedInputs, fixed_axes
from graphwright.workspace.workspace import Workspace

_MOST_INPUT_FILES = 8
_LARGEST_DIM = 2**31 - 1


def labelled_popover(label: str, *, icon: str, key: str) -> PopoverContainer:
    """One whose label shows what is chosen in it, and which stays open as that changes."""
    if st.session_state.get(key):
        st.session_state[key] = True  # Streamlit takes a new label for a new, closed popover.
    return st.popover(field_label(label), icon=icon, key=key, on_change="rerun")


def sizes_popover(space: Workspace) -> None:
    """Its label has what the chosen version is really measured at."""
    dims, fixed = space.sizes["dims"], space.cached(fixed_axes, space.version)
    fitted = space.fitted_inputs(space.model, dims)
    used = [f"{shortened(name, 12)}={size} (fixed)" for name, size in fixed.items()]
    used += [f"{shortened(name, 12)}={size}" for name, size in dims.items()]
    used += [shortened(path.name, 20) for path in fitted.used]
    label = ", ".join(used[:2]) + ("…" if used[2:] else "") or "Sizes"
    if fitted.unfit:
        label += f" · {counted(len(fitted.unfit), 'file')} unused"
    popover = labelled_popover(label, icon=":material/straighten:", key=SIZES)
    with popover:
        _ask_for_dims(space, fixed, is_open=bool(popover.open))
        _ask_for_inputs(space, fitted)


def _ask_for_dims(space: Workspace, fixed: Mapping[str, int], *, is_open: bool) -> None:
    symbols = space.symbols(space.model)
    st.caption(
        "Sizes for the dynamic axes, on every page. One left empty gets the size shown in grey."
        if symbols
        else "This version has no dynamic axes."
    )
    picked = space.cached(choose_sizes, space.model, **space.sizes).symbols if is_open else {}
    source = "from the inputs" if space.inputs else "automatic"
    for name in symbols:
        hint = f"{picked[name]} ({source})" if name in picked else source
        _ask_for_dim(space, name, field_label(name), space.sizes["dims"].get(name), hint)
    # Optimize fixes axes from here, so it must be possible to try another size.
    for name, size in fixed.items():
        label = f"{field_label(name)} is fixed at {size} in this version. For earlier ones:"
        _ask_for_dim(space, name, label, space.dims.get(name), "automatic")


def _ask_for_dim(space: Workspace, name: str, label: str, size: int | None, hint: str) -> None:
    changed = linked(f"dim-{name}", size, partial(space.set_dim, name))
    st.number_input(label, 0, _LARGEST_DIM, value=None, placeholder=hint, **changed)


def _ask_for_inputs(space: Workspace, fitted: FittedInputs) -> None:
    uploader(
        "Real inputs, as .npz files with an array for each input",
        key="sample-inputs",
        on_upload=partial(_add_inputs, space),
        type="npz",
        accept_multiple_files=True,
    )
    removable(space.input_files, key="inputs", on_remove=space.remove_inputs)
    for path, why in fitted.unfit.items():
        st.warning(escape(f"This version does not use {path.name}: {why}."))
    for index, (path, copy) in enumerate(fitted.used.items()):
        offer_renamed(path, copy, key=f"renamed-inputs-{index}")


def offer_renamed(path: Path, copy: Path, *, key: str) -> None:
    if copy != path:
        download_button(
            escape(f"{path.name} with this version's names"),
            copy.read_bytes,
            copy.name,
            key=key,
            help="The version reads this copy, and the commands name it.",
            type="tertiary",
        )


def _add_inputs(space: Workspace, files: list[UploadedFile]) -> None:
    if len(space.input_files) + len(files) > _MOST_INPUT_FILES:
        raise InputError(
            f"Sizes takes up to {_MOST_INPUT_FILES} files of inputs; add fewer, or remove some"
        )
    space.input_files = [*space.input_files, *save_uploads(files, space.new_subfolder())]


def target_popover(space: Workspace) -> None:
    source = space.target_source
    own = [source] if isinstance(source, Path) else []
    label = shortened(_target_name(source), 20) if source else "Target"
    icon = ":material/developer_board:"
    with st.popover(field_label(label), icon=icon, key=TARGET, on_change="rerun"):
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
