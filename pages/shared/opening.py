"""Reads the model that a tab has asked for or comes back to, and offers samples."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import streamlit as st

from graphwright.core.errors import GraphwrightError, MissingDataError
from graphwright.core.io.load import HUB_PREFIXES, SAMPLE_PREFIX
from graphwright.core.samples import sample_descriptions, sample_path
from graphwright.core.units import counted
from graphwright.pages.shared import safety, visitors
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.navigation import PAGES
from graphwright.pages.shared.recipes import queue_recipe
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.uploads import empty_uploader
from graphwright.workspace.folder import Opened, WorkspaceFolder
from graphwright.workspace.store import browser_name
from graphwright.workspace.unpacking import models_in, read_again, read_source
from graphwright.workspace.workspace import Workspace

FILES_UPLOADER = "model-files"
FOLDER_UPLOADER = "model-folder"
CHOOSING = "open-choosing"
"""In the session state, whether Open offers other models in place of the open one."""
_REQUEST = "open-request"
_REPLAYED = "open-replayed"
"""In the session state, the workspace whose recipes are to run on the next model that opens."""

_have_chosen: set[str] = set()
"""The browsers that have been given the server's MODEL, or have opened another instead."""


@dataclass(frozen=True)
class _Request:
    """A model that is yet to be read."""

    source: str | Path
    folder: WorkspaceFolder
    """Becomes a workspace if the model opens. An upload lies in it already."""


def request(source: str | Path, folder: WorkspaceFolder | None = None) -> None:
    """Ask for a model. The open one stays until the new one has been read."""
    withdraw_request()
    st.session_state[_REQUEST] = _Request(source, folder or visitors.store().folder())


def withdraw_request() -> None:
    if asked := st.session_state.pop(_REQUEST, None):
        if not asked.folder.exists:  # Another tab may have completed the same upload.
            asked.folder.delete()
        _forget_incomplete()


def _await_missing_data(asked: _Request, model: str | Path | None, error: GraphwrightError) -> None:
    """The upload stays, through a reload too, until the rest of it comes or it is discarded."""
    if not (isinstance(error, MissingDataError) and isinstance(model, Path)):
        return
    visitors.store().settings()[_incomplete_key()] = (asked.folder.id, asked.source, model)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            f"{escape(model.name)} is kept. Add the missing file under **Files**. If it lies in a "
            "subfolder, send the model's whole folder under **A folder**.",
            width="stretch",
        )
        st.button("Discard the upload", key="discard-upload", on_click=_discard_upload)


def _discard_upload() -> None:
    withdraw_request()
    _empty_uploaders()


def _incomplete_key() -> str:
    return f"incomplete-upload.{browser_name(visitors.token())}"


def _forget_incomplete() -> None:
    visitors.store().settings().pop(_incomplete_key(), None)


def incomplete_model() -> Path | None:
    """The model of this browser's upload whose external data is missing, if there is one."""
    _, _, model = visitors.store().settings().get(_incomplete_key(), (None, None, None))
    return model if model and model.exists() else None


def resume_incomplete() -> None:
    """A tab that is new, or was reloaded, asks again for that upload."""
    is_new = not st.session_state.get("open-resumed")
    st.session_state["open-resumed"] = True
    if is_new and _REQUEST not in st.session_state and incomplete_model():
        folder, upload, _ = visitors.store().settings()[_incomplete_key()]
        st.session_state[_REQUEST] = _Request(upload, visitors.store().folder(folder))
        st.session_state[CHOOSING] = True


def set_choosing(is_choosing: bool) -> None:
    withdraw_request()
    st.session_state.pop(_REPLAYED, None)
    st.session_state[CHOOSING] = is_choosing


def reopen(folder: WorkspaceFolder) -> None:
    set_choosing(False)
    _have_chosen.add(visitors.token())
    visitors.switch_to(folder)
    _empty_uploaders()


def _empty_uploaders() -> None:
    for key in (FILES_UPLOADER, FOLDER_UPLOADER):
        empty_uploader(key)


def offer_servers_model() -> None:
    """The MODEL of `graphwright app MODEL` is what each browser finds first."""
    source = safety.options.model
    if not source or visitors.token() in _have_chosen or st.session_state.get("open-offered"):
        return
    st.session_state["open-offered"] = True
    store = visitors.store()
    if folder := store.last_of(source):
        reopen(folder)
        return
    visitors.switch_to(None)
    if safety.options.copy_model:
        folder = store.folder()
        upload = folder.new_upload_folder()
        request(shutil.copytree(Path(source).parent, upload, dirs_exist_ok=True), folder)
    else:
        request(source)


def open_requested(space: Workspace) -> None:
    """Show progress, or what went wrong, until a model is open."""
    if _REPLAYED in st.session_state:
        st.info("The recipes of this workspace will run on the next model that you open.")
    if asked := st.session_state.get(_REQUEST):
        _open_new(asked)
    elif space.folder.exists and not space.versions and not st.session_state.get(CHOOSING):
        _open_again(space)


def _open_new(asked: _Request) -> None:
    source = _choose_among(asked.source) if isinstance(asked.source, Path) else asked.source
    space = visitors.workspace_of(visitors.token(), asked.folder.id)
    read = source and run_job(
        "Opening the model",
        read_source,
        source,
        space.folder,
        space.scratch,
        patience=1.0,  # A progress bar costs two more runs of the page before the first picture.
        on_error=partial(_await_missing_data, asked, source),
    )
    if not (source and read):
        return
    model, files = read
    space.open(model, Opened(_spelling(source), files))
    del st.session_state[_REQUEST]
    _forget_incomplete()
    replayed = st.session_state.get(_REPLAYED)
    reopen(space.folder)
    if replayed:
        for name, steps in replayed.copy_recipes(space.folder, space.store.require_room):
            queue_recipe(space, steps, name=name)
    st.rerun()


def _open_again(space: Workspace) -> None:
    folder = space.folder
    opened = folder.opened()
    now = opened.files_now()
    problem: str | None = ""
    if now != opened.files:
        problem = run_job("Comparing the file", WorkspaceFolder.source_problem, folder, now)
    if problem:
        _offer_replay(folder, opened, problem)
    if problem == "" and (model := run_job("Opening it again", read_again, now, space.scratch)):
        space.open(model, Opened(opened.label, now))
        st.rerun()


def _offer_replay(folder: WorkspaceFolder, opened: Opened, problem: str) -> None:
    kept = len(folder.version_ids())
    loss = f" Until it is back, {counted(kept, 'version')} made from it cannot open."
    st.warning(escape(f"{problem} since this workspace was made.{loss if kept else ''}"))
    path = str(opened.files[0].path)
    may_open = safety.is_owner() or opened.is_of(safety.options.model or "")
    action = "Replay the recipe on" if kept else "Open"
    with st.container(horizontal=True):
        is_there = may_open and opened.files[0].path.is_file()
        if is_there and st.button(f"{action} the new file", key="replay-new", type="primary"):
            request(path)
        elif st.button(f"{action} another file", key="replay-other"):
            set_choosing(True)
        else:
            return
    if kept:
        st.session_state[_REPLAYED] = folder
    if st.session_state.get(CHOOSING):
        st.switch_page(PAGES["open"].page())
    st.rerun()


def _choose_among(upload: Path) -> Path | None:
    limit = safety.upload_limit_bytes()
    paths = run_job("Reading the upload", models_in, upload, limit, visitors.store())
    if not paths or len(paths) == 1:
        return paths[0] if paths else None
    return st.selectbox(
        "The upload holds several models. Which one?",
        paths,
        index=None,
        format_func=lambda path: path.relative_to(upload).as_posix(),
    )


def _spelling(source: str | Path) -> str:
    """How commands name the model. Visitors are not told where the server keeps its files."""
    is_path = not str(source).startswith((SAMPLE_PREFIX, *HUB_PREFIXES))
    if isinstance(source, Path) or (is_path and not safety.is_owner()):
        source = Path(source).name
    return f"./{source}" if source.startswith("-") else source


def sample_gallery() -> None:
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
                on_click=request,
                args=(SAMPLE_PREFIX + name,),
            )
            st.caption(escape(descriptions[name]))
