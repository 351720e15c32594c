"""Ties widgets to the workspace, which outlives a reload and a page switch as widgets do not.

count = st.slider("Streams", 1, 16, **setting(space, "streams.count", 4))
"""

from collections.abc import Callable, Collection
from typing import Any

import streamlit as st

from graphwright.workspace.workspace import Workspace


def setting(space: Workspace, key: str, default: Any) -> dict[str, Any]:
    """Keywords for a widget whose value is `space.settings[key]`."""
    return _stored(space, key, space.settings.get(key, default))


def one_of(space: Workspace, key: str, options: Collection[Any], default: Any) -> dict[str, Any]:
    """The same where the options change, and the stored choice may not be among them."""
    stored = space.settings.get(key, default)
    return _stored(space, key, stored if stored in options else default)


def several_of(space: Workspace, key: str, options: Collection[Any]) -> dict[str, Any]:
    """The same for several choices."""
    return _stored(space, key, [each for each in space.settings.get(key, ()) if each in options])


def _stored(space: Workspace, key: str, value: Any) -> dict[str, Any]:
    return linked(key, value, lambda new: space.settings.update({key: new}))


def linked(key: str, value: Any, on_change: Callable[[Any], object]) -> dict[str, Any]:
    """Keywords for a widget that shows `value`, and tells `on_change` when the user alters it."""
    # On every run, since a widget in a closed popover hears only the run before it opens.
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}
