"""The difference between two models, on the canvas and in a table that is linked to it."""

import streamlit as st

from graphwright.analysis.diff import Difference
from graphwright.core.model import Model, NodeId
from graphwright.pages.export_parts.pairing import Pair
from graphwright.pages.shared.canvas import graph_canvas, workspace_canvas
from graphwright.pages.shared.tables import linked_table
from graphwright.pages.shared.text import escape, shortened
from graphwright.views.diff import ChangedNode, changed_nodes, diff_overlay
from graphwright.workspace.version import Version
from graphwright.workspace.workspace import Workspace


def draw_side(space: Workspace, pair: Pair, shown: Version, found: Difference | None) -> None:
    overlay = space.cached(diff_overlay, found, after=shown is pair.after) if found else None
    if shown in space.versions:
        workspace_canvas(space, key="export-canvas", model=shown.model, overlay=overlay)
        return
    # An upload numbers its nodes in its own way, so the selection is carried over by the pairs.
    pairs = found.pairs if found else {}
    partners = {theirs: ours for ours, theirs in pairs.items()}
    ids = (pairs.get(node, _stand_in(node)) for node in space.selection)
    graph_canvas(
        shown.model,
        key="export-upload-canvas",
        overlay=overlay,
        selected=[node for node in ids if node in shown.model.nodes],
        on_select=lambda chosen: space.select(partners.get(n, _stand_in(n)) for n in chosen.nodes),
    )


def _stand_in(node: NodeId) -> NodeId:
    """To and from a negative id, under which the workspace holds a node that only an upload has."""
    return -1 - node


def list_changes(space: Workspace, pair: Pair, shown: Version, found: Difference) -> None:
    if found.is_empty:
        st.caption("The two have the same nodes, attributes, weights and interface.")
        return
    counts = f"{len(found.removed):,} removed, {len(found.added):,} added"
    interface = "".join(f" The {change.describe()}." for change in found.interface[:8])
    st.caption(
        escape(f"Matched by structure: {counts}, {len(found.changed):,} changed.{interface}")
    )
    nodes = space.cached(_listed, pair.before.model, pair.after.model, found)
    if nodes:
        linked_table(
            space,
            [(_in_workspace(node, pair, shown),) for node in nodes],
            {
                "": [node.fate for node in nodes],
                "Operator": [node.op for node in nodes],
                "Node": [shortened(node.label, 24) for node in nodes],
                "Change": [node.detail for node in nodes],
            },
            key="export-changes",
            height="stretch",
        )


def _listed(before: Model, after: Model, found: Difference) -> list[ChangedNode]:
    return list(changed_nodes(before, after, found))


def _in_workspace(node: ChangedNode, pair: Pair, shown: Version) -> NodeId:
    """The id by which the workspace knows a node, preferring that of the side on screen."""
    if node.before is None:
        assert node.after is not None
        return node.after if pair.is_related else _stand_in(node.after)
    is_shown_after = pair.is_related and shown is pair.after
    return node.after if is_shown_after and node.after is not None else node.before
