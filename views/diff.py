"""The difference between two models, as overlays and as rows of text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from graphwright.analysis.diff import Difference
from graphwright.core.model import Model, NodeId
from graphwright.views import palette
from graphwright.views.canvas.overlay import Categories, Overlay

IDENTICAL = "The two have the same nodes, attributes, weights and interface."
OPERATOR_HEADERS = ("Operator", "Removed", "Added", "Changed")
_COLORS = {"Removed": palette.REMOVED, "Added": palette.ADDED, "Changed": palette.CHANGED}
_SIGNS = {"Removed": "−", "Added": "+", "Changed": "≠"}


@dataclass(frozen=True)
class ChangedNode:
    fate: str
    op: str
    label: str
    detail: str
    before: NodeId | None
    after: NodeId | None


def describe_counts(found: Difference) -> str:
    counts = {"removed": found.removed, "added": found.added, "changed": found.changed}
    return ", ".join(f"{len(nodes):,} {fate}" for fate, nodes in counts.items())


def changed_nodes(first: Model, second: Model, found: Difference) -> Iterator[ChangedNode]:
    for node, changes in found.changed.items():
        detail = "; ".join(change.describe() for change in changes)
        now = second.nodes[found.pairs[node]]
        yield ChangedNode("Changed", now.op, now.label, detail, node, now.id)
    for now in map(second.nodes.__getitem__, found.added):
        yield ChangedNode("Added", now.op, now.label, "", None, now.id)
    for gone in map(first.nodes.__getitem__, found.removed):
        yield ChangedNode("Removed", gone.op, gone.label, "", gone.id, None)


def operator_changes(first: Model, second: Model, found: Difference) -> list[tuple[object, ...]]:
    """A row for each operator that is touched, under OPERATOR_HEADERS."""
    counts = Counter((node.op, node.fate) for node in changed_nodes(first, second, found))
    ops = Counter(op for op, _ in counts.elements())
    return [(op, *(counts[op, fate] for fate in _COLORS)) for op, _ in ops.most_common()]


def diff_overlay(found: Difference, *, after: bool) -> Overlay | None:
    """For the second model, or for the first. Nodes that stay as they were turn grey."""
    changed = (found.pairs[node] if after else node for node in found.changed)
    fates = dict.fromkeys(changed, "Changed")
    fates |= (
        dict.fromkeys(found.added, "Added") if after else dict.fromkeys(found.removed, "Removed")
    )
    if not fates:
        return None
    colors = {fate: color for fate, color in _COLORS.items() if fate in fates.values()}
    notes = {node: _SIGNS[fate] for node, fate in fates.items()}
    return Overlay("After" if after else "Before", Categories(fates, colors), notes=notes)
