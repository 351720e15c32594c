"""The choice of streams, which Streams and Memory both offer."""

from typing import Any

import streamlit as st

from graphwright.pages.shared.settings import setting
from graphwright.pages.shared.workspace import Workspace

_COUNTS = (1, 2, 3, 4, 6, 8, "max")


def choose_streams(space: Workspace, page: str, default: int | str) -> dict[str, Any]:
    """Draw the widgets, and return the library's keywords `streams` and `measured`."""
    count = st.segmented_control(
        "Streams",
        _COUNTS,
        format_func=lambda count: str(count).capitalize(),
        required=True,
        help="A number is met by list scheduling. Max is as many as the graph can use, with the "
        "fewest synchronisations.",
        **setting(space, f"{page}.count", default),
    )
    measured = not space.model.is_plain and st.toggle(
        "Measured times",
        help="Run the model, and schedule by each node's time instead of an estimate.",
        **setting(space, "streams.measured", False),
    )
    return {"streams": None if count == "max" else count, "measured": measured}


def stream_flags(choice: dict[str, Any]) -> list[object]:
    return ["--streams", choice["streams"] or "max", *["--measured"] * choice["measured"]]
