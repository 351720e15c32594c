"""Finds each visitor's workspace by a cookie, and frees those that were abandoned."""

import re
import secrets
import threading
import time
from dataclasses import dataclass, field

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from graphwright.pages.shared import safety
from graphwright.workspace.workspace import Workspace

COOKIE = safety.COOKIE
TOKEN_BYTES = 24
ABANDONED_SECONDS = 30 * 60


@dataclass
class _Visitor:
    space: Workspace
    last_seen: float = 0
    tabs: set[str] = field(default_factory=set)


_visitors: dict[str, _Visitor] = {}
_lock = threading.Lock()


def is_token(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch(f"[0-9a-f]{{{2 * TOKEN_BYTES}}}", text))


def workspace() -> Workspace:
    """The workspace of whoever this script runs for."""
    if COOKIE not in st.session_state:
        # A browser that refuses cookies still gets a workspace, until it reloads.
        token = st.context.cookies.get(COOKIE)
        st.session_state[COOKIE] = token if is_token(token) else secrets.token_hex(TOKEN_BYTES)
    return workspace_of(st.session_state[COOKIE])


def workspace_of(token: str) -> Workspace:
    with _lock:
        if token not in _visitors:
            _visitors[token] = _Visitor(Workspace())
            if safety.options.model:
                _visitors[token].space.request(safety.options.model)
        visitor = _visitors[token]
        visitor.last_seen = time.monotonic()
        if context := get_script_run_ctx(suppress_warning=True):
            visitor.tabs.add(context.session_id)
    return visitor.space


def sweep(idle_seconds: float = ABANDONED_SECONDS) -> None:
    """Free every workspace that has had no tab open for so long, but never the owner's."""
    now = time.monotonic()
    with _lock:
        for visitor in _visitors.values():
            visitor.tabs = set(filter(_is_connected, visitor.tabs))
            if visitor.tabs:
                visitor.last_seen = now
        idle = [t for t, v in _visitors.items() if not v.tabs and now - v.last_seen >= idle_seconds]
        abandoned = [_visitors.pop(token) for token in idle if token not in safety.options.owners]
    for visitor in abandoned:
        visitor.space.close()


def close_all() -> None:
    with _lock:
        while _visitors:
            _visitors.popitem()[1].space.close()


def _is_connected(tab: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(tab)
