"""Shows a failure as one line. A traceback belongs in the server's log, never on a page."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from graphwright.core.errors import GraphwrightError, one_line
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.visitors import store

FAULT = "Graphwright met a fault of its own"


def show_error(error: GraphwrightError) -> None:
    # An upload's place on the server means nothing to the person who sent it.
    separator = re.escape(os.sep)
    upload_folder = re.escape(str(store().root)) + rf"({separator}[^{separator}]+)+{separator}"
    message = re.sub(upload_folder, "", str(error), count=1)
    st.error(escape(message), icon=":material/error:")


@contextmanager
def errors_shown() -> Iterator[None]:
    """An error that leaves a callback would stop the page from being drawn at all."""
    try:
        yield
    except GraphwrightError as error:
        show_error(error)


def show_failure(error: Exception) -> bool:
    """The last resort, for whatever a page, a fragment or a callback raises."""
    if not isinstance(error, GraphwrightError):
        cause = f"{type(error).__name__}: {one_line(error, 200)}"
        error = GraphwrightError(f"{FAULT} ({cause})")
    show_error(error)
    return True
