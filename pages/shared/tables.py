"""Tables of nodes, whose chosen rows are the workspace's selection, and the other way round."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.views.model_chart import part_name
from graphwright.workspace.workspace import Workspace

BYTES = st.column_config.NumberColumn(format="localized")
SHARE = st.column_config.ProgressColumn(format="percent", min_value=0, max_value=1)
_ROW_PIXELS = 31
_NAME_LIMIT = 32


def linked_table(
    space: Workspace,
    groups: Sequence[Sequence[NodeId]],
    columns: Mapping[str, Sequence[object]],
    *,
    key: str,
    **options: Any,
) -> None:
    """A table whose every row stands for some nodes, such as a layer or a stream."""
    selected = set(space.selection)
    rows = [row for row, group in enumerate(groups) if group and selected.issuperset(group)]
    if key not in st.session_state or sorted(st.session_state[key]["selection"]["rows"]) != rows:
        st.session_state[key] = {"selection": {"rows": rows}}

    def select() -> None:
        chosen = st.session_state[key]["selection"]["rows"]
        space.select(node for row in chosen if row < len(groups) for node in groups[row])

    st.dataframe(dict(columns), key=key, on_select=select, hide_index=True, **options)


def node_names(model: Model, nodes: Sequence[NodeId]) -> dict[str, list[str]]:
    """Columns for a table: the end of each name, and the part of the model if it has parts."""
    names = {"Node": [shortened(model.nodes[node].label, _NAME_LIMIT) for node in nodes]}
    parts = [part_name(model, node) for node in nodes]
    return names | ({"In": parts} if any(parts) else {})


def show_rows(
    space: Workspace,
    groups: Sequence[Sequence[NodeId]],
    columns: Mapping[str, Sequence[Any]],
    *,
    key: str,
    most: int,
    formats: Mapping[str, Any] | None = None,
    times: Collection[str] = (),
) -> None:
    """A table that is linked to the canvas, and scrolls if it has more than `most` rows.

    The columns in `times` hold seconds, or a plain graph's costs.
    """
    cells, config = dict(columns), dict(formats or {})
    for name in set(times).intersection(cells):
        cells[name], config[name] = _time_column(space.model, cells[name])
    height = "content" if len(groups) <= most else (most + 1) * _ROW_PIXELS
    linked_table(space, groups, cells, key=key, height=height, column_config=config, placeholder="")


def _time_column(model: Model, times: Sequence[float]) -> tuple[Sequence[float], Any]:
    """It counts significant digits, so only zero shows as zero."""
    if model.is_plain:
        return times, st.column_config.NumberColumn(format="%.10g")
    scale, unit = (1e3, "ms") if max(times, default=0) >= 1e-3 else (1e6, "µs")
    return [time * scale for time in times], st.column_config.NumberColumn(format=f"%.4g {unit}")
