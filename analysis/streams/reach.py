"""Reachability with a bitset for each node. Nodes are numbered in a running order."""

from collections.abc import Iterator, Sequence

Predecessors = Sequence[Sequence[int]]


def walk_ancestors(predecessors: Predecessors) -> Iterator[tuple[int, list[int]]]:
    """For each node: its ancestors as bits, and the predecessors that no longer path implies.

    A bitset is dropped after its last reader, so memory follows the graph's width.
    """
    last_reader = {above: node for node, listed in enumerate(predecessors) for above in listed}
    with_itself: dict[int, int] = {}
    for node, listed in enumerate(predecessors):
        ancestors, direct = 0, []
        # Only a later predecessor can imply an earlier one.
        for above in sorted(set(listed), reverse=True):
            if not ancestors >> above & 1:
                direct.append(above)
                ancestors |= with_itself[above]
            if last_reader[above] == node:
                del with_itself[above]
        if node in last_reader:
            with_itself[node] = ancestors | 1 << node
        yield ancestors, direct


def transitive_reduction(predecessors: Predecessors) -> list[list[int]]:
    """The fewest edges that keep the same order."""
    return [direct for _, direct in walk_ancestors(predecessors)]


def set_bits(bits: int) -> Iterator[int]:
    """Lowest first."""
    digits = bin(bits)[:1:-1]
    index = digits.find("1")
    while index >= 0:
        yield index
        index = digits.find("1", index + 1)
