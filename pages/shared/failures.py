"""Shows a failure as one line, with what would clear it. A traceback belongs in the log."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from graphwright.core.errors import GraphwrightError, one_line
from graphwright.pages.shared.remedies import Remedy, remedies_for
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import store, workspace
from graphwright.pages.shared.wording import worded

FAULT = "Graphwright met a fault of its own"


def show_error(error: GraphwrightError) -> None:
    """The message alone, for a refused entry, which the next one replaces."""
    st.error(_message(error), icon=":material/error:")


def show_request(error: GraphwrightError) -> None:
    """For an error that may only ask for what the user has had no chance to give."""
    st.info(_message(error), icon=":material/info:")


def _message(error: GraphwrightError) -> str:
    # An upload's place on the server means nothing to the person who sent it.
    separator = re.escape(os.sep)
    upload_folder = re.escape(str(store().root)) + rf"({separator}[^{separator}]+)+{separator}"
    return worded(re.sub(upload_folder, "", str(error), count=1))


def show_with_remedies(
    error: GraphwrightError, *given: object, key: str, retry: Remedy | None = None
) -> None:
    """For an error that stays until something changes. `given` is what the failed work got."""
    remedies = remedies_for(workspace(), error, given)
    with st.container(gap="xsmall"):
        show_error(error)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            for remedy in remedies:
                offer(remedy, key)
            if retry:
                offer(retry, key)
            if not remedies:
                _link_to_open()


def offer(remedy: Remedy, key: str) -> None:
    if st.button(escape(remedy.label), key=f"{remedy.name}-{key}", on_click=remedy.apply):
        st.rerun()  # The button may lie in a fragment, and the change shows in the header too.


def _link_to_open() -> None:
    """Open has the other models, and the versions and workspaces to delete for room."""
    from graphwright.pages.shared.navigation import page_link  # It shows its errors through us.

    if workspace().versions and not (st.context.url or "").endswith("/open"):
        page_link("open", "Models and versions")


@contextmanager
def errors_shown(key: str = "") -> Iterator[None]:
    """With a `key` it also offers remedies. A callback, which cannot hold buttons, gives none."""
    try:
        yield
    except GraphwrightError as error:
        if key:
            show_with_remedies(error, key=key)
        else:
            show_error(error)


def show_failure(error: Exception) -> bool:
    """The last resort, for whatever a page, a fragment or a callback raises."""
    if not isinstance(error, GraphwrightError):
        cause = f"{type(error).__name__}: {one_line(error, 200)}"
        error = GraphwrightError(f"{FAULT} ({cause})")
    show_error(error)
    _link_to_open()
    return True
