"""What one edit did, as marks on the canvas."""

from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.fact import NOTHING_KNOWN
from graphwright.passes.edit.facts import facts_of
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark, Overlay


def edit_overlay(before: Model, after: Model, broken: NodeId | None = None) -> Overlay:
    """`broken` is the node at which a further edit was refused."""
    old, new = facts_of(before), facts_of(after)
    added = [node for node in after.nodes if node not in before.nodes]
    changed = [
        node.id
        for node in after.nodes.values()
        if (was := before.nodes.get(node.id))
        and (was.op, was.inputs, was.attributes) != (node.op, node.inputs, node.attributes)
    ]
    followed = [
        name
        for name, fact in new.items()
        if (other := old.get(name, NOTHING_KNOWN)).dtype
        and (other.dtype, other.shape) != (fact.dtype, fact.shape)
    ]
    marks = [
        Mark("Added", palette.ADDED, added),
        Mark("Changed", palette.CHANGED, changed),
        Mark("New shape or type", palette.BLUE, tensors=followed),
        Mark("Would break", palette.REMOVED, [node for node in after.nodes if node == broken]),
    ]
    return Overlay(marks=[mark for mark in marks if mark.nodes or mark.tensors])
