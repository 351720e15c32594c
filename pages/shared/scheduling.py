"""The choice of streams, which Streams and Memory share, as they do the streams themselves."""

import re
from typing import Any

import streamlit as st

from graphwright.analysis.streams.result import StreamsResult
from graphwright.api.streams import streams
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.settings import linked, setting
from graphwright.workspace.memo import call_key
from graphwright.workspace.workspace import Workspace

_COUNTS = (1, 2, 3, 4, 6, 8, "max")
_COUNT = "streams.count"
_MEASURED = "streams.measured-schedules"


def choose_streams(space: Workspace, page: str, default: int | str) -> dict[str, Any]:
    """Draw the widgets, and return the library's keywords `streams` and `measured`."""
    count = st.segmented_control(
        "Streams",
        _COUNTS,
        format_func=lambda count: str(count).capitalize(),
        required=True,
        help="A number is met by list scheduling. Max is as many as the graph can use, with the "
        "fewest synchronisations.",
        **linked(
            f"{page}.count",
            space.settings.get(_COUNT, default),
            lambda count: share_count(space, count),
        ),
    )
    measured = not space.model.is_plain and st.toggle(
        "Measured times",
        help="Run the model, and schedule by each node's time instead of an estimate.",
        **setting(space, "streams.measured", False),
    )
    return {"streams": None if count == "max" else count, "measured": measured}


def share_count(space: Workspace, count: int | str) -> None:
    space.settings[_COUNT] = count


def assigned_streams(space: Workspace, choice: dict[str, Any]) -> StreamsResult | None:
    """Measured streams cannot be made again, so they are kept for as long as the model is open."""
    model, options = space.model, choice | dict(space.sizes)
    if not choice["measured"]:
        return run_job("Assigning streams", streams, model, heavy=is_large(model), **options)
    kept: dict[object, StreamsResult | None] = space.transient.setdefault(_MEASURED, {})
    key = call_key(streams, (model,), options)
    kept[key] = kept.get(key) or run_job("Assigning streams", streams, model, heavy=True, **options)
    return kept[key]


def export_stem(space: Workspace) -> str:
    """Of the model and the partition file that Streams hands out."""
    return re.sub(r"[^\w-]+", "-", space.model.name).strip("-") + "-parallel"


def stream_flags(choice: dict[str, Any]) -> list[object]:
    return [
        "--streams",
        choice["streams"] or "max",
        *(["--measured"] if choice["measured"] else []),
    ]
