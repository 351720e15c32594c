"""Puts copies that follow one another into stacks, each of which folds without a cycle."""

from collections.abc import Mapping, Sequence

from graphwright.core.folding import acyclic_parts
from graphwright.core.model import NodeId

CopyId = tuple[int, int]
"""The index of a block, and the number of one of its copies."""


def order_in_stacks(
    predecessors: Mapping[NodeId, Sequence[NodeId]],
    nodes: Sequence[NodeId],
    copies: Mapping[CopyId, Sequence[NodeId]],
) -> tuple[list[list[NodeId]], list[list[CopyId]]]:
    """Sections and stacks that can run in turn, with a section first and last; some are empty.

    A node that is in no copy lies in the section before the first stack that needs it.
    """
    inside = set(nodes)
    above = {node: [source for source in predecessors[node] if source in inside] for node in nodes}
    copy_of = {node: copy for copy, members in copies.items() for node in members}
    stacks, stack_of = _stack_up(above, copy_of)
    needed_by = dict.fromkeys(nodes, len(stacks)) | stack_of
    for node in reversed(nodes):
        for source in above[node]:
            if source not in stack_of:
                needed_by[source] = min(needed_by[source], needed_by[node])
    sections: list[list[NodeId]] = [[] for _ in range(len(stacks) + 1)]
    for node in nodes:
        if node not in stack_of:
            sections[needed_by[node]].append(node)
    return _join_alternating(sections, stacks)


def _stack_up(
    above: Mapping[NodeId, Sequence[NodeId]], copy_of: Mapping[NodeId, CopyId]
) -> tuple[list[list[CopyId]], dict[NodeId, int]]:
    """A copy joins the stack that it reads from, or that reads the same nodes as it does.

    It may not if anything else that it reads comes after that stack.
    """
    stacks: list[list[CopyId]] = []
    stack_of: dict[NodeId, int] = {}
    latest: dict[NodeId, int] = {}  # The last stack that a node is in or depends on.
    beside: dict[tuple[int, frozenset[NodeId]], int] = {}
    for part in acyclic_parts(above, copy_of):
        sources = frozenset(source for node in part for source in above[node]).difference(part)
        number = max(map(latest.__getitem__, sources), default=-1)
        if copy := copy_of.get(part[0]):
            is_next = number >= 0 and stacks[number][0][0] == copy[0]
            if not (is_next and all(s in stack_of for s in sources if latest[s] == number)):
                number = beside.setdefault((copy[0], sources), len(stacks))
            if number == len(stacks):
                stacks.append([])
            stacks[number].append(copy)
            stack_of.update(dict.fromkeys(part, number))
        latest.update(dict.fromkeys(part, number))
    return stacks, stack_of


def _join_alternating(
    sections: list[list[NodeId]], stacks: list[list[CopyId]]
) -> tuple[list[list[NodeId]], list[list[CopyId]]]:
    """Blocks that take turns, as ResNet's two kinds do, make one stack."""
    stretch, last_of = list[int](), {}
    for number, stack in enumerate(stacks):
        stretch.append(number if sections[number] or not number else stretch[-1])
        last_of[stretch[number], stack[0][0]] = number
    kept_sections, joined, reach = [], list[list[CopyId]](), -1
    for number, stack in enumerate(stacks):
        if number > reach:
            kept_sections.append(sections[number])
            joined.append([])
        joined[-1] += stack
        reach = max(reach, last_of[stretch[number], stack[0][0]])
    return [*kept_sections, sections[-1]], joined
