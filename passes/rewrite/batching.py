"""Joins many small replacements into one step where they all feed the same wide node.

Each step copies the nodes that it rewires. For a Concat of thousands of inputs, a step for each
input would take quadratic time and memory.
"""

from collections.abc import Callable

from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.index import IndexedEditor
from graphwright.passes.rewrite.proposal import Proposal, Replace

WIDE = 64
"""A node with more inputs or outputs than this is costly to copy or to read."""


def batched(
    first: Replace, editor: IndexedEditor, propose: Callable[[Node], Proposal]
) -> Replace | None:
    """`propose` gives the same rule's answer for another node."""
    readers = (node for name in first.values for node in editor.readers(name).values())
    wide = next((node for node in readers if len(node.inputs) > WIDE), None)
    if wide is None or not _only_renames(first):
        return None
    values = dict(first.values)
    sources = set(values.values())
    for name in dict.fromkeys(wide.inputs):
        node = editor.producers.get(name)
        more = propose(node) if node and name not in values else None
        if not isinstance(more, Replace) or not _only_renames(more):
            continue
        # A replacement must not build on another one of the same step.
        if sources.isdisjoint(more.values) and values.keys().isdisjoint(more.values.values()):
            values.update(more.values)
            sources.update(more.values.values())
    if len(values) == len(first.values):
        return None
    why = f"{len(values)} inputs of the {wide.op} at {wide.label} are replaced at once."
    return Replace(list(values), by=list(values.values()), why=why)


def _only_renames(proposal: Replace) -> bool:
    is_plain = not proposal.absorbing and not proposal.only_if_smaller
    return is_plain and all(isinstance(value, str | Tensor) for value in proposal.values.values())
