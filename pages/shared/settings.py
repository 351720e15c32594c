"""Ties widgets to the workspace, which outlives a reload and a page switch as widgets do not.

count = st.slider("Streams", 1, 16, **setting(space, "streams.count", 4))
"""

from collections.abc import Callable
from typing import Any

import streamlit as st

from graphwright.workspace.workspace import Workspace


def setting(space: Workspace, key: str, default: Any) -> dict[str, Any]:
    """Keywords for a widget whose value is `space.settings[key]`."""
    return linked(key, space.settings.get(key, default), lambda v: space.settings.update({key: v}))


def linked(key: str, value: Any, on_change: Callable[[Any], object]) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and tells `on_change` when the user alters it."""
    # On every run, since a widget in a closed popover hears only the run before it opens.
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}
