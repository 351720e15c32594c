"""Finds each browser's store by a cookie, and each tab's workspace in that store."""

import os
import re
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from graphwright.pages.shared import safety
from graphwright.workspace.folder import WorkspaceFolder
from graphwright.workspace.store import Store, browser_name
from graphwright.workspace.workspace import Workspace

COOKIE = safety.COOKIE
TOKEN_BYTES = 24
ABANDONED_SECONDS = 30 * 60
CURRENT = "workspace"
"""In the session state, the id of this tab's workspace."""


@dataclass
class _Loaded:
    """A workspace that is in the server's memory, and the tabs that use it."""

    space: Workspace
    last_seen: float = 0
    tabs: set[str] = field(default_factory=set)


_loaded: dict[Path, _Loaded] = {}
_lock = threading.Lock()


def is_token(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(f"[0-9a-f]{{{2 * TOKEN_BYTES}}}", text))


def token() -> str:
    """That of the browser which this script runs for."""
    if COOKIE not in st.session_state:
        # A browser that refuses cookies still gets a store, until it reloads.
        given = st.context.cookies.get(COOKIE)
        st.session_state[COOKIE] = given if is_token(given) else secrets.token_hex(TOKEN_BYTES)
    return str(st.session_state[COOKIE])


def store() -> Store:
    return Store.of(token(), is_classroom=safety.is_classroom())


def workspace() -> Workspace:
    """This tab's. A new tab starts in the one that its browser used last."""
    if CURRENT not in st.session_state:
        st.session_state[CURRENT] = store().settings().get(_last_key())
    return workspace_of(token(), st.session_state[CURRENT])


def workspace_of(token: str, workspace_id: str | None = None) -> Workspace:
    """With no id, the browser's own, which never has a model and is not stored."""
    own = Store.of(token, is_classroom=safety.is_classroom())
    folder = own.folder(workspace_id or browser_name(token))
    with _lock:
        if folder.path not in _loaded:
            _loaded[folder.path] = _Loaded(Workspace(own, folder, _tab_id))
        entry = _loaded[folder.path]
        entry.last_seen = time.monotonic()
        entry.tabs.update(_this_tab())
    return entry.space


def switch_to(folder: WorkspaceFolder | None) -> None:
    """The workspace that this tab leaves stays on disk, and in memory if another tab has it."""
    left, previous = workspace(), st.session_state[CURRENT]
    st.session_state[CURRENT] = folder and folder.id
    if previous is None:
        left.jobs.clear()  # One of them holds the model that was just opened.
    elif left.folder != folder:
        with _lock:
            entry = _loaded[left.folder.path]
            entry.tabs = set(filter(_is_connected, entry.tabs - _this_tab()))
            if not entry.tabs:
                _loaded.pop(left.folder.path).space.close()


def start_visit() -> None:
    """Once for each run of a page: catch up with the disk, and note what was used."""
    space = workspace()
    space.refresh()
    if space.folder.exists:
        space.store.settings()[_last_key()] = space.folder.id
    elif st.session_state[CURRENT]:
        switch_to(None)  # It has been deleted.
    for path in (space.store.root, space.folder.path):
        with suppress(FileNotFoundError):
            os.utime(path)


def _last_key() -> str:
    return f"last-workspace.{browser_name(token())}"


def _tab_id() -> str | None:
    context = get_script_run_ctx(suppress_warning=True)
    return context.session_id if context else None


def _this_tab() -> set[str]:
    return {tab} if (tab := _tab_id()) else set()


def sweep(idle_seconds: float = ABANDONED_SECONDS) -> None:
    """Free the memory and the jobs of every workspace that has had no tab open for so long."""
    now = time.monotonic()
    with _lock:
        for path, entry in list(_loaded.items()):
            entry.tabs = set(filter(_is_connected, entry.tabs))
            if entry.tabs:
                entry.last_seen = now
            elif now - entry.last_seen >= idle_seconds:
                _loaded.pop(path).space.close()


def close_all() -> None:
    with _lock:
        while _loaded:
            _loaded.popitem()[1].space.close()


def _is_connected(tab: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(tab)
