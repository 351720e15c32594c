"""Headline figures: a row of them, or one with its change."""

from collections.abc import Mapping
from typing import Literal

import streamlit as st

from graphwright.pages.shared.text import escape
from graphwright.views.comparison import TOKEN_RATE, Figure


def show_figures(figures: Mapping[str, str], about: Mapping[str, str] | None = None) -> None:
    with st.container(horizontal=True, gap="medium"):
        for name, value in figures.items():
            st.metric(name, value, width="content", help=(about or {}).get(name))


def show_figure(figure: Figure, is_single: bool = False, about: str = "") -> None:
    has_moved = figure.change.startswith(("+", "-"))
    color: Literal["normal", "inverse"] = "normal" if figure.name == TOKEN_RATE else "inverse"
    st.metric(
        figure.name,
        figure.after,
        None if is_single else figure.change,
        delta_color=color if has_moved else "off",
        delta_arrow="auto" if has_moved else "off",
        delta_description=None if is_single else f"from {figure.before}",
        help=escape(about) if about else None,
    )
