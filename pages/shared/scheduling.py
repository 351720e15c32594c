"""The choice of streams, which Streams and Memory share, as they do the streams themselves."""

from typing import Any

import streamlit as st

from graphwright.analysis.streams.result import StreamsResult
from graphwright.api.streams import streams
from graphwright.pages.shared.jobs import is_large, run_job
from graphwright.pages.shared.settings import linked, setting
from graphwright.workspace.memo import call_key
from graphwright.workspace.version import safe_stem
from graphwright.workspace.workspace import Workspace

_COUNTS = (1, 2, 3, 4, 6, 8, "max")
_COUNT = "streams.count"
_HELP = "A number is the most to use. Max is as many as the graph can use, with the fewest waits."
_MEASURED = "streams.measured-schedules"


def choose_count(space: Workspace, page: str, default: int) -> int | None:
    """None stands for as many streams as the graph can use."""
    st.markdown("Streams", width="content", help=_HELP)
    count = st.segmented_control(
        "Streams",
        _COUNTS,
        format_func=lambda count: str(count).capitalize(),
        required=True,
        label_visibility="collapsed",
        **linked(
            f"{page}.count",
            space.settings.get(_COUNT, default),
            lambda count: share_count(space, count),
        ),
    )
    return count if isinstance(count, int) else None


def choose_measured(space: Workspace) -> bool:
    return not space.model.is_plain and st.toggle(
        "Measured times",
        help="Run the model, and schedule by each node's time instead of an estimate.",
        **setting(space, "streams.measured", False),
    )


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
    return f"{safe_stem(space.model.name)}-parallel"


def stream_flags(choice: dict[str, Any]) -> list[object]:
    return [
        "--streams",
        choice["streams"] or "max",
        *(["--measured"] if choice["measured"] else []),
    ]
