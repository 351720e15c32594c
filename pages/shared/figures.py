"""A row of headline figures."""

from collections.abc import Mapping

import streamlit as st


def show_figures(figures: Mapping[str, str]) -> None:
    with st.container(horizontal=True, gap="medium"):
        for name, value in figures.items():
            st.metric(name, value, width="content")
