"""A table of nodes whose chosen rows are the workspace's selection, and the other way round."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.workspace.workspace import Workspace


def node_table(
    space: Workspace,
    nodes: Sequence[NodeId],
    columns: Mapping[str, Sequence[object]],
    *,
    key: str,
    model: Model | None = None,
    **options: Any,
) -> None:
    """A row for each node: its name and operator, then `columns`. `options` go to st.dataframe."""
    listed = [(model or space.model).nodes[node] for node in nodes]
    named = {"Node": [node.label for node in listed], "Operator": [node.op for node in listed]}
    linked_table(space, [(node,) for node in nodes], {**named, **columns}, key=key, **options)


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
