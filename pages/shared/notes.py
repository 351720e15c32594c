"""The notes that a command prints beside its result, as a page shows them."""

from collections.abc import Iterable

import streamlit as st

from graphwright.pages.shared.wording import worded


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        st.caption(f"Note: {worded(note)}.")
