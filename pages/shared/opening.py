"""Reads the model that a visitor has asked for, and offers samples while there is none."""

from pathlib import Path

import streamlit as st

from graphwright.core.io.load import HUB_PREFIX, SAMPLE_PREFIX
from graphwright.core.samples import sample_descriptions, sample_path
from graphwright.core.units import counted
from graphwright.pages.shared import safety
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import empty_uploader
from graphwright.workspace.unpacking import models_in, read_model
from graphwright.workspace.workspace import Request, Workspace

FILES_UPLOADER = "model-files"
FOLDER_UPLOADER = "model-folder"


def open_requested(space: Workspace) -> None:
    """Show progress, or what went wrong, until the requested model is open."""
    request = space.requested
    if request is None:
        return
    source = _choose_among(request) if isinstance(request.source, Path) else request.source
    model = source and run_job("Opening the model", read_model, source, request.folder)
    if source and model and _may_replace(space):
        space.open(model, _spelling(source), request.folder)
        _empty_uploaders()
        st.rerun()


def _may_replace(space: Workspace) -> bool:
    """Opening a model deletes the versions that were kept of the last one, so ask."""
    kept = [version.name for version in space.versions[1:]]
    if not kept:
        return True
    loss = f"{counted(len(kept), 'kept version')} of {space.model.name}: {', '.join(kept)}"
    st.warning(f"Opening another model deletes {escape(loss)}. Export can download them first.")
    with st.container(horizontal=True):
        st.button("Keep them", key="open-keep", type="primary", on_click=_withdraw, args=(space,))
        return st.button("Delete them and open it", key="open-replace")


def _withdraw(space: Workspace) -> None:
    space.withdraw_request()
    _empty_uploaders()


def _empty_uploaders() -> None:
    for key in (FILES_UPLOADER, FOLDER_UPLOADER):
        empty_uploader(key)


def _choose_among(upload: Request) -> Path | None:
    paths = run_job("Reading the upload", models_in, upload.source, safety.upload_limit_bytes())
    if not paths or len(paths) == 1:
        return paths[0] if paths else None
    return st.selectbox(
        "The upload holds several models. Which one?",
        paths,
        index=None,
        format_func=lambda path: path.relative_to(upload.source).as_posix(),
    )


def _spelling(source: str | Path) -> str:
    """How commands name the model. Visitors are not told where the server keeps its files."""
    is_path = not str(source).startswith((SAMPLE_PREFIX, HUB_PREFIX))
    if isinstance(source, Path) or (is_path and not safety.is_owner()):
        source = Path(source).name
    return f"./{source}" if source.startswith("-") else source


def sample_gallery(space: Workspace) -> None:
    """A card for each sample, which opens it."""
    grid = st.grid(min_column_width=270, gap="small")
    descriptions = sample_descriptions()
    # The realistic ones come first.
    for name in sorted(descriptions, key=lambda name: -sample_path(name).stat().st_size):
        card = grid.container(key=f"sample-card-{name}", border=True, gap=None, height="stretch")
        with card:
            st.button(
                f"**{escape(name)}**",
                key=f"sample-{name}",
                type="tertiary",
                icon=":material/account_tree:",
                on_click=space.request,
                args=(SAMPLE_PREFIX + name,),
            )
            st.caption(escape(descriptions[name]))
