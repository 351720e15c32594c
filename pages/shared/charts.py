"""Shows Plotly figures in the app's theme."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import streamlit as st

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def is_dark() -> bool:
    return st.context.theme.type == "dark"


def show_chart(
    figure: "Figure",
    *,
    key: str,
    height: int | None = None,
    on_click: Callable[[dict[str, Any]], object] | None = None,
) -> None:
    """`on_click` gets the clicked point, with its `x`, `y`, `point_index` and `customdata`.

    Fonts, grid lines and backgrounds that the figure leaves unset follow light and dark.
    """
    if figure.layout.margin.t is None:
        figure.update_layout(margin={"l": 8, "r": 8, "t": 28, "b": 8})

    def clicked() -> None:
        if on_click and (points := st.session_state[key]["selection"]["points"]):
            on_click(points[0])

    st.plotly_chart(
        figure,
        key=key,
        height=height or "content",
        on_select=clicked if on_click else "ignore",
        selection_mode="points",
        config={"displayModeBar": False},
    )
