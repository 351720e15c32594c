"""The difference in structure, in a table that is linked to both graphs."""

import streamlit as st

from graphwright.analysis.diff import Difference
from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.pages.compare_parts.graphs import PairedGraphs
from graphwright.pages.shared.pairs import Pair
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape
from graphwright.views.diff import IDENTICAL, ChangedNode, changed_nodes, describe_counts
from graphwright.workspace.workspace import Workspace


def list_changes(space: Workspace, pair: Pair, graphs: PairedGraphs, found: Difference) -> None:
    if found.is_empty:
        st.caption(IDENTICAL)
        return
    interface = "".join(f" The {change.describe()}." for change in found.interface[:8])
    st.caption(escape(f"Matched by structure: {describe_counts(found)}.{interface}"))
    nodes = space.cached(_listed, pair.before.model, pair.after.model, found)
    if nodes:
        linked_table(
            space,
            [_selection_of(node, graphs) for node in nodes],
            {
                "": [node.fate for node in nodes],
                "Operator": [node.op for node in nodes],
                "Node": [shortened(node.label, 24) for node in nodes],
                "Change": [node.detail for node in nodes],
            },
            key="compare-changes",
        )


def _listed(before: Model, after: Model, found: Difference) -> list[ChangedNode]:
    return list(changed_nodes(before, after, found))


def _selection_of(node: ChangedNode, graphs: PairedGraphs) -> list[NodeId]:
    if node.after is not None:
        return graphs.selection_of("B", [node.after])
    assert node.before is not None
    return graphs.selection_of("A", [node.before])
